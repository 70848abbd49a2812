"""Reads a response and a design matrix from a formula and a table, or from arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mhkernels.conjugate.coefficients import read_labels, repeated
from mhkernels.conjugate.inputs import require_same_index
from mhkernels.exceptions import DataWarning, warn
from mhkernels.models.columns import (
    Column,
    numeric,
    read_column,
    refuse_numbers_as_text,
    require_finite,
)
from mhkernels.support.arrays import Bools, Floats
from mhkernels.target.parameters.layout import listing

Extra = tuple[str, Any] | None  # a keyword such as exposure, and what was passed for it


class Predictors(NamedTuple):
    """A design matrix to predict from, and its rows' labels. An incomplete row holds NaN."""

    X: Floats
    index: Any


@dataclass(frozen=True, eq=False)
class Design:
    """The response and the design matrix of a model, without the rows that had missing values."""

    response: str
    y: Column
    X: Floats
    labels: list[str]
    index: Any
    dropped: int
    read: Callable[[Any], Predictors]  # makes the same columns from new data
    extra: Floats | None = None  # a column that goes with the rows, such as an exposure


def as_table(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T
    if hasattr(data, "to_pandas"):
        return pd.DataFrame(data.to_pandas())
    if isinstance(data, Mapping) and not any(np.ndim(value) for value in data.values()):
        return pd.DataFrame([data])
    if isinstance(data, Mapping | list) or getattr(getattr(data, "dtype", None), "names", None):
        return pd.DataFrame(data)
    raise TypeError(f"a formula needs a DataFrame or a dict of columns, not {type(data).__name__}")


def read_extra(extra: Any, data: Any, rows: int, name: str) -> Floats:
    """A value for each row, such as an exposure, from a column's name, a number or an array."""
    if isinstance(extra, str):
        if extra not in (table := as_table(data)):
            raise ValueError(f"{name}: the data have no column {extra!r}")
        extra = table[extra]
    require_same_index(**{name: extra, "the data": data})
    values = numeric(read_column(extra if np.ndim(extra) else [extra], name), name)
    if len(values) != rows and np.ndim(extra):
        raise ValueError(f"{name} has {len(values):,} values for {rows:,} rows")
    return np.broadcast_to(values, rows)


def read_design(
    formula: Any,
    data: Any,
    names: Sequence[str] | None,
    context: Mapping[str, Any] | None,
    extra: Extra = None,
) -> Design:
    """Read the arguments of a model, which are `(formula, data)` or `(y, X)`."""
    if isinstance(formula, str):
        if names is not None:
            raise TypeError("names labels the columns of an array; a formula has its own")
        design = _from_formula(formula, as_table(data), context or {}, extra)
    else:
        design = _from_arrays(formula, data, names, extra)
    if not design.labels:
        raise ValueError("the model needs at least one predictor or an intercept")
    if (label := repeated(design.labels)) is not None:
        raise ValueError(f"two coefficients are named {label!r}: rename a column")
    return design


def _complete_rows(
    columns: dict[str, Column], data: Any, rows: int, extra: Extra
) -> tuple[Bools | slice, Floats | None]:
    """The rows with no missing value, and the extra column in them. It warns of any other rows."""
    if extra:
        columns = {**columns, extra[0]: read_extra(extra[1], data, rows, extra[0])}
    gaps = {name: pd.isna(column) for name, column in columns.items()}
    complete = ~np.any(list(gaps.values()), axis=0)
    if not complete.all():
        where = listing(f"{gap.sum():,} in {name}" for name, gap in gaps.items() if gap.any())
        if not complete.any():
            raise ValueError(f"every row has a missing value: {where}")
        lost = rows - np.count_nonzero(complete)
        warn(f"Dropped {lost:,} of {rows:,} rows with missing values: {where}.", DataWarning)
    if not rows:
        raise ValueError("the data have no rows")
    kept = slice(None) if complete.all() else complete  # a slice copies nothing
    return kept, np.asarray(columns[extra[0]])[kept] if extra else None


def _require_finite_matrix(X: Floats, labels: list[str], index: Any) -> None:
    if not np.isfinite(X).all():
        for label, column in zip(labels, X.T, strict=True):
            require_finite(column, label, index)


def _read_columns(table: pd.DataFrame, sources: Mapping[str, Any]) -> dict[str, Column]:
    if absent := [name for name in sources.values() if name not in table.columns]:
        raise ValueError(f"the data have no column {absent[0]!r}, which the model uses")
    return {alias: read_column(table[name], str(name)) for alias, name in sources.items()}


def _from_formula(
    formula: str, table: pd.DataFrame, context: Mapping[str, Any], extra: Extra
) -> Design:
    from mhkernels.models.formulas import Terms  # formulaic is slow to import

    excluded = extra[1] if extra and isinstance(extra[1], str) else None
    terms = Terms(formula, list(table.columns), context, excluded)
    sources = {**terms.response_columns, **terms.predictor_columns}
    columns = _read_columns(table, sources)
    named = {str(sources[alias]): column for alias, column in columns.items()}
    rows, extras = _complete_rows(named, table, len(table), extra)
    for alias, column in columns.items():
        columns[alias] = column = column[rows]
        if isinstance(column, pd.Categorical) and alias in terms.predictor_columns:
            columns[alias] = column = column.remove_unused_categories()
            declared = isinstance(table[sources[alias]].dtype, pd.CategoricalDtype)
            if not declared and not terms.is_declared_categorical(alias):
                refuse_numbers_as_text(column, str(sources[alias]))
    index = table.index[rows]
    y = terms.evaluate_response(columns)
    X, labels = terms.encode(columns, len(index))
    _require_finite_matrix(X, labels, index)
    levels = {a: c.categories for a, c in columns.items() if isinstance(c, pd.Categorical)}
    reader, dropped = _FormulaReader(terms, levels, len(labels)), len(table) - len(index)
    return Design(terms.response, y, X, labels, index, dropped, reader, extras)


@dataclass(frozen=True)
class _FormulaReader:
    """Makes a formula's columns from new data, with the categories of the model's own."""

    terms: Any
    levels: Mapping[str, Any]
    width: int

    def __call__(self, data: Any) -> Predictors:
        table, sources = as_table(data), self.terms.predictor_columns
        columns, complete = _read_columns(table, sources), np.ones(len(table), bool)
        for alias, column in columns.items():
            present, name = ~pd.isna(column), str(sources[alias])
            complete &= present
            if alias not in self.levels:
                columns[alias] = numeric(column, name)
                continue
            codes = self.levels[alias].get_indexer(np.asarray(column))
            if (unseen := present & (codes < 0)).any():
                raise ValueError(
                    f"{name} is {column[unseen][0]!r} in the new data, but the model knows only "
                    f"{listing(map(repr, self.levels[alias]))}"
                )
            columns[alias] = pd.Categorical.from_codes(codes, self.levels[alias])
        X = np.full((len(table), self.width), np.nan)
        if complete.any():
            kept = {alias: column[complete] for alias, column in columns.items()}
            X[complete], labels = self.terms.encode(kept, np.count_nonzero(complete))
            _require_finite_matrix(X[complete], labels, table.index[complete])
        return Predictors(X, table.index)


@dataclass(frozen=True)
class _ArrayReader:
    """Reads `X`, matching a table's columns by name if the model's own `X` had a `header`."""

    header: list[Any] | None = None
    width: int | None = None

    def __call__(self, data: Any) -> Predictors:
        is_row = isinstance(data, pd.Series) and self.header and self.header[0] in data.index
        if isinstance(data, Mapping) or hasattr(data, "to_pandas") or (is_row and self.width != 1):
            data = as_table(data)
        if isinstance(data, pd.DataFrame) and self.header:
            columns = _read_columns(data, {str(name): name for name in self.header})
            data = pd.DataFrame(columns, index=data.index)
        X = _matrix(data)
        if X.shape[1] == 1 and self.width == len(X) and np.ndim(data) == 1:
            return Predictors(X.T, range(1))
        if self.width not in (None, X.shape[1]):
            raise ValueError(f"X must have {self.width} columns, not {X.shape[1]}")
        labelled = isinstance(data, pd.Series | pd.DataFrame)
        return Predictors(X, data.index if labelled else range(len(X)))


def _matrix(X: Any) -> Floats:
    if isinstance(X, pd.DataFrame) and (values := X.to_numpy()).dtype.kind in "biuf":
        X = values
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf":
        return X.astype(np.float64, copy=False)
    if np.ndim(X) not in (1, 2):
        raise ValueError(f"X must be a matrix with a row for each response, not {X!r:.60}")
    named = [(f"column {name!r} of X", column) for name, column in pd.DataFrame(X).items()]
    try:
        return np.array([numeric(read_column(c, name), name) for name, c in named]).T
    except TypeError as error:
        raise TypeError(f"{error}. A formula would encode categories") from None


def _from_arrays(y: Any, X: Any, names: Sequence[str] | None, extra: Extra) -> Design:
    require_same_index(y=y, X=X)
    response = str(y.name) if isinstance(y, pd.Series) and y.name is not None else "y"
    values, (matrix, index) = read_column(y, response), _ArrayReader()(X)
    rows, width = matrix.shape
    if len(values) != rows:
        raise ValueError(f"y has {len(values):,} values, but X has {rows:,} rows: y comes first")
    header = X.columns.tolist() if isinstance(X, pd.DataFrame) else None
    if isinstance(names, list | tuple) and not names:  # this sets a table's header aside
        names = read_labels(None if header else X, width)
    labels, clean = read_labels(X, width, names), np.isfinite(matrix).all()
    columns: dict[str, Column] = {} if clean else dict(zip(labels, matrix.T, strict=True))
    kept, extras = _complete_rows({**columns, response: values}, X, rows, extra)
    if not isinstance(kept, slice):
        values, matrix, index = values[kept], matrix[kept], pd.Index(index)[kept]
    if not clean:
        _require_finite_matrix(matrix, labels, index)
    reader, dropped = _ArrayReader(header, width), rows - len(index)
    return Design(response, values, matrix, labels, index, dropped, reader, extras)
