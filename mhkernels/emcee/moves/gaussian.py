"""The Gaussian random walk."""

from typing import Any

import numpy as np

from mhkernels.emcee import arguments
from mhkernels.emcee.moves.mh import MHMove
from mhkernels.emcee.moves.move import Random
from mhkernels.emcee.subclasses import overrides
from mhkernels.engine.program import Step
from mhkernels.kernels.state import WALK
from mhkernels.support.arrays import Floats


class GaussianMove(MHMove):
    """A Gaussian walk. `cov` is a variance, a vector of variances or a covariance matrix.

    `mode` changes all coordinates ("vector"), or one that is "random" or next in a "sequential"
    order. `factor` scales each step by a log-uniform number between 1 / factor and factor.
    """

    def __init__(self, cov: Any, mode: str = "vector", factor: float | None = None) -> None:
        cov = arguments.floats("cov", cov).astype(np.float64)
        if cov.ndim > 2 or len(set(cov.shape)) > 1 or not np.isfinite(cov).all():
            raise ValueError("cov must be a finite number, vector or square matrix")
        modes = ["vector"] if cov.ndim == 2 else ["vector", "random", "sequential"]
        if mode not in modes:
            raise ValueError(f"with this cov, mode must be one of {modes}, not {mode!r}")
        if factor is not None and not factor >= 1:
            raise ValueError(f"factor must be at least 1, not {factor}")
        self._root, self._mode, self._factor, self._next = _square_root(cov), mode, factor, 0
        super().__init__(self._propose, len(cov) if cov.ndim else None)

    def _kernel(self, nwalkers: int, ndim: int) -> Step | None:
        if self._mode != "vector" or self._factor or overrides(self, MHMove, "get_proposal"):
            return None
        if self._root.ndim == 2:
            return Step(WALK, "Gaussian", np.arange(ndim), factor=self._root)
        return Step(WALK, "Gaussian", np.arange(ndim), steps=np.full(ndim, self._root))

    def _propose(self, coords: Floats, random: Random) -> tuple[Floats, Floats]:
        count, ndim = coords.shape
        noise = random.standard_normal(coords.shape)
        steps = noise @ self._root.T if self._root.ndim == 2 else noise * self._root
        if self._mode == "random":
            steps *= np.arange(ndim) == random.randint(ndim, size=(count, 1))
        elif self._mode == "sequential":
            steps *= np.arange(ndim) == self._next
            self._next = (self._next + 1) % ndim
        return coords + steps * (self._factor or 1.0) ** random.uniform(-1, 1), np.zeros(count)


def _square_root(cov: Floats) -> Floats:
    """Standard deviations; or for a matrix, even a singular one, a lower triangular root."""
    values, vectors = np.linalg.eigh(cov) if cov.ndim == 2 else (cov, None)
    if values.min() < -1e-8 * abs(values).max():
        raise ValueError("cov must be positive semidefinite")
    if vectors is None:
        return np.asarray(np.sqrt(np.maximum(cov, 0.0)))
    try:
        return np.asarray(np.linalg.cholesky(cov))
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.qr((vectors * np.sqrt(np.maximum(values, 0.0))).T, "r")).T
