"""Elementary functions of float64 scalars that vectorise inside compiled loops.

They are within 2 ulp of the exact value, with or without fused multiply-add, and agree with NumPy
at zeros, subnormals, infinities and NaN.
"""

from math import inf, nan, pi

from mhkernels.compiler.ir.nodes import External
from mhkernels.compiler.math import coefficients
from mhkernels.compiler.math.expression import (
    Expression,
    Scalar,
    at_least,
    at_most,
    copysign,
    fall_back,
    is_integer,
    operation,
    polynomial,
    usually,
    where,
)

LN2 = 0.6931471805599453
LOG2_E = 1.4426950408889634
# log(2) in two parts. The first has 32 bits, so that its product with any exponent is exact.
LN2_HIGH = float.fromhex("0x1.62e42feep-1")
LN2_LOW = 1.9082149292705877e-10
# The first parts have 26 bits.
LOG2_E_PARTS = (1.4426950216293335, 1.9259629911266175e-08)
LOG10_E_PARTS = (0.4342944771051407, 4.798111141615973e-09)
# pi / 2 in five parts. The first four have 26 bits, so that their products with k < 2^25 are exact.
HALF_PI_PARTS = (
    1.5707963407039642,
    -1.3909067675399456e-08,
    6.123234262925839e-17,
    -2.671890720037679e-24,
    -1.382333654893748e-32,
)
LARGEST_REDUCIBLE_ANGLE = 5e7
SMALLEST_NORMAL = 2.0**-1022
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
SIGNIFICAND_BITS = 52
EXPONENT_BIAS = 1023
# Adding these rounds to an integer k, and leaves k, or k and twice the bias, in the low bits.
INTEGER_ROUNDER = 1.5 * 2.0**52
ROUNDER = INTEGER_ROUNDER + 2 * EXPONENT_BIAS


def _power_of_two(biased_exponent: Expression) -> Expression:
    return (biased_exponent << SIGNIFICAND_BITS).as_float()


def _scale(x: Expression, rounded: Expression) -> Expression:
    """x 2^k, given k + ROUNDER. Two factors reach from the subnormals to overflow."""
    half = rounded.as_bits() >> 1
    return x * _power_of_two(half) * _power_of_two(rounded.as_bits() - half)


def _reduce_exp(x: Expression) -> tuple[Expression, Expression, Expression]:
    """Write x as k log(2) + high - low, with high exact, and return k + ROUNDER, high and low."""
    rounded = x * LOG2_E + ROUNDER
    k = rounded - ROUNDER
    return rounded, x - k * LN2_HIGH, k * LN2_LOW


def _exp_tail(r: Expression) -> Expression:
    """exp(r) - 1 - r for a reduced argument."""
    return r * r * polynomial(r, coefficients.EXP)


def _assemble_exp(rounded: Expression, r: Expression) -> Expression:
    return _scale(1.0 + (r + _exp_tail(r)), rounded)


@Scalar
def exp(x: Expression) -> Expression:
    rounded, high, low = _reduce_exp(at_most(at_least(x, -746.0), 710.0))
    return _assemble_exp(rounded, high - low)


@Scalar
def exp2(x: Expression) -> Expression:
    x = at_most(at_least(x, -1076.0), 1024.0)
    rounded = x + ROUNDER
    return _assemble_exp(rounded, (x - (rounded - ROUNDER)) * LN2)


@Scalar
def expm1(x: Expression) -> Expression:
    rounded, high, low = _reduce_exp(at_most(at_least(x, -40.0), 710.0))
    # Half of the answer, since 2^k overflows a little before exp(x) does.
    scale = _power_of_two(rounded.as_bits() - (EXPONENT_BIAS + 1))
    half = ((scale - 0.5) + scale * high) + scale * (_exp_tail(high - low) - low)
    return where(abs(x) < 2.0**-54, x, 2.0 * half)


def _exponent_bits(bits: Expression) -> Expression:
    """k, in the place of the exponent, such that the number is 2^k times 0.707 to 1.414."""
    return (bits - SQRT_HALF_BITS) & (-1 << SIGNIFICAND_BITS)


