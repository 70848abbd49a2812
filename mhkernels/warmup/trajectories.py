"""Whether the default follows the gradient, and what warm-up does when any move does."""

import math
from typing import TYPE_CHECKING

import numpy as np

from mhkernels.kernels.state import HAMILTONIAN
from mhkernels.support.arrays import Floats
from mhkernels.warmup.default import MOST_JOINT_TURNS
from mhkernels.warmup.dynamics import DynamicsTuner

if TYPE_CHECKING:
    from mhkernels.warmup.tuner import Tuner

FEWEST_PARAMETERS = 8  # continuous ones; fewer are served as well by fitted proposals
GRADIENT_COST = 2.5  # evaluations
SLOW = 0.003  # effective draws from one evaluation, which trajectories usually beat
MOST_REFITTED = 16  # parameters, for which a proposal is fitted to the draws of trajectories
WORK_OF_FITTING = 3e4  # multiplications for each effective draw, about what that adds
EFFECTIVE_SHARE = 0.5  # of the draws kept, at most


class Trajectories:
    """The part of a `Tuner` that deals with Hamiltonian moves."""

    def __init__(self, tuner: "Tuner") -> None:
        self._tuner = tuner
        self.used_before = False  # by the tuning that this one replaces
        self._given_up = False

    def are_possible(self) -> bool:
        """Whether the default may try them. One chain cannot show whether they join two modes."""
        tuner, model = self._tuner, self._tuner.target.model
        if self._given_up or len(tuner.default.free) < FEWEST_PARAMETERS or not model.repeatable:
            return False
        if tuner.significant_modes()[1:] and tuner.pilot.count < 2:
            return False
        return model.gradient() is not None

    def take_over(self, earlier: Floats | None, wanted: bool) -> bool:
        """Tune the user's Hamiltonian moves, and the default's if it is `wanted` and possible.

        `earlier` holds any draws to begin from. Returns whether such moves are to be used.
        """
        tuner, geometry, given = (
            self._tuner,
            self._tuner.geometry,
            self._tuner.schedule.hamiltonians,
        )
        tuner.default.by_gradient = wanted and self.are_possible()
        if not (given or tuner.default.by_gradient):
            return False
        modes = [] if tuner.discrete else tuner.significant_modes()[: tuner.pilot.count]
        if apart := len(modes) > 1:
            tuner.pilot.move_to(np.array([geometry.modes[k].position for k in modes]))
        tuner.turns()  # which makes the moves
        dynamics = DynamicsTuner(
            tuner.target,
            tuner.pilot,
            list(geometry.dynamics.values()),
            lambda length, gain: tuner.run(tuner.turns(exploring=True), length, gain),
        )
        if earlier is None or apart:
            dynamics.arrive()
        else:
            dynamics.learn_from(earlier)
        dynamics.settle(tuner.effort, bool(given), apart)
        if not given and (dynamics.obstructed or (apart and not dynamics.chains_agree)):
            self._give_up()
            return False
        if apart and dynamics.chains_agree:
            geometry.merge_modes(modes)
        if dynamics.history:
            self._adopt(dynamics)
        return True

    def prove_faster(self) -> bool:
        """If the default's other moves mix slowly, tune trajectories too, and keep the faster."""
        tuner, efficiency = self._tuner, self._tuner.efficiency
        if tuner.schedule.given or tuner.default.by_gradient or not efficiency:
            return False
        if (rate := efficiency / self._cost()) > SLOW or not self.take_over(None, wanted=True):
            return False
        if tuner.efficiency / self._cost() > rate:
            return True
        self._give_up()
        tuner.efficiency = efficiency
        return False

    def finish(self) -> int:
        """Tune any other moves, and return the steps in an iteration."""
        tuner, pilot = self._tuner, self._tuner.pilot
        if tuner.schedule.given or tuner.discrete:
            tuner.run(tuner.turns(exploring=True), 60, 0.1)
            tuner.weigh()
        if pilot.left < math.inf:
            pilot.run(tuner.turns(), pilot.left, None)
        if tuner.schedule.given or not tuner.efficiency:
            return 1
        return max(1, int(EFFECTIVE_SHARE / tuner.efficiency))

    def _give_up(self) -> None:
        self._tuner.default.by_gradient, self._given_up = False, True
        self._tuner.geometry.dynamics.clear()

    def _adopt(self, dynamics: DynamicsTuner) -> None:
        """Learn from the trajectories' draws, and add fresh draws if those repay their fitting."""
        tuner, dense = self._tuner, len(self._tuner.geometry.dense)
        if dense:
            tuner.learn_afresh(dynamics.positions)
        else:
            tuner.learn_from(dynamics.history[-1].positions)
        tuner.efficiency = dynamics.efficiency
        if tuner.schedule.given or not dense == len(tuner.target.movable) <= MOST_REFITTED:
            return
        rate = tuner.efficiency / self._cost()
        if dynamics.work < WORK_OF_FITTING * rate:
            return
        share = tuner.importance_efficiency()
        if (efficiency := share / (2 - share)) > rate:
            count = tuner.default.fresh_draws = int(np.clip(1 / efficiency, 1, MOST_JOINT_TURNS))
            tuner.efficiency = max(tuner.efficiency, min(1.0, efficiency * count))

    def _cost(self) -> float:
        """The evaluations that one iteration of one chain is worth."""
        total = 0.0
        for turn in self._tuner.turns():
            costs = [s.cost * (GRADIENT_COST if s.kind == HAMILTONIAN else 1) for s, _ in turn]
            total += float(np.average(costs, weights=[weight for _, weight in turn]))
        return total
