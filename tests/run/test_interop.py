"""The real ArviZ and corner take our fits and samplers."""

import numpy as np
import pytest
from scipy import stats

import mhkernels as mh
from mhkernels import emcee

az = pytest.importorskip("arviz")
pytest.importorskip("matplotlib").use("agg")

Y = np.random.default_rng(1).normal([[0.0], [2.0]], 1.0, (2, 15))


def log_density(mu, sigma, y):
    pointwise = -np.log(sigma) - 0.5 * ((y - mu[:, None]) / sigma) ** 2 - 0.5 * np.log(2 * np.pi)
    return np.sum(pointwise), {"gap": mu[1] - mu[0], "y": pointwise}


@pytest.fixture(scope="module")
def fit():
    start = {"mu": np.zeros(2), "sigma": 1.0}
    return mh.sample(
        log_density, start, args=(Y,), bounds={"sigma": (0, None)}, derived=True, seed=1
    )


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pytest.importorskip("matplotlib.pyplot").close("all")


def elpd(data):
    result = az.loo(data)
    return result.elpd if hasattr(result, "elpd") else result.elpd_loo


def test_groups_hold_the_fit_under_the_names_given(fit):
    data = fit.to_arviz(
        log_likelihood="y",
        observed={"y": Y},
        dims={"mu": ["group"], "y": ["group", "unit"]},
        coords={"group": ["control", "treated"]},
    )
    assert list(data.posterior.data_vars) == ["mu", "sigma", "gap"]
    assert data.log_likelihood["y"].dims == ("chain", "draw", "group", "unit")
    np.testing.assert_array_equal(data.posterior["mu"].sel(group="treated"), fit["mu[1]"])
    np.testing.assert_array_equal(data.observed_data["y"].sel(group="control"), Y[0])
    np.testing.assert_array_equal(data.sample_stats["lp"], fit.log_density)
    assert list(data.sample_stats["move"].values) == list(fit.acceptance.index)
    moved = np.any(np.diff(fit.draws, axis=1) != 0, axis=2)
    np.testing.assert_array_equal(data.sample_stats["acceptance_rate"][:, 1:] > 0, moved)
    assert data.posterior.attrs["inference_library"] == "mhkernels"


def test_summary_and_loo_agree_with_our_own_figures(fit):
    data = fit.to_arviz(log_likelihood="y")
    theirs = az.summary(data, round_to="none")
    for column in ("mean", "ess_bulk", "r_hat"):
        np.testing.assert_allclose(theirs[column], fit.summary()[column][theirs.index], rtol=1e-4)
    # Under these flat priors, each point's prediction from the others is Student's t.
    exact = 0.0
    for group, unit in np.ndindex(Y.shape):
        rest = np.delete(Y[group], unit)
        squares = len(rest) * rest.var() + Y.shape[1] * Y[1 - group].var()
        dof = Y.size - 4
        scale = np.sqrt(squares / dof * (1 + 1 / len(rest)))
        exact += stats.t.logpdf(Y[group, unit], dof, rest.mean(), scale)
    assert elpd(data) == pytest.approx(exact, abs=0.5)


def test_plots_draw_a_fit(fit):
    plt = pytest.importorskip("matplotlib.pyplot")
    az.plot_trace(fit.to_arviz(), var_names=["sigma"])
    assert any(
        len(line.get_ydata()) == fit.draws.shape[1] for ax in plt.gcf().axes for line in ax.lines
    )
    figure = pytest.importorskip("corner").corner(fit.to_arviz(), var_names=["mu"])
    assert len(figure.axes) == 4


def test_a_formula_model_brings_its_likelihood_and_data():
    table = mh.datasets.swiss()
    fit = mh.models.linear("Fertility ~ I(Agriculture / 10) + Examination", table).sample(seed=1)
    data = fit.to_arviz()
    assert data.log_likelihood["Fertility"].shape == (*fit.draws.shape[:2], 47)
    np.testing.assert_array_equal(data.observed_data["Fertility"], table["Fertility"])
    assert len(az.summary(data)) == 4
    assert elpd(data) < data.log_likelihood["Fertility"].mean(["chain", "draw"]).sum()
    assert not hasattr(fit.to_arviz(log_likelihood=False), "log_likelihood")


@pytest.mark.filterwarnings("ignore::mhkernels.ConvergenceWarning")
def test_awkward_names_and_integers_convert():
    options = {"names": ["draw", "a/b"], "bounds": mh.Integer(0, 3), "compile": False}
    fit = mh.sample(lambda x: 0.0, [1, 1], draws=20, warmup=0, seed=1, **options)
    posterior = fit.to_arviz().posterior
    assert list(posterior.data_vars) == ["draw_", "a\N{DIVISION SLASH}b"]
    assert posterior["draw_"].dtype == np.int64


def test_unknown_names_are_refused(fit):
    with pytest.raises(ValueError, match="no derived quantity is called 'loglik'"):
        fit.to_arviz(log_likelihood="loglik")
    with pytest.raises(ValueError, match="dims: there is no 'nu'"):
        fit.to_arviz(dims={"nu": ["group"]})


def test_from_emcee_and_corner_take_our_sampler():
    pytest.importorskip("emcee")  # ArviZ reads its version

    def log_prob(x, y):
        pointwise = -0.5 * (y - x[0]) ** 2
        return np.sum(pointwise) - 0.5 * x[1] ** 2, pointwise

    sampler = emcee.EnsembleSampler(8, 2, log_prob, args=(Y[0],))
    sampler.run_mcmc(np.random.default_rng(1).standard_normal((8, 2)), 100)
    data = az.from_emcee(sampler, var_names=["a", "b"], arg_names=["y"], blob_names=["y"])
    assert data.posterior["b"].size == 800
    assert data.posterior["b"].mean() == pytest.approx(sampler.get_chain()[..., 1].mean())
    assert data.log_likelihood["y"].size == 800 * 15
    np.testing.assert_array_equal(data.observed_data["y"], Y[0])
    corner = pytest.importorskip("corner").corner
    assert len(corner(data).axes) == len(corner(sampler.get_chain(flat=True)).axes) == 4
