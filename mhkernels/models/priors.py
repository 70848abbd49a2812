"""Normal priors on a regression's coefficients."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from mhkernels.conjugate import inputs
from mhkernels.conjugate.design import by_label, prior_cov
from mhkernels.models.factor import Factor
from mhkernels.support.arrays import Floats, Ints

DEFAULT_SPREAD = 5.0  # of each orthonormal component of the linear predictor


class Prior(NamedTuple):
    """`whitener @ (beta - mean)` is standard normal, over the coefficients in `columns`."""

    mean: Floats
    whitener: Floats  # triangular, with no rows for a flat prior
    columns: Ints

    @property
    def constant(self) -> float:
        """What `log_prior` leaves out."""
        return float(np.log(abs(self.whitener.diagonal()) / np.sqrt(2 * np.pi)).sum())


def log_prior(beta: Floats, mean: Floats, whitener: Floats) -> Any:
    return -0.5 * np.sum((whitener @ (beta - mean)) ** 2)


def flat_prior(columns: Ints) -> Prior:
    return Prior(np.zeros(len(columns)), np.zeros((0, len(columns))), columns)


def default_prior(factor: Factor, rows: int, centre: Floats, unit: float) -> Prior:
    """Zellner's g-prior about the constant model. No change of units or origin moves it."""
    return Prior(centre, factor.root / (DEFAULT_SPREAD * unit * np.sqrt(rows)), factor.kept)


def given_prior(labels: tuple[str, ...], mean: Any, sd: Any, var: Any) -> Prior:
    cov = prior_cov(by_label(sd, labels, "sd"), by_label(var, labels, "var"), len(labels))
    centre = inputs.prior_mean(by_label(mean, labels, "mean"), cov)
    centre = inputs.one_for_each(centre, "mean", len(labels), "coefficients")
    root = np.linalg.cholesky(np.asarray(cov))
    whitener = linalg.solve_triangular(root, np.eye(len(labels)), lower=True)
    return Prior(centre.copy(), whitener, np.arange(len(labels)))
