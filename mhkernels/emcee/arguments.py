"""Checks of arguments, whose errors are caught both as emcee's types and as those of `checks`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhkernels.support import checks

# On some platforms `longdouble` is only another name for float64.
_EXTENDED = np.dtype(np.longdouble).itemsize > np.dtype(np.float64).itemsize


class MismatchError(ValueError, AssertionError):
    """Arguments do not fit together, where emcee has an `assert`."""


class NumberError(ValueError, TypeError):
    """An argument is not the kind of number that is needed."""


def count(name: str, value: Any, least: int = 1) -> int:
    """A whole number. As in emcee, a fraction is dropped."""
    if isinstance(value, float | np.floating) and least <= value < np.inf:
        return int(value)
    try:
        return checks.count(name, value, least)
    except TypeError as error:
        raise NumberError(str(error)) from None


def floats(name: str, value: Any) -> NDArray[Any]:
    """A fresh array of float64, or of `longdouble` if that is what `value` holds."""
    try:
        rounded = checks.floats(name, value)
    except TypeError as error:
        raise NumberError(str(error)) from None
    return np.array(value) if is_extended(np.asarray(value).dtype) else rounded


def is_extended(dtype: Any) -> bool:
    """Whether floats of this type have more digits than float64."""
    return _EXTENDED and np.dtype(dtype).type is np.longdouble
