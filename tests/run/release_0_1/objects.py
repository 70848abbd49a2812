"""Objects of every public kind. Release 0.1.0 pickled `made()` as FILE, which is never made again.

Each object is pickled by itself, with what `shown` said of it in that release.
"""

import contextlib
import pickle
from pathlib import Path

import numpy as np
from scipy import stats

import mhkernels as mh
from mhkernels import emcee

FILE = Path(__file__).with_name("objects.pickle.xz")
PYTHON = {"compile": False, "seed": 5}
WALKERS = np.random.default_rng(0).normal(size=(8, 2))
X = np.column_stack([np.ones(12), np.sin(np.arange(12))])
Y = np.arange(12) // 2 % 2


def normal(x):
    return -0.5 * np.sum(x**2)


def with_blob(x):
    return normal(x), x[0]


def walled(x):
    return np.nan if x[0] > 4 else normal(x)


def funnel(x):
    return -(x[0] ** 2) / 2 - x[0] - 0.5 * np.sum(x[1:] ** 2) * np.exp(-x[0])


def shift(coords, random):
    return coords + random.normal(size=coords.shape), np.zeros(len(coords))


def jump(x, rng):
    return x + rng.normal(size=len(x)), 0.0


def interrupted(calls, start, **options):
    def function(x):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return normal(x)

    left = iter(range(calls))
    with contextlib.suppress(KeyboardInterrupt):
        mh.sample(function, start, **PYTHON, **options)
    return mh.last_fit()


def sampler(moves):
    np.random.seed(5)
    made = emcee.EnsembleSampler(8, 2, with_blob, moves=moves, compile=False)
    made.run_mcmc(WALKERS, 4)
    return made


def emcee_moves():
    moves = emcee.moves
    return [
        *(moves.StretchMove(), moves.DEMove(), moves.DESnookerMove(), moves.WalkMove()),
        *(moves.KDEMove(), moves.GaussianMove(0.5), moves.GaussianMove(0.5, "random")),
        moves.MHMove(shift),
    ]


def made():
    fit = mh.sample(walled, [0.0], ess=200, **PYTHON)
    model = mh.models.logit(Y, X)
    return {
        "fit": fit.discard(3),
        "funnel": mh.sample(funnel, np.ones(3), draws=10, **PYTHON),
        "in warm-up": interrupted(60, [0.0], moves=mh.RandomWalk()),
        "in a window": interrupted(60, [0.0], moves=mh.RandomWalk(1.0)),
        "back in warm-up": interrupted(15_000, [3000.0], moves=mh.RandomWalk(2.0)),
        "failures": fit.failures,
        "evidence": fit.log_normalizer(),
        "maximum": mh.maximize(normal, [1.0, 2.0], **PYTHON),
        "grid": mh.grid(normal, [[0.0, 1.0], [1.0, 2.0]], compile=False),
        "model": model,
        "model maximum": model.maximize(),
        "model fit": model.sample(draws=10, **PYTHON),
        "conjugate": mh.conjugate.beta_binomial(1, 10),
        "bounds": [mh.Integer(0, 3), mh.Periodic(0, 1), mh.Simplex(), mh.Ordered(0)],
        "moves": [
            *(mh.RandomWalk(0.5), mh.Componentwise(), mh.Independence(), mh.Stretch()),
            *(mh.DifferentialEvolution(), mh.Tempering(rungs=3), mh.Proposal(jump)),
        ],
        "report": mh.verify.against(fit, stats.norm(1)),
        "calibration": mh.verify.CalibrationReport(["x"], np.arange(40)[:, None], 0, 1e-6, []),
        "convergence": mh.diagnostics.convergence(fit.draws),
        "samplers": [sampler(move) for move in emcee_moves()],
        "state": sampler(None).get_last_sample(),
        "file backend": emcee.backends.HDFBackend("chain.h5", dtype=np.float32),
    }


def shown(value):
    """What a user sees of it, as plain data."""
    if isinstance(value, mh.Fit):
        tables = value.acceptance.to_numpy(), value.modes.to_numpy(), value.accepted
        facts = value.names, value.evaluations, value.seed, value.problems, repr(value.failures)
        return value.draws, value.log_density, value.start, *tables, *facts
    if isinstance(value, list):
        return [shown(item) for item in value]
    if isinstance(value, emcee.EnsembleSampler):
        return value.get_chain(), value.get_blobs(), value.acceptance_fraction
    if isinstance(value, emcee.backends.HDFBackend):
        return value.filename, np.dtype(value.dtype).name
    if isinstance(value, mh.Proposal):
        return value.propose.__name__
    return repr(value)


def pickled():
    return pickle.dumps({name: (pickle.dumps(one), shown(one)) for name, one in made().items()})
