"""The partial derivatives of each scalar operation and function."""

import math
from collections.abc import Callable
from math import inf

from mhkernels.compiler.context import SCIPY_PREFIX
from mhkernels.compiler.ir.builder import Builder
from mhkernels.compiler.ir.nodes import Constant, External, Function, Op, Value
from mhkernels.compiler.math.borrowed import BORROWED, scipy_routine
from mhkernels.compiler.math.elementary import LN2, cos, exp, log, log1p, sin
from mhkernels.compiler.math.expression import (
    Expression,
    Operand,
    Scalar,
    at_least,
    at_most,
    copysign,
    external,
    fall_back,
    operation,
    polynomial,
    where,
)
from mhkernels.compiler.math.special import LOG_SQRT_2PI, SQRT_HALF, betaln, erfcx, loggamma, xlogy
from mhkernels.exceptions import CompileError

# Takes the result, and then the operands.
Partial = Callable[..., Operand]
ERF_SLOPE = 2 / math.sqrt(math.pi)
STEP = 2.0**-10  # of a numerical derivative: it balances rounding against the fourth-order error


@Scalar
def positive_digamma(x: Expression) -> Expression:
    """Stirling's series at x + 8, less 1 / x + ... + 1 / (x + 7) taken in pairs from both ends."""
    inverse, capped = 1.0 / (x + 8.0), at_most(x, 1e30)
    square, u = inverse * inverse, capped * (capped + 7.0)
    series = square * polynomial(
        square, (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760)
    )
    pairs = (2.0 * u + 12.0) / (u * (u + 12.0)) + (2.0 * u + 16.0) / ((u + 6.0) * (u + 10.0))
    return log(x + 8.0) - 0.5 * inverse - series - (2.0 * capped + 7.0) * pairs


@Scalar
def digamma(x: Expression) -> Expression:
    return fall_back(x < 0.0, scipy_routine("psi"), x, otherwise=positive_digamma(x))


def _share(a: Expression, b: Expression, of_larger: Expression) -> Expression:
    """A term's share of `logaddexp`. LLVM finds that this exponential is the one made there."""
    ratio = exp(where(a.equals(b), 0.0, -abs(a - b)))
    return where(of_larger, 1.0, ratio) / (1.0 + ratio)


first_share = Scalar(lambda a, b: _share(a, b, a > b), "first_share")
second_share = Scalar(lambda a, b: _share(a, b, b > a), "second_share")


def _sign(x: Expression) -> Expression:
    return where(x.equals(0.0), 0.0, copysign(x.constant(1.0), x))


def _chosen(result: Expression, own: Expression, other: Expression) -> Expression:
    return where(own.equals(other), 0.5, where(result.equals(own), 1.0, 0.0))


def _power_by_base(result: Expression, x: Expression, y: Expression) -> Expression:
    at_zero = where(y.equals(1.0), 1.0, where((y > 1.0) | y.equals(0.0), 0.0, inf))
    return where(x.equals(0.0), at_zero, y * result / x)


def _sqrt(x: Expression) -> Expression:
    return operation("sqrt", x)


def _gamma_density(a: Expression, x: Expression) -> Expression:
    return exp(xlogy(a - 1.0, x) - x - loggamma(a))


def _beta_density(a: Expression, b: Expression, x: Expression) -> Expression:
    return exp(xlogy(a - 1.0, x) + xlogy(b - 1.0, 1.0 - x) - betaln(a, b))


def _t_density(df: Expression, t: Expression) -> Expression:
    return exp(-0.5 * (df + 1.0) * log1p(t * t / df) - betaln(0.5 * df, 0.5)) / _sqrt(df)


def _by_order(name: str, sign: float) -> Partial:
    """A Bessel function's derivative, from the next order's."""
    return lambda r, v, x: v * r / x + sign * BORROWED[name](v + 1.0, x)


