"""A triangular map that straightens funnels and bananas; kernels/fitted.py has its formula.

The first few coordinates are its drivers, such as a funnel's scale. Each later one has a mean that
is linear in those before it and quadratic in the drivers, and a log scale that is piecewise linear
in them. For a hierarchical model that is the non-centred form, found from draws (compare Parno and
Marzouk 2018).
"""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from mhkernels.support.arrays import Floats

SIGNIFICANT = 2.5  # standard errors
REWEIGHTINGS = 5
SCOUT_WEIGHT = 2e-4
# The mean of log(SOFTENING + z**2) / 2 for standard normal z, its slope in log sd, and the variance
# of the log sd that it implies.
SOFTENING, SOFT_MEAN, SOFT_SLOPE, SOFT_VARIANCE = 0.1, -0.283, 0.687, 0.72


@dataclass(frozen=True, eq=False)
class Warp:
    """The map's coefficients. It acts on (d, n) samples, and with no drivers is the identity."""

    centre: Floats
    shift: Floats
    linear: Floats  # (d, d), strictly lower triangular
    square: Floats  # (d, drivers)
    slope: Floats
    kink: Floats
    offset: Floats
    bend: Floats  # (d, 2)

    @property
    def drivers(self) -> int:
        return int(self.slope.shape[1])

    @property
    def parameters(self) -> int:
        return int(sum(map(np.count_nonzero, (self.square, self.slope, self.kink, self.bend))))

    def padded(self, count: int) -> "Warp":
        """The warp with `count` more coordinates at the end, which it leaves as they are."""
        rows = {
            name: np.concatenate([values, np.zeros((count, *values.shape[1:]))])
            for name, values in vars(self).items()
        }
        return Warp(**rows | {"linear": np.pad(self.linear, (0, count))})

    def inward(self, x: Floats) -> tuple[Floats, Floats | float]:
        """The latent sample, and log |d latent / d x|."""
        if not self.drivers:
            return x, 0.0
        v = x - self.centre[:, None]
        driving = v[: self.drivers]
        log_scale = self.slope @ driving + self.kink @ abs(driving)
        residual = v - self.shift[:, None] - self.linear @ v - self.square @ driving**2
        e = residual * np.exp(-log_scale) - self.offset[:, None]
        steepness = np.sqrt(1 + 4 * self._bends(e))
        return 2 * e / (1 + steepness), -log_scale.sum(axis=0) - np.log(steepness.prod(axis=0))

    def _bends(self, values: Floats) -> Floats:
        return np.maximum(values * self.bend[:, 1:], -values * self.bend[:, :1])

    def outward(self, y: Floats) -> Floats:
        """The inverse of `inward`."""
        if not self.drivers:
            return y
        v, e = np.zeros_like(y), y * (1 + self._bends(y)) + self.offset[:, None]
        for i in range(len(y)):
            driving = v[: self.drivers]
            mean = self.shift[i] + self.linear[i, :i] @ v[:i] + self.square[i] @ driving**2
            v[i] = mean + e[i] * np.exp(self.slope[i] @ driving + self.kink[i] @ abs(driving))
        return v + self.centre[:, None]


IDENTITY = Warp(*(np.empty(shape) for shape in [0, 0, *[(0, 0)] * 4, 0, (0, 2)]))


def driver_scores(standard: Floats, residuals: Floats, weights: Floats, size: float) -> Floats:
    """For each coordinate, roughly the log likelihood per point gained by making it a driver.

    `residuals` are each coordinate's given all the others. Both arrays have unit variances.
    Spread is measured by logs, since a funnel's mouth would swamp any moment.
    """
    slopes = (standard * weights) @ np.log(residuals**2 + 1e-12).T / 2
    squares = standard**2 - 1
    squares /= np.sqrt(squares**2 @ weights)[:, None]
    explained = np.minimum(((squares * weights) @ residuals.T) ** 2, 0.999)
    gains = slopes**2 - np.log1p(-explained) / 2 - 2 / size
    np.fill_diagonal(gains, 0.0)
    skew = np.clip(standard, -4, 4) ** 3 @ weights
    return np.asarray(gains.sum(axis=1) + skew**2 / 12 - 0.5 / size)


