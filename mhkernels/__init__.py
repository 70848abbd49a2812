"""Metropolis-Hastings for plain NumPy log densities. Start with `sample`."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mhkernels.exceptions import (
    CompileError,
    CompileWarning,
    ConvergenceWarning,
    DataWarning,
    DensityWarning,
)
from mhkernels.moved import MovedModules
from mhkernels.support.version import RELEASE
from mhkernels.target.parameters.constraints import Integer, Ordered, Periodic, Simplex

if TYPE_CHECKING:
    from mhkernels import conjugate, datasets, diagnostics, emcee, models, plots, verify
    from mhkernels.compiled import compile
    from mhkernels.fit import Fit, last_fit, load
    from mhkernels.moves import (
        Componentwise,
        DifferentialEvolution,
        Hamiltonian,
        Independence,
        Proposal,
        RandomWalk,
        Stretch,
        Tempering,
    )
    from mhkernels.optimize.grids import grid
    from mhkernels.optimize.maximizing import maximize
    from mhkernels.optimize.maximum import Maximum
    from mhkernels.sampling import sample

__version__ = RELEASE

sys.meta_path.append(MovedModules())

__all__ = [
    "CompileError",
    "CompileWarning",
    "Componentwise",
    "ConvergenceWarning",
    "DataWarning",
    "DensityWarning",
    "DifferentialEvolution",
    "Fit",
    "Hamiltonian",
    "Independence",
    "Integer",
    "Maximum",
    "Ordered",
    "Periodic",
    "Proposal",
    "RandomWalk",
    "Simplex",
    "Stretch",
    "Tempering",
    "compile",
    "conjugate",
    "datasets",
    "diagnostics",
    "emcee",
    "grid",
    "last_fit",
    "load",
    "maximize",
    "models",
    "plots",
    "sample",
    "verify",
]

# Names are imported on first use, so that `import mhkernels` is quick.
_SUBMODULES = {"conjugate", "datasets", "diagnostics", "emcee", "models", "plots", "verify"}
_HOMES = {
    "compiled": ["compile"],
    "fit": ["Fit", "last_fit", "load"],
    "optimize.grids": ["grid"],
    "optimize.maximizing": ["maximize"],
    "optimize.maximum": ["Maximum"],
    "moves": [
        "Componentwise",
        "DifferentialEvolution",
        "Hamiltonian",
        "Independence",
        "Proposal",
        "RandomWalk",
        "Stretch",
        "Tempering",
    ],
    "sampling": ["sample"],
}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
