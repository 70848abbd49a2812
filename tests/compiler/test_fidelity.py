"""Places where compiled code could quietly differ from Python."""

import importlib
import re
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, stats

from mhkernels.compiler import compile_density
from mhkernels.exceptions import CompileError

from .harness import VALUE, agrees, compare, evaluate, only_refusals, python_row, vector_call

rng = np.random.default_rng(8)
Y = np.linspace(0.1, 3.7, 12)
SCOPE = {
    "np": np,
    "stats": stats,
    "Y": Y,
    "U": np.arange(0, 240, 20, dtype=np.uint8),
    "COLUMN": pd.Series(np.where(Y > 3, np.nan, Y)),
    "LINE": interpolate.interp1d([0.0, 0.3, 1.0], [0.9, 0.7, 0.0]),
}
POINTS = [[1.5, 0.5], [0.5, 1.5], [-0.5, 2.0], [1.0, 1.0]]


def call_of(body):
    """`v` is a vector, `m` a matrix and `s` a Series that depend on the point `x`."""
    scope = dict(SCOPE)
    start = "v = Y * x[0]; m = np.zeros((4, 3)) + Y[:3] * x[0]; s = COLUMN * x[0]"
    exec(f"def function(x):\n    {start}\n    {body}", scope)
    return vector_call(scope["function"], 2)


@pytest.mark.parametrize(
    "body",
    [
        "r = x[0]; return np.sqrt(r * r - np.minimum(Y + 9, r) ** 2).sum()",
        "return x[0] * x[1] - x[1] * max(x[0], -1.0)",
        "return np.sum(Y * x[0] - x[0] * np.minimum(Y, x[1] + 9) != 0)",
        "return np.sum(np.maximum(x[0], -Y) * x[1] - x[0] * x[1])",
    ],
)
def test_products_that_cancel_in_python_cancel_exactly(body):
    call = call_of(body)
    done, rows = evaluate(compile_density(call, VALUE), rng.uniform(0.1, 3, (200, 2)))
    assert done == 200
    assert not rows.any()


@pytest.mark.parametrize("exponent", [-8, -3, -2, -1, 2, 3, 5, 8])
def test_small_powers_are_rounded_once(exponent):
    call = call_of(f"return x[0] ** {exponent}")
    bases = [10.0, 0.1, 49.0, -3.0, *rng.lognormal(0, 9, 200)]
    _, rows = evaluate(compile_density(call, VALUE), [[base, 0] for base in bases])
    assert rows[:, 0].tolist() == [float(Fraction(base) ** exponent) for base in bases]
    extremes = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-160, -1e160, 1e-320]
    assert compare(call, [[base, 0] for base in extremes], rtol=1e-3, atol=0) == []


@pytest.mark.parametrize(
    "body",
    [
        "return s.clip(x[0], x[1]).sum() + np.clip(s, x[0], x[1]).sum()",
        "return s.clip(np.log(x[0]), 1).sum() + s.clip(upper=np.log(x[0])).sum()",
        "return (s * 0).any() + 2 * np.any(s * 0) + 4 * (s * np.nan).all()",
        "part = s[:3]; part += 1; return s.sum() + 2 * part.sum()",
        "part, values = s[:3], s.values; s += 1; return part.sum() + values[0]",
        "c = v.flat[:3]; c[0] = 9; v.flat[1] = 7; return v.sum() + 2 * c.sum()",
        "c = v[2:].ravel(); c[0] = 9; return v.sum()",
        "c = np.ascontiguousarray(m[1]); c[0] = 9; m[2].ravel()[1] = 5; return m.sum()",
        "total = m[:, 0].ravel().sum(); m[0] = 9; return total + m.sum()",
        "c = (m * 2)[:, 0].ravel(); c[c > 0.2] = 0; return c.sum()",
        "return np.median(m > 0.4, axis=0) @ Y[:3]",
        "return np.gradient((U * (v > 1))[::-1]) @ Y",
        "return sum(U * (v > 1))",
        "return np.arange(x[1] * 3, dtype=int).sum() + np.arange(x[0], 9, 1.5, dtype=int).sum()",
        "return np.sum(m > 0, dtype=bool) * 1.0 + np.sum(U * (v > 1), dtype=np.uint8)",
        "return np.full(3, max(x[0], 0)).sum()",
        "return np.log(LINE(min(abs(x[0]), 1.0)))",
        "return (U * (v > 1) * int(x[0] * 2)).sum(dtype=float)",
    ],
)
def test_gives_pythons_answer(body):
    assert compare(call_of(body), POINTS) == []


