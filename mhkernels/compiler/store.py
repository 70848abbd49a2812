"""Compiled functions, kept in memory and on disk.

A key covers the function's own code, the form of the call, the versions and the CPU. Under it are
a few variants, each with a recipe that decides whether it fits today's helpers and data.
"""

import contextlib
import hashlib
import io
import os
import pickle
import pkgutil
import sys
import tempfile
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numpy as np

from mhkernels.compiler.backend.machine import Machine, processor
from mhkernels.compiler.identity import digest, public_name
from mhkernels.compiler.recipe import Recipe, Snapshot
from mhkernels.support.cache import cache_folder, source_hash
from mhkernels.support.watch import current, in_background

MAX_BYTES = 100 * 2**20
MAX_VARIANTS = 16
MAX_IN_MEMORY = 32  # keys, and loaded machines beyond those in use
CHECKSUM_BYTES = 32


class Variant(NamedTuple):
    recipe: Recipe
    code: bytes  # an object file


def find(key: str, roots: tuple[Any, ...]) -> tuple[Machine, Snapshot] | None:
    for variant in tuple(_in_memory(key)):
        if data := current().run(partial(variant.recipe.follow, roots)):
            return _load(variant.code), data
    for path, variant in _read_variants(key):
        if data := current().run(partial(variant.recipe.follow, roots)):
            with contextlib.suppress(OSError):
                path.touch()
            return _remember(key, variant), data
    return None


def add(key: str, variant: Variant) -> Machine:
    """Keep a variant that was just compiled."""
    # A full or read-only disk, or a constant that cannot be pickled, costs a later compilation.
    with contextlib.suppress(OSError, pickle.PicklingError, TypeError, AttributeError):
        _write_variant(key, variant)
    return _remember(key, variant)


@lru_cache(maxsize=MAX_IN_MEMORY)
def _in_memory(key: str) -> list[Variant]:
    """The list of a key's variants, newest first. It is forgotten once it falls out of use."""
    return []


def _remember(key: str, variant: Variant) -> Machine:
    variants = _in_memory(key)
    variants[:] = [variant, *variants][:MAX_VARIANTS]
    return _load(variant.code)


@lru_cache(maxsize=MAX_IN_MEMORY)
def _load(code: bytes) -> Machine:
    return in_background(partial(Machine, code))


@cache
def _environment() -> str:
    import scipy  # Numba has imported it already.

    versions = sys.version, llvmlite.__version__, np.__version__, scipy.__version__
    return digest(versions, processor(), source_hash("compiler"))


class _Pickler(pickle.Pickler):
    """Saves what is part of a library by its public name, which not all of it can do itself."""

    def persistent_id(self, value: Any) -> str | None:
        return public_name(value)


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        return pkgutil.resolve_name(name)


def _read_variants(key: str) -> Iterator[tuple[Path, Variant]]:
    folder = cache_folder("densities")
    for path, _ in _newest_first(folder, f"{digest(key, _environment())}-*") if folder else []:
        try:
            content = path.read_bytes()
            checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() != checksum:
                continue
            variant = _Unpickler(io.BytesIO(payload)).load()
        except Exception:
            continue
        yield path, variant


def _write_variant(key: str, variant: Variant) -> None:
    if (folder := cache_folder("densities")) is None:
        return
    stream = io.BytesIO()
    _Pickler(stream).dump(variant)
    checksum = hashlib.sha256(stream.getvalue()).digest()
    prefix = digest(key, _environment())
    # Written aside and then renamed, so that another process never reads half a file.
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        file.write(checksum + stream.getvalue())
    os.replace(file.name, folder / f"{prefix}-{checksum.hex()[:16]}")
    for path, _ in _newest_first(folder, f"{prefix}-*")[MAX_VARIANTS:]:
        path.unlink(missing_ok=True)
    total = 0
    for path, status in _newest_first(folder, "*"):
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)


def _newest_first(folder: Path, pattern: str) -> list[tuple[Path, os.stat_result]]:
    files = []
    for path in folder.glob(pattern):
        with contextlib.suppress(OSError):  # Another process may have just removed it.
            files.append((path, path.stat()))
    return sorted(files, key=lambda file: -file[1].st_mtime_ns)
