"""Slots in, and rows out, in every form."""

import os
import sys
import threading

import numpy as np
import pytest

from mhkernels.calling.abi import CALLBACK
from mhkernels.calling.call import Call, Slot, bind_by_name
from mhkernels.calling.output import Output
from mhkernels.compiler import compile_density

from .harness import VALUE, compare, evaluate, vector_call

Y = np.linspace(-1, 1, 50)
POINTS = [[0.5, 2.0], [-0.5, 1.0], [1.5, 0.3]]


def terms_tuple(x):
    if x[0] < 0:
        return -np.inf
    return -((Y - x[0]) ** 2), np.outer(Y, x), -x[1], 2


def pair(x):
    if x[0] < 0:
        return -np.inf, {}
    return -x @ x, {"fit": Y * x[0], "table": np.outer(x, Y), "large": x[1] > 1, 3: [x[0], 1]}


def blobs(x):
    if x[0] < 0:
        return -np.inf, None, None
    return -x @ x, x[0], x * 2


@pytest.mark.parametrize(
    ("function", "form", "terms"),
    [
        (lambda x: np.array([x[0]]), "value", False),
        (lambda x: x[0] > 0, "value", False),
        (lambda x: -((Y - x[0]) ** 2), "value", True),
        (lambda x: [x[0] * y for y in Y], "value", True),
        (lambda x: [Y * x[0], x[1]], "value", True),
        (lambda x: x[0], "value", True),
        (terms_tuple, "value", True),
        (lambda x: terms_tuple(x), "value", True),
        (pair, "pair", False),
        (lambda x: (Y * x[0], {"total": x.sum()}) if x[0] > 0 else np.nan, "pair", True),
        (blobs, "blobs", False),
        (lambda x: {"ratio": x[0] / x[1], "fit": Y * x[0]}, "dict", False),
    ],
)
def test_forms(function, form, terms):
    call = vector_call(function, 2)
    output = Output.of(call(np.array(POINTS[0])), form, terms)
    assert compare(call, POINTS, output) == []


@pytest.mark.parametrize(
    ("function", "form", "terms"),
    [
        (lambda x: Y[: int(20 * x[1])], "value", True),
        (lambda x: x[0] if x[0] > 0 else None, "value", False),
        (lambda x: x[0] if x[0] > 0 else x, "value", False),
        (lambda x: (x[0], {"part": Y[: int(20 * x[1])]}), "pair", False),
    ],
)
def test_a_result_of_another_shape_is_handed_back(function, form, terms):
    call = vector_call(function, 2)
    output = Output.of(call(np.array(POINTS[0])), form, terms)
    assert evaluate(compile_density(call, output), POINTS, output.width)[0] == 1


def test_named_slots_of_each_kind():
    def density(weights, y, count, labels, *, scale, power=2):
        weights[0, 0] = 0
        return (weights @ y[:3]).sum() + y[labels].sum() * scale**power + y[:count].sum()

    slots = [
        Slot("weights", 0, (2, 3)),
        Slot("count", 6, (), integer=True),
        Slot("labels", 7, (5,), integer=True),
        Slot("scale", 12, ()),
    ]
    call = bind_by_name(density, slots, (Y,), {"power": 3})
    points = np.array([[*np.arange(6) / 3, 7, 0, 4, -1, 49, 2, 1.5]])
    before = points.copy()
    assert compare(call, points) == []
    compiled, row = compile_density(call, VALUE), np.zeros(1)
    CALLBACK(compiled.address)(compiled.context(0), points.ctypes.data, 1, row.ctypes.data)
    assert np.array_equal(points, before)


def test_threads_have_their_own_scratch_memory():
    def density(scale, y):
        path = np.cumsum(y * scale)
        return path @ path[::-1]

    call = Call(density, (Slot("scale", 0, ()), np.linspace(0, 1, 3000)))
    compiled = compile_density(call, VALUE)
    points = np.random.default_rng(0).random((4, 2000, 1))
    results = {}
    threads = [
        threading.Thread(
            target=lambda k=k: results.update({k: evaluate(compiled, points[k], context=k)[1]})
        )
        for k in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for k in range(4):
        assert np.array_equal(results[k], evaluate(compiled, points[k])[1])


def resident_bytes():
    with open("/proc/self/statm") as status:
        return int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads memory use from /proc")


@needs_proc
def test_memory_is_flat_over_many_failures():
    call = vector_call(
        lambda x, y: np.linalg.cholesky(np.outer(y, y) + np.diag(y * x[0])).sum(), 1, Y[:20]
    )
    compiled = compile_density(call, VALUE)
    point, row = np.ones(1), np.zeros(1)
    arguments = compiled.context(0), point.ctypes.data, 1, row.ctypes.data
    function = CALLBACK(compiled.address)
    function(*arguments)
    before = resident_bytes()
    assert not any(function(*arguments) for _ in range(100_000))
    assert resident_bytes() - before < 2**20


@needs_proc
def test_scratch_memory_is_freed_with_its_owner():
    call = vector_call(lambda x: np.cumsum(np.full(5_000_000, x[0]))[-1], 1)
    evaluate(compile_density(call, VALUE), [1.0])
    before = resident_bytes()
    for _ in range(8):
        assert evaluate(compile_density(call, VALUE), [1.0])[1].item() == 5_000_000
    assert resident_bytes() - before < 40 * 2**20
