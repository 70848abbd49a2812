"""Credible intervals from draws. Chains are pooled."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mhkernels.diagnostics.block import SortedDraws, as_draws, measure, quantile, shaped
from mhkernels.support.arrays import Floats

# The pieces of a multimodal region begin and end at one of this many quantiles.
KNOTS = 2001


def eti(x: ArrayLike, level: float = 0.95) -> tuple[Any, Any]:
    """The equal-tailed interval, as `(low, high)`."""
    tail = (1 - checked_level(level)) / 2
    draws, shape = as_draws(x)
    low, high = measure(
        draws,
        lambda block: quantile(block.ordered, tail),
        lambda block: quantile(block.ordered, 1 - tail),
    )
    return shaped(low, shape), shaped(high, shape)


def hdi(x: ArrayLike, level: float = 0.95, multimodal: bool = False) -> Any:
    """The shortest interval that holds `level` of the draws, as `(low, high)`. Its ends are draws.

    With `multimodal`, the region of highest density may come in several pieces, and the result
    is an array (pieces, 2). For several parameters it is (..., pieces, 2), padded with NaN.
    """
    draws, shape = as_draws(x)
    checked_level(level)
    if not multimodal:
        low, high = measure(draws, *hdi_ends(level))
        return shaped(low, shape), shaped(high, shape)
    regions = [
        _pieces(np.sort(column.astype(np.float64), axis=None), level)
        for column in draws.transpose(2, 0, 1)
    ]
    padded = np.full((len(regions), max(map(len, regions), default=1), 2), np.nan)
    for row, region in zip(padded, regions, strict=True):
        row[: len(region)] = region
    return padded.reshape(*shape, *padded.shape[1:])


def checked_level(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return level


def hdi_ends(level: float) -> list[Callable[[SortedDraws], Floats]]:
    """The two ends of the shortest interval, as statistics of a block."""
    return [
        lambda block: _shortest(block.ordered, level)[:, 0],
        lambda block: _shortest(block.ordered, level)[:, 1],
    ]


def _shortest(ordered: Floats, level: float) -> Floats:
    """The ends of the shortest interval that holds `level` of each sorted row: (rows, 2)."""
    rows, size = ordered.shape
    reach = int(level * size)
    widths = ordered[:, reach:] - ordered[:, : size - reach]
    first = widths.argmin(axis=1)
    last = widths.shape[1] - 1 - widths[:, ::-1].argmin(axis=1)
    each = np.arange(rows)
    # Integers often give several intervals of one width. The one met most often holds the most.
    for row in np.flatnonzero(ordered[each, first] < ordered[each, last]):
        starts = np.flatnonzero(widths[row] == widths[row, first[row]])
        if starts.size:
            _, places, counts = np.unique(
                ordered[row, starts], return_index=True, return_counts=True
            )
            first[row] = starts[places[counts.argmax()]]
    ends = np.column_stack([ordered[each, first], ordered[each, first + reach]])
    return np.where(np.isnan(ordered[:, -1:]), np.nan, ends)


def _pieces(ordered: Floats, level: float) -> Floats:
    """The region of greatest excess mass (Müller and Sawitzki 1991) that holds `level`.

    It needs no bandwidth, so narrow modes far apart are no harder than wide ones.
    """
    if ordered.size == 0 or not np.isfinite(ordered[[0, -1]]).all():
        return np.full((1, 2), np.nan)
    places = np.linspace(0, ordered.size - 1, min(KNOTS, ordered.size)).round().astype(int)
    knots, counts = np.unique(ordered[places], return_counts=True)
    if len(knots) == 1:
        return ordered[None, [0, -1]]
    mass, gaps = counts / counts.sum(), np.diff(knots, prepend=knots[0])
    integers = bool((knots == np.round(knots)).all())
    # Repeats among continuous draws are rejections, which carry no news about the density.
    repeats = np.unique(ordered, return_counts=True)[1].astype(np.float64)
    independent = ordered.size if integers else ordered.size**2 / np.sum(repeats**2)
    # A further piece must gain more mass than chance would give it.
    penalty = min(3 * np.sqrt((1 - level) / independent), 0.25)

    best = [(0, len(knots) - 1)]
    sparse, dense = np.log(1e-3 / (knots[-1] - knots[0])), -np.log(gaps[1:].min())
    while dense - sparse > 1e-3:
        middle = (sparse + dense) / 2
        height = np.exp(middle)
        spans = _best_spans(mass - height * gaps, mass - height * integers - penalty)
        if sum(mass[first : last + 1].sum() for first, last in spans) >= level:
            best, sparse = spans, middle
        else:
            dense = middle
    return knots[np.array(best)] if len(best) > 1 else _shortest(ordered[None], level)


def _best_spans(extending: Floats, opening: Floats) -> list[tuple[int, int]]:
    """Runs of knots with the greatest total, given the gain of each to extend or to open a run."""
    closed: list[tuple[int, int]] = []
    before, first = closed, 0
    closed_gain, open_gain = 0.0, -np.inf
    for knot, (extend, start) in enumerate(zip(extending.tolist(), opening.tolist(), strict=True)):
        open_gain += extend
        if closed_gain + start > open_gain:
            open_gain, before, first = closed_gain + start, closed, knot
        if open_gain > closed_gain:
            closed_gain, closed = open_gain, [*before, (first, knot)]
    return closed
