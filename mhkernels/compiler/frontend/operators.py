"""Python's operators, on every kind of value."""

import operator
from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import (
    arrays,
    attributes,
    calls,
    containers,
    convert,
    indexing,
    numbers,
    reductions,
    series,
    sizes,
    ufuncs,
)
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.containers import Items, members_of
from mhkernels.compiler.frontend.known import (
    constant,
    constant_key,
    hoist,
    is_data,
    maker,
    note_write,
)
from mhkernels.compiler.frontend.state import Restart, Unsupported, translation
from mhkernels.compiler.frontend.values import (
    Box,
    Dict,
    Flat,
    Known,
    Labelled,
    List,
    Maybe,
    Member,
    Number,
    Record,
    Symbolic,
    Unordered,
    noun,
    settle,
    today,
)

# For each symbol, its name in `operator` and the name of its ufunc.
SYMBOLS = {
    "+": ("add", "add"),
    "-": ("sub", "subtract"),
    "*": ("mul", "multiply"),
    "/": ("truediv", "divide"),
    "//": ("floordiv", "floor_divide"),
    "%": ("mod", "remainder"),
    "**": ("pow", "power"),
    "@": ("matmul", "matmul"),
    "&": ("and_", "bitwise_and"),
    "|": ("or_", "bitwise_or"),
    "^": ("xor", "bitwise_xor"),
    "<<": ("lshift", "left_shift"),
    ">>": ("rshift", "right_shift"),
    "<": ("lt", "less"),
    "<=": ("le", "less_equal"),
    ">": ("gt", "greater"),
    ">=": ("ge", "greater_equal"),
    "==": ("eq", "equal"),
    "!=": ("ne", "not_equal"),
}
UNARY = {"neg": "negative", "pos": "positive", "invert": "invert", "abs": "absolute"}


def by_symbol(symbol: str, first: Any, second: Any) -> Any:
    if symbol == "[]":
        return get_item(first, second)
    if symbol in ("==", "!=") and isinstance(first, Member) and isinstance(second, str):
        return negate(is_in(first, (second,)), symbol == "!=")
    first, second = settle(first), settle(second)
    if symbol not in SYMBOLS:
        return _in_place(symbol.removesuffix("="), first, second)
    name, ufunc = SYMBOLS[symbol]
    if isinstance(first, Unordered) and ufunc in ufuncs.RELATIONS and numbers.is_number(second):
        return Unordered(by_symbol(symbol, first.values, second))
    if isinstance(first, tuple | List) and isinstance(second, tuple | List) and symbol == "+":
        return _joined(first, second)
    if is_data((first, second)) or all(isinstance(today(v), Enum) for v in (first, second)):
        return calls.hoist_fresh(getattr(operator, name), first, second)
    if symbol == "@" and type(today(first)).__module__.startswith("scipy.sparse"):
        return calls.call_method(first, "dot", (second,), {})
    if symbol == "**" and isinstance(today(second), int):
        second = constant(second) if is_data(second) and abs(today(second)) <= 4 else second
    if numbers.is_number(first) and numbers.is_number(second) and symbol != "@":
        return ufuncs.operate(ufunc, first, second)
    if series.has_labels([first, second]):
        return _on_series(symbol, first, second)
    if not convert.is_array(first) and not convert.is_array(second):
        return _on_sequences(symbol, first, second)
    if is_data((first, second), lists=True):
        return calls.hoist_fresh(getattr(operator, name), first, second)
    if symbol == "@":
        return reductions.matmul(convert.as_array(first), convert.as_array(second))
    if symbol == "**" and convert.is_half(second):
        return convert.square_root(first)
    return convert.apply_ufunc(getattr(np, ufunc), [first, second])


def _on_series(symbol: str, first: Any, second: Any) -> Any:
    if symbol == "@":
        return series.product(lambda *pair: by_symbol(symbol, *pair), first, second)
    # pandas makes NumPy's numbers Python's, which then adopt the dtype of the Series.
    operands = [
        numbers.as_pythons(each) if isinstance(today(each), Number | np.generic) else each
        for each in (first, second)
    ]
    result = series.elementwise(lambda *pair: by_symbol(symbol, *pair), operands)
    if symbol in ("/", "//", "**"):  # pandas refuses these between booleans.
        numbers.require(any(convert.as_array(each).dtype.kind != "b" for each in operands))
    if symbol in ("//", "%") and result.values.dtype.kind != "f":
        raise Unsupported("integer division of a Series")  # pandas has its own answer for zero.
    return result


def _joined(first: Any, second: Any) -> Any:
    if isinstance(today(first), tuple):
        numbers.require(isinstance(today(second), tuple))
        return (*members_of(first), *members_of(second))
    numbers.require(not isinstance(today(second), tuple))
    result = containers.new_list(())
    for part in (first, second):
        calls.call_method(result, "extend", (part,), {})
    return result


