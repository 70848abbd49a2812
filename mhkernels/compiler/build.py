"""Takes a task through the front end, the passes and the back end."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mhkernels.calling.call import Call, Slot
from mhkernels.calling.output import Output
from mhkernels.compiler import library  # noqa: F401  (It fills the registry, as `rules` does.)
from mhkernels.compiler.autodiff.gradient import differentiate
from mhkernels.compiler.backend import machine
from mhkernels.compiler.backend.emitter import procedure_module
from mhkernels.compiler.frontend import rules  # noqa: F401
from mhkernels.compiler.frontend.entry import translate
from mhkernels.compiler.ir.nodes import Procedure
from mhkernels.compiler.ir.passes import optimise
from mhkernels.compiler.ir.printing import as_text
from mhkernels.compiler.recipe import Recipe, Snapshot
from mhkernels.compiler.store import Variant
from mhkernels.compiler.task import Task
from mhkernels.support.watch import current, in_background


def build(task: Task) -> tuple[Variant, Snapshot]:
    """The variant to keep, and today's data for it."""
    procedure, recipe, snapshot = current().run(lambda: _optimised(task))
    cheap_masks = "+avx512f" in machine.processor()[1]
    code = in_background(lambda: _object_code(procedure_module(procedure, cheap_masks)))
    return Variant(recipe, code), snapshot


def ir_text(
    function: Callable[..., Any], point: ArrayLike, *args: Any, gradient: bool = False
) -> str:
    """The IR of `function(point, *args)`, or of its gradient, after the passes. For debugging."""
    call = Call(function, (Slot("x", 0, np.shape(point)), *args))
    return as_text(_optimised(Task(call, Output(), gradient))[0])


def _optimised(task: Task) -> tuple[Procedure, Recipe, Snapshot]:
    translation = translate(task)
    procedure = translation.builder.procedure
    if task.gradient:
        differentiate(procedure, task.call.dimension)
    optimise(procedure)
    recipe = Recipe(tuple(translation.steps), tuple(translation.inputs), procedure.words)
    return procedure, recipe, recipe.gather(translation.results)


@lru_cache(maxsize=16)  # Different recipes often lead to the same code.
def _object_code(text: str) -> bytes:
    return machine.object_code(text)
