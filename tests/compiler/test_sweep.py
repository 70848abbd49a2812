"""Every call in `calls.txt`, in several dtypes and at values on edges, against Python.

In the dtype under test, `a` and `b` are vectors of 6, `m` is `a` as 2 x 3, `q` is 3 x 3, `s` and
`t` are numbers, and `S` and `U` are Series. `c` is a symmetric matrix, `f` and `g` are Python's
floats, and `k` is its integer. Other capitals are data. The result's dtype is compared too, and so
is whether a later write to `a` shows in it.
"""

import ast
import collections
import copy
import functools
import itertools
import math
import operator
import re
import warnings
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, interpolate, linalg, signal, sparse, special, stats
from scipy.spatial import distance

import mhkernels.compiler.build  # noqa: F401  (It fills the registry.)
from mhkernels.calling.output import Output
from mhkernels.compiler.frontend.entry import translate
from mhkernels.compiler.frontend.registry import LIBRARY, RULES
from mhkernels.compiler.task import Task
from mhkernels.exceptions import CompileError

from .harness import VALUE, compare, only_refusals, python_row, vector_call

LINES = Path(__file__).with_name("calls.txt").read_text().splitlines()
CALLS = [call for line in LINES if line and line[0] != "#" for call in line.split("; ")]
T = np.array([-3.0, 0.0, 0.7, 1.0, 2.0, 3.0])
HEIGHTS = np.array([0.3, 1.9, 0.1, 0.7, 0.1 * 7, 0.0])
MODULES = (np, math, operator, functools, itertools, copy, numba, stats, special, linalg)
SCOPE = {
    **{m.__name__.rpartition(".")[2]: m for m in (*MODULES, integrate, signal, distance)},
    "np": np,
    "T": T,
    "N": np.arange(1, 7),
    "MIXED": [0, 2.5, 1],
    "CUBIC": np.poly1d([1.0, 0, -2, 3]),
    "LINE": interpolate.interp1d(T, HEIGHTS),
    "FAR_LINE": interpolate.interp1d(T, HEIGHTS, fill_value="extrapolate"),
    "SPLINE": interpolate.CubicSpline(T, HEIGHTS),
    "SPARSE": sparse.csr_array(np.tri(3, 6) * T),
    "INTEGER_SPARSE": sparse.csr_array(np.tri(3, 6, dtype=np.uint8)),
    "KDE": stats.gaussian_kde(T),
    "FRAME": pd.DataFrame({"u": T, "v": HEIGHTS}),
    "ONES": pd.Series(np.ones(6)),
}
HELPERS = """
def put(array, key, value):
    array[key] = value
    return array

def operator_iadd(target, other):
    target += other
    return target

def operator_ipow(target, other):
    target **= other
    return target
"""
VARIABLES = {
    "a": "x[:6].astype(dtype)",
    "b": "x[6:].astype(dtype)",
    "m": "a.reshape(2, 3)",
    "q": "x[:9].astype(dtype).reshape(3, 3)",
    "c": "np.outer(x[:3], x[:3]).clip(-99, 99) + x[6] * np.eye(3)",
    "s": "x[0].astype(dtype)",
    "t": "x[6].astype(dtype)",
    "f": "float(x[1])",
    "g": "float(x[7])",
    "k": "int(min(max(x[2], -9.0), 9.0))",
    "S": "(ONES * x[:6]).astype(dtype)",
    "U": "(ONES * x[6:]).astype(dtype)",
}
ORDINARY = [
    [3, 1, 2, 0.5, 2.5, 1.5, 2, 3, 7, 1, 0.25, 4],
    [0.7, 2.3, 3, 1.1, 0.2, 2.9, 1.3, 0.4, 2.2, 3.6, 0.9, 1.7],
]
FLOATS = [0.0, -0.0, 1, -1, 2, 3, -3, 0.5, 0.7, 2.5, 10, -2.5]
VALUES = {
    "float64": FLOATS,
    "float32": FLOATS,
    "int64": [0, 1, -1, 2, 3, -3, 4, 7],
    "int32": [0, 1, -1, 2, 3, 50_000, -7],
    "int8": [0, 1, -1, 2, 3, 100, 127, -128],
    "uint8": [0, 1, 2, 3, 100, 200, 255],
    "bool": [0, 1],
}
JUNK = ["None", "'text'", "1.5", "-1", "()", "[]", "(0, 1)", "{}", "s", "k", "m", "S", "abs", "T"]


