"""Draws against exact marginal distributions."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import special

from mhkernels.diagnostics.block import SortedDraws, measure
from mhkernels.support import checks
from mhkernels.support.arrays import Floats
from mhkernels.target.parameters.layout import Layout
from mhkernels.verify.report import FALSE_ALARM, LEVELS, Comparison, Report, checked_rate

LEAST_ESS = 100  # with fewer, nearly any draws would pass
# An ESS is itself estimated, about as well as a variance is from this share of as many draws.
FREEDOM_PER_ESS = 0.1
LEAST_REACHED = 0.04  # or a tail with no draws at all would be discounted to nothing


def against(fit: Any, exact: Any, *, false_alarm: float = FALSE_ALARM) -> Report:
    """Whether draws follow known marginal distributions, within Monte Carlo error.

    The share of draws below each of eleven exact quantiles is tested as a binomial share of the
    effective sample size. Draws with an ESS under 100 fail, as they are too few to tell.

    Args:
        fit: A `Fit`, or an array of shape (chains, draws) or (chains, draws, d).
        exact: A frozen SciPy distribution or a conjugate posterior; a dict of them by name, label
            or column number; or a list with one for each column. A distribution's parameters may
            be arrays, one entry for each entry of the parameter.
        false_alarm: The probability that correct draws fail, if their ESS is estimated well.
    """
    false_alarm = checked_rate(false_alarm)
    comparisons, sizes, problems = {}, {}, []
    for name, values, distribution in _pairs(fit, exact):
        cuts, shares, (low, high) = _quantiles(name, distribution, values.shape[2:])
        columns = values.reshape(*values.shape[:2], -1)
        ess = np.fmin(*measure(columns, SortedDraws.ess_bulk, SortedDraws.ess_tail))
        for i, label in enumerate(Layout({name: values.shape[2:]}).labels):
            draws, sizes[label] = columns[..., i], float(ess[i])
            if outside := np.count_nonzero(~((draws >= low[i]) & (draws <= high[i]))):
                problems.append(f"{label}: {outside:,} draws are NaN or outside the support.")
            elif not ess[i] >= LEAST_ESS:
                problems.append(
                    f"{label}: the ESS is {np.nan_to_num(ess[i]):.0f}, and under {LEAST_ESS} is "
                    "too few to tell. The chains are short or stuck, or they disagree."
                )
            if ess[i] > 0:
                comparisons[label] = _compare(draws, cuts[:, i], shares[:, i], ess[i])
    return Report("draws against a closed form", comparisons, false_alarm, problems, {"ess": sizes})


def _compare(draws: Floats, cuts: Floats, shares: Floats, ess: float) -> list[Comparison]:
    _, distinct = np.unique(shares, return_index=True)
    keep = [k for k in distinct if 0 < shares[k] < 1]
    cuts, expected = cuts[keep], shares[keep]
    below = draws[..., None] <= cuts
    found = below.mean(axis=(0, 1))
    size = np.fmin(measure(below, SortedDraws.ess_mean)[0], min(ess, draws.size))
    # A chain that reaches a tail in rare, long visits overstates its ESS when it has had too few
    # of them. Without this discount, Cauchy draws failed several times too often.
    reached = np.minimum(found / expected, (1 - found) / (1 - expected))
    discounted = size * np.sqrt(np.maximum(reached, LEAST_REACHED))
    # The root of the binomial deviance is nearer to normal, in the far tails, than a z score.
    divergence = special.rel_entr(found, expected) + special.rel_entr(1 - found, 1 - expected)
    root = np.sqrt(2 * discounted * np.maximum(divergence, 0.0))
    p_values = 2 * special.stdtr(FREEDOM_PER_ESS * size, -root)
    rows = zip(cuts, found, expected, p_values, strict=True)
    return [Comparison(f"at most {cut:.6g}", *rest) for cut, *rest in rows]


def _quantiles(name: str, exact: Any, shape: tuple[int, ...]) -> tuple[Floats, Floats, Floats]:
    """Cuts, the exact shares at or below them, and the ends of the support, a column each."""
    if not hasattr(exact, "cdf"):
        exact = getattr(exact, "dist", exact)
    inverse = getattr(exact, "ppf", None) or getattr(exact, "icdf", None)
    if inverse is None:
        raise TypeError(
            f"the closed form for {name} must be a univariate SciPy distribution, such as "
            f"stats.norm(0, 1), or a conjugate posterior; got {exact!r:.80}"
        )
    own = np.shape(inverse(0.5))
    if own not in (shape[k:] for k in range(len(shape) + 1)):
        raise ValueError(f"{name} has shape {shape}, but its closed form has shape {own}")
    quantiles = inverse(LEVELS.reshape(-1, *[1] * len(shape)))
    # A discrete quantile carries mass, so the share strictly below it is tested as well.
    whole = np.all(quantiles == np.round(quantiles))
    cuts = np.concatenate([quantiles, quantiles - 1]) if whole else quantiles
    shares = exact.cdf(cuts)
    if np.isnan(shares).any():
        raise ValueError(f"the closed form for {name} gives NaN: check its parameters")
    ends = [np.broadcast_to(end, shape).ravel() for end in exact.support()]
    cuts, shares = (
        np.broadcast_to(a, (len(a), *shape)).reshape(len(a), -1) for a in (cuts, shares)
    )
    return cuts, shares, np.array(ends)


def _pairs(fit: Any, exact: Any) -> Iterator[tuple[str, Floats, Any]]:
    """Each name with its draws, as (chains, draws, *shape), and its distribution."""
    is_fit = hasattr(fit, "draws")
    draws = fit.draws if is_fit else checks.floats("fit", fit)
    if draws.ndim not in (2, 3) or not draws.size:
        raise ValueError(
            f"fit must have draws of shape (chains, draws) or (chains, draws, d), not {draws.shape}"
        )
    layout = Layout({"x": draws.shape[2:]})
    labels, draws = fit.names if is_fit else layout.labels, np.atleast_3d(draws)
    if hasattr(exact, "sigma2"):  # a conjugate regression, with or without its variance
        exact = [exact[name] for name in (*exact.names, "sigma2")][: len(labels)]
    if isinstance(exact, list | tuple):
        if len(exact) != len(labels):
            raise ValueError(f"there are {len(exact)} closed forms for {len(labels)} parameters")
        exact = dict(enumerate(exact))
    elif not isinstance(exact, Mapping):
        if len(labels) > 1:
            raise ValueError(
                f"there is one closed form for {len(labels)} parameters: pass a dict, such as "
                f"{{{labels[0]!r}: distribution}}"
            )
        exact = {0: exact}
    if not exact:
        raise ValueError("there is no closed form to compare with: the dict is empty")
    for key, distribution in exact.items():
        if is_fit and isinstance(key, str):
            yield key, np.asarray(fit[key], np.float64), distribution
        else:
            columns = np.array(fit.select(key)[0]) if is_fit else layout.columns(key, "against")
            yield labels[columns] if columns.ndim == 0 else key, draws[..., columns], distribution
