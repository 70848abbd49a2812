"""Regular maxima: the textbook's values, awkward scales, constraints and ways to evaluate."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import mhkernels as mh

from . import likelihoods as ll

pytestmark = pytest.mark.filterwarnings("error")
maximize = partial(mh.maximize, compile=False, seed=1)
POSITIVE = {"sigma2": (0, None)}
FALL = stats.chi2.ppf(0.95, 1) / 2


def check(result, estimate, stderr):
    assert result.converged
    assert_allclose(result.estimate, estimate, rtol=1e-6)
    assert_allclose(result.stderr, stderr, rtol=1e-4)


@pytest.mark.parametrize("counts", [(1, 1), (2, 1), (6, 3), (1, 10**6), (10**6, 2)])
def test_bernoulli(counts):
    p = counts[0] / sum(counts)
    result = maximize(ll.bernoulli, 0.3, args=counts, bounds=(0, 1))
    check(result, p, np.sqrt(p * (1 - p) / sum(counts)))


@pytest.mark.parametrize("bounds", [POSITIVE, None])
def test_normal(bounds):
    result = maximize(ll.normal, {"mu": 0, "sigma2": 1}, args=(ll.Y,), bounds=bounds)
    check(result, [-0.5, 2.9], [np.sqrt(2.9 / 5), 2.9 * np.sqrt(2 / 5)])
    assert result.log_density == pytest.approx(-9.75647, abs=1e-5)


@pytest.mark.parametrize("compile", [False, True])
def test_swiss_from_all_ones(compile):
    X, y = ll.swiss_arrays()
    start = {"beta": np.ones(3), "sigma2": 1}
    result = maximize(ll.regression, start, args=(X, y), bounds=POSITIVE, compile=compile)
    check(
        result,
        [94.6096883, -0.0939975, -1.1950287, 86.654034],
        [7.573187, 0.0831164, 0.236614, 17.87536],
    )
    assert result.compiled is compile
    assert result.log_density == pytest.approx(-171.545315, abs=1e-6)
    assert_allclose(result.cov.iloc[:3, :3], 86.654034 * np.linalg.inv(X.T @ X), rtol=1e-5)
    assert_allclose(result["beta"], np.linalg.lstsq(X, y)[0], rtol=1e-8)


@pytest.mark.parametrize(
    ("function", "estimate", "height"),
    [
        (ll.logit, [-13.021347, 2.826113, 0.095158, 2.378688], -12.889634),
        (ll.probit, [-7.452320, 1.625810, 0.051729, 1.426332], -12.818804),
    ],
)
def test_spector(function, estimate, height):
    import statsmodels.api as sm

    X, y = ll.spector_arrays()
    result = maximize(function, np.zeros(4), args=(X, y))
    peer = getattr(sm, function.__name__.title())(y, X).fit(disp=False)
    check(result, peer.params, peer.bse)
    assert_allclose(result.estimate, estimate, atol=5e-7)
    assert result.log_density == pytest.approx(height, abs=1e-6)


@pytest.mark.parametrize("offset", [0, -1e9])
def test_scales_need_no_hint(offset):
    mean, sd = np.array([3e-9, 2.45e6, -4e7]), np.array([1e-9, 1e-4, 1e7])
    result = maximize(lambda x: offset - 0.5 * np.sum(((x - mean) / sd) ** 2), np.ones(3))
    check(result, mean, sd)


def test_a_narrow_ridge_is_not_a_flat_one():
    result = maximize(lambda a, b: -0.5e12 * (a + b - 3) ** 2 - (a - b) ** 2 / 2, {"a": 0, "b": 1})
    check(result, 1.5, 0.5)


def test_quadratic_in_calendar_years():
    years = np.arange(1990.0, 2020)
    X = np.vander(years, 3)
    y = 0.01 * (years - 2000) ** 2 + np.random.default_rng(0).normal(size=30)
    inverse = np.linalg.pinv(X, rcond=0)
    result = maximize(lambda beta: -0.5 * np.sum((y - X @ beta) ** 2), np.zeros(3))
    check(result, inverse @ y, np.linalg.norm(inverse, axis=1))


def test_single_precision():
    result = maximize(lambda x: np.float32(-100 - 0.5 * np.sum((x - 3) ** 2)), [0, 0])
    assert result.converged
    assert_allclose(result.summary()[["estimate", "stderr"]], [[3, 1]] * 2, rtol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_mixture_gives_its_peak_and_not_a_spike(seed):
    y = np.random.default_rng(0).normal(np.repeat([0, 8], 15))

    def mixture(mu, sd):
        return np.sum(np.logaddexp(*(-np.log(sd) - 0.5 * ((y[:, None] - mu) / sd) ** 2).T))

    # The second start lies on a datum, where the likelihood rises without limit.
    starts = [{"mu": [1, 5], "sd": [1, 1]}, {"mu": [y[0], 5], "sd": [1e-6, 4]}]
    result = maximize(mixture, starts, bounds={"sd": (0, None)}, seed=seed)
    assert result.converged
    assert_allclose(np.sort(result["mu"]), [y[:15].mean(), y[15:].mean()], rtol=1e-6)
    assert "spike" in result.notes[-1]


def test_banana():
    result = maximize(lambda x: -optimize.rosen(x), [-1.2, 1, -1.2, 1], search=False)
    check(result, 1, np.sqrt(np.diag(np.linalg.inv(optimize.rosen_hess(np.ones(4))))))


@pytest.mark.parametrize("start", [1e-200, 1.0, 1e6])
def test_a_peak_just_inside_a_bound(start):
    result = maximize(lambda x: -0.5 * (x - 0.01) ** 2, start, bounds=(0, None))
    check(result, 0.01, 1)


def test_a_start_on_a_saddle():
    result = maximize(lambda x: -((x[0] ** 2 - 1) ** 2) - x[1] ** 2, [0, 0], search=False)
    assert result.converged
    assert_allclose(abs(result.estimate), [1, 0], atol=1e-8)


def test_search_finds_the_higher_peak():
    def two_peaks(x):
        return np.logaddexp(-0.5 * (x + 4) ** 2, 1 - 0.5 * (x - 6) ** 2)

    check(maximize(two_peaks, -4.0), 6, 1)
    check(maximize(two_peaks, -4.0, search=False), -4, 1)


def test_of_equal_peaks_the_nearer_is_chosen_and_the_other_named():
    result = maximize(lambda x: -((x**2 - 4) ** 2), -1.0)
    check(result, -2, 32**-0.5)
    assert "x=2" in result.notes[0]


def test_simplex():
    counts = np.array([5.0, 12, 3])
    p = counts / 20
    result = maximize(lambda w: counts @ np.log(w), np.ones(3) / 3, bounds=mh.Simplex())
    check(result, p, np.sqrt(p * (1 - p) / 20))
    assert_allclose(result.cov, (np.diag(p) - np.outer(p, p)) / 20, rtol=1e-5)
    # The profile of one share is a binomial likelihood.
    ends = result.interval(kind="profile").to_numpy()
    k = counts[:, None]
    assert_allclose(ll.bernoulli(p[:, None], k, 20 - k) - ll.bernoulli(ends, k, 20 - k), FALL, 1e-6)


def test_ordered():
    mean = np.array([-1.0, 0.5, 9])
    result = maximize(lambda x: -0.5 * np.sum((x - mean) ** 2), [0, 1, 2], bounds=mh.Ordered())
    check(result, mean, 1)
    ends = result.interval(kind="profile").to_numpy()
    z = np.sqrt(2 * FALL)
    # Where the first two meet, both have to move.
    reach = np.sqrt(FALL - 0.75**2)
    assert_allclose(ends, [[-1 - z, reach - 0.25], [-0.25 - reach, 0.5 + z], [9 - z, 9 + z]], 1e-6)


def test_periodic_across_the_seam():
    result = maximize(lambda t: 4 * np.cos(t - 6.2), 1.0, bounds=mh.Periodic(0, 2 * np.pi))
    check(result, 6.2, 0.5)
    reach = np.arccos(1 - FALL / 4)
    assert_allclose(result.interval(kind="profile"), [[6.2 - reach, 6.2 + reach - 2 * np.pi]], 1e-6)


def test_intervals_of_the_normal():
    result = maximize(ll.normal, {"mu": 0, "sigma2": 1}, args=(ll.Y,), bounds=POSITIVE)
    half = special.ndtri(0.95) * result.stderr
    assert_allclose(result.interval(0.9), np.c_[result.estimate - half, result.estimate + half])
    profile = result.interval(kind="profile")
    reach = np.sqrt(2.9 * np.expm1(2 * FALL / 5))
    assert_allclose(profile.loc["mu"], [-0.5 - reach, -0.5 + reach], rtol=1e-6)
    falls = [result.log_density - ll.normal(-0.5, end, ll.Y) for end in profile.loc["sigma2"]]
    assert_allclose(falls, FALL, rtol=1e-6)
    assert list(result.interval(kind="profile", names="mu").index) == ["mu"]
    with pytest.raises(ValueError, match="kind"):
        result.interval(kind="hdi")
    with pytest.raises(ValueError, match="level"):
        result.interval(95)


def test_ways_to_evaluate_agree():
    def terms(mu, sigma2):
        return stats.norm.logpdf(ll.Y, mu, np.sqrt(sigma2))

    def batch(mu, sigma2):
        return terms(mu[:, None], sigma2[:, None]).sum(axis=1)

    run = partial(maximize, start={"mu": 0, "sigma2": 1}, bounds=POSITIVE, search=False)
    with ThreadPoolExecutor(2) as pool:
        results = [
            run(terms, terms=True),
            run(batch, vectorized=True),
            run(ll.normal, kwargs={"y": list(ll.Y)}, pool=pool),
        ]
    for result in results:
        check(result, [-0.5, 2.9], [np.sqrt(2.9 / 5), 2.9 * np.sqrt(2 / 5)])


def test_calls_are_counted_and_stay_inside_bounds():
    seen = []

    def function(p):
        seen.append(p)
        return ll.bernoulli(p, 1, 4)

    result = maximize(function, 0.5, bounds=(0, 1))
    assert result.evaluations == len(seen)
    result.interval(kind="profile")
    assert min(seen) > 0
    assert max(seen) < 1


def test_result_shows_and_pickles():
    result = maximize(lambda x: -(x[0] ** 2) - x[1] ** 2, [1, 1], names=["<a>", "b"])
    assert list(result.summary()) == ["estimate", "stderr", "low", "high"]
    assert "converged" in repr(result)
    assert "&lt;a&gt;" in result._repr_html_()
    copy = pickle.loads(pickle.dumps(result))
    assert copy.summary().equals(result.summary())
    with pytest.raises(ValueError, match="maximize again"):
        copy.interval(kind="profile")
