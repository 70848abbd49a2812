"""The IR is typed, prints, and belongs to one translation."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mhkernels.compiler.build import ir_text
from mhkernels.compiler.frontend import entry, state
from mhkernels.compiler.ir.builder import TRUE, ZERO, ProcedureBuilder
from mhkernels.compiler.ir.nodes import Buffer, Constant, Local, Procedure
from mhkernels.compiler.ir.printing import as_text

HALF = Constant.of(0.5, "f")


@pytest.mark.parametrize(
    "write",
    [
        lambda builder: builder.compute("add", HALF, ZERO),
        lambda builder: builder.compute("sqrt", ZERO),
        lambda builder: builder.compute("select", HALF, HALF, HALF),
        lambda builder: builder.set(Local("f"), ZERO),
        lambda builder: builder.load(Buffer("f", "stack", 1), HALF),
        lambda builder: builder.store(Buffer("i", "stack", 1), ZERO, TRUE),
        lambda builder: builder.guard(ZERO),
        lambda builder: builder.loop(ZERO, HALF),
    ],
)
def test_an_operand_of_the_wrong_type_is_refused(write):
    with pytest.raises(TypeError, match="take"):
        write(ProcedureBuilder(Procedure()))


def test_constants_are_equal_by_their_bits():
    assert Constant.of(np.nan, "f") == Constant.of(np.nan, "f")
    assert Constant.of(0.0, "f") != Constant.of(-0.0, "f")
    assert Constant.of(-2.5, "f").number == -2.5


def test_printing():
    builder = ProcedureBuilder(Procedure())
    point, row = Buffer("f", "point", 3), Buffer("f", "row", 3)
    with builder.loop(ZERO, builder.input(2, "i"), "innermost") as index:
        builder.store(row, index, builder.compute("mul", builder.load(point, index), HALF))
    builder.block, _ = builder.branch(TRUE)
    builder.finish()
    assert as_text(builder.procedure).splitlines() == [
        "point0: float[3]",
        "row0: float[3]",
        "block0:",
        "  %0: int = input word 2",
        "  %1: int = loop innermost 0, %0",
        "    %2: float = load point0, %1",
        "    %3: float = mul %2, 0.5",
        "    store row0, %1, %3",
        "  branch True, block1, block2",
        "block1:",
        "  finish",
        "block2:",
        "  hand back",
    ]


def squares(x, y):
    return np.sum((y - x[0]) ** 2)


def logs(x, y):
    return np.sum(np.log(y + x[0]))


def test_a_chain_of_array_operations_is_one_loop_with_opaque_calls():
    text = ir_text(logs, [1.0], np.ones(50))
    assert text.count("loop") == 1 and "call log" in text and "scratch" not in text


def test_translations_in_two_threads_do_not_meet(monkeypatch):
    alone = [ir_text(function, [1.0], np.ones(50)) for function in (squares, logs)]
    both_inside, check = threading.Barrier(2, timeout=60), entry.check_copies
    monkeypatch.setattr(entry, "check_copies", lambda: (both_inside.wait(), check()))
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda f: ir_text(f, [1.0], np.ones(50)), (squares, logs))) == alone


def test_nothing_outlives_a_translation():
    ir_text(squares, [1.0], np.ones(50))
    with pytest.raises(LookupError):
        state.translation()
