"""The ensemble at one step, and over a run of steps."""

import hashlib
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from mhkernels.support.arrays import Bools, Floats


class State:
    """The ensemble at one step. It unpacks as `coords, log_prob, random_state`, then any blobs."""

    __slots__ = ("blobs", "coords", "log_prob", "random_state")

    def __init__(
        self,
        coords: Any,
        log_prob: Any = None,
        blobs: Any = None,
        random_state: Any = None,
        copy: bool = False,
    ) -> None:
        if hasattr(coords, "random_state") and hasattr(coords, "coords"):
            log_prob, blobs, random_state = coords.log_prob, coords.blobs, coords.random_state
            coords = coords.coords
        parts = (np.atleast_2d(coords), log_prob, blobs, random_state)
        self.coords: Any
        self.coords, self.log_prob, self.blobs, self.random_state = (
            deepcopy(parts) if copy else parts
        )

    def _parts(self) -> tuple[Any, ...]:
        parts = (self.coords, self.log_prob, self.random_state)
        return parts if self.blobs is None else (*parts, self.blobs)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parts())

    def __len__(self) -> int:
        return len(self._parts())

    def __getitem__(self, index: Any) -> Any:
        return self._parts()[index]

    def __repr__(self) -> str:
        return f"State({self.coords}, log_prob={self.log_prob}, blobs={self.blobs})"


@dataclass(slots=True)
class Steps:
    """Consecutive steps, as arrays of (steps, walkers, ...). `counts` numbers them from `seed`."""

    coords: Floats
    log_prob: Floats
    blobs: Any
    accepted: Bools
    seed: tuple[Any, ...]
    counts: range

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: slice) -> "Steps":
        blobs = None if self.blobs is None else self.blobs[rows]
        coords, log_prob, accepted = self.coords[rows], self.log_prob[rows], self.accepted[rows]
        return Steps(coords, log_prob, blobs, accepted, self.seed, self.counts[rows])

    def random_state(self, row: int) -> tuple[Any, ...]:
        return (*self.seed, 0, float(self.counts[row]))

    def state(self, row: int) -> State:
        blobs = None if self.blobs is None else self.blobs[row].copy()
        coords, log_prob = self.coords[row].copy(), self.log_prob[row].copy()
        return State(coords, log_prob, blobs, self.random_state(row))


def seed_and_count(random_state: tuple[Any, ...]) -> tuple[tuple[Any, ...], int]:
    """Split a random state into its seed and the number of steps taken since.

    It is a `RandomState`'s, so that emcee can take it up, but only seeds the kernels' streams. The
    steps are counted in its slot for a spare normal deviate, which is flagged as empty.
    """
    *seed, has_spare, spare = random_state
    return tuple(seed), int(spare) if not has_spare and spare > 0 else 0


def digest(seed: tuple[Any, ...]) -> int:
    """One whole number that stands for a seed."""
    key = np.asarray(seed[1], "<u4").tobytes()
    return int.from_bytes(hashlib.blake2b(key, digest_size=16).digest()) + int(seed[2])
