"""All that a run knows, as plain data: what a `Fit` shows, a file holds, and a resume needs."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mhkernels.engine.chains import blank_trace, each
from mhkernels.kernels.state import INTEGER, Space, Trace
from mhkernels.support.arrays import Floats
from mhkernels.target.evaluator import Tally
from mhkernels.target.parameters.layout import Layout
from mhkernels.target.parameters.start import Start
from mhkernels.warmup.counted import Batch, Window
from mhkernels.warmup.tuner import Tuning, WarmStart

UNFINISHED = "The run has not finished."
SAMPLED = 2000  # draws, for the checks that need no more


@dataclass(frozen=True)
class Settings:
    """The arguments that, together with the function, fix every draw."""

    start: Start
    space: Space
    seed: int
    chains: int
    warmup: int | None
    thin: int
    search: bool
    terms: bool
    moves: list[Any]  # as `Schedule.describe` gives them


@dataclass(frozen=True)
class Goal:
    """When to stop. Each call may set another."""

    ess: float
    draws: int | None  # rows of each chain, discarded ones included; None runs until `ess`


@dataclass(frozen=True)
class TuningSummary:
    """What a fit shows of its tuning."""

    moves: list[str]
    acceptance: Floats
    modes: Floats  # (modes, 2 + d): weight, log density, point
    first: int  # the row from which `acceptance` counts


@dataclass
class Results:
    """The draws and the verdict on them, which every release can read from a file."""

    trace: Trace  # rows first..kept of each chain are the draws
    before: Floats  # (chains, d): where each chain stood before row `first`
    start_values: Floats  # the log density at the starts; NaN until the function has been called
    derived: Layout
    first: int = 0
    kept: int = 0
    problems: list[str] = field(default_factory=lambda: [UNFINISHED])
    summary: TuningSummary | None = None  # of the draws' tuning, where that itself is lost


@dataclass(frozen=True)
class Findings:
    """What the latest examination found out from the function, beyond what the draws show."""

    cut: str | None = None  # how a region of NaN cuts the posterior
    rounding: float = 0.0  # of the log density
    # For each integer that hardly moves: why that is a fault, or None if it is all but certain.
    still: dict[int, str | None] = field(default_factory=dict)
    finished: bool = True


@dataclass
class Progress:
    """The sampler's own state, from which the run goes on exactly. A file holds it as `state`."""

    tuning: Tuning | None = None  # None until warm-up ends
    journal: list[Batch | Window] = field(default_factory=list)  # of an unfinished warm-up
    warm_start: WarmStart | None = None  # set while the run is back in warm-up
    attempt: int = 0  # how often it has gone back
    may_restart: bool = True  # whether it may go back, giving up its draws
    short_budget: float | None = None  # the evaluations that warm-up had, if they were too few
    failures_in_warmup: dict[str, int] = field(default_factory=dict)
    next_check: int = 0  # the row at which the draws are next judged
    findings: Findings = Findings()
    surplus: Trace | None = None  # rows beyond `kept`, when a checkpoint had more than was asked
    other_release: bool = False  # whether one began the run
    inherited: int = 0  # leading rows that were not made by the code that now evaluates
    tainted: int = 0  # leading rows that may rest on values which later proved wrong


