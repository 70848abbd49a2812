"""Evaluates the user's function, by compiled code where it can and by Python otherwise."""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from mhkernels.calling.abi import CALLBACK
from mhkernels.kernels.evaluate import PENDING
from mhkernels.kernels.state import Differentiator, Target
from mhkernels.support.arrays import Floats
from mhkernels.support.watch import CACHE_LINE, Timeout, Watch, current
from mhkernels.target.backend import PythonBackend
from mhkernels.target.failures import NAN, Failure, is_numerical
from mhkernels.target.parameters.layout import Layout
from mhkernels.target.tried import Tried


@dataclass
class Tally:
    """What an evaluator has done so far. A run keeps one over all its calls."""

    evaluations: int = 0
    failures: dict[str, Failure] = field(default_factory=dict)
    compiled: bool = False


class CompiledCode(Protocol):
    """A compiled density, with the signature in `abi.py`."""

    @property
    def address(self) -> int: ...
    @property
    def data_size(self) -> int: ...

    def context(self, index: int) -> int: ...


class GradientLike(Protocol):
    """What the engine needs of `gradient.Gradient`."""

    @property
    def is_local(self) -> bool: ...

    def differentiator(self, thread: int) -> Differentiator: ...
    def settle(self) -> None: ...
    def close(self) -> None: ...


@lru_cache(maxsize=256)
def view(address: int, rows: int, columns: int) -> Floats:
    """The doubles at an address. Cached, since making a view costs more than a small density."""
    memory = (ctypes.c_double * (rows * columns)).from_address(address)
    return np.frombuffer(memoryview(memory), np.float64).reshape(rows, columns)


class _Batch(NamedTuple):
    points: Floats
    rows: Floats
    first: Any  # a memoryview of the log densities, which is quicker to read than an array
    every: range

    @classmethod
    def of(cls, points: Floats, rows: Floats) -> "_Batch":
        return cls(points, rows, rows[:, 0].data, range(len(rows)))


@lru_cache(maxsize=256)
def _batch_at(inputs: int, outputs: int, count: int, d: int, width: int) -> _Batch:
    return _Batch.of(view(inputs, count, d), view(outputs, count, width))