def _reduce_log(x: Expression) -> tuple[Expression, Expression]:
    """k and f such that a positive x is exactly 2^k (1 + f)."""
    from_subnormal = (x * 2.0**54).as_bits() - (54 << SIGNIFICAND_BITS)
    bits = usually(x >= SMALLEST_NORMAL, x.as_bits(), from_subnormal)
    exponent = _exponent_bits(bits)
    return operation("exponent", exponent), (bits - exponent).as_float() - 1.0


def _log_shortfall(f: Expression, series: tuple[float, ...]) -> Expression:
    """f - log(1 + f), from log(1 + f) = 2 atanh(s) and 2 s = f - s f, where s = f / (2 + f)."""
    s = f / (2.0 + f)
    z = s * s
    return s * (f - z * polynomial(z, series))


def _assemble_log(k: Expression, f: Expression) -> Expression:
    return k * LN2_HIGH + (f - (_log_shortfall(f, coefficients.LOG) - k * LN2_LOW))


def _with_log_limits(x: Expression, logarithm: Expression) -> Expression:
    """A logarithm of x, put right where x is not positive and finite."""
    ordinary = x.as_bits() - 1 < (0x7FF << SIGNIFICAND_BITS) - 1
    return usually(ordinary, logarithm, where(x.equals(0.0), -inf, where(x < 0.0, nan, x)))


@Scalar
def log(x: Expression) -> Expression:
    return _with_log_limits(x, _assemble_log(*_reduce_log(x)))


@Scalar
def log1p(x: Expression) -> Expression:
    exponent = _exponent_bits((1.0 + x).as_bits())
    # f = x / 2^k + (1 / 2^k - 1) keeps the bits of x that 1 + x drops. 4 / 2^k is never subnormal.
    four_over_scale = (((EXPONENT_BIAS + 2) << SIGNIFICAND_BITS) - exponent).as_float()
    f = (x.as_bits() - exponent).as_float() + (0.25 * four_over_scale - 1.0)
    return _with_log_limits(1.0 + x, copysign(_assemble_log(operation("exponent", exponent), f), x))


@Scalar
def logaddexp(a: Expression, b: Expression) -> Expression:
    """Within 2 ulp of the larger of its two terms, which can cancel, as they do in NumPy's."""
    ratio = exp(where(a.equals(b), 0.0, -abs(a - b)))
    return at_least(a, b) + (ratio - _log_shortfall(ratio, coefficients.LOG_WIDE))


@Scalar
def tanh(x: Expression) -> Expression:
    size, z = abs(x), x * x
    near_zero = size + size * z * polynomial(z, coefficients.TANH)
    return copysign(where(size < 0.75, near_zero, 1.0 - 2.0 / (exp(2.0 * size) + 1.0)), x)


def _leading_bits(x: Expression, count: int) -> Expression:
    """x cut short, so that products of such numbers are exact without a fused multiply-add."""
    return (x.as_bits() & (-1 << (SIGNIFICAND_BITS + 1 - count))).as_float()


def _sum_and_error(
    larger: Expression | float, smaller: Expression
) -> tuple[Expression, Expression]:
    """A rounded sum and exactly what the rounding lost (Dekker 1971)."""
    total = larger + smaller
    return total, (larger - total) + smaller


def _extended_log(x: Expression) -> tuple[Expression, Expression]:
    """The log of a positive x to about 63 bits, as a leading part of 26 bits and the rest."""
    k, f = _reduce_log(x)
    reciprocal = 1.0 / (2.0 + f)
    s_high, f_high = _leading_bits(f * reciprocal, 17), _leading_bits(f, 26)
    s_low = (((f - 2.0 * s_high) - s_high * f_high) - s_high * (f - f_high)) * reciprocal
    s = s_high + s_low
    z = s * s
    # The series is 2 s + 2 s^3 / 3 + ..., and the first two terms need the extra precision.
    cube = s_high * s_high * s_high
    second = _leading_bits(cube * (2 / 3), 51)
    second_low = (2.0 * cube - 3.0 * second) * (1 / 3) + (2 / 3) * s_low * (
        z + s_high * (s + s_high)
    )
    later_terms = s * z * z * polynomial(z, coefficients.LOG_EXTENDED)
    total, first_error = _sum_and_error(k * LN2_HIGH, 2.0 * s_high)
    total, second_error = _sum_and_error(total, second)
    rest = (first_error + second_error + k * LN2_LOW + second_low + 2.0 * s_low) + later_terms
    leading = _leading_bits(total + rest, 26)
    return leading, (total - leading) + rest


