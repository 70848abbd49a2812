"""Sums of numbers that are given by their logs.

SciPy has both functions, but `mh.sample` would pay to import scipy.special, and warm-up for its
checks on every call. `np.logaddexp.reduce` takes a log for every entry, which is slow.
"""

import numpy as np

from mhkernels.support.arrays import Floats


def log_sum_exp(values: Floats) -> Floats:
    """log(sum(exp(values))) over the first axis, without overflow."""
    largest = np.maximum(values.max(axis=0), -1e308)
    return np.asarray(np.log(np.exp(values - largest).sum(axis=0)) + largest)


def softmax(log_weights: Floats) -> Floats:
    """The weights, scaled to sum to 1."""
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())
