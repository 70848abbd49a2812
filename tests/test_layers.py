"""The package's parts import in one direction, and the reference stands apart."""

import ast
import graphlib
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# From the bottom up. Each part imports only from those before it.
ORDER = [
    *("exceptions", "support", "calling", "compiler", "kernels", "diagnostics", "plots"),
    *("target", "engine", "optimize", "moves", "warmup", "run", "fit", "sampling"),
    *("compiled", "datasets", "conjugate", "models", "verify", "emcee", "moved"),
]


def sources(folder):
    for file in sorted((ROOT / folder).rglob("*.py")):
        module = ".".join(file.relative_to(ROOT).with_suffix("").parts)
        yield module, ast.parse(file.read_text(encoding="utf-8"))


def imported(tree):
    """Every dotted name that a module imports: at its top, lazily, for types, or from a string."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names):
                yield from (f"{module}.{alias.name}" for alias in names)
            case ast.Call(args=[ast.Constant(str(name))]) if "import_module" in ast.dump(node.func):
                yield name


def edges(modules):
    """For each import, the two children of the innermost package that holds both of its ends."""
    for module, tree in modules:
        for name in imported(tree):
            own, other = module.split("."), name.split(".")
            depth = next((k for k, (a, b) in enumerate(zip(own, other, strict=False)) if a != b), 0)
            if depth and own[depth:] != ["__init__"]:
                yield ".".join(own[: depth + 1]), ".".join(other[: depth + 1])


def in_order(modules):
    """Raises on a cycle. Modules of one package may name each other's types."""
    graph, modules = defaultdict(set), list(modules)
    for _, tree in modules:
        tree.body = [n for n in tree.body if not ast.unparse(n).startswith("if TYPE_CHECKING")]
    for user, used in edges(modules):
        graph[user].add(used)
    return list(graphlib.TopologicalSorter(graph).static_order())


def test_no_cycles_between_packages_or_modules():
    assert "mhkernels.compiler.ir" in in_order(sources("mhkernels"))


def test_a_lazy_cycle_between_packages_would_be_noticed():
    modules = {"top.a.x": "from top.b.y import f", "top.b.z": "def g():\n import top.a.w"}
    with pytest.raises(graphlib.CycleError):
        in_order((name, ast.parse(text)) for name, text in modules.items())


def test_imports_point_down():
    ranks = {f"mhkernels.{name}": rank for rank, name in enumerate(ORDER)}
    outermost = {edge for edge in edges(sources("mhkernels")) if edge[0].count(".") == 1}
    assert [(user, used) for user, used in outermost if ranks[user] < ranks[used]] == []


def test_one_module_uses_numbas_internals():
    private = re.compile(r"numba\.(core|np|cpython|_\w+)")
    users = [name for name, tree in sources("mhkernels") if any(map(private.match, imported(tree)))]
    assert users == ["mhkernels.support.numba_internals"]


def test_no_class_name_has_two_meanings():
    """The emcee layer's names are emcee's own."""
    counts = Counter(
        node.name
        for module, tree in sources("mhkernels")
        for node in tree.body
        if isinstance(node, ast.ClassDef) and not module.startswith("mhkernels.emcee")
    )
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_reference_imports_neither_numba_nor_the_package():
    names = {name.split(".")[0] for _, tree in sources("reference") for name in imported(tree)}
    assert not names & {"numba", "llvmlite", "mhkernels"}
