"""Inlines functions, does each computation once, and lifts what is fixed out of loops.

LLVM does all this too, but only after differentiation, which would by then have kept a copy of
each fixed value for every pass.
"""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field, replace

from mhkernels.compiler.ir.nodes import Block, Function, Op, Procedure, Value
from mhkernels.compiler.ir.operations import is_pure, written_by


@dataclass
class Level:
    """A block that is being rewritten, inside the operation `owner` of the level `outer`."""

    block: Block
    owner: Op | None = None
    outer: "Level | None" = None
    written: set[object] = field(default_factory=set)  # anywhere in the block
    known: dict[object, Value] = field(default_factory=dict)
    own: set[Value] = field(default_factory=set)
    guarded: bool = False

    def find(self, key: object) -> Value | None:
        return self.known.get(key) or (self.outer.find(key) if self.outer else None)

    def can_lift(self, op: Op) -> bool:
        if not (self.owner and self.owner.name == "loop" and self.own.isdisjoint(op.operands)):
            return False
        # In a sweep, an element that is the same at each pass is broadcast, and so is there even
        # if there are no passes.
        is_there = op.name == "load" and bool(self.owner.flags) and not self.guarded
        return is_pure(op) or ((is_there or op.name == "get") and op.subject not in self.written)


def simplify(procedure: Procedure, opaque: Container[str]) -> None:
    """Rewrite the procedure in place. Calls of the functions named in `opaque` stay calls."""
    rewriter = Rewriter(opaque)
    for block in procedure.blocks:
        rewriter.rewrite(Level(block))
        if block.exit and (condition := block.exit.condition):
            block.exit = block.exit._replace(condition=rewriter.same.get(condition, condition))


class Rewriter:
    def __init__(self, opaque: Container[str]) -> None:
        self.same: dict[Value, Value] = {}
        self._opaque = opaque
        self._versions = Counter[object]()  # of each variable and buffer

    def rewrite(self, level: Level) -> None:
        ops, level.block.ops = level.block.ops, []
        for op in ops:
            op.operands = tuple(self.same.get(each, each) for each in op.operands)
            if (value := self._add(op, level)) is not op:
                self.same[op] = value

    def _add(self, op: Op, level: Level) -> Value:
        """Put the operation where it belongs, and return what stands for its result."""
        if isinstance(op.subject, Function) and op.subject.name not in self._opaque:
            return self._inline(op.subject, op.operands, level)
        if is_pure(op) or op.name in ("load", "get"):
            key = op.name, op.operands, op.subject, op.flags, self._versions[op.subject]
            if known := level.find(key):
                return known
            while level.outer and level.can_lift(op):
                level = level.outer
            level.known[key] = op
        else:
            self._versions.update(written := written_by(op))
            if op.body:
                self.rewrite(Level(op.body, op, level, written, own={op}))
                self._versions.update(written)
            level.guarded |= op.name == "guard" or bool(op.body and op.name == "if")
        level.block.ops.append(op)
        level.own.add(op)
        return op

    def _inline(self, function: Function, arguments: tuple[Value, ...], level: Level) -> Value:
        renamed = dict[Value, Value](zip(function.parameters, arguments, strict=True))
        for op in function.body.ops:
            operands = tuple(renamed.get(each, each) for each in op.operands)
            renamed[op] = self._add(replace(op, operands=operands), level)
        return renamed.get(function.result, function.result)
