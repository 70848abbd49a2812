"""`mh.sample`."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mhkernels.engine.chains import check_size
from mhkernels.fit import Fit, produce
from mhkernels.run.job import Job
from mhkernels.run.record import Goal, Run, Settings
from mhkernels.support import checks
from mhkernels.target.limits import Limits
from mhkernels.target.model import Density
from mhkernels.target.parameters.space import read_bounds
from mhkernels.target.parameters.start import Start, read_start
from mhkernels.warmup.schedule import Schedule, read_moves

CHAINS = 4
MOST_CHAINS = 100_000


def sample(
    log_density: Callable[..., Any],
    start: Any,
    *,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
    bounds: Any = None,
    moves: Any = None,
    chains: int | None = None,
    ess: float = 1000,
    draws: int | None = None,
    warmup: int | None = None,
    thin: int = 1,
    seed: int | np.random.Generator | None = None,
    search: bool = True,
    max_evaluations: int | None = None,
    timeout: float | None = None,
    terms: bool = False,
    derived: Callable[..., Any] | bool | None = None,
    compile: bool | None = None,
    gradient: Callable[..., Any] | bool | None = None,
    vectorized: bool | int = False,
    threads: int | None = None,
    pool: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Fit:
    """Draw from the distribution whose log density, up to a constant, is `log_density`.

    Returns when the draws are good, or warns with `ConvergenceWarning` and says why they are not.

    Args:
        start: A number, a vector, a (chains, d) array, a dict of numbers and arrays that the
            function takes by name, or a list of such dicts.
        args, kwargs: Data for the function's other parameters.
        names: Labels for the entries of a vector.
        bounds: By name, or one for each entry: `(lo, hi)` with None for an open end, `Integer`,
            `Periodic`, `Simplex` or `Ordered`. Write the density on the natural scale.
        moves: One move, a list (a cycle) or a list of `(move, weight)` (a random mixture).
            None chooses and tunes.
        chains: The number of starts given, else 4.
        ess: Run until every bulk and tail ESS reaches this, with R-hat at most 1.01.
        draws: Keep exactly this many draws in each chain instead.
        warmup: Iterations before the first kept draw. None takes as many as are needed.
        thin: Keep every `thin`-th iteration.
        seed: Repeats a run. `fit.seed` has the one that was used.
        search: Look for modes away from the starts.
        max_evaluations: Stop unconverged here. Without `draws`, the default is
            max(ess, 1000, 250 chains) * max(2000, 100 d) * thin, and 5 times that for compiled
            trajectories.
        timeout: Stop unconverged after this many seconds.
        terms: The function returns its summands, as an array or a tuple, instead of their sum.
        derived: A function of the same arguments that returns a dict of quantities to store; or
            True, if `log_density` itself returns `(log density, dict)`.
        compile: None compiles where it can, True insists, False never does.
        gradient: None differentiates what compiles, where that pays, and False never does. For
            code that does not compile, a function of the same arguments that returns the gradient.
        vectorized: The function takes a batch of points, batch first. A number, in the place of
            True, is the most points in a batch.
        threads: How many threads compiled chains may use. It never changes the draws.
        pool: An executor, a pool or a Dask client that evaluates the function.
        checkpoint: A file that keeps the run, and from which the same call goes on after a kill.
        progress: None shows a bar on long runs in a terminal or notebook.
    """
    limits = Limits(max_evaluations, timeout, progress)
    goal = Goal(
        checks.positive("ess", ess), None if draws is None else checks.count("draws", draws)
    )
    warmup = None if warmup is None else checks.count("warmup", warmup, least=0)
    thin, chosen_seed = checks.count("thin", thin), checks.seed(seed)
    chains = None if chains is None else checks.count("chains", chains, most=MOST_CHAINS)
    read = read_start(start, names)
    space, d = read_bounds(bounds, read.layout), len(read.layout.labels)
    check_size(chains or len(read.points), goal.draws or 1, d, 1, 1)
    job = Job.of(
        Density.of(log_density, args, kwargs, terms, compile, vectorized, pool, gradient),
        moves,
        derived,
        threads,
    )
    schedule = read_moves(moves, read.layout, space)
    count = _chains(chains, read, schedule)
    settings = Settings(
        read,
        space,
        chosen_seed,
        count,
        warmup,
        thin,
        bool(search),
        bool(terms),
        schedule.describe(),
    )
    run = Run.new(settings, goal)
    return produce(job, run, limits, checkpoint, any_seed=seed is None)


def _chains(chains: int | None, start: Start, schedule: Schedule) -> int:
    given = len(start.points)
    if chains is not None and given not in (1, chains):
        raise ValueError(f"chains is {chains}, but start has {given} starts, one for each chain")
    least = max(4, schedule.ensemble_size) if schedule.ensemble_size else 1
    count = chains or (given if start.per_chain else 2 * least if least > 1 else CHAINS)
    if count < least:
        raise ValueError(f"chains: Stretch needs at least {least} of them here, not {count}")
    return count
