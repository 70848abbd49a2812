"""Computes statistics for a block of a few parameters at a time, which share one sort."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mhkernels.diagnostics.ranks import normal_scores
from mhkernels.diagnostics.variance import CentredChains, indicator_ess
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
    return array.reshape(*array.shape[:2], math.prod(shape)), shape


def shaped(values: Floats, shape: Shape) -> Any:
    """One value for each parameter: an array of that shape, or a float if there is no shape."""
    return values.reshape(shape) if shape else float(values[0])


def measure(
    draws: NDArray[Any], *statistics: Callable[["SortedDraws"], Floats]
) -> Sequence[Floats]:
    """Each statistic for every column of `draws`, with memory for one block at a time."""
    chains, length, d = draws.shape
    results = {statistic: np.full(d, np.nan) for statistic in statistics}
    if draws.size:
        table = np.zeros(4 * chains * (length // 2))  # of normal scores, filled on first use
        width = max(1, BLOCK_SIZE // (chains * length))
        with np.errstate(all="ignore"):
            for first in range(0, d, width):
                block = SortedDraws(draws[:, :, first : first + width], table)
                # R-hat goes first, since the others can reuse its sort and its scores.
                for statistic in sorted(results, key=lambda each: each is not SortedDraws.r_hat):
                    results[statistic][first : first + width] = statistic(block)
    return [results[statistic] for statistic in statistics]


def quantile(ordered: Floats, probability: float) -> Floats:
    """The quantile of each sorted row, rounded as `np.quantile` rounds it."""
    last = ordered.shape[1] - 1
    place, fraction = divmod(last * probability, 1)
    low, high = ordered[:, int(place)], ordered[:, min(int(place) + 1, last)]
    step = high - low
    between = low + step * fraction if fraction < 0.5 else high - step * (1 - fraction)
    return np.where(np.isnan(ordered[:, -1]), np.nan, np.where(low == high, low, between))


class SortedDraws:
    """The draws of a few parameters. Each statistic gives one value for each of them.

    `values` has a row for each parameter: the halves of its chains, then the middle draws that an
    odd length leaves over. R-hat and ESS use the halves alone.
    """

    def __init__(self, draws: NDArray[Any], table: Floats) -> None:
        chains, length, rows = draws.shape
        half = length // 2
        self._table, self._long_enough = table, length >= MIN_DRAWS
        self.values: Floats = np.empty((rows, chains * length))
        self._halves = self.values[:, : 2 * chains * half].reshape(rows, 2 * chains, half)
        self._middles = self.values[:, 2 * chains * half :]
        by_row = draws.transpose(2, 0, 1)
        self._halves[:, :chains] = by_row[:, :, :half]
        self._halves[:, chains:] = by_row[:, :, length - half :]
        self._middles[:] = by_row[:, :, half : length - half].reshape(rows, -1)
        self._sorted_halves: Floats | None = None
        self._bulk: CentredChains | None = None

    @cached_property
    def ordered(self) -> Floats:
        """The rows of `values`, each sorted."""
        if self._sorted_halves is None:
            return np.sort(self.values, axis=1)
        if not self._middles.size:
            return self._sorted_halves
        ordered = np.hstack([self._sorted_halves, self._middles])
        ordered.sort(axis=1, kind="stable")  # a merge, which is quick on a sorted run
        return ordered

    def mean(self) -> Floats:
        return np.asarray(self.values.mean(axis=1))

    def median(self) -> Floats:
        return quantile(self.ordered, 0.5)

    def sd(self) -> Floats:
        return self._sd

    def ess_bulk(self) -> Floats:
        return self._if_usable(lambda: (self._bulk or self._score(folded=False)[0]).ess())

    def ess_tail(self) -> Floats:
        return self._if_usable(self._ess_of_tails)

    def ess_mean(self) -> Floats:
        return self._if_usable(lambda: CentredChains(self._deviations(self._halves)).ess())

    def mcse_mean(self) -> Floats:
        return np.asarray(self._sd / np.sqrt(self.ess_mean()))

    def r_hat(self) -> Floats:
        # Two values in equal numbers are all equally far from their median, so that part is NaN.
        return self._if_usable(lambda: np.fmax(*map(CentredChains.rhat, self._score(folded=True))))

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
        """The range of each row, as a unit in which squares neither underflow nor overflow."""
        span = np.ptp(self.values, axis=1)
        return np.where(span > 0, span, 1.0)

    def _deviations(self, series: Floats) -> Floats:
        """`series`, (rows, chains, length), less each row's first draw and in units of `_span`."""
        deviations = series - self.values[:, :1, None]
        deviations /= self._span[:, None, None]
        return deviations

    @cached_property
    def _sd(self) -> Floats:
        deviations = self._deviations(self.values[:, None])[:, 0]
        deviations -= deviations.mean(axis=1, keepdims=True)
        squares = np.einsum("rt,rt->r", deviations, deviations)
        return np.asarray(self._span * np.sqrt(squares / (self.values.shape[1] - 1)))

    def _ess_of_tails(self) -> Floats:
        # Where few distinct values occur, a quantile can be the greatest, with no draw above it.
        below_greatest = np.nextafter(self.ordered[:, -1], -np.inf)
        low, high = (
            np.minimum(quantile(self.ordered, share), below_greatest)[:, None, None]
            for share in (TAIL, 1 - TAIL)
        )
        both = indicator_ess(np.concatenate([self._halves <= low, self._halves > high]))
        return np.asarray(np.fmin(*both.reshape(2, -1)))

    def _score(self, folded: bool) -> list[CentredChains]:
        """The normal scores of the halves and, if `folded`, of their distances from the median."""
        self._sorted_halves, scores = normal_scores(self.values, self._table, folded)
        forms = [CentredChains(form.reshape(self._halves.shape)) for form in scores]
        self._bulk = forms[0]
        return forms
