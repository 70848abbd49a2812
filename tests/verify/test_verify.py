"""The checks pass what is right, at the stated rate, and fail what is wrong."""

import numpy as np
import pytest
from scipy import signal, stats

import mhkernels as mh
from mhkernels.verify import against, calibration, invariance

Y = np.array([-3, -2, 0.5, 0.5, 1.5])
VARIANCE = stats.invgamma(2.501, scale=7.251)
POSITIVE = (0, None)


def variance_density(sigma2, y):
    return -(1.001 + len(y) / 2) * np.log(sigma2) - (0.001 + np.sum((y + 0.5) ** 2) / 2) / sigma2


def corrected(x, rng):
    step = rng.standard_normal()
    return x * np.exp(step), step


def uncorrected(x, rng):
    return x * np.exp(rng.standard_normal()), 0.0


def correlated(distribution, seed, rho=0.8, shape=(4, 3000)):
    """Stationary autocorrelated chains with this marginal."""
    noise = np.random.default_rng(seed).standard_normal(shape)
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return distribution.ppf(stats.norm.cdf(signal.lfilter([1], [1, -rho], noise)))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (stats.norm(), stats.norm(0.25)),
        (stats.norm(), stats.norm(0, 1.3)),
        (stats.cauchy(), stats.t(3)),
        (stats.poisson(3), stats.poisson(3.5)),
        (stats.bernoulli(0.3), stats.bernoulli(0.4)),
        (stats.norm(1e9, 1e-3), stats.norm(1e9 + 1e-3, 1e-3)),
    ],
)
def test_against_tells_right_from_wrong(right, wrong):
    draws = correlated(right, 1)
    assert against(draws, right)
    assert not against(draws, wrong)


def test_against_raises_false_alarms_no_oftener_than_stated():
    reports = [
        against(correlated(stats.norm(), seed, shape=(4, 1500)), stats.norm(), false_alarm=0.1)
        for seed in range(150)
    ]
    alarms = sum(not report for report in reports)
    assert stats.binom.sf(alarms - 1, len(reports), 0.1) > 1e-6


def test_against_fails_draws_that_cannot_be_judged():
    stuck = np.repeat(stats.norm.ppf([[0.2], [0.4], [0.6], [0.8]]), 1000, axis=1)
    assert "too few to tell" in against(stuck, stats.norm()).problems[0]
    assert not against(correlated(stats.norm(), 1, shape=(2, 60)), stats.norm())
    for odd in (-0.1, np.nan):
        draws = correlated(stats.expon(), 1)
        draws[0, 5] = odd
        assert "outside the support" in against(draws, stats.expon()).problems[0]


def test_against_finds_parameters_by_name_label_and_column():
    draws = np.stack([correlated(stats.norm(mean), mean) for mean in range(3)], axis=2)
    assert against(draws, {"x": stats.norm([0, 1, 2])})
    assert against(draws, {"x[1]": stats.norm(1), 2: stats.norm(2)})
    report = against(draws, [stats.norm(0), stats.norm(0), stats.norm(2)])
    assert [problem[:4] for problem in report.problems] == ["x[1]"]
    assert list(report.table.index) == ["x[0]", "x[1]", "x[2]"]
    assert "FAILED" in repr(report)
    assert "FAILED" in report._repr_html_()


def test_against_takes_a_fit_and_a_conjugate_posterior():
    fit = mh.sample(variance_density, {"sigma2": 1.0}, args=(Y,), bounds=POSITIVE, seed=1)
    exact = mh.conjugate.normal_variance(Y, known_mean=-0.5, shape=0.001, scale=0.001)
    assert against(fit, exact).passed
    assert against(fit, {"sigma2": VARIANCE})
    assert not against(fit, stats.invgamma(3.501, scale=7.251))


@pytest.mark.parametrize(
    ("exact", "message"),
    [
        (stats.norm(), "one closed form for 2"),
        ({}, "empty"),
        ([stats.norm()], "1 closed forms for 2"),
        ({"y": stats.norm()}, "no parameter is called 'y'"),
        ({0: 3.0}, "SciPy distribution"),
        ({0: stats.norm(0, -1)}, "gives NaN"),
        ({"x": stats.norm([0, 1, 2])}, "has shape"),
    ],
)
def test_against_names_bad_input(exact, message):
    with pytest.raises((TypeError, ValueError), match=message):
        against(np.zeros((2, 50, 2)), exact)


def check(move, exact=VARIANCE, seed=1, **options):
    return invariance(
        move, variance_density, exact, args=(Y,), bounds=POSITIVE, seed=seed, **options
    )


