"""The user's function, called as emcee calls it.

Unlike `mh.sample`, this leaves the data as they are given, lets every exception through, and makes
no extra call of a function that might have side effects.
"""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from mhkernels.calling.call import Call, Slot
from mhkernels.calling.output import Output
from mhkernels.emcee.arguments import MismatchError
from mhkernels.emcee.blobs import Blob, approximated, check_presence, split
from mhkernels.support.arrays import Floats
from mhkernels.support.watch import Watch
from mhkernels.target.backend import PythonBackend, Report

# Kernels keep +inf for a row that is still to be evaluated, so this stands in for it.
HIGHEST = sys.float_info.max


@dataclass
class LogProb:
    """`sampler.log_prob_fn`: a function of the coordinates alone, which a pool can pickle."""

    f: Callable[..., Any]
    args: Any
    kwargs: Mapping[str, Any]

    def __call__(self, x: Any) -> Any:
        return self.f(x, *self.args, **self.kwargs)


Function = LogProb  # its name in pickles of release 0.1.0


def read_names(names: Any, ndim: int) -> dict[str, Any] | None:
    """Each name with its index, or its list of indices."""
    if names is None:
        return None
    read = dict(names) if isinstance(names, Mapping) else {n: i for i, n in enumerate(names)}
    used = {i for index in read.values() for i in np.ravel(index).tolist()}
    if used != set(range(ndim)):
        raise MismatchError(
            f"parameter_names must cover all {ndim} parameters, each name once: {names}"
        )
    return read


def _named(x: Floats, names: Mapping[str, Any]) -> dict[str, Any]:
    return {name: x[index] for name, index in names.items()}


def ndarray_to_list_of_dicts(x: Floats, key_map: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each row of `x` as a dict. `key_map` gives each name's index, or list of indices."""
    return [_named(row, key_map) for row in x]


def _by_name(x: Floats, names: Mapping[str, Any], f: Any, args: Any, kwargs: Any) -> Any:
    return f(_named(x, names), *args, **kwargs)


def not_a_number(point: Floats) -> ValueError:
    return ValueError(
        f"Probability function returned NaN at {point}. Return -inf where the density is zero"
    )


@dataclass
class Caller:
    """Calls the function for many points, in the way that the sampler's arguments ask."""

    function: Any
    names: Mapping[str, Any] | None
    pool: Any
    vectorize: bool
    blobs_dtype: Any

    def call(self, ndim: int) -> Call:
        """The call for one point, as the compiler takes it."""
        own = (
            self.function if isinstance(self.function, LogProb) else LogProb(self.function, (), {})
        )
        x = Slot("x", 0, (ndim,))
        if self.names is None:
            return Call(own.f, (x, *own.args), own.kwargs)
        return Call(_by_name, (x, self.names, own.f, tuple(own.args), own.kwargs))

    def results(
        self, points: Floats, halted: Callable[[], bool] = bool
    ) -> tuple[list[float], list[Blob]]:
        """Log probabilities and blobs for an array that the function may spoil; fewer if halted."""
        arguments: Any = points
        if self.names is not None:
            arguments = ndarray_to_list_of_dicts(points, self.names)
        if self.vectorize:
            results = self.function(arguments)
            if type(results) is np.ndarray and results.ndim == 1 and results.dtype.kind == "f":
                results = results.tolist()
        elif self.pool is not None:
            results = self.pool.map(self.function, list(arguments))
        elif type(self.function) is LogProb and not self.function.kwargs:
            results = map(self.function.f, arguments, *map(repeat, self.function.args))
        else:
            results = map(self.function, arguments)
        values, blobs = list[float](), list[Blob]()
        for result in results:
            value, blob = (result, ()) if isinstance(result, float) else split(result)
            values.append(value)
            blobs.append(blob)
            if halted():
                return values, blobs
        if len(values) != len(points):
            raise ValueError(f"log_prob_fn gave {len(values)} results for {len(points)} points")
        return values, blobs


def check_numbers(values: Sequence[float], points: Floats) -> None:
    if math.isnan(sum(values)):
        for k in np.flatnonzero(np.isnan(values)):
            raise not_a_number(points[k])


class LogProbBackend(PythonBackend):
    """Evaluates the kernels' points through a `Caller`.

    With `kept`, blobs may be any objects: they go in that list, and a row holds the index.
    """

    def __init__(self, caller: Caller, call: Call, output: Output, kept: list[Blob] | None) -> None:
        super().__init__(call, output)
        self.caller, self.kept, self._errors = caller, kept, np.geterr()

    def settings(self) -> AbstractContextManager[Any]:
        """As in emcee, warnings are shown."""
        return np.errstate(**self._errors)

    def fill(
        self, points: Floats, rows: Floats, wanted: Sequence[int], report: Report, watch: Watch
    ) -> int:
        values, blobs = self.caller.results(points.take(wanted, axis=0), watch.halted)
        plain = self._plain and not any(blobs) and sum(values) < HIGHEST
        if plain and len(values) == len(rows):
            rows[:, 0] = values
            return 0
        for k, value, blob in zip(wanted, values, blobs, strict=False):
            if not value < HIGHEST:
                check_numbers([value], points[k : k + 1])
                value = HIGHEST
            if value > -math.inf:
                check_presence(bool(blob), bool(self.output.extras))
            if self.kept is not None:
                rows[k, 1] = len(self.kept)
                self.kept.append(tuple(b.copy() if type(b) is np.ndarray else b for b in blob))
            elif blob:
                self.output.write((value, *approximated(blob)), rows[k])
            rows[k, 0] = value
        return 0
