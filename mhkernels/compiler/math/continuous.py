"""Continuous distributions in standard form, with SciPy's names and parameters."""

import math
from math import inf

from mhkernels.compiler.ir.nodes import External
from mhkernels.compiler.math.borrowed import BORROWED
from mhkernels.compiler.math.elementary import LN2, exp, log, log1p, logaddexp, sin
from mhkernels.compiler.math.expression import Expression, at_most, external, operation, where
from mhkernels.compiler.math.family import (
    StandardForm,
    Tails,
    from_logcdf,
    from_logs,
    from_logsf,
    from_probabilities,
    log1mexp,
    mirrored,
)
from mhkernels.compiler.math.special import (
    LOG_PI,
    LOG_SQRT_2PI,
    SQRT_HALF,
    erf,
    erf_near_zero,
    expit,
    log_beta,
    log_expit,
    log_ndtr,
    log_rising,
    loggamma,
    ndtr,
    xlog1py,
    xlogy,
)

gammainc, gammaincc = BORROWED["gammainc"], BORROWED["gammaincc"]


def _positive(*_shapes: Expression) -> tuple[float, float]:
    return 0.0, inf


def _unit_interval(*_shapes: Expression) -> tuple[float, float]:
    return 0.0, 1.0


def _between(low: Expression, high: Expression) -> tuple[Expression, Expression]:
    return low, high


def _finite(shape: Expression) -> Expression:
    return abs(shape) < inf


def _normal(z: Expression) -> Expression:
    return -0.5 * z * z - LOG_SQRT_2PI


def _log_normal_mass(low: Expression, high: Expression) -> Expression:
    """log P(low < Z < high). The log of the CDF keeps its digits on the left, and erf near zero."""
    flip = low > 0.0
    upper = log_ndtr(where(flip, -low, high))
    in_tail = upper + log1mexp(at_most(log_ndtr(where(flip, -high, low)) - upper, 0.0))
    central = 0.5 * (erf_near_zero(SQRT_HALF * high) - erf_near_zero(SQRT_HALF * low))
    return where((low > -1.0) & (high < 1.0), log(central), in_tail)


def _lognormal(z: Expression, s: Expression) -> Expression:
    return _normal(log(z) / s) - log(z) - log(s)


def _student(z: Expression, df: Expression) -> Expression:
    constant = log_rising(0.5 * df, 0.5) - 0.5 * (log(df) + LOG_PI)
    return where(df.equals(inf), _normal(z), constant - 0.5 * (df + 1.0) * log1p(z * z / df))


def _student_cdf(z: Expression, df: Expression) -> Expression:
    return BORROWED["stdtr"](df, z)


def _cauchy(z: Expression) -> Expression:
    # Where the square would overflow, log(1 + z^2) is 2 log|z|.
    far = abs(z) > 1e150
    return -LOG_PI - where(far, 2.0, 1.0) * log1p(where(far, abs(z), z * z))


def _angle(z: Expression) -> Expression:
    """The Cauchy's upper tail: the angle of the point (z, 1), in half turns."""
    return external(External("atan2"), z.constant(1.0), z) / math.pi


def _laplace_logcdf(z: Expression) -> Expression:
    return where(z < 0.0, z - LN2, log1p(-0.5 * exp(-z)))


def _gamma(z: Expression, a: Expression) -> Expression:
    return xlogy(a - 1.0, z) - z - loggamma(a)


def _log_ratio(above: Expression, below: Expression) -> Expression:
    return log(above) - log(below)


def _deformed(z: Expression, c: Expression) -> Expression:
    """log(1 + c z) / c, which tends to z as c does to 0."""
    return where((abs(c * z) < 1e-17) | c.equals(0.0), z, log1p(c * z) / c)


def _extreme_value(z: Expression, c: Expression) -> Expression:
    reduced = _deformed(z, -c)
    value = (c - 1.0) * reduced - exp(-reduced)
    # At an end of the support SciPy gives zero density, except where it tends to 1.
    return where(abs(reduced) < inf, value, where(c.equals(1.0) & (z > 0.0), 0.0, -inf))


