"""Moves in which groups of walkers take turns, each guided by the others."""

from functools import partial
from typing import Any

import numpy as np

from mhkernels.emcee import arguments
from mhkernels.emcee.moves.move import Move, Propose, Random
from mhkernels.emcee.subclasses import overrides
from mhkernels.support.arrays import Floats


class RedBlueMove(Move):
    """The walkers move in `nsplits` groups, each guided by the rest.

    A subclass defines `get_proposal(moving, resting, random)`, where `resting` is a list of the
    other groups, and returns candidates and log corrections. The groups stay the same throughout,
    whatever `randomize_split` says: the distribution sampled does not depend on it.
    """

    def __init__(
        self, nsplits: int = 2, randomize_split: bool = True, live_dangerously: bool = False
    ) -> None:
        self.nsplits = arguments.count("nsplits", nsplits, 2)
        self.randomize_split, self.live_dangerously = randomize_split, live_dangerously

    def setup(self, coords: Floats) -> None:
        """Called with all walkers before each step of a move that proposes in Python."""

    def get_proposal(self, s: Floats, c: list[Floats], random: Random) -> tuple[Any, Any]:
        """Candidates for the walkers `s` and their log corrections, given the other groups `c`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_proposal")

    def _proposals(self, nwalkers: int, ndim: int) -> list[Propose]:
        if nwalkers < 2 * ndim and not self.live_dangerously:
            raise RuntimeError(
                f"{type(self).__name__} needs twice as many walkers as dimensions, but there are "
                f"{nwalkers} for {ndim}. Add walkers, or give the move live_dangerously=True"
            )
        return [partial(self._propose_for, group) for group in range(min(self.nsplits, nwalkers))]

    def _propose_for(self, group: int, coords: Floats, random: Random) -> tuple[Floats, Floats]:
        """Propose for one group. The rest get NaN, which is rejected without an evaluation."""
        if group == 0:
            self.setup(coords)
        groups = [coords[k :: self.nsplits] for k in range(self.nsplits)]
        candidates, corrections = np.full_like(coords, np.nan), np.zeros(len(coords))
        own = slice(group, None, self.nsplits)
        candidates[own], corrections[own] = self.get_proposal(groups.pop(group), groups, random)
        return candidates, corrections

    def _fits_kernel(self, base: type, nwalkers: int, guides: int, nsplits: int = 2) -> bool:
        """Whether this is still the move `base`, whose kernel takes `guides` from half of all."""
        changed = overrides(self, base, "get_proposal") or overrides(self, base, "setup")
        return not changed and self.nsplits == nsplits and nwalkers >= 2 * guides

    def _guides(self, c: list[Floats], size: int, count: int, random: Random) -> Floats:
        """`size` different resting walkers for each of `count` that move: (size, count, ndim)."""
        resting = np.concatenate(c)
        if len(resting) < size:
            raise ValueError(
                f"{type(self).__name__} needs {size} resting walkers to guide each step, but "
                f"there are {len(resting)}. Add walkers"
            )
        if size == 1:
            return resting[random.randint(len(resting), size=(1, count))]
        return resting[np.argsort(random.random_sample((count, len(resting))))[:, :size].T]
