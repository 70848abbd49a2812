"""Runs that follow the gradient keep the promises that all runs make."""

import multiprocessing
import pickle
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special, stats

import mhkernels as mh
from mhkernels.engine import stepper
from tests.common import normal, within_error

from .common import START, Counted, assert_same_draws, interrupt, skewed
from .test_edited_files import FAR, arrays_in, opened, view, write

pytestmark = pytest.mark.usefixtures("short_runs_are_intended")

SHAPES = np.linspace(0.5, 2, 40)


def log_gamma_terms(x, shapes):
    return shapes * x - np.exp(x)


def log_gammas(x, shapes):
    return np.sum(log_gamma_terms(x, shapes))


def skewed_gradient(x):
    bend = x[1] - 0.3 * x[0] * x[0]
    return np.array([1.2 * x[0] * bend - x[0], -2 * bend])


CALLS = {
    "chosen": {
        "log_density": log_gammas,
        "start": np.full(3, 0.5),
        "args": (SHAPES[-3:],),
        "bounds": {0: (-30, 30)},
        "moves": mh.Hamiltonian(),
    },
    "default": {"log_density": log_gammas, "start": np.zeros(40), "args": (SHAPES,)},
}
each_call = pytest.mark.parametrize("name", CALLS)


def sample(name, **options):
    return mh.sample(**{**CALLS[name], "seed": 1, **options})


def function_of(name):
    return {key: CALLS[name][key] for key in ("log_density", "args")}


def assert_same(fit, expected):
    assert_same_draws(fit, expected)
    np.testing.assert_array_equal(fit.diverging, expected.diverging)


@pytest.fixture(scope="module")
def fits():
    with warnings.catch_warnings(action="ignore", category=mh.ConvergenceWarning):
        made = {name: sample(name, draws=60, threads=1) for name in CALLS}
    assert all(fit._run.tuning.chains.program.needs_gradient for fit in made.values())
    return made


@each_call
def test_it_converges_to_the_closed_form(name):
    fit, (shapes,) = sample(name), CALLS[name]["args"]
    assert fit.converged and not fit.diverging.any()
    assert mh.verify.against(fit, [stats.loggamma(a) for a in shapes], false_alarm=1e-8)


@each_call
@pytest.mark.parametrize("threads", [2, 3])
def test_threads_change_nothing(fits, name, threads, monkeypatch):
    monkeypatch.setattr(stepper, "THREAD_SECONDS", 0.0)
    fit = sample(name, draws=60, threads=threads)
    assert_same(fit, fits[name])
    assert fit.evaluations == fits[name].evaluations


@each_call
@pytest.mark.parametrize("processes", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_pool_changes_nothing(fits, name, processes):
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, spawn) if processes else ThreadPoolExecutor(2) as pool:
        fit = sample(name, draws=60, pool=pool)
    assert fit.compiled
    assert_same(fit, fits[name])
    assert fit.evaluations == fits[name].evaluations


@each_call
def test_every_way_of_going_on_is_exact(fits, name, path):
    short = sample(name, draws=25, checkpoint=path)
    assert_same(short.extend(35), fits[name])
    assert_same(mh.load(path).extend(35, **function_of(name)), fits[name])
    assert_same(sample(name, draws=60, checkpoint=path), fits[name])
    assert_same(pickle.loads(pickle.dumps(short)).extend(35, **function_of(name)), fits[name])
    short.save(path)
    assert_same(mh.load(path).extend(35, **function_of(name)), fits[name])


@each_call
def test_thinning_is_slicing(fits, name):
    np.testing.assert_array_equal(sample(name, draws=20, thin=3).draws, fits[name].draws[:, 2::3])


@each_call
@pytest.mark.parametrize("share", [0.01, 0.9], ids=["in warm-up", "in sampling"])
def test_max_evaluations_stops_it_and_a_checkpoint_goes_on(name, share, path):
    expected = sample(name, draws=4000)
    limit = int(share * expected.evaluations)
    with pytest.warns(mh.ConvergenceWarning, match="max_evaluations"):
        cut = sample(name, draws=4000, max_evaluations=limit, checkpoint=path)
    assert not cut.converged and cut.draws.shape[1] < 4000
    assert cut.evaluations < limit + 4 * 50  # Each chain may finish a trajectory.
    if "Hamiltonian" in cut.acceptance:  # A warm-up cut very short is left with cheaper moves.
        assert cut.draws.shape[1] < share * 4000
    assert_same(sample(name, draws=4000, checkpoint=path), expected)


def test_an_interruption_anywhere_changes_no_draw(tmp_path):
    def run(function, **options):
        own = {"moves": mh.Hamiltonian(), "gradient": skewed_gradient, "compile": False}
        return mh.sample(function, START, draws=100, seed=1, **own, **options)

    expected, phases = run(whole := Counted()), set()
    for at in (whole.calls * np.array([0.02, 0.2, 0.5, 0.95])).astype(int):
        path = tmp_path / f"{at}.npz"
        with pytest.raises(KeyboardInterrupt):
            run(Counted(at, interrupt), checkpoint=path)
        phases.add(mh.load(path)._run.tuning is None)
        assert_same(run(Counted(), checkpoint=path), expected)
    assert phases == {True, False}


@each_call
def test_an_interruption_between_compiled_chunks_changes_no_draw(fits, name, tmp_path, monkeypatch):
    real, calls, stop = stepper.Stepper.chunk, [], None

    def chunk(*args, **options):
        calls.append(None)
        if len(calls) == stop:
            raise KeyboardInterrupt
        real(*args, **options)

    monkeypatch.setattr(stepper.Stepper, "chunk", chunk)
    for stop in (2, 7, 12):
        calls.clear()
        with pytest.raises(KeyboardInterrupt):
            sample(name, draws=60, checkpoint=tmp_path / f"{stop}.npz")
        assert_same(sample(name, draws=60, checkpoint=tmp_path / f"{stop}.npz"), fits[name])


