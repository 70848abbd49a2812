"""The default sampler on awkward shapes: right, or not converged, and never wrong and converged."""

import numpy as np
import pytest
from scipy import stats

import mhkernels as mh
from tests import targets
from tests.common import POSITIVE, Y, normal, quietly, within_error

pytestmark = pytest.mark.usefixtures("no_unexpected_warnings")


@pytest.mark.parametrize("name", targets.KNOWN)
def test_the_default_recovers(name):
    target = targets.KNOWN[name]
    fit = mh.sample(target.function, target.start, bounds=target.bounds, ess=2000, seed=1)
    assert fit.converged
    assert mh.verify.against(fit, dict(zip(fit.names, target.marginals, strict=False)))


def test_that_check_notices_a_funnel_without_its_neck():
    def cut(x):
        return targets.funnel(x) if x[0] > -4.5 else -np.inf

    fit = mh.sample(cut, [0.0, 1.0, 1.0], ess=2000, seed=1)
    assert not mh.verify.against(fit, {"x[0]": stats.norm(0, 3)})


@pytest.mark.parametrize("warmup", [0, 1, 2, 5])
@pytest.mark.parametrize("moves", [None, mh.RandomWalk(), mh.Componentwise()])
def test_a_tiny_warmup_gives_a_valid_chain(warmup, moves):
    fit = quietly(targets.chain, np.full(10, 3.0), moves=moves, warmup=warmup, seed=1)
    assert mh.verify.against(fit, {"x[9]": stats.norm()})


def test_a_poor_short_run_says_what_to_do():
    with pytest.warns(mh.ConvergenceWarning, match=r"(?s)too few.*x\[.*leave out warmup=.*extend"):
        assert not mh.sample(targets.chain, np.full(10, 3.0), warmup=1, draws=30, seed=1).converged


IMPROPER = {
    "flat": (lambda x: 0.0, [0.0], None, r"x\[0\]"),
    "flat and positive": (lambda x: 0.0, [1.0], POSITIVE, r"x\[0\]"),
    "flat in the log": (lambda x: -np.log(x[0]), [1.0], POSITIVE, r"x\[0\]"),
    "ignored": (lambda x: -0.5 * x[0] ** 2, [0.0, 0.0], None, r"of x\[1\] is"),
    "only a sum": (lambda x: -0.5 * (x[0] + x[1]) ** 2, [0.0, 0.0], None, r"x\[0\], x\[1\]"),
    "separated": (lambda x: -np.logaddexp(0, -x[0]), [0.0], None, r"x\[0\]"),
}


@pytest.mark.parametrize("name", IMPROPER)
def test_an_improper_posterior_is_named(name):
    function, start, bounds, culprit = IMPROPER[name]
    with pytest.warns(mh.ConvergenceWarning, match=f"(?s){culprit}.*possibly improper"):
        assert not mh.sample(function, start, bounds=bounds, seed=1).converged


def test_mass_that_floating_point_cannot_hold_is_not_converged():
    with pytest.warns(mh.ConvergenceWarning, match="floating point"):
        mh.sample(lambda p: -0.95 * np.log1p(-p), 0.5, bounds=(0, 1), seed=1)


@pytest.mark.parametrize("start", [[0.0], [10.0], [-10.0], [[-10.0], [10.0]] * 2])
@pytest.mark.parametrize("moves", [None, mh.DifferentialEvolution(), mh.Tempering()])
def test_two_modes_get_their_weights(start, moves):
    fit = mh.sample(targets.two_modes, start, moves=moves, ess=2000, seed=1)
    assert within_error(fit.draws > 0, 0.7) and not within_error(fit.draws > 0, 0.5)
    np.testing.assert_allclose(fit.modes["weight"], [0.7, 0.3], atol=0.05)
    np.testing.assert_allclose(fit.modes["x[0]"], [10, -10], atol=0.1)


@pytest.mark.parametrize("chains", [1, 4])
def test_a_move_that_cannot_cross_between_modes_is_not_converged(chains):
    with pytest.warns(mh.ConvergenceWarning, match="disagree|hardly visit"):
        mh.sample(
            targets.two_modes, [10.0], moves=mh.Componentwise(), chains=chains, draws=5000, seed=1
        )


def test_without_a_search_chains_stay_with_their_start():
    fit = mh.sample(targets.two_modes, [10.0], moves=mh.Componentwise(), search=False, seed=1)
    assert fit.draws.min() > 0 and len(fit.modes) == 1


def test_no_chain_is_left_in_a_negligible_mode():
    def lopsided(x):
        return np.logaddexp(-40 - 0.5 * (x + 10) ** 2, -0.5 * (x - 10) ** 2)

    fit = mh.sample(lopsided, -10.0, seed=1)
    assert fit.draws.min() > 0 and len(fit.modes) == 1


def test_a_proposal_that_misses_a_tail_is_not_trusted(monkeypatch):
    """With its fit spoilt, the importance ratios and long stays must give the run away."""
    from dataclasses import replace

    from mhkernels.warmup.fitted.proposal import Fitted

    def narrow(self, share):
        mixture = replace(
            self.mixture, factor=0.3 * self.mixture.factor, dof=self.mixture.dof + 1e3
        )
        return replace(self, mixture=mixture)

    monkeypatch.setattr(Fitted, "guarded", narrow)
    with pytest.warns(mh.ConvergenceWarning, match="Pareto"):
        mh.sample(normal, [0.0, 0.0], moves=mh.Independence(), warmup=0, draws=1000, seed=1)


