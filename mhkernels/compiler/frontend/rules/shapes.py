"""NumPy's ways of rearranging arrays. Most of them give views, as in NumPy."""

from dataclasses import replace
from typing import Any

from mhkernels.compiler.frontend import arrays, convert, indexing, numbers, sizes
from mhkernels.compiler.frontend.arrays import Array, normal_axis
from mhkernels.compiler.frontend.containers import members_of
from mhkernels.compiler.frontend.convert import as_array
from mhkernels.compiler.frontend.known import constant
from mhkernels.compiler.frontend.registry import RULES, rule
from mhkernels.compiler.frontend.rules.creation import as_shape, as_sizes
from mhkernels.compiler.frontend.state import Unsupported

RULES["numpy.shape"] = lambda a: as_array(a).shape
RULES["numpy.ndim"] = lambda a: as_array(a).ndim
RULES["numpy.size"] = lambda a: sizes.product(as_array(a).shape)
RULES["numpy.real"] = lambda val: val if numbers.is_number(val) else as_array(val)
RULES["numpy.nonzero"] = RULES["ndarray.nonzero"] = lambda a: indexing.nonzero(as_array(a))


@rule("numpy.reshape")
def _reshape(a: Any, shape: Any) -> Any:
    array, wanted = as_array(a), as_sizes(shape)
    count = sizes.product(array.shape)
    if -1 in wanted:
        axis = wanted.index(-1)
        rest = sizes.product(arrays.replaced(wanted, axis))
        numbers.require(sizes.holds("gt", rest, 0))
        wanted = arrays.replaced(wanted, axis, sizes.divide(count, rest))
    sizes.same(count, sizes.product(as_shape(wanted)))
    if not array.ndim and wanted:
        array = convert.stack([array])
    return indexing.reshaped(array, wanted)


@rule("numpy.ravel", "ndarray.ravel")
def _ravel(a: Any) -> Any:
    """Unlike `reshape`, this copies a vector that has gaps."""
    return arrays.made_contiguous(_reshape(a, -1))


RULES["ndarray.reshape"] = lambda a, first, /, *rest: _reshape(a, (first, *rest) if rest else first)
RULES["ndarray.flatten"] = lambda a: _reshape(arrays.converted(as_array(a)), -1)


@rule("numpy.transpose")
def _transpose(a: Any, axes: Any = None) -> Any:
    array = as_array(a)
    given = range(array.ndim)[::-1] if axes is None else members_of(axes)
    order = [normal_axis(axis, array.ndim) for axis in given]
    numbers.require(sorted(order) == list(range(array.ndim)))
    return convert.as_result(arrays.transposed(array, order))


RULES["ndarray.transpose"] = lambda a, *axes: _transpose(
    a, axes[0] if len(axes) == 1 else axes or None
)


@rule("numpy.moveaxis")
def _moveaxis(a: Any, source: Any, destination: Any) -> Array:
    array = as_array(a)
    order = list(range(array.ndim))
    order.insert(normal_axis(destination, array.ndim), order.pop(normal_axis(source, array.ndim)))
    return arrays.transposed(array, order)


@rule("numpy.swapaxes", "ndarray.swapaxes")
def _swapaxes(a: Any, axis1: Any, axis2: Any) -> Array:
    array = as_array(a)
    first, second = normal_axis(axis1, array.ndim), normal_axis(axis2, array.ndim)
    swapped = {first: second, second: first}
    return arrays.transposed(array, [swapped.get(axis, axis) for axis in range(array.ndim)])


@rule("numpy.squeeze", "ndarray.squeeze")
def _squeeze(a: Any, axis: Any = None) -> Any:
    array = as_array(a)
    if axis is not None:
        position = normal_axis(axis, array.ndim)
        sizes.same(array.shape[position], 1)
        return indexing.reshaped(array, arrays.replaced(array.shape, position))
    for size in array.shape:
        if not isinstance(size, int):
            numbers.require(sizes.holds("ne", size, 1))
    return indexing.reshaped(array, tuple(size for size in array.shape if size != 1))


@rule("numpy.expand_dims")
def _expand_dims(a: Any, axis: Any) -> Array:
    array = as_array(a)
    position = normal_axis(axis, array.ndim + 1)
    return convert.with_new_axis(array, position) if array.ndim else convert.stack([array])


def _at_least(ndim: int, a: Any) -> Any:
    array = as_array(a)
    if array.ndim >= ndim:
        return a if convert.is_array(a) else array
    array = array if array.ndim else convert.stack([array])
    return array if array.ndim == ndim else convert.with_new_axis(array, 0)


RULES["numpy.atleast_1d"] = lambda a: _at_least(1, a)
RULES["numpy.atleast_2d"] = lambda a: _at_least(2, a)


@rule("numpy.broadcast_to")
def _broadcast_to(array: Any, shape: Any) -> Any:
    given, wanted = as_array(array), as_shape(shape)
    numbers.require(given.ndim <= len(wanted))
    return convert.as_result(replace(arrays.broadcast(given, wanted), writable=False))


@rule("numpy.diagonal", "ndarray.diagonal")
def _diagonal(a: Any) -> Array:
    array = as_array(a)
    if array.ndim != 2:
        raise Unsupported("the diagonal of anything but a matrix")
    rows, columns = array.shape
    length = rows if rows == columns else sizes.smaller(rows, columns)
    return replace(array.view([length], lambda index: index * 2), writable=False)


@rule("numpy.stack")
def _stack(arrays: Any, axis: Any = 0) -> Array:
    if convert.is_long_list(arrays):
        return _moveaxis(arrays, 0, axis)
    members = [as_array(member) for member in members_of(arrays)]
    numbers.require(bool(members))
    return convert.stack(members, normal_axis(axis, members[0].ndim + 1))


@rule("numpy.concatenate")
def _concatenate(arrays: Any, /, axis: Any = 0) -> Any:
    if convert.is_long_list(arrays) and constant(axis) == 0:
        whole = as_array(arrays)
        numbers.require(whole.ndim > 1)
        return _reshape(whole, (-1, *whole.shape[2:]))
    members = [as_array(_reshape(m, -1) if axis is None else m) for m in members_of(arrays)]
    numbers.require(bool(members))
    return convert.concatenate(members, normal_axis(0 if axis is None else axis, members[0].ndim))
