"""The accept rule at odd values, the random streams, and the transforms."""

import itertools

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mhkernels.engine.chains import begin, blank_trace
from mhkernels.engine.program import Step, pack
from mhkernels.engine.stepper import Stepper
from mhkernels.kernels import state, streams
from mhkernels.kernels.accept import accepts
from mhkernels.target.model import Density
from mhkernels.target.parameters.layout import Layout
from mhkernels.target.parameters.space import at_natural, at_positions, read_bounds
from reference import mixture, walker
from reference.transforms import Integer, Periodic, Simplex

from .cases import build_model, cases, examples, table
from .twins import bounds_of, generator

INF, NAN = np.inf, np.nan
WORDS = st.lists(st.integers(0, 2**64 - 1), min_size=4, max_size=4).map(
    lambda words: np.array([*words, 0], np.uint64)
)


@numba.njit
def draw_each(stream, shape, out):
    for row in out:
        row[0], row[1] = streams.uniform(stream), streams.normal(stream)
        row[2], row[3] = streams.exponential(stream), streams.gamma(stream, shape)


@numba.njit
def verdict(log_ratio, stream):
    return accepts(log_ratio, stream)


@examples(20)
@given(words=WORDS, shape=st.sampled_from([0.1, 0.5, 1.0, 1.01, 2.5, 60.0]))
def test_streams_equal_numpy(words, shape):
    """Long enough for the ziggurats to reach their tails."""
    rng, found = generator(words), np.empty((3000, 4))
    draw_each(words, shape, found)
    samplers = (rng.random, rng.standard_normal, rng.standard_exponential)
    expected = [[*(draw() for draw in samplers), mixture.gamma(rng, shape)] for _ in found]
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert words[:4].tolist() == rng.bit_generator.state["state"]["state"].tolist()


@examples(100)
@given(words=WORDS, log_ratio=st.floats(-3, 1) | st.floats() | st.sampled_from([INF, -INF, NAN]))
def test_the_accept_rule_agrees_with_its_twin(words, log_ratio):
    rng = generator(words)
    assert verdict(log_ratio, words) == walker.accepts(log_ratio, rng)


@pytest.mark.parametrize("kind", [state.WALK, state.GAUSSIAN_SWEEP])
@pytest.mark.parametrize(
    ("current", "proposed"), list(itertools.product([0.0, -INF, INF, NAN], [1.0, -INF, NAN]))
)
def test_odd_densities_in_the_loop(kind, current, proposed):
    def log_density(x):
        return 0.0 if x == 0 else proposed

    model = build_model(Density(log_density, compile=False), 0.0)
    program = pack([[(Step(kind, "move", np.array([0])), 1.0)]], ["x"], 1)
    chains = begin(program, model.points, np.random.default_rng(1))
    chains.walkers.points.values[:] = current
    trace = blank_trace(1, 1, 1, 1, 1)
    Stepper(model.evaluator, 1).advance(model.space, chains, trace, 1, 1, True)
    taken = proposed == 1.0 and current in (0.0, -INF)
    refusal = state.FAILED if np.isnan(proposed) else state.REJECTED
    assert trace.flags.item() == (state.ACCEPTED if taken else refusal)
    assert (trace.draws.item() != 0) == taken
    np.testing.assert_equal(trace.values.item(), proposed if taken else current)


@examples(150)
@given(case=cases(), data=st.data())
def test_transforms_agree_with_their_twins(case, data):
    d, twin = len(case.centre), case.space
    space = read_bounds(bounds_of(case.blocks), Layout({"x": (d,)}))
    u = np.zeros(d)
    u[case.movable] = data.draw(table(len(case.movable), -4, 4)) + 0.001
    u = twin.wrapped(u)
    ours, theirs = at_positions(space, u[None]), walker.Target(np.sum, twin).at_position(u)
    np.testing.assert_allclose(ours.natural[0], theirs.natural, rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(ours.log_jacobian[0], theirs.log_jacobian, atol=1e-8)
    if theirs.log_jacobian > -INF:
        back = at_natural(space, ours.natural, fraction=u)
        np.testing.assert_allclose(back.position[0], u, atol=1e-7)
        np.testing.assert_allclose(back.log_jacobian[0], theirs.log_jacobian, atol=1e-7)
        np.testing.assert_allclose(twin.position(theirs.natural, u), u, atol=1e-7)


@examples(60)
@given(case=cases(most=1).filter(lambda c: type(c.blocks[0]) not in (Integer, Periodic)))
def test_the_twins_jacobians_are_determinants(case):
    (block,), u = case.blocks, case.centre
    free = block.size - isinstance(block, Simplex)
    steps = 1e-5 * np.eye(block.size)[:free]
    slopes = [(block.natural(u + h) - block.natural(u - h))[:free] / 2e-5 for h in steps]
    assert np.linalg.slogdet(slopes)[1] == pytest.approx(block.log_jacobian(u), abs=1e-6)
