"""A run as ArviZ data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mhkernels.kernels.state import ACCEPTED, DIVERGED, UNTRIED
from mhkernels.run.record import Run
from mhkernels.run.tuning_summary import move_labels
from mhkernels.support.version import RELEASE
from mhkernels.target.parameters.layout import listing


def to_arviz(
    run: Run,
    pointwise: Mapping[str, Any],
    observed: Mapping[str, Any],
    dims: Mapping[str, Sequence[str]],
    coords: Mapping[str, Any],
) -> Any:
    """The work of `Fit.to_arviz`. `pointwise` holds the log likelihoods by name."""
    try:
        import arviz
    except ImportError as error:
        raise ImportError("to_arviz needs ArviZ: pip install 'mhkernels[arviz]'") from error

    if not run.length:
        raise ValueError("this fit has no draws to convert")
    derived = [name for name in run.results.derived.shapes if name not in pointwise]
    accepted = run.rows.flags == ACCEPTED
    tried = np.count_nonzero(run.rows.flags != UNTRIED, axis=2)
    groups: dict[str, Mapping[str, Any]] = {
        "posterior": {name: run.named(name) for name in [*run.layout.shapes, *derived]},
        "sample_stats": {
            "lp": run.rows.values[..., 0],
            "accepted": accepted,
            "acceptance_rate": accepted.sum(axis=2) / np.maximum(tried, 1),
        },
        "log_likelihood": pointwise,
        "observed_data": observed,
    }
    if any(label.startswith("Hamiltonian") for label in move_labels(run)):
        diverging = np.any(run.rows.flags == DIVERGED, axis=2)
        groups["sample_stats"] = {**groups["sample_stats"], "diverging": diverging}
    known = [name for group in groups.values() for name in group]
    if unknown := sorted(dims.keys() - set(known)):
        raise ValueError(f"dims: there is no {unknown[0]!r}; there are {listing(known)}")
    # ArviZ may write to what it is given, and a fit never changes.
    data = {
        title: {_legal(name): np.array(values) for name, values in group.items()}
        for title, group in groups.items()
        if group
    }
    axes = {
        _legal(name): [own] if isinstance(own, str) else list(own) for name, own in dims.items()
    }
    options = {
        "dims": {"accepted": ["move"], **axes},
        "coords": {"move": list(move_labels(run)), **coords},
    }
    if arviz.__version__.startswith("0."):
        result = arviz.from_dict(**data, **options)
    else:
        result = arviz.from_dict(data, **options)
    result["posterior"].attrs.update(
        inference_library="mhkernels",
        inference_library_version=RELEASE,
        seed=str(run.settings.seed),
    )
    return result


def derived_by_name(run: Run, wanted: str | Sequence[str]) -> dict[str, Any]:
    """The derived quantities that `log_likelihood=` names."""
    derived = run.results.derived.shapes
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    if unknown := [name for name in names if name not in derived]:
        raise ValueError(
            f"log_likelihood: no derived quantity is called {unknown[0]!r}. "
            + (f"There are {listing(derived)}" if derived else "Pass derived= to mh.sample")
        )
    return {name: run.named(name) for name in names}


def _legal(name: str) -> str:
    """A name that ArviZ accepts: it takes a slash for a group, and has two axes of its own."""
    return name + "_" if name in ("chain", "draw") else name.replace("/", "\N{DIVISION SLASH}")
