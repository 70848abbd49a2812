"""The decorators behind all of our own compiled code.

Only `reduction` sets fastmath: the accept rule relies on infinities and NaN.
"""

import contextlib
import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, serialize
from numba.extending import register_jitable

from mhkernels.support.cache import PACKAGE, cache_folder, source_hash
from mhkernels.support.pipeline import KernelPipeline, PiecePipeline
from mhkernels.support.watch import in_background

F = TypeVar("F", bound=Callable[..., Any])


# Without Numba's runtime nothing can allocate, and array views cost no reference counts.
OPTIONS = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "pipeline_class": PiecePipeline,
}
MOST_CACHED_FILES = 400


def inline(function: F) -> F:
    """A piece of a kernel, merged into its callers. Called from Python, it stays Python."""
    return cast(F, register_jitable(forceinline=True, **OPTIONS)(function))


def reduction(function: F) -> F:
    """An inlined sum that may be reordered, so that it vectorises."""
    flags = {"reassoc", "contract"}
    return cast(F, register_jitable(forceinline=True, fastmath=flags, **OPTIONS)(function))


def subroutine(function: F) -> F:
    """A piece of a kernel that is too large or too rare to merge into its callers."""
    return cast(F, register_jitable(**OPTIONS)(function))


def kernel(function: F) -> F:
    """A loop that Python calls. It releases the GIL, and is cached on disk."""
    if numba.config.DISABLE_JIT:
        return cast(F, _refuse_to_interpret)
    dispatcher = numba.njit(nogil=True, **OPTIONS | {"pipeline_class": KernelPipeline})(function)
    if cache_folder("kernels") is not None:
        dispatcher._cache = _KernelCache(function)
    compile_for = dispatcher._compile_for_args
    dispatcher._compile_for_args = lambda *args: in_background(partial(compile_for, *args))
    return cast(F, dispatcher)


def _refuse_to_interpret(*_args: Any) -> None:
    raise RuntimeError(
        "mhkernels cannot run while NUMBA_DISABLE_JIT is set, since its kernels exist only as "
        "compiled code. Unset it. To step through your own function, pass compile=False."
    )


@cache
def _announce_compilation() -> None:
    print("mhkernels: compiling its kernels; this happens once after installing.", file=sys.stderr)


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    """Stamps a kernel with all the sources it may call; Numba looks at its own file alone."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._py_file = inspect.getfile(function)
        self._home = Path(self._py_file).relative_to(PACKAGE).parts[0]

    @classmethod
    def from_function(cls, function: Callable[..., Any], _file: str) -> "_Locator":
        return cls(function)

    def get_cache_path(self) -> str:
        return str(cache_folder("kernels"))

    def get_source_stamp(self) -> str:
        return source_hash(self._home, "support/jit.py", "support/pipeline.py", "compiler/math")

    def get_disambiguator(self) -> str:
        # Installations with other sources get other files, and so never race for one.
        return f"numba{numba.__version__}-{self.get_source_stamp()}"


class _Implementation(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Keeps a checksum beside the machine code, which would otherwise be run whatever it held."""

    _locator_classes = (_Locator,)

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        payload = serialize.dumps(super().reduce(result))
        return hashlib.sha256(payload).digest(), payload

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        checksum, payload = stored
        if hashlib.sha256(payload).digest() != checksum:
            raise ValueError("a cached kernel is damaged")
        return super().rebuild(context, pickle.loads(payload))


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """A damaged or read-only cache costs a compilation, never the run."""

    _impl_class = _Implementation

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            loaded = super().load_overload(signature, context)
        except Exception:
            loaded = None
            with contextlib.suppress(OSError):
                self.flush()
        if loaded is None:
            _announce_compilation()
        return loaded

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, result)
            files = sorted(Path(self.cache_path).iterdir(), key=lambda file: -file.stat().st_mtime)
            for stale in files[MOST_CACHED_FILES:]:
                stale.unlink()
