"""A function that takes many points at once, in NumPy, JAX, PyTorch or CuPy."""

import traceback
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhkernels.calling.call import Call
from mhkernels.calling.output import Form, Output
from mhkernels.exceptions import DensityWarning, warn
from mhkernels.support.arrays import Floats, Ints
from mhkernels.support.watch import Watch
from mhkernels.target.backend import PythonBackend, Report
from mhkernels.target.devices import Send, library_of, senders, to_host
from mhkernels.target.failures import is_numerical

WIDTH = 256
LEAST_WIDTH = 16
MOST_HOST_VALUES = 2**24  # in a temporary of the batch by the data's rows
LEAST_PADDED = 4
COMPARED = (1, 4, 16, 64)  # the batches in which one point is also evaluated alone
NOTICEABLE, RUINOUS = 0.01, 1.0  # differences in a log density
BATCH_FIRST = "With vectorized=True the function gets many points, along a new first axis"


class VectorizedBackend(PythonBackend):
    """Calls the function with batches, in the array library that it turns out to want."""

    batch_sensitive = True

    def __init__(self, call: Call, output: Output, width: int | None = None) -> None:
        super().__init__(call, output)
        self.width, self._free_width = width or WIDTH, width is None
        self._send: Send | None = None
        self._padded = False
        self._evaluated = self._batches = 0

    def fill(
        self, points: Floats, rows: Floats, wanted: Sequence[int], report: Report, watch: Watch
    ) -> int:
        before, left = self._evaluated, np.array(wanted, np.int64)
        while len(left):
            some, left = left[: self.width], left[self.width :]
            watch.busy = points[some]
            self._fill(points, rows, some, report)
            if self._plain and len(some) > LEAST_PADDED and self._batches <= COMPARED[-1]:
                self._compare_alone(points[some], rows[some, 0])
            if watch.halted():
                break
        return self._evaluated - before - (len(wanted) - len(left))

    def _fill(self, points: Floats, rows: Floats, some: Ints, report: Report) -> None:
        try:
            value, size = self._evaluate(points[some])
        except Exception as error:
            if len(some) == 1:
                report(int(some[0]), error)
                return
            # One bad point spoils its batch, so halves are tried until it stands alone.
            for half in np.array_split(some, 2):
                self._fill(points, rows, half, report)
            return
        if self._plain:
            values = _log_densities(value, size)[: len(some)]
            rows[some, 0] = values
            rest = {int(some[i]): values[i] for i in np.flatnonzero(values == np.inf)}
        else:
            each = _by_point(value, size, self.output.form, self.output.terms > 0)
            rest = dict(zip(some.tolist(), each, strict=False))
        for k, one in rest.items():
            try:
                self.output.write(one, rows[k])
            except Exception as error:
                report(k, error)

    def _evaluate(self, points: Floats) -> tuple[Any, int]:
        """What the function returns, and for how many points."""
        if self._padded:
            size = min(max(LEAST_PADDED, 1 << (len(points) - 1).bit_length()), self.width)
            points = points[np.minimum(np.arange(size), len(points) - 1)]
        self._evaluated += len(points)
        if self._send is not None:
            return _call_with(self._send, self.call, points), len(points)
        self._send, value = _first_that_works(self.call, points)
        library = library_of(first := _first_array(value))
        self.single = str(getattr(first, "dtype", "")).endswith(("float32", "float16"))
        self._padded = library == "jax"  # which compiles anew for each size of batch
        if library == "numpy" and self._free_width:
            arrays = [one for one in _data(self.call) if isinstance(one, np.ndarray)]
            longest = max((length for one in arrays for length in one.shape), default=1)
            self.width = int(np.clip(MOST_HOST_VALUES // max(longest, 1), LEAST_WIDTH, WIDTH))
        return value, len(points)

    def _compare_alone(self, points: Floats, values: Floats) -> None:
        """Check that a point has the same value alone as it had in its batch.

        A sum that lacks its `axis` mixes the points, and still returns one value for each.
        """
        best = int(np.argmax(np.fmax(values, -np.inf)))
        self._batches += 1
        if self._batches not in COMPARED or not np.isfinite(values[best]):
            return
        alone = _log_densities(*self._evaluate(points[best : best + 1]))[0]
        gap, size = abs(alone - values[best]), abs(alone)
        if not gap > NOTICEABLE + 1e-5 * size:
            return
        self._batches = COMPARED[-1] + 1
        if alone != _log_densities(*self._evaluate(points[best : best + 1]))[0]:
            return  # noise, which has its own warning
        message = (
            f"A point's log density depends on the others in its batch: it was {values[best]:.10g} "
            f"among {len(points)}, and {alone:.10g} alone. Look for a sum or mean with no axis=."
        )
        if gap > RUINOUS + 1e-3 * size:
            raise ValueError(message)
        warn(message, DensityWarning)


def value_at(call: Call, point: Floats, form: Form, terms: bool) -> Any:
    """What a function that took one point at a time would return."""
    return _by_point(_first_that_works(call, point[None])[1], 1, form, terms)[0]


def _data(call: Call) -> list[Any]:
    return [*call.args, *call.kwargs.values()]


def _call_with(send: Send, call: Call, points: Floats) -> Any:
    return call(points, lambda slot, batch: send(slot.take_batch(batch)))


def _first_that_works(call: Call, points: Floats) -> tuple[Send, Any]:
    errors = []
    for send in senders(_data(call)):
        try:
            return send, _call_with(send, call, points)
        except Exception as error:
            errors.append(error)
            if isinstance(error, IndexError):  # JAX would clamp the index, and hide the mistake
                break
    furthest = max(errors, key=_progress)
    if not is_numerical(furthest):
        furthest.add_note(f"{BATCH_FIRST}: write x[:, 0] for x[0], and sum with axis=-1.")
    raise furthest


def _progress(error: Exception) -> int:
    """How far the user's function got. It gets furthest with the arrays that it was meant for."""
    entry = error.__traceback__
    for frame, _ in traceback.walk_tb(entry):
        assert entry is not None
        if not frame.f_globals.get("__name__", "").startswith("mhkernels."):
            return entry.tb_lasti
        entry = entry.tb_next
    return -1


def _first_array(value: Any) -> Any:
    while isinstance(value, tuple | list | Mapping) and value:
        value = next(iter(value.values() if isinstance(value, Mapping) else value))
    return value


def _log_densities(value: Any, count: int) -> Floats:
    if isinstance(value, tuple):
        raise TypeError(
            "the function returned a tuple, not one number for each point. Return the sum; or pass "
            "terms=True if these are its summands, or derived=True if this is (log density, dict)"
        )
    array = to_host(value)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"the function returned {value!r:.80}, not a number for each point")
    if array.size != count:
        raise ValueError(
            f"{BATCH_FIRST}, and returns one value for each; for {count} it returned the shape "
            f"{array.shape}. Sum with axis=-1, or pass terms=True if these are the summands"
        )
    return array.astype(np.float64, copy=False).reshape(count)


def _batch_first(value: Any, count: int, what: str) -> NDArray[Any]:
    """The value as an array with a row for each point. A lone number stands for them all."""
    array = to_host(value)
    if array.ndim and len(array) != count:
        raise ValueError(f"{BATCH_FIRST}; for {count} it returned {what} of shape {array.shape}")
    return np.broadcast_to(array, (count, *array.shape[1:]))


def _by_point(value: Any, count: int, form: Form, terms: bool) -> Sequence[Any]:
    """Split a batch's value by point. One of the wrong form is left for `Output` to refuse."""
    if form == "blobs":
        if len(value) != count:
            raise ValueError(f"the function returned {len(value)} results for {count} points")
        return list(value)
    if form == "dict":
        if not isinstance(value, Mapping):
            return [value] * count
        arrays = {name: _batch_first(one, count, repr(name)) for name, one in value.items()}
        return [{name: array[i] for name, array in arrays.items()} for i in range(count)]
    if form == "pair":
        if not (isinstance(value, tuple) and len(value) == 2):
            return [value] * count
        densities = _by_point(value[0], count, "value", terms)
        return list(zip(densities, _by_point(value[1], count, "dict", False), strict=True))
    if not terms:
        return list(_log_densities(value, count))
    parts = value if isinstance(value, tuple | list) else [value]
    return list(zip(*(_batch_first(part, count, "terms") for part in parts), strict=True))
