"""NumPy's reductions and products."""

import functools
from typing import Any

import numpy as np

from mhkernels.compiler.frontend import arrays, calls, convert, numbers, reductions, sizes
from mhkernels.compiler.frontend.arrays import normal_axis
from mhkernels.compiler.frontend.containers import members_of
from mhkernels.compiler.frontend.convert import as_array
from mhkernels.compiler.frontend.known import constant
from mhkernels.compiler.frontend.registry import RULES, rule
from mhkernels.compiler.frontend.rules.creation import as_dtype
from mhkernels.compiler.frontend.state import Unsupported
from mhkernels.compiler.frontend.values import Unordered, kind_of, today

EXTREMES = {
    "max": "maximum",
    "amax": "maximum",
    "min": "minimum",
    "amin": "minimum",
    "all": "logical_and",
    "any": "logical_or",
}


def _reduce(
    name: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    where: Any = True,
) -> Any:
    if where is not True and name != "add":
        raise Unsupported("`where=` in any reduction but a sum")
    array = as_array(a if where is True else RULES["numpy.where"](where, as_array(a), False))
    if where is not True:
        numbers.require(as_array(where).dtype.kind == "b")
        numbers.require(array.ndim == as_array(a).ndim)
        array = array.view(list(map(sizes.same, as_array(a).shape, array.shape)), tuple)
    wanted = None if dtype is None else as_dtype(dtype, None)
    if wanted is not None:
        array = as_array(arrays.converted(array, wanted))
    given = (
        range(array.ndim)
        if axis is None
        else [axis]
        if not isinstance(today(axis), tuple)
        else members_of(axis)
    )
    axes = sorted(normal_axis(each, array.ndim) for each in given)
    numbers.require(len(set(axes)) == len(axes))
    keep = bool(constant(sizes.as_size(keepdims)))
    if wanted is None or wanted.kind == "f":
        return reductions.reduce(name, array, axes, keep)
    if wanted.kind == "b":
        name = "logical_or" if name == "add" else "logical_and"
    wide = as_array(arrays.converted(array, numbers.WIDEST[kind_of(wanted)]))
    total = reductions.reduce(name, wide, axes, keep)
    return arrays.converted(as_array(total), wanted)


def _extreme(name: str, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _reduce(name, a, axis, keepdims=keepdims)


def _accumulate(name: str, a: Any, axis: Any = None) -> Any:
    array = as_array(RULES["numpy.reshape"](a, -1) if axis is None else a)
    return reductions.accumulate(name, array, normal_axis(0 if axis is None else axis, array.ndim))


for owner in ("numpy", "ndarray"):
    RULES |= {f"{owner}.{own}": functools.partial(_extreme, name) for own, name in EXTREMES.items()}
    RULES[f"{owner}.sum"] = functools.partial(_reduce, "add")
    RULES[f"{owner}.prod"] = functools.partial(_reduce, "multiply")
    RULES[f"{owner}.cumsum"] = functools.partial(_accumulate, "add")
    RULES[f"{owner}.cumprod"] = functools.partial(_accumulate, "multiply")


def _reducible(ufunc: np.ufunc) -> str:
    if ufunc.__name__ not in reductions.REDUCIBLE:
        raise Unsupported(f"reducing with {ufunc.__name__}")
    return ufunc.__name__


@rule("ufunc.reduce")
def _ufunc_reduce(ufunc: np.ufunc, array: Any, axis: Any = 0, *, keepdims: Any = False) -> Any:
    return _reduce(_reducible(ufunc), array, axis, keepdims=keepdims)


@rule("ufunc.accumulate")
def _ufunc_accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0) -> Any:
    numbers.require(axis is not None or as_array(array).ndim == 1)
    return _accumulate(_reducible(ufunc), array, axis)


@rule("numpy.matmul")
def _matmul(first: Any, second: Any, /) -> Any:
    return reductions.matmul(as_array(first), as_array(second))


def _along(a: Any, b: Any, axis_of_b: int) -> Any:
    """The sum of products over the last axis of `a` and an axis of `b`."""
    first, second = as_array(a), as_array(b)
    if not first.ndim or not second.ndim:
        return convert.apply_ufunc(
            np.multiply, [convert.as_result(first), convert.as_result(second)]
        )
    left = list(range(first.ndim))
    right = list(range(first.ndim, first.ndim + second.ndim))
    right[max(axis_of_b, -second.ndim)] = left[-1]
    output = [label for label in (*left, *right) if label != left[-1]]
    return reductions.contract([first, second], [left, right], output)


RULES["numpy.dot"] = RULES["ndarray.dot"] = lambda a, b: _along(a, b, -2)
RULES["numpy.inner"] = lambda a, b: _along(a, b, -1)


@rule("numpy.einsum")
def _einsum(subscripts: Any, /, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise Unsupported("np.einsum with lists of axes")
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if "." in inputs:
        raise Unsupported("np.einsum with an ellipsis")
    if not arrow:
        output = "".join(sorted(each for each in set(inputs) - {","} if inputs.count(each) == 1))
    given, labels = list(map(as_array, operands)), inputs.split(",")
    numbers.require(len(set(output)) == len(output) and set(output) <= set(inputs) - {","})
    numbers.require([array.ndim for array in given] == list(map(len, labels)))
    return reductions.contract(given, labels, list(output))


@rule("numpy.linalg.eigvals")
def _eigvals(a: Any) -> Unordered:
    """Enough for the usual test of whether a covariance is positive definite."""
    return Unordered(calls.call(calls.library("eigenvalues if symmetric"), a))


RULES["unordered.all"] = lambda owner: _reduce("logical_and", owner.values)
RULES["unordered.any"] = lambda owner: _reduce("logical_or", owner.values)
