"""Which library calls give the same result every time and change nothing, so can be done once."""

from typing import Any

import numpy as np

from mhkernels.compiler.identity import POLYNOMIALS

PURE_NAMESPACES = (
    "numpy",
    "math",
    "scipy.special",
    "numpy.linalg",
    "scipy.linalg",
    "scipy.spatial.distance",
    *POLYNOMIALS,
    "scipy.signal",
)
IMPURE_PREFIXES = ("save", "load", "set", "get", "put", "show", "print", "nd", "from", "err")
IMPURE = {"genfromtxt", "memmap", "place", "copyto", "fill_diagonal", "vectorize", "info", "test"}
PURE = {
    *(f"builtins.{name}" for name in ("abs", "all", "any", "bool", "dict", "divmod", "float")),
    *(f"builtins.{name}" for name in ("frozenset", "int", "len", "list", "max", "min", "pow")),
    *(f"builtins.{name}" for name in ("range", "round", "set", "slice", "sorted", "str", "sum")),
    *(f"numpy.{name}" for name in ("ndim", "setdiff1d")),
    *(f"scipy.special.{name}" for name in ("ndtr", "ndtri")),
    *(f"scipy.integrate.{name}" for name in ("trapezoid", "simpson", "cumulative_trapezoid")),
    *(f"scipy.stats.{name}" for name in ("zscore", "rankdata")),
    *(f"pandas.{name}" for name in ("Series", "DataFrame", "Categorical", "factorize", "unique")),
    *(f"pandas.{name}" for name in ("get_dummies", "isna", "notna", "concat")),
    "builtins.tuple",
    "copy.copy",
    "copy.deepcopy",
}
CHANGING_METHODS = {
    *("append", "extend", "insert", "pop", "popitem", "remove", "clear", "sort", "reverse"),
    *("update", "setdefault", "discard", "fill", "resize", "put", "partition", "setflags"),
}
IMPURE_METHODS = {"sample", "rvs", "resample", "plot", "hist", "info", "tofile", "dump", "at"}
PURE_EXPORTS = {"to_numpy", "to_list", "to_dict", "to_frame"}


def is_pure_function(name: str) -> bool:
    namespace, _, function = name.rpartition(".")
    suspect = function in IMPURE or function.startswith(IMPURE_PREFIXES)
    return name in PURE or (namespace in PURE_NAMESPACES and not suspect)


def is_pure_method(owner: Any, name: str) -> bool:
    exports = name.startswith("to_") and name not in PURE_EXPORTS
    changes = name in CHANGING_METHODS or (isinstance(owner, set) and name == "add")
    return (
        not (exports or changes or name in IMPURE_METHODS or name.startswith("_"))
        or name == "__call__"
    )


def writes(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether the call is told to put its result into one of its arguments."""
    if isinstance(function, np.ufunc) and len(args) > function.nin:
        return True
    return any(
        (name in ("out", "inplace") or name.startswith("overwrite"))
        and value is not None
        and value is not False
        for name, value in kwargs.items()
    )
