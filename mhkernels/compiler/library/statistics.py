"""Moments, quantiles, and SciPy's reductions in log space."""

from typing import Any

import numpy as np
from scipy import special

from mhkernels.compiler.frontend.convert import as_array
from mhkernels.compiler.frontend.registry import implements
from mhkernels.compiler.frontend.values import Primitive
from mhkernels.compiler.library.checks import finite, integer, refuse_small_integers

# Unlike `.dtype`, this does not ask whether Python has integers there on some paths.
_held_as_floats: Any = Primitive(lambda a: as_array(a).dtype.kind == "f")


def _count(a: Any, axis: Any) -> Any:
    if axis is None:
        return np.size(a)
    return np.prod([np.shape(a)[each] for each in axis]) if np.ndim(axis) else np.shape(a)[axis]


def _floats(a: Any) -> Any:
    a = np.asarray(a)
    return a if _held_as_floats(a) else a.astype(float)


@implements("numpy.mean", "ndarray.mean")
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise ValueError
    return np.sum(_floats(a), axis, dtype, keepdims=keepdims) / _count(a, axis)


@implements("numpy.var", "ndarray.var")
def var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = _floats(a)
    squares = np.sum((a - mean(a, axis, keepdims=True)) ** 2, axis=axis, keepdims=keepdims)
    return squares / max(_count(a, axis) - ddof, 0)


@implements("numpy.std", "ndarray.std")
def std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims))


@implements("numpy.average")
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(a, axis)
    if np.shape(weights) != np.shape(a):
        (_,) = np.shape(weights)
        a, axis = np.moveaxis(a, axis, -1), -1
    total = np.sum(weights, axis=axis)
    if np.any(total == 0):
        raise ZeroDivisionError
    return np.sum(_floats(a) * np.asarray(weights), axis=axis) / total


def _middle(values: Any) -> Any:
    ordered = np.sort(values)
    half = len(ordered) // 2
    return ordered[half] if len(ordered) % 2 else (ordered[half - 1] + ordered[half]) / 2


@implements("numpy.median")
def median(a: Any, axis: Any = None) -> Any:
    a = _floats(a)
    return _middle(np.reshape(a, -1)) if axis is None else np.apply_along_axis(_middle, axis, a)


@implements("numpy.quantile")
def quantile(a: Any, q: Any) -> Any:
    if not np.all(np.greater_equal(q, 0) & np.less_equal(q, 1)):
        raise ValueError
    ordered = np.sort(np.reshape(a, -1))
    place = np.multiply(q, len(ordered) - 1.0)
    below = place.astype(int)
    low, high = ordered[below], ordered[np.minimum(below + 1, len(ordered) - 1)]
    share = place - below
    gap = finite(high - low)
    between = np.where(share >= 0.5, high - gap * (1 - share), low + gap * share)
    return between if np.asarray(q).dtype.kind == "f" else low


@implements("numpy.percentile")
def percentile(a: Any, q: Any) -> Any:
    return quantile(a, np.divide(q, 100))


@implements("numpy.cov")
def covariance(m: Any, y: Any = None, rowvar: Any = True, *, ddof: Any = 1) -> Any:
    given = [np.atleast_2d(v) if rowvar or np.ndim(v) < 2 else v.T for v in (m, y) if v is not None]
    rows = np.concatenate(given)
    centred = rows - mean(rows, 1, keepdims=True)
    return np.squeeze(centred @ centred.T / max(rows.shape[1] - integer(ddof), 0))