_EXTREME = lambda r, a, b: _chosen(r, a, b), lambda r, a, b: _chosen(r, b, a)
# A partial derivative by each operand in turn. None, like any other function of SciPy's, is
# differentiated numerically.
PARTIALS: dict[str, tuple[Partial | None, ...]] = {
    "add": (lambda *_: 1.0, lambda *_: 1.0),
    "sub": (lambda *_: 1.0, lambda *_: -1.0),
    "neg": (lambda *_: -1.0,),
    "to_float32": (lambda *_: 1.0,),
    "mul": (lambda _, a, b: b, lambda _, a, b: a),
    "fma": (lambda _, a, b, c: b, lambda _, a, b, c: a, lambda *_: 1.0),
    "div": (lambda _, a, b: 1.0 / b, lambda r, a, b: -r * (1.0 / b)),
    "rem": (lambda *_: 1.0, lambda r, a, b: operation("rint", (r - a) / b)),
    "sqrt": (lambda r, x: 0.5 / r,),
    "fabs": (lambda _, x: _sign(x),),
    "copysign": (lambda r, a, b: _sign(r) * _sign(a), lambda *_: 0.0),
    **dict.fromkeys(("maximum", "minimum", "maxnum", "minnum"), _EXTREME),
    "exp": (lambda r, x: r,),
    "exp2": (lambda r, x: r * LN2,),
    "expm1": (lambda _, x: exp(x),),
    "log": (lambda _, x: 1.0 / x,),
    "log2": (lambda _, x: 1 / LN2 / x,),
    "log10": (lambda _, x: 1 / math.log(10) / x,),
    "log1p": (lambda _, x: 1.0 / (1.0 + x),),
    "logaddexp": (lambda _, a, b: first_share(a, b), lambda _, a, b: second_share(a, b)),
    "power": (_power_by_base, lambda r, x, y: where(r.equals(0.0), 0.0, r * log(x))),
    "sin": (lambda _, x: cos(x),),
    "cos": (lambda _, x: -sin(x),),
    "tan": (lambda r, x: 1.0 + r * r,),
    "sinh": (lambda _, x: external(External("cosh"), x),),
    "cosh": (lambda _, x: external(External("sinh"), x),),
    "tanh": (lambda _, x: 4.0 * first_share(x, -x) * second_share(x, -x),),
    "asin": (lambda _, x: 1.0 / _sqrt((1.0 - x) * (1.0 + x)),),
    "acos": (lambda _, x: -1.0 / _sqrt((1.0 - x) * (1.0 + x)),),
    "atan": (lambda _, x: 1.0 / (1.0 + x * x),),
    "asinh": (lambda _, x: 1.0 / _sqrt(1.0 + x * x),),
    "acosh": (lambda _, x: 1.0 / _sqrt((x - 1.0) * (x + 1.0)),),
    "atanh": (lambda _, x: 1.0 / ((1.0 - x) * (1.0 + x)),),
    "atan2": (lambda _, y, x: x / (x * x + y * y), lambda _, y, x: -y / (x * x + y * y)),
    "hypot": (lambda r, a, b: a / r, lambda r, a, b: b / r),
    "cbrt": (lambda r, x: 1.0 / (3.0 * r * r),),
    "expit": (lambda r, x: r * (1.0 - r),),
    "logit": (lambda _, p: 1.0 / (p * (1.0 - p)),),
    "xlogy": (lambda _, x, y: log(y), lambda _, x, y: where(x.equals(0.0), 0.0, x / y)),
    "xlog1py": (lambda _, x, y: log1p(y), lambda _, x, y: where(x.equals(0.0), 0.0, x / (1.0 + y))),
    "loggamma": (lambda _, x: positive_digamma(x),),
    "gammaln": (lambda _, x: digamma(x),),
    "gamma": (lambda r, x: r * digamma(x),),
    "betaln": (
        lambda _, a, b: digamma(a) - digamma(a + b),
        lambda _, a, b: digamma(b) - digamma(a + b),
    ),
    "erf": (lambda _, x: ERF_SLOPE * exp(-(x * x)),),
    "erfc": (lambda _, x: -ERF_SLOPE * exp(-(x * x)),),
    "erfcx": (lambda r, x: 2.0 * x * r - ERF_SLOPE,),
    "erfinv": (lambda r, x: exp(r * r) / ERF_SLOPE,),
    "erfcinv": (lambda r, x: -exp(r * r) / ERF_SLOPE,),
    "ndtr": (lambda _, x: exp(-0.5 * x * x - LOG_SQRT_2PI),),
    "log_ndtr": (lambda _, x: SQRT_HALF * ERF_SLOPE / erfcx(-SQRT_HALF * x),),
    "ndtri": (lambda r, p: exp(0.5 * r * r + LOG_SQRT_2PI),),
    "gammainc": (None, lambda _, a, x: _gamma_density(a, x)),
    "gammaincc": (None, lambda _, a, x: -_gamma_density(a, x)),
    "gammaincinv": (None, lambda r, a, p: 1.0 / _gamma_density(a, r)),
    "gammainccinv": (None, lambda r, a, p: -1.0 / _gamma_density(a, r)),
    "betainc": (None, None, lambda _, a, b, x: _beta_density(a, b, x)),
    "betaincc": (None, None, lambda _, a, b, x: -_beta_density(a, b, x)),
    "betaincinv": (None, None, lambda r, a, b, p: 1.0 / _beta_density(a, b, r)),
    "stdtr": (None, lambda _, df, t: _t_density(df, t)),
    "stdtrit": (None, lambda r, df, p: 1.0 / _t_density(df, r)),
    "pdtr": (lambda *_: 0.0, lambda _, k, m: -_gamma_density(operation("floor", k) + 1.0, m)),
    "pdtrc": (lambda *_: 0.0, lambda _, k, m: _gamma_density(operation("floor", k) + 1.0, m)),
    "gammasgn": (lambda *_: 0.0,),
    "i0": (lambda _, x: BORROWED["i1"](x),),
    "i0e": (lambda r, x: BORROWED["i1e"](x) - _sign(x) * r,),
    "j0": (lambda _, x: -BORROWED["j1"](x),),
    "k0": (lambda _, x: -BORROWED["k1"](x),),
    "iv": (None, _by_order("iv", 1.0)),
    "jv": (None, _by_order("jv", -1.0)),
    "kv": (None, _by_order("kv", -1.0)),
    "yv": (None, _by_order("yv", -1.0)),
}


