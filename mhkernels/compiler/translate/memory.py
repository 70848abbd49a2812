"""Where elements are kept. Each place in the code owns its memory and reuses it on every call."""

import functools
import math
from typing import Any

import numpy as np

from mhkernels.compiler.recipe import LANES
from mhkernels.compiler.translate import numbers, sizes
from mhkernels.compiler.translate.known import note_write
from mhkernels.compiler.translate.sizes import Size, Sizes
from mhkernels.compiler.translate.state import Unsupported, now
from mhkernels.compiler.translate.values import Known, Number, kind_of

ELEMENT = {"f": "double", "i": "i64", "b": "i8"}
STACK_ELEMENTS = 256
# An array whose size depends on the point and is beyond this is left to Python, which may have no
# memory for it. As a formula it would need none, and take hours instead.
MAX_ELEMENTS = 2.0**28


def limit_size(shape: Sizes) -> None:
    if not sizes.is_fixed(*shape):
        lengths = (sizes.larger(size, 1) for size in shape)  # Loops run even over empty rows.
        count = functools.reduce(numbers.multiply, lengths, numbers.as_number(1.0))
        numbers.require(numbers.compare("le", count, MAX_ELEMENTS))


class Buffer:
    """A run of elements at a given address."""

    def __init__(self, dtype: np.dtype[Any], address: str) -> None:
        self.dtype = dtype
        self._address = address
        self._element = ELEMENT[kind_of(dtype)]
        self._tag = now.code.new_tag()

    def address(self) -> str:
        return self._address

    def reserve(self, shape: Sizes) -> None:
        """Make room for an array of this shape, keeping what is there."""

    def _place(self, position: Size) -> str:
        offset = numbers.as_number(position).name
        return now.code.emit(
            f"getelementptr inbounds {self._element}, ptr {self.address()}, i64 {offset}"
        )

    def load(self, position: Size) -> Number:
        name = now.code.emit(f"load {self._element}, ptr {self._place(position)}, {self._tag}")
        if self.dtype.kind == "b":
            name = now.code.emit(f"icmp ne i8 {name}, 0")
        return Number(name, self.dtype)

    def store(self, position: Size, value: Any) -> None:
        name = numbers.cast(value, self.dtype).name
        if self.dtype.kind == "b":
            name = now.code.emit(f"zext i1 {name} to i8")
        now.code.do(f"store {self._element} {name}, ptr {self._place(position)}, {self._tag}")


class Scratch(Buffer):
    """Heap memory that belongs to the context, and grows when it must."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        word = now.code.new_scratch()
        super().__init__(dtype, now.code.word(word))
        self._size_word = now.code.word(word + 1)
        self._word_tag = now.code.new_tag()

    def address(self) -> str:
        return now.code.emit(f"load ptr, ptr {self._address}, {self._word_tag}")

    def reserve(self, shape: Sizes) -> None:
        code = now.code
        limit_size(shape)
        needed = functools.reduce(numbers.multiply, shape, numbers.as_number(8))
        held = code.emit(f"load i64, ptr {self._size_word}, {self._word_tag}")
        with code.when(code.emit(f"icmp uge i64 {needed.name}, {held}")):
            code.require(code.emit(f"call i1 @grow(ptr {self._address}, i64 {needed.name})"))


def new_buffer(dtype: np.dtype[Any], count: int | None) -> Buffer:
    if count is None or count > STACK_ELEMENTS:
        return Scratch(dtype)
    return Buffer(dtype, now.code.allocate(ELEMENT[kind_of(dtype)], max(count, 1)))


def longest_axis(shape: Sizes) -> int:
    """The axis that lies along memory, and that innermost loops run over. Ties go to the last."""
    return max(range(len(shape)), key=lambda axis: (sizes.estimate(shape[axis]), axis))


class Layout:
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
        self.born = now.tick()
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
        self.last_write = now.tick()
        self.writes.append((*now.loops, self.last_write))

    def expect_reuse(self) -> None:
        """Elements are about to be read many times each."""


class Memory(Storage):
    """Stored elements. `data` is the Known that they are a copy of, if any."""

    def __init__(self, buffer: Buffer, layout: Layout, data: Known | None = None) -> None:
        super().__init__(buffer.dtype)
        self.buffer = buffer
        self.layout = layout
        self.data = data

    def get(self, index: Sizes) -> Number:
        self.last_read = now.tick()
        return self.buffer.load(self.layout.position(index))

    def set(self, index: Sizes, value: Any) -> None:
        if self.data:
            note_write(self.data)
        self.mark_written()
        self.initialise(index, value)

    def initialise(self, index: Sizes, value: Any) -> None:
        self.buffer.store(self.layout.position(index), value)


def note_copy(source: Storage, copy: Storage, ends: bool = False) -> None:
    """We copied an array where Python keeps a second reference to it.

    `ends` says that the source is sure to have no other use, whatever is translated later.
    """
    since = next((start for start in now.loops if start > source.born), now.tick())
    earlier = now.copies.get((source, copy))
    if not ends or earlier is None:
        now.copies[source, copy] = math.inf if ends else since, now.place()


def check_copies() -> None:
    """Refuse the function if a write could tell a copy from a reference."""
    for (source, copy), (since, place) in now.copies.items():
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
    while more := {b for a, b in now.copies if a is source or a in found} - found:
        found |= more
    return found