@pytest.mark.parametrize(
    "body",
    [
        "c = np.full(3, max(x[0], 0)); c[0] = 0.5; return c.sum()",
        "c = np.array([max(x[0], 0), 1]) * 3; c[1] = 0.5; return c.sum()",
        "c = np.zeros_like(np.arange(3) * max(x[0], 0)); c[0] = 0.5; return c.sum()",
        "c = v if x[0] > 0 else np.arange(12); c[0] = 0.5; return c.sum()",
        "k = U[11] if x[0] < 0 else 1; return k * 2 + x[1] * x[0]",
    ],
)
def test_python_decides_where_a_number_may_be_an_integer(body):
    assert compare(call_of(body), [[1.5, 0], [-1.5, 0]]) == [[-1.5, 0]]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("c = m[:, 0].ravel(); c[c > 0.1] = 0; return m.sum()", "a view or a copy"),
        ("c = np.ascontiguousarray(v[::2]); c[0] = 0; return v.sum()", "a view or a copy"),
        ("c = v[::-1].ravel(); v[0] = 9; return c.sum()", "a view or a copy"),
        ("c = v[::2].ravel()\n    for y in Y: v[0] += c[0]\n    return v[0]", "a view or a copy"),
        ("np.diagonal(m)[0] = 1; return m.sum()", "read-only"),
        ("np.broadcast_to(v, (2, 12))[0] = 1; return v.sum()", "read-only"),
        ("return (U * (v > 1) * -1)[0]", "fails at every point"),
        ("return np.max(m, 0, v[:3])[0]", "with these arguments"),
    ],
)
def test_refuses_what_it_cannot_be_sure_of(body, reason):
    with pytest.raises(CompileError, match=reason), only_refusals():
        compile_density(call_of(body), VALUE)


def test_code_is_not_reused_for_data_whose_ravel_is_a_view():
    def density(x, table):
        column = table[:, 0].ravel()
        column[0] = x[0]
        return column.sum()

    agrees(density, [[1.0]], np.ones((9, 9)))
    with pytest.raises(CompileError, match="outlives the call"):
        compile_density(vector_call(density, 1, np.ones((9, 9), order="F")), VALUE)


@pytest.mark.parametrize(
    "test",
    [
        "stats.multivariate_normal([0, 0], [[1, x[0]], [x[0], 1]])",
        "stats.multivariate_t([0, 0], [[1, x[0]], [x[0], 1]], df=3)",
        "stats.dirichlet([1, 1 - x[0]])",
        "stats.wishart(3, [[1, x[0]], [x[0], 1]])",
        "stats.wishart(2 - x[0], np.eye(2))",
        "stats.invwishart(3, [[1, x[0]], [x[0], 1]])",
        "stats.invwishart(2 - x[0], np.eye(2))",
        "int(np.sqrt(1 - x[0]))",
        "np.arange(12) ** int(1 - 2 * x[0])",
        "U * int(x[0] * 200)",
        "np.array([int(x[0] * 200)], np.uint8)",
    ],
)
def test_a_call_that_is_made_only_for_its_exception(test):
    call = call_of(f"try: {test}\n    except Exception: return -np.inf\n    return x[1]")
    assert python_row(call, VALUE, [1.5, 2]) == -np.inf
    assert compare(call, [[0.5, 2], [1.5, 2]]) == [[1.5, 2]]


