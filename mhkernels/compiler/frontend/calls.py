"""Calls. The user's functions are translated in place; those of libraries go by rule."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import (
    arrays,
    containers,
    convert,
    installed,
    joins,
    numbers,
    purity,
    series,
)
from mhkernels.compiler.frontend.containers import entries_of, members_of
from mhkernels.compiler.frontend.joins import Path
from mhkernels.compiler.frontend.known import hoist, is_data, maker, note_write
from mhkernels.compiler.frontend.registry import LIBRARY, RULES
from mhkernels.compiler.frontend.state import DeadEnd, Restart, Unsupported, builder, translation
from mhkernels.compiler.frontend.values import (
    Captured,
    Closure,
    Dict,
    Known,
    List,
    Method,
    Number,
    Partial,
    Primitive,
    Symbolic,
    Unordered,
    noun,
    settle,
    today,
)
from mhkernels.compiler.identity import LIBRARIES, package_of, public_name

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
OUR_LIBRARY = "mhkernels.compiler.library"
# If the function goes on to write into one of these, filling it is cheaper than copying it.
FILLERS = {f"numpy.{a}{b}" for a in ("zeros", "ones", "empty", "full") for b in ("", "_like")}
ARRAY_MAKERS = FILLERS | {f"numpy.{a}" for a in ("array", "asarray", "asanyarray", "copy", "where")}
FAMILIES = {"scipy.stats": "distribution", "scipy.interpolate": "curve", "scipy.sparse": "sparse"}
ITERATING_METHODS = ("itertuples", "iterrows", "items")


def library(name: str) -> Callable[..., Any]:
    return LIBRARY[name]


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    began = translation().tick()
    return result_of(outcomes(function, args, kwargs), began)


def result_of(paths: list[Path], began: int) -> Any:
    """Join the ways in which a call returns."""
    if not paths:
        raise DeadEnd
    builder().block, _, (result,), translation().heap = joins.merge(paths, frozenset(), began)
    return result


def outcomes(function: Any, args: Args, kwargs: Kwargs) -> list[Path]:
    """The ways in which a call returns, each with its result as its stack."""
    function = settle(function)
    while (inner := _unwrap(function)) is not None:
        function, args, kwargs = inner.function, (*inner.args, *args), inner.kwargs | kwargs
    state = translation()
    if isinstance(function, Closure) and not function.code.co_flags & inspect.CO_GENERATOR:
        return _run(function, state.interpreter.bind(function, args, kwargs), None)
    if isinstance(function, Closure):
        result = _generator(function, state.interpreter.bind(function, args, kwargs))
    else:
        settled = {name: settle(value) for name, value in kwargs.items()}
        result = _call_outside(function, tuple(map(settle, args)), settled)
    return [Path(builder().block, {}, (result,), state.heap)]


def _run(function: Closure, variables: dict[str, Any], yields: List | None) -> list[Path]:
    with installed.reported_at_the_call(function):
        return translation().interpreter.run(function, variables, yields)


def is_users_function(value: Any) -> bool:
    if not isinstance(value, Known) or not isinstance(value.value, FunctionType):
        return False
    package = str(value.value.__globals__.get("__name__")).partition(".")[0]
    return package not in LIBRARIES and package not in sys.stdlib_module_names


def _unwrap(function: Any) -> Partial | None:
    """One step from something callable towards a Closure, a Method or a library's function."""
    value = today(function)
    if isinstance(function, Partial):
        return replace(function, function=settle(function.function))
    if isinstance(value, FunctionType) and (
        is_users_function(function) or str(value.__module__).startswith(OUR_LIBRARY)
    ):
        cells = tuple(Captured(function, place) for place in range(len(value.__code__.co_freevars)))
        return Partial(Closure(value.__code__, function, cells, function, function), ())
    if method := translation().interpreter.users_method(function, "__call__"):
        return method  # type: ignore[no-any-return]
    if not isinstance(function, Known):
        return None
    part = functools.partial(hoist, getattr, function)
    if isinstance(value, MethodType) and is_users_function(part("__func__")):
        return Partial(part("__func__"), (part("__self__"),))
    if isinstance(value, MethodType | BuiltinMethodType) and not inspect.ismodule(value.__self__):
        return Partial(Method(part("__self__"), part("__name__")), ())
    if isinstance(value, functools.partial):
        return Partial(part("func"), members_of(part("args")), entries_of(part("keywords")))
    if (
        isinstance(value, np.vectorize)
        and part("signature") is None
        and not hoist(bool, part("excluded"))
    ):
        return Partial(library("numpy.vectorized"), (part("pyfunc"), part("otypes")))
    if package_of(type(value)) == "numba" and hasattr(value, "py_func"):
        return Partial(part("py_func"), ())  # Its own machine code has no bounds checks.
    if package_of(type(value)) == "numba" and hasattr(value, "_dispatcher"):
        return Partial(
            library("numba.vectorized"), (hoist(getattr, part("_dispatcher"), "py_func"),)
        )
    if isinstance(value, functools._lru_cache_wrapper):
        return Partial(part("__wrapped__"), ())
    return None


def _generator(function: Closure, variables: dict[str, Any]) -> containers.Iterator:
    """Runs to its end when something first asks for its items."""

    def start() -> containers.Items:
        began, found = translation().tick(), containers.new_list(())
        result_of(_run(function, variables, found), began)
        return replace(containers.items_of(found), eager=True, owner=found)

    return containers.Iterator(start)


