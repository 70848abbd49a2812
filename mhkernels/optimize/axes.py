"""Walks along one coordinate at a time, which find widths, bounds, walls and plateaus."""

from dataclasses import dataclass

import numpy as np

from mhkernels.kernels.state import PERIODIC
from mhkernels.optimize.derivatives import rounding
from mhkernels.optimize.newton import Iterate
from mhkernels.optimize.surface import Surface
from mhkernels.support.arrays import Bools, Floats, Ints
from mhkernels.target.parameters.space import at_positions

FALL = 0.5  # one standard error
STOPS = 130  # on each side of a point
EXTREME = 80.0  # on a log or logit scale, where overflow in the function is no wall
# Stops on such a scale, which lead off the plateau beside a bound however far out one stands.
LANDMARKS = np.r_[-700, -300, -150, np.linspace(-EXTREME, EXTREME, 81), 150, 300, 700]


@dataclass(frozen=True)
class Axes:
    """What a scan found: a row for each coordinate, and any two columns for down and up."""

    width: Floats
    open: Bools  # the function never falls on that side
    walled: Bools  # it ends there, in -inf or NaN, before it has begun to fall
    farthest: Floats  # the last stop on that side
    best: Iterate  # the highest point that was met


def negligible(value: float) -> float:
    """The largest change in a value of the function that counts as none."""
    return 1e-10 + 100 * rounding(value)


def _stops(surface: Surface, i: int, here: float, sign: float) -> Floats:
    """The values of coordinate i to try on one side, nearest first, padded with infinity."""
    space = surface.space
    if surface.is_transformed(i):
        ahead = sign * (LANDMARKS - here)
        distances = np.unique(np.r_[np.geomspace(1e-13, 2, 35), ahead[ahead > 0]])
    else:
        farthest = np.clip(1e15 * abs(here), 1e15, 1e308)
        if space.kind[i] == PERIODIC:
            farthest = (space.high[i] - space.low[i]) / 2
        distances = np.geomspace(1e-14 * abs(here) or 1e-30, farthest, STOPS)
    padded: Floats = np.pad(distances, (0, STOPS - len(distances)), constant_values=np.inf)
    return here + sign * padded


def scan(surface: Surface, point: Iterate, on: Ints) -> Axes:
    """Walk both ways along each coordinate, until the function has fallen or ended."""
    coordinate = np.repeat(on, 2)
    here = point.position[coordinate]
    stops = np.array([_stops(surface, i, point.position[i], s) for i in on for s in (-1, 1)])
    farthest, fall = here.copy(), np.zeros(len(here))
    fell, ended = np.zeros((2, len(here)), bool)
    best, sides = point, np.arange(len(here))
    for k in range(STOPS):
        sides = sides[np.isfinite(stops[sides, k])]
        if not len(sides):
            break
        points = np.tile(point.position, (len(sides), 1))
        points[np.arange(len(sides)), coordinate[sides]] = stops[sides, k]
        values = surface(points)
        if values.max() > best.value:
            best = Iterate(points[values.argmax()], values.max(), point.frame)
        finite = values > -np.inf
        if not finite.all():
            inside = at_positions(surface.space, points).log_jacobian > -np.inf
            transformed = np.array([surface.is_transformed(i) for i in coordinate[sides]])
            ended[sides] = ~finite & inside & ~(transformed & (abs(stops[sides, k]) >= EXTREME))
        sides, values = sides[finite], values[finite]
        farthest[sides] = stops[sides, k]
        fall[sides] = np.maximum(fall[sides], point.value - values)
        fell[sides] = fall[sides] > FALL + negligible(point.value)
        sides = sides[~fell[sides]]
    level = fall <= negligible(point.value)
    distance = abs(farthest - here)
    widths = np.where(fell, distance * np.maximum(np.sqrt(FALL / fall), 0.3), np.inf)
    width = widths.reshape(-1, 2).min(axis=1)
    width = np.where(np.isfinite(width), width, distance.reshape(-1, 2).max(axis=1))
    is_open, walled = (side.reshape(-1, 2) for side in (level & ~ended, ended & (fall < 1e-6)))
    return Axes(width, is_open, walled, farthest.reshape(-1, 2), best)
