"""Gradients by extrapolated differences of the Python function, which never meets the compiler."""

import numpy as np

from mhkernels.compiler import compile_gradient
from tests.compiler.harness import VALUE, evaluate, only_refusals, python_row

STEPS = (2e-4, 1e-4, 5e-5)


def differences(call, point):
    """The gradient, with NaN where the function is not smooth enough to tell."""

    def value(at):
        row = python_row(call, VALUE, at)
        return np.nan if row is None else row[0]

    with np.errstate(all="ignore"):
        moves = np.multiply.outer(STEPS, np.eye(len(point)))
        above, below = (np.apply_along_axis(value, 2, point + sign * moves) for sign in (1, -1))
        slopes = (above - below) / (2 * np.array(STEPS)[:, None])
        coarse, fine = (4 * slopes[1:] - slopes[:-1]) / 3
        # At a kink the central slopes agree, but the second differences do not shrink fourfold.
        bends = above + below - 2 * value(point)
        tolerance = 1e-7 * (1 + abs(fine) + abs(value(point)))
        smooth = (abs(coarse - fine) < tolerance) & (
            abs(bends[1] - 4 * bends[2]) < 1e-4 * tolerance
        )
    return np.where(smooth, fine, np.nan)


def compare(call, points):
    """Fails on a wrong derivative. Returns how many were compared, and how many were not 0."""
    with only_refusals():
        compiled = compile_gradient(call, VALUE)
    compared = nonzero = 0
    for point in np.array(points, dtype=float, ndmin=2):
        value = python_row(call, VALUE, point)
        done, (row,) = evaluate(compiled, point, len(point) + 1)
        if value is None or not np.isfinite(value[0]):
            assert not done, f"Python has no finite value at {point}, but the code gave {row}"
        elif done:
            expected = differences(call, point)
            known = ~np.isnan(expected)
            np.testing.assert_allclose(row[0], value[0], 1e-7, 1e-7)
            slack = 1e-6 * (1 + abs(value[0]))
            np.testing.assert_allclose(
                row[1:][known], expected[known], 1e-6, slack, err_msg=f"{point}"
            )
            compared, nonzero = compared + known.sum(), nonzero + np.sum(abs(expected) > slack)
    return compared, nonzero


def agrees(call, points):
    """Every derivative at every point is right, and they are not all 0."""
    compared, nonzero = compare(call, points)
    assert compared == np.size(points) and nonzero
