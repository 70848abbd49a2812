"""Lets pickles from release 0.1.0 find their classes, which they name by that release's modules.

A class that was renamed within a module that still exists keeps its old name there, as an alias.
"""

from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

# The present place of each class. None keeps only its attributes, for `run/storage/pickles.py`.
MOVED: dict[str, str | None] = {
    "density.failures.Failure": "target.failures.Failure",
    "driver.run.Figures": None,
    "driver.run.Goal": None,
    "driver.run.Run": None,
    "driver.run.Settings": None,
    "evidence.LogNormalizer": "run.evidence.LogNormalizer",
    "likelihood.grids.Grid": "optimize.grids.Grid",
    "likelihood.maximum.Maximum": "optimize.maximum.Maximum",
    "parameters.constraints.Integer": "target.parameters.constraints.Integer",
    "parameters.constraints.Ordered": "target.parameters.constraints.Ordered",
    "parameters.constraints.Periodic": "target.parameters.constraints.Periodic",
    "parameters.constraints.Simplex": "target.parameters.constraints.Simplex",
    "parameters.layout.Layout": "target.parameters.layout.Layout",
    "parameters.start.Start": "target.parameters.start.Start",
    "warmup.lab.Batch": None,
    "warmup.lab.Window": None,
    "warmup.search.Mode": "optimize.search.Mode",
}


class MovedModules:
    """The last finder on `sys.meta_path`. It stands in for the modules that are gone."""

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        homes = (f"mhkernels.{old}".rpartition(".")[0] for old in MOVED)
        if any(f"{home}.".startswith(f"{fullname}.") for home in homes):
            return ModuleSpec(fullname, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Ask for an ordinary, empty module."""

    def exec_module(self, module: ModuleType) -> None:
        for old, new in MOVED.items():
            home, _, name = f"mhkernels.{old}".rpartition(".")
            if home == module.__name__:
                setattr(module, name, _present(new) if new else SimpleNamespace)


def _present(place: str) -> Any:
    home, _, name = f"mhkernels.{place}".rpartition(".")
    return getattr(import_module(home), name)
