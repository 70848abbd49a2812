"""Runs that another release saved go on, tuned again from their draws."""

import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import mhkernels as mh
from mhkernels import compiler
from mhkernels.warmup.tuner import Tuner

from . import release_0_1 as old
from .common import START, Counted, assert_same_draws, interrupt, skewed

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


def from_another_release(fit, path, search=None, **changes):
    """The fit, loaded from a file with a state that cannot be read, and with these changes."""
    fit.save(path)
    with np.load(path) as file:
        arrays = {**file, "state": np.zeros(1, np.uint8), **changes}
    if search is not None:
        metadata = json.loads(arrays["metadata"].item()) | {"search": search}
        arrays["metadata"] = np.array(json.dumps(metadata))
    np.savez(path, **arrays)
    return mh.load(path)


def test_an_interrupted_retuning_keeps_the_draws_and_goes_on_exactly(path):
    fit = mh.sample(skewed, START, draws=300, seed=1, compile=False)
    old = from_another_release(fit, path)
    with pytest.raises(KeyboardInterrupt):
        old.extend(100, log_density=Counted(600, interrupt), checkpoint=path)
    assert_same_draws(partial := mh.load(path), fit)
    assert_same_draws(partial.extend(log_density=skewed), old.extend(100, log_density=skewed))


RIDGE = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0] * np.geomspace(1, 300, 6)


def kinked(x):
    """A narrow ridge whose top has no curvature, so only draws can show its shape."""
    return -np.sum(np.maximum(np.abs(x @ RIDGE) - 1, 0))


def test_warm_up_learns_the_shape_from_the_draws(path, monkeypatch):
    fit = mh.sample(kinked, np.zeros(6), ess=3000, seed=1)
    fit.save(path)
    with np.load(path) as file:
        metadata = json.loads(file["metadata"].item()) | {"warmup": 0}  # so no other way is left
    old = from_another_release(fit, path, metadata=np.array(json.dumps(metadata)))

    def new_ess():
        new = old.extend(2000, log_density=kinked).draws[:, -2000:]
        return np.nan_to_num(mh.diagnostics.ess_bulk(new)).min()

    learned = new_ess()
    monkeypatch.setattr(Tuner, "_learn_from_saved", lambda *_: False)
    assert learned > 500 and learned > 5 * new_ess()


def two_modes(x):
    return np.logaddexp(-0.5 * np.sum((x - 8) ** 2), -0.5 * np.sum((x + 8) ** 2)) - np.log(
        4 * np.pi
    )


def test_a_mode_that_only_the_draws_know_is_kept(path):
    fit = mh.sample(two_modes, [[8.0, 8.0], [-8.0, -8.0]] * 2, search=False, seed=1)
    starts, no_modes = np.full((4, 2), 8.0), np.empty((0, 4))
    old = from_another_release(fit, path, given_start=starts, modes=no_modes)
    longer = old.extend(1000, log_density=two_modes)
    np.testing.assert_allclose((longer.draws[:, -1000:, 0] > 0).mean(axis=1), 0.5, atol=0.15)
    assert longer.converged and len(longer.modes) == 2
    value, error = old.log_normalizer(two_modes)
    assert abs(value) < 5 * error < 0.2


def test_draws_that_miss_a_mode_are_not_called_converged(path):
    fit = mh.sample(two_modes, [8.0, 8.0], search=False, seed=1)
    assert fit.converged and fit.draws.min() > 0
    old = from_another_release(fit, path, search=True)
    assert "hardly visit" in " ".join(old.extend(5, log_density=two_modes).problems)
    longer = old.extend(500, log_density=two_modes)
    assert not longer.converged and 0.3 < np.mean(longer.draws[:, -500:] < 0) < 0.7
    with pytest.raises(ValueError, match="hardly visit"):
        old.log_normalizer(two_modes)


def test_nor_are_they_when_the_mode_is_too_light_for_r_hat_to_show(path):
    def uneven(x):
        return np.logaddexp(-0.5 * np.sum((x - 8) ** 2), -3 - 0.5 * np.sum((x + 8) ** 2))

    fit = mh.sample(uneven, [8.0, 8.0], search=False, draws=100, seed=1)
    old = from_another_release(fit, path, search=True)
    assert "fit.discard(100)" in " ".join(old.extend(100, log_density=uneven).problems)
    longer = old.extend(ess=1000, log_density=uneven)
    assert longer.converged and np.mean(longer.draws < 0) == pytest.approx(0.047, abs=0.02)


def bell(x):
    return -0.5 * x[0] ** 2


def band_rejected(x):
    return -np.inf if 0.3 < x[0] < 0.8 else bell(x)


def tail_rejected(x):
    return -np.inf if x[0] > 1 else bell(x)


def miscompile(monkeypatch, faulty):
    right = compiler.compile_density
    monkeypatch.setattr(
        compiler,
        "compile_density",
        lambda call, *rest: right(replace(call, function=faulty), *rest),
    )


@pytest.mark.parametrize("faulty", [band_rejected, tail_rejected])
@pytest.mark.parametrize("way", ["extend", "checkpoint", "after Python"])
def test_wrong_compiled_code_costs_no_draw_that_it_did_not_make(way, faulty, path, monkeypatch):
    options = {"seed": 1, "compile": False if way == "after Python" else None}
    fit = mh.sample(bell, [0.0], draws=500, **options)
    old = fit if way == "after Python" else from_another_release(fit, path)
    miscompile(monkeypatch, faulty)
    with pytest.warns(mh.CompileWarning, match="another answer"):
        if way == "checkpoint":
            longer = mh.sample(bell, [0.0], draws=2000, checkpoint=path, **options)
        else:
            longer = old.extend(1500, log_density=bell, compile=None)
    np.testing.assert_array_equal(longer.draws[:, :500], fit.draws)
    assert longer.converged and not longer.compiled and longer.draws.shape[1] == 2000
    assert mh.verify.against(longer.draws[:, 500:, 0], stats.norm())


def test_draws_that_wrong_code_made_are_kept_but_not_trusted(path, monkeypatch):
    miscompile(monkeypatch, band_rejected)
    with monkeypatch.context() as unchecked:
        unchecked.setattr("mhkernels.target.audit._wrong_rejection", lambda *_: None)
        fit = mh.sample(bell, [0.0], draws=500, seed=1).discard(100)
    with pytest.warns(mh.CompileWarning, match="another answer"):
        fit.extend(1500).save(path)
    longer = mh.load(path)
    np.testing.assert_array_equal(longer.draws[:, :400], fit.draws)
    assert longer.draws.shape[1] == 1900 and "fit.discard(400)" in " ".join(longer.problems)
    rest = longer.discard(400)
    assert rest.converged and mh.verify.against(rest, stats.norm())
