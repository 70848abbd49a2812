"""Checks that the library's functions share."""

from typing import Any

import numpy as np

from mhkernels.compiler.frontend import convert, sizes
from mhkernels.compiler.frontend.values import Primitive

integer: Any = Primitive(sizes.as_size)  # Refuses whatever may be something else.
refuse_small_integers: Any = Primitive(convert.refuse_small_integers)


def finite(a: Any, check: Any = True) -> Any:
    """The argument itself. If any of it is inf or NaN, the point goes back to Python."""
    if check and not np.all(np.isfinite(a)):
        raise ValueError
    return a
