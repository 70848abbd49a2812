"""Small functions that recipes use as steps. They live apart so that a recipe loads cheaply."""

import ctypes
import importlib
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

from mhkernels.compiler.identity import LIBRARIES, package_of


def global_value(function: Any, name: str) -> Any:
    scope = function.__globals__
    return scope[name] if name in scope else function.__builtins__[name]


def cell_value(function: Any, position: int) -> Any:
    return function.__closure__[position].cell_contents


def class_attribute(kind: type, name: str, after: type | None = None) -> Any:
    """What the class or its ancestors hold under this name, unbound; None if nothing."""
    ancestors = kind.__mro__[kind.__mro__.index(after) + 1 :] if after else kind.__mro__
    return next((vars(base)[name] for base in ancestors if name in vars(base)), None)


def instance_class_attribute(instance: Any, name: str) -> Any:
    return class_attribute(type(instance), name)


def is_ordinary_class(kind: Any) -> bool:
    """Whether making one, and reading its attributes, go by Python's defaults."""
    inherited = all(
        class_attribute(kind, name) is vars(object).get(name)
        for name in ("__new__", "__getattribute__", "__getattr__", "__del__")
    )
    return inherited and class_attribute(type(kind), "__call__") is vars(type)["__call__"]


def call_method(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


def length_along(array: Any, axis: int) -> int:
    return int(array.shape[axis])


def slice_extent(part: slice, length: int) -> tuple[int, int]:
    """The first position that the slice takes, and how many it takes."""
    positions = range(length)[part]
    return positions.start, len(positions)


def wrap_positions(positions: Any, length: int) -> Any:
    """Indices as positions from the start, or an IndexError."""
    positions = positions.astype(np.int64)
    if positions.size and not -length <= positions.min() <= positions.max() < length:
        raise IndexError
    return np.where(positions < 0, positions + length, positions)


def numbers_in(sequence: Any) -> Any:
    """A list of numbers as an array; None for a list of anything else."""
    kinds = set(map(type, sequence))
    numeric = all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds)
    array = np.array(sequence) if numeric else None
    return None if array is None or array.dtype == object else array


def integer_codes(sequence: Any) -> str:
    """A letter for each dtype among a list's numbers that is not a float's."""
    kinds = (kind for kind in set(map(type, sequence)) if not issubclass(kind, float | np.floating))
    return "".join(sorted({np.dtype(k if issubclass(k, np.generic) else int).char for k in kinds}))


def vectors_in(sequence: Any) -> tuple[Any, Any] | None:
    """A list of like arrays joined end to end, and where each starts; None for anything else."""
    if any(type(item) is not np.ndarray or not item.ndim for item in sequence):
        return None
    if len({(item.dtype, item.shape[1:]) for item in sequence}) != 1:
        return None
    return np.concatenate(sequence), np.cumsum([0, *map(len, sequence)])


def common_length(sequence: Any) -> int | None:
    """The length of each of the tuples or lists in a list, if they all have the same."""
    lengths = {len(item) if isinstance(item, tuple | list) else None for item in sequence}
    return lengths.pop() if len(lengths) == 1 else None


def each_item(sequence: Any, key: Any) -> list[Any] | None:
    """`item[key]` for every item; None unless they all have it without any code of the user's."""
    for kind in set(map(type, sequence)):
        if _is_users_code(class_attribute(kind, "__getitem__")) or hasattr(kind, "__missing__"):
            return None
    try:
        return [item[key] for item in sequence]
    except (LookupError, TypeError):
        return None


def each_attribute(sequence: Any, name: str) -> list[Any] | None:
    """Likewise for an attribute."""
    if any(_is_users_code(class_attribute(kind, name)) for kind in set(map(type, sequence))):
        return None
    try:
        return [getattr(item, name) for item in sequence]
    except AttributeError:
        return None


def each_position(sequence: Any, keys: tuple[Any, ...]) -> Any:
    """Where each string of the list is among the keys, or -1; None unless they are all strings."""
    places = {key: place for place, key in enumerate(keys)}
    strings = all(isinstance(item, str) for item in sequence)
    return np.array([places.get(item, -1) for item in sequence]) if strings else None


