"""One step of Newton's method in product form (Coope 1987), from derivatives of any origin.

The inverse Hessian is kept as a factor, the frame: a matrix whose columns are, at a peak,
uncorrelated and one standard deviation long. Each step multiplies it by a change that makes the
curvature along its columns the identity, so that Newton's direction is the gradient along them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mhkernels.optimize.derivatives import Derivatives, Objective, values_at
from mhkernels.support.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Iterate:
    """A point on a climb, with its frame. A coordinate whose row there is zero is held still."""

    position: Floats
    value: float
    frame: Floats  # (d, m)
    regular: bool = False  # at a smooth peak, where frame @ frame.T is minus the inverse Hessian


class Rescaling(NamedTuple):
    """How the frames of n points change."""

    change: Floats  # (n, m, m): the new frame is the old one times this
    widths: Floats  # (n, any): the factors by which that stretches a frame
    peaked: Bools  # (n,): whether the function curves down in every direction that was measured


def axis_frame(d: int, on: Ints, factor: Floats) -> Floats:
    """The frame that moves the coordinates `on` by the square `factor`, and holds the others."""
    frame = np.zeros((d, len(on)))
    frame[on] = factor
    return frame


def principal_axes(curvature: Floats, widest: float) -> tuple[Floats, Floats, Floats]:
    """The eigenvalues and eigenvectors of a curvature, and the width along each, up to `widest`.

    Signs are dropped from the widths, so a step along these axes leads uphill even at a saddle.
    """
    values, vectors = np.linalg.eigh(curvature)
    return values, vectors, np.minimum(abs(values) ** -0.5, widest)


def room(frame: Floats, widest: Floats) -> Floats:
    """By what factor each column may grow before it is longer than `widest` in some coordinate."""
    return np.asarray((widest[:, None] / abs(frame)).min(axis=-2))


def damped_rescaling(slopes: Derivatives, most: Floats) -> Rescaling:
    """Rescale each column by at most `most`, then decorrelate them if mixed derivatives are known.

    Every factor is bounded, since the curvature far from a peak may be nothing like that at it.
    """
    diagonal = np.diagonal(slopes.curvature, axis1=1, axis2=2)
    identity = np.eye(diagonal.shape[1])
    stretch = np.clip(abs(diagonal) ** -0.5, 1e-4, np.where(slopes.gradient == 0, 100.0, 10.0))
    stretch = np.minimum(stretch, most)
    change = stretch[:, :, None] * identity
    if not slopes.mixed or len(identity) == 1:
        return Rescaling(change, stretch, np.all(diagonal > 0, axis=1))
    scaled = np.clip(slopes.curvature * stretch[:, :, None] * stretch[:, None], -10.0, 10.0)
    sound = stretch > 0.03  # a column that was far too long says nothing of correlations
    scaled[~(sound[:, :, None] & sound[:, None])] = 0.0
    scaled = np.where(identity, np.where(diagonal > 0, 1.0, -1.0)[:, None], scaled)
    values, vectors, widths = principal_axes(scaled, 10.0)
    change = change @ (vectors * widths[:, None]) @ vectors.swapaxes(1, 2)
    return Rescaling(change, np.hstack([stretch, widths]), np.all(values > 0, axis=1))


def with_bfgs(change: Floats, step: Floats, drop: Floats) -> Floats:
    """A diagonal `change`, then the BFGS update that explains the gradient's `drop` over `step`."""
    stretch = np.diagonal(change, axis1=1, axis2=2)
    step, drop = step / stretch, drop * stretch
    bend, length = np.einsum("ni,ni->n", step, drop), np.einsum("ni,ni->n", step, step)
    usable = bend > 1e-3 * np.sqrt(length * np.einsum("ni,ni->n", drop, drop))
    usable &= (bend > 1e-4 * length) & np.isfinite(bend * length)
    right = step / np.sqrt(bend * length)[:, None] - drop / bend[:, None]
    update = np.where(usable[:, None, None], step[:, :, None] * right[:, None], 0.0)
    return np.asarray(change + stretch[:, :, None] * update)


def full_step(frame: Floats, change: Floats, gradient: Floats) -> tuple[Floats, Floats, Floats]:
    """The changed frame, the gradient along it, and the full Newton step as an offset."""
    frame, gradient = frame @ change, np.einsum("...ij,...i->...j", change, gradient)
    return frame, gradient, np.einsum("...ij,...j->...i", frame, gradient)


def line_search(
    objective: Objective, position: Floats, offsets: Floats
) -> tuple[Ints, Floats, Floats]:
    """Try all (..., k, d) offsets in one batch. Return the best one's index, position and value."""
    values = values_at(objective, position, offsets)
    best = values.argmax(axis=-1)
    return best, position + offsets[*np.indices(best.shape), best], values.max(axis=-1)
