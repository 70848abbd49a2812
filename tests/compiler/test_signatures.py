"""No argument is ever ignored, or taken for another."""

import dis
import functools
import inspect
import pkgutil
from types import CodeType

import numpy as np
import pandas as pd
import pytest

from mhkernels.compiler import build  # noqa: F401  (It fills the registry.)
from mhkernels.compiler.frontend.registry import LIBRARY, RULES

OURS = RULES | LIBRARY
WITHOUT_EFFECT = {
    ("numpy.einsum", "optimize"),  # It only chooses the order of the sums.
    ("scipy.stats.multivariate_normal", "allow_singular"),  # Python gets every singular matrix.
    # Compiled code gives no warnings to ignore, and any other action is refused.
    *((f"warnings.{name}", "_args") for name in ("simplefilter", "filterwarnings")),
    *((f"warnings.{name}", "_kwargs") for name in ("simplefilter", "filterwarnings")),
}
OWNERS = {
    "ndarray": np.ndarray,
    "series": pd.Series,
    "DataFrame": pd.DataFrame,
    "generator": np.random.Generator,
    "ufunc": np.ufunc,
    "list": list,
    "dict": dict,
}
POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def unread_parameters(function):
    while isinstance(function, functools.partial):
        function = function.func
    code: CodeType = function.__code__
    read = set(code.co_cellvars)
    for each in dis.get_instructions(code):
        if "LOAD_FAST" in each.opname:
            read.update(each.argval if isinstance(each.argval, tuple) else [each.argval])
    return inspect.signature(function).parameters.keys() - read


def test_every_parameter_is_read():
    unread = {(name, each) for name, ours in OURS.items() for each in unread_parameters(ours)}
    assert unread == WITHOUT_EFFECT


def real_signature(name):
    """None for our own helpers, and for functions written in C that show none."""
    owner, _, method = name.partition(".")
    try:
        real = getattr(OWNERS[owner], method) if owner in OWNERS else pkgutil.resolve_name(name)
        return inspect.signature(real)
    except (AttributeError, ImportError, TypeError, ValueError):
        return None


def mismatches(ours, real, is_method=False):
    """Our parameters that stand where the real function has another, or have another default."""
    theirs = list(real.parameters.values())
    if any(each.kind is each.VAR_POSITIONAL for each in theirs):
        return []
    found = []
    for place, own in list(enumerate(ours.parameters.values()))[is_method:]:
        if own.kind in POSITIONAL:
            other = theirs[place] if place < len(theirs) else None
            nameless = other and own.POSITIONAL_ONLY in (own.kind, other.kind)
            if not other or not (other.kind in POSITIONAL if nameless else other.name == own.name):
                found.append(own.name)
                continue
        else:
            other = real.parameters.get(own.name)
        defaults = (own.default, other.default) if other else ()
        plain = defaults and all(isinstance(each, int | float | str) for each in defaults)
        if plain and own.default != other.default:
            found.append(own.name)
    return found


def test_parameters_line_up_with_the_real_ones():
    # These are given what freezing prepared, and the real ones' arguments are split between both.
    prepared = {name for name in LIBRARY if name.rpartition(".")[0] in LIBRARY}
    real = {name: found for name in OURS.keys() - prepared if (found := real_signature(name))}
    wrong = {
        name: mismatches(inspect.signature(OURS[name]), real[name], name.split(".")[0] in OWNERS)
        for name in real
    }
    assert {name: found for name, found in wrong.items() if found} == {}
    assert len(real) > 200


@pytest.mark.parametrize(
    ("ours", "wrong"),
    [(lambda a, dtype=None: a, ["dtype"]), (lambda a, *, axis=0: a, ["axis"])],
)
def test_a_misplaced_parameter_or_another_default_is_caught(ours, wrong):
    assert mismatches(inspect.signature(ours), inspect.signature(np.sort)) == wrong
    assert unread_parameters(ours) == set(wrong)
