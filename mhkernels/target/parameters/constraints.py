"""The kinds of bound besides a plain `(lo, hi)` pair. None is an open end; ends may be arrays."""

from dataclasses import dataclass

from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Integer:
    """Whole numbers from `lo` to `hi`, both included: counts, indicators and categories."""

    lo: ArrayLike | None = None
    hi: ArrayLike | None = None


@dataclass(frozen=True)
class Periodic:
    """An angle or phase on [lo, hi), where the two ends are the same point."""

    lo: ArrayLike
    hi: ArrayLike


@dataclass(frozen=True)
class Simplex:
    """Positive numbers that sum to 1 along the last axis."""


@dataclass(frozen=True)
class Ordered:
    """Strictly increasing along the last axis, and between `lo` and `hi`."""

    lo: ArrayLike | None = None
    hi: ArrayLike | None = None


Constraint = Integer | Periodic | Simplex | Ordered