@each_call
def test_timeout_stops_it(fits, name):
    with pytest.warns(mh.ConvergenceWarning, match="timeout"):
        fit = fits[name].extend(ess=1e9, timeout=0.3)
    assert not fit.converged
    np.testing.assert_array_equal(fit.draws[:, :60], fits[name].draws)


def test_a_loaded_run_asks_for_its_gradient(path):
    own = {"gradient": skewed_gradient, "compile": False}
    fit = mh.sample(skewed, START, moves=mh.Hamiltonian(), draws=5, warmup=50, seed=1, **own)
    fit.save(path)
    with pytest.raises(ValueError, match="needs the gradient"):
        mh.load(path).extend(5, log_density=skewed, compile=False)
    assert_same(mh.load(path).extend(5, log_density=skewed, **own), fit.extend(5))


def with_total(x, shapes):
    return log_gammas(x, shapes), {"total": np.sum(x)}


@each_call
@pytest.mark.parametrize(
    "options",
    [{"derived": lambda x, _: {"total": np.sum(x)}}, {"derived": True, "log_density": with_total}],
    ids=["apart", "together"],
)
def test_derived_quantities_belong_to_their_draws(name, options):
    fit = sample(name, draws=60, **options)
    assert fit._run.tuning.chains.program.needs_gradient
    np.testing.assert_allclose(fit["total"], fit.draws.sum(axis=2), atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"terms": True, "log_density": log_gamma_terms},
        {"warmup": 0, "draws": 3000},
        {"chains": 1},
        {"start": [0.0], "args": (np.ones(1),)},
    ],
    ids=["terms", "no warm-up", "one chain", "one parameter"],
)
def test_other_options_find_the_mean(options):
    fit, (shapes,) = sample("chosen", **options), options.get("args", CALLS["chosen"]["args"])
    assert fit.converged and within_error(fit.draws, special.digamma(shapes))
    np.testing.assert_allclose(fit.log_density, log_gamma_terms(fit.draws, shapes).sum(axis=2))


@each_call
def test_the_log_normalizer(name):
    (shapes,) = CALLS[name]["args"]
    estimate, error = sample(name).log_normalizer()
    assert abs(estimate - special.gammaln(shapes).sum()) < 5.5 * error < 1


def jump(x, height):
    return normal(x) - height * (x[0] > 0)


@pytest.mark.parametrize("height", [2.0, 5.5, -6.0])
def test_a_jump_is_not_called_converged_with_wrong_draws(height):
    # The right side is as wide as it must be to hold half of the mass.
    def stepped(x):
        width = np.exp(height) if x[0] > 0 else 1.0
        return -0.5 * (x[0] / width) ** 2 - np.log(width) - 0.5 * x[1] ** 2

    fit = mh.sample(stepped, [-0.5, 0.0], moves=mh.Hamiltonian(), seed=1, max_evaluations=10**6)
    assert not fit.converged or within_error(fit.draws[..., 0] > 0, 0.5)


def funnel(x, sd):
    return -0.5 * (x[0] / sd) ** 2 + np.sum(-x[0] / 2 - 0.5 * x[1:] ** 2 * np.exp(-x[0]))


@pytest.mark.parametrize("sd", [3.0, 10.0])
def test_a_neck_is_not_called_converged_with_wrong_draws(sd):
    fit = mh.sample(funnel, np.ones(4), args=(sd,), moves=mh.Hamiltonian(), seed=1)
    top = fit.draws[..., 0] / sd
    assert not fit.converged or (within_error(top, 0) and within_error(top < -1.645, 0.05))


def test_divergences_are_shown_kept_and_exported(path):
    with pytest.warns(mh.ConvergenceWarning, match="diverged"):
        fit = mh.sample(jump, -np.ones(2), args=(9.0,), moves=mh.Hamiltonian(), draws=500, seed=1)
    assert fit.diverging.shape == (4, 500) and fit.diverging.any() and not fit.converged
    stayed = (np.diff(fit.draws, axis=1) == 0).all(axis=2)
    assert stayed[fit.diverging[:, 1:]].all()
    fit.save(path)
    np.testing.assert_array_equal(mh.load(path).diverging, fit.diverging)
    np.testing.assert_array_equal(fit.discard(100).diverging, fit.diverging[:, 100:])
    pytest.importorskip("arviz")
    np.testing.assert_array_equal(fit.to_arviz().sample_stats["diverging"], fit.diverging)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[(field, value) for field in ("metric", "rank", "retries") for value in (-1, FAR)],
        ("rank", 2**63 - 1),
        *[("setting", value) for value in (0.0, np.nan, 1e300)],
    ],
)
def test_a_move_out_of_range_is_refused(fits, path, field, value):
    arrays, tree = opened(fits["chosen"], path)
    (place,) = (place for at, place in arrays_in(tree) if at.endswith("plan/record/moves"))
    view(arrays, place)[field] = value
    write(path, arrays, tree)
    with pytest.raises(ValueError, match="edited"):
        mh.load(path)


@pytest.mark.parametrize("array", ["metrics", "gradient", "effort"])
def test_an_array_cut_short_is_refused(fits, path, array):
    arrays, tree = opened(fits["chosen"], path)
    (shape,) = (place[1] for at, place in arrays_in(tree) if at.endswith(f"/{array}"))
    for axis in range(len(shape)):
        shape[axis] -= 1
        write(path, arrays, tree)
        shape[axis] += 1
        with pytest.raises(ValueError, match="edited"):
            mh.load(path)
