"""Writes the IR as LLVM's text."""

import itertools
from collections.abc import Iterable

from mhkernels.compiler.backend import runtime
from mhkernels.compiler.backend.arithmetic import INTRINSICS, REGISTERS, literal, template
from mhkernels.compiler.context import FUEL, GO_ON, LANES, POLL_WORD, SCRATCH_WORDS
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
    Value,
)

ELEMENTS = {"f": "double", "i": "i64", "b": "i8", "int32": "i32", "int8": "i8"}
PURE = "nounwind willreturn memory(none)"
LIKELY, RARE = (
    f'!prof !{{!"branch_weights", i32 {a}, i32 {b}}}' for a, b in [(2000, 1), (1, 2000)]
)
# Loop metadata. Unrolled first, a short loop would never be vectorised.
ROLLED = '!{!"llvm.loop.unroll.disable"}'
MASKED = '!{!"llvm.loop.vectorize.predicate.enable", i1 true}'
FOUR_VECTORS = '!{!"llvm.loop.interleave.count", i32 4}'
IMPOSSIBLE_WIDTH = 64  # more lanes of float64 than any CPU has


def procedure_module(procedure: Procedure, cheap_masks: bool) -> str:
    """A module with the entry points `batch` and `release`."""
    module = Module()
    return module.text(*ProcedureEmitter(module, cheap_masks).define(procedure))


def function_module(function: Function) -> tuple[str, str]:
    """The symbol of a function, and a module that defines it for other code to inline."""
    module = Module()
    return module.define(function, "external"), module.text()


class Module:
    """Collects what the functions of one module refer to."""

    def __init__(self) -> None:
        self._globals: dict[str, str] = {}
        self._metadata: list[str] = []
        self._kept: list[str] = []

    def declare(self, result: str, symbol: str, parameters: Iterable[str], traits: str = "") -> str:
        self._globals[symbol] = f'declare {result} @"{symbol}"({", ".join(parameters)}) {traits}'
        return symbol

    def define(self, function: Function, linkage: str = "internal") -> str:
        symbol = f"mhkernels.{function.name}"
        if symbol not in self._globals:
            emitter = Emitter(self)
            parameters = ", ".join(f"double {emitter.fresh(p)}" for p in function.parameters)
            emitter.block(function.body)
            head = f'define {linkage} double @"{symbol}"({parameters}) alwaysinline nounwind {{'
            end = f"ret {emitter.typed(function.result)}\n}}"
            self._globals[symbol] = "\n".join([head, "entry:", *emitter.lines, end])
        return symbol

    def masked_form(self, symbol: str, parameters: list[str]) -> str:
        """The attribute that lets a loop with a conditional call of this function be vectorised.

        LLVM asks for a masked vector form of the callee. We declare one too wide to be chosen, so
        it tests each lane and calls the scalar one.
        """
        result, *wide = (f"<{IMPOSSIBLE_WIDTH} x {t}>" for t in ("double", *parameters, "i1"))
        variant = self.declare(result, f"mhkernels.vector.{symbol}", wide)
        self._kept.append(f'ptr @"{variant}"')  # Nothing calls it, and it must last until then.
        shape = f"M{IMPOSSIBLE_WIDTH}{'v' * len(parameters)}"
        return f'"vector-function-abi-variant"="_ZGV_LLVM_{shape}_{symbol}({variant})"'

    def metadata(self, content: str) -> str:
        """A numbered node. In `content`, {self} stands for the node itself."""
        name = f"!{len(self._metadata)}"
        self._metadata.append(f"{name} = {content.replace('{self}', name)}")
        return name

    def text(self, *definitions: str) -> str:
        kept = f"[{len(self._kept)} x ptr] [{', '.join(self._kept)}]"
        used = f'@llvm.compiler.used = appending global {kept}, section "llvm.metadata"'
        parts = [*self._globals.values(), *definitions, used if self._kept else "", *self._metadata]
        return "\n".join(parts)


