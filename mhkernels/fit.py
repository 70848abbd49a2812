"""The result of sampling."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from mhkernels.engine.chains import check_size
from mhkernels.kernels.state import ACCEPTED, DIVERGED
from mhkernels.run import interop
from mhkernels.run.job import Job, load_job
from mhkernels.run.record import Goal, Run
from mhkernels.run.session import execute, with_verdict
from mhkernels.run.verdict import terms_tip
from mhkernels.support import checks
from mhkernels.support.arrays import Bools, Floats
from mhkernels.support.display import as_html, as_text
from mhkernels.support.watch import Watch
from mhkernels.target.failures import Failure
from mhkernels.target.limits import Limits
from mhkernels.target.model import Density, as_args
from mhkernels.target.parameters.layout import Names

if TYPE_CHECKING:
    import pandas as pd

    from mhkernels.run.evidence import LogNormalizer

SLOW_EVALUATIONS = 500_000
MOST_SUMMARISED_IN_REPR = 5_000_000  # values

_interrupted: "Fit | None" = None


class Fit:
    """Draws from `mh.sample`, with what is known about them. It never changes."""

    def __init__(self, run: Run, job: Job | None = None) -> None:
        if not isinstance(run, Run):  # a pickle of release 0.1.0
            from mhkernels.run.storage.pickles import migrated

            run = migrated(run)
        self._run, self._job = run, job
        self._summaries: dict[float, pd.DataFrame] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle what a saved file holds, so that the pickle opens in later releases too."""
        from mhkernels.run.storage.archive import arrays_of

        return _unpickled, (arrays_of(self._run),)

    @property
    def draws(self) -> Floats:
        """(chains, draws, d), on the natural scale."""
        return self._run.rows.draws

    @property
    def names(self) -> list[str]:
        """The labels of the d parameters."""
        return list(self._run.layout.labels)

    @property
    def log_density(self) -> Floats:
        """(chains, draws): the function's own value at each draw, with no Jacobian."""
        return self._run.rows.values[..., 0]

    @property
    def derived(self) -> dict[str, Floats]:
        """Each derived quantity, as (chains, draws, *shape)."""
        return {name: self[name] for name in self._run.results.derived.shapes}

    @property
    def start(self) -> Floats:
        """(chains, d): where each chain stood before its first kept draw."""
        return self._run.results.before

    @property
    def accepted(self) -> Bools:
        """(chains, draws, rows of `acceptance`): whether each move's latest proposal was taken."""
        return np.asarray(self._run.rows.flags == ACCEPTED)

    @property
    def acceptance(self) -> "pd.Series[float]":
        """The rate for each move, or for each parameter of a componentwise move."""
        return _tables().acceptance(self._run)  # type: ignore[no-any-return]

    @property
    def modes(self) -> "pd.DataFrame":
        """The modes that the search found on the unconstrained scale, heaviest first."""
        return _tables().modes(self._run)  # type: ignore[no-any-return]

    @property
    def failures(self) -> dict[str, Failure]:
        """By "NaN" or an exception's name: how often the function failed, and an example point."""
        return dict(self._run.tally.failures)

    @property
    def evaluations(self) -> int:
        """At how many points the function was evaluated, in all phases."""
        return self._run.tally.evaluations

    @property
    def diverging(self) -> Bools:
        """(chains, draws): whether a Hamiltonian trajectory blew up since the draw before."""
        return np.asarray(np.any(self._run.rows.flags == DIVERGED, axis=2))

    @property
    def compiled(self) -> bool:
        """Whether the function ran as compiled code."""
        return self._run.tally.compiled

    @property
    def converged(self) -> bool:
        """Whether the draws passed every check."""
        return not self._run.results.problems

    @property
    def problems(self) -> list[str]:
        """Why the fit has not converged, and what to do."""
        return list(self._run.results.problems)

    @property
    def seed(self) -> int:
        """The seed that repeats this run."""
        return self._run.settings.seed

    def __getitem__(self, name: str) -> Any:
        """A parameter, label or derived quantity, as (chains, draws, *shape)."""
        return self._run.named(name)

    def select(self, names: Names) -> list[int]:
        """The columns of `draws` that a name, a label or a list of them stands for."""
        return self._run.layout.select(names)

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """Mean, sd, median, HDI, Monte Carlo error, ESS and R-hat, by label."""
        if level not in self._summaries:
            self._summaries[level] = _tables().summary(self._run, level)
        return self._summaries[level].copy()

    def interval(self, level: float = 0.95, kind: str = "hdi") -> "pd.DataFrame":
        """`low` and `high` by label: of highest density, or equal-tailed with `kind="eti"`."""
        return _tables().interval(self._run, level, kind)  # type: ignore[no-any-return]

    def to_frame(self) -> "pd.DataFrame":
        """One row for each chain and draw, and one column for each label."""
        return _tables().frame(self._run)  # type: ignore[no-any-return]

    def to_arviz(
        self,
        *,
        log_likelihood: str | Sequence[str] | bool = True,
        observed: Mapping[str, Any] | None = None,
        dims: Mapping[str, Sequence[str]] | None = None,
        coords: Mapping[str, Any] | None = None,
    ) -> Any:
        """An xarray `DataTree` for ArviZ 1, or an `InferenceData` for earlier releases.

        Args:
            log_likelihood: The name of the derived quantity that holds each observation's log
                likelihood, or several. True takes a formula model's own, and False takes none.
            observed: Data by name. A formula model brings its own.
            dims: For a parameter, derived quantity or datum, the names of its axes.
            coords: For such an axis, its labels.
        """
        pointwise: dict[str, Floats] = {}
        if log_likelihood is True or log_likelihood is None:
            pointwise = getattr(self, "pointwise_log_likelihood", dict)()
        elif log_likelihood is not False:
            pointwise = interop.derived_by_name(self._run, log_likelihood)
        observed = {**getattr(self, "observed", {}), **(observed or {})}
        return interop.to_arviz(self._run, pointwise, observed, dims or {}, coords or {})

    def discard(self, n: int) -> "Fit":
        """The fit without the first `n` draws of each chain, judged afresh."""
        n = checks.count("n", n, least=0, most=self._run.length - 1)
        return self._like(with_verdict(self._run.without_first(n)), self._job)

    def extend(
        self,
        draws: int | None = None,
        ess: float | None = None,
        *,
        log_density: Callable[..., Any] | None = None,
        max_evaluations: int | None = None,
        timeout: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: bool | None = None,
        **function: Any,
    ) -> "Fit":
        """A fit with `draws` more in each chain, or run on to `ess`, or else to its first goal.

        A loaded fit needs `log_density` again, with any of `args`, `kwargs`, `derived`, `compile`,
        `gradient`, `vectorized`, `pool` and `threads` that it needs, and `moves` if they held a
        `Proposal`. `max_evaluations` counts the evaluations already made.
        """
        run, limits = self._run.fork().keeping_draws(), Limits(max_evaluations, timeout, progress)
        if draws is not None and ess is not None:
            raise ValueError("extend takes draws or ess, not both")
        if draws is not None:
            run = run.with_goal(Goal(run.goal.ess, run.results.kept + checks.count("draws", draws)))
            check_size(
                len(self.draws), run.goal.draws or 1, *(a.shape[2] for a in run.results.trace)
            )
        elif ess is not None:
            run = run.with_goal(Goal(checks.positive("ess", ess), None))
        fit = produce(_job_for(run, self._job, log_density, function), run, limits, checkpoint)
        return self._like(fit._run, fit._job)

    def log_normalizer(
        self, log_density: Callable[..., Any] | None = None, **function: Any
    ) -> "LogNormalizer":
        """The log of the function's integral, as `(value, stderr)`, by bridge sampling.

        That is the log evidence if the function keeps all its constants. An unreliable estimate
        is refused with a ValueError. A loaded fit needs its function again, as for `extend`.
        """
        from mhkernels.run.evidence import log_normalizer

        run = self._run
        job = _job_for(run, self._job, log_density, function)
        if run.results.problems:
            raise ValueError(
                "log_normalizer needs a converged fit. " + " ".join(run.results.problems)
            )
        with (
            Watch(run.layout.describe),
            contextlib.closing(load_job(job, run.settings.start, run.space)) as loaded,
        ):
            return log_normalizer(loaded.adopt(run), loaded)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file, which `mh.load` reopens."""
        from mhkernels.run.storage.archive import write

        write(self._run, path)

    def plot_trace(self, names: Names = None, **options: Any) -> Any:
        return _plots().trace(self, names, **options)

    def plot_posterior(self, names: Names = None, **options: Any) -> Any:
        return _plots().posterior(self, names, **options)

    def plot_pairs(self, names: Names = None, **options: Any) -> Any:
        return _plots().pairs(self, names, **options)

    def plot_autocorrelation(self, names: Names = None, **options: Any) -> Any:
        return _plots().autocorrelation(self, names, **options)

    def plot_path(self, names: Names = None, **options: Any) -> Any:
        return _plots().path(self, names, **options)

    def _like(self, run: Run, job: Job | None) -> "Fit":
        """Another run's fit, with whatever a subclass has added to this one."""
        fit = object.__new__(type(self))
        vars(fit).update(vars(self), _run=run, _job=job, _summaries={})
        return fit

    def _headline(self) -> str:
        chains, length, d = self.draws.shape
        return (
            f"Fit: {chains} chains x {length:,} draws of {d:,} parameter{'s' * (d > 1)}, "
            f"{'converged' if self.converged else 'NOT converged'} "
            f"({self.evaluations:,} evaluations, {'compiled' if self.compiled else 'in Python'}, "
            f"seed {self.seed})"
        )

    def _notes(self) -> list[str]:
        slow = self.evaluations > SLOW_EVALUATIONS and self.converged
        tip = terms_tip(self._run) if slow else None
        return [self._headline(), *self.problems, *([f"To go faster, {tip}."] if tip else [])]

    def _shown(self) -> "pd.DataFrame | None":
        if not 0 < self.draws.size <= MOST_SUMMARISED_IN_REPR and 0.95 not in self._summaries:
            return None
        return self.summary().round({"ess_bulk": 0, "ess_tail": 0})

    def __repr__(self) -> str:
        return as_text(self._notes(), self._shown(), _short)

    def _repr_html_(self) -> str:
        return as_html(self._notes(), self._shown(), _short)


