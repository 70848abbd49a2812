"""Newton's method with exact derivatives, for the concave likelihoods of `families`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from mhkernels.models.factor import is_aliased, row_blocks, triangle
from mhkernels.models.families import Family
from mhkernels.support.arrays import Floats

MOST_ITERATIONS = 200
MOST_HALVINGS = 80
SETTLED = 1e-8  # a change in the linear predictor
SPENT = 1e-11  # a rise in the log likelihood
VANISHED = 1e-8  # the information in a row, along a direction that moves only perfect predictions
PERFECT = 1e-6  # the error of a prediction
SUBSAMPLE = 200  # the fewest rows for each column that give a large problem its start


class Point(NamedTuple):
    position: Floats
    value: float
    gradient: Floats
    information: Floats


class Outcome(NamedTuple):
    """`root @ root.T` is the covariance, apart from the directions in the columns of `lost`."""

    position: Floats
    value: float
    root: Floats
    lost: Floats
    settled: bool
    evaluations: int = 0


@dataclass(eq=False)
class _Problem:
    """`Z` holds the design's columns as rows, made orthogonal and of unit mean square."""

    family: Family
    Z: Floats
    y: Floats
    offset: Floats
    evaluations: int = 0

    def solve(self, start: Floats) -> Outcome:
        if (stride := len(self.y) // (SUBSAMPLE * len(start))) >= 8:
            stride = min(stride, 31) | 1
            Z, y, offset = (a[..., ::stride].copy() for a in (self.Z, self.y, self.offset))
            rough = _Problem(self.family, Z, y, offset)._climb(start)
            if rough.settled and (outcome := self._climb(rough.position)).settled:
                return outcome
        return self._climb(start)

    def _at(self, position: Floats) -> Point:
        self.evaluations += 1
        p = len(position)
        value, gradient, information = 0.0, np.zeros(p), np.zeros((p, p))
        for rows in row_blocks(len(self.y), p):
            Z = self.Z[:, rows]
            eta = position @ Z + self.offset[rows]
            terms, score, weight = self.family.slopes(self.y[rows], eta)
            value += terms.sum()
            gradient += Z @ score
            information += (Z * weight) @ Z.T
        return Point(position, float(value), gradient, information)

    def _after(self, point: Point, step: Floats) -> Point:
        """The step, halved until it does not go down."""
        for halvings in range(MOST_HALVINGS):
            trial = self._at(point.position + step / 2.0**halvings)
            if trial.value >= point.value - 1e-13 * abs(point.value):
                return trial
        return point

    def _climb(self, start: Floats) -> Outcome:
        point, last_length = self._at(start), np.inf
        for _ in range(MOST_ITERATIONS):
            upper, step, failed = lapack.dposv(point.information, point.gradient)
            length = float(np.sqrt(step @ step))
            if failed or not np.isfinite(length):
                break
            if length < SETTLED and abs(step @ self.Z).max() < 0.01:
                root = np.triu(lapack.dtrtri(upper)[0])
                if np.vdot(root, root) * VANISHED * len(self.y) < 1:
                    return Outcome(point.position + step, point.value, root, root[:, :0], True)
                break
            # Under separation the steps stay long while the likelihood has nothing left to give.
            if step @ point.gradient < SPENT and length > 0.5 * last_length:
                break
            point, last_length = self._after(point, step), length
        values, vectors = np.linalg.eigh(np.nan_to_num(point.information))
        lost = values < max(VANISHED * len(self.y), 1e-14 * values[-1])
        root = vectors[:, ~lost] / np.sqrt(values[~lost])
        return Outcome(point.position, point.value, root, vectors[:, lost], False)


def fit(family: Family, X: Floats, y: Floats, offset: Floats, R: Floats, start: Floats) -> Outcome:
    """The maximum over the coefficients of `X`, which has full rank and the triangle `R`."""
    outcome = _whitened(family, X, y, offset, R / np.sqrt(len(y)), start)
    if outcome.settled:
        return outcome
    # One extreme row can look like separation. But then the rows that are not predicted perfectly
    # determine every coefficient by themselves, and they give a better basis and start.
    _, score, weight = family.slopes(y, X @ outcome.position + offset)
    rows = np.flatnonzero(abs(score) + weight > PERFECT)
    if len(rows) < X.shape[1] or is_aliased(R := triangle(X[rows])).any():
        return outcome
    R /= np.sqrt(len(rows))
    inner = _whitened(family, X[rows], y[rows], offset[rows], R, outcome.position)
    retried = _whitened(family, X, y, offset, R, inner.position) if inner.settled else outcome
    return retried if retried.settled else outcome


def _whitened(
    family: Family, X: Floats, y: Floats, offset: Floats, R: Floats, start: Floats
) -> Outcome:
    basis = lapack.dtrtri(R)[0]
    problem = _Problem(family, basis.T @ X.T, y, offset)
    found = problem.solve(R @ start)
    return found._replace(
        position=basis @ found.position,
        root=basis @ found.root,
        lost=basis @ found.lost,
        evaluations=problem.evaluations,
    )
