"""A compiled proposal draws what the Python one would, and leaves the stream in the same state."""

import numpy as np
import pytest

from mhkernels.calling.abi import CALLBACK
from mhkernels.compiler import compile_proposal

COV = np.eye(3) + 0.5
POINTS = np.random.default_rng(0).dirichlet([2, 2, 2], 40)


def run(compiled, generators, points):
    rows = np.zeros((len(points), points.shape[1] + 1))
    context = compiled.context(generators)
    done = CALLBACK(compiled.address)(context, points.ctypes.data, len(points), rows.ctypes.data)
    return done, rows


def one_coordinate(x, rng):
    i = rng.integers(len(x))
    x[i] += rng.choice([-1, 1]) * rng.exponential()
    return x, 0


def log_scale(x, rng):
    candidate = x * np.exp(0.5 * rng.standard_normal(x.shape))
    return candidate, np.sum(np.log(candidate) - np.log(x))


def swap(x, rng):
    i, j = rng.choice(len(x), size=2, replace=False)
    x[[i, j]] = x[[j, i]]
    return x, 0.0


@pytest.mark.parametrize(
    "propose",
    [
        one_coordinate,
        log_scale,
        swap,
        lambda x, rng: (rng.normal(x, 0.3), rng.normal(size=(2, 50))[1].sum()),
        lambda x, rng: (rng.uniform(x - 1, x + 1), rng.random() if rng.random() < 0.5 else 0),
        lambda x, rng: (rng.multivariate_normal(x, COV), rng.standard_t(3) + rng.laplace(1)),
        lambda x, rng: (rng.multivariate_normal(x, COV + np.diag(x), method="cholesky"), 0),
        lambda x, rng: (rng.dirichlet(20 * x), rng.beta(x[0], 2) + rng.lognormal(sigma=x[1])),
        lambda x, rng: (rng.gamma(0.5, scale=x), rng.vonmises(0, 2) + rng.standard_cauchy()),
        lambda x, rng: (rng.permutation(x), rng.choice(3, p=x) + rng.choice(x, 4).sum()),
        lambda x, rng: (
            rng.poisson(30 * x),
            rng.binomial(90, x[0]) + rng.integers(-1, 1, endpoint=True),
        ),
    ],
)
def test_shares_the_stream(propose):
    ours, twins = (np.random.default_rng(1).spawn(len(POINTS)) for _ in range(2))
    compiled = compile_proposal(propose, 3)
    for _ in range(3):
        done, rows = run(compiled, ours, POINTS)
        expected = [propose(x.copy(), twin) for x, twin in zip(POINTS, twins, strict=True)]
        assert done == len(POINTS)
        np.testing.assert_allclose(rows, [[b, *a] for a, b in expected], rtol=1e-12, atol=1e-13)
    assert [g.bit_generator.state for g in ours] == [g.bit_generator.state for g in twins]


def test_a_number_for_one_dimension_and_another_bit_generator():
    compiled = compile_proposal(lambda x, rng: (x[0] + rng.normal(), 0.0), 1)
    ours, twin = (np.random.Generator(np.random.Philox(3)) for _ in range(2))
    assert run(compiled, [ours], np.ones((1, 1)))[1].tolist() == [[0.0, 1 + twin.normal()]]


def test_a_failure_rewinds_the_stream():
    compiled = compile_proposal(lambda x, rng: (rng.normal(rng.integers(9), x), 0.0), 1)
    generators = np.random.default_rng(1).spawn(2)
    before = generators[1].bit_generator.state
    assert run(compiled, generators, np.array([[1.0], [-1.0]]))[0] == 1
    assert generators[1].bit_generator.state == before
