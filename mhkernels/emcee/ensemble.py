"""`EnsembleSampler`: emcee's arguments and bookkeeping, around a `Runner`."""

import contextlib
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mhkernels.emcee import arguments
from mhkernels.emcee import blobs as blob_arrays
from mhkernels.emcee.backends.backend import Backend, save
from mhkernels.emcee.function import (
    Caller,
    LogProb,
    check_numbers,
    ndarray_to_list_of_dicts,
    read_names,
)
from mhkernels.emcee.moves import StretchMove
from mhkernels.emcee.pbar import get_progress_bar
from mhkernels.emcee.program import weighted_moves
from mhkernels.emcee.python_runner import PythonRunner, why_python
from mhkernels.emcee.runner import CompileState, Runner
from mhkernels.emcee.state import State
from mhkernels.emcee.subclasses import overrides
from mhkernels.emcee.utils import deprecated, deprecation_warning
from mhkernels.exceptions import warn
from mhkernels.support import checks
from mhkernels.support.arrays import Floats
from mhkernels.target.compilation import give_up

__all__ = ["EnsembleSampler", "ndarray_to_list_of_dicts", "walkers_independent"]

WORST_CONDITION = 1e8


class EnsembleSampler:
    """emcee's sampler. `log_prob_fn(x, *args, **kwargs)` is compiled where it can be.

    `compile` is our one addition: None compiles if possible, True insists, and False never does.
    As in emcee 3, the arguments from `a` to `runtime_sortingfn` are accepted and have no effect.
    """

    _reached: Any  # the latest random state, if `_generator` has yet to be set to it
    _told: str | None = None  # why the kernels were passed over, once the user has been warned

    def __init__(
        self,
        nwalkers: int,
        ndim: int,
        log_prob_fn: Callable[..., Any],
        pool: Any = None,
        moves: Any = None,
        args: Any = None,
        kwargs: Mapping[str, Any] | None = None,
        backend: Any = None,
        vectorize: bool = False,
        blobs_dtype: Any = None,
        parameter_names: Sequence[str] | Mapping[str, Any] | None = None,
        a: Any = None,
        postargs: Any = None,
        threads: Any = None,
        live_dangerously: Any = None,
        runtime_sortingfn: Any = None,
        *,
        compile: bool | None = None,
    ) -> None:
        retired = {
            "a= has no effect: pass moves=StretchMove(a)": a,
            "postargs= has no effect: pass args=": postargs,
            "threads= has no effect: pass pool=": threads,
            "live_dangerously= has no effect: pass it to the move": live_dangerously,
            "runtime_sortingfn= has no effect": runtime_sortingfn,
        }
        for message in (message for message, value in retired.items() if value is not None):
            deprecation_warning(message)
        if not callable(log_prob_fn):
            raise TypeError(f"log_prob_fn must be a function, not {log_prob_fn!r:.80}")
        if compile and (vectorize or pool is not None):
            raise ValueError(
                "with vectorize or a pool the function runs as it is: drop compile=True"
            )
        if vectorize and parameter_names is not None:
            raise arguments.MismatchError("parameter_names is not supported with vectorize=True")
        self.nwalkers, self.ndim = checks.count("nwalkers", nwalkers), checks.count("ndim", ndim)
        self.pool, self.vectorize, self.blobs_dtype = pool, vectorize, blobs_dtype
        self.log_prob_fn = LogProb(log_prob_fn, [] if args is None else args, kwargs or {})
        self.parameter_names = read_names(parameter_names, self.ndim)
        self._moves, self._weights = weighted_moves(StretchMove() if moves is None else moves)
        self._memory = CompileState(compile)
        self._runner: Runner | None = None
        self._previous_state: State | None = None
        self._random = np.random.RandomState(0)
        self.random_state = np.random.get_state()
        self.backend = Backend() if backend is None else backend
        if not self.backend.initialized:
            self.reset()
        elif (shape := tuple(map(int, self.backend.shape))) != (self.nwalkers, self.ndim):
            raise ValueError(
                f"the backend holds {shape[0]} walkers in {shape[1]} dimensions, not {nwalkers} in "
                f"{ndim}. It is left as it is: reset it, or use another"
            )
        elif self.backend.iteration:
            self._previous_state = self.get_last_sample()
            self.random_state = self._previous_state.random_state

    @property
    def params_are_named(self) -> bool:
        return self.parameter_names is not None

    @property
    def _random(self) -> np.random.RandomState:
        """The generator that scripts seed. It is updated only when read, as that is slow."""
        if self._reached is not None:
            self._generator.set_state(self._reached)
            self._reached = None
        return self._generator

    @_random.setter
    def _random(self, generator: np.random.RandomState) -> None:
        self._generator = generator
        self._reached = None

    @property
    def random_state(self) -> Any:
        """A `RandomState`'s state. Setting it to anything else has no effect."""
        return self._reached or self._random.get_state()

    @random_state.setter
    def random_state(self, state: Any) -> None:
        if state is not None and not _same_state(state, self._reached):
            with contextlib.suppress(TypeError, ValueError, IndexError, KeyError):
                self._random.set_state(state)

    @property
    def iteration(self) -> int:
        return self.backend.iteration

    def reset(self) -> None:
        """Forget the stored steps. The walkers stay where they are."""
        self.backend.reset(self.nwalkers, self.ndim)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"pool": None, "_runner": None}

    def sample(
        self,
        initial_state: Any,
        log_prob0: Any = None,
        rstate0: Any = None,
        blobs0: Any = None,
        iterations: int | None = 1,
        tune: bool = False,
        skip_initial_state_check: bool = False,
        thin_by: int = 1,
        thin: int | None = None,
        store: bool = True,
        progress: bool | str = False,
        progress_kwargs: Mapping[str, Any] | None = None,
        *,
        _pausing: bool = True,
    ) -> Iterator[State]:
        """Yield the `State` after every `thin_by` steps, `iterations` times or for ever if None.

        The older `thin` yields every step, and stores every `thin`-th. With `tune`, each move's
        `tune` method is called after its steps.
        """
        if iterations is None and store:
            raise ValueError("iterations=None runs for ever, so it needs store=False")
        if thin is None:
            stride = pause = arguments.count("thin_by", thin_by)
        else:
            deprecation_warning("thin= is deprecated: use thin_by=, which counts stored steps")
            stride, pause = arguments.count("thin", thin), 1
        total = (
            math.inf if iterations is None else pause * checks.count("iterations", iterations, 0)
        )
        state = State(initial_state)
        for argument, name, given in (
            ("log_prob0", "log_prob", log_prob0),
            ("rstate0", "random_state", rstate0),
            ("blobs0", "blobs", blobs0),
        ):
            if given is not None:
                deprecation_warning(f"{argument}= is deprecated: start from a State with {name}=")
                setattr(state, name, given)
        self._complete(state, skip_initial_state_check or initial_state is self._previous_state)
        runner = self._runner_for(state, tune)
        if store:
            _warn_of_rounding(state, self.backend)
            self.backend.grow(int(total // stride), state.blobs)
        done = 0
        bar_options = {"total": None if iterations is None else total, **(progress_kwargs or {})}
        with get_progress_bar(progress, **bar_options) as bar:
            while done < total:
                most = pause - done % pause if _pausing else int(total - done)
                steps = runner.advance(state, most, total - done)
                if store:
                    save(self.backend, steps if stride == 1 else steps[~done % stride :: stride])
                done += len(steps)
                self._previous_state = state = steps.state(-1)
                self._reached = state.random_state
                bar.update(len(steps))
                if done % pause == 0:
                    yield state
        runner.raise_any_error()

    def run_mcmc(self, initial_state: Any, nsteps: int, **options: Any) -> State | None:
        """Run `sample` to its end, and return the last `State`. None goes on from the last run."""
        if initial_state is None and (initial_state := self._previous_state) is None:
            raise ValueError("initial_state=None goes on from an earlier run, but there is none")
        if nsteps is not None and not overrides(self, EnsembleSampler, "sample"):
            options["_pausing"] = False
        states = self.sample(initial_state, iterations=nsteps, **options)
        return next(iter(deque(states, maxlen=1)), None)

    def compute_log_prob(self, coords: ArrayLike) -> tuple[Floats, Any]:
        """The log probability of each row of `coords`, and the blobs or None."""
        points = arguments.floats("coords", coords)
        if not np.isfinite(points).all():
            raise ValueError("a walker has a parameter that is NaN or infinite")
        values, blobs = self._caller().results(points.copy())
        check_numbers(values, points)
        log_prob = np.array(values)
        self._memory.example = blobs[int(np.argmax(log_prob))] if blobs else ()
        return log_prob, blob_arrays.first_array(blobs, log_prob, self.blobs_dtype)

    def _caller(self) -> Caller:
        return Caller(
            self.log_prob_fn, self.parameter_names, self.pool, self.vectorize, self.blobs_dtype
        )

    def _runner_for(self, state: State, tune: bool) -> Runner | PythonRunner:
        """The kernels, ready to go on from `state`, unless only Python can do what is asked."""
        caller, reason = self._caller(), why_python(self._moves, state, tune)
        if overrides(self, EnsembleSampler, "compute_log_prob"):
            reason = f"{type(self).__name__} has its own compute_log_prob method"
        if reason is None:
            if not (self._runner and self._runner.serves(self._moves, self._weights)):
                self._runner = Runner(self._moves, self._weights, state.coords.shape, self._memory)
            self._runner.prepare(caller, state)
            return self._runner
        compilable = self._memory.compile is not False and not self.vectorize and self.pool is None
        if compilable and reason != self._told:
            give_up(reason, self._memory.compile, "run")
            self._told = reason
        return PythonRunner(self._moves, self._weights, caller, self.compute_log_prob, tune)

    def _complete(self, state: State, trusted: bool) -> None:
        """Check a starting state, and fill in what it lacks."""
        state.coords = arguments.floats("initial_state", state.coords)
        if state.coords.shape != (self.nwalkers, self.ndim):
            raise ValueError(
                f"initial_state must have shape (nwalkers, ndim) = {self.nwalkers, self.ndim}, "
                f"not {state.coords.shape}"
            )
        if not np.isfinite(state.coords).all():
            raise ValueError("initial_state has a parameter that is NaN or infinite")
        if not (trusted or walkers_independent(state.coords)):
            raise ValueError(
                "Initial state has a large condition number: the walkers do not span the space, "
                "and could not leave the part that they do. Scatter them, or pass "
                "skip_initial_state_check=True"
            )
        self.random_state = state.random_state
        state.random_state = self.random_state
        if state.log_prob is None:
            state.log_prob, state.blobs = self.compute_log_prob(state.coords)
        state.log_prob = checks.floats("log_prob", state.log_prob)
        if state.log_prob.shape != (self.nwalkers,) or np.isnan(state.log_prob).any():
            raise ValueError("the initial log_prob needs a number, not NaN, for each walker")
        state.blobs = None if state.blobs is None else np.asarray(state.blobs)

    @property
    def acceptance_fraction(self) -> Floats:
        """Each walker's share of accepted proposals, among the stored steps."""
        return self.backend.accepted / float(self.iteration)

    def get_value(self, name: str, **options: Any) -> Any:
        return self.backend.get_value(name, **options)

    def get_chain(self, **options: Any) -> Any:
        """The chain, (steps, walkers, ndim). The options are `flat`, `thin` and `discard`."""
        return self.get_value("chain", **options)

    def get_log_prob(self, **options: Any) -> Any:
        """The log probabilities, (steps, walkers)."""
        return self.get_value("log_prob", **options)

    def get_blobs(self, **options: Any) -> Any:
        """The blobs, (steps, walkers, ...), or None if the function returns none."""
        return self.get_value("blobs", **options)

    def get_last_sample(self) -> State:
        return self.backend.get_last_sample()

    def get_autocorr_time(self, **options: Any) -> Floats:
        """Autocorrelation times. Options are `thin`, `discard` and those of `integrated_time`."""
        return self.backend.get_autocorr_time(**options)

    @property
    @deprecated("get_chain(), which has the steps first")
    def chain(self) -> Any:
        return self.get_chain().swapaxes(0, 1)

    @property
    @deprecated("get_log_prob(), which has the steps first")
    def lnprobability(self) -> Any:
        return self.get_log_prob().T

    @property
    @deprecated("get_blobs()")
    def blobs(self) -> Any:
        return self.get_blobs()

    @property
    @deprecated("get_chain(flat=True)")
    def flatchain(self) -> Any:
        return self.get_chain(flat=True)

    @property
    @deprecated("get_log_prob(flat=True)")
    def flatlnprobability(self) -> Any:
        return self.get_log_prob(flat=True)

    @property
    @deprecated("get_blobs(flat=True)")
    def flatblobs(self) -> Any:
        return self.get_blobs(flat=True)

    @property
    @deprecated("get_autocorr_time()")
    def acor(self) -> Any:
        return self.get_autocorr_time()


def walkers_independent(coords: ArrayLike) -> bool:
    """Whether the walkers span the space, in whatever units its axes have."""
    points = arguments.floats("coords", coords)
    offsets = (points - points.mean(axis=0)).astype(np.float64, copy=False)
    widths = np.max(abs(offsets), axis=0)
    if not np.all((widths > 0) & (widths < np.inf)):
        return False
    offsets /= widths
    return bool(np.linalg.cond(offsets / np.linalg.norm(offsets, axis=0)) <= WORST_CONDITION)


def _warn_of_rounding(state: State, backend: Any) -> None:
    extended = arguments.is_extended
    if extended(state.coords.dtype) and not extended(getattr(backend, "dtype", np.longdouble)):
        warn(
            f"The walkers are longdouble, but the backend rounds the stored chain to "
            f"{np.dtype(backend.dtype)}. Use a new one, made with dtype=np.longdouble.",
            RuntimeWarning,
        )


def _same_state(state: Any, known: Any) -> bool:
    return (
        known is not None
        and isinstance(state, tuple)
        and state[2:] == known[2:]
        and np.array_equal(state[1], known[1])
    )