@implements("numpy.corrcoef")
def correlation(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    matrix = covariance(x, y, rowvar)
    spreads = np.sqrt(np.diag(matrix))
    return np.clip(matrix / spreads[:, None] / spreads, -1, 1)


@implements("numpy.ptp")
def ptp(a: Any, axis: Any = None) -> Any:
    return np.max(a, axis=axis) - np.min(a, axis=axis)


@implements("numpy.count_nonzero")
def count_nonzero(a: Any, axis: Any = None) -> Any:
    return np.sum(np.not_equal(a, 0), axis=axis)


@implements("numpy.nansum", "pandas.sum")
def nansum(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(np.where(np.isnan(a), False, a), axis=axis, keepdims=keepdims)


@implements("numpy.nanprod", "pandas.prod")
def nanprod(a: Any, axis: Any = None) -> Any:
    return np.prod(np.where(np.isnan(a), True, a), axis=axis)


@implements("pandas.any")
def series_any(a: Any) -> Any:
    return np.any((a != 0) & (a == a))


@implements("pandas.all")
def series_all(a: Any) -> Any:
    return np.all(a)


@implements("numpy.nanmean", "pandas.mean")
def nanmean(a: Any, axis: Any = None) -> Any:
    return nansum(_floats(a), axis) / np.sum(~np.isnan(a), axis=axis)


@implements("numpy.nanmax", "pandas.max")
def nanmax(a: Any) -> Any:
    present = np.asarray(a)[~np.isnan(a)]
    return np.max(present) if len(present) else np.max(a)


@implements("numpy.nanmin", "pandas.min")
def nanmin(a: Any) -> Any:
    present = np.asarray(a)[~np.isnan(a)]
    return np.min(present) if len(present) else np.min(a)


@implements("numpy.nanvar")
def nanvar(a: Any, *, ddof: Any = 0) -> Any:
    return series_var(np.asarray(a), ddof=ddof)


@implements("numpy.nanstd")
def nanstd(a: Any, *, ddof: Any = 0) -> Any:
    return np.sqrt(nanvar(a, ddof=ddof))


@implements("pandas.var")
def series_var(a: Any, *, ddof: Any = 1) -> Any:
    present = a[~np.isnan(a)]
    if len(present) <= ddof:
        raise ValueError
    return var(present, ddof=ddof)


@implements("pandas.std")
def series_std(a: Any, *, ddof: Any = 1) -> Any:
    return np.sqrt(series_var(a, ddof=ddof))


@implements("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: Any = False) -> Any:
    a = _floats(a)
    if b is not None:
        a = np.where(np.equal(b, 0), -np.inf, a)
    peak = np.max(a, axis=axis, keepdims=True)
    shift = np.where(np.isfinite(peak), peak, 0.0)
    scaled = np.exp(a - shift) if b is None else np.asarray(b) * np.exp(a - shift)
    result = np.log(np.sum(scaled, axis=axis, keepdims=True)) + shift
    return result if keepdims else np.sum(result, axis=axis)


@implements("scipy.special.softplus")
def softplus(x: Any) -> Any:
    return np.logaddexp(0.0, x)


@implements("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    refuse_small_integers(x)
    scaled = np.exp(_floats(x) - np.max(x, axis=axis, keepdims=True))
    return scaled / np.sum(scaled, axis=axis, keepdims=True)


@implements("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    refuse_small_integers(x)
    peak = np.max(_floats(x), axis=axis, keepdims=True)
    shifted = np.asarray(x) - np.where(np.isfinite(peak), peak, 0.0)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


@implements("scipy.special.comb")
def comb(N: Any, k: Any) -> Any:
    possible = np.less_equal(k, N) & np.greater_equal(N, 0) & np.greater_equal(k, 0)
    return np.where(possible, special.binom(N, k), 0.0)


@implements("scipy.special.factorial")
def factorial(n: Any) -> Any:
    refuse_small_integers(n)
    return np.where(np.less(n, 0), 0.0, special.gamma(np.add(n, 1.0)))


@implements("scipy.special.multigammaln")
def multigammaln(a: Any, d: Any) -> Any:
    if np.any(np.less_equal(a, 0.5 * (d - 1))):
        raise ValueError
    terms = special.gammaln(np.expand_dims(a, -1) - 0.5 * np.arange(integer(d)))
    return d * (d - 1) * 0.25 * np.log(np.pi) + terms.sum(axis=-1)
