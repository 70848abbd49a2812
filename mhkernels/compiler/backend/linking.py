"""Binds the symbols by which compiled code calls scipy.special."""

import ctypes
import importlib
import re
from functools import cache

from llvmlite import binding

from mhkernels.compiler.context import SCIPY_PREFIX

# Cython exports a version for each type, under a numbered prefix. The C signature tells which.
FLOAT64_VERSION = re.compile(rb"double \((double, )+int __pyx_skip_dispatch\)")


def link_symbols(code: bytes) -> None:
    """Call before loading code: an unresolved symbol would crash. SciPy loads only if used."""
    if SCIPY_PREFIX.encode() in code:
        exported = _link_special()
        for name in re.findall(rf"{SCIPY_PREFIX}(\w+)", code.decode("latin-1"), re.ASCII):
            if name not in exported:
                raise NotImplementedError(f"this SciPy exports no float64 scipy.special.{name}")


@cache
def _link_special() -> set[str]:
    """Bind every function that has a float64 version, and return their names."""
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    names = set()
    exported = importlib.import_module("scipy.special.cython_special").__pyx_capi__
    for key, capsule in exported.items():
        if FLOAT64_VERSION.fullmatch(signature := get_name(capsule)):
            name = key.removeprefix("__pyx_fuse").lstrip("_0123456789")
            binding.add_symbol(SCIPY_PREFIX + name, get_pointer(capsule, signature))
            names.add(name)
    return names
