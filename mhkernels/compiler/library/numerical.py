"""NumPy's and SciPy's small numerical helpers."""

from typing import Any

import numpy as np

from mhkernels.compiler.frontend.registry import implements
from mhkernels.compiler.library.arranging import of_first_type
from mhkernels.compiler.library.checks import finite, integer, refuse_small_integers


@implements("numpy.clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    raised = np.copy(a) if low is None else np.maximum(np.asarray(a), low)
    return raised if high is None else np.minimum(raised, high)


@implements("ndarray.clip")
def clip_method(a: Any, min: Any = None, max: Any = None) -> Any:
    return clip(a, min, max)


@implements("pandas.clip")
def clip_series(a: Any, lower: Any, upper: Any) -> Any:
    """A bound that is NaN is no bound, and two numbers may come in either order."""
    refuse_small_integers(a)
    if lower is not None and upper is not None and np.any(lower > upper):
        if np.ndim(lower) or np.ndim(upper):
            raise ValueError  # Which of them wins depends on which is an array.
        lower, upper = upper, lower
    raised = a if lower is None else np.where(a < lower, lower, a)
    return np.copy(raised) if upper is None else np.where(a > upper, upper, raised)


@implements("numpy.nan_to_num")
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.asarray(x)
    if x.dtype.kind != "f":
        return x.copy()
    largest = np.finfo(x.dtype).max
    above, below = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return np.where(x != x, nan, np.where(x == np.inf, above, np.where(x == -np.inf, below, x)))


@implements("numpy.isposinf")
def isposinf(x: Any) -> Any:
    return np.equal(x, np.inf)


@implements("numpy.isneginf")
def isneginf(x: Any) -> Any:
    return np.equal(x, -np.inf)


@implements("numpy.isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    b = np.true_divide(b, 1)
    near = np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)
    return (near & np.isfinite(b)) | np.equal(a, b)


@implements("numpy.allclose")
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return bool(np.all(isclose(a, b, rtol, atol)))


@implements("numpy.array_equal")
def array_equal(a1: Any, a2: Any) -> Any:
    return np.shape(a1) == np.shape(a2) and bool(np.all(np.equal(a1, a2)))


@implements("numpy.round", "numpy.around", "ndarray.round")
def rounded(a: Any, decimals: Any = 0) -> Any:
    a = np.asarray(a)
    if a.dtype.kind == "b":
        raise TypeError
    if integer(decimals) < 0:
        return (np.rint(a / 10.0**-decimals) * 10.0**-decimals).astype(a.dtype)
    return np.rint(a * 10.0**decimals) / 10.0**decimals if a.dtype.kind == "f" else a.copy()


@implements("numpy.sinc")
def sinc(x: Any) -> Any:
    angle = np.pi * np.where(np.equal(x, 0), 1e-20, x)
    return np.sin(angle) / angle


@implements("numpy.select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in zip(tuple(condlist)[::-1], tuple(choicelist)[::-1], strict=True):
        if np.asarray(condition).dtype.kind != "b":
            raise TypeError
        default = np.where(condition, choice, default)
    return default


def _mapped(function: Any, args: Any) -> Any:
    spread = np.broadcast_arrays(*args)
    flat = tuple(np.reshape(each, -1) for each in spread)
    results = [function(*[each[i].item() for each in flat]) for i in range(len(flat[0]))]
    return results, spread[0].shape


@implements("numpy.vectorized")
def vectorized(function: Any, otypes: Any, *args: Any) -> Any:
    """A call of `np.vectorize(function, otypes)`."""
    if otypes is None:
        refuse_small_integers(*args)
    results, shape = _mapped(function, args)
    values = of_first_type(results) if otypes is None else np.array(results, dtype=otypes[0])
    return values.reshape(shape)


@implements("numba.vectorized")
def numba_vectorized(function: Any, *args: Any) -> Any:
    results, shape = _mapped(function, args)
    return np.reshape(results, shape)


@implements("numpy.piecewise")
def piecewise(x: Any, condlist: Any, funclist: Any) -> Any:
    x, conditions = np.asarray(x), tuple(condlist)
    if len(funclist) == len(conditions) + 1:
        conditions = (*conditions, ~np.any(np.stack(conditions), axis=0))
    result = np.zeros_like(x)
    for condition, piece in zip(conditions, tuple(funclist), strict=True):
        result[condition] = piece(x[condition]) if callable(piece) else piece
    return result


@implements("numpy.linspace")
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    num = integer(num)
    intervals = num - 1 if endpoint else num
    if intervals < 1 or np.ndim(start) or np.ndim(stop):
        raise ValueError
    counts, start, stop = np.arange(num), np.true_divide(start, 1), np.true_divide(stop, 1)
    return np.where(counts == intervals, stop, counts * ((stop - start) / intervals) + start)


@implements("numpy.logspace")
def logspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0) -> Any:
    return np.power(base, linspace(start, stop, num, endpoint))


@implements("numpy.diff")
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError
    if n == 0:
        return a
    if prepend is not None:
        a = np.concatenate((np.atleast_1d(prepend), a), axis=axis)
    if append is not None:
        a = np.concatenate((a, np.atleast_1d(append)), axis=axis)
    moved = np.moveaxis(a, axis, 0)
    for _ in range(n):
        moved = moved[1:] != moved[:-1] if moved.dtype.kind == "b" else moved[1:] - moved[:-1]
    return np.moveaxis(moved, 0, axis)


def _trapezia(y: Any, x: Any, dx: Any, axis: Any) -> Any:
    heights = np.moveaxis(y, axis, -1)
    widths = dx if x is None else np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return widths * (heights[..., 1:] + heights[..., :-1]) / 2.0


@implements("numpy.trapezoid", "numpy.trapz", "scipy.integrate.trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    return _trapezia(y, x, dx, axis).sum(axis=-1)


@implements("scipy.integrate.cumulative_trapezoid")
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1, initial: Any = None
) -> Any:
    areas = np.cumsum(_trapezia(y, x, dx, axis), axis=-1)
    if initial is not None:
        if initial != 0:
            raise ValueError
        areas = np.concatenate((np.zeros((*areas.shape[:-1], 1)), areas), axis=-1)
    return np.moveaxis(areas, -1, axis)


@implements("numpy.interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    if np.ndim(left) or np.ndim(right):
        raise TypeError
    if len(xp) != len(fp) or len(xp) < 2 or not np.isfinite(xp[-1] - xp[0]):
        raise ValueError
    piece = np.clip(np.searchsorted(xp, x, side="right") - 1, 0, len(xp) - 2)
    start, height = xp[piece], fp[piece]
    slope = (fp[1:][piece] - height) / (xp[1:][piece] - start)
    if not np.all(np.isfinite(slope)):
        raise ValueError
    inside = slope * (x - start) + height
    inside = np.where(x == xp[-1], fp[-1], inside)
    below, above = fp[0] if left is None else left, fp[-1] if right is None else right
    return np.where(x < xp[0], below, np.where(x > xp[-1], above, inside))


@implements("piecewise polynomial")
def interpolate(knots: Any, heights: Any, coefficients: Any, extrapolates: Any, x: Any) -> Any:
    """A piecewise polynomial, as `lookups.polynomial_pieces` describes it."""
    x = np.asarray(x, dtype=float)
    if not np.all(np.isfinite(x) if extrapolates else (x >= knots[0]) & (x <= knots[-1])):
        raise ValueError
    piece = np.clip(np.searchsorted(knots, x, side="right") - 1, 0, len(knots) - 2)
    between = _horner(tuple(row[piece] for row in coefficients), x - knots[piece])
    return np.where(
        x == knots[piece], heights[piece], np.where(x == knots[-1], heights[-1], between)
    )


def _horner(coefficients: Any, x: Any) -> Any:
    result = np.where(True, False, x)  # Zeros like x, even if its dtype depends on the path.
    for coefficient in coefficients:
        result = result * x + coefficient
    return result


@implements("numpy.polyval")
def polyval(p: Any, x: Any) -> Any:
    return _horner(np.asarray(p), np.asarray(x))


@implements("numpy.polynomial.polynomial.polyval")
def polyval_ascending(x: Any, c: Any) -> Any:
    (_,) = np.shape(c)
    return polyval(np.asarray(c, dtype=float)[::-1], x)


@implements("numpy.convolve")
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = np.atleast_1d(a), np.atleast_1d(v)
    full = np.zeros(len(a) + len(v) - 1, dtype=(a[0] * v[0]).dtype)
    for lag, weight in enumerate(v):
        full[lag : lag + len(a)] += weight * a
    short, long = min(len(a), len(v)), max(len(a), len(v))
    if mode == "same":
        return full[(short - 1) // 2 :][:long]
    return {"full": full, "valid": full[short - 1 : long]}[mode]


@implements("scipy.spatial.distance.cdist")
def cdist(XA: Any, XB: Any, metric: Any = "euclidean") -> Any:
    if np.shape(XA)[1] != np.shape(XB)[1]:
        raise ValueError
    gaps = np.asarray(XA, dtype=float)[:, None, :] - np.asarray(XB)[None, :, :]
    if metric == "cityblock":
        return np.abs(gaps).sum(axis=2)
    squares = (gaps**2).sum(axis=2)
    return {"euclidean": np.sqrt(squares), "sqeuclidean": squares}[metric]


def _three_term_series(x: Any, c: Any, following: Any) -> Any:
    """The sum of c[k] P_k(x), where P_0 = 1, P_1 = x, and `following` gives the rest."""
    refuse_small_integers(x)
    x, c = np.asarray(x, dtype=float), np.asarray(c)
    (_,) = c.shape
    previous, current = np.ones_like(x), x
    total = c[0] * previous
    for k in range(1, len(c)):
        total = total + c[k] * current
        previous, current = current, following(k, x * current, previous)
    return finite(total)  # Clenshaw's recurrence may have inf where this has NaN.


@implements("numpy.polynomial.legendre.legval")
def legval(x: Any, c: Any) -> Any:
    return _three_term_series(
        x, c, lambda k, lifted, old: ((2 * k + 1) * lifted - k * old) / (k + 1)
    )


@implements("numpy.polynomial.chebyshev.chebval")
def chebval(x: Any, c: Any) -> Any:
    return _three_term_series(x, c, lambda _, lifted, old: 2 * lifted - old)


@implements("numpy.vander")
def vander(x: Any, N: Any, increasing: Any = False) -> Any:
    if np.ndim(x) != 1 or integer(N) < 0:
        raise ValueError
    powers = np.asarray(x)[:, None] ** np.arange(N)
    return powers if increasing else powers[:, ::-1]


@implements("numpy.cross")
def cross(a: Any, b: Any) -> Any:
    (a1, a2, a3), (b1, b2, b3) = np.moveaxis(a, -1, 0), np.moveaxis(b, -1, 0)
    return np.stack((a2 * b3 - a3 * b2, a3 * b1 - a1 * b3, a1 * b2 - a2 * b1), axis=-1)


@implements("numpy.gradient")
def gradient(f: Any, spacing: Any = 1.0, /) -> Any:
    f, spacing = np.asarray(f), np.asarray(spacing)
    (count,) = f.shape
    if count < 2 or f.dtype.kind == "b" or spacing.dtype.kind == "b":
        raise ValueError
    f, spacing = f / 1, spacing / 1
    widths = np.diff(spacing) if np.ndim(spacing) else np.full(count - 1, spacing)
    if widths.shape != (count - 1,):
        raise ValueError
    slopes = np.diff(f) / widths
    if np.all(widths == widths[0]):
        inside = (f[2:] - f[:-2]) / (2.0 * widths[0])
    else:
        a, b = widths[:-1], widths[1:]
        inside = (
            -b / (a * (a + b)) * f[:-2] + (b - a) / (a * b) * f[1:-1] + a / (b * (a + b)) * f[2:]
        )
    return np.concatenate((slopes[:1], inside, slopes[-1:]))


@implements("scipy.integrate.simpson")
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0) -> Any:
    """Parabolas through each three points; an odd last interval as in Cartwright (2017)."""
    y = np.asarray(y)
    (count,) = y.shape
    widths = np.full(count - 1, dx * 1.0) if x is None else np.diff(np.asarray(x, dtype=float))
    if count < 3 or widths.shape != (count - 1,) or np.any(widths == 0):
        raise ValueError
    last = (count - 1) // 2 * 2
    a, b = widths[0:last:2], widths[1:last:2]
    ends = y[0:last:2] * (2 - b / a) + y[2 : last + 1 : 2] * (2 - a / b)
    total = np.sum((a + b) / 6 * (ends + y[1:last:2] * (a + b) ** 2 / (a * b)))
    if last == count - 1:
        return total
    a, b = widths[-2], widths[-1]
    outer = (y[-1] * (2 * b + 3 * a) - y[-3] * b**2 / a) / (a + b)
    return total + b / 6 * (outer + y[-2] * (b + 3 * a) / a)


@implements("scipy.signal.lfilter")
def lfilter(b: Any, a: Any, x: Any) -> Any:
    a, (count,) = np.atleast_1d(a), np.shape(x)
    if a[0] == 0 or (a[0] * np.atleast_1d(b)[0] * np.asarray(x)[0]).dtype.kind != "f":
        raise ValueError
    feedback = a[1:] / a[0]
    y = np.concatenate((np.zeros(len(feedback)), convolve(x, np.atleast_1d(b) / a[0])[:count]))
    for t in range(len(feedback), len(y)):
        for lag, weight in enumerate(feedback, 1):
            y[t] -= weight * y[t - lag]
    return finite(y[len(feedback) :])  # SciPy's form of the filter may have inf for NaN.


@implements("sparse product")
def sparse_product(rows: Any, columns: Any, entries: Any, shape: Any, other: Any) -> Any:
    other = np.asarray(other)
    if len(other) != shape[1]:
        raise ValueError
    dtype = (entries[0] * np.reshape(other[0], -1)).dtype if len(entries) else float
    result = np.zeros((shape[0], *other.shape[1:]), dtype)
    for row, column, entry in zip(rows, columns, entries, strict=True):
        result[row] += entry * other[column]
    return result
