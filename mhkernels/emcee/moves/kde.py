"""Proposals from a kernel density estimate."""

from typing import Any

import numpy as np

from mhkernels.emcee.moves.move import Random
from mhkernels.emcee.moves.red_blue import RedBlueMove
from mhkernels.support.arrays import Floats


class KDEMove(RedBlueMove):
    """Independent draws from SciPy's `gaussian_kde` of the resting walkers."""

    def __init__(self, bw_method: Any = None, **options: Any) -> None:
        self.bw_method = bw_method
        super().__init__(**options)

    def get_proposal(self, s: Floats, c: list[Floats], random: Random) -> tuple[Floats, Floats]:
        from scipy.stats import gaussian_kde

        # SciPy works in float64, which holds the offsets of walkers that need more digits.
        resting = np.concatenate(c)
        centre = resting.mean(axis=0)
        density = gaussian_kde((resting - centre).astype(float).T, self.bw_method)
        offsets = density.resample(len(s), random)
        here, there = np.split(density.logpdf(np.c_[(s - centre).astype(float).T, offsets]), 2)
        return centre + offsets.T, here - there
