"""Plots of a density that has been evaluated on a grid."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mhkernels.plots.canvas import BLUE, PLAIN, RED, Canvas, legend, new_figure
from mhkernels.plots.captions import number
from mhkernels.support.arrays import Floats

CONTOURS = 9
BEST: dict[str, Any] = {
    "marker": "o",
    "linestyle": "",
    "color": RED,
    "markeredgecolor": "white",
    "markersize": 8,
    "zorder": 10,
}


def curve(
    x: ArrayLike,
    values: ArrayLike,
    xlabel: str = "x",
    ylabel: str = "log density",
    *,
    ax: Any = None,
) -> Any:
    """`values` against `x`, with the best point marked. Values that are not finite leave gaps."""
    (points,), heights, best, caption = _read([x], values, [xlabel])
    canvas = Canvas(ax)
    (panel,) = canvas.panels
    panel.plot(points, heights, color=BLUE, linewidth=2, marker="." if len(points) <= 25 else "")
    panel.axvline(best[0], color=RED, linestyle=":", linewidth=1)
    canvas.legend({caption: panel.plot(*best, **BEST)[0]})
    panel.set_xlabel(xlabel, **PLAIN)
    panel.set_ylabel(ylabel, **PLAIN)
    return canvas.finish()


def contour(
    x: ArrayLike,
    y: ArrayLike,
    values: ArrayLike,
    xlabel: str = "x",
    ylabel: str = "y",
    zlabel: str = "log density",
    *,
    ax: Any = None,
) -> Any:
    """Contours of `values[i, j]` at `(x[i], y[j])`, with the best point marked."""
    grid, heights, best, caption = _read([x, y], values, [xlabel, ylabel])
    # Levels by area give evenly spaced rings, however steeply a log density falls away.
    finite = heights[np.isfinite(heights)]
    levels = np.unique(np.quantile(finite, 1 - np.linspace(0, 1, CONTOURS + 1) ** 2))
    if len(levels) == 1:
        levels = levels + np.array([-0.5, 0.5]) * max(abs(levels[0]), 1)
    canvas = Canvas(ax, alone=(6.4, 4.8))
    (panel,) = canvas.panels

    from matplotlib import colormaps

    colours = colormaps["Blues"](np.linspace(0.05, 0.85, len(levels) - 1))
    filled = panel.contourf(*grid, heights.T, levels, colors=colours)
    panel.contour(*grid, heights.T, levels, colors="white", linewidths=0.6, linestyles="-")
    bar = panel.figure.colorbar(filled, ax=panel)
    gaps = np.diff(levels, append=2 * levels[-1] - levels[-2])
    bar.set_ticks(list(levels), labels=list(map(number, levels, 10 * gaps)))
    bar.set_label(zlabel, **PLAIN)
    canvas.legend({caption: panel.plot(*best[:2], clip_on=False, **BEST)[0]})
    panel.set_xlabel(xlabel, **PLAIN)
    panel.set_ylabel(ylabel, **PLAIN)
    return canvas.finish()


def surface(
    x: ArrayLike,
    y: ArrayLike,
    values: ArrayLike,
    xlabel: str = "x",
    ylabel: str = "y",
    zlabel: str = "log density",
    *,
    ax: Any = None,
) -> Any:
    """The surface of `values[i, j]` at `(x[i], y[j])`, with the best point marked."""
    grid, heights, best, caption = _read([x, y], values, [xlabel, ylabel])
    if ax is None:
        ax = new_figure(6.4, 5.2).add_subplot(projection="3d")
        ax.view_init(elev=25, azim=-50)
        ax.set_box_aspect(None, zoom=0.9)
    elif ax.name != "3d":
        raise ValueError("ax must be three-dimensional: fig.add_subplot(projection='3d')")
    mesh = np.meshgrid(*grid, indexing="ij")
    ax.plot_surface(*mesh, heights, cmap="viridis", edgecolor="white", linewidth=0.2, alpha=0.9)
    legend(ax, {caption: ax.plot(*best, **BEST)[0]}, loc="upper center")
    ax.set_xlabel(xlabel, **PLAIN)
    ax.set_ylabel(ylabel, **PLAIN)
    ax.set_zlabel(zlabel, labelpad=8, **PLAIN)
    ax.locator_params(nbins=5)
    return ax


def _read(
    axes: list[ArrayLike], values: ArrayLike, names: list[str]
) -> tuple[list[Floats], Floats, list[float], str]:
    """The grid, its values with NaN for gaps, the best point and its value, and a caption."""
    grid = [np.asarray(points, dtype=np.float64) for points in axes]
    heights = np.asarray(values, dtype=np.float64)
    shape = tuple(points.size for points in grid)
    if heights.shape != shape or any(points.ndim != 1 for points in grid):
        raise ValueError(f"values must have shape {shape}, an axis for each of {names}")
    if not np.isfinite(heights).any():
        raise ValueError("none of the values on the grid is finite")
    heights = np.where(np.isfinite(heights), heights, np.nan)
    place = np.unravel_index(np.nanargmax(heights), shape)
    best = [float(points[index]) for points, index in zip(grid, place, strict=True)]
    where = ", ".join(
        f"{name} = {number(value, np.ptp(points) / 10)}"
        for name, value, points in zip(names, best, grid, strict=True)
    )
    caption = f"best on the grid: {heights[place]:.6g} at {where}"
    return grid, heights, [*best, heights[place]], caption
