"""Kernels and their twins agree step for step on the same random streams."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mhkernels as mh
from mhkernels.engine.chains import begin, blank_trace, each
from mhkernels.engine.program import ENSEMBLE_MOVES, Step, pack
from mhkernels.engine.stepper import Stepper
from mhkernels.kernels import state
from mhkernels.target.model import Density
from mhkernels.target.parameters.space import at_natural
from mhkernels.target.proposer import Proposer
from mhkernels.warmup import tuner
from reference.transforms import Integer, Interval, Ordered, Periodic, Simplex, Space
from reference.walker import Target, Walker

from .cases import KINDS, Case, build_model, cases, drifting, examples, log_density, numbers, steps
from .faults import FAULTS
from .twins import Twin, bounds_of


class Watched(Target):
    """Counts the points so far out that rounding decides whether they are inside the space."""

    at_an_end = 0

    def at_position(self, u):
        self.at_an_end += not self.space.log_jacobian(u) > -25 and abs(u).max() > 3
        return super().at_position(u)


def replay(case, turns, *, gain=0.0, thin=1, compile=False, twin=(Space, Walker)):
    """Run the engine's own loop, then have the twin repeat it."""
    all_steps = [step for turn in turns for step, _ in turn]
    # An ensemble is chaotic, and would triple its rounding errors at each step of a long replay.
    count, updates = (7, 12) if any(s.kind in ENSEMBLE_MOVES for s in all_steps) else (2, 40)
    draws = max(2, updates // (thin * len(turns)))
    starts = case.starts(count)
    args, d = case.args(starts), starts.shape[1]
    density = Density(log_density, args, compile=compile)
    model = build_model(density, starts, bounds_of(case.blocks))
    space = model.space
    users = [step for step in dict.fromkeys(all_steps) if step.kind == state.USER]
    numbered = {step: replace(step, setting=k) for k, step in enumerate(users)}
    turns = [[(numbered.get(step, step), weight) for step, weight in turn] for turn in turns]
    proposers = [Proposer(drifting, starts[0, s.on], model.evaluator, compile) for s in users]
    program = pack(turns, model.layout.labels, len(case.movable), gain)
    fractions = np.random.default_rng(0).random(starts.shape)
    points = at_natural(space, starts, fraction=fractions)._replace(values=model.points.values)
    points = each(lambda array: np.repeat(array, program.rungs, axis=0), points)
    chains = begin(program, points, np.random.default_rng(1))

    target = Watched(lambda x: log_density(x, *args), twin[0](case.blocks))
    copy = Twin(target, turns, chains, gain, [drifting] * len(users), twin[1])
    trace = blank_trace(count, draws, d, 1, len(program.labels))
    before = model.evaluator.evaluations
    Stepper(model.evaluator, 2, proposers).advance(space, chains, trace, draws * thin, thin, True)
    copy.check_trace(trace, thin)
    copy.check_state(chains.walkers)
    assert abs(model.evaluator.evaluations - before - target.evaluations) <= target.at_an_end


def test_every_kind_of_kernel_is_replayed():
    """The fitted sweep is in test_colours.py, and trajectories in test_trajectories.py."""
    kinds = [*KINDS.values(), state.SWAP, state.FITTED_SWEEP, state.HAMILTONIAN]
    assert sorted(kinds) == list(range(state.HAMILTONIAN + 1))


@pytest.mark.parametrize("kind", KINDS)
@examples(25)
@given(case=cases(), gain=st.sampled_from([0.0, 0.3]), data=st.data())
def test_each_move_agrees_with_its_twin(kind, case, gain, data):
    replay(case, [[(data.draw(steps(case, KINDS[kind])), 1.0)]], gain=gain)


@st.composite
def programs(draw, case, kinds):
    pool = [draw(steps(case, kind)) for kind in draw(st.lists(kinds, min_size=2, max_size=4))]
    turn = st.lists(st.tuples(st.sampled_from(pool), numbers(0.1, 1)), min_size=1, max_size=3)
    return draw(st.lists(turn, min_size=1, max_size=3))


@examples(40)
@given(case=cases(), gain=st.sampled_from([0.0, 0.3]), thin=st.integers(1, 3), data=st.data())
def test_cycles_and_mixtures_agree_with_their_twins(case, gain, thin, data):
    turns = data.draw(programs(case, st.sampled_from(list(KINDS.values()))))
    replay(case, turns, gain=gain, thin=thin)


@examples(25)
@given(case=cases(), rungs=st.integers(2, 4), hottest=numbers(0.3, 0.9), data=st.data())
def test_tempering_agrees_with_its_twin(case, rungs, hottest, data):
    turns = data.draw(programs(case, st.sampled_from(list(KINDS.values()))))
    swap = Step(state.SWAP, "swap", case.movable, ladder=np.geomspace(1, hottest, rungs))
    replay(case, [*turns[:2], [(swap, 1.0)]], gain=0.1)


EVERY_BLOCK = Case(
    [
        Interval(0.0),
        Interval(-1.0, 2.0),
        Integer(-1.0, 3.0),
        Periodic(0.0, 3.0),
        Ordered(2),
        Simplex(3),
    ],
    np.linspace(-1, 1, 9),
    np.ones(9),
)


@pytest.mark.parametrize("kind", KINDS)
@examples(3)
@given(data=st.data())
def test_compiled_densities_and_proposals_agree_too(kind, data):
    step = data.draw(steps(EVERY_BLOCK, KINDS[kind]))
    if kind == "user":
        step = replace(step, on=np.array([2, 0]))
    replay(EVERY_BLOCK, [[(step, 1.0)]], compile=True)


@pytest.mark.parametrize(
    "moves",
    [
        None,
        mh.RandomWalk(0.4),
        mh.RandomWalk(cov=[[1, 0.5], [0.5, 2]], on=[1, 0]),
        mh.Componentwise(),
        [(mh.Independence(), 2), (mh.DifferentialEvolution(), 1)],
        [mh.Proposal(drifting, on=[2, 0]), mh.Stretch(on=[0, 1])],
        mh.Tempering(3, 2.0),
    ],
    ids=["default", "walk", "partial", "sweep", "mixture", "cycle", "tempering"],
)
def test_what_sample_tunes_and_runs_agrees_with_its_twin(moves, monkeypatch):
    packed = []
    monkeypatch.setattr(tuner, "pack", lambda *args: packed.append(args[0]) or pack(*args))
    case, (start,) = EVERY_BLOCK, EVERY_BLOCK.starts(1)
    args = (case.centre, case.weights, 1e9)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mh.ConvergenceWarning)
        options = {"args": args, "bounds": bounds_of(case.blocks), "compile": True}
        fit = mh.sample(log_density, start, moves=moves, draws=5, warmup=300, seed=1, **options)
        longer = fit.extend(10)
    tuning = fit._run.tuning
    target = Target(lambda x: log_density(x, *args), case.space)
    twin = Twin(target, packed[-1], tuning.chains, proposals=[drifting])
    twin.check_trace(each(lambda array: array[:, 5:], longer._run.rows))
    twin.check_state(longer._run.tuning.chains.walkers)


@pytest.mark.parametrize("fault", FAULTS)
def test_replay_catches_a_fault(fault):
    case = Case([Interval(0.0, size=3)], np.ones(3), np.ones(3))
    turns = [[(Step(state.STRETCH, "stretch", case.movable, setting=2.0), 1.0)]]
    replay(case, turns)
    with pytest.raises(AssertionError, match=r"verdicts|is not"):
        replay(case, turns, twin=FAULTS[fault])
