"""R-hat, effective sample size, Monte Carlo error and autocorrelation, one at a time."""

import operator
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mhkernels.diagnostics.block import MIN_DRAWS, SortedDraws, as_draws, measure, shaped
from mhkernels.diagnostics.lags import all_products
from mhkernels.exceptions import ConvergenceWarning, warn
from mhkernels.support.arrays import Floats

_ESS_METHODS = {
    "bulk": SortedDraws.ess_bulk,
    "tail": SortedDraws.ess_tail,
    "mean": SortedDraws.ess_mean,
}


def rhat(x: ArrayLike) -> Any:
    """Rank-normalised split R-hat: the worse of its forms for location and for spread.

    Above 1.01, the chains, or the halves of a single chain, disagree.
    """
    return _diagnose(x, SortedDraws.r_hat)


def ess(x: ArrayLike, method: Literal["bulk", "tail", "mean"] = "bulk") -> Any:
    """Effective sample size: of the ranks, of the 5% and 95% points, or of the mean."""
    if method not in _ESS_METHODS:
        raise ValueError(f"method must be 'bulk', 'tail' or 'mean', not {method!r}")
    return _diagnose(x, _ESS_METHODS[method])


def ess_bulk(x: ArrayLike) -> Any:
    """Effective sample size of the rank-normalised draws."""
    return _diagnose(x, SortedDraws.ess_bulk)


def ess_tail(x: ArrayLike) -> Any:
    """The lesser of the effective sample sizes of the 5% and 95% points."""
    return _diagnose(x, SortedDraws.ess_tail)


def mcse(x: ArrayLike) -> Any:
    """Monte Carlo standard error of the mean."""
    return _diagnose(x, SortedDraws.mcse_mean)


def autocorrelation(x: ArrayLike, max_lag: int | None = None) -> Floats:
    """Each chain's autocorrelation: `x` with its draws replaced by lags 0 to `max_lag`.

    Lags stop at the length of the chain. A chain that never moves gives NaN.
    """
    array = np.asarray(x)
    draws, shape = as_draws(array)
    chains, length, d = draws.shape
    if max_lag is not None and operator.index(max_lag) < 0:
        raise ValueError(f"max_lag must be at least 0, not {max_lag}")
    lags = length if max_lag is None else min(max_lag + 1, length)
    result = np.empty((chains, lags, d))
    if result.size:
        with np.errstate(all="ignore"):
            for column in range(d):
                series = draws[:, :, column].astype(np.float64, order="C")
                series -= series[:, :1].copy()
                series /= np.ptp(series, axis=1, keepdims=True)
                series -= series.mean(axis=1, keepdims=True)
                products = all_products(series[:, None, :])
                result[:, :, column] = products[:, :lags] / products[:, :1]
        warn_if_undefined(draws, result[:, 0].sum(axis=0))
    return result.reshape((lags,) if array.ndim == 1 else (chains, lags, *shape))


def warn_if_undefined(draws: NDArray[Any], values: Floats) -> None:
    """Say why some of a diagnostic's `values`, one for each column of `draws`, are NaN."""
    columns = np.flatnonzero(np.isnan(values))
    if columns.size == 0:
        return
    if draws.shape[1] < MIN_DRAWS or draws.shape[0] == 0:
        reason = (
            f"they need at least {MIN_DRAWS} draws in each chain, and there are "
            f"{draws.shape[1]}. Draws are laid out as (chains, draws, ...)."
        )
    elif all(np.isfinite(draws[:, :, column]).all() for column in columns):
        reason = "the chains are constant or stuck. Check the start and the size of the steps."
    else:
        reason = "some draws are NaN or infinite."
    listed = ", ".join(map(str, columns[:5])) + (", ..." if columns.size > 5 else "")
    where = f" for {columns.size} of {len(values)} parameters (at {listed})" * (len(values) > 1)
    warn(f"Diagnostics are NaN{where}: {reason}", ConvergenceWarning)


def _diagnose(x: ArrayLike, statistic: Callable[[SortedDraws], Floats]) -> Any:
    draws, shape = as_draws(x)
    (values,) = measure(draws, statistic)
    warn_if_undefined(draws, values)
    return shaped(values, shape)