def _log_times(x: Expression, high: float, low: float) -> Expression:
    """log(x) (high + low), close enough to be exact at the powers of the base."""
    leading, rest = _extended_log(x)
    return _with_log_limits(x, leading * high + (leading * low + rest * (high + low)))


@Scalar
def log2(x: Expression) -> Expression:
    return _log_times(x, *LOG2_E_PARTS)


@Scalar
def log10(x: Expression) -> Expression:
    return _log_times(x, *LOG10_E_PARTS)


def _extended_exp(leading: Expression, rest: Expression) -> Expression:
    """exp(leading + rest) for a tiny rest, close enough to be exact where the answer is a float."""
    rounded, high, low = _reduce_exp(leading)
    r, r_error = _sum_and_error(high, rest - low)
    total, error = _sum_and_error(1.0, r)
    return _scale(total + (error + r_error * total + _exp_tail(r)), rounded)


@Scalar
def power(x: Expression, y: Expression) -> Expression:
    """For a general exponent: LLVM cannot reduce this one to a square or a square root."""
    # Any larger exponent is even too, and overflows or underflows for every base but 1.
    y = at_most(at_least(y, -(2.0**70)), 2.0**70)
    leading, rest = _extended_log(abs(x))
    y_high = _leading_bits(y, 26)
    in_range = _extended_exp(y_high * leading, (y - y_high) * leading + y * rest)
    exponent = y * _with_log_limits(abs(x), leading)
    size = usually(abs(exponent) < 750.0, in_range, where(exponent < 0.0, 0.0, exponent * inf))
    signed = where(is_integer(0.5 * y), size, copysign(size, x))
    result = where(is_integer(y), signed, where((x < 0.0) & (x > -inf), nan, size))
    return where(x.equals(1.0) | y.equals(0.0), 1.0, result)


def _sine(x: Expression, quarter_turns: int) -> Expression:
    """sin(x + quarter_turns pi / 2), reducing x to k pi / 2 + r as Cody and Waite (1980) do."""
    rounded = x * (2 / pi) + INTEGER_ROUNDER
    k = rounded - INTEGER_ROUNDER
    first, second, third, fourth, fifth = (k * -part for part in HALF_PI_PARTS)
    r, third_error = _sum_and_error((x + first) + second, third)
    r, fourth_error = _sum_and_error(r, fourth)
    error, z = third_error + fourth_error + fifth, r * r
    sine = r + (r * z * polynomial(z, coefficients.SIN) + error)
    cosine = 1.0 - (0.5 * z - (z * z * polynomial(z, coefficients.COS) - r * error))
    quadrant = rounded.as_bits() + quarter_turns
    size = where((quadrant & 1).equals(0), sine, cosine)
    return (size.as_bits() ^ (quadrant >> 1 << 63)).as_float()


@Scalar
def sin(x: Expression) -> Expression:
    reduced = where(x.equals(0.0), x, _sine(x, 0))
    return fall_back(abs(x) > LARGEST_REDUCIBLE_ANGLE, External("sin"), x, otherwise=reduced)


@Scalar
def cos(x: Expression) -> Expression:
    return fall_back(abs(x) > LARGEST_REDUCIBLE_ANGLE, External("cos"), x, otherwise=_sine(x, 1))


UFUNCS: dict[str, Scalar] = {
    function.name: function
    for function in (exp, exp2, expm1, log, log2, log10, log1p, logaddexp, power, tanh, sin, cos)
}
