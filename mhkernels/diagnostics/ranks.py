"""Sorts draws, and replaces them by the normal scores of their ranks. Each row is one parameter."""

import math

import numpy as np

from mhkernels.support.arrays import Floats, Ints
from mhkernels.support.jit import inline, kernel, subroutine

# Within this distance, over 1 + |z|, the series for a normal quantile z is exact to rounding.
SERIES_REACH = 0.01


def normal_scores(values: Floats, table: Floats, folded: bool) -> tuple[Floats, Floats]:
    """The first `size` values of each row, sorted, and their scores as (forms, rows, size).

    With `folded`, a second form scores their distances from the median. `table` is `2 * size`
    zeros, which the first call fills for later ones to share.
    """
    size = len(table) // 2
    # Keys whose low bits hold their places sort three times as fast as `argsort` does. They are
    # centred, so that the high bits still tell values apart when their spread is tiny.
    keys, mask = values[:, :size] - values[:, :1], (1 << (size - 1).bit_length()) - 1
    all_finite = np.isfinite(keys).all()  # vectorised sorts do not keep the low bits of a NaN
    order = keys.view(np.int64)
    order &= ~mask
    order |= np.arange(size)
    keys.sort(axis=1)
    order &= mask
    ordered, scores = np.empty_like(keys), np.empty((1 + folded, *keys.shape))
    scratch = np.empty_like(ordered), np.empty_like(order), np.empty(size + 1, np.int64)
    if not (all_finite and _score(values, order, table, ordered, scores, *scratch)):
        order[:] = np.argsort(values[:, :size], axis=1)
        _score(values, order, table, ordered, scores, *scratch)
    return ordered, scores


@kernel
def _score(
    values: Floats,
    order: Ints,
    table: Floats,
    ordered: Floats,
    scores: Floats,
    distances: Floats,
    their_order: Ints,
    starts: Ints,
) -> bool:
    """Fill `ordered` and `scores`, or return False if `order` is too far from right."""
    if not _finish_sorting(values, order, ordered):
        return False
    if table[0] == 0:
        _tabulate_scores(table)
    _scatter_scores(ordered, order, table, starts, scores[0])
    if len(scores) > 1:
        _merge_distances(ordered, order, distances, their_order)
        _scatter_scores(distances, their_order, table, starts, scores[1])
    return True


@inline
def _tabulate_scores(table: Floats) -> None:
    """Write the scores of the ranks 1, 1.5, 2, ..., size (Blom 1958).

    SciPy's normal quantile is slow to import. These lie close together, so each comes from the
    Taylor series about an earlier one, `z`, whose probability and slope are known.
    """
    size = len(table) // 2
    z, probability, slope = 0.0, 0.5, math.sqrt(2 * math.pi)
    for place in range(size - 1, -1, -1):
        while True:
            t, zz = ((place / 2 + 5 / 8) / (size + 1 / 4) - probability) * slope, z * z
            series = (7 + zz * (46 + zz * 24)) / 120 + t * z * (127 + zz * (326 + zz * 120)) / 720
            series = (1 + zz * 2) / 6 + t * (z * (7 + zz * 6) / 24 + t * series)
            score = z + t * (1 + t * (z / 2 + t * series))
            if abs(t) * (1 + abs(z)) < SERIES_REACH:
                break
            z, probability = score, math.erfc(-score / math.sqrt(2)) / 2
            slope = math.sqrt(2 * math.pi) * math.exp(z * z / 2)
        table[2 * size - 2 - place], table[place] = -score, score


@inline
def _finish_sorting(values: Floats, order: Ints, ordered: Floats) -> bool:
    """Sort by insertion from a nearly right `order`, or give up if that would not be linear."""
    rows, size = order.shape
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


@inline
def _merge_distances(ordered: Floats, order: Ints, distances: Floats, their_order: Ints) -> None:
    """Sort the distances from the median, by merging the values below it with those above."""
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


@subroutine
def _scatter_scores(ordered: Floats, order: Ints, table: Floats, starts: Ints, out: Floats) -> None:
    """Put each score in its value's place. Ties at sorted places i to j share `table[i + j]`."""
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
