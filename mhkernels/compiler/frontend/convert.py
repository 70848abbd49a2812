"""What NumPy would make of a value: a number or an array."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import arrays, dtypes, numbers, sizes, ufuncs
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.growing import Growing
from mhkernels.compiler.frontend.known import hoist, is_data
from mhkernels.compiler.frontend.state import Unsupported
from mhkernels.compiler.frontend.values import (
    Flat,
    Known,
    Labelled,
    List,
    Number,
    Record,
    noun,
    settle,
    today,
)
from mhkernels.compiler.identity import package_of

# A list of constants up to this long is compiled in; a longer one is data.
SHORT_LIST = 8
# Newer versions of NumPy take a square root for a power of 0.5. The two differ at -inf.
with np.errstate(invalid="ignore"):
    POWER_IS_ROOT = bool(np.isnan(np.power([-np.inf] * 2, 0.5)[0]))


def is_array(value: Any) -> bool:
    value = today(value)
    return isinstance(value, Array) or (isinstance(value, np.ndarray) and value.ndim > 0)


def is_pandas(value: Any, *kinds: str) -> bool:
    """Whether this is the user's Series, DataFrame or Index, or else one of the given kinds."""
    kind = type(today(value))
    names = {base.__name__ for base in kind.__mro__} if package_of(kind) == "pandas" else set()
    return not names.isdisjoint(kinds or ("Series", "DataFrame", "Index"))


def is_sequence(value: Any) -> bool:
    return isinstance(today(value), tuple | list | range | List | Record)


def is_long_list(value: Any) -> bool:
    return isinstance(value, List) and isinstance(value.content, Growing)


def as_operand(value: Any) -> Number | Array:
    value = settle(value)
    if isinstance(value, Array):
        return value
    if isinstance(value, Labelled):
        return as_operand(value.values)
    if isinstance(value, Flat):
        return arrays.made_contiguous(value.values)
    if numbers.is_number(value):
        return numbers.as_number(value)
    if isinstance(value, Record):
        return as_operand(value.members)
    if is_long_list(value):
        return arrays.converted(value.content.array())  # type: ignore[no-any-return]
    members = value.content if isinstance(value, List) else value
    if isinstance(members, tuple) and (len(members) <= SHORT_LIST or not is_data(members, True)):
        return stack([as_array(member) for member in members])
    if is_pandas(value):
        values = hoist(lookups.pandas_values, value)
        if values is None:
            raise Unsupported("a pandas column whose dtype is not one of NumPy's")
        return as_operand(values)
    if is_sequence(value) or type(today(value)) is np.memmap:
        return as_operand(hoist(np.asarray, value))
    if isinstance(value, Known) and is_array(value):
        return arrays.from_data(value)
    raise Unsupported(f"{noun(value)} used as an array")


def as_array(value: Any) -> Array:
    """The same, with a number as an array of no axes."""
    operand = as_operand(value)
    return operand if isinstance(operand, Array) else arrays.filled((), operand)


def as_items(value: Any, dtype: np.dtype[Any]) -> Array:
    """The same, to be stored in this dtype. An array's integers wrap, but other integers raise."""
    array = as_array(value)
    if numbers.is_narrow_integer(dtype) and not is_array(value) and array.dtype != dtype:
        arrays.sweep(array.shape, lambda index: numbers.require_within(array.get(index), dtype))
    return array


def refuse_small_integers(*values: Any) -> None:
    """For a function that wraps them around, or takes them for float16, in ways of its own."""
    for value in values:
        if numbers.is_small_integer(dtype := as_array(value).dtype):
            raise Unsupported(f"this function of {dtype}")


def as_result(array: Array) -> Number | Array:
    return array if array.ndim else numbers.cast(array.get(()), array.dtype)


def stack(members: Sequence[Array], axis: int = 0) -> Array:
    if not members:
        return arrays.empty((0,), numbers.FLOAT)
    numbers.require(len({member.ndim for member in members}) == 1)
    result = concatenate([with_new_axis(member, axis) for member in members], axis)
    return replace(result, contiguous=all(member.ndim < 2 for member in members) and axis == 0)


def with_new_axis(array: Array, axis: int) -> Array:
    shape = (*array.shape[:axis], 1, *array.shape[axis:])
    return array.view(shape, lambda index: arrays.replaced(index, axis), run=True)


def concatenate(members: Sequence[Array], axis: int) -> Array:
    numbers.require(len({member.ndim for member in members}) == 1)
    starts: list[sizes.Size] = [0]
    others = arrays.replaced(members[0].shape, axis)
    for member in members:
        starts.append(sizes.add(member.shape[axis], starts[-1]))
        others = tuple(map(sizes.same, others, arrays.replaced(member.shape, axis)))
    dtype = numbers.checked_dtype(dtypes.promoted(member.dtype for member in members))
    result = arrays.empty((*others[:axis], starts[-1], *others[axis:]), dtype)
    for member, start in zip(members, starts, strict=False):
        arrays.copy_into(section(result, axis, start, member.shape[axis]), member)
    return result


def section(
    array: Array, axis: int, start: sizes.Size, count: sizes.Size, step: sizes.Size = 1
) -> Array:
    return array.view(
        arrays.replaced(array.shape, axis, count),
        lambda index: arrays.replaced(index, axis, sizes.affine(start, step, index[axis])),
    )


def row(array: Array, position: sizes.Size) -> Number | Array:
    """array[position], for a position that is known to be in range."""
    return as_result(array.view(array.shape[1:], lambda index: (position, *index), run=True))


def apply_ufunc(ufunc: np.ufunc, values: Sequence[Any]) -> Any:
    """One of NumPy's own ufuncs, on anything that it accepts."""
    if ufunc is np.power and POWER_IS_ROOT and is_array(values[0]) and is_half(values[1]):
        return square_root(values[0])
    name = ufunc.__name__
    if name not in ufuncs.KERNELS:
        raise Unsupported(f"numpy.{name}")
    operands, resolved = prepare_ufunc(ufunc, values)
    eager = ufuncs.can_fail(name, resolved, operands)
    return arrays.elementwise(
        lambda *each: ufuncs.apply(name, resolved, *each), resolved[-1], operands, eager
    )


def square_root(array: Any) -> Any:
    """`array ** 0.5`, which is in float64 even for the smallest integers."""
    is_float = as_array(array).dtype.kind == "f"
    return apply_ufunc(np.sqrt, [array if is_float else apply_ufunc(np.divide, [array, 1])])


def is_half(exponent: Any) -> bool:
    return type(exponent) is float and exponent == 0.5


def prepare_ufunc(ufunc: np.ufunc, values: Sequence[Any]) -> tuple[list[Any], list[np.dtype[Any]]]:
    """The operands, with literals left as they are, and the dtypes that NumPy would use."""
    numbers.require(len(values) == ufunc.nin)
    operands = [each if isinstance(each, int | float) else as_operand(each) for each in values]
    types = [
        (each.dtype, "numpy") if isinstance(each, Array) else numbers.type_of(each)
        for each in operands
    ]
    resolved = ufuncs.resolve(ufunc, types)  # type: ignore[arg-type]
    ufuncs.check_integers(ufunc.__name__, resolved, operands)
    return operands, resolved
