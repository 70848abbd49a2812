"""Histograms of the draws, alone and in pairs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from mhkernels import diagnostics
from mhkernels.plots.canvas import BLUE, INK, MAX_PANELS, PALE, PLAIN, RED, SKY, Canvas, either
from mhkernels.plots.captions import interval_name, number, span
from mhkernels.plots.selection import Draws, Names, are_integers, choose, sample_of
from mhkernels.support.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

Reference = float | Sequence[float] | Floats | Mapping[str, Any] | None

REFERENCE: dict[str, Any] = {"color": RED, "linestyle": "--", "linewidth": 1.3}
MAX_BINS = 60
PAIR_POINTS = 3000
PAIR_HISTOGRAM_DRAWS = 200_000


def posterior(
    fit: Draws,
    names: Names = None,
    level: float = 0.95,
    kind: Literal["hdi", "eti"] = "hdi",
    reference: Reference = None,
    *,
    bins: int | None = None,
    max_panels: int = MAX_PANELS,
    ax: Any = None,
    axes: Any = None,
) -> Any:
    """A histogram of each parameter, with its mean and its interval shaded.

    `reference` adds a line, such as a true value: one number, one for each parameter, or a dict
    by name.
    """
    columns, note = choose(fit, names, max_panels)
    title = interval_name(level, kind)
    interval = diagnostics.hdi if kind == "hdi" else diagnostics.eti
    references = _by_column(fit, names, reference)
    intervals = [interval(fit.draws[:, :, column], level) for column in columns]
    canvas = Canvas(either(ax, axes), len(columns))
    canvas.note(note)
    entries: dict[str, Artist] = {}
    for panel, column, ends in zip(canvas.panels, columns, intervals, strict=True):
        values = fit.draws[:, :, column].astype(np.float64).ravel()
        integers, mean = are_integers(values), values.mean()
        heights, edges = _histogram(values, integers, bins, ends)
        low, high = ends[0] - 0.5 * integers, ends[1] + 0.5 * integers
        panel.stairs(heights, edges, fill=True, color=PALE)
        entries[title] = panel.stairs(heights, edges.clip(low, high), fill=True, color=SKY)
        _outline(panel, heights, edges, integers)
        panel.set_xlim(_limits(edges, references.get(column)))
        entries["mean"] = panel.axvline(mean, color=INK, linewidth=1.2)
        if column in references:
            entries["reference"] = panel.axvline(references[column], **REFERENCE)
        parts = f"mean {number(mean, ends[1] - ends[0])}", f"interval {span(ends, integers)}"
        fits = len("".join(parts)) <= 36
        panel.set_title(
            (", " if fits else "\n").join(parts), fontsize="medium" if fits else "small"
        )
        panel.set_xlabel(fit.names[column], **PLAIN)
        panel.set_ylabel("probability" if integers else "density")
        if heights @ np.diff(edges) < 0.995:
            canvas.note("The far tails run on beyond the axes.")
    canvas.legend(entries)
    return canvas.finish()


def pairs(
    fit: Draws,
    names: Names = None,
    reference: Reference = None,
    *,
    max_panels: int = 6,
    ax: Any = None,
    axes: Any = None,
) -> Any:
    """A square of axes: each parameter's histogram, and below them each pair's scatter."""
    columns, note = choose(fit, names, max_panels)
    references = _by_column(fit, names, reference)
    count = len(columns)
    side = max(1.8, 5.5 / count)
    canvas = Canvas(either(ax, axes), count**2, count, (side, side))
    canvas.note(note)
    points = sample_of(fit, columns, PAIR_POINTS)
    total = fit.draws[:, :, 0].size
    if count > 1 and total > PAIR_POINTS:
        canvas.note(f"Scatters show {PAIR_POINTS:,} of {total:,} draws.")
    grid = np.array(canvas.panels, dtype=object).reshape(count, count)
    samples = sample_of(fit, columns, PAIR_HISTOGRAM_DRAWS)
    discrete = [are_integers(values) for values in samples]
    limits = []
    for place, (values, integers) in enumerate(zip(samples, discrete, strict=True)):
        heights, edges = _histogram(values, integers, None, diagnostics.eti(values, 0.98))
        grid[place, place].stairs(heights, edges, fill=True, color=SKY)
        _outline(grid[place, place], heights, edges, integers)
        limits.append(_limits(edges, references.get(columns[place])))
        if integers:
            points[place] += np.random.default_rng(place).uniform(-0.3, 0.3, points.shape[1])
            canvas.note("Integers are jittered.")
    dots = {"color": BLUE, "markersize": 4, "markeredgewidth": 0, "rasterized": True}
    for (row, place), panel in np.ndenumerate(grid):
        if place > row:
            panel.set_axis_off()
            continue
        panel.set_xlim(limits[place])
        panel.locator_params(axis="x", nbins=3, integer=discrete[place])
        panel.tick_params(labelbottom=row == count - 1, labelleft=place == 0, labelsize="small")
        if columns[place] in references:
            panel.axvline(references[columns[place]], **REFERENCE)
        if row == count - 1:
            panel.set_xlabel(fit.names[columns[place]], **PLAIN)
        if place == row:
            panel.set_yticks([])
            panel.spines["left"].set_visible(False)
            continue
        panel.plot(points[place], points[row], ".", alpha=min(1, 600 / points.shape[1]), **dots)
        panel.set_ylim(limits[row])
        panel.locator_params(axis="y", nbins=4, integer=discrete[row])
        if columns[row] in references:
            panel.axhline(references[columns[row]], **REFERENCE)
        if place == 0:
            panel.set_ylabel(fit.names[columns[row]], **PLAIN)
    canvas.finish()
    return grid


def _by_column(fit: Draws, names: Names, reference: Reference) -> dict[int, float]:
    if reference is None:
        return {}
    groups = reference.items() if hasattr(reference, "items") else [(names, reference)]
    values: dict[int, float] = {}
    for group, given in groups:
        columns, flat = fit.select(group), np.ravel(given).astype(float)
        if len(flat) not in (1, len(columns)):
            raise ValueError(f"reference has {len(flat)} values for {len(columns)} parameters")
        values.update(zip(columns, np.broadcast_to(flat, len(columns)), strict=True))
    return {column: value for column, value in values.items() if math.isfinite(value)}


def _histogram(
    values: Floats, integers: bool, bins: int | None, core: tuple[float, float]
) -> tuple[Floats, Floats]:
    """A histogram's heights and edges, near the interval `core` so that tails do not flatten it."""
    reach = max(0.45 * (core[1] - core[0]), 2 * integers)
    low, high = max(values.min(), core[0] - reach), min(values.max(), core[1] + reach)
    edges: NDArray[np.floating]
    if integers:
        low, high = math.floor(low), math.ceil(high)
        width = math.ceil((high - low + 1) / (bins or MAX_BINS))
        edges = low - 0.5 + width * np.arange((high - low) // width + 2)
    elif low == high:
        edges = low + np.array([-0.1, -0.002, 0.002, 0.1]) * abs(low)
    else:
        # A repeated draw adds no detail, so only moves count towards the number of bins.
        moves = np.count_nonzero(np.diff(values))
        count = bins or int(np.clip(2.5 * moves ** (1 / 3), 8, MAX_BINS))
        edges = np.unique(np.linspace(low, high, count + 1))
    return np.histogram(values, edges)[0] / (len(values) * np.diff(edges)), edges.astype(float)


def _limits(edges: Floats, reference: float | None) -> tuple[float, float]:
    marked = edges if reference is None else np.append(edges, reference)
    margin = 0.04 * np.ptp(marked)
    return marked.min() - margin, marked.max() + margin


def _outline(panel: Axes, heights: Floats, edges: Floats, integers: bool) -> None:
    panel.stairs(heights, edges, color=BLUE, linewidth=0.9)
    panel.locator_params(axis="x", nbins=8 if integers else 5, integer=integers)
    if integers:
        panel.vlines(edges[1:-1], 0, np.minimum(heights[1:], heights[:-1]), BLUE, linewidth=0.5)
