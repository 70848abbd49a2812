"""Ends a call on Ctrl-C or at its deadline, even in the middle of an evaluation or a compilation.

Kernels poll a flag, and long loops in compiled densities ask `may_go_on`. Python code can do
neither, so a watchdog thread raises an exception in it once it has had a moment to finish.
"""

import atexit
import contextlib
import ctypes
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Self, TypeVar

import numpy as np

from mhkernels.exceptions import DensityWarning, warn
from mhkernels.support.arrays import Floats

T = TypeVar("T")

POLL_SECONDS = 0.05
GRACE_SECONDS = 0.75  # for work in progress to finish, once the call must end
# An evaluation is reported when it lasts this long, and this many times the longest before it.
LONG_SECONDS, LONG_FACTOR = 10.0, 20.0
CACHE_LINE = 16  # in words: keeps what threads write apart
NO_POINT = np.empty(0)


class Timeout(Exception):
    """The call's time is up."""


class Abandoned(BaseException):
    """Raised inside a function that did not return in time. `except Exception` lets it pass."""


class Watch:
    """Holds the reason to stop. While it is entered, Ctrl-C only sets that; a second is raised."""

    def __init__(
        self,
        describe: Callable[[Floats], str] = str,
        deadline: float = math.inf,
        watchdog: bool = True,
        grace: float = GRACE_SECONDS,
    ) -> None:
        self.deadline = deadline  # by `time.monotonic`
        self.halt = np.zeros(CACHE_LINE, np.int64)  # nonzero asks kernels to return
        self.reason: BaseException | None = None
        self.busy: Floats | None = None  # the point, or points, that Python is evaluating
        self.thread = 0  # where it does so
        self.stuck: Floats | None = None  # those at which an evaluation was given up
        self._describe, self._has_watchdog, self._grace = describe, watchdog, grace
        self._halted_at, self._longest = math.inf, 0.0
        self._polled: dict[int, tuple[bytes, float]] = {}
        self._entries: list[contextlib.ExitStack] = []
        self._hears_signals = self._signalled = self._interrupted = self._reported = False

    def __enter__(self) -> Self:
        self._entries.append(stack := contextlib.ExitStack())
        if len(self._entries) > 1:
            return self
        stack.callback(_CURRENT.reset, _CURRENT.set(self))
        on_main_thread = threading.current_thread() is threading.main_thread()
        usual = signal.default_int_handler
        self._hears_signals = on_main_thread and signal.getsignal(signal.SIGINT) is usual
        if self._hears_signals:
            stack.callback(signal.signal, signal.SIGINT, usual)
            signal.signal(signal.SIGINT, self._on_signal)
        if self._has_watchdog:
            done = threading.Event()
            thread = threading.Thread(target=self._guard, args=(done,), daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(done.set)
        return self

    def __exit__(self, kind: Any, *_: object) -> None:
        self._entries.pop().close()
        if not self._entries:
            self.deadline, self._interrupted = math.inf, False
            with contextlib.suppress(BaseException if kind else Timeout):
                self.settle()

    def stop(self, reason: BaseException) -> None:
        """Make kernels return. `settle` then raises the first reason given."""
        if self.reason is None:
            self.reason, self._halted_at = reason, time.perf_counter()
        self.halt[0] = 1

    def halted(self) -> bool:
        """Whether there is a reason to stop, the deadline included."""
        if self.deadline < math.inf and time.monotonic() > self.deadline:
            self.stop(Timeout())
        return self.reason is not None

    def overdue(self, share: float = 1.0) -> bool:
        """Whether the call must end, and work in progress has had that share of its grace."""
        return self.halted() and time.perf_counter() > self._halted_at + share * self._grace

    def settle(self) -> None:
        """Raise the reason to stop, if there is one, and forget it."""
        reason, stuck = self.reason, self.stuck
        self.reason, self.stuck, self.halt[0] = None, None, 0
        if stuck is not None and stuck.size and isinstance(reason, Timeout | KeyboardInterrupt):
            reason.add_note(f"The function had not returned at {self._place(stuck)}.")
        if reason is not None:
            raise reason

    def check(self) -> None:
        """As `settle`, after a look at the deadline."""
        self.halted()
        self.settle()

    @contextlib.contextmanager
    def postponed(self) -> Iterator[None]:
        """Give a moment more to work without which finished draws would be lost."""
        deadline, self.deadline = self.deadline, self.deadline + self._grace
        try:
            yield
        finally:
            self.deadline = deadline

    def run(self, work: Callable[[], T], points: Floats = NO_POINT) -> T:
        """Do some work in Python, which is given up if the call must end."""
        self.thread = threading.get_ident()
        try:
            self.busy = points
            result = work()
        except BaseException:
            if self.stuck is None:
                raise
        finally:
            self.busy = None
        if self.stuck is not None:
            self.settle()
        return result

    def may_go_on(self, point: Floats) -> bool:
        """Whether compiled code that has been at this point for a while may go on."""
        if self.halted():
            self.stuck = point.copy() if self.stuck is None else self.stuck
            return False
        thread, key, now = threading.get_ident(), point.tobytes(), time.perf_counter()
        if self._polled.get(thread, (None,))[0] != key:
            self._polled[thread] = key, now
        self._report_if_long(point, now - self._polled[thread][1])
        return True

    def _on_signal(self, _signal: int, _frame: Any) -> None:
        if self._signalled:
            self._signalled = False
            if self.busy is not None:
                raise Abandoned
        elif self._interrupted:
            raise KeyboardInterrupt
        else:  # raised here, it could be swallowed by a C callback
            self._interrupted = True
            self.stop(KeyboardInterrupt())

    def _guard(self, done: threading.Event) -> None:
        seen, since, lasted = None, 0.0, 0.0
        while not done.wait(POLL_SECONDS):
            if (busy := self.busy) is not seen:
                seen, since = busy, time.perf_counter()
                self._longest, lasted = max(self._longest, lasted), 0.0
            if busy is not None and self.overdue():
                self._abandon(busy)
            elif busy is not None and busy.size:
                self._report_if_long(busy, lasted := time.perf_counter() - since)

    def _abandon(self, points: Floats) -> None:
        self.stuck = points.copy() if self.stuck is None else self.stuck
        on_main_thread = self.thread == threading.main_thread().ident
        if self._hears_signals and on_main_thread and hasattr(signal, "pthread_kill"):
            self._signalled = True  # a signal also ends a sleep, or a wait for another program
            signal.pthread_kill(self.thread, signal.SIGINT)
        elif self.busy is not None:
            thread, error = ctypes.c_ulong(self.thread), ctypes.py_object(Abandoned)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)

    def _report_if_long(self, points: Floats, seconds: float) -> None:
        if seconds > max(LONG_SECONDS, LONG_FACTOR * self._longest) and not self._reported:
            self._reported = True
            message = (
                f"The function has been running for {seconds:.0f} seconds at "
                f"{self._place(points)}. If that is not usual, press Ctrl-C, which keeps the "
                "draws, and use bounds to keep away from there."
            )
            with contextlib.suppress(DensityWarning):  # as an error, it has no one to go to
                warn(message, DensityWarning)

    def _place(self, points: Floats) -> str:
        first, *others = np.atleast_2d(points)
        several = f"one of {len(points):,} points, of which the first is " if others else ""
        return several + self._describe(first)


_CURRENT: ContextVar[Watch | None] = ContextVar("watch", default=None)


def current() -> Watch:
    """The watch of the call in progress, or else one that never stops anything."""
    return _CURRENT.get() or Watch()


def in_background(work: Callable[[], T]) -> T:
    """Wait for work that nothing can interrupt, such as LLVM's, on a thread of its own.

    If the call must end, the work goes on without it, and so still reaches the cache.
    """
    watch, began, done = current(), time.perf_counter(), threading.Event()
    outcome: list[Any] = []

    def run() -> None:
        try:
            outcome.extend([work(), None])
        except BaseException as error:
            outcome.extend([None, error])
        done.set()

    threading.Thread(target=run, daemon=True).start()
    while not done.wait(POLL_SECONDS):
        if watch.halted() and time.perf_counter() > began + GRACE_SECONDS:
            if isinstance(watch.reason, Timeout):
                atexit.register(done.wait)  # LLVM would crash if the process ended under it
            watch.settle()
    result, error = outcome
    if error is not None:
        raise error
    return result  # type: ignore[no-any-return]
