"""Draws that mix well and are wrong all the same: cut off by NaN, or with integers stuck."""

import math
import warnings

import numpy as np
import pytest
from scipy import special, stats

import mhkernels as mh
from mhkernels.run import driver

pytestmark = pytest.mark.usefixtures("no_unexpected_warnings")

X = np.array([-8, -3, -2, -1, -0.5, 0.5, 1, 2, 3, 8])
BINARY = mh.Integer(0, 1)


def sample(*arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return mh.sample(*arguments, **{"seed": 1, **options})


def separated_logit(b):
    p, y = 1 / (1 + np.exp(-b * X)), 1.0 * (X > 0)
    return np.sum(y * np.log(p) + (1 - y) * np.log(1 - p)) - b * b / 200


def cut_at(x, edge):
    return -0.5 * x @ x + 0 * np.sqrt(edge - x[0])


CUT = {
    "logit": (separated_logit, 0.0, {}),
    "logit, fixed": (separated_logit, 0.0, {"moves": mh.RandomWalk(2.0), "draws": 5000}),
    "logit, Python": (separated_logit, 0.0, {"compile": False}),
    "a tail": (cut_at, np.zeros(1), {"args": 1.8}),
    "a tail of 30": (cut_at, np.zeros(30), {"args": 1.8}),
    "a peak on the edge": (lambda x: -0.5 * np.log(x) - x, 1.0, {"moves": mh.RandomWalk()}),
}


@pytest.mark.parametrize("name", CUT)
def test_nan_where_the_density_is_high(name):
    function, start, options = CUT[name]
    fit = sample(function, start, **options)
    assert "gives NaN where the density is still high" in " ".join(fit.problems)
    assert not fit.discard(10).converged


def test_without_the_examination_that_passes_for_converged(monkeypatch):
    monkeypatch.setattr(driver.Driver, "_examine", lambda self: None)
    assert sample(separated_logit, 0.0).converged


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("function", "start", "exact"),
    [
        (lambda x: np.log(x) - x, 1.0, stats.gamma(2)),
        (lambda x: 0.2 * np.log(x) - x, 1.0, stats.gamma(1.2)),
        (lambda x: -4 * np.log(x) - 1 / x, 1.0, stats.invgamma(3)),
        (lambda x: cut_at(x, 4.0), np.zeros(10), stats.norm()),
        (
            lambda x: math.nan if x * 1e9 % 1 < 0.003 else -0.5 * x * x,
            0.1234567891234,
            stats.norm(),
        ),
    ],
)
def test_nan_that_cuts_nothing(function, start, exact, seed):
    fit = sample(function, start, seed=seed)
    assert fit.converged and mh.verify.against(fit.draws[..., 0], exact)


def regression(twins):
    rng = np.random.default_rng(5)
    design = rng.normal(size=(200, 3))
    design[:, 1] = twins * design[:, 0] + (1 - twins**2) ** 0.5 * design[:, 1]
    y = design[:, 0] / 2 + design[:, 1] / 2 + design[:, 2] + rng.normal(size=200)

    def log_density(b, z):
        return -0.5 * np.sum((y - design @ (b * z)) ** 2) - b @ b / 200

    return log_density, {"b": np.zeros(3), "z": np.ones(3, int)}


def switch(k, x):
    """Either value of k has half the mass, in a place of its own."""
    return -0.5 * np.sum((x - 30 * k) ** 2)


def margins(k):
    fixed = np.all(k.sum(axis=0) == 15) and np.all(k.sum(axis=1) == 15)
    return -special.gammaln(k + 1).sum() if fixed else -np.inf


STUCK = {
    "fixed total": (
        lambda k: -special.gammaln(k + 1).sum() if k.sum() == 100 else -np.inf,
        {"k": np.full(10, 10)},
        {"k": mh.Integer(0, 100)},
    ),
    "fixed margins": (margins, {"k": np.full((3, 3), 5)}, {"k": mh.Integer(0, 15)}),
    "permutation": (
        lambda k, x: -x * x if np.all(np.sort(k) == np.arange(6)) else -np.inf,
        {"k": np.arange(6), "x": 0.0},
        {"k": mh.Integer(0, 5)},
    ),
    "switch": (switch, {"k": 0, "x": np.zeros(2)}, {"k": BINARY}),
    "a wide rival": (
        lambda k, x: -0.5 * np.sum((x / (1 + 999 * k)) ** 2) - 4 * np.log(1 + 999 * k),
        {"k": 0, "x": np.zeros(4)},
        {"k": BINARY},
    ),
}


@pytest.mark.parametrize("name", STUCK)
def test_integers_that_are_only_stuck(name):
    function, start, bounds = STUCK[name]
    fit = sample(function, start, bounds=bounds, moves=mh.Componentwise(), search=False, draws=3000)
    assert np.ptp(fit["k"], axis=(0, 1)).max() == 0
    assert "never moved in k" in " ".join(fit.problems)


@pytest.mark.parametrize("seed", range(4))
def test_twin_predictors_are_right_or_not_converged(seed):
    fit = sample(*regression(0.995), bounds={"z": BINARY}, seed=seed, max_evaluations=500_000)
    assert not fit.converged or 0.05 < fit["z"][..., 0].mean() < 0.95


@pytest.mark.parametrize("seed", range(3))
def test_clear_predictors_are_all_but_certain(seed):
    fit = sample(*regression(0.0), bounds={"z": BINARY}, seed=seed)
    assert fit.converged and fit["z"].min() == 1


@pytest.mark.parametrize("terms", [False, True])
def test_clear_labels_of_a_mixture(terms):
    y = np.r_[np.linspace(-5, -3, 20), np.linspace(3, 5, 20), 0.1]

    def summands(z, mu):
        return -0.5 * (y - mu[z]) ** 2, -0.5 * (mu - np.array([-4, 4])) ** 2

    def total(z, mu):
        return sum(part.sum() for part in summands(z, mu))

    start = {"z": 1 * (y > 0), "mu": [-4.0, 4.0]}
    assert sample(summands if terms else total, start, bounds={"z": BINARY}, terms=terms).converged


def test_labels_that_the_data_force_and_an_integer_that_is_fixed():
    seen = np.arange(8) < 4

    def occupancy(z, n):
        return -np.inf if np.any(seen & (z == 0)) else -0.3 * z.sum() * n

    start, bounds = {"z": np.ones(8, int), "n": 3}, {"z": BINARY, "n": mh.Integer(3, 3)}
    assert sample(occupancy, start, bounds=bounds).converged
