"""Reading `start` and `names`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from mhkernels.support import checks
from mhkernels.support.arrays import Floats
from mhkernels.target.parameters.layout import Layout

MOST_PARAMETERS = 1_000_000


class Start(NamedTuple):
    """The user's starts as flat vectors, with their names."""

    layout: Layout
    points: Floats  # (starts, d)
    style: Literal["number", "vector", "named"]  # how the function takes its parameters
    per_chain: bool


def read_start(start: Any, names: Sequence[str] | str | None) -> Start:
    dicts = [start] if isinstance(start, Mapping) else start
    if isinstance(dicts, list | tuple) and dicts and all(isinstance(s, Mapping) for s in dicts):
        if names is not None:
            raise ValueError("names labels a flat vector; a dict start has its own names")
        found = Start(*_read_dicts(dicts), "named", not isinstance(start, Mapping))
    else:
        found = _read_array(start, names)
    checks.count("the number of parameters in start", found.points.shape[1], 1, MOST_PARAMETERS)
    if repeated := [label for label, n in Counter(found.layout.labels).items() if n > 1]:
        raise ValueError(f"names must differ from each other, but {repeated[0]!r} is repeated")
    return found


def _read_dicts(dicts: Sequence[Mapping[str, Any]]) -> tuple[Layout, Floats]:
    arrays = [{k: checks.floats(f"start[{k!r}]", v) for k, v in one.items()} for one in dicts]
    shapes = {name: array.shape for name, array in arrays[0].items()}
    if not shapes or not all(isinstance(name, str) for name in shapes):
        raise ValueError("a dict start needs the names of the function's parameters as its keys")
    for chain, one in enumerate(arrays):
        if (own := {name: array.shape for name, array in one.items()}) != shapes:
            raise ValueError(f"start: chain {chain} has shapes {own}, but chain 0 has {shapes}")
    points = [np.concatenate([one[name].ravel() for name in shapes]) for one in arrays]
    return Layout(shapes), np.array(points)


def _read_array(start: Any, names: Sequence[str] | str | None) -> Start:
    array = checks.floats("start", start)
    if array.ndim > 2 or array.size == 0:
        raise ValueError(
            f"start must be a number, a vector, a (chains, d) array or a dict, not of shape "
            f"{array.shape}"
        )
    points = np.atleast_2d(array)
    if names is None and hasattr(start, "axes") and all(isinstance(n, str) for n in start.axes[-1]):
        names = list(start.axes[-1])  # a Series or DataFrame brings its own
    if names is None:
        layout = Layout({"x": array.shape[-1:]})
    else:
        labels = [names] if isinstance(names, str) else [str(name) for name in names]
        if len(labels) != points.shape[1] or len(set(labels)) < len(labels):
            raise ValueError(
                f"names must be {points.shape[1]} different labels, one for each entry of start, "
                f"not {labels!r:.200}"
            )
        layout = Layout(dict.fromkeys(labels, ()))
    return Start(layout, points, "vector" if array.ndim else "number", array.ndim == 2)
