"""Discrete distributions in standard form, with SciPy's names and parameters."""

from math import inf

from mhkernels.compiler.math.borrowed import BORROWED
from mhkernels.compiler.math.elementary import log, log1p
from mhkernels.compiler.math.expression import Expression, is_integer, where
from mhkernels.compiler.math.family import StandardForm, Tails, from_logsf, from_probabilities
from mhkernels.compiler.math.special import log_rising, loggamma, xlog1py, xlogy

betainc, betaincc = BORROWED["betainc"], BORROWED["betaincc"]


def _is_probability(p: Expression) -> Expression:
    return (p >= 0.0) & (p <= 1.0)


def _is_count(n: Expression) -> Expression:
    return (n >= 0.0) & is_integer(n)


def _log_choose(n: Expression, k: Expression) -> Expression:
    return loggamma(n + 1.0) - (loggamma(k + 1.0) + loggamma(n - k + 1.0))


def _bernoulli(k: Expression, p: Expression) -> Expression:
    # One log serves both outcomes. For a failure it is log1p(-p), by adding what 1 - p drops.
    success, complement = k.equals(1.0), 1.0 - p
    return log(where(success, p, complement)) + where(success, 0.0, (1.0 - complement) - p)


DISCRETE = {
    "bernoulli": StandardForm(
        _bernoulli,
        shapes=("p",),
        valid=_is_probability,
        support=lambda _p: (0.0, 1.0),
        tails=Tails(
            cdf=lambda _k, p: 1.0 - p,
            sf=lambda _k, p: p,
            logcdf=lambda _k, p: log1p(-p),
            logsf=lambda _k, p: log(p),
        ),
    ),
    "binom": StandardForm(
        lambda k, n, p: _log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p),
        shapes=("n", "p"),
        valid=lambda n, p: _is_count(n) & _is_probability(p),
        support=lambda n, _p: (0.0, n),
        tails=from_probabilities(
            lambda k, n, p: betaincc(k + 1.0, n - k, p), lambda k, n, p: betainc(k + 1.0, n - k, p)
        ),
    ),
    "poisson": StandardForm(
        lambda k, mu: xlogy(k, mu) - loggamma(k + 1.0) - mu,
        shapes=("mu",),
        valid=lambda mu: mu >= 0.0,
        support=lambda _mu: (0.0, inf),
        tails=from_probabilities(BORROWED["pdtr"], BORROWED["pdtrc"]),
    ),
    "nbinom": StandardForm(
        lambda k, n, p: log_rising(n, k) - loggamma(k + 1.0) + n * log(p) + xlog1py(k, -p),
        shapes=("n", "p"),
        valid=lambda n, p: (n > 0.0) & (p > 0.0) & (p <= 1.0),
        support=lambda _n, _p: (0.0, inf),
        tails=from_probabilities(
            lambda k, n, p: betainc(n, k + 1.0, p), lambda k, n, p: betaincc(n, k + 1.0, p)
        ),
    ),
    "geom": StandardForm(
        lambda k, p: xlog1py(k - 1.0, -p) + log(p),
        shapes=("p",),
        valid=lambda p: (p > 0.0) & (p <= 1.0),
        support=lambda _p: (1.0, inf),
        tails=from_logsf(lambda k, p: k * log1p(-p)),
    ),
    "betabinom": StandardForm(
        lambda k, n, a, b: (
            _log_choose(n, k) + log_rising(a, k) + log_rising(b, n - k) - log_rising(a + b, n)
        ),
        shapes=("n", "a", "b"),
        valid=lambda n, a, b: _is_count(n) & (a > 0.0) & (b > 0.0),
        support=lambda n, _a, _b: (0.0, n),
    ),
    "randint": StandardForm(
        lambda _k, low, high: -log(high - low),
        shapes=("low", "high"),
        valid=lambda low, high: (high > low) & is_integer(low) & is_integer(high),
        support=lambda low, high: (low, high - 1.0),
        tails=from_probabilities(
            lambda k, low, high: (k - low + 1.0) / (high - low),
            lambda k, low, high: (high - 1.0 - k) / (high - low),
        ),
    ),
}
