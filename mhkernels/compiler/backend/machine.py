"""From LLVM's text to machine code in this process, which is freed with its `Machine`."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
from llvmlite import binding

from mhkernels.compiler.backend.linking import link_symbols

ENTRY, RELEASE = "batch", "release"  # the symbols that all our code defines


@cache
def processor() -> tuple[str, str]:
    """The name and features of the CPU to compile for: the one that Numba compiles kernels for."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    name, features = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    if features is None:
        host = binding.get_host_cpu_features()
        host.update({key: False for key in host if "avx" in key and not numba.config.ENABLE_AVX})
        features = host.flatten()
    return name or binding.get_host_cpu_name(), features


def _target() -> Any:
    name, features = processor()
    target = binding.Target.from_triple(binding.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, 3, relocation, "jitdefault", jit=True)


def object_code(text: str) -> bytes:
    """Optimise a module, and return it as an object file."""
    with optimised(text) as (module, target):
        return bytes(target.emit_object(module))


@contextmanager
def optimised(text: str) -> Iterator[tuple[Any, Any]]:
    """The module after LLVM's passes, and the machine that it is for."""
    options = binding.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    # A context of its own, since a shared one keeps every constant that it has ever seen.
    with (
        binding.create_context() as context,
        _target() as target,
        binding.parse_assembly(text, context) as module,
    ):
        module.triple, module.data_layout = target.triple, str(target.target_data)
        module.verify()
        with binding.create_pass_builder(target, options) as passes:
            manager = passes.getModulePassManager()
            manager.run(module, passes)
            # Its own `close` finds the `_dispose` of another base class, and leaks 0.1 MB.
            binding.NewPassManager._dispose(manager)
            manager.detach()
        yield module, target


class Machine:
    """Loaded code. `address` has the signature of calling/abi.py."""

    def __init__(self, code: bytes) -> None:
        link_symbols(code)
        self._context = binding.create_context()
        self._engine = binding.create_mcjit_compiler(
            binding.parse_assembly("", self._context), _target()
        )
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(ENTRY)
        self._release = self._engine.get_function_address(RELEASE)

    def release(self, context: int) -> None:
        """Free the scratch memory of one context."""
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._release)(context)

    def __del__(self) -> None:
        self._engine.close()  # before its context
