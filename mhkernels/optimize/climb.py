"""Maximising by Newton's method, with no sense of scale given.

Each iteration takes derivatives (derivatives.py), then a step (newton.py). This file decides how
far to go: `climb` takes many starts to within a fraction of a standard deviation of their peaks,
and `polish` takes one on to full precision and tests that the peak is smooth.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mhkernels.optimize import derivatives, newton
from mhkernels.optimize.derivatives import NOISE, ROUNDING, Differentiator, Objective, rounding
from mhkernels.optimize.newton import Iterate
from mhkernels.support.arrays import Bools, Floats, Ints

PATIENCE = 4  # iterations without progress
# Shares of Newton's step that a line search tries.
CLIMB_STRIDES = np.array([0.1, 0.35, 1.0, 3.0])
POLISH_STRIDES = 2.0 ** np.array([0, 1, 2, 4, 6, -1, -2, -3, -4, -6, -8, -11, -14, -18, -22])
FLAT_ENOUGH = 0.02  # the squared gradient, along the frame, at which a climb ends
# The logs of the factors by which a frame's widths may prove wrong.
SETTLED, FAR_OFF = 0.7, 2.0
RETREAT = 3.0  # the loss of log mass for which a climb that found no peak goes back
RESOLVED = 0.01  # the largest error in a curvature of 1 that still gives a standard error
MOST_STRETCH = 100.0  # of the frame, in one iteration of polishing
MOST_POLISHING = 300  # iterations

# From the positions and values of some climbs, and the iteration, to which of them can stop.
Arrived = Callable[[Floats, Floats, int], Bools]


def climb(
    objective: Objective,
    starts: Sequence[Iterate],
    widest: Floats,
    differentiate: Differentiator = derivatives.coarse_differences,
    arrived: Arrived | None = None,
    avoid_spikes: bool = True,
) -> list[Iterate]:
    """Climb from all starts in lockstep, and return the ends, highest first.

    No frame grows beyond `widest` in any coordinate. Without mixed derivatives, BFGS learns the
    correlations. A climb is dropped once `arrived(positions, values, iteration)` is true of it.
    A density may rise without end into an ever narrower spike, as in a funnel: with `avoid_spikes`
    such a climb goes back to the point with the most mass around it.
    """
    position, value = np.array([s.position for s in starts]), np.array([s.value for s in starts])
    frame = np.array([s.frame for s in starts])
    n, _, m = frame.shape
    log_volume = np.zeros(n)  # of each frame, relative to its first
    regular, dropped = np.zeros((2, n), bool)
    stride, stalls, spikes = np.ones(n), np.zeros(n, int), SpikeGuard(starts)
    last_step, last_gradient = np.zeros((2, n, m))
    a = np.arange(n)  # the climbs that are still going
    for iteration in itertools.count():
        x, f = position[a], value[a]
        slopes = differentiate(objective, x, f, frame[a])
        change, widths, peaked = newton.damped_rescaling(slopes, newton.room(frame[a], widest))
        if not slopes.mixed:
            change = newton.with_bfgs(change, last_step[a], last_gradient[a] - slopes.gradient)
        frame[a], gradient, step = newton.full_step(frame[a], change, slopes.gradient)
        steepness, misfit = np.einsum("nj,nj->n", gradient, gradient), abs(np.log(widths)).max(1)
        if avoid_spikes:
            log_volume[a] += np.linalg.slogdet(change)[1]
            volume = np.where(misfit > FAR_OFF, np.nan, log_volume[a])
            spikes.weigh(a, x, f, frame[a], gradient, volume)

        extra = np.where(stride[a] == 1, 10.0, 1.0)
        strides = np.column_stack([stride[a, None] * CLIMB_STRIDES, extra])
        best, trial, height = newton.line_search(objective, x, strides[:, :, None] * step[:, None])
        rose, gain = height > f, height - f
        position[a[rose]], value[a[rose]] = trial[rose], height[rose]
        taken = np.where(rose, strides[np.arange(len(a)), best], 0.0)
        last_step[a], last_gradient[a] = taken[:, None] * gradient, gradient
        # The next search centres on Newton's own step, unless that was far off or failed.
        usual = (taken >= 0.2) & (taken < 3.1)
        stride[a] = np.where(rose, np.where(usual, 1.0, taken), 0.02 * stride[a])

        growing = widths.max(axis=1) > 7
        idle = (gain < 0.01 + NOISE * abs(f)) & ~growing & (stride[a] * steepness < 1)
        stalls[a] = np.where(gain > 0.1, 0, stalls[a] + idle)
        settled = peaked & (misfit < SETTLED)
        regular[a] = settled & (slopes.error < np.inf) & (steepness < 1)
        if arrived is not None:
            dropped[a] = arrived(position[a], value[a], iteration)
        ended = (settled & (steepness < FLAT_ENOUGH)) | (stalls[a] >= PATIENCE)
        a = a[~(ended | dropped[a] | spikes.falling()[a])]
        # Whole Hessians in many dimensions are dear, and need few steps if they work at all.
        most = max(15, min(120, 1200 // m)) if slopes.mixed else 100 + 5 * m
        if not len(a) or iteration + 1 == most:
            break
    retreat = ~regular & spikes.lost(RETREAT)
    ends = [
        spikes.heaviest[k]
        if retreat[k]
        else Iterate(position[k], float(value[k]), frame[k], bool(regular[k]))
        for k in np.flatnonzero(~dropped)
    ]
    return sorted(ends, key=lambda end: -end.value)


class SpikeGuard:
    """Remembers each climb's point with the most mass around it, by Laplace's approximation."""

    def __init__(self, starts: Sequence[Iterate]) -> None:
        self.heaviest = list(starts)
        self._mass, self._most = np.full((2, len(starts)), -np.inf)

    def weigh(
        self, a: Ints, x: Floats, f: Floats, frame: Floats, gradient: Floats, log_volume: Floats
    ) -> None:
        """Take in the points of the climbs `a`. A volume of NaN could not be measured."""
        mass = f + (log_volume - np.log1p(gradient**2).sum(axis=1) / 2)
        self._mass[a] = np.where(np.isnan(mass), self._mass[a], mass)
        for k in np.flatnonzero(mass > self._most[a]):
            self._most[a[k]], self.heaviest[a[k]] = mass[k], Iterate(x[k], float(f[k]), frame[k])

    def lost(self, log_mass: float) -> Bools:
        """Which climbs have lost more than this since their heaviest point."""
        return np.asarray(self._mass < self._most - log_mass)

    def falling(self) -> Bools:
        """Which climbs have lost so much that they should stop."""
        return self.lost(6 + self.heaviest[0].frame.shape[1] / 4)


def polish(
    objective: Objective,
    point: Iterate,
    differentiate: Differentiator = derivatives.extrapolated_differences,
    most: int = MOST_POLISHING,
    most_flat: int = MOST_POLISHING,
) -> Iterate:
    """Climb on to full precision. The result is `regular` only at a true, smooth peak.

    It takes `most` iterations at most. A direction that shows no curvature in `most_flat` of them
    running is stretched no further, and the climb ends once the others are level.
    """
    if not point.frame.size:
        return replace(point, regular=True)
    idle, flat, last_distance = 0, 0, np.inf
    for _ in range(most):
        slopes = differentiate(objective, point.position, point.value, point.frame)
        values, vectors, widths = newton.principal_axes(slopes.curvature, MOST_STRETCH)
        unresolved = (abs(values) < 10 * slopes.error) & (slopes.error < RESOLVED)
        flat = flat + 1 if unresolved.any() else 0
        widths[unresolved & (flat >= most_flat)] = 1.0
        frame, gradient, step = newton.full_step(point.frame, vectors * widths, slopes.gradient)
        distance = float(np.linalg.norm(gradient))
        # Kantorovich's condition: the peak lies well within the range where the parabola holds.
        # A slope that only levels off, towards a bound or infinity, can never meet it.
        near = slopes.error < RESOLVED * values[0] and distance < 0.01 * slopes.step
        offsets = np.outer(POLISH_STRIDES[:1] if near else POLISH_STRIDES, step)
        if values[0] < -slopes.error:  # at a saddle, the gradient shows no way up
            offsets = np.vstack([offsets, np.outer(POLISH_STRIDES, frame[:, 0])])
        _, trial, height = newton.line_search(objective, point.position, offsets)
        rose = height > point.value + 10 * rounding(point.value)
        if near and height > -np.inf:
            done = distance < 1e-5 * slopes.step or distance > 0.5 * last_distance
            regular = done and values[0] > 0.25 and values[-1] < 4
            point = Iterate(trial, float(height), frame, regular)
        elif rose:
            point = Iterate(trial, float(height), frame)
        else:
            point = Iterate(point.position, point.value, frame)
        idle, last_distance = 0 if rose else idle + 1, distance
        # A frame that has shrunk to the spacing of the floats is in a spike.
        spacing = ROUNDING * abs(point.position) * frame.any(axis=1)
        sound = np.isfinite(frame).all() and np.all(abs(frame).max(axis=1) >= spacing)
        if (
            point.regular
            or (flat >= most_flat and distance < RESOLVED)
            or idle > PATIENCE
            or not sound
        ):
            break
    return point
