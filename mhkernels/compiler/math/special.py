"""Functions of scipy.special for float64 scalars in compiled code; `SPECIAL` lists them by name.

Those in `VECTORISED` vectorise. The rest, and `betaln`, call SciPy.
"""

import math
from math import inf

from mhkernels.compiler.ir.nodes import External
from mhkernels.compiler.math import coefficients
from mhkernels.compiler.math.borrowed import BORROWED, scipy_routine
from mhkernels.compiler.math.elementary import exp, log, log1p, logaddexp
from mhkernels.compiler.math.expression import (
    Expression,
    Operand,
    Scalar,
    at_least,
    at_most,
    copysign,
    fall_back,
    is_nan,
    polynomial,
    where,
)

LOG_PI = math.log(math.pi)
LOG_SQRT_2PI = 0.9189385332046728
SQRT_HALF = math.sqrt(0.5)


@Scalar
def expit(x: Expression) -> Expression:
    return 1.0 / (1.0 + exp(-x))


@Scalar
def log_expit(x: Expression) -> Expression:
    return -logaddexp(-x, 0.0)


@Scalar
def logit(p: Expression) -> Expression:
    # The odds round away the answer near one half, and the odds less 1 do so near zero.
    return where(p < 0.25, log(p / (1.0 - p)), log1p((2.0 * p - 1.0) / (1.0 - p)))


@Scalar
def xlogy(x: Expression, y: Expression) -> Expression:
    return where(x.equals(0.0) & ~is_nan(y), 0.0, x * log(y))


@Scalar
def xlog1py(x: Expression, y: Expression) -> Expression:
    return where(x.equals(0.0) & ~is_nan(y), 0.0, x * log1p(y))


@Scalar
def loggamma(x: Expression) -> Expression:
    """NaN below zero, which makes it cheaper than `gammaln`."""
    small, large = x < 1.0, x >= 4.0
    # One log and one division serve all three ranges.
    log_x = log(x)
    shifted = where(small, x + 1.0, x)
    ratio = where(large, 1.0, shifted - 2.0) / where(large, x, shifted + 2.0)
    # Factoring out the zeros at 1 and 2 keeps the relative error small beside them.
    zeros = (x - 1.0) * where(small, x, x - 2.0)
    moderate = zeros * polynomial(ratio, coefficients.LOG_GAMMA) - where(small, log_x, 0.0)
    correction = ratio * polynomial(ratio * ratio, coefficients.STIRLING)
    stirling = (x - 0.5) * (log_x - 1.0) + ((LOG_SQRT_2PI - 0.5) + correction)
    return where(large, stirling, moderate)


@Scalar
def gammaln(x: Expression) -> Expression:
    # SciPy gives -inf at -inf, where C gives +inf.
    negative = (x < 0.0) & (x > -inf)
    return fall_back(negative, External("lgamma"), x, otherwise=where(x < 0.0, x, loggamma(x)))


def log_rising(x: Expression, n: Operand) -> Expression:
    """log(gamma(x + n) / gamma(x)), without the cancellation of a large x."""

    def correction(at: Expression) -> Expression:
        inverse = 1.0 / at
        return inverse * (1 / 12 - inverse * inverse * (1 / 360))

    end = x + n
    stirling = (x - 0.5) * log1p(n / x) + n * (log(end) - 1.0) + (correction(end) - correction(x))
    return where((x > 100.0) & (end > 100.0), stirling, loggamma(end) - loggamma(x))


def log_beta(a: Expression, b: Expression) -> Expression:
    """`betaln` for positive arguments."""
    smaller = at_most(a, b)
    return loggamma(smaller) - log_rising(at_least(b, a), smaller)


@Scalar
def betaln(a: Expression, b: Expression) -> Expression:
    ordinary = (a > 0.0) & (b > 0.0) & (a + b < 1e300)
    return fall_back(~ordinary, scipy_routine("betaln"), a, b, otherwise=log_beta(a, b))


@Scalar
def factorial(n: Expression) -> Expression:
    return where(n < 0.0, 0.0, BORROWED["gamma"](n + 1.0))


def _positive_erfcx(x: Expression) -> Expression:
    inverse = 1.0 / (x + 4.0)
    return inverse * polynomial(1.0 - 8.0 * inverse, coefficients.ERFCX)


def erf_near_zero(x: Expression) -> Expression:
    """For |x| <= 0.75."""
    return x * polynomial(x * x, coefficients.ERF)


def _positive_erfc(x: Expression) -> Expression:
    return exp(-(x * x)) * _positive_erfcx(x)


@Scalar
def erf(x: Expression) -> Expression:
    return where(abs(x) < 0.75, erf_near_zero(x), copysign(1.0 - _positive_erfc(abs(x)), x))


@Scalar
def erfc(x: Expression) -> Expression:
    tail = _positive_erfc(abs(x))
    return where(abs(x) < 0.75, 1.0 - erf_near_zero(x), where(x < 0.0, 2.0 - tail, tail))


@Scalar
def erfcx(x: Expression) -> Expression:
    positive = _positive_erfcx(abs(x))
    return where(x < 0.0, 2.0 * exp(x * x) - positive, positive)


@Scalar
def ndtr(x: Expression) -> Expression:
    return 0.5 * erfc(-SQRT_HALF * x)


@Scalar
def log_ndtr(x: Expression) -> Expression:
    log_kernel = -0.5 * x * x
    scaled_tail = 0.5 * _positive_erfcx(SQRT_HALF * abs(x))
    # One log serves both sides. On the right it is log1p(-tail), by adding what 1 - tail drops.
    tail = scaled_tail * exp(log_kernel)
    bulk = 1.0 - tail
    left = x < 0.0
    return log(where(left, scaled_tail, bulk)) + where(left, log_kernel, (1.0 - bulk) - tail)


VECTORISED = (
    *(expit, log_expit, logit, xlogy, xlog1py),
    *(loggamma, gammaln, betaln),
    *(erf, erfc, erfcx, ndtr, log_ndtr),
)
SPECIAL: dict[str, Scalar] = {
    **BORROWED,
    **{function.name: function for function in VECTORISED},
    "digamma": BORROWED["psi"],
    "factorial": factorial,
}
