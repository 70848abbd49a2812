"""Covariances as triangular factors. Nothing is squared, so a condition number of 1e12 is fine."""

import numpy as np

from mhkernels.support.arrays import Floats, Ints


def triangular(columns: Floats) -> Floats:
    """The lower-triangular L with L L' = columns columns'."""
    upper = np.asarray(np.linalg.qr(columns.T, mode="r"))
    return np.asarray(upper.T * np.where(np.diagonal(upper) < 0, -1.0, 1.0))


def invert(factors: Floats) -> Floats:
    """Invert lower-triangular matrices. Their transposes need no pivots, so zeros stay exact."""
    return np.asarray(np.linalg.inv(factors.swapaxes(-1, -2)).swapaxes(-1, -2))


def log_determinant(factors: Floats) -> Floats:
    """The log determinant of each triangular matrix."""
    return np.asarray(np.log(np.diagonal(factors, axis1=-2, axis2=-1)).sum(axis=-1))


def conditional(factor: Floats, keep: Ints) -> Floats:
    """The factor of some coordinates given all the others."""
    if np.array_equal(keep, np.arange(len(factor))):
        return factor
    return triangular(invert(triangular(invert(factor)[:, keep].T)).T)
