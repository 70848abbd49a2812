"""Data as users hold them, and changes to them between runs."""

import functools
import types
from collections import namedtuple
from dataclasses import dataclass

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mhkernels.compiler import build, compile_density
from mhkernels.exceptions import CompileError

from .harness import VALUE, agrees, compare, evaluate, vector_call

rng = np.random.default_rng(4)
Y = rng.standard_normal(40)
POINTS = [[0.3, 1.2], [-1.0, 0.4]]
FRAME = pd.DataFrame({"t": np.arange(40), "y": np.where(Y > 1, np.nan, Y)}, index=np.arange(40) * 2)
SCALE = 2.0


def normal(x, y):
    return -np.sum((y - x[0]) ** 2) / x[1] - len(y) * np.log(x[1])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "y",
    [
        *((10 * Y).astype(kind) for kind in ("i8", "i4", "i1", "f4", ">f8")),
        np.abs(10 * Y).astype("u1"),
        Y > 0,
        read_only(Y),
        Y[::-3],
        Y.reshape(8, 5),
        np.asfortranarray(Y.reshape(2, 4, 5)),
        Y[:1],
        Y[:0],
        Y.tolist(),
        tuple(Y),
        range(20),
        pd.Series(Y),
    ],
    ids=lambda y: f"{type(y).__name__} {getattr(y, 'dtype', '')} {np.shape(y)}",
)
def test_kinds_of_array(y):
    agrees(normal, POINTS, y)


@dataclass
class Holder:
    y: np.ndarray


class Bunch(dict):
    __getattr__ = dict.__getitem__


@pytest.mark.parametrize(
    "data",
    [
        Holder(Y),
        namedtuple("Data", "y")(Y),
        types.SimpleNamespace(y=Y),
        Bunch(y=Y),
        pd.DataFrame({"y": Y}),
        np.rec.fromarrays([Y, Y > 0], names="y,flag"),
    ],
    ids=lambda data: type(data).__name__,
)
def test_kinds_of_holder(data):
    agrees(lambda x, data: normal(x, data.y), POINTS, data)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, df: (df.y - x[0]).sum() + np.sum(np.exp(df["y"] * x[1])),
        lambda x, df: (df.y * x[0]).var() + (df.y * x[0]).std() + np.var(df.y * x[0]),
        lambda x, df: (df.y * x[0]).mean() + (df.y * x[0]).max() + df.y.std() * x[1],
        lambda x, df: (df.y * x[0])[df.t > 5].sum() + df.t[df.y > x[0]].sum(),
        lambda x, df: (df.fillna(0) @ x - df.t).abs().sum() + df.fillna(0).dot(x).iloc[3],
        lambda x, df: sum(df.t * x[0]) + np.dot(df.t, df.t * x[0]) + (df.t * x[0]).values[1],
        lambda x, df: sum(x[0] * t for t in df.t) + df.groupby(df.t % 2).y.mean().to_numpy() @ x,
        lambda x, df: df.loc[df.t > 3, "y"].iloc[int(x[1])] + df[["t"]].values.sum() * x[0],
        lambda x, df: (df.y * x[0]).min() + (df.y * x[0]).prod() + (-df.t.sub(x[0]))[2:].sum(),
        lambda x, df: (df.t * x[0] if x[0] > 0 else df.y + x[1]).sum() + df.t @ (df.t * x[0]),
        lambda x, df: (df.t.reset_index(drop=True) * x[0])[3] + np.matmul(df[["t", "t"]], x).sum(),
        lambda x, df: np.clip(df.y * x[0], 0, 1).sum() + (df.t * x[0]).copy().astype(int).sum(),
        lambda x, df: sum((row.t - x[0]) ** 2 for row in df.itertuples()),
        lambda x, df: sum((row["t"] - x[0]) ** 2 for _, row in df.iterrows()),
        lambda x, df: sum((part.y - x[key]).sum() for key, part in df.groupby(df.t % 2)),
    ],
)
def test_pandas_keeps_its_meaning(function):
    agrees(function, POINTS, FRAME)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, df: (df.t * x[0] - df.t[::-1]).abs().sum(),
        lambda x, df: (df.t * x[0])[2],
        lambda x, df: (df.t[1:] * x[0] + df.t[:-1]).sum(),
    ],
)
def test_alignment_by_label_is_left_to_pandas(function):
    with pytest.raises(CompileError, match=r"label|index"):
        compile_density(vector_call(function, 2, FRAME), VALUE)


