"""The parts of a run that are code, and so cannot be saved: functions, moves and workers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mhkernels.engine.chains import blank_trace, check_size, each
from mhkernels.engine.stepper import Stepper
from mhkernels.kernels.evaluate import PENDING
from mhkernels.kernels.state import Space
from mhkernels.run.record import SAMPLED, Run, thinned
from mhkernels.support import checks
from mhkernels.support.arrays import Floats
from mhkernels.target.compilation import agree
from mhkernels.target.devices import SINGLE, is_single
from mhkernels.target.model import Density, TargetModel, model_on
from mhkernels.target.parameters.layout import Layout
from mhkernels.target.parameters.start import Start
from mhkernels.target.proposer import Proposer
from mhkernels.warmup.counted import Window
from mhkernels.warmup.schedule import Schedule, described, read_moves

MOST_RECHECKED = 8  # points from warm-up, and as many draws, at which a resumed function is checked


@dataclass(frozen=True)
class Job:
    """The code that a run needs, as the user gave it."""

    density: Density
    moves: Any = None
    derived: Callable[..., Any] | None = None
    threads: int | None = None

    @classmethod
    def of(cls, density: Density, moves: Any, derived: Any, threads: int | None) -> "Job":
        """The job that these arguments of `sample` describe."""
        if not (derived is None or isinstance(derived, bool) or callable(derived)):
            raise TypeError(f"derived must be a function or True, not {derived!r:.80}")
        return cls(
            replace(density, form="pair") if derived is True else density,
            moves,
            derived if callable(derived) else None,
            None if threads is None else checks.count("threads", threads),
        )


@dataclass
class LoadedJob:
    """A job, checked and compiled."""

    job: Job
    model: TargetModel
    schedule: Schedule
    derived_model: TargetModel | None
    proposers: list[Proposer]

    @property
    def derived(self) -> Layout:
        return Layout(dict((self.derived_model or self.model).evaluator.output.extras))

    def close(self) -> None:
        for model in (self.model, self.derived_model):
            if model:
                model.evaluator.close()

    def adopt(self, run: Run) -> Run:
        """The run, begun if it is new. Refuse one that other moves or another function began."""
        if self.job.moves is None:
            self.schedule = described(run.settings.moves, run.space) or self.schedule
        # Once tuned, even a move of the user's own class is data, unless it is a proposal.
        holds_code = any(move[0] == "Proposal" for turn in run.settings.moves for move in turn)
        tuned = run.tuning is not None and run.progress.short_budget is None
        needed = self.job.moves is not None or holds_code or not tuned
        if needed and self.schedule.describe() != run.settings.moves:
            raise ValueError("to go on, this run needs the same moves= that it began with")
        if run.begun:
            self.model.confirmed(lambda: self._check_same_function(run))
            if run.tuning and run.tuning.chains.program.needs_gradient:
                self.model.require_gradient("to go on, this run needs the gradient")
            return run
        shape = len(run.space.kind), 1 + len(self.derived.labels)
        check_size(run.settings.chains, run.goal.draws or 1, *shape, 1)
        results = replace(
            run.results,
            trace=blank_trace(run.settings.chains, 0, *shape, 0),
            start_values=self.model.points.values[:, 0].copy(),
            derived=self.derived,
        )
        tally = replace(run.tally, compiled=self.model.evaluator.tally.compiled)
        return replace(run, results=results, tally=tally)

    def _check_same_function(self, run: Run) -> None:
        if list(self.derived.shapes.items()) != list(run.results.derived.shapes.items()):
            raise ValueError(
                f"this run stores the derived quantities {list(run.results.derived.shapes)}, not "
                f"{list(self.derived.shapes)}: pass the same derived="
            )
        if not self.model.repeatable:
            return
        evaluator, (points, then) = self.model.evaluator, _known_values(run)
        now = Stepper(evaluator, 1).rows(points)[:, 0]
        same = np.isclose(now, then, rtol=1e-12, atol=1e-9)
        vectorized = self.job.density.vectorized
        other_evaluator = run.tally.compiled != evaluator.tally.compiled
        if other_evaluator or vectorized or run.progress.other_release:
            same = agree(now, then)  # another evaluator, batch or release rounds in another way
        if vectorized and is_single(then) and is_single(now):
            same |= np.isclose(now, then, rtol=8 * SINGLE, atol=8 * SINGLE)
        for k in np.flatnonzero(~same)[:1]:
            if not run.tally.compiled or run.progress.other_release:
                # This compiled code is new to the run, and may itself be what is wrong.
                self.model.confirm(points[[k]], now[[k], None], then.min())
            raise ValueError(
                f"the function or its data have changed since this run began: at "
                f"{run.layout.describe(points[k])} it gave {then[k]:.15g}, and now gives "
                f"{now[k]:.15g}. Restore them, or start a new run"
            )
        if self.derived.labels and run.length:
            self._check_same_derived(run)

    def _check_same_derived(self, run: Run) -> None:
        """Refuse changed derived quantities, unless they are random, as predictions are."""
        last, then = run.rows.draws[0, -1], run.rows.values[0, -1, 1:]
        rows = Stepper((self.derived_model or self.model).evaluator, 1).rows(np.tile(last, (2, 1)))
        now = rows[:, 1 : 1 + len(then)]
        if not (np.isfinite(rows[:, 0]).all() and agree(now, now[0]).all()):
            return
        whole = then == np.round(then)  # a random count may repeat itself by chance
        for i in np.flatnonzero(~np.isclose(now[0], then, rtol=1e-4, equal_nan=True) & ~whole)[:1]:
            raise ValueError(
                f"the derived quantity {self.derived.labels[i]} has changed since this run began: "
                f"at {run.layout.describe(last)} it was {then[i]:.10g}, and is now "
                f"{now[0, i]:.10g}. Restore it, or start a new run"
            )


def _known_values(run: Run) -> tuple[Floats, Floats]:
    """Some points spread over the run, and the log density that was found at each."""
    found = [(run.settings.start.points[0], run.results.start_values[0])]
    for entry in run.progress.journal:
        if isinstance(entry, Window):
            found.append((entry.chains.cold.natural[0], entry.chains.cold.values[0, 0]))
        elif -PENDING < entry.values[0, 0] < PENDING:
            found.append((entry.example, entry.values[0, 0]))
    for tuning in (run.warm_start and run.warm_start.tuning, run.tuning):
        if tuning:
            found += zip(tuning.chains.cold.natural, tuning.chains.cold.values[:, 0], strict=True)
    found = [found[k] for k in _spread(len(found))]
    if run.length:  # a change that touches one tail shows at the extremes
        some = each(lambda array: thinned(array, SAMPLED * len(array)), run.rows)
        draws, values = np.vstack(list(some.draws)), some.values[..., 0].ravel()
        ends = np.unique([*draws.argmin(axis=0), *draws.argmax(axis=0), values.argmin()])
        found += [(draws[k], values[k]) for k in ends[_spread(len(ends))]]
    return np.array([point for point, _ in found]), np.array([value for _, value in found])


def _spread(count: int) -> list[int]:
    return sorted(set(np.linspace(0, count - 1, MOST_RECHECKED).astype(int).tolist()))


def load_job(job: Job, start: Start, space: Space) -> LoadedJob:
    """Check and compile the job's functions. The caller closes the result."""
    schedule = read_moves(job.moves, start.layout, space)
    model = model_on(job.density, start, space)
    if schedule.hamiltonians:
        model.require_gradient("Hamiltonian needs the gradient")
    derived = None
    if job.derived is not None:
        density = replace(
            job.density, function=job.derived, form="dict", terms=False, gradient=False
        )
        derived = model_on(density, start, space)
    proposers = [
        Proposer(move.propose, start.points[0, on], model.evaluator, job.density.compile)
        for move, on in schedule.proposals
    ]
    loaded = LoadedJob(job, model, schedule, derived, proposers)
    if clashes := set(loaded.derived.shapes) & {*start.layout.shapes, *start.layout.labels}:
        raise ValueError(f"derived: {min(clashes)!r} is already the name of a parameter")
    return loaded
