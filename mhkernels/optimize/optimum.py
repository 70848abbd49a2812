"""Finishing a climb, and finding out what is there when it is not a smooth peak."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from scipy import linalg, optimize

from mhkernels.optimize.axes import FALL, Axes, negligible, scan
from mhkernels.optimize.newton import RESOLVED, Top, measure, newton
from mhkernels.optimize.surface import Surface
from mhkernels.support.arrays import Floats, Ints

MOST_ROUNDS = 12
NUDGE = 1e-13
MOST_FOR_DIRECT_SEARCH = 20  # coordinates
FLAT = 1e-6  # a curvature, in widths along the axes
INVOLVED = 1e-3  # a coordinate's share of a flat direction

Kind = Literal["bound", "runaway", "flat", "wall", "rough", "spike"]


@dataclass(frozen=True)
class Optimum:
    """A top, whose frame leaves out the coordinates that are at fault."""

    top: Top
    faults: dict[Kind, Ints] = field(default_factory=dict)
    limit: Floats | None = None  # the position, with active bounds reached


def finish(surface: Surface, top: Top, on: Ints, start: Floats) -> Optimum:
    """Climb over the coordinates `on`. Without a frame, `top` gets one from the axes."""
    if top.frame.size and (top := newton(surface, top)).regular:
        return Optimum(top)
    for _ in range(MOST_ROUNDS):
        before = top.value
        optimum = _examine(surface, top, on, start)
        top = optimum.top
        finite = np.setdiff1d(on, optimum.faults.get("runaway", []))
        if optimum.faults and len(needles := _needles(surface, top, finite)):
            return Optimum(replace(top, regular=False), {"spike": needles})
        if not optimum.faults or top.value <= before + negligible(before):
            return optimum
    return optimum if top.regular else Optimum(top, {"rough": on})


def _needles(surface: Surface, top: Top, on: Ints) -> Ints:
    """The coordinates in whose last digits the function jumps, whichever way they change."""
    nudges = NUDGE * np.diag(top.position)[on]
    values = surface(top.position + np.vstack([nudges, -nudges])).reshape(2, -1)
    return on[np.all(abs(values - top.value) > FALL + negligible(top.value), axis=0)]


def _along_axes(top: Top, on: Ints, width: Floats) -> Top:
    return Top(top.position, top.value, np.eye(len(top.position))[:, on] * width)


def _examine(surface: Surface, top: Top, on: Ints, start: Floats) -> Optimum:
    """Hold still the coordinates that have no peak of their own, and climb over the rest."""
    axes = scan(surface, top, on)
    if axes.best.value > top.value + negligible(top.value):
        top = axes.best
        axes = scan(surface, top, on)
    faults, limit = _read_axes(surface, axes, on)
    free = ~(axes.open | axes.walled).any(axis=1)
    rest, width = on[free], axes.width[free]
    top = newton(surface, _along_axes(top, rest, width))
    if not top.regular:
        top, joint = _without_flat_directions(surface, top, rest, start)
        for kind, coordinates in joint.items():
            faults[kind] = np.union1d(faults.get(kind, coordinates), coordinates)
    loose = ~axes.open.any(axis=1)
    if faults.keys() & {"wall", "rough"} and loose.sum() <= MOST_FOR_DIRECT_SEARCH:
        # A wall or a crease may run across the axes, with higher ground along it.
        found = _direct_search(surface, _along_axes(top, on[loose], axes.width[loose]))
        top = found if found.value > top.value + negligible(top.value) else top
    return Optimum(top, faults, np.where(np.isnan(limit), top.position, limit))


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
    surface: Surface, top: Top, on: Ints, start: Floats
) -> tuple[Top, dict[Kind, Ints]]:
    """Hold one coordinate of each flat direction, which leaves the others' errors right."""
    width = scan(surface, top, on).width
    top = _along_axes(top, on, width)
    slopes = measure(surface, top)
    values, vectors = np.linalg.eigh(slopes.curvature)
    flat = vectors[:, abs(values) < max(FLAT, 10 * slopes.error)]
    if slopes.error > RESOLVED or not flat.size or np.linalg.norm(slopes.gradient) > RESOLVED:
        return top, {"rough": on}
    kept = np.sort(linalg.qr(flat.T, pivoting=True)[2][flat.shape[1] :])
    top = newton(surface, _along_axes(top, on[kept], width[kept]))
    kind: Kind = "flat"
    for origin in (start, np.zeros(len(start))):
        way = np.zeros(len(start))
        way[on] = width * (flat @ flat.T @ ((top.position - origin)[on] / width))
        behind, ahead = top.value - surface(top.position + np.array([-way, way]))
        if behind > RESOLVED and ahead < FLAT:
            kind = "runaway"
    return top, {kind: on[np.linalg.norm(flat, axis=1) > INVOLVED] if top.regular else on}


def _direct_search(surface: Surface, top: Top) -> Top:
    """Nelder and Mead's method, which needs no smoothness."""
    m = top.frame.shape[1]

    def depth(z: Floats) -> float:
        return -float(surface((top.position + top.frame @ z)[None])[0])

    corners = 0.1 * np.vstack([np.zeros(m), np.eye(m) - 0.3])
    options: Any = {"xatol": 1e-10, "fatol": np.inf, "maxfev": 500 * m, "adaptive": m > 2}
    options["initial_simplex"] = corners
    found = optimize.minimize(depth, corners[0], method="Nelder-Mead", options=options)
    return replace(top, position=top.position + top.frame @ found.x, value=-float(found.fun))
