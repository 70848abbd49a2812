"""Functions, starts and data as they really come, and what goes wrong with them."""

import math
import multiprocessing
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mhkernels as mh
from tests.common import POSITIVE, Counted, Y, gamma3, normal, quietly, swiss, within_error

pytestmark = pytest.mark.usefixtures("no_unexpected_warnings")

WALK = {"moves": mh.RandomWalk(1.0), "warmup": 0, "seed": 1}


@pytest.mark.parametrize("compile", [True, False])
def test_nan_is_rejected_counted_and_reported_once(compile):
    with pytest.warns(mh.DensityWarning, match=r"gave NaN.*x=-") as caught:
        fit = mh.sample(lambda x: np.log(x) - x, 1.0, ess=5000, seed=1, compile=compile)
    assert len(caught) == 1 and fit.converged
    assert fit.failures["NaN"].count > 100 and fit.failures["NaN"].point[0] < 0
    assert mh.verify.against(fit, stats.gamma(2))


@pytest.mark.parametrize("value", [-np.inf, np.nan, np.inf])
@pytest.mark.parametrize("chain", [0, 2, 5])
def test_a_bad_start_names_its_chain_and_point(value, chain):
    starts = np.zeros((6, 1))
    starts[chain] = 7.5
    with pytest.raises(ValueError, match=rf"chain {chain}.*x\[0\]=7\.5"):
        mh.sample(lambda x, bad: bad if x[0] > 7 else -(x[0] ** 2), starts, args=(value,))


@pytest.mark.parametrize("start", [-1.0, 0.0, 1.0, np.nan])
def test_a_start_outside_or_on_its_bounds(start):
    with pytest.raises(ValueError, match=r"chain 0: p = .* must"):
        mh.sample(lambda p: 0.0, {"p": start}, bounds={"p": (0, 1)})


def mean_of(mu, y):
    return -0.5 * np.sum((y - mu) ** 2)


