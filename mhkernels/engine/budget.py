"""Evaluating the density in batches, within a budget of evaluations."""

import math
from collections.abc import Callable

import numpy as np

from mhkernels.engine.stepper import Stepper
from mhkernels.support.arrays import Floats
from mhkernels.target.model import TargetModel

MOST_BATCH_VALUES = 2**21  # bounds the memory of a batch whose rows hold many terms
RETRY_MARGIN = 32  # times their planned cost, which trajectories are allowed for in one go


class OutOfBudget(Exception):
    """The evaluations asked for are more than the budget has left."""


class BudgetedTarget:
    """A model with a budget: the base of what warm-up and the optimiser evaluate through."""

    def __init__(self, model: TargetModel, stepper: Stepper, budget: float = math.inf) -> None:
        self.model, self.stepper, self.budget = model, stepper, budget
        self.spent = 0.0  # what was asked for, which a resumed run counts alike
        self.curtailed = False  # whether anything was left undone for want of evaluations

    def affordable(self, count: int, cost: float = 1) -> int:
        """How many of `count` things, of `cost` evaluations each, the budget still allows."""
        allowed = int(min(count, (self.budget - self.spent) / cost))
        self.curtailed |= allowed < count
        return allowed

    def _charge(self, evaluations: float) -> None:
        if evaluations and self.affordable(1, evaluations) < 1:
            raise OutOfBudget
        self.spent += evaluations

    def _in_batches(self, evaluate: Callable[[Floats], Floats], points: Floats) -> Floats:
        """Charge for the points, and return the value that `evaluate` gives each."""
        self._charge(len(points))
        most = max(1, MOST_BATCH_VALUES // (self.model.evaluator.output.width + points.shape[1]))
        values = np.empty(len(points))
        for first in range(0, len(points), most):
            values[first : first + most] = evaluate(points[first : first + most])
        return values