class Evaluator:
    """Gives kernels their `Target`, counts evaluations, and decides what becomes of exceptions.

    A numerical error rejects its point. Any other is a bug and is raised, except while `forgiving`.
    """

    def __init__(
        self,
        layout: Layout,
        backend: PythonBackend,
        compiled: CompiledCode | None = None,
        watch: Watch | None = None,
        tried: Tried | None = None,
    ) -> None:
        self.layout, self.backend = layout, backend
        self.watch, self.created = watch or current(), time.perf_counter()
        self.tried = tried or Tried(len(layout.labels))
        self.output = backend.output
        self.tally = Tally()
        self.failures = self.tally.failures
        self._forgiven: bool | Callable[[Floats], bool] = False
        self.ignores_errors = False
        self.gradient: GradientLike | None = None  # once a model has been asked for it
        self.lock = threading.RLock()  # users' Python may write to objects that it shares
        self._targets: dict[int, Target] = {}
        self._batch: _Batch
        self._raised: set[int] = set()
        self._callback = CALLBACK(self._evaluate_pending)
        self._dimension, self._width = len(layout.labels), self.output.width
        self.compiled, self.tally.compiled = compiled, compiled is not None

    @property
    def evaluations(self) -> int:
        return self.tally.evaluations

    def count_in(self, tally: Tally) -> None:
        """Add the evaluations so far to `tally`, and keep it up to date from now on."""
        tally.evaluations += self.evaluations
        tally.compiled = self.tally.compiled
        self.tally, self.failures = tally, tally.failures

    @property
    def local(self) -> CompiledCode | None:
        """The compiled code that kernels call themselves. A pool's workers run their own."""
        return None if self.backend.remote else self.compiled

    def target(self, thread: int) -> Target:
        if thread not in self._targets:
            native = self.local
            self._targets[thread] = Target(
                native.address if native else 0,
                native.context(thread) if native else 0,
                ctypes.cast(self._callback, ctypes.c_void_p).value or 0,
                self.watch.halt,
                np.zeros(CACHE_LINE, np.int64),
                np.zeros(self._dimension),
                *self.tried.table(thread),
            )
        return self._targets[thread]

    def use_compiled(self, compiled: CompiledCode | None) -> None:
        """Evaluate by this code from now on, or with None by Python alone."""
        self.compiled, self.tally.compiled = compiled, compiled is not None
        self._targets.clear()
        self.tried.clear()

    def close(self) -> None:
        """Release what a pool's workers hold."""
        self.backend.close()
        if self.gradient:
            self.gradient.close()

    def settle(self) -> None:
        """Gather the counts of kernels that have returned, and raise whatever stopped them."""
        for target in self._targets.values():
            evaluations, nans = target.tally[:2].tolist()
            self.tally.evaluations += evaluations
            if nans:
                self._note(NAN, Failure(nans, target.example.copy()))
            target.tally[:2] = 0
        self.watch.settle()

    def in_python(self, points: Floats) -> Floats:
        """Python's rows at these points, counted as any others are."""
        rows = np.full((len(points), self.output.width), PENDING)
        with self.backend.settings():
            self._fill(self.backend.fill, _Batch.of(points, rows))
        self.watch.settle()
        return rows

    def replay(self, points: Floats) -> Floats:
        """Python's rows at points that were evaluated before: uncounted, and NaN for any error."""
        rows = np.full((len(points), self.output.width), PENDING)
        with self.backend.settings(), self.watch.postponed():
            for k, point in enumerate(points):
                fill = partial(self.backend.fill, points, rows, [k], lambda *_: None, self.watch)
                try:
                    self.watch.run(fill, point)
                except Timeout:
                    raise
                except Exception:
                    rows[k, 0] = PENDING
                self.watch.settle()
        rows[rows[:, 0] == PENDING, 0] = np.nan
        return rows

    @contextlib.contextmanager
    def forgiving(self, where: bool | Callable[[Floats], bool]) -> Iterator[None]:
        """Treat a bug as a zero density: everywhere, nowhere, or at the points that `where` picks.

        It is for far points that we chose, at which the user never meant the function to work.
        """
        before, self._forgiven = self._forgiven, where
        try:
            yield
        finally:
            self._forgiven = before

    @contextlib.contextmanager
    def probing(self) -> Iterator[None]:
        """Forgive every error and keep it out of the tally, for points that only a check chose."""
        before, self.failures = self.failures, {}
        try:
            with self.forgiving(True):
                yield
        finally:
            self.failures = before

    def _fill(self, fill: Callable[..., int], batch: _Batch) -> None:
        points, rows, first, every = self._batch = batch
        values, watch = first.tolist(), self.watch
        count = values.count(PENDING)
        wanted = every if count == len(values) else [k for k in every if values[k] == PENDING]
        watch.thread = threading.get_ident()
        try:
            count += fill(points, rows, wanted, self._report, watch)
        except BaseException:
            if watch.stuck is None:
                raise
        finally:
            watch.busy = None
            if watch.stuck is not None:  # a bare `except` may have returned anything
                rows[wanted, 0] = PENDING
            values = first.tolist()
            self.tally.evaluations += count
            if not abs(sum(values)) < PENDING or self.compiled:
                self._note_values(points, values, wanted)

    def _note_values(self, points: Floats, values: list[float], wanted: Sequence[int]) -> None:
        """Count NaNs, and keep what a pool's compiled code gave among the points tried."""
        self.tally.evaluations -= values.count(PENDING)
        unchecked = self.compiled and self.backend.remote
        for k in wanted:
            value = values[k]
            if value != value and k not in self._raised:
                self._note(NAN, Failure(1, points[k].copy()))
            if unchecked and value != PENDING:
                self.tried.offer(points[k], value)
        self._raised.clear()

    def _evaluate_pending(self, _context: int, inputs: int, count: int, outputs: int) -> int:
        try:
            batch = _batch_at(inputs, outputs, count, self._dimension, self._width)
            if self.compiled is None:  # and so there is only one thread
                self._fill(self.backend.fill, batch)
            else:
                with self.lock:
                    if self.watch.reason is None:  # else a long loop gave these points up
                        self._fill(self.backend.fill_compiled, batch)
        except BaseException as error:
            self.watch.stop(error)
        return count

    def _report(self, k: int, error: Exception) -> None:
        point, rows = self._batch.points[k].copy(), self._batch.rows
        numerical = is_numerical(error)
        if not numerical and not self._forgives(point):
            rows[k, 0] = PENDING
            self.tally.evaluations += 1
            error.add_note(f"mhkernels called the function at {self.layout.describe(point)}")
            raise error
        rows[k, 0] = np.nan
        self._raised.add(k)
        self._note(type(error).__name__, Failure(1, point, str(error)[:200], numerical))

    def _forgives(self, point: Floats) -> bool:
        """Whether a bug here is forgiven. Never so, if the function fails nearly everywhere."""
        forgiven = sum(f.count for f in self.failures.values() if not f.numerical)
        rare = forgiven < 100 + 0.7 * self.evaluations
        if self.ignores_errors:
            return True
        return rare and (self._forgiven(point) if callable(self._forgiven) else self._forgiven)

    def _note(self, kind: str, failure: Failure) -> None:
        known = self.failures.get(kind)
        self.failures[kind] = (
            replace(known, count=known.count + failure.count) if known else failure
        )
