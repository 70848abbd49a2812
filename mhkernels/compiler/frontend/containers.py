"""Tuples, lists and dicts, and everything else that a `for` loop can run over."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import convert, dtypes, numbers, sizes
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.growing import Growing, ListMemory
from mhkernels.compiler.frontend.known import constant, hoist
from mhkernels.compiler.frontend.memory import note_copy
from mhkernels.compiler.frontend.sizes import Size
from mhkernels.compiler.frontend.state import NotConstant, Restart, Unsupported, translation
from mhkernels.compiler.frontend.values import (
    Dict,
    Flat,
    Known,
    Labelled,
    List,
    Member,
    Number,
    Record,
    Symbolic,
    noun,
    settle,
    today,
)

# The most items that are written out one by one.
MAX_WRITTEN_OUT = 256
# Up to this many, that is done by choice: positions are then constant, and more is done only once.
SHORT = 16


@dataclass(frozen=True, eq=False)
class Items(Symbolic):
    """A sequence. `at` takes a position that is in range: a constant one, if `varied`."""

    length: Size
    at: Callable[[Size], Any]
    varied: bool = False
    # They were all computed in advance, so they may not be mixed with other work.
    eager: bool = False
    owner: List | None = None  # A list that holds just these, and that nothing else refers to.
    held: Any = ()  # The arrays, or what may hold arrays, that `at` reads.
    noun = "a range or an iterator"


@dataclass(eq=False)
class Iterator(Symbolic):
    """Items that can be run over only once."""

    start: Callable[[], Items]
    born: int = field(default_factory=lambda: translation().tick())
    used: bool = False
    noun = "an iterator"


@dataclass(frozen=True, eq=False)
class Cursor(Symbolic):
    """The state of a `for` loop. `has_next` is given where the translator knows it already."""

    items: Items
    position: Size = 0
    has_next: bool | None = None


def items_of(value: Any) -> Items:
    value = settle(value)
    if isinstance(value, Items):
        return value
    if isinstance(value, Cursor):
        return value.items
    if isinstance(value, Iterator):
        if value.used or translation().in_loop_since(value.born):
            raise Unsupported("running over an iterator more than once")
        value.used = True
        return value.start()
    if isinstance(value, tuple | str):
        return Items(
            len(value), lambda position: value[constant(position)], varied=True, held=value
        )
    if isinstance(value, Record):
        return items_of(value.members)
    if isinstance(value, List):
        return _list_items(value)
    if isinstance(value, Dict):
        return items_of(tuple(value.content))
    if isinstance(today(value), range):
        return range_items(*(hoist(getattr, value, name) for name in ("start", "stop", "step")))
    if isinstance(today(value), tuple | list):
        return _data_items(value)
    if isinstance(today(value), Mapping | set | frozenset) or convert.is_pandas(value, "GroupBy"):
        return items_of(hoist(tuple, value))
    if convert.is_pandas(value, "Series", "Index") or _holds_objects(value):
        return items_of(hoist(list, value))
    if isinstance(value, Labelled):
        values = convert.as_array(value)
        return Items(
            values.shape[0], lambda position: _either(convert.row(values, position)), held=values
        )
    if isinstance(value, Flat):
        return items_of(value.values)
    if isinstance(value, Array):
        return Items(value.shape[0], lambda position: convert.row(value, position), held=value)
    if convert.is_array(value):
        return Items(sizes.as_size(hoist(len, value)), lambda position: _data_row(value, position))
    raise Unsupported(f"a loop over {noun(value)}")


def _holds_objects(value: Any) -> bool:
    return isinstance(value, Known) and convert.is_array(value) and value.value.dtype.kind in "OUSV"


def _data_row(data: Known, position: Size) -> Any:
    if sizes.is_fixed(position):
        return hoist(operator.getitem, data, position)
    return convert.row(convert.as_array(data), position)


def range_items(start: Any, stop: Any, step: Any) -> Items:
    first, stride = sizes.as_size(start), int(constant(sizes.as_size(step)))
    numbers.require(stride != 0)

    def at(position: Size) -> Size:
        if sizes.is_fixed(first, position):
            return sizes.add(first, sizes.multiply(position, stride))
        return sizes.affine(first, stride, position)

    return Items(sizes.steps_between(first, sizes.as_size(stop), stride), at)


def _either(number: Any) -> Number:
    """A number from a container that may hold Python's numbers."""
    dtype = dtypes.one_of([number.dtype, numbers.WIDEST[number.kind]])
    return Number(number.node, dtype, "either")


def _data_items(data: Known) -> Items:
    """A list or tuple of the user's."""
    length = sizes.as_size(hoist(len, data))
    varied = hoist(lookups.numbers_in, data) is None and bool(sizes.holds("le", length, SHORT))
    return Items(length, lambda position: _data_item(data, position), varied)


def _data_item(data: Known, position: Size) -> Any:
    if not isinstance(position, Number):
        return hoist(operator.getitem, data, position)
    if table := hoist(lookups.numbers_in, data):
        number = _data_row(table, position)
        held = hoist(lookups.integer_codes, data)
        return _either(replace(number, dtype=dtypes.with_rivals(number.dtype, map(np.dtype, held))))
    if pieces := hoist(lookups.vectors_in, data):
        joined, starts = map(convert.as_array, members_of(pieces, 2))
        start, stop = starts.get((position,)), starts.get((sizes.add(position, 1),))
        return convert.section(joined, 0, start, sizes.subtract(stop, start))
    return Member(data, position)


