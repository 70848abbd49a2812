"""Calls from emitted code to pure C functions that return a float64."""

from collections.abc import Sequence

from llvmlite import ir
from numba.core import cgutils

from mhkernels.compiler.math.emit import DOUBLE, Value

# More lanes of float64 than any CPU has.
IMPOSSIBLE_WIDTH = 64


def call(
    symbol: str, arguments: Sequence[Value], attributes: Sequence[str] = ("speculatable",)
) -> Value:
    """A call that LLVM may hoist out of a loop or drop."""
    builder, operands = arguments[0].builder, [argument.llvm for argument in arguments]
    signature = ir.FunctionType(DOUBLE, [operand.type for operand in operands])
    callee = cgutils.get_or_insert_function(builder.module, signature, symbol)
    # llvmlite's own add() rejects the attributes that it has not heard of.
    set.update(callee.attributes, ("readnone", "nounwind", "willreturn", *attributes))
    return Value(builder, builder.call(callee, operands))


def fall_back(rare: Value, symbol: str, arguments: Sequence[Value], *, otherwise: Value) -> Value:
    """Call a C function only where `rare` holds, and leave the loop around it vectorisable.

    LLVM vectorises a loop with a conditional call only if a masked vector form of the callee is
    declared. We declare one too wide to be chosen, so it tests each lane and calls the scalar one.
    """
    builder, usual_block = rare.builder, rare.builder.block
    with builder.if_then(rare.llvm, likely=False):
        result = call(symbol, arguments, ("cold", "nobuiltin")).llvm
    shape = f"M{IMPOSSIBLE_WIDTH}{'v' * len(arguments)}"
    variant = _declare_vector_form(builder.module, result.callee)
    set.add(
        result.attributes, f'"vector-function-abi-variant"="_ZGV_LLVM_{shape}_{symbol}({variant})"'
    )
    merged = builder.phi(DOUBLE)
    merged.add_incoming(otherwise.llvm, usual_block)
    merged.add_incoming(result, result.parent)
    return Value(builder, merged)


def _declare_vector_form(module: ir.Module, scalar: ir.Function) -> str:
    result, *parameters = (
        ir.VectorType(kind, IMPOSSIBLE_WIDTH)
        for kind in (DOUBLE, *scalar.function_type.args, ir.IntType(1))
    )
    name = f"mhkernels.vector.{scalar.name}"
    variant = cgutils.get_or_insert_function(module, ir.FunctionType(result, parameters), name)
    # Nothing calls it, so only this list keeps the declaration until the vectoriser runs.
    pointer = ir.IntType(8).as_pointer()
    kept = module.globals.get("llvm.compiler.used")
    if kept is None:
        kept = ir.GlobalVariable(module, pointer, "llvm.compiler.used")
        kept.linkage, kept.section = "appending", "llvm.metadata"
    earlier = [] if kept.initializer is None else kept.initializer.constant
    kept.initializer = ir.Constant.literal_array([*earlier, variant.bitcast(pointer)])
    kept.value_type = kept.initializer.type
    return name
