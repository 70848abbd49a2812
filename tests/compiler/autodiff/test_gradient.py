"""Compiled gradients against differences of the Python function."""

import collections
import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from scipy import special, stats

from mhkernels.calling.output import Output
from mhkernels.compiler import compile_gradient
from mhkernels.compiler.autodiff import gradient
from mhkernels.exceptions import CompileError
from tests.compiler import test_generated as generated
from tests.compiler import test_sweep as sweep
from tests.compiler.harness import VALUE, evaluate, vector_call

from .oracle import agrees, compare, differences


def run_generated(count):
    counts = collections.Counter()

    @settings(
        max_examples=count, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
    )
    @given(st.data())
    def check(data):
        source = generated.program(generated.SMOOTH, lambda all: data.draw(st.sampled_from(all)))
        note(source)
        scope = {"math": math, "np": np, "special": special, "stats": stats, **generated.DATA}
        exec(source, scope)
        points = generated.POINTS[:4]
        counts["possible"] += points.size
        try:
            compared, nonzero = compare(vector_call(scope["function"], 3), points)
        except CompileError:
            return
        counts.update(compared=compared, nonzero=nonzero)

    check()
    assert counts["nonzero"] > counts["possible"] / 3, counts


@pytest.mark.parametrize("count", [50, pytest.param(1500, marks=pytest.mark.slow)])
def test_generated_programs(count):
    run_generated(count)


def compare_call(expression):
    weighted = "values = np.ravel(np.array(result, dtype=float))"
    ending = [weighted, "return np.sum(values * np.cos(np.arange(len(values))))"]
    point = np.array(sweep.ORDINARY[1]) + np.linspace(0.011, 0.037, 12)
    try:
        return compare(sweep.build(expression, "float64", ending), [point, point / 4])
    except CompileError:
        return 0, 0


@pytest.mark.parametrize(
    "part", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(1, 9))]
)
def test_supported_calls(part):
    smooth = [call for call in sweep.CALLS if "float32" not in call][part::9]
    assert sum(compare_call(call)[1] > 0 for call in smooth) > len(smooth) / 3


