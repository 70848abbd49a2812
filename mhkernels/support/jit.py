"""The decorators behind all of our own compiled code.

Only sums set fastmath: the accept rule relies on infinities and NaN.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, register_jitable, type_callable

from mhkernels.support.numba_internals import OPTIONS, cached_dispatcher, link

F = TypeVar("F", bound=Callable[..., Any])


def inline(function: F) -> F:
    """A piece of a kernel, merged into its callers. Called from Python, it stays Python."""
    return cast(F, register_jitable(forceinline=True, **OPTIONS)(function))


def subroutine(function: F) -> F:
    """A piece of a kernel that is too large or too rare to merge into its callers."""
    return cast(F, register_jitable(**OPTIONS)(function))


def reduction(function: F, merged: bool = True) -> F:
    """A sum that may be reordered, so that it vectorises. It is `inline` unless not `merged`."""
    flags = {"reassoc", "contract"}
    return cast(F, register_jitable(forceinline=merged, fastmath=flags, **OPTIONS)(function))


def kernel(function: F, compact: bool = False) -> F:
    """A loop that Python calls. It releases the GIL, and is cached on disk."""
    if numba.config.DISABLE_JIT:
        return cast(F, _refuse_to_interpret)
    return cast(F, cached_dispatcher(function, compact))


def compact_kernel(function: F) -> F:
    """A kernel with many short loops, which LLVM is not to unroll."""
    return kernel(function, compact=True)


def _refuse_to_interpret(*_args: Any) -> None:
    raise RuntimeError(
        "mhkernels cannot run while NUMBA_DISABLE_JIT is set, since its kernels exist only as "
        "compiled code. Unset it. To step through your own function, pass compile=False."
    )


def defined_by(module: Callable[[], tuple[str, str]]) -> Callable[[F], F]:
    """In kernels, replace a function of floats by the symbol and LLVM text from `module`."""

    def register(function: F) -> F:
        form = inspect.signature(function)
        signature = types.float64(*[types.float64] * len(form.parameters))

        def typer(*_arguments: Any) -> Any:
            return signature

        def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            symbol, text = module()
            link(context, text)
            kind = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
            callee = builder.module.globals.get(symbol) or ir.Function(builder.module, kind, symbol)
            return builder.call(callee, values)

        typer.__signature__ = form  # type: ignore[attr-defined]
        type_callable(function)(lambda _context: typer)
        lower_builtin(function, *signature.args)(lower)
        return function

    return register
