import doctest
import pickle
from decimal import Decimal
from pathlib import Path
from unittest.mock import Mock

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from mhkernels import datasets
from mhkernels.conjugate import (
    beta_binomial,
    gamma_poisson,
    normal_mean,
    normal_variance,
    regression,
)
from reference import conjugate as reference

Y = [-3, -2, 0.5, 0.5, 1.5]
SWISS = datasets.swiss()
FERTILITY, DESIGN = SWISS["Fertility"], sm.add_constant(SWISS[["Agriculture", "Examination"]])

quick = settings(derandomize=True, deadline=None, max_examples=40)
positives = st.floats(0.1, 30)
numbers = st.floats(-20, 20)
samples = st.lists(numbers, min_size=1, max_size=12).map(np.array)

# a, b, successes, trials, mode, mean, variance, equal-tailed interval, highest-density interval
COIN_TABLE = [
    (1, 1, 1, 10, 0.1, 0.1666667, 0.01068376, (0.0228312, 0.4127799), (0.0063015, 0.3675132)),
    (1, 1, 10, 100, 0.1, 0.1078431, 0.00093411, (0.0556372, 0.1745528), (0.0514695, 0.168664)),
    (
        24.9,
        58.1,
        1,
        10,
        0.2736264,
        0.2784946,
        0.00213761,
        (0.1926792, 0.3733314),
        (0.1897166, 0.3699332),
    ),
    (
        24.9,
        58.1,
        10,
        100,
        0.1872928,
        0.1907104,
        0.0008388,
        (0.1372776, 0.2505418),
        (0.1352025, 0.2481195),
    ),
    (2, 2, 1, 10, 0.1666667, 0.2142857, 0.01122449, (0.0503811, 0.4544711), (0.032271, 0.4210344)),
    (2, 2, 10, 100, 0.1078431, 0.1153846, 0.0009721, (0.061671, 0.183057), (0.0576008, 0.177427)),
]


@pytest.mark.parametrize("row", COIN_TABLE)
def test_beta_binomial_table(row):
    a, b, successes, trials, mode, mean, var, eti, hdi = row
    posterior = beta_binomial(successes, trials, a, b)
    assert (posterior.mode, posterior.mean) == approx((mode, mean), abs=5e-8)
    assert posterior.var == approx(var, abs=5e-9)
    assert posterior.interval(kind="eti") == approx(eti, abs=5e-8)
    assert posterior.interval() == approx(hdi, abs=5e-8)
    assert posterior.prior_weight == approx((a + b) / (trials + a + b))


def test_the_grid_method_comes_close_to_the_exact_hdi():
    posterior, grid = beta_binomial(1, 10, 24.9, 58.1), np.linspace(0, 1, 1001)
    assert reference.grid_hdi(grid, posterior.dist.pdf(grid)) == approx(
        posterior.interval(), abs=1e-3
    )


def test_the_posteriors_that_the_samplers_aim_at():
    normal = normal_mean(Y, known_var=3.6, var=100)
    assert (normal.mean, normal.sd) == approx((-0.496426, 0.845490), abs=5e-7)
    uniform = normal_mean(Y, known_var=3.6, bounds=(-3, 1.5))
    assert (uniform.mean, uniform.sd) == approx((-0.516818, 0.816095), abs=5e-7)
    variance = normal_variance(Y, -0.5, shape=0.001, scale=0.001)
    assert (variance.shape, variance.scale, variance.mean) == approx(
        (2.501, 7.251, 4.830779), abs=5e-7
    )
    assert variance.interval(0.9, "eti") == approx((1.309602, 12.649965), abs=5e-7)
    assert variance.summary().loc["sigma2", "median"] == approx(3.331150, abs=5e-7)


def assert_is_weighted_average(posterior, mle):
    weight = posterior.prior_weight
    assert posterior.mean == approx(weight * posterior.prior.mean() + (1 - weight) * mle, abs=1e-9)


@quick
@given(st.integers(0, 500), st.integers(1, 500), positives, positives)
def test_beta_binomial_is_the_references(successes, failures, a, b):
    arguments = successes, successes + failures, a, b
    posterior = beta_binomial(*arguments)
    assert posterior.dist.args == approx(reference.beta_binomial(*arguments))
    assert posterior.log_evidence == approx(reference.beta_binomial_log_evidence(*arguments))
    assert_is_weighted_average(posterior, successes / (successes + failures))


