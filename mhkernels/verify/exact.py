"""Reading independent draws from a distribution, however the user has them."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mhkernels.support import checks
from mhkernels.target.parameters.start import Start, read_start


def independent_draws(
    source: Any, count: int, rng: np.random.Generator, names: Sequence[str] | None, what: str
) -> Start:
    """One row for each draw: `count` of them, unless `source` already is a set of draws."""
    batch = _batch(source, count, rng)
    if isinstance(batch, Mapping):
        arrays = {name: checks.floats(f"{what}[{name!r}]", one) for name, one in batch.items()}
    else:
        arrays = {"": checks.floats(what, batch)}
    lengths = {array.shape[:1] for array in arrays.values()}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        shapes = ", ".join(f"{name} {array.shape}".strip() for name, array in arrays.items())
        raise ValueError(f"{what} must have one row for each draw, but has shapes {shapes}")
    first = {name: array[0] for name, array in arrays.items()}
    points = np.hstack([array.reshape(len(array), -1) for array in arrays.values()])
    if not np.isfinite(points).all():
        raise ValueError(f"{what} gave NaN or infinite draws: is it too wide to draw from?")
    start = read_start(first if isinstance(batch, Mapping) else first[""], names)
    if points.shape[1] != len(start.layout.labels) or start.per_chain:
        raise ValueError(f"each draw of {what} must be a number, a vector or a dict")
    return start._replace(points=points, per_chain=True)


def _batch(source: Any, count: int, rng: np.random.Generator) -> Any:
    """An array, or a dict of arrays, with the draws along the first axis."""
    if not hasattr(source, "rvs") and hasattr(getattr(source, "dist", None), "rvs"):
        source = source.dist  # a conjugate posterior
    if hasattr(source, "rvs"):
        shape = np.shape(source.ppf(0.5)) if hasattr(source, "ppf") else ()
        return source.rvs(size=(count, *shape) if shape else count, random_state=rng)
    if hasattr(source, "icdf"):
        return source.sample(count, rng=rng)
    if isinstance(source, Mapping):
        return {name: _batch(one, count, rng) for name, one in source.items()}
    if isinstance(source, list | tuple) and source and hasattr(source[0], "rvs"):
        return np.column_stack([_batch(one, count, rng) for one in source])
    if callable(source):
        parameters = inspect.signature(source).parameters.values()
        if sum(parameter.default is parameter.empty for parameter in parameters) == 2:
            return source(rng, count)
        source = [source(rng) for _ in range(count)]
    if isinstance(source, list) and source and isinstance(source[0], Mapping):
        return {name: [draw[name] for draw in source] for name in source[0]}
    return source
