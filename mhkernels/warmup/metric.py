"""The metric of a Hamiltonian move, from draws and the gradients at them.

A normal's covariance is the inverse of the covariance of its gradients. Where the two estimates
differ, their geometric mean serves both the widest directions and the stiffest. It is taken for
each coordinate, and then within the few directions that those scales leave far from round.
"""

from typing import NamedTuple

import numpy as np

from mhkernels.support.arrays import Floats, Ints

CANDIDATES = 24  # directions, from the draws and again from the gradients
LEAST_RATIO = 1.3  # of a direction's variance to 1, or of 1 to it, that is taken to be real
PRIOR = 0.1  # draws, of variance 1 in every direction
MOST_AVERAGED = 100  # directions; among more, one stiff direction still limits the step


class Metric(NamedTuple):
    """A covariance: 1 but for `variances` along orthonormal `directions`, then times `scales`."""

    scales: Floats  # (size,): standard deviations
    directions: Floats  # (rank, size)
    variances: Floats  # (rank,)

    @classmethod
    def diagonal(cls, scales: Floats) -> "Metric":
        return cls(scales, np.empty((0, len(scales))), np.empty(0))

    def table(self, on: Ints, d: int) -> Floats:
        """Its rows of `Plan.metrics`, for the coordinates `on` among d."""
        table = np.zeros((1 + len(self.variances), d + 1))
        table[0, on], table[1:, on] = self.scales, self.directions * self.scales
        table[1:, d] = self.variances
        return table


def fitted_scales(draws: Floats, gradients: Floats, before: Floats) -> Floats:
    """Each coordinate's scale, from centred rows. One that has not moved keeps its scale."""
    scales = (
        np.einsum("ij,ij->j", draws, draws) / np.einsum("ij,ij->j", gradients, gradients)
    ) ** 0.25
    spread = draws.std(axis=0)
    # Where the density is flat or log-linear between walls, its gradient never changes.
    scales = np.where(scales < 10 * spread, scales, np.minimum(scales, 10 * spread))
    return np.where(scales > 0, scales, before)


def fitted_metric(
    draws: Floats, gradients: Floats, before: Floats, work: float, rng: np.random.Generator
) -> Metric:
    """The metric from centred rows, with the directions that repay their share of the `work`.

    Directions are found in half of the rows and measured in the others, since noise alone gives
    some directions a large variance.
    """
    scales = fitted_scales(draws, gradients, before)
    (x, other_x), (g, other_g) = (
        np.array_split(a, 2) for a in (draws / scales, gradients * scales)
    )
    _, weights, basis = np.linalg.svd(np.vstack([_leading(x, rng), _leading(g, rng)]), False)
    basis = basis[weights > 0.1]
    first, axes = _balanced(x @ basis.T, g @ basis.T)
    directions = axes.T @ basis
    wide, stiff = (np.sum((a @ directions.T) ** 2, axis=0) + PRIOR for a in (other_x, other_g))
    chosen = np.log(wide / stiff) * np.sign(np.log(first)) / 2 > np.log(LEAST_RATIO)
    basis = directions[chosen]
    variances, axes = _balanced(draws / scales @ basis.T, gradients * scales @ basis.T)
    kept = _worthwhile(variances, len(scales), work)
    return Metric(scales, axes.T[kept] @ basis, variances[kept])


def _leading(rows: Floats, rng: np.random.Generator) -> Floats:
    """The directions in which the rows vary most, by subspace iteration."""
    basis = rng.standard_normal((rows.shape[1], min(*rows.shape, CANDIDATES)))
    for _ in range(2):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    return np.asarray(basis.T)


def _balanced(draws: Floats, gradients: Floats) -> tuple[Floats, Floats]:
    """The variances and axes of the geometric mean of the two estimates of the covariance."""
    wide, stiff = (a.T @ a + PRIOR * np.eye(a.shape[1]) for a in (draws, gradients))
    root, inverse_root = _power(stiff, 0.5), _power(stiff, -0.5)
    return np.linalg.eigh(inverse_root @ _power(root @ wide @ root, 0.5) @ inverse_root)


def _worthwhile(variances: Floats, size: int, work: float) -> Ints:
    """The widest and the stiffest directions that make a trajectory cheapest, given ascending ones.

    Its duration goes as the largest deviation left, and its step as the fourth-power mean of
    the frequencies left.
    """
    stiff, wide = np.flatnonzero(variances < 1), np.flatnonzero(variances > 1)[::-1]
    duration = np.sqrt(np.append(variances[wide], 1.0))
    quartic = np.append(np.cumsum((variances[stiff] ** -2 - 1)[::-1])[::-1], 0.0)
    frequency = (1 + quartic / min(size, MOST_AVERAGED)) ** 0.25
    rank = np.add.outer(np.arange(len(frequency)), np.arange(len(duration)))
    cost = np.outer(frequency, duration) * (work + 2 * size * rank)
    stiffest, widest = np.unravel_index(cost.argmin(), cost.shape)
    return np.append(stiff[:stiffest], wide[:widest])


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 1e-300) ** exponent) @ vectors.T)