def _on_sequences(symbol: str, first: Any, second: Any) -> Any:
    if symbol == "+" and convert.is_sequence(first) and convert.is_sequence(second):
        return _joined(first, second)
    if symbol in ("==", "!=") and any(isinstance(v, str | None) for v in (first, second)):
        return symbol == "!="
    if symbol in ("==", "!=") and type(first) is type(second) is tuple:
        return negate(
            calls.call(calls.library("builtins.all_equal"), first, second), symbol == "!="
        )
    sequence, other = (first, second) if convert.is_sequence(first) else (second, first)
    if convert.is_sequence(sequence) and numbers.is_number(other):
        dtype, flavour = numbers.type_of(other)
        if symbol == "*" and dtype.kind in "iub":
            if isinstance(today(sequence), tuple):
                return members_of(sequence) * constant(other)
            return calls.call(calls.library("builtins.repeated"), sequence, other)
        if flavour == "numpy" and symbol != "*":
            return convert.apply_ufunc(getattr(np, SYMBOLS[symbol][1]), [first, second])
    raise Unsupported(f"`{symbol}` between {noun(first)} and {noun(second)}")


def _is_shared_array_of_no_axes(target: Any) -> bool:
    """We hold such an array as a number, which has no identity."""
    fixed = type(today(target)) is np.ndarray and not target.value.ndim
    state = translation()
    if not (fixed or any(target is each for each in state.no_axes)):
        return False
    held = [*state.heap.values(), *(frame.variables for frame in state.frames)]
    names = 0
    while held:
        names += (item := held.pop()) is target
        if isinstance(item, dict | tuple | list):
            held += item.values() if isinstance(item, dict) else item
    return names > 1 and state.frames[-1].is_users


def _in_place(symbol: str, target: Any, other: Any) -> Any:
    if isinstance(target, Labelled):
        result = by_symbol(symbol, target, other)
        if not isinstance(result, Labelled) or result.values.dtype != target.values.dtype:
            raise Unsupported(f"`{symbol}=` that changes the dtype of a Series")
        arrays.assign(target.values, result.values)
        return target
    if isinstance(target, List) and symbol == "+":
        calls.call_method(target, "extend", (other,), {})
        return target
    if type(today(target)) is np.ndarray and not target.value.ndim and maker(target) is None:
        note_write(target)
    if _is_shared_array_of_no_axes(target):
        raise Unsupported(f"`{symbol}=` on an array of no axes that has another name")
    if isinstance(target, Known) and not numbers.is_number(target):
        if not isinstance(target.value, tuple):
            note_write(target)
            raise Restart
    elif isinstance(target, Box) or (isinstance(target, Array) and symbol == "@"):
        raise Unsupported(f"`{symbol}=` on {noun(target)}")
    if not isinstance(target, Array):
        return by_symbol(symbol, target, other)
    ufunc = getattr(np, SYMBOLS[symbol][1])
    (_, operand), resolved = convert.prepare_ufunc(ufunc, [target, other])
    numbers.require(np.can_cast(resolved[-1], target.dtype, "same_kind"))
    source = convert.as_array(operand)
    numbers.require(source.ndim <= target.ndim)

    def combine(old: Number, new: Number) -> Number:
        if symbol == "**" and convert.is_half(operand):
            return numbers.compute("sqrt", old)
        literal = isinstance(operand, int | float)  # As an exponent, it has its own code.
        return ufuncs.apply(ufunc.__name__, resolved, old, operand if literal else new)

    arrays.assign(target, source, combine)
    return target


def unary(name: str, value: Any) -> Any:
    value = settle(value)
    if is_data(value):
        return calls.hoist_fresh(getattr(operator, name), value)
    if isinstance(value, Number):
        return ufuncs.operate(UNARY[name], value)
    if isinstance(value, Labelled):
        return series.elementwise(lambda values: unary(name, values), [value])
    if not isinstance(value, Array):
        raise Unsupported(f"{UNARY[name]} of {noun(value)}")
    return convert.apply_ufunc(getattr(np, UNARY[name]), [value])


def truth(value: Any) -> Any:
    """bool(value): a constant, or a Number."""
    if isinstance(value, Maybe) and not isinstance(value.value, Number):
        value = settle(value)
    elif isinstance(value, Maybe):
        return _python_bool(numbers.select(value.present, truth(value.value), False))
    value = settle(value)
    if isinstance(value, Array):
        sizes.same(sizes.product(value.shape), 1)
        value = value.get((0,) * value.ndim)
    if isinstance(value, Number):
        return _python_bool(value)
    if isinstance(value, List | Items):
        return truth(sizes.holds("gt", containers.items_of(value).length, 0))
    if isinstance(value, Dict):
        return bool(value.content)
    if isinstance(value, Known):
        return hoist(bool, value)
    if isinstance(value, Labelled):
        translation().dead_end()
    if isinstance(value, Box):
        raise Unsupported(f"the truth of {noun(value)}")
    return bool(value)


def _python_bool(number: Number) -> Number:
    return numbers.cast(number, numbers.BOOL, "python")