def fit_warp(x: Floats, weights: Floats, size: float, drivers: int, scouts: Floats) -> Warp:
    """Fit a warp by regressing each coordinate, and its spread, on those before it.

    `scouts` are further points from beyond the sample (see scouting.py), which get a small weight.
    """
    d, centre = len(x), x @ weights
    v = np.hstack([x, scouts]) - centre[:, None]
    sd = np.sqrt(v[:, : x.shape[1]] ** 2 @ weights)
    v /= sd[:, None]
    both = np.append(weights, np.full(scouts.shape[1], SCOUT_WEIGHT))
    shift, linear, ones = np.zeros(d), np.zeros((d, d)), np.ones((1, len(both)))
    square, slope, kink = np.zeros((3, d, drivers))
    features = np.vstack([ones, v[:drivers] ** 2, v])
    for i in range(1, d):
        r = min(i, drivers)
        if i <= drivers:
            scale_features = np.vstack([ones, v[:r], abs(v[:r])])
        own = features[np.r_[: 1 + r, 1 + drivers : 1 + drivers + i]]  # of earlier coordinates
        mean, log_scale = _regress(own, v[i], both, size, scale_features)
        shift[i], square[i, :r], linear[i, :i] = mean[0], mean[1 : 1 + r], mean[1 + r :]
        slope[i, :r], kink[i, :r] = log_scale[1:].reshape(2, r)
    column, driving = sd[:, None], sd[:drivers]
    shape = (linear * column / sd, square * column / driving**2, slope / driving, kink / driving)
    straight = Warp(centre, shift * sd, *shape, np.zeros(d), np.zeros((d, 2)))
    offset, bend = _tails(straight.inward(x)[0], weights, size)
    return replace(straight, offset=offset, bend=bend)


def _tails(residuals: Floats, weights: Floats, size: float) -> tuple[Floats, Floats]:
    """Each coordinate's offset and bends, from its quantiles regressed on normal scores."""
    order = np.argsort(residuals, axis=1)
    z = np.linspace(-1, 1, 25) * -NormalDist().inv_cdf(min(0.05, 2 / size))
    levels = [NormalDist().cdf(score) for score in z]
    quantiles = np.array(
        [
            np.interp(levels, np.cumsum(weights[rank]) - weights[rank] / 2, values[rank])
            for values, rank in zip(residuals, order, strict=True)
        ]
    )
    features = np.array([np.ones_like(z), z, -(np.minimum(z, 0) ** 2), np.maximum(z, 0) ** 2])
    fits = np.zeros((3, len(residuals), 4))
    for fit, used in zip(fits, ([0, 1, 2, 3], [0, 1, 2], [0, 1, 3]), strict=True):
        fit[:, used] = quantiles @ np.linalg.pinv(features[used])
    # Only a heavy tail is bent. A light one is left to the mixture.
    heavy = fits[0, :, 2:] > 0
    choice = np.where(heavy.all(axis=1), 0, np.where(fits[0, :, 2] > fits[0, :, 3], 1, 2))
    best = fits[choice, np.arange(len(choice))]
    width = np.maximum(best[:, 1:2], 0.1 * (quantiles[:, -1:] - quantiles[:, :1]) / (2 * z[-1]))
    bend = best[:, 2:] / width
    return best[:, 0], np.where(bend > 1 / np.sqrt(size), bend / width, 0.0)


def _regress(
    features: Floats, response: Floats, weights: Floats, size: float, scale_features: Floats
) -> tuple[Floats, Floats]:
    """Coefficients of the mean and of the log scale. Those within noise are 0."""
    weighted_features = scale_features * weights
    spread = weighted_features @ scale_features.T
    projection = np.linalg.inv(spread) @ weighted_features
    log_scale = np.zeros(len(scale_features))
    for _ in range(REWEIGHTINGS):
        precision = np.exp(-2 * (log_scale @ scale_features))
        weighted = features * (weights * precision)
        gram, moment = weighted @ features.T, weighted @ response
        mean = np.linalg.solve(gram, moment)
        squares = (response - mean @ features) ** 2 * precision
        level = np.exp(weights @ np.log(squares + 1e-300) + 1.27)  # the geometric mean is robust
        soft = np.log(SOFTENING + squares / level) / 2
        log_scale += projection @ (soft - SOFT_MEAN) / SOFT_SLOPE
    log_scale = _significant(spread, spread @ log_scale, SOFT_VARIANCE / size)
    return _significant(gram, moment, float(level) / size), log_scale


def _significant(gram: Floats, moment: Floats, variance: float) -> Floats:
    """Least squares with backward elimination: a stray coefficient is fatal in a funnel's neck."""
    covariance = np.linalg.inv(gram)
    mean = covariance @ moment
    kept = list(range(1, len(mean)))
    while kept:
        ratios = mean[kept] ** 2 / covariance[kept, kept]
        if ratios.min() > SIGNIFICANT**2 * variance:
            break
        j = kept.pop(int(ratios.argmin()))
        column = covariance[j] / covariance[j, j]
        mean -= mean[j] * column
        covariance -= np.outer(column, covariance[j])
        mean[j] = 0.0
    return np.asarray(mean)
