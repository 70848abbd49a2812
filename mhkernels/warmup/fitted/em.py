"""Fitting a Student-t mixture to a weighted sample by EM (Hoogerheide, Opschoor and van Dijk 2012).

An importance sample also estimates the mixture's own moments, which are known. Subtracting that
estimate is a control variate: the noise in the fit vanishes as the mixture nears the target.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mhkernels.support.arrays import Floats
from mhkernels.support.logspace import log_sum_exp, softmax
from mhkernels.warmup.fitted.mixture import ByComponent, Mixture, student_constant

DOFS = np.array([1.0, 2, 3, 5, 8, 13, 22, 40, 80, 200, 1000])
MOST_FOR_TAILS = 1500
SPLIT = 0.6  # how far each half moves, in standard deviations


@dataclass(frozen=True, eq=False)
class LatentSample:
    """A `Sample` in the coordinates of a mixture, after any warp."""

    y: Floats  # (d, n)
    weights: Floats
    size: float
    log_source: Floats | None

    @cached_property
    def inflation(self) -> float:
        """The factor by which the sample's variance exceeds what its weights suggest."""
        return max(1.0, float(1 / (self.weights @ self.weights) / self.size))


@dataclass(frozen=True, eq=False)
class MixtureFit:
    """A mixture on its way to fitting a sample. Each method returns the next one."""

    mixture: Mixture
    data: LatentSample

    @cached_property
    def by_component(self) -> ByComponent:
        return self.mixture.by_component(self.data.y)

    @cached_property
    def responsibility(self) -> Floats:
        return np.exp(self.by_component.log_terms - self.by_component.log_density)

    @cached_property
    def excess(self) -> Floats:
        """Each point's weight under the target, less its weight under the mixture if known."""
        if self.data.log_source is None:
            return self.data.weights
        return self.data.weights - softmax(self.by_component.log_density - self.data.log_source)

    def loss(self, other_parameters: int = 0) -> float:
        """The cross-entropy of the fit, with Akaike's allowance for overfitting."""
        log_density, source = self.by_component.log_density, self.data.log_source
        loss = -self.data.weights @ log_density
        if source is not None:
            loss += log_sum_exp(log_density - source) - np.log(len(source))
        # The excess shrinks with overfitting too, so it is not trusted all the way.
        squares = max(self.excess @ self.excess, 0.15 * self.data.weights @ self.data.weights)
        noise = self.data.inflation * squares
        loss += (self.mixture.parameters + other_parameters) * noise
        return float(loss) if np.isfinite(loss) else np.inf

    def step(self, cautious: bool) -> "MixtureFit":
        """One EM step, in whitened coordinates. `cautious` ignores changes within noise."""
        mixture, z, excess = self.mixture, self.by_component.whitened, self.excess
        d, dof, identity = mixture.dimension, mixture.dof[:, None], np.eye(mixture.dimension)
        pull = self.responsibility * ((dof + d) / (dof + self.by_component.radius))
        mass = pull @ self.data.weights + 1e-12
        pull *= excess / mass[:, None]
        pulled = z * pull[:, None]
        shift = pulled.sum(axis=2)
        scatter = pulled @ z.swapaxes(1, 2) + (1 - pull.sum(axis=1))[:, None, None] * identity
        scatter -= shift[:, :, None] * shift[:, None]
        controlled = self.data.log_source is not None
        if controlled:
            scatter = _with_least_eigenvalue(scatter, 0.25)
        if cautious:
            noise = self.data.inflation * np.einsum("kn,kn->k", pull, pull)
            shift, scatter = _denoised(shift, scatter, noise)
        weight = self.responsibility @ excess + (mixture.weight if controlled else 0.0)
        weight = np.maximum(weight, 0.1 * mixture.weight)
        mean = mixture.mean + np.einsum("kij,kj->ki", mixture.factor, shift)
        factor = mixture.factor @ np.linalg.cholesky(scatter + 1e-9 * identity)
        return MixtureFit(
            replace(mixture, weight=weight / weight.sum(), mean=mean, factor=factor), self.data
        )

    def with_best_tails(self) -> "MixtureFit":
        """Give each component its most likely degrees of freedom, and the width to match."""
        mixture, d = self.mixture, self.mixture.dimension
        some = slice(None, None, 1 + int(self.data.size // MOST_FOR_TAILS))
        radius = self.by_component.radius[:, some]
        weights = self.responsibility[:, some] * self.data.weights[some]
        weights /= weights.sum(axis=1, keepdims=True) + 1e-300
        dofs = DOFS[20 + 10 * d >= DOFS]
        dof = dofs[:, None, None]
        width = np.ones((len(dofs), len(radius), 1))
        for _ in range(2):
            pull = weights / (dof * width + radius)
            width = (np.einsum("gkn,kn->gk", pull, radius) / (d * pull.sum(axis=2)))[:, :, None]
        width = np.clip(np.nan_to_num(width, nan=1.0), 0.1, 10.0)
        misfit = np.einsum("gkn,kn->gk", np.log(1 + radius / (dof * width)), weights)
        likelihood = student_constant(dofs, d)[:, None] - d / 2 * np.log(width[:, :, 0])
        best = np.argmax(likelihood - (dofs[:, None] + d) / 2 * misfit, axis=0)
        factor = mixture.factor * np.sqrt(width[best, np.arange(len(best))])[:, :, None]
        return MixtureFit(replace(mixture, factor=factor, dof=dofs[best]), self.data)

    def pruned(self, least: float) -> "MixtureFit":
        """Drop the components that hold under `least` effective points."""
        held = self.responsibility @ self.data.weights * self.data.size
        keep = ~(held < min(least, held.max()))
        return self if keep.all() else MixtureFit(self.mixture.subset(keep), self.data)

    def split(self, least: float, most: int) -> "MixtureFit":
        """Halve each component that holds `least` effective points, along its most skewed line."""
        mixture, z = self.mixture, self.by_component.whitened
        weights = self.responsibility * self.data.weights
        radius = np.minimum(self.by_component.radius, 4.0 * mixture.dimension + 8)
        skew = np.einsum("kdn,kn->kd", z, weights * (radius - mixture.dimension))
        skew /= np.linalg.norm(skew, axis=1, keepdims=True) + 1e-300
        halved = weights.sum(axis=1) * self.data.size >= least
        halved[np.argsort(-mixture.weight)[max(0, most - len(halved)) :]] = False
        skew *= SPLIT * halved[:, None]
        narrowing = np.eye(mixture.dimension) - skew[:, :, None] * skew[:, None]
        factor = mixture.factor @ np.linalg.cholesky(narrowing)
        offset = np.einsum("kij,kj->ki", mixture.factor, skew)
        weight = mixture.weight / (1 + halved)
        both = Mixture(
            np.concatenate([weight, weight[halved]]),
            np.concatenate([mixture.mean + offset, (mixture.mean - offset)[halved]]),
            np.concatenate([factor, factor[halved]]),
            np.concatenate([mixture.dof, mixture.dof[halved]]),
            mixture.period,
        )
        return MixtureFit(both, self.data)


def _with_least_eigenvalue(matrices: Floats, least: float) -> Floats:
    values, vectors = np.linalg.eigh(matrices)
    return np.asarray((vectors * np.maximum(values, least)[:, None]) @ vectors.swapaxes(1, 2))


def _denoised(shift: Floats, scatter: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Shrink means, log variances and correlations toward no change, as James and Stein would."""
    d, identity = shift.shape[1], np.eye(shift.shape[1])

    def shrunk(change: Floats, expected: Floats) -> Floats:
        total = np.sum(change.reshape(len(change), -1) ** 2, axis=1)
        kept = np.clip(1 - expected / (total + 1e-300), 0.0, 1.0)
        return np.asarray(change * kept.reshape(-1, *[1] * (change.ndim - 1)))

    sd = np.sqrt(np.maximum(np.diagonal(scatter, axis1=1, axis2=2), 1e-12))
    correlation = (scatter / sd[:, :, None] / sd[:, None]) * (1 - identity)
    correlation = (
        shrunk(correlation, d * (d - 1) * noise) * (1 - np.minimum(noise, 0.5))[:, None, None]
    )
    sd = np.exp(shrunk(np.log(sd), d * noise / 2))
    return shrunk(shift, d * noise), (correlation + identity) * sd[:, :, None] * sd[:, None]
