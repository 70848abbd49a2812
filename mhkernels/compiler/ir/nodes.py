"""What the IR is made of.

Values are typed scalars, each assigned once. All that changes lives in a `Local` or a `Buffer`,
and no two of those overlap. Counted loops and conditionals nest inside a `Block`; the user's own
branches and loops are the edges between blocks.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from mhkernels.compiler.context import RESERVED_WORDS

# float64, int64 and bool, by NumPy's letters.
Type: TypeAlias = Literal["f", "i", "b"]
# Foreign routines also take narrower integers, which are loaded and stored as "i".
Element: TypeAlias = Literal["f", "i", "b", "int32", "int8"]


@dataclass(frozen=True, slots=True)
class Constant:
    """Held as bits, so that NaN equals itself and the two zeros differ."""

    type: Type
    bits: int

    @classmethod
    def of(cls, number: float, type: Type) -> "Constant":
        if type == "f":
            return cls(type, int.from_bytes(struct.pack(">d", number)))
        return cls(type, int(number))

    @property
    def number(self) -> float:
        if self.type == "f":
            return float(struct.unpack(">d", self.bits.to_bytes(8))[0])
        return bool(self.bits) if self.type == "b" else self.bits


@dataclass(eq=False, slots=True)
class Local:
    """A scalar variable."""

    type: Type


@dataclass(eq=False, slots=True)
class Buffer:
    """A run of elements.

    `extent` is the length of one on the "stack", of the "point" and of the "row" of results. For
    "data" and for "scratch" memory, which grows, it is the word of the context with the address.
    """

    element: Element
    home: Literal["stack", "scratch", "data", "point", "row"]
    extent: "int | Value"
    finite: bool = False  # whether all its elements are known to be

    @property
    def type(self) -> Type:
        return self.element if self.element in ("f", "b") else "i"


class External(NamedTuple):
    """A pure C function of floats. Cython's take a further argument, an int that is 0."""

    symbol: str
    cython: bool = False


class Foreign(NamedTuple):
    """A routine that is called by its address, and may change any buffer among its arguments.

    In `arguments`, None marks the place of the next operand. One that `draws` gets the row's
    random stream first.
    """

    name: str
    arguments: tuple[Buffer | None, ...]
    draws: bool = False


@dataclass(eq=False, slots=True)
class Op:
    """One operation, which also stands for its result. `operations.py` lists them."""

    name: str
    type: Type | None
    operands: "tuple[Value, ...]" = ()
    subject: "Subject" = None  # what it reads, writes or calls
    flags: tuple[str, ...] = ()
    body: "Block | None" = None


Value: TypeAlias = Constant | Op


@dataclass(eq=False, slots=True)
class Block:
    """Operations that run in order. Unless it is nested, one with no `exit` hands the point back.

    So giving up on a path takes no code at all.
    """

    ops: list[Op] = field(default_factory=list)
    exit: "Exit | None" = None

    def walk(self) -> Iterator[Op]:
        """Its operations, and those nested in them."""
        for op in self.ops:
            yield op
            if op.body:
                yield from op.body.walk()


class Exit(NamedTuple):
    """With no target the row is finished. With two, `condition` chooses the first."""

    targets: tuple[Block, ...] = ()
    condition: Value | None = None


@dataclass(frozen=True, eq=False)
class Function:
    """A pure function of floats, such as `exp`. Passes see only the call."""

    name: str
    parameters: tuple[Op, ...]
    body: Block
    result: Value


@dataclass(frozen=True, eq=False)
class Reversal:
    """The reverse of the foreign calls before it. Its block runs only in a reverse pass."""

    block: Block
    shadows: dict[Buffer, Buffer]  # where it expects the derivatives by these buffers
    reads: tuple[Buffer, ...]  # which must be as those calls left them


Subject: TypeAlias = Local | Buffer | Function | External | Foreign | Reversal | int | None


class Recursion(NamedTuple):
    """A long `for` loop of the user's, with one way out, which `header` decides on."""

    before: Block
    header: Block
    latch: Block  # the one block that leads back to the header
    is_last: Value  # in the latch: whether this is the last pass


@dataclass(eq=False)
class Procedure:
    """Fills a row of results from a point, or hands the point back. It starts at `blocks[0]`."""

    blocks: list[Block] = field(default_factory=list)
    recursions: list[Recursion] = field(default_factory=list)
    words: int = RESERVED_WORDS  # the length of its context

    def walk(self) -> Iterator[Op]:
        for block in self.blocks:
            yield from block.walk()
