"""What one call does around the driver: its checkpoint, exceptions and warnings."""

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from mhkernels.exceptions import ConvergenceWarning, DensityWarning, warn
from mhkernels.run.driver import Driver
from mhkernels.run.job import Job, LoadedJob, load_job
from mhkernels.run.record import Run
from mhkernels.run.rounding import warn_of_rounding
from mhkernels.run.verdict import advice, judge
from mhkernels.support.watch import Timeout, Watch
from mhkernels.target.failures import NAN
from mhkernels.target.limits import Limits

if TYPE_CHECKING:
    from mhkernels.run.storage.checkpoint import Checkpoint

RARE = 0.001  # failures this rare, after a search, are far points that we chose


def execute(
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
                loaded = load_job(job, run.settings.start, run.space)
                stack.callback(loaded.close)
                run = loaded.adopt(run)
                if file := stack.enter_context(_opened(checkpoint)):
                    run = _resumed(loaded, file, run, any_seed)
        except Timeout as timeout:
            stack.close()
            run = _as_it_stands(run, checkpoint, any_seed)
            run = run.with_problems([limits.timed_out("run", timeout), "It made no new draws."])
        else:
            if run.tuning or not _reached_goal(run):  # else a new warm-up would be wasted
                _drive(loaded, run, limits, file, on_error)
            _warn_of_failures(run, loaded.schedule.adaptive)
    if run.goal.draws is not None and run.results.kept > run.goal.draws:
        run = with_verdict(run.cut(run.goal.draws))
    warn_of_rounding(run)
    if run.results.problems:
        warn("The fit has not converged.\n" + "\n".join(run.results.problems), ConvergenceWarning)
    return run


def _opened(
    checkpoint: str | os.PathLike[str] | None,
) -> contextlib.AbstractContextManager["Checkpoint | None"]:
    if checkpoint is None:
        return contextlib.nullcontext()
    from mhkernels.run.storage.checkpoint import Checkpoint

    return Checkpoint(checkpoint)


def _drive(
    loaded: LoadedJob,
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
            f"mhkernels has kept the {run.length:,} finished draws of each chain: "
            "mh.last_fit() returns them, and its extend() goes on from there."
        )
        if file:
            try:
                file.write(run)
            except OSError as failure:
                error.add_note(f"The checkpoint keeps its last good state only: {failure}")
        raise


def _reached_goal(run: Run) -> bool:
    """Whether the run already has the draws that were asked for, and they are good."""
    if run.results.problems or run.goal.draws is not None:
        return not run.results.problems and run.results.kept >= (run.goal.draws or 0)
    return not judge(run, run.goal.ess).problems


def with_verdict(run: Run) -> Run:
    """The run with a verdict on the rows that it now shows."""
    with np.errstate(all="ignore"):
        verdict = judge(run, None)
    return run.with_problems(verdict.problems + advice(run, verdict))


def _resumed(loaded: LoadedJob, file: "Checkpoint", run: Run, any_seed: bool) -> Run:
    """The checkpoint's run or this one, whichever is further on. They must be the same run."""
    if (saved := file.read()) is None:
        file.write(run)  # a place that cannot be written is found before any work is done
        return run
    saved = saved.uncut()
    try:
        if differences := _differences(saved, run, any_seed):
            raise ValueError(f"it belongs to another run, with different {', '.join(differences)}")
        if saved.begun and not saved.tally.compiled and loaded.job.density.compile is None:
            loaded.model.evaluator.use_compiled(None)  # it would round in another way
        saved = loaded.adopt(saved)
    except ValueError as error:
        raise ValueError(
            f"checkpoint {file.path}: {error}. The file is left as it is: use another path, or "
            "delete it to start afresh"
        ) from error
    return _further(saved, run)


def _as_it_stands(run: Run, checkpoint: str | os.PathLike[str] | None, any_seed: bool) -> Run:
    """As `_resumed`, when there was no time to call the function."""
    with _opened(checkpoint) as file:
        saved = file.read() if file else None
    if saved is None or _differences(saved, run, any_seed):
        return run
    return _further(saved.uncut(), run)


def _further(saved: Run, run: Run) -> Run:
    if saved.results.kept < run.results.kept:
        return run
    return saved if saved.goal == run.goal else saved.with_goal(run.goal)


def _differences(saved: Run, run: Run, any_seed: bool) -> list[str]:
    """The names of what differs between a saved run and the one that a call describes."""
    old, new = saved.settings, run.settings
    names = ["seed"] * (not any_seed) + ["chains", "warmup", "thin", "search", "terms", "moves"]
    differences = [name for name in names if getattr(old, name) != getattr(new, name)]
    same_names = list(saved.layout.shapes.items()) == list(run.layout.shapes.items())
    if not same_names or not np.array_equal(old.start.points, new.start.points):
        differences.append("start or names")
    elif not all(map(np.array_equal, old.space, new.space)):
        differences.append("bounds")
    if saved.results.first != run.results.first:
        differences.append("discarded draws")
    if not differences and (shared := min(saved.length, run.length)):
        same = np.array_equal(saved.rows.draws[:, shared - 1], run.rows.draws[:, shared - 1])
        return [] if same else ["draws"]
    return differences


def _warn_of_failures(run: Run, searched: bool) -> None:
    lines, since_warmup = [], run.late_failures()
    for kind, failure in run.tally.failures.items():
        late = since_warmup[kind] if searched else failure.count
        where = run.layout.describe(failure.point)
        what = "gave NaN" if kind == NAN else f"raised {kind} ({failure.message})"
        if not failure.numerical:
            lines.append(
                f"The function {what} at {failure.count:,} far points that only the search for "
                f"modes or a wide proposal chose, such as {where}. They were abandoned."
            )
        elif late > RARE * run.tally.evaluations * searched:
            lines.append(
                f"The function {what} at {failure.count:,} of {run.tally.evaluations:,} points, "
                f"such as {where}. They were rejected, as if the density were zero there; if it "
                "is, say so with bounds."
            )
    if lines:
        warn("\n".join([*lines, "See fit.failures."]), DensityWarning)
