"""Newton's method on finite differences, and the test that it ended on a true, smooth peak.

Differences are taken along the columns of a frame, which in the end are uncorrelated and one
standard error long. Each column picks its own step from a ladder (Ridders 1982), so that neither
units, nor noise in the function, nor a nearby bound needs to be known.
"""

from dataclasses import dataclass

import numpy as np

from mhkernels.optimize.climb import Objective
from mhkernels.support.arrays import Floats

RATIO = 3.0
LADDER = RATIO ** -np.arange(14.0)
STRIDES = 2.0 ** np.array([0, 1, 2, 4, 6, -1, -2, -3, -4, -6, -8, -11, -14, -18, -22])
ROUNDING = 4 * np.finfo(float).eps
RESOLVED = 0.01  # the largest error in a curvature of 1 that still gives a standard error
MOST_STRETCH = 100.0  # of the frame, in one iteration
MOST_ITERATIONS = 300
PATIENCE = 4


@dataclass(frozen=True)
class Top:
    """Where a climb ended. If `regular`, frame @ frame.T is the inverse of minus the Hessian."""

    position: Floats
    value: float
    frame: Floats  # (d, m)
    regular: bool = False


@dataclass(frozen=True)
class Slopes:
    """Derivatives along a frame. Whatever could not be measured has an infinite error."""

    gradient: Floats
    curvature: Floats  # minus the Hessian
    error: float  # of the curvature
    step: float  # the shortest in use: the function is quadratic over this distance


def rounding(value: float) -> float:
    return float(ROUNDING * max(abs(value), 1.0))


def _extrapolated(estimates: Floats) -> Floats:
    """Richardson's cancellation of the leading error between neighbouring rungs."""
    return np.asarray((RATIO**2 * estimates[1:] - estimates[:-1]) / (RATIO**2 - 1))


def _best_rungs(estimates: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
    """For each column: the extrapolation that its neighbours confirm best, its error and step."""
    better = _extrapolated(estimates)
    gaps = abs(np.diff(better, axis=0))
    # A polynomial extrapolates exactly from steps over which it is nothing like a parabola.
    bend = (0.05 * (better - estimates[:-1])) ** 2
    errors = np.maximum(gaps, np.vstack([gaps[1:], gaps[-1:]])) + bend[:-1] + noise[1:-1]
    errors = np.where(np.isnan(errors), np.inf, errors)
    best = (errors.argmin(axis=0), np.arange(estimates.shape[1]))
    return better[best], errors[best], LADDER[best[0]]


def _noise(value: float, up: Floats, down: Floats) -> Floats:
    """For each column: what a parabola cannot explain on the lowest rungs."""
    values = value + np.append(up, down)
    single = np.any(up) and np.all(values == values.astype(np.float32))
    least = rounding(value) + single * float(np.finfo(np.float32).eps) * abs(value)
    sums = (up + down)[-5:]
    misfits = np.nan_to_num(abs(sums[:-1] / RATIO**2 - sums[1:]), posinf=0.0)
    return np.asarray(np.maximum(least, misfits.max(axis=0)))


def measure(objective: Objective, top: Top) -> Slopes:
    def rises(offsets: Floats) -> Floats:
        points = top.position + np.stack([offsets, -offsets])
        values = objective(points.reshape(-1, points.shape[-1]))
        return values.reshape(points.shape[:-1]) - top.value

    columns, h = top.frame.T, LADDER[:, None]
    up, down = rises(h[:, :, None] * columns)
    noise = _noise(top.value, up, down)
    gradient = _best_rungs((up - down) / (2 * h), noise / h)[0]
    diagonal, errors, steps = _best_rungs(-(up + down) / h**2, noise / h**2)
    curvature = np.diag(diagonal)
    for i in range(1, len(columns)):
        # Two columns at once, at half their steps: within any convex region that holds both.
        reach = steps[:i, None] * columns[:i] + steps[i] * columns[i]
        shares = np.array([[0.5], [0.5 / RATIO]])
        together = _extrapolated(-rises(shares[:, :, None] * reach).sum(axis=0) / shares**2)[0]
        alone = steps[:i] ** 2 * diagonal[:i] + steps[i] ** 2 * diagonal[i]
        curvature[i, :i] = curvature[:i, i] = (together - alone) / (2 * steps[:i] * steps[i])
    known = np.isfinite(curvature)
    return Slopes(
        np.where(np.isfinite(gradient), gradient, 0.0),
        np.where(known, curvature, np.eye(len(columns))),
        float(errors.max()) if known.all() and np.isfinite(gradient).all() else np.inf,
        float(steps.min()),
    )


def newton(objective: Objective, top: Top) -> Top:
    if not top.frame.size:
        return Top(top.position, top.value, top.frame, True)
    idle, last_distance = 0, np.inf
    for _ in range(MOST_ITERATIONS):
        slopes = measure(objective, top)
        values, vectors = np.linalg.eigh(slopes.curvature)
        change = vectors / np.sqrt(np.maximum(abs(values), MOST_STRETCH**-2))
        frame, gradient = top.frame @ change, change.T @ slopes.gradient
        distance = float(np.linalg.norm(gradient))
        # Kantorovich's condition: the peak lies well within the range where the parabola holds.
        # A slope that only levels off, towards a bound or infinity, can never meet it.
        near = slopes.error < RESOLVED * values[0] and distance < 0.01 * slopes.step
        strides = STRIDES[:1] if near else STRIDES
        trials = top.position + strides[:, None] * (frame @ gradient)
        if values[0] < -slopes.error:  # at a saddle, the gradient shows no way up
            trials = np.vstack([trials, top.position + np.outer(STRIDES, frame[:, 0])])
        heights = objective(trials)
        best = heights.argmax()
        rose = heights[best] > top.value + 10 * rounding(top.value)
        if near and heights[best] > -np.inf:
            done = distance < 1e-5 * slopes.step or distance > 0.5 * last_distance
            regular = done and values[0] > 0.25 and values[-1] < 4
            top = Top(trials[best], heights[best], frame, regular)
        elif rose:
            top = Top(trials[best], heights[best], frame)
        else:
            top = Top(top.position, top.value, frame)
        idle, last_distance = 0 if rose else idle + 1, distance
        # A frame that has shrunk to the spacing of the floats is in a spike.
        resolved = np.all(
            abs(frame).max(axis=1) >= ROUNDING * abs(top.position) * frame.any(axis=1)
        )
        if top.regular or idle > PATIENCE or not (resolved and np.isfinite(frame).all()):
            break
    return top
