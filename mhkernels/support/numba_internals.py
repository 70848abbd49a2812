"""All that leans on Numba's internals: how kernels are compiled, and how they are cached.

CI tries the oldest supported release of Numba and the newest.
"""

import contextlib
import gc
import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding
from numba.core import caching, codegen, compiler, ir, serialize, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NopythonRewrites
from numba.core.typing import templates
from numba.extending import intrinsic

from mhkernels.support.cache import PACKAGE, cache_folder, source_hash
from mhkernels.support.watch import in_background

AttributeTemplate = templates.AttributeTemplate
MOST_CACHED_FILES = 400
# What a kernel's code depends on, besides its own package.
SHARED_SOURCES = (
    "support/jit.py",
    "support/numba_internals.py",
    "support/bundles.py",
    "compiler/math",
    "compiler/backend",
)


@register_pass(mutates_CFG=False, analysis_only=False)
class _UnsignedIndices(FunctionPass):  # type: ignore[misc]
    """Takes every computed index to be at least 0, which spares three instructions on each."""

    _name = "mhkernels_unsigned_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for node, signature in list(state.calltypes.items()):
            indexes = isinstance(node, ir.SetItem) or getattr(node, "op", "") == "getitem"
            if indexes and isinstance(signature.args[0], types.Array):
                array, index, *value = signature.args
                if index == types.intp:
                    index = types.uintp
                elif isinstance(index, types.UniTuple) and index.dtype == types.intp:
                    index = types.UniTuple(types.uintp, len(index))
                del state.calltypes[node]
                state.calltypes[node] = signature.replace(args=(array, index, *value))
        return True


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    library: Any = None  # what optimises the code and loads it, if not Numba's own class

    def define_pipelines(self) -> list[Any]:
        if self.library:
            name = self.state.func_id.func_qualname
            self.state.library = self.library(self.state.targetctx.codegen(), name)
            self.state.library.enable_object_caching()
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_UnsignedIndices, NopythonRewrites)
        passes.finalize()
        return [passes]


class _CompactLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Copies no loop bodies. Short loops run as fast that way, and compile in half the time."""

    def _optimize_final_module(self) -> None:
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_interleaving = options.slp_vectorization = False
        passes = binding.create_pass_builder(self._codegen._tm, options)
        passes.getModulePassManager().run(self._final_module, passes)


class _PieceLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Leaves optimising and machine code to the kernel, which halves the time to compile it."""

    _final_module: Any

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # Numba needs only the function's environment to be loaded.
        whole = self._final_module
        wanted = [str(g) for g in whole.global_variables if g.name.startswith("_ZN08NumbaEnv")]
        self._loaded = self._final_module = binding.parse_assembly("\n".join(wanted))
        self._loaded.triple, self._loaded.data_layout = whole.triple, whole.data_layout
        super()._finalize_final_module()
        self._final_module = whole


class _CompactPipeline(_Pipeline):
    library = _CompactLibrary


class _PiecePipeline(_Pipeline):
    library = _PieceLibrary


# Without Numba's runtime nothing can allocate, and array views cost no reference counts.
OPTIONS = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "pipeline_class": _PiecePipeline,
}


def cached_dispatcher(function: Callable[..., Any], compact: bool) -> Any:
    """`numba.njit` with our pipeline and our cache. Ctrl-C does not wait for it to compile."""
    pipeline = _CompactPipeline if compact else _Pipeline
    dispatcher = numba.njit(nogil=True, **OPTIONS | {"pipeline_class": pipeline})(function)
    if cache_folder("kernels") is not None:
        dispatcher._cache = _KernelCache(function)
    compile_for = partial(_uncollected, dispatcher._compile_for_args)
    dispatcher._compile_for_args = lambda *args: in_background(partial(compile_for, *args))
    return dispatcher


def _uncollected(work: Callable[..., Any], *args: Any) -> Any:
    """Compiling makes millions of objects that last, and looking them over for cycles is futile."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return work(*args)
    finally:
        if was_enabled:
            gc.enable()


def link(context: Any, text: str) -> None:
    """Make the definitions of an LLVM module available to the function that is being lowered."""
    context.add_linking_libs([_library(context.codegen(), text)])


@cache
def _library(generator: Any, text: str) -> Any:
    library = _PieceLibrary(generator, "linked")
    library.add_llvm_module(binding.parse_assembly(text))
    return library


@intrinsic  # type: ignore[untyped-decorator]
def own_address(_typing: Any) -> Any:
    """In a kernel: the address at which `call_kernel` finds it."""

    def generate(context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        return builder.ptrtoint(builder.function, context.get_value_type(types.int64))

    return types.int64(), generate


@intrinsic  # type: ignore[untyped-decorator]
def call_kernel(_typing: Any, address: Any, arguments: Any) -> Any:
    """Call a kernel that returns an integer. It must have been compiled for these very types."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, list(arguments)
        pointer = convention.get_function_type(types.int64, kinds).as_pointer()
        unpacked = [builder.extract_value(values[1], k) for k in range(len(kinds))]
        callee = builder.inttoptr(values[0], pointer)
        return convention.call_function(builder, callee, types.int64, kinds, unpacked)[1]

    return types.int64(types.int64, arguments), generate


def numpy_sampler(name: str, callees: dict[str, Any]) -> Callable[..., Any]:
    """A copy of Numba's port of one of NumPy's samplers, which calls `callees` by their names."""
    from numba.np.random import distributions

    return FunctionType(getattr(distributions, name).__code__, vars(distributions) | callees)


@cache
def _announce_compilation() -> None:
    print("mhkernels: compiling kernels; each is compiled once after installing.", file=sys.stderr)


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
        return source_hash(self._home, *SHARED_SOURCES)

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
            # Not `load_overload`, which first imports all that only compiling needs.
            loaded = self._load_overload(signature, context)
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
