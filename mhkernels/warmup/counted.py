"""Warm-up's only access to the density: counted, and written down.

Warm-up is a pure function of its seed and of the answers it gets here. So an interrupted warm-up
is resumed by running it again from the top, with the answers read back from its journal.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from mhkernels.engine.chains import Chains, begin, blank_trace
from mhkernels.engine.program import Turn, pack
from mhkernels.engine.stepper import Stepper
from mhkernels.kernels.evaluate import PENDING
from mhkernels.kernels.state import Points, Trace
from mhkernels.support.arrays import Floats
from mhkernels.target.model import Model
from mhkernels.target.parameters.space import at_positions, movable

MOST_BATCH_VALUES = 2**21
MOST_WINDOW_VALUES = 2**21
MOST_WINDOW_DRAWS = 12_000
LEAST_WINDOW_DRAWS = 40  # for each chain


@dataclass
class Batch:
    key: int  # a checksum of the question
    values: Floats
    example: Floats  # the first point, by which a resumed run can tell that the function changed


@dataclass
class Window:
    key: int
    chains: Chains
    trace: Trace  # of positions


Entry = TypeVar("Entry", Batch, Window)


class OutOfBudget(Exception):
    """Warm-up has had its share of `max_evaluations`."""


class CountedTarget:
    def __init__(
        self,
        model: Model,
        stepper: Stepper,
        journal: list[Batch | Window],
        rng: np.random.Generator,
        budget: float,
    ) -> None:
        self.model, self.stepper, self.rng, self.budget = model, stepper, rng, budget
        self.space = model.space
        self.movable = np.flatnonzero(movable(self.space))
        self.spent = 0.0  # what was asked for, which a resumed run counts alike
        self.curtailed = False  # whether anything was left undone for want of evaluations
        self._journal, self._cursor = journal, 0

    @property
    def dimension(self) -> int:
        return len(self.space.kind)

    def log_target(self, positions: Floats) -> Floats:
        """The log density of positions, with -inf for NaN."""
        return np.fmax(self.raw_log_target(positions), -np.inf)

    def raw_log_target(self, positions: Floats) -> Floats:
        self._charge(len(positions))
        width = self.model.evaluator.output.width
        most = max(1, MOST_BATCH_VALUES // (width + self.dimension))
        results = np.empty(len(positions))
        for first in range(0, len(positions), most):
            points = at_positions(self.space, positions[first : first + most], width)
            self._evaluate(points, 1)
            results[first : first + most] = points.values[:, 0] + points.log_jacobian
        return results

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
        self.stepper.advance(self.space, window.chains, window.trace, length, thin, natural=False)
        return window

    def affordable(self, count: int, cost: float = 1) -> int:
        """How many of `count` things, of `cost` evaluations each, the budget still allows."""
        allowed = int(min(count, (self.budget - self.spent) / cost))
        self.curtailed |= allowed < count
        return allowed

    def _charge(self, evaluations: float) -> None:
        if evaluations and self.affordable(1, evaluations) < 1:
            raise OutOfBudget
        self.spent += evaluations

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
        self._cursor += 1
        for entry in self._journal[self._cursor - 1 : self._cursor]:
            if isinstance(entry, kind) and entry.key == key:
                return entry
        # Another release or machine asks other questions, and so does the rest of warm-up anew.
        del self._journal[self._cursor - 1 :]
        return None
