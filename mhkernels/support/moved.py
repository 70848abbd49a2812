"""Finds the classes that pickles from release 0.1.0 name by their modules in that release."""

from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "density.failures": "target.failures",
    "driver.run": "run.record",
    "likelihood.grids": "optimize.grids",
    "likelihood.maximum": "optimize.maximum",
    "parameters.constraints": "target.parameters.constraints",
    "parameters.layout": "target.parameters.layout",
    "parameters.start": "target.parameters.start",
    "warmup.search": "optimize.search",
}


class MovedModules(MetaPathFinder, Loader):
    """Stands in for a module that has moved, and hands out the names of its successor."""

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if any(f"mhkernels.{old}.".startswith(f"{fullname}.") for old in MOVED):
            return ModuleSpec(fullname, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        if new := MOVED.get(module.__name__.removeprefix("mhkernels.")):
            successor = import_module(f"mhkernels.{new}")
            vars(module)["__getattr__"] = successor.__getattribute__
