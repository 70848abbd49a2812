"""The walk move of Goodman and Weare (2010)."""

from typing import Any

import numpy as np

from mhkernels.emcee.moves.move import Random
from mhkernels.emcee.moves.red_blue import RedBlueMove
from mhkernels.support import checks
from mhkernels.support.arrays import Floats


class WalkMove(RedBlueMove):
    """A Gaussian step with the covariance of `s` resting walkers, or of all of them."""

    def __init__(self, s: int | None = None, **options: Any) -> None:
        self.s = None if s is None else checks.count("s", s, 2)
        super().__init__(**options)

    def get_proposal(self, s: Floats, c: list[Floats], random: Random) -> tuple[Floats, Floats]:
        size = self.s or max(2, sum(map(len, c)))
        guides = self._guides(c, size, len(s), random)
        weights = random.standard_normal((len(s), size)) / np.sqrt(size - 1)
        return s + np.einsum("wg,gwd->wd", weights, guides - guides.mean(0)), np.zeros(len(s))
