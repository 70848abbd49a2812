"""The fitted proposal: a mixture of Student-t distributions, seen through a triangular warp."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from reference.transforms import shortest, within_half_a_turn


def gamma(rng, shape):
    """A gamma draw. Shapes up to 1 are boosted by one: Gamma(a) = Gamma(a + 1) U^(1 / a)."""
    if shape > 1:
        return rng.standard_gamma(shape)
    return rng.standard_gamma(shape + 1) * np.exp(-rng.standard_exponential()) ** (1 / shape)


def choose(rng, weights):
    return int(np.searchsorted(np.cumsum(weights) / np.sum(weights), rng.random(), side="right"))


@dataclass
class Student:
    """mean + factor @ z * sqrt(w), for standard normal z and w ~ InverseGamma(dof / 2, dof / 2).

    An angle is cut off half a turn from the mean: a draw beyond that is None.
    """

    mean: np.ndarray
    factor: np.ndarray
    dof: float
    period: np.ndarray | float = 0.0

    def offset(self, y):
        return shortest(y - self.mean, self.period)

    def at(self, offset):
        return self.mean + offset if within_half_a_turn(offset, self.period) else None

    def distance(self, y):
        """The squared Mahalanobis distance."""
        return np.sum(np.linalg.solve(self.factor, self.offset(y)) ** 2)

    def log_density(self, y):
        d, dof = len(y), self.dof
        log_volume = d / 2 * np.log(dof * np.pi) + np.linalg.slogdet(self.factor)[1]
        log_constant = special.gammaln((dof + d) / 2) - special.gammaln(dof / 2) - log_volume
        return log_constant - (dof + d) / 2 * np.log1p(self.distance(y) / dof)

    def draw(self, rng):
        variance = self.dof / 2 / gamma(rng, self.dof / 2)
        return self.at(np.sqrt(variance) * self.factor @ rng.standard_normal(len(self.mean)))

    def autoregress(self, rng, y, correlation):
        """Draw w given y, then take an AR(1) step that is reversible for the Gaussian given w."""
        variance = (self.dof + self.distance(y)) / 2 / gamma(rng, (self.dof + len(y)) / 2)
        noise = np.sqrt(variance) * self.factor @ rng.standard_normal(len(y))
        return self.at(correlation * self.offset(y) + np.sqrt(1 - correlation**2) * noise)


@dataclass
class Mixture:
    weights: np.ndarray
    components: list[Student]

    def _log_terms(self, y):
        return np.log(self.weights) + [component.log_density(y) for component in self.components]

    def log_density(self, y):
        return np.logaddexp.reduce(self._log_terms(y))

    def draw(self, rng):
        return self.components[choose(rng, self.weights)].draw(rng)

    def autoregress(self, rng, y, correlation):
        responsibilities = special.softmax(self._log_terms(y))
        return self.components[choose(rng, responsibilities)].autoregress(rng, y, correlation)


@dataclass
class Warp:
    """u = centre + v, where v[i] is a mean plus a scale times e[i], both set by v[:i].

    The mean is linear in those entries, and quadratic in the first few, which also set the scale.
    And e = offset + y + bend * y * |y|, with one bend for each sign of y.
    """

    centre: np.ndarray
    shift: np.ndarray
    linear: np.ndarray  # (d, d)
    square: np.ndarray  # (d, drivers)
    slope: np.ndarray  # (d, drivers)
    kink: np.ndarray  # (d, drivers)
    offset: np.ndarray
    bend: np.ndarray  # (d, 2)

    @classmethod
    def identity(cls, d):
        return cls(*map(np.zeros, [d, d, (d, d), (d, 0), (d, 0), (d, 0), d, (d, 2)]))

    def _bends(self, signs):
        return np.where(signs > 0, self.bend[:, 1], self.bend[:, 0])

    def _mean_and_scale(self, v):
        drivers = v[: self.slope.shape[1]]
        mean = self.shift + np.tril(self.linear, -1) @ v + np.tril(self.square, -1) @ drivers**2
        return mean, np.exp(
            np.tril(self.slope, -1) @ drivers + np.tril(self.kink, -1) @ abs(drivers)
        )

    def latent(self, u):
        mean, scale = self._mean_and_scale(u - self.centre)
        e = (u - self.centre - mean) / scale - self.offset
        return e / (0.5 + np.sqrt(0.25 + self._bends(e) * abs(e)))

    def log_jacobian(self, u):
        """log |dy / du|."""
        y, (_, scale) = self.latent(u), self._mean_and_scale(u - self.centre)
        return -np.sum(np.log(scale) + np.log1p(2 * self._bends(y) * abs(y)))

    def position(self, y):
        v, e = np.zeros(len(y)), self.offset + y + self._bends(y) * y * abs(y)
        for i in range(len(y)):
            mean, scale = self._mean_and_scale(v)
            v[i] = mean[i] + scale[i] * e[i]
        return self.centre + v
