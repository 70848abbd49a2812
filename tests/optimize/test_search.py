"""The search for modes, when it is given the gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from mhkernels.optimize.search import WIDEST, Search
from mhkernels.target.parameters.layout import Layout
from mhkernels.target.parameters.space import read_bounds

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def search(slopes, start, seed=0, gradient=True):
    """The modes, and the size of each batch that was evaluated."""
    starts, batches = np.atleast_2d(start), []

    def counted(x):
        batches.append(len(x))
        return slopes(x)

    d, rng = starts.shape[1], np.random.default_rng(seed)
    space, given = read_bounds(None, Layout({"x": (d,)})), counted if gradient else None
    found = Search(lambda x: counted(x)[0], space, np.arange(d), rng, slopes=given)
    return found.run(starts, slopes(starts)[0], True), batches


def normal(mean, sd, log_weight=0.0):
    def slopes(x):
        z = (x - mean) / sd
        return log_weight - np.sum(z**2 / 2 + np.log(sd), axis=1), -z / sd

    return slopes


def mixture(*parts):
    def slopes(x):
        values, gradients = map(np.array, zip(*(part(x) for part in parts), strict=True))
        shares = special.softmax(values, axis=0)
        return special.logsumexp(values, axis=0), np.einsum("kn,knd->nd", shares, gradients)

    return slopes


def funnel(x):
    v, rest, half = x[:, :1], x[:, 1:], (x.shape[1] - 1) / 2
    squares = np.sum(rest**2, axis=1, keepdims=True) * np.exp(-v) / 2
    values = np.nan_to_num(-(v**2) / 18 - half * v - squares, nan=-np.inf, neginf=-np.inf)
    return values[:, 0], np.hstack([-v / 9 - half + squares, -rest * np.exp(-v)])


@pytest.mark.parametrize(("d", "decades"), [(1, 3), (25, 0), (60, 5)])
def test_a_correlated_logit_of_any_scaling_gets_its_laplace_factor(d, decades):
    rng, index = np.random.default_rng(d), np.arange(d)
    X = rng.standard_normal((1000, d)) @ np.linalg.cholesky(0.99 ** abs(index - index[:, None])).T
    y = rng.random(1000) < special.expit(X @ rng.normal(0, 0.3, d))
    X *= np.logspace(-decades, decades, d)

    def slopes(beta):
        eta = beta @ X.T
        return np.sum(y * eta - np.logaddexp(0, eta), axis=1), (y - special.expit(eta)) @ X

    (mode,), batches = search(slopes, np.zeros(d))
    p, whitened = special.expit(X @ mode.position), X @ mode.factor
    assert mode.regular
    assert np.linalg.norm((y - p) @ whitened) < 0.15
    assert_allclose(whitened.T * (p * (1 - p)) @ whitened, np.eye(d), atol=0.01)
    assert len(batches) < 150
    assert sum(batches) < 500 + 30 * d


@pytest.mark.parametrize("spread", [1, 30])
def test_second_modes_are_found_as_often_as_by_differences(spread):
    d = 40
    other = np.random.default_rng(0).permutation(np.geomspace(1, spread, d))
    slopes = mixture(normal(np.full(d, 3.0), np.ones(d)), normal(np.full(d, -3.0), other, -1.0))
    hits = {True: 0, False: 0}
    for seed in range(8):
        for gradient in hits:
            modes = search(slopes, np.full(d, 2.0), seed, gradient)[0]
            hits[gradient] += [mode.regular for mode in modes] == [True, True]
            if gradient and len(modes) == 2:
                assert modes[0].log_mass - modes[1].log_mass == pytest.approx(1, abs=0.05)
    assert hits[True] >= max(hits[False], 6)


def test_both_signs_of_a_factor_model_are_found():
    rng = np.random.default_rng(1)
    Y = 2 * np.outer(*rng.normal(size=(2, 20))) + rng.normal(0, 0.5, (20, 20))

    def slopes(x):
        u, v = x[:, :20, None], x[:, None, 20:]
        pull = 4 * (Y - u * v)
        values = -np.sum(pull**2, axis=(1, 2)) / 8 - np.sum(x**2, axis=1) / 2
        return values, np.hstack([np.sum(pull * v, axis=2), np.sum(pull * u, axis=1)]) - x

    found = [search(slopes, np.full(40, 0.5), seed)[0] for seed in range(10)]
    assert [len(modes) for modes in found].count(2) >= 8


def test_a_true_peak_that_laplace_describes_badly_is_not_regular():
    def slopes(x):
        """Twenty bananas, so that nearly every draw leaves one of them."""
        u, miss = x[:, :20], x[:, 20:] - 2 * x[:, :20] ** 2
        return -np.sum(u**2 + miss**2, axis=1) / 2, np.hstack([4 * u * miss - u, -miss])

    modes, _ = search(slopes, np.full(40, 0.01))
    assert modes[0].value > -0.1
    assert not modes[0].regular


def test_each_start_is_climbed():
    means = np.eye(40)[:3] * 1e4
    slopes = mixture(*(normal(mean, np.full(40, 3.0**k), -k) for k, mean in enumerate(means)))
    assert_allclose([mode.position for mode in search(slopes, means + 5)[0]], means, atol=0.5)


@pytest.mark.parametrize("d", [10, 40])
@pytest.mark.parametrize("start", [0.0, 1.0, 10.0])
def test_the_neck_of_a_funnel_is_no_mode(d, start):
    modes, _ = search(funnel, np.full(d, start))
    assert not modes[0].regular
    assert abs(modes[0].position[0]) < 15  # the peak is at -4.5 (d - 1)


def test_a_wall_is_no_regular_mode():
    def slopes(x):
        return np.where(x[:, 0] < 1, -np.sum((x - 3) ** 2, axis=1) / 2, -np.inf), 3 - x

    modes, _ = search(slopes, np.zeros(35))
    assert not any(mode.regular for mode in modes)
    assert_allclose(modes[0].position, np.r_[1, np.full(34, 3)], atol=0.3)


def test_a_flat_direction_gets_the_widest_frame():
    used = np.arange(35) > 0
    modes, _ = search(lambda x: (-(x**2) @ used / 2, -x * used), np.ones(35))
    assert not modes[0].regular
    assert modes[0].sd[0] > WIDEST / 1e10
    assert_allclose(modes[0].sd[1:], 1, rtol=0.1)
