"""Sorting and normal scores. Each row is one parameter."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mhkernels.support.arrays import Floats, Ints
from mhkernels.support.jit import kernel


class Ranking(NamedTuple):
    """Values in ascending order, and the place that each came from."""

    ordered: Floats
    order: Ints


def rank(values: Floats) -> Ranking:
    """Sort by keys whose low bits hold their places, which is three times as fast as `argsort`."""
    size = values.shape[1]
    mask = (1 << (size - 1).bit_length()) - 1
    # Centred, so that the high bits still tell values apart when their spread is tiny.
    keys = values - values[:, :1]
    # Vectorised sorts do not keep the low bits of a NaN.
    all_finite = np.isfinite(keys).all()
    order = keys.view(np.int64)
    order &= ~mask
    order |= np.arange(size)
    keys.sort(axis=1)
    order &= mask
    ordered = np.empty_like(values)
    if all_finite and _finish_sorting(values, order, ordered):
        return Ranking(ordered, order)
    return Ranking(np.sort(values, axis=1), np.argsort(values, axis=1).astype(np.int64))


def rank_distances(ranking: Ranking) -> Ranking:
    """The ranking of distances from the median, without a second sort."""
    distances = Ranking(np.empty_like(ranking.ordered), np.empty_like(ranking.order))
    _merge_distances(*ranking, *distances)
    return distances


class NormalScores:
    """Turns rankings of `size` values into normal scores (Blom 1958), by one shared table."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __call__(self, ranking: Ranking) -> Floats:
        scores = np.empty_like(ranking.ordered)
        _scatter_scores(*ranking, self._table, np.empty(self.size + 1, np.int64), scores)
        return scores

    @cached_property
    def _table(self) -> Floats:
        """Scores of the ranks 1, 1.5, 2, ..., size."""
        from scipy.special import ndtri  # Slow to import, and intervals do without it.

        lower = ndtri((np.arange(self.size) / 2 + 5 / 8) / (self.size + 1 / 4))
        return np.concatenate([lower, -lower[-2::-1]])


@kernel
def _finish_sorting(values: Floats, order: Ints, ordered: Floats) -> bool:
    """Insertion sort from a nearly right order. Gives up when that would not be linear."""
    rows, size = values.shape
    moves_left = 4 * rows * size
    for row in range(rows):
        for place in range(size):
            ordered[row, place] = values[row, order[row, place]]
        for place in range(1, size):
            value, origin = ordered[row, place], order[row, place]
            while place > 0 and ordered[row, place - 1] > value:
                ordered[row, place] = ordered[row, place - 1]
                order[row, place] = order[row, place - 1]
                place -= 1
                ordered[row, place], order[row, place] = value, origin
                moves_left -= 1
            if moves_left < 0:
                return False
    return True


# The next two loops choose by arithmetic, since branches would often be mispredicted.


@kernel
def _merge_distances(ordered: Floats, order: Ints, distances: Floats, their_order: Ints) -> None:
    """Distances fall from both ends of the sorted values towards the median: merge the two."""
    rows, size = ordered.shape
    for row in range(rows):
        median = (ordered[row, size // 2 - 1] + ordered[row, size // 2]) / 2
        low = 0
        for place in range(size - 1, -1, -1):
            below = median - ordered[row, np.uint64(low)]
            above = ordered[row, np.uint64(low + place)] - median
            from_below = int(below > above)
            distances[row, place] = max(below, above)
            their_order[row, place] = order[row, low + place - from_below * place]
            low += from_below


@kernel
def _scatter_scores(ordered: Floats, order: Ints, table: Floats, starts: Ints, out: Floats) -> None:
    """Ties at sorted places i to j share their mean rank, whose score is `table[i + j]`."""
    rows, size = ordered.shape
    u = np.uint64
    for row in range(rows):
        starts[0], group = 0, u(1)
        for place in range(1, size):
            starts[group] = place
            group += u(ordered[row, place] != ordered[row, place - 1])
        starts[group], group = size, u(0)
        for place in range(size):
            if place > 0:
                group += u(ordered[row, place] != ordered[row, place - 1])
            out[row, u(order[row, place])] = table[u(starts[group] + starts[group + u(1)] - 1)]
