"""`gradient=`: a right one is used, a wrong one is refused, and its absence is explained."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import mhkernels as mh
from mhkernels import compiler
from tests.common import POSITIVE, gamma3, normal, within_error
from tests.run.common import assert_same_draws

pytestmark = pytest.mark.usefixtures("short_runs_are_intended")

NAMED = {"mu": np.array([0.3, -0.2]), "rate": 1.0}
BRIEF = {"warmup": 0, "draws": 2, "search": False}


def sample(function, start, gradient, **options):
    own = {"moves": mh.Hamiltonian(), "compile": False, "seed": 1, **options}
    return mh.sample(function, start, gradient=gradient, **own)


def named(mu, rate, centre):
    return -0.5 * np.sum((mu - centre) ** 2, axis=-1) + 2 * np.log(rate) - rate


def by_name(mu, rate, centre):
    return {"mu": centre - mu, "rate": 2 / rate - 1}


def sample_named(gradient, function=named, **options):
    return sample(function, NAMED, gradient, args=(1.5,), bounds={"rate": POSITIVE}, **options)


def assert_right(fit):
    assert fit.converged
    assert within_error(fit["mu"], 1.5) and within_error((fit["mu"] - 1.5) ** 2, 1)
    assert within_error(fit["rate"], 3)


def test_a_number():
    fit = sample(gamma3, 1.0, lambda x: 2 / x - 1, bounds=POSITIVE)
    assert fit.converged and within_error(fit.draws, 3)


def test_a_vector():
    fit = sample(normal, np.zeros(3), lambda x: -x)
    assert fit.converged and within_error(fit.draws, 0) and within_error(fit.draws**2, 1)


def test_a_dict():
    assert_right(sample_named(by_name))


def test_a_tuple_in_the_order_of_the_arguments_and_a_pool_give_the_same_draws():
    expected = sample_named(by_name, draws=20, warmup=60)
    as_tuple = sample_named(lambda mu, rate, c: (c - mu, 2 / rate - 1), draws=20, warmup=60)
    with ThreadPoolExecutor(2) as pool:
        pooled = sample_named(by_name, draws=20, warmup=60, pool=pool)
    for fit in (as_tuple, pooled):
        assert_same_draws(fit, expected)
        assert fit.evaluations == expected.evaluations


@pytest.mark.slow
def test_a_pool_of_processes_gives_the_same_draws_and_passes_on_a_bug():
    def buggy(mu, rate, centre):
        return by_name(mu, rate, centre) if rate < 3 else {}["a typo"]

    expected = sample_named(by_name, draws=20, warmup=60)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        fit = sample_named(by_name, draws=20, warmup=60, pool=pool)
        with pytest.raises(KeyError, match="a typo"):
            sample_named(buggy, draws=20, warmup=60, pool=pool)
    assert_same_draws(fit, expected)
    assert fit.evaluations == expected.evaluations


def test_a_batch():
    assert_right(sample_named(by_name, vectorized=True))


@pytest.mark.parametrize("double", [True, pytest.param(False, id="float32")])
def test_jax(double):
    jax = pytest.importorskip("jax")

    def one(mu, rate, centre):
        return -0.5 * ((mu - centre) ** 2).sum() + 2 * jax.numpy.log(rate) - rate - 100

    function, gradient = (jax.jit(jax.vmap(f, (0, 0, None))) for f in (one, jax.grad(one, (0, 1))))
    with jax.enable_x64(double):
        assert_right(sample_named(gradient, function, vectorized=True))


@pytest.mark.parametrize("whole", [{}, {"k": 0}, {"k": np.nan}])
def test_integers_need_no_entry(whole):
    def function(x, k):
        return -0.5 * (x - k) ** 2

    bounds = {"k": mh.Integer(0, 2)}
    fit = sample(function, {"x": 0.0, "k": 1}, lambda x, k: {"x": k - x, **whole}, bounds=bounds)
    assert fit.converged and within_error(fit.draws, 1)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda g: g | {"rate": -g["rate"]}, ValueError, "disagrees.* rate"),
        (lambda g: g | {"rate": 2 * g["rate"]}, ValueError, "disagrees.* rate"),
        (lambda g: g | {"rate": 1.02 * g["rate"]}, ValueError, "disagrees.* rate"),
        (lambda g: g | {"mu": g["mu"] * [1, 0]}, ValueError, r"disagrees.* mu\[1\]"),
        (lambda g: g | {"mu": g["mu"][:1]}, TypeError, r"shape \(.*1,?\) for mu"),
        (lambda g: g | {"rate": np.nan}, ValueError, "NaN"),
        (lambda g: {"mu": g["mu"]}, TypeError, "nothing for rate"),
        (lambda g: np.append(g["mu"], g["rate"]), TypeError, "keys mu, rate"),
        (lambda g: None, TypeError, "keys mu, rate"),
    ],
    ids=["sign", "twice", "slightly", "entry", "shape", "nan", "key", "flat", "none"],
)
@pytest.mark.parametrize("vectorized", [False, True])
def test_a_wrong_gradient_is_refused(change, error, message, vectorized):
    def wrong(mu, rate, centre):
        if not vectorized:
            return change(by_name(mu, rate, centre))
        rows = [change(by_name(*point, centre)) for point in zip(mu, rate, strict=True)]
        if not isinstance(rows[0], dict):
            return np.array(rows)
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    with pytest.raises(error, match=message):
        sample_named(wrong, vectorized=vectorized, **BRIEF)


@pytest.mark.parametrize("size", [3, 40, 1000])
@pytest.mark.parametrize("factor", [-1, 0, 2])
def test_one_wrong_entry_among_many_is_named(size, factor):
    factors = np.where(np.arange(size) == size - 2, factor, 1)
    with pytest.raises(ValueError, match=rf"disagrees.* x\[{size - 2}\]:"):
        sample(normal, np.zeros(size), lambda x: -x * factors, **BRIEF)


def scaled(scale, centre=0.0):
    return lambda x: normal((x - centre) / scale), lambda x: (centre - x) / scale**2


RIGHT = {
    "kinks at the start": (lambda x: -np.sum(abs(x)), lambda x: -np.sign(x), [0.0, 0.0]),
    "a cone": (lambda x: -np.linalg.norm(x), lambda x: -x / np.linalg.norm(x), [0.0, 0.0]),
    "a ridge": (
        lambda x: -abs(x[0] - x[1]) + normal(x),
        lambda x: np.sign(x[0] - x[1]) * np.array([-1, 1]) - x,
        [1.0, 1.0],
    ),
    "huge": (*scaled(1e12), [0.0, 3e12]),
    "tiny": (*scaled(1e-12), [0.0, 3e-12]),
    "narrow and far out": (*scaled(1e-3, 1e6), [1e6, 1e6 + 1e-3]),
    "narrower and further out": (*scaled(1e-3, 1.7e9), [1.7e9, 1.7e9 + 1e-3]),
    "mixed scales": (*scaled(np.geomspace(1e-8, 1e8, 50)), np.zeros(50)),
    "a large constant": (lambda x: normal(x) - 1e12, lambda x: -x, [0.0, 1.0]),
    "a constant that cancels": (lambda x: normal(x) + 1e12 - 1e12, lambda x: -x, [0.0, 1.0]),
    "single precision": (lambda x: np.float32(normal(x) - 1e3), lambda x: -x, [0.0, 1.0]),
    "single precision within": (
        lambda x: float(normal(x.astype(np.float32))) + np.pi,
        lambda x: -x.astype(np.float32),
        [0.0, 1.0],
    ),
    "ripples": (
        lambda x: normal(x) + 0.01 * np.sum(np.sin(1e3 * x)),
        lambda x: 10 * np.cos(1e3 * x) - x,
        [0.0, 1.0],
    ),
    "beside a wall": (lambda x: normal(x) if x[0] <= 1 else -np.inf, lambda x: -x, [1.0, 1.0]),
    "flat": (lambda x: 0.0 if abs(x).max() < 1 else -np.inf, np.zeros_like, [0.0, 0.5]),
}


@pytest.mark.filterwarnings("ignore::mhkernels.DensityWarning")
@pytest.mark.parametrize("name", RIGHT)
def test_a_right_gradient_is_never_refused(name):
    function, gradient, start = RIGHT[name]
    assert np.isfinite(sample(function, start, gradient, **BRIEF).draws).all()


@pytest.mark.parametrize("calls", [0, 50, 1500])
@pytest.mark.parametrize("vectorized", [False, True])
def test_a_bug_in_the_gradient_reaches_the_user(calls, vectorized):
    left = iter(range(calls))

    def gradient(x):
        if next(left, None) is None:
            raise KeyError("a typo")
        return -x

    with pytest.raises(KeyError, match="a typo"):
        sample(lambda x: -0.5 * x**2, 0.0, gradient, draws=2000, timeout=20, vectorized=vectorized)


def test_the_gradient_is_not_asked_for_beyond_a_wall():
    asked = []

    def gradient(x):
        asked.append(x)
        return -x

    fit = sample(lambda x: -0.5 * x**2 if x > 0 else -np.inf, 1.0, gradient)
    assert min(asked) > 0
    assert within_error(fit.draws, np.sqrt(2 / np.pi))


def test_a_numerical_error_only_leaves_its_point_without_a_gradient():
    def gradient(x):
        if x < -1:
            raise OverflowError
        return -x

    fit = sample(normal, 1.0, gradient, warmup=0, draws=1000)
    assert np.mean(fit.draws < -1) > 0.1
    assert within_error(fit.draws, 0) and within_error(fit.draws**2, 1)


def test_false_never_compiles_one(monkeypatch):
    asked, real = [], compiler.compile_gradient
    monkeypatch.setattr(compiler, "compile_gradient", lambda *a: asked.append(a) or real(*a))
    for gradient in (False, None):
        mh.sample(lambda x: np.sum(x - np.exp(x)), np.zeros(40), gradient=gradient, draws=5, seed=1)
        assert len(asked) == (gradient is None)


def rounded(x):
    return normal(np.nextafter(x, 0.0))


@pytest.mark.filterwarnings("ignore::mhkernels.CompileWarning")
@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (normal, {"gradient": False}, "needs the gradient, but gradient=False"),
        (normal, {"compile": False}, "does not run compiled: pass gradient="),
        (rounded, {}, "nextafter.*pass gradient="),
        (normal, {"moves": mh.Hamiltonian(on=[1]), "bounds": {1: mh.Integer()}}, r"integer x\[1\]"),
        (normal, {"bounds": [mh.Integer(), mh.Integer()]}, "nothing to change"),
    ],
)
def test_a_move_that_cannot_run_says_why(function, options, message):
    with pytest.raises(ValueError, match=message):
        mh.sample(function, np.ones(2), **{"moves": mh.Hamiltonian(), **options})


def test_a_given_gradient_serves_where_the_compiler_has_none():
    fit = sample(rounded, np.ones(2), lambda x: -x, compile=True)
    assert fit.compiled and fit.converged and within_error(fit.draws**2, 1)
