"""Normal priors on a regression's coefficients."""

from typing import Any, NamedTuple

import numpy as np

from mhkernels.models.factor import Factor
from mhkernels.support.arrays import Floats, Ints

DEFAULT_SPREAD = 5.0  # of each orthonormal component of the linear predictor


class Prior(NamedTuple):
    """A prior under which `whitener @ (beta - mean)` is standard normal. beta has `columns`."""

    mean: Floats
    whitener: Floats  # triangular, with no rows for a flat prior
    columns: Ints

    @property
    def constant(self) -> float:
        """The log normalising constant, which `log_prior` leaves out."""
        return float(np.log(abs(self.whitener.diagonal()) / np.sqrt(2 * np.pi)).sum())


def log_prior(beta: Floats, mean: Floats, whitener: Floats) -> Any:
    return -0.5 * np.sum((whitener @ (beta - mean)) ** 2)


def flat_prior(columns: Ints) -> Prior:
    return Prior(np.zeros(len(columns)), np.zeros((0, len(columns))), columns)


def default_prior(factor: Factor, rows: int, centre: Floats, unit: float) -> Prior:
    """Zellner's g-prior about `centre`, chosen because it does not depend on units or origins."""
    return Prior(centre, factor.root / (DEFAULT_SPREAD * unit * np.sqrt(rows)), factor.kept)
