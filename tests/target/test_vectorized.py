import re
import sys
import types

import numpy as np
import pytest

import mhkernels as mh
from mhkernels.engine import stepper
from tests.run.common import START, assert_same_draws, skewed

pytestmark = pytest.mark.usefixtures("short_runs_are_intended")


class Recorded:
    def __init__(self, function=skewed):
        self.function, self.sizes = function, []

    def __call__(self, x, *args):
        self.sizes.append(len(x))
        return self.function(x, *args)


def sample(function, start=START, **options):
    return mh.sample(function, start, **{"seed": 1, "vectorized": True, **options})


def one_by_one(function, start=START, **options):
    return sample(function, start, vectorized=False, compile=False, **options)


@pytest.mark.parametrize("moves", [None, mh.Componentwise(), mh.Stretch(), mh.Tempering()])
def test_the_draws_are_those_of_one_point_at_a_time(moves):
    fit = sample(function := Recorded(), moves=moves, draws=300)
    assert_same_draws(fit, one_by_one(skewed, moves=moves, draws=300))
    assert fit.evaluations == sum(function.sizes)


def test_most_points_come_in_wide_batches():
    sample(function := Recorded(), draws=5000)
    sizes = np.array(function.sizes)
    assert sizes.max() == 256 and sizes[sizes >= 100].sum() > 0.5 * sizes.sum()


def test_batches_are_narrowed_on_request_and_for_large_data():
    expected = sample(skewed, draws=200)
    assert_same_draws(sample(function := Recorded(), draws=200, vectorized=3), expected)
    assert max(function.sizes) == 3
    sample(function := Recorded(lambda x, y: skewed(x)), args=(np.zeros(2**19),), draws=200)
    assert max(function.sizes) == 32
    with pytest.raises(ValueError, match="vectorized"):
        sample(skewed, vectorized=-1)


def test_the_clock_does_not_shape_batches(monkeypatch):
    sample(first := Recorded(), draws=3000)
    monkeypatch.setattr(stepper, "CHUNK_SECONDS", 1e-5)
    sample(second := Recorded(), draws=3000)
    assert first.sizes == second.sizes


def test_named_parameters_terms_and_derived():
    def terms(mu, sd, k):
        assert np.asarray(k).dtype.kind == "i"
        return -0.5 * mu * mu, -sd, -0.5 * k, 1.0

    def pair(mu, sd, k):
        return terms(mu, sd, k), {"twice": 2 * mu, "unit": 1.0}

    start = {"mu": np.zeros((2, 2)), "sd": 1.0, "k": 1}
    options = {"bounds": {"sd": (0, None), "k": mh.Integer(0, 3)}, "draws": 50, "terms": True}
    expected = one_by_one(pair, start, derived=True, **options)
    assert_same_draws(sample(pair, start, derived=True, **options), expected)
    fit = sample(terms, start, derived=lambda mu, sd, k: {"twice": 2 * mu}, **options)
    np.testing.assert_array_equal(fit["twice"], 2 * fit["mu"])


def test_one_bad_point_does_not_spoil_its_batch():
    def fragile(x):
        if np.any(x[..., 0] > 2.5):
            raise np.linalg.LinAlgError("not positive definite")
        return skewed(x)

    with pytest.warns(mh.DensityWarning, match="LinAlgError"):
        fit, expected = sample(function := Recorded(fragile)), one_by_one(fragile)
    assert_same_draws(fit, expected)
    assert fit.failures["LinAlgError"].count == expected.failures["LinAlgError"].count
    assert fit.evaluations == sum(function.sizes)


def test_a_bug_names_its_point_and_the_run_goes_on():
    def buggy(x):
        if np.any(abs(x[:, 0] - 1) < 0.001):
            raise KeyError("the user's own")
        return skewed(x)

    options = {"moves": mh.RandomWalk(scale=1.0), "warmup": 0, "draws": 5000}
    with pytest.raises(KeyError) as caught:
        sample(buggy, **options)
    assert any(f"x[0]={digits}" in caught.value.__notes__[0] for digits in ("0.999", "1.000"))
    assert_same_draws(mh.last_fit().extend(log_density=skewed), sample(skewed, **options))


@pytest.mark.parametrize(
    ("function", "raised", "named"),
    [
        (lambda x: -np.sum(x**2), ValueError, "one value for each"),
        (lambda x: -(x**2), ValueError, "terms=True"),
        (lambda x: None, TypeError, "None"),
        (lambda x: (skewed(x), x), TypeError, "derived=True"),
        (lambda x: -(x[0] ** 2) - x[1] ** 2, IndexError, "new first axis"),
        (lambda x: skewed(x) - np.sum(x**2), ValueError, "others in its batch"),
        (lambda x: np.where(abs(x[:, 0] - 1) < 0.05, np.inf, skewed(x)), ValueError, r"\+inf"),
    ],
)
def test_mistakes_are_named(function, raised, named):
    with pytest.raises(raised, match=named):
        sample(function)


