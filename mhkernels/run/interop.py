"""A fit as ArviZ data."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mhkernels import __version__
from mhkernels.kernels.state import UNTRIED
from mhkernels.target.parameters.layout import listing

if TYPE_CHECKING:
    from mhkernels.fit import Fit


def to_arviz(
    fit: "Fit",
    *,
    log_likelihood: str | Sequence[str] | bool = True,
    observed: Mapping[str, Any] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
    coords: Mapping[str, Any] | None = None,
) -> Any:
    """An xarray `DataTree` for ArviZ 1, or an `InferenceData` for earlier releases.

    Args:
        log_likelihood: The name of the derived quantity that holds each observation's log
            likelihood, or several names. True takes a formula model's own, and False takes none.
        observed: Data by name. A formula model brings its own.
        dims: For a parameter, derived quantity or datum, the names of its axes.
        coords: For such an axis, its labels.
    """
    try:
        import arviz
    except ImportError as error:
        raise ImportError("to_arviz needs ArviZ: pip install 'mhkernels[arviz]'") from error

    if not fit.draws.size:
        raise ValueError("this fit has no draws to convert")
    derived = fit.derived
    pointwise = _pointwise(fit, log_likelihood, derived)
    parameters = {name: fit[name] for name in fit._run.layout.shapes}
    accepted = fit.accepted
    tried = np.count_nonzero(fit._run.rows.flags != UNTRIED, axis=2)
    groups = {
        "posterior": parameters
        | {name: derived[name] for name in derived if name not in pointwise},
        "sample_stats": {
            "lp": fit.log_density,
            "accepted": accepted,
            "acceptance_rate": accepted.sum(axis=2) / np.maximum(tried, 1),
        },
        "log_likelihood": pointwise,
        "observed_data": {**getattr(fit, "observed", {}), **(observed or {})},
    }
    known = [name for group in groups.values() for name in group]
    if unknown := sorted((dims or {}).keys() - set(known)):
        raise ValueError(f"dims: there is no {unknown[0]!r}; there are {listing(known)}")
    # ArviZ may write to what it is given, and a fit never changes.
    data = {
        title: {_legal(name): np.array(values) for name, values in group.items()}
        for title, group in groups.items()
        if group
    }
    axes = {
        _legal(name): [own] if isinstance(own, str) else list(own)
        for name, own in (dims or {}).items()
    }
    options = {
        "dims": {"accepted": ["move"], **axes},
        "coords": {"move": list(fit.acceptance.index), **(coords or {})},
    }
    if arviz.__version__.startswith("0."):
        result = arviz.from_dict(**data, **options)
    else:
        result = arviz.from_dict(data, **options)
    result["posterior"].attrs.update(
        inference_library="mhkernels", inference_library_version=__version__, seed=str(fit.seed)
    )
    return result


def _pointwise(fit: "Fit", wanted: Any, derived: Mapping[str, Any]) -> dict[str, Any]:
    if wanted is None or isinstance(wanted, bool):
        own = getattr(fit, "pointwise_log_likelihood", None)
        return own() if own and wanted is not False else {}
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    if unknown := [name for name in names if name not in derived]:
        raise ValueError(
            f"log_likelihood: no derived quantity is called {unknown[0]!r}. "
            + (f"There are {listing(derived)}" if derived else "Pass derived= to mh.sample")
        )
    return {name: derived[name] for name in names}


def _legal(name: str) -> str:
    """A slash separates groups in a tree, and two names belong to ArviZ's own axes."""
    return name + "_" if name in ("chain", "draw") else name.replace("/", "\N{DIVISION SLASH}")
