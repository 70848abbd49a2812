"""Everything around the driver in one call: files, exceptions and warnings."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import fields, replace
from typing import TYPE_CHECKING

import numpy as np

from mhkernels.exceptions import ConvergenceWarning, DensityWarning, warn
from mhkernels.run.driver import Driver
from mhkernels.run.job import Job, Loaded, loading
from mhkernels.run.record import Goal, Run
from mhkernels.run.rounding import warn_of_rounding
from mhkernels.run.verdict import advice, judge
from mhkernels.support.watch import Timeout, Watch
from mhkernels.target.failures import NAN
from mhkernels.target.limits import Limits

if TYPE_CHECKING:
    from mhkernels.run.storage.checkpoint import Checkpoint

RARE = 0.001  # failures this rare, after a search, are far points that we chose


def conduct(
    job: Job,
    run: Run,
    limits: Limits,
    checkpoint: str | os.PathLike[str] | None,
    on_error: Callable[[Run], None],
    any_seed: bool = False,
) -> Run:
    """Drive `run`, or the same run from its checkpoint. `on_error` gets it after any exception."""
    run = run.uncut()
    with contextlib.ExitStack() as stack:
        try:
            with Watch(run.layout.describe, limits.deadline):
                loaded = stack.enter_context(loading(job, run))
                if file := stack.enter_context(_opened(checkpoint)):
                    run = _resumed(loaded, file, run, any_seed)
        except Timeout as timeout:
            stack.close()
            run = _as_it_stands(run, checkpoint, any_seed)
            run.problems = [limits.timed_out("run", timeout), "It made no new draws."]
        else:
            if not (run.relic and _reached_goal(run)):
                _drive(loaded, run, limits, file, on_error)
            _warn_of_failures(run, loaded.schedule.adaptive)
    if run.goal.draws is not None and run.kept > run.goal.draws:
        run = judged(run.cut(run.goal.draws))
    warn_of_rounding(run)
    if run.problems:
        warn("The fit has not converged.\n" + "\n".join(run.problems), ConvergenceWarning)
    return run


def _opened(
    checkpoint: str | os.PathLike[str] | None,
) -> contextlib.AbstractContextManager["Checkpoint | None"]:
    if checkpoint is None:
        return contextlib.nullcontext()
    from mhkernels.run.storage.checkpoint import Checkpoint

    return Checkpoint(checkpoint)


def _drive(
    loaded: Loaded,
    run: Run,
    limits: Limits,
    file: "Checkpoint | None",
    on_error: Callable[[Run], None],
) -> None:
    driver = Driver(loaded, run, limits, file.write_if_due if file else None)
    try:
        driver.drive()
        if file:
            file.write_or_warn(run)
    except BaseException as error:
        on_error(run)
        error.add_note(
            f"mhkernels has kept the {run.kept - run.first:,} finished draws of each chain: "
            "mh.last_fit() returns them, and its extend() goes on from there."
        )
        if file:
            try:
                file.write(run)
            except OSError as failure:
                error.add_note(f"The checkpoint keeps its last good state only: {failure}")
        raise


def _reached_goal(run: Run) -> bool:
    """Whether there is nothing to do, for which another release's run need not be tuned anew."""
    if run.problems or run.goal.draws is not None:
        return not run.problems and run.kept >= (run.goal.draws or 0)
    return not judge(run, run.goal.ess).problems


def judged(run: Run) -> Run:
    """The run with a verdict on the rows that it now shows."""
    with np.errstate(all="ignore"):
        verdict = judge(run, None)
    return replace(run, problems=verdict.problems + advice(run, verdict))


def aimed(run: Run, goal: Goal) -> Run:
    """The run with a new goal. It will not give up its draws for a better tuning."""
    keeps = run.kept > 0
    next_check = run.kept if keeps else 0
    return replace(run, goal=goal, may_restart=run.may_restart and not keeps, next_check=next_check)


def _resumed(loaded: Loaded, file: "Checkpoint", run: Run, any_seed: bool) -> Run:
    """Whichever of the two is further on, once they are known to be the same run."""
    if (saved := file.read()) is None:
        file.write(run)  # a place that cannot be written is found before any work is done
        return run
    saved = saved.uncut()
    try:
        if differences := _differences(saved, run, any_seed):
            raise ValueError(f"it belongs to another run, with different {', '.join(differences)}")
        if saved.begun and not saved.compiled and loaded.job.density.compile is None:
            loaded.model.evaluator.drop_compiled()  # which would round in another way
        loaded.take_up(saved)
    except ValueError as error:
        raise ValueError(
            f"checkpoint {file.path}: {error}. The file is left as it is: use another path, or "
            "delete it to start afresh"
        ) from error
    return _further(saved, run)


def _as_it_stands(run: Run, checkpoint: str | os.PathLike[str] | None, any_seed: bool) -> Run:
    """The same, when there was no time to call the function."""
    with _opened(checkpoint) as file:
        saved = file.read() if file else None
    if saved is None or _differences(saved, run, any_seed):
        return run
    return _further(saved.uncut(), run)


def _further(saved: Run, run: Run) -> Run:
    if saved.kept < run.kept:
        return run
    return saved if saved.goal == run.goal else aimed(saved, run.goal)


def _differences(saved: Run, run: Run, any_seed: bool) -> list[str]:
    settings = replace(run.settings, seed=saved.settings.seed) if any_seed else run.settings
    differences = [
        field.name
        for field in fields(settings)
        if getattr(settings, field.name) != getattr(saved.settings, field.name)
    ]
    if not _same_layout(saved, run) or not np.array_equal(saved.start.points, run.start.points):
        differences.append("start or names")
    elif not all(map(np.array_equal, saved.space, run.space)):
        differences.append("bounds")
    if saved.first != run.first:
        differences.append("discarded draws")
    last = min(saved.kept, run.kept) - 1
    both_have_draws = not differences and last >= run.first
    if both_have_draws and not np.array_equal(saved.trace.draws[:, last], run.trace.draws[:, last]):
        differences.append("draws")
    return differences


def _same_layout(saved: Run, run: Run) -> bool:
    return list(saved.layout.shapes.items()) == list(run.layout.shapes.items())


def _warn_of_failures(run: Run, searched: bool) -> None:
    lines = []
    for kind, failure in run.failures.items():
        late = failure.count - run.failures_in_warmup.get(kind, 0) * searched
        where = run.layout.describe(failure.point)
        what = "gave NaN" if kind == NAN else f"raised {kind} ({failure.message})"
        if not failure.numerical:
            lines.append(
                f"The function {what} at {failure.count:,} far points that only the search for "
                f"modes or a wide proposal chose, such as {where}. They were abandoned."
            )
        elif late > RARE * run.evaluations * searched:
            lines.append(
                f"The function {what} at {failure.count:,} of {run.evaluations:,} points, such as "
                f"{where}. They were rejected, as if the density were zero there; if it is, say "
                "so with bounds."
            )
    if lines:
        warn("\n".join([*lines, "See fit.failures."]), DensityWarning)