Y = np.cos(np.arange(70.0))
GROUP = np.arange(70) % 3
GAPS = np.where(np.arange(70) % 7 == 0, np.nan, Y)
BODIES = [
    # Memory that is overwritten, and reused from pass to pass.
    "v = Y * x[0]\nfor _ in range(30): v = np.sin(v) * x[1] + v[::-1] * x[2]\nreturn v @ Y",
    "v = Y * x[0]\nfor t in range(1, 70): v[t] *= np.tanh(v[t - 1] + x[1])\nreturn v.sum() * x[2]",
    "v = Y + x[0]; s = np.sum(v**3); v[:] = v * x[1]; v *= v; return s * x[2] + v.sum()",
    "v = np.zeros(3); v[GROUP] = Y * x[0] + x[1]; return np.sum(v * v) * x[2]",
    "v = np.zeros(3); np.add.at(v, GROUP, Y * x[0] + x[1]); return np.sum(v * v) * x[2]",
    # Loops whose length, and branches whose side, the point decides.
    "s = x[0]\nwhile s < 40: s = s * (1 + x[1] ** 2) + x[2] ** 2\nreturn s",
    "s = 0.0\nfor y in Y:\n  if y > x[0] / 3: s += y * x[1]\n  elif s > 9: break\n  else: "
    "s *= x[2]\nreturn s",
    "items = []\nfor y in Y:\n  if y < x[0]: items.append(y * x[1])\nreturn "
    "np.prod(np.array(items) / 9 + 1)",
    # Gathers, masks and reductions.
    "return np.sum((Y - x[GROUP] * x[2 - GROUP]) ** 2) + np.max(Y * x[0]) + np.cumsum(Y * "
    "x[1])[40]",
    "v = Y * x[0] + x[1]; return np.log(v[v > 0]).sum() + special.logsumexp(v * x[2])",
    # Values that are not used must not spoil the rest, however bad their derivatives.
    "v = Y * x[0]; return np.sum(np.where(v > 0, np.sqrt(v) * x[1] + np.log(v), x[2]))",
    "return np.sum(np.where(np.isnan(GAPS), x[2], (GAPS * x[0] - x[1]) ** 2)) + "
    "np.nansum(GAPS * x[0])",
    "d = np.sqrt((Y[:, None] - Y) ** 2 / x[0] ** 2); return np.sum(np.exp(-d) * x[1]) * x[2]",
    "return np.sum(np.maximum(Y, 0) ** x[0] * x[1] + special.xlogy(Y > 0, np.maximum(Y, "
    "0) * x[2]))",
]
MATRIX = """K = x[0] * np.exp(-np.subtract.outer(t, t) ** 2 / x[1]) + x[2] * np.eye(len(t))
y = Y[: len(t)]
"""
ALGEBRA = [
    "return np.sum(linalg.solve_triangular(K + np.tri(len(t)), K * y, lower=True) ** 2)",
    "return np.sum(np.sin(K[:, ::-1] @ np.hstack([K, K[:, :3] * x[0]]) / 9))",
    "A = K / 9 + 3 * np.eye(len(t))[::-1]\nfor _ in range(9): y = y + linalg.solve(A, y); "
    "A = A + np.outer(y, y) / 300\nreturn y.sum() + np.linalg.slogdet(A)[1]",
    "return np.sum(np.linalg.cholesky(K) @ y)",
    "return y @ np.linalg.solve(K + np.tri(len(t)) * x[0], y * x[1])",
    "return np.linalg.slogdet(K + np.tri(len(t)) * x[0])[1]",
    "return np.sum(np.linalg.inv(K) * (K @ np.tril(K)))",
    "return stats.multivariate_normal.logpdf(y, y * x[0], K)",
    "return np.sum(linalg.cho_solve(linalg.cho_factor(K), K**2) * y)",
    "s = 0.0\nfor k in range(12): s += np.sum(np.linalg.cholesky(K + k * np.eye(len(t))) "
    "@ y)\nreturn s",
]
POINTS = [[0.61, 0.83, 0.47], [1.27, 0.39, 0.71]]


def call_of(body, **names):
    scope = {"np": np, "special": special, "stats": stats, "linalg": sweep.linalg, **names}
    scope |= {"Y": Y, "GROUP": GROUP, "GAPS": GAPS}
    exec("def function(x):\n " + body.replace("\n", "\n "), scope)
    return vector_call(scope["function"], 3)


@pytest.mark.parametrize("body", BODIES)
def test_constructs(body):
    agrees(call_of(body), POINTS)


@pytest.mark.parametrize("size", [6, 67])
@pytest.mark.parametrize("body", ALGEBRA)
def test_linear_algebra(body, size):
    agrees(call_of(MATRIX + body, t=np.linspace(0, 9, size)), POINTS)


def test_it_is_noticed_when_overwritten_values_are_not_restored(monkeypatch):
    monkeypatch.setattr(gradient, "_clobbering", lambda *_: {})
    with pytest.raises(AssertionError, match="Not equal"):
        agrees(call_of(BODIES[2] + " + 1"), POINTS)


def test_terms_and_derived_quantities_leave_only_their_sum():
    def function(x):
        return ((Y - x[0]) ** 2 * x[1], np.sin(x[2])), {"twice": 2 * x}

    compiled = compile_gradient(vector_call(function, 3), Output("pair", {"twice": (3,)}, 71))
    done, (row,) = evaluate(compiled, POINTS[0], 4)
    summed = call_of("return np.sum((Y - x[0]) ** 2 * x[1]) + np.sin(x[2])")
    assert done and row[0] == pytest.approx(summed(np.array(POINTS[0])))
    np.testing.assert_allclose(row[1:], differences(summed, np.array(POINTS[0])), 1e-7)


def test_an_operation_with_no_derivative_is_named():
    with pytest.raises(CompileError, match="nextafter has no derivative"):
        compile_gradient(call_of("return np.nextafter(x[0], 3.0)"), VALUE)
    agrees(call_of("return x[0] * x[1] * x[2] * (np.nextafter(x[0], 3.0) > 0)"), POINTS)
