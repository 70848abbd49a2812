"""Functions and starts that the tests of the emcee layer share."""

import numpy as np

from mhkernels import emcee

START = np.random.default_rng(0).standard_normal((8, 2))


def gaussian(x):
    return -0.5 * np.sum(x**2)


def with_blobs(x):
    return gaussian(x), x[0] + x[1], x[0] * x[1]


def sampler(function=gaussian, package=emcee, nwalkers=8, **options):
    """Seeded as scripts do it."""
    np.random.seed(1)
    return package.EnsembleSampler(nwalkers, 2, function, **options)


def run(function=gaussian, steps=30, package=emcee, start=START, **options):
    made = sampler(function, package, len(start), **options)
    made.run_mcmc(start, steps)
    return made
