"""Runs that release 0.1.0 saved, and the calls that made them. The files are never made again."""

from pathlib import Path

import numpy as np

import mhkernels as mh

FOLDER = Path(__file__).parent
Y = np.linspace(-1.0, 3.0, 30)


def gamma_and_angle(scale, phase):
    """Gamma(3, 1) and a von Mises about 0, with their constants."""
    return 2 * np.log(scale) - scale - np.log(2) + 4 * np.cos(phase) - np.log(2 * np.pi * np.i0(4))


def squares(scale, phase):
    return {"square": scale**2}


def groups(theta, mu):
    return -0.5 * (Y - theta) ** 2, -0.5 * (theta - mu) ** 2


PLAIN = {
    "log_density": gamma_and_angle,
    "start": {"scale": 1.0, "phase": 0.5},
    "bounds": {"scale": (0, None), "phase": mh.Periodic(0, 2 * np.pi)},
    "derived": squares,
    "compile": False,
    "seed": 5,
}
TERMS = {"log_density": groups, "start": {"theta": Y, "mu": 0.0}, "terms": True, "seed": 5}

# Each file's call, as a user would repeat it. "cut_short" was stopped by max_evaluations among its
# draws, and "in_warm_up" by an exception in the function.
CALLS = {
    "finished": {**PLAIN, "ess": 500},
    "cut_short": {**PLAIN, "draws": 2000},
    "in_warm_up": PLAIN,
    "terms": {**TERMS, "draws": 40, "chains": 2},
}


def shares(p, phase):
    return np.array([3.0, 1.0, 5.0]) @ np.log(p) + 4 * np.cos(phase)


# "results.pickle" holds the results of `sample`, with draws=100, and of `maximize`.
PICKLED = {
    "log_density": shares,
    "start": {"p": np.full(3, 1 / 3), "phase": 0.5},
    "bounds": {"p": mh.Simplex(), "phase": mh.Periodic(-1, 2 * np.pi - 1)},
    "compile": False,
    "seed": 5,
}
