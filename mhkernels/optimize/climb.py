"""Climbing from many points at once, with no gradient and no sense of scale given.

Each climber carries a frame: a matrix whose columns are, in the end, one standard deviation long
and uncorrelated. Finite differences are taken along those columns, so steps are always a fixed
share of the local width. The frame learns from measured curvature and from BFGS updates in product
form (Coope 1987), or from whole Hessians.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mhkernels.support.arrays import Bools, Floats, Ints

Objective = Callable[[Floats], Floats]

PROBE = 0.15  # in standard deviations: wide enough to average over kinks and rounding
NOISE = 1e3 * np.finfo(float).eps  # relative, in the objective
STRIDES = np.array([0.1, 0.35, 1.0, 3.0])
FLAT_ENOUGH = 0.02  # the squared gradient, in the frame, at which a climb ends
PATIENCE = 4


@dataclass
class Ends:
    """Where each climber stopped."""

    position: Floats  # (n, d)
    value: Floats
    frame: Floats  # (n, m, m)
    regular: Bools  # at a peak with a finite, negative definite Hessian
    merged: Bools  # stopped on arrival at a peak already known


@dataclass
class _Slopes:
    gradient: Floats  # (n, m), along the frame
    change: Floats  # (n, m, m): the new frame is the old one times this
    settled: Bools  # the frame already had the right widths
    moving: Bools  # the frame is still changing fast
    growing: Bools
    walled: Bools


def climb(
    objective: Objective,
    on: Ints,
    position: Floats,
    value: Floats,
    frame: Floats,
    widest: Floats,
    hessians: bool,
    arrived: Callable[[Floats, Floats, int], Bools] | None = None,
    avoid_spikes: bool = True,
) -> Ends:
    """Maximise over the coordinates `on`. No frame grows beyond `widest`.

    A density may rise without end into an ever narrower spike, as in a funnel. With `avoid_spikes`
    such a climb goes back to the point with the most mass around it.
    """
    n, m = len(position), len(on)
    ends = Ends(position.copy(), value.copy(), frame.copy(), *np.zeros((2, n), bool))
    fullest = Ends(position.copy(), value.copy(), frame.copy(), *np.zeros((2, n), bool))
    most_mass, mass = np.full((2, n), -np.inf)
    stride, stalls = np.ones(n), np.zeros(n, int)
    last_step, last_gradient = np.zeros((2, n, m))
    a = np.arange(n)
    # Whole Hessians in many dimensions are dear, and need few steps if they work at all.
    for iteration in range(max(15, min(120, 1200 // m)) if hessians else 100 + 5 * m):
        x, f, basis = ends.position[a], ends.value[a], ends.frame[a]
        slopes = _measure(objective, on, x, f, basis, widest, hessians)
        change = slopes.change
        if not hessians:
            change = _with_bfgs(change, last_step[a], last_gradient[a] - slopes.gradient)
        basis = ends.frame[a] = basis @ change
        gradient = np.einsum("nij,ni->nj", change, slopes.gradient)
        steepness = np.einsum("nj,nj->n", gradient, gradient)

        if avoid_spikes:
            volume = np.linalg.slogdet(basis)[1] - 0.5 * np.log1p(gradient**2).sum(axis=1)
            mass[a] = np.where(slopes.moving, mass[a], f + volume)
            record = a[mass[a] > most_mass[a]]
            most_mass[record] = mass[record]
            _copy(ends, fullest, record)

        strides = np.column_stack([stride[a, None] * STRIDES, np.where(stride[a] == 1, 10.0, 1.0)])
        trials = np.repeat(x[:, None], strides.shape[1], axis=1)
        trials[:, :, on] += strides[:, :, None] * np.einsum("nij,nj->ni", basis, gradient)[:, None]
        heights = objective(trials.reshape(-1, x.shape[1])).reshape(strides.shape)
        best = (np.arange(len(a)), heights.argmax(axis=1))
        gain = heights[best] - f
        rose = gain > 0
        ends.position[a[rose]], ends.value[a[rose]] = trials[best][rose], heights[best][rose]
        taken = np.where(rose, strides[best], 0.0)
        last_step[a], last_gradient[a] = taken[:, None] * gradient, gradient
        stride[a] = np.where(rose, np.where(abs(taken - 1.5) < 1.6, 1, taken), 0.02 * stride[a])
        stride[a] = np.where(rose & (taken < 0.2), taken, stride[a])

        idle = (gain < 0.01 + NOISE * abs(f)) & ~slopes.growing & (stride[a] * steepness < 1)
        stalls[a] = np.where(gain > 0.1, 0, stalls[a] + idle)
        at_top = slopes.settled & (steepness < FLAT_ENOUGH)
        ends.regular[a] = slopes.settled & ~slopes.walled & (steepness < 1)
        if arrived is not None:
            ends.merged[a] = arrived(ends.position[a], ends.value[a], iteration)
        spike = mass[a] < most_mass[a] - (6 + m / 4)
        a = a[~(at_top | spike | ends.merged[a] | (stalls[a] >= PATIENCE))]
        if not len(a):
            break
    spikes = np.flatnonzero(~ends.regular & ~ends.merged & (mass < most_mass - 3))
    _copy(fullest, ends, spikes)
    return ends


def _copy(source: Ends, destination: Ends, rows: Ints) -> None:
    destination.position[rows], destination.value[rows] = source.position[rows], source.value[rows]
    destination.frame[rows] = source.frame[rows]


def _measure(
    objective: Objective, on: Ints, x: Floats, f: Floats, basis: Floats, widest: Floats, full: bool
) -> _Slopes:
    n, m = len(x), len(on)
    h = np.maximum(PROBE, np.sqrt(NOISE * abs(f)))[:, None]
    steps = basis.swapaxes(1, 2) * h[:, :, None]
    rows, columns = np.tril_indices(m, -1) if full else np.empty((2, 0), int)
    offsets = np.concatenate([steps, -steps, steps[:, rows] + steps[:, columns]], axis=1)
    probes = np.repeat(x[:, None], offsets.shape[1], axis=1)
    probes[:, :, on] += offsets
    rises = objective(probes.reshape(-1, x.shape[1])).reshape(n, -1) - f[:, None]
    up, down = rises[:, :m], rises[:, m : 2 * m]

    gradient, curvature = (up - down) / (2 * h), -(up + down) / h**2
    wall = ~np.isfinite(curvature)
    if wall.any():
        # Only the open side counts, and only if it rises. Its slope sets the width.
        side = np.maximum(up, down) / h
        sloping = np.where(side > 0, np.where(up > down, side, -side), 0.0)
        gradient = np.where(wall, sloping, gradient)
        curvature = np.where(wall, np.clip(side**2, 1.0, 100.0), curvature)
    stretch = np.clip(abs(curvature) ** -0.5, 1e-4, np.where(up == down, 100.0, 10.0))
    # Differences over many standard deviations say little about the slope.
    gradient[abs(curvature) * h**2 > np.maximum(1e3, abs(f[:, None]))] = 0.0
    room = (widest[:, None] / abs(basis)).min(axis=1)
    stretch = np.minimum(stretch, room)
    change = stretch[:, :, None] * np.eye(m)
    widths, peaked = stretch, curvature > 0
    if full and m > 1:
        mixed = (up[:, rows] + up[:, columns] - rises[:, 2 * m :]) / h**2
        sound = ~wall & (stretch > 0.03)
        mixed[~(np.isfinite(mixed) & sound[:, rows] & sound[:, columns])] = 0.0
        hessian = np.where(peaked, 1.0, -1.0)[:, :, None] * np.eye(m)
        scaled = np.clip(mixed * stretch[:, rows] * stretch[:, columns], -10.0, 10.0)
        hessian[:, rows, columns] = scaled
        values, vectors = np.linalg.eigh(hessian)
        turned = np.minimum(abs(values) ** -0.5, 10.0)
        change = change @ (vectors * turned[:, None]) @ vectors.swapaxes(1, 2)
        widths, peaked = np.hstack([stretch, turned]), values > 0
    misfit = abs(np.log(widths)).max(axis=1)
    settled = (misfit < 0.7) & peaked.all(axis=1)
    return _Slopes(
        gradient, change, settled, misfit > 2.0, widths.max(axis=1) > 7, wall.any(axis=1)
    )


def _with_bfgs(rescaling: Floats, step: Floats, drop: Floats) -> Floats:
    """After a diagonal rescaling, the update that explains the gradient's `drop` over `step`."""
    stretch = np.diagonal(rescaling, axis1=1, axis2=2)
    step, drop = step / stretch, drop * stretch
    bend, length = np.einsum("ni,ni->n", step, drop), np.einsum("ni,ni->n", step, step)
    usable = bend > 1e-3 * np.sqrt(length * np.einsum("ni,ni->n", drop, drop))
    usable &= (bend > 1e-4 * length) & np.isfinite(bend * length)
    right = step / np.sqrt(bend * length)[:, None] - drop / bend[:, None]
    update = np.where(usable[:, None, None], step[:, :, None] * right[:, None], 0.0)
    return np.asarray(rescaling + stretch[:, :, None] * update)
