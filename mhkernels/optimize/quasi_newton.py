"""Limited-memory BFGS from several points at once, for functions with a gradient."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from mhkernels.support.arrays import Bools, Floats

MEMORY = 10
MOST_SHORTENINGS = 20
SUFFICIENT = 1e-4  # of the rise that the slope predicts

# From (n, d) positions to their values and their gradients.
Slopes = Callable[[Floats], tuple[Floats, Floats]]


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", first, second)[:, None])


class QuasiNewton:
    """Climbs that take their steps in lockstep. `rising` says which gained in the last one.

    `metric` multiplies gradients by a rough covariance, which is 0 for coordinates that are held.
    No step moves a coordinate by more than its entry in `longest`.
    """

    def __init__(
        self, slopes: Slopes, positions: Floats, metric: Callable[[Floats], Floats], longest: Floats
    ) -> None:
        self._slopes, self._metric, self._longest = slopes, metric, longest
        self.positions = positions
        self.values, self._gradients = slopes(positions)
        self.rising: Bools = np.ones(len(positions), bool)
        self._pairs: deque[tuple[Floats, ...]] = deque(maxlen=MEMORY)
        self._size = 1 / np.sqrt(1 + _dot(self._gradients, metric(self._gradients)))

    def step(self) -> Floats:
        """Take one step. Return each squared distance to the peak, in widths, as it seemed."""
        gradients, size, direction = self._gradients, self._size, self._direction()
        distance = _dot(gradients, direction)[:, 0]
        direction /= np.maximum(1.0, np.max(abs(direction) / self._longest, axis=1, keepdims=True))
        moved, self.values, found = _line_search(
            self._slopes, self.positions, self.values, gradients, direction
        )
        step, change = moved - self.positions, gradients - found
        self.positions, self._gradients, self.rising = moved, found, (step != 0).any(1)
        curvature, weight = _dot(step, change), _dot(change, self._metric(change))
        concave = (curvature > 0) & (weight > 0)
        inverse = np.divide(1, curvature, np.zeros_like(size), where=concave)
        self._pairs.append((step, change, inverse))
        otherwise = np.where(self.rising[:, None], 4 * size, size)
        self._size = np.divide(curvature, weight, otherwise, where=concave)
        return np.where(concave[:, 0], distance, np.inf)

    def keep(self, going: Bools) -> None:
        """Drop the other climbs."""
        self.positions, self.values = self.positions[going], self.values[going]
        self._gradients, self._size = self._gradients[going], self._size[going]
        self.rising = self.rising[going]
        self._pairs = deque((tuple(part[going] for part in pair) for pair in self._pairs), MEMORY)

    def _direction(self) -> Floats:
        """The two-loop recursion: the gradients times the inverse curvature that steps imply."""
        direction, shares = self._gradients.copy(), []
        for step, change, inverse in reversed(self._pairs):
            shares.append(inverse * _dot(step, direction))
            direction -= shares[-1] * change
        direction = self._size * self._metric(direction)
        for (step, change, inverse), share in zip(self._pairs, reversed(shares), strict=True):
            direction += (share - inverse * _dot(change, direction)) * step
        return direction


def ascend(
    slopes: Slopes, positions: Floats, scales: Floats, longest: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """Yield the positions and their values, at first and after each step, while any still rises.

    `scales` are the coordinates' rough widths, or 0 for those that are held.
    """
    ascent = QuasiNewton(slopes, positions, lambda gradients: gradients * scales**2, longest)
    while ascent.rising.any():
        yield ascent.positions, ascent.values
        ascent.step()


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