def _von_mises(z: Expression, kappa: Expression) -> Expression:
    sine = sin(0.5 * z)
    return -2.0 * kappa * sine * sine - (2.0 * LOG_SQRT_2PI + log(BORROWED["i0e"](kappa)))


def _inverse_gaussian(z: Expression, mu: Expression) -> Expression:
    excess = z / mu - 1.0
    return -LOG_SQRT_2PI - 1.5 * log(z) - excess * excess / (2.0 * z)


def _inverse_gaussian_terms(z: Expression, mu: Expression) -> tuple[Expression, Expression]:
    """The CDF is ndtr(first) + exp(second)."""
    root = operation("sqrt", z)
    return (z / mu - 1.0) / root, 2.0 / mu + log_ndtr(-(z / mu + 1.0) / root)


def _inverse_gaussian_logcdf(z: Expression, mu: Expression) -> Expression:
    first, second = _inverse_gaussian_terms(z, mu)
    return logaddexp(log_ndtr(first), second)


def _inverse_gaussian_logsf(z: Expression, mu: Expression) -> Expression:
    first, second = _inverse_gaussian_terms(z, mu)
    return log_ndtr(-first) + log1mexp(second - log_ndtr(-first))


CONTINUOUS = {
    "norm": StandardForm(_normal, tails=Tails(ndtr, mirrored(ndtr), log_ndtr, mirrored(log_ndtr))),
    "halfnorm": StandardForm(
        lambda z: _normal(z) + LN2,
        support=_positive,
        tails=Tails(
            cdf=lambda z: erf(SQRT_HALF * z),
            sf=lambda z: 2.0 * ndtr(-z),
            logcdf=lambda z: where(z < 1.0, log(erf(SQRT_HALF * z)), log1p(-2.0 * ndtr(-z))),
            logsf=lambda z: where(z < 1.0, log1p(-erf(SQRT_HALF * z)), LN2 + log_ndtr(-z)),
        ),
    ),
    "truncnorm": StandardForm(
        lambda z, a, b: _normal(z) - _log_normal_mass(a, b),
        shapes=("a", "b"),
        valid=lambda a, b: a < b,
        support=_between,
        tails=from_logs(
            lambda z, a, b: _log_normal_mass(a, z) - _log_normal_mass(a, b),
            lambda z, a, b: _log_normal_mass(z, b) - _log_normal_mass(a, b),
        ),
    ),
    "lognorm": StandardForm(
        _lognormal,
        shapes=("s",),
        support=_positive,
        open_support=True,
        tails=from_logs(lambda z, s: log_ndtr(log(z) / s), lambda z, s: log_ndtr(-log(z) / s)),
    ),
    "skewnorm": StandardForm(
        lambda z, a: _normal(z) + where(a.equals(0.0), 0.0, LN2 + log_ndtr(a * z)),
        shapes=("a",),
        valid=_finite,
    ),
    "t": StandardForm(
        _student, shapes=("df",), tails=from_probabilities(_student_cdf, mirrored(_student_cdf))
    ),
    "cauchy": StandardForm(_cauchy, tails=from_probabilities(mirrored(_angle), _angle)),
    "halfcauchy": StandardForm(
        lambda z: _cauchy(z) + LN2,
        support=_positive,
        tails=from_probabilities(lambda z: 2.0 * _angle(1.0 / z), lambda z: 2.0 * _angle(z)),
    ),
    "laplace": StandardForm(
        lambda z: -abs(z) - LN2, tails=from_logs(_laplace_logcdf, mirrored(_laplace_logcdf))
    ),
    "logistic": StandardForm(
        lambda z: 2.0 * log_expit(abs(z)) - abs(z),
        tails=Tails(expit, mirrored(expit), log_expit, mirrored(log_expit)),
    ),
    "uniform": StandardForm(
        lambda z: z.constant(0.0),
        support=_unit_interval,
        tails=Tails(lambda z: z, lambda z: 1.0 - z, log, mirrored(log1p)),
    ),
    "loguniform": StandardForm(
        lambda z, a, b: -log(z) - log(_log_ratio(b, a)),
        shapes=("a", "b"),
        valid=lambda a, b: (a > 0.0) & (b > a),
        support=_between,
        tails=from_probabilities(
            lambda z, a, b: _log_ratio(z, a) / _log_ratio(b, a),
            lambda z, a, b: _log_ratio(b, z) / _log_ratio(b, a),
        ),
    ),
    "expon": StandardForm(lambda z: -z, support=_positive, tails=from_logsf(lambda z: -z)),
    "gamma": StandardForm(
        _gamma,
        shapes=("a",),
        support=_positive,
        tails=from_probabilities(lambda z, a: gammainc(a, z), lambda z, a: gammaincc(a, z)),
    ),
    "invgamma": StandardForm(
        lambda z, a: -(a + 1.0) * log(z) - 1.0 / z - loggamma(a),
        shapes=("a",),
        support=_positive,
        open_support=True,
        tails=from_probabilities(
            lambda z, a: gammaincc(a, 1.0 / z), lambda z, a: gammainc(a, 1.0 / z)
        ),
    ),
    "chi2": StandardForm(
        lambda z, df: _gamma(0.5 * z, 0.5 * df) - LN2,
        shapes=("df",),
        support=_positive,
        tails=from_probabilities(
            lambda z, df: gammainc(0.5 * df, 0.5 * z), lambda z, df: gammaincc(0.5 * df, 0.5 * z)
        ),
    ),
    "beta": StandardForm(
        lambda z, a, b: xlogy(a - 1.0, z) + xlog1py(b - 1.0, -z) - log_beta(a, b),
        shapes=("a", "b"),
        support=_unit_interval,
        tails=from_probabilities(
            lambda z, a, b: BORROWED["betainc"](a, b, z),
            lambda z, a, b: BORROWED["betaincc"](a, b, z),
        ),
    ),
    "weibull_min": StandardForm(
        lambda z, c: log(c) + xlogy(c - 1.0, z) - exp(c * log(z)),
        shapes=("c",),
        support=_positive,
        tails=from_logsf(lambda z, c: -exp(c * log(z))),
    ),
    "pareto": StandardForm(
        lambda z, b: log(b) - (b + 1.0) * log(z),
        shapes=("b",),
        support=lambda _b: (1.0, inf),
        tails=from_logsf(lambda z, b: -b * log(z)),
    ),
    "gumbel_r": StandardForm(lambda z: -z - exp(-z), tails=from_logcdf(lambda z: -exp(-z))),
    "gumbel_l": StandardForm(lambda z: z - exp(z), tails=from_logsf(lambda z: -exp(z))),
    "genextreme": StandardForm(
        _extreme_value,
        shapes=("c",),
        valid=_finite,
        support=lambda c: (where(c < 0.0, 1.0 / c, -inf), where(c > 0.0, 1.0 / c, inf)),
        tails=from_logcdf(lambda z, c: -exp(-_deformed(z, -c))),
    ),
    "genpareto": StandardForm(
        lambda z, c: where(c.equals(-1.0), 0.0, -(c + 1.0) * _deformed(z, c)),
        shapes=("c",),
        valid=_finite,
        support=lambda c: (0.0, where(c < 0.0, -1.0 / c, inf)),
        tails=from_logsf(lambda z, c: -_deformed(z, c)),
    ),
    "rayleigh": StandardForm(
        lambda z: log(z) - 0.5 * z * z,
        support=_positive,
        open_support=True,
        tails=from_logsf(lambda z: -0.5 * z * z),
    ),
    "vonmises": StandardForm(_von_mises, shapes=("kappa",), valid=lambda kappa: kappa >= 0.0),
    "invgauss": StandardForm(
        _inverse_gaussian,
        shapes=("mu",),
        support=_positive,
        open_support=True,
        tails=from_logs(_inverse_gaussian_logcdf, _inverse_gaussian_logsf),
    ),
}
