"""Work that does not depend on the point. Python does it, once per run, as steps of the recipe."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from mhkernels.compiler.frontend.state import NotConstant, Site, Unsupported, builder, translation
from mhkernels.compiler.frontend.values import Known, List, Symbolic, noun, settle, today
from mhkernels.compiler.identity import describe, is_flag, package_of, public_name
from mhkernels.compiler.recipe import RAISES, Input, RecipeStep, Result

PLAIN_TYPES = (int, float, complex, str, tuple, list, dict, set, frozenset, range, slice, np.dtype)


def root(position: int) -> Any:
    return hoist(operator.getitem, Known(0, translation().results[0]), position)


def is_plain(value: Any) -> bool:
    """Whether a Python object is inert data, which a library function can be trusted with."""
    if value is None or value is Ellipsis or isinstance(value, PLAIN_TYPES):
        return True
    if isinstance(value, type):
        return public_name(value) is not None
    if callable(value) and not hasattr(type(value), "__getitem__"):
        return False
    is_stateful = type(value).__module__.startswith("numpy.random") or hasattr(value, "__next__")
    return package_of(type(value)) in ("numpy", "scipy", "pandas") and not is_stateful


def is_data(value: Any, lists: bool = False) -> bool:
    """Whether a value is inert and independent of the point. `lists` admits lists of such."""
    if isinstance(value, tuple):
        return all(is_data(member, lists) for member in value)
    if isinstance(value, slice):
        return is_data((value.start, value.stop, value.step))
    if isinstance(value, List) and lists:
        return isinstance(translation().heap[value], tuple) and is_data(
            translation().heap[value], lists
        )
    return not isinstance(today(value), Symbolic) and is_plain(today(value))


def hoist(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`function` of constants and Knowns: a constant if that is all it can be, else a Known."""
    return _add_step(function, args, kwargs, fold=True)


def look_up(function: Callable[..., Any], *args: Any) -> Any:
    """Like `hoist`, for a result that differs between processes, such as an address."""
    return _add_step(function, args, {}, fold=False)


def _add_step(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], fold: bool
) -> Any:
    parents: list[Known] = []
    named = {name: _refer(value, parents) for name, value in kwargs.items()}
    step = RecipeStep(function, _refer(args, parents), named)
    key = function, repr(step.args), repr(step.kwargs)
    state = translation()
    if key not in state.memo:
        try:
            result = _run(step)
            expected = describe(result)
        except Exception:
            result, expected = None, RAISES
        if fold and not parents and expected != RAISES and _is_literal(result):
            return result
        state.steps.append(step._replace(expected=expected))
        state.results.append(result)
        state.memo[key] = len(state.steps)
    index = state.memo[key]
    result = state.results[index]
    if state.steps[index - 1].expected == RAISES:
        state.dead_end()
    if is_flag(result) or public_name(result):
        return result
    return Known(index, result, state.site(), tuple(parents))


def _refer(value: Any, parents: list[Known]) -> Any:
    if isinstance(value, List):
        value = hoist(list, value.content)
    if isinstance(value, Known):
        parents.append(value)
        return Result(value.index)
    if isinstance(value, tuple):
        return tuple(_refer(member, parents) for member in value)
    if isinstance(value, slice):
        return slice(*_refer((value.start, value.stop, value.step), parents))
    if isinstance(value, Symbolic):
        raise NotConstant(f"{noun(value)} that depends on the parameters, used here,")
    return value


def _run(step: RecipeStep) -> Any:
    def fetch(index: int) -> Any:
        value = translation().results[index]
        if type(value) is np.ndarray:
            # Should a function that we took to be pure write to its argument, it raises instead.
            value = value.view()
            value.flags.writeable = False
        return value

    with np.errstate(all="ignore"):
        return step.run(fetch)


def _is_literal(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_literal, value))
    scalar = int | float | str | np.number | np.bool_
    return value is None or isinstance(value, scalar | range | np.dtype)


def constant(value: Any) -> Any:
    """The Python value of an option such as an axis or a key. Changing it will recompile."""
    value = settle(value)
    if isinstance(value, List) and isinstance(value.content, tuple):
        return list(constant(value.content))
    if isinstance(value, tuple):
        return tuple(map(constant, value))
    if isinstance(value, Known):
        if isinstance(value.value, list):
            return list(constant(hoist(tuple, value)))
        if not _is_literal(value.value):
            raise Unsupported(f"{noun(value)} as an option or a key")
        hoist(repr, value)  # Strings are flags, so the recipe checks this one's text.
        return value.value
    if isinstance(value, Symbolic):
        raise NotConstant("an option, key or position that changes from call to call")
    return value


def constant_key(value: Any) -> Any:
    """The same, for a key of a dict."""
    key = constant(value)
    try:
        hash(key)
    except TypeError:
        raise Unsupported(f"{noun(value)} as a key") from None
    return key


def as_input(known: Known, inner_axis: int | None = None, padded: bool = False) -> int:
    """Make a result an input of the code, and return its word of the context."""
    word = builder().new_words()
    translation().inputs.append(Input(word, known.index, inner_axis, padded))
    return word


def maker(known: Known) -> Site | None:
    """Where the function itself made this array or list; None if it is the user's data."""
    if known.index == 0 or package_of(type(known.value)) == "pandas":
        return None
    if not _overlap(_run(translation().steps[known.index - 1]), known.value):
        return known.site
    for parent in known.parents:
        if not isinstance(parent.value, np.ndarray) or _overlap(parent.value, known.value):
            return maker(parent)
    return None


def _overlap(first: Any, second: Any) -> bool:
    both_arrays = isinstance(first, np.ndarray) and isinstance(second, np.ndarray)
    return first is second or (both_arrays and np.may_share_memory(first, second))


def note_write(known: Known) -> None:
    """The function changes this. If it made it too, it will be made at run time from now on."""
    site = maker(known)
    state = translation()
    if site is None or not (state.learn(("written", site)) or site in state.newly_written):
        raise Unsupported(f"changing {noun(known)} that outlives the call")
    state.newly_written.add(site)
