"""Reading and writing attributes, as Python's data model says."""

import operator
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import (
    arrays,
    calls,
    containers,
    convert,
    indexing,
    numbers,
    series,
    sizes,
)
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.known import hoist, is_data, is_plain
from mhkernels.compiler.frontend.state import Unsupported, translation
from mhkernels.compiler.frontend.values import (
    Flat,
    Instance,
    Known,
    Labelled,
    Member,
    Method,
    Number,
    Partial,
    Record,
    Symbolic,
    noun,
    settle,
)
from mhkernels.compiler.identity import LIBRARIES, package_of, public_name


@dataclass(frozen=True, eq=False)
class Super(Symbolic):
    after: Any
    instance: Any


@dataclass(frozen=True, eq=False)
class ByPosition(Symbolic):
    """`series.iloc`."""

    series: Any

    def get(self, key: Any) -> Any:
        if is_data((self.series, key), lists=True):
            return hoist(operator.getitem, hoist(getattr, self.series, "iloc"), key)
        if not numbers.is_number(key):
            raise Unsupported("`iloc` with more than one position that depends on the parameters")
        return indexing.get(convert.as_array(self.series), key)


class Context(Symbolic):
    """A context manager that only silences warnings, which compiled code does not give."""


def check_context(manager: Any) -> None:
    if not isinstance(settle(manager), Context):
        raise Unsupported(f"`with` on {noun(manager)}")


def get(owner: Any, name: str) -> Any:
    if isinstance(owner, Member):
        return containers.part_of(owner, lookups.each_attribute, name)
    owner = settle(owner)
    if isinstance(owner, Array | Number | Labelled):
        return _of_numbers(owner, name)
    if isinstance(owner, Super):
        return _from_class(owner.instance, name, owner.after)
    if isinstance(owner, Instance):
        return owner.content[name] if name in owner.content else _from_class(owner, name)
    if isinstance(owner, Record):
        members = dict(zip(owner.names, owner.members, strict=True))
        return members[name] if name in members else _from_class(owner, name)
    if isinstance(owner, Known):
        return _of_data(owner, name)
    if isinstance(owner, ModuleType):
        numbers.require(hasattr(owner, name))
        found = getattr(owner, name)
        is_constant = isinstance(found, float | ModuleType) or callable(found) or found is None
        return (
            found
            if is_constant or found is np.r_ or found is np.c_
            else hoist(getattr, owner, name)
        )
    if isinstance(owner, Symbolic | tuple) or callable(getattr(owner, name, None)):
        return Method(owner, name)
    return hoist(getattr, owner, name)


def _of_numbers(owner: Array | Number | Labelled, name: str) -> Any:
    if isinstance(owner, Labelled) and name == "iloc":
        return ByPosition(owner)
    if isinstance(owner, Number) and owner.flavour == "python":
        numbers.require(hasattr(1.0 if owner.kind == "f" else 1, name))
    array = convert.as_array(owner)
    if name in ("shape", "ndim"):
        return getattr(array, name)
    if name == "dtype":
        return arrays.certain_dtype(array)
    if name == "size":
        return sizes.product(array.shape)
    if name == "T" and isinstance(owner, Array):
        return arrays.transposed(array, range(array.ndim)[::-1])
    if name in ("real", "T"):
        return owner
    if name == "values" and isinstance(owner, Labelled):
        return series.exported(owner)
    if name == "flat":
        return Flat(indexing.reshaped(array, (sizes.product(array.shape),)))
    return Method(owner, name)


def _of_data(owner: Known, name: str) -> Any:
    value = owner.value
    if isinstance(value, ModuleType | type):
        return hoist(getattr, owner, name)
    if package_of(type(value)) not in LIBRARIES or not is_plain(value):
        descriptor = hoist(lookups.instance_class_attribute, owner, name)
        if isinstance(descriptor, Known) and isinstance(descriptor.value, property):
            getter = hoist(getattr, descriptor, "fget")
            if calls.is_users_function(getter):
                return calls.call(getter, owner)
    if name == "iloc" and convert.is_pandas(owner, "Series"):
        return ByPosition(owner)
    if name == "flat" and convert.is_array(owner):
        return _of_numbers(convert.as_array(owner), name)
    return hoist(getattr, owner, name)


def _from_class(instance: Any, name: str, after: Any = None) -> Any:
    kind = hoist(type, instance) if isinstance(instance, Known) else instance.kind
    found = hoist(lookups.class_attribute, kind, name, after)
    if not isinstance(found, Known):
        if found is None and not hoist(hasattr, kind, name):
            translation().dead_end()
        return found
    if isinstance(found.value, FunctionType):
        return Partial(found, (instance,))
    if isinstance(found.value, property):
        return calls.call(hoist(getattr, found, "fget"), instance)
    if isinstance(found.value, cached_property):
        raise Unsupported("a cached property of an object that the function made")
    return hoist(getattr, kind, name)


def users_method(owner: Any, name: str) -> Any:
    """The special method of that name, if the object is of a class of the user's that has one."""
    if isinstance(owner, Instance | Record):
        found = hoist(lookups.class_attribute, owner.kind, name)
    elif isinstance(owner, Known) and public_name(type(owner.value)) is None:
        found = hoist(lookups.instance_class_attribute, owner, name)
    else:
        return None
    return Partial(found, (owner,)) if calls.is_users_function(found) else None


def put(owner: Any, name: str, value: Any) -> None:
    owner = settle(owner)
    if not isinstance(owner, Instance):
        raise Unsupported(f"assigning to `.{name}` of an object that outlives the call")
    descriptor = hoist(lookups.class_attribute, owner.kind, name)
    is_property = isinstance(descriptor, Known) and isinstance(descriptor.value, property)
    if is_property or users_method(owner, "__setattr__"):
        raise Unsupported(f"assigning to `.{name}` through a setter")
    owner.replace({**owner.content, name: value})
