"""Takes exp, log and their like out of a recursion, so that they can be vectorised.

In `total += log(variance) + ...`, nothing that later passes compute depends on the term. So the
loop only saves what the terms need. Every so many passes, a second loop computes them side by side
and a third adds them up, in the user's order: no arithmetic is rearranged.
"""

from collections import defaultdict
from typing import NamedTuple

from mhkernels.compiler.ir.builder import TRUE, ZERO, Builder, integer
from mhkernels.compiler.ir.nodes import Buffer, Function, Local, Op, Recursion, Value
from mhkernels.compiler.ir.operations import is_pure

BATCH = 256


class Deferred(NamedTuple):
    """What leaves the loop, and the values that it needs from each pass."""

    terms: list[Op]
    guards: list[Op]
    sums: list[Op]
    totals: list[Op]  # the header's `get` of each total
    saved: list[Op]


class LoopBody:
    """A recursion's operations, with who uses each, and which change from pass to pass."""

    def __init__(self, recursion: Recursion) -> None:
        self.ops = recursion.latch.ops
        self.users = defaultdict[Value, list[Op]](list)
        self.varying = set[Value](recursion.header.ops)
        written = {op.subject for op in self.ops if op.name == "store"}
        for op in self.ops:
            for operand in op.operands:
                self.users[operand].append(op)
            if op.name == "get" or op.subject in written or self.varying.intersection(op.operands):
                self.varying.add(op)

    def needed_only_by(self, ends: list[Op]) -> list[Op]:
        """The float arithmetic that changes from pass to pass and leads to nothing but these."""
        found = set(ends)
        for op in reversed(self.ops):
            movable = is_pure(op) and op.operands[-1].type == "f" and op in self.varying
            if movable and found.issuperset(self.users[op]):
                found.add(op)
        found.difference_update(ends)
        return [op for op in self.ops if op in found]

    def additions_to(self, total: Op) -> list[Op]:
        """The additions to a variable and the `set` that ends them, if that is its only use."""
        chain = [total]
        while len(self.users[chain[-1]]) == 1:
            (op,) = self.users[chain[-1]]
            chain.append(op)
            if op.name == "set" and op.subject is total.subject and len(chain) > 2:
                return chain[1:]
            if op.name not in ("add", "sub") or op.type != "f":
                break
        return []


def defer_terms(builder: Builder, recursion: Recursion) -> bool:
    """Rewrite the loop, if it can be and that pays. Returns whether it was."""
    if work := _deferrable(recursion):
        _rewrite(builder, recursion, work)
    return work is not None


def _is_costly(op: Op) -> bool:
    return isinstance(op.subject, Function)


def _deferrable(recursion: Recursion) -> Deferred | None:
    body = LoopBody(recursion)
    chains = {op: body.additions_to(op) for op in recursion.header.ops if op.name == "get"}
    additions = [op for chain in chains.values() for op in chain]
    if len(additions) != len(set(additions)):
        return None  # One total is added to another.
    sums = [op for op in body.ops if op in additions]
    # A guard stays where it is, and may protect an index, unless it needs a costly term.
    guards, costly = [op for op in body.ops if op.name == "guard"], set[Value]()
    for op in body.needed_only_by([*sums, *guards]):
        if _is_costly(op) or costly.intersection(op.operands):
            costly.add(op)
    guards = [guard for guard in guards if guard.operands[0] in costly]
    terms = body.needed_only_by([*sums, *guards])
    # If a costly call stays, the processor already does the rest while it waits for that.
    calls = [op for op in body.ops if _is_costly(op) and op in body.varying]
    if not calls or not set(terms).issuperset(calls):
        return None
    totals = [total for total, chain in chains.items() if chain]
    needed = {each for op in (*terms, *sums, *guards) for each in op.operands} & body.varying
    needed -= {*terms, *sums, *totals}
    saved = [op for op in (*recursion.header.ops, *body.ops) if op in needed]
    if any(op.type != "f" for op in saved):
        return None
    return Deferred(terms, guards, sums, totals, saved)


def _rewrite(builder: Builder, recursion: Recursion, work: Deferred) -> None:
    latch, filled = recursion.latch, Local("i")
    polls = [op for op in latch.ops if op.name == "poll"]
    gone = {*work.terms, *work.guards, *work.sums, *polls}
    latch.ops = [op for op in latch.ops if op not in gone]
    with builder.at(recursion.before):
        builder.set(filled, ZERO)
    with builder.at(latch):
        position = builder.get(filled)
        saved = _buffers_for(work.saved)
        for value, buffer in saved.items():
            builder.store(buffer, position, value)
        count = builder.compute("add", position, integer(1))
        builder.set(filled, count)
        is_full = builder.compute("eq", count, integer(BATCH))
        with builder.when(builder.compute("or", recursion.is_last, is_full)):
            terms = _compute_terms(builder, work, saved, count)
            with builder.loop(ZERO, count) as index:
                totals: dict[Value, Value] = {t: builder.copy(t, {}) for t in work.totals}
                _repeat(builder, work.sums, saved | terms, index, totals)
            builder.set(filled, ZERO)
            builder.block.ops += polls


def _buffers_for(values: list[Op]) -> dict[Value, Buffer]:
    return {value: Buffer("f", "stack", BATCH) for value in values}


def _repeat(
    builder: Builder,
    ops: list[Op],
    buffers: dict[Value, Buffer],
    index: Value,
    renamed: dict[Value, Value],
) -> None:
    """Do the operations for one saved pass. `renamed` gains each value that they make or load."""
    for op in ops:
        for operand in op.operands:
            if operand in buffers and operand not in renamed:
                renamed[operand] = builder.load(buffers[operand], index)
        renamed[op] = builder.copy(op, renamed)


def _compute_terms(
    builder: Builder, work: Deferred, saved: dict[Value, Buffer], count: Value
) -> dict[Value, Buffer]:
    """Compute a batch of terms, and return where those that are added up have been put."""
    added = {operand for op in work.sums for operand in op.operands}
    results = _buffers_for([term for term in work.terms if term in added])
    passed, renamed = Local("b"), dict[Value, Value]()
    builder.set(passed, TRUE)
    with builder.loop(ZERO, count) as index:
        _repeat(builder, work.terms, saved, index, renamed)
        for term, buffer in results.items():
            builder.store(buffer, index, renamed[term])
        for guard in work.guards:
            holds = renamed[guard.operands[0]]
            builder.set(passed, builder.compute("and", builder.get(passed), holds))
    builder.guard(builder.get(passed))
    return results
