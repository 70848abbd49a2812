"""A fitted proposal, and the weighted sample that it is fitted to."""

from dataclasses import dataclass, replace

import numpy as np

from mhkernels.support.arrays import Floats, Ints
from mhkernels.warmup.fitted.mixture import Mixture
from mhkernels.warmup.fitted.warp import IDENTITY, Warp

FINAL_GUARD = 0.08  # the defensive component's weight when draws are kept
GUARD_DOF = 3.0


@dataclass(frozen=True, eq=False)
class Sample:
    """Weighted positions, from chains or from importance sampling."""

    positions: Floats  # (n, d)
    weights: Floats  # they sum to 1
    size: float  # how many independent draws it is worth
    log_source: Floats | None = None  # the density it was drawn from, for an importance sample

    def columns(self, on: Ints) -> Floats:
        return np.ascontiguousarray(self.positions.T[on])

    def heaviest(self) -> "Sample":
        """The sample without its points of negligible weight, and so with no `log_source`."""
        keep = self.weights > 1e-3 / len(self.weights)
        weights = self.weights[keep]
        return Sample(self.positions[keep], weights / weights.sum(), self.size)

    def thinned(self, most: int) -> "Sample":
        """The sample cut to at most `most` points, by systematic resampling."""
        if len(self.weights) <= most:
            return self
        picks = np.searchsorted(np.cumsum(self.weights), (np.arange(most) + 0.5) / most)
        rows, counts = np.unique(picks, return_counts=True)
        return Sample(
            self.positions[rows], counts / most, min(self.size, most**2 / float(counts @ counts))
        )


@dataclass(frozen=True, eq=False)
class Fitted:
    """A proposal fitted to the posterior: a Student-t mixture, mapped through a warp."""

    on: Ints  # its coordinates, in the warp's order
    mixture: Mixture
    warp: Warp = IDENTITY

    def log_density(self, positions: Floats) -> Floats:
        latent, log_jacobian = self.warp.inward(positions.T[self.on])
        log_density = self.mixture.by_component(latent).log_density
        return np.nan_to_num(log_density + log_jacobian, nan=-np.inf)

    def draw(self, rng: np.random.Generator, count: int, d: int) -> Floats:
        positions = np.zeros((count, d))
        positions[:, self.on] = self.warp.outward(self.mixture.draw(rng, count)).T
        return positions

    def guarded(self, share: float) -> "Fitted":
        """The proposal with a defensive component of weight `share`.

        Its tails are heavier if the warp bends both tails of a coordinate, as it would a Cauchy's.
        """
        heavy = bool(self.warp.bend.all(axis=1).any())
        return replace(self, mixture=self.mixture.guarded(share, 1.5 if heavy else GUARD_DOF))
