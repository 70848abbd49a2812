import re
import subprocess
import sys
from pathlib import Path

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import mhkernels.compiler.build  # noqa: F401  (It fills the registry.)
from mhkernels.compiler.backend import machine
from mhkernels.compiler.backend.emitter import procedure_module
from mhkernels.compiler.backend.linking import link_symbols
from mhkernels.compiler.frontend.entry import translate
from mhkernels.compiler.math.borrowed import BORROWED
from mhkernels.compiler.math.elementary import sin
from mhkernels.compiler.math.expression import Scalar
from mhkernels.compiler.math.special import SPECIAL, VECTORISED
from mhkernels.compiler.task import Task
from tests.compiler.harness import VALUE, vector_call

from .loops import combinations, compiled, is_vectorised, ulp_errors

RNG = np.random.default_rng(0)
MAGNITUDES = [0, 1e-300, 1e-20, 0.3, 0.5, 0.75, 1, 2, 2.5, 4, 7, 26, 37, 150.5, 1e5, 1e15 + 0.5]
EDGES = [*MAGNITUDES, *np.negative(MAGNITUDES), 1e308, -1e308, np.inf, -np.inf, np.nan]
OWN = [function.name for function in VECTORISED]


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
    assert is_vectorised(SPECIAL[name])


def test_a_loop_with_several_fallbacks_vectorises_through_a_helper():
    gammaln, betaln = SPECIAL["gammaln"], SPECIAL["betaln"]
    helper = Scalar(lambda x: gammaln(x) + sin(x) + betaln(x, 2), "helper")
    x = np.r_[np.linspace(-3.3, 9, 60), 1e9]
    expected = special.gammaln(x) + np.sin(x) + special.betaln(x, 2)
    np.testing.assert_allclose(compiled(helper, x), expected, rtol=1e-12)
    assert is_vectorised(helper)


@pytest.mark.parametrize("name", BORROWED)
def test_each_borrowed_function_is_the_one_of_its_name(name):
    points = np.array([(0.3, 0.6, 0.8, 0.1), (2.5, 1.5, 0.4, -0.5), (-1.0, np.nan, 2.0, 0.0)])
    arguments = points.T[: BORROWED[name].arity]
    expected = getattr(special, name)(*arguments)
    np.testing.assert_allclose(compiled(BORROWED[name], *arguments), expected, rtol=1e-13)


def test_factorial_and_digamma():
    for name in ("factorial", "digamma"):
        assert_is_scipys(name, np.array([-1, -0.5, 0, 1, 2.5, 20, 171, np.nan]))


def test_work_on_a_fixed_argument_leaves_the_loop():
    def shifted(x, y):
        total = 0.0
        for value in y:
            total += value + special.gammaln(x[0]) * special.i0e(x[0])
        return total

    procedure = translate(Task(vector_call(shifted, 1, np.ones(100)), VALUE)).builder.procedure
    with machine.optimised(procedure_module(procedure, False)) as (module, _):
        loops = [b for b in map(str, module.get_function("point").blocks) if _repeats_itself(b)]
    assert loops and not any("fdiv" in block or "call" in block for block in loops)


def _repeats_itself(block):
    label = re.match(r"\s*([\w.]+):", block)
    return label and re.search(rf"label %{re.escape(label[1])}\b(?!\.)", block)


def test_scipy_loads_only_for_code_that_calls_it():
    script = """if True:
        import sys
        from mhkernels.compiler.backend.linking import link_symbols

        link_symbols(b"code that does not call it")
        assert "scipy.special" not in sys.modules
        link_symbols(b"\\0mhkernels_scipy_i0\\0")
        assert "scipy.special" in sys.modules
        """
    subprocess.check_call([sys.executable, "-c", script], cwd=Path(__file__).parents[3])


def test_a_function_that_scipy_lacks_is_refused_before_it_can_crash():
    with pytest.raises(NotImplementedError, match="no_such"):
        link_symbols(b"\0mhkernels_scipy_no_such\0")
