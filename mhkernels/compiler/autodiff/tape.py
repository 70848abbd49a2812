"""What the forward pass keeps for the reverse pass.

Each kept value has its own buffer, with an entry for each time that its scope ran. So a loop over
an array fills and reads its buffers in order, and still vectorises.
"""

from mhkernels.compiler.autodiff.scopes import Scope
from mhkernels.compiler.ir.builder import ZERO, ProcedureBuilder, integer
from mhkernels.compiler.ir.nodes import Block, Buffer, Local, Op, Value

MOST_ENTRIES = 2**27  # for one value; beyond that the point is handed back


class Tape:
    """The values that one scope keeps."""

    def __init__(self, scope: Scope, builder: ProcedureBuilder) -> None:
        self.filled = Local("i")
        self._scope, self._builder = scope, builder
        self._places: dict[Op, Buffer | Local] = {}

    def recall(self, op: Op, entry: Value) -> Op:
        """In the reverse pass: the value that the operation had."""
        if op not in self._places:
            type = op.type or "f"
            self._places[op] = self._builder.scratch(type) if self._scope.repeats else Local(type)
        place = self._places[op]
        if isinstance(place, Local):
            return self._builder.get(place)
        return self._builder.load(place, entry)

    def take_back(self, count: Value) -> Op:
        """In the reverse pass: the first of the last `count` entries that are left."""
        first = self._builder.compute("sub", self._builder.get(self.filled), count)
        self._builder.set(self.filled, first)
        return first

    def record(self) -> list[Op]:
        """Have the scope keep its values at its end. Returns what must run before its loop."""
        builder, loop, before = self._builder, self._scope.owner, Block()
        entry: Value = ZERO
        if self._places and loop and loop.name == "loop":
            start, stop = loop.operands
            with builder.at(before):
                count = builder.compute("smax", builder.compute("sub", stop, start), ZERO)
                offset = builder.compute("sub", self._make_room(count), start)
            with builder.at(self._scope.block):
                entry = builder.compute("add", offset, loop, flags=("nsw",))
        elif self._places and self._scope.repeats:
            with builder.at(self._scope.block):
                entry = self._make_room(integer(1))
        with builder.at(self._scope.block):
            for op, place in self._places.items():
                if isinstance(place, Local):
                    builder.set(place, op)
                else:
                    builder.store(place, entry, op)
        return before.ops

    def _make_room(self, count: Value) -> Op:
        builder = self._builder
        first = builder.get(self.filled)
        filled = builder.compute("add", first, count)
        builder.guard(builder.compute("le", filled, integer(MOST_ENTRIES)))
        builder.set(self.filled, filled)
        for place in self._places.values():
            assert isinstance(place, Buffer)
            builder.reserve(place, filled)
        return first
