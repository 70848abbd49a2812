"""Every move leaves a target with every kind of constraint unchanged."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import special

import mhkernels as mh
from mhkernels.engine.program import Step
from mhkernels.kernels import state
from reference import moves
from reference.transforms import Interval, Space
from reference.walker import Target, Walker

from .faults import FAULTS

FALSE_ALARM = 1e-8

BOUNDS = {
    "sd": (0, None),
    "p": (0, 1),
    "k": mh.Integer(0, 4),
    "n": mh.Integer(0, None),
    "angle": mh.Periodic(-np.pi, np.pi),
    "cuts": mh.Ordered(),
    "shares": mh.Simplex(),
}


def log_density(sd, z, p, k, n, angle, cuts, shares):
    funnel = 3 * np.log(sd) - 2 * sd - np.log(sd) - 0.5 * (z / sd) ** 2
    binomial = (k + 1) * np.log(p) + (6 - k) * np.log1p(-p)
    counts = n * np.log(2.0) - special.gammaln(n + 1.0)
    ways = -special.gammaln(k + 1.0) - special.gammaln(5.0 - k)
    rest = np.cos(angle - 2.5) - 0.5 * np.sum(cuts**2) + np.log(shares[0]) + 3 * np.log(shares[2])
    return funnel + binomial + ways + counts + rest


def exact(rng, count):
    sd, p = rng.gamma(4, 0.5, count), rng.beta(2, 3, count)
    return {
        "sd": sd,
        "z": rng.normal(0, sd),
        "p": p,
        "k": rng.binomial(4, p),
        "n": rng.poisson(2, count),
        "angle": rng.vonmises(2.5, 1, count),
        "cuts": np.sort(rng.standard_normal((count, 2))),
        "shares": rng.dirichlet([2, 1, 4], count),
    }


def scaled(x, rng):
    step = 0.5 * rng.standard_normal()
    return x * np.exp(step), len(x) * step


@dataclass(frozen=True, eq=False)
class Ensemble(mh.Stretch):
    """The ensemble kernels that only the emcee layer asks for."""

    kind: int = state.DIFFERENCE

    def step(self, on, geometry):
        return Step(self.kind, "ensemble", on, scale=0.5, setting=0.1)


class CrankNicolson(mh.Independence):
    def step(self, on, geometry):
        return replace(super().step(on, geometry), kind=state.CRANK_NICOLSON, scale=0.5)


MOVES = {
    "default": None,
    "fixed walk": mh.RandomWalk(0.4),
    "adaptive walk": mh.RandomWalk(),
    "gaussian sweep": mh.Componentwise(1.5),
    "bactrian sweep": mh.Componentwise(),
    "proposal": [mh.Proposal(scaled, on=["sd", "p", "cuts"]), mh.RandomWalk(0.2)],
    "independence": mh.Independence(),
    "crank-nicolson": CrankNicolson(),
    "archive": mh.DifferentialEvolution(),
    "stretch": mh.Stretch(),
    "difference": Ensemble(),
    "snooker": Ensemble(kind=state.SNOOKER),
    "mixture": [(mh.RandomWalk(0.3), 3), (mh.Componentwise(1.0), 1), (mh.Stretch(), 2)],
    "tempering": mh.Tempering(rungs=3, hottest=3.0),
}


@pytest.mark.parametrize("name", MOVES)
def test_the_target_is_left_unchanged(name):
    options = {"draws": 4000 if name == "tempering" else 40_000}
    options["warmup"] = None if name == "default" else 500
    assert mh.verify.invariance(
        MOVES[name], log_density, exact, bounds=BOUNDS, seed=1, false_alarm=FALSE_ALARM, **options
    )


def test_a_slightly_wrong_correction_is_caught():
    def short(x, rng):
        candidate, correction = scaled(x, rng)
        return candidate, 0.75 * correction

    move = [mh.Proposal(short, on=["sd", "p", "cuts"]), mh.RandomWalk(0.2)]
    report = mh.verify.invariance(move, log_density, exact, bounds=BOUNDS, draws=40_000, seed=1)
    assert report.p_value < FALSE_ALARM


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_a_fault_in_the_twin_is_caught(fault):
    def gamma_density(x):
        return np.log(x[0]) - x[0]

    space, walker = FAULTS.get(fault, (Space, Walker))
    target, move = Target(gamma_density, space([Interval(0.0)])), Drift()

    def transition(x, rng):
        own = walker(target.at_natural(x, x), rng, {move: rng}, {move: [1.0]})
        for _ in range(10):
            move.update(target, own)
        return own.point.natural

    draws = np.random.default_rng(1).gamma(2, size=(4000, 1))
    report = mh.verify.invariance(transition, gamma_density, draws, steps=1, seed=1, compile=False)
    assert (report.p_value < FALSE_ALARM) == (fault is not None)


class Drift(moves.Move):
    def propose(self, u, period, scale, rng):
        step = rng.normal(-0.25, 1.0)
        return u + step, 0.5 * step
