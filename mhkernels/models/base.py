"""What all the regression models share: priors, aliased columns, and the calls of the engine."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mhkernels.conjugate.coefficients import read_prior
from mhkernels.engine.blas import BLAS
from mhkernels.exceptions import ConvergenceWarning, DataWarning, warn
from mhkernels.models.design import Design, Predictors
from mhkernels.models.factor import Factor
from mhkernels.models.priors import Prior, default_prior
from mhkernels.models.results import ModelFit, ModelMaximum
from mhkernels.optimize.maximizing import maximize, warn_of
from mhkernels.sampling import sample
from mhkernels.support.arrays import Floats, Ints
from mhkernels.target.parameters.layout import Layout, listing


class Objective(NamedTuple):
    """A function of the flat parameter vector, as keywords of `sample` and `maximize`."""

    log_density: Callable[..., Any]
    args: tuple[Any, ...]
    start: Floats
    bounds: Any = None


class Solution(NamedTuple):
    """The maximum-likelihood estimate: the kept coefficients, then the auxiliary parameters."""

    estimate: Floats
    cov: Floats
    log_likelihood: float
    problems: list[str]
    evaluations: int


class RegressionModel(ABC):
    """A response, its design matrix and a prior. Subclasses supply the likelihood."""

    title: str
    auxiliary: tuple[str, ...] = ()  # the parameters after the coefficients, such as sigma2
    one_mode = True  # if so, sampling skips the search for modes

    def __init__(self, design: Design, y: Floats, mean: Any, sd: Any, var: Any) -> None:
        self._design, self.y = design, y
        if clash := set(self.auxiliary) & set(design.labels):
            raise ValueError(f"{clash.pop()!r} is the name of a parameter: rename that column")
        centre, cov, whitener = read_prior(design.labels, mean, sd, var, "coefficients")
        self._given = None if cov is None else Prior(centre, whitener, np.arange(len(centre)))

    @property
    def X(self) -> Floats:
        """The design matrix, without the rows that were dropped."""
        return self._design.X

    @property
    def names(self) -> list[str]:
        """A label for each column of `X`."""
        return list(self._design.labels)

    @property
    def response(self) -> str:
        return self._design.response

    @property
    def nobs(self) -> int:
        return len(self.y)

    @property
    def dropped(self) -> int:
        """How many rows had a missing value."""
        return self._design.dropped

    @property
    def aliased(self) -> list[str]:
        """The columns that are linear combinations of those before them."""
        kept = set(self._factor.kept.tolist())
        return [label for j, label in enumerate(self._design.labels) if j not in kept]

    def maximize(self) -> ModelMaximum:
        """The maximum-likelihood estimate. Priors play no part in it."""
        with BLAS.limited():  # threads slow small blocks down, a hundredfold if busy
            notes, solution = self._note_aliased(), self._solution
        labels = [*self._design.labels, *self.auxiliary]
        estimate, cov = solution.estimate, solution.cov
        if notes:
            estimate, cov = np.full(len(labels), np.nan), np.full((len(labels),) * 2, np.nan)
            estimate[self._solved] = solution.estimate
            cov[np.ix_(self._solved, self._solved)] = solution.cov
        warn_of(solution.problems)
        return ModelMaximum(
            Layout(dict.fromkeys(labels, ())),
            estimate,
            cov,
            solution.log_likelihood,
            list(solution.problems),
            notes,
            solution.evaluations,
            self._profile,
            self,
        )

    def sample(self, **options: Any) -> ModelFit:
        """The posterior, by `mh.sample`, which takes all the `options`."""
        with BLAS.limited():
            if (prior := self._given) is None:
                self._note_aliased()
                prior = default_prior(self._factor, self.nobs, *self._constant_model())
            objective = self._posterior(prior)
        names = [*(self._design.labels[j] for j in prior.columns), *self.auxiliary]
        options.setdefault("search", not self.one_mode)
        objective = objective._replace(start=options.pop("start", objective.start))
        return ModelFit(sample(**objective._asdict(), names=names, **options), self, prior.columns)

    def __repr__(self) -> str:
        dropped = f" ({self.dropped:,} more dropped)" if self.dropped else ""
        return (
            f"{self.title} of {self._described()} on {listing(self.names)}: "
            f"{self.nobs:,} rows{dropped}"
        )

    def _described(self) -> str:
        return self.response

    @property
    def _solved(self) -> Ints:
        """Where the solution's parameters stand among all the labels."""
        return np.append(self._factor.kept, len(self.names) + np.arange(len(self.auxiliary)))

    def _note_aliased(self) -> list[str]:
        if not self.aliased:
            return []
        note = (
            f"Left out as collinear with the columns before: {listing(self.aliased)}. "
            "The other coefficients are those of the smaller model."
        )
        warn(note, DataWarning)
        return [note]

    def _profile(self, level: float, columns: list[int]) -> Floats:
        """The profile-likelihood interval of each of `columns`, or NaN if it is aliased."""
        objective, solved = self._likelihood(), self._solved.tolist()
        wanted = [k for k, j in enumerate(columns) if j in solved]
        ends = np.full((len(columns), 2), np.nan)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            again = maximize(**objective._asdict(), search=False)
        ends[wanted] = again.interval(level, "profile", [solved.index(columns[k]) for k in wanted])
        return ends

    def new_rows(self, data: Any, **extra: Any) -> tuple[Predictors, Floats | float]:
        """The design matrix and offset of new data, or of the model's own for None."""
        if extra:
            raise TypeError(f"this model takes no {min(extra)}")
        own = Predictors(self.X, self._design.index)
        return own if data is None else self._design.read(data), 0.0

    @abstractmethod
    def expected(self, eta: Floats) -> Floats:
        """The mean of the response at the linear predictor `eta`."""

    @abstractmethod
    def simulate(self, eta: Floats, auxiliary: Floats, rng: np.random.Generator) -> Floats:
        """New responses. `auxiliary` has the auxiliary parameters on its last axis."""

    @abstractmethod
    def pointwise(self, eta: Floats, auxiliary: Floats) -> Floats:
        """Each observation's log likelihood, with all its constants."""

    @cached_property
    @abstractmethod
    def _factor(self) -> Factor: ...

    @cached_property
    @abstractmethod
    def _solution(self) -> Solution: ...

    @abstractmethod
    def _constant_model(self) -> tuple[Floats, float]:
        """The coefficients that come nearest to one prediction for all rows, and eta's unit."""

    @abstractmethod
    def _likelihood(self) -> Objective: ...

    @abstractmethod
    def _posterior(self, prior: Prior) -> Objective: ...