def test_invariance_flags_the_uncorrected_log_scale_proposal():
    assert check(mh.Proposal(corrected))
    report = check(mh.Proposal(uncorrected))
    assert not report
    assert report.p_value < 1e-50


@pytest.mark.parametrize(
    "move",
    [mh.RandomWalk(1e9), mh.RandomWalk(1e-12), lambda x, rng: x],
    ids=["huge", "tiny", "own"],
)
def test_invariance_fails_a_kernel_that_never_moves(move):
    assert "hardly moved" in check(move, draws=1000).problems[0]


@pytest.mark.parametrize(
    "exact",
    [
        VARIANCE.rvs(2000, random_state=1),
        {"sigma2": VARIANCE},
        lambda rng: 7.251 / rng.gamma(2.501),
        lambda rng: {"sigma2": 7.251 / rng.gamma(2.501)},
        lambda rng, n: 7.251 / rng.gamma(2.501, size=n),
    ],
)
def test_invariance_takes_exact_draws_in_any_form(exact):
    assert check(None, exact, draws=2000)


def test_invariance_fails_draws_from_another_target():
    assert not check(None, stats.invgamma(3.501, scale=7.251))
    with pytest.raises(ValueError, match="not draws from this target"):
        check(None, np.append(VARIANCE.rvs(2000, random_state=1), -np.ones(20)))
    with pytest.raises(ValueError, match="at least 200"):
        check(None, np.ones(10))
    with pytest.raises(TypeError, match=r"mh\.Proposal"):
        check(corrected)
    with pytest.raises(ValueError, match="false_alarm"):
        check(None, false_alarm=1)


def test_invariance_sees_a_lost_dependence_in_the_log_density():
    def shuffled(x, rng):
        return rng.standard_normal(2)

    exact = stats.multivariate_normal(cov=[[1, 0.7], [0.7, 1]])
    report = invariance(shuffled, exact.logpdf, exact, draws=2000, steps=1, seed=1, compile=False)
    assert [problem.split(":")[0] for problem in report.problems] == ["log density"]


def test_invariance_raises_false_alarms_no_oftener_than_stated():
    reports = [check(mh.RandomWalk(1.0), seed=s, draws=400, false_alarm=0.1) for s in range(60)]
    alarms = sum(not report for report in reports)
    assert stats.binom.sf(alarms - 1, len(reports), 0.1) > 1e-6


def mean_density(mu, sd, y):
    return -0.5 * mu**2 - 0.5 * np.sum((y - mu) ** 2) / sd**2


def simulate(mu, rng):
    return rng.normal(mu, 1.0, 5)


def test_calibration_passes_a_density_that_matches_its_simulator():
    pytest.importorskip("matplotlib").use("agg")
    report = calibration(stats.norm(), simulate, mean_density, args=(1.0,), seed=1)
    assert report
    assert report.ranks.shape == (200, 2)
    assert [ax.get_title() for ax in np.ravel(report.plot())] == ["x", "log density"]


@pytest.mark.parametrize(("prior", "sd"), [(stats.norm(), 0.4), (stats.norm(3), 1.0)])
def test_calibration_flags_a_wrong_likelihood_or_prior(prior, sd):
    assert not calibration(prior, simulate, mean_density, args=(sd,), replications=100, seed=1)


def test_calibration_breaks_ties_between_integers():
    def log_density(k, y):
        return -0.5 * (y - k) ** 2

    def observe(parameters, rng):
        assert isinstance(parameters["k"], int)
        return {"y": rng.normal(parameters["k"])}

    prior, bounds = {"k": stats.randint(0, 3)}, {"k": mh.Integer(0, 2)}
    assert calibration(prior, observe, log_density, bounds=bounds, replications=60, seed=1)


def test_calibration_reports_data_that_the_density_rules_out():
    def log_density(mu, y):
        return -0.5 * mu**2 if y.min() > mu else -np.inf

    report = calibration(stats.norm(), simulate, log_density, compile=False, seed=1)
    assert "simulated from there" in report.problems[0]


def test_calibration_reports_fits_that_do_not_converge():
    options = {"moves": mh.RandomWalk(1e-3), "draws": 50, "warmup": 0, "replications": 20}
    report = calibration(stats.norm(), simulate, mean_density, args=(1.0,), seed=1, **options)
    assert report.unconverged == 20
    assert "did not converge" in report.problems[0]


def test_a_tail_with_no_draws_at_all_fails():
    draws = np.random.default_rng(0).random((4, 1000))
    assert mh.verify.against(draws, stats.uniform())
    assert not mh.verify.against(np.maximum(draws, 0.12), stats.uniform())
