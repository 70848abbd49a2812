"""What the caller has asked NumPy to do about overflows and their like."""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

NUMPY_WARNINGS = re.compile("(overflow|underflow|invalid value|divide by zero) encountered")
SILENCE = ("ignore", NUMPY_WARNINGS, RuntimeWarning, None, 0)


@dataclass(frozen=True)
class FloatingErrors:
    """The caller's settings, under which the function runs, since it may catch what they raise.

    Only mere warnings are dropped: a sampler tries many points that are far from any use.
    """

    modes: dict[str, Any]  # as `np.errstate` takes them
    filters: tuple[Any, ...]  # entries of `warnings.filters`, if some turn a warning into an error
    strict: bool  # whether anything raises

    @classmethod
    def current(cls) -> Self:
        modes = {
            k: mode if mode in ("raise", "warn") else "ignore" for k, mode in np.geterr().items()
        }
        filters = []
        category: Any
        for action, message, category, module, line in warnings.filters:
            if issubclass(RuntimeWarning, category) or issubclass(category, RuntimeWarning):
                own = action if action == "error" else "ignore"
                filters.append((own, message, category, module, line))
                if issubclass(RuntimeWarning, category) and not (message or module or line):
                    break
        while filters and filters[-1][0] != "error":
            filters.pop()
        special: dict[str, str] = getattr(sys.modules.get("scipy.special"), "geterr", dict)()
        special.pop("memory", None)  # raised by default, and no fault of a number
        raises = "raise" in (*modes.values(), *special.values())
        return cls(modes, tuple(filters), raises or bool(filters))

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        # Not `catch_warnings`: on two threads, each would restore the other's filters.
        filters: Any = warnings.filters
        filters[:0] = own = [*self.filters, SILENCE]
        try:
            with np.errstate(**self.modes):
                yield
        finally:
            for entry in own:
                with contextlib.suppress(ValueError):
                    filters.remove(entry)
