"""Costly terms leave a recursion, and the total is still Python's."""

import math

import numpy as np
import pytest

from mhkernels.compiler.ir import fission
from tests.compiler.harness import agrees

# What each pass does after updating `v`, and whether its terms are deferred.
CASES = [
    ("total -= np.log(v) + value**3 / v", True),
    ("total += math.log(v - 0.9 * x[0])", True),
    ("total += math.log(v - 1.2)", True),  # which raises at the first point
    ("total += np.log(v); other -= np.exp(-v) * value", True),
    ("total += np.log(v) * t", True),
    ("total += np.log(v); other += total", False),
    ("total = 0.5 * total + np.log(v)", False),
    ("v = np.log1p(v); total += np.exp(v)", False),
    ("total += v", False),
]


@pytest.mark.parametrize(("rest", "deferred"), CASES)
def test_matches_python(rest, deferred, monkeypatch):
    scope = {"np": np, "math": math}
    exec(
        "def function(x, y):\n"
        "    v, total, other = 1.0, 0.0, 0.0\n"
        "    for t, value in enumerate(y):\n"
        f"        v = x[0] + 0.2 * value**2 + x[1] * v; {rest}\n"
        "    return total + 2 * other",
        scope,
    )
    rewrites, rewrite = [], fission._rewrite
    monkeypatch.setattr(fission, "_rewrite", lambda *args: rewrites.append(rewrite(*args)))
    for n in (300, 255, 256, 257, 512, 30):
        agrees(scope["function"], [[0.5, 0.3], [2.0, 0.1]], np.cos(np.arange(n)))
    assert bool(rewrites) == deferred
