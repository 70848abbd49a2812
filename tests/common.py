"""Densities and helpers that several test files share."""

import warnings

import numpy as np

import mhkernels as mh

Y = np.array([-3.0, -2.0, 0.5, 0.5, 1.5])
POSITIVE = (0, None)


def normal(x):
    return -0.5 * np.sum(x**2)


def gamma3(x):
    return 2 * np.log(x) - x


def regression(beta, sigma2, X, y):
    resid = y - X @ beta
    prior = -0.5 * np.sum(beta**2) / 1000 - 1.001 * np.log(sigma2) - 0.001 / sigma2
    return prior - 0.5 * len(y) * np.log(sigma2) - 0.5 * np.sum(resid**2) / sigma2


def swiss(**options):
    table = mh.datasets.swiss()
    X = np.column_stack([np.ones(47), table["Agriculture"], table["Examination"]])
    start = {"beta": np.zeros(3), "sigma2": 1.0}
    args = (X, table["Fertility"].to_numpy())
    return mh.sample(regression, start, args=args, bounds={"sigma2": POSITIVE}, **options)


def quietly(*args, **options):
    """A run whose verdict is beside the point."""
    with warnings.catch_warnings(action="ignore", category=mh.ConvergenceWarning):
        return mh.sample(*args, **options)


def within_error(values, expected, errors=5.5):
    """Whether the mean of draws (chains, n, ...) is as expected: false alarm 4e-8 for each."""
    values = np.asarray(values, float)
    gap = abs(values.mean(axis=(0, 1)) - expected)
    return bool(np.all(gap <= errors * mh.diagnostics.mcse(values)))


class Counted:
    """A function that keeps the points it was called at."""

    def __init__(self, function):
        self.function, self.points = function, []

    def __call__(self, x, *args):
        self.points.append(np.copy(x))
        return self.function(x, *args)
