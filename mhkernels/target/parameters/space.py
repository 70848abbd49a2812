"""Reading `bounds` into a `Space`, and mapping points in and out of it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mhkernels.kernels import loop
from mhkernels.kernels.state import (
    FREE,
    INTEGER,
    INTERVAL,
    ORDERED,
    PERIODIC,
    SIMPLEX,
    Points,
    Space,
)
from mhkernels.support import checks
from mhkernels.support.arrays import Bools, Floats, Ints
from mhkernels.target.parameters.circular import shortest
from mhkernels.target.parameters.constraints import Constraint, Integer, Ordered, Periodic, Simplex
from mhkernels.target.parameters.layout import Layout

KINDS = {Integer: INTEGER, Periodic: PERIODIC, Ordered: ORDERED, Simplex: SIMPLEX}


def read_bounds(bounds: Any, layout: Layout) -> Space:
    """The space that `bounds`, in any form that `sample` takes, gives these parameters."""
    d = len(layout.labels)
    low, high, index = np.full(d, -np.inf), np.full(d, np.inf), np.arange(d)
    space = Space(np.full(d, FREE), low, high, np.zeros(d), index, index + 1)
    taken = np.zeros(d, bool)
    for name, columns, bound in _entries(bounds, layout):
        if taken[columns].any():
            raise ValueError(f"bounds for {name} overlap with another entry")
        taken[columns] = True
        if bound is not None:
            _apply(space, f"bounds for {name}", columns, bound)
    return with_periods(space)


def with_periods(space: Space) -> Space:
    """The space, with each angle's period taken from its ends."""
    return space._replace(period=np.where(space.kind == PERIODIC, space.high - space.low, 0.0))


def _entries(bounds: Any, layout: Layout) -> Iterator[tuple[str, Ints, Any]]:
    d = len(layout.labels)
    if isinstance(bounds, Mapping):
        for key, bound in bounds.items():
            if isinstance(key, tuple):
                yield repr(key), np.array(layout.select(key, "bounds")), bound
            else:
                yield repr(key), layout.columns(key, "bounds"), bound
    elif hasattr(bounds, "lb"):  # scipy.optimize.Bounds
        yield "all parameters", np.arange(d), (bounds.lb, bounds.ub)
    elif bounds is None or isinstance(bounds, Constraint) or _is_plain_pair(bounds):
        yield "all parameters", np.arange(d), bounds
    elif not hasattr(bounds, "__len__") or len(bounds) not in (d, len(layout.shapes)):
        raise ValueError(
            f"bounds must be a dict by name, or one (lo, hi) for each of the {d} parameters, "
            f"not {bounds!r:.80}"
        )
    else:
        names = layout.labels if len(bounds) == d else layout.shapes
        for name, bound in zip(names, bounds, strict=True):
            yield repr(name), layout.columns(name), bound


def _is_plain_pair(value: Any) -> bool:
    return (
        isinstance(value, tuple | list | np.ndarray)
        and len(value) == 2
        and all(end is None or np.isscalar(end) for end in value)
    )


def _apply(space: Space, what: str, columns: Ints, bound: Any) -> None:
    kind = KINDS.get(type(bound), INTERVAL)
    if kind == SIMPLEX:
        ends = (0.0, 1.0)
    elif kind != INTERVAL:
        ends = (bound.lo, bound.hi)
    elif isinstance(bound, tuple | list | np.ndarray) and len(bound) == 2:
        ends = tuple(bound)
    else:
        raise TypeError(
            f"{what} must be (lo, hi), mh.Integer(lo, hi), mh.Periodic(lo, hi), mh.Simplex() or "
            f"mh.Ordered(), not {bound!r:.80}"
        )
    low, high = _end(what, ends[0], -np.inf, columns), _end(what, ends[1], np.inf, columns)
    if not np.all(low <= high if kind == INTEGER else low < high):
        raise ValueError(f"{what} need lo < hi, but lo is {ends[0]} and hi is {ends[1]}")
    if kind == INTEGER and not (np.all(low == np.floor(low)) and np.all(high == np.floor(high))):
        raise ValueError(f"{what}: the ends of an Integer must be whole numbers")
    if kind == PERIODIC and not np.isfinite(high - low).all():
        raise ValueError(f"{what}: a Periodic needs two finite ends")
    if kind in (SIMPLEX, ORDERED):
        if columns.ndim == 0 or columns.shape[-1] < 2 or np.any(np.diff(columns) != 1):
            raise ValueError(f"{what}: {bound!r} needs two or more neighbouring entries")
        if np.any(low != low[..., :1]) or np.any(high != high[..., :1]):
            raise ValueError(f"{what}: the ends of an Ordered cannot vary along its last axis")
        space.start[columns], space.stop[columns] = columns[..., :1], columns[..., -1:] + 1
    unbounded = (kind == INTERVAL) & np.isinf(low) & np.isinf(high)
    space.kind[columns] = np.where(unbounded, FREE, kind)
    space.low[columns], space.high[columns] = low, high