@quick
@given(samples, positives, numbers, positives)
def test_normal_mean_is_the_references(y, known_var, mean, var):
    posterior = normal_mean(y, known_sd=known_var**0.5, mean=mean, sd=var**0.5)
    assert (posterior.mean, posterior.var) == approx(reference.normal_mean(y, known_var, mean, var))
    assert (posterior.dist.mean(), posterior.dist.var()) == approx((posterior.mode, posterior.var))
    assert posterior.log_evidence == approx(
        reference.normal_mean_log_evidence(y, known_var, mean, var)
    )
    assert_is_weighted_average(posterior, y.mean())


@settings(quick, max_examples=15)
@given(samples, st.floats(20, 100), numbers, positives)
def test_normal_mean_under_a_uniform_prior_is_the_references(y, known_var, low, width):
    arguments = y, known_var, low, low + width
    posterior = normal_mean(y, known_var=known_var, bounds=(low, low + width))
    expected = reference.normal_mean_uniform(*arguments)
    assert (posterior.mean, posterior.var) == approx(expected.stats())
    assert posterior.interval(kind="eti") == approx(expected.interval(0.95))
    assert posterior.log_evidence == approx(reference.normal_mean_uniform_log_evidence(*arguments))
    assert posterior.prior_weight is None


def test_normal_mean_under_a_half_normal_prior():
    posterior = normal_mean(Y, known_var=3.6, sd=2, bounds=(0, None))

    def joint(mu):
        return 2 * mpmath.npdf(mu, 0, 2) * mpmath.fprod(mpmath.npdf(y, mu, 3.6**0.5) for y in Y)

    evidence = mpmath.quad(joint, [0, 5, 20])
    assert posterior.log_evidence == approx(float(mpmath.log(evidence)))
    assert posterior.mean == approx(
        float(mpmath.quad(lambda mu: mu * joint(mu), [0, 5, 20]) / evidence)
    )


def test_data_far_outside_a_uniform_prior_leave_an_exponential_at_the_bound():
    posterior = normal_mean([-1e4], known_sd=1, bounds=(0, 1))
    assert (posterior.mode, posterior.mean, posterior.sd) == approx((0, 1e-4, 1e-4), rel=1e-7)
    assert posterior.interval() == approx((0, -1e-4 * np.log(0.05)))
    assert posterior.log_evidence == approx(stats.norm.logsf(1e4), rel=1e-14)


def test_a_large_offset_costs_no_digits():
    y = np.array([0.25, -0.5, 1.0]) / 1024
    near, far = (
        normal_mean(y + offset, known_sd=1e-3, mean=offset, sd=1e-2) for offset in (0, 2.45e6)
    )
    assert far.log_evidence == approx(near.log_evidence)


@quick
@given(samples, numbers, st.floats(1.1, 30), positives)
def test_normal_variance_is_the_references(y, known_mean, shape, scale):
    arguments = y, known_mean, shape, scale
    posterior = normal_variance(y, known_mean, shape=shape, scale=scale)
    assert (posterior.shape, posterior.scale) == approx(reference.normal_variance(*arguments))
    assert posterior.log_evidence == approx(reference.normal_variance_log_evidence(*arguments))
    assert_is_weighted_average(posterior, np.mean((y - known_mean) ** 2))


@quick
@given(st.lists(st.tuples(st.integers(0, 60), positives), min_size=1), positives, positives)
def test_gamma_poisson_is_the_references(rows, shape, rate):
    counts, exposure = np.transpose(rows)
    arguments = counts, shape, rate, exposure
    posterior = gamma_poisson(counts, shape=shape, rate=rate, exposure=exposure)
    assert (posterior.shape, posterior.rate) == approx(reference.gamma_poisson(*arguments))
    assert posterior.log_evidence == approx(reference.gamma_poisson_log_evidence(*arguments))
    assert_is_weighted_average(posterior, counts.sum() / exposure.sum())