class Emitter:
    """Writes pure operations. Any other operation has a method of its name, after an underscore."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines: list[str] = []
        self.label = "entry"
        self._numbers = itertools.count()
        self._names: dict[Op, str] = {}

    def fresh(self, op: Op | None = None) -> str:
        name = f"%v{next(self._numbers)}"
        if op:
            self._names[op] = name
        return name

    def name(self, value: Value) -> str:
        return literal(value) if isinstance(value, Constant) else self._names[value]

    def typed(self, value: Value) -> str:
        return f"{REGISTERS[value.type]} {self.name(value)}"

    def emit(self, instruction: str) -> str:
        """Append an instruction, and return the name of its result."""
        name = self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return name

    def new_label(self) -> str:
        return f"b{next(self._numbers)}"

    def go_on(self, ending: str, label: str) -> None:
        """End LLVM's block, and start another."""
        self.lines += [ending, f"{label}:"]
        self.label = label

    def block(self, block: Block) -> None:
        for op in block.ops:
            if result := getattr(self, f"_{op.name}", self._arithmetic)(op):
                self._names[op] = result

    def _arithmetic(self, op: Op) -> str:
        typed = [self.typed(value) for value in op.operands]
        register = REGISTERS[op.operands[0].type]
        if op.name in INTRINSICS:
            symbol = f"llvm.{op.name}.{'f64' if op.type == 'f' else register}"
            return self._invoke(register, symbol, typed)
        if op.name.endswith("_overflows"):
            pair = self._invoke("{i64, i1}", f"llvm.s{op.name[:3]}.with.overflow.i64", typed)
            return self.emit(f"extractvalue {{i64, i1}} {pair}, 1")
        fields = {f"t{i}": each for i, each in enumerate(typed)} | {"flags": " ".join(op.flags)}
        for line in template(op):
            fields["r"] = self.emit(line.format(*map(self.name, op.operands), **fields))
        if "likely" in op.flags:
            self.lines[-1] += f", {LIKELY}"
        return fields["r"]

    def _invoke(self, result: str, symbol: str, arguments: list[str], traits: str = "") -> str:
        self.module.declare(result, symbol, (each.split()[0] for each in arguments), traits)
        return self.emit(f'call {result} @"{symbol}"({", ".join(arguments)})')

    def _call(self, op: Op) -> str:
        callee, arguments = op.subject, [self.typed(value) for value in op.operands]
        if isinstance(callee, Function):
            return self.emit(f'call double @"{self.module.define(callee)}"({", ".join(arguments)})')
        assert isinstance(callee, External)
        arguments += ["i32 0"] * callee.cython
        return self._invoke("double", callee.symbol, arguments, f"{PURE} speculatable")

    def _call_if(self, op: Op) -> str:
        callee, (rare, usual, *values) = op.subject, op.operands
        assert isinstance(callee, External)
        arguments = [*map(self.typed, values), *["i32 0"] * callee.cython]
        before, call, after = self.label, self.new_label(), self.new_label()
        self.go_on(f"br {self.typed(rare)}, label %{call}, label %{after}, {RARE}", call)
        result = self._invoke("double", callee.symbol, arguments, f"{PURE} cold nobuiltin")
        parameters = [each.split()[0] for each in arguments]
        self.lines[-1] += " " + self.module.masked_form(callee.symbol, parameters)
        self.go_on(f"br label %{after}", after)
        return self.emit(f"phi double [{self.name(usual)}, %{before}], [{result}, %{call}]")


