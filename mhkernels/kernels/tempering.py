"""Swaps between neighbouring rungs of each chain's ladder of temperatures."""

from typing import Any

from mhkernels.kernels.accept import accepts, copy_point, log_target_ratio, record
from mhkernels.kernels.state import Points, Walkers
from mhkernels.support.arrays import Floats
from mhkernels.support.jit import subroutine


@subroutine
def swap(move: Any, beta: Floats, rungs: int, walkers: Walkers, spare: Points) -> None:
    """Try to swap even pairs of rungs, then odd ones.

    In that order, states cross the ladder in linear time (Syed et al. 2022).
    """
    points = walkers.points
    for parity in range(2):
        for w in range(len(walkers.scale)):
            rung = w % rungs
            if rung % 2 != parity or rung + 1 == rungs:
                continue
            log_ratio = (beta[w] - beta[w + 1]) * log_target_ratio(points, w + 1, points, w)
            accepted = accepts(log_ratio, walkers.streams[w, 0])
            record(walkers, move, w, move.row, accepted, 0.0)
            if accepted:
                copy_point(points, w, spare, 0)
                copy_point(points, w + 1, points, w)
                copy_point(spare, 0, points, w + 1)
