"""Hessians by central differences of an exact gradient, along the columns of a frame.

Each takes 2 m gradients, and 2 more whenever a column's step proves wrong.
"""

import numpy as np

from mhkernels.optimize.derivatives import COARSE_STEP, Derivatives
from mhkernels.optimize.newton import room
from mhkernels.optimize.quasi_newton import Slopes
from mhkernels.support.arrays import Floats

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
