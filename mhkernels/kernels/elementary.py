"""The compiler's exp and log, for kernels. Unlike the C library's, they inline and vectorise."""

from functools import partial

import numpy as np

from mhkernels.support.jit import defined_by


def module_of(name: str) -> tuple[str, str]:
    """The symbol of a function, and its LLVM text. A cached kernel needs neither."""
    from mhkernels.compiler.backend.emitter import function_module
    from mhkernels.compiler.math.elementary import UFUNCS

    return function_module(UFUNCS[name].function)


@defined_by(partial(module_of, "exp"))
def exp(x: float) -> float:
    return float(np.exp(x))


@defined_by(partial(module_of, "expm1"))
def expm1(x: float) -> float:
    return float(np.expm1(x))


@defined_by(partial(module_of, "log"))
def log(x: float) -> float:
    return float(np.log(x))
