"""Functions that work element by element: ufuncs, `scipy.special`, `np.where`, `np.vectorize`."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from mhkernels.compiler.frontend import arrays, calls, convert, indexing, numbers, ufuncs
from mhkernels.compiler.frontend.convert import as_array, as_operand
from mhkernels.compiler.frontend.registry import rule
from mhkernels.compiler.frontend.state import Unsupported
from mhkernels.compiler.math.expression import Scalar
from mhkernels.compiler.math.special import SPECIAL


def apply_scalar(function: Scalar, *values: Any, dtype: Any = numbers.FLOAT) -> Any:
    """One of the functions in `mhkernels.compiler.math`, broadcast over its arguments."""
    each = functools.partial(ufuncs.call_scalar, function)
    return arrays.elementwise(each, dtype, list(map(as_operand, values)))


def _precision(ufunc: np.ufunc, values: tuple[Any, ...]) -> np.dtype[Any]:
    """SciPy's ufuncs take float32 where that holds all operands, as it does small integers."""
    if all(as_array(value).dtype.itemsize == 8 for value in values):
        return numbers.FLOAT
    return convert.prepare_ufunc(ufunc, values)[1][-1]


@rule("ufunc.__call__")
def _call(ufunc: np.ufunc, *values: Any, out: Any = None, where: Any = True) -> Any:
    name, operands = ufunc.__name__, values[: ufunc.nin]
    numbers.require(len(values) - ufunc.nin in ((0, 1) if out is None else (0,)))
    if getattr(np, name, None) is ufunc:
        result = convert.apply_ufunc(ufunc, operands)
    elif name in SPECIAL:
        result = apply_scalar(SPECIAL[name], *operands, dtype=_precision(ufunc, operands))
    elif name in ("log1p", "expm1", "exp2"):
        result = convert.apply_ufunc(getattr(np, name), operands)
    else:
        raise Unsupported(f"calling scipy.special.{name}")
    out = values[-1] if len(values) > ufunc.nin else out
    if out is None and where is not True:
        raise Unsupported("`where=` without `out=`")
    if out is None:
        return result
    target, source = as_array(out), as_array(result)
    numbers.require(convert.is_array(out) and source.ndim <= target.ndim)
    numbers.require(np.can_cast(source.dtype, target.dtype, "same_kind"))
    if where is not True:
        numbers.require(as_array(where).dtype.kind == "b")
        source = as_array(_where(where, result, out))
    arrays.assign(target, source)
    return out


@rule("ufunc.outer")
def _outer(ufunc: np.ufunc, first: Any, second: Any, /) -> Any:
    spread = as_array(first)
    for _ in as_array(second).shape:
        spread = convert.with_new_axis(spread, spread.ndim)
    return _call(ufunc, spread, as_array(second))


@rule("numpy.where")
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return indexing.nonzero(as_array(condition))
    operands, dtypes = convert.prepare_ufunc(np.maximum, choices)
    return arrays.elementwise(numbers.select, dtypes[-1], [as_operand(condition), *operands])


@rule("numpy.vectorize")
def _vectorize(pyfunc: Any, otypes: Any = None) -> Any:
    return calls.call(functools.partial, calls.library("numpy.vectorized"), pyfunc, otypes)


@rule("numpy.broadcast_arrays")
def _broadcast_arrays(*values: Any) -> tuple[Any, ...]:
    given = list(map(as_array, values))
    shape = arrays.common_shape([(), *(array.shape for array in given)])
    # Writing to an array that has been stretched is deprecated.
    spread = (
        array if array.shape == shape else replace(arrays.broadcast(array, shape), writable=False)
        for array in given
    )
    return tuple(map(convert.as_result, spread))
