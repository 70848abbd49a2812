"""Random numbers from NumPy's SFC64, with its four words of state in an array of ours.

A stream gives what `Generator(SFC64)` gives from the same state. Holding the state ourselves lets
the generator inline, and makes a snapshot of every chain one array copy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mhkernels.support.arrays import Floats, Words
from mhkernels.support.jit import inline, subroutine
from mhkernels.support.numba_internals import numpy_sampler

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


_CALLEES: dict[str, Any] = {"next_uint64": bits, "next_double": uniform}


def _on_our_streams(name: str, compiled: Callable[[Any], Any]) -> Callable[..., float]:
    """One of NumPy's samplers, which draws its bits from a stream."""
    sampler: Callable[..., float] = compiled(numpy_sampler(name, _CALLEES))
    _CALLEES[name] = sampler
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
def _on_the_stack(_typing: Any) -> Any:
    """Room for a stream that nothing else can write to, and so can live in registers."""

    def generate(_context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        with builder.goto_entry_block():
            return builder.alloca(ir.IntType(64), size=WORDS)

    return types.CPointer(types.uint64)(), generate


@inline
def below(stream: Words, count: int) -> int:
    """A uniform integer from 0 to `count` - 1."""
    return int(uniform(stream) * count)


@subroutine
def fill_normal(stream: Words, out: Floats, count: int) -> None:
    own = _on_the_stack()
    for word in range(WORDS):
        own[word] = stream[word]
    for i in range(count):
        out[i] = normal(own)
    for word in range(WORDS):
        stream[word] = own[word]
