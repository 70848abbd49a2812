"""Plain threads for kernels."""

import contextvars
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

from mhkernels.engine.blas import BLAS
from mhkernels.support.watch import POLL_SECONDS, Watch


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(jobs: Sequence[Callable[[], Any]], watch: Watch) -> None:
    """Run each job on a thread, while this one stays free for signals and the deadline."""

    def guarded(job: Callable[[], Any]) -> None:
        try:
            job()
        except BaseException as error:
            watch.stop(error)

    # The context holds NumPy's settings, and the watch that long loops ask.
    threads = [
        threading.Thread(target=contextvars.copy_context().run, args=(guarded, job), daemon=True)
        for job in jobs
    ]
    with BLAS.limited(len(jobs) > 1):
        for thread in threads:
            thread.start()
        try:
            for thread in threads:
                while thread.is_alive():
                    thread.join(POLL_SECONDS)
                    watch.halted()
        except BaseException as error:
            watch.stop(error)
            raise
