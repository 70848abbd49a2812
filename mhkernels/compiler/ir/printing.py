"""The IR as text, for people. Nothing reads it back."""

from collections import Counter
from collections.abc import Iterator

from mhkernels.compiler.ir.nodes import (
    Block,
    Buffer,
    Constant,
    External,
    Foreign,
    Function,
    Local,
    Op,
    Procedure,
)

TYPES = {"f": "float", "i": "int", "b": "bool"}


def as_text(procedure: Procedure) -> str:
    """The buffers, and then each block with one operation on each line."""
    printer = _Printer()
    lines = []
    for block in procedure.blocks:
        lines += [f"{printer.name(block)}:", *printer.lines(block, 1), f"  {printer.exit(block)}"]
    return "\n".join([*printer.buffers, *lines])


class _Printer:
    def __init__(self) -> None:
        self.buffers: list[str] = []
        self._names: dict[object, str] = {}
        self._counts = Counter[str]()

    def name(self, item: object) -> str:
        match item:
            case Constant():
                return repr(item.number)
            case Function(name=name) | External(symbol=name):
                return name
            case Foreign(name=name, arguments=arguments):
                return f"{name}({', '.join(self.name(a) if a else '_' for a in arguments)})"
            case Op() | Local() | Block() | Buffer() if item not in self._names:
                self._number(item)
        return self._names.get(item, f"word {item}")

    def _number(self, item: Op | Local | Block | Buffer) -> None:
        stems = {Op: "%", Local: "local", Block: "block"}
        stem = item.home if isinstance(item, Buffer) else stems[type(item)]
        self._names[item] = name = f"{stem}{self._counts[stem]}"
        self._counts[stem] += 1
        if isinstance(item, Buffer):
            length = "" if item.home in ("scratch", "data") else item.extent
            length = length if isinstance(length, int | str) else self.name(length)
            self.buffers.append(f"{name}: {TYPES.get(item.element, item.element)}[{length}]")

    def lines(self, block: Block, depth: int) -> Iterator[str]:
        for op in block.ops:
            result = f"{self.name(op)}: {TYPES[op.type]} = " if op.type else ""
            parts = op.operands if op.subject is None else (op.subject, *op.operands)
            words = [op.name, *op.flags, ", ".join(map(self.name, parts))]
            yield "  " * depth + result + " ".join(words).rstrip()
            if op.body:
                yield from self.lines(op.body, depth + 1)

    def exit(self, block: Block) -> str:
        if block.exit is None:
            return "hand back"
        targets = ", ".join(map(self.name, block.exit.targets))
        if block.exit.condition:
            return f"branch {self.name(block.exit.condition)}, {targets}"
        return f"jump {targets}" if targets else "finish"
