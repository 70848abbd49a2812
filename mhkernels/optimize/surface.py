"""The user's function as a landscape over unconstrained positions, with no Jacobian."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mhkernels.engine.stepper import Stepper
from mhkernels.engine.threads import available_cores
from mhkernels.kernels.evaluate import PENDING
from mhkernels.kernels.state import FREE, PERIODIC, Space
from mhkernels.support import checks
from mhkernels.support.arrays import Floats, Ints
from mhkernels.target.model import Model
from mhkernels.target.parameters.space import at_natural, at_positions, movable
from mhkernels.warmup.counted import MOST_BATCH_VALUES, OutOfBudget

JACOBIAN_STEP = 1e-4


class Function:
    """Evaluates batches on the natural scale within a budget, and remembers the best point."""

    def __init__(self, model: Model, threads: int | None) -> None:
        self.model, self.evaluator = model, model.evaluator
        cores = available_cores() if threads is None else checks.count("threads", threads)
        self._stepper = Stepper(model.evaluator, cores)
        self.budget, self.exhausted = np.inf, False
        self.forget()

    def forget(self) -> None:
        starts = self.model.points
        best = np.argmax(starts.values[:, 0])
        self.best_point, self.best_value = starts.natural[best], float(starts.values[best, 0])

    def __call__(self, natural: Floats) -> Floats:
        """NaN comes back as -inf."""
        # Once refused, always refused: a search that swallows this must not pass for finished.
        self.exhausted |= self.evaluator.evaluations + len(natural) > self.budget
        if self.exhausted:
            raise OutOfBudget
        width = self.evaluator.output.width
        most = max(1, MOST_BATCH_VALUES // width)
        values = np.empty(len(natural))
        for first in range(0, len(natural), most):
            batch = np.ascontiguousarray(natural[first : first + most])
            rows = np.full((len(batch), width), PENDING)
            self._stepper.evaluate(batch, rows)
            values[first : first + most] = np.fmax(rows[:, 0], -np.inf)
        if len(values) and values.max() > self.best_value:
            self.best_point, self.best_value = natural[values.argmax()].copy(), float(values.max())
        return values

    @contextlib.contextmanager
    def running(self, forgiving: bool) -> Iterator[None]:
        """If `forgiving`, an exception at a point that we chose counts as a zero density."""
        self.evaluator.excused = (lambda point: True) if forgiving else None
        try:
            with self.evaluator.watch, np.errstate(all="ignore"):
                yield
        finally:
            self.evaluator.excused = None
            self.evaluator.backend.close()


@dataclass(frozen=True, eq=False)
class Surface:
    function: Function
    space: Space
    order: Ints | slice  # takes the space's columns to the function's

    @classmethod
    def of(cls, function: Function) -> "Surface":
        return cls(function, function.model.space, slice(None))

    @property
    def movable(self) -> Ints:
        return np.flatnonzero(movable(self.space))

    def __call__(self, positions: Floats) -> Floats:
        points = at_positions(self.space, positions)
        inside = points.log_jacobian > -np.inf
        values = np.full(len(positions), -np.inf)
        values[inside] = self.function(points.natural[inside][:, self.order])
        return values

    def natural(self, position: Floats) -> Floats:
        return at_positions(self.space, position[None]).natural.ravel()

    def position(self, natural: Floats) -> Floats:
        return at_natural(self.space, natural[None]).position.ravel()

    def is_transformed(self, i: int) -> bool:
        return self.space.kind[i] not in (FREE, PERIODIC)

    def jacobian(self, position: Floats) -> Floats:
        """The derivative of each natural value (a row) by each coordinate of the position."""
        jacobian = np.eye(len(position))
        for i in filter(self.is_transformed, range(len(position))):
            step = JACOBIAN_STEP * jacobian[:, i]
            change = self.natural(position + step) - self.natural(position - step)
            jacobian[:, i] = change / (2 * JACOBIAN_STEP)
        return jacobian
