"""`mh.maximize`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mhkernels.engine.budget import OutOfBudget
from mhkernels.exceptions import ConvergenceWarning, DensityWarning, warn
from mhkernels.kernels.state import INTEGER
from mhkernels.optimize.derivatives import rounding
from mhkernels.optimize.estimates import conclude
from mhkernels.optimize.maximum import Maximum
from mhkernels.optimize.newton import Iterate
from mhkernels.optimize.optimum import Optimum, finish
from mhkernels.optimize.profile import Profiler
from mhkernels.optimize.search import Search
from mhkernels.optimize.surface import Surface, UserFunction
from mhkernels.support import checks
from mhkernels.support.arrays import Floats
from mhkernels.support.watch import Timeout, Watch
from mhkernels.target.limits import Limits
from mhkernels.target.model import Density, TargetModel, model_on
from mhkernels.target.parameters.layout import Layout, listing
from mhkernels.target.parameters.space import read_bounds
from mhkernels.target.parameters.start import read_start

CONTENDER = 1.0  # a peak this near the highest may overtake it once both are finished
MOST_CONTENDERS = 6
TIE = 1e-7
# A gradient is compiled for many parameters, and for a few if d^2 times the data's size is large.
FEW, MANY, MUCH_WORK = 8, 32, 2e7


def maximize(
    log_density: Callable[..., Any],
    start: Any,
    *,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
    bounds: Any = None,
    seed: int | np.random.Generator | None = None,
    search: bool = True,
    max_evaluations: int | None = None,
    timeout: float | None = None,
    terms: bool = False,
    compile: bool | None = None,
    gradient: Callable[..., Any] | bool | None = None,
    vectorized: bool = False,
    threads: int | None = None,
    pool: Any = None,
) -> Maximum:
    """Find the highest point of a log likelihood or log posterior, with standard errors.

    The arguments mean what they do in `sample`. No Jacobian is added, so bounds do not move an
    interior estimate. Anything but a smooth, interior peak comes back with `converged` False and a
    `ConvergenceWarning` that names the cause. The default `max_evaluations` is
    max(2,000,000, 1,000 d^2).
    """
    limits, seed = Limits(max_evaluations, timeout), checks.seed(seed)
    density = Density.of(log_density, args, kwargs, terms, compile, vectorized, pool, gradient)
    read = read_start(start, names)
    space = read_bounds(bounds, read.layout)
    with Watch(read.layout.describe, limits.deadline):
        try:
            model = model_on(density, read, space)
        except Timeout as timeout:
            stopped = limits.timed_out("search", timeout)
            maximum = _unfinished(read.layout, read.points[0], np.nan, stopped)
            warn_of(maximum.problems)
            return replace(maximum, seed=seed, _space=space)
        function = UserFunction(model, threads)
        with function.running(forgiving=True):
            _check_suitable(model)
            maximum = _within_limits(function, limits, seed, bool(search))
    for kind, failure in model.evaluator.failures.items():
        if not failure.numerical:
            warn(
                f"The function raised {kind} ({failure.message}) at {failure.count:,} points that "
                f"the search chose, such as {model.layout.describe(failure.point)}. They were "
                "abandoned.",
                DensityWarning,
            )
    warn_of(maximum.problems)
    return maximum


def warn_of(problems: list[str]) -> None:
    if problems:
        warn("No regular maximum was found.\n" + "\n".join(problems), ConvergenceWarning)


def _check_suitable(model: TargetModel) -> None:
    whole = [model.layout.labels[i] for i in np.flatnonzero(model.space.kind == INTEGER)]
    if whole:
        raise ValueError(
            f"maximize needs continuous parameters, but {listing(whole)} is an Integer. Pass it "
            "as data and maximise the rest at each of its values, or use mh.grid or mh.sample"
        )
    if not model.repeatable:
        raise ValueError("a function that is not repeatable has no maximum: fix its random seed")


def _within_limits(function: UserFunction, limits: Limits, seed: int, search: bool) -> Maximum:
    model, evaluator, d = function.model, function.model.evaluator, len(function.best_point)
    most = limits.max_evaluations or max(2_000_000, 1000 * d**2)
    function.budget = most
    try:
        maximum = model.confirmed(lambda: _attempt(function, seed, search), function.forget)
    except (OutOfBudget, Timeout) as reason:
        stopped = f"The search stopped at max_evaluations={most:,}."
        if isinstance(reason, Timeout):
            stopped = limits.timed_out("search", reason)
        maximum = _unfinished(model.layout, function.best_point, function.best_value, stopped)
    function.budget, function.curtailed = np.inf, False
    compiled = evaluator.tally.compiled
    return replace(
        maximum, evaluations=evaluator.evaluations, compiled=compiled, seed=seed, _space=model.space
    )


def _unfinished(layout: Layout, point: Floats, value: float, stopped: str) -> Maximum:
    problems = [f"{stopped} The estimate is only the best point so far."]
    return Maximum(layout, point, np.full((len(point),) * 2, np.nan), value, problems, [], 0, None)


def _compiling_pays(model: TargetModel) -> bool:
    """Whether Hessians by differences would cost more than compiling a gradient does."""
    code, d = model.evaluator.compiled, len(model.layout.labels)
    if code is None or model.given_gradient:
        return False
    return d >= MANY or (d >= FEW and d**2 * code.data_size > MUCH_WORK)


def _attempt(function: UserFunction, seed: int, search: bool) -> Maximum:
    model, surface = function.model, Surface.of(function)
    function.gradient = model.gradient() if _compiling_pays(model) else model.given_gradient
    first = model.points.values[:, 0].argmax()
    start = Iterate(model.points.position[first], model.points.values[first, 0], np.empty((0, 0)))
    optima = _optima(surface, start, np.random.default_rng(seed), search)
    optimum, notes = _choose(surface, optima, start.position)
    point = optimum.point
    if "spike" not in optimum.faults:
        model.confirm(surface.natural(point.position)[None], np.array([[point.value]]), point.value)
    if optimum.faults.keys() & {"wall", "rough"}:
        _raise_any_bug(model)
    estimate, cov, problems = conclude(surface, optimum, model.layout.labels)
    profiler = Profiler(function, point, estimate, np.sqrt(np.diagonal(cov)))
    return Maximum(model.layout, estimate, cov, float(point.value), problems, notes, 0, profiler)


def _optima(
    surface: Surface, start: Iterate, rng: np.random.Generator, search: bool
) -> list[Optimum]:
    """Search for peaks, and refine each one that may be the highest."""
    function, on = surface.function, surface.movable
    starts, optima = function.model.points, []

    def add(point: Iterate) -> None:
        optima.append(finish(surface, point, on, start.position))

    def height() -> float:
        return max((s.point.value for s in optima if "spike" not in s.faults), default=-np.inf)

    modes = Search(surface, surface.space, on, rng, by_height=True, slopes=surface.slopes).run(
        starts.position, starts.values[:, 0], search
    )
    for mode in modes:
        wanted = mode.value > height() - CONTENDER and len(optima) < MOST_CONTENDERS
        if wanted and (mode.regular or not optima):
            frame = np.eye(len(start.position))[:, on] @ mode.factor
            add(Iterate(mode.position, mode.value, frame if mode.regular else start.frame))
    if all(optimum.faults for optimum in optima):
        add(start)  # along a flat direction the search wanders far, and loses digits on the way
    if function.best_value > max(optimum.point.value for optimum in optima) + CONTENDER / 100:
        add(Iterate(surface.position(function.best_point), function.best_value, start.frame))
    return optima


def _choose(surface: Surface, optima: list[Optimum], start: Floats) -> tuple[Optimum, list[str]]:
    """The highest optimum, and notes on the others. Ties go to a regular one, near the start."""

    def place(optimum: Optimum) -> str:
        return surface.function.model.layout.describe(surface.natural(optimum.point.position))

    # Every normal mixture has spikes, and its estimate is the highest peak apart from them.
    spikes = [optimum for optimum in optima if "spike" in optimum.faults]
    real = [optimum for optimum in optima if "spike" not in optimum.faults] or spikes
    height = max(optimum.point.value for optimum in real)
    best, *tied = sorted(
        (s for s in real if s.point.value >= height - TIE - 100 * rounding(height)),
        key=lambda s: (
            bool(s.faults),
            "rough" in s.faults,
            np.linalg.norm(s.point.position - start),
        ),
    )
    if best.faults:
        return best, []
    widths = np.linalg.norm(best.point.frame, axis=1)
    twins = [s for s in tied if np.any(abs(s.point.position - best.point.position) > widths / 100)]
    notes = [f"Another peak is just as high, at {place(twin)}." for twin in twins[:1]]
    return best, notes + [
        f"A higher spike, as narrow as rounding, was passed over at {place(spike)}."
        for spike in spikes[:1]
        if spike.point.value > height
    ]


def _raise_any_bug(model: TargetModel) -> None:
    """Raise again any exception that was forgiven, since it may be what stopped the climb."""
    evaluator = model.evaluator
    for failure in list(evaluator.failures.values()):
        if not failure.numerical:
            with evaluator.forgiving(False):
                evaluator.in_python(failure.point[None])
