"""Methods of scipy.stats distributions for float64 scalars in compiled code.

Far in a tail, where SciPy takes the log of a number that has underflowed, these may be finite.
"""

from mhkernels.compiler.math.continuous import CONTINUOUS
from mhkernels.compiler.math.discrete import DISCRETE
from mhkernels.compiler.math.family import Distribution, distribution

__all__ = ["DISTRIBUTIONS", "Distribution"]

DISTRIBUTIONS: dict[str, Distribution] = {
    name: distribution(name, family, discrete=name in DISCRETE)
    for name, family in (CONTINUOUS | DISCRETE).items()
}
