"""Whether a move keeps exact draws exact."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from scipy import stats

from mhkernels.engine.chains import Chains, begin, blank_trace, each
from mhkernels.engine.stepper import Stepper
from mhkernels.kernels.state import Points, Space
from mhkernels.run.job import Job, LoadedJob, load_job
from mhkernels.support import checks
from mhkernels.support.arrays import Floats
from mhkernels.support.watch import Watch
from mhkernels.target.compilation import agree
from mhkernels.target.model import Density
from mhkernels.target.parameters.layout import listing
from mhkernels.target.parameters.space import at_natural, beyond, read_bounds
from mhkernels.verify.exact import independent_draws
from mhkernels.verify.report import (
    FALSE_ALARM,
    LEVELS,
    LOG_DENSITY,
    Comparison,
    Report,
    checked_rate,
    two_sided,
)
from mhkernels.warmup.counted import CountedTarget
from mhkernels.warmup.schedule import read_moves
from mhkernels.warmup.tuner import Tuner

LEAST_DRAWS = 200
TUNING_CHAINS = 4
BATCH = 500  # chains that advance together, and so share their random choices of move
LADDER_BURN_IN = 200
LEAST_MOVED = 0.01  # of the share of independent pairs that differ
STILL = 1e-6  # of a coordinate's spread: a change this small is no move


def invariance(
    move: Any,
    log_density: Callable[..., Any],
    exact: Any,
    *,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
    bounds: Any = None,
    draws: int = 20_000,
    steps: int = 20,
    warmup: int | None = None,
    seed: int | np.random.Generator | None = None,
    false_alarm: float = FALSE_ALARM,
    terms: bool = False,
    compile: bool | None = None,
    gradient: Callable[..., Any] | bool | None = None,
    vectorized: bool = False,
) -> Report:
    """Whether `move` leaves the distribution of `log_density` unchanged, and moves at all.

    Half of the exact draws each start a chain. After `steps` iterations, their coordinates and log
    densities are compared with the other half by Fisher's exact test, at eleven quantiles.

    Args:
        move: Whatever `mh.sample` takes as `moves`, None included. Adaptive moves are tuned first,
            then frozen. Or a whole transition of your own: a function `(x, rng)` that returns the
            next flat vector.
        exact: Independent draws from the target, as an array or a dict of arrays with the draws
            first; a frozen SciPy distribution, or a list or dict of independent ones; or a
            function `(rng)` that returns one draw, or `(rng, n)` that returns n.
        draws: How many to take from a distribution or a function.
        false_alarm: The most probability that a correct move fails.

    The other arguments are those of `mh.sample`.
    """
    false_alarm, steps = checked_rate(false_alarm), checks.count("steps", steps)
    warmup = None if warmup is None else checks.count("warmup", warmup, least=0)
    rng = np.random.default_rng(seed)
    start = independent_draws(exact, checks.count("draws", draws), rng, names, "exact")
    count = checks.count("the number of exact draws", len(start.points), LEAST_DRAWS)
    space, moves = read_bounds(bounds, start.layout), None if callable(move) else move
    tuners = max(TUNING_CHAINS, 2 * read_moves(moves, start.layout, space).ensemble_size)
    checks.count("the number of exact draws", count, 3 * tuners)
    spare, rest = np.split(rng.permutation(start.points), [tuners])
    before, control = np.array_split(rest, 2)
    density = Density.of(log_density, args, kwargs, terms, compile, vectorized, gradient=gradient)
    with (watch := Watch(start.layout.describe)):
        loaded = load_job(Job(density, moves), start._replace(points=spare), space)
    stepper, problems = Stepper(loaded.model.evaluator, 1, loaded.proposers), []
    with contextlib.closing(loaded), watch, np.errstate(all="ignore"):
        expected = _evaluated(stepper, space, control).values[:, 0]
        if impossible := np.count_nonzero(~np.isfinite(expected)):
            raise ValueError(
                f"{impossible:,} of {len(control):,} exact draws are outside the bounds, or have a "
                "log density of -inf or NaN: they are not draws from this target"
            )
        cached = None
        if callable(move):
            after = np.array([_transitions(move, x, rng, steps) for x in before])
        else:
            after, cached = _advanced(loaded, stepper, before, rng, steps, warmup)
        found = _evaluated(stepper, space, after).values[:, 0]
    if cached is not None and loaded.model.repeatable and not agree(cached, found).all():
        problems.append("The log density that a chain carries is not the one at its point.")
    labels = start.layout.labels
    moved = _differ(after, before)
    if np.any(still := moved < LEAST_MOVED * _differ(before[: len(control)], control)):
        problems.append(
            f"{listing(np.array(labels)[still])} hardly moved in {steps} steps, so there is "
            "nothing to test: proposals are all rejected, or change nothing."
        )
    columns = zip([*labels, LOG_DENSITY], [*after.T, found], [*control.T, expected], strict=True)
    return Report(
        f"invariance over {steps} steps of {len(before):,} chains",
        {label: _compare(ours, theirs) for label, ours, theirs in columns},
        false_alarm,
        problems,
        {"moved": dict(zip(labels, moved, strict=True))},
    )


def _evaluated(stepper: Stepper, space: Space, natural: Floats, fraction: Any = 0.5) -> Points:
    points = at_natural(space, natural, stepper.evaluator.output.width, fraction)
    stepper.evaluate(points.natural, points.values)
    return points


def _transitions(move: Any, start: Floats, rng: np.random.Generator, steps: int) -> Floats:
    x = start.copy()
    for _ in range(steps):
        result = move(x, rng)
        if isinstance(result, tuple) or result is None or np.size(result) != len(start):
            raise TypeError(
                f"a transition must return the next {len(start)} numbers, not {result!r:.80}. "
                "Wrap a function that returns (candidate, correction) in mh.Proposal"
            )
        x = np.array(result, np.float64).ravel()
    return x


def _advanced(
    loaded: LoadedJob,
    stepper: Stepper,
    before: Floats,
    rng: np.random.Generator,
    steps: int,
    warmup: int | None,
) -> tuple[Floats, Floats]:
    """Where frozen chains from `before` end, and the log densities that they carry there."""
    model, schedule = loaded.model, loaded.schedule
    target = CountedTarget(model, stepper, [], rng, math.inf)
    tuner = Tuner(target, schedule, len(model.start.points), warmup if schedule.adaptive else 0)
    tuning = tuner.tune(True, None)
    program, space = tuning.chains.program, model.space

    def run(points: Points, length: int) -> Chains:
        chains = begin(program, points, rng)
        chains.walkers.scale[:] = np.resize(tuning.chains.walkers.scale, chains.walkers.scale.shape)
        trace = blank_trace(chains.count, 1, before.shape[1], 1, 0)
        with model.evaluator.forgiving(partial(beyond, space, tuning.reach)):
            stepper.advance(space, chains, trace, length, length, natural=True)
        return chains

    ends = []
    for batch in np.array_split(before, max(1, len(before) // max(BATCH, schedule.ensemble_size))):
        # An integer is the floor of a position, which is uniform within its cell.
        points = cold = _evaluated(stepper, space, batch, rng.random(batch.shape))
        if program.rungs > 1:
            # The hotter rungs have no exact draws, so they burn in from a neighbour's.
            others = np.repeat(np.roll(np.arange(len(batch)), 1), program.rungs)
            points = each(itemgetter(others), cold)
            points = run(points, LADDER_BURN_IN).walkers.points
            for array, own in zip(points, cold, strict=True):
                array[:: program.rungs] = own
        ends.append(run(points, steps).cold)
    return np.vstack([end.natural for end in ends]), np.hstack([end.values[:, 0] for end in ends])


def _differ(these: Floats, those: Floats) -> Floats:
    low, high = np.quantile(those, [0.25, 0.75], axis=0)
    return np.asarray(np.mean(~(abs(these - those) <= STILL * (high - low)), axis=0))


def _compare(found: Floats, expected: Floats) -> list[Comparison]:
    """Compare two samples at some quantiles, by Fisher's exact test.

    Given the pooled sample, the count of one half below any cut is hypergeometric.
    """
    pooled = np.sort(np.concatenate([found, expected]))
    places = (LEVELS * len(pooled)).astype(int)
    under = np.maximum(np.searchsorted(pooled, pooled[places]) - 1, 0)
    tied = pooled[places] == pooled[places - 1]
    cuts = np.unique(pooled[np.concatenate([places, under[tied]])])
    ours, theirs = (np.sum(half[:, None] <= cuts, axis=0) for half in (found, expected))
    p_values = two_sided(stats.hypergeom(len(pooled), ours + theirs, len(found)), ours)
    rows = zip(cuts, ours / len(found), theirs / len(expected), p_values, strict=True)
    return [Comparison(f"at most {cut:.6g}", *rest) for cut, *rest in rows]
