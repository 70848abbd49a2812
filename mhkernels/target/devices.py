"""Moving batches to and from array libraries, none of which is imported unless the user has."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Send = Callable[[NDArray[Any]], Any]

SINGLE = float(np.finfo(np.float32).eps)


def senders(data: Iterable[Any]) -> Iterator[Send]:
    """Each form in which a function with this data might want its batch."""
    yield np.asarray
    if torch := sys.modules.get("torch"):
        devices = [str(value.device) for value in data if isinstance(value, torch.Tensor)]
        for device in dict.fromkeys([*devices, *["cuda"] * torch.cuda.is_initialized(), "cpu"]):
            for dtype in (torch.float64, torch.float32):
                yield partial(_tensor, torch, device, dtype)
    for name in ("cupy", "jax.numpy"):
        if library := sys.modules.get(name):
            yield library.asarray


def _tensor(torch: Any, device: str, dtype: Any, array: NDArray[Any]) -> Any:
    return torch.as_tensor(array, dtype=dtype if array.dtype.kind == "f" else None, device=device)


def library_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0].removesuffix("lib")  # jaxlib is jax


def to_host(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    elif library_of(value) == "cupy":
        value = value.get()
    return np.asarray(value)


def is_single(values: NDArray[Any]) -> bool:
    """Whether these look like results in float32, which is the default on accelerators."""
    with np.errstate(over="ignore"):
        return bool(np.all(values.astype(np.float32) == values))