@pytest.mark.parametrize("hold", [np.array, pd.Series, list])
def test_nan_in_the_data(hold):
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match=r"NaN.*drop"):
        mh.sample(mean_of, 0.0, args=(hold([1.0, np.nan, 2.0]),))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.inf, r"\+inf"),
        (None, "None"),
        (np.ones(3), r"shape \(3,\).*terms=True"),
        ((1.0, 2.0), "tuple"),
    ],
)
def test_a_wrong_return_value_mid_run(value, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mh.sample(lambda x: value if x > 2 else -0.5 * x**2, 0.0, seed=1, compile=False)


def test_plus_infinity_from_compiled_code():
    with pytest.raises(ValueError, match=r"\+inf"):
        mh.sample(lambda x: np.inf if x > 2 else -0.5 * x**2, 0.0, seed=1, compile=True)


def test_a_bug_at_the_start_is_the_users_own():
    with pytest.raises(NameError, match="undefined") as caught:
        mh.sample(lambda x: undefined(x), 1.5)  # noqa: F821
    assert "x=1.5" in caught.value.__notes__[0]


def test_a_late_bug_keeps_the_finished_draws():
    def buggy(x):
        calls.append(x)
        return [][0] if len(calls) > 5000 else -0.5 * x**2

    calls = []
    with pytest.raises(IndexError) as caught:
        mh.sample(buggy, 0.0, draws=10_000, compile=False, **WALK)
    assert caught.traceback[-1].name == "buggy"
    assert f"x={calls[-1]:.10g}" in caught.value.__notes__[0]
    whole = quietly(lambda x: -0.5 * x**2, 0.0, draws=10_000, compile=False, **WALK)
    kept = mh.last_fit().draws
    assert kept.shape[1] >= 1245
    np.testing.assert_array_equal(kept, whole.draws[:, : kept.shape[1]])


@pytest.mark.parametrize("compile", [True, False])
def test_numerical_errors_that_cut_the_posterior(compile):
    def cut(x):
        return -0.5 * x**2 + 0.0 * math.log(x + 1)

    with pytest.warns(mh.DensityWarning), pytest.warns(mh.ConvergenceWarning, match="ValueError"):
        fit = mh.sample(cut, 0.0, seed=1, compile=compile)
    assert not fit.converged and fit.draws.min() > -1
    assert fit.failures["ValueError"].count > 10


def test_numerical_errors_far_away_are_only_counted():
    fit = mh.sample(lambda x: -0.5 * x**2 + 0.0 * math.log(x + 12), 0.0, seed=1)
    assert fit.converged and fit.failures["ValueError"].count > 0


def test_any_error_at_a_far_point_abandons_only_that_search():
    def fragile(x):
        if abs(x) > 8:
            raise RuntimeError("the solver gave up")
        return -0.5 * x**2

    with pytest.warns(mh.DensityWarning, match="the solver gave up.*abandoned"):
        fit = mh.sample(fragile, 0.0, seed=1, compile=False, ess=5000)
    assert fit.converged and mh.verify.against(fit, stats.norm())


def test_a_function_that_writes_to_a_shared_object():
    class Shared:
        def __call__(self, x):
            self.x = x
            sum(range(50))
            return -0.5 * np.sum(self.x**2)

    with pytest.warns(mh.CompileWarning):
        one, many = (mh.sample(Shared(), [1.0, 2.0], seed=1, threads=n) for n in (1, 4))
    np.testing.assert_array_equal(one.draws, many.draws)


@pytest.mark.parametrize("compile", [True, False])
def test_a_function_that_changes_its_argument(compile):
    def vandal(x):
        x -= 3.0
        return -0.5 * np.sum(x**2)

    assert mh.verify.against(mh.sample(vandal, [0.0], seed=1, compile=compile), stats.norm(3))


def test_a_list_that_the_function_writes_to_is_not_copied():
    def counting(x, calls):
        calls[0] += 1
        return -0.5 * x**2

    calls = [0]
    quietly(counting, 0.0, args=(calls,), draws=100, compile=False, **WALK)
    assert calls[0] >= 400


def test_a_noisy_function_is_reported():
    rng = np.random.default_rng(0)
    with pytest.warns(mh.DensityWarning, match="not repeatable"):
        fit = mh.sample(lambda x: -0.5 * x**2 + rng.normal(0, 0.3), 0.0, seed=1, compile=False)
    assert mh.verify.against(fit, stats.norm())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"sigam": POSITIVE}}, "bounds.*'sigam'.*did you mean 'sigma'"),
        ({"bounds": {"sigma": (2, 1)}}, "bounds for 'sigma' need lo < hi"),
        ({"bounds": [POSITIVE] * 3}, "bounds must be"),
        ({"bounds": {"sigma": "positive"}}, "bounds for 'sigma' must be"),
        ({"moves": mh.RandomWalk(on="tau")}, "on: no parameter"),
        ({"moves": mh.RandomWalk([1, 2, 3])}, "scale has 3 entries"),
        ({"moves": mh.RandomWalk(cov=np.eye(3))}, "cov has 3 rows"),
        ({"moves": [(mh.RandomWalk(), 0)]}, "weight"),
        ({"moves": "walk"}, "moves must be"),
        ({"moves": mh.Stretch(), "chains": 2}, "Stretch needs at least 4"),
        ({"names": ["a", "a"]}, "names must be 2 different"),
        ({"derived": 3}, "derived must be"),
        *(({name: 0}, name) for name in ("chains", "draws", "thin", "threads", "ess", "timeout")),
        *(({name: -1}, name) for name in ("warmup", "seed", "max_evaluations")),
        ({"draws": 10.5}, "draws must be a whole number"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mh.sample(normal, [1.0, 1.0], **{"names": ["mu", "sigma"], **options})


@pytest.mark.parametrize("cov", [[[1, 2], [2, 1]], [[1, 0.5], [0, 1]], [1, 2], [[np.nan]]])
def test_a_bad_covariance_is_named(cov):
    with pytest.raises(ValueError, match="cov must be"):
        mh.RandomWalk(cov=cov)


def line(beta, X, y):
    return -0.5 * np.sum((y - X @ beta) ** 2) - 1e-3 * np.sum(y * y)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


HOLDERS = {
    "int8": lambda a: a.astype(np.int8),
    "float32": lambda a: a.astype(np.float32),
    "read-only": read_only,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "list": np.ndarray.tolist,
    "pandas": lambda a: pd.Series(a) if a.ndim == 1 else pd.DataFrame(a),
    "nullable": lambda a: (pd.Series(a) if a.ndim == 1 else pd.DataFrame(a)).astype("Int64"),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_data_and_start_in_any_holder(holder):
    X, y, start = (
        np.array([[1.0, 0], [1, 1], [1, 2]]),
        np.array([100.0, 102, 103]),
        np.array([99.0, 1]),
    )
    clean = quietly(line, start, args=(X, y), draws=300, **WALK)
    hold = HOLDERS[holder]
    held = quietly(line, hold(start), args=(hold(X), hold(y)), draws=300, **WALK)
    np.testing.assert_allclose(held.draws, clean.draws, rtol=1e-12)
    np.testing.assert_allclose(held.log_density, clean.log_density, rtol=1e-12)


def test_too_many_draws_are_refused_before_anything_is_evaluated():
    counted = Counted(normal)
    with pytest.raises(ValueError, match=r"GiB.*thin="):
        mh.sample(counted, np.zeros(50), draws=1e10)
    assert not counted.points


def test_thinning_stores_only_the_kept_draws():
    quietly(normal, [0.0], draws=10, **WALK)
    tracemalloc.start()
    fit = mh.sample(normal, [0.0], chains=1, draws=1000, thin=10_000, **WALK)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.evaluations > 10**7 and peak < 10e6


def multiplicative(x, rng):
    step = 0.5 * rng.normal()
    return x * np.exp(step), step


@pytest.mark.parametrize("bounds", [None, POSITIVE])
@pytest.mark.parametrize("compile", [True, False])
def test_a_users_proposal_with_its_correction(bounds, compile):
    moves = mh.Proposal(multiplicative)
    fit = mh.sample(gamma3, 1.0, moves=moves, bounds=bounds, ess=3000, seed=1, compile=compile)
    assert within_error(fit["x"], 3) and not within_error(fit["x"], 2)


def test_the_stored_density_is_the_users_own():
    fit = mh.sample(gamma3, 1.0, bounds=POSITIVE, seed=1)
    assert mh.verify.against(fit, stats.gamma(3))
    np.testing.assert_allclose(fit.log_density, gamma3(fit["x"]), rtol=1e-12, atol=1e-14)


def test_the_function_is_never_called_outside_its_bounds():
    counted = Counted(lambda x: -0.9 * np.sum(np.log(abs(x - [1, 2, 5]))) + x[2] - x[1])
    bounds = [(1, 2), (2, None), (None, 5)]
    quietly(counted, [1.5, 3, 4], bounds=bounds, seed=1, compile=False, max_evaluations=20_000)
    points = np.array(counted.points)
    assert np.all((points > [1, 2, -np.inf]) & (points < [2, np.inf, 5]))


def swiss_draws(threads):
    return swiss(draws=30_000, seed=5, threads=threads).draws


@pytest.mark.filterwarnings("ignore:.*fork")
def test_one_seed_gives_one_answer_on_any_threads_and_after_fork():
    before = np.random.get_state()[1].copy()
    one = swiss_draws(1)
    for threads in (2, 8):
        np.testing.assert_array_equal(swiss_draws(threads), one)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply(swiss_draws, (2,)), one)
    assert len(np.unique(one[:, -1, 0])) == 4
    np.testing.assert_array_equal(np.random.get_state()[1], before)


def test_the_seed_that_was_used_repeats_the_run():
    fit = mh.sample(mean_of, 0.0, args=(Y,))
    np.testing.assert_array_equal(
        mh.sample(mean_of, 0.0, args=(Y,), seed=fit.seed).draws, fit.draws
    )
