"""Runs an ensemble on the engine, and hands its steps over in emcee's layout.

Steps are counted from the seed, and every epoch of them has streams of its own. So a random state
is a seed and a count, and no draw depends on how a run is cut into calls.
"""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mhkernels.calling.output import Output
from mhkernels.emcee import blobs
from mhkernels.emcee.function import HIGHEST, Caller, LogProbBackend, not_a_number
from mhkernels.emcee.moves import Move
from mhkernels.emcee.program import EnsembleProposer, staged
from mhkernels.emcee.state import State, Steps, digest, seed_and_count
from mhkernels.engine.chains import Chains, begin, blank_trace, each
from mhkernels.engine.stepper import Stepper
from mhkernels.exceptions import CompileError
from mhkernels.kernels.state import ACCEPTED, FAILED
from mhkernels.support.arrays import Bools, Floats
from mhkernels.support.watch import Watch
from mhkernels.target import audit
from mhkernels.target.compilation import ABSOLUTE, RELATIVE, give_up, try_compiling
from mhkernels.target.evaluator import CompiledCode, Evaluator
from mhkernels.target.failures import NAN
from mhkernels.target.parameters.layout import Layout
from mhkernels.target.parameters.space import blank_points, read_bounds
from mhkernels.target.tried import Tried

LONGEST_EPOCH = 1024  # steps
MOST_EPOCH_VALUES = 2**18
MOST_KEPT_BLOBS = 2048  # rejected ones included, until a chunk ends
BLOB_INDEX = Output("blobs", {"index": ()})  # a row that points into a list of blobs


@dataclass
class CompileState:
    """What a sampler has learned about compiling its function, which it keeps between calls."""

    compile: bool | None  # False, once the function has failed to compile
    example: blobs.Blob = ()  # one walker's blobs, as the function returned them


Memory = CompileState  # its name in pickles of release 0.1.0


