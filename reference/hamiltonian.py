"""A trajectory at constant speed that turns toward the gradient, with finer retries.

The velocity is a unit vector with one more entry than there are coordinates. The density is flat
in that last dimension, which lets a single coordinate turn round.
"""

from typing import NamedTuple

import numpy as np

from reference.moves import Move, below, move
from reference.walker import Point

THROUGH, WALL, BLOWN_UP = "through", "wall", "blown up"
DIVERGED = "diverged"  # an outcome beside True and False, which stands until it is read

JITTER = 0.3
LARGEST_RANGE = 5.0
REFINEMENT = 3


class Flight(NamedTuple):
    fate: str
    point: Point
    velocity: np.ndarray
    heat: float  # minus the log of the map's Jacobian


def metric_matrix(scales, directions, variances):
    """A root of the covariance that has `variances` along orthonormal rows, times `scales`."""
    stretch = directions.T @ np.diag(np.sqrt(variances) - 1) @ directions
    return np.diag(scales) @ (np.eye(len(scales)) + stretch)


def turned(velocity, force, time):
    """The velocity after `time` under a constant force, and the heat given off."""
    k, strength = len(velocity) - 1, np.linalg.norm(force)
    if strength == 0:
        return velocity, 0.0
    t, w = time * strength / k, force / strength
    c = w @ velocity
    growth = np.cosh(t) + c * np.sinh(t)
    return (velocity + (np.sinh(t) + c * (np.cosh(t) - 1)) * w) / growth, k * np.log(growth)


@move
class Hamiltonian(Move):
    """`steps` is the mean number of steps, and `matrix` a root of the metric's covariance."""

    steps: float
    matrix: np.ndarray
    retries: int = 0

    def fly(self, target, beta, point, velocity, count, step):
        on = self.coordinates(len(point.position))

        def force(point):
            return np.append(self.matrix.T @ (beta * target.slope(point)[on]), 0.0)

        heat, energies = 0.0, [beta * point.log_target]
        for _ in range(count):
            velocity, before = turned(velocity, force(point), step / 2)
            u = point.position.copy()
            u[on] += step * self.matrix @ velocity[:-1]
            point = target.at_position(target.space.wrapped(u))
            if point.log_jacobian == -np.inf:
                return Flight(BLOWN_UP, point, velocity, heat)
            if not point.log_density > -np.inf:
                return Flight(WALL, point, velocity, heat)
            velocity, after = turned(velocity, force(point), step / 2)
            heat += before + after
            energies.append(beta * point.log_target - heat)
            if not np.ptp(energies) < LARGEST_RANGE:
                return Flight(BLOWN_UP, point, velocity, heat)
        return Flight(THROUGH, point, velocity, heat)

    def would_return(self, attempt, end, level):
        """Whether the way back would be refined as often: each coarser try must blow up."""
        return all(attempt(end.point, -end.velocity, j).fate == BLOWN_UP for j in range(level))

    def update(self, target, walker):
        start, rng, k = walker.point, walker.streams[self], len(self.matrix)
        count = 1 + below(rng, 2 * self.steps - 1)
        step = walker.scales[self][0] * (1 + JITTER * (2 * rng.random() - 1)) * np.sqrt(k + 1)
        velocity = rng.standard_normal(k + 1)
        velocity /= np.linalg.norm(velocity)

        def attempt(point, velocity, level):
            finer = REFINEMENT**level
            return self.fly(target, walker.beta, point, velocity, count * finer, step / finer)

        for level in range(1 + self.retries):
            if (end := attempt(start, velocity, level)).fate != BLOWN_UP:
                break
        diverged = end.fate == BLOWN_UP or walker.outcomes.get((self, 0)) == DIVERGED
        if end.fate == THROUGH and self.would_return(attempt, end, level):
            accepted = walker.consider(end.point, -end.heat)
        else:
            accepted = walker.consider(start, -np.inf)
        # The step is tuned to first tries, and a wall says nothing about it.
        if level or end.fate != WALL:
            self.record(walker, 0, accepted and not level)
        walker.outcomes[self, 0] = DIVERGED if diverged else accepted
