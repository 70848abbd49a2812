"""Reads the design matrix, labels and prior of a regression."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mhkernels.conjugate import inputs
from mhkernels.support.arrays import Floats

VARIANCE_NAME = "sigma2"


def design_matrix(X: Any) -> Floats:
    design = inputs.finite_array(X, "X")
    if design.ndim not in (1, 2) or design.shape[1:] == (0,):
        raise ValueError(
            f"X must be a matrix with at least one column, not of shape {design.shape}"
        )
    return design[:, None] if design.ndim == 1 else design


def coefficient_labels(X: Any, names: Sequence[str] | None) -> tuple[str, ...]:
    count = design_matrix(X).shape[1]
    if names is None and isinstance(X, pd.DataFrame):
        names = list(X.columns)
    elif names is None:
        named = isinstance(X, pd.Series) and X.name is not None
        names = [X.name] if named else [f"beta[{column}]" for column in range(count)]
    if isinstance(names, str) or len(names) != count:
        raise ValueError(f"names needs one label for each of the {count} columns of X")
    labels = tuple(map(str, names))
    label, uses = Counter([*labels, VARIANCE_NAME]).most_common(1)[0]
    if uses > 1:
        raise ValueError(f"Two parameters are named {label!r}: rename a column or give names")
    return labels


def by_label(values: Any, labels: tuple[str, ...], name: str) -> Any:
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


def prior_cov(sd: Any, var: Any, count: int) -> Floats | None:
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
