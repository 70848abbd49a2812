"""`maximize` with exact gradients, compiled or the user's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import mhkernels as mh
from mhkernels import compiler

from . import likelihoods as ll


def ridge(beta, X, y):
    return -0.5 * np.sum((y - X @ beta) ** 2) - 0.5 * np.sum(beta**2)


def ridge_problem(n, d):
    rng = np.random.default_rng(d)
    X = rng.standard_normal((n, d)) * np.geomspace(0.01, 100, d)
    y = X @ rng.standard_normal(d) + rng.standard_normal(n)
    cov = np.linalg.inv(X.T @ X + np.eye(d))
    return (X, y), np.linalg.solve(X.T @ X + np.eye(d), X.T @ y), np.sqrt(np.diagonal(cov))


def normal_gradient(mu, sigma2, y):
    return {
        "mu": np.sum(y - mu) / sigma2,
        "sigma2": np.sum((y - mu) ** 2 / sigma2 - 1) / 2 / sigma2,
    }


def normal_fit(**options):
    start, bounds = {"mu": 3, "sigma2": 9}, {"sigma2": (0, None)}
    return mh.maximize(ll.normal, start, args=(ll.Y,), bounds=bounds, seed=1, **options)


def test_a_thousand_coefficients():
    data, estimate, stderr = ridge_problem(200, 1000)
    best = mh.maximize(ridge, np.zeros(1000), args=data, seed=1)
    assert best.converged
    assert_allclose((best.estimate - estimate) / stderr, 0, atol=1e-6)
    assert_allclose(best.stderr, stderr, rtol=1e-6)
    assert best.evaluations < 40_000  # one Hessian by differences takes two million


@pytest.mark.parametrize("d", [40, 120])
def test_profiles_use_the_gradient(d):
    data, estimate, stderr = ridge_problem(200, d)
    best = mh.maximize(ridge, np.zeros(d), args=data, seed=1)
    tally = best._profile.function.model.evaluator.tally
    before, ends = tally.evaluations, best.interval(kind="profile", names=[3])
    half = stats.norm.ppf(0.975) * stderr[3]
    assert_allclose(ends, [[estimate[3] - half, estimate[3] + half]], atol=1e-6 * half)
    assert tally.evaluations - before < 200


def test_a_large_logit_agrees_with_differences_for_less():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 32))
    data = X, 1.0 * (rng.random(300) < special.expit(X[:, 0]))
    exact = mh.maximize(ll.logit, np.zeros(32), args=data, seed=1)
    plain = mh.maximize(ll.logit, np.zeros(32), args=data, seed=1, gradient=False)
    assert_allclose(exact.estimate, plain.estimate, atol=1e-7)
    assert_allclose(exact.stderr, plain.stderr, rtol=1e-6)
    assert exact.evaluations < plain.evaluations / 4


def test_a_small_model_compiles_no_gradient(monkeypatch):
    asked = []
    monkeypatch.setattr(compiler, "compile_gradient", lambda *task: asked.append(task))
    assert normal_fit().compiled
    assert not asked


@pytest.mark.parametrize("pooled", [False, True])
def test_a_users_gradient_serves_estimates_errors_and_profiles(pooled):
    with ThreadPoolExecutor(2) as pool:
        best = normal_fit(gradient=normal_gradient, compile=False, pool=pool if pooled else None)
        profile = best.interval(kind="profile")
    assert_allclose(best.estimate, [-0.5, 2.9], rtol=1e-10)
    assert_allclose(best.stderr, [np.sqrt(2.9 / 5), 2.9 * np.sqrt(2 / 5)], rtol=1e-6)
    assert_allclose(profile, normal_fit(compile=False).interval(kind="profile"), rtol=1e-7)


@pytest.mark.parametrize("bounds", [mh.Simplex(), mh.Ordered(0, 1)])
def test_profiles_within_blocks(bounds):
    counts, total = np.array([3.0, 4, 9]), 16
    options = {"start": [0.2, 0.3, 0.5], "bounds": bounds, "compile": False, "seed": 1}
    tables = [
        mh.maximize(lambda w: counts @ np.log(w) - total * w.sum(), gradient=gradient, **options)
        for gradient in (None, lambda w: counts / w - total)
    ]
    assert_allclose(*(best.summary(0.5, "profile") for best in tables), rtol=1e-5)


def test_a_wrong_gradient_is_refused():
    with pytest.raises(ValueError, match="gradient: it disagrees"):
        mh.maximize(lambda x: -((x - 1) ** 2), 0.0, gradient=lambda x: 1 - x, compile=False)


def test_a_subgradient_of_zero_does_not_make_a_kink_a_peak():
    with pytest.warns(mh.ConvergenceWarning, match="kink"):
        mh.maximize(lambda x: -abs(x), 0.0, gradient=lambda x: -np.sign(x), compile=False)


def test_an_active_bound_among_many_parameters():
    data, estimate, _ = ridge_problem(200, 120)
    bounds = {"x[119]": (estimate[119] + 1e-3, None)}
    with pytest.warns(mh.ConvergenceWarning, match=r"active bound: x\[119\]"):
        best = mh.maximize(ridge, np.full(120, 9.0), args=data, bounds=bounds, seed=1)
    X = data[0][:, :119]
    stderr = np.sqrt(np.diagonal(np.linalg.inv(X.T @ X + np.eye(119))))
    assert_allclose(best.stderr, np.append(stderr, np.nan), rtol=1e-5)


def test_a_flat_direction_among_many_parameters():
    (X, y), _, _ = ridge_problem(300, 110)
    X[:, 1] = X[:, 2] + X[:, 3]
    with pytest.warns(mh.ConvergenceWarning, match=r"flat direction in x\[1\], x\[2\], x\[3\]:"):
        best = mh.maximize(lambda b: -0.5 * np.sum((y - X @ b) ** 2), np.zeros(110), seed=1)
    stderr = np.linalg.norm(np.linalg.pinv(np.delete(X, 1, axis=1)), axis=1)
    assert_allclose(best.stderr.iloc[4:], stderr[3:], rtol=1e-5)


def test_single_precision():
    best = mh.maximize(
        lambda x: np.float32(-np.sum(np.cosh(x - 1))),
        np.zeros(110),
        gradient=lambda x: np.sinh(1 - x).astype(np.float32),
        compile=False,
        seed=1,
    )
    assert_allclose([best.estimate, best.stderr], 1, rtol=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_collinear_logit_is_not_chased_along_its_ridge(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((300, 40))
    X[:, 1], y = X[:, 2] + X[:, 3], 1.0 * (X[:, 0] + 2 * rng.standard_normal(300) > 0)
    with pytest.warns(mh.ConvergenceWarning, match=r"flat direction in x\[1\], x\[2\], x\[3\]:"):
        mh.maximize(ll.logit, np.zeros(40), args=(X, y), seed=1, max_evaluations=100_000)


def test_a_peak_that_is_narrow_beside_its_distance_from_zero():
    mean, sd = np.array([3e-9, 2.45e6, -4e7]), np.array([1e-9, 1e-4, 1e7])
    best = mh.maximize(
        lambda x: -0.5 * np.sum(((x - mean) / sd) ** 2),
        np.ones(3),
        gradient=lambda x: (mean - x) / sd**2,
        compile=False,
        seed=1,
    )
    assert_allclose(best.stderr, sd, rtol=1e-4)
