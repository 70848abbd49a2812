"""The snooker move."""

from typing import Any

import numpy as np

from mhkernels.emcee.moves.move import Random
from mhkernels.emcee.moves.red_blue import RedBlueMove
from mhkernels.engine.program import Step
from mhkernels.kernels.state import SNOOKER
from mhkernels.support.arrays import Floats

GROUPS = 4  # whatever `nsplits` is given, since subclasses written for emcee expect three at rest


class DESnookerMove(RedBlueMove):
    """The snooker update of ter Braak and Vrugt (2008), with its step scaled by `gammas`."""

    def __init__(self, gammas: float = 1.7, **options: Any) -> None:
        self.gammas = gammas
        options["nsplits"] = GROUPS
        super().__init__(**options)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, nsplits=GROUPS)  # release 0.1.0 pickled 2

    def get_proposal(self, s: Floats, c: list[Floats], random: Random) -> tuple[Floats, Floats]:
        pivots, first, second = self._guides(c, 3, len(s), random)
        line = s - pivots
        # A walker that sits on its pivot has no line, and gets NaN.
        with np.errstate(divide="ignore", invalid="ignore"):
            z = self.gammas * np.sum(line * (first - second), axis=1) / np.sum(line**2, axis=1)
            return s + z[:, None] * line, (s.shape[1] - 1) * np.log(abs(1 + z))

    def _kernel(self, nwalkers: int, ndim: int) -> Step | None:
        if not self._fits_kernel(DESnookerMove, nwalkers, guides=3, nsplits=GROUPS):
            return None
        return Step(SNOOKER, "Snooker", np.arange(ndim), self.gammas)
