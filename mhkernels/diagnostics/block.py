"""A few parameters at a time, sorted once, and every statistic that can be read from them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mhkernels.diagnostics.ranks import NormalScores, Ranking, rank, rank_distances
from mhkernels.diagnostics.variance import Series, flag_ess
from mhkernels.support.arrays import Bools, Floats, Shape

# With fewer, half a chain has no lag to estimate a correlation from.
MIN_DRAWS = 10
# Values in a block: enough to hide Python's overhead, and few enough to stay in cache.
BLOCK_SIZE = 2**15
TAIL = 0.05


def as_draws(x: ArrayLike) -> tuple[NDArray[Any], Shape]:
    """`x` as (chains, draws, d), and the shape of its parameters."""
    array = np.asarray(x)
    if array.dtype.kind == "O":
        array = array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"draws must be real numbers, not {array.dtype}")
    if array.ndim == 0:
        raise ValueError("draws must have shape (draws,), (chains, draws) or (chains, draws, ...)")
    array = np.atleast_2d(array)
    shape = array.shape[2:]
    return array.reshape(*array.shape[:2], int(np.prod(shape))), shape


def shaped(values: Floats, shape: Shape) -> Any:
    """One value for each parameter: an array of that shape, or a float if there is no shape."""
    return values.reshape(shape) if shape else float(values[0])


def measure(draws: NDArray[Any], *statistics: Callable[["Block"], Floats]) -> Sequence[Floats]:
    """Each statistic for every column of `draws`, with memory for one block at a time."""
    chains, length, d = draws.shape
    results = [np.full(d, np.nan) for _ in statistics]
    if draws.size == 0:
        return results
    scores = NormalScores(2 * chains * (length // 2))
    width = max(1, BLOCK_SIZE // (chains * length))
    with np.errstate(all="ignore"):
        for first in range(0, d, width):
            columns = slice(first, first + width)
            block = Block(draws[:, :, columns], scores)
            for result, statistic in zip(results, statistics, strict=True):
                result[columns] = statistic(block)
    return results


def quantile(ordered: Floats, probability: float) -> Floats:
    """The quantile of each sorted row, rounded as `np.quantile` rounds it."""
    last = ordered.shape[1] - 1
    place, fraction = divmod(last * probability, 1)
    low, high = ordered[:, int(place)], ordered[:, min(int(place) + 1, last)]
    step = high - low
    between = low + step * fraction if fraction < 0.5 else high - step * (1 - fraction)
    return np.where(np.isnan(ordered[:, -1]), np.nan, np.where(low == high, low, between))


class Block:
    """A row of `values` for each parameter: the halves of its chains, then any middle draws."""

    def __init__(self, draws: NDArray[Any], scores: NormalScores) -> None:
        chains, length, rows = draws.shape
        half = length // 2
        self._scores = scores
        self._split = (rows, 2 * chains, half)
        self._long_enough = length >= MIN_DRAWS
        self.values: Floats = np.empty((rows, chains * length))
        self._halves = self.values[:, : scores.size].reshape(self._split)
        by_row = draws.transpose(2, 0, 1)
        self._halves[:, :chains] = by_row[:, :, :half]
        self._halves[:, chains:] = by_row[:, :, length - half :]
        self.values[:, scores.size :] = by_row[:, :, half : length - half].reshape(rows, -1)
        self._sorted: Floats | None = None

    @property
    def ordered(self) -> Floats:
        """Sorted rows: those of the ranking if it was needed first, else by a cheaper sort."""
        if self._sorted is None:
            self._sorted = np.sort(self.values, axis=1)
        return self._sorted

    def mean(self) -> Floats:
        return np.asarray(self.values.mean(axis=1))

    def median(self) -> Floats:
        return quantile(self.ordered, 0.5)

    def sd(self) -> Floats:
        return self._sd

    def ess_bulk(self) -> Floats:
        return self._if_usable(lambda: self._bulk.ess())

    def ess_tail(self) -> Floats:
        return self._if_usable(self._ess_of_tails)

    def ess_mean(self) -> Floats:
        halves = self.values[:, : self._scores.size]
        return self._if_usable(lambda: Series(self._deviations(halves).reshape(self._split)).ess())

    def mcse_mean(self) -> Floats:
        return np.asarray(self._sd / np.sqrt(self.ess_mean()))

    def r_hat(self) -> Floats:
        # Two values in equal numbers are all equally far from their median, so that part is NaN.
        return self._if_usable(lambda: np.fmax(self._bulk.rhat(), self._folded().rhat()))

    def _if_usable(self, statistic: Callable[[], Floats]) -> Floats:
        if not (self._long_enough and self._usable.any()):
            return np.full(len(self.values), np.nan)
        return np.where(self._usable, statistic(), np.nan)

    @cached_property
    def _usable(self) -> Bools:
        """Whether a parameter is finite and moves within at least one half of a chain."""
        moves = (self._halves != self._halves[:, :, :1]).any(axis=(1, 2))
        return np.asarray(moves & np.isfinite(self.values).all(axis=1))

    @cached_property
    def _span(self) -> Floats:
        """A unit in which squares neither underflow nor overflow."""
        span = np.ptp(self.values, axis=1, keepdims=True)
        return np.where(span > 0, span, 1.0)

    def _deviations(self, values: Floats) -> Floats:
        deviations = values - self.values[:, :1]
        deviations /= self._span
        return deviations

    @cached_property
    def _sd(self) -> Floats:
        deviations = self._deviations(self.values)
        deviations -= deviations.mean(axis=1, keepdims=True)
        squares = np.einsum("rt,rt->r", deviations, deviations)
        return np.asarray(self._span[:, 0] * np.sqrt(squares / (self.values.shape[1] - 1)))

    def _ess_of_tails(self) -> Floats:
        # Where few distinct values occur, a quantile can be the greatest, with no draw above it.
        below_greatest = np.nextafter(self.ordered[:, -1], -np.inf)
        low, high = (
            np.minimum(quantile(self.ordered, share), below_greatest)[:, None, None]
            for share in (TAIL, 1 - TAIL)
        )
        both = flag_ess(np.concatenate([self._halves <= low, self._halves > high]))
        return np.asarray(np.fmin(*both.reshape(2, -1)))

    @cached_property
    def _ranking(self) -> Ranking:
        """The ranking of the halves alone."""
        ranking = rank(self.values)
        self._sorted = ranking.ordered
        if self.values.shape[1] == self._scores.size:
            return ranking
        kept = ranking.order < self._scores.size
        ordered, order = ranking.ordered[kept], ranking.order[kept]
        return Ranking(ordered.reshape(len(kept), -1), order.reshape(len(kept), -1))

    @cached_property
    def _bulk(self) -> Series:
        return Series(self._scores(self._ranking).reshape(self._split))

    def _folded(self) -> Series:
        return Series(self._scores(rank_distances(self._ranking)).reshape(self._split))
