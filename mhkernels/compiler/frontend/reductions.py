"""Sums and their like, fused with the formula that they reduce."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mhkernels.compiler.frontend import arrays, dtypes, fortran, numbers, sizes, ufuncs
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.memory import longest_axis
from mhkernels.compiler.frontend.sizes import Size, Sizes
from mhkernels.compiler.frontend.state import Unsupported
from mhkernels.compiler.frontend.values import Number, kind_of

# An axis up to this long is written out term by term, inside the loop over the other axes.
WRITTEN_OUT = 32
REDUCIBLE = ("add", "multiply", "maximum", "minimum", "logical_and", "logical_or", "logaddexp")


class Accumulator:
    """A running total. Only here may LLVM reorder arithmetic, which lets the loop vectorise."""

    def __init__(self, name: str, dtype: np.dtype[Any]) -> None:
        self._name = name
        self._total = numbers.Variable(numbers.WIDEST[kind_of(dtype)])
        self._total.set(_identity(name, dtype))

    def include(self, value: Number) -> None:
        total = self._total.get()
        if total.kind == "f" and self._name in ("add", "multiply"):
            value = ufuncs.as_summand(value) if self._name == "add" else value
            flags = ("reassoc", "contract")
            self._total.set(numbers.compute(self._name[:3], total, value, flags=flags))
        else:
            self._total.set(_combine(self._name, total, value))

    @property
    def total(self) -> Number:
        return self._total.get()


def _identity(name: str, dtype: np.dtype[Any]) -> Any:
    if name in ("maximum", "minimum", "logaddexp"):
        ends = {"f": (-math.inf, math.inf), "i": (-(2**63), 2**63 - 1), "b": (False, True)}
        return ends[kind_of(dtype)][name == "minimum"]
    return name in ("multiply", "logical_and")


def _combine(name: str, total: Number, value: Number) -> Number:
    if name == "add" and total.kind == "f":
        return numbers.fusible("add", total, value)
    result: Number = ufuncs.KERNELS[name](total, numbers.widen(value, total.kind))
    return result


def result_dtype(name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
    if name.startswith("logical"):
        return numbers.BOOL
    if dtype.kind == "f" or name in ("maximum", "minimum"):
        return dtype
    if name == "logaddexp":
        return ufuncs.resolve(np.logaddexp, [(dtype, "numpy")] * 2)[-1]
    return numbers.checked_dtype(np.uint64) if dtype.kind == "u" else numbers.INT


def reduce(name: str, array: Array, axes: Sequence[int], keepdims: bool = False) -> Any:
    """`np.<name>.reduce` over the given axes."""
    dtype = result_dtype(name, array.dtype)
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    gone = tuple(array.shape[axis] for axis in axes)
    if name in ("maximum", "minimum"):
        for size in gone:
            numbers.require(sizes.holds("gt", size, 0))
    ordered = arrays.transposed(array, [*kept, *axes])
    shape = ordered.shape[: len(kept)]
    count = sizes.constant_count(gone)
    runs_along = not kept or longest_axis(array.shape) in axes
    if count and count <= (arrays.TINY if runs_along else WRITTEN_OUT):
        result = _written_out(name, ordered, shape, dtype)
    elif runs_along:
        result = arrays.computed(shape, dtype, functools.partial(_total, name, ordered, dtype))
    else:
        result = _accumulated(name, array, kept, dtype)
    if not keepdims or not array.ndim:
        return result
    full: list[Size] = [1 if axis in axes else size for axis, size in enumerate(array.shape)]
    if not kept:
        return arrays.computed(full, dtype, lambda _: result)
    return result.view(full, lambda index: [index[axis] for axis in kept])


def _written_out(name: str, ordered: Array, shape: Sizes, dtype: np.dtype[Any]) -> Any:
    ranges = [range(sizes.estimate(size)) for size in ordered.shape[len(shape) :]]

    def element(index: Sizes) -> Number:
        terms = (ordered.get((*index, *rest)) for rest in itertools.product(*ranges))
        first = numbers.widen(next(terms), kind_of(dtype))
        return functools.reduce(functools.partial(_combine, name), terms, first)

    return arrays.formula(shape, dtype, element, [ordered])


def _total(name: str, ordered: Array, dtype: np.dtype[Any], index: Sizes) -> Number:
    accumulator = Accumulator(name, dtype)
    arrays.sweep(
        ordered.shape[len(index) :], lambda rest: accumulator.include(ordered.get((*index, *rest)))
    )
    return accumulator.total


def _accumulated(name: str, array: Array, kept: list[int], dtype: np.dtype[Any]) -> Array:
    """Add whole rows or columns into the result, so that the inner loop runs along it."""
    start = _identity(name, dtype)
    result: Array = arrays.computed([array.shape[axis] for axis in kept], dtype, lambda _: start)

    def include(index: Sizes) -> None:
        place = tuple(index[axis] for axis in kept)
        result.set(place, _combine(name, result.get(place), array.get(index)))

    arrays.sweep(array.shape, include)
    return result


def accumulate(name: str, array: Array, axis: int) -> Array:
    """`np.<name>.accumulate`, strictly in order."""
    dtype = result_dtype(name, array.dtype)
    result = arrays.empty(array.shape, dtype)
    total = numbers.Variable(dtype)

    def line(others: Sizes) -> None:
        def step(position: Sizes) -> None:
            index = (*others[:axis], *position, *others[axis:])
            total.set(numbers.cast(_combine(name, total.get(), array.get(index)), dtype))
            result.set(index, total.get())

        total.set(_identity(name, dtype))
        arrays.sweep([array.shape[axis]], step)

    arrays.sweep(arrays.replaced(array.shape, axis), line)
    return result


def contract(
    operands: Sequence[Array], labels: Sequence[Sequence[Any]], output: Sequence[Any]
) -> Any:
    """Einstein summation: multiply along equal labels, and sum over those not in `output`."""
    lengths: dict[Any, Size] = {}
    for operand, own in zip(operands, labels, strict=True):
        for label, size in zip(own, operand.shape, strict=True):
            lengths[label] = sizes.same(lengths.get(label, size), size)
    if len(operands) == 1 and len(output) == len(lengths) > 0:
        places = [output.index(label) for label in labels[0]]
        shape = [lengths[label] for label in output]
        return operands[0].view(shape, lambda index: [index[place] for place in places])
    if _is_large_matrix_product(operands, labels, output):
        return fortran.product(*operands)
    # Summed axes go before the last of the output, so that matrix products run along rows.
    summed = [label for label in lengths if label not in output]
    order = [*output[:-1], *summed, *output[-1:]] if len(output) > 1 else [*lengths]
    for operand, own in zip(operands, labels, strict=True):
        if any(label not in own and lengths[label] != 1 for label in order):
            operand.storage.expect_reuse()
    dtype = dtypes.promoted(operand.dtype for operand in operands)
    if dtypes.narrow_rivals(dtype):
        raise Unsupported("a product of arrays whose dtypes depend on the path taken")

    def element(index: Sizes) -> Number:
        factors = (
            operand.get(tuple(index[order.index(label)] for label in own))
            for operand, own in zip(operands, labels, strict=True)
        )
        return functools.reduce(functools.partial(numbers.fusible, "mul"), factors)

    products = arrays.formula([lengths[label] for label in order], dtype, element, operands)
    if not summed:
        return products
    name = "logical_or" if dtype.kind == "b" else "add"
    result = reduce(name, products, [order.index(label) for label in summed])
    if result.dtype == dtype:
        return result
    return arrays.elementwise(lambda total: total, dtype, [result])


def _is_large_matrix_product(
    operands: Sequence[Array], labels: Sequence[Sequence[Any]], output: Sequence[Any]
) -> bool:
    if [operand.ndim for operand in operands] != [2, 2]:
        return False
    (row, inner), (other, column) = labels
    is_product = inner == other and [row, column] == list(output) and inner not in output
    floats = numbers.FLOAT in (operand.dtype for operand in operands)
    return is_product and floats and fortran.is_large(*operands[0].shape, *operands[1].shape)


def matmul(first: Array, second: Array) -> Any:
    numbers.require(first.ndim > 0 and second.ndim > 0)
    batch = arrays.common_shape([first.shape[:-2], second.shape[:-2]])
    stack = list(range(len(batch)))
    operands, labels = [], []
    for operand, matrix in ((first, ["i", "k"]), (second, ["k", "j"])):
        if operand.ndim == 1:
            operands.append(operand)
            labels.append(["k"])
        else:
            operands.append(arrays.broadcast(operand, (*batch, *operand.shape[-2:])))
            labels.append([*stack, *matrix])  # type: ignore[list-item]
    output = [*stack, *(["i"] * (first.ndim > 1)), *(["j"] * (second.ndim > 1))]
    return contract(operands, labels, output)
