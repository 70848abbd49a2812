"""Checks of users' arguments, with errors that name them."""

import math
import numbers
import secrets
from typing import Any

import numpy as np

from mhkernels.support.arrays import Floats


def count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """A whole number; 1e4 is taken as 10,000."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    whole = int(value)  # type: ignore[call-overload]
    if whole < least:
        raise ValueError(f"{name} must be at least {least}, not {whole}")
    if whole > most:
        raise ValueError(f"{name} must be at most {most:,}, not {whole:,}")
    return int(whole)


def positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value!r}")
    return float(value)


def unit_of(value: Any) -> str:
    """The unit of a quantity or a time, or of the first in a list. Empty for plain numbers."""
    if isinstance(value, list | tuple):
        return next(filter(None, map(unit_of, value)), "")
    if isinstance(value, float | int) or hasattr(type(value), "iloc"):  # a label is no unit
        return ""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM":
        return str(value.dtype)
    unit = getattr(value, "unit", getattr(value, "units", None))
    return "" if unit is None or isinstance(unit, str) else str(unit).replace("dimensionless", "")


def floats(name: str, value: Any) -> Floats:
    """A fresh float64 array."""
    if unit := unit_of(value):
        raise TypeError(
            f"{name} is in {unit}, but must hold plain numbers: drop the unit, as with .value or "
            ".magnitude, and put it back inside the function if that needs it"
        )
    try:
        if np.iscomplexobj(value) or isinstance(value, str) or value is None:
            raise TypeError(f"got {value!r:.60}")
        return np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers in a regular shape: {error}") from None


def seed(value: Any) -> int:
    """The whole number that repeats a run, drawn afresh for None."""
    if value is None:
        return secrets.randbits(63)
    if isinstance(value, np.random.Generator | np.random.SeedSequence):
        return int(np.random.default_rng(value).integers(2**63))
    return count("seed", value, least=0)
