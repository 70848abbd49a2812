"""Hessians by central differences of an exact gradient, along the columns of a frame.

Each takes 2 m gradients, and 2 more whenever a column's step proves wrong.
"""

import numpy as np

from mhkernels.optimize.climb import RESOLVED
from mhkernels.optimize.derivatives import COARSE_STEP, Derivatives, central, least_noise
from mhkernels.optimize.newton import room
from mhkernels.optimize.quasi_newton import Slopes
from mhkernels.support.arrays import Floats

FINE_STEPS = 3e-3, 0.1  # the range of the first step, which is longer where rounding is coarse
SHORTENING, MOST_SHORTENINGS = 10.0, 4
ACCURATE = 1e-6  # the error in a curvature of 1 that needs no shorter step
MOST_RESCALINGS = 8
TOLERATED = 8.0  # the factor by which a column may miss its width, and still measure it


def _on_both_sides(slopes: Slopes, position: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """The (2, k) values and (2, k, d) gradients at the ends of k steps. NaN is beyond a wall."""
    values, gradients = slopes(position + np.vstack([steps, -steps]))
    gradients = np.where(values[:, None] > -np.inf, gradients, np.nan)
    return values.reshape(2, -1), gradients.reshape(2, len(steps), -1)


def coarse_hessian(
    slopes: Slopes, position: Floats, frame: Floats, widest: Floats
) -> tuple[Floats, Derivatives]:
    """The frame with each column about one width long, and the derivatives along that.

    Steps are wide, as in `coarse_differences`. The error is infinite if one met a wall.
    """
    frame, (gradient,) = frame.copy(), slopes(position[None])[1]
    drops, off = np.empty_like(frame.T), np.arange(frame.shape[1])
    walled = np.zeros(len(off), bool)
    for attempt in range(MOST_RESCALINGS):
        columns = frame.T[off]
        up, down = _on_both_sides(slopes, position, COARSE_STEP * columns)[1]
        drops[off] = (down - up) / (2 * COARSE_STEP)
        diagonal = np.einsum("ij,ij->i", drops[off], columns)
        wall = ~np.isfinite(diagonal)
        # On a straight slope a longer column would only reach other ground.
        most = np.clip(np.minimum(room(columns.T, widest), 10 / abs(columns @ gradient)), 1, 1e3)
        stretch = np.clip(abs(diagonal) ** -0.5, 1e-4, np.where(walled[off], 1, most))
        stretch[wall] = 0.05
        walled[off] = wall | (walled[off] & (abs(diagonal) < 0.25))
        wrong = (stretch > TOLERATED) | (stretch < 1 / TOLERATED)
        if not wrong.any() or attempt + 1 == MOST_RESCALINGS:
            break
        off = off[wrong]
        frame[:, off] *= stretch[wrong]
    curvature = drops @ frame
    curvature = (curvature + curvature.T) / 2
    known = np.isfinite(curvature)
    error = 0.0 if known.all() and not walled.any() else np.inf
    curvature = np.where(known, curvature, np.eye(len(known)))
    return frame, Derivatives(gradient @ frame, curvature, np.array(error), np.array(COARSE_STEP))


def fine_hessian(slopes: Slopes, position: Floats, value: float, frame: Floats) -> Derivatives:
    """Derivatives at one point to nearly full precision, as `extrapolated_differences` gives them.

    Values check the gradients. The two disagree where a step is too long, and also at a kink or a
    jump, which gradients alone would take for a smooth peak or not see.
    """
    m, gradient = frame.shape[1], slopes(position[None])[1][0] @ frame
    noise = least_noise(value, *_on_both_sides(slopes, position, frame.T[:4] / 3)[0] - value)
    widths = abs(frame).max(axis=1)
    grain = np.max(np.spacing(abs(position)) / widths, where=widths > 0, initial=0.0)
    h = float(np.clip(max(np.sqrt(noise / ACCURATE), grain / ACCURATE), *FINE_STEPS))
    curvature, errors, reach, off = np.eye(m), np.full(m, np.inf), np.zeros(m), np.arange(m)
    for attempt in range(1 + MOST_SHORTENINGS):
        values, gradients = _on_both_sides(slopes, position, h * frame.T[off])
        above, below = gradients @ frame
        rows, own = (below - above) / (2 * h), (np.arange(len(off)), off)
        third = (above[own] + below[own] - 2 * gradient[off]) / h**2
        slope, bend = central(values[0] - value, values[1] - value, h)
        error = 2 * np.maximum(abs(bend - rows[own]) - 4 * noise / h**2, 0)
        error += np.maximum(abs(slope - gradient[off] - third * h**2 / 6) - 4 * noise / h, 0)
        # A short step that rounding excuses from this check has not passed it.
        error += np.where(errors[off] > RESOLVED, 4 * noise / h**2, 0.0) * (attempt > 0)
        better = (error < errors[off]) & np.isfinite(rows).all(axis=1)
        kept = off[better]
        curvature[kept], errors[kept] = rows[better], error[better]
        reach[kept] = np.fmin(100 * h, 0.1 * abs(rows[own] / third))[better]
        off = off[(better & (error > ACCURATE)) | (errors[off] == np.inf)]
        if not len(off):
            break
        h /= SHORTENING
    error = errors.max() + np.linalg.norm(curvature - curvature.T, axis=0).max()
    gradient = np.where(np.isfinite(gradient), gradient, 0.0)
    return Derivatives(gradient, (curvature + curvature.T) / 2, error, np.minimum(reach.min(), 1))
