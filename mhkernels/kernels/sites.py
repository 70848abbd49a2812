"""Proposals for one site, which is a coordinate that is updated by itself."""

from typing import Any

import numpy as np

from mhkernels.kernels.accept import copy_coordinates, select
from mhkernels.kernels.state import BACTRIAN_SWEEP, FREE, INTEGER, PERIODIC, Points, Space, Walkers
from mhkernels.kernels.streams import below, normal, uniform
from mhkernels.kernels.transform import constrain
from mhkernels.support.arrays import Words
from mhkernels.support.jit import inline, subroutine

# Two humps waste no proposals on tiny steps (Yang and Rodriguez 2013).
HUMP = 0.95
HUMP_SD = (1 - HUMP**2) ** 0.5
INTEGER_JUMP_RATE = 0.2


@subroutine
def _integer_step(stream: Words, step: float, value: float, low: float, high: float) -> float:
    """A symmetric whole step. A finite range is a ring, with some jumps to anywhere on it."""
    length, count = np.floor(min(abs(step), 2.0**50)), high - low + 1.0
    if count > 2.0**50:
        return float(np.copysign(1.0 + length, step))
    if length >= 4.0 * count or count < 2.0 or uniform(stream) < INTEGER_JUMP_RATE:
        return low + below(stream, int(count)) - value
    return float(
        low + (value - low + np.copysign(1.0 + length % (count - 1.0), step)) % count - value
    )


@inline
def propose_site(
    space: Space, move: Any, m: int, walkers: Walkers, candidates: Points, w: int, j: int, i: int
) -> float:
    """Change coordinate i, the move's j-th, in row w. Return the change in the log Jacobian."""
    current = walkers.points
    stream, scale = walkers.streams[w, 1 + m], walkers.scale[w, move.row + j]
    step = normal(stream)
    if move.kind == BACTRIAN_SWEEP:
        step = HUMP_SD * step + select(uniform(stream) < 0.5, HUMP, -HUMP)
    kind = space.kind[i]
    if kind == INTEGER:
        value = current.natural[w, i]
        step = _integer_step(stream, scale * step, value, space.low[i], space.high[i])
    else:
        step *= min(scale, space.period[i]) if kind == PERIODIC else scale
    return place_site(space, current, candidates, w, i, current.position[w, i] + step)


@inline
def place_site(
    space: Space, current: Points, candidates: Points, w: int, i: int, u: float
) -> float:
    """Put coordinate i at position u. Return the change in the log Jacobian."""
    if space.kind[i] == FREE:  # the usual case, spared the loops below
        candidates.position[w, i] = candidates.natural[w, i] = u
        return 0.0 if abs(u) < np.inf else -np.inf
    candidates.position[w, i] = u
    start, stop = space.start[i], space.stop[i]
    change = constrain(space, candidates, w, start, stop)
    for other in range(start, stop):
        change -= current.jacobian[w, other]
    return change


@inline
def resolve_site(
    space: Space, current: Points, candidates: Points, w: int, i: int, accepted: bool
) -> None:
    """Keep or undo the change to site i, so that row w of the candidates is current again."""
    if space.kind[i] == FREE:
        u = select(accepted, candidates.position[w, i], current.position[w, i])
        current.position[w, i] = current.natural[w, i] = u
        candidates.position[w, i] = candidates.natural[w, i] = u
    elif accepted:
        copy_coordinates(candidates, w, current, w, space.start[i], space.stop[i])
    else:
        copy_coordinates(current, w, candidates, w, space.start[i], space.stop[i])
