"""A Metropolis-Hastings move with the user's proposal."""

from typing import Any

from mhkernels.emcee.moves.move import Move, Propose, Random
from mhkernels.support.arrays import Floats


class MHMove(Move):
    """A move that proposes for all walkers by the user's function.

    `proposal_function(coords, random)` returns candidates, and the log corrections
    log q(current | candidate) - log q(candidate | current).
    """

    def __init__(self, proposal_function: Propose, ndim: int | None = None) -> None:
        self._function, self.ndim = proposal_function, ndim

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_function" not in state and "get_proposal" in state:  # pickled by release 0.1.0
            state["_function"] = state.pop("get_proposal")
        vars(self).update(state)

    def get_proposal(self, coords: Floats, random: Random) -> tuple[Any, Any]:
        """Candidates for all walkers, and their log corrections."""
        return self._function(coords, random)

    def _proposals(self, nwalkers: int, ndim: int) -> list[Propose]:
        if self.ndim not in (None, ndim):
            raise ValueError(f"{type(self).__name__} has {self.ndim} dimensions, not {ndim}")
        return [self.get_proposal]
