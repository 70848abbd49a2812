"""The plot of one chain's first steps, numbered."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from mhkernels.plots.canvas import BLUE, INK, PALE, PLAIN, RED, Canvas
from mhkernels.plots.selection import Draws, Names, choose, sample_of, spaced
from mhkernels.support.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_NUMBERS = 40
MAX_ARROWS = 200
RING: dict[str, Any] = {"marker": "o", "linestyle": "", "color": RED, "markerfacecolor": "none"}


def path(
    fit: Draws, names: Names = None, steps: int = 20, chain: int = 0, *, ax: Any = None
) -> Any:
    """The start, numbered 0, and the first `steps` draws of one chain, in two parameters.

    A point where proposals were rejected is ringed, and carries the numbers of all the steps
    spent there. A single parameter is drawn against its step number.
    """
    columns, note = choose(fit, names, 2)
    chains = len(fit.draws)
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")
    if not -chains <= chain < chains:
        raise ValueError(f"chain must be from 0 to {chains - 1}, not {chain}")
    points = np.vstack([fit.start[chain, columns], fit.draws[chain, :steps][:, columns]])
    moved = np.append(True, (points[1:] != points[:-1]).any(axis=1))
    canvas = Canvas(ax, alone=(6.4, 5.2 if len(columns) == 2 else 3.8))
    canvas.note(note)
    (panel,) = canvas.panels
    panel.set_ylabel(fit.names[columns[-1]], **PLAIN)
    if len(columns) == 1:
        points = np.column_stack([np.arange(len(points)), points])
        panel.plot(*points.T, color=BLUE, linewidth=1)
        panel.set_xlabel("step")
        panel.locator_params(axis="x", integer=True)
    else:
        panel.set_xlabel(fit.names[columns[0]], **PLAIN)
    entries = {
        "start": panel.plot(*points[0], "s", color=INK, markersize=7, zorder=4)[0],
        "accepted": panel.plot(*points[moved][1:].T, "o", color=BLUE, markersize=5, zorder=3)[0],
        "rejected: the chain stays": panel.plot(*points[~moved].T, markersize=11, **RING)[0],
    }
    if len(columns) == 2:
        panel.margins(0.12)
        panel.set(xlim=panel.get_xlim(), ylim=panel.get_ylim())
        cloud = sample_of(fit, columns, 2000)
        entries["other draws"] = panel.plot(*cloud, ".", color=PALE, markersize=4, zorder=0)[0]
        _draw_arrows(panel, points[moved])
        _number_stays(panel, points[moved], np.flatnonzero(moved), len(points))
        if moved.sum() > MAX_NUMBERS:
            canvas.note(f"{MAX_NUMBERS} of {moved.sum():,} points are numbered.")
    canvas.legend(entries)
    return canvas.finish()


def _draw_arrows(panel: Axes, points: Floats) -> None:
    if len(points) > MAX_ARROWS:
        panel.plot(*points.T, color=BLUE, linewidth=0.5)
        return
    style = {"arrowstyle": "-|>", "color": BLUE, "linewidth": 0.9, "shrinkA": 3, "shrinkB": 3}
    for tail, head in pairwise(points):
        panel.annotate("", tuple(head), tuple(tail), arrowprops=style, zorder=2)


def _number_stays(panel: Axes, points: Floats, arrivals: Any, end: int) -> None:
    """Put each number on the side of its point that has the most room."""
    in_points = 72 / panel.figure.dpi
    places = panel.transData.transform(points) * in_points
    shown = spaced(len(points), MAX_NUMBERS)
    along = np.linspace(places[:-1], places[1:], 20).reshape(-1, 2)
    labels = np.empty((0, 2))
    angles = np.arange(12) * np.pi / 6
    departures = np.append(arrivals[1:], end) - 1
    for index in shown:
        first, last = arrivals[index], departures[index]
        text = f"{first}" if first == last else f"{first}\N{EN DASH}{last}"
        half = np.array([2.8 * len(text), 4.0])
        gap = 5 if first == last else 9
        offsets = np.column_stack([np.cos(angles), np.sin(angles)]) * (half + gap)
        centres = (places[index] + offsets)[:, None]
        # Covering a line matters less than covering a point or another number.
        crowding = sum(
            weight * np.exp(-(((centres - others) / (half + 3)) ** 2).sum(axis=2)).sum(axis=1)
            for weight, others in ((1, along), (10, places), (20, labels))
        )
        offset = offsets[np.argmin(crowding)]
        ends = places[index] + offset + [[-half[0], 0], [0, 0], [half[0], 0]]
        labels = np.vstack([labels, ends])
        panel.annotate(
            text,
            tuple(points[index]),
            tuple(offset),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=9,
            color=INK if first == last else RED,
            zorder=5,
        )
