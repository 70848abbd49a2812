"""Which columns of the flat vector carry which name."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mhkernels.support.arrays import Floats, Ints, Shape

Names = str | int | Iterable[str | int] | None
MOST_SHOWN = 8


@dataclass(frozen=True)
class Layout:
    """Named numbers and arrays, one after another, each in C order."""

    shapes: Mapping[str, Shape]

    @cached_property
    def labels(self) -> list[str]:
        return [
            f"{name}[{','.join(map(str, index))}]" if shape else name
            for name, shape in self.shapes.items()
            for index in itertools.product(*map(range, shape))
        ]

    @cached_property
    def offsets(self) -> dict[str, int]:
        sizes = [math.prod(shape) for shape in self.shapes.values()]
        return dict(zip(self.shapes, np.cumsum([0, *sizes]).tolist(), strict=False))

    @cached_property
    def _columns_by_label(self) -> dict[str, int]:
        return {label: i for i, label in enumerate(self.labels)}

    def columns(self, name: str | int, argument: str = "names") -> Ints:
        """The column numbers of a parameter, in its shape, or of one label or position."""
        if isinstance(name, int | np.integer) and 0 <= name < len(self.labels):
            return np.array(name)
        name = str(name)
        if name in self.shapes:
            shape = self.shapes[name]
            return self.offsets[name] + np.arange(math.prod(shape)).reshape(shape)
        for label in (name, name.replace(", ", ",")):
            if label in self._columns_by_label:
                return np.array(self._columns_by_label[label])
        if group := [i for i, label in enumerate(self.labels) if label.startswith(name + "[")]:
            return np.array(group)
        import difflib

        close = difflib.get_close_matches(name, list(self.shapes), n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"there are {listing(self.shapes)}"
        raise UnknownName(f"{argument}: no parameter is called {name!r}; {hint}")

    def select(self, names: Names, argument: str = "names") -> list[int]:
        if names is None:
            return list(range(len(self.labels)))
        several = [names] if isinstance(names, str | int | np.integer) else names
        return [int(i) for name in several for i in self.columns(name, argument).ravel()]

    def describe(self, point: Floats) -> str:
        shown = zip(self.labels[: MOST_SHOWN + 1], point, strict=False)
        return listing([f"{label}={value:.10g}" for label, value in shown], len(point))


class UnknownName(KeyError, ValueError):
    """A failed look-up in `fit[name]`, and a bad value anywhere else."""

    def __str__(self) -> str:
        return str(self.args[0])


def listing(items: Iterable[Any], total: int | None = None) -> str:
    """The first few items joined by commas, and how many more there are of `total`."""
    texts = [str(item) for item in items]
    more = (len(texts) if total is None else total) - MOST_SHOWN
    return ", ".join(texts[:MOST_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
