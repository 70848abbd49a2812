"""The base class of the exact posteriors: their intervals, summaries and plots."""

import html
import math
from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import optimize, special

from mhkernels import plots
from mhkernels.diagnostics.intervals import checked_level

Kind = Literal["hdi", "eti"]
Frozen = Any  # SciPy's frozen distributions have no public type.


class Summarized(ABC):
    """Prints as a title over its summary table, in a terminal or a notebook."""

    @abstractmethod
    def summary(self, level: float = 0.95) -> pd.DataFrame: ...

    @abstractmethod
    def _title(self) -> str: ...

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.6g}".format)
        return f"{self._title()}, with 95% HDI\n{table}"

    def _repr_html_(self) -> str:
        table = self.summary().to_html(float_format="{:.6g}".format)
        return f"<p>{html.escape(self._title())}, with 95% HDI</p>\n{table}"


class Posterior(Summarized):
    """The exact posterior of one parameter, labelled `name`."""

    name: str

    @property
    @abstractmethod
    def dist(self) -> Frozen:
        """The posterior as a frozen SciPy distribution."""

    @property
    @abstractmethod
    def prior(self) -> Frozen | None:
        """The prior as a frozen SciPy distribution, or None if it is improper."""

    @property
    @abstractmethod
    def mode(self) -> float:
        """The point of highest density, or NaN if there is no single one."""

    @property
    def prior_weight(self) -> float | None:
        """w in mean = w * prior mean + (1 - w) * MLE, or None if the mean is no such average."""
        return None

    @property
    @abstractmethod
    def log_evidence(self) -> float | None:
        """The log of the marginal density of all data so far, or None if the prior is improper."""

    @abstractmethod
    def _describe(self) -> str:
        """The distribution in words and numbers."""

    @property
    def mean(self) -> float:
        return float(self.dist.mean())

    @property
    def var(self) -> float:
        return float(self.dist.var())

    @property
    def sd(self) -> float:
        return math.sqrt(self.var)

    def interval(self, level: float = 0.95, kind: Kind = "hdi") -> tuple[float, float]:
        """The shortest interval that holds `level`, or with `kind="eti"` the equal-tailed one."""
        outside = 1 - checked_level(level)
        if kind not in ("hdi", "eti"):
            raise ValueError(f'kind must be "hdi" or "eti", not {kind!r}')
        return self._ends(outside, self._hdi_log_odds(outside) if kind == "hdi" else 0.0)

    def _ends(self, outside: float, log_odds: float) -> tuple[float, float]:
        """The interval that leaves out two tails, the lower exp(log_odds) times the upper."""
        below, above = outside * special.expit([log_odds, -log_odds])
        low, high = self._support
        return (
            max(float(self.dist.ppf(below)), low) if below else low,
            min(float(self.dist.isf(above)), high) if above else high,
        )

    @property
    def _support(self) -> tuple[float, float]:
        low, high = self.dist.support()
        return float(low), float(high)

    def _hdi_log_odds(self, outside: float) -> float:
        """The `log_odds` of the HDI: both ends have one density, or else one is at an edge."""
        low, high = self._support
        if self.mode in (low, high):
            return -math.inf if self.mode == low else math.inf

        def imbalance(log_odds: float) -> float:
            ends = self.dist.logpdf(self._ends(outside, log_odds))
            at_low, at_high = np.clip(ends, -1e300, 1e300)
            return math.atan(at_low - at_high)

        # Step outwards, since SciPy's quantiles are least reliable in the farthest tails.
        start = imbalance(0.0)
        near, direction = 0.0, -math.copysign(1.0, start)
        for far in direction * 2.0 ** np.arange(10):
            if imbalance(far) * start <= 0:
                return float(optimize.brentq(imbalance, near, far, xtol=1e-13))
            near = far
        return direction * math.inf

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One row: mean, sd, median, mode and the ends of the highest-density interval."""
        row = {"mean": self.mean, "sd": self.sd, "median": float(self.dist.median())}
        row["mode"] = self.mode
        row["hdi_low"], row["hdi_high"] = self.interval(level)
        return pd.DataFrame(row, index=[self.name])

    def plot(self, ax: Any = None, *, level: float = 0.95, kind: Kind = "hdi") -> Any:
        """Draw the density with its interval, mode and mean, and return the axes."""
        return plots.density(self, level=level, kind=kind, ax=ax)

    def plot_prior_posterior(self, ax: Any = None) -> Any:
        """Draw the prior beside the posterior, and return the axes."""
        return plots.prior_posterior(self, ax=ax)

    def _title(self) -> str:
        return f"Posterior of {self.name}: {self._describe()}"


def log_gamma_integral(shape: float, rate: float) -> float:
    """The log normaliser of a gamma density, or of an inverse gamma with `rate` as its scale."""
    return math.lgamma(shape) - shape * math.log(rate)
