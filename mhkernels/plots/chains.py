"""Trace and autocorrelation plots."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mhkernels import diagnostics
from mhkernels.plots.canvas import BLUE, COLOURS, GREY, MAX_PANELS, PALE, PLAIN, SKY, Canvas, either
from mhkernels.plots.selection import Draws, Names, are_integers, choose, spaced
from mhkernels.support.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

TRACE_POINTS = 2000
CORRELATION_DRAWS = 100_000


def trace(
    fit: Draws,
    names: Names = None,
    *,
    max_panels: int = MAX_PANELS,
    ax: Any = None,
    axes: Any = None,
) -> Any:
    """Each parameter against its draw number, a line for each chain, from the start at 0.

    Where lines leave out draws or chains, a grey band shows the range of all of them.
    """
    columns, note = choose(fit, names, max_panels)
    chains, length, _ = fit.draws.shape
    across, size = (1, (7.5, 1.7)) if len(columns) <= 4 else (2, (5.5, 1.6))
    canvas = Canvas(either(ax, axes), len(columns), across, size, alone=(7.5, 3.2))
    canvas.note(note)
    shown, steps = min(chains, len(COLOURS)), spaced(length, TRACE_POINTS)
    if part := _part(fit, shown, len(steps)):
        canvas.note(f"Lines show {part}; grey is the range of all.")
    entries: dict[str, Artist] = {}
    for panel, column in zip(canvas.panels, columns, strict=True):
        values = fit.draws[:, :, column]
        if part:
            _draw_range(panel, values, steps)
        lines = np.column_stack([fit.start[:shown, column], values[:shown, steps]])
        integers = are_integers(lines)
        for chain, line in enumerate(lines):
            (entries[f"chain {chain}"],) = panel.plot(
                np.append(0, steps + 1),
                line,
                color=COLOURS[chain],
                linewidth=0.6 if length > 200 else 1.2,
                alpha=0.8 if chains > 1 else 1,
                drawstyle="steps-post" if integers else "default",
            )
        panel.set_ylabel(fit.names[column], **PLAIN)
        panel.margins(x=0.01)
        panel.locator_params(axis="x", integer=True)
        if integers:
            panel.locator_params(axis="y", integer=True)
    for panel in canvas.panels[-across:]:
        panel.set_xlabel("draw")
    if chains > 1:
        canvas.legend(entries)
    return canvas.finish()


def _part(fit: Draws, chains: int, draws: int) -> str:
    """Text such as "6 of 8 chains", for a plot that shows only so many. Empty if it shows all."""
    counts = zip((chains, draws), fit.draws.shape, ("chains", "draws"), strict=False)
    return " and ".join(
        f"{some:,} of {total:,} {unit}" for some, total, unit in counts if some < total
    )


def _draw_range(panel: Axes, values: Floats, steps: Any) -> None:
    low = np.minimum.reduceat(values, steps, axis=1).min(axis=0)
    high = np.maximum.reduceat(values, steps, axis=1).max(axis=0)
    panel.fill_between(steps + 1, low, high, step="post", color=PALE, linewidth=0.6)


def autocorrelation(
    fit: Draws,
    names: Names = None,
    max_lag: int | None = None,
    *,
    max_panels: int = MAX_PANELS,
    ax: Any = None,
    axes: Any = None,
) -> Any:
    """Autocorrelation against lag: the mean over chains, and a thin line for each.

    Without `max_lag`, each panel runs on until its correlation has died away.
    """
    columns, note = choose(fit, names, max_panels)
    chains, length, _ = fit.draws.shape
    shown, used = min(chains, 8), min(length, max(CORRELATION_DRAWS, 10 * (max_lag or 0)))
    correlations = []
    for column in columns:
        values = fit.draws[:shown, :used, column]
        moving = values[np.ptp(values, axis=1) > 0]
        correlations.append(diagnostics.autocorrelation(moving, max_lag))
    canvas = Canvas(either(ax, axes), len(columns))
    canvas.note(note)
    if part := _part(fit, shown, used):
        canvas.note(f"From the first {part}.")
    for panel, column, each in zip(canvas.panels, columns, correlations, strict=True):
        stuck = f" ({shown - len(each)} of {shown} chains never move)" * (len(each) < shown)
        panel.set_title(fit.names[column] + stuck, fontsize="medium", **PLAIN)
        panel.set(xlabel="lag", ylabel="autocorrelation")
        panel.axhline(0, color=GREY, linewidth=0.8)
        if len(each):
            _draw_correlations(panel, each if max_lag is not None else _until_faded(each))
    return canvas.finish()


def _until_faded(each: Floats) -> Floats:
    faded = np.flatnonzero(each.mean(axis=0) < 0.05)
    return each[:, : max(2 * faded[0], 20) + 1] if faded.size else each


def _draw_correlations(panel: Axes, each: Floats) -> None:
    lags = spaced(each.shape[1], TRACE_POINTS)
    mean = each[:, lags].mean(axis=0)
    panel.fill_between(lags, mean, color=SKY, alpha=0.4, linewidth=0)
    panel.plot(lags, mean, color=BLUE, marker="." if len(lags) <= 50 else "", zorder=3)
    if len(each) > 1:
        panel.plot(lags, each[:, lags].T, color=GREY, linewidth=0.5, alpha=0.7)
    panel.set_ylim(min(each.min(), 0) - 0.08, 1.05)
    panel.locator_params(axis="x", integer=True, nbins=5)
