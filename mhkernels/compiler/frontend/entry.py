"""Translates a whole task: the point goes in, and a row of numbers comes out."""

import contextlib
import math
from typing import Any

from mhkernels.calling.call import Slot
from mhkernels.calling.output import Output
from mhkernels.compiler.frontend import (
    arrays,
    attributes,
    calls,
    convert,
    flow,
    numbers,
    objects,
    sizes,
)
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.containers import entries_of, members_of
from mhkernels.compiler.frontend.known import root
from mhkernels.compiler.frontend.memory import Elements, check_copies
from mhkernels.compiler.frontend.reductions import Accumulator
from mhkernels.compiler.frontend.sizes import Size, Sizes
from mhkernels.compiler.frontend.state import (
    DeadEnd,
    Fact,
    Interpreter,
    Translation,
    Unsupported,
    builder,
    translation,
)
from mhkernels.compiler.frontend.streams import Stream
from mhkernels.compiler.frontend.values import List, Number, Record, settle, today
from mhkernels.compiler.ir.nodes import Buffer
from mhkernels.compiler.task import Task
from mhkernels.exceptions import CompileError

# Lengths up to this, or up to the number of parameters, are part of the model and not of its data.
SMALL = 4
INTERPRETER = Interpreter(
    lambda function, variables, yielded: flow.Frame(function, variables, yielded).run(),
    objects.bind,
    objects.construct,
    attributes.users_method,
)


def translate(task: Task) -> Translation:
    """The attempt that had nothing more to learn. Raises CompileError."""
    facts: set[Fact] = set()
    small, strict = max(SMALL, task.call.dimension), task.call.errors.strict
    while True:
        count, attempt = (
            len(facts),
            Translation(task.roots, facts, small, strict, task.gradient, INTERPRETER),
        )
        try:
            with attempt.active():
                _translate_once(task)
        except Exception as error:
            # With more facts the trouble may be gone: it may come from a placeholder.
            if len(facts) == count and isinstance(error, Unsupported):
                raise CompileError(_message(error, task)) from None
            if len(facts) == count:
                raise
        if len(facts) == count:
            return attempt


def _message(error: Unsupported, task: Task) -> str:
    code = getattr(task.call.function, "__code__", None)
    start = f"{code.co_filename.rpartition('/')[2]}, line {code.co_firstlineno}: " if code else ""
    return f"{f'{error.place}: ' if error.place else start}{error} cannot be compiled"


def _translate_once(task: Task) -> None:
    call, output, _ = task
    point = Elements(numbers.FLOAT, Buffer("f", "point", call.dimension, finite=True))
    values = [
        _take(value, point) if isinstance(value, Slot) else root(position)
        for position, value in enumerate(task.roots)
    ]
    function, terms, *arguments = values
    args, named = arguments[: len(call.args)], arguments[len(call.args) :]
    if output is None:
        args.append(Stream())
    terms = sizes.as_size(terms) if output and output.terms else 0
    width = sizes.add(terms, output.stored) if output else call.dimension + 1
    row = Elements(numbers.FLOAT, Buffer("f", "row", numbers.node(width)))
    paths = []
    with contextlib.suppress(DeadEnd):
        paths = calls.outcomes(function, tuple(args), dict(zip(call.kwargs, named, strict=True)))
    written = []
    state = translation()
    for builder().block, _, (result,), state.heap in paths:
        with contextlib.suppress(DeadEnd):
            if output is None:
                _write_proposal(settle(result), row, call.dimension)
            else:
                _write_density(settle(result), row, output, terms)
            builder().finish()
            written.append(result)
    if state.last_dead_end is not None and all(map(_is_rejection, written)):
        error = Unsupported("an operation that fails at every point")
        error.place = state.last_dead_end
        raise error
    check_copies()


def _is_rejection(result: Any) -> bool:
    return isinstance(result, float) and result == -math.inf


def _take(slot: Slot, point: Elements) -> Any:
    def element(index: Sizes) -> Number:
        value = point.load(sizes.affine(slot.offset, 1, sizes.flat_position(index, slot.shape)))
        if not slot.integer:
            return value
        return Number(builder().compute("to_int", value.node), numbers.INT, "python")

    dtype = numbers.INT if slot.integer else numbers.FLOAT
    return arrays.formula(slot.shape, dtype, element, cheap=True) if slot.shape else element(())


def _write_array(
    array: Array, row: Elements, start: Size, total: Accumulator | None = None
) -> Size:
    """Write it in C order, and return where the next one starts."""

    def write(index: Sizes) -> None:
        value = array.get(index)
        row.store(sizes.affine(start, 1, sizes.flat_position(index, array.shape)), value)
        if total:
            total.include(value)

    arrays.sweep(array.shape, write)
    return sizes.add(start, sizes.product(array.shape))


def _write_proposal(result: Any, row: Elements, dimension: int) -> None:
    candidate, correction = members_of(result, 2)
    array = convert.as_array(candidate)
    numbers.require(array.ndim <= 1)
    sizes.same(sizes.product(array.shape), dimension)
    row.store(0, _one_number(correction))
    _write_array(array, row, 1)


def _one_number(value: Any) -> Number:
    value = settle(value)
    numbers.require(value is not None and not convert.is_sequence(value))
    array = convert.as_array(value)
    sizes.same(sizes.product(array.shape), 1)
    return array.get((0,) * array.ndim)


def _stop_if_rejected(value: Any, row: Elements) -> None:
    """After -inf or NaN, the rest of the row means nothing."""
    row.store(0, value)
    accepted, builder().block = builder().branch(numbers.compare("gt", value, -math.inf).node)
    builder().finish()
    builder().block = accepted


def _write_density(result: Any, row: Elements, output: Output, terms: Size) -> None:
    if _is_rejection(result):
        row.store(0, result)
        return
    if numbers.is_number(result) and output.form != "value":
        _stop_if_rejected(result, row)
        translation().dead_end()
    extras: dict[str, Any] = {}
    if output.form == "dict":
        result, extras = 0.0, entries_of(result)
    elif output.form == "pair":
        numbers.require(isinstance(today(result), tuple))
        result, given = members_of(result, 2)
        extras = entries_of(given)
    elif output.form == "blobs":
        result, *blobs = members_of(result)
        extras = {str(number): blob for number, blob in enumerate(blobs)}
    density = (
        _write_terms(settle(result), row, output, terms) if output.terms else _one_number(result)
    )
    if not output.extras:
        row.store(0, density)
        return
    _stop_if_rejected(density, row)
    extras = {str(name): settle(extra) for name, extra in extras.items()}
    numbers.require(extras.keys() == output.extras.keys() and None not in extras.values())
    start: Size = 1
    for name, shape in output.extras.items():
        array = convert.as_array(extras[name])
        numbers.require(array.ndim == len(shape))
        start = _write_array(
            array.view(list(map(sizes.same, shape, array.shape)), tuple), row, start
        )


def _write_terms(density: Any, row: Elements, output: Output, terms: Size) -> Number:
    if numbers.is_number(density):
        _stop_if_rejected(density, row)
    is_long = convert.is_long_list(density)
    is_parts = isinstance(today(density), tuple | list | List | Record) and not is_long
    parts = [convert.as_array(part) for part in (members_of(density) if is_parts else [density])]
    count: Size = 0
    for part in parts:
        count = sizes.add(count, sizes.product(part.shape))
    sizes.same(count, terms)
    total = Accumulator("add", numbers.FLOAT)
    start: Size = output.stored
    for part in parts:
        start = _write_array(part, row, start, total)
    return total.total
