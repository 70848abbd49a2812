"""Does a sum over an array while the loop before it is still filling that array.

A recursion waits on each result in turn, and leaves the processor idle. So every so many passes it
sums a stretch of the elements that it wrote a while ago, which then costs next to nothing. Only the
order of that sum changes. If the loop writes to such a stretch again, the sum starts afresh.
"""

from typing import NamedTuple

from mhkernels.compiler.context import LANES
from mhkernels.compiler.ir.builder import NOTHING, TRUE, ZERO, Builder, integer
from mhkernels.compiler.ir.nodes import Block, Constant, Local, Op, Recursion, Value
from mhkernels.compiler.ir.operations import is_pure

LAG = 32  # elements, so that they have been written by the time the processor looks ahead
MOST_SHIFT = 8  # how far beyond its own position a term may read


class Sum(NamedTuple):
    """A loop from 0 that only adds to a total, and the operations before it in its block."""

    block: Block
    lead: list[Op]
    loop: Op
    terms: list[Op]
    addition: Op
    total: Local


def start_sum_early(builder: Builder, recursion: Recursion) -> bool:
    """Rewrite the loop, if a suitable sum follows it. Returns whether it was."""
    _, header, latch, _ = recursion
    (after,) = (block for block in header.exit.targets if block is not latch)  # type: ignore[union-attr]
    body = [*header.ops, *latch.ops]
    if any(op.name == "poll" for op in body) or not (found := _first_sum(after)):
        return False
    written, early = _positions_written(body, found), _needed_early(body, found)
    if not written or early is None:
        return False
    _rewrite(builder, recursion, found, early, written)
    return True


def _first_sum(block: Block) -> Sum | None:
    """The sum that the block starts with, if it only computes and reads until then."""
    position, loop = next(
        (each for each in enumerate(block.ops) if not _reads(each[1], "get", "set")), (0, None)
    )
    if not (loop and loop.body and loop.name == "loop" and loop.operands[0] == ZERO):
        return None
    match loop.body.ops:
        case [*rest, Op("add", flags=("reassoc", *_)) as addition, Op("set", subject=total) as end]:
            terms = [op for op in rest if op is not addition.operands[0]]
            adds = [(op.name, op.subject) for op in rest if op not in terms] == [("get", total)]
            if adds and end.operands == (addition,) and all(map(_reads, terms)):
                assert isinstance(total, Local)
                return Sum(block, block.ops[:position], loop, terms, addition, total)
    return None


def _reads(op: Op, *others: str) -> bool:
    return is_pure(op) or op.name in ("load", *others)


def _positions_written(body: list[Op], found: Sum) -> list[Value]:
    """Each position at which a pass writes to what the sum reads; none, if that is not plain."""
    positions: list[Value] = []
    for load in (op for op in found.terms if op.name == "load"):
        own = [op.operands[0] for op in body if op.name == "store" and op.subject is load.subject]
        # An integer that is not yet written might be used as an index.
        if own and not (load.type == "f" and _is_near(load.operands[0], found.loop)):
            return []
        positions += own
    return list(dict.fromkeys(positions))


def _is_near(position: Value, index: Op) -> bool:
    match position:
        case Op("add", operands=(base, Constant(bits=shift)) | (Constant(bits=shift), base)):
            return base is index and 0 <= shift <= MOST_SHIFT
    return position is index


def _needed_early(body: list[Op], found: Sum) -> list[Op] | None:
    """What the sum needs of the operations before it, or None if that cannot be had early."""
    needed = {found.loop.operands[1], found.addition.operands[1]}
    needed.update(operand for op in found.terms for operand in op.operands)
    early = []
    for op in reversed(found.lead):
        if op in needed:
            early.append(op)
            needed.update(op.operands)
    written = {op.subject for op in body if op.name == "store"}
    steady = all(_reads(op) and op.subject not in written for op in early)
    return early[::-1] if steady and needed.isdisjoint(body) else None


def _rewrite(
    builder: Builder, recursion: Recursion, found: Sum, early: list[Op], written: list[Value]
) -> None:
    compute, get = builder.compute, builder.get
    # The sum of the first `done` terms, which holds until something below `fence` is written.
    done, fence, total, valid = Local("i"), Local("i"), Local("f"), Local("b")
    renamed = dict[Value, Value]()
    stop, term = found.loop.operands[1], found.addition.operands[1]
    with builder.at(recursion.before):
        for op in early:
            renamed[op] = builder.copy(op, renamed)
        for local, start in ((done, ZERO), (fence, ZERO), (total, NOTHING), (valid, TRUE)):
            builder.set(local, start)

    with builder.at(recursion.latch):
        for position in written:
            builder.set(valid, compute("and", get(valid), compute("ge", position, get(fence))))
        first = get(done)
        with builder.when(compute("eq", written[0], compute("add", first, integer(LANES + LAG)))):
            last = compute("add", first, integer(LANES))
            with builder.when(compute("le", last, renamed.get(stop, stop))):
                with builder.loop(ZERO, integer(LANES), "rolled") as offset:
                    renamed[found.loop] = compute("add", first, offset)
                    for op in found.terms:
                        renamed[op] = builder.copy(op, renamed)
                    more = get(total), renamed.get(term, term)
                    builder.set(total, compute("add", *more, flags=found.addition.flags))
                builder.set(done, last)
                builder.set(fence, compute("add", last, integer(MOST_SHIFT)))

    rest, found.block.ops = found.block.ops[len(found.lead) :], found.lead
    with builder.at(found.block):
        found.loop.operands = compute("select", get(valid), get(done), ZERO), stop
        part = compute("select", get(valid), get(total), NOTHING)
        builder.set(found.total, compute("add", part, get(found.total)))
    found.block.ops += rest
