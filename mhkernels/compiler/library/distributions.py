"""The multivariate distributions, and shortcuts for some of the others.

A multivariate one has a function that checks and prepares its parameters, as freezing does in
SciPy. Its methods take what that returns, and the point.
"""

from typing import Any

import numpy as np
from scipy import special

from mhkernels.compiler.frontend.registry import implements
from mhkernels.compiler.library import linalg
from mhkernels.compiler.library.checks import refuse_small_integers

LOG_2PI = float(np.log(2 * np.pi))
# SciPy calls a covariance singular when its eigenvalues span more than this.
SINGULAR_RATIO = 1e6 * float(np.finfo(float).eps)


@implements("scipy.stats.norm.ppf")
def normal_quantile(q: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    valid = np.greater(scale, 0)
    return np.where(valid, special.ndtri(q) * np.asarray(scale) + np.asarray(loc), np.nan)


@implements("poisson.logpmf of data")
def poisson_logpmf(poisson: Any, k: Any, mu: Any) -> Any:
    """For counts that are data, whose factorials are then taken once."""
    counted = np.isfinite(poisson.logpmf(k, 1.0))
    mass = np.where(counted, special.xlogy(k, mu) - special.gammaln(k + 1.0) - mu, -np.inf)
    return np.where((mu >= 0) & (k == k), mass, np.nan)


@implements("binom.logpmf of data")
def binomial_logpmf(binom: Any, k: Any, n: Any, p: Any) -> Any:
    """Likewise, where the counts and the numbers of trials are data."""
    fair = binom.logpmf(k, n, 0.5)
    k, rest = k * 1.0, n - k * 1.0
    ways = special.gammaln(n + 1.0) - special.gammaln(k + 1) - special.gammaln(rest + 1)
    mass = ways + special.xlogy(k, p) + special.xlog1py(rest, -p)
    return np.where((p >= 0) & (p <= 1), np.where(np.isfinite(fair), mass, fair), np.nan)


def _ellipsoid(centre: Any, cov: Any) -> Any:
    """The centre, the matrix that whitens a distance from it, and the log determinant."""
    cov = np.asarray(cov, dtype=float)
    size = np.size(centre) if centre is not None else len(cov) if cov.ndim else 1
    centre = np.zeros(size) if centre is None else np.atleast_1d(np.asarray(centre, dtype=float))
    if cov.ndim < 2:
        cov = np.diag(cov if cov.ndim else np.full(size, cov))
    if cov.shape != (size, size) or centre.ndim != 1 or not np.all(np.isfinite(cov)):
        raise ValueError
    factor = np.linalg.cholesky(cov)
    whitener = linalg.substitute(factor, np.eye(size), True)
    # Each factor is at least the largest eigenvalue of the covariance, or of its inverse.
    if not np.trace(cov) * np.sum(whitener**2) * SINGULAR_RATIO < 1:
        raise ValueError
    return centre, whitener, 2 * np.sum(np.log(np.diag(factor)))


def _squared_distances(x: Any, centre: Any, whitener: Any) -> Any:
    points = np.asarray(x, dtype=float)
    if points.ndim < 2:
        points = np.reshape(points, (-1, 1) if len(centre) == 1 else (1, -1))
    return np.squeeze(np.sum(((points - centre) @ whitener.T) ** 2, axis=-1))


@implements("scipy.stats.multivariate_normal")
def multivariate_normal(mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> Any:
    return _ellipsoid(mean, cov)


@implements("scipy.stats.multivariate_normal.logpdf")
def multivariate_normal_logpdf(prepared: Any, x: Any) -> Any:
    centre, whitener, log_determinant = prepared
    distances = _squared_distances(x, centre, whitener)
    return -0.5 * (len(centre) * LOG_2PI + log_determinant + distances)


@implements("scipy.stats.multivariate_normal.pdf")
def multivariate_normal_pdf(prepared: Any, x: Any) -> Any:
    return np.exp(multivariate_normal_logpdf(prepared, x))


@implements("scipy.stats.multivariate_t")
def multivariate_t(loc: Any = None, shape: Any = 1, df: Any = 1) -> Any:
    refuse_small_integers(df)
    if not 0 < df < np.inf:
        raise ValueError
    return *_ellipsoid(loc, shape), df


@implements("scipy.stats.multivariate_t.logpdf")
def multivariate_t_logpdf(prepared: Any, x: Any) -> Any:
    centre, whitener, log_determinant, df = prepared
    distances, size = _squared_distances(x, centre, whitener), len(centre)
    half = 0.5 * (df + size)
    constant = special.gammaln(half) - special.gammaln(0.5 * df) - 0.5 * size * np.log(df * np.pi)
    return constant - 0.5 * log_determinant - half * np.log1p(distances / df)


@implements("scipy.stats.dirichlet")
def dirichlet(alpha: Any) -> Any:
    alpha = np.asarray(alpha)
    (_,) = alpha.shape
    if not np.min(alpha) > 0:
        raise ValueError
    return (alpha,)


@implements("scipy.stats.dirichlet.logpdf")
def dirichlet_logpdf(prepared: Any, x: Any) -> Any:
    (alpha,), x = prepared, np.asarray(x, dtype=float)
    if len(x) == len(alpha) - 1:
        x = np.concatenate((x, np.expand_dims(1 - x.sum(axis=0), 0)))
    # A tenth inside SciPy's tolerance, and off the faces, where SciPy has rules of its own.
    on_simplex = np.all(np.abs(x.sum(axis=0) - 1) < 9e-10) and np.all((x > 0) & (x <= 1))
    if len(x) != len(alpha) or not on_simplex:
        raise ValueError
    log_beta = np.sum(special.gammaln(alpha)) - special.gammaln(np.sum(alpha))
    return np.squeeze(np.sum((alpha - 1) * np.log(x.T), axis=-1) - log_beta)


@implements("scipy.stats.dirichlet.pdf")
def dirichlet_pdf(prepared: Any, x: Any) -> Any:
    return np.exp(dirichlet_logpdf(prepared, x))


@implements("scipy.stats.multinomial")
def multinomial(n: Any, p: Any) -> Any:
    n, p = np.array(n, dtype=float), np.array(p, dtype=float)
    # Versions of SciPy differ over what to do when the probabilities do not add up to 1.
    valid = np.all((p >= 0) & (p <= 1)) and np.all(np.abs(p.sum(axis=-1) - 1) < 2e-15)
    if not valid or not np.all((n > 0) & (n < 2.0**53) & (n == np.floor(n))):
        raise ValueError
    return n, p


@implements("scipy.stats.multinomial.logpmf")
def multinomial_logpmf(prepared: Any, x: Any) -> Any:
    (n, p), x = prepared, np.asarray(x, dtype=float)
    if not np.all((x >= 0) & (x < 2.0**53) & (x == np.floor(x))) or x.shape[-1] != p.shape[-1]:
        raise ValueError
    ways = special.gammaln(n + 1) - np.sum(special.gammaln(x + 1), axis=-1)
    return np.where(x.sum(axis=-1) == n, ways + np.sum(special.xlogy(x, p), axis=-1), -np.inf)


@implements("scipy.stats.multinomial.pmf")
def multinomial_pmf(prepared: Any, x: Any) -> Any:
    return np.exp(multinomial_logpmf(prepared, x))


def _positive_definite(matrix: Any) -> Any:
    """The lower Cholesky factor, and the log determinant."""
    factor = np.linalg.cholesky(np.atleast_2d(matrix))
    if not np.allclose(matrix, np.transpose(matrix), rtol=1e-13, atol=0):
        raise ValueError
    return factor, 2 * np.sum(np.log(np.diag(factor)))


@implements("scipy.stats.wishart", "scipy.stats.invwishart")
def wishart(df: Any, scale: Any) -> Any:
    refuse_small_integers(df)
    factored = _positive_definite(scale)
    if not float(df) > len(factored[0]) - 1:
        raise ValueError
    return float(df), factored


def _wishart(inner: Any, outer: Any, df: Any) -> Any:
    """What the Wishart density of `inner` at scale `outer` shares with its inverse's."""
    (first, log_first), (second, log_second) = inner, outer
    size = len(first)
    trace = np.sum(linalg.substitute(second, first, True) ** 2)
    constant = 0.5 * df * size * np.log(2) + special.multigammaln(0.5 * df, size)
    return 0.5 * (df * (log_first - log_second) - trace) - constant


@implements("scipy.stats.wishart.logpdf")
def wishart_logpdf(prepared: Any, x: Any) -> Any:
    (df, scale), (factor, log_determinant) = prepared, _positive_definite(x)
    shared = _wishart((factor, log_determinant), scale, df)
    return shared - 0.5 * (len(factor) + 1) * log_determinant


@implements("scipy.stats.invwishart.logpdf")
def inverse_wishart_logpdf(prepared: Any, x: Any) -> Any:
    (df, scale), (factor, log_determinant) = prepared, _positive_definite(x)
    shared = _wishart(scale, (factor, log_determinant), df)
    return shared - 0.5 * (len(factor) + 1) * log_determinant


@implements("kernel density")
def kernel_logpdf(centres: Any, weights: Any, whitener: Any, x: Any) -> Any:
    refuse_small_integers(x)
    size, points = len(centres), np.atleast_2d(x)
    points = points if len(points) == size else points.T
    if len(points) != size or not np.all(np.isfinite(points)):
        raise ValueError
    gaps = (whitener @ points)[:, :, None] - (whitener @ centres)[:, None, :]
    constant = np.sum(np.log(np.diag(whitener))) - 0.5 * size * LOG_2PI
    return special.logsumexp(np.log(weights) - 0.5 * np.sum(gaps**2, axis=0), axis=1) + constant
