"""Random numbers from NumPy's SFC64, with its four words of state in an array of ours.

A stream gives what `Generator(SFC64)` gives from the same state. Holding the state ourselves lets
the generator inline, and makes a snapshot of every chain one array copy.
"""

import types
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.types import CPointer
from numba.extending import intrinsic
from numba.np.random import distributions

from mhkernels.support.arrays import Floats, Words
from mhkernels.support.jit import inline, subroutine

WORDS = 4
ONE, THREE, ELEVEN, ROTATE, ROTATE_BACK = (np.uint64(n) for n in (1, 3, 11, 24, 40))


@inline
def bits(stream: Words) -> Any:
    """The next 64 bits of Doty-Humphrey's small fast chaotic generator."""
    a, b, c, counter = stream[0], stream[1], stream[2], stream[3]
    result = a + b + counter
    stream[0] = b ^ (b >> ELEVEN)
    stream[1] = c + (c << THREE)
    stream[2] = ((c << ROTATE) | (c >> ROTATE_BACK)) + result
    stream[3] = counter + ONE
    return result


@inline
def uniform(stream: Words) -> float:
    return float(np.int64(bits(stream) >> ELEVEN)) * 2.0**-53


_NAMES = vars(distributions) | {"next_uint64": bits, "next_double": uniform}


def _on_our_streams(name: str, compiled: Callable[[Any], Any]) -> Callable[..., float]:
    """A copy of one of Numba's samplers that draws its bits from a stream."""
    sampler: Callable[..., float] = compiled(types.FunctionType(_NAMES[name].__code__, _NAMES))
    _NAMES[name] = sampler
    return sampler


normal = _on_our_streams("random_standard_normal", inline)
exponential = _on_our_streams("random_standard_exponential", inline)
_gamma = _on_our_streams("random_standard_gamma", subroutine)


@subroutine
def gamma(stream: Words, shape: float) -> float:
    if shape > 1.0:
        return _gamma(stream, shape)
    # Numba and NumPy disagree for small shapes, so those use Gamma(a) = Gamma(a + 1) U^(1 / a).
    return _gamma(stream, shape + 1.0) * float(np.exp(-exponential(stream) / shape))


@intrinsic  # type: ignore[untyped-decorator]
def _on_the_stack(_typing: Any, stream: Any) -> Any:
    """A copy of a stream that nothing else can write to, and so can live in registers."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        source = context.make_array(stream)(context, builder, values[0]).data
        copy = cgutils.alloca_once(builder, ir.IntType(64), size=WORDS)
        cgutils.memcpy(builder, copy, source, ir.IntType(64)(WORDS))
        return copy

    return CPointer(stream.dtype)(stream), generate


@inline
def below(stream: Words, count: int) -> int:
    """A uniform integer from 0 to `count` - 1."""
    return int(uniform(stream) * count)


@subroutine
def fill_normal(stream: Words, out: Floats, count: int) -> None:
    own = _on_the_stack(stream)
    for i in range(count):
        out[i] = normal(own)
    for word in range(WORDS):
        stream[word] = own[word]
