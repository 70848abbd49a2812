"""Gradients and Hessians by finite differences, along the columns of a frame (see newton.py).

Steps are shares of the frame's columns, so the function's units do not matter. Arrays may have a
leading axis, with an entry for each of several points that are evaluated together.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mhkernels.support.arrays import Floats

Objective = Callable[[Floats], Floats]  # from (n, d) positions to their n values

ROUNDING = 4 * np.finfo(float).eps  # relative, in a value
NOISE = 1e3 * np.finfo(float).eps  # relative: what coarse differences allow for
COARSE_STEP = 0.15  # in standard deviations: wide enough to average over kinks and rounding
RATIO = 3.0
STEPS = RATIO ** -np.arange(14.0)  # that extrapolation chooses among


class Derivatives(NamedTuple):
    """The derivatives of an objective along the m columns of a frame."""

    gradient: Floats  # (..., m)
    curvature: Floats  # (..., m, m): minus the Hessian
    error: Floats  # of the curvature: 0 if not estimated, infinite if some could not be measured
    step: Floats  # the shortest distance over which the function was taken to be quadratic
    mixed: bool = True  # False if only the curvature's diagonal was measured


# From an objective, a position, its value and its frame.
Differentiator = Callable[[Objective, Floats, Any, Floats], Derivatives]


def rounding(value: float) -> float:
    """The rounding error to expect in a value of the objective."""
    return float(ROUNDING * max(abs(value), 1.0))


def values_at(objective: Objective, position: Floats, offsets: Floats) -> Floats:
    """The objective at each of the (..., k, d) offsets from a position, in one batch."""
    points = position[..., None, :] + offsets
    return objective(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])


def central(up: Floats, down: Floats, h: Floats | float) -> tuple[Floats, Floats]:
    """The slope and minus the second derivative, from the rises at distances h and -h."""
    return (up - down) / (2 * h), -(up + down) / h**2


def coarse_differences(
    objective: Objective, position: Floats, value: Floats, frame: Floats, mixed: bool = True
) -> Derivatives:
    """Derivatives at n points from one wide step, in 2 m evaluations and one for each `mixed` pair.

    They are good enough to steer by, even on a rough function or beside a wall of -inf.
    """
    m = frame.shape[-1]
    h = np.maximum(COARSE_STEP, np.sqrt(NOISE * abs(value)))[:, None]
    steps = frame.swapaxes(1, 2) * h[:, :, None]
    i, j = np.tril_indices(m, -1) if mixed else np.empty((2, 0), int)
    offsets = np.concatenate([steps, -steps, steps[:, i] + steps[:, j]], axis=1)
    rises = values_at(objective, position, offsets) - value[:, None]
    up, down = rises[:, :m], rises[:, m : 2 * m]
    gradient, diagonal = central(up, down, h)
    if (wall := ~np.isfinite(diagonal)).any():
        # Only the open side counts, and only if it rises. Its slope sets the width.
        side = np.maximum(up, down) / h
        gradient[wall] = np.where(side > 0, np.where(up > down, side, -side), 0.0)[wall]
        diagonal[wall] = np.clip(side**2, 1.0, 100.0)[wall]
    # Differences over many standard deviations say little about the slope.
    gradient[abs(diagonal) * h**2 > np.maximum(1e3, abs(value[:, None]))] = 0.0
    curvature = diagonal[:, :, None] * np.eye(m)
    pairs = (up[:, i] + up[:, j] - rises[:, 2 * m :]) / h**2
    pairs[~np.isfinite(pairs) | wall[:, i] | wall[:, j]] = 0.0
    curvature[:, i, j] = curvature[:, j, i] = pairs
    return Derivatives(gradient, curvature, np.where(wall.any(axis=1), np.inf, 0.0), h[:, 0], mixed)


def extrapolated_differences(
    objective: Objective, position: Floats, value: float, frame: Floats
) -> Derivatives:
    """Derivatives at one point to nearly full precision, in 2 m^2 + 26 m evaluations.

    Each column tries ever shorter steps and picks its own (Ridders 1982), so that neither noise in
    the function nor a nearby bound needs to be known.
    """

    def rises(offsets: Floats) -> Floats:
        return values_at(objective, position, np.stack([offsets, -offsets])) - value

    columns, h = frame.T, STEPS[:, None]
    up, down = rises(h[:, :, None] * columns)
    noise, (slopes, curvatures) = _noise(value, up, down), central(up, down, h)
    gradient = _best_steps(slopes, noise / h)[0]
    diagonal, errors, steps = _best_steps(curvatures, noise / h**2)
    curvature, shares = np.diag(diagonal), np.array([[0.5], [0.5 / RATIO]])
    for i in range(1, len(columns)):
        # Two columns at once, at half their steps: within any convex region that holds both.
        reach = steps[:i, None] * columns[:i] + steps[i] * columns[i]
        up, down = rises(shares[:, :, None] * reach)
        together = _extrapolated(central(up, down, shares)[1])[0]
        alone = steps[:i] ** 2 * diagonal[:i] + steps[i] ** 2 * diagonal[i]
        curvature[i, :i] = curvature[:i, i] = (together - alone) / (2 * steps[:i] * steps[i])
    known = np.isfinite(curvature)
    return Derivatives(
        np.where(np.isfinite(gradient), gradient, 0.0),
        np.where(known, curvature, np.eye(len(columns))),
        np.where(known.all() and np.isfinite(gradient).all(), errors.max(), np.inf),
        steps.min(),
    )


def _extrapolated(estimates: Floats) -> Floats:
    """Richardson's cancellation of the leading error between the estimates of successive steps."""
    return np.asarray((RATIO**2 * estimates[1:] - estimates[:-1]) / (RATIO**2 - 1))


def _best_steps(estimates: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
    """For each column: the extrapolation that its neighbours confirm best, its error and step."""
    better = _extrapolated(estimates)
    gaps = abs(np.diff(better, axis=0))
    # A polynomial extrapolates exactly from steps over which it is nothing like a parabola.
    bend = (0.05 * (better - estimates[:-1])) ** 2
    errors = np.maximum(gaps, np.vstack([gaps[1:], gaps[-1:]])) + bend[:-1] + noise[1:-1]
    errors = np.where(np.isnan(errors), np.inf, errors)
    best = (errors.argmin(axis=0), np.arange(estimates.shape[1]))
    return better[best], errors[best], STEPS[best[0]]


def least_noise(value: float, up: Floats, down: Floats) -> float:
    """The rounding in a value, which is greater if the rises about it show single precision."""
    values = value + np.append(up, down)
    single = np.any(up) and np.all(values == values.astype(np.float32))
    return float(rounding(value) + single * float(np.finfo(np.float32).eps) * abs(value))


def _noise(value: float, up: Floats, down: Floats) -> Floats:
    """The function's noise along each column: what no parabola explains at the shortest steps."""
    sums = (up + down)[-5:]
    misfits = np.nan_to_num(abs(sums[:-1] / RATIO**2 - sums[1:]), posinf=0.0)
    return np.asarray(np.maximum(least_noise(value, up, down), misfits.max(axis=0)))
