"""Deprecation, and the deprecated starting points, which draw from NumPy's global generator."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mhkernels.emcee import arguments
from mhkernels.exceptions import warn
from mhkernels.support.arrays import Floats

P = ParamSpec("P")
T = TypeVar("T")


def deprecation_warning(msg: str) -> None:
    """Give a `DeprecationWarning` at the user's line."""
    warn(msg, DeprecationWarning)


def deprecated(alternate: str | None) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make a function warn at each call, naming what replaces it."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        advice = f": use {alternate}" if alternate else ""

        @wraps(function)
        def warning(*args: P.args, **kwargs: P.kwargs) -> T:
            deprecation_warning(f"{function.__name__} is deprecated{advice}")
            return function(*args, **kwargs)

        return warning

    return decorate


@deprecated("p0 + std * np.random.randn(size, len(p0))")
def sample_ball(p0: ArrayLike, std: ArrayLike, size: int = 1) -> Floats:
    """`size` rows about `p0`, with these standard deviations."""
    if np.size(std) not in (1, np.size(p0)):
        raise arguments.MismatchError(f"std has {np.size(std)} entries, and p0 {np.size(p0)}")
    offsets = np.random.normal(0.0, np.asarray(std, float), (size, np.size(p0)))
    return np.asarray(arguments.floats("p0", p0) + offsets)


@deprecated("np.random.multivariate_normal")
def sample_ellipsoid(p0: ArrayLike, covmat: ArrayLike, size: int = 1) -> Floats:
    """`size` rows about `p0`, with this covariance."""
    origin, cov = np.zeros(np.size(p0)), np.atleast_2d(np.asarray(covmat, float))
    return np.asarray(arguments.floats("p0", p0) + np.random.multivariate_normal(origin, cov, size))
