"""When compiled code is trusted, and what the user is told when it is not."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from mhkernels.exceptions import CompileError, CompileWarning, warn
from mhkernels.support.arrays import Bools, Floats
from mhkernels.support.watch import Timeout

T = TypeVar("T")

# Sums in another order differ by rounding, which an ill-conditioned solve magnifies. An error of
# 1e-6 in a log density moves no probability by more than a millionth.
RELATIVE, ABSOLUTE = 1e-10, 1e-6


def agree(found: Floats, expected: Floats) -> Bools:
    """Which values are equal, up to rounding."""
    return np.isclose(found, expected, rtol=RELATIVE, atol=ABSOLUTE, equal_nan=True)


def rows_agree(found: Floats, expected: Floats) -> bool:
    """Whether two sets of rows agree. Of a rejected point's row, only the first entry counts."""
    same = agree(found, expected)
    return bool(same[:, 0].all() and same[expected[:, 0] > -np.inf].all())


def try_compiling(
    build: Callable[[], T | None], compile: bool | None, what: str, quiet: bool = False
) -> T | None:
    """The code that `build` compiles, or None after telling the user why there is none.

    `build` returns None when its code disagrees with Python. `quiet` drops the usual warning.
    """
    if compile is False:
        return None
    try:
        compiled = build()
    except CompileError as error:
        if compile or not quiet:
            give_up(str(error), compile, what)
        return None
    except Timeout:
        raise
    except Exception as error:
        place = getattr(error, "place", None)
        reason = (
            f"{f'{place}: ' if place else ''}the compiler failed with {error!r:.200}. That is a "
            "fault in mhkernels, not in your code: please report it"
        )
        give_up(reason, compile, what, error)
        return None
    if compiled is None:
        give_up("its compiled form gave another answer than Python", compile, what)
    return compiled


def give_up(reason: str, compile: bool | None, what: str, cause: Exception | None = None) -> None:
    """Say that `what` cannot be compiled: by an error if `compile` insists, else by a warning."""
    if compile:
        raise CompileError(f"The {what} cannot be compiled: {reason}") from cause
    warn(
        f"The {what} cannot be compiled: {reason}\nIt runs as Python, which is slower. "
        "Pass compile=False to skip the attempt.",
        CompileWarning,
    )
