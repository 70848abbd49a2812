"""Compares a gradient with differences of the function, before it is used.

A wrong gradient cannot bias a Metropolis-adjusted move, only slow it, so nothing else would tell.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mhkernels.kernels.state import INTEGER, Space
from mhkernels.support.arrays import Bools, Floats, Ints
from mhkernels.target.parameters.layout import Layout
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
    wrong = np.ones(len(groups), bool)
    for _ in range(POINTS):
        near = np.tile(start, (3, 1))
        near[:, on] += [[0.1], [1e-3], [0.0]] * size[on] * rng.uniform(0.2, 1, len(on))
        position = near[np.argmax(np.isfinite(values(near)))]
        (gradient,) = gradients(position[None])
        # Each coordinate changes the function by about 1 at most, so that none hides another.
        lengths = rng.choice([-1, 1], len(start)) / (1 / size + abs(gradient))
        compare = partial(_compare, values, position, gradient, lengths)
        differs, found = compare(groups)
        wrong &= differs
        if not wrong.any():
            return None
    if not gradient.any():
        return "it is 0 in every entry, or has a NaN or an infinity, where the function has a slope"
    group, slope = groups[np.argmax(wrong)], found[np.argmax(wrong)]
    while len(group) > 1:
        differs, found = compare(groups := np.array_split(group, min(len(group), MOST_GROUPS)))
        if not differs.any():
            break
        group, slope = groups[np.argmax(differs)], found[np.argmax(differs)]
    first, last = group[[0, -1]]
    where = f"one of {layout.labels[first]} to {layout.labels[last]}"
    if first == last:
        theirs = f"they gave {slope / lengths[first]:.6g}"
        where = f"{layout.labels[first]}: it gave {gradient[first]:.6g} where {theirs}"
    return f"it disagrees with differences of the function in {where}"


def _compare(
    values: Callable[[Floats], Floats],
    position: Floats,
    gradient: Floats,
    lengths: Floats,
    groups: list[Ints],
) -> tuple[Bools, Floats]:
    """Whether the gradient is wrong as each group moves by its `lengths`, and the slopes found."""
    moves = np.zeros((len(groups), len(position)))
    for move, group in zip(moves, groups, strict=True):
        move[group] = lengths[group]
    grain = (moves != 0) @ abs(gradient * np.spacing(position))
    found, spread = _slopes(values, position, moves, grain)
    allowed = TOLERANCE * np.maximum(np.linalg.norm(moves * gradient, axis=1), abs(found))
    return abs(found - moves @ gradient) > allowed + 10 * spread, found


def _slopes(
    values: Callable[[Floats], Floats], position: Floats, moves: Floats, grain: Floats
) -> tuple[Floats, Floats]:
    """The slope along each move, from the pair of steps that agree best, and its uncertainty.

    `grain` is how much rounding the position may change the function.
    """
    slopes, rounding = np.empty((2, len(STEPS), len(moves)))
    for k, step in enumerate(STEPS):
        above, below = values(position + step * np.vstack([moves, -moves])).reshape(2, -1)
        single = np.array_equal(above, above.astype(np.float32))
        precision = np.finfo(np.float32 if single else np.float64).eps
        slopes[k] = (above - below) / (2 * step)
        rounding[k] = (precision * abs(above) + grain) / step
    # Steps too short for a coarse function to notice would agree perfectly on a slope of 0.
    rounding[(slopes == 0) & (np.isfinite(slopes) & (slopes != 0)).any(axis=0)] = np.inf
    spread = np.nan_to_num(abs(np.diff(slopes, axis=0)) + rounding[1:], nan=np.inf, posinf=np.inf)
    best = spread.argmin(axis=0), np.arange(len(moves))
    return slopes[1:][best], spread[best]
