"""Compares a gradient with differences of the function, before it is used.

A wrong gradient cannot bias a Metropolis-adjusted move, only slow it, so nothing else would tell.
"""

from collections.abc import Callable

import numpy as np

from mhkernels.kernels.state import INTEGER, Space
from mhkernels.support.arrays import Floats
from mhkernels.target.parameters.layout import Layout, listing
from mhkernels.target.parameters.space import movable

MOST_GROUPS = 24  # of coordinates, each of which is moved as one
STEPS = 4.0 ** -np.arange(1, 12, 2.0)
TOLERANCE = 0.003  # of the change that the gradient predicts, if no terms were to cancel
POINTS = 2


def disagreement(
    space: Space,
    layout: Layout,
    start: Floats,
    gradients: Callable[[Floats], Floats],
    values: Callable[[Floats], Floats],
) -> str | None:
    """Where the gradient is plainly wrong at every point tried near `start`, or None.

    `gradients` and `values` take positions. The start itself is often on a kink.
    """
    rng, on = np.random.default_rng(0), np.flatnonzero(movable(space) & (space.kind != INTEGER))
    groups = np.array_split(on, min(len(on), MOST_GROUPS))
    size = np.where(start == 0, 1.0, np.minimum(abs(start), 1.0))
    size[np.isfinite(space.low) | np.isfinite(space.high)] = 1.0
    wrong, shown = np.ones(len(groups), bool), ""
    for _ in range(POINTS):
        near = np.tile(start, (3, 1))
        near[:, on] += [[0.1], [1e-3], [0.0]] * size[on] * rng.uniform(0.2, 1, len(on))
        position = near[np.argmax(np.isfinite(values(near)))]
        (gradient,) = gradients(position[None])
        # Each coordinate changes the function by about 1 at most, so that none hides another.
        moves = np.zeros((len(groups), len(start)))
        for move, group in zip(moves, groups, strict=True):
            move[group] = rng.choice([-1, 1], len(group)) / (1 / size + abs(gradient))[group]
        found, spread = _slopes(values, position, moves)
        expected = moves @ gradient
        allowed = TOLERANCE * np.maximum(np.linalg.norm(moves * gradient, axis=1), abs(found))
        wrong &= abs(found - expected) > allowed + 10 * spread
        if not wrong.any():
            return None
        k = int(np.argmax(wrong))
        if len(groups[k]) == 1:
            scale = moves[k, groups[k][0]]
            shown = f": it gave {expected[k] / scale:.6g} where they gave {found[k] / scale:.6g}"
    labels = [layout.labels[i] for i in groups[k]]
    where = listing(labels, 1) if len(labels) == 1 else f"one of {labels[0]} to {labels[-1]}"
    return f"it disagrees with differences of the function in {where}{shown}"


def _slopes(
    values: Callable[[Floats], Floats], position: Floats, moves: Floats
) -> tuple[Floats, Floats]:
    """The slope along each move, from the pair of steps that agree best, and its uncertainty."""
    slopes, rounding = np.empty((2, len(STEPS), len(moves)))
    for k, step in enumerate(STEPS):
        above, below = values(position + step * np.vstack([moves, -moves])).reshape(2, -1)
        single = np.array_equal(above, above.astype(np.float32))
        precision = np.finfo(np.float32 if single else np.float64).eps
        slopes[k], rounding[k] = (above - below) / (2 * step), precision * abs(above) / step
    spread = np.nan_to_num(abs(np.diff(slopes, axis=0)) + rounding[1:], nan=np.inf, posinf=np.inf)
    best = spread.argmin(axis=0), np.arange(len(moves))
    return slopes[1:][best], spread[best]
