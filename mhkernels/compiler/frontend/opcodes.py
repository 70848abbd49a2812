"""What each instruction does to a frame. A handler returns True if it ended the block."""

import builtins
import operator
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import attributes, calls, containers, joins, operators, sizes
from mhkernels.compiler.frontend.bytecode import Instruction
from mhkernels.compiler.frontend.containers import Cursor, entries_of, members_of
from mhkernels.compiler.frontend.joins import Path
from mhkernels.compiler.frontend.known import constant, constant_key, hoist, look_up
from mhkernels.compiler.frontend.state import Unsupported, builder, translation
from mhkernels.compiler.frontend.values import (
    NULL,
    UNBOUND,
    Captured,
    Cell,
    Closure,
    Dict,
    Known,
    Marker,
    Maybe,
    Primitive,
    settle,
)

if TYPE_CHECKING:
    from mhkernels.compiler.frontend.flow import Frame

Handler = Callable[["Frame", Instruction], bool | None]
HANDLERS: dict[str, Handler] = {}
CONSTRUCTS = {
    "STORE_GLOBAL": "assigning to a global variable",
    "BUILD_SET": "a set",
    "LOAD_BUILD_CLASS": "a class statement",
    "GET_YIELD_FROM_ITER": "`yield from`",
}
# What MAKE_FUNCTION and SET_FUNCTION_ATTRIBUTE take, by flag. The others are annotations.
FUNCTION_PARTS = {8: "cells", 4: None, 2: "keyword_defaults", 1: "defaults"}


def execute(frame: "Frame", instruction: Instruction) -> bool | None:
    if instruction.name not in HANDLERS:
        raise Unsupported(CONSTRUCTS.get(instruction.name, f"this syntax ({instruction.name})"))
    return HANDLERS[instruction.name](frame, instruction)


