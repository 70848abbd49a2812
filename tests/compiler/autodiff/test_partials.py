"""Each scalar function's derivatives, in all its arguments."""

import numpy as np
import pytest
from scipy import special, stats

from mhkernels.compiler.autodiff.partials import digamma
from mhkernels.compiler.frontend.ufuncs import KERNELS
from mhkernels.compiler.math.distributions import DISTRIBUTIONS
from mhkernels.compiler.math.special import SPECIAL
from tests.compiler.harness import vector_call
from tests.compiler.math.loops import compiled

from .oracle import compare

POINTS = np.array([[0.37, 0.61, 0.83, 0.29], [2.3, 1.4, 0.45, 0.6], [-0.7, 3.1, 1.9, -0.4]])
POINTS = np.vstack([POINTS, [[4.2, 0.55, 0.2, 0.1], [1.7, 2.6, 3.4, 0.5]]])
STEPWISE = ("floor", "ceil", "trunc", "rint", "sign", "floor_divide", "heaviside", "gammasgn")


def is_smooth_ufunc(name):
    ufunc = getattr(np, name)
    return "d" * ufunc.nin + "->d" in ufunc.types and name not in (*STEPWISE, "nextafter")


def call_of(function, arguments, dimension):
    return vector_call(eval(f"lambda x: function({arguments})", {"function": function}), dimension)


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(np, name) for name in KERNELS if is_smooth_ufunc(name)),
        *(getattr(special, name) for name in SPECIAL if name not in (*STEPWISE, "factorial")),
    ],
    ids=lambda function: function.__name__,
)
def test_functions(function):
    count = function.nin
    call = call_of(function, ", ".join(f"x[{k}]" for k in range(count)), count)
    compared, nonzero = compare(call, POINTS[:, :count])
    assert compared >= count and nonzero


@pytest.mark.parametrize("name", [name for name in DISTRIBUTIONS if name != "randint"])
def test_distributions(name):
    distribution, scipys = DISTRIBUTIONS[name], getattr(stats, name)
    counts = {"n": "7"} if name in ("binom", "betabinom") else {}
    shapes = [counts.get(shape, f"x[{k}]") for k, shape in enumerate(distribution.shapes)]
    count = "0" if name == "bernoulli" else "1"
    arguments = [count, *shapes] if distribution.discrete else ["x[3]", *shapes, "x[4]", "x[5]"]
    points = [[0.4, 0.7, 2.3, 0.9, 0.2, 1.3], [2.6, 0.35, 3.1, 2.1, -0.3, 1.6]]
    points += [[0.3, 2.5, 1.2, 0.45, 0.1, 0.8]]
    tails = [method for method in distribution.methods if method.startswith("log")]
    for method in tails:
        compared, nonzero = compare(
            call_of(getattr(scipys, method), ", ".join(arguments), 6), points
        )
        assert compared >= 6 and nonzero, method


def test_digamma():
    x = np.r_[np.geomspace(1e-200, 1e200, 400), np.linspace(0.1, 9, 100), -0.5, -3.3]
    np.testing.assert_allclose(compiled(digamma, x), special.digamma(x), rtol=1e-12, atol=1e-13)
