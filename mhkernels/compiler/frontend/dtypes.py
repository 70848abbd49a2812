"""Dtypes that depend on the path taken, such as that of `max(x, 0)`.

The code holds such a value in one dtype that is wide enough for every path. The integer and boolean
dtypes that Python may have instead are its rivals. They travel in the dtype's metadata, so whatever
keeps the dtype keeps them too. Where a rival would give another answer, the point goes to Python.
"""

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from mhkernels.compiler.frontend.values import Flavour

DType: TypeAlias = np.dtype[Any]


def rivals(dtype: DType) -> frozenset[DType]:
    return dtype.metadata.get("rivals", frozenset()) if dtype.metadata else frozenset()


def narrow_rivals(dtype: DType) -> list[DType]:
    """Those whose arithmetic may wrap around where that of the dtype itself does not."""
    return sorted((rival for rival in rivals(dtype) if rival.itemsize < 8), key=str)


def plain(dtype: DType) -> DType:
    return np.dtype(dtype.str)


def possible(dtype: DType) -> frozenset[DType]:
    return rivals(dtype) | {plain(dtype)}


def with_rivals(dtype: DType, others: Iterable[DType]) -> DType:
    found = frozenset(other for other in others if other.kind != "f" and other != dtype)
    return np.dtype(dtype.str, metadata={"rivals": found}) if found else plain(dtype)


def one_of(dtypes: Iterable[DType]) -> DType:
    """For a value that has one of these dtypes."""
    every = frozenset[DType]().union(*map(possible, dtypes))
    return with_rivals(np.result_type(*sorted(every, key=str)), every)


def promoted(dtypes: Iterable[DType]) -> DType:
    """For an array that holds values of all these dtypes."""
    result, *others = dtypes
    for other in others:
        pairs = itertools.product(possible(result), possible(other))
        result = with_rivals(
            np.promote_types(result, other), itertools.starmap(np.promote_types, pairs)
        )
    return result


def of_result(ufunc: np.ufunc, types: Sequence[tuple[DType, Flavour]], result: DType) -> DType:
    """The dtype of a ufunc's result, with the rivals that those of its operands lead to."""
    found = []
    for given in itertools.product(*itertools.starmap(_integer_types, types)):
        if result.kind != "b":
            with contextlib.suppress(TypeError):
                found.append(ufunc.resolve_dtypes((*given, None))[-1])
    return with_rivals(result, found)


def _integer_types(dtype: DType, flavour: Flavour) -> list[Any]:
    """What an operand may be, other than a float. Python's `int` adopts its partner's dtype."""
    own = [each for each in possible(dtype) if each.kind != "f"]
    if flavour == "numpy" or np.dtype(np.int64) not in own:
        return own
    return [int] if flavour == "python" else [*own, int]