class Model:
    def __init__(self):
        self.y = Y.copy()

    def log_density(self, x):
        return normal(x, self.y)

    __call__ = log_density


def passes_through(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize(
    "function",
    [
        Model(),
        Model().log_density,
        functools.partial(normal, y=Y),
        passes_through(lambda x: normal(x, Y)),
        numba.njit(lambda x: -np.sum((Y - x[0]) ** 2)),
        eval("lambda x: -sum((y - x[0]) ** 2 for y in Y)", {"Y": Y}),
        np.linalg.norm,
        stats.multivariate_normal([0, 1], [[2, 1], [1, 2]]).logpdf,
    ],
)
def test_kinds_of_callable(function):
    agrees(function, POINTS)


def test_a_jitted_helper_gets_bounds_checks():
    helper = numba.njit(lambda y, k: y[k])
    compiled = compile_density(vector_call(lambda x: helper(Y, int(x[0])), 1), VALUE)
    assert evaluate(compiled, [[39], [40]])[0] == 1


@pytest.fixture
def builds(monkeypatch):
    """Counts translations."""
    calls, real = [], build.build
    monkeypatch.setattr(build, "build", lambda task: calls.append(task) or real(task))
    return calls


def test_new_data_need_no_new_code(builds):
    def density(x, X, y, settings):
        return -np.sum((y[1:] - X[1:] @ x) ** 2) * settings["weight"] + settings["count"] * x[0]

    for n in (20, 47, 1000):
        X, y = rng.standard_normal((n, 2)), rng.standard_normal(n)
        agrees(density, POINTS, X, y, {"weight": rng.random(), "count": n % 7})
    assert len(builds) == 1


def test_lengths_that_were_equal_are_checked_again():
    def density(x, first, second):
        return np.sum(first * x[0]) + np.sum(second * x[1])

    agrees(density, POINTS, Y, Y)
    agrees(density, POINTS, Y, Y[:30])


def test_every_kind_of_change_is_seen(monkeypatch):
    model, shift, other = Model(), 1.0, types.ModuleType("other")
    other.helper = lambda value: value + 1

    def density(x, power=2, *, kind="square"):
        extra = x[0] ** power if kind == "square" else 0.0
        return SCALE * other.helper(model(x)) + shift + extra

    agrees(density, POINTS)
    shift = 5.0
    agrees(density, POINTS)
    for change in (
        lambda: monkeypatch.setitem(globals(), "SCALE", 3.0),
        lambda: monkeypatch.setitem(globals(), "SCALE", 7),
        lambda: model.y.__setitem__(0, 50.0),
        lambda: setattr(model, "y", Y[:3]),
        lambda: setattr(density, "__defaults__", (3,)),
        lambda: setattr(density, "__kwdefaults__", {"kind": "flat"}),
        lambda: setattr(other, "helper", lambda value: value + 2),
        lambda: setattr(other, "helper", np.tanh),
        lambda: monkeypatch.setattr(Model, "__call__", lambda self, x: x[1]),
    ):
        change()
        agrees(density, POINTS)


def test_a_run_keeps_the_data_that_it_began_with():
    y = Y.copy()
    call = vector_call(normal, 2, y)
    expected = call(np.array(POINTS[0]))
    compiled = compile_density(call, VALUE)
    y[:] = 0
    assert evaluate(compiled, POINTS[0])[1].item() == pytest.approx(expected)


def test_an_index_in_new_data_is_checked():
    def density(x, group):
        return x[group].sum() if x[0] > 0 else x[1]

    assert compare(vector_call(density, 2, np.arange(30) % 2), POINTS) == []
    assert compare(vector_call(density, 2, np.arange(30) % 3), POINTS) == []
