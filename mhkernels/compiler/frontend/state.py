"""The translation in progress, and the ways in which it can stop.

Translation is optimistic: arrays are formulas, lists have a fixed length, loops are loops. Where
that proves wrong it learns a fact about the place at fault, and starts again with what it learnt.
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, NoReturn

from mhkernels.compiler.ir.builder import ProcedureBuilder
from mhkernels.compiler.ir.nodes import Procedure
from mhkernels.compiler.recipe import Input, RecipeStep

# A place in the program: the position in each function of the call stack.
Site = tuple[Any, ...]
# "stored": this array needs memory. "written": this result is changed later, so it cannot be data.
# "growing": this list's length is not fixed. "holds": it holds items of this dtype.
# "unrolled": this loop needs a constant counter. "rolled": it is too long to unroll by choice.
# "peeled": its first pass differs in types from the others.
Fact = tuple[Literal["stored", "written", "growing", "holds", "unrolled", "rolled", "peeled"], Site]


class Unsupported(Exception):
    """The construct that the message names cannot be compiled."""

    place: str | None = None


class NotConstant(Unsupported):
    """The same, unless unrolling a loop makes a value constant."""


class DeadEnd(Exception):
    """Python would raise on this path, so the code hands the point back."""


class Restart(Exception):
    """The translation has learnt something that it cannot go on without."""


class Interpreter(NamedTuple):
    """The way back up: a call is made of bytecode and objects, and those are made of calls."""

    run: Callable[..., list[Any]]
    bind: Callable[..., dict[str, Any]]
    construct: Callable[..., Any]
    users_method: Callable[..., Any]


class Translation:
    """One attempt to translate a function: the IR so far, and all that is known at its end."""

    def __init__(
        self,
        roots: tuple[Any, ...],
        facts: set[Fact],
        small: int,
        strict: bool,
        gradient: bool,
        interpreter: Interpreter,
    ) -> None:
        self.interpreter = interpreter
        self.builder = ProcedureBuilder(Procedure())
        # The first block is kept for the inputs, which are added as they are needed.
        self.builder.jump(start := self.builder.new_block())
        self.builder.block = start
        self.facts = facts
        self.small = small  # Lengths up to this are compiled in, and longer ones are data.
        self.strict = strict  # Whether NumPy has been told to raise its floating-point errors.
        self.gradient = gradient  # Whether the IR is to be differentiated.
        self.steps: list[RecipeStep] = []
        self.results: list[Any] = [roots]
        self.inputs: list[Input] = []
        self.memo: dict[Any, Any] = {}  # What is valid throughout the function.
        self.frames: list[Any] = []
        self.heap: dict[Any, Any] = {}  # The contents of lists, dicts and cells on this path.
        self.loops: list[int] = []  # When each enclosing loop of the user's began.
        self.unrolling = 1  # How many copies of the current code unrolled loops are making.
        self.copies: dict[tuple[Any, Any], tuple[float, str]] = {}
        self.sweep = 0  # Which loop of ours is being written, or 0.
        self.elements: dict[Any, Any] = {}  # What its body has computed so far.
        self.no_axes: list[Any] = []  # Numbers that Python has as arrays, which `+=` changes.
        self.newly_written: set[Site] = set()
        self.last_dead_end: str | None = None
        self._clock = itertools.count(1)
        self._arrays: dict[int, int] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this what `translation()` returns, in this thread, inside the `with` statement."""
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def tick(self) -> int:
        return next(self._clock)

    def site(self) -> Site:
        return tuple(frame.position for frame in self.frames)

    def array_site(self) -> Site:
        """One instruction can make several arrays, so they are numbered."""
        visit = self.frames[-1].visit if self.frames else 0
        self._arrays[visit] = self._arrays.get(visit, 0) + 1
        return (*self.site(), -self._arrays[visit])

    def learn(self, fact: Fact) -> bool:
        """Returns whether it is news."""
        new = fact not in self.facts
        self.facts.add(fact)
        return new

    def in_loop_since(self, time: int) -> bool:
        return bool(self.loops) and self.loops[-1] > time

    def place(self) -> str:
        """The file and line of the user's code that is being translated."""
        return next((frame.place for frame in reversed(self.frames) if frame.is_users), "")

    def dead_end(self) -> NoReturn:
        self.last_dead_end = self.place()
        raise DeadEnd


# Nearly every function of the front end writes IR, so the translation is scoped to the call as
# `np.errstate` is. Nothing outlives it, and translations in other threads or within it are apart.
_active = ContextVar[Translation]("translation")
translation = _active.get


def builder() -> ProcedureBuilder:
    """Where the translation in progress writes its IR."""
    return _active.get().builder
