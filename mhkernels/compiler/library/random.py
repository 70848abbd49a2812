"""The generator's compound methods. They use the stream in the order that NumPy's do."""

from typing import Any

import numpy as np

from mhkernels.compiler.frontend.registry import implements

# NumPy changes its algorithm beyond these.
LARGE_POPULATION = 10_000
SMALL_CONCENTRATION = 0.1


@implements("generator.shuffle")
def shuffle(rng: Any, x: Any) -> None:
    (count,) = x.shape
    for i in range(count - 1, 0, -1):
        j = rng._interval(i)
        x[i], x[j] = x[j], x[i]


@implements("generator.permutation")
def permutation(rng: Any, x: Any) -> Any:
    result = np.arange(x) if np.ndim(x) == 0 else np.array(x)
    shuffle(rng, result)
    return result


def _distinct(rng: Any, population: Any, count: Any) -> Any:
    """Floyd's sample without replacement, shuffled."""
    if not count <= population <= LARGE_POPULATION:
        raise ValueError
    chosen = np.zeros(count, dtype=int)
    for i in range(count):
        last = population - count + i
        candidate = rng.integers(last + 1)
        chosen[i] = last if np.any(chosen[:i] == candidate) else candidate
    for i in range(count - 1, 0, -1):
        j = rng.integers(i + 1)
        chosen[i], chosen[j] = chosen[j], chosen[i]
    return chosen


@implements("generator.choice")
def choice(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    population = a if np.ndim(a) == 0 else len(a)
    if p is not None:
        total = np.cumsum(p)
        if not replace or len(p) != population or np.min(p) < 0 or not abs(total[-1] - 1) < 1e-8:
            raise ValueError
        picks = np.searchsorted(total / total[-1], rng.random(size), side="right")
    elif replace:
        picks = rng.integers(0, population, size)
    elif size is None:
        picks = _distinct(rng, population, 1)[0]
    else:
        picks = _distinct(rng, population, np.prod(size)).reshape(size)
    return picks if np.ndim(a) == 0 else np.copy(np.asarray(a)[picks])


@implements("generator.multivariate_normal")
def multivariate_normal(rng: Any, mean: Any, cov: Any, *, method: Any = "svd") -> Any:
    cov = np.asarray(cov, dtype=float)
    if cov.shape != (len(mean), len(mean)):
        raise ValueError
    if method == "cholesky":
        factor = np.linalg.cholesky(cov)
    elif method == "eigh":
        variances, axes = np.linalg.eigh(cov)
        factor = axes * np.sqrt(np.abs(variances))
    else:
        axes, variances, _ = np.linalg.svd(cov)
        factor = axes * np.sqrt(variances)
    return np.asarray(mean) + factor @ rng.standard_normal(len(mean))


@implements("generator.dirichlet")
def dirichlet(rng: Any, alpha: Any) -> Any:
    (_,) = np.shape(alpha)
    if not np.max(alpha) >= SMALL_CONCENTRATION:
        raise ValueError
    gammas = rng.standard_gamma(alpha)
    return gammas * (1 / np.sum(gammas))
