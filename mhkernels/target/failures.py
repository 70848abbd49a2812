"""Points at which the function gave no answer."""

from dataclasses import dataclass

import numpy as np

from mhkernels.support.arrays import Floats

NAN = "NaN"
# What `math` and SciPy say when a number, not the program, is at fault.
NUMERICAL_MESSAGES = (
    "math domain error",
    "expected a positive input",
    "expected a nonnegative input",
    "expected a number in range",
    "expected a finite input",
    "expected argument value >",
    "infs or NaNs",
    "positive definite",
    "positive semidefinite",
)


@dataclass(frozen=True)
class Failure:
    """One kind of failure: how often it happened, and the first point at which it did."""

    count: int
    point: Floats
    message: str = ""
    numerical: bool = True


def is_numerical(error: BaseException) -> bool:
    """Whether a number is at fault, as in an overflow, and not the program."""
    if isinstance(error, ArithmeticError | np.linalg.LinAlgError):
        return True
    return type(error) is ValueError and any(text in str(error) for text in NUMERICAL_MESSAGES)
