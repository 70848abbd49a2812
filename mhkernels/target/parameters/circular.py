"""Arithmetic on angles. `period` has an entry for each column of the last axis: 0 for a line."""

import numpy as np

from mhkernels.kernels.state import Space
from mhkernels.support.arrays import Floats


def shortest(differences: Floats, period: Floats) -> Floats:
    """The differences, with those of angles taken by the shorter way round."""
    if not len(angles := np.flatnonzero(period)):
        return differences
    result = differences.copy(order="K")
    result[..., angles] -= period[angles] * np.rint(differences[..., angles] / period[angles])
    return result


def circular_mean(values: Floats, period: float, weights: Floats | float = 1.0) -> float:
    angles = values * (2 * np.pi / period)
    sine, cosine = (np.sum(weights * wave(angles)) for wave in (np.sin, np.cos))
    return float(np.arctan2(sine, cosine) * period / (2 * np.pi))


def unrolled(points: Floats, period: Floats, weights: Floats | float = 1.0) -> Floats:
    """The points with each angle within half a period of its circular mean, as if on a line."""
    points = points.copy(order="K") if period.any() else points
    for i in np.flatnonzero(period):
        cut = circular_mean(points[..., i], period[i], weights) - period[i] / 2
        points[..., i] = cut + (points[..., i] - cut) % period[i]
    return points


def rolled(space: Space, values: Floats) -> Floats:
    """One value for each parameter, with periodic ones back inside their bounds."""
    values = values.copy()
    for i in np.flatnonzero(space.period):
        values[i] = space.low[i] + (values[i] - space.low[i]) % space.period[i]
    return values
