"""How the value that the user's function returns becomes a row of numbers.

A row is `[log density, *extras, *terms]`, each part flattened in C order.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mhkernels.support import checks
from mhkernels.support.arrays import Floats, Shape

# "value": the density alone. "pair": (density, dict). "blobs": (density, *extras), as in emcee.
# "dict": the extras alone, with a log density of 0.
Form = Literal["value", "pair", "blobs", "dict"]


class InfiniteDensity(ValueError):
    """The function returned +inf."""


@dataclass(frozen=True)
class Output:
    """The layout of a row. With `terms`, the density is an array or a tuple of summands.

    In every form, a function may instead return a lone -inf or NaN. Then the row holds that in
    its first place, and the rest of it means nothing.
    """

    form: Form = "value"
    extras: Mapping[str, Shape] = field(default_factory=dict)
    terms: int = 0

    @cached_property
    def stored(self) -> int:
        """The length of the part that is kept with each draw: the log density and the extras."""
        return 1 + sum(math.prod(shape) for shape in self.extras.values())

    @property
    def width(self) -> int:
        return self.stored + self.terms

    @classmethod
    def of(cls, value: Any, form: Form, terms: bool) -> "Output":
        """The layout that one returned value shows."""
        density, extras = _split(value, form)
        shapes = {str(name): _numbers(extra, name).shape for name, extra in extras.items()}
        return cls(form, shapes, _summands(density).size if terms else 0)

    def write(self, value: Any, row: Floats) -> None:
        if is_lone_rejection(value):
            row[0] = value
            return
        density, extras = _split(value, self.form)
        if not self.terms:
            row[0] = as_number(density)
        elif is_lone_rejection(density):
            row[0] = density
        else:
            summands = _summands(density)
            if summands.size != self.terms:
                raise ValueError(
                    f"the function returned {summands.size} terms, but {self.terms} at the start; "
                    "with terms=True their number must not change"
                )
            row[self.stored :] = summands
            row[0] = summands.sum()
        if row[0] == np.inf:
            raise InfiniteDensity(
                "the function returned +inf, which no density can be. Look for a division by zero "
                "or a wrong sign, or use bounds to keep a parameter away from a singularity"
            )
        if self.extras and row[0] > -np.inf:
            self._write_extras(extras, row)

    def _write_extras(self, extras: Mapping[str, Any], row: Floats) -> None:
        found = {str(name): _numbers(extra, name) for name, extra in extras.items()}
        shapes = {name: values.shape for name, values in found.items()}
        if shapes != self.extras:
            raise ValueError(
                f"the derived quantities have shapes {shapes}, but {dict(self.extras)} at the "
                "start; their names and shapes must not change"
            )
        row[1 : self.stored] = np.concatenate([found[name].ravel() for name in self.extras])


@dataclass(frozen=True)
class GradientOutput(Output):
    """The log density and its gradient, for a function whose own rows are laid out as `own`.

    Only compiled code can fill it.
    """

    own: Output = field(default_factory=Output)

    def write(self, value: Any, row: Floats) -> None:
        row[0] = np.nan


def is_lone_rejection(value: Any) -> bool:
    return isinstance(value, float | np.floating) and not value > -math.inf


def as_number(value: Any) -> float:
    if isinstance(value, float):
        return value
    if value is None:
        raise TypeError("the function returned None, not a log density: is a `return` missing?")
    if isinstance(value, tuple | list):
        raise TypeError(
            f"the function returned a {type(value).__name__} of {len(value)}, not one number. "
            "Return the sum; or pass terms=True if these are its summands, or derived=True if "
            "this is (log density, dict)"
        )
    array = _numbers(value, "log density")
    if array.size != 1:
        raise TypeError(
            f"the function returned an array of shape {array.shape}, not one number. "
            "Return its sum, or pass terms=True if these are the summands"
        )
    return float(array.item())


def _numbers(value: Any, name: str) -> Floats:
    if checks.unit_of(value) and not isinstance(value, list | tuple):
        value = _without_unit(value, name)
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"the function returned {value!r:.80} as {name!r}: not real numbers")
    return array.astype(np.float64, copy=False)


def _without_unit(value: Any, name: str) -> Any:
    """Plain numbers for a ratio such as metres over centimetres, with its factor applied."""
    try:
        return np.reshape([float(number) for number in value.ravel()], np.shape(value))
    except (AttributeError, TypeError):
        unit = checks.unit_of(value)
        raise TypeError(f"the function returned {name!r} in {unit}: drop the unit") from None


def _summands(density: Any) -> Floats:
    parts = density if isinstance(density, tuple | list) else [density]
    return np.concatenate([_numbers(part, "terms").ravel() for part in parts])


def _split(value: Any, form: Form) -> tuple[Any, Mapping[str, Any]]:
    if form == "value":
        return value, {}
    if form == "blobs":
        return value[0], {str(i): blob for i, blob in enumerate(value[1:])}
    if form == "dict":
        if isinstance(value, Mapping):
            return 0.0, value
        raise TypeError(f"derived must return a dict of quantities, not {value!r:.80}")
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], Mapping):
        return value[0], value[1]
    raise TypeError(
        f"with derived=True the function must return (log density, dict), not {value!r:.80}"
    )
