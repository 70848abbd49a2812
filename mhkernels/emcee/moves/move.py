"""What all moves share: their stages for the kernels, and a whole step in Python."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mhkernels.emcee import blobs
from mhkernels.emcee.model import Model
from mhkernels.emcee.state import State
from mhkernels.engine.program import Step
from mhkernels.support.arrays import Bools, Floats

Random = np.random.RandomState
# From all walkers' coordinates to their candidates and log Hastings corrections. A candidate that
# is not finite is rejected without an evaluation.
Propose = Callable[[Floats, Random], tuple[Any, Any]]
Stage = Step | Propose


class Move:
    """The base of all moves. One that overrides `propose`, `update` or `tune` runs in Python."""

    def stages(self, nwalkers: int, ndim: int) -> list[Stage]:
        """The updates that, in order, give each walker one proposal."""
        proposals = self._proposals(nwalkers, ndim)
        step = self._kernel(nwalkers, ndim)
        return [*proposals] if step is None else [step]

    def propose(self, model: Model, state: State) -> tuple[State, Bools]:
        """Take one step in Python. Returns `state`, changed in place, and who was accepted."""
        accepted = np.zeros(len(state.coords), bool)
        for proposal in self._proposals(*state.coords.shape):
            points, corrections = proposal(state.coords.copy(), model.random)
            points = np.asarray(points, np.result_type(state.coords, float))
            subset = np.isfinite(points).all(axis=1)
            if not subset.any():
                continue
            new = State(points[subset], *model.compute_log_prob_fn(points[subset]))
            with np.errstate(invalid="ignore"):  # between infinities the ratio is NaN, and rejects
                log_ratio = new.log_prob - state.log_prob[subset]
                log_ratio += np.broadcast_to(corrections, subset.shape)[subset]
            accepted[subset] = log_ratio > -model.random.standard_exponential(len(log_ratio))
            state = self.update(state, new, accepted, subset)
        return state, accepted

    def update(
        self, old_state: State, new_state: State, accepted: Bools, subset: Bools | None = None
    ) -> State:
        """Copy accepted candidates into `old_state`. `new_state` has a row for each of `subset`."""
        offered = np.arange(len(accepted)) if subset is None else np.flatnonzero(subset)
        rows = np.flatnonzero(accepted[offered])
        if not len(rows):
            return old_state
        blobs.check_presence(new_state.blobs is not None, old_state.blobs is not None)
        walkers = offered[rows]
        old_state.coords[walkers] = new_state.coords[rows]
        old_state.log_prob[walkers] = new_state.log_prob[rows]
        if new_state.blobs is not None:
            old_state.blobs = blobs.widened(old_state.blobs, new_state.blobs[rows])
            old_state.blobs[walkers] = new_state.blobs[rows]
        return old_state

    def tune(self, state: State, accepted: Bools) -> None:
        """Called after each step of a run with `tune=True`."""

    def _proposals(self, nwalkers: int, ndim: int) -> list[Propose]:
        raise NotImplementedError(
            f"{type(self).__name__} needs a propose method, or MHMove or RedBlueMove as its base"
        )

    def _kernel(self, nwalkers: int, ndim: int) -> Step | None:
        """A compiled step that does what the proposals do, if there is one."""
        return None
