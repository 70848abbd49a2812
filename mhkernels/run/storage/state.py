"""A run's `Progress` as JSON and one block of bytes, which only an alike engine can read.

The file names no class: the annotations of `Progress` say what to build, so a new field needs no
code here. Fields are matched by their order, so a class or a field may be renamed freely.
"""

import contextlib
import dataclasses
import json
import math
import types
import typing
from functools import cache
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from mhkernels.kernels import state as kernel_state
from mhkernels.run.record import Progress
from mhkernels.support.arrays import Bytes

# Raise this when a stored field changes its meaning, or gives its place to another of its type.
# Added, removed and reordered fields, and changes to the kernels' constants, are noticed anyway.
REVISION = 3


class OtherEngine(Exception):
    """The state was written by a release whose engine differs from this one."""


def encode(progress: Progress) -> tuple[Bytes, Bytes]:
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
        if fields := _fields(value.__class__):
            return {"record": {name: node(getattr(value, name)) for name in fields}}
        if isinstance(value, dict):
            return {"dict": [[node(key), node(item)] for key, item in value.items()]}
        if isinstance(value, list):
            return [node(item) for item in value]
        raise TypeError(f"a run cannot be saved with a {type(value).__name__} in it")

    text = json.dumps({"engine": _engine(), "progress": node(progress)}, separators=(",", ":"))
    return np.frombuffer(text.encode(), np.uint8), np.frombuffer(data, np.uint8)


def decode(text: Bytes, data: Bytes) -> Progress:
    """The inverse of `encode`. It raises `OtherEngine` for a tree that does not fit the classes."""
    try:
        tree = json.loads(text.tobytes())
        if tree["engine"].items() <= _engine().items():
            return typing.cast(Progress, _value(Progress, tree["progress"], data))
    except (KeyError, TypeError, ValueError) as error:
        raise OtherEngine from error
    raise OtherEngine


def _value(kind: Any, node: Any, data: Bytes) -> Any:
    """The value of type `kind` that `node` stands for."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        for option in arguments:
            with contextlib.suppress(KeyError, TypeError, ValueError):
                return _value(option, node, data)
    elif origin is list:
        return [_value(arguments[0], item, data) for item in node]
    elif origin is dict:
        return {key: _value(arguments[1], item, data) for key, item in node["dict"]}
    elif kind in (int, float, bool, str, types.NoneType):
        value = _array(data, *node["scalar"]["array"])[()] if isinstance(node, dict) else node
        if (value is None) == (kind is types.NoneType) and not isinstance(value, list):
            return value
    elif fields := _fields(kind):
        # Stored names serve only to tell a field that has moved from one that was renamed.
        pairs = list(zip(node["record"], fields, strict=True))
        if not any(old != new and old in fields for old, new in pairs):
            values = {new: _value(fields[new], node["record"][old], data) for old, new in pairs}
            return kind(**values)
    else:
        return _array(data, *node["array"])
    raise ValueError(f"this is no {kind}")


def _array(data: Bytes, dtype: Any, shape: list[int], axes: list[int], offset: int) -> NDArray[Any]:
    flat = np.frombuffer(data, npy.descr_to_dtype(dtype), math.prod(shape), offset)
    return flat.copy().reshape(shape).transpose(np.argsort(axes).tolist())


@cache
def _engine() -> dict[str, str]:
    """What gives the numbers in the arrays their meaning."""
    constants = {name: str(value) for name, value in vars(kernel_state).items() if name.isupper()}
    return {"revision": str(REVISION), **constants}


@cache
def _fields(kind: Any) -> dict[str, Any]:
    """The type of each field of a dataclass or named tuple, in order. Empty for anything else."""
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    else:
        names = getattr(kind, "_fields", [])
    hints = typing.get_type_hints(kind) if names else {}
    return {name: hints[name] for name in names}
