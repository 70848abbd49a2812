"""When the default follows the gradient, and how it tunes itself then."""

import numpy as np
import pytest
from scipy import stats

import mhkernels as mh
from mhkernels.run import driver
from mhkernels.warmup import dynamics, trajectories
from mhkernels.warmup.metric import fitted_metric
from tests.common import POSITIVE, within_error

pytestmark = pytest.mark.usefixtures("no_unexpected_warnings")


def skewed(x):
    """Logs of gamma(2) variables."""
    return np.sum(2 * x - np.exp(x))


def follows_gradient(fit):
    return "Hamiltonian" in fit.acceptance


def is_right(fit, distribution):
    return mh.verify.against(fit, dict.fromkeys(fit.names[:: len(fit.names) // 8], distribution))


@pytest.mark.parametrize("d", [60, 1000])
def test_many_skewed_parameters(d):
    fit = mh.sample(skewed, np.zeros(d), seed=1)
    assert follows_gradient(fit) and is_right(fit, stats.loggamma(2))
    assert not is_right(fit, stats.loggamma(2.6))
    assert fit.evaluations < 150_000 and fit.draws.shape[1] < 2000


def test_a_normal_keeps_its_fitted_proposal():
    assert not follows_gradient(mh.sample(lambda x: -0.5 * np.sum(x**2), np.ones(40), seed=1))


def test_any_scales_from_far_away():
    scales = np.geomspace(1e-5, 1e5, 400)

    def far(x):
        z = x / scales - 300
        return -0.5 * np.sum(z**2)

    fit = mh.sample(far, np.zeros(400), seed=1)
    assert fit.evaluations < 150_000 and within_error(fit.draws[..., 0] / scales[0], 300)


def test_integers_get_their_sweep_beside_it():
    def mixed(x, k):
        return skewed(x) + k * np.log(3) - np.sum(np.log(np.arange(1, k + 1)))

    fit = mh.sample(mixed, {"x": np.zeros(50), "k": 1}, bounds={"k": mh.Integer(0, 40)}, seed=1)
    assert list(fit.acceptance.index) == ["k", "Hamiltonian"] and within_error(fit["k"], 3)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: -np.inf if np.any(x < 0) else -np.sum(x),
        lambda x: skewed(x) - 9 * (x[0] > 0.5),
    ],
    ids=["walls", "a jump"],
)
def test_it_is_given_up_where_trajectories_are_stopped(function):
    fit = mh.sample(function, np.full(36, 0.3), ess=400, seed=1)
    assert fit.converged and not follows_gradient(fit)


def test_a_small_jump_does_not_shrink_the_step_without_end(monkeypatch):
    def run():
        stepped = lambda x: -0.5 * np.sum(x**2) - 2 * (x[0] > 0)  # noqa: E731
        return mh.sample(
            stepped, -np.ones(2), moves=mh.Hamiltonian(), seed=1, max_evaluations=10**6
        )

    assert within_error(run().draws[..., 0] > 0, 1 / (1 + np.exp(2)))
    monkeypatch.setattr(dynamics.DynamicsTuner, "_allow_for_jumps", lambda self: None)
    with pytest.warns(mh.ConvergenceWarning):
        run()


@pytest.mark.parametrize("seed", [1, 13])
def test_modes_that_trajectories_do_not_join_are_both_kept(seed):
    def two(x):
        rest = skewed(x[1:])
        return rest + np.logaddexp(-0.5 * (x[0] - 9) ** 2, np.log(0.25) - 0.5 * (x[0] + 9) ** 2)

    start = np.zeros((4, 34))
    start[:, 0] = 9, -9, 9, -9
    fit = mh.sample(two, start, ess=400, seed=seed)
    assert np.any(fit.draws[..., 0] < 0) and within_error(fit.draws[..., 0] < 0, 0.2)


def test_slow_colours_give_way(monkeypatch):
    """Each term ties two neighbours tightly, so that one site at a time hardly moves."""

    def chain(x):
        return -0.5 * np.diff(x) ** 2, -0.5 * (x / 30) ** 2

    assert follows_gradient(mh.sample(chain, np.zeros(120), terms=True, ess=400, seed=1))
    monkeypatch.setattr(trajectories, "SLOW", 0.0)
    with pytest.warns(mh.ConvergenceWarning):
        fit = mh.sample(chain, np.zeros(120), terms=True, draws=10, seed=1)
    assert not follows_gradient(fit)


def test_a_bulky_run_thins_itself(monkeypatch):
    y = np.random.default_rng(0).normal(0, 1.15, 100)

    def centred(theta, tau):
        return -0.5 * np.sum((y - theta) ** 2 + (theta / tau) ** 2) - 100 * np.log(tau) - tau**2

    def length(bulky):
        monkeypatch.setattr(driver, "BULKY_VALUES", bulky)
        start = {"theta": y, "tau": 1.0}
        return mh.sample(centred, start, bounds={"tau": POSITIVE}, seed=1).draws.shape[1]

    monkeypatch.setattr(trajectories, "EFFECTIVE_SHARE", 0.0)
    assert 3 * length(0) < length(np.inf)


def test_the_metric_finds_real_directions_and_no_others():
    rng, d = np.random.default_rng(0), 200
    wide, stiff = np.linalg.qr(rng.standard_normal((d, 2)))[0].T
    root = np.eye(d) + 5 * np.outer(wide, wide) - 0.8 * np.outer(stiff, stiff)
    noise = rng.standard_normal((600, d))
    metric = fitted_metric(noise @ root, -noise @ np.linalg.inv(root), np.ones(d), 1e6, rng)
    table = metric.directions
    found = metric.scales[:, None] * (np.eye(d) + table.T * (metric.variances**0.5 - 1) @ table)
    assert np.linalg.cond(np.linalg.solve(found, root)) < 2.5 < 25 < np.linalg.cond(root)
    heavy = rng.standard_t(3, (2, 600, d))
    assert len(fitted_metric(*heavy, np.ones(d), 1e6, rng).variances) == 0
