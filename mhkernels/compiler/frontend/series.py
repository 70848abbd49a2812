"""Series that depend on the point. Where pandas and NumPy differ, pandas' meaning is kept."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import arrays, convert, indexing, numbers, sizes
from mhkernels.compiler.frontend.arrays import Array
from mhkernels.compiler.frontend.known import hoist, is_data, look_up
from mhkernels.compiler.frontend.state import Unsupported, translation
from mhkernels.compiler.frontend.values import Known, Labelled, identical


def is_series(value: Any) -> bool:
    return isinstance(value, Labelled) or convert.is_pandas(value, "Series")


def has_labels(values: Sequence[Any]) -> bool:
    return any(isinstance(value, Labelled) or convert.is_pandas(value) for value in values)


def labelled(value: Any) -> Labelled:
    if isinstance(value, Labelled):
        return value
    return Labelled(convert.as_array(value), _shared(hoist(getattr, value, "index")))


def _shared(index: Any) -> Any:
    """Equal indexes share one Known, and the recipe checks that they still are equal."""
    seen = translation().memo.setdefault("indexes", [])
    for earlier in seen:
        if earlier.value.equals(index.value) and hoist(
            lookups.call_method, earlier, "equals", index
        ):
            return earlier
    seen.append(index)
    return index


def without_labels(value: Any) -> Any:
    """The numbers alone, still as data if they were."""
    if convert.is_pandas(value):
        return hoist(lookups.pandas_values, value) or convert.as_array(value)
    return value.values if isinstance(value, Labelled) else value


def exported(value: Any) -> Any:
    """The same, for the user to keep. Under copy-on-write it is read-only, and never changes."""
    if isinstance(value, Labelled) and look_up(lookups.copies_on_write):
        return replace(arrays.converted(value.values), writable=False, contiguous=False)
    return without_labels(value)


def _require_aligned(first: Any, second: Any) -> None:
    if not identical(first, second):
        raise Unsupported("aligning pandas objects whose indexes differ")


def elementwise(function: Callable[..., Any], values: Sequence[Any]) -> Labelled:
    if any(convert.is_pandas(value, "DataFrame", "Index") for value in values):
        raise Unsupported("arithmetic on a whole DataFrame or Index")
    if not any(map(is_series, values)):
        raise Unsupported("a pandas object as an option")
    first, *others = (labelled(value) for value in values if is_series(value))
    for other in others:
        _require_aligned(first.index, other.index)
    result = function(*map(without_labels, values))
    numbers.require(isinstance(result, Array) and result.ndim == 1)
    sizes.same(result.shape[0], first.values.shape[0])
    return Labelled(result, first.index)


def product(function: Callable[..., Any], first: Any, second: Any) -> Any:
    """`first @ second`. pandas aligns the axis that is summed over, and keeps the rows' labels."""
    is_frame = convert.is_pandas(first, "DataFrame")
    if convert.is_pandas(second, "DataFrame", "Index") or convert.is_pandas(first, "Index"):
        raise Unsupported("a matrix product with a DataFrame on the right")
    if is_series(second) and (is_frame or is_series(first)):
        summed = _shared(hoist(getattr, first, "columns")) if is_frame else labelled(first).index
        _require_aligned(summed, labelled(second).index)
    result = function(without_labels(first), without_labels(second))
    if is_frame and result.ndim > 1:
        raise Unsupported("a matrix product that gives a DataFrame")
    return Labelled(result, _shared(hoist(getattr, first, "index"))) if is_frame else result


def get_item(series: Labelled, key: Any) -> Any:
    """Integers are labels, so they are positions only under the default index."""
    if numbers.is_number(key):
        if not isinstance(series.index, Known) or not hoist(lookups.counts_from_zero, series.index):
            raise Unsupported("looking up a label in a Series")
        numbers.require(sizes.holds("ge", sizes.as_size(key), 0))
        return indexing.get(series.values, key)
    if is_series(key):
        _require_aligned(series.index, labelled(key).index)
    if not isinstance(key, slice) and convert.as_array(key).dtype.kind != "b":
        raise Unsupported("looking up labels in a Series")
    key = without_labels(key)
    fixed = is_data(key) and isinstance(series.index, Known)
    index = _shared(hoist(operator.getitem, series.index, key)) if fixed else (series.index, key)
    values = indexing.get(series.values, key)
    numbers.require(values.ndim == 1)
    if isinstance(key, slice) and look_up(lookups.copies_on_write):
        values = arrays.converted(values)
    return Labelled(values, index)
