"""Writes the version 1 fixture: python -m tests.run.version1

Once a release has written such files, the fixture stands for them and must not be made again.
"""

from pathlib import Path

import numpy as np

import mhkernels as mh

FILE = Path(__file__).with_name("version1.npz")
SUMMARY = FILE.with_suffix(".csv")


def log_density(mu, scale, phase, k):
    if mu[0] > 2.5:
        return np.nan
    return -0.5 * np.sum(mu**2) + 2 * np.log(scale) - scale + 4 * np.cos(phase) - 0.5 * k


def derived(mu, scale, phase, k):
    return {"scaled": mu * scale, "variance": scale**2}


def sample():
    start = {"mu": np.zeros(2), "scale": 1.0, "phase": 0.1, "k": 1}
    bounds = {"scale": (0, None), "phase": mh.Periodic(0, 2 * np.pi), "k": mh.Integer(0, 4)}
    options = {"derived": derived, "chains": 2, "draws": 100, "seed": 7, "compile": False}
    return mh.sample(log_density, start, bounds=bounds, **options).discard(20)


if __name__ == "__main__":
    fit = sample()
    fit.save(FILE)
    fit.summary()[["mean", "sd", "median", "hdi_low", "hdi_high"]].to_csv(SUMMARY)
