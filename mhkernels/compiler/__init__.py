"""Turns a user's function into machine code with the signature in `calling/abi.py`.

`frontend/` specialises the function's bytecode to the types of its data, and writes its array
operations as fused loops in the form that `ir/` defines. `backend/` has LLVM build those. None of
that is imported while `store.py` has code that fits.
"""

import ctypes
import functools
import sys
import weakref
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhkernels.calling.call import Call, Slot
from mhkernels.calling.output import Output
from mhkernels.compiler import store
from mhkernels.compiler.backend.machine import Machine
from mhkernels.compiler.context import GO_ON, POLL_WORD, STREAMS_WORD
from mhkernels.compiler.identity import describe
from mhkernels.compiler.recipe import Snapshot
from mhkernels.compiler.task import Task
from mhkernels.exceptions import CompileError
from mhkernels.support.watch import NO_POINT, current

__all__ = [
    "Compiled",
    "CompiledProposal",
    "compile_density",
    "compile_gradient",
    "compile_proposal",
]

NEWEST_PYTHON = (3, 14)  # whose bytecode has been tested
_POLL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)


class _Function:
    """Machine code with a snapshot of its data. Contexts live as long as this object."""

    def __init__(self, machine: Machine, data: Snapshot, dimension: int) -> None:
        self.address = machine.address
        self._data, self._poll = data, _POLL(functools.partial(_poll, dimension))
        data.words[POLL_WORD] = ctypes.cast(self._poll, ctypes.c_void_p).value or 0
        self._contexts: dict[Any, NDArray[np.int64]] = {}
        # Not at exit, when a daemon thread may still be running the code.
        weakref.finalize(self, _release, machine, self._contexts).atexit = False

    def _context(self, key: Any) -> NDArray[np.int64]:
        if key not in self._contexts:
            self._contexts.setdefault(key, self._data.words.copy())
        return self._contexts[key]


def _poll(dimension: int, inputs: int, row: int) -> int:
    point = (ctypes.c_double * dimension).from_address(inputs + 8 * dimension * row)
    return GO_ON * current().may_go_on(np.array(point) if dimension else NO_POINT)


def _release(machine: Machine, contexts: dict[Any, NDArray[np.int64]]) -> None:
    for context in contexts.values():
        machine.release(context.ctypes.data)


class Compiled(_Function):
    @property
    def data_size(self) -> int:
        """How many elements its arrays of data have."""
        return sum(array.size for array in self._data.arrays)

    def context(self, index: int) -> int:
        """The address of the context for worker thread number `index`."""
        return self._context(index).ctypes.data


class CompiledProposal(_Function):
    def __init__(self, machine: Machine, data: Snapshot) -> None:
        super().__init__(machine, data, 0)
        self._streams: dict[tuple[np.random.Generator, ...], NDArray[np.int64]] = {}

    def context(self, generators: list[np.random.Generator]) -> int:
        """The address of a context in which input row k draws from `generators[k]`."""
        key = tuple(generators)
        context = self._context(key)
        if key not in self._streams:
            self._streams[key] = np.array([_stream(each) for each in generators], np.int64)
            context[STREAMS_WORD] = self._streams[key].ctypes.data
        return context.ctypes.data


def _stream(generator: np.random.Generator) -> tuple[int, int]:
    """The addresses of a bit generator and, if the code knows how to rewind it, of its state."""
    bits = generator.bit_generator
    interface: Any = bits.ctypes
    rewindable = type(bits) in (np.random.PCG64, np.random.PCG64DXSM)
    return interface.bit_generator.value, interface.state_address if rewindable else 0


def compile_density(call: Call, output: Output) -> Compiled:
    """Raises CompileError, naming the line and the construct, if the function does not compile."""
    return Compiled(*_obtain(Task(call, output)), call.dimension)


def compile_gradient(call: Call, output: Output) -> Compiled:
    """Code whose row is the log density, then its gradient. It declines unless that is finite."""
    return Compiled(*_obtain(Task(call, output, gradient=True)), call.dimension)


def compile_proposal(propose: Callable[..., Any], dimension: int) -> CompiledProposal:
    """Compile `propose(x, rng) -> (candidate, log correction)`, or raise CompileError."""
    return CompiledProposal(*_obtain(Task(Call(propose, (Slot("x", 0, (dimension,)),)), None)))


def _obtain(task: Task) -> tuple[Machine, Snapshot]:
    if sys.implementation.name != "cpython" or sys.version_info[:2] > NEWEST_PYTHON:
        raise CompileError(
            "this release of mhkernels reads the bytecode of CPython up to {}.{}, and this is "
            "another Python: upgrade mhkernels".format(*NEWEST_PYTHON)
        )
    key = repr((describe(_innermost(task.call.function)), task.signature))
    if found := store.find(key, task.roots):
        return found
    from mhkernels.compiler import build

    variant, data = build.build(task)
    return store.add(key, variant), data


def _innermost(function: Any) -> Any:
    """The Python function behind a wrapper, so that different models get different keys."""
    if isinstance(function, functools.partial):
        return _innermost(function.func)
    if isinstance(function, MethodType):
        return _innermost(function.__func__)
    if isinstance(function, FunctionType):
        return getattr(function, "__wrapped__", function)
    return getattr(function, "__dict__", {}).get("py_func") or type(function).__call__
