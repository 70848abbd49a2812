"""Builtins that are loops."""

import math
import operator
from typing import Any

import numpy as np

from mhkernels.compiler.frontend.registry import implements


@implements("builtins.collect")
def collect(items: Any) -> Any:
    return [item for item in items]  # noqa: C416  (This is how `list` is made.)


@implements("builtins.append_each")
def append_each(target: Any, items: Any) -> None:
    for item in items:
        target.append(item)


@implements("builtins.repeated")
def repeated(items: Any, times: Any) -> Any:
    return [item for _ in range(times) for item in items]


@implements("builtins.total")
def total(items: Any, start: Any) -> Any:
    for item in items:
        start = start + item
    return start


@implements("math.fsum")
def compensated_sum(items: Any) -> Any:
    """Neumaier (1974). Where even this may have lost digits, Python's exact sum is needed."""
    result = lost = size = 0.0
    for item in items:
        value = float(item)
        rounded = result + value
        lost += (
            (result - rounded) + value if abs(result) >= abs(value) else (value - rounded) + result
        )
        result, size = rounded, size + abs(value)
    if not size <= 1e12 * abs(result + lost) < np.inf:
        raise ValueError
    return result + lost


@implements("math.prod")
def product(items: Any, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def _best(beats: Any, given: Any, key: Any) -> Any:
    items = list(given[0]) if len(given) == 1 else given
    best = items[0]
    for item in items[1:]:
        if beats(item, best) if key is None else beats(key(item), key(best)):
            best = item
    return best


@implements("builtins.max")
def largest(*given: Any, key: Any = None) -> Any:
    return _best(operator.gt, given, key)


@implements("builtins.min")
def smallest(*given: Any, key: Any = None) -> Any:
    return _best(operator.lt, given, key)


@implements("builtins.filter")
def kept(function: Any, items: Any) -> Any:
    return (item for item in items if (item if function is None else function(item)))


@implements("itertools.accumulate")
def running(iterable: Any, func: Any = operator.add) -> Any:
    total = None
    for item in iterable:
        total = item if total is None else func(total, item)
        yield total


@implements("math.isclose")
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError
    a, b = float(a), float(b)
    near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return bool(a == b or (near and np.isfinite(a) and np.isfinite(b)))


@implements("math.dist")
def distance(p: Any, q: Any) -> Any:
    return math.hypot(*[float(a) - float(b) for a, b in zip(p, q, strict=True)])


@implements("builtins.any")
def any_of(items: Any) -> Any:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@implements("builtins.all")
def all_of(items: Any) -> Any:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


@implements("builtins.contains")
def contains(members: Any, item: Any) -> Any:
    if item != item:
        raise ValueError  # Python finds a NaN by identity.
    return any(member == item for member in members)


@implements("builtins.all_equal")
def all_equal(first: Any, second: Any) -> Any:
    return len(first) == len(second) and all(a == b for a, b in zip(first, second, strict=True))


@implements("builtins.ordered")
def ordered(items: Any) -> Any:
    values = np.array(items)
    if values.ndim != 1 or np.any(values != values):
        raise ValueError
    return np.sort(values)


@implements("functools.reduce")
def fold(function: Any, items: Any, *start: Any) -> Any:
    members = list(items)
    result = start[0] if start else members[0]
    for position in range(0 if start else 1, len(members)):
        result = function(result, members[position])
    return result
