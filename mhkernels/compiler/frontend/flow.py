"""Follows control flow: both sides of each branch, and each loop until its types settle."""

import contextlib
import os
from collections import defaultdict
from typing import Any

from mhkernels.compiler.context import FUEL
from mhkernels.compiler.frontend import (
    bytecode,
    containers,
    joins,
    numbers,
    opcodes,
    sizes,
)
from mhkernels.compiler.frontend.containers import Cursor
from mhkernels.compiler.frontend.joins import Join, Path
from mhkernels.compiler.frontend.state import (
    DeadEnd,
    Fact,
    NotConstant,
    Restart,
    Unsupported,
    builder,
    translation,
)
from mhkernels.compiler.frontend.values import Closure, Known, List, Number
from mhkernels.compiler.ir.nodes import Block, Recursion

RETURN = -1
MAX_DEPTH = 50
MAX_ATTEMPTS = 12
MAX_OPERATIONS = 40_000
# Unrolling makes positions constant, so that `data[group == g]` is done once and lists stay small.
# Loops are unrolled unasked while that makes few copies of their body, and little code.
UNASKED_COPIES = 8
UNASKED_OPERATIONS = 400
LONG_LOOP = 24

Pending = defaultdict[int, list[Path]]


class Frame:
    """One call of a function."""

    def __init__(self, function: Closure, variables: dict[str, Any], yields: List | None) -> None:
        self.function = function
        self.program = bytecode.read(function.code)
        self.variables = variables
        self.stack: list[Any] = []
        self.yields = yields
        self.keyword_names: tuple[str, ...] = ()
        self.position = 0
        self.visit = 0
        self.is_users = isinstance(function.scope, Known)
        self._began = translation().tick()
        self._pending: Pending = defaultdict(list)

    @property
    def place(self) -> str:
        line = self.program.instructions[self.position].line
        return f"{os.path.basename(self.function.code.co_filename)}, line {line}"

    def run(self) -> list[Path]:
        """Translate the call. Each path that returns has the returned value as its stack."""
        state = translation()
        if len(state.frames) >= MAX_DEPTH:
            raise Unsupported("recursion whose depth is not a small constant")
        state.frames.append(self)
        try:
            if state.strict and (line := self.program.catches_floating_errors):
                raise self._unseen_errors(line)
            self.go(0)
            self._run_range(0, len(self.program.instructions))
        except Exception as error:
            if not isinstance(error, Restart) and getattr(error, "place", None) is None:
                error.place = state.place()  # type: ignore[attr-defined]
            raise
        finally:
            state.frames.pop()
        return self._pending[RETURN]

    def _unseen_errors(self, line: int) -> Unsupported:
        """Compiled code does not notice an overflow, so it could never run the handler."""
        error = Unsupported("an `except` clause that NumPy's errors are set to reach")
        error.place = f"{os.path.basename(self.function.code.co_filename)}, line {line}"
        return error

    def go(self, target: int, *pushed: Any) -> None:
        """End this block. The path goes on at the target, with more values on its stack."""
        path = Path(
            builder().block, dict(self.variables), (*self.stack, *pushed), dict(translation().heap)
        )
        self._pending[target].append(path)

    def go_if(self, condition: bool | Number, target: int, *pushed: Any) -> bool:
        """The same, where the condition holds. Returns whether it always does."""
        if isinstance(condition, Number):
            builder().block, otherwise = builder().branch(condition.node)
            self.go(target, *pushed)
            builder().block = otherwise
        elif condition:
            self.go(target, *pushed)
        return condition is True

    def go_on_apart(self, outcomes: list[Path]) -> None:
        """Go on from a call separately for each way in which it returns."""
        variables, stack, position = self.variables, self.stack, self.position + 1
        for block, _, (result,), heap in outcomes:
            path = Path(block, variables, (*stack, result), heap)
            if position in self.program.targets:
                self._pending[position].append(path)
            else:
                self._run_block(position, path)

    def finish(self, outcomes: list[Path]) -> None:
        self._pending[RETURN] += outcomes

    def _run_range(self, first: int, last: int) -> None:
        while starts := [at for at in self._pending if first <= at <= last]:
            self.position = start = min(starts)
            paths = self._pending.pop(start)
            with contextlib.suppress(DeadEnd):
                path = joins.merge(paths, self.program.live[start], self._began)
                if start in self.program.loop_ends:
                    self._loop(start, path)
                else:
                    self._run_block(start, path)

    def _run_block(self, start: int, path: Path) -> None:
        state = translation()
        builder().block, state.heap = path.block, dict(path.heap)
        self.variables, self.stack = dict(path.variables), list(path.stack)
        self.position = start
        if builder().size > MAX_OPERATIONS:
            raise Unsupported("a function that becomes this long when its loops are written out")
        with contextlib.suppress(DeadEnd):
            while True:
                self.visit = state.tick()
                if self.position in self.program.doomed:
                    state.dead_end()
                if opcodes.execute(self, self.program.instructions[self.position]):
                    return
                self.position += 1
                if self.position in self.program.targets:
                    self.go(self.position)
                    return

    def _run_body(self, start: int, path: Path) -> tuple[list[Path], Pending]:
        """One pass of a loop: the paths that go round again, and those that leave."""
        outer, self._pending = self._pending, defaultdict(list)
        try:
            self._run_block(start, path)
            self._run_range(start + 1, self.program.loop_ends[start])
            return self._pending.pop(start, []), self._pending
        finally:
            self._pending = outer

    def _leave_by(self, exits: Pending) -> None:
        for target, paths in exits.items():
            self._pending[target] += paths

    def _pass_once(self, start: int, path: Path) -> Path:
        again, exits = self._run_body(start, path)
        self._leave_by(exits)
        if not again:
            raise DeadEnd
        self.position = start
        return joins.merge(again, self.program.live[start], self._began)

    def _loop(self, start: int, path: Path) -> None:
        state = translation()
        site, count = state.site(), None
        if self.program.instructions[start].name == "FOR_ITER":
            items = path.stack[-1].items
            if items.eager and self.is_users and not self.function.code.co_name.startswith("<"):
                raise Unsupported("a `for` statement over a generator")
            count = sizes.estimate(items.length) if sizes.is_fixed(items.length) else None
            needed = items.varied or ("unrolled", site) in state.facts
            tiny = (
                isinstance(items.length, int) and items.length * state.unrolling <= UNASKED_COPIES
            )
            if needed or (tiny and ("rolled", site) not in state.facts):
                self._unroll(start, path, containers.written_out_length(items), needed)
                return
        if ("peeled", site) in state.facts:
            path = self._peel(start, path)
        can_unroll = count is not None and count <= containers.MAX_WRITTEN_OUT
        unroll: tuple[Fact, ...] = (("unrolled", site),) if can_unroll else ()
        short = count is not None and count * state.unrolling <= containers.SHORT
        try:
            self._repeat(start, path, unroll, short and ("rolled", site) not in state.facts)
        except NotConstant:
            if any(map(state.learn, unroll)):
                raise Restart from None
            raise

    def _unroll(self, start: int, path: Path, count: int, needed: bool) -> None:
        state = translation()
        site, limit = state.site(), builder().size + UNASKED_OPERATIONS
        outer, state.unrolling = (
            state.unrolling,
            state.unrolling * max(count, 1),
        )
        try:
            for position in range(count + 1):
                if not needed and position < count and builder().size > limit:
                    state.learn(("rolled", site))
                    raise Restart
                path = self._pass_once(start, _with_cursor(path, position, position < count))
        finally:
            state.unrolling = outer

    def _peel(self, start: int, path: Path) -> Path:
        if self.program.instructions[start].name == "FOR_ITER":
            builder().block = path.block
            numbers.require(sizes.holds("gt", path.stack[-1].items.length, 0))
            path = _with_cursor(path._replace(block=builder().block), 0, True)
        return self._pass_once(start, path)

    def _repeat(self, start: int, entry: Path, unroll: tuple[Fact, ...], short: bool) -> None:
        """Write a real loop, again and again until its variables keep their types."""
        code, live = builder(), self.program.live[start]
        state = translation()
        peel: tuple[Fact, ...] = (("peeled", state.site()),)
        seen = [entry]
        if self.program.instructions[start].name == "FOR_ITER":
            seen.append(_with_cursor(entry, -1, None))  # The counter is sure to change.
        join = Join(seen, live, unroll, peel, short)
        undo, copies = code.savepoint(), dict(state.copies)
        for _ in range(MAX_ATTEMPTS):
            first, header = code.new_block(), code.new_block()
            code.block = entry.block
            code.jump(first)
            join.enter(entry._replace(block=first), header, self._began)
            state.loops.append(state.tick())
            loops = code.loops
            try:
                again, exits = self._run_body(start, join.leave(header))
                self.position = start
                seen += again
                wider = Join(seen, live, unroll, peel, short)
                if wider.plans == join.plans:
                    self._close(join, again, exits, first, header, code.loops > loops)
                    self._leave_by(exits)
                    return
            finally:
                state.loops.pop()
            join, state.copies = wider, dict(copies)
            undo()
        raise Unsupported("a loop whose variables keep changing their type")

    def _close(
        self,
        join: Join,
        again: list[Path],
        exits: Pending,
        before: Block,
        header: Block,
        nests: bool,
    ) -> None:
        """Lead the paths that go round again back to the top of the loop.

        Unless it is sure to end soon, the loop looks now and then at whether the run must stop.
        """
        is_for = self.program.instructions[self.position].name == "FOR_ITER"
        code, is_last, polls = builder(), None, True
        if is_for and again and not nests:
            length = again[0].stack[-1].items.length
            if sizes.is_fixed(length) and sizes.holds("le", length, FUEL):
                code.block, polls = before, False
                code.spend(numbers.node(length))
        if is_for and len(again) == 1 and sum(map(len, exits.values())) == 1:
            code.block, cursor = again[0].block, again[0].stack[-1]
            if sizes.estimate(cursor.items.length) >= LONG_LOOP:
                is_last = numbers.compare("ge", cursor.position, cursor.items.length)
        for path in again:
            join.enter(path, header, self._began)
            if polls:
                code.poll()
        if is_last:
            code.procedure.recursions.append(Recursion(before, header, code.block, is_last.node))


def _with_cursor(path: Path, position: int, has_next: bool | None) -> Path:
    return path._replace(stack=(*path.stack[:-1], Cursor(path.stack[-1].items, position, has_next)))
