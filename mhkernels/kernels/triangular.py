"""A lower-triangular matrix times a vector, eight rows at a time.

Rows of a triangle are too short and uneven for LLVM to vectorise well, so this is written in its
vector type, which it splits to fit any CPU. Matrices are stored transposed, and padded with zeros
to a multiple of LANES.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mhkernels.support.arrays import Floats
from mhkernels.support.jit import inline

LANES = 8
SUMS = 4  # independent running sums, which hide the latency of an addition


@intrinsic  # type: ignore[untyped-decorator]
def _rows_times(_typing: Any, matrix: Any, first: Any, vector: Any, groups: Any, out: Any) -> Any:
    """LANES rows from `first` on, times the first `groups * SUMS` entries of the vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        columns, inputs, outputs = (
            context.make_array(signature.args[i])(context, builder, values[i]) for i in (0, 2, 4)
        )
        lanes, word = ir.VectorType(ir.DoubleType(), LANES), values[1].type
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        stride = builder.extract_value(columns.shape, 1)

        def block(array: Any, index: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [index]), lanes.as_pointer())

        sums = [cgutils.alloca_once_value(builder, ir.Constant(lanes, None)) for _ in range(SUMS)]
        with cgutils.for_range(builder, values[3]) as loop:
            for k, total in enumerate(sums):
                j = builder.add(builder.mul(loop.index, word(SUMS)), word(k))
                entry = builder.load(builder.gep(inputs.data, [j]))
                one = builder.insert_element(ir.Constant(lanes, None), entry, word(0))
                place = builder.add(builder.mul(j, stride), values[1])
                column = builder.load(block(columns, place), align=8)
                spread = builder.shuffle_vector(one, one, lane_zero)
                product = builder.fmul(column, spread, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        a, b, c, d = (builder.load(total) for total in sums)
        result = builder.fadd(builder.fadd(a, b), builder.fadd(c, d))
        builder.store(result, block(outputs, values[1]), align=8)
        return context.get_dummy_value()

    return types.none(matrix, types.intp, vector, types.intp, out), generate


@inline
def lower_times(transposed: Floats, vector: Floats, size: int, out: Floats) -> None:
    """out = L @ vector, from L transposed. Vectors need room for `size` rounded up to LANES."""
    groups = (size + SUMS - 1) // SUMS
    for k in range(1, SUMS):
        if size + k <= groups * SUMS:
            vector[size + k - 1] = 0.0
    for block in range((size + LANES - 1) // LANES):
        _rows_times(
            transposed, block * LANES, vector, min(groups, (block + 1) * (LANES // SUMS)), out
        )
