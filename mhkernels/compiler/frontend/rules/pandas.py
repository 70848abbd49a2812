"""Functions and methods applied to pandas objects."""

import functools
from typing import Any

import numpy as np

from mhkernels.compiler.frontend import calls, convert, operators, series
from mhkernels.compiler.frontend.registry import RULES, rule
from mhkernels.compiler.frontend.state import Unsupported

# NumPy hands these to the Series' own method, which skips NaN.
DELEGATED = ("sum", "prod", "mean", "var", "std", "max", "min", "all", "any")
# These may return the Series' own array.
MAY_SHARE = [
    f"numpy.{name}" for name in ("array", "asarray", "asanyarray", "atleast_1d", "einsum", "diff")
]
# pandas hands these ufuncs to its operators.
OPERATORS = {ufunc: symbol for symbol, (_, ufunc) in operators.SYMBOLS.items()}
# These see only the values, in their order, and return no Series.
BY_POSITION = {
    *MAY_SHARE,
    *(f"numpy.{name}" for name in ("dot", "inner", "outer", "interp", "where")),
    *(f"numpy.{name}" for name in ("shape", "size", "ndim", "append", "nansum")),
    *(f"numpy.{name}_like" for name in ("zeros", "ones", "empty", "full")),
    *(f"numpy.linalg.{name}" for name in ("solve", "norm")),
    "scipy.special.logsumexp",
}


@rule("series.function")
def _function(function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    short = name.removeprefix("numpy.")
    is_ufunc = isinstance(function, np.ufunc) and len(args) == function.nin
    if is_ufunc and short in OPERATORS and not kwargs:
        return operators.by_symbol(OPERATORS[short], *args)
    if short == "clip" and len(args) == 3 and series.is_series(args[0]) and not kwargs:
        return _clip(*args)
    if (is_ufunc or short == "clip") and not kwargs:
        return series.elementwise(functools.partial(calls.call, function), args)
    if short in DELEGATED and len(args) == 1 and series.is_series(args[0]):
        defaults = {"ddof": 0} if short in ("var", "std") else {}
        return calls.call_method(args[0], short, (), defaults | kwargs)
    if name not in BY_POSITION:
        raise Unsupported(f"calling {name} on a pandas object")
    bare = series.exported if name in MAY_SHARE else series.without_labels
    named = {key: series.without_labels(value) for key, value in kwargs.items()}
    return calls.call(function, *map(bare, args), **named)


def _skipping_nan(name: str, owner: Any, **options: Any) -> Any:
    if options.keys() - ({"ddof"} if name in ("var", "std") else set()):
        raise Unsupported(f"`.{name}` of a Series with these arguments")
    return calls.call(calls.library(f"pandas.{name}"), series.without_labels(owner), **options)


@rule("series.clip")
def _clip(owner: Any, lower: Any = None, upper: Any = None) -> Any:
    clip = functools.partial(calls.call, calls.library("pandas.clip"))
    return series.elementwise(clip, [owner, lower, upper])


@rule("series.to_numpy")
def _to_numpy(owner: Any, dtype: Any = None) -> Any:
    return RULES["numpy.asarray"](convert.as_array(series.exported(owner)), dtype)


def _operator(symbol: str, owner: Any, other: Any) -> Any:
    return operators.by_symbol(symbol, owner, other)


RULES |= {f"series.{name}": functools.partial(_skipping_nan, name) for name in DELEGATED}
RULES |= {
    f"series.{name}": functools.partial(_operator, symbol)
    for name, symbol in {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**"}.items()
}
RULES |= {
    "series.abs": lambda owner: operators.unary("abs", owner),
    "series.astype": lambda owner, dtype: series.elementwise(
        RULES["ndarray.astype"], [owner, dtype]
    ),
    "series.copy": lambda owner: series.elementwise(RULES["numpy.copy"], [owner]),
    "series.dot": functools.partial(_operator, "@"),
    "DataFrame.dot": functools.partial(_operator, "@"),
}
