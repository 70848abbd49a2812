"""Runs an ensemble by calling its moves' `propose`, for what the kernels cannot do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mhkernels.emcee.arguments import is_extended
from mhkernels.emcee.function import Caller
from mhkernels.emcee.model import Model
from mhkernels.emcee.moves.move import Move
from mhkernels.emcee.state import State, Steps, digest, seed_and_count
from mhkernels.emcee.subclasses import overrides
from mhkernels.support.arrays import Floats


def why_python(moves: list[Move], state: State, tune: bool) -> str | None:
    """What keeps these moves and walkers from the kernels, if anything does."""
    if is_extended(state.coords.dtype):
        return "the walkers are longdouble, and compiled code works in float64"
    for move in moves:
        for method in ("propose", "update", "tune") if tune else ("propose", "update"):
            if overrides(move, Move, method):
                return f"{type(move).__name__} has its own {method} method"
    return None


class PythonRunner:
    """Serves one call of the sampler, as a `Runner` does. Each step has a generator of its own."""

    def __init__(
        self,
        moves: list[Move],
        weights: Floats,
        caller: Caller,
        compute_log_prob: Callable[..., Any],
        tune: bool,
    ) -> None:
        self.moves, self.weights, self.tune = moves, weights, tune
        mapper = map if caller.pool is None else caller.pool.map
        self.model = Model(caller.function, compute_log_prob, mapper, None)

    def advance(self, state: State, most: int, horizon: float) -> Steps:
        """The one step after `state`, which is left as it is."""
        seed, count = seed_and_count(state.random_state)
        random = np.random.RandomState(np.random.SFC64([digest(seed), count]))
        move = self.moves[random.choice(len(self.moves), p=self.weights)]
        blobs = None if state.blobs is None else state.blobs.copy()
        state = State(state.coords.copy(), state.log_prob.copy(), blobs, state.random_state)
        state, accepted = move.propose(self.model._replace(random=random), state)
        if self.tune:
            move.tune(state, accepted)
        coords, log_prob = np.asarray(state.coords)[None], np.asarray(state.log_prob)[None]
        blobs = None if state.blobs is None else np.asarray(state.blobs)[None]
        counts = range(count + 1, count + 2)
        return Steps(coords, log_prob, blobs, np.asarray(accepted)[None], seed, counts)

    def raise_any_error(self) -> None:
        """Do nothing, since this runner holds no error back."""
