"""A run's whole state as JSON and one block of bytes, which only an alike release can read.

The classes that may appear are those that the annotations of `Run` lead to, so a new field needs
no code here. Nothing is ever imported, or looked up anywhere else, by a name from a file.
"""

import dataclasses
import json
import math
import typing
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from mhkernels.kernels import state as kernel_state
from mhkernels.run.record import Run
from mhkernels.support.arrays import Bytes

# Raise this when a stored field changes its meaning and keeps its name. Changes of names, of
# classes and of the kernels' constants are noticed without it.
REVISION = 1


class Misfit(Exception):
    """The state was written by a release whose engine differs from this one."""


def encode(run: Run) -> tuple[Bytes, Bytes]:
    """The UTF-8 of a JSON tree, and the bytes of the arrays that it points to."""
    data = bytearray()

    def node(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            # The order in memory is kept, since linear algebra rounds differently in another.
            axes = list(range(value.ndim))
            if not value.flags.c_contiguous:
                axes.sort(key=lambda axis: -abs(value.strides[axis]))
            stored = value.transpose(axes)
            place = [npy.dtype_to_descr(value.dtype), stored.shape, axes, len(data)]
            data.extend(stored.tobytes())
            return {"array": place}
        if isinstance(value, np.generic):
            return {"scalar": node(np.asarray(value))}
        if value is None or isinstance(value, int | float | str):
            return value
        if _classes().get(name := type(value).__name__) is type(value):
            return {name: {field: node(getattr(value, field)) for field in _fields(type(value))}}
        if isinstance(value, Mapping):
            return {"dict": [[node(key), node(item)] for key, item in value.items()]}
        if type(value) in (list, tuple):
            return {name: [node(item) for item in value]}
        raise TypeError(f"a run cannot be saved with a {name} in it")

    text = json.dumps({"engine": _engine(), "run": node(run)}, separators=(",", ":"))
    return np.frombuffer(text.encode(), np.uint8), np.frombuffer(data, np.uint8)


def decode(text: Bytes, data: Bytes) -> Run:
    def value(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        if kind == "array":
            return _array(data, *content)
        if kind == "scalar":
            return value(content)[()]
        if kind == "dict":
            return {value(key): value(item) for key, item in content}
        if kind in ("list", "tuple"):
            items = [value(item) for item in content]
            return items if kind == "list" else tuple(items)
        return _classes()[kind](**{field: value(item) for field, item in content.items()})

    try:
        tree = json.loads(text.tobytes())
        if tree["engine"].items() <= _engine().items():
            return typing.cast(Run, value(tree["run"]))
    except (KeyError, TypeError, ValueError) as error:
        raise Misfit from error
    raise Misfit


def _array(data: Bytes, dtype: Any, shape: list[int], axes: list[int], offset: int) -> NDArray[Any]:
    flat = np.frombuffer(data, npy.descr_to_dtype(dtype), math.prod(shape), offset)
    return flat.copy().reshape(shape).transpose(np.argsort(axes).tolist())


@cache
def _engine() -> dict[str, str]:
    """What gives the numbers in the arrays their meaning."""
    constants = {name: str(value) for name, value in vars(kernel_state).items() if name.isupper()}
    return {"revision": str(REVISION), **constants}


def _fields(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(getattr(kind, "_fields", ()))


@cache
def _classes() -> dict[str, Any]:
    found: dict[str, Any] = {}
    hints: list[Any] = [Run]
    while hints:
        hint = hints.pop()
        hints += typing.get_args(hint)
        if isinstance(hint, type) and _fields(hint) and found.get(hint.__name__) is not hint:
            assert hint.__name__ not in found, f"two saved classes are called {hint.__name__}"
            found[hint.__name__] = hint
            hints += typing.get_type_hints(hint).values()
    return found
