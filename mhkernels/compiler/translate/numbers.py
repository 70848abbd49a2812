"""Scalars in registers: making them, converting them, and the primitive instructions."""

import functools
import math
import struct
import sys
from typing import Any

import numpy as np

from mhkernels.compiler.identity import fits_int64
from mhkernels.compiler.translate import dtypes, known
from mhkernels.compiler.translate.state import Unsupported, now
from mhkernels.compiler.translate.values import (
    Flavour,
    Known,
    Number,
    kind_of,
    noun,
    settle,
    today,
)

FLOAT, INT, BOOL = np.dtype(np.float64), np.dtype(np.int64), np.dtype(np.bool_)
WIDEST: dict[str, np.dtype[Any]] = {"f": FLOAT, "i": INT, "b": BOOL}
REGISTER = {"f": "double", "i": "i64", "b": "i1"}
PREDICATES = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge", "eq": "oeq", "ne": "une"}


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
        return Number(_literal(value, kind), dtype, flavour)
    if type(value.value) is np.ndarray:
        return as_number(known.hoist(np.ndarray.__getitem__, value, ()))
    if kind == "f" and isinstance(value.value, int):
        return as_number(known.hoist(float, value))
    if value not in now.memo:
        now.memo[value] = Number(known.load(value, REGISTER[kind]), dtype, flavour)
    number: Number = now.memo[value]
    return number


def _literal(value: Any, kind: str) -> str:
    if kind == "f":
        return "0x" + struct.pack(">d", float(value)).hex().upper()
    return str(int(value)) if kind == "i" else str(bool(value)).lower()


def typed(number: Number) -> tuple[str, str]:
    return REGISTER[number.kind], number.name


def widen(value: Any, kind: str) -> Number:
    """The value as the widest dtype of a kind. Floats become integers as in `astype`."""
    number = as_number(value)
    name = number.name
    if kind == "b" and number.kind != "b":
        name = compare("ne", number, 0).name
    elif kind == "i" and number.kind == "f":
        require(compare("lt", intrinsic("fabs", number), 2.0**63))
        name = now.code.emit(f"fptosi double {name} to i64")
    elif kind != number.kind:
        opcode = "zext" if kind == "i" else "uitofp" if number.kind == "b" else "sitofp"
        name = now.code.emit(f"{opcode} {' '.join(typed(number))} to {REGISTER[kind]}")
    return Number(name, WIDEST[kind], number.flavour)


def cast(value: Any, dtype: np.dtype[Any], flavour: Flavour = "numpy") -> Number:
    """The value as NumPy would hold it in this dtype: rounded, or wrapped around."""
    number, code = as_number(value), now.code
    name = widen(number, kind_of(dtype)).name
    if dtype.itemsize < 8 and dtype.kind != "b" and number.dtype != dtype:
        if dtype.kind == "f":
            name = code.emit(
                f"fpext float {code.emit(f'fptrunc double {name} to float')} to double"
            )
        else:
            if number.kind == "f":
                require_within(Number(name, INT), dtype)  # Beyond it, CPUs differ.
            narrow, extend = f"i{8 * dtype.itemsize}", "zext" if dtype.kind == "u" else "sext"
            name = code.emit(f"trunc i64 {name} to {narrow}")
            name = code.emit(f"{extend} {narrow} {name} to i64")
    return Number(name, dtype, flavour)


def as_pythons(value: Any) -> Number:
    """The number that `.item()` gives."""
    number = as_number(value)
    dtype = dtypes.one_of(WIDEST[kind_of(each)] for each in dtypes.possible(number.dtype))
    return Number(number.name, dtype, "either" if dtypes.rivals(dtype) else "python")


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


def _alike(*values: Any) -> list[Number]:
    numbers = [as_number(value) for value in values]
    kind = max((number.kind for number in numbers), key="bif".index)
    return [widen(number, kind) for number in numbers]


def instruction(opcode: str, first: Any, second: Any, fusible: bool = False) -> Number:
    """An LLVM instruction on two numbers of the wider of their kinds: "add" is also "fadd".

    It is rounded as in Python, unless it is a product and goes into a sum and both are `fusible`.
    """
    a, b = _alike(first, second)
    if a.kind == "f":
        opcode = f"f{opcode} contract" if fusible else f"f{opcode}"
    return Number(now.code.emit(f"{opcode} {' '.join(typed(a))}, {b.name}"), a.dtype)


add = functools.partial(instruction, "add")
subtract = functools.partial(instruction, "sub")
multiply = functools.partial(instruction, "mul")
both = functools.partial(instruction, "and")
either = functools.partial(instruction, "or")
differ = functools.partial(instruction, "xor")


def negation(value: Any) -> Number:
    return differ(widen(value, "b"), True)


def compare(relation: str, first: Any, second: Any) -> Number:
    a, b = _alike(first, second)
    if a.kind == "f":
        opcode = f"fcmp {PREDICATES[relation]}"
    else:
        sign = "" if relation in ("eq", "ne", "ult") else "s" if a.kind == "i" else "u"
        opcode = f"icmp {sign}{relation}"
    return Number(now.code.emit(f"{opcode} {' '.join(typed(a))}, {b.name}"), BOOL)


def select(condition: Any, if_true: Any, if_false: Any) -> Number:
    a, b = _alike(if_true, if_false)
    choices = ", ".join(" ".join(typed(number)) for number in (a, b))
    return Number(now.code.emit(f"select i1 {widen(condition, 'b').name}, {choices}"), a.dtype)


def intrinsic(name: str, *values: Any) -> Number:
    """One of LLVM's own functions, such as "sqrt" or "smax"."""
    numbers = _alike(*values)
    register = REGISTER[numbers[0].kind]
    symbol = f"llvm.{name}.{'f64' if register == 'double' else register}"
    return Number(now.code.call(register, symbol, *map(typed, numbers)), numbers[0].dtype)


def is_finite(value: Any) -> Number:
    return compare("lt", intrinsic("fabs", widen(value, "f")), math.inf)


def is_fractional(value: Number) -> Number:
    """Whether no integer has this value."""
    return either(compare("ne", intrinsic("rint", value), value), negation(is_finite(value)))


def require(condition: Any) -> None:
    """Hand the point back to Python unless the condition holds."""
    if isinstance(condition, Number):
        now.code.require(widen(condition, "b").name)
    elif not condition:
        now.dead_end()


class Variable:
    """A number that changes as the code runs. LLVM keeps it in a register."""

    def __init__(self, dtype: np.dtype[Any], flavour: Flavour = "numpy") -> None:
        self.dtype = dtype
        self.flavour: Flavour = flavour
        self._register = REGISTER[kind_of(dtype)]
        self._address = now.code.allocate(self._register)

    def set(self, value: Any) -> None:
        number = widen(value, kind_of(self.dtype))
        now.code.do(f"store {self._register} {number.name}, ptr {self._address}")

    def get(self) -> Number:
        name = now.code.emit(f"load {self._register}, ptr {self._address}")
        return Number(name, self.dtype, self.flavour)
