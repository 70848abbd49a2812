"""Which of a fit's parameters and draws a plot shows."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from mhkernels.support.arrays import Floats

Names = str | Sequence[str] | None


class Draws(Protocol):
    """What the plots need of a fit."""

    @property
    def draws(self) -> Floats:
        """The draws, as (chains, draws, d)."""

    @property
    def names(self) -> Sequence[str]:
        """The d labels."""

    @property
    def start(self) -> Floats:
        """Where each chain stood before its first kept draw: (chains, d)."""

    def select(self, names: Any, /) -> list[int]:
        """Columns for a parameter name, a label or a list of them. None gives all."""


def choose(fit: Draws, names: Names, most: int) -> tuple[list[int], str]:
    """The first `most` columns that `names` selects, and a note if that leaves some out."""
    columns = list(fit.select(names))
    if not columns or fit.draws.size == 0:
        raise ValueError("there are no draws to plot")
    if most < 1:
        raise ValueError(f"max_panels must be at least 1, not {most}")
    note = f"The first {most} of {len(columns):,} parameters; choose others with names=."
    return columns[:most], note if len(columns) > most else ""


def spaced(size: int, most: int) -> Any:
    """At most `most` evenly spaced indices below `size`, the first and last among them."""
    return np.linspace(0, size - 1, min(size, most)).round().astype(int)


def sample_of(fit: Draws, columns: list[int], most: int) -> Floats:
    """At most `most` draws from all over the chains: (columns, draws)."""
    chains, length, _ = fit.draws.shape
    chain, step = np.divmod(spaced(chains * length, most), length)
    return np.array([fit.draws[chain, step, column] for column in columns], dtype=np.float64)


def are_integers(values: Floats) -> bool:
    # Floats beyond 2**52 are all whole, whatever they measure.
    return bool(np.all((values == np.round(values)) & (np.abs(values) < 2**52)))
