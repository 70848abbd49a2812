"""Plots of posteriors that are known in closed form."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

import numpy as np

from mhkernels.plots.canvas import BLUE, COLOURS, GREY, INK, PLAIN, RED, SKY, Canvas, legend
from mhkernels.plots.captions import interval_name, number, span
from mhkernels.support.arrays import Floats

POINTS = 600
FAMILIES = {"norm": "Normal", "invgamma": "Inverse gamma", "t": "Student t"}


class ExactPosterior(Protocol):
    """What the plots need of a conjugate posterior."""

    @property
    def dist(self) -> Any:
        """A frozen SciPy distribution."""

    @property
    def prior(self) -> Any:
        """A frozen SciPy distribution, or None where the prior is improper."""

    @property
    def mean(self) -> float: ...

    @property
    def mode(self) -> float: ...

    @property
    def name(self) -> str: ...

    def interval(self, level: float, kind: Any) -> tuple[float, float]: ...


def density(
    posterior: ExactPosterior,
    level: float = 0.95,
    kind: Literal["hdi", "eti"] = "hdi",
    *,
    ax: Any = None,
) -> Any:
    """The posterior density, with its interval shaded and its mode and mean marked."""
    title = interval_name(level, kind)
    low, high = posterior.interval(level, kind)
    left, right = _extent(posterior.dist)
    x = _grid(min(left, low), max(right, high), [posterior.dist], [low, high])
    y = _heights(posterior.dist, x)
    top = _top(posterior.dist)
    canvas = Canvas(ax)
    (panel,) = canvas.panels
    panel.plot(x, y, color=BLUE, linewidth=2)
    shade = panel.fill_between(x, y, where=(low <= x) & (x <= high), color=SKY, alpha=0.5, lw=0)
    entries: dict[str, Any] = {f"{title}: {span((low, high))}": shade}
    marks = [("mode", posterior.mode, RED, "--"), ("mean", posterior.mean, INK, "-")]
    for name, value, colour, dashes in marks:
        if np.isfinite(value):
            height = min(posterior.dist.pdf(value), top)
            (line,) = panel.plot([value] * 2, [0, height], color=colour, linestyle=dashes)
            entries[f"{name}: {number(value, high - low)}"] = line
    _frame(panel, x, top, posterior.name)
    legend(panel, entries)
    return canvas.finish()


def prior_posterior(
    *posteriors: ExactPosterior, labels: Sequence[str] | None = None, ax: Any = None
) -> Any:
    """Posteriors of one parameter as solid lines, beside their priors as dashed ones."""
    if not posteriors:
        raise ValueError("pass at least one posterior")
    if labels is None:
        labels = [f"posterior: {_describe(each.dist)}" for each in posteriors]
    if len(labels) != len(posteriors):
        raise ValueError(f"labels has {len(labels)} entries for {len(posteriors)} posteriors")
    dists = [each.dist for each in posteriors]
    priors = {_describe(each.prior): each.prior for each in posteriors if each.prior is not None}
    extents = [_extent(dist) for dist in dists]
    # A vague prior would squeeze the posteriors into a line, so only its middle is shown.
    widest = 8 * np.ptp(extents)
    extents += [ends for ends in map(_extent, priors.values()) if ends[1] - ends[0] < widest]
    x = _grid(np.min(extents), np.max(extents), dists)
    top = max(map(_top, dists))

    canvas = Canvas(ax, alone=(6.8, 4.0))
    (panel,) = canvas.panels
    entries = {}
    for place, (each, label) in enumerate(zip(posteriors, labels, strict=True)):
        colour = COLOURS[place % len(COLOURS)]
        if each.prior is not None and (key := f"prior: {_describe(each.prior)}") not in entries:
            y = _heights(each.prior, x)
            (entries[key],) = panel.plot(x, y, "--", color=colour if len(priors) > 1 else GREY)
            top = max(top, 1.08 * np.quantile(y[np.isfinite(y)], 0.95))
        y = _heights(each.dist, x)
        (entries[label],) = panel.plot(x, y, color=colour, linewidth=2)
        panel.fill_between(x, y, color=colour, alpha=0.08, linewidth=0)
    if len(priors) == 0:
        canvas.note("The prior is improper, and is not drawn.")
    _frame(panel, x, top, posteriors[0].name)
    legend(panel, entries)
    return canvas.finish()


def _extent(dist: Any) -> tuple[float, float]:
    """The range that holds nearly all the mass, or up to an end of the support that is close."""
    with np.errstate(all="ignore"):
        left, inner_left, inner_right, right = dist.ppf([5e-4, 0.05, 0.95, 1 - 5e-4])
        reach = inner_right - inner_left
        left, right = max(left, inner_left - reach), min(right, inner_right + reach)
        low, high = dist.support()
        return (low if left - low < reach else left), (high if high - right < reach else right)


def _grid(low: float, high: float, dists: list[Any], extra: Sequence[float] = ()) -> Floats:
    """Points over the whole range, and more where each distribution has its mass."""
    ranges = [(low, high), *map(_extent, dists)]
    return np.unique(np.concatenate([*(np.linspace(*ends, POINTS) for ends in ranges), extra]))


def _heights(dist: Any, x: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(dist.pdf(x))


def _top(dist: Any) -> float:
    """An upper limit for the axis, finite even where the density is not."""
    y = _heights(dist, np.linspace(*_extent(dist), POINTS))
    return float(1.08 * (y.max() if np.isfinite(y).all() else np.sort(y[np.isfinite(y)])[-8:][0]))


def _frame(panel: Any, x: Floats, top: float, name: str) -> None:
    margin = 0.02 * np.ptp(x)
    panel.set(xlim=(x[0] - margin, x[-1] + margin), ylim=(0, top), ylabel="density")
    panel.set_xlabel(name, **PLAIN)


def _describe(dist: Any) -> str:
    family = dist.dist.name
    if family == "norm":
        return f"Normal({dist.mean():.4g}, sd {dist.std():.4g})"
    if family == "uniform":
        return "Uniform({:.4g}, {:.4g})".format(*dist.support())
    if family == "truncnorm":
        return f"truncated normal, mean {dist.mean():.4g}, sd {dist.std():.4g}"
    values = [f"{value:.4g}" for value in dist.args]
    values += [f"{key} {value:.4g}" for key, value in dist.kwds.items()]
    return f"{FAMILIES.get(family, family.capitalize())}({', '.join(values)})"
