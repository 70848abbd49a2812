"""Warm-up's only access to the density: within a budget, and recorded in a journal.

Warm-up is a pure function of its seed and of the answers it gets here. So an interrupted warm-up
is resumed by running it again from the top, with the answers read back from its journal.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from mhkernels.engine.budget import MOST_BATCH_VALUES, RETRY_MARGIN, BudgetedTarget, OutOfBudget
from mhkernels.engine.chains import Chains, begin, blank_trace
from mhkernels.engine.program import Turn, pack
from mhkernels.engine.stepper import Stepper
from mhkernels.kernels.evaluate import PENDING
from mhkernels.kernels.hamiltonian import STEPS
from mhkernels.kernels.state import Points, Trace
from mhkernels.support.arrays import Floats
from mhkernels.target.model import TargetModel
from mhkernels.target.parameters.space import at_positions, movable

MOST_WINDOW_VALUES = 2**21
MOST_WINDOW_DRAWS = 12_000
LEAST_WINDOW_DRAWS = 40  # for each chain


@dataclass
class Batch:
    """A journal's entry for some points that were evaluated."""

    key: int  # a checksum of the points
    values: Floats
    example: Floats  # the first point, by which a resumed run can tell that the function changed


@dataclass
class Window:
    """A journal's entry for a short run of chains."""

    key: int  # a checksum of their starts, scales and length
    chains: Chains
    trace: Trace  # of positions


Entry = TypeVar("Entry", Batch, Window)


class CountedTarget(BudgetedTarget):
    """Evaluates positions and runs chains, or reads the outcome back from `journal`."""

    def __init__(
        self,
        model: TargetModel,
        stepper: Stepper,
        journal: list[Batch | Window],
        rng: np.random.Generator,
        budget: float,
    ) -> None:
        super().__init__(model, stepper, budget)
        self.rng, self.space = rng, model.space
        self.movable = np.flatnonzero(movable(self.space))
        self._journal, self._cursor = journal, 0

    @property
    def dimension(self) -> int:
        return len(self.space.kind)

    def log_target(self, positions: Floats) -> Floats:
        """The log density of positions, with -inf for NaN."""
        return np.fmax(self.raw_log_target(positions), -np.inf)

    def raw_log_target(self, positions: Floats) -> Floats:
        """The log density of positions, Jacobian included, and NaN where the function fails."""

        def evaluate(batch: Floats) -> Floats:
            points = at_positions(self.space, batch, self.model.evaluator.output.width)
            self._evaluate(points, 1)
            return np.asarray(points.values[:, 0] + points.log_jacobian)

        return self._in_batches(evaluate, positions)

    def slopes(self, positions: Floats) -> tuple[Floats, Floats]:
        """As `log_target`, with its gradient. Beside windows these are few, and not journalled."""
        gradient = self.model.require_gradient("this move needs the gradient")
        width = self.model.evaluator.output.width
        most = max(1, MOST_BATCH_VALUES // (width + self.dimension))
        self._charge(len(positions))
        rows = np.empty((len(positions), 1 + self.dimension))
        for first in range(0, len(positions), most):
            points = at_positions(self.space, positions[first : first + most], width)
            rows[first : first + most] = gradient.rows(self.space, points, jacobian=True)
            rows[first : first + most, 0] += points.log_jacobian
            self.stepper.pause()
        return np.fmax(rows[:, 0], -np.inf), rows[:, 1:]

    def points(self, positions: Floats) -> Points:
        """Points with their whole rows of values, fit to be chains' states."""
        self.spent += len(positions)
        points = at_positions(self.space, positions, self.model.evaluator.output.width)
        self._evaluate(points, points.values.shape[1])
        return points

    def run(
        self, turns: Sequence[Turn], points: Points, before: Chains | None, length: int, gain: float
    ) -> Window:
        """Run chains from `points` for `length` iterations, keeping a bounded share of them."""
        program = pack(turns, self.model.layout.labels, len(self.movable), gain)
        chains = begin(program, points, self.rng, before)
        self._charge(program.cost * chains.count * length)
        room = min(MOST_WINDOW_DRAWS, MOST_WINDOW_VALUES // self.dimension) // chains.count
        thin = -(-length // max(room, LEAST_WINDOW_DRAWS))
        key = zlib.crc32(chains.walkers.scale.data, zlib.crc32(points.position.data, length))
        window = self._recall(Window, key)
        if window is None:
            trace = blank_trace(chains.count, length // thin, self.dimension, 1, 0)
            trace.draws[:], trace.values[:] = 0.0, 0.0
            self._journal.append(window := Window(key, chains, trace))
        self.stepper.check_fits(window.chains, window.trace, length // thin)
        if program.needs_gradient:
            self._advance_within_budget(window, length, thin)
        else:
            self.stepper.advance(self.space, window.chains, window.trace, length, thin, False)
        return window

    def _advance_within_budget(self, window: Window, length: int, thin: int) -> None:
        """Run trajectories, whose retries may cost far more than was charged for them."""
        chains = window.chains
        each = chains.program.cost * chains.count
        charged, left = each * length, self.budget - self.spent + each * length
        while True:
            made = float(chains.walkers.effort[:, STEPS].sum())
            if chains.iteration == length or made >= left:
                break
            more = int(min(length, max(1, (left - made) / (RETRY_MARGIN * each))))
            until = min(length, chains.iteration + more)
            self.stepper.advance(self.space, chains, window.trace, until, thin, False)
        self.spent += max(0.0, made - charged)
        if chains.iteration < length:
            self.curtailed = True
            raise OutOfBudget

    def _evaluate(self, points: Points, columns: int) -> None:
        key = zlib.crc32(points.position.data)
        batch = self._recall(Batch, key)
        if batch is None:
            self._journal.append(batch := Batch(key, points.values, points.natural[0].copy()))
        points.values[:, :columns] = batch.values[:, :columns]
        batch.values = points.values[:, :columns]
        if np.any(batch.values[:, 0] == PENDING):
            self.stepper.evaluate(points.natural, points.values)
        batch.values = batch.values.copy()

    def _recall(self, kind: type[Entry], key: int) -> Entry | None:
        """The journal's next entry, if it answers this same question."""
        self._cursor += 1
        for entry in self._journal[self._cursor - 1 : self._cursor]:
            if isinstance(entry, kind) and entry.key == key:
                return entry
        # Another release or machine asks other questions, and so does the rest of warm-up anew.
        del self._journal[self._cursor - 1 :]
        return None
