"""The parts of a run that are code, and so cannot be saved: functions, moves and workers."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mhkernels.engine.chains import blank_trace, check_size
from mhkernels.engine.stepper import Stepper
from mhkernels.kernels.evaluate import PENDING
from mhkernels.kernels.state import Space
from mhkernels.run.record import Run
from mhkernels.support import checks
from mhkernels.support.arrays import Floats
from mhkernels.target.compilation import agree
from mhkernels.target.devices import SINGLE, is_single
from mhkernels.target.model import Density, Model, model_on
from mhkernels.target.parameters.layout import Layout
from mhkernels.target.parameters.start import Start
from mhkernels.target.proposer import Proposer
from mhkernels.warmup.schedule import Schedule, described, read_moves


@dataclass(frozen=True)
class Job:
    density: Density
    moves: Any = None
    derived: Callable[..., Any] | None = None
    threads: int | None = None

    @classmethod
    def of(cls, density: Density, moves: Any, derived: Any, threads: int | None) -> "Job":
        """From the arguments as `sample` takes them."""
        if not (derived is None or isinstance(derived, bool) or callable(derived)):
            raise TypeError(f"derived must be a function or True, not {derived!r:.80}")
        return cls(
            replace(density, form="pair") if derived is True else density,
            moves,
            derived if callable(derived) else None,
            None if threads is None else checks.count("threads", threads),
        )


@dataclass
class Loaded:
    """A job, checked and compiled."""

    job: Job
    model: Model
    schedule: Schedule
    derived_model: Model | None
    proposers: list[Proposer]

    @property
    def derived(self) -> Layout:
        return Layout(dict((self.derived_model or self.model).evaluator.output.extras))

    def close(self) -> None:
        for model in (self.model, self.derived_model):
            if model:
                model.evaluator.backend.close()

    def take_up(self, run: Run) -> None:
        """Begin a run, or else refuse one that other moves, or another function, began."""
        if self.job.moves is None:
            self.schedule = described(run.settings.moves, run.space) or self.schedule
        # Once tuned, even a move of the user's own class is data, unless it is a proposal.
        holds_code = any(move[0] == "Proposal" for turn in run.settings.moves for move in turn)
        tuned = run.tuning is not None and run.short_budget is None
        needed = self.job.moves is not None or holds_code or not tuned
        if needed and self.schedule.describe() != run.settings.moves:
            raise ValueError("to go on, this run needs the same moves= that it began with")
        if run.begun:
            self._check_same_function(run)
            return
        chains, _, d = run.trace.draws.shape
        check_size(chains, run.goal.draws or 1, d, 1 + len(self.derived.labels), 1)
        run.start_values, run.derived = self.model.points.values[:, 0].copy(), self.derived
        run.trace = blank_trace(chains, 0, d, 1 + len(self.derived.labels), 0)
        run.compiled = self.model.evaluator.compiled is not None

    def _check_same_function(self, run: Run) -> None:
        if list(self.derived.shapes.items()) != list(run.derived.shapes.items()):
            raise ValueError(
                f"this run stores the derived quantities {list(run.derived.shapes)}, not "
                f"{list(self.derived.shapes)}: pass the same derived="
            )
        if not self.model.repeatable:
            return
        points, then = run.witnesses()
        now = _rows(self.model, points)[:, 0]
        same = np.isclose(now, then, rtol=1e-12, atol=1e-9)
        vectorized = self.job.density.vectorized
        if run.compiled != (self.model.evaluator.compiled is not None) or vectorized or run.relic:
            same = agree(now, then)  # another evaluator, batch or release rounds in another way
        if vectorized and is_single(then) and is_single(now):
            same |= np.isclose(now, then, rtol=8 * SINGLE, atol=8 * SINGLE)
        for k in np.flatnonzero(~same)[:1]:
            raise ValueError(
                f"the function or its data have changed since this run began: at "
                f"{run.layout.describe(points[k])} it gave {then[k]:.15g}, and now gives "
                f"{now[k]:.15g}. Restore them, or start a new run"
            )
        if self.derived.labels and run.kept > run.first:
            self._check_same_derived(run)

    def _check_same_derived(self, run: Run) -> None:
        """Quantities that are drawn at random, as predictions are, cannot be compared."""
        last, then = run.rows.draws[0, -1], run.rows.values[0, -1, 1:]
        rows = _rows(self.derived_model or self.model, np.tile(last, (2, 1)))
        now = rows[:, 1 : 1 + len(then)]
        if not (np.isfinite(rows[:, 0]).all() and agree(now, now[0]).all()):
            return
        whole = then == np.round(then)  # a random count may repeat itself by chance
        for i in np.flatnonzero(~np.isclose(now[0], then, rtol=1e-4, equal_nan=True) & ~whole)[:1]:
            raise ValueError(
                f"the derived quantity {run.derived.labels[i]} has changed since this run began: "
                f"at {run.layout.describe(last)} it was {then[i]:.10g}, and is now "
                f"{now[0, i]:.10g}. Restore it, or start a new run"
            )


@contextlib.contextmanager
def loading(job: Job, run: Run) -> Iterator[Loaded]:
    """The job, ready for this run."""
    with contextlib.closing(load_job(job, run.start, run.space)) as loaded:
        loaded.take_up(run)
        yield loaded


def _rows(model: Model, points: Floats) -> Floats:
    """By the evaluator that chains use."""
    rows = np.full((len(points), model.evaluator.output.width), PENDING)
    Stepper(model.evaluator, threads=1).evaluate(points, rows)
    return rows


def load_job(job: Job, start: Start, space: Space) -> Loaded:
    schedule = read_moves(job.moves, start.layout, space)
    model = model_on(job.density, start, space)
    derived = None
    if job.derived is not None:
        density = replace(job.density, function=job.derived, form="dict", terms=False)
        derived = model_on(density, start, space)
    proposers = [
        Proposer(move.propose, start.points[0, on], model.evaluator, job.density.compile)
        for move, on in schedule.proposals
    ]
    loaded = Loaded(job, model, schedule, derived, proposers)
    if clashes := set(loaded.derived.shapes) & {*start.layout.shapes, *start.layout.labels}:
        raise ValueError(f"derived: {min(clashes)!r} is already the name of a parameter")
    return loaded
