import os
import subprocess
import sys
from pathlib import Path

import mpmath
import numpy as np
import pytest

from mhkernels.compiler.math import coefficients
from mhkernels.compiler.math.elementary import UFUNCS, exp, logaddexp, power
from mhkernels.compiler.math.expression import Scalar

from . import derive
from .loops import combinations, compiled, is_vectorised, ulp_errors

RNG = np.random.default_rng(0)
SIZE = 500
MAGNITUDES = [
    0,
    5e-324,
    1e-310,
    2.0**-1022,
    1e-200,
    1e-17,
    0.5,
    1 - 2.0**-53,
    1,
    1 + 2.0**-52,
    2,
    3,
]
MAGNITUDES += [
    709.78,
    709.79,
    745.1,
    745.2,
    1023.5,
    1024,
    1075,
    2.0**53 - 1,
    2.0**53,
    1.7e308,
    np.inf,
]
EDGES = np.array([*MAGNITUDES, *np.negative(MAGNITUDES), np.nan])


def uniform(*ranges):
    return np.concatenate([RNG.uniform(low, high, SIZE) for low, high in ranges])


TINY = np.exp(uniform((-744, 0))) * RNG.choice([-1, 1], SIZE)
POSITIVE = np.r_[uniform((0.5, 2), (0.999, 1.001)), np.exp(uniform((-744, 709)))]
ANGLES = np.r_[
    TINY,
    uniform((-7, 7), (-1e8, 1e8)),
    POSITIVE,
    np.pi / 2 * np.r_[1:200, RNG.integers(3e7, size=SIZE)],
]
EXACT = {
    "sin": (mpmath.sin, ANGLES),
    "cos": (mpmath.cos, ANGLES),
    "exp": (mpmath.exp, np.r_[TINY, uniform((-2, 2), (-745, 709.7), (-745, -705))]),
    "exp2": (lambda x: 2**x, np.r_[TINY, uniform((-2, 2), (-1074, 1023.9))]),
    "expm1": (mpmath.expm1, np.r_[TINY, uniform((-2, 2), (0.3, 0.5), (-45, 45), (700, 709.7))]),
    "log": (mpmath.log, POSITIVE),
    "log2": (lambda x: mpmath.log(x, 2), POSITIVE),
    "log10": (mpmath.log10, POSITIVE),
    "log1p": (mpmath.log1p, np.r_[TINY, POSITIVE, uniform((-1, 0), (0.4, 0.5))]),
    "tanh": (mpmath.tanh, np.r_[TINY, uniform((-1, 1), (-20, 20))]),
}


@pytest.mark.parametrize("name", EXACT)
def test_within_two_ulp(name):
    exact, x = EXACT[name]
    assert ulp_errors(compiled(UFUNCS[name], x), exact, x).max() < 2


def test_logaddexp_within_two_ulp_where_its_terms_do_not_cancel():
    x = uniform((-2, 2), (-40, 40), (-745, 800))
    errors = ulp_errors(compiled(logaddexp, 0, x), lambda x: mpmath.log1p(mpmath.exp(x)), x)
    assert errors.max() < 2


def test_power_within_two_ulp():
    y = RNG.uniform(-744, 709, len(POSITIVE)) / np.log(POSITIVE)
    assert ulp_errors(compiled(power, POSITIVE, y), mpmath.power, POSITIVE, y).max() < 2


def test_answers_that_are_floats_are_exact():
    k = np.arange(23)
    tens = [float(10 ** int(each)) for each in k]
    assert np.array_equal(compiled(UFUNCS["log10"], tens), k)
    assert np.array_equal(compiled(power, 10, k), tens)
    assert np.array_equal(compiled(power, -3, k), (-3) ** k)
    k = np.arange(-1074, 1024)
    assert np.array_equal(compiled(UFUNCS["exp2"], k), np.ldexp(1.0, k))
    assert np.array_equal(compiled(UFUNCS["log2"], np.ldexp(1.0, k)), k)


@pytest.mark.parametrize("name", UFUNCS)
def test_edges_are_numpys(name):
    ufunc = getattr(np, name)
    arguments = combinations(*[EDGES] * ufunc.nin)
    with np.errstate(all="ignore"):
        expected = ufunc(*arguments)
    actual = compiled(UFUNCS[name], *arguments)
    # The error of logaddexp is relative to its terms, which cancel when the larger is near -0.5.
    cancels = (name == "logaddexp") & (arguments.max(axis=0) == -0.5)
    np.testing.assert_allclose(actual[cancels], expected[cancels], rtol=0, atol=2 * np.spacing(0.5))
    np.testing.assert_allclose(actual[~cancels], expected[~cancels], rtol=1e-15, atol=5e-324)
    number = ~np.isnan(expected)
    assert np.array_equal(np.signbit(actual[number]), np.signbit(expected[number]))


@pytest.mark.parametrize("name", UFUNCS)
def test_loops_vectorise(name):
    assert is_vectorised(UFUNCS[name])


def test_an_overflow_is_not_fused_away():
    assert np.isnan(compiled(Scalar(lambda x, y: exp(x) - y, "difference"), 710.0, np.inf))


@pytest.mark.parametrize("name", derive.FITS)
def test_coefficients_are_those_derived(name):
    np.testing.assert_allclose(getattr(coefficients, name), derive.fit(name), rtol=1e-15)


def test_accuracy_and_edges_on_a_cpu_without_fused_multiply_add():
    selection = "two_ulp or exact or edges_are_numpys or vectorise"
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", selection],
        env={**os.environ, "NUMBA_CPU_NAME": "generic"},
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
