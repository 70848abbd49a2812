"""The differential-evolution move."""

from typing import Any

import numpy as np

from mhkernels.emcee.moves.move import Random
from mhkernels.emcee.moves.red_blue import RedBlueMove
from mhkernels.engine.program import Step
from mhkernels.kernels.state import DIFFERENCE
from mhkernels.moves import OPTIMAL_SCALE
from mhkernels.support.arrays import Floats


class DEMove(RedBlueMove):
    """The difference of two walkers, times `gamma0 * (1 + sigma * noise)` (ter Braak 2006)."""

    g0: float | None = None  # the scale in use, which a subclass's `setup` may set

    def __init__(self, sigma: float = 1e-5, gamma0: float | None = None, **options: Any) -> None:
        self.sigma, self.gamma0 = sigma, gamma0
        super().__init__(**options)

    def setup(self, coords: Floats) -> None:
        # A sampler rebuilds its program when an attribute is replaced, even by an equal one.
        if self.g0 != (scale := self._scale(coords.shape[1])):
            self.g0 = scale

    def get_proposal(self, s: Floats, c: list[Floats], random: Random) -> tuple[Floats, Floats]:
        first, second = self._guides(c, 2, len(s), random)
        scale = self._scale(s.shape[1]) if self.g0 is None else self.g0
        jitter = 1 + self.sigma * random.standard_normal((len(s), 1))
        return s + scale * jitter * (first - second), np.zeros(len(s))

    def _scale(self, ndim: int) -> float:
        return float(OPTIMAL_SCALE / np.sqrt(2 * ndim) if self.gamma0 is None else self.gamma0)

    def _kernel(self, nwalkers: int, ndim: int) -> Step | None:
        if not self._fits_kernel(DEMove, nwalkers, guides=2):
            return None
        return Step(DIFFERENCE, "DE", np.arange(ndim), self._scale(ndim), setting=self.sigma)
