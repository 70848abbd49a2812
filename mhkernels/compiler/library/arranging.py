"""Joining, cutting, sorting and searching arrays."""

from typing import Any

import numpy as np

from mhkernels.compiler.frontend.convert import as_array, is_long_list
from mhkernels.compiler.frontend.dtypes import rivals
from mhkernels.compiler.frontend.registry import implements
from mhkernels.compiler.frontend.values import Primitive
from mhkernels.compiler.library.checks import refuse_small_integers

_is_long_list: Any = Primitive(is_long_list)
_may_be_integers: Any = Primitive(lambda values: bool(rivals(as_array(values).dtype)))


@implements("numpy.append")
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((arr, values), axis=axis)


@implements("numpy.hstack")
def hstack(tup: Any) -> Any:
    if _is_long_list(tup):
        return np.reshape(tup, -1) if np.ndim(tup) <= 2 else np.concatenate(tup, axis=1)
    members = tuple(np.atleast_1d(member) for member in tup)
    return np.concatenate(members, axis=0 if members[0].ndim == 1 else 1)


@implements("numpy.r_")
def join_rows(members: Any) -> Any:
    if min([np.ndim(member) for member in members]) == 0:
        # Python's numbers would adopt such a dtype. Multiplying by 1 spares the booleans.
        refuse_small_integers(*[np.asarray(member) * 1 for member in members])
    return np.concatenate(tuple(np.atleast_1d(member) for member in members))


@implements("numpy.vstack")
def vstack(tup: Any) -> Any:
    if _is_long_list(tup):
        return np.reshape(tup, (len(tup), -1)) if np.ndim(tup) <= 2 else np.concatenate(tup)
    return np.concatenate(tuple(np.atleast_2d(member) for member in tup))


@implements("numpy.column_stack", "numpy.c_")
def column_stack(tup: Any) -> Any:
    if _is_long_list(tup) and np.ndim(tup) == 2:
        return np.transpose(tup)
    columns = tuple(np.atleast_2d(a).T if np.ndim(a) < 2 else a for a in tup)
    return np.concatenate(columns, axis=1)


