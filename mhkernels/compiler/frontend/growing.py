"""Lists whose length only the running code knows. They hold numbers, or arrays of one shape."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mhkernels.compiler.frontend import arrays, dtypes, numbers, sizes
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.memory import Storage, new_elements
from mhkernels.compiler.frontend.sizes import Size, Sizes
from mhkernels.compiler.frontend.state import Fact, NotConstant, Restart, Site, builder, translation
from mhkernels.compiler.frontend.values import Number

ITEM_DTYPES = [
    np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "f4", "f8")
]


class ItemStorage(Storage):
    """Items one after another. `form` is what they were: a "tuple", a "list" or "numeric"."""

    def __init__(self, first: Array, form: str, dtype: np.dtype[Any]) -> None:
        super().__init__(dtype)
        self.form = form
        self.elements = new_elements(self.dtype, None)
        self.lengths = [
            size if sizes.is_fixed(size) else numbers.Variable(numbers.INT, "python")
            for size in first.shape
        ]

    def item_shape(self) -> Sizes:
        return tuple(n.get() if isinstance(n, numbers.Variable) else n for n in self.lengths)

    def _position(self, index: Sizes) -> Size:
        return sizes.flat_position(index, (1, *self.item_shape()))

    def get(self, index: Sizes) -> Number:
        self.last_read = translation().tick()
        return self.elements.load(self._position(index))

    def set(self, index: Sizes, value: object) -> None:
        self.mark_written()
        self.elements.store(self._position(index), value)

    def place(self, position: Size, item: Array) -> None:
        """Put an item after the last."""
        for length, size in zip(self.lengths, item.shape, strict=True):
            if isinstance(length, numbers.Variable):
                with builder().when(numbers.compare("eq", position, 0).node):
                    length.set(size)
        shape = tuple(map(sizes.same, self.item_shape(), item.shape))
        self.elements.reserve((numbers.add(position, 1), *shape))
        arrays.sweep(
            shape,
            lambda index: self.elements.store(self._position((position, *index)), item.get(index)),
        )


class ListMemory:
    """The memory of one list. The first item to be added decides what it holds."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.born = translation().tick()
        self.rows: ItemStorage | None = None

    def rows_for(self, item: Array, form: str) -> ItemStorage:
        if self.rows is None:
            learnt = [each for each in ITEM_DTYPES if self._holds(each) in translation().facts]
            self.rows = ItemStorage(item, form, dtypes.one_of([item.dtype, *learnt]))
            self.rows.born = self.born
        if form != self.rows.form or item.ndim != len(self.rows.lengths):
            raise NotConstant("a list of varying length with items of different kinds")
        wider = dtypes.one_of([self.rows.dtype, item.dtype])
        if dtypes.possible(wider) != dtypes.possible(self.rows.dtype):
            for each in dtypes.possible(wider):
                translation().learn(self._holds(each))
            raise Restart
        return self.rows

    def _holds(self, dtype: np.dtype[Any]) -> Fact:
        return "holds", (*self.site, dtype.name)


@dataclass(frozen=True, eq=False)
class Growing:
    memory: ListMemory
    length: Size

    def array(self) -> Array:
        rows = self.memory.rows
        if rows is None:
            return arrays.empty((0,), numbers.FLOAT)
        if rows.lengths:
            # Made into an array, an empty list would have lost the axes of its items.
            numbers.require(sizes.holds("gt", self.length, 0))
        return Array(rows, (self.length, *rows.item_shape()))
