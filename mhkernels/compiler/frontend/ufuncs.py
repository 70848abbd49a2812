"""NumPy's elementwise functions, and Python's operators, on single numbers."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mhkernels.compiler.frontend import dtypes, numbers
from mhkernels.compiler.frontend.numbers import (
    FLOAT,
    add,
    as_number,
    both,
    compare,
    compute,
    differ,
    either,
    multiply,
    negation,
    require,
    select,
    subtract,
    widen,
)
from mhkernels.compiler.frontend.state import Unsupported, builder, translation
from mhkernels.compiler.frontend.values import Flavour, Number, kind_of
from mhkernels.compiler.ir.nodes import External, Function
from mhkernels.compiler.math.elementary import UFUNCS
from mhkernels.compiler.math.expression import Scalar

# Exponents up to this are multiplied out.
SMALL_POWER = 8
INTEGER_DIVISIONS = ("floor_divide", "remainder", "fmod")
RELATIONS = {
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
}
# NumPy's names for the functions that the C library has.
LIBM = {
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "cbrt", "hypot")},
    **{name: name for name in ("exp2", "log2", "log10", "nextafter")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "power": "pow",
}


def call_scalar(function: Scalar, *values: Any) -> Number:
    """One of the functions in `mhkernels.compiler.math`."""
    return _call(function.function, values)


def _call(callee: Function | External, values: Sequence[Any]) -> Number:
    return Number(builder().call(callee, *(widen(value, "f").node for value in values)), FLOAT)


def _transcendental(name: str, *values: Any) -> Number:
    return _call(UFUNCS[name].function if name in UFUNCS else External(LIBM[name]), values)


def _by_kind(**choices: Callable[..., Any]) -> Callable[..., Any]:
    """Choose by the kind of the operands. Booleans follow integers unless they have a choice."""
    return lambda *values: choices.get(values[0].kind, choices["i"])(*values)


def _negative(x: Number) -> Number:
    return compute("neg", x) if x.kind == "f" else subtract(0, x)


def _divide(a: Any, b: Any) -> Number:
    return compute("div", widen(a, "f"), b)


def _truncated_remainder(a: Number, b: Number) -> Number:
    if a.kind == "f":
        return compute("rem", a, b)
    # The machine traps on both of these divisors, and the remainder is 0 for both.
    traps = either(compare("eq", b, 0), compare("eq", b, -1))
    return compute("srem", a, select(traps, 1, b))


def _rounds_wrong_way(rest: Number, b: Number) -> Number:
    return both(compare("ne", rest, 0), differ(compare("lt", rest, 0), compare("lt", b, 0)))


def _remainder(a: Number, b: Number) -> Number:
    rest = _truncated_remainder(a, b)
    result = select(_rounds_wrong_way(rest, b), add(rest, b), rest)
    return compute("copysign", result, b) if a.kind == "f" else result


def _floor_divide(a: Number, b: Number) -> Number:
    rest = _truncated_remainder(a, b)
    is_zero, adjustment = compare("eq", b, 0), _rounds_wrong_way(rest, b)
    if a.kind == "f":
        whole = compute("rint", subtract(_divide(subtract(a, rest), b), adjustment))
        return select(is_zero, _divide(a, b), compute("copysign", whole, _divide(a, b)))
    negates = compare("eq", b, -1)
    quotient = compute("sdiv", a, select(either(is_zero, negates), 1, b))
    return select(is_zero, 0, select(negates, _negative(a), subtract(quotient, adjustment)))


def _integer_power(base: Number, exponent: Number) -> Number:
    require(compare("ge", exponent, 0))
    result = _call(External("pow"), (base, exponent))
    require(compare("lt", compute("fabs", result), 2.0**53))
    return widen(result, "i")


def _constant_power(base: Number, exponent: float, times: Callable[..., Number]) -> Number | None:
    if exponent == 0.5:
        root = compute("fabs", compute("sqrt", base))
        return select(compare("eq", base, -math.inf), math.inf, root)
    if not abs(exponent) <= SMALL_POWER or exponent % 1 or (exponent < 0 and base.kind != "f"):
        return None
    if base.kind == "f" and exponent not in (0, 1, 2):
        return _divide(1.0, base) if exponent == -1 else _power_rounded_once(base, int(exponent))
    if base.kind == "f" and exponent == 2:
        return _square(base)
    factors = [base] * int(exponent)
    return functools.reduce(times, factors) if factors else widen(1, base.kind)


def _square(x: Number) -> Number:
    square = multiply(x, x)
    translation().memo["square", square.node] = x
    return square


def as_summand(value: Number) -> Number:
    """A square may fuse with the sum of squares that it goes into, since nothing cancels there."""
    root = translation().memo.get(("square", value.node))
    return numbers.fusible("mul", root, root) if root else value


def _power_rounded_once(base: Number, exponent: int) -> Number:
    """Multiplies out, and carries what each step rounds off, so that 10.0**-2 is 0.01."""
    fma = functools.partial(compute, "fma")
    factor, factor_error = base, None
    if exponent < 0:
        factor = _divide(1.0, base)
        factor_error = multiply(fma(_negative(base), factor, 1.0), factor)
    power, error = factor, factor_error
    for _ in range(abs(exponent) - 1):
        product = multiply(power, factor)
        lost = fma(power, factor, _negative(product))
        lost = fma(error, factor, lost) if error else lost
        power, error = product, fma(power, factor_error, lost) if factor_error else lost
    # The error is NaN or infinite where the power overflows, and would lose the sign of a zero.
    ordinary = compare("lt", compute("fabs", error), compute("fabs", power))
    return select(ordinary, add(power, error), power)


def _sign(x: Number) -> Number:
    return select(compare("gt", x, 0), 1, select(compare("lt", x, 0), -1, add(x, 0)))


def _rounding(name: str) -> Callable[..., Any]:
    return _by_kind(f=functools.partial(compute, name), i=lambda x: x)


def _extreme(floats: str, integers: str, booleans: Callable[..., Number]) -> Callable[..., Any]:
    return _by_kind(
        f=functools.partial(compute, floats), i=functools.partial(compute, integers), b=booleans
    )


def _logical(operation: Callable[..., Number]) -> Callable[..., Number]:
    return lambda a, b: operation(widen(a, "b"), widen(b, "b"))


def _shift(opcode: str, a: Number, b: Number) -> Number:
    in_range = compare("ult", b, 64)
    shifted = compute(opcode, a, select(in_range, b, 63))
    return select(in_range, shifted, 0) if opcode == "shl" else shifted


# Each takes numbers that are already of the kinds that NumPy would compute in.
KERNELS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_transcendental, name) for name in (*LIBM, *UFUNCS)},
    **{name: functools.partial(compare, relation) for name, relation in RELATIONS.items()},
    **{name: functools.partial(compute, name) for name in ("sqrt", "fabs", "copysign")},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc", "rint")},
    "add": _by_kind(f=add, i=add, b=either),
    "subtract": subtract,
    "multiply": _by_kind(f=multiply, i=multiply, b=both),
    "divide": _divide,
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "fmod": _truncated_remainder,
    "power": _by_kind(f=functools.partial(_transcendental, "power"), i=_integer_power),
    "float_power": functools.partial(_transcendental, "power"),
    "square": _square,
    "reciprocal": lambda x: _divide(1.0, x),
    "negative": _negative,
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "absolute": _by_kind(
        f=functools.partial(compute, "fabs"),
        i=lambda x: compute("smax", x, _negative(x)),
        b=lambda x: x,
    ),
    "sign": _sign,
    "signbit": lambda x: compare("lt", compute("copysign", 1.0, x), 0),
    "heaviside": lambda x, at_zero: select(
        compare("eq", x, 0), at_zero, select(compare("lt", x, 0), 0, _sign(x))
    ),
    "maximum": _extreme("maximum", "smax", either),
    "minimum": _extreme("minimum", "smin", both),
    "fmax": _extreme("maxnum", "smax", either),
    "fmin": _extreme("minnum", "smin", both),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: multiply(x, math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: multiply(x, 180 / math.pi)),
    "isfinite": numbers.is_finite,
    "isnan": lambda x: compare("ne", x, x),
    "isinf": lambda x: compare("eq", compute("fabs", widen(x, "f")), math.inf),
    "logical_and": _logical(both),
    "logical_or": _logical(either),
    "logical_xor": _logical(differ),
    "logical_not": negation,
    "bitwise_and": both,
    "bitwise_or": either,
    "bitwise_xor": differ,
    "invert": _by_kind(i=lambda x: differ(x, -1), b=negation),
    "left_shift": functools.partial(_shift, "shl"),
    "right_shift": functools.partial(_shift, "ashr"),
}


def resolve(ufunc: np.ufunc, types: Sequence[tuple[np.dtype[Any], Flavour]]) -> list[np.dtype[Any]]:
    """The dtypes of the operands and the result, by NumPy's own rules."""
    weak = {"f": float, "i": int}
    given = [weak.get(d.kind, d) if flavour == "python" else d for d, flavour in types]
    if ufunc.__name__ in RELATIONS and not any(isinstance(each, np.dtype) for each in given):
        given = [dtype for dtype, _ in types]
    try:
        *inputs, result = ufunc.resolve_dtypes((*given, None))
    except TypeError:
        raise Unsupported(f"{ufunc.__name__} of {' and '.join(str(d) for d, _ in types)}") from None
    if ufunc is np.reciprocal and any(each.kind != "f" for each in dtypes.possible(types[0][0])):
        raise Unsupported("the reciprocal of an integer")
    if ufunc is np.nextafter and result != FLOAT:
        raise Unsupported(f"nextafter in {result}")
    result = dtypes.of_result(ufunc, types, numbers.checked_dtype(result))
    return [*map(numbers.checked_dtype, inputs), result]


