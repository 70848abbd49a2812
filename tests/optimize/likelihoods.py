"""Log likelihoods as a student would write them, and their data."""

import numpy as np
from scipy import special

from mhkernels import datasets

Y = np.array([-3, -2, 0.5, 0.5, 1.5])


def bernoulli(p, successes, failures):
    return successes * np.log(p) + failures * np.log(1 - p)


def normal(mu, sigma2, y):
    return np.sum(-0.5 * np.log(2 * np.pi * sigma2) - 0.5 * (y - mu) ** 2 / sigma2)


def regression(beta, sigma2, X, y):
    return normal(X @ beta, sigma2, y)


def logit(beta, X, y):
    eta = X @ beta
    return np.sum(y * eta - np.logaddexp(0, eta))


def probit(beta, X, y):
    return np.sum(special.log_ndtr((2 * y - 1) * (X @ beta)))


def swiss_arrays():
    table = datasets.swiss()
    X = np.column_stack([np.ones(len(table)), table["Agriculture"], table["Examination"]])
    return X, table["Fertility"].to_numpy()


def spector():
    from statsmodels.datasets import spector

    return spector.load_pandas().data


def spector_arrays():
    table = spector()
    return np.column_stack([np.ones(32), table[["GPA", "TUCE", "PSI"]]]), table["GRADE"].to_numpy()
