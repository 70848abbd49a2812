"""Calls compiled code directly, so that nothing can fall back on Python unseen."""

import contextlib
import warnings

import numpy as np

from mhkernels.calling.abi import CALLBACK
from mhkernels.calling.call import Call, Slot
from mhkernels.calling.output import InfiniteDensity, Output
from mhkernels.compiler import compile_density
from mhkernels.compiler.frontend.state import Unsupported
from mhkernels.exceptions import CompileError

VALUE = Output()


def vector_call(function, dimension, *args, **kwargs):
    return Call(function, (Slot("x", 0, (dimension,)), *args), kwargs)


def evaluate(compiled, points, width=1, context=0):
    """How many points the code finished, and its rows."""
    points = np.array(points, dtype=float, ndmin=2)
    rows = np.full((len(points), width), 12345.0)
    function = CALLBACK(compiled.address)
    done = function(compiled.context(context), points.ctypes.data, len(points), rows.ctypes.data)
    return done, rows


@contextlib.contextmanager
def only_refusals():
    """Lets a CompileError out only if it is a refusal, and raises the fault behind any other."""
    try:
        yield
    except CompileError as error:
        cause = error.__cause__ or error.__context__
        if cause is not None and not isinstance(cause, Unsupported):
            raise cause from None
        raise


def python_row(call, output, point):
    """Python's row, or None if it raises."""
    row = np.zeros(output.width)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            output.write(call(np.array(point, dtype=float)), row)
        except InfiniteDensity:
            pass  # The engine's to judge: compiled code passes +inf on.
        except Exception:
            return None
    return row


def compare(call, points, output=VALUE, rtol=1e-11, atol=1e-11):
    """Check each point against Python. Returns those that the code handed back for no error."""
    with only_refusals():
        compiled = compile_density(call, output)
    declined = []
    for point in points:
        expected = python_row(call, output, point)
        done, (row,) = evaluate(compiled, point, output.width)
        if expected is None:
            assert not done, f"Python raises at {point}, but the code gave {row}"
        elif not done:
            declined.append(point)
        else:
            used = output.width if np.isfinite(expected[0]) else 1
            np.testing.assert_allclose(row[:used], expected[:used], rtol, atol, err_msg=f"{point}")
    return declined


def agrees(function, points, *args, **kwargs):
    """The function of a vector compiles, and gives Python's answer wherever there is one."""
    points = np.array(points, dtype=float, ndmin=2)
    call = vector_call(function, points.shape[1], *args, **kwargs)
    assert any(python_row(call, VALUE, point) is not None for point in points)
    assert compare(call, points) == []


def agrees_as_arrays(function, points, *args):
    """The same for a function that returns an array or a tuple of them: shapes and values."""

    def quantities(x, *data):
        result = function(x, *data)
        parts = result if isinstance(result, tuple) else (result,)
        return {f"part{i}": part for i, part in enumerate(parts)}

    points = np.array(points, dtype=float, ndmin=2)
    call = vector_call(quantities, points.shape[1], *args)
    with np.errstate(all="ignore"):
        output = Output.of(call(points[0]), "dict", terms=False)
    assert compare(call, points, output) == []
