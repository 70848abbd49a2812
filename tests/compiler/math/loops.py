"""Compiled loops over a scalar function, and the measures that the tests apply to them."""

import itertools
import re
from functools import cache

import mpmath
import numpy as np

from mhkernels.calling.abi import CALLBACK
from mhkernels.compiler.backend import machine
from mhkernels.compiler.backend.emitter import procedure_module
from mhkernels.compiler.ir.builder import ZERO, ProcedureBuilder, integer
from mhkernels.compiler.ir.nodes import Buffer, Procedure

WIDTH = 512


def loop_text(function):
    """A procedure whose point holds WIDTH values of each argument in turn."""
    builder = ProcedureBuilder(Procedure())
    point, row = Buffer("f", "point", function.arity * WIDTH), Buffer("f", "row", WIDTH)
    with builder.loop(ZERO, integer(WIDTH), "rolled") as index:
        places = [builder.compute("add", index, integer(k * WIDTH)) for k in range(function.arity)]
        arguments = [builder.load(point, place) for place in places]
        builder.store(row, index, builder.call(function.function, *arguments))
    builder.finish()
    return procedure_module(builder.procedure, cheap_masks=False)


@cache
def loaded(function):
    return machine.Machine(machine.object_code(loop_text(function)))


def compiled(function, *arguments):
    """The function's compiled value at each of the broadcast arguments."""
    stacked = np.array(np.broadcast_arrays(*map(np.atleast_1d, arguments)), dtype=float)
    count = stacked.shape[1]
    padded = np.pad(stacked, [(0, 0), (0, -count % WIDTH)], mode="edge")
    points = padded.reshape(len(arguments), -1, WIDTH).transpose(1, 0, 2).copy()
    rows = np.empty((len(points), WIDTH))
    run = CALLBACK(loaded(function).address)
    assert run(None, points.ctypes.data, len(points), rows.ctypes.data) == len(points)
    return rows.ravel()[:count]


def is_vectorised(function):
    with machine.optimised(loop_text(function)) as (module, _):
        return re.search(r"fmul [a-z ]*<\d+ x double>", str(module)) is not None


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