def negate(condition: Any, really: Any = True) -> Any:
    """`not condition`, for a constant or a Number; or the condition as it is, unless `really`."""
    if isinstance(condition, Number):
        return _python_bool(numbers.negation(condition)) if really else condition
    return bool(condition) != bool(really)


def is_(first: Any, second: Any) -> Any:
    if first is None or second is None:
        other = second if first is None else first
        if isinstance(other, Maybe):
            return negate(other.present)
        return settle(other) is None
    first, second = settle(first), settle(second)
    if any(isinstance(value, Number) or convert.is_array(value) for value in (first, second)):
        raise Unsupported("`is` on a number or an array")
    if all(
        isinstance(value, Known) or not isinstance(value, Symbolic) for value in (first, second)
    ):
        return hoist(operator.is_, first, second)
    return first is second


def is_in(item: Any, container: Any) -> Any:
    if isinstance(item, Member) and type(container) in (tuple, frozenset) and is_data(container):
        place = containers.place_among(item, constant(tuple(sorted(container, key=repr))))
        return _python_bool(numbers.compare("ge", place, 0))
    item, container = settle(item), settle(container)
    if isinstance(container, Dict):
        return constant_key(item) in container.content
    if is_data((item, container), lists=True):
        return hoist(operator.contains, container, item)
    if series.has_labels([container]):
        raise Unsupported("`in` on a pandas object")
    if convert.is_array(container):
        return truth(calls.call(np.any, by_symbol("==", container, item)))
    members = tuple(container) if isinstance(container, frozenset) else container
    return calls.call(calls.library("builtins.contains"), members, item)


def get_item(owner: Any, key: Any) -> Any:
    if isinstance(owner, Member):
        return containers.part_of(owner, lookups.each_item, key)
    if isinstance(key, Member | Number) and isinstance(today(owner), Dict | Mapping):
        entries = containers.entries_of(owner)
        place = containers.place_among(key, tuple(entries))
        numbers.require(numbers.compare("ge", place, 0))
        return containers.tuple_item(tuple(entries.values()), place)
    owner, key = settle(owner), settle(key)
    if isinstance(owner, Array):
        return indexing.get(owner, key)
    if isinstance(owner, Flat):
        return arrays.converted(convert.as_array(indexing.get(owner.values, key)))
    if isinstance(owner, Dict):
        numbers.require(constant_key(key) in owner.content)
        return owner.content[constant_key(key)]
    if owner is np.r_ or owner is np.c_:
        if not is_data(key, lists=True):
            name = "numpy.r_" if owner is np.r_ else "numpy.c_"
            return calls.call(calls.library(name), key if isinstance(key, tuple) else (key,))
    elif isinstance(owner, tuple | List | Record | Items):
        return _sequence_item(owner, key)
    if method := attributes.users_method(owner, "__getitem__"):
        return calls.call(method, key)
    if is_data((owner, key), lists=True) or (isinstance(today(owner), Mapping) and is_data(key)):
        return calls.hoist_fresh(operator.getitem, owner, key)
    if isinstance(owner, attributes.ByPosition):
        return owner.get(key)
    if series.is_series(owner):
        return series.get_item(series.labelled(owner), key)
    if convert.is_array(owner):
        return indexing.get(convert.as_array(owner), key)
    if convert.is_sequence(owner):
        return _sequence_item(owner, key)
    raise Unsupported(f"indexing {noun(owner)}")


def _sequence_item(owner: Any, key: Any) -> Any:
    items = containers.items_of(owner)
    if not isinstance(key, slice):
        position = sizes.position_in(key, items.length)
        if isinstance(owner, tuple):
            return containers.tuple_item(owner, position)
        return items.at(position)
    start, count, step = indexing.slice_extent(key, items.length)
    positions = containers.range_items(start, sizes.add(start, sizes.multiply(count, step)), step)
    part = Items(count, lambda position: items.at(positions.at(position)), items.varied, held=items)
    if isinstance(owner, Items):
        return part
    return members_of(part) if isinstance(today(owner), tuple | Record) else calls.call(list, part)


def set_item(owner: Any, key: Any, value: Any) -> None:
    owner, key = settle(owner), settle(key)
    if isinstance(owner, Array):
        indexing.put(owner, key, value)
    elif isinstance(owner, Flat):
        indexing.put(owner.values, key, value)
    elif isinstance(owner, Dict):
        owner.replace({**owner.content, constant_key(key): value})
    elif isinstance(owner, List) and not isinstance(key, slice):
        containers.set_list_item(owner, key, value)
    elif isinstance(owner, List) and isinstance(owner.content, tuple):
        members = list(owner.content)
        members[slice(*constant((key.start, key.stop, key.step)))] = members_of(value)
        owner.replace(tuple(members))
    elif isinstance(owner, Known):
        note_write(owner)
        raise Restart
    else:
        raise Unsupported(f"assigning into {noun(owner)} in this way")