@dataclass
class Run:
    """Only the driver changes a run, and its evaluator the tally. All else makes a changed copy."""

    settings: Settings
    goal: Goal
    results: Results
    progress: Progress
    tally: Tally

    @classmethod
    def new(cls, settings: Settings, goal: Goal) -> "Run":
        starts = settings.start.points
        shape = settings.chains, starts.shape[1]
        trace, unknown = blank_trace(shape[0], 0, shape[1], 1, 0), np.full(len(starts), np.nan)
        results = Results(trace, np.resize(starts, shape), unknown, Layout({}))
        return cls(settings, goal, results, Progress(may_restart=goal.draws is None), Tally())

    @property
    def layout(self) -> Layout:
        return self.settings.start.layout

    @property
    def space(self) -> Space:
        return self.settings.space

    @property
    def tuning(self) -> Tuning | None:
        return self.progress.tuning

    @property
    def warm_start(self) -> WarmStart | None:
        return self.progress.warm_start

    @property
    def begun(self) -> bool:
        """Whether the function has been called."""
        return not np.isnan(self.results.start_values[0])

    @property
    def length(self) -> int:
        """How many draws each chain has."""
        return self.results.kept - self.results.first

    @property
    def rows(self) -> Trace:
        """The draws, with their values and flags."""
        results = self.results
        return each(lambda array: array[:, results.first : results.kept], results.trace)

    def named(self, name: str) -> Any:
        """A parameter, label or derived quantity, as (chains, draws, *shape)."""
        names = Layout({**self.layout.shapes, **self.results.derived.shapes})
        columns, d = names.columns(name, "fit[name]"), len(self.space.kind)
        if columns.size and columns.min() >= d:
            return _columns(self.rows.values, columns - d + 1)
        values = _columns(self.rows.draws, columns)
        return values.astype(np.int64) if np.all(self.space.kind[columns] == INTEGER) else values

    def late_failures(self) -> dict[str, int]:
        """How often the function has failed in each way since warm-up."""
        early = self.progress.failures_in_warmup
        return {kind: f.count - early.get(kind, 0) for kind, f in self.tally.failures.items()}

    def fork(self) -> "Run":
        """A copy that can be driven without changing this run. It shares the finished rows."""
        results, progress, tuning = self.results, self.progress, self.tuning
        journal = [
            replace(entry, chains=entry.chains.copy())
            if isinstance(entry, Window)
            else replace(entry)
            for entry in progress.journal
        ]
        tuning = tuning and replace(tuning, chains=tuning.chains.copy())
        trace = each(lambda array: array[:, : results.kept], results.trace)
        return replace(
            self,
            results=replace(results, trace=trace),
            progress=replace(progress, tuning=tuning, journal=journal),
            tally=replace(self.tally, failures=dict(self.tally.failures)),
        )

    def with_goal(self, goal: Goal) -> "Run":
        """The run with a new goal. It will not give up its draws for a better tuning."""
        progress = replace(self.keeping_draws().progress, next_check=self.results.kept)
        return replace(self, goal=goal, progress=progress)

    def keeping_draws(self) -> "Run":
        """The run, barred from going back to warm-up if that would cost it draws."""
        may_restart = self.progress.may_restart and not self.results.kept
        return replace(self, progress=replace(self.progress, may_restart=may_restart))

    def with_problems(self, problems: list[str]) -> "Run":
        return replace(self, results=replace(self.results, problems=problems))

    def without_first(self, count: int) -> "Run":
        """The run with the first `count` draws of each chain discarded."""
        results = self.results
        before = self.rows.draws[:, count - 1].copy() if count else results.before
        results = replace(results, first=results.first + count, before=before)
        return replace(self.keeping_draws(), results=results)

    def cut(self, kept: int) -> "Run":
        """The run as far as row `kept`. Later rows are set aside, as its chains are past them."""
        results = self.results
        surplus = each(lambda array: array[:, kept : results.kept], results.trace)
        progress = replace(self.progress, surplus=surplus)
        return replace(self, results=replace(results, kept=kept), progress=progress)

    def uncut(self) -> "Run":
        """The run with the rows that `cut` set aside."""
        results, surplus = self.results, self.progress.surplus
        if surplus is None:
            return self
        trace = each(lambda a, b: np.hstack([a[:, : results.kept], b]), results.trace, surplus)
        results = replace(results, trace=trace, kept=trace.draws.shape[1])
        return replace(self, results=results, progress=replace(self.progress, surplus=None))


def thinned(array: Floats, size: int = SAMPLED) -> Floats:
    """Evenly spaced draws of a (chains, draws, ...) array: about `size` in all, or fewer."""
    return array[:, :: -(-array.shape[0] * array.shape[1] // size)]


def _columns(array: Floats, columns: Any) -> Floats:
    """Those columns of the last axis: as a view, where they are neighbours."""
    flat = columns.ravel()
    if flat.size and np.all(np.diff(flat) == 1):
        return array[..., flat[0] : flat[-1] + 1].reshape(*array.shape[:2], *columns.shape)
    return np.asarray(array[..., columns])
