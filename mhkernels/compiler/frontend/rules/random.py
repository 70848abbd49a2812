"""The methods of the `Generator` that a proposal is given. Each draws what NumPy would draw."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mhkernels.compiler.frontend import arrays, numbers
from mhkernels.compiler.frontend.convert import as_array
from mhkernels.compiler.frontend.known import constant
from mhkernels.compiler.frontend.numbers import FLOAT, INT, compare, require
from mhkernels.compiler.frontend.registry import RULES, rule
from mhkernels.compiler.frontend.rules.creation import as_shape
from mhkernels.compiler.frontend.state import Unsupported, builder
from mhkernels.compiler.frontend.streams import Stream
from mhkernels.compiler.frontend.values import Number
from mhkernels.compiler.ir.builder import ZERO
from mhkernels.compiler.ir.nodes import Buffer, Op

REQUIRED = inspect.Parameter.empty
BINOMIAL_WORDS = 20  # NumPy's workspace for one binomial draw, with room to spare.
MAX_MEAN = 1e18


class Parameters(NamedTuple):
    """`defaults` has every parameter. For those in `positive`, Python decides about all else."""

    defaults: dict[str, Any]
    positive: tuple[str, ...] = ()
    routine: str | None = None


LOCATION_SCALE = Parameters({"loc": 0.0, "scale": 1.0}, ("scale",))
METHODS = {
    **dict.fromkeys(("normal", "laplace", "logistic", "gumbel"), LOCATION_SCALE),
    **dict.fromkeys(("standard_normal", "standard_exponential", "standard_cauchy"), Parameters({})),
    **dict.fromkeys(("standard_t", "chisquare"), Parameters({"df": REQUIRED}, ("df",))),
    "random": Parameters({}, routine="standard_uniform"),
    "exponential": Parameters({"scale": 1.0}, ("scale",)),
    "lognormal": Parameters({"mean": 0.0, "sigma": 1.0}, ("sigma",)),
    "standard_gamma": Parameters({"shape": REQUIRED}, ("shape",)),
    "gamma": Parameters({"shape": REQUIRED, "scale": 1.0}, ("shape", "scale")),
    "beta": Parameters({"a": REQUIRED, "b": REQUIRED}, ("a", "b")),
    "vonmises": Parameters({"mu": REQUIRED, "kappa": REQUIRED}, ("kappa",)),
}


def _draws(one: Callable[..., Op], dtype: np.dtype[Any], parameters: list[Any], size: Any) -> Any:
    given = list(map(as_array, parameters))
    shapes = [(), *(array.shape for array in given)]
    shape = arrays.common_shape(shapes) if size is None else as_shape(size)
    require(all(array.ndim <= len(shape) for array in given))
    spread = [arrays.broadcast(array, shape) for array in given]
    if not shape:
        return Number(one(*(array.get(()) for array in spread)), dtype, "python")
    result = arrays.empty(shape, dtype)
    arrays.sweep(
        shape,
        lambda index: result.set(index, Number(one(*(a.get(index) for a in spread)), dtype)),
        in_order=True,
    )
    return result


def _continuous(name: str, stream: Stream, *args: Any, **kwargs: Any) -> Any:
    defaults, positive, routine = METHODS[name]
    given = {**defaults, "size": None} | dict(zip([*defaults, "size"], args, strict=False)) | kwargs
    if len(args) > len(defaults) + 1 or len(given) > len(defaults) + 1:
        raise Unsupported(f"rng.{name} with these arguments")
    require(all(value is not REQUIRED for value in given.values()))

    def one(*values: Number) -> Op:
        floats = {
            key: numbers.widen(value, "f") for key, value in zip(defaults, values, strict=True)
        }
        for key in positive:
            require(compare("gt", floats[key], 0))
        return stream.draw(routine or name, "f", *floats.values())

    return _draws(one, FLOAT, [given[key] for key in defaults], given["size"])


RULES |= {f"generator.{name}": functools.partial(_continuous, name) for name in METHODS}


@rule("generator.uniform")
def _uniform(stream: Stream, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    def one(start: Number, stop: Number) -> Op:
        width = numbers.subtract(numbers.widen(stop, "f"), start)
        require(numbers.both(numbers.is_finite(width), compare("ge", width, 0)))
        return stream.draw("uniform", "f", numbers.widen(start, "f"), width)

    return _draws(one, FLOAT, [low, high], size)


@rule("generator.integers")
def _integers(
    stream: Stream, low: Any, high: Any = None, size: Any = None, *, endpoint: Any = False
) -> Any:
    def one(start: Number, stop: Number) -> Op:
        first = numbers.widen(start, "i")
        last = numbers.subtract(numbers.widen(stop, "i"), int(not constant(endpoint)))
        require(compare("ge", last, first))
        span, unmasked = numbers.subtract(last, first), (0, False)
        return stream.draw("bounded_uint64", "i", first, span, *unmasked)

    result = _draws(one, INT, [0, low] if high is None else [low, high], size)
    return numbers.cast(result, INT) if isinstance(result, Number) else result


@rule("generator._interval")
def _interval(stream: Stream, last: Any) -> Number:
    """The draw from 0 to `last` that NumPy shuffles with."""
    return Number(stream.draw("interval", "i", numbers.widen(last, "i")), INT)


@rule("generator.poisson")
def _poisson(stream: Stream, lam: Any = 1.0, size: Any = None) -> Any:
    def one(mean: Number) -> Op:
        require(numbers.both(compare("ge", mean, 0), compare("lt", mean, MAX_MEAN)))
        return stream.draw("poisson", "i", numbers.widen(mean, "f"))

    return _draws(one, INT, [lam], size)


@rule("generator.binomial")
def _binomial(stream: Stream, n: Any, p: Any, size: Any = None) -> Any:
    workspace = Buffer("i", "stack", BINOMIAL_WORDS)

    def one(trials: Number, chance: Number) -> Op:
        require(trials.kind != "f")
        for condition in (
            compare("ge", trials, 0),
            compare("ge", chance, 0),
            compare("le", chance, 1),
        ):
            require(condition)
        builder().store(workspace, ZERO, ZERO)
        arguments = numbers.widen(chance, "f"), numbers.widen(trials, "i"), workspace
        return stream.draw("binomial", "i", *arguments)

    return _draws(one, INT, [n, p], size)
