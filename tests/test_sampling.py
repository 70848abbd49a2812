"""Starts, moves and the `Fit`."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import mhkernels as mh
from tests.common import POSITIVE, Counted, gamma3, normal, quietly, swiss

pytestmark = pytest.mark.usefixtures("no_unexpected_warnings")


@pytest.mark.parametrize(
    ("start", "names", "chains"),
    [
        (0.5, ["x"], 4),
        ([0.5, 1], ["x[0]", "x[1]"], 4),
        (np.zeros((3, 2)), ["x[0]", "x[1]"], 3),
        ({"x": np.zeros((2, 1))}, ["x[0,0]", "x[1,0]"], 4),
        ([{"x": 0.0}, {"x": 1.0}], ["x"], 2),
    ],
)
def test_each_form_of_start(start, names, chains):
    fit = mh.sample(normal, start, draws=2000, seed=1, compile=False)
    assert fit.names == names and fit.draws.shape == (chains, 2000, len(names))
    assert fit.log_density.shape == (chains, 2000)


def test_a_dict_start_goes_by_name_and_args_fill_the_rest():
    def density(centre, b, spread, a, *, weight):
        assert isinstance(a, float) and b.shape == (2, 3)
        return -0.5 * weight * ((a - centre) / spread) ** 2 - 0.5 * np.sum(b**2)

    start = {"a": 0, "b": np.zeros((2, 3))}
    fit = mh.sample(density, start, args=(5, 4), kwargs={"weight": 4}, seed=1, compile=False)
    assert fit["b"].shape[2:] == (2, 3)
    np.testing.assert_array_equal(fit["b"][..., 1, 2], fit["b[1,2]"])
    assert mh.verify.against(fit, {"a": stats.norm(5, 2)})
    with pytest.raises(TypeError, match=r"do not fit the function's parameters"):
        mh.sample(density, {"a": 0, "c": 1}, args=(5, 4))


@pytest.mark.parametrize(
    ("moves", "proposals"),
    [
        (mh.RandomWalk(1.0), 1),
        (mh.Componentwise(1.0), 3),
        ([mh.RandomWalk(1.0), mh.Componentwise(1.0, on=["x[0]", "x[2]"])], 3),
        ([(mh.RandomWalk(1.0), 2), (mh.RandomWalk(0.1), 1)], 1),
    ],
)
def test_one_evaluation_for_each_proposal(moves, proposals):
    counted = Counted(normal)
    fit = quietly(counted, np.ones(3), moves=moves, draws=200, warmup=50, seed=1, compile=False)
    at_start = sum(np.array_equal(point, np.ones(3)) for point in counted.points)
    assert at_start <= 3
    assert len(counted.points) - at_start == 4 * 250 * proposals
    assert fit.evaluations == len(counted.points)


def test_every_evaluation_of_the_default_is_counted():
    counted = Counted(normal)
    assert mh.sample(counted, np.ones(3), seed=1, compile=False).evaluations == len(counted.points)


def test_fixed_moves_begin_at_the_start_and_flags_match_the_draws():
    fit = quietly(normal, [5.0, -5.0], moves=mh.Componentwise(2.0), draws=300, warmup=0, seed=1)
    np.testing.assert_array_equal(fit.start, [[5, -5]] * 4)
    moved = np.diff(fit.draws, axis=1, prepend=fit.start[:, None]) != 0
    np.testing.assert_array_equal(fit.accepted, moved)
    np.testing.assert_allclose(fit.acceptance, moved.mean(axis=(0, 1)))


def test_thinning_equals_slicing():
    options = {"moves": [(mh.RandomWalk(1.0), 1), (mh.Componentwise(1.0), 1)], "seed": 1}
    whole = quietly(normal, [0.0, 0.0], draws=700, **options)
    thinned = quietly(normal, [0.0, 0.0], draws=100, thin=7, **options)
    np.testing.assert_array_equal(thinned.draws, whole.draws[:, 6::7])


def test_a_mixture_follows_its_weights():
    moves = [(mh.RandomWalk(1e-9, on="x[0]"), 3), (mh.RandomWalk(1e-9, on="x[1]"), 1)]
    fit = quietly(normal, [0.0, 0.0], moves=moves, draws=20_000, seed=1)
    np.testing.assert_allclose(fit.accepted.mean(axis=(0, 1)), [0.75, 0.25], atol=0.02)
    np.testing.assert_allclose(fit.acceptance, 1.0, atol=1e-3)


def correlated(a, b):
    return gamma3(a) - 0.5 * (b[0] ** 2 + (b[1] - 0.9 * b[0]) ** 2 / 0.19) * 1e4


@pytest.mark.parametrize(
    "moves",
    [
        mh.RandomWalk(),
        mh.Componentwise(),
        mh.Independence(),
        mh.DifferentialEvolution(),
        mh.Stretch(),
        mh.Tempering(rungs=3, hottest=10),
        mh.RandomWalk(1.0, on="a"),
        mh.Proposal(lambda x, rng: (x + rng.normal(0, 2.0), 0.0), on="a"),
        [mh.Independence(on="b"), mh.Componentwise(on="a")],
        [(mh.RandomWalk(), 1), (mh.DifferentialEvolution(), 2)],
    ],
    ids=lambda moves: type(moves).__name__,
)
def test_every_move_reaches_the_posterior_from_afar(moves):
    start = {"a": 40.0, "b": [1.0, -1.0]}
    fit = mh.sample(correlated, start, bounds={"a": POSITIVE}, moves=moves, seed=1)
    exact = {"a": stats.gamma(3), "b[0]": stats.norm(0, 0.01), "b[1]": stats.norm(0, 0.01)}
    assert fit.converged and mh.verify.against(fit, exact)


@pytest.mark.parametrize(("moves", "rate"), [(mh.RandomWalk(), 0.275), (mh.Componentwise(), 0.3)])
def test_adaptive_moves_reach_their_acceptance_rate(moves, rate):
    fit = mh.sample(normal, np.ones(5), moves=moves, seed=1)
    np.testing.assert_allclose(fit.acceptance, rate, atol=0.07)


@pytest.fixture(scope="module")
def fit():
    return swiss(draws=1500, seed=1)


def test_summary_and_intervals(fit):
    summary = fit.summary()
    assert list(summary.index) == ["beta[0]", "beta[1]", "beta[2]", "sigma2"]
    np.testing.assert_allclose(summary["mean"], fit.draws.mean(axis=(0, 1)))
    np.testing.assert_allclose(summary[["hdi_low", "hdi_high"]], fit.interval())
    tails = np.quantile(fit.draws, [0.05, 0.95], axis=(0, 1)).T
    np.testing.assert_allclose(fit.interval(0.9, kind="eti"), tails)
    with pytest.raises(ValueError, match="kind"):
        fit.interval(kind="wide")
    with pytest.raises(ValueError, match="level"):
        fit.summary(95)


def test_frame_discard_and_pickle(fit):
    frame = fit.to_frame()
    assert frame.loc[(2, 7), "sigma2"] == fit["sigma2"][2, 7]
    later = fit.discard(500)
    np.testing.assert_array_equal(later.draws, fit.draws[:, 500:])
    np.testing.assert_array_equal(later.start, fit.draws[:, 499])
    assert later.converged and not fit.discard(1490).converged
    with pytest.raises(ValueError, match="n must be at most"):
        fit.discard(1500)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(later)).draws, later.draws)


def test_repr_reads_well_and_names_stay_text(fit):
    assert "4 chains x 1,500 draws of 4 parameters, converged" in repr(fit)
    assert "sigma2" in repr(fit)
    odd = quietly(normal, [0.0], names=["<script>"], draws=10, seed=1)
    assert "<script>" not in odd._repr_html_() and "&lt;script&gt;" in odd._repr_html_()


def test_progress_is_silent_unless_asked_for(capsys):
    swiss(seed=1)
    assert "sampling" not in capsys.readouterr().err
    swiss(seed=1, progress=True)
    assert "sampling" in capsys.readouterr().err


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, mhkernels; print({'pandas', 'scipy', 'numba'} & set(sys.modules))"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.stdout.strip() == "set()"
