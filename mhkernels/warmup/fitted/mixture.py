"""A mixture of Student-t distributions. Samples are (d, n), which suits small d."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mhkernels.support.arrays import Floats
from mhkernels.support.covariance import invert, log_determinant, triangular
from mhkernels.support.logspace import log_sum_exp
from mhkernels.target.parameters.circular import shortest, unrolled

GUARD_WIDTH, LEAST_DOF = 1.4, 0.7


def student_constant(dof: Floats, d: int) -> Floats:
    """The log normalising constant of a standard Student-t."""
    logs = [math.lgamma((v + d) / 2) - math.lgamma(v / 2) for v in dof.tolist()]
    return np.asarray(logs - d / 2 * np.log(np.pi * dof))


class ByComponent(NamedTuple):
    """A sample's distances and densities under each component of a mixture."""

    whitened: Floats  # (components, d, n)
    radius: Floats  # (components, n): the squared Mahalanobis distance
    log_terms: Floats  # (components, n): the log of weight times density
    log_density: Floats  # (n,)


@dataclass(frozen=True, eq=False)
class Mixture:
    """A Student-t mixture. It takes angles by the shorter way round: see kernels/fitted.py."""

    weight: Floats  # (components,)
    mean: Floats  # (components, d)
    factor: Floats  # (components, d, d): lower Cholesky factors of the scale matrices
    dof: Floats
    period: Floats  # (d,): 0 for a coordinate that is no angle

    @classmethod
    def single(cls, mean: Floats, factor: Floats, dof: float, period: Floats) -> "Mixture":
        return cls(np.ones(1), mean[None], factor[None], np.array([dof]), period)

    @property
    def dimension(self) -> int:
        return int(self.mean.shape[1])

    @property
    def parameters(self) -> int:
        """The number of free parameters."""
        return len(self.weight) * (self.dimension * (self.dimension + 3) // 2 + 2)

    @cached_property
    def inverse(self) -> Floats:
        return invert(self.factor)

    @cached_property
    def constant(self) -> Floats:
        """The log of each component's weight times its normalising constant."""
        standard = student_constant(self.dof, self.dimension)
        return np.log(self.weight) + standard - log_determinant(self.factor)

    def by_component(self, y: Floats) -> ByComponent:
        offsets = shortest((y - self.mean[:, :, None]).swapaxes(1, 2), self.period)
        whitened = self.inverse @ offsets.swapaxes(1, 2)
        radius = np.einsum("kdn,kdn->kn", whitened, whitened)
        dof = self.dof[:, None]
        terms = self.constant[:, None] - (dof + self.dimension) / 2 * np.log(1 + radius / dof)
        total = terms[0] if len(terms) == 1 else log_sum_exp(terms)
        return ByComponent(whitened, radius, terms, total)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Draws, grouped by component. One with an angle over half a turn out holds NaN."""
        groups, reach = [], np.where(self.period, self.period / 2, np.inf)[:, None]
        for k, n in enumerate(rng.multinomial(count, self.weight / self.weight.sum())):
            scale = np.sqrt(self.dof[k] / rng.chisquare(self.dof[k], n))
            noise = rng.standard_normal((self.dimension, n)) * scale
            offsets = self.factor[k] @ noise
            groups.append(self.mean[k, :, None] + np.where(abs(offsets) < reach, offsets, np.nan))
        return np.hstack(groups)

    def subset(self, keep: Any) -> "Mixture":
        weight = self.weight[keep] / self.weight[keep].sum()
        return Mixture(weight, self.mean[keep], self.factor[keep], self.dof[keep], self.period)

    def guarded(self, share: float, most_dof: float) -> "Mixture":
        """The mixture with a defensive component of weight `share` (Hesterberg 1995).

        That component is wide and heavy-tailed, to bound importance ratios.
        """
        means = unrolled(self.mean, self.period, self.weight)
        centre = self.weight @ means
        spreads = np.concatenate([self.factor, (means - centre)[:, :, None]], axis=2)
        factor = triangular(np.hstack(list(spreads * np.sqrt(self.weight)[:, None, None])))
        return Mixture(
            np.append((1 - share) * self.weight, share),
            np.vstack([self.mean, centre]),
            np.concatenate([self.factor, GUARD_WIDTH * factor[None]]),
            np.append(self.dof, np.clip(self.dof.min() / 2.5, LEAST_DOF, most_dof)),
            self.period,
        )
