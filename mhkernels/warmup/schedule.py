"""Reading `moves`: which move changes which coordinates, and what is left to the default."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mhkernels.engine.program import Turn
from mhkernels.kernels.state import INTEGER, Space
from mhkernels.moves import (
    Componentwise,
    Hamiltonian,
    Move,
    Proposal,
    RandomWalk,
    Stretch,
    Tempering,
)
from mhkernels.support import checks
from mhkernels.support.arrays import Ints
from mhkernels.target.parameters.layout import Layout
from mhkernels.target.parameters.space import movable
from mhkernels.warmup.geometry import Geometry

REBUILT: dict[str, type[Move]] = {
    kind.__name__: kind for kind in Move.__subclasses__() if kind is not Proposal
}


class ScheduledMove(NamedTuple):
    move: Move
    on: Ints
    weight: float


@dataclass(frozen=True)
class Schedule:
    """The user's moves with their coordinates, and the coordinates that they leave."""

    given: list[list[ScheduledMove]]  # the user's turns
    rest: Ints  # the coordinates left to the default

    @property
    def entries(self) -> list[ScheduledMove]:
        return [entry for turn in self.given for entry in turn]

    @property
    def adaptive(self) -> bool:
        return len(self.rest) > 0 or any(entry.move.adaptive for entry in self.entries)

    @property
    def rungs(self) -> int:
        return next((int(m.rungs) for m, *_ in self.entries if isinstance(m, Tempering)), 1)

    @property
    def proposals(self) -> list[tuple[Proposal, Ints]]:
        return [(move, on) for move, on, _ in self.entries if isinstance(move, Proposal)]

    @property
    def hamiltonians(self) -> list[Ints]:
        """The coordinates of each Hamiltonian move."""
        return [on for move, on, _ in self.entries if isinstance(move, Hamiltonian)]

    @property
    def ensemble_size(self) -> int:
        """The fewest chains whose ensemble spans the coordinates that it moves, or 0."""
        return max((2 * len(on) for m, on, _ in self.entries if isinstance(m, Stretch)), default=0)

    def turns(self, geometry: Geometry) -> list[Turn]:
        """The user's moves as steps, with constants from the geometry as it now stands."""
        turns: list[Turn] = []
        users = 0
        for turn in self.given:
            steps = []
            for move, on, weight in turn:
                step = move.step(on, geometry)
                if isinstance(move, Proposal):
                    step, users = replace(step, setting=users), users + 1
                steps.append((step, weight))
            turns.append(steps)
        return turns

    def describe(self) -> list[list[list[Any]]]:
        """The moves as plain data, by which to tell whether a saved run used the same ones."""

        def constants(move: Move) -> dict[str, Any]:
            fields = {k: v for k, v in vars(move).items() if k != "on" and not callable(v)}
            return {
                k: None if v is None else np.asarray(v, float).tolist() for k, v in fields.items()
            }

        return [
            [[type(m).__name__, constants(m), on.tolist(), weight] for m, on, weight in turn]
            for turn in self.given
        ]


def read_moves(moves: Any, layout: Layout, space: Space) -> Schedule:
    """Check the argument `moves`, and resolve the parameters that each move names."""
    usable = movable(space)

    def entry(move: Any, weight: Any = 1.0) -> ScheduledMove:
        if not isinstance(move, Move):
            raise TypeError(
                "moves must be a move such as mh.RandomWalk(), a list of moves, or a list of "
                f"(move, weight); got {move!r:.80}"
            )
        on = np.array(list(dict.fromkeys(layout.select(move.on, "on"))), dtype=np.int64)
        if isinstance(move, Hamiltonian):
            if move.on is not None and (whole := on[space.kind[on] == INTEGER]).size:
                label = layout.labels[whole[0]]
                raise ValueError(f"Hamiltonian cannot move the integer {label}: drop it from on=")
            on = on[space.kind[on] != INTEGER]
        if not usable[on].any():
            raise ValueError(f"on={move.on!r} leaves {type(move).__name__} nothing to change")
        own = on if isinstance(move, Proposal) else on[usable[on]]
        return ScheduledMove(move, own, checks.positive("a move's weight", weight))

    items = [] if moves is None else list(moves) if isinstance(moves, Sequence) else [moves]
    if moves is not None and not items:
        raise ValueError("moves is empty: give a move, or None for the default")
    if items and all(isinstance(item, tuple | list) and len(item) == 2 for item in items):
        given = [[entry(*item) for item in items]]
    else:
        given = [[entry(item)] for item in items]
    left = usable.copy()
    ladders = 0
    for move, on, _ in (one for turn in given for one in turn):
        ladders += isinstance(move, Tempering)
        left[on] &= isinstance(move, Tempering)
    if ladders > 1:
        raise ValueError("moves may hold only one Tempering")
    if ladders:
        # A proposal fitted to the coldest rung would be of no use on the others.
        whole = space.kind == INTEGER
        local = [(RandomWalk(), left & ~whole), (Componentwise(), left & whole)]
        given = [[ScheduledMove(m, np.flatnonzero(on), 1.0)] for m, on in local if on.any()] + given
        left[:] = False
    return Schedule(given, np.flatnonzero(left))


def described(turns: list[list[list[Any]]], space: Space) -> Schedule | None:
    """The schedule that `Schedule.describe` wrote down, or None if it held code of the user's."""
    left, given = movable(space), list[list[ScheduledMove]]()
    for turn in turns:
        given.append([])
        for name, constants, columns, weight in turn:
            if name not in REBUILT:
                return None
            whole = {"rungs": int(constants["rungs"])} if "rungs" in constants else {}
            move = REBUILT[name](**constants | whole)
            given[-1].append(ScheduledMove(move, np.array(columns), weight))
            left[columns] = False
    return Schedule(given, np.flatnonzero(left))
