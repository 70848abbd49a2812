"""The user's function as the optimiser sees it: of unconstrained positions, with no Jacobian."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from mhkernels.engine.budget import BudgetedTarget, OutOfBudget
from mhkernels.engine.stepper import Stepper
from mhkernels.kernels.state import FREE, PERIODIC, Space
from mhkernels.optimize.derivatives import Derivatives, extrapolated_differences
from mhkernels.optimize.gradient_differences import fine_hessian
from mhkernels.optimize.quasi_newton import Slopes
from mhkernels.support import checks
from mhkernels.support.arrays import Floats, Ints
from mhkernels.target.gradient import Gradient
from mhkernels.target.model import TargetModel
from mhkernels.target.parameters.space import at_natural, at_positions, movable

JACOBIAN_STEP = 1e-4


class UserFunction(BudgetedTarget):
    """Evaluates batches on the natural scale within a budget, and remembers the best point."""

    def __init__(self, model: TargetModel, threads: int | None) -> None:
        threads = None if threads is None else checks.count("threads", threads)
        super().__init__(model, Stepper(model.evaluator, threads))
        self.gradient: Gradient | None = None  # for `slopes`
        self.forget()

    def forget(self) -> None:
        """Reset the best point to the best start."""
        starts = self.model.points
        best = np.argmax(starts.values[:, 0])
        self.best_point, self.best_value = starts.natural[best], float(starts.values[best, 0])

    def __call__(self, natural: Floats) -> Floats:
        """The log density at each point, with -inf for NaN."""
        self._count()
        values = np.fmax(self._in_batches(lambda x: self.stepper.rows(x)[:, 0], natural), -np.inf)
        self._remember(natural, values)
        return values

    def slopes(self, space: Space, positions: Floats) -> tuple[Floats, Floats]:
        """The log density at positions in `space`, and its gradient by them."""
        gradient, width, gradients = self.gradient, self.model.evaluator.output.width, []
        assert gradient is not None

        def evaluate(batch: Floats) -> Floats:
            points = at_positions(space, batch, width)
            rows = gradient.rows(space, points, jacobian=False)
            self.stepper.pause()
            gradients.append(rows[:, 1:])
            self._remember(points.natural, values := np.fmax(rows[:, 0], -np.inf))
            return values

        self._count()
        return self._in_batches(evaluate, positions), np.vstack(gradients)

    def _count(self) -> None:
        if self.curtailed:  # a search that swallowed the refusal must not pass for finished
            raise OutOfBudget
        self.spent = self.model.evaluator.evaluations  # the starts and any padding count too

    def _remember(self, natural: Floats, values: Floats) -> None:
        if len(values) and values.max() > self.best_value:
            self.best_point, self.best_value = natural[values.argmax()].copy(), float(values.max())

    @contextlib.contextmanager
    def running(self, forgiving: bool) -> Iterator[None]:
        """Enclose all calls. If `forgiving`, an exception counts as a zero density."""
        evaluator = self.model.evaluator
        with (
            contextlib.closing(evaluator),
            contextlib.closing(self.model.given_gradient or evaluator),
            evaluator.forgiving(forgiving),
            evaluator.watch,
            np.errstate(all="ignore"),
        ):
            yield


@dataclass(frozen=True, eq=False)
class Surface:
    """A `UserFunction` of positions in `space`, which may hold some parameters fixed."""

    function: UserFunction
    space: Space
    order: Ints | slice  # takes the space's columns to the function's
    by_gradient: bool = True  # if the function has one; it must take the columns in their order

    @classmethod
    def of(cls, function: UserFunction) -> "Surface":
        return cls(function, function.model.space, slice(None))

    @property
    def movable(self) -> Ints:
        return np.flatnonzero(movable(self.space))

    @property
    def slopes(self) -> Slopes | None:
        """The surface with its exact gradient, if there is one."""
        exact = self.by_gradient and self.function.gradient is not None
        return partial(self.function.slopes, self.space) if exact else None

    def derivatives(self, position: Floats, value: float, frame: Floats) -> Derivatives:
        """The gradient and curvature along a frame, to nearly full precision."""
        if slopes := self.slopes:
            return fine_hessian(slopes, position, value, frame)
        return extrapolated_differences(self, position, value, frame)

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
