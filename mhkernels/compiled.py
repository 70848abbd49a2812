"""`mh.compile`: a log density and its gradient as machine code, to be called from Python."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from mhkernels.calling.abi import CALLBACK
from mhkernels.calling.output import InfiniteDensity
from mhkernels.compiler import compile_gradient
from mhkernels.exceptions import CompileError, CompileWarning, warn
from mhkernels.support import checks
from mhkernels.support.arrays import Floats, Shape
from mhkernels.support.watch import Watch
from mhkernels.target.compilation import agree, try_compiling
from mhkernels.target.evaluator import CompiledCode
from mhkernels.target.gradient import Gradient
from mhkernels.target.model import Density, TargetModel, model_on, slots_of
from mhkernels.target.parameters.layout import listing
from mhkernels.target.parameters.space import read_bounds
from mhkernels.target.parameters.start import read_start


def compile(
    log_density: Callable[..., Any],
    start: Any,
    *,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    terms: bool = False,
) -> "CompiledFunction":
    """Compile a function for points of the same form as `start`, or raise `CompileError`.

    The arguments mean what they do in `sample`. The function must be finite at `start`, where the
    code is compared with Python. Leave the data unchanged while the result is in use.
    """
    density, read = (
        Density.of(log_density, args, kwargs, terms, True, False),
        read_start(start, None),
    )
    with Watch(read.layout.describe):
        return CompiledFunction(model_on(density, read, read_bounds(None, read.layout)))


class _Workspace:
    """The memory for one call of compiled code: a point, its row, and the code's own context."""

    def __init__(self, code: CompiledCode, index: int, d: int, width: int) -> None:
        self.point, self.row = np.zeros(d), np.zeros(width)
        self._function = CALLBACK(code.address)
        self._arguments = code.context(index), self.point.ctypes.data, 1, self.row.ctypes.data

    def run(self) -> bool:
        """Fill the row, and return False if the code declined the point."""
        return bool(self._function(*self._arguments))


class _Workspaces:
    """Lends each call a workspace of its own, so that threads can run at once."""

    def __init__(self, code: CompiledCode, d: int, width: int) -> None:
        self._code, self._sizes, self._numbers = code, (d, width), itertools.count()
        self.idle: list[_Workspace] = []

    def take(self) -> _Workspace:
        try:
            return self.idle.pop()
        except IndexError:
            # Context 0 is the evaluator's.
            return _Workspace(self._code, 1 + next(self._numbers), *self._sizes)


class CompiledFunction:
    """`f(point)` is the function's value, and `f.value_and_gradient(point)` adds the gradient.

    A point is a number, a vector or a dict, as the start was. Where the code declines a point,
    Python gives the value or raises. Several threads may call it at once.
    """

    def __init__(self, model: TargetModel) -> None:
        evaluator = model.evaluator
        assert evaluator.compiled is not None
        self._model, self._style = model, model.start.style
        self._slots, self._d = slots_of(model.start, model.space), len(model.layout.labels)
        self._values = _Workspaces(evaluator.compiled, self._d, evaluator.output.width)
        self._gradients: _Workspaces | None = None
        self._compiling = threading.Lock()

    def __call__(self, point: Any) -> float:
        """The value at a point; with `terms`, the sum of the terms."""
        space = self._values.take()
        try:
            self._write(point, space.point)
            if not space.run():
                self._in_python(space)
            return space.row.item(0)
        finally:
            self._values.idle.append(space)

    def value_and_gradient(self, point: Any) -> tuple[float, Any]:
        """The value, and the gradient in the point's own form: NaN unless the value is finite.

        The first call compiles the gradient and checks it against differences near the start. It
        raises `CompileError` if some operation has no derivative.
        """
        spaces = self._gradients or self._compile_gradient()
        space = spaces.take()
        try:
            self._write(point, space.point)
            if space.run():
                return space.row.item(0), self._like(point, space.row[1:].copy())
            if np.isfinite(value := self(point)):
                warn(
                    f"The gradient is NaN at {self._model.layout.describe(space.point)}: its "
                    "compiled code declines that point, although the value there is finite.",
                    CompileWarning,
                )
            return value, self._like(point, np.full(self._d, np.nan))
        finally:
            spaces.idle.append(space)

    def __repr__(self) -> str:
        function = self._model.density.function
        name = getattr(function, "__name__", type(function).__name__)
        return f"<compiled {name} of {listing(self._model.layout.labels)}>"

    def _write(self, point: Any, flat: Floats) -> None:
        """Check a point's form, and copy it into a flat vector."""
        if self._style == "vector":
            flat[:] = _of_shape("point", point, flat.shape)
        elif self._style == "number":
            # SciPy's optimisers pass even one number as a vector.
            one = isinstance(point, np.ndarray) and point.shape == (1,)
            flat[0] = _of_shape("point", point[0] if one else point, ())
        else:
            shapes = self._model.layout.shapes
            if not isinstance(point, dict | Mapping):
                raise TypeError(f"point must be a dict of {listing(shapes)}, not {point!r:.80}")
            if point.keys() != shapes.keys():
                missing = [name for name in shapes if name not in point]
                extra = [name for name in point if name not in shapes]
                fault = f"lacks {listing(missing)}" if missing else f"also has {listing(extra)}"
                raise ValueError(f"point must have the names of start, but it {fault}")
            for slot in self._slots:
                part = _of_shape(slot.name, point[slot.name], slot.shape)
                if slot.shape:
                    flat[slot.span] = part.ravel()
                else:
                    flat[slot.offset] = part

    def _like(self, point: Any, flat: Floats) -> Any:
        """A flat vector in the form of the point."""
        if self._style != "named":
            return (
                flat if self._style == "vector" or getattr(point, "shape", None) else flat.item(0)
            )
        return {
            slot.name: flat[slot.span].reshape(slot.shape) if slot.shape else flat.item(slot.offset)
            for slot in self._slots
        }

    def _in_python(self, space: _Workspace) -> None:
        """Fill the row by Python. Unlike a sampler's, this caller is to get every exception."""
        evaluator = self._model.evaluator
        with evaluator.lock, evaluator.backend.settings(), contextlib.suppress(InfiniteDensity):
            evaluator.output.write(evaluator.backend.call(space.point), space.row)

    def _compile_gradient(self) -> _Workspaces:
        model, evaluator = self._model, self._model.evaluator
        with self._compiling, evaluator.watch:
            if self._gradients is None:
                build = partial(compile_gradient, evaluator.backend.call, evaluator.output)
                code = try_compiling(build, True, "gradient")
                assert code is not None
                spaces = _Workspaces(code, self._d, 1 + self._d)
                spaces.idle.append(space := spaces.take())
                space.point[:] = model.points.natural[0]
                if space.run() and not agree(space.row[0], model.points.values[0, 0]):
                    fault = "its value at the start differs, as if the data had changed since"
                else:
                    fault = model.fault_of(Gradient(evaluator, code, None)) or ""
                if fault:
                    raise CompileError(f"The gradient cannot be compiled: {fault}")
                self._gradients = spaces
            return self._gradients


def _of_shape(name: str, value: Any, shape: Shape) -> Any:
    """The value as real numbers, which must have this shape. The usual cases come first."""
    if not shape and isinstance(value, float):
        return value
    if type(value) is not np.ndarray or value.dtype.kind != "f":
        value = checks.floats(name, value)
    if value.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, as in start, not {value.shape}")
    return value
