"""How calls into Python's builtins, NumPy, SciPy and pandas become code."""

from mhkernels.compiler.frontend.rules import (  # noqa: F401  (Each fills the registry.)
    builtins,
    collections,
    creation,
    curves,
    distributions,
    elementwise,
    pandas,
    random,
    shapes,
    sums,
)
