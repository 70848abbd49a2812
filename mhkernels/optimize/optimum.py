"""Finishing a climb, and finding out what is there when it is not a smooth peak."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from scipy import linalg, optimize

from mhkernels.optimize.axes import FALL, Axes, negligible, scan
from mhkernels.optimize.climb import MOST_POLISHING, RESOLVED, polish
from mhkernels.optimize.derivatives import values_at
from mhkernels.optimize.newton import Iterate, axis_frame
from mhkernels.optimize.surface import Surface
from mhkernels.support.arrays import Floats, Ints

MOST_ROUNDS = 12
NUDGE = 1e-13  # relative: a change in a coordinate's last digits
MOST_FOR_DIRECT_SEARCH = 20  # coordinates
MOST_FOR_SECOND_OPINION = 100  # coordinates in which values alone may find a peak smooth after all
POLISHED_COLUMNS, LEAST_POLISHING = 6000, 8  # of Hessians by gradients, and iterations in any case
MOST_FLAT = 3  # iterations; a frame stretched further would follow the rounding in the gradient
FLAT = 1e-6  # a curvature, in widths along the axes
INVOLVED = 1e-3  # a coordinate's share of a flat direction

Kind = Literal["bound", "runaway", "flat", "wall", "rough", "spike"]


@dataclass(frozen=True)
class Optimum:
    """Where a climb ended, and the coordinates at fault there, which its frame leaves out."""

    point: Iterate
    faults: dict[Kind, Ints] = field(default_factory=dict)
    limit: Floats | None = None  # the position, with active bounds reached


def finish(surface: Surface, point: Iterate, on: Ints, start: Floats) -> Optimum:
    """Polish over the coordinates `on`, and diagnose any end that is not a smooth peak.

    A point without a frame gets one from the axes. `start` shows which way a flat ridge was
    climbed.
    """
    optimum = _finish(surface, point, on, start)
    if "rough" in optimum.faults and surface.slopes and len(on) <= MOST_FOR_SECOND_OPINION:
        # The fault may be the gradient's, or noise that only long steps average out.
        point = replace(optimum.point, frame=np.empty((0, 0)))
        return _finish(replace(surface, by_gradient=False), point, on, start)
    return optimum


def _polish(surface: Surface, point: Iterate) -> Iterate:
    if not (surface.slopes and point.frame.size):
        return polish(surface, point)
    most = int(np.clip(POLISHED_COLUMNS // point.frame.shape[1], LEAST_POLISHING, MOST_POLISHING))
    return polish(surface, point, lambda _, *place: surface.derivatives(*place), most, MOST_FLAT)


def _finish(surface: Surface, point: Iterate, on: Ints, start: Floats) -> Optimum:
    if point.frame.size and (point := _polish(surface, point)).regular:
        return Optimum(point)
    for _ in range(MOST_ROUNDS):
        before = point.value
        optimum = _examine(surface, point, on, start)
        point = optimum.point
        finite = np.setdiff1d(on, optimum.faults.get("runaway", []))
        if optimum.faults and len(spikes := _spikes(surface, point, finite)):
            return Optimum(replace(point, regular=False), {"spike": spikes})
        if not optimum.faults or point.value <= before + negligible(before):
            return optimum
        if "rough" in optimum.faults and surface.slopes:
            break  # gradients only creep along a crease
    return optimum if point.regular else Optimum(point, {"rough": on})


def _spikes(surface: Surface, point: Iterate, on: Ints) -> Ints:
    """The coordinates in whose last digits the function jumps, whichever way they change."""
    nudges = NUDGE * np.diag(point.position)[on]
    values = values_at(surface, point.position, np.stack([nudges, -nudges]))
    return on[np.all(abs(values - point.value) > FALL + negligible(point.value), axis=0)]


def _along_axes(point: Iterate, on: Ints, width: Floats) -> Iterate:
    """The point, with a frame that has the given widths along the coordinates `on`."""
    return Iterate(point.position, point.value, axis_frame(len(point.position), on, np.diag(width)))


def _examine(surface: Surface, point: Iterate, on: Ints, start: Floats) -> Optimum:
    """Hold still the coordinates that have no peak of their own, and climb over the rest."""
    axes = scan(surface, point, on)
    if axes.best.value > point.value + negligible(point.value):
        point = axes.best
        axes = scan(surface, point, on)
    faults, limit = _read_axes(surface, axes, on)
    free = ~(axes.open | axes.walled).any(axis=1)
    rest, width = on[free], axes.width[free]
    point = _polish(surface, _along_axes(point, rest, width))
    if not point.regular:
        point, joint = _without_flat_directions(surface, point, rest, start)
        for kind, coordinates in joint.items():
            faults[kind] = np.union1d(faults.get(kind, coordinates), coordinates)
    loose = ~axes.open.any(axis=1)
    if faults.keys() & {"wall", "rough"} and loose.sum() <= MOST_FOR_DIRECT_SEARCH:
        # A wall or a crease may run across the axes, with higher ground along it.
        found = _direct_search(surface, _along_axes(point, on[loose], axes.width[loose]))
        point = found if found.value > point.value + negligible(point.value) else point
    return Optimum(point, faults, np.where(np.isnan(limit), point.position, limit))


def _read_axes(surface: Surface, axes: Axes, on: Ints) -> tuple[dict[Kind, Ints], Floats]:
    """Faults that show along single axes, and where each active bound lies (else NaN)."""
    space = surface.space
    found: dict[Kind, list[int]] = {}
    limit = np.full(len(space.kind), np.nan)
    for k, i in enumerate(on):
        down, up = axes.open[k]
        two_ends = np.isfinite(space.high[i]) and (np.isfinite(space.low[i]) or i > space.start[i])
        bounded_below = np.isfinite([space.low[i], space.high[i]]).any() or i > space.start[i]
        if down and up:
            found.setdefault("flat", []).append(i)
        elif surface.is_transformed(i) and ((down and bounded_below) or (up and two_ends)):
            found.setdefault("bound", []).append(i)
            limit[i] = axes.farthest[k, int(up)]
        elif down or up:
            found.setdefault("runaway", []).append(i)
        elif axes.walled[k].any():
            found.setdefault("wall", []).append(i)
    return {kind: np.array(coordinates) for kind, coordinates in found.items()}, limit


def _without_flat_directions(
    surface: Surface, point: Iterate, on: Ints, start: Floats
) -> tuple[Iterate, dict[Kind, Ints]]:
    """Polish with one coordinate of each flat direction held, and name those at fault.

    That leaves the standard errors of the other coordinates right.
    """
    width = scan(surface, point, on).width
    point = _along_axes(point, on, width)
    slopes = surface.derivatives(point.position, point.value, point.frame)
    values, vectors = np.linalg.eigh(slopes.curvature)
    flat = vectors[:, abs(values) < np.maximum(FLAT, 10 * slopes.error)]
    if slopes.error > RESOLVED or not flat.size or np.linalg.norm(slopes.gradient) > RESOLVED:
        return point, {"rough": on}
    kept = np.sort(linalg.qr(flat.T, pivoting=True)[2][flat.shape[1] :])
    point = _polish(surface, _along_axes(point, on[kept], width[kept]))
    kind: Kind = "flat"
    for origin in (start, np.zeros(len(start))):
        way = np.zeros(len(start))
        way[on] = width * (flat @ flat.T @ ((point.position - origin)[on] / width))
        behind, ahead = point.value - surface(point.position + np.array([-way, way]))
        if behind > RESOLVED and ahead < FLAT:
            kind = "runaway"
    return point, {kind: on[np.linalg.norm(flat, axis=1) > INVOLVED] if point.regular else on}


def _direct_search(surface: Surface, point: Iterate) -> Iterate:
    """Climb by Nelder and Mead's method, which needs no smoothness."""
    m = point.frame.shape[1]

    def depth(z: Floats) -> float:
        return -float(surface((point.position + point.frame @ z)[None])[0])

    corners = 0.1 * np.vstack([np.zeros(m), np.eye(m) - 0.3])
    options: Any = {"xatol": 1e-10, "fatol": np.inf, "maxfev": 500 * m, "adaptive": m > 2}
    options["initial_simplex"] = corners
    found = optimize.minimize(depth, corners[0], method="Nelder-Mead", options=options)
    return replace(point, position=point.position + point.frame @ found.x, value=-float(found.fun))
