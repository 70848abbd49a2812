"""Lengths and positions: constants where small, data where the data decide, else run-time numbers.

Long lengths are data so that a new data set needs no new code. Those that are equal today share one
Known, and the recipe checks that they still are, so most shape checks cost nothing at run time.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from mhkernels.compiler.frontend import numbers
from mhkernels.compiler.frontend.known import constant, hoist
from mhkernels.compiler.frontend.numbers import INT
from mhkernels.compiler.frontend.state import Unsupported, translation
from mhkernels.compiler.frontend.values import Known, Number, noun, settle, today

Size: TypeAlias = int | Known | Number
Sizes: TypeAlias = tuple[Size, ...]
# What a length that only the running code knows is taken to be, when choosing an order of loops.
GUESS = 100


def as_size(value: Any) -> Size:
    value = settle(value)
    if not numbers.is_number(value) or numbers.type_of(value)[0].kind == "f":
        raise Unsupported(f"{noun(value)} that may not be an integer, as an index or a length,")
    if isinstance(value, Number):
        return _python(numbers.widen(value, "i"))
    if not isinstance(value, Known):
        return int(value)
    if type(value.value) is not int:
        value = hoist(int, value)
    if abs(value.value) <= translation().small or value.is_literal:
        return int(constant(value))
    shared: Known = translation().memo.setdefault(("size", value.value), value)
    if shared == value:
        hoist(operator.gt if value.value > 0 else operator.lt, value, 1)
    else:
        hoist(operator.eq, shared, value)
    return shared


def _python(number: Number) -> Number:
    return Number(number.node, INT, "python")


def is_fixed(*sizes: Size) -> bool:
    """Whether these are the same at every point."""
    return not any(isinstance(size, Number) for size in sizes)


def estimate(size: Size) -> int:
    return GUESS if isinstance(size, Number) else int(today(size))


def constant_count(shape: Sizes) -> int | None:
    """The number of elements, if it is compiled in."""
    count = 1
    for size in shape:
        if not isinstance(size, int):
            return None
        count *= size
    return count


def _arithmetic(
    in_python: Callable[..., int], in_code: Callable[..., Number], neutral: int | None = None
) -> Callable[[Size, Size], Size]:
    def operation(first: Size, second: Size) -> Size:
        if second == neutral:
            return first
        if is_fixed(first, second):
            return as_size(hoist(in_python, first, second))
        return _python(in_code(first, second))

    return operation


add = _arithmetic(operator.add, numbers.add, 0)
subtract = _arithmetic(operator.sub, numbers.subtract, 0)
multiply = _arithmetic(operator.mul, numbers.multiply, 1)
# For numbers that are not negative.
divide = _arithmetic(operator.floordiv, functools.partial(numbers.compute, "udiv"), 1)
smaller = _arithmetic(min, functools.partial(numbers.compute, "smin"))
larger = _arithmetic(max, functools.partial(numbers.compute, "smax"))


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = size if result == 1 else multiply(result, size)
    return result


def holds(relation: str, first: Size, second: Size) -> bool | Number:
    if is_fixed(first, second):
        return bool(hoist(getattr(operator, relation), first, second))
    return numbers.compare(relation, first, second)


def same(first: Size, second: Size) -> Size:
    """Require two lengths to be equal, and return the better known of them."""
    if first != second:
        numbers.require(holds("eq", first, second))
    return second if isinstance(first, Number) else first


def _in_range(name: str, first: Size, second: Size) -> Number:
    return _python(numbers.compute(name, first, second, flags=("nsw",)))


def affine(start: Size, step: Size, position: Size) -> Size:
    """start + step * position, for a position that is known to be in range."""
    if isinstance(start, int) and isinstance(step, int) and isinstance(position, int):
        return start + step * position
    if position == 0:
        return start
    offset = position if step == 1 else _in_range("mul", step, position)
    return offset if start == 0 else _in_range("add", start, offset)


def flat_position(index: Sizes, shape: Sizes) -> Size:
    """The place of an element in C order."""
    position: Size = 0
    for coordinate, size in zip(index, shape, strict=True):
        position = affine(coordinate, size, position)
    return position


def steps_between(start: Size, stop: Size, step: int) -> Size:
    """len(range(start, stop, step))."""
    distance = subtract(stop, start) if step > 0 else subtract(start, stop)
    return divide(add(larger(distance, 0), abs(step) - 1), abs(step))


def position_in(value: Any, length: Size) -> Size:
    """An index counted from the start. Out of range, the point goes back to Python."""
    index = as_size(value)
    if is_fixed(index):
        position = add(length, index) if not holds("ge", index, 0) else index
        numbers.require(holds("ge", position, 0))
        numbers.require(holds("lt", position, length))
        return position
    wrapped = numbers.select(holds("lt", index, 0), numbers.add(index, length), index)
    numbers.require(numbers.compare("ult", wrapped, length))
    return _python(wrapped)