def hoist_fresh(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Like `hoist`, but a result that the function goes on to change is copied on every call."""
    result = hoist(function, *args, **kwargs)
    if not isinstance(result, Known) or ("written", result.site) not in translation().facts:
        return result
    if maker(result) != result.site:
        return result
    if convert.is_array(result):
        # Both of these depend on how the data are laid out, so the recipe checks them.
        hoist(lookups.shares_memory, result, *filter(convert.is_array, result.parents))
        c_order = hoist(getattr, hoist(getattr, result, "flags"), "c_contiguous")
        return arrays.laid_out(arrays.snapshot(convert.as_array(result)), c_order)
    if type(result.value) is list:
        return RULES["builtins.list"](result)
    return Dict(entries_of(result)) if type(result.value) is dict else result


def _call_outside(function: Any, args: Args, kwargs: Kwargs) -> Any:
    if isinstance(function, Primitive):
        return function.run(*args, **kwargs)
    if isinstance(function, Method):
        return call_method(function.owner, function.name, args, kwargs)
    state = translation()
    if isinstance(today(function), type) and public_name(function) is None:
        return state.interpreter.construct(function, args, kwargs)
    name = public_name(function)
    if name is None:
        if f"{_kind_of(function)}.__call__" in RULES:
            return call_method(function, "__call__", args, kwargs)
        raise Unsupported(f"calling {_label(function)}")
    if name.startswith("scipy.stats.") and not isinstance(function, FunctionType | type):
        return call_method(function, "__call__", args, kwargs)
    if args and isinstance(args[0], Unordered):
        return call_method(args[0], name.rpartition(".")[2], args[1:], kwargs)
    # A builtin may hand back the very list that it was given, which a copy would not be.
    data = _is_data_call(args, kwargs, lists=not name.startswith(("builtins.", "copy.")))
    structural = name in ("builtins.len", "builtins.tuple") and args and type(args[0]) is tuple
    refilled = name in FILLERS and ("written", state.site()) in state.facts
    pure = purity.is_pure_function(name) and not purity.writes(function, args, kwargs)
    if data and pure and not structural and not refilled:
        return hoist_fresh(function, *args, **kwargs)
    if series.has_labels([*args, *kwargs.values()]) and not name.startswith("builtins."):
        return RULES["series.function"](function, name, args, kwargs)
    if isinstance(function, np.ufunc) and name not in RULES and name not in LIBRARY:
        return _by_rule("ufunc.__call__", (function, *args), kwargs, name)
    result = _by_rule(name, args, kwargs)
    if name in ARRAY_MAKERS and isinstance(result, Number):
        state.no_axes.append(result := replace(result))
    return result


def _is_data_call(args: Args, kwargs: Kwargs, lists: bool = True) -> bool:
    return is_data((*args, *kwargs.values()), lists)


def _label(function: Any) -> str:
    value = today(function)
    if isinstance(value, Symbolic) or not hasattr(value, "__qualname__"):
        return noun(function)
    return ".".join(filter(None, [getattr(value, "__module__", None), value.__qualname__]))


def _by_rule(name: str, args: Args, kwargs: Kwargs, label: str | None = None) -> Any:
    function = RULES.get(name) or LIBRARY.get(name)
    label = (label or name).removeprefix("builtins.")
    if function is None:
        raise Unsupported(f"calling {label}")
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        raise Unsupported(f"calling {label} with these arguments") from None
    if name in RULES:
        return function(*args, **kwargs)
    return call_library(label, function, *args, **kwargs)


def call_library(label: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Ours cover the usual arguments. One that never returns has met others."""
    try:
        result = call(function, *args, **kwargs)
    except DeadEnd:
        if not translation().frames or translation().frames[-1].is_users:
            raise Unsupported(f"calling {label} with these arguments") from None
        raise
    # The real function may lay a matrix out in another order.
    is_matrix = isinstance(result, arrays.Array) and result.ndim > 1
    return replace(result, contiguous=False) if is_matrix else result


_signature = functools.cache(inspect.signature)


def _kind_of(owner: Any) -> str:
    """The first half of the names of the owner's methods in the registry."""
    value = today(owner)
    if series.is_series(owner):
        return "series"
    if convert.is_array(owner) or numbers.is_number(owner):
        return "ndarray"
    if isinstance(value, List | list):
        return "list"
    if isinstance(value, Dict | Mapping):
        return "dict"
    if isinstance(value, Symbolic):
        return value.family
    package = ".".join(type(value).__module__.split(".")[:2])
    is_kde = type(value).__name__ == "gaussian_kde"
    return type(value).__name__ if is_kde else FAMILIES.get(package, type(value).__name__)


def call_method(owner: Any, name: str, args: Args, kwargs: Kwargs) -> Any:
    kind = _kind_of(owner)
    if kind == "distribution":
        return RULES["distribution.method"](owner, name, args, kwargs)
    if isinstance(owner, Known) and name in purity.CHANGING_METHODS:
        note_write(owner)
        raise Restart
    is_view = kind == "dict" and name in ("keys", "values", "items")
    inert = (
        is_data(owner)
        or isinstance(owner, np.ufunc)
        or (name == "__call__" and isinstance(owner, Known))
    )
    pure = purity.is_pure_method(today(owner), name) and not purity.writes(None, args, kwargs)
    if inert and pure and _is_data_call(args, kwargs) and not is_view:
        step = lookups.call_and_collect if name in ITERATING_METHODS else lookups.call_method
        return hoist_fresh(step, owner, name, *args, **kwargs)
    labels = series.has_labels([*args, *kwargs.values()])
    if labels and kind in ("ndarray", "ufunc") and name != "dot":
        raise Unsupported(f"`.{name}` with a pandas argument")
    return _by_rule(f"{kind}.{name}", (owner, *args), kwargs, f"`.{name}` of {noun(owner)}")
