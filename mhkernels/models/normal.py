"""The normal linear model, evaluated from sufficient statistics."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mhkernels.conjugate import inputs
from mhkernels.conjugate.coefficients import VARIANCE_NAME
from mhkernels.conjugate.posterior import log_gamma_integral
from mhkernels.models.base import Objective, RegressionModel, Solution
from mhkernels.models.columns import numeric, require_finite
from mhkernels.models.design import Design, read_design
from mhkernels.models.factor import Factor, r_factor
from mhkernels.models.priors import Prior, log_prior
from mhkernels.support.arrays import Floats

EXACT = 4e-15  # residuals this small, beside the terms that cancelled, are rounding


def linear(
    formula: Any,
    data: Any,
    *,
    mean: Any = None,
    sd: Any = None,
    var: Any = None,
    shape: float = 0,
    scale: float = 0,
    names: Sequence[str] | None = None,
    context: Mapping[str, Any] | None = None,
) -> "Linear":
    """y ~ Normal(X beta, sigma2), from `(formula, data)` or, with no intercept added, `(y, X)`.

    Args:
        mean, sd, var: A normal prior on the coefficients, independent of sigma2: a number, one
            for each, or a dict by label. `var` may be a matrix. The default scales with the data.
        shape, scale: The inverse-gamma prior on sigma2. The default is 1 / sigma2.
        names: Labels for the columns of an array.
        context: Functions and constants that the formula may use.
    """
    return Linear(read_design(formula, data, names, context), mean, sd, var, shape, scale)


def log_likelihood(theta: Floats, R: Floats, centre: Floats, rest: float, power: float) -> Any:
    """The log likelihood of theta = (beta, sigma2), from R and the least-squares `centre`.

    `rest` is the residual sum of squares and `power` is n / 2, each plus any prior's part.
    """
    misfit = R @ (theta[:-1] - centre)
    return -power * np.log(theta[-1]) - 0.5 * (rest + np.sum(misfit**2)) / theta[-1]


def log_posterior(theta: Floats, mean: Floats, W: Floats, constant: float, *data: Any) -> Any:
    return log_prior(theta[:-1], mean, W) + constant + log_likelihood(theta, *data)


class Linear(RegressionModel):
    """A normal linear model, made by `linear`."""

    title = "Linear model"
    auxiliary = (VARIANCE_NAME,)

    def __init__(
        self, design: Design, mean: Any, sd: Any, var: Any, shape: float, scale: float
    ) -> None:
        y = numeric(design.y, f"the response {design.response}")
        require_finite(y, design.response, design.index)
        super().__init__(design, y, mean, sd, var)
        self._shape = inputs.non_negative(shape, "shape")
        self._scale = inputs.non_negative(scale, "scale")
        # A prior at odds with the data makes a second mode, where a large sigma2 explains them.
        self.one_mode = self._given is None

    def expected(self, eta: Floats) -> Floats:
        return eta

    def simulate(self, eta: Floats, auxiliary: Floats, rng: np.random.Generator) -> Floats:
        return rng.normal(eta, np.sqrt(auxiliary))

    def pointwise(self, eta: Floats, auxiliary: Floats) -> Floats:
        return np.asarray(-0.5 * (np.log(2 * np.pi * auxiliary) + (self.y - eta) ** 2 / auxiliary))

    @cached_property
    def _triangle(self) -> Floats:
        return r_factor(self.X, self.y, np.ones(self.nobs))

    @cached_property
    def _factor(self) -> Factor:
        return Factor.of(self._triangle, self.X.shape[1])

    @cached_property
    def _least_squares(self) -> tuple[Floats, float]:
        """The coefficients and the residual sum of squares, which is 0 for an exact fit."""
        R = self._factor.R
        beta, sizes = self._factor.inverse @ R[:-2, -2], np.hypot.reduce(R, axis=0)
        exact = abs(R[-2, -2]) <= EXACT * (sizes[-2] + sizes[:-2] @ abs(beta))
        return beta, 0.0 if exact else float(R[-2, -2] ** 2)

    @cached_property
    def _solution(self) -> Solution:
        (beta, rss), n, inverse = self._least_squares, self.nobs, self._factor.inverse
        sigma2, cov = rss / n, np.zeros((len(beta) + 1,) * 2)
        if not rss:
            problem = f"{self._exact_fit()}, so sigma2 is on its bound, 0. No errors are given."
            return Solution(np.append(beta, 0.0), cov + np.nan, np.inf, [problem], 1)
        cov[:-1, :-1], cov[-1, -1] = sigma2 * inverse @ inverse.T, 2 * sigma2**2 / n
        greatest = -n / 2 * float(np.log(2 * np.pi * sigma2) + 1)
        return Solution(np.append(beta, sigma2), cov, greatest, [], 1)

    def _exact_fit(self) -> str:
        return f"The {len(self._factor.kept)} coefficients fit all {self.nobs:,} rows exactly"

    def _constant_model(self) -> tuple[Floats, float]:
        R, average = self._factor.R, self.y.mean()
        left = R[:, -2].copy()
        left[:-2] -= average * R[:-2, -1]
        if not (spread := float(np.linalg.norm(left) / np.sqrt(self.nobs))) > EXACT * abs(average):
            raise ValueError(f"{self.response} is constant, so the prior needs its sd or var")
        return self._factor.inverse @ R[:-2, -1] * average, spread

    def _objective(self, function: Any, args: tuple[Any, ...], start: Floats) -> Objective:
        return Objective(function, args, start, [(None, None)] * (len(start) - 1) + [(0, None)])

    def _likelihood(self) -> Objective:
        beta, rss = self._least_squares
        if not rss:
            raise ValueError(f"{self._exact_fit()}, so the likelihood has no maximum to profile")
        args = (np.array(self._factor.root), beta, rss, self.nobs / 2)
        return self._objective(log_likelihood, args, self._solution.estimate)

    def _posterior(self, prior: Prior) -> Objective:
        beta, rss = self._least_squares
        rest, power = rss + 2 * self._scale, self.nobs / 2 + self._shape + 1
        if not rest:
            raise ValueError(
                f"{self._exact_fit()}, so sigma2 needs a proper prior: give shape and scale"
            )
        R, centre = np.array(self._factor.root), beta
        if len(prior.columns) > len(beta):  # collinear columns, which the prior tells apart
            R, centre = self._triangle[:-2, :-2].copy(), np.zeros(len(prior.columns))
            centre[self._factor.kept] = beta
        constant = prior.constant - self.nobs / 2 * math.log(2 * math.pi)
        if self._shape and self._scale:
            constant -= log_gamma_integral(self._shape, self._scale)
        args = (prior.mean, prior.whitener, constant, R, centre, rest, power)
        return self._objective(log_posterior, args, np.append(centre, rest / (2 * power)))
