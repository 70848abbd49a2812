"""Constrained parameters keep their precision at every end, and the circle has no cut."""

import numpy as np
import pytest
from scipy import stats

import mhkernels as mh
from mhkernels.target.parameters.layout import Layout
from mhkernels.target.parameters.space import at_natural, at_positions, read_bounds

pytestmark = pytest.mark.usefixtures("no_unexpected_warnings")


@pytest.mark.parametrize(
    ("bound", "point"),
    [
        *[(mh.Simplex(), np.roll([1e-300, 0.25, 0.75], k)) for k in range(3)],
        *[(mh.Simplex(), np.roll([1e-300, 1e-150, 1.0], k)) for k in range(3)],
        ((0, 1), [1e-300, 1 - 1e-15]),
        ((-1, 0), [-1e-300, -1 + 1e-15]),
        ((-1e300, 1e300), [1e-5, 3.0]),
        (mh.Ordered(0, 1), [1e-300, 3e-300, 0.5]),
        (mh.Ordered(-1, 0), [-0.5, -3e-300, -1e-300]),
    ],
)
def test_tiny_values_survive_the_transform(bound, point):
    space = read_bounds({"x": bound}, Layout({"x": (len(point),)}))
    there = at_natural(space, np.array([point]))
    back = at_positions(space, there.position)
    np.testing.assert_allclose(back.natural[0], point, rtol=1e-11)
    assert back.log_jacobian[0] == pytest.approx(there.log_jacobian[0])


@pytest.mark.parametrize("place", range(3))
def test_an_empty_cell_anywhere(place):
    alpha = np.roll([0.05, 9.0, 4.0], place)
    fit = mh.sample(
        lambda p: (alpha - 1) @ np.log(p), np.full(3, 1 / 3), bounds=mh.Simplex(), seed=1, ess=4000
    )
    cell, exact = fit.draws[..., place], stats.beta(0.05, 13)
    assert fit.converged and mh.verify.against(exact.cdf(cell), stats.uniform())
    assert not mh.verify.against(exact.cdf(np.maximum(cell, 1e-16)), stats.uniform())


@pytest.mark.parametrize("start", [0.0, 1.0, 3.0])
@pytest.mark.parametrize(("near", "far", "weight"), [(30, 30, 0.5), (200, 8, 0.02)])
def test_mass_half_a_turn_from_the_first_mode(start, near, far, weight):
    def log_density(t):
        here = np.log(weight) + stats.vonmises.logpdf(t, near)
        return np.logaddexp(here, np.log(1 - weight) + stats.vonmises.logpdf(t - np.pi, far))

    fit = mh.sample(log_density, start, bounds=mh.Periodic(-np.pi, np.pi), seed=1, ess=4000)
    opposite = np.cos(fit["x"]) < 0
    assert fit.converged and mh.verify.against(1.0 * opposite, stats.bernoulli(1 - weight))
    one_side = opposite & (np.sin(fit["x"]) > 0)
    assert mh.verify.against(1.0 * one_side, stats.bernoulli((1 - weight) / 2))
    assert not mh.verify.against(1.0 * one_side, stats.bernoulli((1 - weight) / 3))
