"""`mh.compile`."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import mhkernels as mh
from mhkernels import compiled

Y = np.array([[0.5, -1.0, 2.0], [0.0, 3.0, 1.0]])
START = {"mean": np.zeros((2, 3)), "sd": 1.0}


def normal_terms(y, sd, mean):
    return -0.5 * ((y - mean) / sd) ** 2 - np.log(sd)


def banana(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.fixture(scope="module")
def normal():
    return mh.compile(normal_terms, START, args=(Y,), terms=True)


def test_a_dict_with_terms(normal):
    point = {"sd": 2, "mean": np.arange(6.0).reshape(3, 2).T}
    value, gradient = normal.value_and_gradient(point)
    miss = Y - point["mean"]
    assert value == pytest.approx(normal_terms(Y, **point).sum()) == normal(point)
    assert_allclose(gradient["mean"], miss / 4)
    assert type(gradient["sd"]) is type(value) is float
    assert gradient["sd"] == pytest.approx(np.sum(miss**2) / 8 - 3)
    assert "normal_terms of mean[0,0]" in repr(normal)


def test_a_vector_and_scipy():
    f, x = mh.compile(banana, np.zeros(5)), np.linspace(-1, 2, 5)
    _, gradient = f.value_and_gradient(x.tolist())
    found = optimize.minimize(f.value_and_gradient, np.zeros(5), jac=True)
    assert_allclose(found.x, 1, atol=1e-5)
    assert_allclose(gradient, optimize.rosen_der(x))  # later calls left it alone


def test_a_number_and_scipy():
    f = mh.compile(lambda x, centre: (x - centre) ** 2, 0, kwargs={"centre": 3.0})
    assert f.value_and_gradient(1) == (4.0, -4.0)
    assert type(f.value_and_gradient(np.float64(1))[1]) is float
    assert_allclose(optimize.minimize(f.value_and_gradient, 0.0, jac=True).x, [3])


def test_code_that_does_not_compile():
    with pytest.raises(mh.CompileError, match="rosen"):
        mh.compile(lambda x: optimize.rosen(x), np.zeros(2))


def test_an_operation_with_no_derivative_spoils_only_the_gradient():
    f = mh.compile(lambda x: np.nextafter(x, 2.0), 1.0)
    assert f(1.5) == np.nextafter(1.5, 2.0)
    with pytest.raises(mh.CompileError, match="nextafter has no derivative"):
        f.value_and_gradient(1.5)


def test_a_wrong_gradient_is_caught(monkeypatch):
    f, real = mh.compile(lambda x: x**2, 1.0), compiled.compile_gradient
    other = mh.compile(lambda x: x**3, 1.0)._model.evaluator
    monkeypatch.setattr(
        compiled, "compile_gradient", lambda *_: real(other.backend.call, other.output)
    )
    with pytest.raises(mh.CompileError, match="disagrees with differences"):
        f.value_and_gradient(1.0)


def test_the_gradient_is_nan_where_the_value_is_not_finite():
    f = mh.compile(lambda x: -np.log(x) if x < 9 else -np.inf, 1.0)
    for x, value in [(-1.0, np.nan), (0.0, np.inf), (10.0, -np.inf), (np.nan, -np.inf)]:
        assert_allclose([f(x), *f.value_and_gradient(x)], [value, value, np.nan])


def test_pythons_exceptions_reach_the_caller():
    f = mh.compile(lambda x: math.log(x), 1.0)
    for call in (f, f.value_and_gradient):
        with pytest.raises(ValueError, match=r"domain|positive"):
            call(-1.0)
    assert f.value_and_gradient(2.0) == pytest.approx((math.log(2), 0.5))


def test_a_value_that_only_python_has_comes_with_no_gradient():
    def function(x):
        try:
            return math.log(x)
        except ValueError:
            return x

    f = mh.compile(function, 1.0)
    assert f(-2.0) == -2
    with pytest.warns(mh.CompileWarning, match="gradient is NaN at x=-2"):
        assert_allclose(f.value_and_gradient(-2.0), [-2, np.nan])


@pytest.mark.parametrize(
    ("point", "error", "message"),
    [
        ({"sd": 1.0}, ValueError, "lacks mean"),
        ({**START, "tau": 1.0}, ValueError, "also has tau"),
        ({**START, "mean": np.zeros((3, 2))}, ValueError, r"mean must have the shape \(2, 3\)"),
        ({**START, "mean": 0.0}, ValueError, "mean must have the shape"),
        ({**START, "sd": "wide"}, (TypeError, ValueError), "sd"),
        ({**START, "sd": 1j}, (TypeError, ValueError), "sd"),
        (np.zeros(7), TypeError, "dict of mean, sd"),
    ],
)
def test_bad_points(normal, point, error, message):
    for call in (normal, normal.value_and_gradient):
        with pytest.raises(error, match=message):
            call(point)


def test_a_vector_is_not_broadcast():
    with pytest.raises(ValueError, match=r"shape \(5,\)"):
        mh.compile(banana, np.zeros(5))(np.zeros(1))


def test_threads():
    rng = np.random.default_rng(0)
    X, points = rng.standard_normal((2000, 20)), rng.standard_normal((200, 20))
    f = mh.compile(lambda b: np.sum(np.sin(X @ b)), np.zeros(20))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda b: np.r_[f(b), *f.value_and_gradient(b)], points))
    values = np.sin(points @ X.T).sum(axis=1)
    assert_allclose(found, np.c_[values, values, np.cos(points @ X.T) @ X], atol=1e-9)
