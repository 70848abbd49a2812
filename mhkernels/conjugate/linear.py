"""Linear regression under the normal-inverse-gamma prior."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg, stats

from mhkernels.conjugate import inputs
from mhkernels.conjugate.coefficients import VARIANCE_NAME, read_labels, read_prior, repeated
from mhkernels.conjugate.posterior import Frozen, Kind, Posterior, Summarized
from mhkernels.conjugate.variance import InverseGamma
from mhkernels.support.arrays import Floats


def regression(
    y: ArrayLike,
    X: ArrayLike | pd.DataFrame,
    *,
    mean: ArrayLike | None = None,
    sd: ArrayLike | None = None,
    var: ArrayLike | None = None,
    shape: float = 0,
    scale: float = 0,
    names: Sequence[str] | None = None,
) -> "Regression":
    """The posterior of y ~ N(X beta, sigma2). As in statsmodels, no intercept is added to `X`.

    The prior is sigma2 ~ InverseGamma(shape, scale) and, given that, beta ~ N(mean, sigma2 * var):
    `sd` is in units of sigma, and `var`, which may be a matrix, in units of sigma2.
    With neither, beta is flat, and by default the intervals are those of least squares.
    """
    labels = tuple(read_labels(X, inputs.matrix(X, "X").shape[1], names))
    if (label := repeated([*labels, VARIANCE_NAME])) is not None:
        raise ValueError(f"Two parameters are named {label!r}: rename a column or give names")
    centre, cov, whitener = read_prior(labels, mean, sd, var, "columns of X")
    factor = np.zeros((len(labels) + 1, len(labels) + 1))
    factor[: len(whitener)] = np.column_stack([whitener, whitener @ centre])
    variance = InverseGamma(
        VARIANCE_NAME, inputs.non_negative(shape, "shape"), inputs.non_negative(scale, "scale")
    )
    columns = tuple(X.columns) if isinstance(X, pd.DataFrame) else None
    return Regression(labels, columns, centre, cov, variance, factor).update(y, X)


@dataclass(frozen=True, repr=False, eq=False)
class Regression(Summarized):
    """The joint posterior made by `regression`. Index it by label for one parameter's marginal."""

    names: tuple[str, ...]
    _columns: tuple[Any, ...] | None
    _prior_mean: Floats
    _prior_cov: Floats | None
    _prior_variance: InverseGamma
    # R of the QR decomposition of [X, y] stacked under the prior's pseudo-observations.
    # Unlike X'X, it does not square the condition number.
    _factor: Floats
    nobs: int = 0

    def update(self, y: ArrayLike, X: ArrayLike | pd.DataFrame) -> Self:
        """A new posterior that has also seen these rows."""
        inputs.require_same_index(y=y, X=X)
        response, design = inputs.vector(y, "y"), inputs.matrix(self._in_order(X), "X")
        if design.shape != (len(response), len(self.names)):
            raise ValueError(
                f"X must have shape {(len(response), len(self.names))}, a row for each value of y "
                f"and a column for each coefficient, not {design.shape}"
            )
        rows = np.vstack([self._factor, np.column_stack([design, response])])
        updated = replace(
            self, _factor=np.asarray(np.linalg.qr(rows, mode="r")), nobs=self.nobs + len(response)
        )
        updated._require_proper()
        return updated

    def _in_order(self, X: Any) -> Any:
        if self._columns is None or not isinstance(X, pd.DataFrame) or tuple(X) == self._columns:
            return X
        if Counter(X.columns) != Counter(self._columns):
            raise ValueError(f"X has columns {list(X)}, but had {list(self._columns)} before")
        return X[list(self._columns)]

    def _require_proper(self) -> None:
        collinear = self._dependent_columns(len(self.names))
        exact_fit = self._dependent_columns(len(self.names) + 1)
        if self._prior_cov is None and self.nobs < len(self.names):
            cause = f"X has {self.nobs} rows for {len(self.names)} columns. Give a prior sd or var"
        elif collinear:
            labels = [self.names[column] for column in collinear]
            cause = f"columns {labels} are collinear or zero. Drop one, or give a narrower prior"
        elif self.sigma2.shape == 0 or (exact_fit and self.sigma2.prior_scale == 0):
            cause = "X fits y exactly. Give a positive shape and scale"
        else:
            return
        raise ValueError(f"The posterior is improper: {cause}")

    def _dependent_columns(self, count: int) -> list[int]:
        """Which of the first `count` columns of [X, y] are linearly dependent, in any units."""
        block = self._factor[:count, :count]
        lengths = np.linalg.norm(block, axis=0)
        _, singular, directions = np.linalg.svd(block / np.where(lengths > 0, lengths, 1))
        if singular[-1] > 10 * np.finfo(float).eps * math.sqrt(self.nobs + count):
            return []
        return [column for column in range(count) if abs(directions[-1, column]) > 1e-8]

    @cached_property
    def sigma2(self) -> InverseGamma:
        """The marginal posterior of the error variance."""
        variance = replace(self._prior_variance, _squares=float(self._factor[-1, -1] ** 2))
        if self._prior_cov is None:
            return replace(variance, nobs=self.nobs - len(self.names), _log_constant=None)
        log_precision = 2 * np.sum(np.log(np.abs(np.diag(self._factor)[:-1])))
        log_shrinkage = -(log_precision + np.linalg.slogdet(self._prior_cov)[1]) / 2
        return replace(variance, nobs=self.nobs, _log_constant=float(log_shrinkage))

    @cached_property
    def _posterior(self) -> "_Student":
        root, projected = self._factor[:-1, :-1], self._factor[:-1, -1]
        inverse = linalg.solve_triangular(root, np.eye(len(root)))
        centre = linalg.solve_triangular(root, projected)
        return _Student(centre, inverse @ inverse.T, self.sigma2)

    @cached_property
    def _prior(self) -> "_Student | None":
        if self._prior_cov is None or self._prior_variance.prior is None:
            return None
        return _Student(self._prior_mean, self._prior_cov, self._prior_variance)

    @property
    def dist(self) -> Frozen:
        """The coefficients' posterior, a frozen multivariate t."""
        return self._posterior.joint()

    @property
    def prior(self) -> Frozen | None:
        return None if self._prior is None else self._prior.joint()

    @property
    def log_evidence(self) -> float | None:
        return self.sigma2.log_evidence

    @property
    def prior_weight(self) -> pd.DataFrame:
        """The matrix W in mean = W @ prior mean + (I - W) @ least squares."""
        relative_cov = self._posterior.relative_cov
        if self._prior_cov is None:
            return self._table(np.zeros_like(relative_cov))
        return self._table(np.asarray(np.linalg.solve(self._prior_cov, relative_cov), float).T)

    @property
    def mean(self) -> "pd.Series[float]":
        return self._series("mean")

    @property
    def mode(self) -> "pd.Series[float]":
        return self._series("mode")

    @property
    def var(self) -> "pd.Series[float]":
        return self._series("var")

    @property
    def sd(self) -> "pd.Series[float]":
        return self._series("sd")

    @property
    def cov(self) -> pd.DataFrame:
        """The coefficients' covariance; NaN with 2 degrees of freedom or fewer."""
        variance = self.sigma2.mean if self.sigma2.shape > 1 else math.nan
        return self._table(variance * self._posterior.relative_cov)

    def _series(self, attribute: str) -> "pd.Series[float]":
        return pd.Series(
            {name: getattr(self[name], attribute) for name in self.names}, name=attribute
        )

    def _table(self, matrix: Floats) -> pd.DataFrame:
        return pd.DataFrame(matrix, index=list(self.names), columns=list(self.names))

    @cached_property
    def _marginals(self) -> dict[str, Posterior]:
        coefficients = {
            name: Coefficient(name, self, column) for column, name in enumerate(self.names)
        }
        return {**coefficients, VARIANCE_NAME: self.sigma2}

    def __getitem__(self, name: str) -> Posterior:
        if name not in self._marginals:
            raise KeyError(f"{name!r} is not one of {list(self._marginals)}")
        return self._marginals[name]

    def interval(self, level: float = 0.95, kind: Kind = "hdi") -> pd.DataFrame:
        """`low` and `high` for each coefficient and for sigma2."""
        ends = [marginal.interval(level, kind) for marginal in self._marginals.values()]
        return pd.DataFrame(ends, index=list(self._marginals), columns=["low", "high"])

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each coefficient and for sigma2."""
        return pd.concat([marginal.summary(level) for marginal in self._marginals.values()])

    def _title(self) -> str:
        return f"Normal-inverse-gamma posterior of a regression on {self.nobs} rows"


@dataclass(frozen=True, eq=False)
class _Student:
    """A multivariate t: N(centre, sigma2 * relative_cov), averaged over sigma2."""

    centre: Floats
    relative_cov: Floats
    sigma2: InverseGamma

    @property
    def df(self) -> float:
        return 2 * self.sigma2.shape

    @cached_property
    def spread(self) -> Floats:
        return self.sigma2.scale / self.sigma2.shape * self.relative_cov

    def joint(self) -> Frozen:
        df: Any = self.df  # SciPy's stubs allow only whole degrees of freedom
        return stats.multivariate_t(self.centre, self.spread, df)

    def marginal(self, column: int) -> Frozen:
        return stats.t(self.df, self.centre[column], math.sqrt(self.spread[column, column]))


@dataclass(frozen=True, repr=False)
class Coefficient(Posterior):
    """The marginal posterior of one coefficient, a Student t."""

    name: str
    _joint: Regression
    _column: int

    @cached_property
    def dist(self) -> Frozen:
        return self._joint._posterior.marginal(self._column)

    @cached_property
    def prior(self) -> Frozen | None:
        return None if self._joint._prior is None else self._joint._prior.marginal(self._column)

    @property
    def mode(self) -> float:
        return float(self._joint._posterior.centre[self._column])

    @property
    def mean(self) -> float:
        return self.mode if self._joint._posterior.df > 1 else math.nan

    @property
    def log_evidence(self) -> float | None:
        return self._joint.log_evidence

    def _hdi_log_odds(self, outside: float) -> float:
        return 0.0

    def _describe(self) -> str:
        df, loc, scale = self.dist.args
        return f"StudentT(df={df:g}, loc={loc:g}, scale={scale:g})"
