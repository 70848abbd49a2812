"""The default sampler: which moves it mixes, and in what shares."""

from dataclasses import replace

import numpy as np

from mhkernels.engine.program import Step, Turn
from mhkernels.kernels.state import CRANK_NICOLSON, INTEGER
from mhkernels.moves import Componentwise, Independence, RandomWalk
from mhkernels.support.arrays import Floats, Ints
from mhkernels.warmup.geometry import Geometry
from mhkernels.warmup.terms.hierarchy import Hierarchy

CRANK_NICOLSON_ACCEPTANCE = 0.35
LEAST_SHARE = 0.025  # of evaluations: local moves are the way out of wherever the fit is poor
MOST_JOINT_TURNS = 10
NECK_SHARE, UNCERTAIN_LOG_SCALE = 0.8, 0.35


class Default:
    """Chooses the moves for the coordinates `on`, which the user's own moves leave.

    Integers, and coordinates whose covariance is not learned, get a sweep in every iteration. The
    others get a mixture of joint moves. Or else all but the integers follow the gradient.
    """

    def __init__(self, on: Ints, geometry: Geometry) -> None:
        self.geometry = geometry
        self.joint = np.intersect1d(on, geometry.dense)
        continuous = self.joint[geometry.space.kind[self.joint] != INTEGER]
        if len(self.joint) == 1 and not len(continuous):
            self.joint = continuous
        self.continuous, self.swept = continuous, np.setdiff1d(on, continuous)
        self.by_gradient = False  # whether one Hamiltonian move takes the place of the joint ones
        self.fresh_draws = 0  # from a fitted proposal, after each of its trajectories
        self.free = on[geometry.space.kind[on] != INTEGER]
        self._integers = np.setdiff1d(on, self.free)
        self.hierarchy: Hierarchy | None = None
        self.fitted_share = 0.0  # of the locals' updates
        # Each move's share of evaluations, by label. These stand until mixing is measured.
        self.shares = {"Independence": 1.0, "CrankNicolson": LEAST_SHARE, "RandomWalk": LEAST_SHARE}

    def choices(self) -> list[Step]:
        """The moves that compete for evaluations."""
        geometry, on = self.geometry, self.joint
        if self.by_gradient or not len(on):
            return []
        independence = Independence().step(on, geometry)
        local = replace(
            independence,
            kind=CRANK_NICOLSON,
            label="CrankNicolson",
            scale=0.6,
            acceptance=CRANK_NICOLSON_ACCEPTANCE,
            limit=0.9,
        )
        steps = [independence, local, RandomWalk().step(on, geometry)]
        if self.hierarchy:
            steps = [replace(s, conditionals=self.hierarchy.conditionals(s.on)) for s in steps]
            steps += self.hierarchy.group_steps
        return steps + self._sweep(self.continuous)

    def exploring(self) -> list[Turn]:
        """The turns for learning: every move, with joint ones costing about as much as a sweep."""
        if self.by_gradient:
            return self.final()
        choices = self.choices()
        steps = self._sweep(self.swept) + choices[3:] + choices[:3] * -(-len(self.joint) // 4)
        return [[(step, 1.0)] for step in steps]

    def final(self) -> list[Turn]:
        """The turns for kept draws: the sweeps, then joint moves at random by their shares."""
        if self.by_gradient:
            steps = [*self._sweep(self._integers), self.geometry.trajectory(self.free)]
            if self.fresh_draws:
                steps += [Independence().step(self.joint, self.geometry)] * self.fresh_draws
            return [[(step, 1.0)] for step in steps]
        sweeps = self._sweep(self.swept)
        shares = [(step, self.shares.get(step.label, 0.0)) for step in self.choices()]
        mixed = [(step, share / step.cost) for step, share in shares if share > 0]
        turns: list[Turn] = [[(step, 1.0)] for step in sweeps]
        if self.fitted_share and (rivals := self.rival_sweeps()):
            others = self._sweep(np.setdiff1d(self.swept, rivals[0].on))
            turns = [list(zip(rivals, (self.fitted_share, 1 - self.fitted_share), strict=True))]
            turns += [[(step, 1.0)] for step in others]
        repeats = np.clip(sum(step.cost for step in sweeps) * 2 // 3, 1, MOST_JOINT_TURNS)
        return turns + [mixed] * int(repeats if mixed else 0)

    def rival_sweeps(self) -> list[Step]:
        """Two sweeps of the same locals, by fresh draws and by steps; or none."""
        fitted = self.hierarchy.fitted_sweep() if self.hierarchy else None
        return [fitted, *self._sweep(fitted.on)] if fitted else []

    def weigh_sweeps(self, mixing: Floats) -> None:
        """Set the share of fresh draws from `mixing[sweep, site]` of the two rival sweeps.

        Steps always keep a share, for wherever the conditional shapes are wrong.
        """
        fitted, stepped = np.quantile(mixing, [0.03, 0.5], axis=1).T
        everywhere = fitted[0] > stepped[0] and np.all(mixing[0] > 0.3 * mixing[1])
        self.fitted_share = 0.9 if everywhere else 0.5 * (fitted[1] > stepped[1])

    def weigh(self, steps: list[Step], mixing: Floats) -> None:
        """Set the shares from `mixing[step, coordinate]`: squared jumps per evaluation.

        The shares are moved toward the mixture whose slowest coordinate is fastest.
        """
        shares = np.full(len(mixing), 1 / len(mixing))
        for _ in range(30):
            rates = shares @ mixing + 1e-300
            urgency = (rates.min() / rates) ** 4
            shares *= (mixing / rates) @ urgency + 1e-300
            shares /= shares.sum()
        floors = [self._least_share(step) for step in steps]
        shares = np.maximum(np.where(shares > 2 * LEAST_SHARE, shares, 0.0), floors)
        self.shares = {step.label: share for step, share in zip(steps, shares, strict=True)}

    def _least_share(self, step: Step) -> float:
        """The share that a move keeps anyway: a short trial cannot show what a tail needs."""
        if step.pooled:  # the only way out of a neck, and a scale this uncertain has one
            return NECK_SHARE if self.geometry.sd[step.on[0]] > UNCERTAIN_LOG_SCALE else 0.1
        return 2 * LEAST_SHARE if step.cost == 1 or self.hierarchy else 0.0

    def _sweep(self, on: Ints) -> list[Step]:
        return [Componentwise().step(on, self.geometry)] if len(on) else []
