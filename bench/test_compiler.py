"""What the compiler gives and costs: time for an evaluation, and time to get there."""

import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pytest

from bench.timing import seconds
from bench.workloads import WORKLOADS
from mhkernels.calling.abi import CALLBACK
from mhkernels.calling.call import Call, Slot, bind_by_name
from mhkernels.calling.output import Output
from mhkernels.compiler import compile_density
from mhkernels.kernels.elementary import log, module_of
from mhkernels.support.jit import defined_by

pytestmark = pytest.mark.usefixtures("one_core")

POINTS = 2000
BLOCK = 512
by_hand = partial(numba.njit, fastmath={"contract", "reassoc"}, error_model="numpy")


@defined_by(partial(module_of, "logaddexp"))
def logaddexp(a, b):
    return np.logaddexp(a, b)


def bound(workload):
    """The workload as a call, and points around its start."""
    if isinstance(workload.start, dict):
        slots, offset = [], 0
        for name, value in workload.start.items():
            slots.append(Slot(name, offset, np.shape(value)))
            offset += np.size(value)
        call = bind_by_name(workload.log_density, slots, workload.args, {})
        start = np.concatenate([np.ravel(value) for value in workload.start.values()])
    else:
        start = workload.start
        call = Call(workload.log_density, (Slot("x", 0, start.shape), *workload.args))
    return call, start + np.random.default_rng(0).uniform(0, 0.1, (POINTS, len(start)))


def compiled(call, points):
    """A function that evaluates all the points, and returns their log densities."""
    code, values = compile_density(call, Output()), np.empty(len(points))
    function = CALLBACK(code.address)

    def run():
        done = function(code.context(0), points.ctypes.data, len(points), values.ctypes.data)
        assert done == len(points)
        return values

    return run


def nanoseconds(run, benchmark=None):
    return 1e9 * min(seconds(run, benchmark), *(seconds(run) for _ in range(3))) / POINTS


@pytest.mark.parametrize("name", WORKLOADS)
def test_against_python(name, benchmark, figure):
    call, points = bound(WORKLOADS[name]())
    ours = nanoseconds(compiled(call, points), benchmark)
    python = 1e9 * seconds(lambda: [call(point) for point in points[:100]]) / 100
    figure(f"{name}: ns per evaluation", ours)
    figure(f"{name}: Python's time over ours", python / ours)


def garch_with_its_log_inside(mu, omega, a, b, y):
    variance, total = 1.0, 0.0
    for value in y:
        shock = value - mu
        total -= 0.5 * (np.log(variance) + shock**2 / variance)
        variance = omega + a * shock**2 + b * variance
    return total


def test_log_inside_a_recursion(benchmark, figure):
    usual = WORKLOADS["garch"]()
    run = compiled(*bound(usual._replace(log_density=garch_with_its_log_inside)))
    np.testing.assert_allclose(run(), compiled(*bound(usual))(), rtol=1e-12)
    figure("garch as one loop: ns per evaluation", nanoseconds(run, benchmark))


@by_hand(inline="always")
def predict(beta, columns, start, eta):
    """A block of X @ beta, four columns at a time, so that each pass is a plain vector loop."""
    eta[:] = 0.0
    whole = len(beta) // 4 * 4
    for j in range(0, whole, 4):
        a, b = columns[j, start:], columns[j + 1, start:]
        c, d = columns[j + 2, start:], columns[j + 3, start:]
        for i in range(len(eta)):
            eta[i] += beta[j] * a[i] + beta[j + 1] * b[i] + beta[j + 2] * c[i] + beta[j + 3] * d[i]
    for j in range(whole, len(beta)):
        a = columns[j, start:]
        for i in range(len(eta)):
            eta[i] += beta[j] * a[i]


@by_hand
def regression_by_hand(points, columns, y):
    values, eta = np.empty(len(points)), np.empty(len(y))
    for row in range(len(points)):
        beta, sigma2 = points[row, :-1], points[row, -1]
        predict(beta, columns, 0, eta)
        squares = prior = 0.0
        for i in range(len(y)):
            squares += (y[i] - eta[i]) ** 2
        for coefficient in beta:
            prior += coefficient**2
        scale = (1.001 + 0.5 * len(y)) * log(sigma2)
        values[row] = -0.5 * prior / 1000 - scale - (0.001 + 0.5 * squares) / sigma2
    return values


