"""Calls end when they are told to, whatever the function is doing, and leave a run that goes on.

A fault here shows as a test that never ends, so none of these reads a clock.
"""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import mhkernels as mh
from mhkernels.compiler.backend import machine
from mhkernels.support import watch

from .common import START, assert_same_draws, python, skewed

pytestmark = pytest.mark.usefixtures("short_runs_are_intended")

WALK = {"moves": mh.RandomWalk(0.5), "draws": 10**6, "warmup": 0, "seed": 1}


def endless(x):
    total = 0.0
    while x > 4.5 and total >= 0:
        total += abs(np.sin(total + x))
    return -0.5 * x * x - total


def sleeps(x):
    while x > 4.5:
        try:
            time.sleep(1000)
        except Exception:
            continue
    return -0.5 * x * x


def named_point(text):
    return float(text.partition("had not returned at x=")[2].split()[0].rstrip("."))


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (endless, {"compile": True, "threads": 1}),
        (endless, {"compile": True, "threads": 2}),
        (endless, {"compile": False}),
        (sleeps, {"compile": False}),
    ],
)
def test_timeout_ends_an_evaluation_that_does_not(function, options):
    mh.sample(function, 0.0, **WALK | options | {"draws": 2})  # compiles it
    fit = mh.sample(function, 0.0, timeout=1, **WALK, **options)
    assert "timeout=1" in fit.problems[0] and named_point(fit.problems[0]) > 4.5
    assert fit.draws.size and fit.draws.max() <= 4.5


@pytest.mark.parametrize("compile", [True, False])
def test_so_does_ctrl_c(compile):
    mh.sample(endless, 0.0, **WALK | {"draws": 2}, compile=compile)
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        mh.sample(endless, 0.0, **WALK, compile=compile)
    assert named_point(" ".join(caught.value.__notes__)) > 4.5
    assert mh.last_fit().draws.size


def test_in_a_thread_of_the_users():
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(mh.sample, endless, 0.0, timeout=1, compile=False, **WALK).result()
    assert named_point(fit.problems[0]) > 4.5


@pytest.mark.parametrize("call", [mh.sample, mh.maximize])
def test_a_start_at_which_the_function_never_returns(call):
    result = call(sleeps, 5.0, timeout=0.1)
    assert not result.converged and named_point(result.problems[0]) == 5


def test_a_long_evaluation_is_reported(monkeypatch):
    monkeypatch.setattr(watch, "LONG_SECONDS", 0.2)
    with pytest.warns(mh.DensityWarning, match="has been running .* at x=5"):
        mh.sample(sleeps, 5.0, timeout=0.5)


def test_timeout_during_compilation_leaves_a_run_that_goes_on(monkeypatch, tmp_path):
    def slowly(*arguments):
        release.wait()
        return build(*arguments)

    def function(x):
        return skewed(x) + 0.123456

    release, build = threading.Event(), machine.object_code
    monkeypatch.setattr("mhkernels.compiler.store.cache_folder", lambda name: tmp_path)
    monkeypatch.setattr(machine, "object_code", slowly)
    fit = mh.sample(function, START, timeout=0.1, seed=1)
    release.set()
    assert "timeout" in fit.problems[0] and not fit.draws.size
    fit.save(tmp_path / "run.npz")
    longer = mh.load(tmp_path / "run.npz").extend(log_density=function)
    assert longer.compiled
    assert_same_draws(longer, mh.sample(function, START, seed=1))


def test_no_time_at_all_still_returns_what_the_checkpoint_holds(path):
    fit = mh.sample(skewed, START, seed=1, draws=50, checkpoint=path)
    again = mh.sample(skewed, START, seed=1, draws=100, checkpoint=path, timeout=1e-9)
    assert_same_draws(again, fit)
    assert "timeout" in again.problems[0]


def two_modes(x):
    return np.logaddexp(-0.5 * (x - 10) ** 2, -0.5 * (x + 10) ** 2)


@pytest.mark.parametrize("most", [40, 120, 500, 1500])
@pytest.mark.parametrize("by_checkpoint", [False, True])
def test_a_warm_up_that_was_cut_short_is_finished_first(most, by_checkpoint, path):
    short = mh.sample(two_modes, 9.0, max_evaluations=most, seed=1, checkpoint=path)
    assert not short.converged and short.evaluations <= most
    fit = mh.sample(two_modes, 9.0, seed=1, checkpoint=path) if by_checkpoint else short.extend()
    assert_same_draws(fit, mh.sample(two_modes, 9.0, seed=1))
    assert fit.converged and mh.verify.against(1.0 * (fit["x"] > 0), stats.bernoulli(0.5))


def test_a_search_that_was_cut_short_denies_convergence():
    fit = mh.sample(two_modes, 9.0, max_evaluations=100, seed=1, chains=1, draws=30)
    assert any("search for modes ran out" in problem for problem in fit.problems)


def run_child(code, **environment):
    lines = ["import os", f"os.environ.update({environment!r})", code]
    child = python("-c", "\n".join(lines))
    return child.communicate()[0], child.returncode


def test_without_numbas_compiler_the_cause_is_named():
    code = """try:
    import mhkernels as mh
    mh.sample(lambda x: -x * x, 0.0)
except Exception as error:
    print(error)"""
    assert "NUMBA_DISABLE_JIT" in run_child(code, NUMBA_DISABLE_JIT="1")[0]


def test_a_damaged_kernel_is_compiled_again(tmp_path):
    code = """import numpy as np
from mhkernels.target.parameters.space import at_positions, read_bounds
from mhkernels.target.parameters.layout import Layout
print(at_positions(read_bounds((0, None), Layout({"x": ()})), np.zeros((1, 1))).natural)"""
    assert run_child(code, MHKERNELS_CACHE=str(tmp_path)) == ("[[1.]]\n", 0)
    (file,) = tmp_path.rglob("*from_positions*.nbc")
    sound = file.read_bytes()
    at = sound.index(b"\x7fELF" if b"\x7fELF" in sound else sound[4096:4100]) + 128
    file.write_bytes(damaged := sound[:at] + bytes(4096) + sound[at + 4096 :])
    assert run_child(code, MHKERNELS_CACHE=str(tmp_path)) == ("[[1.]]\n", 0)
    assert file.read_bytes() != damaged
