"""A sample of the points that were evaluated, whatever became of them.

There is one stratum each for NaN, -inf and finite values. A point's hash picks its slot, and the
slot keeps the least hash. So every point has the same chance, and after n points only about
log(n) more ever enter a slot.
"""

import zlib

import numpy as np

from mhkernels.kernels.evaluate import BARS, FINITE, IMPOSSIBLE, UNDEFINED
from mhkernels.support.arrays import Floats, Words

MOST_SLOTS, MOST_VALUES = 64, 2**18  # in each stratum
EMPTY = np.iinfo(np.uint64).max
PYTHON = -1  # stands for a thread


class Tried:
    """The sample, in a table for each thread. A row holds the log density and then the point."""

    def __init__(self, dimension: int) -> None:
        slots = 1 << int(np.log2(np.clip(MOST_VALUES / dimension, 2, MOST_SLOTS)))
        self._shape = (3, slots, 1 + dimension)
        self._tables: dict[int, tuple[Words, Floats]] = {}
        self._taken = np.full(self._shape[:2], EMPTY)

    def table(self, thread: int) -> tuple[Words, Floats]:
        """The hashes and rows that one thread fills."""
        if thread not in self._tables:
            hashes = np.full((BARS + 1, self._shape[1]), EMPTY)
            self._tables[thread] = hashes, np.empty(self._shape)
        return self._tables[thread]

    def offer(self, point: Floats, value: float) -> None:
        """Enter a value that came through Python, if its hash wins. Kernels enter their own."""
        (hashes, rows), key = self.table(PYTHON), zlib.crc32(point.tobytes())
        stratum = FINITE if value > -np.inf else IMPOSSIBLE if value == -np.inf else UNDEFINED
        place = stratum, key % hashes.shape[1]
        if key << 32 < hashes[place]:
            hashes[place], rows[place][0], rows[place][1:] = key << 32, value, point

    def fresh(self) -> Floats:
        """The rows that have entered since this was last asked: in each slot, the least hash."""
        taken, found = self._taken, {}
        for hashes, rows in self._tables.values():
            for place in zip(*np.nonzero(hashes[:BARS] < taken), strict=True):
                taken[place], found[place] = hashes[place], rows[place]
        return np.array([found[place] for place in sorted(found)]).reshape(-1, self._shape[2])

    def clear(self) -> None:
        for hashes in (self._taken, *(hashes for hashes, _ in self._tables.values())):
            hashes[:] = EMPTY