def check_integers(name: str, resolved: Sequence[np.dtype[Any]], values: Sequence[Any]) -> None:
    """NumPy raises if a Python integer does not fit the dtype that it is computed in."""
    for value, dtype in zip(values, resolved, strict=False):
        is_pythons = numbers.is_number(value) and numbers.type_of(value)[1] == "python"
        if is_pythons and numbers.is_narrow_integer(dtype) and name not in RELATIONS:
            numbers.require_within(value, dtype)


def can_fail(name: str, resolved: Sequence[np.dtype[Any]], values: Sequence[Any]) -> bool:
    """Whether `apply` may hand the point back."""
    result = resolved[-1]
    if dtypes.narrow_rivals(result) or (dtypes.rivals(result) and name in INTEGER_DIVISIONS):
        return True
    if name != "power" or (isinstance(values[1], int) and 0 <= values[1] <= SMALL_POWER):
        return False
    return result.kind != "f" or bool(dtypes.rivals(result))


def apply(name: str, resolved: Sequence[np.dtype[Any]], *values: Any) -> Number:
    """A ufunc of NumPy's, with dtypes from `resolve`."""
    operands = [
        numbers.cast(value, dtype) if dtype.kind == "f" else widen(value, kind_of(dtype))
        for value, dtype in zip(values, resolved[:-1], strict=True)
    ]
    operands = [widen(operand, operand.kind) for operand in operands]
    result = None
    if name == "power" and isinstance(values[1], int | float | np.number):
        result = _constant_power(operands[0], float(values[1]), multiply)
    result = numbers.cast(result or KERNELS[name](*operands), resolved[-1])
    if can_fail(name, resolved, values):
        _check_rivals(name, operands, result)
    return result


