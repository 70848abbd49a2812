"""Translates a task, and builds its machine code."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from mhkernels.compiler import library, machine, rules  # noqa: F401  (They fill the registry.)
from mhkernels.compiler.recipe import Data
from mhkernels.compiler.store import Variant
from mhkernels.compiler.task import Task
from mhkernels.compiler.translate.entry import translate
from mhkernels.support.watch import current, in_background

_translating = threading.RLock()


def build(task: Task) -> tuple[Variant, Data]:
    """The variant to keep, and today's data for it."""
    with _translating:
        code, recipe, data = current().run(lambda: translate(task))
    built = in_background(lambda: _object_code(code.render(), *code.scalars.items()))
    return Variant(recipe, built), data


@lru_cache(maxsize=16)  # Different recipes often lead to the same code.
def _object_code(text: str, *scalars: tuple[str, tuple[Callable[..., Any], int]]) -> bytes:
    return machine.object_code(text, dict(scalars))
