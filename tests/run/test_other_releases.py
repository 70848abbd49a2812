"""Runs that release 0.1.0 saved go on."""

import pickle
import shutil

import numpy as np
import pytest
from scipy import stats

import mhkernels as mh

from . import release_0_1 as old
from .common import START, assert_same_draws, skewed

pytestmark = pytest.mark.usefixtures("short_runs_are_intended")

FUNCTION = {"log_density": old.gamma_and_angle, "derived": old.squares}


def saved(name):
    return mh.load(old.FOLDER / f"{name}.npz")


@pytest.mark.parametrize("name", old.CALLS)
def test_the_same_call_takes_up_its_checkpoint(name, path):
    shutil.copy(old.FOLDER / f"{name}.npz", path)
    before, fit = saved(name), mh.sample(**old.CALLS[name], checkpoint=path)
    length = before.draws.shape[1]
    np.testing.assert_array_equal(fit.draws[:, :length], before.draws)
    assert fit.draws.shape[1] == old.CALLS[name].get("draws", fit.draws.shape[1])
    assert_same_draws(mh.load(path), fit)
    if name != "terms":
        assert fit.converged and mh.verify.against(fit["scale"], stats.gamma(3))
        np.testing.assert_allclose(fit["square"], fit["scale"] ** 2)


def test_new_draws_follow_the_old_and_do_not_repeat_them():
    before = saved("finished")
    length = before.draws.shape[1]
    fit = before.extend(ess=8000, **FUNCTION)
    assert fit.converged and fit.summary()["ess_bulk"].min() >= 8000
    np.testing.assert_array_equal(fit.draws[:, :length], before.draws)
    np.testing.assert_array_equal(fit.accepted[:, :length, 0], before.accepted[..., 0])
    new = fit["scale"][:, length:]
    assert set(new.ravel()) & set(before["scale"].ravel()) <= set(before["scale"][:, -1])
    assert mh.verify.against(new, stats.gamma(3))
    assert not mh.verify.against(new, stats.gamma(3.3))


def test_pickled_results_open_and_go_on():
    fit, maximum = pickle.loads((old.FOLDER / "results.pickle").read_bytes())
    assert fit.draws.shape == (4, 100, 4) and fit.acceptance.index[0] == "Independence"
    np.testing.assert_allclose(fit.modes.iloc[0, 2:], [4 / 12, 2 / 12, 6 / 12, 0], atol=0.02)
    np.testing.assert_allclose(maximum.interval(), mh.maximize(**old.PICKLED).interval(), atol=1e-4)
    longer = pickle.loads(pickle.dumps(fit)).extend(ess=1000, log_density=old.shares)
    np.testing.assert_array_equal(longer.draws[:, :100], fit.draws)
    assert longer.converged and mh.verify.against(longer["p[0]"], stats.beta(4, 8))


def test_terms_go_on():
    fit = saved("terms").extend(ess=1000, log_density=old.groups)
    assert fit.converged and mh.verify.against(fit["mu"], stats.norm(1, (2 / 30) ** 0.5))


def test_the_evidence_needs_no_tuning():
    value, error = saved("finished").log_normalizer(**FUNCTION)
    assert abs(value) < 4 * error < 0.2


def test_another_function_is_still_refused():
    with pytest.raises(ValueError, match="have changed"):
        saved("finished").extend(
            10, log_density=lambda scale, phase: -scale + np.cos(phase), derived=old.squares
        )


@pytest.mark.parametrize(
    "moves",
    [
        mh.RandomWalk(cov=np.eye(2)),
        [(mh.Componentwise(1.0, on=0), 2), (mh.DifferentialEvolution(), 1)],
        mh.Tempering(rungs=3),
        mh.Stretch(),
    ],
)
def test_built_in_moves_need_not_be_passed_again(moves, path, monkeypatch):
    fit = mh.sample(skewed, START, moves=moves, draws=50, seed=1)
    fit.save(path)
    monkeypatch.setattr("mhkernels.run.storage.state._engine", lambda: {"revision": "later"})
    longer = mh.load(path).extend(50, log_density=skewed)
    assert longer.acceptance.index.tolist() == fit.acceptance.index.tolist()
    np.testing.assert_array_equal(longer.draws[:, :50], fit.draws)