class Runner:
    """An ensemble under fixed moves. `prepare` begins each of the sampler's calls."""

    chains: Chains
    count: int  # steps handed over since the seed
    _ready: Steps | None  # taken, but not yet handed over
    _error: BaseException | None  # what ended those steps
    _mark: bytes  # the state last handed over, to tell whether the script edits it
    _taken: int  # steps since it last did

    def __init__(
        self, moves: list[Move], weights: Floats, shape: tuple[int, int], compiling: CompileState
    ) -> None:
        self.compiling, (self.walkers, self.ndim) = compiling, shape
        self.layout = Layout({"x": (self.ndim,)})
        self.space = read_bounds(None, self.layout)
        self.program, self.proposals = staged(moves, weights, self.walkers, self.layout.labels)
        self.epoch = min(max(MOST_EPOCH_VALUES // math.prod(shape), 1), LONGEST_EPOCH)
        self._settings = _settings(moves, weights)
        self._watch, self._tried = Watch(self.layout.describe, watchdog=False), Tried(self.ndim)
        self._place: tuple[int, int, int] | None = None  # the seed, count and width of `chains`

    def serves(self, moves: list[Move], weights: Floats) -> bool:
        """Whether the moves are still as they were."""
        now = _settings(moves, weights)
        return len(now) == len(self._settings) and all(map(operator.is_, now, self._settings))

    def prepare(self, caller: Caller, state: State) -> None:
        """Take the function and its data as they are now."""
        self.caller, self.call = caller, caller.call(self.ndim)
        self._install(state, self._compiled(state))

    def advance(self, state: State, most: int, horizon: float) -> Steps:
        """From 1 to `most` steps after `state`, of `horizon` that may be asked for in all.

        Compiled code has no side effects, so it runs ahead of a script that asks step by step.
        """
        if _mark(state) != self._mark:
            self._start(state)
        try:
            ready = self._next_steps(state, most, horizon)
        except audit.WrongValues:
            self.compiling.compile = False
            self._install(state, None)
            ready = self._next_steps(state, most, horizon)
        steps, self._ready = (ready, None) if len(ready) <= most else (ready[:most], ready[most:])
        self.count, self._taken = self.count + len(steps), self._taken + len(steps)
        self._mark = steps.coords[-1].tobytes() + steps.log_prob[-1].tobytes()
        return steps

    def _next_steps(self, state: State, most: int, horizon: float) -> Steps:
        """The steps that were taken ahead, or else new ones."""
        if self._ready:
            self._check_unchanged(self._ready, most)
            return self._ready
        ahead = max(most, min(horizon, 4 * self._taken)) if self.evaluator.compiled else most
        return self._run(state, int(ahead))

    def raise_any_error(self) -> None:
        """Raise the error that was held back until the steps before it had been handed over."""
        if self._error:
            raise self._error

    def _compiled(self, state: State) -> tuple[Output, CompiledCode] | None:
        def build() -> tuple[Output, CompiledCode]:
            from mhkernels.compiler import compile_density

            output = Output() if state.blobs is None else self._numeric_output(state)
            return output, compile_density(self.call, output)

        if self.caller.vectorize or self.caller.pool is not None:
            return None
        if (compiled := try_compiling(build, self.compiling.compile, "function")) is None:
            self.compiling.compile = False
        return compiled

    def _numeric_output(self, state: State) -> Output:
        if not blobs.are_numbers(state.blobs.dtype):
            raise CompileError("its blobs are not all real numbers of one type, of at most 64 bits")
        best = state.coords[np.argmax(state.log_prob)]
        self.compiling.example = self.compiling.example or blobs.split(self.call(best))[1]
        try:
            return Output.of((0.0, *self.compiling.example), "blobs", False)
        except (TypeError, ValueError) as error:
            raise CompileError(str(error)) from None

    def _install(self, state: State, compiled: tuple[Output, CompiledCode] | None) -> None:
        output, native = compiled or (Output() if state.blobs is None else BLOB_INDEX, None)
        self.kept = list[blobs.Blob]() if output is BLOB_INDEX else None
        backend = LogProbBackend(self.caller, self.call, output, self.kept)
        self.evaluator = Evaluator(self.layout, backend, native, self._watch, self._tried)
        self._tried.fresh()  # whatever is left was tried on other data
        proposers: Any = [EnsembleProposer(one, self.evaluator) for one in self.proposals]
        self.stepper = Stepper(self.evaluator, 1, proposers)
        self._start(state)

    def _start(self, state: State) -> None:
        """Put the walkers and their streams where `state` says."""
        self._ready = self._error = None
        self._mark, self._taken = _mark(state), 0
        self.seed, self.count = seed_and_count(state.random_state)
        self.entropy = digest(self.seed)
        if self._place != (self.entropy, self.count, self.evaluator.output.width):
            self._open_epoch()
        self.chains.reached = self.chains.iteration
        points = self.chains.walkers.points
        points.position[:] = points.natural[:] = state.coords
        points.values[:, 0] = np.minimum(state.log_prob, HIGHEST)

    def _open_epoch(self) -> None:
        """Make the streams that follow `count` steps, for walkers that are nowhere yet."""
        number, done = divmod(self.count, self.epoch)
        width, rng = self.evaluator.output.width, np.random.default_rng([self.entropy, number])
        points = blank_points(self.walkers, self.ndim, width)
        points.position[:] = points.natural[:] = np.nan
        self._place, self.chains = None, begin(self.program, points, rng)
        self.trace = blank_trace(
            self.walkers, self.epoch, self.ndim, width, len(self.program.labels)
        )
        # Proposals from NaN use as many random numbers as any, and are never evaluated.
        winder = Stepper(self.evaluator, 1, self.stepper.proposers)
        with self._watch:
            winder.advance(self.space, self.chains, self.trace, done, 1, True)

    def _run(self, state: State, most: int) -> Steps:
        """Take from 1 to `most` steps."""
        self.raise_any_error()
        if self.chains.iteration == self.epoch:
            points = self.chains.walkers.points
            self._open_epoch()
            self.chains.walkers = self.chains.walkers._replace(points=points)
        if self.kept is not None:
            self.kept.clear()
            most = min(most, max(1, MOST_KEPT_BLOBS // self.walkers))
        chains, first = self.chains, self.chains.iteration
        try:
            with self._watch:
                self.stepper.chunk(
                    self.space, chains, self.trace, min(first + most, self.epoch), 1, True
                )
        except BaseException as error:
            self._error = error
            if self.evaluator.compiled and not isinstance(error, Exception):
                raise
        self._place = (
            self.entropy,
            self.count + chains.iteration - first,
            self.evaluator.output.width,
        )
        last = chains.reached
        if failure := self.evaluator.failures.get(NAN):
            self._confirm(failure.point[None], np.full((1, 1), np.nan), np.inf)
            failed = (self.trace.flags[:, first:last] == FAILED).any(axis=(0, 2))
            last = first + int(np.argmax([*failed, True]))
            self._error = not_a_number(failure.point)
        if last <= first:
            self.raise_any_error()
        coords, values, flags = each(lambda array: array[:, first:last].swapaxes(0, 1), self.trace)
        accepted = flags[..., 0] == ACCEPTED
        for row in range(1, flags.shape[2]):
            accepted |= flags[..., row] == ACCEPTED
        if self.evaluator.compiled:
            self._confirm_steps(coords, values, accepted)
        log_prob = np.where(values[..., 0] < HIGHEST, values[..., 0], np.inf)
        own = None if state.blobs is None else self._blobs(state.blobs, coords, values, accepted)
        counts = range(self.count + 1, self.count + 1 + len(coords))
        return Steps(coords, log_prob, own, accepted, self.seed, counts)

    def _blobs(self, before: Any, coords: Floats, values: Floats, accepted: Bools) -> Any:
        """The blobs at each step: of a walker's latest accepted candidate, else from `before`."""
        extras, dtype = values[accepted][:, 1:], self.caller.blobs_dtype
        if self.kept is None:
            new = blobs.from_numbers(
                before, extras, dtype, lambda rows: self.caller.results(coords[accepted][rows])[1]
            )
        else:
            new = blobs.like(before, [self.kept[int(index)] for index in extras[:, 0]], dtype)
        places = np.tile(np.arange(self.walkers), (len(accepted), 1))
        places[accepted] = self.walkers + np.arange(len(new))
        return np.concatenate([before, new])[np.maximum.accumulate(places)]

    def _confirm_steps(self, coords: Floats, values: Floats, accepted: Bools) -> None:
        """Check that Python agrees about the last point that was accepted, and about rejections."""
        latest = _last_true(accepted)
        rows = values[latest][None] if latest else np.empty((1, 0))
        last = values[-1, :, 0]
        lowest = last.min(where=last > -np.inf, initial=np.inf)
        self._confirm(coords[latest or (-1, 0)][None], rows, lowest)

    def _confirm(self, points: Floats, rows: Floats, lowest: float) -> None:
        if self.evaluator.compiled:
            audit.confirm(self.evaluator, points, rows, lowest, self.compiling.compile, "function")

    def _check_unchanged(self, steps: Steps, most: int) -> None:
        """Check steps that were taken ahead, since the script may have changed the function."""
        if (latest := _last_true(steps.accepted[:most])) is None:
            return
        (now,), _ = self.caller.results(steps.coords[latest][None].copy())
        if not math.isclose(now, steps.log_prob[latest], rel_tol=RELATIVE, abs_tol=ABSOLUTE):
            give_up("it has changed during the run", self.compiling.compile, "function")
            raise audit.WrongValues


def _settings(moves: list[Move], weights: Floats) -> list[Any]:
    return [weights, *moves, *(value for move in moves for value in vars(move).values())]


def _last_true(flags: Bools) -> tuple[int, int] | None:
    place = flags.tobytes().rfind(1)
    return None if place < 0 else divmod(place, flags.shape[1])


def _mark(state: State) -> bytes:
    return np.asarray(state.coords).tobytes() + np.asarray(state.log_prob).tobytes()
