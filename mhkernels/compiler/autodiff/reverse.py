"""The reverse pass: each block backwards, sending derivatives from results to operands.

A value from the forward pass is computed again where that is cheap, and otherwise recalled from a
tape. Stores are undone on the way, where something reads what they overwrote, so memory is always
as it was at the operation being reversed.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from mhkernels.compiler.autodiff.scopes import Scope, Scopes
from mhkernels.compiler.autodiff.tape import Tape
from mhkernels.compiler.ir.builder import NOTHING, ZERO, ProcedureBuilder, integer
from mhkernels.compiler.ir.nodes import Block, Buffer, Constant, Local, Op, Reversal, Value
from mhkernels.compiler.ir.operations import SIGNATURES

ONE = Constant.of(1.0, "f")
STRETCHES = 4
DEEPEST = 60  # the longest chain of operations that is computed again
# The sign of a zero and the order of a sum mean nothing in a derivative.
SUM, PRODUCT = ("nsz", "reassoc", "contract"), ("nsz", "contract")

# For each operation, its operands that carry a derivative, and its partial derivative by each.
Partials = Mapping[Op, Sequence[tuple[Value, Value]]]


@dataclass(eq=False)
class Visit:
    """One scope while its reverse is being written into `block`."""

    scope: Scope
    block: Block
    outer: "Visit | None" = None
    entry: Value = ZERO  # its place on the tape
    position: int = 0  # of the operation being reversed
    values: dict[Value, Value] = field(default_factory=dict)
    adjoints: dict[Value, Value] = field(default_factory=dict)
    scattered: dict[Op, Buffer] | None = None  # the adjoints of gathers, if they are put off
    offset: Value = ZERO  # its place in those


class Reverse:
    """`overwritten` maps each store that is to be undone to a load of what it overwrites."""

    def __init__(
        self,
        builder: ProcedureBuilder,
        scopes: Scopes,
        active: set[object],
        partials: Partials,
        overwritten: Mapping[Op, Op],
    ) -> None:
        self.tapes = {scope: Tape(scope, builder) for scope in scopes.of_block.values()}
        self.reloaded: list[tuple[Op, object]] = []  # who reads which buffer again
        # The adjoints of variables, of values that are used beyond their scope, and of buffers.
        self.totals: dict[object, Local] = {}
        self.shadows: dict[Buffer, Buffer] = {}
        self._builder, self._scopes, self._active = builder, scopes, active
        self._partials, self._overwritten = partials, overwritten

    def total(self, owner: object) -> Local:
        return self.totals.setdefault(owner, Local("f"))

    def shadow(self, buffer: object) -> Buffer:
        assert isinstance(buffer, Buffer)
        if buffer not in self.shadows:
            self.shadows[buffer] = self._builder.shadow_of(buffer)
        return self.shadows[buffer]

    def of_block(self, block: Block, into: Block, outer: Visit | None = None) -> Visit:
        """Reverse a block that is not the body of a loop."""
        visit = Visit(self._scopes.of_block[block], into, outer)
        with self._builder.at(into):
            visit.entry = self.tapes[visit.scope].take_back(integer(1))
            self._walk(visit)
        return visit

    def value(self, value: Value, visit: Visit, depth: int = 0) -> Value:
        """What a value of the forward pass was."""
        if isinstance(value, Constant) or value.name == "input":
            return value
        if value not in visit.values:
            with self._builder.at(visit.block):
                visit.values[value] = self._recover(value, visit, depth)
        return visit.values[value]

    def _recover(self, op: Op, visit: Visit, depth: int) -> Value:
        scope, position = self._scopes.home[op]
        if scope is not visit.scope and visit.outer:
            return self.value(op, visit.outer, depth)
        if not scope.repeats:
            return self.tapes[scope].recall(op, ZERO)
        if scope is visit.scope and depth < DEEPEST and self._is_cheap(op, visit, position):
            self.reloaded += [(op, op.subject)] * (op.name == "load")
            operands = {each: self.value(each, visit, depth + 1) for each in op.operands}
            return self._builder.copy(op, operands)
        return self.tapes[visit.scope].recall(op, visit.entry)

    def _is_cheap(self, op: Op, visit: Visit, position: int) -> bool:
        if op.name != "load":
            return op.name in SIGNATURES
        is_gather = visit.scattered is not None and op.type == "f" and self._is_gather(op, visit)
        return not (is_gather or visit.scope.is_written(op.subject, position, visit.position))

    def _is_gather(self, load: Op, visit: Visit) -> bool:
        loop = visit.scope.owner
        return loop is not None and self._scopes.is_gathered(load.operands[0], loop)

    def _walk(self, visit: Visit) -> None:
        for position, op in reversed(list(enumerate(visit.scope.block.ops))):
            visit.position = position
            if op.body and any(map(self._matters, op.body.walk())):
                (self._loop if op.name == "loop" else self._if)(op, op.body, visit)
            elif isinstance(op.subject, Reversal) and self._matters(op):
                self._builder.block.ops += op.subject.block.ops
                self.reloaded += [(op, buffer) for buffer in op.subject.reads]
            elif op.name in ("set", "store"):
                self._write(op, visit)
            elif op in self._active and op.type and (adjoint := self._adjoint(op, visit)):
                self._read(op, adjoint, visit)
        for value, adjoint in visit.adjoints.items():
            self._add_to(self.total(value), adjoint)

    def _matters(self, op: Op) -> bool:
        if isinstance(op.subject, Reversal):
            return not self._active.isdisjoint(op.subject.shadows)
        return op in self._active or op.subject in self._active or op in self._overwritten

    def _sum(self, first: Value | None, second: Value) -> Value:
        return self._builder.compute("add", first, second, flags=SUM) if first else second

    def _send(self, adjoint: Value, value: Value, visit: Visit) -> None:
        if value in self._active:
            visit.adjoints[value] = self._sum(visit.adjoints.get(value), adjoint)

    def _add_to(self, total: Local, adjoint: Value) -> None:
        self._builder.set(total, self._sum(self._builder.get(total), adjoint))

    def _drain(self, total: Local) -> Value:
        adjoint = self._builder.get(total)
        self._builder.set(total, NOTHING)
        return adjoint

    def _adjoint(self, op: Op, visit: Visit) -> Value | None:
        own = visit.adjoints.pop(op, None)
        return self._sum(own, self._drain(self.totals[op])) if op in self.totals else own

    def _write(self, op: Op, visit: Visit) -> None:
        builder, place = self._builder, op.subject
        if op.name == "set" and place in self._active:
            self._send(self._drain(self.total(place)), op.operands[0], visit)
        elif isinstance(place, Buffer) and self._matters(op):
            index = self.value(op.operands[0], visit)
            if old := self._overwritten.get(op):
                builder.store(place, index, self.tapes[visit.scope].recall(old, visit.entry))
            if place in self._active:
                self._send(builder.load(self.shadow(place), index), op.operands[1], visit)
                builder.store(self.shadow(place), index, NOTHING)

    def _read(self, op: Op, adjoint: Value, visit: Visit) -> None:
        builder = self._builder
        if op.name == "get":
            self._add_to(self.total(op.subject), adjoint)
        elif op.name == "load":
            can_wait = visit.scattered is not None and not visit.scope.writes[op.subject]
            if visit.scattered is not None and can_wait and self._is_gather(op, visit):
                visit.scattered[op] = builder.scratch("f")
                builder.store(visit.scattered[op], visit.offset, adjoint)
            else:
                self._scatter(op, adjoint, visit)
        elif op.name == "select":
            condition, if_true, if_false = op.operands
            was = self.value(condition, visit)
            self._send(builder.compute("select", was, adjoint, NOTHING), if_true, visit)
            self._send(builder.compute("select", was, NOTHING, adjoint), if_false, visit)
        else:
            for operand, partial in self._partials[op]:
                factor = self.value(partial, visit)
                share = builder.compute("mul", adjoint, factor, flags=PRODUCT)
                self._send(adjoint if factor == ONE else share, operand, visit)

    def _scatter(self, load: Op, adjoint: Value, visit: Visit) -> None:
        shadow, index = self.shadow(load.subject), self.value(load.operands[0], visit)
        if shadow.home == "row":  # The log density comes first.
            index = self._builder.compute("add", index, integer(1), flags=("nsw",))
        self._builder.store(shadow, index, self._sum(self._builder.load(shadow, index), adjoint))

    def _if(self, op: Op, body: Block, visit: Visit) -> None:
        reverse = self.of_block(body, Block(), visit).block
        self._builder.append(Op("if", None, (self.value(op.operands[0], visit),), body=reverse))

    def _loop(self, loop: Op, body: Block, outer: Visit) -> None:
        builder, scope = self._builder, self._scopes.of_block[body]
        start, stop = (self.value(each, outer) for each in loop.operands)
        count = stop if start == ZERO else builder.compute("sub", stop, start)
        first = self.tapes[scope].take_back(builder.compute("smax", count, ZERO))
        is_sweep = "innermost" in loop.flags
        scattered: dict[Op, Buffer] = {}

        def visit_of(offset: Value) -> Visit:
            """Pass number `offset`, in the block being written. What it needs goes before that."""
            visit = Visit(scope, builder.block, outer, scattered=scattered if is_sweep else None)
            visit.offset, visit.entry = offset, self._in_range("add", first, offset)
            visit.values[loop] = self._in_range("add", start, offset)
            return visit

        loops = Block()
        with builder.at(loops), builder.loop(ZERO, count, *loop.flags) as number:
            if not (is_sweep and self._order_is_free(loop, body)):
                number = self._in_range("sub", self._in_range("sub", count, integer(1)), number)
            self._walk(visit_of(number))
        for adjoints in scattered.values():
            builder.reserve(adjoints, count)
        if scattered:
            with builder.at(loops):
                self._scatter_apart(scattered, count, visit_of)
        builder.block.ops += loops.ops

    def _in_range(self, name: str, first: Value, second: Value) -> Op:
        return self._builder.compute(name, first, second, flags=("nsw",))

    def _scatter_apart(
        self, scattered: dict[Op, Buffer], count: Value, visit_of: Callable[[Value], Visit]
    ) -> None:
        """Add the adjoints of gathers in loops of their own, since that cannot be vectorised.

        Neighbours often add to one element, and would wait on each other, so passes are taken
        from several stretches in turn.
        """
        builder = self._builder

        def scatter(offset: Value) -> None:
            visit = visit_of(offset)
            for load, adjoints in scattered.items():
                self._scatter(load, builder.load(adjoints, offset), visit)

        length = builder.compute("sdiv", count, integer(STRETCHES))
        starts = [self._in_range("mul", length, integer(k)) for k in range(STRETCHES + 1)]
        with builder.loop(ZERO, length, "rolled") as number:
            for start in starts[:-1]:
                scatter(self._in_range("add", start, number))
        with builder.loop(starts[-1], count, "rolled") as number:
            scatter(number)

    def _order_is_free(self, loop: Op, body: Block) -> bool:
        """Whether no pass of the loop depends on another, except by adding to a total."""
        ops = list(body.walk())
        for op in ops:
            if op.name == "set" and op.subject in self._active:
                reads = [each for each in ops if each.name == "get" and each.subject is op.subject]
                users = [each for each in ops if any(read in each.operands for read in reads)]
                if users != [op.operands[0]] or users[0].name != "add":
                    return False
                if sum(users[0] in each.operands for each in ops) > 1:
                    return False
            elif op.name == "store" and self._matters(op):
                index = op.operands[0]
                varies = index is loop or index in body.ops
                if not varies or self._scopes.is_gathered(index, loop):
                    return False
                if any(each.subject is op.subject and each.operands[0] != index for each in ops):
                    return False
        return True
