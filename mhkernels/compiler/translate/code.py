"""The LLVM function being written. It evaluates one point, and returns whether it could.

A block that is never closed ends in failure, so giving up on a path takes no code at all.
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from mhkernels.compiler.task import GO_ON, POLL_WORD

# A piece of scratch memory is three words: its aligned start, its size, and what malloc gave.
SCRATCH_WORDS = 3
GROW = """
declare ptr @malloc(i64)
declare void @free(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define internal i1 @grow(ptr %start.word, i64 %needed) noinline cold nounwind {
  %size.word = getelementptr i64, ptr %start.word, i64 1
  %block.word = getelementptr i64, ptr %start.word, i64 2
  %old.start = load ptr, ptr %start.word
  %old.size = load i64, ptr %size.word
  %old.block = load ptr, ptr %block.word
  %wanted = add i64 %needed, %old.size
  %size = add i64 %wanted, 64
  %total = add i64 %size, 64
  %block = call ptr @malloc(i64 %total)
  %got = icmp ne ptr %block, null
  br i1 %got, label %move, label %done
move:
  %address = ptrtoint ptr %block to i64
  %negated = sub i64 0, %address
  %gap = and i64 %negated, 63
  %start = getelementptr i8, ptr %block, i64 %gap
  call void @llvm.memcpy.p0.p0.i64(ptr %start, ptr %old.start, i64 %old.size, i1 false)
  call void @free(ptr %old.block)
  store ptr %start, ptr %start.word
  store i64 %size, ptr %size.word
  store ptr %block, ptr %block.word
  br label %done
done:
  ret i1 %got
}
"""
BATCH = """
define i64 @batch(ptr %context, ptr %inputs, i64 %count, ptr %outputs) nounwind {
entry:
  br label %test
test:
  %row = phi i64 [0, %entry], [%next, %work]
  %more = icmp slt i64 %row, %count
  br i1 %more, label %work, label %done
work:
  %finished = call i1 @point(ptr %context, ptr %inputs, i64 %row, ptr %outputs)
  %next = add i64 %row, 1
  br i1 %finished, label %test, label %done
done:
  ret i64 %row
}
"""
# Passes of loops, in one evaluation, between two looks at whether the run must stop.
FUEL = 2**20
SCALAR_PREFIX = "mhkernels.compiler.math."
FAILS = "br label %fail"
PURE = "nounwind willreturn speculatable memory(none)"
ATTRIBUTES = 'noinline nounwind "prefer-vector-width"="512"'


@dataclass(eq=False)
class Block:
    label: str
    lines: list[str] = field(default_factory=list)
    ending: str = FAILS


class Code:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._declarations: dict[str, None] = {}
        self._metadata: list[str] = []
        self._scratch: list[int] = []
        self._likely = self.metadata('!"branch_weights", i32 2000, i32 1')
        self._tag_root = self.metadata('!"memory"')
        self.words = POLL_WORD + 1
        self.loops = 0  # how many have been written
        self.recursions: list[tuple[Block, Block]] = []  # the block before, and the header
        self.scalars: dict[str, tuple[Callable[..., Any], int]] = {}
        self.blocks: list[Block] = []
        self.prologue = Block("entry")
        self.failure = Block("fail", ending="ret i1 false")
        self.block = self.new_block()
        self.jump(self.block, self.prologue)
        self._fuel = self.allocate("i64")
        self.do(f"store i64 {FUEL}, ptr {self._fuel}", self.prologue)

    def emit(self, instruction: str, block: Block | None = None) -> str:
        """Append an instruction, and return the name of its result."""
        name = f"%v{next(self._numbers)}"
        self.do(f"{name} = {instruction}", block)
        return name

    def do(self, instruction: str, block: Block | None = None) -> None:
        (block or self.block).lines.append(instruction)

    def call(self, result: str, symbol: str, *args: tuple[str, str], pure: bool = True) -> str:
        """Call an LLVM intrinsic or an outside function. Each argument is a type and a name."""
        kinds = ", ".join(kind for kind, _ in args)
        self._declarations[f'declare {result} @"{symbol}"({kinds}) {PURE if pure else ""}'] = None
        return self.emit(f'call {result} @"{symbol}"({", ".join(map(" ".join, args))})')

    def call_scalar(self, name: str, function: Callable[..., Any], args: list[str]) -> str:
        """Call a function of float64s from `mhkernels.compiler.math`."""
        symbol = SCALAR_PREFIX + name
        self.scalars[symbol] = function, len(args)
        return self.call("double", symbol, *(("double", argument) for argument in args))

    def metadata(self, content: str) -> str:
        self._metadata.append(f"!{{{content}}}")
        return f"!{len(self._metadata) - 1}"

    def new_tag(self) -> str:
        """A suffix for loads and stores, which tells LLVM that no other tag's memory overlaps."""
        kind = self.metadata(f'!"m{len(self._metadata)}", {self._tag_root}, i64 0')
        return f"!tbaa {self.metadata(f'{kind}, {kind}, i64 0')}"

    def allocate(self, kind: str, count: int = 1) -> str:
        alignment = 64 if count >= 8 else 8
        return self.emit(f"alloca [{count} x {kind}], align {alignment}", self.prologue)

    def word(self, index: int) -> str:
        return self.emit(f"getelementptr i64, ptr %context, i64 {index}", self.prologue)

    def new_word(self) -> int:
        self.words += 1
        return self.words - 1

    def new_scratch(self) -> int:
        self._scratch.append(self.words)
        self.words += SCRATCH_WORDS
        return self._scratch[-1]

    def new_block(self) -> Block:
        self.blocks.append(Block(f"b{next(self._numbers)}"))
        return self.blocks[-1]

    def jump(self, target: Block, source: Block | None = None, note: str = "") -> None:
        (source or self.block).ending = f"br label %{target.label}{note}"

    def branch(self, condition: str, note: str = "") -> tuple[Block, Block]:
        yes, no = self.new_block(), self.new_block()
        self.block.ending = f"br i1 {condition}, label %{yes.label}, label %{no.label}{note}"
        return yes, no

    def require(self, condition: str) -> None:
        self.block, _ = self.branch(condition, f", !prof {self._likely}")

    def succeed(self) -> None:
        self.block.ending = "ret i1 true"

    def spend(self, passes: str, block: Block | None = None) -> str:
        """Count the passes of a loop, and return the fuel that is left."""
        self.loops += 1
        fuel = self.emit(f"load i64, ptr {self._fuel}", block)
        left = self.emit(f"sub i64 {fuel}, {passes}", block)
        self.do(f"store i64 {left}, ptr {self._fuel}", block)
        return left

    def poll(self) -> None:
        """Count one pass. Once the fuel is gone, give up the point if the run must stop."""
        rest, self.block = self.branch(
            self.emit(f"icmp sgt i64 {self.spend('1')}, 0"), f", !prof {self._likely}"
        )
        self.do(f"store i64 {FUEL}, ptr {self._fuel}")
        ask = self.emit(f"load ptr, ptr {self.word(POLL_WORD)}")
        effects = "cold nounwind memory(argmem: read, inaccessiblemem: readwrite)"
        answer = self.emit(f"call i64 {ask}(ptr nocapture %inputs, i64 %row) {effects}")
        self.require(self.emit(f"icmp eq i64 {answer}, {GO_ON}"))
        self.jump(rest)
        self.block = rest

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        self.block, rest = self.branch(condition)
        yield
        self.jump(rest)
        self.block = rest

    @contextmanager
    def loop(self, start: str, stop: str, hints: tuple[str, ...]) -> Iterator[str]:
        """A loop over range(start, stop). `hints` are LLVM's loop metadata."""
        self.spend(
            self.call(
                "i64", "llvm.smax.i64", ("i64", self.emit(f"sub i64 {stop}, {start}")), ("i64", "0")
            )
        )
        counter = self.allocate("i64")
        self.do(f"store i64 {start}, ptr {counter}")
        header = self.new_block()
        self.jump(header)
        self.block = header
        index = self.emit(f"load i64, ptr {counter}")
        self.block, rest = self.branch(self.emit(f"icmp slt i64 {index}, {stop}"))
        yield index
        self.do(f"store i64 {self.emit(f'add nuw nsw i64 {index}, 1')}, ptr {counter}")
        notes = [self.metadata(hint) for hint in hints]
        self._metadata.append(f"distinct !{{{', '.join([f'!{len(self._metadata)}', *notes])}}}")
        self.jump(header, note=f", !llvm.loop !{len(self._metadata) - 1}")
        self.block = rest

    def __len__(self) -> int:
        return sum(len(block.lines) + 1 for block in self.blocks)

    def render(self) -> str:
        arguments = "ptr noalias %context, ptr noalias %inputs, i64 %row, ptr noalias %outputs"
        lines = [GROW, BATCH, *self._declarations, f"define i1 @point({arguments}) {ATTRIBUTES} {{"]
        for block in (self.prologue, *self.blocks, self.failure):
            lines += [f"{block.label}:", *block.lines, block.ending]
        lines += ["}", "define void @release(ptr %context) cold {"]
        for word in self._scratch:
            lines += [
                f"%w{word} = getelementptr i64, ptr %context, i64 {word + SCRATCH_WORDS - 1}",
                f"%p{word} = load ptr, ptr %w{word}",
                f"call void @free(ptr %p{word})",
            ]
        lines += ["ret void", "}"]
        lines += [f"!{number} = {content}" for number, content in enumerate(self._metadata)]
        return "\n".join(lines)
