"""All that a run knows, as plain data: what a `Fit` shows, a file holds, and a resume needs."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mhkernels.engine.chains import each
from mhkernels.kernels.evaluate import PENDING
from mhkernels.kernels.state import Space, Trace
from mhkernels.support.arrays import Floats
from mhkernels.target.failures import Failure
from mhkernels.target.parameters.layout import Layout
from mhkernels.target.parameters.start import Start
from mhkernels.warmup.counted import Batch, Window
from mhkernels.warmup.tuner import Tuning, WarmStart

UNFINISHED = "The run has not finished."
MOST_WITNESSES = 8


@dataclass(frozen=True)
class Settings:
    """Together with the function, the start and the bounds, these fix every draw."""

    seed: int
    chains: int
    warmup: int | None
    thin: int
    search: bool
    terms: bool
    moves: list[Any]


@dataclass(frozen=True)
class Goal:
    ess: float
    draws: int | None  # kept per chain; None runs until `ess`


@dataclass(frozen=True)
class Figures:
    """What a run shows from its tuning."""

    moves: list[str]
    acceptance: Floats
    modes: Floats  # (modes, 2 + d): weight, log density, point
    first: int  # the row from which `acceptance` counts


@dataclass(frozen=True)
class Findings:
    """What the latest examination found out from the function, beyond what the draws show."""

    cut: str | None = None  # how a region of NaN cuts the posterior
    rounding: float = 0.0  # of the log density
    # For each integer that hardly moves: why that is a fault, or None if it is all but certain.
    still: dict[int, str | None] = field(default_factory=dict)
    finished: bool = True


@dataclass
class Run:
    """Any dataclass or named tuple that these annotations lead to is saved with the run."""

    settings: Settings
    start: Start
    start_values: Floats  # the log density there; NaN until the function has been called
    space: Space
    derived: Layout
    goal: Goal
    trace: Trace  # rows first..kept of each chain are the draws
    before: Floats  # (chains, d): where each chain stood before row `first`
    first: int = 0
    kept: int = 0
    next_check: int = 0
    may_restart: bool = True  # whether it may go back to warm-up, giving up its draws
    journal: list[Batch | Window] = field(default_factory=list)
    warm_start: WarmStart | None = None
    tuning: Tuning | None = None  # None until warm-up ends
    short_budget: float | None = None  # the evaluations that warm-up had, if they were too few
    findings: Findings = Findings()
    attempt: int = 0
    evaluations: int = 0
    failures: dict[str, Failure] = field(default_factory=dict)
    failures_in_warmup: dict[str, int] = field(default_factory=dict)
    compiled: bool = False
    problems: list[str] = field(default_factory=lambda: [UNFINISHED])
    surplus: Trace | None = None  # rows beyond `kept`, when a checkpoint had more than was asked
    relic: Figures | None = None  # in the place of a tuning that this release cannot read

    @property
    def layout(self) -> Layout:
        return self.start.layout

    @property
    def begun(self) -> bool:
        return not np.isnan(self.start_values[0])

    @property
    def rows(self) -> Trace:
        return each(lambda array: array[:, self.first : self.kept], self.trace)

    def fork(self) -> "Run":
        """A run that can go on without changing this one. It copies the trace before writing."""
        tuning = self.tuning and replace(self.tuning, chains=self.tuning.chains.copy())
        journal = [
            replace(entry, chains=entry.chains.copy())
            if isinstance(entry, Window)
            else replace(entry)
            for entry in self.journal
        ]
        trace = each(lambda array: array[:, : self.kept], self.trace)
        return replace(
            self, tuning=tuning, journal=journal, trace=trace, failures=dict(self.failures)
        )

    def cut(self, draws: int) -> "Run":
        """The run as far as `draws`. Its chains are beyond the other rows, so those are put by."""
        surplus = each(lambda array: array[:, draws : self.kept], self.trace)
        return replace(self, kept=draws, surplus=surplus)

    def uncut(self) -> "Run":
        if self.surplus is None:
            return self
        trace = each(
            lambda old, new: np.hstack([old[:, : self.kept], new]), self.trace, self.surplus
        )
        return replace(self, trace=trace, kept=trace.draws.shape[1], surplus=None)

    def witnesses(self) -> tuple[Floats, Floats]:
        """Some points spread over the run, and the log density that was found at each."""
        found = [(self.start.points[0], self.start_values[0])]
        for entry in self.journal:
            if isinstance(entry, Window):
                found.append((entry.chains.cold.natural[0], entry.chains.cold.values[0, 0]))
            elif -PENDING < entry.values[0, 0] < PENDING:
                found.append((entry.example, entry.values[0, 0]))
        for tuning in (self.warm_start and self.warm_start.tuning, self.tuning):
            if tuning:
                found += zip(
                    tuning.chains.cold.natural, tuning.chains.cold.values[:, 0], strict=True
                )
        found = [found[k] for k in _spread(len(found))]
        if self.kept > self.first:  # a change that touches one tail shows at the extremes
            some = each(lambda array: array[:, :: 1 + array.shape[1] // 2000], self.rows)
            draws, values = np.vstack(list(some.draws)), some.values[..., 0].ravel()
            ends = np.unique([*draws.argmin(axis=0), *draws.argmax(axis=0), values.argmin()])
            found += [(draws[k], values[k]) for k in ends[_spread(len(ends))]]
        return np.array([point for point, _ in found]), np.array([value for _, value in found])


def _spread(count: int) -> list[int]:
    return sorted(set(np.linspace(0, count - 1, MOST_WITNESSES).astype(int).tolist()))
