"""Targets for long and expensive runs: pytest -s bench/test_longruns.py"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import emcee  # before the workers are forked, or its pace would include their importing it
import numpy as np
import pytest

import mhkernels as mh
from mhkernels import diagnostics
from mhkernels.run.storage.checkpoint import Checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::mhkernels.ConvergenceWarning")

SLEEP, WORKERS = 0.02, 32
START = np.ones(5)


def gaussian(x):
    """Correlated, on scales from 1 to 5."""
    z = np.diff(x, prepend=0.0) / np.arange(1, 6)
    return float(-0.5 * z @ z)


def skewed(x):
    """The same, with an exponential cliff on one side, as a log link gives."""
    z = np.diff(x, prepend=0.0) / np.arange(1, 6)
    return float(np.sum(8 * z - 8 * np.exp(z)))


def asleep(function, x):
    time.sleep(SLEEP)
    return function(x)


def timed(function, *args, **options):
    began = time.perf_counter()
    result = function(*args, **options)
    return result, time.perf_counter() - began


@pytest.fixture(scope="module")
def pool():
    mh.sample(gaussian, START, seed=0, compile=False)  # loads the kernels
    with ProcessPoolExecutor(WORKERS) as executor:
        list(executor.map(partial(asleep, gaussian), [START] * 2 * WORKERS))
        yield executor


@pytest.fixture(scope="module", params=[gaussian, skewed])
def default_run(request, pool):
    """The function, its fit and the seconds that took."""
    function = request.param
    return function, *timed(mh.sample, partial(asleep, function), START, pool=pool, seed=1)


def test_32_workers_against_one(default_run):
    """One worker is charged for its sleeps alone, which flatters it."""
    _, fit, seconds = default_run
    longer, more_seconds = timed(fit.extend, 500)
    whole = fit.evaluations * SLEEP / seconds
    after = (longer.evaluations - fit.evaluations) * SLEEP / more_seconds
    print(f"\n{fit.evaluations} evaluations in {seconds:.2f} s: {whole:.1f} times one worker")
    print(f"after warm-up: {after:.1f} times")
    assert fit.converged and whole >= 12 and after >= 20


@pytest.mark.parametrize("walkers", [32, 64])
def test_against_emcee_on_the_same_pool(default_run, pool, walkers):
    """emcee starts at posterior draws and has no burn-in. Its steps are counted without the
    sleep, and charged at the pace of its first 30 on the pool."""
    function, fit, seconds = default_run
    start = np.random.default_rng(1).permutation(np.unique(fit.draws.reshape(-1, 5), axis=0))
    state = emcee.State(start[:walkers], random_state=np.random.RandomState(1).get_state())
    sampler, ess = emcee.EnsembleSampler(walkers, 5, function), 0.0
    while ess < 1000:
        state = sampler.run_mcmc(state, 100)
        found = diagnostics.convergence(sampler.get_chain().swapaxes(0, 1))
        ess = min(found.ess_bulk.min(), found.ess_tail.min())
    pooled = emcee.EnsembleSampler(walkers, 5, partial(asleep, function), pool=pool)
    theirs = sampler.iteration * timed(pooled.run_mcmc, state, 30)[1] / 30
    print(f"\nESS 1,000: {seconds:.2f} s, emcee {theirs:.1f} s: {theirs / seconds:.1f} times")
    assert theirs / seconds >= 5


def flat(x):
    return -0.5 * x.dot(x)


def named(mu, beta):
    return -0.5 * (mu * mu + beta.dot(beta))


@pytest.mark.parametrize(
    ("function", "start", "chains"),
    [(flat, START, 4), (flat, START, 1), (named, {"mu": np.float64(1), "beta": START}, 4)],
    ids=["vector", "vector, one chain", "dict"],
)
def test_the_cost_of_a_python_callback(function, start, chains):
    """All of sampling is charged to the callback, and only the bare call is taken off."""
    arguments = tuple(start.values()) if isinstance(start, dict) else (start,)
    fit = mh.sample(function, start, chains=chains, draws=10, seed=1, compile=False)
    count = 100_000

    def bare():
        for _ in range(count):
            function(*arguments)

    theirs = min(timed(bare)[1] for _ in range(3))
    ours = min(timed(fit.extend, count // chains)[1] for _ in range(3))
    added = 1e6 * (ours - theirs) / count
    print(f"\n{added:.2f} microseconds added to each evaluation")
    assert added <= 2


def test_the_cost_of_checkpoints_at_100_megabytes(tmp_path, monkeypatch):
    """The time inside writes, the last included, against the rest of the same run."""
    options = {"moves": mh.RandomWalk(scale=0.7), "seed": 1, "threads": 1}
    start, draws = np.zeros(10), 312_500
    mh.sample(flat, start, draws=10, **options)
    pace = timed(mh.sample, flat, start, draws=1000, thin=1000, **options)[1] / 1e6
    thin, writes, write = int(np.ceil(10.5 / (pace * draws))), [], Checkpoint.write
    monkeypatch.setattr(Checkpoint, "write", lambda *both: writes.append(timed(write, *both)[1]))
    path = tmp_path / "run.npz"
    fit, seconds = timed(mh.sample, flat, start, draws=draws, thin=thin, checkpoint=path, **options)
    share = sum(writes) / (seconds - sum(writes))
    print(f"\n{seconds:.1f} s, writes of {np.round(writes, 3)} s: {share:.1%} added")
    assert fit.draws.nbytes == 1e8 and share <= 0.05


@pytest.mark.parametrize("threads", [1, 4])
def test_ctrl_c_stops_a_compiled_run_within_a_second(threads):
    options = {"thin": 1000, "seed": 1, "threads": threads, "compile": True}
    mh.sample(flat, START, draws=10, **options)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(2.0, os.kill, (os.getpid(), signal.SIGINT)).start()
    began = time.perf_counter()
    with pytest.raises(KeyboardInterrupt):
        mh.sample(flat, START, draws=10**6, **options)
    delay = time.perf_counter() - began - 2.0
    signal.signal(signal.SIGINT, previous)
    print(f"\nstopped {delay:.3f} s after the signal")
    assert delay < 1 and mh.last_fit().draws.size


def test_100_kills():
    command = [sys.executable, "-m", "tests.run.kills", "100"]
    tally = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1]))
    print(f"\n{tally}")
    assert tally["exact"] == tally["kills"] == 100
