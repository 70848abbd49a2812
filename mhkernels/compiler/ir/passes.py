"""The passes that make a procedure faster, in their order."""

from mhkernels.compiler.ir import fission, overlap
from mhkernels.compiler.ir.builder import ProcedureBuilder
from mhkernels.compiler.ir.nodes import Procedure, Recursion


def optimise(procedure: Procedure) -> None:
    """Rewrite the procedure in place. What LLVM does well is left to it."""
    builder = ProcedureBuilder(procedure)
    for recursion in filter(_runs_straight, procedure.recursions):
        if not fission.defer_terms(builder, recursion):
            overlap.start_sum_early(builder, recursion)


def _runs_straight(recursion: Recursion) -> bool:
    """Whether the body is one block, with nothing nested, in which no buffer moves or is lent."""
    _, header, latch, _ = recursion
    ops = [*header.ops, *latch.ops]
    is_plain = not any(op.body or op.name in ("reserve", "foreign") for op in ops)
    return is_plain and header.exit is not None and latch in header.exit.targets