@quick
@given(st.integers(1, 20), st.integers(1, 4), st.floats(1.1, 30), positives)
def test_regression_is_the_references(rows, columns, shape, scale):
    rng = np.random.default_rng([rows, columns])
    X, y = rng.normal(size=(rows, columns)), rng.normal(size=rows)
    mean, root = rng.normal(size=columns), rng.normal(size=(columns, columns + 2))
    arguments = X, y, mean, root @ root.T, shape, scale
    posterior = regression(y, X, mean=mean, var=root @ root.T, shape=shape, scale=scale)
    centre, cov, *variance = reference.regression(*arguments)
    assert posterior.mean.to_numpy() == approx(centre)
    assert (posterior.sigma2.shape, posterior.sigma2.scale) == approx(variance)
    assert posterior.cov.to_numpy() == approx(cov * variance[1] / (variance[0] - 1))
    assert posterior.var.to_numpy() == approx(np.diag(posterior.cov))
    assert posterior.log_evidence == approx(reference.regression_log_evidence(*arguments))
    assert posterior.dist.shape == approx(cov * variance[1] / variance[0])
    assert posterior.prior.shape == approx(root @ root.T * scale / shape)
    assert posterior["beta[0]"].prior.mean() == approx(mean[0])
    weight, least_squares = posterior.prior_weight.to_numpy(), np.linalg.lstsq(X, y)[0]
    assert weight @ mean + least_squares - weight @ least_squares == approx(centre)


@pytest.mark.parametrize("units", [[1, 1, 1], [1, 1e-9, 1e9]])
def test_a_flat_regression_is_least_squares_in_any_units(units):
    posterior, fitted = regression(FERTILITY, DESIGN * units), sm.OLS(FERTILITY, DESIGN).fit()
    assert (posterior.mean * units).to_dict() == approx(fitted.params.to_dict())
    ends = posterior.interval().drop("sigma2").mul(units, axis=0)
    assert ends.to_numpy() == approx(fitted.conf_int().to_numpy())
    assert posterior.sigma2.scale / posterior.sigma2.shape == approx(fitted.scale)
    assert list(posterior.summary().index) == [*DESIGN, "sigma2"]


def test_regression_matches_priors_and_new_rows_by_label():
    expected = regression(FERTILITY, DESIGN, mean=[70, 0, -1], sd=[10, 1, 2]).mean
    mean = {"Examination": -1, "const": 70, "Agriculture": 0}
    var = pd.DataFrame(np.diag([100, 1, 4]), DESIGN.columns, DESIGN.columns).iloc[::-1]
    first = regression(FERTILITY[:9], DESIGN[:9], mean=mean, var=var)
    pd.testing.assert_series_equal(
        first.update(FERTILITY[9:], DESIGN.iloc[9:, ::-1]).mean, expected
    )


PEAKED = [
    beta_binomial(1, 3, 0.2, 0.5),
    beta_binomial(2, 3, 0.5, 0.2),
    beta_binomial(3, 10**7),
    beta_binomial(5, 10),
    gamma_poisson([1]),
    gamma_poisson([10**9]),
    normal_variance([1.0], 0),
    normal_variance(np.multiply(Y, 1e-9), 0),
    normal_variance([], 0, shape=0.1, scale=1),
    normal_mean(Y, known_var=3.6),
    normal_mean(Y, known_var=3.6, bounds=(-3, 1.5)),
    regression(FERTILITY, DESIGN)["const"],
]


