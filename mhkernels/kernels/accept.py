"""The accept rule, and the bookkeeping that follows it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mhkernels.kernels.state import ACCEPTED, FAILED, REJECTED, Points, Walkers
from mhkernels.kernels.streams import exponential
from mhkernels.support.arrays import Floats, Words
from mhkernels.support.jit import inline


@inline
def accepts(log_ratio: float, stream: Words) -> bool:
    """The Metropolis-Hastings rule: whether log U < `log_ratio`. A NaN ratio rejects."""
    return log_ratio > -exponential(stream)


@inline
def record(walkers: Walkers, move: Any, w: int, row: int, accepted: bool, value: float) -> None:
    """Count an outcome, and in warm-up nudge the scale toward the move's acceptance rate."""
    outcome = ACCEPTED if accepted else (REJECTED if value == value else FAILED)
    walkers.flags[w, row] = outcome
    walkers.counts[w, row, outcome] += 1
    if move.grow != 1.0:
        factor = move.grow if accepted else move.shrink
        walkers.scale[w, row] = min(walkers.scale[w, row] * factor, move.limit)


@intrinsic  # type: ignore[untyped-decorator]
def select(_typing: Any, accepted: Any, new: Any, old: Any) -> Any:
    """`new if accepted else old` with no branch, which would be mispredicted half the time."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        word = ir.IntType(64)
        a, b = (builder.bitcast(value, word) for value in values[1:])
        chosen = builder.select(values[0], a, b)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return builder.bitcast(chosen, ir.DoubleType())

    return types.float64(types.boolean, types.float64, types.float64), generate


@inline
def copy_row(source: Floats, k: int, destination: Floats, w: int) -> None:
    for i in range(source.shape[1]):
        destination[w, i] = source[k, i]


@inline
def copy_coordinates(
    source: Points, k: int, destination: Points, w: int, start: int, stop: int
) -> None:
    for i in range(start, stop):
        destination.position[w, i] = source.position[k, i]
        destination.natural[w, i] = source.natural[k, i]
        destination.jacobian[w, i] = source.jacobian[k, i]


@inline
def copy_point(source: Points, k: int, destination: Points, w: int) -> None:
    copy_coordinates(source, k, destination, w, 0, source.position.shape[1])
    copy_row(source.values, k, destination.values, w)
    destination.log_jacobian[w] = source.log_jacobian[k]
    destination.log_proposal[w] = source.log_proposal[k]
    destination.proposal[w] = source.proposal[k]


@inline
def log_target_ratio(candidates: Points, k: int, current: Points, w: int) -> float:
    """log p(candidate k) - log p(walker w), with Jacobians.

    Differences come first, so that a huge constant in the density costs no more precision.
    """
    change = candidates.values[k, 0] - current.values[w, 0]
    return float(change + (candidates.log_jacobian[k] - current.log_jacobian[w]))
