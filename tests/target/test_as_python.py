"""Every interface gives the answer of the function as Python would run it."""

import warnings
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mhkernels as mh
import mhkernels.emcee
from mhkernels import compiler
from mhkernels.compiler import build

pytestmark = pytest.mark.usefixtures("no_unexpected_warnings")

GAPPY = pd.DataFrame({"y": [1.0, np.nan, 2.0, 4.0], "x": [1.0, 2.0, 3.0, 4.0]})


def bell(x):
    return -0.5 * (x[0] - 1.5) ** 2


def by_sample():
    fit = mh.sample(bell, [0.0], seed=1)
    return fit.draws.mean()


def by_maximize():
    return mh.maximize(bell, [0.0], seed=1)["x"][0]


def by_grid():
    return mh.grid(bell, [np.linspace(-3, 3, 61)]).best.iloc[0]


def by_emcee():
    np.random.seed(1)
    sampler = mhkernels.emcee.EnsembleSampler(8, 1, bell)
    sampler.run_mcmc(np.linspace(-1, 0.5, 8)[:, None], 3000)
    return sampler.get_chain(discard=200).mean()


@pytest.mark.parametrize("estimate", [by_sample, by_maximize, by_grid, by_emcee])
@pytest.mark.parametrize("rejection", [np.nan, -np.inf, -1e4])
def test_a_region_that_compiled_code_wrongly_rejects(estimate, rejection, monkeypatch):
    def faulty(x):
        return rejection if x[0] > 1 else bell(x)

    right = compiler.compile_density
    monkeypatch.setattr(
        compiler,
        "compile_density",
        lambda call, output: right(replace(call, function=faulty), output),
    )
    with pytest.warns(mh.CompileWarning, match="another answer than Python"):
        assert estimate() == pytest.approx(1.5, abs=0.2)
    monkeypatch.setattr("mhkernels.target.audit._wrong_rejection", lambda *_: None)
    replays_every_nan = estimate is by_emcee and np.isnan(rejection)
    with warnings.catch_warnings(action="ignore"):
        assert (estimate() > 1.01) == replays_every_nan


def test_a_root_of_exactly_zero():
    def log_density(r):
        return -np.sqrt(r * r - np.minimum(1.0, r) ** 2)

    fit = mh.sample(log_density, 1.5, bounds=(0.5, 2), compile=True, seed=1)
    assert fit.converged and not fit.failures and np.all(fit.log_density[fit["x"] < 1] == 0)


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        (lambda: np.errstate(all="raise"), FloatingPointError),
        (lambda: warnings.catch_warnings(action="error", category=RuntimeWarning), RuntimeWarning),
    ],
)
def test_floating_point_errors_reach_an_except_clause(setting, error):
    def log_density(x):
        try:
            np.exp(709.783 * max(x, 0))  # overflows beyond 1
            return -0.5 * x * x
        except error:
            return -np.inf

    with warnings.catch_warnings(action="ignore"), setting():
        fit = mh.sample(log_density, 0.0, seed=1)
    assert fit.converged and not fit.failures
    assert mh.verify.against(fit["x"], stats.truncnorm(-np.inf, 1))


def through_args(mu, table):
    return -0.5 * np.sum((table["y"] - mu) ** 2)


def through_closure(table):
    return lambda mu: -0.5 * ((table.y - mu) ** 2).sum()


@pytest.mark.parametrize("call", [mh.sample, mh.maximize])
@pytest.mark.parametrize(
    ("function", "args"),
    [
        (through_args, (GAPPY,)),
        (lambda mu: through_args(mu, GAPPY), ()),
        (through_closure(GAPPY), ()),
        (lambda mu: -0.5 * 4 * np.mean((GAPPY["y"] - mu) ** 2), ()),
    ],
)
def test_nan_that_pandas_would_skip(call, function, args):
    with pytest.raises(ValueError, match=r"NaN.*drop"):
        call(function, 0.0, args=args)


@pytest.mark.parametrize(
    ("function", "mean"),
    [
        (lambda mu: -((GAPPY["x"] - mu) ** 2).sum(), 2.5),
        (lambda mu: -((GAPPY["y"].dropna() - mu) ** 2).sum(), 7 / 3),
        (lambda mu: -((GAPPY["y"] - mu) ** 2).sum(skipna=True), 7 / 3),
    ],
)
def test_nan_that_is_unused_or_known_of(function, mean):
    assert mh.maximize(function, 0.0, compile=False)["x"] == pytest.approx(mean)


def test_a_fault_of_the_compiler_is_owned(monkeypatch):
    def broken(task):
        raise AttributeError("injected")

    def function(x):
        return -0.654321 * x * x

    monkeypatch.setattr(build, "build", broken)
    with pytest.warns(mh.CompileWarning, match="fault in mhkernels"):
        fit = mh.sample(function, 0.0, seed=1)
    assert fit.converged and not fit.compiled
    with pytest.raises(mh.CompileError) as caught:
        mh.sample(function, 0.0, compile=True)
    assert isinstance(caught.value.__cause__, AttributeError)


class Quantity(np.ndarray):
    """As astropy's: an array with a unit, which NumPy would silently drop."""

    unit = PurePath("min")  # an object, as a unit is


@pytest.mark.parametrize("hold", [lambda q: q, lambda q: [q], lambda q: {"x": q}])
def test_a_start_with_a_unit(hold):
    with pytest.raises((TypeError, ValueError), match="unit"):
        mh.sample(lambda x: -np.sum(x * x), hold(np.array(43.0).view(Quantity)))


def test_by_default_an_except_clause_compiles():
    def log_density(x):
        try:
            return -x * x
        except Exception:
            return -np.inf

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        assert mh.sample(log_density, 0.0, seed=1).compiled
