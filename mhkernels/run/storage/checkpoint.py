"""The file that keeps a run while it goes on."""

import os
import time
from typing import Self

from mhkernels.exceptions import warn
from mhkernels.run.record import Run
from mhkernels.run.storage import archive, npz
from mhkernels.run.storage.place import beside, exclusive, locate

LEAST_SECONDS = 1.0  # between writes
TIME_SHARE = 0.015  # of the run, for writes


class Checkpoint:
    """Reads and writes a run's file, and holds its lock while it is entered."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = locate(path)
        self._lock = exclusive(self.path)
        self._due = time.monotonic() + LEAST_SECONDS
        self._warned = False

    def __enter__(self) -> Self:
        self._lock.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.__exit__(None, None, None)

    def read(self) -> Run | None:
        if not self.path.exists():
            return None
        try:
            return archive.read(self.path)
        except ValueError as error:
            raise ValueError(
                f"checkpoint {error}. It is left as it is: use another path, or delete the file "
                "to start afresh"
            ) from error

    def write(self, run: Run) -> None:
        began = time.monotonic()
        try:
            # One name serves, under the lock, so a write that a kill cut short is cleared away.
            npz.write(archive.arrays_of(run), self.path, beside(self.path, "partial"))
        finally:
            now = time.monotonic()
            self._due = now + max(LEAST_SECONDS, (now - began) / TIME_SHARE)

    def write_or_warn(self, run: Run) -> None:
        """Write, or warn once: a full disk must not end a run whose draws are safe in memory."""
        try:
            self.write(run)
        except OSError as error:
            if not self._warned:
                self._warned = True
                warn(
                    f"The checkpoint {self.path} could not be written: {error}. It keeps its last "
                    "good state, and the run goes on; fit.save() can keep the result elsewhere.",
                    RuntimeWarning,
                )

    def write_if_due(self, run: Run) -> None:
        if time.monotonic() >= self._due:
            self.write_or_warn(run)
