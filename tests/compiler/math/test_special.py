import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import mpmath
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from mhkernels.compiler.math.borrowed import ARITIES, BORROWED
from mhkernels.compiler.math.elementary import sin
from mhkernels.compiler.math.special import SPECIAL, VECTORISED

from .loops import combinations, compiled, is_vectorised, ulp_errors

RNG = np.random.default_rng(0)
MAGNITUDES = [0, 1e-300, 1e-20, 0.3, 0.5, 0.75, 1, 2, 2.5, 4, 7, 26, 37, 150.5, 1e5, 1e15 + 0.5]
EDGES = [*MAGNITUDES, *np.negative(MAGNITUDES), 1e308, -1e308, np.inf, -np.inf, np.nan]
OWN = [function.__name__ for function in VECTORISED]


def assert_is_scipys(name, *arguments, atol=0.0):
    expected = getattr(special, name)(*arguments)
    actual = compiled(SPECIAL[name], *arguments)
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=atol)


@pytest.mark.parametrize("name", [name for name in OWN if name != "betaln"])
def test_edges_are_scipys(name):
    assert_is_scipys(name, *combinations(*[EDGES] * getattr(special, name).nin))


def test_betaln_at_poles_and_negative_arguments():
    values = [-7, -2.5, -2, -1, -0.5, -0.3, 0, 1e-20, 0.5, 1, 2, 2.5, 7, 150.5]
    assert_is_scipys("betaln", *combinations(values, values), atol=1e-12)
    assert np.isnan(compiled(SPECIAL["betaln"], [np.nan, 1], [1, np.nan])).all()


def test_betaln_keeps_its_digits_when_one_argument_is_huge():
    a, b = combinations([0.01, 0.5, 3, 200], [101, 1e4, 1e6, 1e12])
    errors = ulp_errors(
        compiled(SPECIAL["betaln"], a, b), lambda *x: mpmath.log(mpmath.beta(*x)), a, b
    )
    assert errors.max() < 16


@pytest.mark.parametrize("name", OWN)
@settings(derandomize=True, deadline=None, max_examples=60)
@given(x=st.floats(-60, 60, allow_subnormal=False), y=st.floats(1e-3, 1e3))
def test_agrees_with_scipy(name, x, y):
    arguments = (abs(x), y) if name == "betaln" else (x, y)[: getattr(special, name).nin]
    # SciPy's log gammas have a small absolute error, not a relative one.
    assert_is_scipys(
        name, *arguments, atol=1e-11 if name in ("betaln", "gammaln", "loggamma") else 1e-305
    )


@pytest.mark.parametrize(
    ("name", "exact", "low", "high", "ulp"),
    [
        ("gammaln", mpmath.loggamma, 0, 6, 5),
        ("gammaln", mpmath.loggamma, 6, 1e4, 3),
        ("erf", mpmath.erf, -5, 5, 4),
        ("erfcx", lambda x: mpmath.exp(x * x) * mpmath.erfc(x), 0, 30, 10),
        ("log_ndtr", lambda x: mpmath.log(mpmath.ncdf(x)), -40, 2, 12),
        ("logit", lambda p: mpmath.log(p / (1 - p)), 0, 1, 3),
    ],
)
def test_close_to_exact(name, exact, low, high, ulp):
    x = np.linspace(low, high, 702)[1:-1]
    assert ulp_errors(compiled(SPECIAL[name], x), exact, x).max() < ulp


@pytest.mark.parametrize("name", OWN)
def test_loops_vectorise(name):
    assert is_vectorised(SPECIAL[name], getattr(special, name).nin)


def test_a_loop_with_several_fallbacks_vectorises_through_a_helper():
    gammaln, betaln = SPECIAL["gammaln"], SPECIAL["betaln"]
    helper = numba.njit(forceinline=True)(lambda x: gammaln(x) + sin(x) + betaln(x, 2))
    x = np.r_[np.linspace(-3.3, 9, 60), 1e9]
    expected = special.gammaln(x) + np.sin(x) + special.betaln(x, 2)
    np.testing.assert_allclose(compiled(helper, x), expected, rtol=1e-12)
    assert is_vectorised(helper, 1)


def test_each_borrowed_function_is_the_one_of_its_name():
    arities = {name: ARITIES[name] for name in BORROWED}
    calls = ", ".join(f"{name}({', '.join('abcd'[:arity])})" for name, arity in arities.items())
    every = numba.njit(eval(f"lambda a, b, c, d: [{calls}]", dict(BORROWED)))
    for point in [(0.3, 0.6, 0.8, 0.1), (2.5, 1.5, 0.4, -0.5), (-1.0, np.nan, 2.0, 0.0)]:
        expected = [getattr(special, name)(*point[:arity]) for name, arity in arities.items()]
        np.testing.assert_allclose(every(*point), expected, rtol=1e-13)


def test_factorial_and_digamma():
    for name in ("factorial", "digamma"):
        assert_is_scipys(name, np.array([-1, -0.5, 0, 1, 2.5, 20, 171, np.nan]))


def test_python_gets_scipys_answer():
    assert SPECIAL["gammaln"](0.3) == special.gammaln(0.3)


def test_work_on_a_fixed_argument_leaves_the_loop():
    gammaln, i0e = SPECIAL["gammaln"], SPECIAL["i0e"]

    @numba.njit
    def shift(x, fixed):
        for i in range(len(x)):
            x[i] += gammaln(fixed) * i0e(fixed)

    shift(np.zeros(3), 2.5)
    code = shift.inspect_llvm(shift.signatures[0])
    assert re.search(r"fadd [a-z ]*<\d+ x double>", code)
    assert not re.search(r"fdiv [a-z ]*<\d+ x double>", code)


def test_cached_code_runs_in_another_process_and_scipy_loads_only_when_needed(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        textwrap.dedent("""
        import pathlib, sys
        import numba
        import mhkernels.compiler.math.distributions
        from mhkernels.compiler.math.special import SPECIAL, link_symbols

        link_symbols(b"code that does not call it")
        assert "scipy.special" not in sys.modules
        for file in pathlib.Path("cache").rglob("*.nbc"):
            link_symbols(file.read_bytes())
        i0, gammaln, betaln = SPECIAL["i0"], SPECIAL["gammaln"], SPECIAL["betaln"]

        @numba.njit(cache=True)
        def function(x):
            return i0(x) + gammaln(-x) + betaln(-x, 1)

        print(function(1.5), len(function.stats.cache_hits))
        """)
    )
    environment = {
        **os.environ,
        "PYTHONPATH": str(Path(__file__).parents[3]),
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
    }
    expected = special.i0(1.5) + special.gammaln(-1.5) + special.betaln(-1.5, 1)
    for hits in (0, 1):
        output = subprocess.check_output([sys.executable, script], cwd=tmp_path, env=environment)
        assert list(map(float, output.split())) == pytest.approx([expected, hits])
