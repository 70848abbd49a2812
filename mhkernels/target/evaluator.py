"""The one evaluator: compiled code where there is some, and Python behind it."""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from mhkernels.kernels.evaluate import PENDING
from mhkernels.kernels.state import Target
from mhkernels.support.arrays import Floats
from mhkernels.support.watch import CACHE_LINE, Timeout, Watch, current
from mhkernels.target.abi import CALLBACK
from mhkernels.target.backend import Backend
from mhkernels.target.failures import NAN, Failure, is_numerical
from mhkernels.target.parameters.layout import Layout
from mhkernels.target.tried import Tried


class Native(Protocol):
    @property
    def address(self) -> int: ...

    def context(self, index: int) -> int: ...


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
    """Gives kernels their `Target`, and keeps what cannot cross a C pointer: errors and counts."""

    def __init__(
        self,
        layout: Layout,
        backend: Backend,
        compiled: Native | None = None,
        watch: Watch | None = None,
        tried: Tried | None = None,
    ) -> None:
        self.layout, self.backend, self.compiled = layout, backend, compiled
        self.watch, self.created = watch or current(), time.perf_counter()
        self.tried = tried or Tried(len(layout.labels))
        self.output = backend.output
        self.evaluations = 0
        self.failures: dict[str, Failure] = {}
        # Where this holds, we chose the point and the posterior has no mass, so a bug is forgiven.
        self.excused: Callable[[Floats], bool] | None = None
        self.lock = threading.RLock()  # users' Python may write to objects that it shares
        self._targets: dict[int, Target] = {}
        self._batch: _Batch
        self._raised: set[int] = set()
        self._callback = CALLBACK(self._evaluate_pending)
        self._dimension, self._width = len(layout.labels), self.output.width

    @property
    def local(self) -> Native | None:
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

    def drop_compiled(self) -> None:
        self.compiled = None
        self._targets.clear()
        self.tried.clear()

    def settle(self) -> None:
        """After kernels have returned: gather their counts, and raise whatever stopped them."""
        for target in self._targets.values():
            evaluations, nans = target.tally[:2].tolist()
            self.evaluations += evaluations
            if nans:
                self._note(NAN, Failure(nans, target.example.copy()))
            target.tally[:2] = 0
        self.watch.settle()

    def fill_in_python(self, points: Floats, rows: Floats) -> None:
        """Evaluate all pending rows. A fatal error is raised, with its row left pending."""
        with self.backend.settings():
            self._fill(self.backend.fill, _Batch.of(points, rows))
        self.watch.settle()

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
    def probing(self) -> Iterator[None]:
        """For points that only a check chooses: any error is forgiven, and leaves no record."""
        excused, failures = self.excused, self.failures
        self.excused, self.failures = (lambda point: True), {}
        try:
            yield
        finally:
            self.excused, self.failures = excused, failures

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
            self.evaluations += count
            if not abs(sum(values)) < PENDING or self.compiled:
                self._note_values(points, values, wanted)

    def _note_values(self, points: Floats, values: list[float], wanted: Sequence[int]) -> None:
        """Count NaNs, and keep what a pool's compiled code gave among the points tried."""
        self.evaluations -= values.count(PENDING)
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
            self.evaluations += 1
            error.add_note(f"mhkernels called the function at {self.layout.describe(point)}")
            raise error
        rows[k, 0] = np.nan
        self._raised.add(k)
        self._note(type(error).__name__, Failure(1, point, str(error)[:200], numerical))

    def _forgives(self, point: Floats) -> bool:
        """A function that fails nearly everywhere is broken, wherever the points were."""
        forgiven = sum(f.count for f in self.failures.values() if not f.numerical)
        rare = forgiven < 100 + 0.7 * self.evaluations
        return rare and self.excused is not None and self.excused(point)

    def _note(self, kind: str, failure: Failure) -> None:
        known = self.failures.get(kind)
        self.failures[kind] = (
            replace(known, count=known.count + failure.count) if known else failure
        )
