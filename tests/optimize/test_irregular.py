"""Functions with no smooth, interior peak: each is named, and none gets a Wald interval."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mhkernels as mh
from mhkernels.optimize import maximizing

from . import likelihoods as ll

maximize = partial(mh.maximize, compile=False, seed=1)
pytestmark = pytest.mark.filterwarnings("ignore::mhkernels.CompileWarning")
FALL = stats.chi2.ppf(0.95, 1) / 2


@pytest.fixture(autouse=True, params=["differences", "gradient"])
def derivatives(request, monkeypatch):
    """Each diagnosis is also reached with a compiled gradient, as in a large model."""
    if request.param == "gradient":
        monkeypatch.setattr(maximizing, "MANY", 1)
        monkeypatch.setitem(maximize.keywords, "compile", None)


def irregular(cause, *args, **options):
    with pytest.warns(mh.ConvergenceWarning, match=cause):
        result = maximize(*args, **options)
    assert not result.converged
    assert "NOT converged" in repr(result)
    assert result.interval()["low"].isna().equals(result.stderr.isna())
    return result


@pytest.mark.parametrize("p", [0, 1])
def test_all_failures_or_all_successes(p):
    counts = (10 * p, 10 - 10 * p)
    result = irregular(f"active bound: x = {p}", ll.bernoulli, 0.5, args=counts, bounds=(0, 1))
    assert result.estimate["x"] == p
    assert result.log_density == pytest.approx(0, abs=1e-9)
    assert result.stderr.isna().all()
    assert_allclose(result.interval(kind="profile"), [sorted([p, abs(1 - p - np.exp(-FALL / 10))])])


def test_parameters_off_the_bound_keep_their_errors():
    bounds = {"mu": (0, None), "sigma2": (0, None)}
    result = irregular("mu = 0", ll.normal, {"mu": 1, "sigma2": 1}, args=(ll.Y,), bounds=bounds)
    assert_allclose(result.estimate, [0, 3.15], rtol=1e-7)
    assert_allclose(result.stderr, [np.nan, 3.15 * np.sqrt(2 / 5)], rtol=1e-5)


@pytest.mark.parametrize("empty", range(3))
def test_an_empty_cell_of_a_simplex(empty):
    counts = np.insert([3.0, 9], empty, 0)
    result = irregular(
        rf"x\[{empty}\] = 0", lambda w: counts @ np.log(w), np.ones(3) / 3, bounds=mh.Simplex()
    )
    assert_allclose(result.estimate, counts / 12, rtol=1e-7)
    assert_allclose(result.stderr, np.insert([0.125, 0.125], empty, np.nan), rtol=1e-5)


def test_ordered_values_that_meet():
    mean = np.array([1.0, 0, 5])
    result = irregular(
        r"x\[1\] = x\[0\]", lambda x: -0.5 * np.sum((x - mean) ** 2), [0, 1, 2], bounds=mh.Ordered()
    )
    assert_allclose(result.estimate, [0.5, 0.5, 5], rtol=1e-7)
    assert_allclose(result.stderr, [np.nan, np.nan, 1], rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("combine", [np.add, np.multiply, lambda a, b: 1e6 * a - np.exp(b)])
def test_flat_direction(combine, seed):
    def function(a, b, sigma2):
        return ll.normal(combine(a, b), sigma2, ll.Y)

    start, bounds = {"a": 1, "b": 2, "sigma2": 1}, {"sigma2": (0, None)}
    result = irregular("flat direction in a, b:", function, start, bounds=bounds, seed=seed)
    assert combine(result["a"], result["b"]) == pytest.approx(-0.5, rel=1e-6)
    assert_allclose(result.stderr, [np.nan, np.nan, 2.9 * np.sqrt(2 / 5)], rtol=1e-4)


def test_profile_of_a_flat_direction_is_unbounded():
    result = irregular("flat", lambda a, b: ll.normal(a + b, 1, ll.Y), {"a": 0, "b": 0})
    assert_allclose(result.interval(kind="profile", names="a"), [[-np.inf, np.inf]])


def test_an_ignored_parameter():
    result = irregular("flat direction in b:", lambda a, b: -((a - 1) ** 2), {"a": 0, "b": 7})
    assert_allclose(result.estimate, [1, 7])


@pytest.mark.parametrize("function", [ll.logit, ll.probit])
@pytest.mark.parametrize("shift", [0, 0.3, 100])
def test_complete_separation(function, shift):
    x = np.array([-3.0, -2, -1, 1, 2, 3])
    X = np.column_stack([np.ones(6), x + shift])
    result = irregular("separation", function, np.zeros(2), args=(X, 1.0 * (x > 0)))
    assert result.stderr.isna().all()


def test_quasi_separation_leaves_the_intercept_alone():
    X = np.column_stack([np.ones(8), np.arange(8) >= 5])
    y = np.array([0.0, 1, 0, 1, 0, 1, 1, 1])
    result = irregular(r"no finite maximum in x\[1\]:", ll.logit, np.zeros(2), args=(X, y))
    assert result.estimate.iloc[0] == pytest.approx(np.log(2 / 3))
    assert_allclose(result.stderr, [np.sqrt(1 / 2 + 1 / 3), np.nan], rtol=1e-5)
    low, high = result.interval(kind="profile").iloc[1]
    assert 0 < low < 1
    assert high == np.inf


def test_a_function_that_rises_for_ever():
    assert irregular("no finite maximum", lambda x: x, 0.0).stderr.isna().all()


def test_an_undeclared_wall():
    result = irregular("boundary in x", lambda x: -5 * np.log(x) if x >= 2.5 else -np.inf, 4.0)
    assert result.estimate["x"] == pytest.approx(2.5, rel=1e-8)


def test_a_kink():
    y = np.array([0.3, 1.1, 1.7, 4.0, 9.0])
    result = irregular("kink", lambda x: -np.sum(abs(y - x)), 0.0)
    assert result.estimate["x"] == pytest.approx(1.7, rel=1e-7)
    assert result.stderr.isna().all()


def test_a_peak_with_no_curvature():
    assert irregular("no curvature", lambda x: -((x - 1) ** 4), 0.0).stderr.isna().all()


def test_one_nan_datum():
    with pytest.raises(ValueError, match="data hold NaN"):
        maximize(ll.normal, {"mu": 0, "sigma2": 1}, args=(np.append(ll.Y, np.nan),))


def test_a_bug_on_the_way_up_reaches_the_user():
    with pytest.raises(IndexError):
        maximize(lambda x: -((x - 2) ** 2) if x < 1 else [][0], 0.0)


def test_a_bug_far_away_is_only_reported():
    with pytest.warns(mh.DensityWarning, match="IndexError"):
        result = maximize(lambda x: -((x - 2) ** 2) if abs(x) < 6 else [][0], 0.0)
    assert result.converged


def test_limits():
    start = {"beta": np.ones(3), "sigma2": 1}
    run = partial(irregular, args=ll.swiss_arrays(), bounds={"sigma2": (0, None)})
    result = run("max_evaluations=100", ll.regression, start, max_evaluations=100)
    assert result.evaluations <= 100
    assert run("timeout", ll.regression, start, timeout=1e-9).stderr.isna().all()


def test_integers_are_refused():
    with pytest.raises(ValueError, match="k is an Integer"):
        maximize(lambda k: -(k**2), {"k": 1}, bounds={"k": mh.Integer(-3, 3)})
