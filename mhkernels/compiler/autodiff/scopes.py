"""Where each operation is in a procedure, and what can run before what."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field

from mhkernels.compiler.ir.nodes import Block, Op, Procedure, Value
from mhkernels.compiler.ir.operations import written_by


@dataclass(eq=False)
class Scope:
    """A block, inside the operation `owner` of the scope `outer` if it is nested."""

    block: Block
    repeats: bool  # whether it may run more than once for one point
    owner: Op | None = None
    outer: "Scope | None" = None
    writes: defaultdict[object, list[int]] = field(default_factory=lambda: defaultdict(list))

    def is_written(self, subject: object, after: int, through: int) -> bool:
        """Whether an operation between these two positions changes the buffer."""
        positions = self.writes[subject]
        return bisect_right(positions, through) > bisect_right(positions, after)


class Scopes:
    def __init__(self, procedure: Procedure) -> None:
        self.of_block: dict[Block, Scope] = {}
        self.home: dict[Value, tuple[Scope, int]] = {}  # an operation's scope and position
        self._bits = {block: 1 << number for number, block in enumerate(procedure.blocks)}
        self._later = self._reachable(procedure)
        for block in procedure.blocks:
            self._enter(Scope(block, bool(self._later[block] & self._bits[block])))

    def _reachable(self, procedure: Procedure) -> dict[Block, int]:
        """For each block, the bits of those that can come after it."""
        later, earlier = dict.fromkeys(procedure.blocks, 0), None
        while later != earlier:
            earlier = dict(later)
            for block in reversed(procedure.blocks):
                for target in block.exit.targets if block.exit else ():
                    later[block] |= later[target] | self._bits[target]
        return later

    def _enter(self, scope: Scope) -> None:
        self.of_block[scope.block] = scope
        for position, op in enumerate(scope.block.ops):
            self.home[op] = scope, position
            for subject in written_by(op):
                scope.writes[subject].append(position)
            if op.body:
                self._enter(Scope(op.body, scope.repeats or op.name == "loop", op, scope))

    def _outermost(self, op: Op) -> tuple[Scope, int]:
        scope, position = self.home[op]
        return self._outermost(scope.owner) if scope.owner else (scope, position)

    def may_precede(self, first: Op, second: Op) -> bool:
        (one, early), (other, late) = self._outermost(first), self._outermost(second)
        in_order = one is other and early <= late
        return in_order or bool(self._later[one.block] & self._bits[other.block])

    def is_gathered(self, index: Value, loop: Op) -> bool:
        """Whether an index depends on something that is read at each pass of the loop."""
        if not isinstance(index, Op) or self.home[index][0].owner is not loop:
            return False
        reads = index.name in ("load", "get")
        return reads or any(self.is_gathered(each, loop) for each in index.operands)
