"""Runs kernels in short chunks. The clock sets chunk lengths and threads, never a draw."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from mhkernels.engine.blas import BLAS
from mhkernels.engine.chains import Chains, each
from mhkernels.engine.program import COLOUR_COST, SWEEPS, Program
from mhkernels.engine.threads import available_cores, in_threads
from mhkernels.kernels import loop
from mhkernels.kernels.componentwise import sweep
from mhkernels.kernels.evaluate import PENDING
from mhkernels.kernels.hamiltonian import END_GRADIENT, PATH, hamiltonian
from mhkernels.kernels.state import (
    FREE,
    HAMILTONIAN,
    USER,
    Differentiator,
    Space,
    Trace,
    Walkers,
    Work,
)
from mhkernels.kernels.triangular import LANES
from mhkernels.support.arrays import Floats, Ints
from mhkernels.target.evaluator import Evaluator
from mhkernels.target.parameters.space import blank_points
from mhkernels.target.proposer import Proposer

CHUNK_SECONDS = 0.4
THREAD_SECONDS = 0.002  # shorter chunks do not repay starting threads
INLINE_SECONDS = 0.5  # longer ones leave the calling thread free to hear Ctrl-C
MOST_SCHEDULED = 2**18
MOST_QUEUED_VALUES = 2**22
COMPILED_BATCH = 32
FIXED_BATCHES = 8  # in a chunk, where the clock must not shape batches
POOL_BATCHES, POOL_SECONDS = 32, 20.0  # a pool's chunk goes on until either is reached
POOL_DEPTH = 4  # points for each worker at once, which hides their differing speeds
PADDING = 128  # bytes between threads' arrays, which must not share a cache line


class Stepper:
    """Evaluates points and advances chains, on up to `threads` threads (None for all cores)."""

    def __init__(
        self,
        evaluator: Evaluator,
        threads: int | None = None,
        proposers: Sequence[Proposer] = (),
        between_chunks: Callable[[], None] = lambda: None,
    ) -> None:
        self.evaluator, self.proposers = evaluator, proposers
        self.threads = threads or available_cores()
        self.between_chunks = between_chunks
        # The cost of one evaluation with its share of the kernel, as last measured.
        self._seconds = math.inf

    def rows(self, natural: Floats) -> Floats:
        """The function's row of values at each point."""
        values = np.full((len(natural), self.evaluator.output.width), PENDING)
        self.evaluate(np.ascontiguousarray(natural), values)
        return values

    def evaluate(self, natural: Floats, values: Floats) -> None:
        """Fill the pending rows of `values`. After an error, the rows already filled stand."""
        first, count = 0, len(natural)
        while first < count:
            last = min(count, first + self._piece())
            size = int(np.count_nonzero(values[first:last, 0] == PENDING))
            ends = _cuts(last - first, self._thread_count(size, last - first), first)
            jobs = [
                partial(loop.evaluate_pending, self.evaluator.target(t), natural[a:b], values[a:b])
                for t, (a, b) in enumerate(ends)
            ]
            self._run(jobs, size)
            self.evaluator.settle()
            if np.any(values[first:last, 0] == PENDING):
                raise KeyboardInterrupt  # raised on entering a callback, where ctypes swallows it
            first = last
            self.pause()

    def advance(
        self, space: Space, chains: Chains, trace: Trace, until: int, thin: int, natural: bool
    ) -> None:
        """Run to iteration `until`, keeping every `thin`-th in `trace`."""
        while chains.iteration < until:
            self.chunk(space, chains, trace, until, thin, natural)
            self.pause()

    def chunk(
        self, space: Space, chains: Chains, trace: Trace, until: int, thin: int, natural: bool
    ) -> None:
        """Run for a moment, or to `until`. After an error, the walkers stand where they began."""
        program, rungs = chains.program, chains.program.rungs
        cost = program.cost * chains.count
        most = max(1, MOST_SCHEDULED // len(program.odds))
        count = min(until - chains.iteration, self._iterations(program, cost), most)
        schedule = program.schedule(chains.seed, chains.iteration, count)
        coupled = 2 in program.plan.moves["halves"].tolist()
        in_python = any(proposer.compiled is None for proposer in self.proposers)
        gradient = self.evaluator.gradient if program.needs_gradient else None
        if program.needs_gradient and gradient is None:
            raise ValueError("this run's moves need the gradient")
        in_python |= gradient is not None and not gradient.is_local
        threads = 1 if coupled or in_python else self._thread_count(cost * count, chains.count)
        stored = min(self.evaluator.output.stored, trace.values.shape[2])
        recording = loop.Recording(chains.iteration, thin, rungs, stored, natural)
        kinds = list(enumerate(program.plan.moves["kind"].tolist()))
        done, parts = [0] * threads, []

        def job(t: int, walkers: Walkers, own: Trace, work: Work) -> None:
            plan = program.plan._replace(
                beta=program.ladder[None].repeat(len(own.draws), 0).ravel()
            )
            target = self.evaluator.target(t)
            by = gradient.differentiator(t) if gradient else Differentiator(target, 0)
            if sweeps := [m for m, kind in kinds if kind in SWEEPS]:
                work.routines[sweeps, 0] = sweep(target, space, plan, -1, walkers, work)
            if paths := [m for m, kind in kinds if kind == HAMILTONIAN]:
                work.routines[paths, 0] = hamiltonian(target, by, space, plan, -1, walkers, work)
            done[t] = loop.advance(target, by, space, plan, walkers, work, schedule, own, recording)

        jobs = []
        for t, (a, b) in enumerate(_cuts(chains.count, threads)):
            copy: Any = partial(_padded, a * rungs, b * rungs) if threads > 1 else np.ndarray.copy
            walkers = each(copy, chains.walkers)
            work = self._work(t, space, program, walkers, schedule)
            if threads > 1:
                work = each(partial(_padded, 0, None), work)
            jobs.append(partial(job, t, walkers, each(itemgetter(slice(a, b)), trace), work))
            parts.append(walkers)
        self._run(jobs, cost * count)
        chains.reached = max(chains.reached, chains.iteration + min(done))
        if min(done) == count:
            for t, walkers in enumerate(parts):
                for m, proposer in self._proposers_of(program):
                    proposer.take_back(t, walkers.streams[:, 1 + m])
            joined = parts[0] if threads == 1 else each(lambda *p: np.concatenate(p), *parts)
            chains.walkers, chains.iteration = joined, chains.iteration + count
        if gradient:
            gradient.settle()
        self.evaluator.settle()
        if min(done) < count:
            self._recover()

    def check_fits(self, chains: Chains, trace: Trace, draws: int) -> None:
        """Refuse saved arrays that do not suit this function and its moves."""
        moves, width = chains.program.plan.moves, chains.walkers.points.values.shape[1]
        users = [(m["setting"], m["size"]) for m in moves[moves["kind"] == USER]]
        offered = [(k, proposer.size) for k, proposer in enumerate(self.proposers)]
        if width != self.evaluator.output.width:
            raise ValueError(
                f"this run began with a function that gave {width} values (the log density, its "
                f"terms and derived quantities), and this one gives {self.evaluator.output.width}"
            )
        if (
            len(trace.draws) != chains.count
            or draws > trace.draws.shape[1]
            or not {*users} <= {*offered}
        ):
            raise ValueError("the saved state of this run is damaged, or was edited")

    def _recover(self) -> None:
        """Run proposals in Python from now on: a kernel stopped, as a compiled one declined."""
        if not any(proposer.compiled for proposer in self.proposers):
            raise KeyboardInterrupt  # raised on entering a callback, where ctypes swallows it
        for proposer in self.proposers:
            proposer.compiled = None

    def pause(self) -> None:
        """Let the caller show progress and save, and stop if the call must end."""
        self.between_chunks()
        self.evaluator.watch.check()

    def affordable(self, evaluations: float, seconds: float = CHUNK_SECONDS) -> int:
        """How many times that many evaluations fit in the time, but at least once."""
        return max(1, int(seconds / (self._seconds * evaluations)))

    def _piece(self) -> int:
        """How many points to evaluate between pauses: whole batches."""
        backend = self.evaluator.backend
        if backend.batch_sensitive:
            return FIXED_BATCHES * backend.width
        return self._batches(backend.width) * backend.width

    def _iterations(self, program: Program, cost: float) -> int:
        """The length of a chunk. No batch reaches past its end, so that shapes the batches."""
        backend = self.evaluator.backend
        if program.ahead < 0 or backend.width == 1:
            return self.affordable(cost)
        batches = FIXED_BATCHES if backend.batch_sensitive else self._batches(backend.width)
        return math.ceil(batches * backend.width / cost)

    def _batches(self, width: int) -> int:
        """How many batches make a chunk. A pool gets more, since its workers idle as one ends."""
        patient = max(POOL_DEPTH, min(POOL_BATCHES, self.affordable(width, POOL_SECONDS)))
        return max(patient if width > 1 else 1, self.affordable(width))

    def _thread_count(self, evaluations: float, most: int) -> int:
        worthwhile = THREAD_SECONDS < evaluations * self._seconds < math.inf
        return min(self.threads, most) if self.evaluator.local and worthwhile else 1

    def _run(self, jobs: Sequence[Callable[[], Any]], evaluations: float) -> None:
        began = time.perf_counter()
        long = evaluations > 64 and evaluations * self._seconds > INLINE_SECONDS
        with self.evaluator.backend.settings():
            if len(jobs) > 1 or (long and self.evaluator.local):
                in_threads(jobs, self.evaluator.watch)
            elif self.evaluator.compiled:
                jobs[0]()
            else:
                with BLAS.limited(False):  # users' code gets all its threads
                    jobs[0]()
        if evaluations:
            seconds = (time.perf_counter() - began) / evaluations
            # A few points that return at once must not make the next chunk very long.
            self._seconds = max(seconds, CHUNK_SECONDS / (1000 * evaluations))

    def _proposers_of(self, program: Program) -> list[tuple[int, Proposer]]:
        if not self.proposers:
            return []
        moves = program.plan.moves
        users = np.flatnonzero(moves["kind"] == USER)
        return [(int(m), self.proposers[int(moves["setting"][m])]) for m in users]

    def _work(
        self, thread: int, space: Space, program: Program, walkers: Walkers, schedule: Ints
    ) -> Work:
        """One thread's scratch space, with a look-ahead queue that suits the backend."""
        backend = self.evaluator.backend
        count, d = walkers.points.position.shape
        width = backend.output.width
        undrawn = int(np.count_nonzero(schedule == program.ahead)) if program.ahead >= 0 else 0
        fast = self.evaluator.local and self._seconds < 1e-4
        batch = min(COMPILED_BATCH if fast else backend.width, MOST_QUEUED_VALUES // (d + width))
        depth, top_up = max(1, batch // count), 0
        if backend.top_up:
            top_up = _even_depth(batch, count) - 1
            depth = POOL_DEPTH * (top_up + 1)
        capacity = depth + POOL_DEPTH * top_up if undrawn else 0
        queue = np.zeros(PADDING // 8, np.int64)
        queue[:7] = program.ahead, 0, 0, undrawn, depth, capacity, top_up
        routines = np.zeros((len(program.costs), 2), np.int64)
        for m, proposer in self._proposers_of(program):
            routines[m] = proposer.lend(thread, walkers.streams[:, 1 + m])
        coloured = len(program.plan.colours.sites) > 0
        candidates = blank_points(count * (COLOUR_COST if coloured else 1 + capacity), d, width)
        paths = count * program.needs_gradient
        return Work(
            candidates,
            np.zeros(count),
            np.zeros((5, LANES + max(d, len(program.plan.mixtures.dof)))),
            routines,
            np.zeros((2, count * (d + 1) if self.proposers else 0)),
            queue,
            np.zeros((count, 2, d * coloured)),
            np.zeros(paths, PATH),
            np.zeros((paths, END_GRADIENT + 1, d)),
            np.zeros((paths, 1 + d)),
            _bounded_runs(space) if paths else np.empty((0, 2), np.int64),
        )


def _bounded_runs(space: Space) -> Ints:
    return np.flatnonzero(np.diff(space.kind != FREE, prepend=False, append=False)).reshape(-1, 2)


def _even_depth(workers: int, walkers: int) -> int:
    """The fewest steps whose candidates leave at most a tenth of the workers' turns idle."""
    turns = workers
    while turns % walkers > turns / 10:
        turns += workers
    return max(1, turns // walkers)


def _cuts(count: int, parts: int, first: int = 0) -> list[tuple[int, int]]:
    return list(pairwise(first + count * part // parts for part in range(parts + 1)))


def _padded(first: int, last: int | None, array: Any) -> Any:
    """A copy of some rows, with room after it."""
    rows = array[first:last]
    copy = np.empty(rows.size + PADDING // rows.itemsize, rows.dtype)[: rows.size]
    copy = copy.reshape(rows.shape)
    copy[...] = rows
    return copy