def _unpickled(arrays: dict[str, Any]) -> Fit:
    """The fit that a pickle holds. Pickles name this function, so it must not move."""
    from mhkernels.run.storage.archive import run_of

    return Fit(run_of(arrays, "the pickle"))


def _short(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def _tables() -> ModuleType:
    """The module of tables, imported late: pandas takes longer to load than a small run takes."""
    return import_module("mhkernels.run.tables")


def _plots() -> ModuleType:
    return import_module("mhkernels.plots")


def _job_for(run: Run, job: Job | None, function: Any, given: dict[str, Any]) -> Job:
    """The fit's own job, with whatever is passed again."""
    if job is None and function is None:
        raise ValueError(
            "a loaded fit holds no code: pass log_density=, with its args= and any derived=, again"
        )
    job = job or Job(Density(function, terms=run.settings.terms))
    moves, threads = given.pop("moves", job.moves), given.pop("threads", job.threads)
    derived = given.pop("derived", job.derived)
    if unknown := given.keys() - {
        "args",
        "kwargs",
        "compile",
        "gradient",
        "vectorized",
        "pool",
        "terms",
    }:
        raise TypeError(f"{min(unknown)}= cannot be changed once a run has begun")
    given["args"] = as_args(given.get("args", job.density.args))
    given["kwargs"] = dict(given.get("kwargs") or job.density.kwargs)
    if run.begun and not run.tally.compiled:
        given.setdefault("compile", False)
    density = replace(job.density, function=function or job.density.function, **given)
    return Job.of(density, moves, derived, threads)


def produce(
    job: Job,
    run: Run,
    limits: Limits,
    checkpoint: str | os.PathLike[str] | None,
    any_seed: bool = False,
) -> Fit:
    """Execute the run and return its fit. After an exception, `last_fit` has it."""

    def keep(partial: Run) -> None:
        global _interrupted
        _interrupted = Fit(partial, job)

    return Fit(execute(job, run, limits, checkpoint, keep, any_seed), job)


def last_fit() -> Fit | None:
    """The latest run that Ctrl-C or an exception cut short, or None if there has been none."""
    return _interrupted


def load(path: str | os.PathLike[str]) -> Fit:
    """Reopen a saved fit or a checkpoint. This runs no code from the file."""
    from mhkernels.run.storage.archive import read

    return Fit(read(path))
