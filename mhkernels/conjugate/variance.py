"""The posterior of a normal variance when the mean is known."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from mhkernels.conjugate import inputs
from mhkernels.conjugate.posterior import Frozen, Posterior, log_gamma_integral


def normal_variance(
    y: ArrayLike, known_mean: float, *, shape: float = 0, scale: float = 0, name: str = "sigma2"
) -> "NormalVariance":
    """The posterior of the variance of `y` under an inverse-gamma prior, 1 / sigma2 by default."""
    return NormalVariance(
        name,
        inputs.non_negative(shape, "shape"),
        inputs.non_negative(scale, "scale"),
        known_mean=inputs.number(known_mean, "known_mean"),
    ).update(y)


@dataclass(frozen=True, repr=False)
class InverseGamma(Posterior):
    """The posterior of a variance, after `nobs` normal errors whose squares sum to `_squares`."""

    name: str
    prior_shape: float
    prior_scale: float
    nobs: int = 0
    _squares: float = 0.0
    # What other parameters add to the log evidence; None if their prior is improper.
    _log_constant: float | None = 0.0

    @property
    def shape(self) -> float:
        return self.prior_shape + self.nobs / 2

    @property
    def scale(self) -> float:
        return self.prior_scale + self._squares / 2

    @cached_property
    def dist(self) -> Frozen:
        return stats.invgamma(self.shape, scale=self.scale)

    @cached_property
    def prior(self) -> Frozen | None:
        proper = min(self.prior_shape, self.prior_scale) > 0
        return stats.invgamma(self.prior_shape, scale=self.prior_scale) if proper else None

    @property
    def mode(self) -> float:
        return self.scale / (self.shape + 1)

    @property
    def log_evidence(self) -> float | None:
        if self.prior is None or self._log_constant is None:
            return None
        log_ratio = log_gamma_integral(self.shape, self.scale) - log_gamma_integral(
            self.prior_shape, self.prior_scale
        )
        return self._log_constant + log_ratio - self.nobs / 2 * math.log(2 * math.pi)

    def _describe(self) -> str:
        return f"InverseGamma(shape={self.shape:g}, scale={self.scale:g})"


@dataclass(frozen=True, repr=False)
class NormalVariance(InverseGamma):
    """InverseGamma(shape, scale), made by `normal_variance`."""

    known_mean: float = 0.0

    @property
    def prior_weight(self) -> float | None:
        return (self.prior_shape - 1) / (self.shape - 1) if self.prior_shape > 1 else None

    def update(self, y: ArrayLike) -> Self:
        """A new posterior that has also seen these data."""
        errors = inputs.vector(y, "y") - self.known_mean
        updated = replace(
            self, nobs=self.nobs + len(errors), _squares=self._squares + float(np.sum(errors**2))
        )
        if updated.shape == 0 or updated.scale == 0:
            raise ValueError(
                "The posterior is improper: y is empty or never differs from known_mean, "
                "so shape and scale must be positive"
            )
        return updated
