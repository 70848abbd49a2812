"""Builtins that make or run over sequences, and the methods of lists and dicts."""

import functools
import itertools
import operator
from typing import Any

import numpy as np

from mhkernels.compiler.frontend import (
    arrays,
    attributes,
    calls,
    containers,
    convert,
    numbers,
    operators,
    sizes,
)
from mhkernels.compiler.frontend.containers import (
    SHORT,
    Items,
    Iterator,
    entries_of,
    items_of,
    members_of,
)
from mhkernels.compiler.frontend.known import constant, constant_key, hoist
from mhkernels.compiler.frontend.registry import RULES, rule
from mhkernels.compiler.frontend.state import NotConstant, Unsupported, translation
from mhkernels.compiler.frontend.values import Dict, Known, List, Number, Primitive


def _once(items: Items) -> Iterator:
    return Iterator(lambda: items)


def _derived(sources: list[Items], length: sizes.Size, at: Any, *held: Any) -> Iterator:
    varied, eager = any(each.varied for each in sources), any(each.eager for each in sources)
    return _once(Items(length, at, varied, eager, held=(*sources, *held)))


@rule("builtins.len")
def _len(value: Any) -> Any:
    if method := attributes.users_method(value, "__len__"):
        return calls.call(method)
    if isinstance(value, Iterator | Number):
        translation().dead_end()
    return hoist(len, value) if isinstance(value, Known) else items_of(value).length


@rule("builtins.range", "numba.prange")
def _range(*bounds: Any) -> Items:
    numbers.require(1 <= len(bounds) <= 3)
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return containers.range_items(start, stop, step)


@rule("builtins.enumerate")
def _enumerate(iterable: Any, start: Any = 0) -> Iterator:
    items, first = items_of(iterable), sizes.as_size(start)
    return _derived([items], items.length, lambda i: (sizes.add(i, first), items.at(i)))


@rule("builtins.zip")
def _zip(*iterables: Any, strict: Any = False) -> Iterator:
    sources = list(map(items_of, iterables or [()]))
    combine = sizes.same if constant(strict) else _shorter
    length = functools.reduce(combine, (each.length for each in sources))
    return _derived(sources, length, lambda i: tuple(each.at(i) for each in sources))


def _shorter(first: sizes.Size, second: sizes.Size) -> sizes.Size:
    return first if first == second else sizes.smaller(first, second)


@rule("builtins.reversed")
def _reversed(sequence: Any) -> Iterator:
    items = items_of(sequence)
    last = sizes.subtract(items.length, 1)
    return _derived([items], items.length, lambda i: items.at(sizes.subtract(last, i)))


@rule("builtins.map")
def _map(function: Any, *iterables: Any) -> Iterator:
    rows = items_of(_zip(*iterables))
    return _derived([rows], rows.length, lambda i: calls.call(function, *rows.at(i)), function)


def _written_out(function: Any, *iterables: Any, **options: Any) -> Iterator:
    settings = {name: constant(value) for name, value in options.items()}
    return _once(items_of(tuple(function(*map(members_of, iterables), **settings))))


@rule("itertools.product")
def _product(*iterables: Any, repeat: Any = 1) -> Iterator:
    sources = list(map(items_of, iterables)) * constant(sizes.as_size(repeat))

    def at(position: sizes.Size) -> tuple[Any, ...]:
        members = []
        for each in reversed(sources):
            rest = sizes.divide(position, each.length)
            members.append(each.at(sizes.subtract(position, sizes.multiply(rest, each.length))))
            position = rest
        return tuple(reversed(members))

    return _derived(sources, sizes.product(each.length for each in sources), at)


@rule("numpy.ndindex")
def _ndindex(*shape: Any) -> Iterator:
    lengths = members_of(shape[0]) if len(shape) == 1 and not numbers.is_number(*shape) else shape
    return _product(*map(_range, lengths))


RULES["itertools.chain"] = functools.partial(_written_out, itertools.chain)


@rule("itertools.combinations")
def _combinations(iterable: Any, r: Any) -> Iterator:
    count = constant(sizes.as_size(r))
    numbers.require(count >= 0)
    return _written_out(itertools.combinations, iterable, r=count)


@rule("builtins.list", "list.copy")
def listed(iterable: Any = ()) -> Any:
    items = items_of(iterable)
    if items.owner:
        return items.owner
    if items.varied or (isinstance(items.length, int) and items.length <= SHORT):
        return containers.new_list(members_of(items))
    return calls.call(calls.library("builtins.collect"), items)


