"""NumPy's indexing. Every index is checked before an element is read."""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import arrays, convert, numbers, sizes
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.containers import members_of
from mhkernels.compiler.frontend.known import constant, hoist, is_data
from mhkernels.compiler.frontend.memory import note_copy
from mhkernels.compiler.frontend.sizes import Size, Sizes
from mhkernels.compiler.frontend.state import Unsupported
from mhkernels.compiler.frontend.values import Known, identical, settle, today


class Positions(NamedTuple):
    """An array of indices into one axis. Those of a mask say how long that axis has to be."""

    indices: Any
    length: Size | None = None


def get(array: Array, key: Any) -> Any:
    view, gathers = _select(array, key)
    if not gathers:
        return convert.as_result(replace(view, origin=(array, key)))
    array.storage.expect_reuse()
    return arrays.formula(view.shape, view.dtype, view.get, [array, *gathers])


def put(array: Array, key: Any, value: Any) -> None:
    if isinstance(value, Array) and identical(value.origin, (array, key)):
        return  # The second half of `array[key] += ...`, which has worked in place.
    view, gathers = _select(array, key)
    source = convert.as_items(value, view.dtype)
    numbers.require(view.ndim > 0 or source.ndim == 0)
    # Where an index repeats, the last value wins.
    arrays.assign(view, source, in_order=bool(gathers))


def _parts(key: Any, ndim: int) -> list[Any]:
    """The key as a list of None, slices, integers and `Positions` that covers every axis."""
    parts: list[Any] = []
    for given in members_of(key) if isinstance(today(key), tuple) else (key,):
        part = settle(given)
        if isinstance(today(part), slice) and isinstance(part, Known):
            part = slice(*(hoist(getattr, part, name) for name in ("start", "stop", "step")))
        if numbers.is_number(part) and numbers.type_of(part)[0].kind == "b":
            raise Unsupported("a truth value as an index")
        if part is None or part is Ellipsis or isinstance(part, slice) or numbers.is_number(part):
            parts.append(part)
        else:
            parts += _positions(part)
    missing = ndim - sum(part is not None and part is not Ellipsis for part in parts)
    ellipses = [place for place, part in enumerate(parts) if part is Ellipsis] or [len(parts)]
    numbers.require(missing >= 0 and len(ellipses) == 1)
    # The Ellipsis itself stays, since it separates index arrays even when it covers no axis.
    return [*parts[: ellipses[0]], *[slice(None)] * missing, *parts[ellipses[0] :]]


def _positions(part: Any) -> list[Positions]:
    if not is_data(part):
        part = convert.as_array(part)
        if part.dtype.kind == "b":
            return list(map(Positions, nonzero(part), part.shape))
        return [Positions(part)]
    part = hoist(np.asarray, part)
    if part.value.ndim == 0:
        raise Unsupported("an index that is no integer, slice or array")
    if part.value.dtype.kind != "b":
        return [Positions(part)]
    lengths = map(sizes.as_size, members_of(hoist(np.shape, part)))
    return list(map(Positions, members_of(hoist(np.nonzero, part)), lengths))


def nonzero(array: Array) -> tuple[Array, ...]:
    numbers.require(array.ndim > 0)
    outputs = [arrays.empty([sizes.product(array.shape)], numbers.INT) for _ in array.shape]
    count = numbers.Variable(numbers.INT, "python")
    count.set(0)

    def visit(index: Sizes) -> None:
        found = count.get()
        for output, coordinate in zip(outputs, index, strict=True):
            output.set((found,), coordinate)
        count.set(numbers.add(found, numbers.widen(array.get(index), "b")))

    arrays.sweep(array.shape, visit, in_order=True)
    total = count.get()
    return tuple(output.view([total], tuple) for output in outputs)


def _checked(positions: Positions, length: Size) -> Array:
    indices = positions.indices
    if positions.length is not None:
        sizes.same(positions.length, length)
        return convert.as_array(indices)
    if today(indices).dtype.kind not in "iu":
        raise Unsupported("an array of indices that are not integers")
    if isinstance(indices, Known) and sizes.is_fixed(length):
        return convert.as_array(hoist(lookups.wrap_positions, indices, length))
    given = convert.as_array(indices)
    result: Array = arrays.computed(
        given.shape, numbers.INT, lambda index: sizes.position_in(given.get(index), length)
    )
    return result