def handles(*names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


def _take(frame: "Frame", count: int) -> tuple[Any, ...]:
    return tuple(frame.stack.pop() for _ in range(count))[::-1]


def _computes(name: str, count: int | None, function: Callable[..., Any]) -> None:
    """The instruction replaces `count` values, or as many as its argument says, with one."""

    @handles(name)
    def handler(frame: "Frame", instruction: Instruction) -> None:
        values = _take(frame, instruction.number if count is None else count)
        frame.stack.append(function(instruction, *values))


def _text(value: Any, specification: Any = "") -> Any:
    return hoist(format, constant(value), specification)


def _intrinsic(instruction: Instruction, value: Any) -> Any:
    if instruction.value == "INTRINSIC_LIST_TO_TUPLE":
        return members_of(value)
    if instruction.value == "INTRINSIC_UNARY_POSITIVE":
        return operators.unary("pos", value)
    raise Unsupported(f"this syntax ({instruction.value})")


_computes("LOAD_CONST", 0, lambda each: each.value)
_computes("PUSH_NULL", 0, lambda _: NULL)
_computes("RETURN_GENERATOR", 0, lambda _: None)
# Only compared, to pick a shortcut for `all(generator)` and its like, which we pass up.
_computes("LOAD_COMMON_CONSTANT", 0, lambda _: Marker())
_computes("LOAD_ATTR", 1, lambda each, owner: attributes.get(owner, each.value))
_computes(
    "LOAD_SUPER_ATTR", 3, lambda each, _, *pair: attributes.get(attributes.Super(*pair), each.value)
)
_computes("UNARY_NEGATIVE", 1, lambda _, value: operators.unary("neg", value))
_computes("UNARY_POSITIVE", 1, lambda _, value: operators.unary("pos", value))
_computes("UNARY_INVERT", 1, lambda _, value: operators.unary("invert", value))
_computes("UNARY_NOT", 1, lambda _, value: operators.negate(operators.truth(value)))
_computes("TO_BOOL", 1, lambda _, value: operators.truth(value))
_computes("BINARY_OP", 2, lambda each, *pair: operators.by_symbol(each.value, *pair))
_computes("COMPARE_OP", 2, lambda each, *pair: operators.by_symbol(each.value, *pair))
_computes("IS_OP", 2, lambda each, *pair: operators.negate(operators.is_(*pair), each.number))
_computes(
    "CONTAINS_OP", 2, lambda each, *pair: operators.negate(operators.is_in(*pair), each.number)
)
_computes("BINARY_SUBSCR", 2, lambda _, *pair: operators.get_item(*pair))
_computes("BINARY_SLICE", 3, lambda _, owner, *ends: operators.get_item(owner, slice(*ends)))
_computes("BUILD_SLICE", None, lambda _, *parts: slice(*parts))
_computes("BUILD_TUPLE", None, lambda _, *members: members)
_computes("BUILD_LIST", None, lambda _, *members: containers.new_list(members))
_computes("BUILD_STRING", None, lambda _, *pieces: "".join(pieces))
_computes("FORMAT_SIMPLE", 1, lambda _, value: _text(value))
_computes("FORMAT_WITH_SPEC", 2, lambda _, *pair: _text(*pair))
_computes("LIST_TO_TUPLE", 1, lambda _, value: members_of(value))
_computes("CALL_INTRINSIC_1", 1, _intrinsic)
_computes("GET_ITER", 1, lambda _, value: Cursor(containers.items_of(value)))


@handles("FORMAT_VALUE")
def _format_value(frame: "Frame", instruction: Instruction) -> None:
    if instruction.number & 3:
        raise Unsupported("a conversion in an f-string")
    frame.stack.append(_text(*_take(frame, 2 if instruction.number & 4 else 1)))


@handles("POP_TOP")
def _pop_top(frame: "Frame", _: Instruction) -> None:
    frame.stack.pop()


@handles("COPY")
def _copy(frame: "Frame", instruction: Instruction) -> None:
    frame.stack.append(frame.stack[-instruction.number])


@handles("SWAP")
def _swap(frame: "Frame", instruction: Instruction) -> None:
    stack, depth = frame.stack, -instruction.number
    stack[-1], stack[depth] = stack[depth], stack[-1]


def _bound(value: Any) -> Any:
    if value is UNBOUND:
        translation().dead_end()
    if isinstance(value, Maybe) and value.absent is UNBOUND:
        builder().guard(value.present.node)
        return value.value
    return value


@handles("LOAD_FAST")
def _load_fast(frame: "Frame", instruction: Instruction) -> None:
    frame.stack.append(_bound(frame.variables.get(instruction.value, UNBOUND)))


@handles("LOAD_FAST_AND_CLEAR")
def _load_and_clear(frame: "Frame", instruction: Instruction) -> None:
    frame.stack.append(frame.variables.pop(instruction.value, UNBOUND))


@handles("STORE_FAST")
def _store_fast(frame: "Frame", instruction: Instruction) -> None:
    frame.variables[instruction.value] = frame.stack.pop()


@handles("DELETE_FAST")
def _delete_fast(frame: "Frame", instruction: Instruction) -> None:
    frame.variables.pop(instruction.value, None)


@handles("MAKE_CELL")
def _make_cell(frame: "Frame", instruction: Instruction) -> None:
    frame.variables[instruction.value] = Cell(frame.variables.get(instruction.value, UNBOUND))


def cell_content(cell: Any) -> Any:
    if isinstance(cell, Captured):
        return hoist(lookups.cell_value, cell.function, cell.position)
    return _bound(translation().heap[cell])


@handles("LOAD_DEREF")
def _load_cell(frame: "Frame", instruction: Instruction) -> None:
    frame.stack.append(cell_content(settle(frame.variables[instruction.value])))


@handles("STORE_DEREF")
def _store_cell(frame: "Frame", instruction: Instruction) -> None:
    cell = settle(frame.variables[instruction.value])
    if isinstance(cell, Captured):
        raise Unsupported(f"assigning to `{instruction.value}`, which outlives the call,")
    cell.replace(frame.stack.pop())


@handles("LOAD_GLOBAL")
def _load_global(frame: "Frame", instruction: Instruction) -> None:
    scope, name = frame.function.scope, instruction.value
    is_users = isinstance(scope, Known)
    fetch = hoist if is_users else operator.call
    frame.stack.append(fetch(lookups.global_value, scope, name))


@handles("IMPORT_NAME")
def _import_name(frame: "Frame", instruction: Instruction) -> None:
    level, names = _take(frame, 2)
    if level:
        raise Unsupported("a relative import inside the function")
    frame.stack.append(look_up(builtins.__import__, instruction.value, None, None, names))


@handles("IMPORT_FROM")
def _import_from(frame: "Frame", instruction: Instruction) -> None:
    frame.stack.append(attributes.get(frame.stack[-1], instruction.value))


@handles("STORE_ATTR")
def _store_attribute(frame: "Frame", instruction: Instruction) -> None:
    value, owner = _take(frame, 2)
    attributes.put(owner, instruction.value, value)


@handles("STORE_SUBSCR")
def _store_item(frame: "Frame", _: Instruction) -> None:
    value, owner, key = _take(frame, 3)
    operators.set_item(owner, key, value)


@handles("DELETE_SUBSCR")
def _delete_item(frame: "Frame", _: Instruction) -> None:
    owner, key = _take(frame, 2)
    calls.call_method(settle(owner), "pop", (key,), {})


@handles("STORE_SLICE")
def _store_slice(frame: "Frame", _: Instruction) -> None:
    value, owner, *ends = _take(frame, 4)
    operators.set_item(owner, slice(*ends), value)


@handles("BUILD_MAP")
def _build_map(frame: "Frame", instruction: Instruction) -> None:
    flat = _take(frame, 2 * instruction.number)
    frame.stack.append(Dict(dict(zip(constant_key(flat[::2]), flat[1::2], strict=True))))


@handles("BUILD_CONST_KEY_MAP")
def _build_keyed_map(frame: "Frame", instruction: Instruction) -> None:
    *values, keys = _take(frame, instruction.number + 1)
    frame.stack.append(Dict(dict(zip(keys, values, strict=True))))


@handles("MAP_ADD")
def _map_add(frame: "Frame", instruction: Instruction) -> None:
    key, value = _take(frame, 2)
    operators.set_item(frame.stack[-instruction.number], key, value)


@handles("DICT_UPDATE")
def _dict_update(frame: "Frame", instruction: Instruction) -> None:
    entries = entries_of(frame.stack.pop())
    box = frame.stack[-instruction.number]
    box.replace(box.content | entries)


@handles("LIST_APPEND")
def _list_append(frame: "Frame", instruction: Instruction) -> None:
    value = frame.stack.pop()
    containers.append(frame.stack[-instruction.number], value)


@handles("LIST_EXTEND")
def _list_extend(frame: "Frame", instruction: Instruction) -> None:
    more = frame.stack.pop()
    calls.call_method(frame.stack[-instruction.number], "extend", (more,), {})


@handles("UNPACK_SEQUENCE")
def _unpack(frame: "Frame", instruction: Instruction) -> None:
    frame.stack += members_of(frame.stack.pop(), instruction.number)[::-1]


@handles("UNPACK_EX")
def _unpack_starred(frame: "Frame", instruction: Instruction) -> None:
    members = members_of(frame.stack.pop())
    start, stop = instruction.number & 0xFF, len(members) - (instruction.number >> 8)
    if stop < start:
        translation().dead_end()
    starred = containers.new_list(members[start:stop])
    frame.stack += (*members[:start], starred, *members[stop:])[::-1]


def _with_part(function: Closure, flag: int, part: Any) -> Closure:
    name = FUNCTION_PARTS.get(flag)
    return replace(function, **{name: part}) if name else function


@handles("MAKE_FUNCTION")
def _make_function(frame: "Frame", instruction: Instruction) -> None:
    function = Closure(frame.stack.pop(), frame.function.scope)
    for flag in FUNCTION_PARTS:
        if instruction.number & flag:
            function = _with_part(function, flag, frame.stack.pop())
    frame.stack.append(function)


_computes(
    "SET_FUNCTION_ATTRIBUTE",
    2,
    lambda each, part, function: _with_part(function, each.number, part),
)


@handles("KW_NAMES")
def _keyword_names(frame: "Frame", instruction: Instruction) -> None:
    frame.keyword_names = instruction.value


def _call(frame: "Frame", callee: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    function, *args = (value for value in callee if value is not NULL)
    began = translation().tick()
    paths = calls.outcomes(function, tuple(args), kwargs)
    if len(paths) > 1 and not joins.agree(paths):
        frame.go_on_apart(paths)  # Such as -inf on one path, and an array or a tuple on another.
        return True
    frame.stack.append(calls.result_of(paths, began))
    return False


@handles("CALL", "CALL_KW")
def _plain_call(frame: "Frame", instruction: Instruction) -> bool:
    names = frame.stack.pop() if instruction.name == "CALL_KW" else frame.keyword_names
    frame.keyword_names = ()
    kwargs = dict(zip(names, _take(frame, len(names)), strict=True))
    return _call(frame, _take(frame, instruction.number + 2 - len(names)), kwargs)


@handles("CALL_FUNCTION_EX")
def _starred_call(frame: "Frame", instruction: Instruction) -> bool:
    named = frame.stack.pop() if instruction.number & 1 or sys.version_info >= (3, 14) else NULL
    *callee, args = _take(frame, 3)
    return _call(frame, (*callee, *members_of(args)), {} if named is NULL else entries_of(named))


@handles("BEFORE_WITH")
def _before_with(frame: "Frame", _: Instruction) -> None:
    attributes.check_context(frame.stack.pop())
    frame.stack += [Primitive(lambda *_: None), None]


@handles("LOAD_SPECIAL")
def _load_special(frame: "Frame", _: Instruction) -> None:
    attributes.check_context(frame.stack.pop())
    frame.stack += [Primitive(lambda *_: None), NULL]


@handles("YIELD_VALUE")
def _yield(frame: "Frame", _: Instruction) -> None:
    assert frame.yields is not None
    containers.append(frame.yields, frame.stack.pop())
    frame.stack.append(None)


@handles("RETURN_VALUE")
def _return(frame: "Frame", _: Instruction) -> bool:
    frame.finish([Path(builder().block, {}, (frame.stack.pop(),), translation().heap)])
    return True


@handles("JUMP")
def _jump(frame: "Frame", instruction: Any) -> bool:
    frame.go(instruction.target)
    return True


@handles("POP_JUMP_IF_TRUE", "POP_JUMP_IF_FALSE", "POP_JUMP_IF_NONE", "POP_JUMP_IF_NOT_NONE")
def _branch(frame: "Frame", instruction: Any) -> bool:
    value, name = frame.stack.pop(), instruction.name
    condition = operators.is_(value, None) if name.endswith("NONE") else operators.truth(value)
    jumps = operators.negate(condition, name.endswith(("FALSE", "NOT_NONE")))
    return frame.go_if(jumps, instruction.target)


@handles("JUMP_IF_TRUE_OR_POP", "JUMP_IF_FALSE_OR_POP")
def _short_circuit(frame: "Frame", instruction: Any) -> bool:
    jumps = operators.negate(operators.truth(frame.stack[-1]), "FALSE" in instruction.name)
    return frame.go_if(jumps, instruction.target, frame.stack.pop())


@handles("FOR_ITER")
def _next_item(frame: "Frame", instruction: Any) -> bool:
    cursor = frame.stack.pop()
    more = cursor.has_next
    if more is None:
        more = sizes.holds("lt", cursor.position, cursor.items.length)
    # From 3.12, the instructions after the loop pop the iterator and one more value.
    leftovers = [None, None] if sys.version_info >= (3, 12) else []
    if frame.go_if(operators.negate(more), instruction.target, *leftovers):
        return True
    frame.stack.append(Cursor(cursor.items, sizes.affine(cursor.position, 1, 1)))
    frame.stack.append(cursor.items.at(cursor.position))
    return False
