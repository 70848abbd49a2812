"""How compiled code gets its data, and how we know that it still fits them.

Whatever does not depend on the point is a step, done in Python once per run: reading a global or
an attribute, picking a column, taking `np.log(y)`. Each step also says what its result looked like
when the code was compiled. If all results look the same today, the code is valid for today's data.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mhkernels.compiler.context import LANES
from mhkernels.compiler.identity import describe

RAISES = "raises"
ALIGNMENT = 64
WIDE = {"f": np.float64, "i": np.int64, "u": np.int64, "b": np.bool_}


@dataclass(frozen=True, slots=True)
class Result:
    """Stands for the result of an earlier step. Number 0 is the function and its arguments."""

    index: int


class RecipeStep(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    expected: Any = None

    def run(self, fetch: Callable[[int], Any]) -> Any:
        named = {name: _fill(value, fetch) for name, value in self.kwargs.items()}
        return self.function(*_fill(self.args, fetch), **named)


def _fill(argument: Any, fetch: Callable[[int], Any]) -> Any:
    if type(argument) is Result:
        return fetch(argument.index)
    if type(argument) is tuple:
        return tuple([_fill(item, fetch) for item in argument])
    if type(argument) is slice:
        return slice(*_fill((argument.start, argument.stop, argument.step), fetch))
    return argument


class Input(NamedTuple):
    """A result that the code reads from a word of its context: a number, or an array's address."""

    word: int
    result: int
    inner_axis: int | None = None
    padded: bool = False


class Snapshot(NamedTuple):
    """The words that each context starts with, and the arrays that they point to."""

    words: NDArray[np.int64]
    arrays: list[NDArray[Any]]


class Recipe(NamedTuple):
    steps: tuple[RecipeStep, ...]
    inputs: tuple[Input, ...]
    words: int

    def follow(self, roots: tuple[Any, ...]) -> Snapshot | None:
        """Today's data, or None if the code that goes with this recipe does not fit them."""
        results: list[Any] = [roots]
        fetch = results.__getitem__
        with np.errstate(all="ignore"):
            for step in self.steps:
                try:
                    results.append(step.run(fetch))
                    found = describe(results[-1])
                except Exception:
                    results.append(None)
                    found = RAISES
                if found != step.expected:
                    return None
        return self.gather(results)

    def gather(self, results: list[Any]) -> Snapshot:
        data = Snapshot(np.zeros(self.words, np.int64), [])
        for word, result, inner_axis, padded in self.inputs:
            value = results[result]
            if inner_axis is not None:
                data.arrays.append(_lay_out(value, inner_axis, padded))
                data.words[word] = data.arrays[-1].ctypes.data
            elif isinstance(value, float | np.floating):
                data.words.view(np.float64)[word] = value
            else:
                data.words[word] = value
        return data


def _lay_out(array: NDArray[Any], inner_axis: int, padded: bool) -> NDArray[Any]:
    """An aligned copy with `inner_axis` last, so that loops along it load whole vectors."""
    if inner_axis != array.ndim - 1:
        array = array.transpose(*(a for a in range(array.ndim) if a != inner_axis), inner_axis)
    length = array.shape[-1]
    stride = -(-length // LANES) * LANES if padded else length
    dtype = np.dtype(WIDE[array.dtype.kind])
    size = array.size // max(length, 1) * stride * dtype.itemsize
    space = np.empty(size + ALIGNMENT, np.uint8)
    start = -space.ctypes.data % ALIGNMENT
    copy = space[start : start + size].view(dtype).reshape(*array.shape[:-1], stride)
    copy[..., :length] = array
    return copy
