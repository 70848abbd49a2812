"""Densities that return their summands, against closed forms."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import mhkernels as mh
from mhkernels.warmup.terms.probing import probe
from tests.common import POSITIVE, quietly, within_error

pytestmark = pytest.mark.usefixtures("no_unexpected_warnings")


def evaluations_per_sweep(fit):
    more = fit.extend(draws=100)
    return (more.evaluations - fit.evaluations) / (100 * len(fit.draws))


def gamma_poisson(rate, y):
    return y * np.log(rate) - rate, np.log(rate) - 0.5 * rate


@pytest.mark.parametrize("compile", [True, False])
def test_gamma_poisson_groups(compile):
    y = np.random.default_rng(0).poisson(4, 200).astype(float)
    fit = mh.sample(
        gamma_poisson, np.ones(200), args=(y,), bounds=POSITIVE, terms=True, seed=1, compile=compile
    )
    exact = {fit.names[i]: stats.gamma(y[i] + 2, scale=1 / 1.5) for i in range(0, 200, 10)}
    assert mh.verify.against(fit, exact) and within_error(fit.draws, (y + 2) / 1.5)
    assert not within_error(fit.draws, (y + 1) / 1.5)
    assert evaluations_per_sweep(fit) < 3.1
    np.testing.assert_allclose(fit.log_density[0, -1], np.sum(gamma_poisson(fit.draws[0, -1], y)))


def hierarchy(theta, mu, tau, y, se):
    return (
        -0.5 * ((y - theta) / se) ** 2,
        -np.log(tau) - 0.5 * ((theta - mu) / tau) ** 2,
        -0.5 * tau**2,
    )


@pytest.mark.parametrize("spread", [0.0, 1.0], ids=["funnel", "wide"])
def test_a_normal_hierarchy_with_known_variances(spread):
    rng = np.random.default_rng(1)
    se = rng.uniform(0.3, 1.5, 60)
    y = 3 + spread * rng.normal(size=60) + se * rng.normal(size=60)
    start = {"theta": np.zeros(60), "mu": 0.0, "tau": 1.0}
    fit = mh.sample(
        hierarchy, start, args=(y, se), bounds={"tau": POSITIVE}, terms=True, ess=4000, seed=1
    )

    tau = np.linspace(0.0005, 4, 4000)[:, None]  # given tau, all else is Gaussian
    precision = 1 / (se**2 + tau**2)
    mu = np.sum(precision * y, axis=1, keepdims=True) / precision.sum(axis=1, keepdims=True)
    misfit = np.sum(np.log(precision) - precision * (y - mu) ** 2, axis=1)
    weights = special.softmax((misfit - np.log(precision.sum(axis=1)) - tau[:, 0] ** 2) / 2)
    assert within_error(fit["tau"], weights @ tau[:, 0])
    neck = tau[np.searchsorted(weights.cumsum(), 0.05), 0]
    assert within_error(
        fit["tau"] < neck, weights[tau[:, 0] < neck].sum() + weights[tau[:, 0] == neck] / 2
    )
    assert within_error(fit["mu"], weights @ mu[:, 0])
    assert within_error(fit["theta"], weights @ (mu + tau**2 * precision * (y - mu)))
    assert evaluations_per_sweep(fit) < 8


def change_point(k, early, late, y):
    rate = np.where(np.arange(len(y)) < k, early, late)
    return y * np.log(rate) - rate, -early, -late


@pytest.mark.parametrize("terms", [True, False])
def test_a_change_point_against_enumeration(terms):
    y = np.random.default_rng(2).poisson(np.repeat([3.0, 1.5], 20)).astype(float)

    def summed(k, early, late, y):
        points, first, second = change_point(k, early, late, y)
        return np.sum(points) + first + second

    start = {"k": 1, "early": 1.0, "late": 1.0}
    bounds = {"k": mh.Integer(1, 39), "early": POSITIVE, "late": POSITIVE}
    fit = mh.sample(
        change_point if terms else summed,
        start,
        args=(y,),
        bounds=bounds,
        terms=terms,
        ess=5000,
        seed=1,
    )
    k, before = np.arange(1, 40), np.cumsum(y)[:-1] + 1
    after = y.sum() + 2 - before
    weights = special.softmax(
        special.gammaln(before)
        - before * np.log(k + 1)
        + special.gammaln(after)
        - after * np.log(41 - k)
    )
    assert mh.verify.against(fit, {"k": stats.rv_discrete(values=(k, weights)).freeze()})
    assert within_error(fit["early"], weights @ (before / (k + 1)))


def labelled(z, mu, y):
    return -0.5 * (y - mu[z]) ** 2, -0.5 * (mu - np.array([-1.0, 1.0])) ** 2


def test_latent_labels_against_enumeration():
    y = np.array([-2.0, -1.2, -0.7, -0.1, 0.2, 0.4, 0.9, 1.5, 2.2, 2.4])
    start = {"z": np.zeros(10), "mu": np.zeros(2)}
    fit = mh.sample(
        labelled, start, args=(y,), bounds={"z": mh.Integer(0, 1)}, terms=True, ess=5000, seed=1
    )
    z = np.array(list(itertools.product([0, 1], repeat=10)))
    counts = np.column_stack([10 - z.sum(axis=1), z.sum(axis=1)]) + 1
    sums = np.column_stack([(1 - z) @ y - 1, z @ y + 1])
    weights = special.softmax(np.sum(sums**2 / counts - np.log(counts), axis=1) / 2)
    assert within_error(fit["z"], weights @ z) and within_error(
        fit["mu"], weights @ (sums / counts)
    )


def hidden_by_where(x):
    """Pairs interact only when the first is above 1, which the start does not show."""
    a, b = x[::2], x[1::2]
    return -0.5 * a**2, -0.5 * (b - np.where(a > 1, 2.0, 0.0)) ** 2


def hidden_by_max(x):
    a, b = x[::2], x[1::2]
    return -0.5 * a**2, -0.5 * (b - np.maximum(a, 1.0)) ** 2


def hidden_by_zero(x):
    a, b, c = x[:14], x[14:28], x[28:]
    return -0.5 * a**2, -0.5 * b**2, -0.5 * (c - 0.5 * a[:12] * b[:12]) ** 2


@pytest.mark.parametrize(
    "options", [{}, {"moves": mh.Componentwise(1.0), "warmup": 0}], ids=["default", "never widened"]
)
def test_dependence_that_changes_with_the_state(options):
    common = {"terms": True, "seed": 1, "ess": 400, "max_evaluations": 10**8, **options}
    fit = mh.sample(hidden_by_where, np.zeros(26), **common)
    a, b = fit.draws[..., ::2], fit.draws[..., 1::2]
    assert within_error(b.mean(axis=2), 2 * stats.norm.sf(1)) and within_error(
        (a > 1).mean(axis=2), stats.norm.sf(1)
    )
    fit = mh.sample(hidden_by_max, np.zeros(26), **common)
    assert within_error(fit.draws[..., 1::2].mean(axis=2), stats.norm.cdf(1) + stats.norm.pdf(1))
    fit = mh.sample(hidden_by_zero, np.zeros(40), **common)
    assert within_error((fit.draws[..., 28:] ** 2).mean(axis=2), 1.25)


@pytest.mark.parametrize("compile", [True, False])
def test_an_early_return_of_minus_infinity(compile):
    def walled(rate, y):
        if np.any(rate <= 0):
            return -np.inf
        return y * np.log(rate) - rate

    y = np.tile([1.0, 30.0], 15)
    fit = mh.sample(walled, np.ones(30), args=(y,), terms=True, seed=1, compile=compile, ess=400)
    assert within_error(fit.draws, y + 1)


def test_ten_thousand_parameters_need_few_probes():
    y = np.zeros(10_000)
    start = {"theta": y, "mu": 0.0, "tau": 1.0}
    options = {"moves": mh.Componentwise(0.5), "warmup": 0, "draws": 10, "chains": 1, "seed": 1}
    fit = quietly(
        hierarchy, start, args=(y, y + 1), bounds={"tau": POSITIVE}, terms=True, **options
    )
    assert fit.evaluations < 300 and fit.accepted.mean() > 0.5


def test_terms_must_keep_their_number():
    with pytest.raises(ValueError, match="their number must not change"):
        mh.sample(
            lambda x: np.full(2 + int(x > 1), -(x**2)), 0.0, terms=True, seed=1, compile=False
        )


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    d=st.integers(1, 1500),
    count=st.integers(1, 2000),
    per_term=st.integers(1, 3),
    hubs=st.integers(0, 5),
    pattern=st.integers(0, 2**32),
)
def test_probing_finds_any_sparse_pattern(d, count, per_term, hubs, pattern):
    rng = np.random.default_rng(pattern)
    uses = np.hstack(
        [rng.integers(d, size=(count, per_term)), np.tile(rng.integers(d, size=hubs), (count, 1))]
    )
    base, nudge = rng.uniform(1, 2, d), rng.uniform(1e-3, 2e-3, d)
    found = probe(lambda x: x[:, uses].sum(axis=2), base, nudge, np.arange(d), rng)
    true = {(term, int(i)) for term, row in enumerate(uses) for i in row}
    seen = set(zip(found.terms.tolist(), found.coordinates.tolist(), strict=True))
    assert seen <= true
    assert {i for _, i in true - seen} <= set(found.tangled.tolist())
    assert len(found.tangled) == 0
