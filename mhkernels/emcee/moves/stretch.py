"""The stretch move."""

from typing import Any

import numpy as np

from mhkernels.emcee.moves.move import Random
from mhkernels.emcee.moves.red_blue import RedBlueMove
from mhkernels.engine.program import Step
from mhkernels.kernels.state import STRETCH
from mhkernels.support import checks
from mhkernels.support.arrays import Floats


class StretchMove(RedBlueMove):
    """Goodman and Weare's (2010) stretch, by a factor between 1 / a and a."""

    def __init__(self, a: float = 2.0, **options: Any) -> None:
        self.a = a
        super().__init__(**options)

    def get_proposal(self, s: Floats, c: list[Floats], random: Random) -> tuple[Floats, Floats]:
        a = checks.positive("a", self.a)
        (pivots,) = self._guides(c, 1, len(s), random)
        # The factor's density is proportional to 1 / sqrt(z), so its root is uniform.
        z = random.uniform(a**-0.5, a**0.5, len(s)) ** 2
        return pivots + z[:, None] * (s - pivots), (s.shape[1] - 1) * np.log(z)

    def _kernel(self, nwalkers: int, ndim: int) -> Step | None:
        if not self._fits_kernel(StretchMove, nwalkers, guides=1):
            return None
        return Step(STRETCH, "Stretch", np.arange(ndim), setting=checks.positive("a", self.a))
