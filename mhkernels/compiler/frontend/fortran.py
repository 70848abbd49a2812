"""BLAS and LAPACK, for matrices large enough that blocking beats our fused loops.

Differentiation cannot see into them, so each routine writes its own reverse, in matrix form. There
a `shadow` holds the derivatives of the log density by the elements of an array.
"""

from collections.abc import Callable
from typing import Any

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import arrays, numbers, sizes
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.known import look_up
from mhkernels.compiler.frontend.memory import Elements, Memory
from mhkernels.compiler.frontend.numbers import FLOAT, compare, select
from mhkernels.compiler.frontend.state import Unsupported, builder, translation
from mhkernels.compiler.frontend.values import Number
from mhkernels.compiler.ir.builder import ZERO
from mhkernels.compiler.ir.nodes import Block, Buffer, Op, Reversal

# From this many rows and columns on.
LARGE = 64
STATUS = object()


def is_large(*lengths: sizes.Size) -> bool:
    return sizes.is_fixed(*lengths) and all(sizes.holds("ge", n, LARGE) for n in lengths)


def by_rows(array: Array) -> Array:
    """A copy that Fortran may overwrite, and sees transposed."""
    copy = arrays.empty(array.shape, FLOAT, array.ndim - 1)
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
    numbers.require(compare("eq", Elements(numbers.INT, status).load(0), 0))


def _memory(array: Array) -> Memory:
    assert isinstance(array.storage, Memory)
    return array.storage


def _buffers(value: Any) -> list[Buffer]:
    if not isinstance(value, Array):
        return [value if isinstance(value, Buffer) else _by_reference(value)]
    memory = _memory(value)
    memory.last_write = translation().tick()
    leading = [_by_reference(memory.layout.extent()[-1])] if value.ndim == 2 else []
    return [memory.elements.buffer, *leading]


def _by_reference(value: Any) -> Buffer:
    is_letter = isinstance(value, str)
    number = numbers.as_number(ord(value) if is_letter else value)
    buffer = Buffer("int8" if is_letter else "f" if number.kind == "f" else "int32", "stack", 1)
    builder().store(buffer, ZERO, number.node)
    return buffer


def _reverse(write: Callable[..., None], *shadowed: Array, reads: tuple[Buffer, ...] = ()) -> None:
    """Have `write(*shadows)` write the reverse of the calls just made, if there is to be one."""
    state, code = translation(), builder()
    if not state.gradient:
        return
    memories = [_memory(array) for array in shadowed]
    buffers = {each.elements.buffer: code.shadow_of(each.elements.buffer) for each in memories}
    reversal = Reversal(Block(), buffers, (*buffers, *reads))
    shadows = [
        Array(Memory(Elements(FLOAT, buffer), memory.layout), array.shape)
        for array, memory, buffer in zip(shadowed, memories, buffers.values(), strict=True)
    ]
    state.gradient = False  # The reverse has no reverse of its own.
    with code.at(reversal.block):
        write(*shadows)
    state.gradient = True
    code.append(Op("reversal", None, (), reversal))


def _transposed(matrix: Array) -> Array:
    return arrays.transposed(matrix, [1, 0])


def _fill(matrix: Array, element: Callable[[Any, Any], Any]) -> Array:
    arrays.sweep(matrix.shape, lambda index: matrix.set(index, element(*index)))
    return matrix


def _new(like: Array, element: Callable[[Any, Any], Any]) -> Array:
    return _fill(arrays.empty(like.shape, FLOAT, 1), element)


def product(first: Array, second: Array) -> Array:
    (rows, inner), columns = first.shape, second.shape[1]
    sizes.same(inner, second.shape[0])
    result, first, second = arrays.empty((rows, columns), FLOAT, 1), by_rows(first), by_rows(second)
    call("dgemm", "N", "N", columns, rows, inner, 1.0, second, first, 0.0, result)

    def reverse(by_result: Array, by_first: Array, by_second: Array) -> None:
        call("dgemm", "T", "N", inner, rows, columns, 1.0, second, by_result, 0.0, by_first)
        call("dgemm", "N", "T", columns, inner, rows, 1.0, by_result, first, 0.0, by_second)
        _fill(by_result, lambda *_: 0.0)

    _reverse(reverse, result, first, second)
    return result


