"""Scalars that the code computes: making them, converting them, and the primitive operations."""

import functools
import math
import sys
from typing import Any

import numpy as np

from mhkernels.compiler.frontend import dtypes, known
from mhkernels.compiler.frontend.state import Unsupported, builder, translation
from mhkernels.compiler.frontend.values import (
    Flavour,
    Known,
    Number,
    kind_of,
    noun,
    settle,
    today,
)
from mhkernels.compiler.identity import fits_int64
from mhkernels.compiler.ir import nodes as ir

FLOAT, INT, BOOL = np.dtype(np.float64), np.dtype(np.int64), np.dtype(np.bool_)
WIDEST: dict[str, np.dtype[Any]] = {"f": FLOAT, "i": INT, "b": BOOL}


def is_supported(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "bi" or dtype.str[1:] in ("f8", "f4", "u1", "u2", "u4")


def checked_dtype(dtype: Any) -> np.dtype[Any]:
    try:
        result: np.dtype[Any] = np.dtype(dtype).newbyteorder("=")
    except (TypeError, ValueError):
        raise Unsupported(f"the dtype {dtype!r}") from None
    if not is_supported(result):
        raise Unsupported(f"arithmetic in {result}")
    return result


def is_number(value: Any) -> bool:
    value = today(value)
    if type(value) is np.ndarray:
        return value.ndim == 0
    return isinstance(value, Number | int | float | np.number | np.bool_)


def type_of(value: Any) -> tuple[np.dtype[Any], Flavour]:
    """The dtype and flavour of anything that `is_number`."""
    if not is_number(value):
        raise Unsupported(f"{noun(value)} used as a number")
    value = today(value)
    if isinstance(value, Number):
        return value.dtype, value.flavour
    if isinstance(value, np.generic | np.ndarray):
        return checked_dtype(value.dtype), "numpy"
    if isinstance(value, int) and fits_int64(value):
        return BOOL if isinstance(value, bool) else INT, "python"
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise Unsupported("an integer beyond the range of floats")
    return FLOAT, "python"


def as_number(value: Any) -> Number:
    value = settle(value)
    if isinstance(value, Number):
        return value
    dtype, flavour = type_of(value)
    kind = kind_of(dtype)
    if not isinstance(value, Known):
        return Number(ir.Constant.of(value, kind), dtype, flavour)
    if type(value.value) is np.ndarray:
        return as_number(known.hoist(np.ndarray.__getitem__, value, ()))
    if kind == "f" and isinstance(value.value, int):
        return as_number(known.hoist(float, value))
    state = translation()
    if value not in state.memo:
        state.memo[value] = Number(builder().input(known.as_input(value), kind), dtype, flavour)
    number: Number = state.memo[value]
    return number


def node(value: Any) -> ir.Value:
    """Any number as a value of the IR."""
    return as_number(value).node


def widen(value: Any, kind: str) -> Number:
    """The value as the widest dtype of a kind. Floats become integers as in `astype`."""
    number = result = as_number(value)
    if kind == "b" and number.kind != "b":
        result = compare("ne", number, 0)
    elif kind != number.kind and number.kind != "f" and isinstance(number.node, ir.Constant):
        result = as_number((float if kind == "f" else int)(number.node.number))
    elif kind != number.kind:
        if number.kind == "f":
            require(compare("lt", compute("fabs", number), 2.0**63))
        result = compute("to_int" if kind == "i" else "to_float", number)
    return Number(result.node, WIDEST[kind], number.flavour)


def cast(value: Any, dtype: np.dtype[Any], flavour: Flavour = "numpy") -> Number:
    """The value as NumPy would hold it in this dtype: rounded, or wrapped around."""
    number = as_number(value)
    result = widen(number, kind_of(dtype))
    if dtype.itemsize < 8 and dtype.kind != "b" and number.dtype != dtype:
        if dtype.kind == "f":
            result = compute("to_float32", result)
        else:
            if number.kind == "f":
                require_within(result, dtype)  # Beyond it, CPUs differ.
            spare = 64 - 8 * dtype.itemsize
            result = compute(
                "lshr" if dtype.kind == "u" else "ashr", compute("shl", result, spare), spare
            )
    return Number(result.node, dtype, flavour)


def as_pythons(value: Any) -> Number:
    """The number that `.item()` gives."""
    number = as_number(value)
    dtype = dtypes.one_of(WIDEST[kind_of(each)] for each in dtypes.possible(number.dtype))
    return Number(number.node, dtype, "either" if dtypes.rivals(dtype) else "python")


def is_narrow_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" and dtype.itemsize < 8


def is_small_integer(dtype: np.dtype[Any]) -> bool:
    """Whether everyday arithmetic may wrap around in it. Booleans count."""
    return any(each.kind == "u" or each.itemsize < 4 for each in dtypes.possible(dtype))


def require_within(value: Any, dtype: np.dtype[Any]) -> None:
    """Hand the point back if the number lies beyond the range of an integer or boolean dtype."""
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if isinstance(value, int):
        require(low <= value <= high)
    else:
        require(both(compare("ge", value, low), compare("le", value, high)))


def common_type(values: list[Any]) -> tuple[np.dtype[Any], Flavour]:
    """A type that can hold each of these numbers."""
    given, flavours = zip(*map(type_of, values), strict=True)
    same = len(set(flavours)) == 1 and len(set(given)) == 1
    all_numpy = set(flavours) == {"numpy"}
    return dtypes.one_of(given), flavours[0] if same or all_numpy else "either"


def _alike(*values: Any) -> list[ir.Value]:
    """The numbers, in the widest of their kinds."""
    numbers = [as_number(value) for value in values]
    kind = max((number.kind for number in numbers), key="bif".index)
    return [(number if number.kind == kind else widen(number, kind)).node for number in numbers]


def result_of(op: ir.Op) -> Number:
    return Number(op, WIDEST[op.type or ""])


def compute(name: str, *values: Any, flags: tuple[str, ...] = ()) -> Number:
    """An operation of the IR, on numbers that are first brought to the widest of their kinds."""
    return result_of(builder().compute(name, *_alike(*values), flags=flags))


def fusible(name: str, first: Any, second: Any) -> Number:
    """A sum or a product. Where such a product goes into such a sum, they may be rounded once."""
    operands = _alike(first, second)
    flags = ("contract",) if operands[0].type == "f" else ()
    return result_of(builder().compute(name, *operands, flags=flags))


add = functools.partial(compute, "add")
subtract = functools.partial(compute, "sub")
multiply = functools.partial(compute, "mul")
both = functools.partial(compute, "and")
either = functools.partial(compute, "or")
differ = functools.partial(compute, "xor")
compare = compute


def negation(value: Any) -> Number:
    return differ(widen(value, "b"), True)


def select(condition: Any, if_true: Any, if_false: Any) -> Number:
    choices = _alike(if_true, if_false)
    return result_of(builder().compute("select", widen(condition, "b").node, *choices))


def is_finite(value: Any) -> Number:
    return compare("lt", compute("fabs", widen(value, "f")), math.inf)


def is_fractional(value: Number) -> Number:
    """Whether no integer has this value."""
    return either(compare("ne", compute("rint", value), value), negation(is_finite(value)))


def require(condition: Any) -> None:
    """Hand the point back to Python unless the condition holds."""
    if isinstance(condition, Number):
        builder().guard(widen(condition, "b").node)
    elif not condition:
        translation().dead_end()


class Variable:
    """A number that changes as the code runs. LLVM keeps it in a register."""

    def __init__(self, dtype: np.dtype[Any], flavour: Flavour = "numpy") -> None:
        self.dtype = dtype
        self.flavour: Flavour = flavour
        self._local = ir.Local(kind_of(dtype))

    def set(self, value: Any) -> None:
        builder().set(self._local, widen(value, self._local.type).node)

    def get(self) -> Number:
        return Number(builder().get(self._local), self.dtype, self.flavour)
