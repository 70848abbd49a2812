"""The generator that a proposal draws from. Draws go through NumPy's own C functions."""

from typing import Any

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import numbers
from mhkernels.compiler.frontend.known import look_up
from mhkernels.compiler.frontend.state import Unsupported, builder
from mhkernels.compiler.frontend.values import Symbolic
from mhkernels.compiler.ir.nodes import Buffer, Op, Type


class Stream(Symbolic):
    noun = "the random generator"
    family = "generator"

    def draw(self, routine: str, result: Type, *args: Any) -> Op:
        """Call `random_<routine>` with numbers and buffers."""
        name = f"random_{routine}"
        if (address := look_up(lookups.random_routine, name)) is None:
            raise Unsupported("drawing random numbers with this build of NumPy")
        arguments = [each if isinstance(each, Buffer) else numbers.node(each) for each in args]
        return builder().foreign(name, result, numbers.node(address), arguments, draws=True)