def _end(what: str, end: Any, open_end: float, columns: Ints) -> Floats:
    given = np.array(checks.floats(what, end) if checks.unit_of(end) else end, dtype=object)
    values = checks.floats(what, np.where(np.equal(given, np.array(None)), open_end, given))
    try:
        return np.broadcast_to(values, columns.shape)
    except ValueError:
        raise ValueError(
            f"{what} have an end of shape {values.shape}, for a parameter of shape {columns.shape}"
        ) from None


def movable(space: Space) -> Bools:
    """Which coordinates are in use: all but the last of each simplex."""
    unused = (space.kind == SIMPLEX) & (space.stop == np.arange(1, len(space.kind) + 1))
    return np.asarray(~unused)


def blank_points(count: int, d: int, width: int) -> Points:
    position, natural, jacobian = np.zeros((3, count, d))
    log_jacobian, log_proposal = np.zeros((2, count))
    values, proposal = np.zeros((count, width)), np.full(count, -1)
    return Points(position, natural, jacobian, values, log_jacobian, log_proposal, proposal)


def at_positions(space: Space, positions: Floats, width: int = 1) -> Points:
    """Unevaluated points at these unconstrained positions, with rows of `width` values."""
    points = blank_points(len(positions), len(space.kind), width)
    points.position[:] = positions
    loop.from_positions(space, points)
    return points


def at_natural(space: Space, natural: Floats, width: int = 1, fraction: Any = 0.5) -> Points:
    """Unevaluated points at these natural values. `fraction` places integers in their cells."""
    points = blank_points(len(natural), len(space.kind), width)
    points.natural[:], points.position[:] = natural, fraction
    loop.from_natural(space, points)
    return points


def beyond(space: Space, box: Floats, point: Floats) -> bool:
    """Whether a natural point lies outside a (2, d) box of positions."""
    position = at_natural(space, point[None]).position[0]
    angles = np.flatnonzero((space.period > 0) & np.isfinite(box).all(axis=0))
    middle = box[:, angles].mean(axis=0)
    position[angles] = middle + shortest(position[angles] - middle, space.period[angles])
    return bool(np.any((position < box[0]) | (position > box[1])))


def check_inside(space: Space, layout: Layout, points: Points) -> None:
    """Refuse starts that lie outside the space, naming the first."""
    for chain, i in np.argwhere(~np.isfinite(points.jacobian))[:1]:
        value, kind, ends = points.natural[chain, i], space.kind[i], (space.low[i], space.high[i])
        rule = "must lie strictly inside its bounds ({:g}, {:g})".format(*ends)
        if not np.isfinite(value):
            rule = "must be finite"
        elif kind == INTEGER:
            rule = "must be a whole number within its bounds, {:g} to {:g}".format(*ends)
        elif kind == SIMPLEX:
            rule = "belongs to a Simplex, whose entries must be positive and sum to 1"
        elif kind == ORDERED:
            rule = f"is Ordered: it must exceed the entry before, and {rule}"
        raise ValueError(f"start of chain {chain}: {layout.labels[i]} = {value:g} {rule}")