def _check_rivals(name: str, operands: Sequence[Number], result: Number) -> None:
    """Hand the point back where the operands, were they integers, would give something else."""
    for rival in dtypes.narrow_rivals(result.dtype):
        numbers.require_within(result, rival)
    if result.kind != "f" or not dtypes.rivals(result.dtype):
        return
    if name in INTEGER_DIVISIONS:
        require(compare("ne", operands[1], 0))
    if name == "power":
        fractional = functools.reduce(either, map(numbers.is_fractional, operands))
        require(either(fractional, compare("ge", operands[1], 0)))


def _without_overflow(opcode: str, a: Number, b: Number) -> Number:
    require(negation(compute(f"{opcode}_overflows", a, b)))
    return compute(opcode, a, b, flags=("nsw",))


def operate(name: str, *values: Any) -> Number:
    """The Python operator that the ufunc `name` stands for: NumPy's if any operand is NumPy's."""
    types = [numbers.type_of(value) for value in values]
    flavours = {flavour for _, flavour in types}
    if "numpy" in flavours:
        resolved = resolve(getattr(np, name), types)
        check_integers(name, resolved, values)
        return apply(name, resolved, *values)
    flavour: Flavour = "python" if flavours == {"python"} else "either"
    kinds = {dtype.kind for dtype, _ in types}
    if kinds == {"b"} and name not in RELATIONS and not name.startswith("bitwise"):
        if flavour == "either":
            raise Unsupported("arithmetic on a truth value that may be Python's or NumPy's")
        kinds = {"i"}
    negative_power = name == "power" and isinstance(values[1], int) and values[1] < 0
    kind = "f" if "f" in kinds or negative_power else "b" if kinds == {"b"} else "i"
    operands = [widen(value, kind) for value in values]
    if name in ("divide", "floor_divide", "remainder"):
        require(compare("ne", operands[1], 0))
    if name in ("floor_divide", "remainder") and kind == "f" and flavour == "either":
        require(compare("lt", compute("fabs", operands[0]), 2.0**53))  # It may be a long integer.
    if name == "power":
        result = _python_power(operands[0], operands[1], values[1])
    elif kind == "i" and name in ("add", "subtract", "multiply"):
        result = _without_overflow(name[:3], *operands)
    else:
        result = apply(
            name, resolve(getattr(np, name), [(o.dtype, "numpy") for o in operands]), *operands
        )
        if kind == "i" and name == "left_shift":
            require(compare("eq", _shift("ashr", result, operands[1]), operands[0]))
        if kind == "i" and name in ("negative", "absolute", "floor_divide"):
            require(compare("ne", operands[0], -(2**63)))
        if name.endswith("shift"):
            require(compare("ge", operands[1], 0))
    dtype = result.dtype
    if flavour == "either":
        dtype = dtypes.of_result(getattr(np, name), types, dtype)
    for rival in dtypes.narrow_rivals(dtype):
        numbers.require_within(result, rival)
    return Number(result.node, dtype, flavour)


def _python_power(base: Number, exponent: Number, given: Any) -> Number:
    result = None
    if isinstance(given, int | float):
        times = multiply if base.kind == "f" else functools.partial(_without_overflow, "mul")
        result = _constant_power(base, given, times)
    result = result or as_number(KERNELS["power"](base, exponent))
    if result.kind == "f":
        # Python raises, or turns to complex numbers, where NumPy gives inf or NaN.
        require(numbers.is_finite(result))
    return result