@implements("numpy.split")
def split(ary: Any, indices_or_sections: Any) -> Any:
    if np.ndim(indices_or_sections) == 0:
        if indices_or_sections < 1:
            raise ValueError
        width = len(ary) // indices_or_sections
        if width * indices_or_sections != len(ary):
            raise ValueError
        return [ary[k * width : (k + 1) * width] for k in range(indices_or_sections)]
    edges = (0, *indices_or_sections, len(ary))
    return [ary[start:stop] for start, stop in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


@implements("numpy.take", "ndarray.take")
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.reshape(a, -1)[np.asarray(indices) * 1]
    before = range(np.ndim(a))[axis]
    return np.copy(np.asarray(a)[(*(slice(None),) * before, np.asarray(indices) * 1)])


@implements("numpy.take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if np.ndim(indices) != arr.ndim or indices.dtype.kind == "b":
        raise ValueError
    axis = range(arr.ndim)[axis]
    if arr.ndim == 1:
        return arr[indices]
    rows, columns = arr.shape
    return arr[indices, np.arange(columns)] if axis == 0 else arr[np.arange(rows)[:, None], indices]


@implements("numpy.pad")
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    if constant_values is not None and mode != "constant":
        raise ValueError
    constant_values = 0 if constant_values is None else constant_values
    before, after = np.broadcast_to(pad_width, (2,)) if np.ndim(pad_width) else (pad_width,) * 2
    array = np.asarray(array)
    (_,) = array.shape
    first, last = {"constant": np.broadcast_to(constant_values, 2), "edge": array[[0, -1]]}[mode]
    ends = np.full(before, first, array.dtype), np.full(after, last, array.dtype)
    return np.concatenate((ends[0], array, ends[1]))


@implements("numpy.block")
def block(arrays: Any) -> Any:
    if not isinstance(arrays[0], list):
        return hstack(arrays)
    return vstack([hstack([np.atleast_2d(member) for member in row]) for row in arrays])


@implements("scipy.linalg.block_diag")
def block_diag(*arrs: Any) -> Any:
    blocks = [np.atleast_2d(each) for each in arrs]
    shape = sum(len(each) for each in blocks), sum(len(each.T) for each in blocks)
    result = np.zeros(shape, np.concatenate([each[:1, :1] for each in blocks], axis=None).dtype)
    top = left = 0
    for each in blocks:
        result[top : top + len(each), left : left + len(each.T)] = each
        top, left = top + len(each), left + len(each.T)
    return result


@implements("numpy.apply_along_axis")
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    lines = np.moveaxis(arr, axis, -1)
    if lines.ndim == 1:
        return np.array(func1d(lines, *args, **kwargs))
    flat = lines if lines.ndim == 2 else lines.reshape(-1, lines.shape[-1])
    found = of_first_type([func1d(line, *args, **kwargs) for line in flat])
    found = found.reshape(*lines.shape[:-1], *found.shape[1:])
    return found if found.ndim < lines.ndim else np.moveaxis(found, -1, axis)


def of_first_type(results: Any) -> Any:
    """An array whose dtype NumPy takes from the first result, which may be an int among floats."""
    values = np.array(results)
    if _may_be_integers(values):
        whole = np.rint(values) == values
        if np.all(whole[0]) and not np.all(whole):
            raise ValueError
    return values


@implements("numpy.insert")
def insert(arr: Any, obj: Any, values: Any) -> Any:
    flat = np.reshape(arr, -1)
    if not -len(flat) <= obj <= len(flat):
        raise IndexError
    return np.concatenate((flat[:obj], np.reshape(np.array(values, flat.dtype), -1), flat[obj:]))


@implements("numpy.delete")
def delete(arr: Any, obj: Any) -> Any:
    flat = np.reshape(arr, -1)
    keep = np.ones(len(flat), dtype=bool)
    keep[obj] = False
    return flat[keep]


@implements("numpy.flip")
def flip(m: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.asarray(m)[(slice(None, None, -1),) * np.ndim(m)]
    return np.moveaxis(np.moveaxis(m, axis, 0)[::-1], 0, axis)


@implements("numpy.roll")
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    moved = np.reshape(a, -1) if axis is None else np.moveaxis(a, axis, 0)
    cut = -shift % len(moved)
    result = np.concatenate((moved[cut:], moved[:cut]))
    return result.reshape(np.shape(a)) if axis is None else np.moveaxis(result, 0, axis)


@implements("numpy.tile")
def tile(A: Any, reps: Any) -> Any:
    if np.ndim(reps) == 0 and np.ndim(A) <= 1:
        return np.broadcast_to(A, (reps, np.size(A))).flatten()
    down, across = reps
    rows, columns = np.atleast_2d(A).shape
    blocks = np.broadcast_to(np.atleast_2d(A)[:, None], (down, rows, across, columns))
    return blocks.copy().reshape(down * rows, across * columns)


@implements("numpy.repeat", "ndarray.repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    moved = np.reshape(a, -1) if axis is None else np.moveaxis(a, axis, 0)
    result = moved[np.repeat(np.arange(len(moved)), repeats)]
    return result if axis is None else np.moveaxis(result, 0, axis)


@implements("numpy.meshgrid")
def meshgrid(x: Any, y: Any, *, indexing: Any = "xy") -> Any:
    grids = np.broadcast_arrays(np.reshape(x, -1)[:, None], np.reshape(y, -1)[None, :])
    return tuple({"xy": grid.T, "ij": grid}[indexing].copy() for grid in grids)


def _offsets(shape: Any) -> Any:
    """How far each element of a matrix lies above the diagonal."""
    return np.arange(shape[-1]) - np.arange(shape[-2])[:, None]


@implements("numpy.tril")
def tril(m: Any, k: Any = 0) -> Any:
    return np.where(_offsets(np.shape(m)) <= k, m, False)


@implements("numpy.triu")
def triu(m: Any, k: Any = 0) -> Any:
    return np.where(_offsets(np.shape(m)) >= k, m, False)


def _writable_diagonal(square: Any) -> Any:
    return np.einsum("ii->i", square)


@implements("numpy.diag")
def diag(v: Any, k: Any = 0) -> Any:
    v = np.asarray(v)
    if v.ndim == 2:
        return np.diagonal(v[:, k:] if k >= 0 else v[-k:])
    result = np.zeros((len(v) + abs(k), len(v) + abs(k)), dtype=v.dtype)
    _writable_diagonal(result[: len(v), k:] if k >= 0 else result[-k:, : len(v)])[:] = v
    return result


@implements("numpy.diag_indices_from")
def diag_indices_from(arr: Any) -> Any:
    rows, columns = arr.shape
    if rows != columns:
        raise ValueError
    return np.arange(rows), np.arange(rows)


@implements("numpy.tril_indices_from")
def tril_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = arr.shape
    return np.tril_indices(rows, k, columns)


@implements("numpy.triu_indices_from")
def triu_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = arr.shape
    return np.triu_indices(rows, k, columns)


@implements("numpy.fill_diagonal")
def fill_diagonal(a: Any, val: Any) -> None:
    size = min(a.shape)
    _writable_diagonal(a[:size, :size])[:] = val


@implements("ufunc.at")
def at(ufunc: Any, a: Any, indices: Any, b: Any) -> None:
    values = np.broadcast_to(b, (len(indices), *a.shape[1:]))
    if np.asarray(indices).dtype.kind == "b" or isinstance(indices, tuple):
        raise IndexError
    for position, value in zip(np.asarray(indices), values.copy(), strict=True):
        a[position] = ufunc(a[position], value)


@implements("numpy.bincount")
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    if np.min(x) < 0 or (weights is not None and len(weights) != len(x)):
        raise ValueError
    totals = np.zeros(max(np.max(x) + 1, minlength), dtype=int if weights is None else float)
    np.add.at(totals, x, 1 if weights is None else weights)
    return totals


def _first_best(values: Any, best: Any) -> Any:
    for position, value in enumerate(values):
        if value == best or value != value:
            return np.int64(position)
    raise ValueError


def _position_of(extreme: Any, a: Any, axis: Any) -> Any:
    if axis is None:
        return _first_best(np.reshape(a, -1), extreme(a))
    return apply_along_axis(lambda line: _first_best(line, extreme(line)), axis, a)


@implements("numpy.argmax", "ndarray.argmax")
def argmax(a: Any, axis: Any = None) -> Any:
    return _position_of(np.max, a, axis)


@implements("numpy.argmin", "ndarray.argmin")
def argmin(a: Any, axis: Any = None) -> Any:
    return _position_of(np.min, a, axis)


@implements("numpy.flatnonzero")
def flatnonzero(a: Any) -> Any:
    return np.nonzero(np.reshape(a, -1))[0]


def _order(a: Any) -> Any:
    """Shell sort. The order of ties is arbitrary."""
    values = np.asarray(a)
    (count,) = values.shape
    if np.any(values != values):
        raise ValueError
    order = np.arange(count)
    gap = count
    while gap > 1:
        gap = gap // 3 + 1
        for start in range(gap, count):
            moving, place = order[start], start
            while place >= gap and values[order[place - gap]] > values[moving]:
                order[place] = order[place - gap]
                place -= gap
            order[place] = moving
    return order


@implements("numpy.sort")
def sort(a: Any, axis: Any = -1) -> Any:
    return apply_along_axis(lambda line: line[_order(line)], axis, a)


@implements("ndarray.sort")
def sort_in_place(a: Any) -> None:
    a[:] = sort(a)


@implements("numpy.argsort", "ndarray.argsort")
def argsort(a: Any) -> Any:
    order = _order(a)
    if np.any(np.asarray(a)[order][1:] == np.asarray(a)[order][:-1]):
        raise ValueError  # NumPy has its own order for ties.
    return order


def _insertion_point(a: Any, value: Any, side: Any) -> Any:
    if value != value or side not in ("left", "right"):
        raise ValueError
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) >> 1
        if a[middle] < value or (side == "right" and a[middle] == value):
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


@implements("numpy.searchsorted", "ndarray.searchsorted")
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    edges = np.asarray(a)
    if not np.all(edges[1:] >= edges[:-1]):
        raise ValueError  # The answer would depend on how NumPy searches.
    if np.ndim(v) == 0:
        return _insertion_point(edges, np.asarray(v), side)
    values = np.reshape(v, -1)
    result = np.empty(len(values), dtype=int)
    for position, value in enumerate(values):
        result[position] = _insertion_point(edges, value, side)
    return result.reshape(np.shape(v))


@implements("numpy.digitize")
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    return searchsorted(bins, x, "left" if right else "right")
