"""A target, a walker on it, and the Metropolis-Hastings rule."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from reference.transforms import Space


class Point(NamedTuple):
    position: np.ndarray
    natural: np.ndarray
    log_density: float
    log_jacobian: float

    @property
    def log_target(self):
        """The log density of the position."""
        return self.log_density + self.log_jacobian


@dataclass
class Target:
    """`log_density` takes one flat vector on the natural scale, and never one outside `space`.

    So does its `gradient`, which only a Hamiltonian move needs.
    """

    log_density: Callable
    space: Space
    gradient: Callable | None = None
    evaluations: int = 0

    def at_position(self, u):
        x, log_jacobian = self.space.natural(u), self.space.log_jacobian(u)
        if not (log_jacobian > -np.inf and self.space.contains(x)):
            return Point(u, x, -np.inf, -np.inf)
        self.evaluations += 1
        return Point(u, x, self.log_density(x), log_jacobian)

    def at_natural(self, x, old):
        """Integers keep the places within their cells that they have in the position `old`."""
        if not self.space.contains(x):
            return Point(old, x, -np.inf, -np.inf)
        return self.at_position(self.space.position(x, old))

    def slope(self, point):
        """The gradient of `log_target` by the position. The function's is 0 unless finite."""
        natural = np.asarray(self.gradient(point.natural), dtype=float)
        if not np.isfinite(natural).all():
            natural = np.zeros(len(natural))
        matrix, of_log_jacobian = self.space.derivatives(point.position)
        return natural @ matrix + of_log_jacobian


def accepts(log_ratio, rng):
    """U < ratio, for the uniform U = exp(-E). A ratio that is NaN never passes."""
    return bool(-rng.standard_exponential() < log_ratio)


@dataclass
class Walker:
    """One replica of one chain. It samples the density of positions raised to the power `beta`."""

    point: Point
    judge: np.random.Generator  # decides acceptances
    streams: dict  # a generator for each move
    scales: dict  # an array for each move, with an entry for each of its outcomes
    beta: float = 1.0
    outcomes: dict = field(default_factory=dict)  # the latest, by (move, entry)

    def consider(self, candidate, log_correction=0.0):
        """`log_correction` is log q(current | candidate) - log q(candidate | current)."""
        log_ratio = self.beta * (candidate.log_target - self.point.log_target) + log_correction
        accepted = accepts(log_ratio, self.judge)
        if accepted:
            self.point = candidate
        return accepted
