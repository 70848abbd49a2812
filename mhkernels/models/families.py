"""Binary and count responses: their likelihoods, derivatives and draws.

The `*_density` functions are the log posteriors that get compiled. A binary response reaches them
as the signs of the design's rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from mhkernels.conjugate.inputs import is_count
from mhkernels.models.columns import Column, numeric
from mhkernels.models.priors import log_prior
from mhkernels.support.arrays import Floats
from mhkernels.support.logspace import log_sum_exp
from mhkernels.target.parameters.layout import listing


def logit_density(
    beta: Floats, mean: Floats, W: Floats, constant: float, first: Floats, second: Floats
) -> Any:
    # Rows go in pairs, which share one logarithm.
    a, b = first @ beta, second @ beta
    both = (1.0 + np.exp(-np.abs(a))) * (1.0 + np.exp(-np.abs(b)))
    misses = np.sum(np.maximum(a, 0.0) + np.maximum(b, 0.0) + np.log(both))
    return log_prior(beta, mean, W) + constant - misses


def probit_density(beta: Floats, mean: Floats, W: Floats, constant: float, signed: Floats) -> Any:
    return log_prior(beta, mean, W) + constant + np.sum(special.log_ndtr(signed @ beta))


def poisson_density(
    beta: Floats, mean: Floats, W: Floats, constant: float, X: Floats, y: Floats, shift: Floats
) -> Any:
    # Measured from the observed counts, so that large ones cost no digits.
    excess = X @ beta + shift
    fit = np.sum(y * excess - np.maximum(y, 1.0) * np.expm1(excess))
    return log_prior(beta, mean, W) + constant + fit


class LogPosterior(NamedTuple):
    """A `*_density` function, the constant that its likelihood omits, and its data arguments."""

    function: Callable[..., Any]
    constant: float
    data: list[Floats]


class Family(ABC):
    title: str

    @abstractmethod
    def read(self, column: Column, name: str) -> tuple[Floats, str]:
        """The response as checked numbers, and its name."""

    @abstractmethod
    def constant_eta(self, y: Floats, offset: Floats) -> float:
        """The best constant linear predictor, shrunk enough to be finite."""

    @abstractmethod
    def expected(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def simulate(self, eta: Floats, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's log likelihood less `constant`, and its score and information in eta."""

    def constant(self, y: Floats) -> Floats:
        return np.zeros(1)

    @abstractmethod
    def density(self, X: Floats, y: Floats, offset: Floats) -> LogPosterior: ...


class _Binary(Family):
    link: np.ufunc
    inverse_link: np.ufunc

    def read(self, column: Column, name: str) -> tuple[Floats, str]:
        if isinstance(column, pd.Categorical):
            column = column if len(column.categories) == 2 else column.remove_unused_categories()
            if len(levels := column.categories) == 2:
                return column.codes.astype(np.float64), f"{name}[{levels[1]}]"
            found = listing(map(repr, levels))
        elif ((column == 0) | (column == 1)).all():
            return column, name
        else:
            found = listing(f"{value:g}" for value in np.unique(column))
        raise ValueError(
            f"the response {name} must be 0 or 1, Boolean, or two categories, but holds {found}"
        )

    def simulate(self, eta: Floats, rng: np.random.Generator) -> Floats:
        return (rng.random(eta.shape) < self.expected(eta)).astype(np.float64)

    def constant_eta(self, y: Floats, offset: Floats) -> float:
        return float(self.link((y.sum() + 0.5) / (len(y) + 1)))

    def expected(self, eta: Floats) -> Floats:
        return np.asarray(self.inverse_link(eta))


class Logit(_Binary):
    title = "Logit model"
    link, inverse_link = special.logit, special.expit

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        sign = 2 * y - 1
        z = sign * eta
        odds = np.exp(-abs(z))
        larger = 1 / (1 + odds)
        smaller = odds * larger
        missed = np.where(z > 0, smaller, larger)
        return np.minimum(z, 0) - np.log1p(odds), sign * missed, smaller * larger

    def density(self, X: Floats, y: Floats, offset: Floats) -> LogPosterior:
        odd = len(y) % 2  # a row of zeros makes up the last pair, and costs log(2)
        against = np.vstack([X * (1 - 2 * y)[:, None], np.zeros((odd, X.shape[1]))])
        return LogPosterior(logit_density, odd * np.log(2), np.split(against, 2))


class Probit(_Binary):
    title = "Probit model"
    link, inverse_link = special.ndtri, special.ndtr

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        sign = 2 * y - 1
        z = sign * eta
        log_p = special.log_ndtr(z)
        mills = np.exp(-0.5 * z**2 - log_p) / np.sqrt(2 * np.pi)
        return log_p, sign * mills, mills * (mills + z)

    def density(self, X: Floats, y: Floats, offset: Floats) -> LogPosterior:
        return LogPosterior(probit_density, 0.0, [X * (2 * y - 1)[:, None]])


class Poisson(Family):
    title = "Poisson model"

    def read(self, column: Column, name: str) -> tuple[Floats, str]:
        y = numeric(column, f"the response {name}")
        for value in y[~is_count(y)][:1]:
            raise ValueError(
                f"the response {name} must be counts, but holds {value:g}. For rates, give the "
                "counts and exposure="
            )
        return y, name

    def constant_eta(self, y: Floats, offset: Floats) -> float:
        return float(np.log(y.sum() + 0.5) - log_sum_exp(offset))

    def expected(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def simulate(self, eta: Floats, rng: np.random.Generator) -> Floats:
        # NumPy refuses a mean beyond 9e18, where the noise is below a billionth of it anyway.
        mean = np.exp(eta)
        return np.where(mean < 1e18, rng.poisson(np.minimum(mean, 1e18)), mean)

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        mean = np.exp(eta)
        return y * eta - mean, y - mean, mean

    def constant(self, y: Floats) -> Floats:
        return -special.gammaln(y + 1)

    def density(self, X: Floats, y: Floats, offset: Floats) -> LogPosterior:
        size = np.maximum(y, 1.0)
        constant = np.sum(y * np.log(size) - size + self.constant(y))
        return LogPosterior(poisson_density, constant, [X, y, offset - np.log(size)])
