"""scipy.stats as a user calls it. The formulas themselves are tested with the scalar functions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mhkernels.calling.output import Output
from mhkernels.compiler import compile_density
from mhkernels.compiler.math.distributions import DISTRIBUTIONS

from .harness import agrees, agrees_as_arrays, compare, evaluate, vector_call

EDGES = [0.0, 1.0, -1.0, 0.5, 2.0, 7.0, np.nan]
numbers = st.sampled_from(EDGES) | st.floats(0.01, 20) | st.floats(-3, -0.01)
quick = settings(max_examples=60, deadline=None, derandomize=True)
Y = np.random.default_rng(0).standard_normal(70)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_positional_keyword_and_frozen_calls(name):
    distribution, shapes = getattr(stats, name), DISTRIBUTIONS[name].shapes
    discrete = DISTRIBUTIONS[name].discrete
    method, where = ("logpmf", {"loc": 1}) if discrete else ("logpdf", {"loc": -0.2, "scale": 1.5})
    grid = np.arange(-1.0, 12) if discrete else np.linspace(-0.9, 3, 13)
    count = len(shapes)
    candidates = np.random.default_rng(0).choice([0.4, 0.7, 2.0, 3.0, 9.0, 20.0], (60, 4))
    with np.errstate(all="ignore"):
        usable = [
            np.isfinite(getattr(distribution, method)(grid, *x[:count])).any() for x in candidates
        ]
    points = candidates[usable][:3]
    fixed = distribution(*points[0, :count], **where)

    def calls(x):
        named = dict(zip(shapes, x, strict=False))
        return (
            getattr(distribution, method)(grid, *x[:count], *where.values()),
            getattr(distribution(**named, **where), method)(grid),
            getattr(fixed, method)(np.floor(x[3]) + 1),
        )

    agrees_as_arrays(calls, points)


def _counts(x):
    counts = np.array([-1, 0, 1, 2.5, 7, 8, np.nan])
    trials = np.array([[7], [0], [-1], [2.5]])
    return {"a": stats.poisson.logpmf(counts, x[0]), "b": stats.binom.logpmf(counts, trials, x[0])}


@quick
@given(numbers)
def test_counts_that_are_data(parameter):
    call = vector_call(_counts, 1)
    assert compare(call, [[parameter]], Output.of(call(np.ones(1)), "dict", False)) == []


@quick
@given(st.lists(numbers, min_size=5, max_size=5))
def test_multivariate_normal(values):
    def density(x):
        return stats.multivariate_normal.logpdf([0.3, 1], x[:2], [[x[2], x[3]], [x[3], x[4]]])

    compare(vector_call(density, 5), [values], rtol=1e-7)
    assert compare(vector_call(density, 5), [[*values[:2], 2, 0.5, 1]]) == []


@quick
@given(st.lists(numbers, min_size=3, max_size=3), st.sampled_from([0, 0.2, 0.5, 0.7, -0.1]))
def test_dirichlet_and_multinomial(alpha, share):
    def density(x):
        p = [x[3], 0.5, 0.5 - x[3]]
        return stats.dirichlet.logpdf(p, x[:3]) + stats.multinomial.logpmf([1, 2, 0], 3, p)

    declined = compare(vector_call(density, 4), [[*alpha, share]])
    assert not (declined and share == 0.2 and np.all(np.array(alpha) > 0))


def test_large_matrices_go_to_lapack():
    def density(x):
        cov = np.exp(-np.abs(Y[:, None] - Y) * x[0]) + x[1] * np.eye(len(Y))
        mixed = (cov * Y)[::-1]
        sign, size = np.linalg.slogdet(mixed)
        solved = np.linalg.solve(mixed, Y) @ Y + np.sum((np.linalg.inv(mixed) @ cov)[:, :3] ** 3)
        return stats.multivariate_normal.logpdf(Y, cov=cov) + sign * size + np.arcsinh(solved)

    agrees(density, [[1, 0.5], [0.3, 2], [1, -5]])
    assert evaluate(compile_density(vector_call(density, 2), Output()), [1, np.nan])[0] == 0
