"""Binding arguments to parameters, and making objects of the user's classes."""

import dataclasses
import inspect
from types import FunctionType
from typing import Any

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import attributes, calls, numbers
from mhkernels.compiler.frontend.containers import entries_of, members_of
from mhkernels.compiler.frontend.known import constant, hoist
from mhkernels.compiler.frontend.state import Unsupported, translation
from mhkernels.compiler.frontend.values import Closure, Dict, Instance, Known, Record, today


def bind(function: Closure, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The variables that a call starts with."""
    code, kwargs = function.code, dict(kwargs)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    positional = names[: code.co_argcount]
    variables = dict(zip(positional, args, strict=False))
    for name in names[code.co_posonlyargcount :]:
        if name in kwargs:
            numbers.require(name not in variables)
            variables[name] = kwargs.pop(name)
    if len(variables) < len(names):
        defaults = members_of(_defaults(function.defaults, "__defaults__") or ())
        by_name = dict(zip(positional[::-1], defaults[::-1], strict=False))
        if keywords := _defaults(function.keyword_defaults, "__kwdefaults__"):
            by_name |= keywords if isinstance(keywords, dict) else entries_of(keywords)
        variables = by_name | variables
        numbers.require(len(variables) == len(names))
    starred = iter(code.co_varnames[len(names) :])
    if code.co_flags & inspect.CO_VARARGS:
        variables[next(starred)] = args[len(positional) :]
    elif len(args) > len(positional):
        translation().dead_end()
    if code.co_flags & inspect.CO_VARKEYWORDS:
        variables[next(starred)] = Dict(kwargs)
    elif kwargs:
        translation().dead_end()
    return variables | dict(zip(code.co_freevars, function.cells, strict=True))


def _defaults(holder: Any, attribute: str) -> Any:
    """An existing function holds its own defaults; a new one was given them."""
    if not isinstance(today(holder), FunctionType):
        return holder
    return (
        hoist(getattr, holder, attribute)
        if isinstance(holder, Known)
        else getattr(holder, attribute)
    )


def construct(kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if issubclass(today(kind), tuple) and hasattr(today(kind), "_fields"):
        return _record(kind, args, kwargs)
    if kind.value.__name__ == "SimpleNamespace" and not args:
        return Instance(kind, kwargs)
    if not hoist(lookups.is_ordinary_class, kind):
        raise Unsupported(f"making a {kind.value.__name__}")
    instance = Instance(kind, {})
    if dataclasses.is_dataclass(kind.value) and attributes.users_method(instance, "__setattr__"):
        # A frozen dataclass, whose own __init__ goes round __setattr__.
        if attributes.users_method(instance, "__post_init__"):
            raise Unsupported("making a frozen dataclass that has __post_init__")
        instance.replace(_fields(constant(hoist(getattr, kind, "__match_args__")), args, kwargs))
    elif initialise := attributes.users_method(instance, "__init__"):
        calls.call(initialise, *args, **kwargs)
    else:
        numbers.require(not args and not kwargs)
    return instance


def _fields(
    names: tuple[str, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    given = dict(zip(names, args, strict=False)) | kwargs
    if len(args) + len(kwargs) != len(names) or given.keys() != set(names):
        raise Unsupported("making a record without giving every field")
    return {name: given[name] for name in names}


def _record(kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Record:
    names = constant(hoist(getattr, kind, "_fields"))
    if "__new__" in vars(today(kind)) and "_fields" not in vars(today(kind)):
        raise Unsupported("making a named tuple that has its own __new__")
    return Record(kind, names, tuple(_fields(names, args, kwargs).values()))
