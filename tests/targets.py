"""Targets with known marginals, each hard in its own way."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats


class Target(NamedTuple):
    function: Any
    start: Any
    marginals: list  # of the leading coordinates
    bounds: Any = None


def scales(x):
    return -0.5 * ((x[0] / 1e-9) ** 2 + x[1] ** 2 + (x[2] / 1e7) ** 2)


def ridge(x):
    return -0.5 * ((x[0] + x[1]) / 1e-6) ** 2 - 0.5 * (x[0] - x[1]) ** 2


def chain(x):
    """Unit variances, and a correlation of 0.9 between neighbours."""
    return -0.5 * x[0] ** 2 - 0.5 * np.sum((x[1:] - 0.9 * x[:-1]) ** 2) / 0.19


def funnel(x):
    return -(x[0] ** 2) / 18 - 0.5 * np.sum(x[1:] ** 2) * np.exp(-x[0]) - 0.5 * (len(x) - 1) * x[0]


def banana(x):
    return -((1 - x[0]) ** 2) - 100 * (x[1] - x[0] ** 2) ** 2


def two_modes(x):
    return np.logaddexp(np.log(0.3) - 0.5 * (x[0] + 10) ** 2, np.log(0.7) - 0.5 * (x[0] - 10) ** 2)


NORMAL = stats.norm()
KNOWN = {
    "scales": Target(scales, [1, 1, 1], [stats.norm(0, 1e-9), NORMAL, stats.norm(0, 1e7)]),
    "date": Target(lambda x: -0.5 * ((x - 2.45e6) / 1e-4) ** 2, 0, [stats.norm(2.45e6, 1e-4)]),
    "offset": Target(lambda x: -1e9 - 0.5 * np.sum(x**2), [3, 1], [NORMAL] * 2),
    "ridge": Target(ridge, [1, 2], [stats.norm(0, 0.5)] * 2),
    "chain": Target(chain, [3] * 10, [NORMAL] * 10),
    "uniform by bounds": Target(lambda x: 0.0, 0.5, [stats.uniform()], (0, 1)),
    "uniform by walls": Target(lambda x: 0.0 if 0 < x < 1 else -np.inf, 0.5, [stats.uniform()]),
    "mode on a wall": Target(lambda x: -x if x > 0 else -np.inf, 1, [stats.expon()]),
    "kinks": Target(lambda x: -np.sum(np.abs(x - 3)), [0] * 4, [stats.laplace(3)] * 4),
    "skewed": Target(
        lambda x: np.sum(-0.7 * np.log(x) - x), [1] * 3, [stats.gamma(0.3)] * 3, (0, None)
    ),
    "cauchy": Target(lambda x: -np.log1p(x**2), 0, [stats.cauchy()]),
    "student": Target(lambda x: -6.5 * np.log1p(np.sum(x**2) / 3), [1] * 10, [stats.t(3)] * 10),
    "funnel": Target(funnel, [0] + [1] * 9, [stats.norm(0, 3)]),
    "banana": Target(banana, [0, 0], [stats.norm(1, 0.5**0.5)]),
}
