"""SciPy's and NumPy's objects that stand for a function or a matrix: splines, polynomials..."""

from typing import Any

import numpy as np

from mhkernels.compiler import lookups
from mhkernels.compiler.frontend import calls, series
from mhkernels.compiler.frontend.containers import members_of
from mhkernels.compiler.frontend.known import hoist
from mhkernels.compiler.frontend.registry import LIBRARY, RULES, rule
from mhkernels.compiler.frontend.state import Unsupported
from mhkernels.compiler.frontend.values import Known, Partial, noun


def _through(describe: Any, name: str, owner: Known, operand: Any) -> Any:
    """Call a library function with the arrays that `describe` takes from the object."""
    parts = hoist(describe, owner)
    if parts is None:
        raise Unsupported(f"this use of {noun(owner)}")
    return calls.call_library(
        name, LIBRARY[name], *members_of(parts), series.without_labels(operand)
    )


@rule("curve.__call__")
def _curve(curve: Known, x: Any) -> Any:
    return _through(lookups.polynomial_pieces, "piecewise polynomial", curve, x)


@rule("sparse.dot")
def _sparse_dot(matrix: Known, other: Any) -> Any:
    return _through(lookups.sparse_entries, "sparse product", matrix, other)


@rule("gaussian_kde.logpdf")
def _kde_logpdf(kde: Known, x: Any) -> Any:
    return _through(lookups.kernel_mixture, "kernel density", kde, x)


@rule("gaussian_kde.__call__", "gaussian_kde.pdf", "gaussian_kde.evaluate")
def _kde_pdf(kde: Known, x: Any) -> Any:
    return calls.call(np.exp, _kde_logpdf(kde, x))


RULES["poly1d.__call__"] = lambda p, x: calls.call(np.polyval, hoist(getattr, p, "coeffs"), x)
RULES["numpy.poly1d"] = lambda c, /: Partial(np.polyval, (calls.call(np.asarray, c),))
