"""Logit, probit and Poisson regression."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mhkernels.models import scoring
from mhkernels.models.base import Objective, RegressionModel, Solution
from mhkernels.models.columns import require_finite
from mhkernels.models.design import Design, Predictors, read_design, read_extra
from mhkernels.models.factor import Factor, r_factor
from mhkernels.models.families import Family, Logit, Poisson, Probit
from mhkernels.models.priors import Prior, flat_prior
from mhkernels.optimize.estimates import NO_WALD, without_errors
from mhkernels.support.arrays import Floats, Ints
from mhkernels.target.parameters.layout import listing

SEPARATED = (
    "There is no finite maximum in {}: some responses are predicted perfectly, which is "
    "separation. Drop a term, merge categories, or use sample(), which has a prior."
)
NOT_CONVERGED = "Newton's method did not settle: look for extreme values in the data."


def logit(
    formula: Any,
    data: Any,
    *,
    mean: Any = None,
    sd: Any = None,
    var: Any = None,
    names: Sequence[str] | None = None,
    context: Mapping[str, Any] | None = None,
) -> "Generalized":
    """P(y = 1) = 1 / (1 + exp(-X beta)). The arguments are those of `linear`.

    The response is 0 or 1, Boolean, or two categories, of which the second is the success.
    """
    return Generalized(Logit(), read_design(formula, data, names, context), mean, sd, var)


def probit(
    formula: Any,
    data: Any,
    *,
    mean: Any = None,
    sd: Any = None,
    var: Any = None,
    names: Sequence[str] | None = None,
    context: Mapping[str, Any] | None = None,
) -> "Generalized":
    """P(y = 1) = Phi(X beta). The arguments are those of `logit`."""
    return Generalized(Probit(), read_design(formula, data, names, context), mean, sd, var)


def poisson(
    formula: Any,
    data: Any,
    *,
    exposure: Any = None,
    mean: Any = None,
    sd: Any = None,
    var: Any = None,
    names: Sequence[str] | None = None,
    context: Mapping[str, Any] | None = None,
) -> "Generalized":
    """y ~ Poisson(exposure * exp(X beta)). The other arguments are those of `linear`.

    `exposure` is a column's name, a number, or one number for each row.
    """
    extra = None if exposure is None else ("exposure", exposure)
    design = read_design(formula, data, names, context, extra)
    return Generalized(Poisson(), design, mean, sd, var, exposure)


def _log_exposure(exposure: Floats) -> Floats:
    for value in exposure[(exposure <= 0) | (exposure == np.inf)][:1]:
        raise ValueError(f"exposure must be positive and finite, but holds {value:g}")
    return np.log(exposure)


class Generalized(RegressionModel):
    """A generalised linear model, made by `logit`, `probit` or `poisson`."""

    def __init__(
        self, family: Family, design: Design, mean: Any, sd: Any, var: Any, exposure: Any = None
    ) -> None:
        y, self._success = family.read(design.y, design.response)
        require_finite(y, design.response, design.index)
        super().__init__(design, y, mean, sd, var)
        self._family, self.title = family, family.title
        self._exposure = exposure if np.ndim(exposure) == 0 else None
        self._offset = np.zeros(len(y)) if design.extra is None else _log_exposure(design.extra)

    def _described(self) -> str:
        return self._success

    def new_rows(self, data: Any, **extra: Any) -> tuple[Predictors, Floats | float]:
        exposure = extra.pop("exposure", None) if isinstance(self._family, Poisson) else None
        rows, _ = super().new_rows(data, **extra)
        if exposure is None and (data is None or self._design.extra is None):
            return rows, self._offset if data is None else 0.0
        if (exposure := self._exposure if exposure is None else exposure) is None:
            raise ValueError("the model has an exposure, so new rows need exposure= too")
        return rows, _log_exposure(read_extra(exposure, data, len(rows.X), "exposure"))

    def expected(self, eta: Floats) -> Floats:
        return self._family.expected(eta)

    def simulate(self, eta: Floats, auxiliary: Floats, rng: np.random.Generator) -> Floats:
        return self._family.simulate(eta, rng)

    def pointwise(self, eta: Floats, auxiliary: Floats) -> Floats:
        return self._family.derivatives(self.y, eta)[0] + self._family.constant(self.y)

    @cached_property
    def _factor(self) -> Factor:
        return Factor.of(r_factor(self.X, np.ones(self.nobs)), self.X.shape[1])

    def _columns(self, columns: Ints) -> Floats:
        return self.X if len(columns) == self.X.shape[1] else self.X[:, columns]

    def _constant_model(self) -> tuple[Floats, float]:
        eta = self._family.constant_eta(self.y, self._offset)
        return self._factor.inverse @ self._factor.R[:-1, -1] * eta, 1.0

    @cached_property
    def _solution(self) -> Solution:
        factor, start = self._factor, self._constant_model()[0]
        X = self._columns(factor.kept)
        with np.errstate(all="ignore"):
            result = scoring.fit(self._family, X, self.y, self._offset, factor.root, start)
        cov, problems = result.root @ result.root.T, []
        if not result.converged:
            shares = abs(result.unbounded) * np.hypot.reduce(factor.root, axis=0)[:, None]
            unbounded = np.flatnonzero((shares > 1e-6 * shares.max(axis=0)).any(axis=1))
            names = listing(self.names[j] for j in factor.kept[unbounded])
            separated = [SEPARATED.format(names), NO_WALD.format(names)]
            problems = separated if names else [NOT_CONVERGED]
            cov = without_errors(cov, unbounded) if names else cov + np.nan
        log_likelihood = result.value + float(self._family.constant(self.y).sum())
        return Solution(result.position, cov, log_likelihood, problems, result.evaluations)

    def _likelihood(self) -> Objective:
        flat = self._posterior(flat_prior(self._factor.kept))
        return flat._replace(start=self._solution.estimate)

    def _posterior(self, prior: Prior) -> Objective:
        density = self._family.density(self._columns(prior.columns), self.y, self._offset)
        start = np.zeros(self.X.shape[1])
        regular = not self._solution.problems
        start[self._factor.kept] = self._solution.estimate if regular else self._constant_model()[0]
        args = (prior.mean, prior.whitener, prior.constant + density.constant, *density.data)
        return Objective(density.function, args, start[prior.columns])