def test_a_run_goes_back_to_warmup_but_never_with_fixed_draws():
    options = {"moves": mh.RandomWalk(2.0), "seed": 1}
    assert abs(mh.sample(normal, [3000.0], **options).draws).max() < 6
    assert quietly(normal, [3000.0], draws=5000, **options).draws.max() > 1000


def test_a_near_gaussian_posterior_takes_few_evaluations():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 9)) * np.geomspace(0.01, 100, 9) + 1

    def regression(theta, X, y):
        return -len(y) * np.log(theta[9]) - 0.5 * np.sum((y - X @ theta[:9]) ** 2) / theta[9] ** 2

    args, bounds = (X, X @ rng.normal(size=9) + rng.normal(size=200)), {"x[9]": POSITIVE}
    assert mh.sample(regression, np.ones(10), args=args, bounds=bounds, seed=1).evaluations <= 8000


def test_the_stopping_rule_and_its_limits():
    summary = mh.sample(normal, np.ones(3), ess=5000, seed=1).summary()
    assert 5000 <= summary[["ess_bulk", "ess_tail"]].min().min() < 7500
    assert summary["r_hat"].max() <= 1.01
    for most in (50, 1000, 5000):
        with pytest.warns(mh.ConvergenceWarning, match="max_evaluations"):
            fit = mh.sample(normal, np.ones(3), ess=1e5, max_evaluations=most, seed=1)
        assert 0.5 * most < fit.evaluations <= most and not fit.converged
    assert "improper" not in "".join(fit.problems)


@pytest.mark.parametrize(("function", "d"), [(targets.chain, 100), (normal, 1000)])
def test_many_dimensions_without_gradients(function, d):
    fit = mh.sample(function, np.ones(d), ess=400, seed=1, gradient=False)
    assert mh.verify.against(fit, dict.fromkeys(fit.names[:: d // 10], stats.norm()))
    assert ("terms=True" in fit._repr_html_()) == (fit.evaluations > 500_000) == (d == 1000)


def test_a_slow_run_in_many_dimensions_is_advised_to_use_terms():
    with pytest.warns(mh.ConvergenceWarning, match="terms=True"):
        mh.sample(normal, np.ones(500), max_evaluations=100_000, seed=1, gradient=False)


def normal_mean(mu, y):
    return np.sum(stats.norm.logpdf(y, mu, 2.0)) + stats.norm.logpdf(mu, 1.0, 10.0)


def binomial(p):
    return stats.binom.logpmf(3, 20, p) + stats.beta.logpdf(p, 2, 5)


@pytest.mark.parametrize("moves", [None, mh.RandomWalk(1.5)])
def test_log_normalizer_matches_marginal_likelihoods(moves):
    exact = stats.multivariate_normal(np.ones(5), 4 * np.eye(5) + 100).logpdf(Y)
    value, error = mh.sample(normal_mean, 0.0, args=(Y,), moves=moves, seed=1).log_normalizer()
    assert abs(value - exact) < 5.5 * error < 0.1
    value, error = mh.sample(binomial, 0.5, bounds=(0, 1), moves=moves, seed=1).log_normalizer()
    assert abs(value - stats.betabinom.logpmf(3, 20, 2, 5)) < 5.5 * error < 0.1


@pytest.mark.parametrize(
    ("function", "start", "bounds", "exact"),
    [
        (targets.two_modes, [0.0], None, 0.5 * np.log(2 * np.pi)),
        (targets.funnel, [0.0] * 5, None, 2.5 * np.log(2 * np.pi) + np.log(3)),
        (lambda w: np.sum(np.log(w)), [0.2, 0.3, 0.5], mh.Simplex(), -np.log(120)),
        (lambda k: np.log(k + 1.0), 0, mh.Integer(0, 4), np.log(15)),
    ],
)
def test_log_normalizer_on_other_shapes(function, start, bounds, exact):
    value, error = mh.sample(function, start, bounds=bounds, seed=1).log_normalizer()
    assert abs(value - exact) < 5.5 * error < 0.2


def test_log_normalizer_is_refused_when_unreliable():
    with pytest.raises(ValueError, match="needs a converged fit"):
        quietly(normal, [0.0], draws=20, seed=1).log_normalizer()
    fit = mh.sample(
        lambda x: -np.sum(np.abs(x)), np.zeros(150), moves=mh.Componentwise(2.5), seed=1
    )
    with pytest.raises(ValueError, match="unreliable"):
        fit.log_normalizer()


def test_an_error_in_a_second_warmup_leaves_the_first_draws():
    def fails_later(x):
        calls.append(x)
        return [][0] if len(calls) > 15_000 else -0.5 * x**2

    calls, options = [], {"moves": mh.RandomWalk(2.0), "seed": 1, "compile": False}
    with pytest.raises(IndexError):
        mh.sample(fails_later, 3000.0, **options)
    partial = mh.last_fit()
    assert partial._run.warm_start is not None and partial.draws.shape[1] == 2500
    whole = quietly(lambda x: -0.5 * x**2, 3000.0, draws=2600, **options)
    with pytest.warns(mh.ConvergenceWarning):
        longer = partial.extend(100, log_density=lambda x: -0.5 * x**2)
    np.testing.assert_array_equal(longer.draws, whole.draws)
