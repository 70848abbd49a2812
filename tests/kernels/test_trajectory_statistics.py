"""Trajectories keep exact draws exact, and find closed forms. Faults in the twin fail both."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mhkernels as mh
from mhkernels.engine.program import Step
from mhkernels.kernels import state
from mhkernels.run import job
from mhkernels.warmup.metric import Metric
from reference import sampler
from reference.hamiltonian import Hamiltonian
from reference.transforms import Interval, Space
from reference.walker import Target, Walker
from tests.common import gamma3, quietly

from . import test_invariance as every
from .cases import examples
from .faults import TRAJECTORY_FAULTS
from .test_closed_forms import each_model, run_engine

FALSE_ALARM = 1e-9


@dataclass(frozen=True, eq=False)
class Fixed(mh.RandomWalk):
    """A trajectory in `d` dimensions that nothing tunes, with the step `scale`."""

    d: int = 1
    retries: int = 3

    def step(self, on, geometry):
        metric = Metric.diagonal(np.ones(len(on))).table(on, self.d)
        own = {"setting": 1.5, "metric": metric, "retries": self.retries}
        return Step(state.HAMILTONIAN, "Fixed", on, self.scale, **own)


@pytest.fixture
def fixed_moves_get_the_gradient(monkeypatch):
    """Only `mh.Hamiltonian` asks for one, and warm-up would tune that."""

    def model_on(*args, **options):
        model = real(*args, **options)
        model.gradient()
        return model

    real = job.model_on
    monkeypatch.setattr(job, "model_on", model_on)


def invariance(move, log_density, exact, **options):
    own = {"seed": 1, "false_alarm": FALSE_ALARM, **options}
    return mh.verify.invariance(move, log_density, exact, **own)


@each_model
@examples(10)
@given(data=st.data())
def test_it_finds_the_closed_form_from_a_naive_start(model, data):
    problem = data.draw(model())
    fit = run_engine(problem, problem.start, moves=mh.Hamiltonian(), ess=10_000)
    assert fit.converged
    assert mh.verify.against(fit, problem.exact, false_alarm=FALSE_ALARM)


MOVES = {
    "alone": mh.Hamiltonian(),
    "partial": mh.Hamiltonian(on=["sd", "z", "shares"]),
    "mixture": [(mh.Hamiltonian(), 1), (mh.RandomWalk(0.3), 1), (mh.Componentwise(1.0), 1)],
    "tempering": [mh.Hamiltonian(), mh.Tempering(rungs=2, hottest=2.0)],
}


@pytest.mark.parametrize("name", MOVES)
def test_a_target_with_every_bound_is_left_unchanged(name):
    options = {"draws": 1000 if name == "tempering" else 20_000, "steps": 8, "warmup": 300}
    assert invariance(MOVES[name], every.log_density, every.exact, bounds=every.BOUNDS, **options)


def funnel(x):
    return -(x[0] ** 2) / 18 + np.sum(-x[0] / 2 - 0.5 * x[1:] ** 2 * np.exp(-x[0]))


def exact_funnel(rng, count, d=10):
    top = rng.normal(0, 3, (count, 1))
    return np.hstack([top, rng.normal(0, np.exp(top / 2), (count, d - 1))])


def test_neals_funnel_is_left_unchanged():
    assert invariance(mh.Hamiltonian(), funnel, exact_funnel, draws=10_000, steps=5)


def test_a_users_gradient_is_checked_and_used():
    options = {"bounds": (0, None), "compile": False, "draws": 2000, "steps": 3, "warmup": 100}
    move, exact = mh.Hamiltonian(), stats.gamma(3)
    assert invariance(move, gamma3, exact, gradient=lambda x: 2 / x - 1, **options)
    with pytest.raises(ValueError, match="disagrees"):
        invariance(move, gamma3, exact, gradient=lambda x: 3 / x - 1, **options)


# On the log scale this has one steep side, on which the large step blows up.
GAMMA, LARGE_STEP = stats.gamma(3), 2.0


@pytest.mark.usefixtures("fixed_moves_get_the_gradient")
@pytest.mark.parametrize("retries", [1, 3])
def test_frequent_retries_leave_the_target_unchanged(retries):
    move, options = Fixed(LARGE_STEP, retries=retries), {"bounds": (0, None), "compile": True}
    fit = quietly(gamma3, 1.0, moves=move, draws=20_000, seed=1, **options)
    assert fit._run.tuning.chains.walkers.effort[:, 1].min() > 5000
    assert mh.verify.against(fit, GAMMA, false_alarm=FALSE_ALARM)
    assert invariance(move, gamma3, GAMMA, draws=200_000, steps=5, **options)


@pytest.mark.usefixtures("fixed_moves_get_the_gradient")
def test_frequent_retries_leave_a_funnel_unchanged():
    exact = exact_funnel(np.random.default_rng(0), 100_000, 3)
    assert invariance(Fixed(1.5, d=3), funnel, exact, steps=5, compile=True)


def twin(fault):
    space, move = TRAJECTORY_FAULTS.get(fault, (Space, Hamiltonian))
    return space([Interval(0.0)]), move(scale=LARGE_STEP, steps=1, matrix=np.eye(1), retries=3)


def gamma_density(x):
    return gamma3(x[0])


def gamma_gradient(x):
    return 2 / x - 1


@pytest.mark.slow
@pytest.mark.parametrize("fault", [None, *TRAJECTORY_FAULTS])
def test_invariance_catches_a_fault_in_the_twin(fault):
    space, move = twin(fault)
    target = Target(gamma_density, space, gamma_gradient)

    def transition(x, rng):
        walker = Walker(target.at_natural(x, x), rng, {move: rng}, {move: [move.scale]})
        move.update(target, walker)
        return walker.point.natural

    report = invariance(transition, gamma_density, [GAMMA], draws=30_000, steps=3, compile=False)
    assert (report.p_value < FALSE_ALARM) == (fault is not None)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [None, *TRAJECTORY_FAULTS])
def test_the_closed_form_catches_a_fault_in_the_twin(fault):
    space, move = twin(fault)
    own = {"space": space, "gradient": gamma_gradient, "draws": 18_000, "warmup": 50, "seed": 1}
    draws = sampler.sample(gamma_density, np.full((2, 1), 3.0), move, **own)
    assert mh.verify.against(draws, GAMMA, false_alarm=FALSE_ALARM).passed == (not fault)