@rule("ndarray.tolist", "series.tolist", "series.to_list")
def _tolist(array: Any) -> Any:
    values = convert.as_array(array)
    if values.ndim != 1:
        raise Unsupported("`.tolist` of anything but a vector")
    return listed(_map(Primitive(numbers.as_pythons), values))


@rule("builtins.tuple")
def _tuple(iterable: Any = ()) -> tuple[Any, ...]:
    return members_of(iterable)


@rule("builtins.dict", "dict.copy")
def _dict(source: Any = (), /, **named: Any) -> Dict:
    if convert.is_sequence(source) or isinstance(source, Iterator | Items):
        pairs = (members_of(pair, 2) for pair in members_of(source))
        return Dict({constant_key(key): value for key, value in pairs} | named)
    return Dict(entries_of(source) | named)


def _as_numbers(iterable: Any) -> tuple[Any, Any]:
    """The items as one array, if that is how they are held; and something to loop over if not."""
    if convert.is_array(iterable):
        return convert.as_array(iterable), iterable
    items = items_of(iterable)
    held = items.owner or iterable
    if convert.is_long_list(held):
        rows = held.content.memory.rows
        if rows and rows.form == "numeric":
            return held.content.array(), items
    return None, items


@rule("builtins.sum")
def _sum(iterable: Any, /, start: Any = 0) -> Any:
    array, items = _as_numbers(iterable)
    from_zero = type(start) is int and start == 0
    if from_zero and convert.is_array(iterable) and numbers.is_narrow_integer(array.dtype):
        # The total wraps around. With no items it would be Python's 0, which does not.
        numbers.require(sizes.holds("gt", array.shape[0], 0))
        return calls.call(np.sum, array, axis=0, dtype=arrays.certain_dtype(array))
    if array is None or array.dtype not in (np.float64, np.bool_):
        return calls.call(calls.library("builtins.total"), items, start)
    total = calls.call(np.sum, array, axis=0)
    if isinstance(total, Number) and not convert.is_array(iterable):
        total = Number(total.node, total.dtype, "either")
    return total if from_zero else operators.by_symbol("+", start, total)


@rule("builtins.sorted")
def _sorted(iterable: Any, /, *, reverse: Any = False) -> Any:
    ordered = calls.call(calls.library("builtins.ordered"), listed(iterable))
    return listed(_reversed(ordered) if constant(reverse) else ordered)


@rule("list.append")
def _append(box: List, value: Any) -> None:
    containers.append(box, value)


@rule("list.extend")
def _extend(box: List, iterable: Any) -> None:
    items = items_of(iterable)
    if items.varied or (isinstance(items.length, int) and items.length <= SHORT):
        for member in members_of(items):
            containers.append(box, member)
    else:
        calls.call(calls.library("builtins.append_each"), box, items)


RULES["dict.keys"] = lambda owner: items_of(tuple(entries_of(owner)))
RULES["dict.values"] = lambda owner: items_of(tuple(entries_of(owner).values()))
RULES["dict.items"] = lambda owner: items_of(tuple(entries_of(owner).items()))


@rule("dict.get")
def _get(owner: Any, key: Any, default: Any = None) -> Any:
    if isinstance(owner, Dict):
        return owner.content.get(constant_key(key), default)
    present = hoist(operator.contains, owner, constant_key(key))
    return operators.get_item(owner, key) if present else default


@rule("dict.update")
def _update(box: Dict, source: Any = (), /, **named: Any) -> None:
    box.replace(box.content | _dict(source, **named).content)


@rule("dict.pop")
def _pop(box: Dict, key: Any, *default: Any) -> Any:
    content = dict(box.content)
    numbers.require(constant_key(key) in content or bool(default))
    value = content.pop(constant_key(key), *default)
    box.replace(content)
    return value


@rule("dict.setdefault")
def _setdefault(box: Dict, key: Any, default: Any = None) -> Any:
    box.replace(box.content | {constant_key(key): box.content.get(constant_key(key), default)})
    return box.content[constant_key(key)]


def _edit_list(method: str, box: List, *args: Any) -> Any:
    if not isinstance(box.content, tuple):
        raise NotConstant(f"`.{method}` of a list whose length varies")
    members = list(box.content)
    try:
        result = getattr(members, method)(*map(constant, args[:1]), *args[1:])
    except (IndexError, TypeError):
        translation().dead_end()
    box.replace(tuple(members))
    return result


RULES |= {
    f"list.{name}": functools.partial(_edit_list, name) for name in ("pop", "insert", "reverse")
}
