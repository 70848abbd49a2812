"""The five Metropolis-Hastings cases of a first course, with its proposals and by default."""

import numpy as np
import pytest
from scipy import stats

import mhkernels as mh
from tests.common import POSITIVE, Y, swiss, within_error

pytestmark = pytest.mark.usefixtures("no_unexpected_warnings")


def mean_normal_prior(mu, y):
    return -0.5 * np.sum((y - mu) ** 2) / 3.6 - 0.5 * mu**2 / 100


def mean_uniform_prior(mu, y):
    if not -3 < mu < 1.5:
        return -np.inf
    return -0.5 * np.sum((y - mu) ** 2) / 3.6


def variance(sigma2, y):
    return -(1.001 + len(y) / 2) * np.log(sigma2) - (0.001 + 0.5 * np.sum((y + 0.5) ** 2)) / sigma2


def both(mu, sigma2, y):
    scatter = 0.001 + 0.5 * np.sum((y - mu) ** 2)
    return -0.5 * mu**2 / 100 - (1.001 + len(y) / 2) * np.log(sigma2) - scatter / sigma2


SD = np.sqrt(3.6 / 5)
ONE_PARAMETER = {
    "normal prior": (mean_normal_prior, 0.0, None, 2, 0.4468, stats.norm(-0.496426, 0.845490)),
    "uniform prior": (
        mean_uniform_prior, 0.0, None, 2, 0.4421, stats.truncnorm(-2.5 / SD, 2 / SD, -0.5, SD)
    ),
    "variance": (variance, 1.0, POSITIVE, 1, 0.5868, stats.invgamma(2.501, scale=7.251)),
}  # fmt: skip


@pytest.mark.parametrize("case", ONE_PARAMETER)
def test_one_parameter(case):
    function, start, bounds, scale, rate, exact = ONE_PARAMETER[case]
    common = {"args": (Y,), "bounds": bounds, "seed": 1}
    fixed = mh.sample(function, start, moves=mh.RandomWalk(scale), draws=100_000, **common)
    assert mh.verify.against(fixed, exact)
    assert fixed.acceptance.iloc[0] == pytest.approx(rate, abs=0.005)
    assert mh.verify.against(mh.sample(function, start, ess=10_000, **common), exact)


def test_a_log_scale_walk_without_its_correction_is_caught():
    def uncorrected(x, rng):
        return x * np.exp(rng.normal()), 0.0

    fit = mh.sample(variance, 1.0, args=(Y,), moves=mh.Proposal(uncorrected), draws=100_000, seed=1)
    assert fit.acceptance.iloc[0] == pytest.approx(0.5310, abs=0.005)
    assert not mh.verify.against(fit, stats.invgamma(2.501, scale=7.251))
    assert mh.verify.against(fit, stats.invgamma(3.501, scale=7.251))


@pytest.mark.parametrize(
    "options", [{"moves": mh.RandomWalk(1.0), "draws": 100_000}, {"ess": 20_000}]
)
def test_mean_and_variance(options):
    start, bounds = {"mu": 0.0, "sigma2": 1.0}, {"sigma2": POSITIVE}
    fit = mh.sample(both, start, args=(Y,), bounds=bounds, seed=2, **options)
    assert within_error(fit["mu"], -0.493253)
    assert within_error((fit["mu"] + 0.493253) ** 2, 1.16167**2)
    below = fit["sigma2"][..., None] < [1.52576, 4.30038, 20.0224]
    assert within_error(below, [0.05, 0.5, 0.95])
    assert not within_error(below, [0.05, 0.53, 0.95])


MEANS = np.array([88.85849, -0.036581, -1.033854, 98.0591])
SDS = np.array([7.88867, 0.086899, 0.247500, 22.1790])


def test_swiss_componentwise():
    fit = swiss(moves=mh.Componentwise(1.0), draws=100_000, thin=10, warmup=20_000, seed=3)
    assert list(fit.acceptance.index) == fit.names
    np.testing.assert_allclose(fit.acceptance, [0.784, 0.033, 0.099, 0.250], atol=0.003)
    assert within_error(fit.draws, MEANS)
    assert not within_error(fit["sigma2"], 93.5)  # the mean without the Jacobian


def test_swiss_by_default():
    fit = swiss(ess=20_000, seed=3)
    assert fit.converged and fit.compiled
    assert within_error(fit.draws, MEANS)
    assert within_error((fit.draws - MEANS) ** 2, SDS**2)


def test_swiss_defeats_a_fixed_joint_walk():
    with pytest.warns(mh.ConvergenceWarning, match=r"beta\[0\][\s\S]*leave out moves="):
        assert not swiss(moves=mh.RandomWalk(1.0), draws=2000, seed=3).converged
