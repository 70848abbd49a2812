"""What a variable can hold during translation.

Anything that is not `Symbolic` is a constant and stands for itself: a literal, a library's module
or function, or a tuple or slice, whose members may be symbolic.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType
from typing import Any, Literal, NoReturn

import numpy as np

from mhkernels.compiler.frontend.state import (
    Fact,
    NotConstant,
    Restart,
    Site,
    Unsupported,
    builder,
    translation,
)
from mhkernels.compiler.ir import nodes as ir

# Python's numbers raise where NumPy's give inf or NaN. "either" is treated like Python's: at worst
# a point is handed back for no reason.
Flavour = Literal["python", "numpy", "either"]


class Symbolic:
    noun = "this value"
    family = ""  # What its methods are registered under, unless `calls` knows that already.


@dataclass(frozen=True)
class Known(Symbolic):
    """Does not depend on the point: the result of a step of the recipe, and its value today."""

    index: int
    value: Any = field(compare=False, repr=False)
    site: Site = field(compare=False, default=())
    parents: tuple["Known", ...] = field(compare=False, default=(), repr=False)

    @cached_property
    def is_literal(self) -> bool:
        """Whether it comes from the function's own constants, and not from any data."""
        return self.index > 0 and all(parent.is_literal for parent in self.parents)


@dataclass(frozen=True)
class Number(Symbolic):
    """A scalar that the code computes, in the widest type of its kind whatever `dtype` is."""

    node: ir.Value
    dtype: np.dtype[Any]
    flavour: Flavour = "numpy"
    noun = "a number"

    @property
    def kind(self) -> ir.Type:
        return kind_of(self.dtype)


def kind_of(dtype: np.dtype[Any]) -> ir.Type:
    return "f" if dtype.kind == "f" else "b" if dtype.kind == "b" else "i"


class Box(Symbolic):
    """A mutable object that the function made. Its content is in `translation().heap`."""

    def __init__(self, content: Any) -> None:
        self.site = translation().site()
        self.sealed = False
        translation().heap[self] = content

    @property
    def content(self) -> Any:
        return settle(translation().heap[self])

    def replace(self, content: Any) -> None:
        if self.sealed:
            raise Unsupported(f"changing {self.noun} that was chosen by a branch or a loop")
        translation().heap[self] = content


class List(Box):
    """Holds a tuple, or a `Growing`."""

    noun = "a list"


class Dict(Box):
    """Holds a dict with constant keys."""

    noun = "a dict"


class Instance(Box):
    """Holds the attributes of an object of the user's class `kind`."""

    noun = "an object"

    def __init__(self, kind: Known, content: dict[str, Any]) -> None:
        super().__init__(content)
        self.kind = kind


class Cell(Box):
    """Holds a variable that an inner function uses."""


@dataclass(frozen=True)
class Record(Symbolic):
    """A named tuple that the function made."""

    kind: Known
    names: tuple[str, ...]
    members: tuple[Any, ...]
    noun = "a named tuple"


@dataclass(frozen=True)
class Captured(Symbolic):
    """A closure cell of a function that existed before the call."""

    function: Any
    position: int


@dataclass(frozen=True, eq=False)
class Closure(Symbolic):
    """A Python function. `scope` is the existing function whose globals it sees."""

    code: CodeType
    scope: Any
    cells: tuple[Any, ...] = ()
    defaults: Any = None
    keyword_defaults: Any = None
    noun = "a function"


@dataclass(frozen=True, eq=False)
class Partial(Symbolic):
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    noun = "a function"


@dataclass(frozen=True, eq=False)
class Primitive(Symbolic):
    """A function of the translator's own, which takes and returns values."""

    run: Callable[..., Any]
    noun = "a function"


@dataclass(frozen=True, eq=False)
class Method(Symbolic):
    owner: Any
    name: str
    noun = "a method"


@dataclass(frozen=True, eq=False)
class Conflict(Symbolic):
    """Has no one type where paths meet. That is an error only if it is used."""

    reason: str
    remedies: tuple[Fact, ...] = ()

    def refuse(self) -> NoReturn:
        if any(translation().learn(remedy) for remedy in self.remedies):
            raise Restart
        raise Unsupported(self.reason)


@dataclass(frozen=True, eq=False)
class Maybe(Symbolic):
    """`value` where `present` is true, and otherwise `absent`, which is None or UNBOUND."""

    present: Number
    value: Any
    absent: Any


@dataclass(frozen=True, eq=False)
class Labelled(Symbolic):
    """A pandas Series. `index` is a Known, or something unique if only the run knows it."""

    values: Any
    index: Any
    noun = "a pandas Series"


@dataclass(frozen=True, eq=False)
class Flat(Symbolic):
    """`array.flat`. Assigning into it changes the array, but its slices are copies."""

    values: Any
    noun = "the `.flat` of an array"


@dataclass(frozen=True, eq=False)
class Member(Symbolic):
    """The item of a list of the user's at a position that only the running code knows.

    Its items and attributes can be read, as the same position in a list of those.
    """

    data: Known
    position: Number


@dataclass(frozen=True, eq=False)
class Unordered(Symbolic):
    """An array in an order that is not NumPy's. It can be compared, and given to `all` or `any`."""

    values: Any
    noun = "the result of np.linalg.eigvals"
    family = "unordered"


class Marker(Symbolic):
    pass


UNBOUND = Marker()
NULL = Marker()


def settle(value: Any) -> Any:
    """The value itself, for an operation that is about to use it."""
    if isinstance(value, Maybe):
        builder().guard(value.present.node)
        return settle(value.value)
    if isinstance(value, Member):
        raise NotConstant("this use of an item from a long list")
    if isinstance(value, Conflict):
        value.refuse()
    return value


def today(value: Any) -> Any:
    """The Python object that a constant or a Known is now. Other values stand for themselves."""
    return value.value if isinstance(value, Known) else value


def identical(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(identical, first, second))
    if isinstance(first, slice):
        return identical(*((part.start, part.stop, part.step) for part in (first, second)))
    if isinstance(first, int | float | str | np.generic):
        return repr(first) == repr(second)
    return isinstance(first, Known | Number) and first == second


def noun(value: Any) -> str:
    """What to call a value in a message."""
    value = today(value if isinstance(value, Member) else settle(value))
    if isinstance(value, Symbolic):
        return value.noun
    if isinstance(value, np.ndarray) and type(value) is np.ndarray:
        return f"an array of {value.dtype}"
    return "None" if value is None else f"an object of type {type(value).__name__}"
