"""Linear algebra on single matrices, by rows, which is how square matrices are laid out.

Where a matrix is singular to within rounding, LAPACK may or may not raise, so Python decides.
"""

from typing import Any, NamedTuple

import numpy as np

from mhkernels.compiler.frontend import convert, fortran
from mhkernels.compiler.frontend.registry import implements
from mhkernels.compiler.frontend.values import Primitive
from mhkernels.compiler.library.checks import finite

EPSILON = float(np.finfo(float).eps)
MAX_SWEEPS = 60


def _on_arrays(function: Any) -> Any:
    """A function of the translator's, which the code below can call."""
    return Primitive(lambda *args, **options: function(*map(convert.as_array, args), **options))


_is_large = _on_arrays(lambda a: a.ndim == 2 and fortran.is_large(*a.shape))
_blocked_cholesky = _on_arrays(fortran.cholesky)
_blocked_substitute = _on_arrays(fortran.substitute)
_blocked_eliminate = _on_arrays(fortran.eliminate)


class SignedLog(NamedTuple):
    sign: Any
    logabsdet: Any


def _square(a: Any) -> Any:
    a = np.asarray(a, dtype=float)
    rows, columns = a.shape
    if rows != columns:
        raise ValueError
    return a


def _upper_factor(a: Any) -> Any:
    """U with U.T @ U = a, from the upper triangle of a."""
    size = len(a)
    if _is_large(a):
        factor = np.triu(_blocked_cholesky(a))
    else:
        factor = np.zeros((size, size))
        for k in range(size):
            row = a[k, k:] - factor[:k, k] @ factor[:k, k:]
            root = np.sqrt(row[0])
            factor[k, k:] = row * (1 / root)
            factor[k, k] = root
    if not np.all(finite(np.diag(factor) ** 2) > 4 * size * EPSILON * np.diag(a)):
        raise ValueError
    return factor


@implements("numpy.linalg.cholesky")
def cholesky(a: Any, *, upper: Any = False) -> Any:
    return _upper_factor(_square(a)) if upper else _upper_factor(_square(a).T).T


