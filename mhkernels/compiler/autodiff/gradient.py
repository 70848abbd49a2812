"""Reverse-mode differentiation: makes a procedure compute its gradient too."""

from collections.abc import Container
from math import inf

from mhkernels.compiler.autodiff.activity import active
from mhkernels.compiler.autodiff.partials import PARTIALS, partial_derivative
from mhkernels.compiler.autodiff.reverse import ONE, Partials, Reverse
from mhkernels.compiler.autodiff.scopes import Scopes
from mhkernels.compiler.ir.builder import NOTHING, ZERO, Builder, ProcedureBuilder, integer
from mhkernels.compiler.ir.nodes import (
    Block,
    Buffer,
    Constant,
    Exit,
    Local,
    Op,
    Procedure,
    Reversal,
    Value,
)
from mhkernels.compiler.ir.simplify import simplify
from mhkernels.compiler.ir.structure import predecessors, restructure

# Stands in for a partial derivative that is not finite. It is often that of a value which is not
# used, as under `np.where`, and 0 times this is 0.
HUGE = Constant.of(1e100, "f")
INFINITY = Constant.of(inf, "f")


def differentiate(procedure: Procedure, dimension: int) -> None:
    """Rewrite the procedure in place, so that its row is the log density and then its gradient.

    Where the log density is not finite, the point is handed back. Raises CompileError.
    """
    result, row = Local("f"), Buffer("f", "row", dimension + 1)
    buffers = (op.subject for op in procedure.walk() if isinstance(op.subject, Buffer))
    point = next(
        (each for each in buffers if each.home == "point"), Buffer("f", "point", dimension)
    )
    _keep_only_the_result(procedure, result)
    restructure(procedure)
    simplify(procedure, opaque=PARTIALS)
    end = _one_end(procedure, result, row)
    carriers = active(procedure, point, result)
    partials = _linearise(procedure, carriers)
    came_from = _note_paths(procedure)
    scopes, forward, builder = Scopes(procedure), procedure.blocks[:], ProcedureBuilder(procedure)

    shadows = {point: row}
    for op in procedure.walk():
        shadows |= op.subject.shadows if isinstance(op.subject, Reversal) else {}

    # Undoing a store can make the reverse pass read more, and so call for more to be undone.
    overwritten: dict[Op, Op] = {}
    words, count = procedure.words, -1
    while count != len(overwritten):
        count, procedure.blocks, procedure.words = len(overwritten), forward[:], words
        reverse = Reverse(builder, scopes, carriers, partials, overwritten)
        reverse.shadows |= shadows
        builder.block = start = builder.new_block()
        first = _reverse_blocks(builder, reverse, forward, came_from)[end]
        overwritten |= _clobbering(forward, scopes, reverse.reloaded, overwritten)

    end.exit, builder.block = Exit((start,)), start
    sizes = _record(builder, forward, reverse, overwritten)
    for buffer, shadow in reverse.shadows.items():
        _clear(builder, shadow, builder.get(sizes[buffer]) if buffer in sizes else shadow.extent)
    for owner, total in reverse.totals.items():
        builder.set(total, ONE if owner is result else NOTHING)
    builder.jump(first)


def _keep_only_the_result(procedure: Procedure, result: Local) -> None:
    """Drop the stores to the row, and give up on paths that only reject the point."""
    for block in procedure.blocks:
        for each in [block, *(op.body for op in block.walk() if op.body)]:
            ops, each.ops = each.ops, []
            for op in ops:
                if not (isinstance(op.subject, Buffer) and op.subject.home == "row"):
                    each.ops.append(op)
                elif op.operands[0] == ZERO:
                    Builder(each).set(result, op.operands[1])
                    if op.operands[1] == Constant.of(-inf, "f"):
                        block.exit = None


def _one_end(procedure: Procedure, result: Local, row: Buffer) -> Block:
    """A last block, which every path that finishes goes through."""
    builder = ProcedureBuilder(procedure)
    ends = [block for block in procedure.blocks if block.exit == Exit()]
    builder.block = end = builder.new_block()
    for block in ends:
        block.exit = Exit((end,))
    value = builder.get(result)
    builder.guard(_is_finite(builder, value))
    builder.store(row, ZERO, value)
    return end


