"""The gradient of the log density by the position, from that by the natural values."""

import numpy as np

from mhkernels.kernels.elementary import exp
from mhkernels.kernels.evaluate import PENDING, call_rows, evaluate
from mhkernels.kernels.state import (
    INTEGER,
    ORDERED,
    PERIODIC,
    SIMPLEX,
    Differentiator,
    Points,
    Space,
    Target,
)
from mhkernels.support.arrays import Floats
from mhkernels.support.jit import inline, kernel, reduction, subroutine

INF = np.inf


@reduction
def _is_finite(row: Floats, count: int) -> bool:
    total = 0.0
    for i in range(count):
        total += 0.0 * row[i]
    return total == 0.0


@subroutine
def _fill(target: Target, natural: Floats, rows: Floats, first: int, last: int) -> bool:
    """`evaluate`, compiled once for its three callers."""
    return evaluate(target, natural, rows, first, last)


@subroutine
def differentiate(
    target: Target, by: Differentiator, points: Points, rows: Floats, first: int, last: int
) -> bool:
    """Fill the pending rows with the log density and its gradient on the natural scale.

    Where no finite gradient is to be had, it is taken to be 0, and `target` gives the value. So
    walls and errors mean what they mean to any other move. False means that the kernel must return.
    """
    natural, values, width = points.natural, points.values, 1 + points.natural.shape[1]
    for k in range(first, last):
        values[k, 0] = rows[k, 0]
        if by.target.compiled and rows[k, 0] == PENDING:
            done = call_rows(by.target.compiled, by.target.context, natural, rows, k, k + 1)
            target.tally[0] += done
            if not done:
                rows[k, 0] = np.nan
    if not by.gives_values:  # A user's gradient need not work where the density is zero.
        if not _fill(target, natural, values, first, last):
            return False
        for k in range(first, last):
            if not values[k, 0] > -INF:
                rows[k, 0] = -INF
    if not by.target.compiled and not _fill(by.target, natural, rows, first, last):
        return False
    wanted = False
    for k in range(first, last):
        if by.gives_values and values[k, 0] != PENDING:
            continue
        if not _is_finite(rows[k], width):
            for i in range(width):
                rows[k, i] = 0.0
        elif by.gives_values:
            values[k, 0] = rows[k, 0]
        wanted |= values[k, 0] == PENDING
    if wanted and not _fill(target, natural, values, first, last):
        return False
    for k in range(first, last):
        rows[k, 0] = values[k, 0]
    return bool(target.halt[0] == 0)


@inline
def pull_back(
    space: Space, points: Points, k: int, start: int, stop: int, jacobian: float, gradient: Floats
) -> None:
    """Turn entries start..stop of a gradient by natural values into that by the position.

    `jacobian` is 1 to add the gradient of the log Jacobian, and 0 not to.
    """
    carried = rest = 0.0  # from the later entries of an ordered block or a simplex
    for i in range(stop - 1, start - 1, -1):
        kind, x, low, high = space.kind[i], points.natural[k, i], space.low[i], space.high[i]
        if i + 1 == space.stop[i]:
            carried = rest = 0.0
        if kind == INTEGER:
            gradient[i] = 0.0
        elif kind == SIMPLEX:
            by_log = gradient[i] * x + jacobian
            gradient[i] = (by_log * rest - carried * x) / (x + rest)
            carried, rest = carried + by_log, rest + x
        elif kind != PERIODIC:
            if kind == ORDERED and i > space.start[i]:
                low = points.natural[k, i - 1]
            own = gradient[i] + carried
            if low > -INF and high < INF:
                above, under = (x - low) / (high - low), (high - x) / (high - low)
                gradient[i] = own * (x - low) * under + jacobian * (under - above)
                carried = own * under - jacobian / (high - low)
            elif low > -INF or high < INF:
                distance = x if low == 0.0 else exp(points.position[k, i])
                gradient[i] = own * (distance if high == INF else -distance) + jacobian
                carried = own
            else:
                gradient[i] = own


@kernel
def differentiate_pending(
    target: Target, by: Differentiator, space: Space, points: Points, rows: Floats, jacobian: float
) -> bool:
    """As `differentiate` for all rows, but by the position."""
    if not differentiate(target, by, points, rows, 0, len(rows)):
        return False
    for k in range(len(rows)):
        if rows[k, 0] > -INF:
            pull_back(space, points, k, 0, len(space.kind), jacobian, rows[k, 1:])
    return True