def part_of(member: Member, look_up: Callable[..., Any], key: Any) -> Any:
    """An item or an attribute of the member."""
    parts = hoist(look_up, member.data, constant(key))
    return _data_item(parts, member.position) if parts else settle(member)


def place_among(item: Member | Number, keys: tuple[Any, ...]) -> Number:
    """Which of the keys the item equals, or -1."""
    if isinstance(item, Member):
        places = hoist(lookups.each_position, item.data, keys) or settle(item)
        return convert.as_array(places).get((item.position,))
    place = numbers.as_number(-1)
    for candidate, key in enumerate(keys):
        if numbers.is_number(key):
            place = numbers.select(numbers.compare("eq", item, key), candidate, place)
    return place


def _list_items(box: List) -> Items:
    length = list_length(box)

    def at(position: Size) -> Any:
        if list_length(box) != length:
            raise Unsupported("changing the length of a list while running over it")
        return _list_item(box, position)

    return Items(length, at, varied=isinstance(box.content, tuple), held=box)


def list_length(box: List) -> Size:
    return len(box.content) if isinstance(box.content, tuple) else box.content.length


def _list_item(box: List, position: Size) -> Any:
    if isinstance(box.content, tuple):
        return tuple_item(box.content, position)
    item = convert.row(box.content.array(), position)
    form = box.content.memory.rows.form if box.content.memory.rows else "numeric"
    if form == "numeric":
        return item if isinstance(item, Array) else _either(item)
    if form == "tuple" and isinstance(item, Array) and item.ndim == 1:
        return tuple(map(_either, members_of(item)))
    if form == "list" and isinstance(item, Array) and item.ndim == 1:
        return Items(item.shape[0], lambda column: _either(item.get((column,))))
    raise NotConstant("an item of a list of lists whose length varies")


def tuple_item(members: tuple[Any, ...], position: Size) -> Any:
    if sizes.is_fixed(position):
        return members[constant(position)]
    if not members or not all(map(numbers.is_number, members)):
        raise NotConstant("a varying position in a sequence that holds more than numbers")
    number = convert.as_array(members).get((position,))
    return Number(number.node, *numbers.common_type(list(members)))


def members_of(value: Any, count: int | None = None) -> tuple[Any, ...]:
    """Every item, one by one. `count` is how many there have to be."""
    if type(value) is tuple and count in (None, len(value)):
        return value
    if isinstance(value, Member) and (length := hoist(lookups.common_length, value.data)):
        places = range(constant(length))
        return members_of(tuple(part_of(value, lookups.each_item, at) for at in places), count)
    items = items_of(value)
    if count is not None:
        sizes.same(items.length, count)
    else:
        count = written_out_length(items)
    return tuple(items.at(position) for position in range(count))


def written_out_length(items: Items) -> int:
    if not sizes.is_fixed(items.length):
        raise NotConstant("taking the items of a sequence whose length varies, one by one,")
    if sizes.estimate(items.length) > MAX_WRITTEN_OUT:
        raise Unsupported(f"taking more than {MAX_WRITTEN_OUT} such items one by one")
    return int(constant(items.length))


def entries_of(value: Any) -> dict[Any, Any]:
    """Every key of a mapping, with its value."""
    value = settle(value)
    if isinstance(value, Dict):
        return dict(value.content)
    if not isinstance(today(value), Mapping):
        raise Unsupported(f"{noun(value)} used as a dict")
    return {key: hoist(operator.getitem, value, key) for key in constant(hoist(tuple, value))}


def new_list(members: tuple[Any, ...]) -> List:
    box = List(())
    if ("growing", box.site) in translation().facts:
        box.replace(Growing(ListMemory(box.site), 0))
    for member in members:
        append(box, member)
    return box


def can_grow(value: Any) -> bool:
    """Whether the value could be an item of a list whose length varies."""
    if isinstance(value, List):
        content = translation().heap.get(value, ())
        return isinstance(content, Growing) or can_grow(content)
    if isinstance(value, tuple):
        return all(map(numbers.is_number, value))
    return numbers.is_number(value) or convert.is_array(value)


def append(box: List, value: Any) -> None:
    content = box.content
    if isinstance(content, tuple):
        box.replace((*content, value))
        return
    value = settle(value)
    if not can_grow(value):
        raise NotConstant(f"{noun(value)} in a list whose length varies")
    form = "list" if isinstance(value, List) else "tuple" if type(value) is tuple else "numeric"
    item = convert.as_array(value)
    if form == "numeric" and not sizes.is_fixed(*item.shape):
        raise NotConstant("a long list of arrays whose lengths may differ")
    rows = content.memory.rows_for(item, form)
    rows.place(content.length, item)
    if convert.is_array(value):
        note_copy(item.storage, rows)
    if isinstance(value, List):
        value.sealed = True
    box.replace(replace(content, length=sizes.affine(content.length, 1, 1)))


def set_list_item(box: List, key: Any, value: Any) -> None:
    content = box.content
    position = sizes.position_in(key, list_length(box))
    if isinstance(content, tuple):
        if not sizes.is_fixed(position):
            if can_grow(content) and translation().learn(("growing", box.site)):
                raise Restart
            raise NotConstant("assigning to a varying position of this list")
        at = constant(position)
        box.replace((*content[:at], value, *content[at + 1 :]))
    elif numbers.is_number(settle(value)):
        box.replace(content)
        content.memory.rows_for(convert.as_array(value), "numeric").set((position,), value)
    else:
        raise NotConstant(f"assigning {noun(value)} into a list whose length varies")
