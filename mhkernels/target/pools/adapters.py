"""One way to drive each kind of pool: hand out tasks, wait for them, and deliver the function."""

import concurrent.futures
import contextlib
import multiprocessing.pool
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mhkernels.target.pools import worker
from mhkernels.target.pools.worker import Key, PoolTask, Reply, SharedFile

POLL_SECONDS = 0.05
SIZES = ("_max_workers", "_processes", "num_workers", "size", "ncpus", "processes", "max_workers")
ASSUMED_SIZE = 64  # too high a guess wastes nothing, since every point drawn ahead is used

Halted = Callable[[], bool]
Replies = Sequence[Reply | None]


def adapter_for(pool: Any) -> "MapAdapter":
    distributed = sys.modules.get("distributed")
    if distributed and isinstance(pool, distributed.Client):
        return DaskAdapter(pool)
    if isinstance(pool, concurrent.futures.Executor):
        return ExecutorAdapter(pool)
    if isinstance(pool, multiprocessing.pool.Pool):
        return MultiprocessingAdapter(pool)
    if callable(getattr(pool, "map", None)) and not isinstance(pool, type):
        return MapAdapter(pool)
    raise TypeError(
        "pool must be a running executor, a multiprocessing pool, a Dask client or anything with a "
        f"map method, such as concurrent.futures.ProcessPoolExecutor(8); got {pool!r:.80}"
    )


class MapAdapter:
    """Drives any pool that has a `map`. Subclasses can also give up waiting."""

    exclusive = False  # whether a worker's threads must take turns at Python code

    def __init__(self, pool: Any) -> None:
        self.pool = pool
        self.shared: SharedFile | None = None
        self._files = contextlib.ExitStack()
        self._guess = 2  # of the number of workers, doubled for as long as some go without

    def size(self) -> int:
        return self._stated_size() or ASSUMED_SIZE

    def _stated_size(self) -> int:
        sizes = (getattr(self.pool, name, None) for name in SIZES)
        return next((size for size in sizes if isinstance(size, int) and size > 0), 0)

    def run(self, tasks: list[PoolTask], halted: Halted) -> Replies:
        """A reply for each task; None where it was given up, or its worker lacks the function."""
        return list(self.pool.map(worker.evaluate, tasks))

    def deliver(self, key: Key, pickled: bytes, halted: Halted) -> None:
        """Get the pickled function to the workers, after one turned out to lack it.

        A task cannot be sent to a chosen worker, so the function is first left in a file, which
        each reads once. If some cannot, it goes out in as many empty tasks as there are workers.
        """
        if self.shared is None:
            with contextlib.suppress(OSError):
                self.shared = self._share(pickled)
                return
        self._guess = min(2 * self._guess, 4 * ASSUMED_SIZE)
        carrier = PoolTask(key, list(worker.ORIGINALS), pickled, np.empty((0, 0)))
        self.run([carrier] * (self._stated_size() or self._guess), halted)

    def _share(self, pickled: bytes) -> SharedFile:
        # A file with no name leaves no copy of the data behind after a kill.
        nameless = os.path.isdir(folder := f"/proc/{os.getpid()}/fd")
        create: Any = tempfile.TemporaryFile if nameless else tempfile.NamedTemporaryFile
        file = self._files.enter_context(create())
        file.write(pickled)
        file.flush()
        return SharedFile.at(f"{folder}/{file.fileno()}" if nameless else file.name)

    def release(self, key: Key) -> None:
        """Free what was kept for delivering this function."""
        self.shared = None
        with contextlib.suppress(OSError):
            self._files.close()


class ExecutorAdapter(MapAdapter):
    """Drives a `concurrent.futures.Executor`."""

    def run(self, tasks: list[PoolTask], halted: Halted) -> Replies:
        futures = [self.pool.submit(worker.evaluate, task) for task in tasks]
        try:
            while concurrent.futures.wait(futures, POLL_SECONDS).not_done and not halted():
                pass
            return [future.result() if future.done() else None for future in futures]
        finally:
            for future in futures:
                future.cancel()


class MultiprocessingAdapter(MapAdapter):
    """Drives a `multiprocessing` pool."""

    def run(self, tasks: list[PoolTask], halted: Halted) -> Replies:
        processes = list(getattr(self.pool, "_pool", ()))
        result = self.pool.map_async(worker.evaluate, tasks, chunksize=1)
        while True:
            result.wait(POLL_SECONDS)
            if result.ready():
                return list(result.get())
            if halted():
                return [None] * len(tasks)
            # Such a pool replaces the worker, but would wait for its task for ever.
            for code in filter(None, (process.exitcode for process in processes)):
                raise RuntimeError(f"a worker of the pool died, with exit code {code}")


class DaskAdapter(MapAdapter):
    """Drives a Dask client, which repeats the tasks of a worker that dies."""

    exclusive = True  # its threads, which are Dask's choice, share every module's globals

    def size(self) -> int:
        return sum(self.pool.nthreads().values()) or ASSUMED_SIZE

    def run(self, tasks: list[PoolTask], halted: Halted) -> Replies:
        from distributed import wait

        # Dask would search a tuple for futures, and a closure it leaves alone.
        closed = [lambda task=task: worker.evaluate(task) for task in tasks]
        futures = self.pool.map(_mhkernels, closed, pure=False)
        while not halted():
            with contextlib.suppress(TimeoutError), self.pool.as_current():
                wait(futures, timeout=2 * POLL_SECONDS)
                return list(self.pool.gather(futures))
        self.pool.cancel(futures)
        return [None] * len(tasks)

    def deliver(self, key: Key, pickled: bytes, halted: Halted) -> None:
        # A worker may die at any moment. If it matters, the repeated task shows it.
        with contextlib.suppress(OSError):
            held = self.pool.run(worker.holds, key, on_error="ignore")
            if lacking := [address for address, has in held.items() if not has]:
                self.pool.run(worker.install, key, pickled, workers=lacking, on_error="ignore")

    def release(self, key: Key) -> None:
        if self.pool.status == "running":
            with contextlib.suppress(OSError):
                self.pool.run(worker.forget, key, on_error="ignore")


def _mhkernels(task: Any) -> Any:
    """Run a task. This function's name labels ours on Dask's dashboard."""
    return task()
