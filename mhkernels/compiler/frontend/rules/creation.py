"""NumPy's ways of making and converting arrays."""

import functools
from typing import Any

import numpy as np

from mhkernels.compiler.frontend import arrays, convert, dtypes, numbers, sizes
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.containers import Items, members_of, range_items
from mhkernels.compiler.frontend.known import constant
from mhkernels.compiler.frontend.memory import STACK_ELEMENTS
from mhkernels.compiler.frontend.registry import RULES, rule
from mhkernels.compiler.frontend.rules.collections import listed
from mhkernels.compiler.frontend.sizes import Sizes
from mhkernels.compiler.frontend.state import Unsupported
from mhkernels.compiler.frontend.values import Number


def as_dtype(given: Any, default: Any) -> np.dtype[Any]:
    return numbers.checked_dtype(default if given is None else constant(given))


def _is_c_order(order: Any, model: Array | None = None) -> bool:
    """Whether an array that is made with this `order` is sure to be in C order."""
    numbers.require(constant(order) in (("C", "F", "K", "A") if model else ("C", "F")))
    return constant(order) == "C" or bool(constant(order) != "F" and model and model.contiguous)


def as_sizes(given: Any) -> Sizes:
    return tuple(map(sizes.as_size, [given] if numbers.is_number(given) else members_of(given)))


def as_shape(given: Any) -> Sizes:
    shape = as_sizes(given)
    for size in shape:
        numbers.require(sizes.holds("ge", size, 0))
    return shape


@rule("numpy.asarray", "numpy.asanyarray")
def _asarray(a: Any, dtype: Any = None) -> Any:
    a = listed(a) if isinstance(a, Items) else a
    array = convert.as_array(a) if dtype is None else convert.as_items(a, as_dtype(dtype, None))
    wanted = as_dtype(dtype, array.dtype)
    if wanted != array.dtype or not array.ndim:
        return arrays.converted(array, wanted)
    if dtypes.rivals(wanted) != dtypes.rivals(array.dtype):
        return arrays.view_or_copy(array, wanted)
    return a if convert.is_array(a) else array


@rule("numpy.ascontiguousarray")
def _ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    array = convert.as_array(_asarray(a, dtype))
    return arrays.made_contiguous(array) if array.ndim else convert.stack([array])


@rule("numpy.array")
def _array(object: Any, dtype: Any = None, *, copy: Any = True, ndmin: Any = 0) -> Any:
    is_new = convert.is_sequence(object) or isinstance(object, Items) or numbers.is_number(object)
    if is_new or not constant(copy):
        result = _asarray(object, dtype)
        if constant(copy) is False:  # NumPy raises if it has to copy.
            numbers.require(not is_new and result is object)
    else:
        array = convert.as_array(object)
        result = arrays.converted(array, as_dtype(dtype, array.dtype))
    while (array := convert.as_array(result)).ndim < constant(sizes.as_size(ndmin)):
        result = convert.with_new_axis(array, 0) if array.ndim else convert.stack([array])
    return result


def _copy(a: Any, order: Any) -> Any:
    array = convert.as_array(a)
    return arrays.laid_out(arrays.converted(array), _is_c_order(order, array))


@rule("ndarray.astype")
def _astype(a: Any, dtype: Any, *, copy: Any = True) -> Any:
    wanted = as_dtype(dtype, float)
    return arrays.converted(convert.as_array(a), wanted) if constant(copy) else _asarray(a, wanted)


RULES["numpy.copy"] = lambda a, order="K": _copy(a, order)
RULES["ndarray.copy"] = lambda a, order="C": _copy(a, order)
RULES["numpy.fromiter"] = lambda iter, dtype: _asarray(listed(iter), as_dtype(dtype, float))


def _number_type(kind: type, value: Any, /) -> Any:
    return _asarray(value, kind)


RULES |= {
    f"numpy.{kind.__name__}": functools.partial(_number_type, kind)
    for kind in (np.float64, np.float32, np.int64, np.int32, np.bool_)
}


