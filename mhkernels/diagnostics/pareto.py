"""The tail index of importance weights."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mhkernels.diagnostics.block import as_draws, measure, shaped
from mhkernels.support.arrays import Floats

MIN_TAIL = 5
# Log weights closer than this differ by rounding alone.
FLAT = 1e-9


def pareto_k(log_weights: ArrayLike) -> Any:
    """The shape of a generalised Pareto distribution fitted to the largest weights.

    Below 0.5 the weights have a variance; above 0.7 averages over them cannot be trusted
    (Vehtari, Simpson, Gelman, Yao and Gabry 2024). A flat top gives `-inf`, a few weights that
    dwarf the rest `inf`, and fewer than 25 weights NaN.
    """
    draws, shape = as_draws(log_weights)
    (indices,) = measure(draws, lambda block: np.array([_tail_index(row) for row in block.values]))
    return shaped(indices, shape)


def _tail_index(log_weights: Floats) -> float:
    size = len(log_weights)
    count = int(min(size / 5, 3 * np.sqrt(size)))
    largest = np.sort(np.partition(log_weights, size - count - 1)[size - count - 1 :])
    cutoff, top = largest[0], largest[-1]
    if count < MIN_TAIL or not top > -np.inf:
        return np.nan
    if top - cutoff < FLAT:
        return -np.inf
    excess = np.exp(largest[largest > cutoff] - top) - np.exp(cutoff - top)
    if len(excess) < MIN_TAIL:
        return np.inf
    # Shrunk towards 0.5 with the weight of ten observations, as that paper recommends.
    index = (len(excess) * _pareto_shape(excess) + 5) / (len(excess) + 10)
    return index if np.isfinite(index) else np.inf


def _pareto_shape(excess: Floats) -> float:
    """The empirical Bayes estimate of Zhang and Stephens (2009), from sorted exceedances."""
    size = len(excess)
    points = 30 + int(np.sqrt(size))
    quartile = excess[int(size / 4 + 0.5) - 1]
    rates = 1 / excess[-1] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-np.outer(rates, excess)).mean(axis=1)
    profile = size * (np.log(-rates / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max())
    return float(np.log1p(-excess * (weights @ rates) / weights.sum()).mean())