def points_for(dtype):
    rng, values = np.random.default_rng(0), VALUES[dtype]
    points = [*ORDINARY, *rng.choice(values, (16, 12)), *(np.full(12, v) for v in values[:4])]
    if dtype.startswith("float"):
        for odd, place in itertools.product([np.inf, -np.inf, np.nan], [0, 1, 4, 6]):
            points.append(np.where(np.arange(12) == place, odd, rng.choice(values, 12)))
    return np.array(points, dtype=float)


def build(expression, dtype, ending):
    """The call of a function that makes the variables that the expression uses."""
    used = {"a", *re.findall(r"\b\w\b", expression)}
    lines = [f"{name} = {value}" for name, value in VARIABLES.items() if name in used]
    body = "\n    ".join([*lines, f"result = {expression}", *ending])
    scope = SCOPE | {"dtype": np.dtype(dtype)}
    exec(f"{HELPERS}\ndef function(x):\n    {body}", scope)
    return vector_call(scope["function"], 12)


def layout(call, points):
    """That of the row at the first point where Python has an answer, or None."""
    for point in points:
        with warnings.catch_warnings(action="ignore"):
            try:
                return Output.of(call(point), "dict", terms=False)
            except Exception:
                continue
    return None


def sweep(expression, dtype):
    """Fails on another answer than Python's. Otherwise, says what became of the expression."""
    ending = ["values = np.array(result)", "report = {'values': values}"]
    # Products that wrap around tell the dtype apart; `.dtype` is no question for every point.
    ending += ["report['wrapped'] = abs(values * 101 - values * 101.0) > 1 + abs(values * 1.0)"]
    if dtype == "float64":
        ending += ["a[...] = 7", "report['later'] = np.array(result)"]
    call, points = build(expression, dtype, [*ending, "return report"]), points_for(dtype)
    output = layout(call, points)
    if output is None:
        call, output = build(expression, dtype, ["return 0.0"]), VALUE
    # NumPy computes in float32 for the smallest integers too, and we round only the result.
    tolerance = 1e-9 if dtype in ("float64", "int64", "int32") else 2e-4
    try:
        declined = compare(call, points, output, tolerance, tolerance)
    except CompileError:
        return "invalid" if output is VALUE else "refused"
    answered = sum(python_row(call, output, point) is not None for point in points)
    return "declined" if answered and len(declined) == answered else "agreed"


def sweep_all(cases):
    outcomes = collections.Counter()
    for expression, dtype in cases:
        try:
            outcomes[sweep(expression, dtype)] += 1
        except Exception as error:
            error.add_note(f"{expression} in {dtype}")
            raise
    return outcomes


@pytest.mark.parametrize("dtype", VALUES)
def test_a_sample_of_the_calls(dtype):
    outcomes = sweep_all((call, dtype) for call in CALLS[list(VALUES).index(dtype) :: 29])
    assert outcomes["agreed"] > 2 * (outcomes["refused"] + outcomes["declined"])


@pytest.mark.slow
@pytest.mark.parametrize("dtype", VALUES)
def test_all_the_calls(dtype):
    outcomes = sweep_all((call, dtype) for call in CALLS)
    assert outcomes["agreed"] > 2 * (outcomes["refused"] + outcomes["declined"])


def test_every_function_of_numbers_is_among_the_calls():
    owners = ("numpy.", "scipy.", "math.", "operator.", "itertools.", "ndarray.", "series.")
    names = {name.rpartition(".")[2] for name in RULES | LIBRARY if name.startswith(owners)}
    called = set(re.findall(r"\w+", " ".join(CALLS)))
    assert names - called == {"errstate", "function", "trapz", "vectorized"}


def spoilt(expression):
    """The outermost call with each argument in turn replaced by junk, dropped, or given twice."""
    call = ast.parse(expression, mode="eval").body
    if isinstance(call, ast.Call):
        name, given = ast.unparse(call.func), list(map(ast.unparse, call.args + call.keywords))
        for place, argument in enumerate(given):
            keyword = re.match(r"(\w+=(?!=))?", argument)[0]
            twice = [] if keyword else [[argument, argument]]
            for others in [[], *twice, *([keyword + junk] for junk in JUNK)]:
                yield f"{name}({', '.join([*given[:place], *others, *given[place + 1 :]])})"


SPOILT = sorted({each for call in CALLS for each in spoilt(call)})


def is_refused(expression):
    try:
        with only_refusals():
            translate(Task(build(expression, "float64", ["return 0.0"]), VALUE))
    except CompileError:
        return True
    except Exception as error:
        error.add_note(expression)
        raise
    return False


@pytest.mark.parametrize("stride", [13, pytest.param(1, marks=pytest.mark.slow)])
def test_junk_arguments_are_refused_and_never_trip_the_translator(stride):
    assert np.mean(list(map(is_refused, SPOILT[::stride]))) > 0.5
