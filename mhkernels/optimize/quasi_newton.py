"""Limited-memory BFGS from several points at once, for functions with a gradient."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mhkernels.support.arrays import Floats

MEMORY = 10
MOST_SHORTENINGS = 20
SUFFICIENT = 1e-4  # of the rise that the slope predicts

# From (n, d) positions to their values and their gradients.
Slopes = Callable[[Floats], tuple[Floats, Floats]]


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", first, second)[:, None])


def ascend(
    slopes: Slopes, positions: Floats, scales: Floats, longest: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """Yield the positions and their values, at first and after each step, while any still rises.

    `scales` are the coordinates' rough widths, or 0 for those that are held. No step moves a
    coordinate by more than its entry in `longest`.
    """
    values, gradients = slopes(positions)
    pairs: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=MEMORY)
    size = 1 / np.sqrt(1 + _dot(gradients * scales, gradients * scales))
    rising: Any = np.ones(len(positions), bool)
    while rising.any():
        yield positions, values
        direction = _direction(gradients, pairs, size * scales**2)
        direction /= np.maximum(1.0, np.max(abs(direction) / longest, axis=1, keepdims=True))
        moved, values, found = _line_search(slopes, positions, values, gradients, direction)
        step, change = moved - positions, gradients - found
        positions, gradients, rising = moved, found, step.any(axis=1)
        curvature, weight = _dot(step, change), _dot(change * scales, change * scales)
        concave = (curvature > 0) & (weight > 0)
        pairs.append((step, change, np.divide(1, curvature, np.zeros_like(size), where=concave)))
        size = np.divide(
            curvature, weight, np.where(rising[:, None], 4 * size, size), where=concave
        )


def _direction(
    gradients: Floats, pairs: deque[tuple[Floats, Floats, Floats]], initial: Floats
) -> Floats:
    """The two-loop recursion: the gradients times the inverse curvature that the pairs imply."""
    direction, shares = gradients.copy(), []
    for step, change, inverse in reversed(pairs):
        shares.append(inverse * _dot(step, direction))
        direction -= shares[-1] * change
    direction *= initial
    for (step, change, inverse), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - inverse * _dot(change, direction)) * step
    return direction


def _line_search(
    slopes: Slopes, positions: Floats, values: Floats, gradients: Floats, direction: Floats
) -> tuple[Floats, Floats, Floats]:
    """Shorten each step until it rises enough. A point that finds no rise stays."""
    promised = SUFFICIENT * _dot(gradients, direction)[:, 0]
    positions, values, gradients = positions.copy(), values.copy(), gradients.copy()
    left = np.flatnonzero(promised > 0)
    for length in 0.25 ** np.arange(MOST_SHORTENINGS):
        if not len(left):
            break
        trial = positions[left] + length * direction[left]
        found, slope = slopes(trial)
        good = found > values[left] + length * promised[left]
        done, left = left[good], left[~good]
        positions[done], values[done], gradients[done] = trial[good], found[good], slope[good]
    return positions, values, gradients
