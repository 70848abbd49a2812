"""The regression models, against statsmodels, closed forms and the textbook."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats

import mhkernels as mh
from tests.optimize import likelihoods as ll

pytestmark = pytest.mark.filterwarnings("error")
SWISS = "Fertility ~ Agriculture + Examination"
PEERS = {"linear": smf.ols, "logit": smf.logit, "probit": smf.probit, "poisson": smf.poisson}


def simulated(kind, n=300):
    rng = np.random.default_rng(n)
    table = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 50, n)})
    table["g"] = rng.choice(["a", "b", "c"], n)
    eta = 0.3 + 0.7 * table["x"] - 0.02 * table["z"] + 0.5 * (table["g"] == "b")
    responses = {"linear": eta + rng.normal(size=n), "poisson": rng.poisson(np.exp(eta))}
    return table.assign(y=responses.get(kind, 1 * (rng.random(n) < special.expit(eta))))


def peer_fit(kind, formula, table, **options):
    return PEERS[kind](formula, table, **options).fit(**{} if kind == "linear" else {"disp": 0})


def within_monte_carlo_error(fit, means):
    table = fit.summary()
    return fit.converged and np.all(abs(table["mean"] - means) < 4.5 * table["mcse_mean"])


@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize("kind", PEERS)
def test_maximum_matches_statsmodels(kind, n):
    formula, table = "y ~ x * g + np.log(z)", simulated(kind, n)
    result = getattr(mh.models, kind)(formula, table).maximize()
    peer = peer_fit(kind, formula, table)
    labels, is_linear = peer.params.index, kind == "linear"
    shrink = np.sqrt(peer.df_resid / n) if is_linear else 1
    assert isinstance(result, mh.Maximum)
    assert result.converged
    assert_allclose(result.estimate[labels], peer.params, rtol=1e-7)
    assert_allclose(result.stderr[labels], peer.bse * shrink, rtol=1e-6)
    assert result.log_density == pytest.approx(peer.llf, rel=1e-12)
    assert result.aic == pytest.approx(peer.aic + 2 * is_linear)
    assert result.bic == pytest.approx(peer.bic + np.log(n) * is_linear)
    assert_allclose(result.predict(table[7:9]), peer.predict(table[7:9]), rtol=1e-7)
    assert_allclose(result.predict(), peer.predict(), rtol=1e-6, atol=1e-12)


def test_swiss_maximum():
    result = mh.models.linear(SWISS, mh.datasets.swiss()).maximize()
    assert_allclose(result.estimate, [94.6096883, -0.0939975, -1.1950287, 86.654034], rtol=1e-6)
    assert_allclose(result.stderr, [7.573187, 0.0831164, 0.236614, 17.87536], rtol=1e-5)
    assert result.log_density == pytest.approx(-171.545315, abs=1e-6)
    reach = result.stderr * np.sqrt(47 * np.expm1(stats.chi2.ppf(0.95, 1) / 47))
    assert_allclose(result.interval(kind="profile")["high"][:3], (result.estimate + reach)[:3])
    assert "AIC 351.09" in repr(pickle.loads(pickle.dumps(result)))


@pytest.mark.parametrize(
    ("kind", "estimate", "height"),
    [
        ("logit", [-13.021347, 2.826113, 0.095158, 2.378688], -12.889634),
        ("probit", [-7.452320, 1.625810, 0.051729, 1.426332], -12.818804),
    ],
)
def test_spector_maximum(kind, estimate, height):
    build = getattr(mh.models, kind)
    X, y = ll.spector_arrays()
    for model in (build("GRADE ~ GPA + TUCE + PSI", ll.spector()), build(y, X)):
        assert_allclose(model.maximize().estimate, estimate, atol=5e-7)
        assert model.maximize().log_density == pytest.approx(height, abs=1e-6)


def test_profile_of_a_logit_is_a_likelihood_ratio_test():
    X, y = ll.spector_arrays()
    result = mh.models.logit(y, X).maximize()
    for end in result.interval(kind="profile", names="beta[3]").iloc[0]:
        held = sm.GLM(y, X[:, :3], sm.families.Binomial(), offset=end * X[:, 3]).fit()
        assert 2 * (result.log_density - held.llf) == pytest.approx(stats.chi2.ppf(0.95, 1))


def test_longley_keeps_its_digits():
    data = sm.datasets.longley.load_pandas()
    result = mh.models.linear(data.endog, sm.add_constant(data.exog)).maximize()
    # NIST's certified values.
    assert_allclose(result.estimate[:2], [-3482258.63459582, 15.0618722713733], rtol=1e-9)


def test_swiss_posterior_under_the_textbook_prior():
    model = mh.models.linear(SWISS, mh.datasets.swiss(), var=1000, shape=0.001, scale=0.001)
    fit = model.sample(ess=20_000, seed=1)
    assert within_monte_carlo_error(fit, [88.85849, -0.036581, -1.033854, 98.0591])
    assert_allclose(fit.summary()["sd"], [7.88867, 0.086899, 0.247500, 22.1790], rtol=0.04)
    *beta, sigma2 = fit.draws[0, 0]
    prior = stats.norm.logpdf(beta, 0, 1000**0.5).sum() + stats.invgamma.logpdf(
        sigma2, 1e-3, 0, 1e-3
    )
    assert fit.compiled
    assert_allclose(fit.log_density[0, 0], prior + ll.regression(beta, sigma2, *ll.swiss_arrays()))


def test_linear_prediction_under_a_vague_prior_is_classical():
    table = mh.datasets.swiss()
    fit = mh.models.linear(SWISS, table, sd=1e5).sample(ess=40_000, seed=1)
    peer = smf.ols(SWISS, table).fit().get_prediction(table[:3]).summary_frame()
    new, mean = fit.predict(table[:3]), fit.predict(table[:3], "mean")
    assert list(new.index) == list(table.index[:3])
    assert_allclose(new["mean"], peer["mean"], atol=0.07)
    assert_allclose(new[["low", "high"]], peer[["obs_ci_lower", "obs_ci_upper"]], atol=0.7)
    assert_allclose(mean[["low", "high"]], peer[["mean_ci_lower", "mean_ci_upper"]], atol=0.2)


@pytest.mark.parametrize("kind", ["logit", "probit", "poisson"])
def test_posterior_matches_quadrature(kind):
    table = simulated(kind, 25)
    fit = getattr(mh.models, kind)("y ~ x", table, mean=[0.5, 0], sd=[1, 2]).sample(seed=1)
    a, b = np.meshgrid(*[np.linspace(-6, 6, 241)] * 2)
    eta = a[..., None] + b[..., None] * table["x"].to_numpy()
    law = {
        "logit": lambda eta: stats.bernoulli(special.expit(eta)),
        "probit": lambda eta: stats.bernoulli(special.ndtr(eta)),
        "poisson": lambda eta: stats.poisson(np.exp(eta)),
    }[kind]
    weight = np.exp(law(eta).logpmf(table["y"]).sum(axis=-1) - (a - 0.5) ** 2 / 2 - b**2 / 8)
    evidence, error = fit.log_normalizer()
    assert abs(evidence - np.log(weight.sum() * 0.05**2 / (4 * np.pi))) < 4.5 * error
    assert fit.compiled
    assert within_monte_carlo_error(fit, [np.average(v, weights=weight) for v in (a, b)])

    at_draws = law(fit["Intercept"][..., None] + fit["x"][..., None] * table["x"].to_numpy())
    assert_allclose(fit.pointwise_log_likelihood()["y"], at_draws.logpmf(table["y"]), atol=1e-9)
    assert_allclose(fit.observed["y"], table["y"])
    assert_allclose(fit.predictive(kind="mean"), at_draws.mean())
    errors = (fit.predictive() - at_draws.mean()) / at_draws.std()
    assert abs(errors.mean()) < 4.5 / np.sqrt(errors.size)


@pytest.mark.parametrize("kind", ["linear", "logit"])
def test_default_prior_ignores_units_and_origin(kind):
    table = simulated(kind, 20)
    unit = 1e-6 if kind == "linear" else 1
    moved = table.assign(x=1e7 * table["x"] + 3e9, y=(table["y"] + 50 * (unit < 1)) * unit)
    fits = [getattr(mh.models, kind)("y ~ x", t).sample(ess=10_000, seed=1) for t in (table, moved)]
    first, second = (fit.summary().loc["x"] for fit in fits)
    assert abs(second["mean"] * 1e7 / unit - first["mean"]) < 6.5 * first["mcse_mean"]
    assert second["sd"] * 1e7 / unit == pytest.approx(first["sd"], rel=0.05)


def test_a_fit_keeps_its_model():
    fit = mh.models.linear(SWISS, mh.datasets.swiss()).sample(draws=1000, seed=1)
    sigma = np.sqrt(fit["sigma2"])[..., None]
    expected = stats.norm.logpdf(fit.observed["Fertility"], fit.predictive(kind="mean"), sigma)
    assert_allclose(fit.pointwise_log_likelihood()["Fertility"], expected)
    assert fit.extend(draws=10).discard(5).predictive().shape == (4, 1005, 47)
    new = {"Agriculture": 50, "Examination": 10}
    assert pickle.loads(pickle.dumps(fit)).predict(new).equals(fit.predict(new))


def test_exposure():
    table = simulated("poisson")
    peer = peer_fit("poisson", "y ~ x", table, exposure=table["z"])
    by_name = mh.models.poisson("y ~ .", table[["y", "x", "z"]], exposure="z").maximize()
    by_value = mh.models.poisson("y ~ x", table, exposure=table["z"]).maximize()
    assert_allclose(by_name.estimate, peer.params)
    assert by_value.log_density == pytest.approx(peer.llf)
    assert_allclose(by_name.predict(table), peer.predict())
    assert_allclose(by_value.predict(table, exposure=2) * table["z"], 2 * peer.predict())
    with pytest.raises(ValueError, match="exposure="):
        by_value.predict(table)


def test_huge_counts():
    x = np.linspace(0, 1, 50)
    y = np.random.default_rng(0).poisson(np.exp(10 + 15 * x))
    model = mh.models.poisson("y ~ x", {"x": x, "y": y})
    result = model.maximize()
    assert np.all(abs(result.estimate - [10, 15]) < 4 * result.stderr)
    assert within_monte_carlo_error(model.sample(seed=1), result.estimate)
