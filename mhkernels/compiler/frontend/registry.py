"""The tables of what can be called: by public name, or as "<kind of owner>.<method>"."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# Functions of the translator's values, which write code directly.
RULES: dict[str, Callable[..., Any]] = {}
# Plain NumPy, which is translated like the user's own code.
LIBRARY: dict[str, Callable[..., Any]] = {}


def _register(table: dict[str, Callable[..., Any]], names: tuple[str, ...], function: F) -> F:
    table.update(dict.fromkeys(names, function))
    return function


def rule(*names: str) -> Callable[[F], F]:
    return lambda function: _register(RULES, names, function)


def implements(*names: str) -> Callable[[F], F]:
    return lambda function: _register(LIBRARY, names, function)
