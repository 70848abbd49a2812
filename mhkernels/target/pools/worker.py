"""What runs in a pool's workers. It imports Numba only for a function that compiles."""

import contextlib
import math
import os
import pickle
import socket
import threading
import time
import traceback
import weakref
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from mhkernels.calling.abi import CALLBACK
from mhkernels.calling.call import Call
from mhkernels.calling.output import GradientOutput, Output
from mhkernels.support.arrays import Floats
from mhkernels.support.watch import GRACE_SECONDS, Abandoned, Timeout, Watch
from mhkernels.target.backend import PythonBackend

HAND_ON_SECONDS = 0.05  # a worker lingers over its copy, so that the next goes to another


class Key(NamedTuple):
    """Names one function with its data."""

    sender: int  # the process
    token: str


class SharedFile(NamedTuple):
    """A pickle that workers on the sender's machine can read for themselves."""

    host: str
    path: str
    identity: tuple[int, ...]

    @classmethod
    def at(cls, path: str) -> "SharedFile":
        status = os.stat(path)
        identity = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
        return cls(socket.gethostname(), path, identity)

    def read(self) -> bytes | None:
        with contextlib.suppress(OSError):
            if self == self.at(self.path):
                with open(self.path, "rb") as file:
                    return file.read()
        return None


class PoolTask(NamedTuple):
    """Some points for one worker to evaluate."""

    key: Key
    in_use: list[Key]  # by the sender: the worker may drop its others
    source: SharedFile | bytes | None
    points: Floats
    compiled: bool = False
    exclusive: bool = False  # no other thread may run the Python function meanwhile
    seconds: float = math.inf  # until the sender's deadline


class Reply(NamedTuple):
    """A task's rows, and its exceptions by row."""

    rows: Floats
    raised: dict[int, "Raised"]
    seconds: float
    stuck: Floats | None  # the point that was given up at the deadline


@dataclass
class Raised:
    """An exception that keeps its traceback, as text, when it leaves the process."""

    error: Exception

    def __reduce__(self) -> tuple[Any, ...]:
        text = "".join(traceback.format_exception(self.error)).rstrip()
        try:
            pickled = cloudpickle.dumps(self.error)
        except Exception:
            pickled = b""
        return _arrived, (pickled, repr(self.error), text)


def _arrived(pickled: bytes, summary: str, text: str) -> Raised:
    try:
        error = pickle.loads(pickled)
    except Exception:  # as for any exception whose constructor takes more than a message
        error = RuntimeError(summary)
    error.add_note(f"In the pool's worker:\n{text}")
    return Raised(error)


class WorkerFunction:
    """A function with its data, ready to be called in this process."""

    def __init__(self, call: Call, output: Output) -> None:
        self.backend = PythonBackend(call, output)

    @cached_property
    def _compiled(self) -> Any:
        from mhkernels.compiler import compile_density, compile_gradient

        try:
            if isinstance(output := self.backend.output, GradientOutput):
                return compile_gradient(self.backend.call, output.own)
            return compile_density(self.backend.call, output)
        except Timeout:
            raise
        except Exception:  # Python gives the same answers
            return None

    def evaluate(self, task: PoolTask) -> Reply:
        points, raised = np.ascontiguousarray(task.points), {}
        rows = np.full((len(points), self.backend.output.width), np.inf)
        timed, began, stuck = task.seconds < math.inf, time.perf_counter(), None
        watch = Watch(str, time.monotonic() + task.seconds, timed, GRACE_SECONDS / 4)

        def report(k: int, error: Exception) -> None:
            rows[k, 0], raised[k] = np.inf, Raised(error)

        watching = watch if timed or task.compiled else contextlib.nullcontext()
        with watching, contextlib.suppress(Abandoned, Timeout):
            try:
                if task.compiled and self._compiled:
                    began = time.perf_counter()
                    self._fill_compiled(points, rows, watch)
                wanted = np.flatnonzero(rows[:, 0] == np.inf).tolist()
                turn = _TURN if task.exclusive and wanted else contextlib.nullcontext()
                with turn, self.backend.settings():
                    watch.thread = threading.get_ident()
                    self.backend.fill(points, rows, [] if watch.halted() else wanted, report, watch)
            finally:
                watch.busy, stuck = None, watch.stuck
        return Reply(rows, raised if stuck is None else {}, time.perf_counter() - began, stuck)

    def _fill_compiled(self, points: Floats, rows: Floats, watch: Watch) -> None:
        function = CALLBACK(self._compiled.address)
        context, done = self._compiled.context(threading.get_ident()), 0
        while done < len(points) and not watch.halted():
            inputs, outputs = points[done:].ctypes.data, rows[done:].ctypes.data
            done += function(context, inputs, len(points) - done, outputs) + 1
            if done <= len(points):
                rows[done - 1, 0] = np.inf  # declined, and left to Python as kernels leave it


@dataclass
class _Copies:
    """A worker's copies of one function: one for each thread, as it may write to its data."""

    idle: list[WorkerFunction] = field(default_factory=list)
    pickled: bytes | None = None


# The sender's own objects, which its threads and the workers that it forks use as they are.
ORIGINALS: "weakref.WeakValueDictionary[Key, WorkerFunction]" = weakref.WeakValueDictionary()
_HELD: dict[Key, _Copies] = {}
_TURN = threading.RLock()


def evaluate(task: PoolTask) -> Reply | None:
    """Run a task in a worker. Return None if the worker does not have the function yet."""
    if isinstance(task.source, bytes):
        time.sleep(HAND_ON_SECONDS)
    if original := ORIGINALS.get(task.key):
        return original.evaluate(task)
    for key in list(_HELD):
        if key.sender == task.key.sender and key not in task.in_use:
            forget(key)
    copies = _HELD.setdefault(task.key, _Copies())
    try:
        function = copies.idle.pop()
    except IndexError:
        source = copies.pickled or task.source
        if not (pickled := source.read() if isinstance(source, SharedFile) else source):
            return None
        function = _unpickled(pickled)
    try:
        return function.evaluate(task)
    finally:
        copies.idle.append(function)


def _unpickled(pickled: bytes) -> WorkerFunction:
    try:
        return WorkerFunction(*pickle.loads(pickled))
    except Exception as error:
        raise RuntimeError(
            f"a worker of the pool could not load the function and its data: {error!r}. Each "
            "worker must be able to import the modules that they come from"
        ) from error


def holds(key: Key) -> bool:
    return key in ORIGINALS or (key in _HELD and _HELD[key].pickled is not None)


def install(key: Key, pickled: bytes) -> None:
    _HELD.setdefault(key, _Copies()).pickled = pickled


def forget(key: Key) -> None:
    _HELD.pop(key, None)
