"""The fitted proposal: a Student-t mixture over a warped copy of the position.

The first few coordinates, the drivers, set the scales of the others, as in a funnel. With
v = position - centre, the warp to the latent vector y is

    scale[i] = exp(slope[i] . v + kink[i] . |v|)
    e[i] = (v[i] - shift[i] - linear[i] . v - square[i] . v**2) / scale[i] - offset[i]
    e[i] = y[i] * (1 + bend[i] * |y[i]|)

where each product runs over earlier coordinates only, so the map inverts in one pass. A bend, one
for each sign, turns a Gaussian tail of y into an exponential one.

The warp leaves angles alone. Each component sees an angle by the shorter way round from its own
mean, and a draw that goes further than that is void: it is rejected unevaluated. So every component
covers the whole circle, and has its seam where it has the least mass.
"""

from typing import Any

import numpy as np

from mhkernels.kernels.elementary import exp, log
from mhkernels.kernels.state import Mixtures, Warps
from mhkernels.kernels.streams import fill_normal, gamma, uniform
from mhkernels.kernels.transform import shortest
from mhkernels.kernels.triangular import lower_times
from mhkernels.support.arrays import Floats, Ints, Words
from mhkernels.support.jit import inline, reduction

# Rows of the scratch vectors.
LATENT, SPARE, PRODUCT, SHARE, RADIUS = range(5)


@reduction
def dot(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += left[j] * right[j]
    return total


@inline
def apply_warp(
    warps: Warps, move: Any, on: Ints, position: Floats, k: int, vectors: Floats, inward: bool
) -> float:
    """Map row k to the latent vector, or back; return log |d latent / d position|."""
    if move.drivers == 0:
        for i in range(move.size):
            if inward:
                vectors[LATENT, i] = position[k, on[move.first + i]]
            else:
                position[k, on[move.first + i]] = vectors[LATENT, i]
        return 0.0
    m, total, bends = move.warp, 0.0, 1.0
    for i in range(move.size):
        mean = warps.shift[m, i] + dot(warps.linear[m, i], vectors[SPARE], i)
        log_scale = 0.0
        for j in range(min(i, move.drivers)):
            mean += warps.square[m, i, j] * vectors[SPARE, j] * vectors[SPARE, j]
            log_scale += warps.slope[m, i, j] * vectors[SPARE, j]
            log_scale += warps.kink[m, i, j] * abs(vectors[SPARE, j])
        scale = exp(log_scale) if log_scale != 0.0 else 1.0
        if inward:
            vectors[SPARE, i] = position[k, on[move.first + i]] - warps.centre[m, i]
            e = (vectors[SPARE, i] - mean) / scale - warps.offset[m, i]
            steepness = np.sqrt(1.0 + 4.0 * warps.bend[m, i, int(e > 0.0)] * abs(e))
            vectors[LATENT, i] = 2.0 * e / (1.0 + steepness)
        else:
            y = vectors[LATENT, i]
            bent = warps.bend[m, i, int(y > 0.0)] * abs(y)
            steepness = 1.0 + 2.0 * bent
            vectors[SPARE, i] = mean + (y * (1.0 + bent) + warps.offset[m, i]) * scale
            position[k, on[move.first + i]] = warps.centre[m, i] + vectors[SPARE, i]
        total -= log_scale
        bends *= steepness
    return total - log(bends)


@inline
def mixture_log_density(mixtures: Mixtures, move: Any, vectors: Floats) -> float:
    """The log density at the latent vector; leaves shares and squared radii in `vectors`."""
    largest = -np.inf
    for c in range(move.components):
        m = move.component + c
        for i in range(move.size):
            vectors[SPARE, i] = vectors[LATENT, i] - mixtures.mean[m, i]
        for i in range(move.size if move.angles else 0):
            vectors[SPARE, i] = shortest(vectors[SPARE, i], mixtures.period[m, i])
        lower_times(mixtures.inverse[m], vectors[SPARE], move.size, vectors[PRODUCT])
        radius = dot(vectors[PRODUCT], vectors[PRODUCT], move.size)
        dof = mixtures.dof[m]
        term = mixtures.constant[m] - 0.5 * (dof + move.size) * log(1.0 + radius / dof)
        vectors[RADIUS, c], vectors[SHARE, c] = radius, term
        largest = max(largest, term)
    total = 0.0
    for c in range(move.components):
        vectors[SHARE, c] = exp(vectors[SHARE, c] - largest)
        total += vectors[SHARE, c]
    return largest + log(total)


@inline
def draw_latent(mixtures: Mixtures, move: Any, stream: Words, vectors: Floats, step: float) -> bool:
    """Replace the latent vector: afresh if `step` is 0, else by a Crank-Nicolson step.

    That step draws a component and a Gaussian scale from their posterior at the current vector,
    which `mixture_log_density` has just seen, and so is reversible with respect to the mixture
    (Grumitt, Karamanis and Seljak 2024). Its correlation is sqrt(1 - step**2).
    Returns False for a draw that is void.
    """
    total = 0.0
    for c in range(move.components):
        if step == 0.0:
            vectors[SHARE, c] = mixtures.weight[move.component + c]
        total += vectors[SHARE, c]
    left, c = uniform(stream) * total - vectors[SHARE, 0], 0
    while left >= 0.0 and c + 1 < move.components:
        c += 1
        left -= vectors[SHARE, c]
    m = move.component + c
    dof = mixtures.dof[m]
    shape, rate, spread, keep = dof, dof, 1.0, 0.0
    if step != 0.0:
        shape, rate = dof + move.size, dof + vectors[RADIUS, c]
        spread, keep = step, np.sqrt(1.0 - step * step)
    spread *= np.sqrt(0.5 * rate / gamma(stream, 0.5 * shape))
    fill_normal(stream, vectors[SPARE], move.size)
    lower_times(mixtures.factor[m], vectors[SPARE], move.size, vectors[PRODUCT])
    valid = True
    for i in range(move.size):
        offset, period = spread * vectors[PRODUCT, i], mixtures.period[m, i]
        if step != 0.0:
            offset += keep * shortest(vectors[LATENT, i] - mixtures.mean[m, i], period)
        if period and not 2.0 * abs(offset) < period:
            valid = False
        vectors[LATENT, i] = mixtures.mean[m, i] + offset
    return valid
