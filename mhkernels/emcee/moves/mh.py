"""A Metropolis-Hastings move with the user's proposal."""

from typing import Any

from mhkernels.emcee.moves.move import Move, Propose, Random
from mhkernels.support.arrays import Floats


class MHMove(Move):
    """`proposal_function(coords, random)` returns candidates, and the log corrections
    log q(current | candidate) - log q(candidate | current).
    """

    def __init__(self, proposal_function: Propose, ndim: int | None = None) -> None:
        self._function, self.ndim = proposal_function, ndim

    def get_proposal(self, coords: Floats, random: Random) -> tuple[Any, Any]:
        """Candidates for all walkers, and their log corrections."""
        return self._function(coords, random)

    def _proposals(self, nwalkers: int, ndim: int) -> list[Propose]:
        if self.ndim not in (None, ndim):
            raise ValueError(f"{type(self).__name__} has {self.ndim} dimensions, not {ndim}")
        return [self.get_proposal]
