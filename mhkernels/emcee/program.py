"""From emcee's weighted moves to one packed program, with its Python proposals."""

import ctypes
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from mhkernels.calling.abi import CALLBACK
from mhkernels.emcee.moves.move import Move, Propose
from mhkernels.engine.program import Program, Step, pack
from mhkernels.kernels.state import SWAP, USER
from mhkernels.support import checks
from mhkernels.support.arrays import Floats, Ints, Words
from mhkernels.target.evaluator import Evaluator, view


def weighted_moves(moves: Any) -> tuple[list[Move], Floats]:
    """From one move, a list of moves, or a list of (move, weight)."""
    items = list(moves) if hasattr(moves, "__iter__") else [moves]
    pairs = [item if isinstance(item, tuple | list) else (item, 1.0) for item in items]
    for move, *_ in pairs:
        if not isinstance(move, Move):
            kind = f"{type(move).__module__}.{type(move).__name__}"
            raise TypeError(f"moves must come from mhkernels.emcee.moves, but one is a {kind}")
    weights = checks.floats("the weights of moves", [weight for _, weight in pairs])
    if not (np.all(weights >= 0) and 0 < weights.sum() < np.inf):
        raise ValueError(f"moves needs weights that are at least 0, and not all 0; got {weights}")
    return [move for move, _ in pairs], weights / weights.sum()


@dataclass(frozen=True)
class Staged(Program):
    """A program whose iterations pick one move, and take all its stages: see `stage_rows`."""

    stage_rows: Ints = field(kw_only=True)

    def schedule(self, seed: int, first: int, count: int) -> Ints:
        return self.stage_rows[super().schedule(seed, first, count)[:, 0]]


def staged(
    moves: list[Move], weights: Floats, nwalkers: int, labels: list[str]
) -> tuple[Staged, list[Propose]]:
    on, proposals = np.arange(len(labels)), list[Propose]()
    turn, rows = list[tuple[Step, float]](), list[range]()
    for move, weight in zip(moves, weights, strict=True):
        stages = move.stages(nwalkers, len(labels)) if weight else []
        rows += [range(len(turn), len(turn) + len(stages))] * len(stages)
        for k, stage in enumerate(stages):
            if not isinstance(stage, Step):
                proposals.append(stage)
                stage = Step(USER, "Python", on, setting=len(proposals) - 1)
            turn.append((stage, 0.0 if k else weight))
    longest, idle = max(map(len, rows)), len(turn)
    if any(len(row) < longest for row in rows):
        turn.append((Step(SWAP, "idle", on), 0.0))  # with no ladder, a swap does nothing
    stage_rows = np.array([[*row, *[idle] * (longest - len(row))] for row in rows])
    program = pack([turn], labels, len(labels))
    parts = {part.name: getattr(program, part.name) for part in fields(program)}
    return Staged(**parts, stage_rows=stage_rows), proposals


class EnsembleProposer:
    """Gives a Python proposal all walkers at once, and a `RandomState` seeded from the streams."""

    compiled = None

    def __init__(self, propose: Propose, evaluator: Evaluator) -> None:
        self.propose, self.evaluator = propose, evaluator
        self._callback = CALLBACK(self._fill)

    def lend(self, thread: int, streams: Words) -> tuple[int, int]:
        self._words = streams[0]
        return ctypes.cast(self._callback, ctypes.c_void_p).value or 0, 0

    def take_back(self, thread: int, streams: Words) -> None:
        """Do nothing, since the stream is advanced in place."""

    def _fill(self, _context: int, inputs: int, count: int, outputs: int) -> int:
        try:
            ndim = len(self.evaluator.layout.labels)
            coords, rows = view(inputs, count, ndim), view(outputs, count, ndim + 1)
            self._words[3] += 1
            if np.isnan(coords[0, 0]):  # the streams are being wound on
                rows[:] = np.nan
                return count
            random = np.random.RandomState(np.random.SFC64(self._words[:4].tolist()))
            rows[:, 1:], rows[:, 0] = self.propose(coords.copy(), random)
        except BaseException as error:
            self.evaluator.watch.stop(error)
            return 0
        return count
