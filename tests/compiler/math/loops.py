"""Compiled loops over a scalar function, and the measures that the tests apply to them."""

import itertools
import re
from functools import cache

import mpmath
import numba
import numpy as np


@cache
def loop(function, arity, **options):
    scope = {"function": function}
    call = ", ".join(f"arguments[{row}, i]" for row in range(arity))
    exec(f"def fill(arguments, out):\n for i in range(len(out)): out[i] = function({call})", scope)
    compile_loop = numba.njit("void(float64[:, ::1], float64[::1])", _nrt=False, **options)
    return compile_loop(scope["fill"])


def compiled(function, *arguments, **options):
    """The function's compiled value at each of the broadcast arguments."""
    stacked = np.array(np.broadcast_arrays(*map(np.atleast_1d, arguments)), dtype=float)
    out = np.empty(stacked.shape[1])
    loop(function, len(arguments), **options)(stacked, out)
    return out


def is_vectorised(function, arity):
    dispatcher = loop(function, arity)
    code = dispatcher.inspect_llvm(dispatcher.signatures[0])
    return re.search(r"fmul [a-z ]*<\d+ x double>", code) is not None


def combinations(*values):
    return np.array(list(itertools.product(*values)), dtype=float).T


def ulp_errors(values, exact, *arguments):
    """How far each value is from `exact`, an mpmath function, in units of the last place."""
    errors = []
    with mpmath.workprec(120):
        for value, *point in zip(values, *arguments, strict=True):
            truth = exact(*map(mpmath.mpf, point))
            errors.append(float(abs(mpmath.mpf(value) - truth) / np.spacing(abs(float(truth)))))
    return np.array(errors)
