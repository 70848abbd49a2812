"""SciPy's own scalar functions, for those too rarely hot to be worth vectorising.

Compiled code refers to each by a symbol name, never an address, so it can be cached on disk.
"""

import ctypes
import importlib
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding, ir

from mhkernels.compiler.math import external
from mhkernels.compiler.math.emit import Scalar, Value, emitted

SYMBOL_PREFIX = "mhkernels_scipy_"
NAMES_BY_ARITY = {
    1: "cbrt cosm1 dawsn ellipe ellipk entr erfcinv erfi erfinv exp1 exp10 expi exprel gamma "
    "gammasgn i0 i0e i1 i1e j0 j1 k0 k0e k1 k1e ndtri ndtri_exp psi rgamma spence y0 y1 zetac",
    2: "beta binom boxcox boxcox1p chdtr chdtrc gammainc gammaincc gammainccinv gammaincinv huber "
    "inv_boxcox inv_boxcox1p iv ive jv kl_div kv kve owens_t pdtr pdtrc poch pseudo_huber "
    "rel_entr stdtr stdtrit yv",
    3: "betainc betaincc betaincinv hyp1f1 voigt_profile",
    4: "hyp2f1",
}
# Called only for the arguments that our own versions leave out.
FALLBACKS = {"betaln": 2}
ARITIES = FALLBACKS | {
    name: arity for arity, names in NAMES_BY_ARITY.items() for name in names.split()
}


def scipy_special(name: str) -> Callable[..., Any]:
    """The function of that name in scipy.special, which is imported on the first call."""
    return lambda *arguments: getattr(importlib.import_module("scipy.special"), name)(*arguments)


def link_symbols(code: bytes | None = None) -> None:
    """Call before loading cached machine code: an unresolved symbol would crash the process.

    Given that code, or an uncompressed pickle that holds it, SciPy is imported only if it is used.
    """
    for name in ARITIES:
        if code is None or (SYMBOL_PREFIX + name).encode() in code:
            _link(name)


@cache
def _link(name: str) -> None:
    exported = importlib.import_module("scipy.special.cython_special").__pyx_capi__
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    # Cython exports a version for each type, under a numbered prefix. The C signature tells which.
    signature = f"double ({'double, ' * ARITIES[name]}int __pyx_skip_dispatch)".encode()
    for key, capsule in exported.items():
        if (
            key.removeprefix("__pyx_fuse").lstrip("_0123456789") == name
            and get_name(capsule) == signature
        ):
            binding.add_symbol(SYMBOL_PREFIX + name, get_pointer(capsule, signature))
            return
    raise NotImplementedError(f"This SciPy does not export a float64 scipy.special.{name}.")


def scipy_call(name: str, *arguments: Value) -> tuple[str, list[Value]]:
    """The symbol of a SciPy function, now linked, and the arguments of its C signature."""
    _link(name)
    skip_dispatch = arguments[0].wrap(ir.IntType(32)(0))
    return SYMBOL_PREFIX + name, [*arguments, skip_dispatch]


def _borrow(name: str) -> Scalar:
    as_scalar = emitted(scipy_special(name), name, ARITIES[name])
    return as_scalar(lambda *arguments: external.call(*scipy_call(name, *arguments)))


BORROWED: dict[str, Scalar] = {name: _borrow(name) for name in ARITIES.keys() - FALLBACKS}
