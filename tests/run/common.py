"""Densities that workers and child processes can import, and comparisons of fits."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
START = np.array([0.5, -0.5])


def skewed(x, shift=0.0):
    """Plain arithmetic, so it rounds alike for one point and for a batch."""
    a, b = x[..., 0] - shift, x[..., 1]
    return -0.5 * a * a - (b - 0.3 * a * a) * (b - 0.3 * a * a)


class Counted:
    """`skewed`, which calls `action` in the place of its `at`-th evaluation."""

    def __init__(self, at=None, action=None):
        self.calls, self.at, self.action = 0, at, action

    def __call__(self, x):
        self.calls += 1
        if self.calls == self.at:
            self.action()
        return skewed(x)


def interrupt():
    raise KeyboardInterrupt


def assert_same_draws(fit, expected):
    np.testing.assert_array_equal(fit.draws, expected.draws, strict=True)
    np.testing.assert_array_equal(fit.log_density, expected.log_density)
    np.testing.assert_array_equal(fit.accepted, expected.accepted)
    assert list(fit.derived) == list(expected.derived)
    for name, values in expected.derived.items():
        np.testing.assert_array_equal(fit[name], values)


def python(*arguments, **options):
    """A child process that can import this package and these tests."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, **options)