@implements("scipy.linalg.cholesky")
def scipy_cholesky(a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    return cholesky(finite(a, check_finite), upper=not lower)


@implements("scipy.linalg.cho_factor")
def cho_factor(a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    """SciPy leaves the other triangle unspecified."""
    return scipy_cholesky(a, lower, check_finite=check_finite), lower


def substitute(triangle: Any, b: Any, lower: Any) -> Any:
    """Solve a triangular system. The other half of the matrix is not read."""
    size = len(triangle)
    if len(b) != size or np.any(np.diag(triangle) == 0):
        raise ValueError
    if _is_large(b):
        return _blocked_substitute(triangle, b, lower=bool(lower))
    solution = np.array(b, dtype=float)
    for k in range(size) if lower else range(size - 1, -1, -1):
        done = slice(None, k) if lower else slice(k + 1, None)
        solution[k] = (solution[k] - triangle[k, done] @ solution[done]) / triangle[k, k]
    return solution


@implements("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: Any = False, *, check_finite: Any = True
) -> Any:
    a, b = finite(_square(a), check_finite), finite(b, check_finite)
    if {0: False, "N": False, 1: True, "T": True, 2: True, "C": True}[trans]:
        a, lower = a.T, not lower
    return substitute(a, b, lower)


@implements("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Any, *, check_finite: Any = True) -> Any:
    factor, is_lower = c_and_lower
    factor = finite(_square(factor), check_finite)
    lower = factor if is_lower else factor.T
    return substitute(lower.T, substitute(lower, finite(b, check_finite), True), False)


def _triangulate(rows: Any) -> Any:
    """Make the leading square upper triangular, in place. Returns the number of row swaps."""
    size, swaps = len(rows), 0
    for k in range(size):
        best = k
        for i in range(k + 1, size):
            if abs(rows[i, k]) > abs(rows[best, k]):
                best = i
        pivot_row = rows[best].copy()
        if best != k:
            rows[best], rows[k], swaps = rows[k], pivot_row, swaps + 1
        inverse = 1 / pivot_row[k]
        start = k & ~7  # From a whole vector on: what is left below the diagonal is never read.
        for i in range(k + 1, size):
            rows[i, start:] -= rows[i, k] * inverse * pivot_row[start:]
    return swaps


def _eliminate(a: Any, b: Any) -> Any:
    """The pivots of a, the sign of its row swaps, and the solution of a @ x = b."""
    size = len(a)
    if len(b) != size:
        raise ValueError
    if _is_large(a):
        pivots, swapped, solution = _blocked_eliminate(a, b)
        swaps = np.sum(swapped)
    else:
        rows = np.concatenate((a, b), axis=1)
        swaps, pivots = _triangulate(rows), np.diagonal(rows)
        solution = substitute(rows[:, :size], rows[:, size:], False)
    sizes = np.abs(a)
    scale = np.minimum(np.max(sizes, axis=0), np.max(sizes, axis=1))
    if not np.all(np.abs(finite(pivots)) > 4 * EPSILON * scale):
        raise ValueError
    return pivots, 1.0 - 2 * (swaps & 1), solution


@implements("numpy.linalg.solve")
def solve(a: Any, b: Any) -> Any:
    b = np.asarray(b, dtype=float)
    if b.ndim == 1:
        return _eliminate(_square(a), b[:, None])[2][:, 0]
    return _eliminate(_square(a), b)[2]


@implements("scipy.linalg.solve")
def scipy_solve(a: Any, b: Any, *, assume_a: Any = None, check_finite: Any = True) -> Any:
    a, b = finite(a, check_finite), finite(b, check_finite)
    if assume_a in ("pos", "positive definite"):
        return cho_solve(cho_factor(a), b)
    if assume_a in ("sym", "symmetric"):
        return solve(np.triu(a) + np.triu(a, 1).T, b)
    return {None: solve, "gen": solve, "general": solve}[assume_a](a, b)


@implements("numpy.linalg.inv", "scipy.linalg.inv")
def inv(a: Any) -> Any:
    return solve(a, np.eye(len(a)))


@implements("numpy.linalg.slogdet")
def slogdet(a: Any) -> Any:
    pivots, sign, _ = _eliminate(_square(a), np.zeros((len(a), 0)))
    return SignedLog(sign * np.prod(np.sign(pivots)), np.sum(np.log(np.abs(pivots))))


@implements("numpy.linalg.det", "scipy.linalg.det")
def det(a: Any) -> Any:
    sign, log_size = slogdet(a)
    return sign * np.exp(log_size)


@implements("numpy.linalg.eigvalsh")
def eigvalsh(a: Any) -> Any:
    """Cyclic Jacobi rotations (Golub and Van Loan, Matrix Computations, section 8.5)."""
    work = np.tril(finite(_square(a))) + np.tril(a, -1).T
    for _ in range(MAX_SWEEPS):
        if np.max(np.abs(np.triu(work, 1))) <= 0.1 * EPSILON * np.max(np.abs(work)):
            return np.sort(np.diag(work))
        for p in range(len(work)):
            for q in range(p):
                if work[p, q] != 0:
                    _rotate(work, p, q)
    raise ValueError


@implements("eigenvalues if symmetric")
def symmetric_eigenvalues(a: Any) -> Any:
    a = _square(a)
    values = eigvalsh(a)
    noise = 100 * EPSILON * np.max(np.abs(values))
    if np.max(np.abs(a - a.T)) > 0.1 * noise or np.min(np.abs(values)) <= noise:
        raise ValueError
    return values


def _rotate(work: Any, p: Any, q: Any) -> None:
    ratio = (work[q, q] - work[p, p]) / (2 * work[p, q])
    tangent = np.copysign(1.0, ratio) / (abs(ratio) + np.hypot(ratio, 1.0))
    cosine = 1 / np.sqrt(1 + tangent**2)
    for side in (work, work.T):
        side[p], side[q] = (
            cosine * (side[p] - tangent * side[q]),
            cosine * (tangent * side[p] + side[q]),
        )
    work[p, q] = work[q, p] = 0.0


@implements("numpy.linalg.matrix_power")
def matrix_power(a: Any, n: Any) -> Any:
    power = np.asarray(a)
    rows, columns = power.shape
    if n < 0 or rows != columns:
        raise ValueError
    if n == 0:
        return np.eye(rows, dtype=power.dtype)
    while n & 1 == 0:
        power, n = power @ power, n >> 1
    result = power
    while n > 1:
        power, n = power @ power, n >> 1
        if n & 1:
            result = result @ power
    return result


@implements("scipy.linalg.expm")
def expm(A: Any) -> Any:
    """Scaling and squaring, with a Taylor series that is exact to rounding at a norm of 1/2."""
    a = finite(_square(A))
    squarings = max(int(np.ceil(np.log2(np.max(np.abs(a).sum(axis=0)) + 1e-300))) + 1, 0)
    scaled, result = a / 2.0**squarings, np.eye(len(a))
    for order in range(16, 0, -1):
        result = np.eye(len(a)) + scaled @ result / order
    for _ in range(squarings):
        result = result @ result
    return result


@implements("numpy.linalg.multi_dot")
def multi_dot(arrays: Any) -> Any:
    result, *rest = arrays
    for factor in rest:
        result = np.dot(result, factor)
    return finite(result)  # Whether it is inf or NaN depends on the order that NumPy chooses.


@implements("numpy.linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    sizes = np.abs(np.asarray(x, dtype=float))
    if ord == "fro" and (sizes.ndim if axis is None else np.size(axis)) != 2:
        raise ValueError
    if ord is None or ord == "fro":
        return np.sqrt(np.sum(sizes**2, axis=axis, keepdims=keepdims))
    if np.ndim(axis) if axis is not None else sizes.ndim != 1:
        raise ValueError
    if abs(ord) == np.inf:
        return (np.max if ord > 0 else np.min)(sizes, axis=axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(sizes != 0, axis=axis, keepdims=keepdims) * 1.0
    return np.sum(sizes**ord, axis=axis, keepdims=keepdims) ** (1 / ord)


@implements("numpy.trace", "ndarray.trace")
def trace(a: Any) -> Any:
    return np.sum(np.diagonal(a))


@implements("numpy.outer")
def outer(a: Any, b: Any) -> Any:
    return np.reshape(a, -1)[:, None] * np.reshape(b, -1)


@implements("numpy.vdot")
def vdot(a: Any, b: Any) -> Any:
    return np.reshape(a, -1) @ np.reshape(b, -1)


@implements("numpy.kron")
def kron(a: Any, b: Any) -> Any:
    if np.ndim(a) == np.ndim(b) == 1:
        return np.outer(a, b).ravel()
    a, b = np.atleast_2d(a), np.atleast_2d(b)
    return (a[:, None, :, None] * b[:, None, :]).reshape(len(a) * len(b), -1)


@implements("scipy.linalg.toeplitz")
def toeplitz(c: Any) -> Any:
    positions = np.arange(len(c))
    return np.asarray(c)[np.abs(positions[:, None] - positions)]
