"""Each way of moving samples the right distribution, and subclasses are obeyed."""

from importlib import import_module

import numpy as np
import pytest
from scipy import stats

import mhkernels as mh
from mhkernels import emcee
from mhkernels.emcee import moves

from .models import START, gaussian, run, sampler, with_blobs

same = np.testing.assert_array_equal


def skewed(x):
    """x[0] is Gamma(3), and x[1] - x[0] is standard normal."""
    if x[0] <= 0:
        return -np.inf
    return 2 * np.log(x[0]) - x[0] - 0.5 * (x[1] - x[0]) ** 2


def scaling(coords, random):
    steps = 0.5 * random.randn(len(coords), 1)
    return coords * np.exp(steps), 2 * steps[:, 0]


def judged(move, steps, compile=True):
    start = np.random.default_rng(1).uniform(1, 4, (32, 2))
    x = run(skewed, steps, start=start, moves=move, compile=compile).get_chain(discard=200)
    draws = np.stack([x[..., 0].T, (x[..., 1] - x[..., 0]).T], axis=2)
    return mh.verify.against(draws, [stats.gamma(3), stats.norm()], false_alarm=1e-8)


@pytest.mark.parametrize(
    ("move", "steps"),
    [
        (moves.StretchMove(), 20_000),
        (moves.StretchMove(nsplits=3), 4000),
        (moves.DEMove(), 5000),
        (moves.DEMove(nsplits=5), 1500),
        (moves.DESnookerMove(), 20_000),
        (moves.GaussianMove([[3.0, 3.0], [3.0, 5.0]]), 5000),
        (moves.GaussianMove(4.0, mode="random", factor=2.0), 3000),
        (moves.GaussianMove([4.0, 3.0], mode="sequential"), 3000),
        (moves.WalkMove(s=4, nsplits=3), 1000),
        (moves.KDEMove(), 600),
        ([moves.MHMove(scaling), moves.DEMove()], 3000),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_move_samples_the_right_distribution(move, steps):
    assert judged(move, steps)


def test_a_move_without_its_correction_does_not():
    uncorrected = moves.MHMove(lambda coords, random: (scaling(coords, random)[0], 0.0))
    assert judged([uncorrected, moves.DEMove()], 3000).p_value < 1e-8


def calling_super(base, share=1.0):
    """A subclass that passes on this share of its base's log corrections."""

    class Subclass(base):
        calls = 0

        def get_proposal(self, *arguments):
            self.calls += 1
            candidates, corrections = super().get_proposal(*arguments)
            assert corrections.shape == candidates.shape[:1]
            return candidates, share * corrections

    return Subclass


def stepping_itself(base):
    class Subclass(base):
        def propose(self, model, state):
            return super().propose(model, state)

    return Subclass


@pytest.mark.parametrize(
    ("base", "arguments", "steps"),
    [
        (moves.StretchMove, (), 4000),
        (moves.DEMove, (), 2000),
        (moves.DESnookerMove, (), 4000),
        (moves.WalkMove, (), 1000),
        (moves.KDEMove, (), 600),
        (moves.GaussianMove, (3.0,), 3000),
    ],
)
def test_a_subclass_can_build_on_the_proposal_of_its_base(base, arguments, steps):
    move = calling_super(base)(*arguments)
    assert judged(move, steps)
    assert move.calls >= steps


@pytest.mark.parametrize(
    ("base", "steps"),
    [(moves.StretchMove, 4000), (moves.DESnookerMove, 4000), (moves.KDEMove, 600)],
)
def test_those_proposals_fail_without_their_corrections(base, steps):
    assert judged(calling_super(base, share=0.0)(), steps).p_value < 1e-8


@pytest.mark.parametrize("base", [moves.StretchMove, moves.DEMove, moves.DESnookerMove])
def test_a_proposal_in_python_is_accepted_as_often_as_its_kernel(base):
    rates = [
        run(steps=2000, moves=kind()).acceptance_fraction.mean()
        for kind in (base, calling_super(base))
    ]
    assert rates[0] == pytest.approx(rates[1], abs=0.04)


@pytest.mark.parametrize("share", [1.0, 0.0])
def test_a_step_in_python_is_right_only_with_its_correction(share):
    stretch = stepping_itself(calling_super(moves.StretchMove, share))()
    report = judged([(stretch, 3), (moves.MHMove(scaling), 1)], 4000, compile=False)
    assert (report.p_value > 1e-8) == bool(share)


def test_steps_in_python_say_so_once_keep_their_blobs_and_can_be_cut_anywhere():
    move = [stepping_itself(moves.DEMove)(), moves.GaussianMove(0.5)]
    with pytest.warns(mh.CompileWarning, match="its own propose") as caught:
        made = run(with_blobs, 7, moves=move)
        list(made.sample(made.run_mcmc(None, 3), iterations=20))
    assert len(caught) == 1
    chain = made.get_chain()
    same(chain, run(with_blobs, moves=move, compile=False).get_chain())
    same(made.get_blobs()[..., 0], chain.sum(axis=2))
    same(made.backend.accepted, np.diff([START, *chain], axis=0).any(axis=2).sum(axis=0))
    with pytest.raises(mh.CompileError, match="its own propose"):
        run(moves=move, compile=True)


@pytest.mark.parametrize("tune", [True, False])
def test_tune_is_called_only_when_asked_for(tune):
    class Tuned(moves.StretchMove):
        def tune(self, state, accepted):
            seen.append(accepted.sum())

    seen, made = [], sampler(moves=Tuned(), compile=not tune)
    made.run_mcmc(START, 30, tune=tune)
    assert (len(seen), sum(seen)) == ((30, made.backend.accepted.sum()) if tune else (0, 0))


def test_setup_and_update_of_a_subclass_are_obeyed():
    class Timid(moves.DEMove):
        def setup(self, coords):
            self.g0 = 1e-6

    class Frozen(moves.StretchMove):
        def update(self, old_state, new_state, accepted, subset=None):
            return old_state

    assert 0 < abs(run(moves=Timid()).get_chain() - START).max() < 1e-3
    same(run(moves=Frozen(), compile=False).get_chain()[-1], START)


def test_a_samplers_own_compute_log_prob_is_what_is_sampled():
    class Shifted(emcee.EnsembleSampler):
        def compute_log_prob(self, coords):
            return super().compute_log_prob(coords - 10)

    made = Shifted(8, 2, gaussian, compile=False)
    made.run_mcmc(START + 10, 100)
    assert made.acceptance_fraction.min() > 0
    same(made.get_log_prob(flat=True), [gaussian(x - 10) for x in made.get_chain(flat=True)])


def test_each_move_is_in_the_module_where_emcee_has_it(real):
    for name in real.moves.__all__:
        module = import_module("mhkernels." + getattr(real.moves, name).__module__)
        assert getattr(module, name) is getattr(moves, name)


@pytest.mark.parametrize(
    ("move", "message"),
    [
        (moves.Move(), "needs a propose method"),
        (moves.RedBlueMove(), "must define get_proposal"),
        (moves.WalkMove(s=5), "needs 5 resting walkers"),
        (mh.Stretch(), "must come from mhkernels.emcee.moves"),
        ([(moves.DEMove(), 0.0)], "not all 0"),
    ],
)
def test_what_is_unsupported_is_named(move, message):
    with pytest.raises((NotImplementedError, TypeError, ValueError), match=message):
        run(moves=move)