def test_a_multinomial_that_is_never_used_is_checked():
    compiled = compile_density(call_of("stats.multinomial(3, x); return x[0]"), VALUE)
    assert evaluate(compiled, [[0.25, 0.75], [1.5, 0.75]])[0] == 1


@pytest.mark.parametrize(
    "array",
    [
        "np.arange(n)",
        "np.arange(0.5, n)",
        "np.ones(n)",
        "np.ones((n, 0))",
        "np.broadcast_to(x[0], n)",
        "np.broadcast_to(v, (n, 12))",
        "np.tile(v, n)",
        "np.linspace(0, 1, n + 1)",
        "np.eye(int(n**0.5))",
        "np.arange(int(n**0.5)) * np.arange(int(n**0.5))[:, None]",
        "np.convolve(np.ones(n), v)",
    ],
)
def test_an_absurd_length_goes_back_to_python(array):
    call = call_of(f"n = int(x[1]); return np.sum(np.sin({array}))")
    assert compare(call, [[1, 9]]) == []
    assert evaluate(compile_density(call, VALUE), [1, 1e15])[0] == 0


PACKAGE = """
import time

class Table:
    def total(self, scale):
        return _inner(scale)

    @property
    def age(self):
        return time.time()

    def __getitem__(self, key):
        return _inner(key)

def _inner(value):
    print(value)

def apply(function, value):
    return function(value)

def square(value):
    return value**2

def third(values):
    return values[2]
"""
MODEL = """
def callback(value):
    return str(value)

def density(x):
    return %s
"""


@pytest.fixture
def tables(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    (folder / "tables_of_ours").mkdir(parents=True)
    (folder / "tables_of_ours" / "__init__.py").write_text(PACKAGE)
    monkeypatch.syspath_prepend(folder)
    yield importlib.import_module("tables_of_ours")
    del sys.modules["tables_of_ours"]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("table.total(x[0])", "model.py, line 6: calling tables_of_ours.Table.total cannot"),
        ("table.age", "model.py, line 6: calling tables_of_ours.Table.age cannot"),
        ("table['y']", "model.py, line 6: calling tables_of_ours.Table.__getitem__ cannot"),
        ("tables.apply(callback, x[0])", "model.py, line 3: calling str cannot"),
        ("tables.third(x)", "model.py, line 6: an operation that fails at every point"),
    ],
)
def test_a_refusal_inside_an_installed_package_names_the_users_line(tables, expression, message):
    scope = {"tables": tables, "table": tables.Table()}
    exec(compile(MODEL % expression, "model.py", "exec"), scope)
    with pytest.raises(CompileError, match=re.escape(message)):
        compile_density(vector_call(scope["density"], 2), VALUE)


def test_an_installed_package_still_compiles_and_may_be_the_model(tables):
    agrees(lambda x: tables.square(x[0]), [[3.0]])
    with pytest.raises(CompileError, match=r"__init__\.py, line 16: calling print"):
        compile_density(vector_call(tables.Table().total, 1), VALUE)


@pytest.mark.parametrize(
    "made", ["np.array(x[0])", "np.zeros(())", "np.where(x[0] > 1, 1.0, x[0])"]
)
def test_an_array_of_no_axes_is_changed_under_every_name(made):
    for keep, kept in (("b = a", "b"), ("b = [a]", "b[0]")):
        call = call_of(f"a = {made}; {keep}\n    for y in Y: a += y * x[1]\n    return {kept}")
        with pytest.raises(CompileError, match="no axes"):
            compile_density(call, VALUE)
    assert not compare(call_of(f"a = {made}; a += x[1]; return a"), POINTS)


def test_a_power_that_overflows_is_left_to_python_if_its_base_may_be_pythons():
    """Python's float would raise there, and NumPy's gives inf."""
    call = call_of("s = x[0] if x[1] > 1 else 0.5\n    return 1 / (1 + s**2)")
    assert compare(call, [[3.0, 2.0], [1e200, 2.0]]) == [[1e200, 2.0]]
