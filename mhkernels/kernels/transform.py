"""Between unconstrained positions and the natural scale, with Jacobians.

A bound is an open interval per coordinate, and in an ordered block the lower end is the value
before. Each entry of a simplex takes a share of what those before have left (stick breaking), and
the last position is unused. An integer is the floor of its position, so that every continuous
move is valid for it. An angle is its own position, and is wrapped.
"""

import numpy as np

from mhkernels.kernels.elementary import exp, expm1, log
from mhkernels.kernels.state import FREE, INTEGER, ORDERED, PERIODIC, SIMPLEX, Points, Space
from mhkernels.support.jit import inline, subroutine

INF = np.inf


@inline
def _into_interval(u: float, low: float, high: float) -> tuple[float, float]:
    """The natural value and the log Jacobian, which is -inf where rounding reaches an end."""
    if low == -INF and high == INF:
        x, jacobian = u, 0.0
    elif low == -INF or high == INF:
        distance = exp(u)
        x, jacobian = (low + distance if high == INF else high - distance), u
    elif low < 0.0 < high and abs(u) < 1.0:
        # Measured from the middle, where floats are denser than at either end.
        rise = expm1(u)
        tanh, half = rise / (2.0 + rise), 0.5 * high - 0.5 * low
        x, jacobian = 0.5 * low + 0.5 * high + half * tanh, log(0.5 * half * (1.0 - tanh * tanh))
    else:
        # Measured from the nearer end, which keeps the precision there.
        odds = exp(-abs(u))
        share = 1.0 / (1.0 + odds)
        distance = (high - low) * odds * share
        x = low + distance if u < 0.0 else high - distance
        jacobian = log(distance * share)
    return x, (jacobian if low < x < high else -INF)


@subroutine
def _out_of_interval(x: float, low: float, high: float) -> tuple[float, float]:
    """The position of the natural value x, and the log Jacobian, which is -inf outside."""
    if not low < x < high:
        return 0.0, -INF
    above = 0.0 if low == -INF else np.log(x - low)
    under = 0.0 if high == INF else np.log(high - x)
    if low == -INF or high == INF:
        return (x if low == -high else above + under), above + under
    u, tanh = above - under, (x - (0.5 * low + 0.5 * high)) / (0.5 * high - 0.5 * low)
    if low < 0.0 < high and abs(u) < 1.0:
        u = np.log1p(2.0 * tanh / (1.0 - tanh))
    return u, above + under - np.log(high - low)


@inline
def _break_stick(u: float, stick: float) -> tuple[float, float]:
    """The piece taken and the piece left. Neither is a difference, so both keep their precision."""
    odds = exp(-abs(u))
    larger = stick / (1.0 + odds)
    return (larger * odds, larger) if u < 0.0 else (larger, larger * odds)


@subroutine
def _wrap(u: float, low: float, high: float) -> float:
    if low <= u < high:
        return u
    wrapped = low + (u - low) % (high - low)
    return low if wrapped >= high else wrapped


@inline
def shortest(difference: float, period: float) -> float:
    """The difference of two angles by the shorter way round; a period of 0 stands for a line."""
    return difference - period * np.rint(difference / period) if period else difference


@inline
def constrain(space: Space, points: Points, k: int, start: int, stop: int) -> float:
    """Fill coordinates start..stop of row k from its position; return their log Jacobian."""
    total, stick = 0.0, 1.0
    for i in range(start, stop):
        kind, u = space.kind[i], points.position[k, i]
        if kind == FREE:
            x, jacobian = u, (0.0 if abs(u) < INF else -INF)
        elif kind == INTEGER:
            x = np.floor(u)
            jacobian = 0.0 if space.low[i] <= x <= space.high[i] and abs(x) < 2.0**52 else -INF
        elif kind == PERIODIC:
            x = points.position[k, i] = _wrap(u, space.low[i], space.high[i])
            jacobian = 0.0 if abs(u) < INF else -INF
        elif kind == SIMPLEX:
            x, stick = (stick, 1.0) if i + 1 == space.stop[i] else _break_stick(u, stick)
            # The triangular determinant telescopes to the product of all the entries.
            jacobian = log(x) if x > 0.0 else -INF
        else:
            follows = kind == ORDERED and i > space.start[i]
            low = points.natural[k, i - 1] if follows else space.low[i]
            x, jacobian = _into_interval(u, low, space.high[i])
        points.natural[k, i], points.jacobian[k, i] = x, jacobian
        total += jacobian
    return total


@subroutine
def unconstrain(space: Space, points: Points, k: int) -> float:
    """Fill row k from its natural values; return its log Jacobian.

    An integer keeps the fractional part of the position that the row already holds.
    """
    total, stick = 0.0, 0.0
    for i in range(len(space.kind) - 1, -1, -1):
        kind, x, low, high = space.kind[i], points.natural[k, i], space.low[i], space.high[i]
        u, jacobian = 0.0, 0.0
        if kind == INTEGER:
            u = x + points.position[k, i] % 1.0
            jacobian = 0.0 if low <= x <= high and x % 1.0 == 0.0 else -INF
        elif kind == PERIODIC:
            u = points.natural[k, i] = _wrap(x, low, high)
            jacobian = 0.0 if abs(x) < INF else -INF
        elif kind == SIMPLEX:
            rest = 0.0 if i + 1 == space.stop[i] else stick
            stick = rest + x
            if not x > 0.0 or (i == space.start[i] and abs(stick - 1.0) > 1e-9):
                jacobian = -INF
            else:
                jacobian = np.log(x)
                u = jacobian - np.log(rest) if rest > 0.0 else 0.0
        else:
            if kind == ORDERED and i > space.start[i]:
                low = points.natural[k, i - 1]
            u, jacobian = _out_of_interval(x, low, high)
        points.position[k, i], points.jacobian[k, i] = u, jacobian
        total += jacobian
    return total
