"""The compiler as a user meets it, through `mh.sample`."""

import warnings

import numpy as np
import pandas as pd
import pytest

import mhkernels as mh
from mhkernels.exceptions import CompileError, CompileWarning

Y = np.random.default_rng(0).normal(3.0, 1.0, 30)
pytestmark = pytest.mark.filterwarnings("ignore::mhkernels.ConvergenceWarning")


def run(function, start=(3.0,), **options):
    move = mh.RandomWalk(scale=0.4)
    return mh.sample(function, list(start), moves=move, draws=300, warmup=0, seed=1, **options)


def test_compiled_and_python_give_the_same_chain():
    def density(x, table):
        return -0.5 * ((table["y"] - x[0]) ** 2).sum() / table["y"].var()

    table = pd.DataFrame({"y": Y})
    fast, slow = (run(density, args=(table,), compile=choice, chains=1) for choice in (True, False))
    assert fast.compiled and not slow.compiled
    np.testing.assert_array_equal(fast.draws, slow.draws)
    np.testing.assert_allclose(fast.log_density, slow.log_density, rtol=1e-12)


def test_an_array_edited_in_place_is_seen_by_the_next_run():
    y = Y.copy()

    def density(x):
        return -0.5 * np.sum((y - x[0]) ** 2)

    before = run(density, compile=True).draws.mean()
    y += 1
    assert run(density, compile=True).draws.mean() - before == pytest.approx(1, abs=0.1)


def test_side_effects_are_kept_and_explained():
    calls = []

    def density(x):
        calls.append(x[0])
        return -(x[0] ** 2)

    with pytest.warns(CompileWarning, match=r"test_sample\.py, line \d+: changing") as told:
        fit = run(density)
    assert not fit.compiled
    assert len(calls) >= 4 * 300
    assert sum(issubclass(each.category, CompileWarning) for each in told) == 1
    with pytest.raises(CompileError, match=r"test_sample\.py, line \d+: changing"):
        run(density, compile=True)


@pytest.mark.parametrize(
    "density", [lambda x: -(x[2] ** 2), lambda x: -((x[0] - 3) ** 2) + 0 * Y[int(9 * x[0])]]
)
def test_an_index_out_of_range_is_the_users_index_error(density):
    with (
        warnings.catch_warnings(action="error", category=CompileWarning),
        pytest.raises(IndexError),
    ):
        run(density, start=(3.0, 0.0))


def test_a_handler_runs_in_python():
    def density(x):
        try:
            return np.log(np.linalg.cholesky([[x[0]]])[0, 0]) - x[0]
        except np.linalg.LinAlgError:
            return -np.inf

    fit = run(density, start=(0.1,), compile=True)
    assert fit.draws.min() > 0
    np.testing.assert_array_equal(fit.draws, run(density, start=(0.1,), compile=False).draws)


def test_an_untested_python_is_never_translated(monkeypatch):
    monkeypatch.setattr("mhkernels.compiler.NEWEST_PYTHON", (3, 10))
    with pytest.warns(mh.CompileWarning, match="up to 3.10") as caught:
        fit = mh.sample(lambda x: -x * x, 0.0, seed=1)
    assert len(caught) == 1 and fit.converged and not fit.compiled
