"""Reads a column, in whatever form a user holds it, as plain floats or as categories."""

import re
from typing import Any

import numpy as np
import pandas as pd

from mhkernels.conjugate.inputs import NUMBER_TYPES
from mhkernels.support.arrays import Floats

Column = Floats | pd.Categorical
LEAST_NUMERIC_LEVELS = 10
PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# As people write them: "1,5", "1 200", "$3.50", "12%", "<0.01".
NUMBER = re.compile(r"\s*[<>]?[-+\u2212]?[$€£]?\s?[.,]?\d[\d.,' \u00a0]*([eE][-+]?\d+)?[%€]?\s*")
MISSING = re.compile(r"\W*(n\W?[ad]|nan|null|missing|unknown)?\W*", re.IGNORECASE)


def read_column(values: Any, name: str) -> Column:
    """Numbers and Booleans become floats, with NaN for what is missing. Text becomes categories."""
    if isinstance(values, pd.Series):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if np.ma.isMaskedArray(values):
        values = values.tolist()  # which writes None for what is masked
    if not hasattr(values, "dtype") or not hasattr(values, "ndim"):
        values = np.array(values, dtype=object)
    if values.ndim == 2 and values.shape[1] == 1:
        values = np.asarray(values)[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must be one column, not of shape {values.shape}")
    if isinstance(values.dtype, pd.CategoricalDtype):
        return pd.Categorical(values)
    if values.dtype.kind in "biuf":
        if isinstance(values.dtype, np.dtype):
            return np.asarray(values, dtype=np.float64)
        return np.asarray(values.to_numpy(dtype=np.float64, na_value=np.nan))
    objects = np.asarray(values, dtype=None if values.dtype.kind in "Mm" else object)
    present = ~pd.isna(objects)
    kinds = set(map(type, objects[present]))
    is_number = {issubclass(kind, NUMBER_TYPES) for kind in kinds}
    if objects.dtype == object and False not in is_number:
        return np.asarray(np.where(present, objects, np.nan), dtype=np.float64)
    if all(issubclass(kind, str) for kind in kinds):
        return pd.Categorical(objects)
    held = " and ".join(sorted(kind.__name__ for kind in kinds))
    raise TypeError(
        f"{name} holds {held} values. Convert it to numbers (for dates, the time since a chosen "
        "day), or to text or a category"
    )


def numeric(column: Column, name: str) -> Floats:
    if isinstance(column, pd.Categorical):
        raise TypeError(
            f"{name} must hold numbers, but holds text or categories, such as "
            f"{(_not_numbers(column) or list(column.categories))[:3]}"
        )
    return column


def _not_numbers(column: pd.Categorical) -> list[Any]:
    return [level for level in column.categories if not NUMBER.fullmatch(str(level))]


def refuse_numbers_as_text(column: pd.Categorical, name: str) -> None:
    """Raise if the text is really numbers, as when a file has an "n/a" or decimal commas."""
    strays = _not_numbers(column)
    numerals = [level for level in column.categories if NUMBER.fullmatch(level)]
    many = len(column.categories) >= LEAST_NUMERIC_LEVELS and len(strays) < len(numerals)
    gaps = strays and all(MISSING.fullmatch(level) for level in strays)
    fractions = len(strays) < len(numerals) and not all(map(str.isdigit, numerals))
    if many or (numerals and gaps) or (fractions and len(numerals) > 2):
        odd = strays or [level for level in numerals if not PLAIN.fullmatch(level)]
        blame = f", because of values such as {odd[:5]}" if odd else ""
        raise ValueError(
            f"{name} looks like numbers but is text{blame}. Convert it, as with pandas.to_numeric("
            f'errors="coerce") or read_csv(decimal=","). If its {len(column.categories):,} values '
            f"are meant as categories, write C({name})"
        )


def require_finite(values: Floats, name: str, index: Any) -> None:
    for row in np.flatnonzero(~np.isfinite(values))[:1]:
        raise ValueError(f"{name} is {values[row]} in row {index[row]}, but must be finite")