@by_hand
def logistic_by_hand(points, columns, y):
    values, block = np.empty(len(points)), np.empty(BLOCK)
    for row in range(len(points)):
        beta, total = points[row], 0.0
        for start in range(0, len(y), BLOCK):
            outcomes = y[start : start + BLOCK]
            eta = block[: len(outcomes)]
            predict(beta, columns, start, eta)
            for i in range(len(eta)):
                total += outcomes[i] * eta[i] - logaddexp(0.0, eta[i])
        for coefficient in beta:
            total -= 0.5 * coefficient**2 / 100
        values[row] = total
    return values


@pytest.mark.parametrize(
    ("name", "loop", "target"),
    [
        ("swiss", regression_by_hand, 2),
        ("wells", logistic_by_hand, 1.15),
        ("logit25", logistic_by_hand, 1.15),
    ],
)
def test_against_a_loop_by_hand(name, loop, target, benchmark, figure):
    workload = WORKLOADS[name]()
    (call, points), (X, y) = bound(workload), workload.args
    ours, theirs = compiled(call, points), partial(loop, points, np.ascontiguousarray(X.T), y)
    np.testing.assert_allclose(ours(), theirs(), rtol=1e-12)
    ratio = nanoseconds(ours, benchmark) / nanoseconds(theirs)
    figure(f"{name}: our time over a fused loop's", ratio, at_most=target)


def test_against_plain_njit(benchmark, figure):
    workload = WORKLOADS["wells"]()
    call, points = bound(workload)
    density = numba.njit(workload.log_density)
    each = numba.njit(lambda points, X, y: np.array([density(p.copy(), X, y) for p in points]))
    plain = 1e9 * seconds(partial(each, points, *workload.args)) / POINTS
    ratio = plain / nanoseconds(compiled(call, points), benchmark)
    figure("wells: plain njit's time over ours", ratio, at_least=6)


def test_finding_compiled_code_again(benchmark, figure):
    call, _ = bound(WORKLOADS["swiss"]())
    took = seconds(lambda: [compile_density(call, Output()) for _ in range(100)], benchmark)
    figure("swiss: ms to find its code again", 10 * took, at_most=1)


SWISS = """
import numpy as np
import mhkernels as mh
from bench.workloads import regression_density, swiss

def edited(beta, sigma2, X, y):
    return regression_density(beta, sigma2, X, y) + {edit}

workload = swiss()
fit = mh.sample(edited, workload.start, args=workload.args, bounds=workload.bounds, seed=1)
assert fit.compiled
print(fit.summary())
"""


@pytest.fixture
def fresh_process(tmp_path):
    """Times a script, with caches that start empty."""
    settings = {"MHKERNELS_CACHE": str(tmp_path / "cache"), "PYTHONPYCACHEPREFIX": str(tmp_path)}
    environment = os.environ | settings
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def run(script):
        began = time.perf_counter()
        command, folder = [sys.executable, "-c", script], Path(__file__).parents[1]
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        return time.perf_counter() - began

    run("import mhkernels, bench.workloads, pandas, scipy.linalg")  # As pip does on installing.
    return run


def test_from_a_fresh_process(fresh_process, figure):
    first = fresh_process(SWISS.format(edit=0))
    warm = statistics.median(fresh_process(SWISS.format(edit=0)) for _ in range(3))
    edited = statistics.median(fresh_process(SWISS.format(edit=edit)) for edit in (1, 2, 3))
    figure("swiss summary from a fresh process, caches warm, s", warm)
    figure("the same after editing the density, s more", edited - warm, at_most=2)
    figure("the same on the very first run, s", first, at_most=12)


def test_memory_levels_off(tmp_path, figure):
    script = """
import resource
import mhkernels as mh

for k in range(300):
    mh.grid(eval(f"lambda x: -{k}.5 * x * x"), [0.0, 1.0], compile=True)
    if k in (99, 299):
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    environment = os.environ | {"MHKERNELS_CACHE": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
    early, late = map(int, printed.split())
    figure("MB kept for each density, from the 100th to the 300th", (late - early) / 1024 / 200)


def test_import(fresh_process, figure):
    ours, numbas = (
        min(fresh_process(f"import numba; {statement}") for _ in range(5))
        for statement in ("import mhkernels", "pass")
    )
    figure("import mhkernels, s over import numba", ours - numbas, at_most=0.1)
