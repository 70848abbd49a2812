"""The package's modules import in one direction, and the reference stands apart."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imports_on_load(folder):
    """Each module, with the names that it imports at its top level."""
    graph = {}
    for file in (ROOT / folder).rglob("*.py"):
        module = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        graph[module] = []
        for node in ast.parse(file.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.Import):
                graph[module] += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                graph[module] += [f"{node.module}.{alias.name}" for alias in node.names]
    return graph


def test_no_import_cycles():
    graph = imports_on_load("mhkernels")
    modules = {
        module: {name if name in graph else name.rpartition(".")[0] for name in names}
        for module, names in graph.items()
    }
    assert len(list(graphlib.TopologicalSorter(modules).static_order())) >= len(graph)


def test_kernels_know_nothing_above_them():
    allowed = {"support", "kernels", "compiler"}
    names = [name for names in imports_on_load("mhkernels/kernels").values() for name in names]
    assert {name.split(".")[1] for name in names if name.startswith("mhkernels.")} <= allowed


def test_the_reference_imports_neither_numba_nor_the_package():
    names = [name for names in imports_on_load("reference").values() for name in names]
    assert not {name.split(".")[0] for name in names} & {"numba", "llvmlite", "mhkernels"}