def _linearise(procedure: Procedure, carriers: set[object]) -> Partials:
    """Put each operation's partial derivatives after it. LLVM drops those that no tape keeps."""
    partials = {}
    for block in [*procedure.blocks, *(op.body for op in procedure.walk() if op.body)]:
        ops, block.ops, builder = block.ops, [], Builder(block)
        for op in ops:
            builder.append(op)
            if op in carriers and op.name not in ("get", "load", "select", "foreign"):
                partials[op] = [
                    (operand, _finite(builder, partial_derivative(builder, op, number)))
                    for number, operand in enumerate(op.operands)
                    if operand in carriers
                ]
    return partials


def _finite(builder: Builder, value: Value) -> Value:
    if isinstance(value, Constant) or (isinstance(value.subject, Buffer) and value.subject.finite):
        return value
    return builder.compute("select", _is_finite(builder, value), value, HUGE)


def _is_finite(builder: Builder, value: Value) -> Value:
    return builder.compute("lt", builder.compute("fabs", value), INFINITY)


def _note_paths(procedure: Procedure) -> dict[Block, tuple[list[Block], Op | None]]:
    """Each block's predecessors; and, if it has several, the number of the one that led to it."""
    before, found = predecessors(procedure), {}
    for block in procedure.blocks:
        which = None
        if len(before[block]) > 1:
            previous = Local("i")
            for number, each in enumerate(before[block]):
                Builder(each).set(previous, integer(number))
            block.ops.insert(0, which := Op("get", "i", (), previous))
        found[block] = before[block], which
    return found


def _reverse_blocks(
    builder: ProcedureBuilder,
    reverse: Reverse,
    forward: list[Block],
    came_from: dict[Block, tuple[list[Block], Op | None]],
) -> dict[Block, Block]:
    """The reverse of each block. It goes on to the reverse of the block that came before."""
    visits = {block: reverse.of_block(block, builder.new_block()) for block in reversed(forward)}
    for block, visit in visits.items():
        builder.block, (before, which) = visit.block, came_from[block]
        for number, each in enumerate(before[:-1]):
            assert which is not None
            is_it = builder.compute("eq", reverse.value(which, visit), integer(number))
            rest = builder.new_block()
            builder.block.exit, builder.block = Exit((visits[each].block, rest), is_it), rest
        builder.block.exit = Exit((visits[before[-1]].block,) if before else ())
    return {block: visit.block for block, visit in visits.items()}


def _clobbering(
    forward: list[Block], scopes: Scopes, reloaded: list[tuple[Op, object]], found: Container[Op]
) -> dict[Op, Op]:
    """Further stores that may overwrite what is read again, each with a load of the old value."""
    loads: dict[object, list[Op]] = {}
    for load, buffer in reloaded:
        loads.setdefault(buffer, []).append(load)
    return {
        op: Op("load", op.operands[1].type, op.operands[:1], op.subject)
        for block in forward
        for op in block.walk()
        if op.name == "store"
        and op not in found
        and any(scopes.may_precede(load, op) for load in loads.get(op.subject, ()))
    }


def _record(
    builder: ProcedureBuilder, forward: list[Block], reverse: Reverse, overwritten: dict[Op, Op]
) -> dict[Buffer, Local]:
    """Have the forward pass fill the tapes. Returns the largest size of each shadowed buffer."""
    sizes = {buffer: Local("i") for buffer in reverse.shadows if buffer.home == "scratch"}
    before = {scope.owner: tape.record() for scope, tape in reverse.tapes.items()}
    for scope in reverse.tapes:
        ops, scope.block.ops = scope.block.ops, []
        with builder.at(scope.block):
            if scope.block is forward[0]:
                for counter in (*sizes.values(), *(tape.filled for tape in reverse.tapes.values())):
                    builder.set(counter, ZERO)
            for op in (op for op in ops if op.name != "reversal"):
                scope.block.ops += [overwritten[op]] if op in overwritten else before.get(op, [])
                builder.append(op)
                if op.name == "reserve" and isinstance(op.subject, Buffer) and op.subject in sizes:
                    size = sizes[op.subject]
                    builder.set(size, builder.compute("smax", builder.get(size), op.operands[0]))
    return sizes


def _clear(builder: Builder, shadow: Buffer, count: int | Value) -> None:
    count = integer(count) if isinstance(count, int) else count
    if shadow.home == "scratch":
        builder.reserve(shadow, count)
    with builder.loop(integer(shadow.home == "row"), count) as index:
        builder.store(shadow, index, NOTHING)
