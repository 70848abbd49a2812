"""Methods of scipy.stats distributions for float64 scalars in compiled code.

Some call SciPy, so code loaded from a disk cache needs `special.link_symbols` first. Far in a
tail, where SciPy takes the log of a number that has underflowed, these may still be finite.
"""

from mhkernels.compiler.math.continuous import CONTINUOUS
from mhkernels.compiler.math.discrete import DISCRETE
from mhkernels.compiler.math.family import Distribution, distribution

__all__ = ["DISTRIBUTIONS", "Distribution"]

DISTRIBUTIONS: dict[str, Distribution] = {
    name: distribution(name, family, discrete=name in DISCRETE)
    for name, family in (CONTINUOUS | DISCRETE).items()
}
