"""Arrays as formulas for one element, so that a chain of operations becomes a single loop."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import dtypes, known, numbers, sizes
from mhkernels.compiler.frontend.memory import (
    ElementOrder,
    Elements,
    Memory,
    Storage,
    limit_size,
    longest_axis,
    new_elements,
    note_copy,
)
from mhkernels.compiler.frontend.sizes import Size, Sizes
from mhkernels.compiler.frontend.state import Unsupported, builder, translation
from mhkernels.compiler.frontend.values import Known, Number, Symbolic, kind_of
from mhkernels.compiler.ir.builder import ZERO
from mhkernels.compiler.ir.nodes import Buffer

# Arrays of up to this many elements live in registers, and are handled without a loop.
TINY = 4
# The most operations in one formula. Each shifted use of a formula repeats it, which compounds.
MAX_FUSED = 64

Element = Callable[[Sizes], Any]


@dataclass(frozen=True, eq=False)
class Array(Symbolic):
    """A view: `locate` turns an index of this array into one of its storage."""

    storage: Storage
    shape: Sizes
    locate: Callable[[Sizes], Sizes] = tuple
    origin: tuple["Array", Any] | None = None  # The array and key that gave this view.
    contiguous: bool = False  # Whether NumPy's is sure to lie in C order, without gaps.
    writable: bool = True
    noun = "an array"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.storage.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def get(self, index: Sizes) -> Number:
        return self.storage.get(self.locate(index))

    def set(self, index: Sizes, value: Any) -> None:
        if not self.writable:
            raise Unsupported("writing to a read-only array")
        self.storage.set(self.locate(index), value)

    def view(
        self, shape: Sequence[Size], locate: Callable[[Sizes], Sequence[Size]], run: bool = False
    ) -> "Array":
        """`run` says that it takes elements that follow one another in C order."""
        return Array(
            self.storage,
            tuple(shape),
            lambda index: self.locate(tuple(locate(index))),
            contiguous=run and self.contiguous,
            writable=self.writable,
        )


class Formula(Storage):
    """Elements that are computed where they are used. A `cheap` one reads nothing that changes."""

    def __init__(
        self, dtype: np.dtype[Any], element: Element, operands: Sequence[Array], cheap: bool
    ) -> None:
        super().__init__(dtype)
        self.site = translation().array_site()
        self.sources = frozenset().union(*(operand.storage.sources for operand in operands))
        self.operations = 1 + sum(operand.storage.operations for operand in operands)
        self._element = element
        self._cheap = cheap
        self._sweep = 0

    @property
    def must_be_stored(self) -> bool:
        return ("stored", self.site) in translation().facts

    def expect_reuse(self) -> None:
        if not self._cheap:
            translation().learn(("stored", self.site))

    def get(self, index: Sizes) -> Number:
        state = translation()
        self.last_read = state.tick()
        sweep = state.sweep or self.last_read
        outdated = any(source.last_write > self.born for source in self.sources)
        if outdated or self._sweep not in (0, sweep) or state.in_loop_since(self.born):
            self.expect_reuse()
        self._sweep = sweep
        if self.must_be_stored:
            return numbers.cast(False, self.dtype)  # This translation is about to be thrown away.
        elements = state.elements if state.sweep else {}
        if (self, index) not in elements:
            elements[self, index] = numbers.cast(self._element(index), self.dtype)
        result: Number = elements[self, index]
        return result

    def set(self, index: Sizes, value: Any) -> None:
        translation().learn(("stored", self.site))


def is_tiny(shape: Sizes) -> bool:
    count = sizes.constant_count(shape)
    return count is not None and count <= TINY


def formula(
    shape: Sequence[Size],
    dtype: np.dtype[Any],
    element: Element,
    operands: Sequence[Array] = (),
    cheap: bool = False,
) -> Any:
    """A new array, or a number if it has no axes. `element` must neither fail nor branch."""
    if not shape:
        return numbers.cast(element(()), dtype)
    if len(shape) > 1 or not operands:
        limit_size(tuple(shape))
    storage = Formula(dtype, element, operands, cheap)
    if storage.must_be_stored or is_tiny(tuple(shape)) or storage.operations > MAX_FUSED:
        return laid_out(computed(shape, dtype, element), cheap)
    return laid_out(Array(storage, tuple(shape)), cheap)


def laid_out(array: Any, c_order: bool = True) -> Any:
    """A new array, noting whether NumPy is sure to lay it out in C order. A vector always is."""
    if not isinstance(array, Array):
        return array
    return replace(array, contiguous=c_order or _is_vector(array))


def _is_vector(array: Array) -> bool:
    return sum(size != 1 for size in array.shape) <= 1


def computed(shape: Sequence[Size], dtype: np.dtype[Any], element: Element) -> Any:
    """The same as `formula`, computed here and now."""
    if not shape:
        return numbers.cast(element(()), dtype)
    memory = allocate(tuple(shape), dtype)
    sweep(shape, lambda index: memory.initialise(index, element(index)))
    return laid_out(Array(memory, tuple(shape)), False)


def allocate(shape: Sizes, dtype: np.dtype[Any], inner_axis: int | None = None) -> Memory:
    layout = ElementOrder(shape, inner_axis)
    extent = layout.extent()
    elements = new_elements(dtype, sizes.constant_count(extent))
    elements.reserve(extent)
    return Memory(elements, layout)


def empty(shape: Sequence[Size], dtype: np.dtype[Any], inner_axis: int | None = None) -> Array:
    return Array(allocate(tuple(shape), dtype, inner_axis), tuple(shape), contiguous=len(shape) < 2)


def snapshot(array: Array) -> Array:
    result: Array = computed(array.shape, array.dtype, array.get)
    return result


def converted(array: Array, dtype: np.dtype[Any] | None = None) -> Any:
    """A new array with the same values. Only a cast from floats to integers can fail."""
    dtype = array.dtype if dtype is None else dtype
    if array.dtype.kind == "f" and dtype.kind in "iu":
        return laid_out(computed(array.shape, dtype, array.get), array.contiguous)
    return laid_out(formula(array.shape, dtype, array.get, [array]), array.contiguous)


def view_or_copy(array: Array, dtype: np.dtype[Any] | None = None) -> Any:
    """A copy, where NumPy may give a view. The function is refused if a write could tell."""
    copy = converted(array, dtype)
    if isinstance(copy, Array):
        copy.storage.may_be_view = True
        note_copy(array.storage, copy.storage)
        return replace(copy, writable=array.writable)
    return copy


def made_contiguous(array: Array) -> Array:
    result: Array = array if array.contiguous else laid_out(view_or_copy(array))
    return result


def certain_dtype(array: Array) -> np.dtype[Any]:
    """The dtype itself. If it has rivals, the point is handed back unless they can be ruled out."""
    if not dtypes.rivals(array.dtype):
        return array.dtype
    if array.dtype.kind != "f":
        raise Unsupported("this use of integers whose dtype depends on the path taken")
    if isinstance(array.storage, Memory):
        array = Array(array.storage, array.storage.layout.shape)
    proven = numbers.Variable(numbers.BOOL)
    proven.set(False)
    sweep(
        array.shape,
        lambda at: proven.set(numbers.either(proven.get(), numbers.is_fractional(array.get(at)))),
    )
    numbers.require(proven.get())
    return dtypes.plain(array.dtype)


def filled(shape: Sequence[Size], value: Number) -> Array:
    """One number seen as an array, which must not be written to."""
    return Array(Formula(value.dtype, lambda _: value, (), cheap=True), tuple(shape))


def from_data(data: Known) -> Array:
    """An ndarray of the recipe, as an input of the code."""
    key = data, data.site
    state = translation()
    if key not in state.memo:
        if type(data.value) is not np.ndarray:
            raise Unsupported(f"arithmetic on a {type(data.value).__name__}")
        dtype = numbers.checked_dtype(data.value.dtype)
        lengths = (known.hoist(lookups.length_along, data, a) for a in range(data.value.ndim))
        shape = tuple(map(sizes.as_size, lengths))
        layout = ElementOrder(shape)
        if data not in state.memo:
            finite = state.gradient and known.hoist(lookups.is_finite, data)
            word = known.as_input(data, layout.inner_axis, layout.padded)
            state.memo[data] = Elements(dtype, Buffer(kind_of(dtype), "data", word, finite))
        # The user's arrays may come in another layout next time.
        contiguous = data.is_literal and data.value.flags.c_contiguous
        state.memo[key] = Array(
            Memory(state.memo[data], layout, data), shape, contiguous=contiguous
        )
    array: Array = state.memo[key]
    return array


def sweep(shape: Sequence[Size], body: Callable[[Sizes], None], in_order: bool = False) -> None:
    """Run `body` for every index: along the longest axis innermost, unless `in_order` (C's)."""
    shape = tuple(shape)
    state = translation()
    outer_sweep, outer_elements = state.sweep, state.elements
    state.sweep, state.elements = (
        outer_sweep or state.tick(),
        dict(outer_elements),
    )
    try:
        if is_tiny(shape):
            for index in itertools.product(*(range(sizes.estimate(size)) for size in shape)):
                body(index)
            return
        axes = [axis for axis, size in enumerate(shape) if size != 1]
        if not in_order:
            axes.sort(key=lambda axis: axis == longest_axis(shape))
        _nest(shape, axes, (0,) * len(shape), body)
    finally:
        state.sweep, state.elements = outer_sweep, outer_elements


def _nest(shape: Sizes, axes: list[int], index: Sizes, body: Callable[[Sizes], None]) -> None:
    if not axes:
        body(index)
        return
    axis, *inner = axes
    state = translation()
    elements, state.elements = state.elements, dict(state.elements)
    with builder().loop(ZERO, numbers.node(shape[axis]), "rolled" if inner else "innermost") as at:
        _nest(shape, inner, replaced(index, axis, Number(at, numbers.INT, "python")), body)
    state.elements = elements


def replaced(index: Sizes, axis: int, *values: Size) -> Sizes:
    """The index or shape with one entry taken out, and `values` in its place."""
    return (*index[:axis], *values, *index[axis + 1 :])


def common_shape(shapes: Sequence[Sizes]) -> Sizes:
    """Broadcast shapes. A length that only turns out to be 1 at run time is left to Python."""
    result: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size != 1:
                result[axis] = size if result[axis] == 1 else sizes.same(result[axis], size)
    return tuple(result)


def broadcast(array: Array, shape: Sizes) -> Array:
    extra = len(shape) - array.ndim
    for size in array.shape[: max(-extra, 0)]:
        sizes.same(size, 1)
    own = [axis + extra if size != 1 else -1 for axis, size in enumerate(array.shape)]
    for size, axis in zip(array.shape, own, strict=True):
        if axis >= 0:
            sizes.same(size, shape[axis])
    if any(size != 1 and axis not in own for axis, size in enumerate(shape)):
        limit_size(shape)
        array.storage.expect_reuse()
    return array.view(shape, lambda index: [index[axis] if axis >= 0 else 0 for axis in own])


def elementwise(
    function: Callable[..., Any], dtype: np.dtype[Any], operands: Sequence[Any], eager: bool = False
) -> Any:
    """Apply a function of numbers across arrays and numbers. If it can fail, it must be `eager`."""
    shape = common_shape([(), *(each.shape for each in operands if isinstance(each, Array))])
    spread = [broadcast(each, shape) if isinstance(each, Array) else each for each in operands]

    def element(index: Sizes) -> Any:
        return function(*(each.get(index) if isinstance(each, Array) else each for each in spread))

    c_order = all(e.contiguous or _is_vector(e) for e in operands if isinstance(e, Array))
    if eager:
        return laid_out(computed(shape, dtype, element), c_order)
    read = [each for each in spread if isinstance(each, Array)]
    return laid_out(formula(shape, dtype, element, read), c_order)


def assign(
    target: Array, source: Array, combine: Callable[..., Any] | None = None, in_order: bool = False
) -> None:
    """target[...] = source, or combine(target, source), as if source were computed first."""
    if combine or source.dtype.kind == "f" or dtypes.narrow_rivals(target.dtype):
        certain_dtype(target)
    if target.storage in source.storage.sources:
        source = snapshot(source)
    spread = broadcast(source, target.shape)

    def write(index: Sizes) -> None:
        value = spread.get(index)
        target.set(index, combine(target.get(index), value) if combine else value)

    sweep(target.shape, write, in_order)


def copy_into(target: Array, source: Array) -> None:
    """Fill part of a new array from an array of the same shape."""
    sweep(target.shape, lambda index: target.set(index, source.get(index)))


def transposed(array: Array, axes: Sequence[int]) -> Array:
    places = [list(axes).index(axis) for axis in range(array.ndim)]
    shape, unmoved = [array.shape[axis] for axis in axes], places == sorted(places)
    return array.view(shape, lambda index: [index[place] for place in places], unmoved)


def normal_axis(axis: Any, ndim: int) -> int:
    number = int(known.constant(sizes.as_size(axis)))
    numbers.require(-ndim <= number < ndim)
    return number % ndim
