"""A sum that is done inside the loop before it has the value that it would have afterwards."""

import numpy as np
import pytest

from mhkernels.compiler.ir import overlap
from tests.compiler.harness import agrees

STEP = "v[t] = x[0] + 0.1 * y[t] ** 2 + x[1] * v[t - 1]"
# A loop, a sum, and whether they are overlapped.
CASES = [
    (f"for t in range(1, n): {STEP}", "np.sum(np.log(v) + y**2 / v)", True),
    (f"for t in range(1, n): {STEP}", "np.sum(np.log(v[1:] + x[0] * 2) * v[:-1])", True),
    (f"for t in range(1, n - 50): {STEP}", "np.mean(np.sqrt(v))", True),
    (f"for t in range(1, n): {STEP}", "np.sum(np.log(v[:40]))", True),
    (f"for t in range(n - 1, 0, -1): {STEP}", "np.sum(np.log(v))", True),
    (f"for t in range(1, n): {STEP}; v[t // 3] += 0.5", "np.sum(np.log(v))", True),
    (f"for t in range(1, n): {STEP}; w[n - t] = v[t]", "np.sum(np.log(v) * w)", True),
    ("for t in range(3 * n): v[t % n] += x[0] * v[t % n - 1] / 9", "np.sum(np.log(v))", True),
    (f"for t in range(1, n): {STEP}", "np.sum(np.log(v) / v[-1])", False),
    (f"for t in range(1, n): {STEP}", "np.sum(np.log(v) * v[::-1])", False),
    (f"for t in range(1, n): {STEP}", "np.sum(np.log(v[20:]) * v[:-20])", False),
    (f"for t in range(1, n): {STEP}; s = v[t]", "np.sum(np.log(v + s))", False),
    (f"for t in range(1, n): {STEP}\n    v[3] = 7.0", "np.sum(np.log(v))", False),
]


@pytest.mark.parametrize(("loop", "total", "overlapped"), CASES)
def test_matches_python(loop, total, overlapped, monkeypatch):
    scope = {"np": np}
    start = "n, s = len(y), 0.0; v = np.ones(n); w = np.ones(n)"
    exec(f"def function(x, y):\n    {start}\n    {loop}\n    return {total}", scope)
    rewrites, rewrite = [], overlap._rewrite
    monkeypatch.setattr(overlap, "_rewrite", lambda *args: rewrites.append(rewrite(*args)))
    for n in (1000, 96, 97, 128, 129, 161, 60):
        agrees(scope["function"], [[0.5, 0.3], [0.1, 0.9]], np.cos(np.arange(n)))
    assert bool(rewrites) == overlapped
