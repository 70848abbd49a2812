"""Covariances as triangular factors. Nothing is squared, so a condition number of 1e12 is fine."""

import math

import numpy as np

from mhkernels.support.arrays import Floats, Ints


def triangular(columns: Floats) -> Floats:
    """The lower-triangular L with L L' = columns columns'."""
    upper = np.asarray(np.linalg.qr(columns.T, mode="r"))
    return np.asarray(upper.T * np.where(np.diagonal(upper) < 0, -1.0, 1.0))


def invert(factors: Floats) -> Floats:
    """Of lower-triangular matrices. Their transposes need no pivots, so zeros stay exact."""
    return np.asarray(np.linalg.inv(factors.swapaxes(-1, -2)).swapaxes(-1, -2))


def log_determinant(factors: Floats) -> Floats:
    return np.asarray(np.log(np.diagonal(factors, axis1=-2, axis2=-1)).sum(axis=-1))


def conditional(factor: Floats, keep: Ints) -> Floats:
    """The factor of some coordinates given all the others."""
    if np.array_equal(keep, np.arange(len(factor))):
        return factor
    return triangular(invert(triangular(invert(factor)[:, keep].T)).T)


def row_norms(matrix: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("...j,...j->...", matrix, matrix)))


def log_sum_exp(values: Floats, axis: int = 0) -> Floats:
    top = np.maximum(values.max(axis=axis, keepdims=True), -1e308)
    return np.asarray(np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis))


def normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def student_constant(dof: Floats, d: int) -> Floats:
    """The log normalising constant of a standard Student-t."""
    logs = [math.lgamma((v + d) / 2) - math.lgamma(v / 2) for v in dof.tolist()]
    return np.asarray(logs - d / 2 * np.log(np.pi * dof))
