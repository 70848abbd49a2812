"""Where paths meet: after a branch, and at the top of a loop.

A plan says how to carry one variable across. Each path stores its value, and the code that follows
loads it. Two plans are equal when they hold the same types.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mhkernels.compiler.frontend import arrays, convert, dtypes, numbers, series, sizes
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.containers import Cursor, Iterator, can_grow
from mhkernels.compiler.frontend.growing import Growing
from mhkernels.compiler.frontend.memory import (
    ElementOrder,
    Memory,
    Storage,
    longest_axis,
    new_elements,
    note_copy,
)
from mhkernels.compiler.frontend.sizes import Size
from mhkernels.compiler.frontend.state import Fact, builder, translation
from mhkernels.compiler.frontend.values import (
    UNBOUND,
    Box,
    Conflict,
    Dict,
    Flavour,
    Known,
    Labelled,
    List,
    Maybe,
    Number,
    Record,
    Symbolic,
    identical,
    noun,
)
from mhkernels.compiler.ir.nodes import Block


class Path(NamedTuple):
    """A block that is still open, and what all variables hold at its end."""

    block: Block
    variables: dict[str, Any]
    stack: tuple[Any, ...]
    heap: dict[Any, Any]


class Store(NamedTuple):
    home: Any
    value: Any
    condition: Number | None = None

    def run(self) -> None:
        if self.condition is None or not isinstance(self.value, Array):
            self.home.set(self.value)
        else:
            with builder().when(self.condition.node):
                self.home.set(self.value)


class Held(NamedTuple):
    value: Any
    heap: dict[Any, Any]


@dataclass(eq=False)
class Same:
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and (
            identical(self.value, other.value) or type(self.value) is type(other.value) is Conflict
        )

    def stores(self, value: Any) -> Iterable[Store]:
        return ()

    def load(self) -> Any:
        return self.value


@dataclass
class NumberHome:
    dtype: np.dtype[Any]
    flavour: Flavour
    rivals: frozenset[np.dtype[Any]] = frozenset()  # Equal dtypes may differ in these.

    @cached_property
    def _variable(self) -> numbers.Variable:
        return numbers.Variable(self.dtype, self.flavour)

    def stores(self, value: Any) -> Iterable[Store]:
        yield Store(self._variable, value)

    def load(self) -> Any:
        return self._variable.get()


@dataclass
class ArrayHome:
    """`lengths` has None for those that differ between paths."""

    dtype: np.dtype[Any]
    lengths: tuple[Size | None, ...]
    inner_axis: int = field(compare=False)
    rivals: frozenset[np.dtype[Any]] = frozenset()
    contiguous: bool = False
    writable: bool = True
    loaded: Array | None = field(default=None, compare=False)

    @cached_property
    def _variables(self) -> list[numbers.Variable]:
        return [numbers.Variable(numbers.INT, "python") for _ in self.lengths]

    @cached_property
    def memory(self) -> Memory:
        layout = ElementOrder(self._shape(), self.inner_axis)
        return Memory(new_elements(self.dtype, sizes.constant_count(layout.extent())), layout)

    def _shape(self) -> sizes.Sizes:
        pairs = zip(self.lengths, self._variables, strict=True)
        return tuple(variable.get() if length is None else length for length, variable in pairs)

    def stores(self, value: Any) -> Iterable[Store]:
        yield Store(self, convert.as_array(value))

    def set(self, array: Array) -> None:
        if array is self.loaded:
            self.memory.last_read = translation().tick()
            return
        for variable, size in zip(self._variables, array.shape, strict=True):
            variable.set(size)
        target = Memory(self.memory.elements, ElementOrder(self._shape(), self.inner_axis))
        target.elements.reserve(target.layout.extent())
        arrays.sweep(array.shape, lambda index: target.initialise(index, array.get(index)))

    def load(self) -> Any:
        shape = self._shape()
        self.memory.born, self.memory.layout = (
            translation().tick(),
            ElementOrder(shape, self.inner_axis),
        )
        self.loaded = Array(self.memory, shape, contiguous=self.contiguous, writable=self.writable)
        return self.loaded


@dataclass
class MaybeHome:
    absent: Any
    present: NumberHome
    inner: "Carrier"

    def stores(self, value: Any) -> Iterable[Store]:
        if isinstance(value, Maybe):
            yield from self.present.stores(value.present)
            # On the paths where it is absent, its length and address mean nothing.
            for store in self.inner.stores(value.value):
                yield store._replace(condition=numbers.both(value.present, store.condition or True))
        else:
            yield from self.present.stores(value is not self.absent)
            if value is not self.absent:
                yield from self.inner.stores(value)

    def load(self) -> Any:
        return Maybe(self.present.load(), self.inner.load(), self.absent)


@dataclass
class MembersHome:
    """A tuple, dict or the like, carried member by member."""

    form: tuple[Any, ...]
    plans: list["Carrier"]

    def stores(self, value: Any) -> Iterable[Store]:
        if isinstance(value, Box):
            value.sealed = True  # It lives on as a copy, which would not see a change.
        _, members = _split(Held(value, translation().heap))
        for plan, member in zip(self.plans, members, strict=True):
            yield from plan.stores(member)

    def load(self) -> Any:
        members = tuple(plan.load() for plan in self.plans)
        kind, *details = self.form
        if kind is dict:
            return dict(zip(details, members, strict=True))
        if kind in (List, Dict):
            box = kind(*members)
            box.sealed = True
            return box
        if kind is Labelled:
            return Labelled(*members, *details)
        return members if kind is tuple else kind(*details, *members)


Carrier: TypeAlias = Same | NumberHome | ArrayHome | MaybeHome | MembersHome


def _split(held: Held) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """What must be the same on all paths, and the members that need not be."""
    value = held.value
    if type(value) is tuple:
        return (tuple, len(value)), value
    if type(value) is dict:
        return (dict, *value), tuple(value.values())
    if isinstance(value, List | Dict):
        return (type(value),), (held.heap[value],)
    if isinstance(value, Record):
        return (Record, value.kind, value.names), (value.members,)
    if isinstance(value, Cursor):
        return (Cursor, value.items), (value.position,)
    if isinstance(value, Growing):
        return (Growing, value.memory), (value.length,)
    if series.is_series(value):
        value = series.labelled(value)
        return (Labelled, value.index), (value.values,)
    return (), ()


def _plan(
    held_values: Sequence[Held], remedies: tuple[Fact, ...], partial: bool = False
) -> Carrier:
    """With `partial`, some paths have no such value, so a register from one of them is no use."""
    values = [held.value for held in held_values]
    first = values[0]
    everywhere = (
        not partial
        or isinstance(first, Known)
        or not isinstance(first, Symbolic | tuple | dict | Growing)
    )
    if everywhere and all(identical(first, value) for value in values):
        return Same(first)
    for value in values:
        if isinstance(value, Conflict):
            return Same(value)
    for absent in (UNBOUND, None):
        if any(v is absent or (isinstance(v, Maybe) and v.absent is absent) for v in values):
            rest = [
                Held(v.value if isinstance(v, Maybe) and v.absent is absent else v, heap)
                for v, heap in held_values
                if v is not absent
            ]
            return MaybeHome(
                absent, NumberHome(numbers.BOOL, "python"), _plan(rest, remedies, True)
            )
    if all(map(numbers.is_number, values)):
        dtype, flavour = numbers.common_type(values)
        return NumberHome(dtype, flavour, dtypes.rivals(dtype))
    if all(map(convert.is_array, values)):
        found = [convert.as_array(value) for value in values]
        if len({array.ndim for array in found}) == 1:
            return _array_home(found, partial)
    forms, members = zip(*map(_split, held_values), strict=True)
    if forms[0] and all(form == forms[0] for form in forms):
        columns = [
            [Held(member, held.heap) for member, held in zip(column, held_values, strict=True)]
            for column in zip(*members, strict=True)
        ]
        return MembersHome(forms[0], [_plan(column, remedies, partial) for column in columns])
    nouns = " or ".join(dict.fromkeys(noun(v.value if isinstance(v, Maybe) else v) for v in values))
    return Same(Conflict(f"{nouns} whose kind or size depends on the path taken", remedies))


def _array_home(found: list[Array], partial: bool) -> ArrayHome:
    lengths = tuple(
        sides[0] if len(set(sides)) == 1 and (sizes.is_fixed(sides[0]) or not partial) else None
        for sides in zip(*(array.shape for array in found), strict=True)
    )
    dtype = dtypes.one_of(array.dtype for array in found)
    return ArrayHome(
        dtype,
        lengths,
        longest_axis(found[0].shape),
        dtypes.rivals(dtype),
        contiguous=all(array.contiguous for array in found),
        writable=all(array.writable for array in found),
    )


class Join:
    """The plans for everything that is still needed.

    `unroll` holds the fact that would unroll the loop, if there is one and it could be; `peel`
    likewise. `short` says whether unrolling is the first thing to try.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        live: frozenset[str],
        unroll: tuple[Fact, ...] = (),
        peel: tuple[Fact, ...] = (),
        short: bool = False,
    ) -> None:
        self._names = sorted(live)
        self._boxes = [box for box in paths[0].heap if all(box in path.heap for path in paths)]
        self._depth = len(paths[0].stack)
        remedies = (*unroll, *peel) if short else (*peel, *unroll)
        owners = [None] * (len(self._names) + self._depth) + self._boxes
        self.plans = []
        for owner, values in zip(owners, zip(*map(self._values, paths), strict=True), strict=True):
            plan = _plan([Held(v, p.heap) for v, p in zip(values, paths, strict=True)], remedies)
            written_out = isinstance(owner, List) and set(map(type, values)) == {tuple}
            if owner and written_out and len(set(map(len, values))) > 1:
                numeric = all(can_grow(item) for content in values for item in content)
                grow: tuple[Fact, ...] = (("growing", owner.site),) if numeric else ()
                reason = "a list of more than numbers whose length varies"
                plan = Same(Conflict(reason, (*unroll, *grow) if short else (*grow, *unroll)))
            self.plans.append(plan)

    def _values(self, path: Path) -> list[Any]:
        variables = (path.variables.get(name, UNBOUND) for name in self._names)
        return [*variables, *path.stack, *(path.heap[box] for box in self._boxes)]

    def enter(self, path: Path, target: Block, began: int) -> None:
        """End the path by storing its values and jumping to the target.

        `began` is when the current call did: no caller holds an array that was made since.
        """
        builder().block, translation().heap = path.block, path.heap
        values = self._values(path)
        pairs = zip(self.plans, values, strict=True)
        stores = [store for plan, value in pairs for store in plan.stores(value)]
        copies = [store for store in stores if isinstance(store.value, Array)]
        homes = {store.home.memory for store in copies if store.value is not store.home.loaded}
        for store in [_staged(store, homes) for store in stores]:
            store.run()
        for store in copies:
            source = store.value.storage
            alone = sum(_references(value, source, set(self._boxes)) for value in values) == 1
            note_copy(source, store.home.memory, ends=alone and source.born > began)
            if not alone:
                source.last_read = translation().tick()  # It lives on under the other name.
        builder().jump(target)

    def leave(self, target: Block) -> Path:
        """The path that starts at the target."""
        state = translation()
        builder().block, state.heap = target, {}
        values = [plan.load() for plan in self.plans]
        named, boxed = len(self._names), len(self._names) + self._depth
        state.heap.update(zip(self._boxes, values[boxed:], strict=True))
        variables = dict(zip(self._names, values, strict=False))
        return Path(target, variables, tuple(values[named:boxed]), state.heap)


