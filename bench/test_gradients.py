"""Gradients and the Hamiltonian move: their cost, their speed beside NUTS, and how they scale."""

import statistics
import time
import tracemalloc

import numpy as np
import pytest

import mhkernels as mh
from bench.large_models import MODELS, hierarchy
from bench.test_compiler import bound
from bench.timing import seconds
from bench.workloads import WORKLOADS
from mhkernels.calling.abi import CALLBACK
from mhkernels.calling.call import Call, Slot
from mhkernels.calling.output import Output
from mhkernels.compiler import compile_density, compile_gradient

pytestmark = pytest.mark.usefixtures("one_core")

CHAINS, WARMUP, DRAWS = 4, 500, 1000


def timed(call, *args, **kwargs):
    began = time.perf_counter()
    return call(*args, **kwargs), time.perf_counter() - began


def evaluation_seconds(code, points, width):
    rows, function = np.empty((len(points), width)), CALLBACK(code.address)
    arguments = code.context(0), points.ctypes.data, len(points), rows.ctypes.data
    assert function(*arguments) == len(points)
    return min(seconds(lambda: function(*arguments)) for _ in range(5))


def test_the_cost_of_a_gradient(figure):
    cases = {name: bound(workload()) for name, workload in WORKLOADS.items()}
    for name, model in MODELS.items():
        d, log_density = model(np)
        points = np.random.default_rng(0).normal(0, 0.1, (200, d))
        cases[name] = Call(log_density, (Slot("u", 0, (d,)),)), points
    ratios = []
    for name, (call, points) in cases.items():
        both = evaluation_seconds(compile_gradient(call, Output()), points, 1 + call.dimension)
        ratios.append(both / evaluation_seconds(compile_density(call, Output()), points, 1))
        figure(f"{name}: value and gradient over value", ratios[-1], at_most=6)
    figure("the median of those", statistics.median(ratios), at_most=3)


def numpyro_draws(model):
    """A compiled function from a seed to draws."""
    jax = pytest.importorskip("jax")
    infer = pytest.importorskip("numpyro.infer")
    jax.config.update("jax_enable_x64", True)
    d, log_density = model(jax.numpy)

    def chain(key):
        nuts = infer.NUTS(potential_fn=lambda u: -log_density(u))
        run = infer.MCMC(nuts, num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False)
        run.run(key, init_params=jax.random.uniform(key, (d,), minval=-0.5, maxval=0.5))
        return run.get_samples()

    chains = jax.jit(lambda s: jax.lax.map(chain, jax.random.split(jax.random.key(s), CHAINS)))
    compiled = chains.lower(0).compile()
    return lambda seed: np.asarray(compiled(seed))


def nutpie_draws(model):
    nutpie, pm = pytest.importorskip("nutpie"), pytest.importorskip("pymc")
    d, log_density = model(pytest.importorskip("pytensor.tensor"))
    with pm.Model() as graph:
        pm.Potential("density", log_density(pm.Flat("u", shape=d)))
    compiled = nutpie.compile_pymc_model(graph)
    options = {"draws": DRAWS, "chains": CHAINS, "cores": 1, "progress_bar": False}
    return lambda seed: nutpie.sample(compiled, seed=seed, **options).posterior["u"].values


def rate(draws, took):
    return float(mh.diagnostics.convergence(draws).ess_bulk.min()) / took


@pytest.mark.parametrize("name", MODELS)
def test_against_nuts(name, figure):
    d, log_density = MODELS[name](np)
    mh.sample(log_density, np.zeros(d), seed=0)
    fits = [timed(mh.sample, log_density, np.zeros(d), seed=s, threads=1) for s in (1, 2, 3)]
    ours = statistics.median(rate(fit.draws, took) for fit, took in fits)
    figure(f"{name}: our ESS per second", ours)
    assert all(fit.converged for fit, _ in fits)
    mine, theirs = fits[0][0].draws, []
    for peer in (numpyro_draws, nutpie_draws):
        draws, took = timed(peer(MODELS[name]), 1)
        theirs.append(rate(draws, took))
        figure(f"{name}: {peer.__name__.partition('_')[0]}'s", theirs[-1])
        gap = abs(mine.mean(axis=(0, 1)) - draws.mean(axis=(0, 1))) / mine.std(axis=(0, 1))
        assert gap.max() < 0.3
    figure(f"{name}: ours over the better peer", ours / max(theirs), at_least=1)


def test_ten_times_the_groups(figure):
    costs = []
    for groups in (1000, 1000, 10_000, 100_000):  # the first is to compile
        d, log_density = hierarchy(np, groups)
        tracemalloc.start()
        fit, took = timed(mh.sample, log_density, np.zeros(d), seed=1, threads=1)
        costs.append((took, tracemalloc.get_traced_memory()[1] / 1e6))
        tracemalloc.stop()
        assert fit.converged
        del fit
    for groups, (took, peak) in zip((1000, 10_000, 100_000), costs[1:], strict=True):
        figure(f"{groups:,} groups: seconds", took)
        figure(f"{groups:,} groups: MB of arrays at the peak", peak)
    slower, larger = np.max(np.divide(costs[2:], costs[1:-1]), axis=0)
    figure("ten times the groups: memory, at worst", larger, at_most=12)
    figure("ten times the groups: time, at worst", slower, at_most=20)
