"""The chains during warm-up: where they stand, and the ways in which warm-up may move them."""

import math
from collections.abc import Sequence

import numpy as np

from mhkernels.engine.chains import Chains, each
from mhkernels.engine.program import Turn
from mhkernels.kernels.state import FREE, INTEGER, Points
from mhkernels.optimize.search import random_integers
from mhkernels.support.arrays import Bools, Floats, Ints
from mhkernels.warmup.counted import CountedTarget, Window
from mhkernels.warmup.fitted.proposal import Sample

HOPELESS = 20.0  # in log density, beyond its own scatter


class PilotChains:
    """The points of the warm-up chains, and how many iterations they have `left`."""

    def __init__(
        self, target: CountedTarget, count: int, rungs: int, iterations: int | None
    ) -> None:
        self.target, self.count, self.rungs = target, count, rungs
        self.left = math.inf if iterations is None else iterations
        self.tuned: Chains | None = None  # the latest chains, whose scales carry over
        self.points = self.on_every_rung(target.model.points)

    @property
    def positions(self) -> Floats:
        return self.points.position[:: self.rungs].copy()

    def on_every_rung(self, points: Points) -> Points:
        """A point for every walker: chains take the points in turn, and their rungs share them."""
        rows = np.repeat(np.arange(self.count) % len(points.position), self.rungs)
        return each(lambda array: array[rows], points)

    def run(self, turns: Sequence[Turn], length: float, gain: float | None) -> Window | None:
        """Run as much of `length` as is allowed. With no `gain`, tuned scales are left alone."""
        target = self.target
        cost = sum(max(step.cost for step, _ in turn) for turn in turns) * self.count * self.rungs
        length = target.affordable(int(min(length, self.left)), max(cost, 1))
        if length < 1:
            return None
        window = target.run(turns, self.points, self.tuned, length, gain or 0.0)
        self.left -= length
        self.points = window.chains.walkers.points
        self.tuned = self.tuned if gain is None else window.chains
        return window

    def move_to(self, positions: Floats) -> Bools:
        """Move each chain whose new place has some density. Return which ones stayed."""
        new = self.on_every_rung(self.target.points(positions))
        stay = ~np.isfinite(new.values[:, 0])
        for array, old in zip(new, self.points, strict=True):
            array[stay] = old[stay]
        self.points = new
        return stay[:: self.rungs]

    def resample(self, sample: Sample, groups: Ints | None, homes: Sequence[int]) -> None:
        """Move to distinct points of a weighted sample, spread over the modes `homes`.

        `groups` gives the mode of each point, or is None if that does not matter.
        """
        rows: list[int] = []
        for chain in range(self.count):
            weights = sample.weights.copy()
            if groups is not None:
                weights *= groups == homes[chain % len(homes)]
            weights[rows] *= 1e-6
            rows.append(self.target.rng.choice(len(weights), p=weights / weights.sum()))
        self.move_to(sample.positions[rows])

    def scatter(self, sd: Floats | None = None) -> None:
        """Move chains apart by `sd`, or else by half their size, with integers at random."""
        target, home = self.target, self.positions
        offsets = np.zeros_like(home)
        offsets[:, target.movable] = target.rng.standard_normal((self.count, len(target.movable)))
        if sd is None:
            offsets *= np.where((target.space.kind == FREE) & (home != 0), abs(home), 1.0) / 2
            whole = target.space.kind == INTEGER
            offsets[:, whole] = random_integers(target.space, home, target.rng) - home[:, whole]
            offsets[0] = 0.0
        else:
            offsets *= sd
        pending = np.ones((self.count, 1), bool)
        for share in (1.0, 0.1, 0.01):
            if pending.any():
                pending &= self.move_to(self.positions + pending * share * offsets)[:, None]

    def rescue(self, positions: Floats, log_density: Floats) -> None:
        """Move to the best chain's point any chain far below it in both density and mass."""
        height, sd = log_density.mean(axis=1), positions.std(axis=1)
        mass = height + np.log(np.maximum(sd, 1e-3 * sd.max(axis=0)) + 1e-300).sum(axis=1)
        best = int(np.argmax(mass))
        margin = HOPELESS + 4 * log_density[best].std()
        lost = (height < height[best] - margin) & (mass < mass[best] - margin)
        sources = np.where(lost, best, np.arange(self.count))
        rows = (sources[:, None] * self.rungs + np.arange(self.rungs)).ravel()
        self.points = each(lambda array: array[rows], self.points)
