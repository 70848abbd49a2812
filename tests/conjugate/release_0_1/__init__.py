"""Posteriors that release 0.1.0 pickled, and their calls. The file is never made again."""

from pathlib import Path

from mhkernels import conjugate

# Holds the result of each call below, by name, after its `mode` had been read.
FILE = Path(__file__).parent / "posteriors.pickle"

Y, X = [1.0, 2.0, 4.0], [[1, 0], [1, 1], [1, 3]]
CALLS = {
    "beta_binomial": lambda: conjugate.beta_binomial(1, 10),
    "gamma_poisson": lambda: conjugate.gamma_poisson(Y, shape=2, rate=1),
    "normal_mean": lambda: conjugate.normal_mean(Y, known_sd=1, sd=2, bounds=(0, 3)),
    "normal_variance": lambda: conjugate.normal_variance(Y, 2, shape=2, scale=1),
    "regression": lambda: conjugate.regression(Y, X, sd=2, shape=2, scale=1),
    "coefficient": lambda: conjugate.regression(Y, X, sd=2, shape=2, scale=1)["beta[1]"],
}
