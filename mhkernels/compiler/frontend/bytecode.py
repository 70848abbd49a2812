"""A function's bytecode, with the differences between Python versions smoothed out.

Bytecode is what actually runs: a function from a notebook or the REPL has no source file, and a
file may have been edited since it was imported. Exception handlers are left out, because a point
that raises goes back to Python.
"""

import dis
import sys
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

IGNORED = {"NOP", "RESUME", "PRECALL", "EXTENDED_ARG", "COPY_FREE_VARS", "NOT_TAKEN"}
SYNONYMS = {
    "JUMP_FORWARD": "JUMP",
    "JUMP_BACKWARD": "JUMP",
    "JUMP_BACKWARD_NO_INTERRUPT": "JUMP",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_CLOSURE": "LOAD_FAST",
    "LOAD_SMALL_INT": "LOAD_CONST",
    "POP_ITER": "POP_TOP",
    "DICT_MERGE": "DICT_UPDATE",
    "RERAISE": "RAISE_VARARGS",
}
PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
READS = {"LOAD_FAST", "LOAD_FAST_AND_CLEAR", "LOAD_DEREF", "STORE_DEREF", "MAKE_CELL"}
WRITES = {"STORE_FAST", "DELETE_FAST"}
# Exceptions that no floating-point error or warning of NumPy's is an instance of.
UNRELATED = {
    *("ValueError", "TypeError", "IndexError", "KeyError", "AttributeError", "ImportError"),
    *("LinAlgError", "ZeroDivisionError", "OverflowError", "AssertionError", "RuntimeError"),
}
ENDS = {"JUMP", "RETURN_VALUE", "RAISE_VARARGS"}


class Instruction(NamedTuple):
    name: str
    number: int = 0
    value: Any = None
    line: int = 0
    target: int | None = None


def _normalise(given: dis.Instruction, code: CodeType) -> list[tuple[str, int, Any]]:
    name = given.opname.replace("_FORWARD_IF", "_IF").replace("_BACKWARD_IF", "_IF")
    name, number, value = SYNONYMS.get(name, name), given.arg or 0, given.argval
    null = ("PUSH_NULL", 0, None)
    if name in IGNORED:
        return []
    if name in PAIRS:
        return [(each, 0, variable) for each, variable in zip(PAIRS[name], value, strict=True)]
    if name == "RETURN_CONST":
        return [("LOAD_CONST", 0, value), ("RETURN_VALUE", 0, None)]
    if name == "END_FOR":
        return [("POP_TOP", 0, None)] * (2 if sys.version_info < (3, 13) else 1)
    if name == "LOAD_METHOD" or (
        name == "LOAD_ATTR" and sys.version_info >= (3, 12) and number & 1
    ):
        return [("LOAD_ATTR", 0, value), null]
    if name in ("LOAD_GLOBAL", "LOAD_SUPER_ATTR") and number & 1:
        return _with_null(name, value, null)
    if name == "KW_NAMES":
        value = code.co_consts[number]
    return [(name, number, given.argrepr if name in ("BINARY_OP", "CALL_INTRINSIC_1") else value)]


def _with_null(name: str, value: Any, null: Any) -> list[tuple[str, int, Any]]:
    # Until 3.13 the empty slot of a call lies under the function, whose attributes may be next.
    if name == "LOAD_GLOBAL" and sys.version_info < (3, 13):
        return [null, (name, 0, value)]
    return [(name, 0, value), null]


class Bytecode:
    """Instructions by position, with what the translator needs to know about their order."""

    def __init__(self, code: CodeType) -> None:
        listed: list[Instruction] = []
        positions, line = {}, code.co_firstlineno
        for given in dis.get_instructions(code):
            positions[given.offset] = len(listed)
            line = (given.positions and given.positions.lineno) or line
            target = given.argval if given.opcode in dis.hasjrel else None
            listed += [Instruction(*each, line, target) for each in _normalise(given, code)]
        self.instructions = [
            each if each.target is None else each._replace(target=positions[each.target])
            for each in listed
        ]
        # Each side of `return a if c else b` returns for itself, so their types need not agree.
        for at, each in enumerate(self.instructions):
            if each.name == "JUMP" and self.instructions[each.target or 0].name == "RETURN_VALUE":
                self.instructions[at] = Instruction("RETURN_VALUE", line=each.line)
        self._successors = self._explore()
        self.targets = {self.instructions[at].target for at in self._successors}
        self.loop_ends = self._find_loops()
        self.live = self._find_live()
        self.doomed = self._find_doomed()
        self.catches_floating_errors = self._find_wide_handler()

    def _find_wide_handler(self) -> int:
        """The line of a handler that might catch a floating-point error, or 0."""
        for at, each in enumerate(self.instructions):
            if each.name == "PUSH_EXC_INFO" and (line := self._wide_clause(at + 1)):
                return line
        return 0

    def _wide_clause(self, at: int) -> int:
        """Follows a handler from one `except` clause to the next."""
        first, names = self.instructions[at], list[str]()
        if first.name in ("RAISE_VARARGS", "WITH_EXCEPT_START"):
            return 0
        while (each := self.instructions[at]).name.startswith(("LOAD_", "BUILD_TUPLE")):
            if each.name == "LOAD_ATTR":
                names.pop()
            names += [each.value] * (each.name != "BUILD_TUPLE")
            at += 1
        if each.name != "CHECK_EXC_MATCH" or not UNRELATED.issuperset(names):
            return first.line
        return self._wide_clause(self.instructions[at + 1].target or 0)

    def _explore(self) -> dict[int, list[int]]:
        """The successors of each instruction that can be reached without an exception."""
        successors: dict[int, list[int]] = {}
        waiting = [0]
        while waiting:
            if (at := waiting.pop()) not in successors:
                name, _, _, _, target = self.instructions[at]
                successors[at] = [at + 1] * (name not in ENDS) + (
                    [] if target is None else [target]
                )
                waiting += successors[at]
        return dict(sorted(successors.items(), reverse=True))

    def _find_loops(self) -> dict[int, int]:
        """For the start of each loop, its last instruction. Loops nest."""
        ends: dict[int, int] = {}
        for at, successors in self._successors.items():
            for start in successors:
                if start <= at:
                    ends.setdefault(start, at)
        for start in sorted(ends, reverse=True):
            for inner in sorted(ends):
                if start < inner <= ends[start]:
                    ends[start] = max(ends[start], ends[inner])
        return ends

    def _find_live(self) -> dict[int, frozenset[str]]:
        """The variables that may still be read, before each instruction."""
        live: dict[int, frozenset[str]] = dict.fromkeys(self._successors, frozenset())
        before = None
        while live != before:
            before = dict(live)
            for at, successors in self._successors.items():
                name, _, value, _, _ = self.instructions[at]
                after = frozenset[str]().union(*(live[each] for each in successors))
                live[at] = (
                    after | {value}
                    if name in READS
                    else after - {value}
                    if name in WRITES
                    else after
                )
        return live

    def _find_doomed(self) -> set[int]:
        """Where every way on leads to a `raise`, so that its message need not be compiled."""
        doomed: set[int] = set()
        for at, successors in self._successors.items():
            if self.instructions[at].name != "RETURN_VALUE" and doomed.issuperset(successors):
                doomed.add(at)
        return doomed


@lru_cache(maxsize=512)
def read(code: CodeType) -> Bytecode:
    """Equal code objects have equal lines too, so they can share a program."""
    return Bytecode(code)
