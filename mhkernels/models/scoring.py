"""Newton's method with exact derivatives, for the concave likelihoods of `families`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from mhkernels.models.factor import is_aliased, r_factor, row_blocks
from mhkernels.models.families import Family
from mhkernels.support.arrays import Floats

MOST_ITERATIONS = 200
MOST_HALVINGS = 80
LEAST_STEP = 1e-8  # in the linear predictor
LEAST_RISE = 1e-11  # in the log likelihood
LEAST_INFORMATION = 1e-8  # for each row; with less, a direction moves only perfect predictions
PERFECT = 1e-6  # a prediction with a smaller error counts as perfect
SUBSAMPLE = 200  # the fewest rows for each column that give a large problem its start


class ScoringStep(NamedTuple):
    position: Floats
    value: float
    gradient: Floats
    information: Floats


class Ascent(NamedTuple):
    """Where the steps ended. The covariance is `root @ root.T`, but for `unbounded` directions."""

    position: Floats
    value: float
    root: Floats
    unbounded: Floats
    converged: bool
    evaluations: int = 0


@dataclass(eq=False)
class _Likelihood:
    """A likelihood in whitened coefficients: `Z` is X transposed, with Z Z' / n the identity."""

    family: Family
    Z: Floats
    y: Floats
    offset: Floats
    evaluations: int = 0

    def solve(self, start: Floats) -> Ascent:
        if (stride := len(self.y) // (SUBSAMPLE * len(start))) >= 8:
            stride = min(stride, 31) | 1
            Z, y, offset = (a[..., ::stride].copy() for a in (self.Z, self.y, self.offset))
            rough = _Likelihood(self.family, Z, y, offset)._newton(start)
            if rough.converged and (result := self._newton(rough.position)).converged:
                return result
        return self._newton(start)

    def _evaluate(self, position: Floats) -> ScoringStep:
        self.evaluations += 1
        p = len(position)
        value, gradient, information = 0.0, np.zeros(p), np.zeros((p, p))
        for rows in row_blocks(len(self.y), p):
            Z = self.Z[:, rows]
            eta = position @ Z + self.offset[rows]
            terms, score, weight = self.family.derivatives(self.y[rows], eta)
            value += terms.sum()
            gradient += Z @ score
            information += (Z * weight) @ Z.T
        return ScoringStep(position, float(value), gradient, information)

    def _line_search(self, point: ScoringStep, step: Floats) -> ScoringStep:
        """The point after `step`, which is halved until the likelihood does not fall."""
        for halvings in range(MOST_HALVINGS):
            trial = self._evaluate(point.position + step / 2.0**halvings)
            if trial.value >= point.value - 1e-13 * abs(point.value):
                return trial
        return point

    def _newton(self, start: Floats) -> Ascent:
        point, last_length = self._evaluate(start), np.inf
        for _ in range(MOST_ITERATIONS):
            upper, step, failed = lapack.dposv(point.information, point.gradient)
            length = float(np.sqrt(step @ step))
            if failed or not np.isfinite(length):
                break
            if length < LEAST_STEP and abs(step @ self.Z).max() < 0.01:
                root = np.triu(lapack.dtrtri(upper)[0])
                if np.vdot(root, root) * LEAST_INFORMATION * len(self.y) < 1:
                    return Ascent(point.position + step, point.value, root, root[:, :0], True)
                break
            # Under separation the steps stay long while the likelihood has nothing left to give.
            if step @ point.gradient < LEAST_RISE and length > 0.5 * last_length:
                break
            point, last_length = self._line_search(point, step), length
        values, vectors = np.linalg.eigh(np.nan_to_num(point.information))
        unbounded = values < max(LEAST_INFORMATION * len(self.y), 1e-14 * values[-1])
        root = vectors[:, ~unbounded] / np.sqrt(values[~unbounded])
        return Ascent(point.position, point.value, root, vectors[:, unbounded], False)


def fit(family: Family, X: Floats, y: Floats, offset: Floats, R: Floats, start: Floats) -> Ascent:
    """Maximise the likelihood over the coefficients of `X`, of full rank and with QR factor `R`."""
    result = _fit_whitened(family, X, y, offset, R / np.sqrt(len(y)), start)
    if result.converged:
        return result
    # One extreme row can look like separation. But then the rows that are not predicted perfectly
    # determine every coefficient by themselves, and they give a better basis and start.
    _, score, weight = family.derivatives(y, X @ result.position + offset)
    rows = np.flatnonzero(abs(score) + weight > PERFECT)
    if len(rows) < X.shape[1] or is_aliased(R := r_factor(X[rows])).any():
        return result
    R /= np.sqrt(len(rows))
    inner = _fit_whitened(family, X[rows], y[rows], offset[rows], R, result.position)
    retried = _fit_whitened(family, X, y, offset, R, inner.position) if inner.converged else result
    return retried if retried.converged else result


def _fit_whitened(
    family: Family, X: Floats, y: Floats, offset: Floats, R: Floats, start: Floats
) -> Ascent:
    basis = lapack.dtrtri(R)[0]
    likelihood = _Likelihood(family, basis.T @ X.T, y, offset)
    found = likelihood.solve(R @ start)
    return found._replace(
        position=basis @ found.position,
        root=basis @ found.root,
        unbounded=basis @ found.unbounded,
        evaluations=likelihood.evaluations,
    )
