"""Integer, periodic, simplex and ordered parameters, with and without terms."""

import numpy as np
import pytest
from scipy import stats

import mhkernels as mh
from tests.common import POSITIVE, gamma3, quietly, within_error

pytestmark = pytest.mark.usefixtures("no_unexpected_warnings")

WEIGHTS = np.arange(1.0, 6.0)


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("moves", [None, mh.Componentwise(1.0), mh.RandomWalk(2.0)])
def test_a_categorical_index(compile, moves):
    def density(k, w):
        return np.log(w[k])

    options = {"bounds": mh.Integer(0, 4), "moves": moves, "compile": compile, "ess": 5000}
    fit = mh.sample(density, 0, args=(WEIGHTS,), seed=1, **options)
    assert fit["x"].dtype == np.int64
    seen = fit["x"][..., None] == np.arange(5)
    assert within_error(seen, WEIGHTS / 15) and not within_error(seen, 0.2)


@pytest.mark.parametrize("shift", [0, 10])
def test_negative_integers_are_like_any_others(shift):
    bounds = mh.Integer(shift - 3, shift + 3)
    fit = mh.sample(
        lambda k, c: -((k - c) ** 2) / 2, shift, args=(shift,), bounds=bounds, ess=20_000, seed=1
    )
    weights = np.exp(-(np.arange(-3, 4) ** 2) / 2)
    assert within_error(fit["x"][..., None] == np.arange(-3, 4) + shift, weights / weights.sum())


def test_an_unbounded_count_far_from_its_start():
    fit = mh.sample(lambda k: stats.poisson.logpmf(k, 5000.0), 3, bounds=mh.Integer(0), seed=1)
    assert mh.verify.against(fit, stats.poisson(5000))
    assert np.all(fit.interval() % 1 == 0)


def test_fair_bits_do_not_move_in_step():
    fit = mh.sample(lambda z: 0.0, [0, 0], bounds=mh.Integer(0, 1), seed=1)
    assert within_error(fit.draws.sum(axis=2) == 1, 0.5)


def test_an_integer_tied_to_a_continuous_parameter():
    def switch(k, mu):
        return np.log(0.3 + 0.4 * k) - 0.5 * (mu - (20 * k - 10)) ** 2

    fit = mh.sample(switch, {"k": 0, "mu": -10.0}, bounds={"k": mh.Integer(0, 1)}, seed=1)
    assert within_error(fit["k"], 0.7)


def test_an_all_but_certain_integer_is_no_fault():
    bounds = {"k": mh.Integer(0, 1)}
    fit = mh.sample(lambda k, x: 40.0 * k - 0.5 * x**2, {"k": 0, "x": 0}, bounds=bounds, seed=1)
    assert fit.converged and fit["k"].min() == 1


@pytest.mark.parametrize("start", [0.0, 3.0])
@pytest.mark.parametrize("moves", [None, mh.RandomWalk(1.0), mh.Componentwise()])
def test_an_angle_crosses_its_seam(start, moves):
    fit = mh.sample(
        lambda t: 4 * np.cos(t),
        start,
        bounds=mh.Periodic(0, 2 * np.pi),
        moves=moves,
        ess=4000,
        seed=1,
    )
    assert 0 <= fit.draws.min() < 0.01 and 2 * np.pi - 0.01 < fit.draws.max() < 2 * np.pi
    assert mh.verify.against((fit.draws + np.pi) % (2 * np.pi) - np.pi, stats.vonmises(4))
    row = fit.summary().iloc[0]
    assert np.cos(row["mean"]) > 0.999 and row["sd"] == pytest.approx(0.55, abs=0.04)
    assert row["hdi_low"] > 5 and row["hdi_high"] < 1.3


def test_an_angle_with_no_information():
    fit = mh.sample(lambda t: 0.0, 1.0, bounds=mh.Periodic(0, 24), seed=1)
    assert mh.verify.against(fit, stats.uniform(0, 24))


def everything(w, cuts, t, k, s):
    return (
        (np.array([[0.5, 2, 3], [4, 1, 1]]) - 1).ravel() * np.log(w.ravel()),
        4 * np.cos(t - 3),
        np.log(k + 1.0),
        gamma3(s) + 0.0 * cuts[0],
    )


def everything_summed(w, cuts, t, k, s):
    first, *others = everything(w, cuts, t, k, s)
    return np.sum(first) + sum(others)


@pytest.mark.parametrize(
    "options", [{}, {"terms": True}, {"terms": True, "moves": mh.Componentwise()}], ids=str
)
def test_every_kind_together(options):
    start = {"w": np.full((2, 3), 1 / 3), "cuts": [0.1, 0.2, 0.3], "t": 0, "k": 0, "s": 1}
    bounds = {
        "w": mh.Simplex(),
        "cuts": mh.Ordered(0, 1),
        "t": mh.Periodic(3 - np.pi, 3 + np.pi),
        "k": mh.Integer(0, 4),
        "s": POSITIVE,
    }
    function = everything if options else everything_summed
    fit = mh.sample(function, start, bounds=bounds, ess=3000, seed=1, **options)
    np.testing.assert_allclose(fit["w"].sum(axis=-1), 1.0, rtol=1e-12)
    assert np.all(np.diff(fit["cuts"]) > 0)
    exact = {
        "w[0,0]": stats.beta(0.5, 5),
        "w[0,2]": stats.beta(3, 2.5),
        "w[1,0]": stats.beta(4, 2),
        **{f"cuts[{i}]": stats.beta(i + 1, 3 - i) for i in range(3)},
        "t": stats.vonmises(4, loc=3),
        "s": stats.gamma(3),
    }
    assert mh.verify.against(fit, exact) and within_error(fit["k"], 40 / 15)


@pytest.mark.parametrize("ends", [(None, None), (-9, None), (None, 9)])
def test_ordered_normals_are_order_statistics(ends):
    fit = mh.sample(
        lambda x: -0.5 * np.sum(x**2), [0, 1, 2], bounds=mh.Ordered(*ends), ess=5000, seed=1
    )
    assert within_error(fit.draws, np.array([-1.5, 0, 1.5]) / np.sqrt(np.pi))


@pytest.mark.parametrize(
    ("start", "bounds", "message"),
    [
        ([0.5], mh.Integer(0, 3), "whole number"),
        ([4], mh.Integer(0, 3), "within its bounds"),
        ([0.5, 0.6], mh.Simplex(), "sum to 1"),
        ([1.0, 1.0], mh.Ordered(), "exceed the entry before"),
        (1.0, mh.Simplex(), "two or more"),
        ([1.0], mh.Periodic(0, np.inf), "finite ends"),
        ([1.0], mh.Integer(0.5, 3), "whole numbers"),
    ],
)
def test_bad_structured_starts_and_bounds(start, bounds, message):
    with pytest.raises(ValueError, match=message):
        quietly(lambda x: 0.0, start, bounds=bounds)
