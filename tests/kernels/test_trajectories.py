"""The Hamiltonian kernel and its twin agree step for step on the same random streams."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mhkernels as mh
from mhkernels.engine.chains import begin, blank_trace, each
from mhkernels.engine.program import Step, pack
from mhkernels.engine.stepper import Stepper
from mhkernels.kernels import state
from mhkernels.target.model import Density
from mhkernels.target.parameters.space import at_natural, at_positions
from mhkernels.warmup import tuner
from mhkernels.warmup.metric import Metric
from reference import hamiltonian
from reference.hamiltonian import BLOWN_UP, THROUGH, WALL
from reference.transforms import Integer, Interval, Ordered, Periodic, Simplex, Space, shortest
from reference.walker import Target
from tests.common import quietly

from .cases import (
    Case,
    build_model,
    cases,
    examples,
    gradient,
    log_density,
    numbers,
    steps,
    table,
    trajectories,
)
from .faults import TRAJECTORY_FAULTS
from .twins import Twin, assert_close, bounds_of

CASES = cases().filter(lambda case: len(case.continuous))
OTHERS = [state.WALK, state.INDEPENDENT, state.ARCHIVE, state.GAUSSIAN_SWEEP, state.BACTRIAN_SWEEP]
EVERY_BOUND = Case(
    [
        Interval(),
        Interval(0.0),
        Interval(high=1.0),
        Interval(-1.0, 2.0),
        Integer(-1.0, 3.0),
        Periodic(0.0, 3.0),
        Interval(),
        Ordered(2),
        Ordered(2, low=0.5),
        Ordered(2, high=1.0),
        Ordered(3, -1.0, 2.0),
        Simplex(3),
        Simplex(2),
    ],
    np.linspace(-1, 1, 21),
    np.linspace(0.5, 1.5, 21),
)


class TwoThreads(Stepper):
    """It splits the chains however little work they have."""

    def _thread_count(self, evaluations, most):
        return min(2, most)


def model_of(case, starts, args, compile, slope=gradient):
    density = Density(log_density, args, compile=compile, gradient=None if compile else slope)
    model = build_model(density, starts, bounds_of(case.blocks))
    assert model.gradient().is_compiled == compile
    return model


def replay(
    case, turns, *, draws=6, chains=2, gain=0.0, thin=1, compile=False, space=Space, slope=gradient
):
    """Run the engine's own loop, have the twin repeat it, and return the engine's chains."""
    starts = case.starts(chains)
    args = case.args(starts)
    model = model_of(case, starts, args, compile, slope)
    program = pack(turns, model.layout.labels, len(case.movable), gain)
    fractions = np.random.default_rng(0).random(starts.shape)
    points = at_natural(model.space, starts, fraction=fractions)
    points = points._replace(values=model.points.values)
    points = each(lambda array: np.repeat(array, program.rungs, axis=0), points)
    ours = begin(program, points, np.random.default_rng(1))

    target = Target(lambda x: log_density(x, *args), space(case.blocks), lambda x: slope(x, *args))
    twin = Twin(target, turns, ours, gain)
    trace = blank_trace(chains, draws, starts.shape[1], 1, len(program.labels))
    TwoThreads(model.evaluator, 2).advance(model.space, ours, trace, draws * thin, thin, True)
    twin.check_trace(trace, thin)
    twin.check_state(ours.walkers)
    return ours


def trajectory(case, scale, setting=2.0, retries=0):
    on = case.continuous
    metric = Metric.diagonal(np.ones(len(on))).table(on, len(case.centre))
    own = {"setting": setting, "metric": metric, "retries": retries}
    return Step(state.HAMILTONIAN, "trajectory", on, scale, **own)


@examples(60)
@given(case=CASES, gain=st.sampled_from([0.0, 0.3]), thin=st.integers(1, 2), data=st.data())
def test_a_trajectory_agrees_with_its_twin(case, gain, thin, data):
    replay(case, [[(data.draw(trajectories(case)), 1.0)]], draws=6 // thin, gain=gain, thin=thin)


@st.composite
def programs(draw, case):
    """Other moves, and a second trajectory, take a walker from where its gradient was found."""
    own = draw(st.lists(trajectories(case), min_size=1, max_size=2))
    others = [
        draw(steps(case, kind)) for kind in draw(st.sets(st.sampled_from(OTHERS), max_size=2))
    ]
    choice = st.tuples(st.sampled_from([*others, *own]), numbers(0.1, 1))
    return [[(own[0], 1.0), *draw(st.lists(choice, max_size=2))], [draw(choice)]]


@examples(30)
@given(case=CASES, gain=st.sampled_from([0.0, 0.3]), data=st.data())
def test_cycles_and_mixtures_agree_with_their_twins(case, gain, data):
    replay(case, data.draw(programs(case)), draws=4, gain=gain)


@examples(15)
@given(case=CASES, rungs=st.integers(2, 3), hottest=numbers(0.3, 0.9), data=st.data())
def test_tempering_agrees_with_its_twin(case, rungs, hottest, data):
    swap = Step(state.SWAP, "swap", case.movable, ladder=np.geomspace(1, hottest, rungs))
    replay(case, [[(data.draw(trajectories(case)), 1.0)], [(swap, 1.0)]], draws=4, gain=0.1)


@pytest.mark.parametrize("compile", [False, True])
@examples(5)
@given(data=st.data())
def test_every_bound_beside_an_integer_sweep_and_on_two_threads(compile, data):
    sweep = Step(state.BACTRIAN_SWEEP, "sweep", np.array([4]))
    step = data.draw(trajectories(EVERY_BOUND))
    turns = [[(replace(step, scale=step.scale / 2), 1.0)], [(sweep, 1.0)]]
    replay(EVERY_BOUND, turns, draws=4, chains=3, compile=compile)


STEEP = Case([Interval(size=2), Interval(0.0)], np.array([0.0, 0.5, 1.0]), np.array([9.0, -7, 1]))


@pytest.mark.parametrize("compile", [False, True])
def test_every_fate_of_a_trajectory_is_reached_and_agrees(compile, monkeypatch):
    seen = Counter()

    class Watched(hamiltonian.Hamiltonian):
        def fly(self, *args):
            flight = super().fly(*args)
            seen[flight.fate] += 1
            return flight

        def would_return(self, attempt, end, level):
            returns = super().would_return(attempt, end, level)
            seen[level, returns] += 1
            return returns

    monkeypatch.setattr(hamiltonian, "Hamiltonian", Watched)
    turns = [[(trajectory(STEEP, 1.5, 1.5, retries=2), 1.0)]]
    ours = replay(STEEP, turns, draws=1, thin=2, chains=150, compile=compile)
    levels = {(0, True), (1, True), (1, False), (2, True), (2, False)}
    assert set(seen) == {THROUGH, WALL, BLOWN_UP, *levels}
    (outcomes,) = ours.outcomes
    assert outcomes[1:].all() and outcomes.sum() == 300


def test_a_trajectory_that_leaves_the_space_blows_up():
    case = Case([Interval(1.0, 2.0)], np.ones(1), np.ones(1))
    ours = replay(case, [[(trajectory(case, 1e6, retries=1), 1.0)]])
    assert ours.outcomes[0, state.DIVERGED] == ours.outcomes.sum() == 12


@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_counts_as_zero(odd):
    case, missing = Case([Interval(), Interval(0.0)], np.zeros(2), np.ones(2)), []

    def patchy(x, *args):
        missing.append(x[0] < -0.2)
        return gradient(x, *args) + np.array([odd if missing[-1] else 0.0, 0.0])

    replay(case, [[(trajectory(case, 0.5), 1.0)]], draws=3, chains=10, slope=patchy)
    assert any(missing)


@pytest.mark.parametrize(
    "moves",
    [mh.Hamiltonian(), [mh.Hamiltonian(on=[3, 0, 1]), mh.RandomWalk(0.1)]],
    ids=["alone", "partial"],
)
def test_what_sample_tunes_and_runs_agrees_with_its_twin(moves, monkeypatch):
    packed = []
    monkeypatch.setattr(tuner, "pack", lambda *args: packed.append(args[0]) or pack(*args))
    case, (start,) = EVERY_BOUND, EVERY_BOUND.starts(1)
    args = (case.centre, case.weights, 1e9)
    options = {"args": args, "bounds": bounds_of(case.blocks), "compile": True, "seed": 1}
    fit = quietly(log_density, start, moves=moves, draws=5, warmup=300, **options)
    with pytest.warns(mh.ConvergenceWarning):
        longer = fit.extend(2)
    target = Target(lambda x: log_density(x, *args), case.space, lambda x: gradient(x, *args))
    twin = Twin(target, packed[-1], fit._run.tuning.chains)
    twin.check_trace(each(lambda array: array[:, 5:], longer._run.rows))
    twin.check_state(longer._run.tuning.chains.walkers)


@pytest.mark.parametrize("fault", TRAJECTORY_FAULTS)
def test_replay_catches_a_fault(fault, monkeypatch):
    space, move = TRAJECTORY_FAULTS[fault]
    turns = [[(trajectory(STEEP, 1.0, 1.5, retries=2), 1.0)]]
    replay(STEEP, turns, draws=1, chains=60)
    monkeypatch.setattr(hamiltonian, "Hamiltonian", move)
    with pytest.raises(AssertionError, match=r"verdicts|is not"):
        replay(STEEP, turns, draws=1, chains=60, space=space)


@pytest.mark.parametrize("jacobian", [False, True])
@examples(30)
@given(case=CASES | st.just(EVERY_BOUND), data=st.data())
def test_the_gradient_by_the_position_agrees_with_differences(jacobian, case, data):
    args, space, d = (case.centre, case.weights, 1e9), case.space, len(case.centre)
    model = model_of(case, case.starts(1), args, compile=False)
    position = space.position(case.starts(1)[0], np.full(d, 0.5))
    position[case.continuous] += data.draw(table(len(case.continuous), -2, 2))
    natural = space.natural(position)

    def height(u):
        unwrapped = natural + shortest(space.natural(u) - natural, space.period)
        return log_density(unwrapped, *args) + jacobian * space.log_jacobian(u)

    expected = [(height(position + h) - height(position - h)) / 2e-6 for h in 1e-6 * np.eye(d)]
    points = at_positions(model.space, position[None], 1)
    (row,) = model.gradient().rows(model.space, points, jacobian)
    assert_close(row[0], log_density(natural, *args))
    np.testing.assert_allclose(row[1:], expected, rtol=1e-5, atol=1e-6)
    if jacobian:
        target = Target(lambda x: log_density(x, *args), space, lambda x: gradient(x, *args))
        assert_close(row[1:], target.slope(target.at_position(position)))
