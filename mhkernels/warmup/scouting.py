"""Scouting: exploring a funnel's neck and mouth, beyond where any draw has been.

A proposal that is slightly off centre there is never accepted there, so its own samples suggest
that the neck is empty, and each refit agrees. Pinning the funnel's scale (a driver of the warp) and
climbing in the other coordinates shows where they really lie, and how much mass is there. The
points drawn there are the scouts.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from mhkernels.optimize.climb import climb
from mhkernels.optimize.newton import Iterate, axis_frame
from mhkernels.optimize.search import WIDEST
from mhkernels.support.arrays import Floats, Ints
from mhkernels.support.logspace import softmax
from mhkernels.target.parameters.circular import unrolled
from mhkernels.warmup.counted import CountedTarget
from mhkernels.warmup.fitted.proposal import Fitted, Sample

FUNNEL = 0.4  # the variance of log widths, summed over coordinates, that a driver must explain
DEPTHS = np.array([0, 1, 2, 3, 4, 5.5, 7, 9, 12, 16, 22])  # in the sample's standard deviations
DEEP = 8.0  # how far the driver's log marginal density must fall before scouting ends
TAIL = 0.03  # of the mass on one side of the centre
PAIRS = 20  # of points drawn about each conditional mode


class Tail(NamedTuple):
    """One end of a funnel: of the mass beyond `centre`, the share TAIL lies beyond `depth`."""

    driver: int
    centre: float
    depth: float

    def share(self, positions: Floats) -> float:
        """That share among the positions, to compare with Laplace's approximation of it."""
        way = (positions[:, self.driver] - self.centre) / (self.depth - self.centre)
        return float(np.sum(way > 1) / np.maximum(np.sum(way > 0), 1))


def funnel_drivers(fitted: Fitted, sample: Sample) -> Ints:
    """The drivers of a fitted warp that widen or narrow other coordinates markedly."""
    drivers, slope = fitted.on[: fitted.warp.drivers], fitted.warp.slope
    if not len(drivers):
        return drivers[:0]
    values = sample.positions[:, drivers]
    variance = sample.weights @ (values - sample.weights @ values) ** 2
    total = slope.sum(axis=0)
    # Widths that all change the same way; heavy tails alone give slopes of either sign.
    strong = (total**2 / np.maximum(np.count_nonzero(slope, axis=0), 1)) * variance > FUNNEL
    return np.asarray(drivers[strong])


def scout(
    target: CountedTarget, on: Ints, sample: Sample, drivers: Ints
) -> tuple[Floats, list[Tail]]:
    """Points drawn all along each funnel from Laplace's approximation, and the funnels' tails."""
    heavy = sample.heaviest()
    positions = unrolled(heavy.positions, target.space.period, heavy.weights)
    mean = heavy.weights @ positions
    sd = np.sqrt(heavy.weights @ (positions - mean) ** 2)
    free, scouts, found = np.setdiff1d(on, drivers), [np.empty((0, len(mean)))], []
    widest = np.full(len(mean), WIDEST)
    for driver, sign in product(drivers, (-1, 1)):
        position, frame = mean.copy(), axis_frame(len(mean), free, np.diag(0.3 * sd[free]))
        depths, masses = [], []
        for depth in DEPTHS if len(free) else ():
            position[driver] = mean[driver] + sign * depth * sd[driver]
            if (value := target.log_target(position[None])[0]) == -np.inf:
                break
            (end,) = climb(target.log_target, [Iterate(position, value, frame)], widest)
            if not end.regular:
                break
            position, frame = end.position, end.frame
            depths.append(position[driver])
            masses.append(end.value + np.linalg.slogdet(frame[free])[1])
            noise = target.rng.standard_normal(((PAIRS + len(free)) * (depth > 1), len(free)))
            scouts.append(position + np.vstack([noise, -noise]) @ frame.T)
            if masses[-1] < max(masses) - DEEP:
                if len(drivers) == 1:  # with another one pinned, these masses are no marginal
                    found.append(_tail(int(driver), np.array(depths), np.array(masses)))
                break
    return np.vstack(scouts), found


def _tail(driver: int, depths: Floats, masses: Floats) -> Tail:
    way = abs(depths - depths[0])
    places = np.linspace(0, way[-1], 400)
    cumulative = np.cumsum(softmax(np.interp(places, way, masses)))
    depth = np.interp(np.interp(1 - TAIL, cumulative, places), way, depths)
    return Tail(driver, float(depths[0]), float(depth))
