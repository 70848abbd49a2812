"""What does not compile says why, in one line that names the place."""

import random
import re
import time

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from mhkernels.compiler import compile_density
from mhkernels.exceptions import CompileError

from .harness import VALUE, only_refusals, vector_call

Y = np.arange(20.0)
PRELUDE = """
class State:
    count = 0

state, log, table, work, calls = State(), [], {"n": 0, "y": Y}, np.zeros(20), 0
frame, rng, stream = pd.DataFrame({"y": Y}), np.random.default_rng(0), iter(range(99))
masked = np.ma.masked_greater(Y, 5)

def density(x):
    global calls
    %s
    return x[0]
"""


@pytest.mark.parametrize(
    ("statement", "construct"),
    [
        ("print(x)", "print"),
        ("print('called')", "print"),
        ("calls += 1", "global variable"),
        ("state.count += 1", ".count"),
        ("log.append(x[0])", "outlives the call"),
        ("log.append(1)", "outlives the call"),
        ("table['n'] += 1", "outlives the call"),
        ("table.get('y')[0] = 1", "outlives the call"),
        ("work[0] = x[0]", "outlives the call"),
        ("view = work[2:].T; view += 1", "outlives the call"),
        ("np.asarray(work).reshape(4, 5)[int(x[0])][0] = 1", "outlives the call"),
        ("np.exp(Y, out=work)", "outlives the call"),
        ("np.add(Y, Y, work)", "outlives the call"),
        ("np.add.at(work, [0], 1)", "outlives the call"),
        ("work.reshape(4, 5).T.flat[0] = 1", "outlives the call"),
        ("work.sort()", "outlives the call"),
        ("np.copyto(work, Y)", "copyto"),
        ("(work if x[0] > 0 else Y * x[0])[0] = 1", "outlives the call"),
        ("frame['z'] = 1", "outlives the call"),
        ("frame.fillna(0, inplace=True)", "fillna"),
        ("frame.sample(3)", "sample"),
        ("np.random.normal()", "normal"),
        ("rng.normal()", "normal"),
        ("random.random()", "random"),
        ("stats.norm.rvs()", "rvs"),
        ("time.sleep(0)", "time.sleep"),
        ("sum(stream)", "range_iterator"),
        ("integrate.quad(np.sin, 0, x[0])", "scipy.integrate.quad"),
        ("np.fft.fft(x)", "fft"),
        ("x * 1j", "complex"),
        ("(masked * x[0]).sum()", "MaskedArray"),
        ("np.pad(np.outer(x, x), 1)", "numpy.pad"),
        ("with open('absent'): pass", "open"),
        ("np.errstate(all='raise')", "errstate"),
        ("for value in (v for v in x): pass", "generator"),
        ("pairs = zip(x, x); list(pairs); list(pairs)", "more than once"),
        ("values = [1]; (values if x[0] > 0 else [2]).append(1)", "chosen by a branch"),
        ("(x if x[0] > 0 else 'text')[0]", "depends on the path"),
        ("np.concatenate([Y[: int(y)] * x[0] for y in np.tile(Y, 20)])", "lengths may differ"),
        ("np.linalg.eigvals(np.diag(x))[0]", "eigvals"),
        ("x[2]", "fails at every point"),
    ],
)
def test_names_the_line_and_the_construct(statement, construct):
    scope = {"np": np, "pd": pd, "Y": Y.copy(), "integrate": integrate, "stats": stats}
    scope |= {"random": random, "time": time}
    exec(compile(PRELUDE % statement, "/some/where/model.py", "exec"), scope)
    with pytest.raises(CompileError, match=re.escape(construct)) as caught, only_refusals():
        compile_density(vector_call(scope["density"], 2), VALUE)
    assert re.fullmatch(r"model\.py, line 11: .{5,100}", str(caught.value))
    assert not scope["work"].any()
    assert scope["log"] == []


def test_names_the_line_in_a_helper():
    def helper(value):
        return str(value)

    with pytest.raises(CompileError, match=f"line {helper.__code__.co_firstlineno + 1}: .*str"):
        compile_density(vector_call(lambda x: len(helper(x[0])), 1), VALUE)


def test_a_write_that_would_miss_an_alias():
    def density(x):
        first = Y * x[0]
        second = first if x[0] > 0 else Y + x[0]
        second[0] = 9
        return first.sum()

    with pytest.raises(CompileError, match="another name"):
        compile_density(vector_call(density, 1), VALUE)


def test_unbounded_recursion():
    def depth(value):
        return 0 if value < 1 else 1 + depth(value / 2)

    with pytest.raises(CompileError, match="recursion"):
        compile_density(vector_call(lambda x: depth(x[0]), 1), VALUE)
