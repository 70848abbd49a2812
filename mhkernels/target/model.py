"""Binding the user's function to its parameters, checking it at the starts, and compiling it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from mhkernels.calling.call import Call, Slot, bind_by_name
from mhkernels.calling.output import (
    Form,
    GradientOutput,
    InfiniteDensity,
    Output,
    is_lone_rejection,
)
from mhkernels.exceptions import CompileError, CompileWarning, DensityWarning, warn
from mhkernels.kernels import loop
from mhkernels.kernels.evaluate import PENDING
from mhkernels.kernels.state import INTEGER, Points, Space
from mhkernels.support import checks
from mhkernels.support.arrays import Floats
from mhkernels.support.watch import Timeout, current
from mhkernels.target import audit, data
from mhkernels.target.backend import PythonBackend
from mhkernels.target.compilation import rows_agree, try_compiling
from mhkernels.target.evaluator import CompiledCode, Evaluator
from mhkernels.target.failures import is_numerical
from mhkernels.target.gaps import Gaps
from mhkernels.target.gradient import Gradient, users_gradient
from mhkernels.target.gradient_check import disagreement
from mhkernels.target.parameters.layout import Layout
from mhkernels.target.parameters.space import at_natural, at_positions, check_inside
from mhkernels.target.parameters.start import Start

T = TypeVar("T")

MOST_COMPARED = 4  # starts at which compiled code must first agree with Python


@dataclass(frozen=True)
class Density:
    """A function with its data, and how to evaluate it."""

    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    terms: bool = False
    form: Form = "value"
    compile: bool | None = None
    vectorized: bool | int = False
    pool: Any = None
    gradient: Callable[..., Any] | bool | None = None

    @classmethod
    def of(
        cls,
        function: Callable[..., Any],
        args: Any,
        kwargs: Mapping[str, Any] | None,
        terms: bool,
        compile: bool | None,
        vectorized: Any,
        pool: Any = None,
        gradient: Callable[..., Any] | bool | None = None,
    ) -> "Density":
        """The density that the arguments of `sample`, `maximize` and their like describe."""
        data = as_args(args), dict(kwargs or {})
        return cls(function, *data, bool(terms), "value", compile, vectorized, pool, gradient)

    @property
    def title(self) -> str:
        return "derived function" if self.form == "dict" else "function"

    def __post_init__(self) -> None:
        if self.vectorized and self.pool is not None:
            raise ValueError("vectorized=True and pool= are two ways to evaluate a batch: pick one")
        if self.compile and self.vectorized:
            raise ValueError("with vectorized=True the function runs as it is: drop compile=True")
        if not isinstance(self.vectorized, bool | np.bool_):
            checks.count("vectorized (True, or the most points in a batch)", self.vectorized)
        if not callable(self.function):
            raise TypeError(f"log_density must be a function, not {self.function!r:.80}")
        if not (callable(self.gradient) or self.gradient is None or self.gradient is False):
            raise TypeError(
                f"gradient must be None, False or a function, not {self.gradient!r:.80}"
            )
        if self.compile not in (None, True, False):
            raise TypeError(f"compile must be None, True or False, not {self.compile!r}")


@dataclass
class TargetModel:
    """A density that is ready to use: bound to its parameters, checked, and perhaps compiled."""

    start: Start
    space: Space
    density: Density
    evaluator: Evaluator
    points: Points  # the starts, evaluated
    repeatable: bool
    given_gradient: Gradient | None = None  # the user's own
    _gradient: Gradient | str | None = None  # or why there is none

    @property
    def layout(self) -> Layout:
        return self.start.layout

    def gradient(self) -> Gradient | None:
        """The gradient, which is compiled and checked when first asked for."""
        if self._gradient is None:
            self._gradient = self._find_gradient()
            self.evaluator.gradient = None if isinstance(self._gradient, str) else self._gradient
        return None if isinstance(self._gradient, str) else self._gradient

    def require_gradient(self, need: str) -> Gradient:
        """The gradient, or an error that begins with `need` and says why there is none."""
        if gradient := self.gradient():
            return gradient
        raise ValueError(f"{need}, but {self._gradient}")

    def _find_gradient(self) -> Gradient | str:
        if self.density.gradient is False:
            return "gradient=False"
        if not self.evaluator.compiled:
            return self.given_gradient or "the function does not run compiled: pass gradient="
        try:
            gradient = _compiled_gradient(self.density, self.evaluator)
            if not (reason := self.fault_of(gradient)):
                return gradient
        except Timeout:
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, CompileError) else f"of {error!r:.200}"
        if not self.given_gradient:
            warn(f"The function's gradient is not used, because {reason}.", CompileWarning)
        return self.given_gradient or f"{reason}: pass gradient="

    def fault_of(self, gradient: Gradient) -> str | None:
        """How the gradient disagrees with the function near the first start, if it does."""
        space, width = self.space, self.evaluator.output.width

        def values(positions: Floats) -> Floats:
            points = at_positions(space, positions, width)
            _evaluate(self.evaluator, points.natural, points.values)
            return np.asarray(points.values[:, 0])

        def gradients(positions: Floats) -> Floats:
            return gradient.rows(space, at_positions(space, positions, width), False, True)[:, 1:]

        with np.errstate(all="ignore"), self.evaluator.probing():
            return disagreement(space, self.layout, self.points.position[0], gradients, values)

    def confirmed(self, work: Callable[[], T], undo: Callable[[], None] = lambda: None) -> T:
        """The result of `work`, which is undone and repeated if a `confirm` within it fails."""
        while True:
            try:
                return work()
            except audit.WrongValues:
                self.points.values[:] = self.evaluator.replay(self.points.natural)
                self._gradient = None
                undo()

    def confirm(self, natural: Floats, values: Floats, lowest: float) -> None:
        """Check that plain Python calls, one after another, give these leading values too.

        If not, switch to a safer way of evaluating and raise `WrongValues`, for `confirmed` to
        catch. `lowest` is the least log density among all results.
        """
        evaluator, density, backend = self.evaluator, self.density, self.evaluator.backend
        if evaluator.compiled:
            audit.confirm(evaluator, natural, values, lowest, density.compile, density.title)
        elif backend.concurrent and not backend.take_turns and self.repeatable and values.size:
            backend.take_turns = not rows_agree(values[:, :1], evaluator.replay(natural)[:, :1])
            if backend.take_turns:
                warn(
                    f"The {density.title} gives other values when the pool's threads call it at "
                    "once, as when it writes to a shared object. They now take turns: use a pool "
                    "of processes.",
                    DensityWarning,
                )
                raise audit.WrongValues


def as_args(args: Any) -> tuple[Any, ...]:
    """`args` as a tuple. As in SciPy, anything but a tuple or list is the one extra argument."""
    return () if args is None else tuple(args) if isinstance(args, tuple | list) else (args,)


def model_on(density: Density, start: Start, space: Space, strict: bool = True) -> TargetModel:
    """Evaluate the starts, and compile. Unless `strict`, starts may have zero density."""
    located = at_natural(space, start.points)
    check_inside(space, start.layout, located)
    bound, gaps = _bind(density, start, space), Gaps()
    with np.errstate(all="ignore"), _naming_the_chain(start.layout, located.natural):
        call, output, calls, first = _first_call(
            density, bound, start.layout, located.natural, gaps
        )
        evaluator = Evaluator(start.layout, _backend(density, call, output))
        evaluator.tally.evaluations = calls
        points = at_natural(space, start.points, output.width)
        sample = points.natural[np.r_[0, : min(len(points.natural), MOST_COMPARED)]]
        expected = evaluator.in_python(sample)
        repeatable = rows_agree(expected[:1, :1], expected[1:2, :1])
        if not repeatable:
            warn(
                f"The function is not repeatable: it gave {expected[0, 0]:.10g} and then "
                f"{expected[1, 0]:.10g} at the same point. The draws are right only if its "
                "exponential is an unbiased estimate of the density; otherwise fix its seed.",
                DensityWarning,
            )
        if density.pool is not None and repeatable:
            _check_workers(output, first, expected[0, 0])
        if not density.vectorized:
            compiled = try_compiling(
                lambda: _compiled(evaluator, sample, expected),
                density.compile,
                density.title,
                quiet=density.pool is not None,  # a pool is the usual home of plain Python
            )
            evaluator.use_compiled(compiled)
        points.values[: len(sample) - 1] = expected[1:]
        _evaluate(evaluator, points.natural, points.values)
        if strict:
            _check_densities(evaluator, points)
    if gaps.skipped and density.form != "dict":
        raise ValueError(
            f"start of chain 0: at {start.layout.describe(points.natural[0])} the log density is "
            f"finite only because pandas skips the NaN in the data, in {gaps.skipped}: drop or "
            "fill those rows. If skipping them is meant, pass skipna=True"
        )
    model = TargetModel(start, space, density, evaluator, points, repeatable)
    if callable(density.gradient):
        given = _backend(density, *users_gradient(density.gradient, call))
        model.given_gradient = Gradient(evaluator, None, given)
        with contextlib.closing(given):
            if repeatable and (fault := model.fault_of(model.given_gradient)):
                raise ValueError(f"gradient: {fault}")
    return model


def _compiled_gradient(density: Density, evaluator: Evaluator) -> Gradient:
    from mhkernels.compiler import compile_gradient

    call, output = evaluator.backend.call, evaluator.output
    row = GradientOutput("pair", {"gradient": (call.dimension,)}, own=output)
    workers = None if density.pool is None else _backend(density, call, row)
    return Gradient(evaluator, compile_gradient(call, output), workers)


def _backend(density: Density, call: Call, output: Output) -> PythonBackend:
    if density.vectorized:
        from mhkernels.target.vectorized import VectorizedBackend

        chosen = not isinstance(density.vectorized, bool | np.bool_)
        return VectorizedBackend(call, output, int(density.vectorized) if chosen else None)
    if density.pool is not None:
        from mhkernels.target.pools.pool import PoolBackend

        return PoolBackend(call, output, density.pool)
    return PythonBackend(call, output)


def _one_value(density: Density, call: Call, point: Floats) -> Any:
    if density.vectorized:
        from mhkernels.target.vectorized import value_at

        return value_at(call, point, density.form, density.terms)
    return call(point)


def slots_of(start: Start, space: Space) -> list[Slot]:
    """The arguments that a flat point is cut into."""
    whole, layout = space.kind == INTEGER, start.layout
    if start.style != "named":
        return [Slot("x", 0, () if start.style == "number" else whole.shape, bool(whole.all()))]
    return [
        Slot(name, layout.offsets[name], shape, bool(whole[layout.columns(name)].all()))
        for name, shape in layout.shapes.items()
    ]


def _bind(density: Density, start: Start, space: Space) -> Call:
    slots = slots_of(start, space)
    if start.style != "named":
        return Call(density.function, (*slots, *density.args), density.kwargs)
    return bind_by_name(density.function, slots, density.args, density.kwargs)


def _first_call(
    density: Density, given: Call, layout: Layout, points: Floats, gaps: Gaps
) -> tuple[Call, Output, int, Any]:
    """The reading of the data that works, the output, the calls made, and the first value."""
    calls, errors = 0, []
    for call in data.readings(given):
        try:
            values = []
            for point in points:
                calls += 1
                with call.errors.applied(), gaps.watching():
                    value = current().run(partial(_one_value, density, call, point), point)
                values.append(value)
                if not is_lone_rejection(value):
                    return call, Output.of(value, density.form, density.terms), calls, values[0]
                if density.form == "value" and not density.terms:
                    break
            return call, Output(), calls, values[0]
        except Timeout:
            raise
        except Exception as error:
            errors.append(error)
    where = layout.describe(points[0])
    if is_numerical(errors[-1]):
        raise ValueError(
            f"start of chain 0: the function raised {errors[-1]!r} at {where}. Start elsewhere, or "
            "declare bounds that keep it in range"
        ) from errors[-1]
    errors[-1].add_note(f"mhkernels called the function at the start of chain 0: {where}")
    raise errors[-1]


def _check_workers(output: Output, value: Any, theirs: float) -> None:
    """Refuse a pool whose workers give another value than this process does.

    A worker imports modules for itself, and so misses what was since assigned to them here.
    """
    row = np.empty(output.width)
    output.write(value, row)
    if not rows_agree(np.array([[theirs]]), row[None, :1]):
        raise ValueError(
            f"at the start the function gives {row[0]:.10g} here, but {theirs:.10g} in the pool's "
            "workers, which have other values in some module's globals. Pass the data in args="
        )


def _evaluate(evaluator: Evaluator, points: Floats, rows: Floats) -> None:
    with evaluator.backend.settings():
        loop.evaluate_pending(evaluator.target(0), points, rows)
    evaluator.settle()


@contextlib.contextmanager
def _naming_the_chain(layout: Layout, starts: Floats) -> Iterator[None]:
    try:
        yield
    except InfiniteDensity as error:
        notes = getattr(error, "__notes__", [""])
        chain = next((c for c, x in enumerate(starts) if notes[-1].endswith(layout.describe(x))), 0)
        where = layout.describe(starts[chain])
        raise ValueError(f"start of chain {chain}: at {where} {error}") from None


def _compiled(evaluator: Evaluator, points: Floats, expected: Floats) -> CompiledCode | None:
    from mhkernels.compiler import compile_density

    compiled = compile_density(evaluator.backend.call, evaluator.output)
    trial = Evaluator(evaluator.layout, evaluator.backend, compiled)
    found = np.full_like(expected, PENDING)
    _evaluate(trial, points, found)
    return compiled if rows_agree(found, expected) else None


def _check_densities(evaluator: Evaluator, points: Points) -> None:
    call = evaluator.backend.call
    for chain in np.flatnonzero(~np.isfinite(points.values[:, 0]))[:1]:
        value, where = points.values[chain, 0], evaluator.layout.describe(points.natural[chain])
        if data.holds_nan(call):
            cause = "The data hold NaN or infinite values: drop or fill those rows"
        elif value == -np.inf:
            cause = "The start is outside the support, or a product underflowed: sum logs instead"
        else:
            raised = [f"{kind}: {f.message}" for kind, f in evaluator.failures.items() if f.message]
            cause = raised[0] if raised else "Look for NaN in the data, or a log of a negative"
        shown = "NaN" if np.isnan(value) else "-inf"
        raise ValueError(f"start of chain {chain}: the log density is {shown} at {where}. {cause}")