def _references(value: Any, storage: Storage, counted: set[Box]) -> int:
    """At least the number of ways from the value to the storage, but not through `counted`."""
    if isinstance(value, Array):
        return value.storage is storage
    if isinstance(value, Growing):
        return value.memory.rows is storage
    if isinstance(value, Known | Number):
        return 0
    if isinstance(value, Iterator):
        return value.born > storage.born
    if isinstance(value, Box):
        return (
            0
            if value in counted
            else _references(translation().heap[value], storage, counted | {value})
        )
    if isinstance(value, Symbolic):
        return _references(vars(value), storage, counted)
    members = value.values() if type(value) is dict else value if type(value) is tuple else ()
    return sum(_references(member, storage, counted) for member in members)


def _staged(store: Store, homes: set[Memory]) -> Store:
    """An array that is made from the old value of another must be computed before that changes."""
    if not isinstance(store.value, Array) or homes.isdisjoint(store.value.storage.sources):
        return store
    staging = ArrayHome(store.home.dtype, store.home.lengths, store.home.inner_axis)
    store._replace(home=staging).run()
    return store._replace(value=staging.load())


def agree(paths: Sequence[Path]) -> bool:
    """Whether the values that these paths return have one type."""
    plan = _plan([Held(path.stack[0], path.heap) for path in paths], ())
    return not (isinstance(plan, Same) and isinstance(plan.value, Conflict))


def merge(paths: Sequence[Path], live: frozenset[str], began: int) -> Path:
    if len(paths) == 1:
        return paths[0]
    join, target = Join(paths, live), builder().new_block()
    for path in paths:
        join.enter(path, target, began)
    return join.leave(target)
