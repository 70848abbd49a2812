"""Whole runs. An iteration is a list of turns, and a turn a list of (move, weight) to pick from."""

import numpy as np

from reference.mixture import choose
from reference.moves import Move, Swap
from reference.transforms import Interval, Space
from reference.walker import Target, Walker


def moves_of(turns):
    return list(dict.fromkeys(move for turn in turns for move, _ in turn))


def iterate(target, walkers, turns, schedule):
    """One iteration. All walkers share the choices that the generator `schedule` makes."""
    moves = moves_of(turns)
    with np.errstate(all="ignore"):
        for turn in turns:
            weights = [sum(weight for own, weight in turn if own is move) for move in moves]
            moves[choose(schedule, weights)].apply(target, walkers)


def sample(
    log_density, start, moves, *, space=None, gradient=None, draws=1000, warmup=0, seed=None
):
    """Draws of shape (chains, draws, d), on the natural scale.

    `log_density` takes one flat vector, `start` is such a vector or has one for each chain, and
    `moves` is a move, a list of them (a cycle) or a list of (move, weight) (a mixture):

        space = Space.of_intervals([(None, None), (0, None)])
        sample(log_density, [0.0, 1.0], Walk(spread=0.5), space=space, draws=10_000, seed=1)
    """
    moves = [moves] if isinstance(moves, Move) else moves
    turns = [moves] if isinstance(moves[0], tuple) else [[(move, 1.0)] for move in moves]
    moves, starts = moves_of(turns), np.atleast_2d(np.asarray(start, dtype=float))
    d = starts.shape[1]
    ladder = next((move.ladder for move in moves if isinstance(move, Swap)), [1.0])
    target = Target(log_density, space or Space([Interval(size=d)]), gradient)
    schedule = np.random.Generator(np.random.SFC64(seed))
    walkers = [
        Walker(
            target.at_natural(x, np.full(d, 0.5)),
            schedule.spawn(1)[0],
            dict(zip(moves, schedule.spawn(len(moves)), strict=True)),
            {move: move.first_scales(d) for move in moves},
            beta,
        )
        for x in starts
        for beta in ladder
    ]
    kept = np.empty((len(starts), draws, d))
    for iteration in range(-warmup, draws):
        iterate(target, walkers, turns, schedule)
        if iteration >= 0:
            kept[:, iteration] = [walker.point.natural for walker in walkers[:: len(ladder)]]
    return kept
