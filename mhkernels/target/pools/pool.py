"""Evaluating a batch on a pool's workers, to which the function and its data travel once."""

import math
import os
import secrets
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from multiprocessing.pool import ThreadPool
from typing import Any

import cloudpickle

from mhkernels.calling.call import Call
from mhkernels.calling.output import Output
from mhkernels.support.arrays import Floats
from mhkernels.support.watch import Timeout, Watch
from mhkernels.target.backend import PythonBackend, Report
from mhkernels.target.pools.adapters import adapter_for
from mhkernels.target.pools.worker import ORIGINALS, Key, PoolTask, WorkerFunction

TASK_SECONDS = 0.02  # quicker points share a task, as long as every worker gets one
MOST_DELIVERIES = 20


class PoolBackend(PythonBackend):
    """Splits each batch into tasks, and delivers the function to workers that lack it."""

    top_up = True
    remote = True

    def __init__(self, call: Call, output: Output, pool: Any) -> None:
        super().__init__(call, output)
        self._adapter = adapter_for(pool)
        self.width = self._adapter.size()
        self.concurrent = isinstance(pool, ThreadPoolExecutor | ThreadPool)
        self._key = Key(os.getpid(), secrets.token_hex(8))
        self._original = WorkerFunction(call, output)
        self._seconds = math.inf  # for one point, as last measured

    def fill(
        self, points: Floats, rows: Floats, wanted: Sequence[int], report: Report, watch: Watch
    ) -> int:
        return self._fill(points, rows, list(wanted), report, watch, compiled=False)

    def fill_compiled(
        self, points: Floats, rows: Floats, wanted: Sequence[int], report: Report, watch: Watch
    ) -> int:
        return self._fill(points, rows, list(wanted), report, watch, compiled=True)

    def close(self) -> None:
        ORIGINALS.pop(self._key, None)
        if vars(self).pop("_pickled", None):
            self._adapter.release(self._key)

    @cached_property
    def _pickled(self) -> bytes:
        try:
            return bytes(cloudpickle.dumps((self.call, self.output)))
        except Exception as error:
            raise TypeError(
                f"the function or its data cannot be sent to the pool's workers: {error}. Open "
                "files, locks and connections inside the function, or use a pool of threads"
            ) from error

    def _fill(
        self,
        points: Floats,
        rows: Floats,
        wanted: list[int],
        report: Report,
        watch: Watch,
        compiled: bool,
    ) -> int:
        ORIGINALS[self._key] = self._original
        in_use, errors = list(ORIGINALS), dict[int, Exception]()
        size = max(1, min(int(TASK_SECONDS / self._seconds), -(-len(wanted) // self.width)))
        groups = [wanted[first : first + size] for first in range(0, len(wanted), size)]
        watch.busy = points[wanted]
        exclusive = self._adapter.exclusive or self.take_turns

        def halted() -> bool:
            """Whether to stop waiting. At the deadline, workers get time to say where they are."""
            return watch.overdue(0.8) if isinstance(watch.reason, Timeout | None) else True

        for _ in range(MOST_DELIVERIES):
            source, seconds = self._adapter.shared, watch.deadline - time.monotonic()
            tasks = [
                PoolTask(self._key, in_use, source, points[group], compiled, exclusive, seconds)
                for group in groups
            ]
            try:
                answered = list(zip(groups, self._adapter.run(tasks, halted), strict=True))
            except Exception as error:
                error.add_note("If the pool is closed or broken, extend() takes pool=, or None.")
                raise
            for group, reply in answered:
                if reply is not None:
                    rows[group] = reply.rows
                    errors |= {group[i]: raised.error for i, raised in reply.raised.items()}
                    self._seconds = max(reply.seconds / len(reply.rows), 1e-9)
                    watch.stuck = reply.stuck if watch.stuck is None else watch.stuck
            groups = [group for group, reply in answered if reply is None]
            if watch.stuck is not None:
                watch.stop(Timeout())
            if watch.halted() or not groups:
                break
            self._adapter.deliver(self._key, self._pickled, halted)
            self.width = self._adapter.size()
        else:
            raise RuntimeError("the function could not be delivered to the pool's workers")
        for k in sorted(errors):
            report(k, errors[k])
        return 0