def partial_derivative(builder: Builder, op: Op, number: int) -> Value:
    """Write the derivative of an operation by its operand of this number."""
    match op.subject:
        case Function(name=name) | External(symbol=name):
            name = name.removeprefix(SCIPY_PREFIX)
        case _:
            name = op.name
    result, *operands = (Expression(builder, each) for each in (op, *op.operands))
    if name in PARTIALS and (rule := PARTIALS[name][number]):
        derivative = rule(result, *operands)
    elif name in BORROWED:
        derivative = _by_differences(BORROWED[name], operands, number)
    else:
        raise CompileError(f"{name} has no derivative")
    return derivative.value if isinstance(derivative, Expression) else Constant.of(derivative, "f")


def _by_differences(function: Scalar, operands: list[Expression], number: int) -> Expression:
    """The five-point formula. Its step shrinks near 0, where many of these functions end."""
    x = operands[number]
    step = STEP * where(x.equals(0.0), STEP, at_most(at_least(abs(x), 1e-8), 1.0))

    def across(distance: Expression) -> Expression:
        ends = [[*operands[:number], x + s * distance, *operands[number + 1 :]] for s in (1, -1)]
        return function(*ends[0]) - function(*ends[1])

    return (8.0 * across(step) - across(2.0 * step)) / (12.0 * step)