@pytest.mark.parametrize("level", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("posterior", PEAKED, ids=range(len(PEAKED)))
def test_an_hdi_holds_its_level_between_equal_densities(posterior, level):
    low, high = posterior.interval(level)
    assert low < posterior.mode < high
    assert posterior.dist.cdf(high) - posterior.dist.cdf(low) == approx(level, rel=1e-8)
    assert posterior.dist.pdf(low) == approx(posterior.dist.pdf(high), rel=1e-5, abs=0)


def test_the_hdi_of_a_monotone_density_starts_at_the_edge():
    assert beta_binomial(0, 10).interval() == (0, approx(1 - 0.05 ** (1 / 11)))
    assert beta_binomial(10, 10).interval() == (approx(0.05 ** (1 / 11)), 1)
    assert gamma_poisson([0], shape=1).interval() == (0, approx(-np.log(0.05)))
    assert normal_mean(Y, known_var=3.6, bounds=(0.1, 7)).interval()[0] == 0.1
    assert [beta_binomial(k, 3, 0.5, 0.5).mode for k in (0, 3)] == [0, 1]


def test_the_hdi_reaches_an_edge_that_is_near_the_mode():
    assert beta_binomial(0, 10, 1.0001).interval() == approx(
        beta_binomial(0, 10).interval(), abs=1e-4
    )
    assert beta_binomial(10, 10, 1, 1.0001).interval() == approx(
        beta_binomial(10, 10).interval(), abs=1e-4
    )
    posterior = normal_mean(Y, known_var=3.6, bounds=(-0.7, 9))
    assert posterior.interval() == approx((-0.7, posterior.dist.ppf(0.95)))


@pytest.mark.parametrize(("a", "b"), [(0.5, 0.5), (0.3, 0.8), (0.9, 0.2), (1, 1), (1, 0.5)])
@pytest.mark.parametrize("level", [0.2, 0.95])
def test_the_hdi_of_a_u_or_a_flat_density_is_the_shortest_interval(a, b, level):
    posterior = beta_binomial(0, 0, a, b)
    low, high = posterior.interval(level)
    below = np.linspace(0, 1 - level, 501)
    widths = posterior.dist.isf(1 - level - below) - posterior.dist.ppf(below)
    assert high - low == approx(widths.min())
    assert posterior.dist.cdf(high) - posterior.dist.cdf(low) == approx(level)
    assert np.isnan(posterior.mode) == ((a, b) != (1, 0.5))


@pytest.mark.parametrize(
    ("fit", "data"),
    [
        (lambda *data: beta_binomial(*data, 2, 3), ([1, 0, 4, 2], [3, 2, 9, 2])),
        (lambda counts: gamma_poisson(counts, shape=2, rate=3), ([1, 0, 4, 2],)),
        (lambda y: normal_mean(y, known_var=2, mean=1, sd=3), (Y,)),
        (lambda y: normal_mean(y, known_var=2, bounds=(-1, 3)), (Y,)),
        (lambda y: normal_variance(y, 1, shape=2, scale=3), (Y,)),
        (lambda y, X: regression(y, X, sd=3, shape=2, scale=3), (FERTILITY, DESIGN)),
    ],
)
def test_updating_equals_one_batch_and_changes_nothing(fit, data):
    first, whole = fit(*(each[:2] for each in data)), fit(*data)
    before = repr(first)
    updated = pickle.loads(pickle.dumps(first)).update(*(each[2:] for each in data))
    pd.testing.assert_frame_equal(updated.summary(), whole.summary(), rtol=1e-9)
    assert updated.log_evidence == approx(whole.log_evidence)
    assert first.update(*(each[:0] for each in data)).log_evidence == approx(first.log_evidence)
    assert repr(first) == before


def test_an_improper_prior_has_no_distribution_and_no_evidence():
    for posterior in (
        beta_binomial(1, 3, 0, 0),
        gamma_poisson([2]),
        normal_mean(Y, known_var=1),
        normal_variance(Y, 0),
        regression(FERTILITY, DESIGN, shape=1, scale=1),
    ):
        assert (posterior.prior, posterior.log_evidence) == (None, None)


@pytest.mark.parametrize(
    "counts",
    [
        (1, 0, 1),
        [True, False, True],
        [Decimal(1), 0, 1.0],
        np.array([1, 0, 1], np.uint8),
        np.array([[1], [0], [1]], np.float32),
        np.ma.array([1, 0, 1]),
        pd.DataFrame({"k": [1, 0, 1]}, dtype="Int64"),
        *(
            pd.Series([1, 0, 1], index=[7, 3, 5], dtype=kind)
            for kind in ("Int8", "Float64", "boolean", "category", object)
        ),
    ],
)
def test_any_container_gives_the_clean_result(counts):
    assert beta_binomial(counts, 1).dist.args == (3, 2)
    assert normal_mean(counts, known_var=1).mean == approx(2 / 3, rel=1e-15)


BAD_INPUT = {
    "successes must not exceed trials, but is 11": lambda: beta_binomial(11, 10),
    "successes must be a whole number.* 0.3": lambda: beta_binomial(0.3, 10),
    "trials must be a whole number.* -1 at position 1": lambda: beta_binomial([0, 0], [1, -1]),
    "trials needs one value, or one for each of the 2": lambda: beta_binomial([0, 0], [1, 1, 1]),
    "a must be 0 or more": lambda: beta_binomial(1, 2, a=-1),
    "b must be one number": lambda: beta_binomial(1, 2, b=[1, 2]),
    "improper: a=0": lambda: beta_binomial(0, 2, 0, 0),
    "different indexes": lambda: beta_binomial(pd.Series([1, 2]), pd.Series([5, 6], index=[1, 0])),
    "level must be between": lambda: beta_binomial(1, 2).interval(95),
    "kind must be": lambda: beta_binomial(1, 2).interval(kind="hpd"),
    "counts must have no missing.* position 1": lambda: gamma_poisson(pd.array([1, None], "Int64")),
    "counts must have no missing.* position 0": lambda: gamma_poisson(np.ma.masked_less([1, 5], 2)),
    "counts must be 0 where exposure is": lambda: gamma_poisson([1], exposure=0),
    "exposure must be 0 or more": lambda: gamma_poisson([1], exposure=-1),
    "improper: shape=0": lambda: gamma_poisson([]),
    "y must have no missing": lambda: normal_variance(pd.Series([True, None], dtype="boolean"), 0),
    "y must be finite": lambda: normal_variance([1, np.inf], 0),
    "y must hold real numbers.*1.5": lambda: normal_variance(["1.5"], 0),
    "y must hold real numbers.*1j": lambda: normal_variance([1j], 0),
    "y must hold real numbers.*2020": lambda: normal_variance(pd.to_datetime(["2020-01-01"]), 0),
    "y must be one-dimensional": lambda: normal_variance(np.ones((2, 2)), 0),
    "y has rows of different lengths": lambda: normal_variance([[1], [1, 2]], 0),
    "never differs from known_mean": lambda: normal_variance([1, 1], 1),
    "as known_sd or known_var": lambda: normal_mean(Y, sd=1),
    "sd or var, not both": lambda: normal_mean(Y, known_sd=1, sd=1, var=1),
    "known_sd must be positive": lambda: normal_mean(Y, known_sd=-1),
    "mean needs its spread": lambda: normal_mean(Y, known_sd=1, mean=2),
    "low < high": lambda: normal_mean(Y, known_sd=1, bounds=(1, 1)),
    "bounds must be a pair": lambda: normal_mean(Y, known_sd=1, bounds=3),
    "y is empty": lambda: normal_mean([], known_sd=1),
    r"\['const', 'one'\] are collinear": lambda: regression(FERTILITY, DESIGN.assign(one=2)),
    "2 rows for 3 columns": lambda: regression(FERTILITY[:2], DESIGN[:2]),
    "fits y exactly": lambda: regression(DESIGN.sum(axis=1), DESIGN),
    "Column 'name' of X must hold real": lambda: regression(FERTILITY, DESIGN.assign(name="a")),
    r"X must have shape \(5, 3\)": lambda: regression(Y, DESIGN),
    "y must be one-dimensional, not of shape .47, 3": lambda: regression(DESIGN, FERTILITY),
    "one label for each": lambda: regression(FERTILITY, DESIGN, names=["a"]),
    "named 'sigma2'": lambda: regression(FERTILITY, DESIGN.assign(sigma2=range(47))),
    "positive definite": lambda: regression(FERTILITY, DESIGN, var=np.ones((3, 3))),
    "symmetric": lambda: regression(FERTILITY, DESIGN, var=np.triu(np.ones((3, 3)))),
    "sd is labelled": lambda: regression(FERTILITY, DESIGN, sd={"Const": 1}),
    "X has columns": lambda: regression(FERTILITY, DESIGN).update(FERTILITY, SWISS),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_names_its_cause(message):
    with pytest.raises((ValueError, TypeError), match=message):
        BAD_INPUT[message]()


def test_labels_are_escaped_in_html():
    for posterior in (beta_binomial(1, 2, name="<b>"), regression(Y, np.ones(5), names=["<b>"])):
        assert "<b>" in repr(posterior)
        assert "&lt;b&gt;" in posterior._repr_html_()
        assert "<b>" not in posterior._repr_html_()


def test_plots_are_drawn_by_the_plots_module(monkeypatch):
    plots, posterior = Mock(), beta_binomial(1, 10)
    monkeypatch.setattr("mhkernels.conjugate.posterior.plots", plots)
    assert posterior.plot("axes", level=0.5) is plots.density.return_value
    plots.density.assert_called_once_with(posterior, level=0.5, kind="hdi", ax="axes")
    assert posterior.plot_prior_posterior("axes") is plots.prior_posterior.return_value
    plots.prior_posterior.assert_called_once_with(posterior, ax="axes")


def test_the_manual_shows_real_output():
    text = (Path(__file__).parents[2] / "docs" / "conjugate.md").read_text(encoding="utf-8")
    examples = doctest.DocTestParser().get_doctest(text.replace("```", "\n"), {}, "manual", None, 0)
    results = doctest.DocTestRunner(
        optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    ).run(examples)
    assert results.attempted
    assert not results.failed
