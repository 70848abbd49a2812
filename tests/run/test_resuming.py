"""extend, Ctrl-C, timeouts, exceptions and derived quantities."""

import signal
import time

import numpy as np
import pytest

import mhkernels as mh

from .common import START, Counted, assert_same_draws, python, skewed

pytestmark = pytest.mark.usefixtures("short_runs_are_intended")


def jump(x, rng):
    return x + rng.integers(-3, 4, size=2) * rng.random(), 0.0


MOVES = {
    "default": {},
    "thinned": {"thin": 3},
    "sweep": {"moves": mh.Componentwise()},
    "mixture": {"moves": [(mh.RandomWalk(), 1), (mh.Independence(), 2)]},
    "archive": {"moves": mh.DifferentialEvolution()},
    "ensemble": {"moves": mh.Stretch()},
    "ladder": {"moves": mh.Tempering()},
    "own": {"moves": mh.Proposal(jump), "compile": False},
}


@pytest.mark.parametrize("options", MOVES.values(), ids=MOVES)
def test_two_halves_equal_the_whole(options, path):
    whole = mh.sample(skewed, START, draws=1000, seed=3, **options)
    half = mh.sample(skewed, START, draws=500, seed=3, **options)
    half.save(path)
    again = {name: options[name] for name in options.keys() & {"moves"}}
    for longer in (half.extend(500), mh.load(path).extend(500, log_density=skewed, **again)):
        assert_same_draws(longer, whole)
        assert longer.acceptance.equals(whole.acceptance)
    assert_same_draws(half, mh.load(path))
    assert_same_draws(half.discard(100).extend(500), whole.discard(100))


def test_a_loaded_fit_needs_its_own_function(path):
    mh.sample(skewed, START, args=(1.0,), draws=20, seed=1).save(path)
    with pytest.raises(ValueError, match="pass log_density="):
        mh.load(path).extend(10)
    with pytest.raises(ValueError, match="have changed"):
        mh.load(path).extend(10, log_density=skewed, args=(2.0,))


def bug():
    raise IndexError("the user's own")


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(("action", "raised"), [(bug, IndexError), (ctrl_c, KeyboardInterrupt)])
def test_finished_draws_outlive_an_exception(action, raised):
    options = {"draws": 1000, "seed": 1, "compile": False, "moves": mh.RandomWalk()}
    expected = mh.sample(whole := Counted(), START, **options)
    with pytest.raises(raised) as caught:
        mh.sample(Counted(whole.calls - 2000, action), START, **options)
    assert "mh.last_fit()" in "".join(caught.value.__notes__)
    partial = mh.last_fit()
    assert partial.draws.shape[1] == 499 and not partial.converged
    np.testing.assert_array_equal(partial.draws, expected.draws[:, :499])
    assert np.isfinite(partial.summary()["mean"]).all()
    assert_same_draws(partial.extend(), expected)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_in_warm_up_goes_on():
    with pytest.raises(KeyboardInterrupt):
        mh.sample(Counted(300, ctrl_c), START, seed=1, compile=False)
    partial = mh.last_fit()
    assert partial.draws.shape == (4, 0, 2) and "NOT converged" in repr(partial)
    assert_same_draws(partial.extend(), mh.sample(skewed, START, seed=1, compile=False))


ENDLESS_SCRIPT = """
import signal, sys
import mhkernels as mh
from tests.run.common import START, skewed

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    mh.sample(skewed, START, draws=10**7, thin=1000, seed=1, compile=True, checkpoint=sys.argv[1])
except KeyboardInterrupt:
    print(mh.last_fit().draws.shape[1])
"""


def test_a_real_ctrl_c_stops_a_compiled_run(path):
    with python("-c", ENDLESS_SCRIPT, path) as child:
        try:
            while not path.exists() or not mh.load(path).draws.size:
                assert child.poll() is None
                time.sleep(0.05)
            child.send_signal(signal.SIGINT)
            kept = int(child.communicate(timeout=120)[0])
        finally:
            child.kill()
    fit = mh.load(path)
    assert fit.draws.shape[1] == kept
    expected = mh.sample(skewed, START, draws=kept + 5, thin=1000, seed=1)
    assert_same_draws(fit.extend(5, log_density=skewed), expected)


@pytest.mark.parametrize("at", [50, 3000])
def test_a_timeout_returns_a_fit_that_goes_on(at, monkeypatch):
    clock, late = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(late))
    options = {"draws": 2000, "seed": 1, "compile": False}
    function = Counted(at, lambda: late.append(2000))
    with pytest.warns(mh.ConvergenceWarning, match="timeout=1000"):
        partial = mh.sample(function, START, timeout=1000, **options)
    assert function.calls == at == partial.evaluations
    assert_same_draws(partial.extend(), mh.sample(skewed, START, **options))


def quantities(x):
    return {"sum": x[0] + x[1], "outer": np.outer(x, x)}


def with_quantities(x):
    return skewed(x), quantities(x)


FORMS = {"function": (skewed, quantities), "pair": (with_quantities, True)}


@pytest.mark.parametrize("compile", [None, False])
@pytest.mark.parametrize(("function", "derived"), FORMS.values(), ids=FORMS)
def test_derived_quantities_follow_the_draws(function, derived, compile, path):
    options = {"derived": derived, "compile": compile, "seed": 1, "thin": 2}
    mh.sample(function, START, draws=100, **options).save(path)
    fit = mh.load(path).extend(100, log_density=function, derived=derived)
    assert_same_draws(fit, mh.sample(function, START, draws=200, **options))
    x = fit.draws
    np.testing.assert_allclose(fit["sum"], x.sum(axis=2))
    np.testing.assert_allclose(fit.derived["outer"], x[..., None] * x[..., None, :])
    assert fit.summary().loc["sum", "mean"] == pytest.approx(x.sum(axis=2).mean())
    np.testing.assert_allclose(fit.to_frame()["outer[0,1]"], x.prod(axis=2).ravel())


def test_a_bug_in_derived_loses_no_row():
    calls = Counted(500, bug)
    options = {"draws": 300, "seed": 1, "compile": False}
    with pytest.raises(IndexError):
        mh.sample(skewed, START, derived=lambda x: {"y": calls(x)}, **options)
    expected = mh.sample(skewed, START, derived=lambda x: {"y": skewed(x)}, **options)
    assert_same_draws(mh.last_fit().extend(), expected)


def test_a_changed_derived_function_is_refused_but_a_random_one_is_not():
    options = {"draws": 20, "seed": 1, "compile": False}
    fit = mh.sample(skewed, START, derived=lambda x: {"y": x[0]}, **options)
    with pytest.raises(ValueError, match="derived quantity y has changed"):
        fit.extend(5, derived=lambda x: {"y": 2 * x[0]})
    rng = np.random.default_rng(0)
    fit = mh.sample(skewed, START, derived=lambda x: {"y": rng.normal(x[0])}, **options)
    assert fit.extend(5)["y"].shape == (4, 25)


def test_progress_is_shown_on_request_only(capsys):
    quiet = mh.sample(skewed, START, seed=1)
    assert "draws" not in capsys.readouterr().err
    assert_same_draws(mh.sample(skewed, START, seed=1, progress=True), quiet)
    shown = capsys.readouterr().err
    assert "warm-up" in shown and "sampling" in shown
