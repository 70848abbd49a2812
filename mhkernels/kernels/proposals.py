"""Joint proposals. Each changes its move's coordinates in a row that starts as a copy of the
current position, and returns log q(current | candidate) - log q(candidate | current).
"""

from typing import Any

import numpy as np

from mhkernels.kernels.fitted import PRODUCT, SPARE
from mhkernels.kernels.state import ARCHIVE, SNOOKER, STRETCH, Plan
from mhkernels.kernels.streams import below, fill_normal, normal, uniform
from mhkernels.kernels.transform import shortest
from mhkernels.kernels.triangular import lower_times
from mhkernels.support.arrays import Floats, Ints, Words
from mhkernels.support.jit import inline

MODE_JUMP_RATE = 0.1
ARCHIVE_NOISE = 0.01  # in steps: keeps a chain off the lattice of the archive's differences


@inline
def walk(
    plan: Plan, move: Any, stream: Words, scale: float, position: Floats, k: int, vectors: Floats
) -> float:
    """The Gaussian random walk."""
    fill_normal(stream, vectors[SPARE], move.size)
    if move.component < 0:
        for i in range(move.size):
            position[k, plan.coordinates[move.first + i]] += scale * (
                plan.steps[move.first + i] * vectors[SPARE, i]
            )
    else:
        lower_times(
            plan.mixtures.factor[move.component], vectors[SPARE], move.size, vectors[PRODUCT]
        )
        for i in range(move.size):
            position[k, plan.coordinates[move.first + i]] += scale * vectors[PRODUCT, i]
    return 0.0


@inline
def _dilate(on: Ints, period: Floats, centre: Floats, factor: float, x: Floats) -> float:
    """Scale x about `centre`; return the log correction, -inf if an angle passes the far side."""
    correction = (len(on) - 1) * np.log(abs(factor))
    for i in on:
        offset = factor * shortest(x[i] - centre[i], period[i])
        if period[i] and not 2.0 * abs(offset) < period[i]:
            correction = -np.inf
        x[i] = centre[i] + offset
    return float(correction)


@inline
def from_others(
    move: Any,
    on: Ints,
    steps: Floats,
    period: Floats,
    stream: Words,
    scale: float,
    others: Floats,
    x: Floats,
) -> float:
    """A proposal built from the rows of `others`: the archive, or the resting half-ensemble."""
    count = len(others)
    a = below(stream, count)
    if move.kind == STRETCH:
        # Goodman and Weare (2010).
        z = ((move.setting - 1.0) * uniform(stream) + 1.0) ** 2 / move.setting
        return _dilate(on, period, others[a], z, x)
    offset = below(stream, count - 1)
    b = (a + 1 + offset) % count
    if move.kind == SNOOKER:
        # ter Braak and Vrugt (2008): along the line to a, by the projection of b - c on it.
        third = below(stream, count - 2)
        c = (a + 1 + third + (third >= offset)) % count
        length, projection = 0.0, 0.0
        for i in on:
            radial = shortest(x[i] - others[a, i], period[i])
            length += radial * radial
            projection += radial * shortest(others[b, i] - others[c, i], period[i])
        return _dilate(on, period, others[a], 1.0 + scale * projection / length, x)
    # Differential evolution (ter Braak 2006). A whole difference jumps between modes.
    if move.kind == ARCHIVE and uniform(stream) < MODE_JUMP_RATE:
        scale = 1.0
    scale *= 1.0 + move.setting * normal(stream)
    for j, i in enumerate(on):
        x[i] += scale * shortest(others[a, i] - others[b, i], period[i])
        if move.kind == ARCHIVE:
            x[i] += scale * ARCHIVE_NOISE * steps[j] * normal(stream)
    return 0.0
