import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mhkernels.compiler.math.distributions import DISTRIBUTIONS

from .loops import combinations, compiled, is_vectorised

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

POINTS = [-np.inf, -1e3, -40, -2, -1, -0.5, 0, 1e-6, 0.3, 0.5, 1, 2, 3, 7, 40, 1e3, np.inf, np.nan]
SHAPES = [-2, -1, 0, 1e-3, 0.5, 1, 2, 7, 100, np.nan]
LOG_OF_SMALLEST_NORMAL = -708

numbers = st.floats(-30, 30).map(lambda x: round(x, 6))
positives = st.floats(0.02, 60)
probabilities = st.floats(0, 1).map(lambda x: round(x, 9))
counts = st.integers(0, 200)
VALID_SHAPES = {
    "truncnorm": (numbers | st.just(-np.inf), numbers | st.just(np.inf)),
    "skewnorm": (numbers,),
    "t": (positives | st.sampled_from([1e4, 1e9, np.inf]),),
    "genextreme": (numbers.map(lambda c: c / 16),),
    "genpareto": (numbers.map(lambda c: c / 16),),
    "bernoulli": (probabilities,),
    "binom": (counts, probabilities),
    "nbinom": (positives, probabilities),
    "geom": (probabilities,),
    "betabinom": (counts, positives, positives),
    "randint": (st.integers(-20, 20), st.integers(-10, 200)),
}


def assert_is_scipys(name, *arguments):
    arguments = np.array(np.broadcast_arrays(*arguments), dtype=float)
    scipys = getattr(stats, name)
    for method, function in DISTRIBUTIONS[name].methods.items():
        actual, expected = compiled(function, *arguments), getattr(scipys, method)(*arguments)
        if method == "logcdf":
            # For a discrete distribution SciPy overlooks invalid parameters above the support.
            expected[np.isnan(scipys.cdf(*arguments))] = np.nan
        # Where SciPy's probability underflows it loses its digits, so ours need only be as small.
        floor = LOG_OF_SMALLEST_NORMAL if method.startswith("log") else 0.0
        np.testing.assert_allclose(
            np.maximum(actual, floor),
            np.maximum(expected, floor),
            rtol=1e-9,
            atol=1e-11,
            err_msg=f"{name}.{method}",
        )
        finite = np.isfinite(expected) & (expected < 1.1 * LOG_OF_SMALLEST_NORMAL)
        np.testing.assert_allclose(actual[finite], expected[finite], rtol=1e-9)
        if method in ("logpdf", "logpmf"):
            low, high = scipys.support(*arguments[1:])
            assert np.all(
                actual[(arguments[0] < low - 1e-9) | (arguments[0] > high + 1e-9)] == -np.inf
            )


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_shapes_are_scipys(name):
    scipys = getattr(stats, name)
    assert ", ".join(DISTRIBUTIONS[name].shapes) == (scipys.shapes or "")
    assert DISTRIBUTIONS[name].discrete == isinstance(scipys, stats.rv_discrete)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_edges_of_support_and_invalid_parameters(name):
    distribution = DISTRIBUTIONS[name]
    scales = [] if distribution.discrete else [[1, 0, -1, np.nan]]
    shapes = [SHAPES] * len(distribution.shapes)
    assert_is_scipys(name, *combinations(POINTS, *shapes, [0, np.nan], *scales))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@settings(derandomize=True, deadline=None, max_examples=20)
@given(data=st.data())
def test_agrees_with_scipy(name, data):
    distribution = DISTRIBUTIONS[name]
    shapes = data.draw(st.tuples(*VALID_SHAPES.get(name, [positives] * len(distribution.shapes))))
    if distribution.discrete:
        loc = data.draw(st.integers(-5, 5))
        assert_is_scipys(name, np.arange(-8, 120, 0.5), *shapes, loc)
    else:
        loc, scale, z = data.draw(st.tuples(numbers, positives, numbers))
        # Within rounding of an edge SciPy's tails have no digits left, so step off the edges.
        points = np.r_[z, np.linspace(-6, 12, 73)] + np.pi / 1000
        assert_is_scipys(name, loc + scale * points, *shapes, loc, scale)


def test_a_log_density_stays_finite_where_the_density_underflows():
    logpdf = DISTRIBUTIONS["laplace"].methods["logpdf"]
    assert compiled(logpdf, 1000, 0, 1)[0] == pytest.approx(-1000 - np.log(2))


@pytest.mark.parametrize("name", ["norm", "t", "gamma", "beta", "poisson", "nbinom", "binom"])
def test_common_likelihoods_vectorise(name):
    distribution = DISTRIBUTIONS[name]
    assert is_vectorised(distribution.methods["logpmf" if distribution.discrete else "logpdf"])
