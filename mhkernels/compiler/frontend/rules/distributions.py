"""The distributions of `scipy.stats`, frozen or not."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import calls, convert, numbers, series
from mhkernels.compiler.frontend.containers import entries_of, members_of
from mhkernels.compiler.frontend.known import hoist, is_data
from mhkernels.compiler.frontend.registry import LIBRARY, rule
from mhkernels.compiler.frontend.rules.elementwise import apply_scalar
from mhkernels.compiler.frontend.state import Unsupported
from mhkernels.compiler.frontend.values import Known, Symbolic
from mhkernels.compiler.identity import public_name
from mhkernels.compiler.math.distributions import DISTRIBUTIONS

OF_A_POINT = ("logpdf", "pdf", "logpmf", "pmf", "logcdf", "cdf", "logsf", "sf", "ppf", "isf")
SUMMARIES = ("mean", "median", "var", "std", "entropy", "support")


@dataclass(frozen=True, eq=False)
class Frozen(Symbolic):
    """`prepared` is what the library made of a multivariate one's parameters, if they vary."""

    distribution: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    prepared: Any = None
    noun = "a frozen distribution"
    family = "distribution"


@rule("distribution.method")
def _method(owner: Any, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(owner, Known):
        distribution, given, named = members_of(hoist(lookups.unfreeze, owner), 3)
        if distribution is None:
            raise Unsupported(f"calling `.{method}` of a {type(owner.value).__name__}")
        owner = Frozen(distribution, members_of(given), entries_of(named))
    prepared = None
    if isinstance(owner, Frozen):
        point = (*args, *kwargs.values())
        if len(point) != (method in OF_A_POINT) or kwargs.keys() - {"x", "k", "q"}:
            raise Unsupported(f"calling `.{method}` of {owner.noun} with these arguments")
        prepared = owner.prepared
        owner, args, kwargs = owner.distribution, (*point, *owner.args), owner.kwargs
    if method in ("__call__", "freeze"):
        return _freeze(owner, args, kwargs)
    name = str(public_name(owner))
    # The multivariate cdf is a Monte Carlo estimate.
    is_pure = method in OF_A_POINT + SUMMARIES and not ("multi" in name and "cdf" in method)
    if is_pure and is_data((*args, *kwargs.values()), lists=True):
        return calls.hoist_fresh(lookups.call_method, owner, method, *args, **kwargs)
    args, kwargs = _without_labels(args, kwargs)
    if name in LIBRARY and f"{name}.{method}" in LIBRARY:
        numbers.require(bool(args) or "x" in kwargs)
        x, *rest = args or [kwargs.pop("x")]
        prepared = prepared or calls.call_library(name, LIBRARY[name], *rest, **kwargs)
        return calls.call_library(f"{name}.{method}", LIBRARY[f"{name}.{method}"], prepared, x)
    if f"{name}.{method}" in LIBRARY:
        return calls.call_library(f"{name}.{method}", LIBRARY[f"{name}.{method}"], *args, **kwargs)
    short = name.rpartition(".")[2]
    if short not in DISTRIBUTIONS or method not in DISTRIBUTIONS[short].methods:
        raise Unsupported(f"calling {name}.{method}")
    values = _arguments(short, args, kwargs)
    if (shortcut := LIBRARY.get(f"{short}.{method} of data")) and is_data(tuple(values[:-2]), True):
        *counts, parameter, loc = values
        if isinstance(loc, int) and loc == 0:
            operands = [calls.call(np.asarray, each) for each in (*counts, parameter)]
            return calls.call(shortcut, owner, *operands)
    x, *shapes, loc = values[: 2 + len(DISTRIBUTIONS[short].shapes)]
    convert.refuse_small_integers(*shapes, *values[2 + len(shapes) :])
    if numbers.is_small_integer(convert.as_array(x).dtype):
        convert.refuse_small_integers(loc)
    return apply_scalar(DISTRIBUTIONS[short].methods[method], *values)


def _freeze(distribution: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Frozen:
    """Checks the parameters here, as SciPy does, whether or not the result is ever used."""
    name = str(public_name(distribution))
    short = name.rpartition(".")[2]
    if short in DISTRIBUTIONS:
        _arguments(short, (0, *args), kwargs)
    elif is_data((*args, *kwargs.values()), lists=True):
        hoist(lookups.call_method, distribution, "__call__", *args, **kwargs)
    elif name in LIBRARY:
        given, named = _without_labels(args, kwargs)
        prepared = calls.call_library(name, LIBRARY[name], *given, **named)
        return Frozen(distribution, args, kwargs, prepared)
    else:
        raise Unsupported(f"calling {name}")
    return Frozen(distribution, args, kwargs)


def _without_labels(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    named = {key: series.without_labels(value) for key, value in kwargs.items()}
    return tuple(map(series.without_labels, args)), named


def _arguments(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The point, the shapes, loc and scale, in that order."""
    distribution = DISTRIBUTIONS[name]
    point, defaults = ("k", {"loc": 0}) if distribution.discrete else ("x", {"loc": 0, "scale": 1})
    names = [point, *distribution.shapes, *defaults]
    given = dict(zip(names, args, strict=False))
    numbers.require(len(args) <= len(names) and given.keys().isdisjoint(kwargs))
    given = defaults | given | kwargs
    numbers.require(given.keys() == set(names))
    return [given[each] for each in names]
