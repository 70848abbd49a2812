"""Where a model's gradient comes from: the compiler, or a function of the user's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mhkernels.calling.call import Call, Slot
from mhkernels.calling.output import Output
from mhkernels.kernels.evaluate import PENDING
from mhkernels.kernels.gradients import differentiate_pending
from mhkernels.kernels.state import Differentiator, Points, Space
from mhkernels.support.arrays import Floats
from mhkernels.target.backend import PythonBackend
from mhkernels.target.evaluator import CompiledCode, Evaluator

WORK_PER_PARAMETER, PYTHON_WORK = 20, 200_000


class _GradientEvaluator(Evaluator):
    """A bug in a user's gradient is forgiven only where one in the `density` would be."""

    def __init__(self, density: Evaluator, backend: PythonBackend, code: CompiledCode | None):
        super().__init__(density.layout, backend, code, density.watch)
        self._density = density

    def _forgives(self, point: Floats) -> bool:
        # After an error in a compiled gradient the density is asked, and raises its own.
        return self.ignores_errors and (bool(self.compiled) or self._density._forgives(point))


class Gradient:
    """Gives kernels their `Differentiator`: compiled `code`, or else what `backend` evaluates.

    A pool's workers are given both. Its evaluations are counted with the density's.
    """

    def __init__(
        self, density: Evaluator, code: CompiledCode | None, backend: PythonBackend | None
    ) -> None:
        self._density, self._code = density, code
        self._own = backend and _GradientEvaluator(density, backend, code)

    @property
    def is_compiled(self) -> bool:
        return self._code is not None

    @property
    def is_local(self) -> bool:
        """Whether kernels call compiled code themselves, and so may run on several threads."""
        return self._own is None

    @property
    def work(self) -> float:
        """Roughly how many multiplications one step with it costs. No clock is read."""
        d = len(self._density.layout.labels)
        return WORK_PER_PARAMETER * d + (self._code.data_size if self._code else PYTHON_WORK)

    def differentiator(self, thread: int, strict: bool = False) -> Differentiator:
        """An error that is forgiven leaves its point without a gradient. If `strict`, no bug is."""
        if self._own:
            self._own.ignores_errors = not strict
            return Differentiator(self._own.target(thread), int(self.is_compiled))
        assert self._code is not None
        address, context = self._code.address, self._code.context(thread)
        own = self._density.target(thread)._replace(compiled=address, context=context)
        return Differentiator(own, 1)

    def settle(self) -> None:
        """As `Evaluator.settle`, and before it."""
        if self._own:
            self._density.tally.evaluations += self._own.evaluations
            self._own.tally.evaluations = 0

    def close(self) -> None:
        if self._own:
            self._own.backend.close()

    def rows(self, space: Space, points: Points, jacobian: bool, strict: bool = False) -> Floats:
        """The function's value at each point, and then the gradient by the position.

        With `jacobian`, the gradient is that of the value plus the log Jacobian.
        """
        rows = np.zeros((len(points.position), 1 + len(space.kind)))
        rows[:, 0] = np.where(points.log_jacobian > -np.inf, PENDING, -np.inf)
        target, by = self._density.target(0), self.differentiator(0, strict)
        with self._density.backend.settings():
            differentiate_pending(target, by, space, points, rows, float(jacobian))
        self.settle()
        self._density.settle()
        return rows


@dataclass(frozen=True)
class ByName:
    """Calls the user's gradient, and returns its parts as a dict with an entry for each slot."""

    gradient: Callable[..., Any]
    slots: dict[int | str, Slot]  # by their place among the arguments, in the order of those

    def __call__(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        found, names = self.gradient(*args, **kwargs), [slot.name for slot in self.slots.values()]
        if not isinstance(found, Mapping):
            parts = found if len(names) > 1 and isinstance(found, tuple | list) else [found]
            if len(parts) != len(names):
                raise TypeError(f"gradient must return a dict with the keys {', '.join(names)}")
            found = dict(zip(names, parts, strict=True))
        result = {}
        for place, slot in self.slots.items():
            shape = np.shape(args[place] if isinstance(place, int) else kwargs[place])
            part = np.zeros(shape) if slot.integer else found.get(slot.name)
            if part is None or np.shape(part) != shape:
                given = "nothing" if part is None else f"the shape {np.shape(part)}"
                raise TypeError(
                    f"gradient returned {given} for {slot.name}, whose shape is {shape}"
                )
            result[slot.name] = part
        return result


def users_gradient(gradient: Callable[..., Any], call: Call) -> tuple[Call, Output]:
    """The call of the user's gradient with the density's arguments, and the layout of its row."""
    places: list[tuple[int | str, Any]] = [*enumerate(call.args), *call.kwargs.items()]
    function = ByName(gradient, {place: slot for place, slot in places if isinstance(slot, Slot)})
    shapes = {slot.name: slot.shape for slot in sorted(call.slots, key=lambda slot: slot.offset)}
    return replace(call, function=function), Output("dict", shapes)