@rule("ndarray.item")
def _item(a: Any) -> Number:
    array = convert.as_array(a)
    sizes.same(sizes.product(array.shape), 1)
    return numbers.as_pythons(array.get((0,) * array.ndim))


@rule("numpy.full")
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    lengths = as_shape(shape)
    filling = convert.as_array(_asarray(fill_value, dtype))
    if filling.ndim:
        result = arrays.converted(arrays.broadcast(filling, lengths))
    else:
        number = filling.get(())
        result = arrays.formula(lengths, filling.dtype, lambda _: number, cheap=True)
    return arrays.laid_out(result, _is_c_order(order))


@rule("numpy.empty")
def _empty(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    lengths, wanted = as_shape(shape), as_dtype(dtype, float)
    count = sizes.constant_count(lengths)
    # LLVM may assume anything about unwritten stack memory, even in a bounds check.
    if count is not None and count <= STACK_ELEMENTS:
        return _full(lengths, 0, wanted, order)
    return arrays.laid_out(arrays.empty(lengths, wanted), _is_c_order(order))


def _filled(number: int, shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return _full(shape, number, as_dtype(dtype, float), order)


RULES["numpy.zeros"] = functools.partial(_filled, 0)
RULES["numpy.ones"] = functools.partial(_filled, 1)


def _like(make: Any, a: Any, dtype: Any = None) -> Any:
    model = convert.as_array(a)
    wanted = arrays.certain_dtype(model) if dtype is None else as_dtype(dtype, None)
    return arrays.laid_out(make(model.shape, dtype=wanted), model.contiguous)


RULES["numpy.zeros_like"] = functools.partial(_like, RULES["numpy.zeros"])
RULES["numpy.ones_like"] = functools.partial(_like, RULES["numpy.ones"])
RULES["numpy.empty_like"] = lambda prototype, dtype=None: _like(_empty, prototype, dtype)
RULES["numpy.full_like"] = lambda a, fill_value, dtype=None: _like(
    functools.partial(_full, fill_value=fill_value), a, dtype
)


@rule("numpy.eye")
def _eye(N: Any, *, dtype: Any = None) -> Any:
    wanted = as_dtype(dtype, float)
    return arrays.formula(as_shape((N, N)), wanted, lambda i: numbers.compare("eq", *i), cheap=True)


RULES["numpy.identity"] = lambda n, dtype=None: _eye(n, dtype=dtype)


@rule("numpy.arange")
def _arange(first: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None) -> Any:
    start, stop = (0, first) if stop is None else (first, stop)
    convert.refuse_small_integers(start, stop, step)
    given = dtypes.promoted([numbers.INT, *(numbers.type_of(n)[0] for n in (start, stop, step))])
    wanted = as_dtype(dtype, given)
    if (wanted not in (numbers.INT, numbers.FLOAT) and given.kind == "f") or wanted.kind == "b":
        raise Unsupported(f"np.arange in {wanted}")
    if given.kind != "f":
        items = range_items(start, stop, step)
        if numbers.is_narrow_integer(wanted):
            for end in (start, stop):
                numbers.require_within(end, wanted)
        return arrays.formula([items.length], wanted, lambda i: items.at(i[0]), cheap=True)
    if any(numbers.type_of(each)[0] == np.float32 for each in (start, stop, step)):
        raise Unsupported("np.arange between numbers of float32")
    steps = numbers.compute("div", numbers.subtract(numbers.widen(stop, "f"), start), step)
    count = sizes.larger(numbers.widen(numbers.compute("ceil", steps), "i"), 0)
    # NumPy converts the first two values, and goes on by their difference.
    origin = numbers.cast(start, wanted)
    stride = numbers.subtract(numbers.cast(numbers.add(start, step), wanted), origin)
    return arrays.formula(
        [count], wanted, lambda at: numbers.add(origin, numbers.multiply(stride, at[0])), cheap=True
    )


@rule("ndarray.fill")
def _fill(a: Any, value: Any) -> None:
    if not isinstance(a, Array):
        raise Unsupported("`.fill` of a number")
    arrays.assign(a, convert.as_items(numbers.as_number(value), a.dtype))
