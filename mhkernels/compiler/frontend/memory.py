"""Where elements are kept. Each place in the code owns its memory and reuses it on every call."""

import functools
import math
from typing import Any

import numpy as np

from mhkernels.compiler.context import LANES
from mhkernels.compiler.frontend import numbers, sizes
from mhkernels.compiler.frontend.known import note_write
from mhkernels.compiler.frontend.sizes import Size, Sizes
from mhkernels.compiler.frontend.state import Unsupported, builder, translation
from mhkernels.compiler.frontend.values import Known, Number, kind_of
from mhkernels.compiler.ir.nodes import Buffer

STACK_ELEMENTS = 256
# An array whose size depends on the point and is beyond this is left to Python, which may have no
# memory for it. As a formula it would need none, and take hours instead.
MAX_ELEMENTS = 2.0**28


def limit_size(shape: Sizes) -> None:
    if not sizes.is_fixed(*shape):
        lengths = (sizes.larger(size, 1) for size in shape)  # Loops run even over empty rows.
        count = functools.reduce(numbers.multiply, lengths, numbers.as_number(1.0))
        numbers.require(numbers.compare("le", count, MAX_ELEMENTS))


class Elements:
    """A buffer of the IR, read and written as one dtype."""

    def __init__(self, dtype: np.dtype[Any], buffer: Buffer) -> None:
        self.dtype = dtype
        self.buffer = buffer

    def reserve(self, shape: Sizes) -> None:
        """Make room for an array of this shape, keeping what is there."""
        if self.buffer.home == "scratch":
            limit_size(shape)
            count = functools.reduce(numbers.multiply, shape)
            builder().reserve(self.buffer, numbers.node(count))

    def load(self, position: Size) -> Number:
        return Number(builder().load(self.buffer, numbers.node(position)), self.dtype)

    def store(self, position: Size, value: Any) -> None:
        stored = numbers.cast(value, self.dtype).node
        builder().store(self.buffer, numbers.node(position), stored)


def new_elements(dtype: np.dtype[Any], count: int | None) -> Elements:
    """Memory on the stack if `count` is small, and otherwise in the context, to be reserved."""
    if count is None or count > STACK_ELEMENTS:
        return Elements(dtype, builder().scratch(kind_of(dtype)))
    return Elements(dtype, Buffer(kind_of(dtype), "stack", max(count, 1)))


def longest_axis(shape: Sizes) -> int:
    """The axis that lies along memory, and that innermost loops run over. Ties go to the last."""
    return max(range(len(shape)), key=lambda axis: (sizes.estimate(shape[axis]), axis))


class ElementOrder:
    """The order of elements: the inner axis runs fastest, and the others are in C order."""

    def __init__(self, shape: Sizes, inner_axis: int | None = None) -> None:
        self.inner_axis = longest_axis(shape) if inner_axis is None else inner_axis
        length = shape[self.inner_axis]
        self.padded = len(shape) > 1 and not (isinstance(length, int) and length < LANES)
        self.shape = shape

    def _inner_last(self, values: Sizes) -> Sizes:
        axis = self.inner_axis
        return (*values[:axis], *values[axis + 1 :], values[axis])

    def extent(self) -> Sizes:
        *outer, length = self._inner_last(self.shape)
        if self.padded and isinstance(length, int):
            length = -(-length // LANES) * LANES
        elif self.padded:
            length = numbers.both(numbers.add(length, LANES - 1), -LANES)
        return (*outer, length)

    def position(self, index: Sizes) -> Size:
        return sizes.flat_position(self._inner_last(index), self.extent())


class Storage:
    """What an array and all its views share. Times are those of the translation, not the run."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.born = translation().tick()
        self.last_read = self.last_write = 0
        self.writes: list[tuple[int, ...]] = []  # When each one's loops began, and then itself.
        self.may_be_view = False  # Whether NumPy may have a view where this is a copy.
        self.operations = 0
        self.sources: frozenset[Storage] = frozenset([self])

    def get(self, index: Sizes) -> Number:
        raise NotImplementedError

    def set(self, index: Sizes, value: Any) -> None:
        raise NotImplementedError

    def mark_written(self) -> None:
        self.last_write = translation().tick()
        self.writes.append((*translation().loops, self.last_write))

    def expect_reuse(self) -> None:
        """Elements are about to be read many times each."""


class Memory(Storage):
    """Stored elements. `data` is the Known that they are a copy of, if any."""

    def __init__(self, elements: Elements, layout: ElementOrder, data: Known | None = None) -> None:
        super().__init__(elements.dtype)
        self.elements = elements
        self.layout = layout
        self.data = data

    def get(self, index: Sizes) -> Number:
        self.last_read = translation().tick()
        return self.elements.load(self.layout.position(index))

    def set(self, index: Sizes, value: Any) -> None:
        if self.data:
            note_write(self.data)
        self.mark_written()
        self.initialise(index, value)

    def initialise(self, index: Sizes, value: Any) -> None:
        self.elements.store(self.layout.position(index), value)


def note_copy(source: Storage, copy: Storage, ends: bool = False) -> None:
    """We copied an array where Python keeps a second reference to it.

    `ends` says that the source is sure to have no other use, whatever is translated later.
    """
    state = translation()
    since = next((start for start in state.loops if start > source.born), state.tick())
    earlier = state.copies.get((source, copy))
    if not ends or earlier is None:
        state.copies[source, copy] = math.inf if ends else since, state.place()


def check_copies() -> None:
    """Refuse the function if a write could tell a copy from a reference."""
    for (source, copy), (since, place) in translation().copies.items():
        data = source.data if isinstance(source, Memory) else None
        if not data and max(source.last_read, source.last_write) <= since:
            continue
        outdated = source.last_write > since and _may_be_read_after_a_write(copy, source)
        if outdated or any(each.last_write for each in _copies_of(source)):
            try:
                if data:
                    note_write(data)
                elif copy.may_be_view:
                    raise Unsupported("changing an array that may be a view or a copy")
                else:
                    raise Unsupported("changing an array that has another name on some paths")
            except Unsupported as error:
                error.place = place
                raise


def _may_be_read_after_a_write(copy: Storage, source: Storage) -> bool:
    if not copy.may_be_view or _copies_of(copy):
        return True
    return any(copy.born < time < copy.last_read for times in source.writes for time in times)


def _copies_of(source: Storage) -> set[Storage]:
    """Its copies, and theirs. A loop can make an array a copy of itself."""
    found: set[Storage] = set()
    while more := {b for a, b in translation().copies if a is source or a in found} - found:
        found |= more
    return found
