"""A lower-triangular matrix times a vector, eight rows at a time.

Rows of a triangle are too short and uneven for LLVM to vectorise well, so this is written in its
vector type, which it splits to fit any CPU. Matrices are stored transposed, and padded with zeros
to a multiple of LANES.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mhkernels.support.arrays import Floats
from mhkernels.support.jit import inline

LANES = 8
SUMS = 4  # independent running sums, which hide the latency of an addition


@intrinsic  # type: ignore[untyped-decorator]
def _rows_times(
    _typing: Any, matrix: Any, stride: Any, first: Any, vector: Any, groups: Any, out: Any
) -> Any:
    """LANES rows from `first` on, times the vector's first `groups * SUMS` entries, at least 1."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        matrix, stride, first, vector, groups, out = values
        rows, out = (builder.gep(array, [first]) for array in (matrix, out))
        lanes, word = ir.VectorType(ir.DoubleType(), LANES), stride.type
        zeros, lane_zero = lanes(None), ir.VectorType(ir.IntType(32), LANES)(None)
        before, loop, after = builder.block, *(builder.append_basic_block() for _ in range(2))
        builder.branch(loop)
        builder.position_at_end(loop)
        group, sums = builder.phi(word), [builder.phi(lanes) for _ in range(SUMS)]
        totals = []
        for k, total in enumerate(sums):
            j = builder.add(builder.mul(group, word(SUMS)), word(k))
            one = builder.insert_element(zeros, builder.load(builder.gep(vector, [j])), word(0))
            place = builder.gep(rows, [builder.mul(j, stride)])
            column = builder.load(builder.bitcast(place, lanes.as_pointer()), align=8)
            spread = builder.shuffle_vector(one, one, lane_zero)
            product = builder.fmul(column, spread, flags=["contract"])
            totals.append(builder.fadd(total, product, flags=["contract"]))
            total.add_incoming(zeros, before)
            total.add_incoming(totals[-1], loop)
        following = builder.add(group, word(1))
        group.add_incoming(word(0), before)
        group.add_incoming(following, loop)
        builder.cbranch(builder.icmp_signed("<", following, groups), loop, after)
        builder.position_at_end(after)
        result = builder.fadd(builder.fadd(*totals[:2]), builder.fadd(*totals[2:]))
        builder.store(result, builder.bitcast(out, lanes.as_pointer()), align=8)
        return groups

    floats = types.CPointer(types.float64)
    return types.intp(floats, types.intp, types.intp, floats, types.intp, floats), generate


@inline
def lower_times(transposed: Floats, vector: Floats, size: int, out: Floats) -> None:
    """out = L @ vector, from L transposed. Vectors need room for `size` rounded up to LANES."""
    groups = (size + SUMS - 1) // SUMS
    for k in range(1, SUMS):
        if size + k <= groups * SUMS:
            vector[size + k - 1] = 0.0
    for block in range((size + LANES - 1) // LANES):
        first, needed = block * LANES, min(groups, (block + 1) * (LANES // SUMS))
        _rows_times(
            transposed.ctypes, transposed.shape[1], first, vector.ctypes, needed, out.ctypes
        )
