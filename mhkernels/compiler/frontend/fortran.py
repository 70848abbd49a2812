"""BLAS and LAPACK, for matrices large enough that blocking beats our fused loops."""

from typing import Any

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import arrays, numbers, sizes
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.known import look_up
from mhkernels.compiler.frontend.memory import Elements, Memory
from mhkernels.compiler.frontend.state import Unsupported, builder, translation
from mhkernels.compiler.frontend.values import Number
from mhkernels.compiler.ir.builder import ZERO
from mhkernels.compiler.ir.nodes import Buffer

# From this many rows and columns on.
LARGE = 64
STATUS = object()


def is_large(*lengths: sizes.Size) -> bool:
    if translation().gradient:  # Only our own loops can be differentiated.
        return False
    return sizes.is_fixed(*lengths) and all(sizes.holds("ge", n, LARGE) for n in lengths)


def by_rows(array: Array) -> Array:
    """A copy that Fortran may overwrite, and sees transposed."""
    copy = arrays.empty(array.shape, numbers.FLOAT, array.ndim - 1)
    arrays.assign(copy, array)
    return copy


def call(name: str, *args: Any) -> None:
    """Pass each argument by reference, and a matrix together with its leading dimension.

    In the place of STATUS comes LAPACK's own, and the point goes back to Python unless that is 0.
    """
    if (address := look_up(lookups.fortran_routine, name)) is None:
        raise Unsupported("linear algebra on large matrices with this build of SciPy")
    status = _by_reference(0)
    buffers = [each for arg in args for each in ([status] if arg is STATUS else _buffers(arg))]
    builder().foreign(name, None, numbers.node(address), buffers)
    numbers.require(numbers.compare("eq", Elements(numbers.INT, status).load(0), 0))


def _buffers(value: Any) -> list[Buffer]:
    if not isinstance(value, Array):
        return [value if isinstance(value, Buffer) else _by_reference(value)]
    memory = value.storage
    assert isinstance(memory, Memory)
    memory.last_write = translation().tick()
    leading = [_by_reference(memory.layout.extent()[-1])] if value.ndim == 2 else []
    return [memory.elements.buffer, *leading]


def _by_reference(value: Any) -> Buffer:
    is_letter = isinstance(value, str)
    number = numbers.as_number(ord(value) if is_letter else value)
    buffer = Buffer("int8" if is_letter else "f" if number.kind == "f" else "int32", "stack", 1)
    builder().store(buffer, ZERO, number.node)
    return buffer


def product(first: Array, second: Array) -> Array:
    (rows, inner), columns = first.shape, second.shape[1]
    sizes.same(inner, second.shape[0])
    result = arrays.empty((rows, columns), numbers.FLOAT, 1)
    call("dgemm", "N", "N", columns, rows, inner, 1.0, by_rows(second), by_rows(first), 0.0, result)
    return result


def cholesky(matrix: Array) -> Array:
    """The upper factor, over whatever was in the lower triangle."""
    work = by_rows(matrix)
    call("dpotrf", "L", work.shape[0], work, STATUS)
    return work


def substitute(triangle: Array, side: Array, lower: bool) -> Array:
    solution = by_rows(side)
    rows, columns = solution.shape
    half = "U" if lower else "L"
    call("dtrsm", "R", half, "N", "N", columns, rows, 1.0, by_rows(triangle), solution)
    return solution


def eliminate(matrix: Array, side: Array) -> tuple[Array, Array, Array]:
    """The pivots, which of them came with a swap, and the solution of matrix @ x = side."""
    size, columns = side.shape
    work = by_rows(matrix)
    solution = by_rows(arrays.transposed(side, [1, 0]))
    exchanges = Elements(numbers.INT, builder().scratch("int32"))
    exchanges.reserve((size,))
    call("dgetrf", size, size, work, exchanges.buffer, STATUS)
    call("dgetrs", "T", size, columns, work, exchanges.buffer, solution, STATUS)

    def swapped(index: sizes.Sizes) -> Number:
        return numbers.compare("ne", exchanges.load(index[0]), numbers.add(index[0], 1))

    swaps = arrays.computed([size], numbers.BOOL, swapped)
    return work.view([size], lambda index: index * 2), swaps, arrays.transposed(solution, [1, 0])