def _is_users_code(found: Any) -> bool:
    function = found.fget if isinstance(found, property) else found
    return isinstance(function, FunctionType) and package_of(function) not in LIBRARIES


def call_and_collect(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    return tuple(call_method(owner, name, *args, **kwargs))


def unfreeze(frozen: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The distribution of scipy.stats behind a frozen one, and its arguments."""
    stats = importlib.import_module("scipy.stats")
    if hasattr(frozen, "dist"):
        family = getattr(stats, frozen.dist.name, None)
        return family if type(family) is type(frozen.dist) else None, frozen.args, frozen.kwds
    name = type(frozen).__name__.removesuffix("_frozen")
    fields = {
        "multivariate_normal": ("mean", "cov", "allow_singular"),
        "dirichlet": ("alpha",),
        "multinomial": ("n", "p"),
        "multivariate_t": ("loc", "shape", "df"),
        "wishart": ("df", "scale"),
        "invwishart": ("df", "scale"),
    }
    if name not in fields:
        return None, (), {}
    return getattr(stats, name), tuple(getattr(frozen, field) for field in fields[name]), {}


def polynomial_pieces(curve: Any) -> tuple[Any, Any, Any, bool] | None:
    """A linear `interp1d` or a `PPoly` as knots, values there, coefficients, and if it goes on."""
    interpolate = importlib.import_module("scipy.interpolate")
    if isinstance(curve, interpolate.PPoly) and curve.c.ndim == 2:
        return curve.x, curve(curve.x), curve.c, curve.extrapolate is True
    if type(curve) is interpolate.interp1d and curve._kind == "linear" and curve.y.ndim == 1:
        knots = curve.x.astype(float)
        coefficients = np.array([np.diff(curve.y) / np.diff(knots), curve.y[:-1]])
        if np.isfinite(coefficients).all():
            return knots, curve(knots), coefficients, bool(curve._extrapolate)
    return None


def sparse_entries(matrix: Any) -> tuple[Any, ...] | None:
    if matrix.ndim != 2:
        return None
    entries = matrix.tocoo()
    return entries.row, entries.col, entries.data, entries.shape


def kernel_mixture(kde: Any) -> tuple[Any, ...]:
    """The centres of a `gaussian_kde`, their weights, and what whitens a distance from one."""
    return kde.dataset, kde.weights, np.linalg.inv(np.linalg.cholesky(kde.covariance))


def pandas_values(table: Any) -> Any:
    """The numbers in a Series, Index or DataFrame; None for dtypes that NumPy does not have."""
    dtypes = table.dtypes if table.ndim == 2 else [table.dtype]
    return table.to_numpy() if all(isinstance(dtype, np.dtype) for dtype in dtypes) else None


def copies_on_write() -> bool:
    """Whether pandas keeps a write to one Series from reaching another."""
    pandas = importlib.import_module("pandas")
    return (
        int(pandas.__version__.partition(".")[0]) >= 3 or pandas.options.mode.copy_on_write is True
    )


def shares_memory(result: Any, *arrays: Any) -> bool:
    return any(np.may_share_memory(result, array) for array in arrays)


def counts_from_zero(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


@cache
def random_routine(name: str) -> int | None:
    """The address of a function in NumPy's C interface for random numbers."""
    module: Any = importlib.import_module("numpy.random._generator")
    routine = getattr(ctypes.CDLL(module.__file__), name, None)
    return ctypes.cast(routine, ctypes.c_void_p).value if routine else None


@cache
def fortran_routine(name: str) -> int | None:
    """The address of a function of SciPy's BLAS or LAPACK, if it takes 32-bit integers."""
    api: Any = ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    for part in ("blas", "lapack"):
        if capsule := importlib.import_module(f"scipy.linalg.cython_{part}").__pyx_capi__.get(name):
            return (
                int(address_of(capsule, name_of(capsule)))
                if b" int *" in name_of(capsule)
                else None
            )
    return None


def is_finite(array: Any) -> bool:
    return bool(np.isfinite(array).all())
