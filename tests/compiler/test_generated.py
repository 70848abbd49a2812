"""Random programs with branches, loops, views and writes, against Python.

The compiler may refuse a few programs. The others must give Python's answer at every ordinary point
where there is one. At a point on an edge they may instead hand it back, though seldom.
"""

import collections
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from scipy import special, stats

from mhkernels.exceptions import CompileError

from . import harness
from .harness import compare, vector_call

rng = np.random.default_rng(2)
DATA = {"Y": rng.standard_normal(9), "X": rng.standard_normal((9, 3)), "G": rng.integers(-9, 9, 9)}
POINTS = rng.uniform(-1.5, 1.5, (8, 3))
# s: a number, i: an integer, c: a condition, v: a vector of 9, A: a variable that holds one.
# Comparisons are offset, so that no branch hangs on the last bit of two equal expressions.
GRAMMAR = {
    "s": (
        ["s", "t", "x[0]", "x[1]", "0.7", "2", "Y[3]", "sum(items)"],
        [
            *("({s} + {s})", "({s} - {s})", "({s} * {s})", "abs({s})"),
            "({s} / (1 + math.tanh({s}) ** 2))",  # a power that overflows is an edge
            *("math.tanh({s})", "math.log(2 + {s})", "np.sin({s})", "max({s}, {s})", "float({i})"),
            *("({s} if {c} else {s})", "{v}[{i}]", "{v}.mean()", "np.max({v})", "({v} @ {v} / 9)"),
            *("{v}[{i} :].sum()", "{v}[{v} > 0.123].sum()", "sum(e * {s} for e in {v}[:5])"),
            *("special.logsumexp({v})", "stats.norm.logpdf({s}, {s}, 3)", "helper({v}, {s})"),
        ],
    ),
    "i": (
        ["n", "1", "-2", "4", "G[2]", "len(items)"],
        ["({i} + {i})", "({i} // 2)", "({i} % 5)", "int(3 * math.sin({s}) + 0.123)", "-{i}"],
    ),
    "c": (
        ["x[0] > 0", "x[1] < 0.3", "x[2] > -0.5", "n % 2"],
        ["{s} > {s} + 0.123", "({c} and {c})", "({c} or {c})", "(not {c})", "np.any({v} > 1.23)"],
    ),
    "v": (
        ["a", "b", "c", "a", "b", "Y", "(X @ x)"],
        [
            *("({v} + {v})", "({v} * {s})", "({s} - {v})", "np.tanh({v} * {v})", "{v}[::-1]"),
            *("{v}[G]", "{v}.copy()", "np.where({v} > 0.123, {v}, {s})", "(np.cumsum({v}) / 3)"),
            *("({v} if {c} else {v})", "np.full(9, 1.0 * {s})", "np.logaddexp(0, {v})"),
            *("np.append({v}[1:], {s})", "{v}.reshape(3, 3).T.ravel()", "np.asarray({v})"),
        ],
    ),
}
SIMPLE = [
    *("s = {s}", "t += {s}", "s, t = t, {s}", "n = {i}", "{A} = {v}", "{A} = {A}", "a, b = b, a"),
    *("{A} += {v}", "{A} *= 0.5", "{A}[{i}] = {s}", "{A}[2:] = {v}[:-2]", "{A}[G] -= {v}"),
    *(
        "{A}[{A} > 0.456] = {s}",
        "items.append({s})",
        "items[-1] = {s}",
        "nudge({A})",
        "t -= math.log(3 + {s})",
    ),
]
COMPOUND = [
    "if {c}:",
    "if {c}:",
    "for n in range(3):",
    "for n in range({i} % 12):",
    "for s in {v}:",
    "for s in np.tile({v}, 3):",
]
PRELUDE = """
def helper(values, scale):
    if values[0] > 0.321:
        return scale
    return np.tanh(values * scale).sum()

def nudge(values):
    values[1] += 0.25

def function(x):
    s, t, n, items = x[2], 0, 3, [0.5]
    a, b, c = Y * x[0], np.zeros(9), x[1] + Y
"""