def cholesky(matrix: Array) -> Array:
    """The upper factor, over whatever was in the lower triangle."""
    work = by_rows(matrix)
    call("dpotrf", "L", work.shape[0], work, STATUS)

    def reverse(shadow: Array) -> None:
        """With A = U'U and P the lower triangle of U dU', halved on its diagonal: U^-1 P U^-T."""
        whole = product(_upper(work), _transposed(_upper(shadow)))
        part = _new(work, lambda i, j: numbers.multiply(whole.get((i, j)), _share(j, i)))
        found = substitute(work, _transposed(substitute(work, part, False)), False)

        def folded(i: Any, j: Any) -> Number:
            both = numbers.multiply(numbers.add(found.get((i, j)), found.get((j, i))), _share(i, j))
            return select(compare("le", i, j), both, shadow.get((i, j)))

        _fill(shadow, folded)

    _reverse(reverse, work)
    return work


def _upper(matrix: Array) -> Array:
    return _new(matrix, lambda *at: select(compare("le", *at), matrix.get(at), 0.0))


def _share(i: Any, j: Any) -> Number:
    """1 above the diagonal, a half on it, and 0 below."""
    return select(compare("lt", i, j), 1.0, select(compare("eq", i, j), 0.5, 0.0))


def substitute(triangle: Array, side: Array, lower: bool) -> Array:
    solution, triangle = by_rows(side), by_rows(triangle)
    (rows, columns), half = solution.shape, "U" if lower else "L"
    call("dtrsm", "R", half, "N", "N", columns, rows, 1.0, triangle, solution)

    def reverse(by_solution: Array, by_triangle: Array) -> None:
        call("dtrsm", "R", half, "T", "N", columns, rows, 1.0, triangle, by_solution)
        call("dgemm", "T", "N", rows, rows, columns, -1.0, solution, by_solution, 0.0, by_triangle)
        relation = "ge" if lower else "le"
        _fill(by_triangle, lambda *at: select(compare(relation, *at), by_triangle.get(at), 0.0))

    _reverse(reverse, solution, triangle)
    return solution


def eliminate(matrix: Array, side: Array) -> tuple[Array, Array, Array]:
    """The pivots, which of them came with a swap, and the solution of matrix @ x = side.

    The reverse takes the pivots to be used only through their product.
    """
    size, columns = side.shape
    work, solution = by_rows(matrix), by_rows(_transposed(side))
    exchanges = Elements(numbers.INT, builder().scratch("int32"))
    exchanges.reserve((size,))
    # Only what a store overwrites can be restored for the reverse.
    arrays.sweep([size], lambda index: exchanges.store(index[0], 0))
    call("dgetrf", size, size, work, exchanges.buffer, STATUS)
    call("dgetrs", "T", size, columns, work, exchanges.buffer, solution, STATUS)

    def reverse(by_work: Array, by_solution: Array) -> None:
        by_log_determinant = numbers.multiply(by_work.get((0, 0)), work.get((0, 0)))
        _fill(by_work, lambda i, j: select(compare("eq", i, j), by_log_determinant, 0.0))
        with builder().when(compare("ne", by_log_determinant, 0.0).node):
            call("dgetrs", "T", size, size, work, exchanges.buffer, by_work, STATUS)
        call("dgetrs", "N", size, columns, work, exchanges.buffer, by_solution, STATUS)
        call("dgemm", "N", "T", size, size, columns, -1.0, solution, by_solution, 1.0, by_work)

    def swapped(index: sizes.Sizes) -> Number:
        return compare("ne", exchanges.load(index[0]), numbers.add(index[0], 1))

    _reverse(reverse, work, solution, reads=(exchanges.buffer,))
    swaps = arrays.computed([size], numbers.BOOL, swapped)
    return work.view([size], lambda index: index * 2), swaps, _transposed(solution)