class ProcedureEmitter(Emitter):
    """Also writes memory, loops and control flow."""

    def __init__(self, module: Module, cheap_masks: bool) -> None:
        super().__init__(module)
        self._cheap_masks = cheap_masks
        self._entry = ["%fuel = alloca i64", f"store i64 {FUEL}, ptr %fuel"]
        self._homes: dict[Local | Buffer, str] = {}
        self._tags: dict[object, str] = {}
        self._draws = False

    def define(self, procedure: Procedure) -> list[str]:
        """The lines of `batch`, of `release` and of all that they need."""
        labels = {block: self.new_label() for block in procedure.blocks}
        ending = f"br label %{labels[procedure.blocks[0]]}"
        for block, label in labels.items():
            self.go_on(ending, label)
            self.block(block)
            ending = self._exit(block, labels)
        self.go_on(ending, "fail")
        save, rewind = (runtime.SAVE_STREAM, runtime.REWIND_STREAM) if self._draws else ("", "")
        point = [runtime.POINT + " {", "entry:", *self._entry, save, *self.lines, rewind]
        return [runtime.GROW, runtime.BATCH, *point, "ret i1 false", "}", *self._release()]

    def _exit(self, block: Block, labels: dict[Block, str]) -> str:
        if block.exit is None:
            return "br label %fail"
        targets = ", ".join(f"label %{labels[target]}" for target in block.exit.targets)
        if block.exit.condition:
            return f"br {self.typed(block.exit.condition)}, {targets}"
        return f"br {targets}" if targets else "ret i1 true"

    def _release(self) -> list[str]:
        self.lines = ["define void @release(ptr %context) cold {"]
        for buffer, word in self._homes.items():
            if isinstance(buffer, Buffer) and buffer.home == "scratch":
                word = self.emit(f"getelementptr i64, ptr %context, i64 {buffer.extent}")
                block = self.emit(f"getelementptr i64, ptr {word}, i64 {SCRATCH_WORDS - 1}")
                self.lines.append(f"call void @free(ptr {self.emit(f'load ptr, ptr {block}')})")
        return [*self.lines, "ret void", "}"]

    def _at_entry(self, instruction: str) -> str:
        name = self.fresh()
        self._entry.append(f"{name} = {instruction}")
        return name

    def _word(self, word: object) -> str:
        return self._at_entry(f"getelementptr i64, ptr %context, i64 {word}")

    def _home(self, place: object) -> str:
        """The address of a variable or a buffer; of scratch memory, that of its words."""
        assert isinstance(place, Local | Buffer)
        if place not in self._homes:
            self._homes[place] = self._allocate(place)
        return self._homes[place]

    def _allocate(self, place: Local | Buffer) -> str:
        match place:
            case Local():
                return self._at_entry(f"alloca {REGISTERS[place.type]}")
            case Buffer(element, "stack", int(count)):
                alignment = 8 * LANES if count >= LANES else 8
                return self._at_entry(f"alloca [{count} x {ELEMENTS[element]}], align {alignment}")
            case Buffer(home="scratch"):
                return self._word(place.extent)
            case Buffer(home="data"):
                return self._at_entry(f"load ptr, ptr {self._word(place.extent)}")
        width = place.extent if isinstance(place.extent, int) else self.name(place.extent)
        table = "%inputs" if place.home == "point" else "%outputs"
        offset = self._at_entry(f"mul i64 %row, {width}")
        return self._at_entry(f"getelementptr double, ptr {table}, i64 {offset}")

    def _tag(self, owner: object) -> str:
        """A suffix for loads and stores, which tells LLVM that no other owner's memory overlaps."""
        if owner not in self._tags:
            kind = self.module.metadata(f'!{{!"m{len(self._tags)}", !{{!"memory"}}, i64 0}}')
            self._tags[owner] = f"!tbaa {self.module.metadata(f'!{{{kind}, {kind}, i64 0}}')}"
        return self._tags[owner]

    def _start(self, buffer: Buffer) -> str:
        home = self._home(buffer)
        if buffer.home == "scratch":
            return self.emit(f"load ptr, ptr {home}, {self._tag(home)}")
        return home

    def _element(self, op: Op) -> tuple[str, str]:
        """LLVM's type for the element that is loaded or stored, and its tagged address."""
        assert isinstance(op.subject, Buffer)
        element, start = ELEMENTS[op.subject.element], self._start(op.subject)
        index = self.typed(op.operands[0])
        address = self.emit(f"getelementptr inbounds {element}, ptr {start}, {index}")
        return element, f"ptr {address}, {self._tag(op.subject)}"

    def _input(self, op: Op) -> str:
        return self._at_entry(f"load {REGISTERS[op.type]}, ptr {self._word(op.subject)}")

    def _get(self, op: Op) -> str:
        return self.emit(f"load {REGISTERS[op.type]}, ptr {self._home(op.subject)}")

    def _set(self, op: Op) -> None:
        self.lines.append(f"store {self.typed(op.operands[0])}, ptr {self._home(op.subject)}")

    def _load(self, op: Op) -> str:
        element, address = self._element(op)
        value = self.emit(f"load {element}, {address}")
        if op.type == "b":
            return self.emit(f"icmp ne i8 {value}, 0")
        is_whole = element == REGISTERS[op.type]
        return value if is_whole else self.emit(f"sext {element} {value} to i64")

    def _store(self, op: Op) -> None:
        (element, address), value = self._element(op), op.operands[1]
        name = self.name(value)
        if element != REGISTERS[value.type]:
            conversion = "zext" if value.type == "b" else "trunc"
            name = self.emit(f"{conversion} {self.typed(value)} to {element}")
        self.lines.append(f"store {element} {name}, {address}")

    def _reserve(self, op: Op) -> None:
        home, grow, after = self._home(op.subject), self.new_label(), self.new_label()
        needed = self.emit(f"mul {self.typed(op.operands[0])}, 8")
        size = self.emit(f"getelementptr i64, ptr {home}, i64 1")
        held = self.emit(f"load i64, ptr {size}, {self._tag(home)}")
        is_short = self.emit(f"icmp uge i64 {needed}, {held}")
        self.go_on(f"br i1 {is_short}, label %{grow}, label %{after}", grow)
        self._require(self.emit(f"call i1 @grow(ptr {home}, i64 {needed})"), after)

    def _foreign(self, op: Op) -> str | None:
        callee, (address, *values) = op.subject, op.operands
        assert isinstance(callee, Foreign)
        self._draws |= callee.draws
        arguments = ["ptr %stream"] * callee.draws
        for buffer in callee.arguments:
            arguments.append(f"ptr {self._start(buffer)}" if buffer else self.typed(values.pop(0)))
        routine = self.emit(f"inttoptr {self.typed(address)} to ptr")
        listed = ", ".join(arguments).replace("i1 ", "i1 zeroext ")
        call = f"call {REGISTERS[op.type]} {routine}({listed})"
        if op.type:
            return self.emit(call)
        self.lines.append(call)
        return None

    def _guard(self, op: Op) -> None:
        self._require(self.name(op.operands[0]), self.new_label())

    def _require(self, condition: str, after: str) -> None:
        self.go_on(f"br i1 {condition}, label %{after}, label %fail, {LIKELY}", after)

    def _if(self, op: Op) -> None:
        inside, after = self.new_label(), self.new_label()
        self.go_on(f"br {self.typed(op.operands[0])}, label %{inside}, label %{after}", inside)
        self.block(op.body or Block())
        self.go_on(f"br label %{after}", after)

    def _burn(self, passes: str) -> str:
        """Count passes of a loop, and return the fuel that is left."""
        left = self.emit(f"sub i64 {self.emit('load i64, ptr %fuel')}, {passes}")
        self.lines.append(f"store i64 {left}, ptr %fuel")
        return left

    def _spend(self, op: Op) -> None:
        self._burn(self.name(op.operands[0]))

    def _poll(self, _op: Op) -> None:
        ask, after = self.new_label(), self.new_label()
        has_fuel = self.emit(f"icmp sgt i64 {self._burn('1')}, 0")
        self.go_on(f"br i1 {has_fuel}, label %{after}, label %{ask}, {LIKELY}", ask)
        self.lines.append(f"store i64 {FUEL}, ptr %fuel")
        callback = self.emit(f"load ptr, ptr {self._word(POLL_WORD)}")
        effects = "cold nounwind memory(argmem: read, inaccessiblemem: readwrite)"
        answer = self.emit(f"call i64 {callback}(ptr nocapture %inputs, i64 %row) {effects}")
        self._require(self.emit(f"icmp eq i64 {answer}, {GO_ON}"), after)

    def _loop(self, op: Op) -> None:
        start, stop = map(self.name, op.operands)
        count = self.emit(f"sub i64 {stop}, {start}")
        self._burn(self._invoke("i64", "llvm.smax.i64", [f"i64 {count}", "i64 0"]))
        *bulk, rest = self._stretches(op)
        for hints in bulk:
            whole = self.emit(f"add i64 {start}, {self.emit(f'and i64 {count}, {-4 * LANES}')}")
            self._stretch(op, start, whole, hints)
            start = whole
        self._stretch(op, start, stop, rest)

    def _stretches(self, loop: Op) -> list[tuple[str, ...]]:
        """The hints for one loop; or for two, of which the first takes whole groups of vectors.

        Four vectors at a time hide the latency of exp and log. A scalar remainder would cost as
        much as several vectors, so it is masked instead on CPUs where masks are free.
        """
        if "innermost" not in loop.flags:
            return [(ROLLED,) if "rolled" in loop.flags else ()]
        stop = loop.operands[1]
        if isinstance(stop, Constant) and stop.number < 4 * LANES:
            return [(ROLLED, MASKED) if self._cheap_masks else (ROLLED,)]
        if not self._cheap_masks:
            return [()]
        if isinstance(stop, Op) and stop.name != "input":
            return [(ROLLED,)]  # Mostly rows of a triangle, which are read back at once.
        return [(ROLLED, FOUR_VECTORS), (ROLLED, MASKED)]

    def _stretch(self, loop: Op, start: str, stop: str, hints: tuple[str, ...]) -> None:
        before, index, following = self.label, self.fresh(loop), self.fresh()
        header, body, latch, after = (self.new_label() for _ in range(4))
        self.go_on(f"br label %{header}", header)
        self.lines.append(f"{index} = phi i64 [{start}, %{before}], [{following}, %{latch}]")
        more = self.emit(f"icmp slt i64 {index}, {stop}")
        self.go_on(f"br i1 {more}, label %{body}, label %{after}", body)
        self.block(loop.body or Block())
        self.go_on(f"br label %{latch}", latch)
        self.lines.append(f"{following} = add nuw nsw i64 {index}, 1")
        notes = self.module.metadata(f"distinct !{{{', '.join(['{self}', *hints])}}}")
        self.go_on(f"br label %{header}, !llvm.loop {notes}", after)
