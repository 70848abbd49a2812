"""From a formula and a table, or from arrays, to a response and a design matrix."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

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


class Rows(NamedTuple):
    """Predictors. A row with a missing value holds NaN."""

    X: Floats
    index: Any


class Reader(Protocol):
    def __call__(self, data: Any) -> Rows: ...


@dataclass(frozen=True, eq=False)
class Design:
    """The complete rows of the data."""

    response: str
    y: Column
    X: Floats
    labels: list[str]
    index: Any
    dropped: int
    read: Reader  # makes the same columns from new data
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
    """A column's name, a number, or one number for each row."""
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
    extra: tuple[str, Any] | None = None,
) -> Design:
    if isinstance(formula, str):
        if names is not None:
            raise TypeError("names labels the columns of an array; a formula has its own")
        design = _from_formula(formula, as_table(data), context or {}, extra)
    else:
        design = _from_arrays(formula, data, names, extra)
    if not design.labels:
        raise ValueError("the model needs at least one predictor or an intercept")
    if len(set(design.labels)) < len(design.labels):
        label = Counter(design.labels).most_common(1)[0][0]
        raise ValueError(f"two coefficients are named {label!r}: rename a column")
    return design


def _complete(columns: Mapping[str, Column], rows: int) -> Bools:
    """Which rows have no gaps. The others are counted aloud."""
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
    return np.asarray(complete)


def _require_finite_matrix(X: Floats, labels: list[str], index: Any) -> None:
    if not np.isfinite(X).all():
        for label, column in zip(labels, X.T, strict=True):
            require_finite(column, label, index)


def _read_columns(table: pd.DataFrame, sources: Mapping[str, Any]) -> dict[str, Column]:
    if absent := [name for name in sources.values() if name not in table.columns]:
        raise ValueError(f"the data have no column {absent[0]!r}, which the model uses")
    return {alias: read_column(table[name], str(name)) for alias, name in sources.items()}


def _from_formula(
    formula: str, table: pd.DataFrame, context: Mapping[str, Any], extra: tuple[str, Any] | None
) -> Design:
    from mhkernels.models.formulas import Terms

    spared = extra[1] if extra and isinstance(extra[1], str) else None
    terms = Terms(formula, list(table.columns), context, spared)
    sources = {**terms.response_columns, **terms.predictor_columns}
    columns = _read_columns(table, sources)
    named = {str(sources[alias]): column for alias, column in columns.items()}
    if extra:
        named[extra[0]] = read_extra(extra[1], table, len(table), extra[0])
    complete = _complete(named, len(table))
    rows = slice(None) if complete.all() else complete
    for alias, column in columns.items():
        columns[alias] = column = column[rows]
        if isinstance(column, pd.Categorical) and alias in terms.predictor_columns:
            columns[alias] = column = column.remove_unused_categories()
            declared = isinstance(table[sources[alias]].dtype, pd.CategoricalDtype)
            if not declared and alias not in terms.levelled:
                refuse_numbers_as_text(column, str(sources[alias]))
    index = table.index[rows]
    y = terms.respond(columns)
    X, labels = terms.encode(columns, len(index))
    _require_finite_matrix(X, labels, index)
    levels = {a: c.categories for a, c in columns.items() if isinstance(c, pd.Categorical)}
    reader, dropped = _FormulaReader(terms, levels, len(labels)), len(table) - len(index)
    extras = np.asarray(named[extra[0]])[rows] if extra else None
    return Design(terms.response, y, X, labels, index, dropped, reader, extras)


@dataclass(frozen=True)
class _FormulaReader:
    terms: Any
    levels: Mapping[str, Any]
    width: int

    def __call__(self, data: Any) -> Rows:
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
        return Rows(X, table.index)


@dataclass(frozen=True)
class _ArrayReader:
    header: list[Any] | None = None
    width: int | None = None

    def __call__(self, data: Any) -> Rows:
        is_row = isinstance(data, pd.Series) and self.header and self.header[0] in data.index
        if isinstance(data, Mapping) or hasattr(data, "to_pandas") or (is_row and self.width != 1):
            data = as_table(data)
        if isinstance(data, pd.DataFrame) and self.header:
            columns = _read_columns(data, {str(name): name for name in self.header})
            data = pd.DataFrame(columns, index=data.index)
        X = _matrix(data)
        if X.shape[1] == 1 and self.width == len(X) and np.ndim(data) == 1:
            return Rows(X.T, range(1))
        if self.width not in (None, X.shape[1]):
            raise ValueError(f"X must have {self.width} columns, not {X.shape[1]}")
        return Rows(X, data.index if isinstance(data, pd.Series | pd.DataFrame) else range(len(X)))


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


def _from_arrays(
    y: Any, X: Any, names: Sequence[str] | None, extra: tuple[str, Any] | None
) -> Design:
    require_same_index(y=y, X=X)
    response = str(y.name) if isinstance(y, pd.Series) and y.name is not None else "y"
    values, (matrix, index) = read_column(y, response), _ArrayReader()(X)
    rows, width = matrix.shape
    if len(values) != rows:
        raise ValueError(f"y has {len(values):,} values, but X has {rows:,} rows: y comes first")
    header = X.columns.tolist() if isinstance(X, pd.DataFrame) else None
    labels = list(map(str, (header or ()) if names is None else names))
    if not labels and isinstance(X, pd.Series) and X.name is not None:
        labels = [str(X.name)]
    labels = labels or [f"beta[{j}]" for j in range(width)]
    if len(labels) != width or isinstance(names, str):
        raise ValueError(f"names needs one label for each of the {width} columns of X")
    columns = {response: values}
    if extra:
        columns[extra[0]] = read_extra(extra[1], X, rows, extra[0])
    clean = np.isfinite(matrix).all()
    gappy = {} if clean else dict(zip(labels, matrix.T, strict=True))
    if not (complete := _complete({**gappy, **columns}, rows)).all():
        columns = {name: column[complete] for name, column in columns.items()}
        matrix, index = matrix[complete], pd.Index(index)[complete]
    if not clean:
        _require_finite_matrix(matrix, labels, index)
    extras = np.asarray(columns[extra[0]]) if extra else None
    reader, dropped = _ArrayReader(header, width), rows - len(index)
    return Design(response, columns[response], matrix, labels, index, dropped, reader, extras)
