"""From an optimum to estimates on the natural scale, with what is wrong put into words."""

from collections.abc import Sequence

import numpy as np

from mhkernels.kernels.state import ORDERED, SIMPLEX
from mhkernels.optimize.optimum import Optimum
from mhkernels.optimize.surface import Surface
from mhkernels.support.arrays import Floats, Ints
from mhkernels.target.parameters.layout import listing

TOUCHING = 1e-12  # the distance from a bound, as a share of the bound's size or the range

MESSAGES = {
    "runaway": (
        "There is no finite maximum in {}: the function keeps rising, or levels off, on the way to "
        "infinity. In a binary or count regression this is separation. Drop a term or add a prior."
    ),
    "flat": (
        "There is a flat direction in {}: no curvature can be measured along it, so the data do "
        "not identify a single best point. Fix or drop a parameter, or add a prior."
    ),
    "wall": (
        "The best point is on a boundary in {}, beyond which the function is -inf or NaN. If that "
        "is the edge of the support, declare it with bounds."
    ),
    "spike": (
        "The best point is a spike in {}, as narrow as rounding: the function is singular there, "
        "as when a scale shrinks to 0, or has lost all its digits. Use bounds or a prior to keep "
        "away from it."
    ),
    "rough": (
        "No smooth peak was found in {}. The function may have a kink, a jump or noise there "
        "(tighten any solver's tolerance), or rise along a ridge without end."
    ),
}
NO_WALD = 'No standard error or Wald interval is given for {}; try interval(kind="profile").'


def without_errors(cov: Floats, columns: Ints) -> Floats:
    """A copy of the covariance, with NaN in the rows and columns of some parameters."""
    cov = cov.copy()
    cov[columns] = cov[:, columns] = np.nan
    return cov


def conclude(
    surface: Surface, optimum: Optimum, labels: Sequence[str]
) -> tuple[Floats, Floats, list[str]]:
    """The estimate on the natural scale, its covariance, and a sentence for each problem."""
    point, d = optimum.point, len(labels)
    jacobian = surface.jacobian(point.position)
    root = jacobian @ point.frame
    estimate, problems = surface.natural(point.position), []
    at_fault = np.full(d, not point.regular or "wall" in optimum.faults)
    faults = dict(optimum.faults)
    if optimum.limit is not None and faults.pop("bound", None) is not None:
        estimate, contacts = _on_bounds(surface, optimum.limit, labels)
        at_fault[list(contacts)] = True
        problems.append(
            f"The maximum is on an active bound: {listing(dict.fromkeys(contacts.values()))}."
        )
    for kind, coordinates in faults.items():
        # In a simplex or an ordered block, a coordinate moves the values after it too.
        ends = surface.space.stop[coordinates]
        moved = np.unique(np.concatenate(list(map(np.arange, coordinates, ends))))
        if len(moved := moved[~at_fault[moved]] if point.regular and problems else moved):
            problems.append(MESSAGES[kind].format(listing(labels[i] for i in moved)))
        at_fault[moved] = True
    columns = np.flatnonzero(at_fault)
    if len(columns):
        problems.append(NO_WALD.format(listing(labels[i] for i in columns.tolist())))
    return estimate, without_errors(root @ root.T, columns), problems


def _on_bounds(
    surface: Surface, limit: Floats, labels: Sequence[str]
) -> tuple[Floats, dict[int, str]]:
    """The estimate with its active bounds met exactly, and an equation for each."""
    space, contacts = surface.space, {}
    estimate = surface.natural(limit)
    for i in filter(surface.is_transformed, range(len(limit))):
        ends = [(space.low[i], f"{space.low[i]:g}"), (space.high[i], f"{space.high[i]:g}")]
        if space.kind[i] == ORDERED and i > space.start[i]:
            ends.append((estimate[i - 1], labels[i - 1]))
        for place, (end, name) in enumerate(ends):
            size = 1.0 if space.kind[i] == SIMPLEX else abs(end)
            if np.isfinite(end) and abs(estimate[i] - end) <= TOUCHING * size + 1e-30:
                estimate[i], contacts[i] = end, f"{labels[i]} = {name}"
                if place == 2:
                    contacts.setdefault(i - 1, contacts[i])
                break
    return estimate, contacts
