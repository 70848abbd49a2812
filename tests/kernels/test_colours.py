"""Colour updates are exact whatever structure they are given, and the kernel matches its twin."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mhkernels as mh
from mhkernels.engine.chains import begin, blank_trace, each
from mhkernels.engine.program import Colour, Step, pack
from mhkernels.engine.stepper import Stepper
from mhkernels.kernels import state
from mhkernels.target.model import Density
from mhkernels.warmup import tuner
from reference.colours import ColourUpdate, log_chance
from reference.transforms import Integer, Interval, Ordered, Space
from reference.walker import Target

from .cases import build_model, examples
from .twins import Twin, bounds_of


def stationary_error(tables, colour, corrected=True):
    """In total variation, from the exact transition matrix on 3 x 3 states."""

    def terms(u):
        return tables[:, int(u[0]), int(u[1])]

    states = [np.array(pair, float) for pair in itertools.product(range(3), repeat=2)]
    update = ColourUpdate(colour, terms, lambda u: np.zeros(2))
    matrix = np.zeros((9, 9))
    with np.errstate(all="ignore"):
        for (row, x), y in itertools.product(enumerate(states), states):
            for accepted in map(np.array, itertools.product([False, True], repeat=2)):
                chance = np.exp(log_chance(update.log_ratios(x, y), accepted)) / 9
                if chance and corrected:
                    chance *= np.exp(min(0.0, update.log_correction(x, y, accepted)))
                z = update.blend(x, y, accepted)[0]
                matrix[row, int(3 * z[0] + z[1])] += chance
    matrix += np.diag(1 - matrix.sum(axis=1))
    target = np.exp([terms(x).sum() for x in states])
    return abs(np.linalg.matrix_power(matrix, 2**16)[0] - target / target.sum()).sum() / 2


@examples(30)
@given(seed=st.integers(0, 2**32), owners=st.tuples(*[st.sets(st.integers(0, 2))] * 2))
def test_any_structure_leaves_the_exact_target(seed, owners):
    tables = np.random.default_rng(seed).normal(size=(3, 3, 3))
    assert stationary_error(tables, dict(enumerate(owners))) < 1e-9


def test_without_the_correction_a_hidden_interaction_shows():
    levels = np.arange(3.0)
    tables = np.array([np.tile(levels, (3, 1)).T / 2, np.tile(levels, (3, 1)) / 3, 2 * np.eye(3)])
    wrong = {0: [0, 2], 1: [1]}
    assert stationary_error(tables, wrong) < 1e-9
    assert stationary_error(tables, wrong, corrected=False) > 0.05
    assert stationary_error(tables[:2], {0: [0], 1: [1]}, corrected=False) < 1e-9


def sparse_terms(x, uses, centres, wall):
    if x[0] > wall:
        return -np.inf
    return -0.25 * (x[uses[:, 0]] + 0.5 * x[uses[:, 1]] - centres) ** 2


BLOCKS = [Interval(size=4), Interval(0.0, size=2), Integer(-1.0, 2.0), Integer(0.0), Ordered(2)]
START = np.array([0.1, -0.2, 0.3, 0.4, 1.0, 0.5, 0.0, 2.0, -0.5, 0.5])


def twin_target(args):
    def terms(x):
        value = sparse_terms(x, *args)
        return np.full(len(args[1]), np.nan) if np.ndim(value) == 0 else value

    return Target(lambda x: np.sum(sparse_terms(x, *args)), Space(BLOCKS)), terms


@pytest.mark.parametrize("kind", [state.GAUSSIAN_SWEEP, state.BACTRIAN_SWEEP, state.FITTED_SWEEP])
@examples(20)
@given(
    pattern=st.integers(0, 2**32),
    mistakes=st.sampled_from([0.0, 0.3]),
    wall=st.sampled_from([0.6, 1e9]),
    compile=st.booleans(),
)
def test_coloured_sweeps_agree_with_their_twins(kind, pattern, mistakes, wall, compile):
    rng = np.random.default_rng(pattern)
    uses = np.column_stack([np.arange(14) % 10, rng.integers(10, size=14)])
    args, fitted = (uses, rng.normal(size=14), wall), kind == state.FITTED_SWEEP
    on = np.arange(6) if fitted else rng.permutation(10)
    colours = []
    for sites in np.array_split(rng.permutation(on[on != 9])[: 6 if fitted else 7], 2):
        owns = np.array([(uses == i).any(axis=1) ^ (rng.random(14) < mistakes) for i in sites])
        colours.append(Colour(sites, owns.sum(axis=1), 1 + np.nonzero(owns)[1]))
    own = {"conditionals": rng.normal(0, 0.2, (6, 10)), "globals": [8, 6]} if fitted else {}
    turns = [[(Step(kind, "sweep", on, 0.8, 0.3, colours=colours, **own), 1.0)]]

    density = Density(sparse_terms, args, terms=True, compile=compile)
    model = build_model(density, [START] * 2, bounds_of(BLOCKS))
    program = pack(turns, model.layout.labels, 10, 0.2)
    chains = begin(program, model.points, np.random.default_rng(1))
    target, terms = twin_target(args)
    twin = Twin(target, turns, chains, 0.2, terms=terms)
    trace = blank_trace(2, 12, 10, 1, len(program.labels))
    Stepper(model.evaluator, 1).advance(model.space, chains, trace, 12, 1, True)
    twin.check_trace(trace)
    twin.check_state(chains.walkers)


def hierarchy(x, y):
    return np.concatenate(
        (-0.5 * (y - x[2:]) ** 2, -np.log(x[1]) - 0.5 * ((x[2:] - x[0]) / x[1]) ** 2)
    )


def test_the_default_for_a_hierarchy_agrees_with_its_twin(monkeypatch):
    packed = []
    monkeypatch.setattr(tuner, "pack", lambda *args: packed.append(args[0]) or pack(*args))
    y, blocks = (
        np.random.default_rng(0).normal(0, 2, 30),
        [Interval(), Interval(0.0), Interval(size=30)],
    )
    fit = mh.sample(hierarchy, np.ones(32), args=(y,), bounds=bounds_of(blocks), terms=True, seed=1)
    longer = fit.extend(20)
    assert "x[2] (fitted)" in fit.acceptance.index
    target = Target(lambda x: hierarchy(x, y).sum(), Space(blocks))
    twin = Twin(target, packed[-1], fit._run.tuning.chains, terms=lambda x: hierarchy(x, y))
    twin.check_trace(each(lambda array: array[:, -20:], longer._run.rows))