# Sums and products of these are exact, so ties, knots and bounds are met exactly and in any order.
EXACT_DATA = {
    "Y": np.array([0.0, 1, -1, 0.5, 2, 1, -0.0, 3, -2.5]),
    "K": np.array([-2.0, -1, 0, 0.5, 1, 1.5, 2, 3, 4]),
    "U": np.array([0, 1, 200, 255, 3, 128, 7, 1, 90], np.uint8),
    "J": np.array([0, -1, 5, 60_000, 2, -3, 7, 1, 2], np.int32),
    "F": np.arange(-2, 2.5, 0.5, np.float32),
    "G": DATA["G"],
}
EXACT_POINTS = [[0.25, 1.25, -0.75], [-1.25, 0.75, 1.75], [2.25, -0.25, 0.25]]
EDGES = [
    *([0.0, 0.0, 0.0], [-0.0, 1, -1], [1, 1, 1], [2, -1, 0.5], [-2, 0.5, 4], [3, 2, -0.0]),
    *([np.inf, 1, 0], [0.5, -np.inf, 2], [1, 2, np.nan], [np.nan, 0, 1]),
]
# As above, and w: integers or booleans, P: a Series, W: a view or a copy of a variable.
EXACT_GRAMMAR = {
    "s": (
        ["s", "t", "x[0]", "x[1]", "0.5", "2", "0", "Y[3]", "sum(items)"],
        [
            *("({s} + {s})", "({s} - {s})", "max({s}, {s})"),
            *("min({s}, 1)", "({s} if {c} else {s})"),
            *("{v}[{i}]", "{v}.max()", "np.sum({v}, where={v} > 0)"),
            *("np.nansum({v})", "float({i})"),
            *("{P}.sum()", "{P}.min()", "np.median({v})", "np.floor({s})", "np.sign({s})"),
            *("{v}.reshape(3, 3).sum(axis=0, keepdims=True)[0, 1]", "np.sum({w}, dtype=float)"),
        ],
    ),
    "i": (
        ["n", "1", "-2", "G[2]", "len(items)"],
        [
            *("({i} % 5)", "np.argmax({v})", "np.count_nonzero({w})", "int({w}[{i}])"),
            *("int(sum({w}))", "int(np.sum({w}, dtype=np.int8))"),
            "np.searchsorted(K, {s}, 'right')",
        ],
    ),
    "c": (
        ["x[0] > 0", "x[1] <= 1", "x[2] == 0", "n % 2"],
        ["{s} > {s}", "{s} == {s}", "{P}.any()", "np.all({w})", "np.sum({w}, dtype=bool)"],
    ),
    "w": (
        ["(a > 0)", "(b == c)", "(U * (a > 0))", "(J * (c < 1))", "(U + (b > 0))"],
        [
            *("({w} + {w})", "({w} * {w})", "({w} * 3)", "({w} // 2)", "~{w}", "{w}[::-1]"),
            *("({v} >= {v})", "{w}.astype(np.uint8)", "np.where({v} > 0, {w}, {w})"),
            *("np.maximum({w}, {w})", "np.diff({w}, append={w}[:1])", "({w} if {c} else {w})"),
        ],
    ),
    "P": (
        ["p", "p", "(COLUMN * x[1])"],
        [
            *("({P} + {v})", "({P} - {P})", "{P}.clip({s}, {s})", "{P}.clip(upper={s})"),
            *("np.clip({P}, {s}, 1)", "{P}.abs()", "{P}.copy()", "np.maximum({P}, {s})"),
        ],
    ),
    "v": (
        ["a", "b", "c", "a", "b", "Y"],
        [
            *("({v} + {v})", "({s} - {v})", "({v} / 2)", "{v}[::-1]", "{v}[G]", "np.abs({v})"),
            *("({w} * 0.5)", "{w}.astype(float)", "np.array({P})", "np.clip({v}, {s}, {s})"),
            *("np.interp({v}, K, Y, right={s})", "np.full(9, {s}, dtype=float)", "np.sort({v})"),
            *("np.where({w}, {v}, {s})", "np.nan_to_num({v}, posinf=4, neginf=-4)", "({v} % 2)"),
            *("(F * ({v} > 0)).astype(float)", "np.round({v})", "np.gradient({w} * 1)"),
            *("np.roll({v}, {i})", "{W}", "{W}"),
        ],
    ),
    "W": (
        ["a", "b", "c"],
        [
            *("{W}[::-1]", "{W}.ravel()", "{W}.flatten()", "np.ascontiguousarray({W})", "{W}[:]"),
            *("{W}.flat[:]", "{W}.astype(float, copy=False)", "np.array({W}, copy=None)", "(+{W})"),
            *("{W}[:, None].squeeze()", "np.atleast_2d({W})[0]", "np.einsum('i->i', {W})"),
            *("{W}.real", "np.flip({W})", "{W}.reshape(9, 1).T[0]", "np.diff({W}, 0)"),
        ],
    ),
}
EXACT_SIMPLE = [
    *("s = {s}", "t += {s}", "n = {i}", "{A} = {v} + 0", "{A} = {W}", "{W}[{i}] = {s}"),
    *("{A} += {v}", "{W}[2:] = {v}[:-2]", "{W}[{v} > 0] = {s}", "nudge({W})", "items.append({s})"),
    *("p += {v}", "p = {P}", "part = p[2:]; part += {s}", "np.add({v}, {s}, out={W})"),
    *("u = {w} * 1; u[{i}] = 2.5; t += u[::2].sum(dtype=float)", "{W}.flat[{i}] = {s}"),
    "u = np.full(2, {s}); u[0] = 0.5; t += u.sum()",
]


