"""Numba's pipeline as our kernels use it. This and jit.py lean on its internals."""

from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler, ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NopythonRewrites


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


class KernelPipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_UnsignedIndices, NopythonRewrites)
        passes.finalize()
        return [passes]


class PiecePipeline(KernelPipeline):
    """For a function that only kernels call."""

    def define_pipelines(self) -> list[Any]:
        name = self.state.func_id.func_qualname
        self.state.library = _PieceLibrary(self.state.targetctx.codegen(), name)
        return super().define_pipelines()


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