def slice_extent(part: slice, length: Size) -> tuple[Size, Size, int]:
    """The start, count and step of what the slice takes."""
    step = 1 if part.step is None else int(constant(sizes.as_size(part.step)))
    numbers.require(step != 0)
    ends = [None if end is None else sizes.as_size(end) for end in (part.start, part.stop)]
    if step == 1 and ends == [None, None]:
        return 0, length, 1
    if sizes.is_fixed(length, *(end for end in ends if end is not None)):
        extent = hoist(lookups.slice_extent, slice(ends[0], ends[1], step), length)
        start, count = map(sizes.as_size, members_of(extent, 2))
        return start, count, step
    low, high = (0, length) if step > 0 else (-1, sizes.subtract(length, 1))

    def clamp(end: Size | None, default: Size) -> Size:
        if end is None:
            return default
        wrapped = numbers.select(sizes.holds("lt", end, 0), numbers.add(end, length), end)
        return sizes.smaller(sizes.larger(wrapped, low), high)

    start = clamp(ends[0], low if step > 0 else high)
    return start, sizes.steps_between(start, clamp(ends[1], high if step > 0 else low), step), step


def _select(array: Array, key: Any) -> tuple[Array, list[Array]]:
    """A view of what the key selects, and the arrays of positions that it goes through."""
    parts = _parts(key, array.ndim)
    shape: list[Size] = []
    picks: list[Any] = []  # For each axis: a position, an array of them, or a slice of the view.
    advanced: list[tuple[int, int]] = []  # Places of integers and arrays, in the key and the view.
    for place, part in enumerate(parts):
        if part is None:
            shape.append(1)
        elif isinstance(part, slice):
            start, count, step = slice_extent(part, array.shape[len(picks)])
            picks.append((len(shape), start, step))
            shape.append(count)
        elif part is not Ellipsis:
            check = _checked if isinstance(part, Positions) else sizes.position_in
            picks.append(check(part, array.shape[len(picks)]))
            advanced.append((place, len(shape)))
    gathers = [pick for pick in picks if isinstance(pick, Array)]
    block = arrays.common_shape([(), *(gather.shape for gather in gathers)])
    together = bool(gathers) and advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    at = advanced[0][1] if together else 0
    picks = [arrays.broadcast(pick, block) if isinstance(pick, Array) else pick for pick in picks]

    def locate(index: Sizes) -> list[Size]:
        inside, rest = index[at : at + len(block)], (*index[:at], *index[at + len(block) :])
        return [
            pick.get(inside)
            if isinstance(pick, Array)
            else sizes.affine(pick[1], pick[2], rest[pick[0]])
            if isinstance(pick, tuple)
            else pick
            for pick in picks
        ]

    return array.view([*shape[:at], *block, *shape[at:]], locate, _is_run(parts)), gathers


def _is_run(parts: list[Any]) -> bool:
    """Whether the key is integers, then a slice without a step, and then whole axes."""
    taking = (part for part in parts if part is not None and part is not Ellipsis)
    first, *rest = [*itertools.dropwhile(numbers.is_number, taking), slice(None)]
    whole = all(identical(part, slice(None)) for part in rest)
    return whole and isinstance(first, slice) and first.step is None


def reshaped(array: Array, shape: Sizes) -> Any:
    """The same elements in C order, under a shape of the same size."""
    old = [axis for axis, size in enumerate(array.shape) if size != 1]
    new = [axis for axis, size in enumerate(shape) if size != 1]
    same_axes = [array.shape[axis] for axis in old] == [shape[axis] for axis in new]
    if len(old) > 1 and not same_axes:
        return reshaped(_flat_copy(array), shape)

    def locate(index: Sizes) -> list[Size]:
        moved = [index[axis] for axis in new] if same_axes else [sizes.flat_position(index, shape)]
        coordinates = dict(zip(old, moved, strict=False))
        return [coordinates.get(axis, 0) for axis in range(array.ndim)]

    return convert.as_result(array.view(shape, locate, run=True))


def _flat_copy(array: Array) -> Array:
    """Whether NumPy would give a view or a copy depends on a layout that is not ours."""
    shape = (sizes.product(array.shape),)
    memory = arrays.allocate(shape, array.dtype)
    arrays.sweep(
        array.shape,
        lambda index: memory.initialise(
            (sizes.flat_position(index, array.shape),), array.get(index)
        ),
    )
    memory.may_be_view = True
    note_copy(array.storage, memory)
    return Array(memory, shape, contiguous=True, writable=array.writable)
