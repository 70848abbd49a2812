"""Checks that turn what a user passes into clean float64 values, or say what is wrong with it."""

import math
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mhkernels.support.arrays import Bools, Floats

NUMBER_TYPES = (Real, Decimal, np.bool_)


def finite_array(values: Any, name: str) -> Floats:
    array = _as_floats(values, name)
    require(~np.isnan(array), array, name, "must have no missing values (drop those rows first)")
    require(np.isfinite(array), array, name, "must be finite")
    return array


def _as_floats(values: Any, name: str) -> Floats:
    if isinstance(values, pd.DataFrame) and values.shape[1]:
        return np.column_stack(
            [_as_floats(column, f"Column {label!r} of {name}") for label, column in values.items()]
        )
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths") from None
    if array.dtype.kind == "O":
        array = np.where(pd.isna(array), math.nan, array)
        non_numbers = [item for item in array.flat if not isinstance(item, NUMBER_TYPES)]
    else:
        non_numbers = [] if array.dtype.kind in "biuf" else list(array.flat[:1])
    if non_numbers:
        raise TypeError(f"{name} must hold real numbers, not {non_numbers[0]!r:.60}")
    floats = array.astype(float)
    return np.where(values.mask, math.nan, floats) if np.ma.isMaskedArray(values) else floats


def require(holds: Bools, array: Floats, name: str, rule: str) -> None:
    """Raise an error that shows the first value to break the rule."""
    if not np.all(holds):
        position = tuple(np.argwhere(~np.asarray(holds))[0])
        place = f" at position {', '.join(map(str, position))}" if array.size > 1 else ""
        raise ValueError(f"{name} {rule}, but is {array[position]:.15g}{place}")


def vector(values: Any, name: str) -> Floats:
    """A number, a sequence or a single column, as a one-dimensional array."""
    array = finite_array(values, name)
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be one-dimensional, not of shape {array.shape}")
    return array.ravel()


def matrix(values: Any, name: str) -> Floats:
    """A table or a single column, as a two-dimensional array."""
    array = finite_array(values, name)
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise ValueError(
            f"{name} must be a matrix with at least one column, not of shape {array.shape}"
        )
    return array[:, None] if array.ndim == 1 else array


def is_count(values: Floats) -> Bools:
    return np.asarray((values >= 0) & (values < np.inf) & (values == np.floor(values)))


def counts(values: Any, name: str) -> Floats:
    array = vector(values, name)
    require(is_count(array), array, name, "must be a whole number, 0 or more")
    return array


def number(value: Any, name: str) -> float:
    if isinstance(value, int | float) and math.isfinite(value):
        return float(value)
    array = finite_array(value, name)
    if array.ndim:
        raise ValueError(f"{name} must be one number, not of shape {array.shape}")
    return float(array)


def non_negative(value: Any, name: str) -> float:
    checked = number(value, name)
    if checked < 0:
        raise ValueError(f"{name} must be 0 or more, not {checked:g}")
    return checked


def variance(sd: Any, var: Any, prefix: str = "") -> Floats | None:
    """The variance given by either of a pair of keywords, or None if by neither."""
    if sd is not None and var is not None:
        raise TypeError(f"Give {prefix}sd or {prefix}var, not both")
    if sd is None and var is None:
        return None
    name, given = (prefix + "var", var) if sd is None else (prefix + "sd", sd)
    spread = finite_array(given, name)
    require(spread > 0, spread, name, "must be positive")
    return spread if sd is None else spread**2


def one_for_each(array: Floats, name: str, count: int, of: str) -> Floats:
    if array.shape not in ((), (1,), (count,)):
        raise ValueError(
            f"{name} needs one value, or one for each of the {count} {of}, not shape {array.shape}"
        )
    return np.broadcast_to(array, count)


def require_same_index(**pair: Any) -> None:
    """Refuse two pandas objects whose indexes differ, since rows are paired by position."""
    first, second = pair.values()
    labelled = all(isinstance(each, pd.Series | pd.DataFrame) for each in (first, second))
    if labelled and not first.index.equals(second.index):
        raise ValueError(f"{' and '.join(pair)} have different indexes: align them first")


def prior_mean(mean: Any, spread: Floats | None) -> Floats:
    if mean is not None and spread is None:
        raise TypeError("A prior mean needs its spread too: give sd or var")
    return finite_array(0 if mean is None else mean, "mean")
