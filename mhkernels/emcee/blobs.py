"""What a function returns after its log probability, as emcee's arrays."""

import contextlib
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from numpy.typing import NDArray

from mhkernels.emcee.arguments import is_extended
from mhkernels.support.arrays import Floats

Blob = tuple[Any, ...]
LARGE = 2**53  # from here on, float64 cannot tell an integer from its neighbours


def split(result: Any) -> tuple[float, Blob]:
    """The log probability, and whatever follows it."""
    several = isinstance(result, tuple | list) or (np.ndim(result) > 0 and len(result) > 1)
    value, blob = (result[0], tuple(result[1:])) if several else (result, ())
    if isinstance(value, float):
        return value, blob
    if value is None or np.size(value) != 1:
        raise ValueError(f"log_prob_fn must return one number, then any blobs; got {result!r:.80}")
    return float(np.ravel(value)[0] if np.ndim(value) else value), blob


def first_array(blobs: Sequence[Blob], log_prob: Floats, dtype: Any) -> NDArray[Any] | None:
    """The first array of blobs, less axes of length 1. Walkers at -inf shape it only if all are."""
    given = [k for k, blob in enumerate(blobs) if blob]
    if not given:
        return None
    models = [blobs[k] for k in given if log_prob[k] > -np.inf] or [blobs[k] for k in given]
    try:
        model = np.array(models, dtype)
    except ValueError:
        if dtype is not None and np.dtype(dtype) != object:
            raise
        model = _ragged(models)
    lossy = model.dtype.kind in "SU" or (model.dtype.kind in "fc" and has_large_integer(blobs))
    kind = object if dtype is None and lossy else model.dtype
    array = np.zeros((len(blobs), *(n for n in model.shape[1:] if n != 1)), kind)
    if array.dtype.kind == "f":
        array[...] = np.nan
    for k, blob in enumerate(blobs):
        try:
            array[k : k + 1] = _cast(array, [blob])
        except (OverflowError, TypeError, ValueError):
            if log_prob[k] > -np.inf:
                raise
    return array


def _ragged(blobs: Sequence[Blob]) -> NDArray[Any]:
    """An array of objects, with as many axes as the blobs have in common."""
    try:
        return np.array(blobs, object)
    except ValueError:
        return np.empty((0, len(blobs[0])), object)


def like(model: NDArray[Any], blobs: Sequence[Blob], dtype: Any) -> NDArray[Any]:
    """An array with a row for each blob, of the type and shape of the rows of `model`.

    Unless the user chose a `dtype`, it holds objects if that type would change a large integer.
    """
    if dtype is not None or model.dtype.kind not in "fciub" or not has_large_integer(blobs):
        return _cast(model, blobs)
    exact = np.array(blobs, object).reshape(len(blobs), *model.shape[1:])
    with contextlib.suppress(OverflowError):
        if model.dtype.kind in "iu" and np.array_equal(array := _cast(model, blobs), exact):
            return array
    return exact


def _cast(model: NDArray[Any], blobs: Sequence[Blob]) -> NDArray[Any]:
    shape, size = (len(blobs), *model.shape[1:]), math.prod(model.shape[1:])
    try:
        if model.dtype == object:
            rows = [_unwrapped(blob, size) for blob in blobs]
            if all(len(row) == size for row in rows):
                return np.fromiter((item for row in rows for item in row), object).reshape(shape)
        return np.array(blobs, model.dtype).reshape(shape)
    except ValueError as error:
        raise ValueError(
            f"blobs must keep the shape {model.shape[1:]} and type {model.dtype} that they began "
            f"with, or have blobs_dtype=object: {error}"
        ) from None


def _unwrapped(items: Sequence[Any], size: int) -> Sequence[Any]:
    """The items of a blob that is one tuple or list, where several are wanted."""
    while size > 1 and len(items) == 1 and isinstance(items[0], tuple | list):
        items = items[0]
    return items


def from_numbers(
    model: NDArray[Any], numbers: Floats, dtype: Any, exact: Callable[[Any], list[Blob]]
) -> NDArray[Any]:
    """As `like`, from a flat row of float64 for each blob.

    Rows in which an integer may be rounded or may overflow are replaced by `exact(their indices)`.
    """
    if model.dtype == object:
        return like(model, exact(np.arange(len(numbers))), dtype)
    least, most, whole = _ranges(model.dtype)
    beyond = (numbers < least) | (numbers > most)
    if not beyond.any():
        return _converted(model, numbers)
    beyond &= np.isfinite(numbers)
    # Large floats are common, so one example from each column says which kind it holds.
    examples = np.unique(beyond.argmax(axis=0)[beyond.any(axis=0)])
    if not ((beyond & whole).any() or has_large_integer(exact(examples))):
        return _converted(model, numbers)
    doubtful = beyond.any(axis=1)
    true = like(model, exact(np.flatnonzero(doubtful)), dtype)
    array = _converted(model, np.where(doubtful[:, None], 0.0, numbers)).astype(true.dtype)
    array[doubtful] = true
    return array


@cache
def _ranges(dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """For each number in a `dtype`: the least and most that are safe, and whether it is whole."""
    if dtype.names:
        fields = [dtype[name] for name in dtype.names]
        parts = [[np.tile(a, math.prod(one.shape)) for a in _ranges(one.base)] for one in fields]
        return tuple(map(np.concatenate, zip(*parts, strict=True)))
    if dtype.kind not in "iu":
        return 1.0 - LARGE, LARGE - 1.0, False
    limits = np.iinfo(dtype)
    return max(1.0 - LARGE, limits.min), min(LARGE - 1.0, limits.max), True


def _converted(model: NDArray[Any], numbers: Floats) -> NDArray[Any]:
    if model.dtype.names:
        return unstructured_to_structured(numbers, model.dtype)
    return numbers.astype(model.dtype).reshape(len(numbers), *model.shape[1:])


def approximated(blob: Blob) -> Blob:
    """The blob, with floats for integers that are too large for a row of numbers."""
    most = np.finfo(np.float64).max.item()
    return tuple(
        np.asarray(np.clip(np.array(item, object), -most, most), float)
        if has_large_integer(item)
        else item
        for item in blob
    )


def widened(old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
    """`old`, in a type that holds `new` as well without rounding an integer."""
    if old.dtype == new.dtype or not {old.dtype.kind, new.dtype.kind} <= set("fciubO"):
        return old
    common = np.result_type(old, new)
    lossy = common.kind in "fc" and has_large_integer((old, new))
    return old.astype(object if lossy else common, copy=False)


def has_large_integer(value: Any) -> bool:
    """Whether there is an integer that float64 might round, at any depth."""
    if isinstance(value, float):
        return False
    if isinstance(value, tuple | list):
        return any(map(has_large_integer, value))
    if isinstance(value, int | np.integer):
        return abs(int(value)) >= LARGE
    if not isinstance(value, np.ndarray):
        return False
    if value.dtype.kind in "iu":
        return has_large_integer((value.min(initial=0), value.max(initial=0)))
    return value.dtype.kind in "OV" and has_large_integer(value.tolist())


def are_numbers(dtype: np.dtype[Any]) -> bool:
    """Whether a row of float64 can carry blobs of this type."""
    if dtype.names:
        return all(are_numbers(dtype[name].base) for name in dtype.names)
    return dtype.kind in "fiub" and not is_extended(dtype)


def check_presence(found: bool, expected: bool) -> None:
    """Refuse a point that has blobs where the walkers have none, or the reverse."""
    if found != expected:
        raise ValueError(
            "log_prob_fn must return blobs at every point or at none, and a start that has a "
            "log_prob must have its blobs too"
        )
