from functools import partial

import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mhkernels as mh

from . import likelihoods as ll

matplotlib.use("Agg")
grid = partial(mh.grid, compile=False)
AXES = {"mu": np.linspace(-2, 2, 20), "sigma2": np.linspace(1, 10, 20)}


def test_bernoulli_curve():
    curve = grid(ll.bernoulli, np.linspace(0, 1, 11), args=(2, 1), names="p")
    assert_allclose(curve.density[[0, 1, 6, 7, 10]], [0, 0.009, 0.144, 0.147, 0])
    assert curve.best["p"] == pytest.approx(0.7)
    assert curve.to_frame().loc[0.5, "density"] == pytest.approx(0.125)
    assert_allclose(curve.plot(log=False).lines[0].get_ydata(), curve.density)


def test_normal_surface():
    surface = grid(ll.normal, AXES, args=(ll.Y,))
    assert_allclose(surface.best, [-0.5263158, 2.894737], rtol=1e-6)
    assert surface.log_density[3, 7] == ll.normal(AXES["mu"][3], AXES["sigma2"][7], ll.Y)
    assert surface.plot().get_ylabel() == "sigma2"
    assert surface.plot("surface").name == "3d"
    assert "20 x 20" in repr(surface)


def test_normal_values():
    table = grid(ll.normal, {"mu": [0, -0.5], "sigma2": [1, 3]}, args=(ll.Y,))
    assert_allclose(np.diag(table.log_density), [-12.46969, -9.75789], atol=5e-6)


def test_a_number_holds_its_parameter_still():
    named = grid(ll.normal, {"mu": -0.5, "sigma2": AXES["sigma2"]}, args=(ll.Y,))
    flat = grid(lambda x: ll.normal(*x, ll.Y), [-0.5, AXES["sigma2"]])
    assert list(named.axes) == ["sigma2"]
    assert list(flat.axes) == ["x[1]"]
    assert_allclose(named.log_density, [ll.normal(-0.5, v, ll.Y) for v in AXES["sigma2"]])
    assert_allclose(flat.log_density, named.log_density)


def test_integers_and_bounds():
    weights = [1.0, 2, 3]
    table = grid(lambda k: np.log(weights[k]), range(-1, 5), bounds=mh.Integer(0, 2))
    assert_allclose(table.density, [0, 1, 2, 3, 0, 0])


def test_bad_grids():
    with pytest.raises(ValueError, match="one or two parameters"):
        grid(np.sum, [[0, 1]] * 3)
    with pytest.raises(ValueError, match="NaN in the data"):
        grid(ll.normal, AXES, args=(ll.Y * np.nan,))
    with pytest.raises(ValueError, match="kind"):
        grid(np.sin, [0, 1]).plot("surface")
