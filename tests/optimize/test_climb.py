"""Derivatives by differences, and climbs that do not depend on where derivatives come from."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mhkernels.optimize.climb import climb, polish
from mhkernels.optimize.derivatives import (
    Derivatives,
    coarse_differences,
    extrapolated_differences,
)
from mhkernels.optimize.newton import Iterate, axis_frame

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
DESIGN = np.array([[2.0, 1.0, 0.0], [0.0, 30.0, 5.0], [0.0, 0.0, 0.1]])
COV = np.linalg.inv(DESIGN.T @ DESIGN)
UNLIMITED = np.full(3, np.inf)


def skewed(x):
    """Its peak is at 0, where its inverse curvature is COV."""
    return np.sum(x @ DESIGN.T - np.exp(x @ DESIGN.T), axis=-1)


def exact(objective, position, value, frame):
    rate, columns = np.exp(position @ DESIGN.T), DESIGN @ frame
    gradient = np.einsum("...i,...ij->...j", 1 - rate, columns)
    curvature = np.einsum("...ij,...i,...ik->...jk", columns, rate, columns)
    return Derivatives(gradient, curvature, np.zeros_like(value), np.ones_like(value))


def start(*position, on=(0, 1, 2)):
    x = np.array(position, float)
    return Iterate(x, skewed(x), axis_frame(3, list(on), 0.01 * np.eye(len(on))))


@pytest.mark.parametrize(("precise", "rtol"), [(True, 1e-7), (False, 0.05)])
def test_differences_agree_with_exact_derivatives(precise, rtol):
    x, frame = np.array([[0.3, 0.02, 0.1]]), np.array([[[0.2, 0, 0], [0, 0.01, 0], [0, 0, 0.05]]])
    point = (x[0], skewed(x[0]), frame[0]) if precise else (x, skewed(x), frame)
    found = (extrapolated_differences if precise else coarse_differences)(skewed, *point)
    expected = exact(skewed, *point)
    assert_allclose(found.gradient, expected.gradient, rtol)
    assert_allclose(found.curvature, expected.curvature, rtol, atol=1e-9)


@pytest.mark.parametrize(
    "differentiate", [coarse_differences, partial(coarse_differences, mixed=False), exact]
)
def test_every_climb_ends_near_the_peak(differentiate):
    ends = climb(skewed, [start(1, 0.1, -1), start(-2, 0, 0.5)], UNLIMITED, differentiate)
    assert [end.regular for end in ends] == [True, True]
    assert ends[0].value >= ends[1].value > skewed(np.zeros(3)) - 0.1


@pytest.mark.parametrize("differentiate", [extrapolated_differences, exact])
def test_polishing_gives_the_peak_and_its_covariance(differentiate):
    end = polish(skewed, start(1, 0.1, -1), differentiate)
    assert end.regular
    assert_allclose(end.position, 0, atol=1e-7)
    assert_allclose(end.frame @ end.frame.T, COV, rtol=1e-4)


def test_a_coordinate_outside_the_frame_is_held():
    (end,) = climb(skewed, [start(1, 0.1, -1, on=(0, 1))], UNLIMITED)
    assert_allclose(polish(skewed, end).position, [-1 / 12, 1 / 6, -1])


def test_a_climb_down_a_funnel_goes_back_to_its_mass():
    def funnel(x):
        return -(x[:, 0] ** 2) / 18 - 4 * x[:, 0] - np.sum(x[:, 1:] ** 2, 1) / np.exp(x[:, 0]) / 2

    first, widest = Iterate(np.zeros(9), 0.0, 0.3 * np.eye(9)), np.full(9, np.inf)
    assert climb(funnel, [first], widest, avoid_spikes=False)[0].position[0] < -30
    assert climb(funnel, [first], widest)[0].position[0] > -10
