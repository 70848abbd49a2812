"""A progress bar that short runs never show, or even import."""

import sys
import time
from typing import Any

DELAY_SECONDS = 2.0


class ProgressBar:
    """`show=None` shows it on a terminal or in a notebook, once a run has lasted a while."""

    def __init__(self, show: bool | None) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._show = watched if show is None else bool(show)
        self._from = time.monotonic() + (DELAY_SECONDS if show is None else 0.0)
        self._bar: Any = None

    def update(self, phase: str, done: int, total: int | None, unit: str) -> None:
        if not self._show or time.monotonic() < self._from:
            return
        if self._bar is None or self._bar.desc != phase or done < self._bar.n:
            from tqdm.auto import tqdm

            self.close()
            self._bar = tqdm(desc=phase, total=total, initial=done, unit=f" {unit}", leave=False)
        self._bar.total = total
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