class Language(NamedTuple):
    grammar: dict
    statements: list
    headers: list
    first: str
    results: list
    data: dict
    points: list
    edges: list


SMOOTH = Language(
    GRAMMAR,
    SIMPLE,
    COMPOUND,
    "pass",
    ["a @ Y + b @ X[:, 0] + c @ X[:, 1]", "a @ Y + b @ X[:, 0]", "a @ Y"],
    DATA,
    POINTS,
    [],
)
EXACT = Language(
    EXACT_GRAMMAR,
    EXACT_SIMPLE,
    ["if {c}:", "for n in range(3):", "for s in {v}:"],
    "p = COLUMN + x[0]",
    [f"{terms} + (p * K).sum()" for terms in ("(a + 3 * b + 9 * c) @ (K + 5)", "a @ (K + 5)")],
    EXACT_DATA,
    EXACT_POINTS,
    EDGES,
)


def expand(language, choose, template, depth):
    pieces = template.replace("}", "{").split("{")
    for place in range(1, len(pieces), 2):
        if pieces[place] == "A":
            pieces[place] = choose("abc")
        else:
            leaves, branches = language.grammar[pieces[place]]
            options = choose([leaves, branches]) if depth else leaves
            pieces[place] = expand(language, choose, choose(options), depth - 1)
    return "".join(pieces)


def block(language, choose, depth, in_loop=False):
    lines = []
    for _ in range(choose([1, 2, 3]) + 2 * (depth == 2)):
        if depth and choose([False, False, True]):
            head = expand(language, choose, choose(language.headers), 1)
            body = block(language, choose, depth - 1, in_loop or head.startswith("for"))
            if head.startswith("if"):
                body += choose([[], [], ["return t"], *([["break"], ["continue"]] * in_loop)])
            lines += [head, *(f"    {line}" for line in body)]
        else:
            lines.append(expand(language, choose, choose(language.statements), 2))
    return lines


def program(language, choose):
    result = f"return np.arcsinh(s + t + n + sum(items) + {choose(language.results)})"
    lines = [language.first, *block(language, choose, 2), result]
    return PRELUDE + "".join(f"    {line}\n" for line in lines)


def check(language, source):
    """Fails on another answer than Python's. Returns counts of what happened otherwise."""
    scope = {"math": math, "np": np, "special": special, "stats": stats}
    scope |= {name: array.copy() for name, array in language.data.items()}
    for name in language.data:
        scope[name].flags.writeable = False
    scope["COLUMN"] = pd.Series(np.where(scope["Y"] == 2, np.nan, scope["Y"]))
    exec(source, scope)
    call = vector_call(scope["function"], 3)
    try:
        declined = compare(call, language.points, rtol=1e-7, atol=1e-7)
    except CompileError:
        return {"programs": 1, "refused": 1}
    return {
        "programs": 1,
        "points": len(language.points),
        "declined": len(declined),
        "edges": len(language.edges),
        "declined edges": len(compare(call, language.edges, rtol=1e-7, atol=1e-7)),
    }


def run(language, count):
    counts = collections.Counter()

    @settings(
        max_examples=count,
        deadline=None,
        derandomize=True,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(st.data())
    def agrees(data):
        source = program(language, lambda options: data.draw(st.sampled_from(options)))
        note(source)
        counts.update(check(language, source))

    agrees()
    assert counts["refused"] < counts["programs"] / 3, f"too many refusals: {counts}"
    # Only a value that may be an integer is reason to decline a point off the edges.
    allowed = 0.1 * counts["points"] if language is EXACT else 0
    assert counts["declined"] <= allowed, f"too many points declined: {counts}"
    assert counts["declined edges"] <= 0.25 * counts["edges"], f"too many edges declined: {counts}"


@pytest.mark.parametrize(
    ("language", "count"),
    [
        pytest.param(SMOOTH, 80, id="smooth"),
        pytest.param(EXACT, 60, id="exact"),
        pytest.param(SMOOTH, 2000, id="smooth at length", marks=pytest.mark.slow),
        pytest.param(EXACT, 1500, id="exact at length", marks=pytest.mark.slow),
    ],
)
def test_compiled_equals_python(language, count):
    run(language, count)


@pytest.mark.parametrize("language", [SMOOTH, EXACT], ids=["smooth", "exact"])
def test_code_that_declines_every_point_is_caught(language, monkeypatch):
    monkeypatch.setattr(harness, "evaluate", lambda *_: (0, [None]))
    with pytest.raises(AssertionError, match="too many points declined"):
        run(language, 4)


def test_a_compiler_that_refuses_everything_is_caught(monkeypatch):
    def refuse(*_):
        raise CompileError("no")

    monkeypatch.setattr(harness, "compile_density", refuse)
    with pytest.raises(AssertionError, match="too many refusals"):
        run(SMOOTH, 4)
