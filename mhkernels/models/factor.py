"""The QR decomposition of a design, and the columns that add nothing to those before them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy.linalg import lapack

from mhkernels.support.arrays import Bools, Floats, Ints

BLOCK_VALUES = 2**15  # a block of rows that stays in the processor's cache
ALIASED = 1e-11  # a column is aliased if those before it explain all but this share of its norm


def row_blocks(rows: int, columns: int) -> list[slice]:
    length = max(BLOCK_VALUES // columns, 8 * columns)
    return [slice(first, min(first + length, rows)) for first in range(0, rows, length)]


def r_factor(*parts: Floats) -> Floats:
    """R in the QR decomposition of `parts` side by side. X'X would square the condition number."""
    columns = [part.reshape(len(part), -1) for part in parts]
    ends = list(accumulate(part.shape[1] for part in columns))
    width = ends[-1]
    R = np.zeros((width, width))
    for rows in row_blocks(len(parts[0]), width):
        block = np.empty((width + rows.stop - rows.start, width), order="F")
        block[:width] = R
        for part, end in zip(columns, ends, strict=True):
            block[width:, end - part.shape[1] : end] = part[rows]
        # Reflections keep the zeros of the triangle on top, so nothing is stored below it.
        R = lapack.dgeqrf(block, overwrite_a=True)[0][:width]
    return R.copy()


def is_aliased(R: Floats) -> Bools:
    return np.asarray(abs(R.diagonal()) <= ALIASED * np.hypot.reduce(R, axis=0))


@dataclass(frozen=True)
class Factor:
    """The QR factor `R` of a design's `kept` columns, followed by any such as the response."""

    R: Floats
    kept: Ints

    @classmethod
    def of(cls, whole: Floats, width: int) -> "Factor":
        """The factor without aliased columns, from an R whose first `width` columns are X's."""
        kept, R = np.arange(width), whole
        while (weak := is_aliased(R)[: len(kept)]).any():
            kept = np.delete(kept, weak.argmax())
            R = r_factor(np.delete(R, weak.argmax(), axis=1))
        if not len(kept):
            raise ValueError("every column of the design is zero")
        return cls(R, kept)

    @property
    def root(self) -> Floats:
        """R of the kept columns alone, a square root of their X'X."""
        return self.R[: len(self.kept), : len(self.kept)]

    @cached_property
    def inverse(self) -> Floats:
        return np.asarray(lapack.dtrtri(self.root)[0])
