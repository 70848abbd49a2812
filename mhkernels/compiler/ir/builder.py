"""Writes IR, checking the type of each operation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from mhkernels.compiler.context import SCRATCH_WORDS
from mhkernels.compiler.ir.nodes import (
    Block,
    Buffer,
    Constant,
    Element,
    Exit,
    External,
    Foreign,
    Function,
    Local,
    Op,
    Procedure,
    Subject,
    Type,
    Value,
)
from mhkernels.compiler.ir.operations import SIGNATURES

TRUE, FALSE, ZERO = Constant("b", 1), Constant("b", 0), Constant("i", 0)
NOTHING = Constant.of(0.0, "f")


def integer(number: int) -> Constant:
    return Constant("i", int(number))


def _types(values: Sequence[Value]) -> str:
    return "".join([value.type or "-" for value in values])


class Builder:
    """Appends operations to `block`."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.size = 0  # operations written
        self.loops = 0  # loops written, of either kind

    def append(self, op: Op) -> Op:
        self.block.ops.append(op)
        self.size += 1
        return op

    def _checked(
        self, name: str, type: Type | None, takes: str, *operands: Value, subject: Subject = None
    ) -> Op:
        if _types(operands) != takes:
            raise TypeError(f"{name} takes {takes!r}, not {_types(operands)!r}")
        return self.append(Op(name, type, operands, subject))

    def compute(self, name: str, *operands: Value, flags: tuple[str, ...] = ()) -> Op:
        """One of the operations in `SIGNATURES`."""
        if (type := SIGNATURES[name].get(_types(operands))) is None:
            raise TypeError(f"{name} does not take {_types(operands)!r}")
        return self.append(Op(name, type, operands, None, flags))

    def call(self, callee: Function | External, *arguments: Value) -> Op:
        count = len(callee.parameters if isinstance(callee, Function) else arguments)
        return self._checked("call", "f", "f" * count, *arguments, subject=callee)

    def call_if(self, callee: External, rare: Value, usual: Value, *arguments: Value) -> Op:
        takes = "bf" + "f" * len(arguments)
        return self._checked("call_if", "f", takes, rare, usual, *arguments, subject=callee)

    def foreign(
        self,
        name: str,
        type: Type | None,
        address: Value,
        arguments: Sequence[Value | Buffer],
        draws: bool = False,
    ) -> Op:
        buffers = tuple(each if isinstance(each, Buffer) else None for each in arguments)
        values = [each for each in arguments if not isinstance(each, Buffer)]
        return self.append(Op("foreign", type, (address, *values), Foreign(name, buffers, draws)))

    def get(self, local: Local) -> Op:
        return self._checked("get", local.type, "", subject=local)

    def set(self, local: Local, value: Value) -> None:
        self._checked("set", None, local.type, value, subject=local)

    def load(self, buffer: Buffer, index: Value) -> Op:
        return self._checked("load", buffer.type, "i", index, subject=buffer)

    def store(self, buffer: Buffer, index: Value, value: Value) -> None:
        self._checked("store", None, "i" + buffer.type, index, value, subject=buffer)

    def reserve(self, buffer: Buffer, count: Value) -> None:
        self._checked("reserve", None, "i", count, subject=buffer)

    def guard(self, condition: Value) -> None:
        self._checked("guard", None, "b", condition)

    def spend(self, passes: Value) -> None:
        self.loops += 1
        self._checked("spend", None, "i", passes)

    def poll(self) -> None:
        self.loops += 1
        self._checked("poll", None, "")

    def when(self, condition: Value) -> AbstractContextManager[Op]:
        return self._inside(self._checked("if", None, "b", condition))

    def loop(self, start: Value, stop: Value, *flags: str) -> AbstractContextManager[Op]:
        """A loop over range(start, stop). The `with` statement gives the index."""
        self.loops += 1
        loop = self._checked("loop", "i", "ii", start, stop)
        loop.flags = flags
        return self._inside(loop)

    @contextmanager
    def _inside(self, op: Op) -> Iterator[Op]:
        op.body = Block()
        with self.at(op.body):
            try:
                yield op
            except Exception:
                self.guard(FALSE)  # Half a body must not run twice.
                raise

    @contextmanager
    def at(self, block: Block) -> Iterator[None]:
        """Append to another block for a while."""
        outer, self.block = self.block, block
        try:
            yield
        finally:
            self.block = outer

    def copy(self, op: Op, renamed: Mapping[Value, Value]) -> Op:
        """Do an operation again, with some of its operands replaced."""
        return self.append(replace(op, operands=tuple(renamed.get(v, v) for v in op.operands)))


class ProcedureBuilder(Builder):
    """Also makes the blocks of a procedure and the edges between them, and lays out its context."""

    def __init__(self, procedure: Procedure) -> None:
        self.procedure = procedure
        super().__init__(procedure.blocks[0] if procedure.blocks else self.new_block())

    def new_block(self) -> Block:
        self.procedure.blocks.append(Block())
        return self.procedure.blocks[-1]

    def savepoint(self) -> Callable[[], None]:
        """A function that throws away all the blocks made from now on."""
        procedure, size = self.procedure, self.size
        blocks, recursions = len(procedure.blocks), len(procedure.recursions)

        def undo() -> None:
            del procedure.blocks[blocks:], procedure.recursions[recursions:]
            self.size = size

        return undo

    def jump(self, target: Block) -> None:
        self.block.exit = Exit((target,))

    def branch(self, condition: Value) -> tuple[Block, Block]:
        """End the block. Returns the blocks in which the condition is true, and false."""
        targets = self.new_block(), self.new_block()
        self.block.exit = Exit(targets, condition)
        return targets

    def finish(self) -> None:
        """End the block: the row is complete."""
        self.block.exit = Exit()

    def new_words(self, count: int = 1) -> int:
        self.procedure.words += count
        return self.procedure.words - count

    def input(self, word: int, type: Type) -> Op:
        """A word of the context. It is read in the first block, and so is valid everywhere."""
        with self.at(self.procedure.blocks[0]):
            return self.append(Op("input", type, (), word))

    def scratch(self, element: Element) -> Buffer:
        return Buffer(element, "scratch", self.new_words(SCRATCH_WORDS))

    def shadow_of(self, buffer: Buffer) -> Buffer:
        """A buffer of floats to go beside another. One in scratch memory has yet to be reserved."""
        return Buffer("f", "stack", buffer.extent) if buffer.home == "stack" else self.scratch("f")
