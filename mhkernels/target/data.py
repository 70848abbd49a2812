"""Users' data, as they hold it, in the forms that a NumPy function expects."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mhkernels.calling.call import Call
from mhkernels.support import checks


def readings(call: Call) -> Iterator[Call]:
    """The call with its data read in each way that may suit the function, best first.

    Narrow dtypes are widened and lists of numbers become arrays; then pandas objects become arrays
    too; last, the data stay as given. Our copies are read-only, so a function that writes to its
    data fails on them and gets the originals.
    """
    tidy = _converted(call, _tidy)
    yield tidy
    if (bare := _without_pandas(tidy)) is not tidy:
        yield bare
    if tidy is not call:
        yield call


def _without_pandas(call: Call) -> Call:
    return _converted(call, lambda value: _tidy(value.to_numpy()) if _is_pandas(value) else value)


def holds_nan(call: Call) -> bool:
    """Whether an array or table among the arguments has missing or infinite values."""
    for value in (*call.args, *call.kwargs.values()):
        for item in value.values() if isinstance(value, dict) else [value]:
            if _is_pandas(item) and item.isna().to_numpy().any():
                return True
            is_floats = isinstance(item, np.ndarray) and item.dtype.kind == "f"
            if is_floats and not np.isfinite(item).all():
                return True
    return False


def _converted(call: Call, convert: Callable[[Any], Any]) -> Call:
    args = tuple(convert(value) for value in call.args)
    kwargs = {key: convert(value) for key, value in call.kwargs.items()}
    pairs = zip((*args, *kwargs.values()), (*call.args, *call.kwargs.values()), strict=True)
    return (
        call if all(new is old for new, old in pairs) else replace(call, args=args, kwargs=kwargs)
    )


def _is_pandas(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame)


def _wide(dtype: Any) -> Any:
    if dtype.kind == "f" or (dtype.kind == "u" and dtype.itemsize == 8):
        return np.dtype(np.float64) if dtype.kind == "f" else dtype
    return np.dtype(np.int64) if dtype.kind in "iu" else dtype


def _tidy(value: Any) -> Any:
    if _is_pandas(value):
        return _tidy_pandas(value)
    if isinstance(value, list) and value and not checks.unit_of(value):
        try:
            array = np.array(value)
        except (TypeError, ValueError):
            return value
        if array.dtype.kind not in "fiub":
            return value
    elif type(value) is np.ndarray and _wide(value.dtype) != value.dtype:
        array = value
    else:
        return value
    array = array.astype(_wide(array.dtype), copy=False)
    array.flags.writeable = False
    return array


def _tidy_pandas(table: Any) -> Any:
    def wide(column: Any) -> Any:
        is_number = column.dtype.kind in "fiu"
        return np.dtype(np.float64) if is_number and column.hasnans else _wide(column.dtype)

    if table.ndim == 1:
        return table if wide(table) == table.dtype else table.astype(wide(table))
    changes = {name: wide(c) for name, c in table.items() if wide(c) != c.dtype}
    return table.astype(changes) if changes and table.columns.is_unique else table
