"""Calling the density through its pointer."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mhkernels.kernels.state import Points, Target
from mhkernels.support.arrays import Floats
from mhkernels.support.jit import inline, subroutine

# No density may be +inf, so that marks a row still to be evaluated. A +inf from compiled code is
# thereby replayed in Python.
PENDING = np.inf
UNDEFINED, IMPOSSIBLE, FINITE = range(3)  # strata of the points tried: NaN, -inf and the rest
BARS = 3  # a further row of hashes, whose first is the greatest among the finite points
GOLDEN, HALF_WORD = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


@intrinsic  # type: ignore[untyped-decorator]
def call(_typing: Any, address: Any, context: Any, inputs: Any, count: Any, outputs: Any) -> Any:
    """Call a function with the signature of calling/abi.py; all arguments are integers."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        word, pointer = ir.IntType(64), ir.IntType(8).as_pointer()
        signature = ir.FunctionType(word, [pointer, pointer, word, pointer])
        function = builder.inttoptr(values[0], signature.as_pointer())
        data, rows, out = (builder.inttoptr(values[i], pointer) for i in (1, 2, 4))
        return builder.call(function, [data, rows, values[3], out])

    return types.int64(*[types.int64] * 5), generate


@inline
def call_rows(
    address: int, context: int, natural: Floats, values: Floats, first: int, last: int
) -> int:
    inputs, outputs = np.int64(natural[first].ctypes.data), np.int64(values[first].ctypes.data)
    return int(call(address, context, inputs, last - first, outputs))


@inline
def _mixed(word: Any, value: float) -> Any:
    word = (word ^ np.float64(value).view(np.uint64)) * GOLDEN
    return word ^ (word >> HALF_WORD)


@inline
def _key(natural: Floats, k: int, value: float) -> Any:
    """A quick hash of a point and its value. A penalty has the same value at many points."""
    return _mixed(np.float64(natural[k, 0]).view(np.uint64) * GOLDEN, value)


@inline
def _offer(target: Target, stratum: int, key: Any, natural: Floats, k: int, value: float) -> None:
    """Keep row k in the sample of points tried, if its hash is the least its slot has seen."""
    slot = np.int64(key) & (target.hashes.shape[1] - 1)
    if key < target.hashes[stratum, slot]:
        target.hashes[stratum, slot], target.tried[stratum, slot, 0] = key, value
        for i in range(natural.shape[1]):
            target.tried[stratum, slot, 1 + i] = natural[k, i]
        bar = np.uint64(0)
        for other in range(target.hashes.shape[1]):
            bar = max(bar, target.hashes[FINITE, other])
        target.hashes[BARS, 0] = bar


@inline
def request(points: Points, k: int, log_jacobian: float) -> None:
    """Ask for row k's density, unless it lies outside the space."""
    points.log_jacobian[k] = log_jacobian
    points.values[k, 0] = PENDING if log_jacobian > -np.inf else -np.inf


@inline
def evaluate(target: Target, natural: Floats, values: Floats, first: int, last: int) -> bool:
    """Evaluate the pending rows among first..last. False means that the kernel must return."""
    # The usual case first: one call, and every value is an ordinary one that is not sampled.
    # Loops that may end early stay scalar, and a vector load of values just stored would stall.
    done = k = first
    while k < last and values[k, 0] == PENDING:
        k += 1
    if k == last and target.compiled:
        done += call_rows(target.compiled, target.context, natural, values, first, last)
        k, least = first, ~np.uint64(0)
        while k < done and abs(values[k, 0]) < PENDING:
            least = min(least, _key(natural, k, values[k, 0]))
            k += 1
        if k == last and least >= target.hashes[BARS, 0]:
            target.tally[0] += last - first
            return bool(target.halt[0] == 0)
        if done < last:
            values[done, 0] = PENDING
    return _evaluate_unusual(target, natural, values, first, done, last)


@subroutine
def _tally(target: Target, natural: Floats, values: Floats, first: int, last: int) -> None:
    """Count the evaluated rows and their NaNs, and offer each to the sample of points tried."""
    for k in range(first, last):
        value = values[k, 0]
        failed = value != value
        if value != PENDING:
            key = _key(natural, k, value if value > -np.inf else 0.0)
            for i in range(1, 1 if value > -np.inf else natural.shape[1]):
                key = _mixed(key, natural[k, i])
            stratum = FINITE if value > -np.inf else UNDEFINED if failed else IMPOSSIBLE
            _offer(target, stratum, key, natural, k, value)
        if failed and target.tally[1] == 0:
            for i in range(natural.shape[1]):
                target.example[i] = natural[k, i]
        target.tally[0] += value != PENDING
        target.tally[1] += failed


@subroutine
def _evaluate_unusual(
    target: Target, natural: Floats, values: Floats, first: int, done: int, last: int
) -> bool:
    """Skip the rows not asked for, count NaNs, and give Python what compiled code cannot do.

    Compiled code has already been over the rows before `done`.
    """
    _tally(target, natural, values, first, done)
    start = done
    while target.compiled and start < last:
        stop = start
        while stop < last and values[stop, 0] == PENDING:
            stop += 1
        if stop > start:
            end = start + call_rows(target.compiled, target.context, natural, values, start, stop)
            if end < stop:
                stop, values[end, 0] = end, PENDING
            _tally(target, natural, values, start, stop)
        start = stop + 1
    for attempt in range(2):
        pending = False
        for k in range(first, last):
            pending |= values[k, 0] == PENDING
        # A callback that dies returns garbage, so success is read from the rows themselves.
        if pending and attempt:
            return False
        if pending:
            call_rows(target.python, 0, natural, values, first, last)
    return bool(target.halt[0] == 0)
