"""Turns the formulas of a distribution in standard form into SciPy's methods.

Location, scale, invalid parameters and points outside the support are handled here, once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from math import inf, nan
from operator import and_
from typing import Any

from mhkernels.compiler.math.elementary import LN2, exp, expm1, log, log1p
from mhkernels.compiler.math.expression import (
    Expression,
    Operand,
    Scalar,
    is_integer,
    is_nan,
    operation,
    usually,
    where,
)

Formula = Callable[..., Any]  # From `Expression`s to a `Expression`.


@dataclass(frozen=True)
class Distribution:
    """Each method takes `(x, *shapes, loc, scale)`, or `(k, *shapes, loc)` if discrete."""

    shapes: tuple[str, ...]
    discrete: bool
    methods: dict[str, Scalar]


@dataclass(frozen=True)
class Tails:
    """The four tail functions, which need only be right strictly inside the support."""

    cdf: Formula
    sf: Formula
    logcdf: Formula
    logsf: Formula


@dataclass(frozen=True)
class StandardForm:
    """Formulas take the standardised point, then the shapes; `valid` and `support` the shapes."""

    log_density: Formula
    shapes: tuple[str, ...] = ()
    valid: Formula | None = None  # By default, every shape must be positive.
    support: Callable[..., tuple[Operand, Operand]] = lambda *_: (-inf, inf)
    open_support: bool = False
    tails: Tails | None = None


def log1mexp(x: Expression) -> Expression:
    """log(1 - exp(x)), switching formula where Maechler (2012) does."""
    return where(x > -LN2, log(-expm1(x)), log1p(-exp(x)))


def from_probabilities(cdf: Formula, sf: Formula) -> Tails:
    def logarithm(own: Formula, other: Formula) -> Formula:
        def formula(*at: Expression) -> Expression:
            probability = own(*at)
            return where(probability < 0.5, log(probability), log1p(-other(*at)))

        return formula

    return Tails(cdf, sf, logarithm(cdf, sf), logarithm(sf, cdf))


def from_logs(logcdf: Formula, logsf: Formula) -> Tails:
    return Tails(lambda *at: exp(logcdf(*at)), lambda *at: exp(logsf(*at)), logcdf, logsf)


def from_logsf(logsf: Formula) -> Tails:
    return Tails(
        cdf=lambda *at: -expm1(logsf(*at)),
        sf=lambda *at: exp(logsf(*at)),
        logcdf=lambda *at: log1mexp(logsf(*at)),
        logsf=logsf,
    )


def from_logcdf(logcdf: Formula) -> Tails:
    swapped = from_logsf(logcdf)
    return Tails(swapped.sf, swapped.cdf, swapped.logsf, swapped.logcdf)


def mirrored(formula: Formula) -> Formula:
    """The other tail of a symmetric distribution."""
    return lambda z, *shapes: formula(-z, *shapes)


def distribution(name: str, family: StandardForm, *, discrete: bool) -> Distribution:
    density = "pmf" if discrete else "pdf"
    log_density = _log_mass(family) if discrete else _log_density(family)
    bodies = {"log" + density: log_density, density: lambda *at: exp(log_density(*at))}
    if family.tails is not None:
        for method, (below, above) in _TAIL_LIMITS.items():
            bodies[method] = _tail(family, getattr(family.tails, method), below, above, discrete)
    arity = len(family.shapes) + (2 if discrete else 3)
    methods = {method: Scalar(body, f"{name}.{method}", arity) for method, body in bodies.items()}
    return Distribution(family.shapes, discrete, methods)


_TAIL_LIMITS = {"cdf": (0.0, 1.0), "sf": (1.0, 0.0), "logcdf": (-inf, 0.0), "logsf": (0.0, -inf)}


def _standardise(
    family: StandardForm, x: Expression, parameters: tuple[Expression, ...]
) -> tuple[Expression, tuple[Expression, ...], Expression]:
    """The standardised point, the shapes, and whether there is an answer other than NaN."""
    count = len(family.shapes)
    shapes, loc, scales = parameters[:count], parameters[count], parameters[count + 1 :]
    z = (x - loc) / scales[0] if scales else x - loc
    checks = [family.valid(*shapes)] if family.valid else [shape > 0.0 for shape in shapes]
    return z, shapes, reduce(and_, [*checks, *(scale > 0.0 for scale in scales), ~is_nan(z)])


def _inside(family: StandardForm, z: Expression, shapes: tuple[Expression, ...]) -> Expression:
    low, high = family.support(*shapes)
    return (z > low) & (z < high) if family.open_support else ~(z < low) & ~(z > high)


def _log_density(family: StandardForm) -> Formula:
    def body(x: Expression, *parameters: Expression) -> Expression:
        z, shapes, defined = _standardise(family, x, parameters)
        value = family.log_density(z, *shapes) - log(parameters[-1])
        return usually(defined, where(_inside(family, z, shapes), value, -inf), nan)

    return body


def _log_mass(family: StandardForm) -> Formula:
    def body(x: Expression, *parameters: Expression) -> Expression:
        k, shapes, defined = _standardise(family, x, parameters)
        possible = _inside(family, k, shapes) & is_integer(k)
        return usually(defined, where(possible, family.log_density(k, *shapes), -inf), nan)

    return body


def _tail(
    family: StandardForm, formula: Formula, below: float, above: float, discrete: bool
) -> Formula:
    def body(x: Expression, *parameters: Expression) -> Expression:
        z, shapes, defined = _standardise(family, x, parameters)
        low, high = family.support(*shapes)
        value = formula(operation("floor", z) if discrete else z, *shapes)
        value = where(z < low if discrete else z <= low, below, where(z >= high, above, value))
        return usually(defined, value, nan)

    return body