def logistic(xp, beta, X, y):
    eta = beta @ X.T
    return xp.sum(y * eta - xp.logaddexp(0.0, eta), axis=-1) - 0.5 * xp.sum(beta**2, axis=-1)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3))
    return X, (rng.random(200) < 1 / (1 + np.exp(-X @ [1.0, -1.0, 0.0]))).astype(float)


def test_jax_in_single_precision_with_few_compilations(data, path):
    jax = pytest.importorskip("jax")
    traced = Recorded(lambda *all: logistic(jax.numpy, *all))
    function, options = jax.jit(traced), {"args": data, "start": np.zeros(3)}
    fit = sample(function, checkpoint=path, **options)
    exact = sample(lambda *all: logistic(np, *all), ess=20_000, **options).summary()
    found = fit.summary()
    assert fit.converged and np.all(abs(found["mean"] - exact["mean"]) < 5 * found["mcse_mean"])
    assert set(traced.sizes) <= {1, 2, 3, 4, 8, 16, 32, 64, 128, 256}
    longer = mh.load(path).extend(200, log_density=function, args=data, vectorized=True)
    np.testing.assert_array_equal(longer.draws, fit.extend(200).draws)


def test_a_function_that_needs_jax_arrays_gets_them():
    pytest.importorskip("jax")
    options = {"moves": mh.RandomWalk(scale=1.0), "warmup": 0, "draws": 20}
    fit = sample(lambda x: skewed(x.at[:, 0].add(-1.0)), **options)
    np.testing.assert_allclose(fit.log_density, skewed(fit.draws, 1.0), atol=1e-4)


@pytest.mark.parametrize(
    ("function", "start", "named"),
    [
        (lambda x: (skewed(x) - 1e6).astype(np.float32), START, "rounds its log density"),
        (lambda x: skewed(x.astype(np.float32), np.float32(4e6)), [4e6, 0], r"x\[0\]"),
    ],
)
def test_harm_from_single_precision_is_named(function, start, named):
    fit = sample(function, start, moves=mh.RandomWalk(scale=1.0), draws=200)
    assert re.search(f"float32.*{named}", " ".join(fit.problems))


def normal(x):
    return -0.5 * x[:, 0] ** 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (normal(x) - 2e6).astype(np.float32),
        lambda x: (normal(x) - 4e6).astype(np.float32) + np.float32(4e6),
        lambda x: (normal(x) - 4e6).astype(np.float32).astype(float) + 4e6,
        lambda x: (normal(x) - 4e6).astype(np.float32) - x[:, 0] ** 2 / 300,
        lambda x: normal(x) - 1e15,
    ],
)
def test_coarse_rounding_alone_denies_convergence(function):
    fit = mh.sample(function, [0.0], vectorized=True, moves=mh.RandomWalk(2.4), seed=1)
    assert len(fit.problems) == 1 and "rounds its log density" in fit.problems[0]


def test_fine_rounding_does_not():
    options = {"vectorized": True, "moves": mh.RandomWalk(2.4), "seed": 1}
    assert mh.sample(lambda x: normal(x).astype(np.float32), [0.0], **options).converged
    assert mh.sample(lambda x: normal(x) - abs(x[:, 0]) - 1e9, [0.0], **options).converged
    with pytest.warns(mh.DensityWarning, match="float32"):
        fit = mh.sample(lambda x: (normal(x) - 2e5).astype(np.float32), [0.0], **options)
    assert fit.converged


def test_a_library_that_takes_only_its_own_arrays(monkeypatch):
    """As CuPy does, which needs a GPU."""

    class OnDevice:
        __module__ = "cupy"

        def __init__(self, array):
            self.get = lambda: array

    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(asarray=OnDevice))
    fit = sample(lambda x: OnDevice(skewed(x.get())), draws=100)
    assert_same_draws(fit, sample(skewed, draws=100))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_pytorch(data, dtype):
    torch = pytest.importorskip("torch")
    X, y = (torch.tensor(array, dtype=getattr(torch, dtype)) for array in data)

    def function(beta):
        eta = beta @ X.T
        return (y * eta - torch.nn.functional.softplus(eta)).sum(-1) - 0.5 * beta.square().sum(-1)

    fit = sample(function, np.zeros(3))
    assert fit.converged
    np.testing.assert_allclose(fit.log_density, logistic(np, fit.draws, *data), rtol=1e-5)
