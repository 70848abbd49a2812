"""Reads the labels and the normal prior of a regression's coefficients, for `models` too."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from mhkernels.conjugate import inputs
from mhkernels.support.arrays import Floats

VARIANCE_NAME = "sigma2"


def read_labels(X: Any, count: int, names: Iterable[Any] | None = None) -> list[str]:
    """A label for each of the `count` columns of `X`: `names`, or its own, or else `beta[j]`."""
    if names is None and isinstance(X, pd.DataFrame):
        names = X.columns
    elif names is None:
        named = isinstance(X, pd.Series) and X.name is not None
        names = [X.name] if named else [f"beta[{column}]" for column in range(count)]
    labels = list(map(str, names))
    if isinstance(names, str) or len(labels) != count:
        raise ValueError(f"names needs one label for each of the {count} columns of X")
    return labels


def repeated(labels: Sequence[str]) -> str | None:
    """The label that is used most often, or None if all differ."""
    label, uses = Counter(labels).most_common(1)[0]
    return label if uses > 1 else None


def read_prior(
    labels: Sequence[str], mean: Any, sd: Any, var: Any, noun: str
) -> tuple[Floats, Floats | None, Floats]:
    """The prior's mean, its covariance, and the triangular W that whitens it: W cov W' = I.

    A flat prior has no covariance, and W has no rows. Errors call the coefficients by `noun`.
    """
    count = len(labels)
    cov = _covariance(_by_label(sd, labels, "sd"), _by_label(var, labels, "var"), count)
    centre = inputs.prior_mean(_by_label(mean, labels, "mean"), cov)
    centre = inputs.one_for_each(centre, "mean", count, noun).copy()
    if cov is None:
        return centre, None, np.zeros((0, count))
    return centre, cov, linalg.solve_triangular(np.linalg.cholesky(cov), np.eye(count), lower=True)


def _by_label(values: Any, labels: Sequence[str], name: str) -> Any:
    """Put a prior that is labelled by coefficient in the order of the columns."""
    if isinstance(values, dict):
        values = pd.Series(values)
    if not isinstance(values, pd.Series | pd.DataFrame):
        return values
    ordered: Any = values
    for axis, index in enumerate(values.axes):
        given = list(map(str, index))
        if sorted(given) == sorted(labels):
            ordered = ordered.take([given.index(label) for label in labels], axis=axis)
        elif not isinstance(index, pd.RangeIndex):
            raise ValueError(f"{name} is labelled {given}, but the coefficients are {list(labels)}")
    return ordered


def _covariance(sd: Any, var: Any, count: int) -> Floats | None:
    if sd is not None or np.ndim(var) < 2:
        diagonal = inputs.variance(sd, var)
        if diagonal is None:
            return None
        return np.diag(inputs.one_for_each(diagonal, "sd or var", count, "columns of X"))
    cov = inputs.finite_array(var, "var")
    if cov.shape != (count, count):
        raise ValueError(
            f"var must be {count} by {count}, as X has {count} columns, not {cov.shape}"
        )
    try:
        root = np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        raise ValueError("var must be positive definite") from None
    spread = np.linalg.norm(root, axis=1)
    if np.any(np.abs(cov - cov.T) > 1e-8 * np.outer(spread, spread)):
        raise ValueError("var must be symmetric")
    return cov
