"""Targets for emcee scripts and calibration, on one core: pytest -s bench/test_dropin.py"""

import time

import emcee as real
import numpy as np
import pytest
from scipy import stats

import mhkernels as mh
from bench import dropin_scripts as scripts
from bench import workloads
from mhkernels import emcee
from mhkernels.compiler import build

SWISS_CENTRE = np.array([89.0, 0.0, -1.0, 98.0])


def seconds(function, *args):
    began = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - began, result


def speed_up(script, function, centre, args, steps):
    """The whole script, sampler and all, after a short run that compiles. Best of two each."""
    times, chains = [], []
    for package in (real, emcee):
        script(package, function, centre, args, 8)
        runs = [seconds(script, package, function, centre, args, steps) for _ in range(2)]
        times.append(min(took for took, _ in runs))
        chains.append(runs[0][1].swapaxes(0, 1))
    error = np.hypot(*map(mh.diagnostics.mcse, chains))
    assert np.all(abs(np.subtract(*np.mean(chains, axis=(1, 2)))) < 6 * error)
    ratio = times[0] / times[1]
    print(f"\n{script.__name__}: emcee {times[0]:.3f} s, ours {times[1]:.4f} s: {ratio:.2f} times")
    return ratio


@pytest.mark.parametrize(
    ("script", "target"),
    [(scripts.in_one_call, 30), (scripts.step_by_step, 1), (scripts.call_by_call, 1)],
)
def test_swiss(script, target):
    """A script that takes back control at every step is held only to being no slower."""
    args = workloads.swiss().args
    assert speed_up(script, scripts.swiss_posterior, SWISS_CENTRE, args, 2000) >= target


def test_wells():
    wells = workloads.wells()
    assert speed_up(scripts.in_one_call, wells.log_density, wells.start, wells.args, 1000) >= 8


@pytest.mark.filterwarnings("ignore::mhkernels.CompileWarning")
@pytest.mark.parametrize(
    "script", [scripts.in_one_call, scripts.step_by_step, scripts.call_by_call]
)
@pytest.mark.parametrize("name", ["swiss", "trivial"])
def test_a_function_that_cannot_be_compiled(name, script):
    function, centre, args = {
        "swiss": (scripts.swiss_posterior, SWISS_CENTRE, workloads.swiss().args),
        "trivial": (scripts.gaussian, np.zeros(4), ()),
    }[name]
    with pytest.warns(mh.CompileWarning):
        script(emcee, scripts.counted(function), centre, args, 1)
    assert speed_up(script, scripts.counted(function), centre, args, 1000) >= 1


def regression(beta, sigma2, X, y):
    """swiss, with a prior on the variance that is narrow enough to draw from."""
    resid = y - X @ beta
    log_prior = -0.5 * np.sum(beta**2) / 1000 - 4 * np.log(sigma2) - 200 / sigma2
    return log_prior - 0.5 * len(y) * np.log(sigma2) - 0.5 * np.sum(resid**2) / sigma2


def test_1000_calibration_replications_of_swiss(monkeypatch, tmp_path):
    X, _ = workloads.swiss().args
    prior = {"beta": stats.norm(np.zeros(3), np.sqrt(1000)), "sigma2": stats.invgamma(3, scale=200)}

    def simulate(parameters, rng):
        return rng.normal(X @ parameters["beta"], np.sqrt(parameters["sigma2"]))

    mh.sample(scripts.gaussian, np.zeros(4), seed=1)  # loads the kernels
    monkeypatch.setenv("MHKERNELS_CACHE", str(tmp_path))
    builds, real = [], build.build
    monkeypatch.setattr(build, "build", lambda task: builds.append(task) or real(task))
    options = {"args": (X,), "bounds": {"sigma2": (0, None)}, "threads": 1, "seed": 1}
    took, report = seconds(
        lambda: mh.verify.calibration(prior, simulate, regression, replications=1000, **options)
    )
    print(f"\n{took:.1f} s, {len(builds)} compilation, {report.unconverged} unconverged\n{report}")
    assert report
    assert len(builds) == 1
    assert took < 60
