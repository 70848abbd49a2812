"""How a flat point becomes a call of the user's function."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mhkernels.calling.floating import FloatingErrors
from mhkernels.support.arrays import Floats, Shape


@dataclass(frozen=True)
class Slot:
    """One argument that is cut from the flat point: a number when `shape` is (), else an array."""

    name: str
    offset: int
    shape: Shape
    integer: bool = False

    @cached_property
    def span(self) -> slice:
        return slice(self.offset, self.offset + math.prod(self.shape))

    def take(self, point: Floats) -> Any:
        """This argument's value at a point: a copy, since the function may write to it."""
        if not self.shape:
            return int(point[self.offset]) if self.integer else point[self.offset]
        values = point[self.span].astype(np.int64) if self.integer else point[self.span].copy()
        return values if len(self.shape) == 1 else values.reshape(self.shape)

    def take_batch(self, points: Floats) -> Any:
        values = points[:, self.span].astype(np.int64 if self.integer else np.float64)
        return values.reshape(len(points), *self.shape)


@dataclass(frozen=True, eq=False)
class Call:
    """`function(*args, **kwargs)`, where each `Slot` among the arguments is filled from a point."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    errors: FloatingErrors = field(default_factory=FloatingErrors.current)

    @cached_property
    def _positional(self) -> list[tuple[int, Slot]]:
        return [(i, value) for i, value in enumerate(self.args) if isinstance(value, Slot)]

    @cached_property
    def _named(self) -> list[tuple[str, Slot]]:
        return [(key, value) for key, value in self.kwargs.items() if isinstance(value, Slot)]

    @property
    def slots(self) -> list[Slot]:
        return [slot for _, slot in (*self._positional, *self._named)]

    @property
    def dimension(self) -> int:
        return int(max(slot.span.stop for slot in self.slots))

    def __call__(self, point: Floats, take: Callable[[Slot, Floats], Any] = Slot.take) -> Any:
        try:
            return self._at(point, take)
        except (FloatingPointError, RuntimeWarning):
            if not self.errors.strict:
                raise
        # The function does not handle them, and an underflow is no reason to reject a point.
        with np.errstate(all="ignore"):
            return self._at(point, take)

    def _at(self, point: Floats, take: Callable[[Slot, Floats], Any]) -> Any:
        args = list(self.args)
        for i, slot in self._positional:
            args[i] = take(slot, point)
        if not self._named:
            return self.function(*args, **self.kwargs)
        named = {key: take(slot, point) for key, slot in self._named}
        return self.function(*args, **{**self.kwargs, **named})


def bind_by_name(
    function: Callable[..., Any],
    slots: list[Slot],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
) -> Call:
    """Give each slot to the parameter of its name; `args` fill the other parameters in order."""
    signature = inspect.signature(function)
    named: dict[str, Any] = {slot.name: slot for slot in slots}
    if twice := sorted(named.keys() & kwargs.keys()):
        raise TypeError(f"{twice[0]!r} is given in both start and kwargs")
    named.update(kwargs)
    data, positional = list(args), []
    for name, parameter in signature.parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            break
        if name in named:
            positional.append(named.pop(name))
        elif data:
            positional.append(data.pop(0))
        else:
            break
    try:
        signature.bind(*positional, *data, **named)
    except TypeError as error:
        names = ", ".join(slot.name for slot in slots)
        raise TypeError(
            f"start ({names}) and {len(args)} args do not fit the function's parameters "
            f"{signature}: {error}. With a dict start, each key is passed by name."
        ) from None
    return Call(function, (*positional, *data), named)
