"""A regression's maximum and posterior, which can also predict."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mhkernels import diagnostics
from mhkernels.fit import Fit
from mhkernels.optimize.maximum import Maximum
from mhkernels.support.arrays import Floats, Ints

if TYPE_CHECKING:
    from mhkernels.models.base import RegressionModel

MOST_BLOCK_VALUES = 2**22


@dataclass(frozen=True, repr=False, eq=False)
class ModelMaximum(Maximum):
    """A `Maximum` of a `model`. Its `log_density` is the log likelihood, with all constants."""

    model: "RegressionModel"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    @property
    def nobs(self) -> int:
        return self.model.nobs

    @property
    def aic(self) -> float:
        """Akaike's information criterion. As in R, sigma2 counts as a parameter."""
        return 2 * self._parameter_count() - 2 * self.log_density

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs)) * self._parameter_count() - 2 * self.log_density

    def predict(self, data: Any = None, **exposure: Any) -> "pd.Series[float]":
        """The expected response in each row of `data`, or of the model's own data."""
        rows, offset = self.model.new_rows(data, **exposure)
        eta = rows.X @ np.nan_to_num(self._estimate[: rows.X.shape[1]]) + offset
        return pd.Series(self.model.expected(eta), index=rows.index, name=self.model.response)

    def _parameter_count(self) -> int:
        return int(np.count_nonzero(~np.isnan(self._estimate)))

    def _facts(self) -> str:
        return f"AIC {self.aic:.7g}"

    def _lines(self) -> list[str]:
        return [repr(self.model), *super()._lines()]


class ModelFit(Fit):
    """A `Fit` that knows its `model`."""

    def __init__(self, fit: Fit, model: "RegressionModel", columns: Ints) -> None:
        super().__init__(fit._run, fit._job)
        self.model, self._design_columns = model, columns

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelFit, (Fit(self._run), self.model, self._design_columns)

    @property
    def observed(self) -> dict[str, Floats]:
        return {self.model.response: self.model.y}

    def pointwise_log_likelihood(self) -> dict[str, Floats]:
        """Each observation's log likelihood, (chains, draws, n), under the response's name."""
        rows, offset = self.model.new_rows(None)
        return {self.model.response: self.model.pointwise(*self._parameters(rows.X, offset))}

    def predictive(
        self, data: Any = None, kind: str = "observation", *, seed: Any = None, **exposure: Any
    ) -> Floats:
        """A new "observation", or its "mean", for each draw and row: (chains, draws, rows)."""
        rows, offset = self.model.new_rows(data, **exposure)
        return self._draw(rows.X, offset, kind, self._generator(seed))

    def predict(
        self,
        data: Any = None,
        kind: str = "observation",
        level: float = 0.95,
        *,
        seed: Any = None,
        **exposure: Any,
    ) -> pd.DataFrame:
        """`mean`, `sd`, `low` and `high` for each row, of a new "observation" or of its "mean".

        The interval is equal-tailed. A row with a missing predictor gets NaN.
        """
        rows, offset = self.model.new_rows(data, **exposure)
        offset, rng = np.broadcast_to(offset, len(rows.X)), self._generator(seed)
        table = np.full((len(rows.X), 4), np.nan)
        known = np.flatnonzero(np.isfinite(rows.X).all(axis=1) & np.isfinite(offset))
        length = max(1, MOST_BLOCK_VALUES // self.log_density.size)
        for first in range(0, len(known), length):
            block = known[first : first + length]
            draws = self._draw(rows.X[block], offset[block], kind, rng)
            means = (
                draws if kind == "mean" else self._draw(rows.X[block], offset[block], "mean", rng)
            )
            spread = [draws.std(axis=(0, 1), ddof=1), *diagnostics.eti(draws, level)]
            table[block] = np.column_stack([means.mean(axis=(0, 1)), *spread])
        return pd.DataFrame(table, index=rows.index, columns=["mean", "sd", "low", "high"])

    def _generator(self, seed: Any) -> np.random.Generator:
        """The generator for predictions. By default they repeat, on a stream that no chain used."""
        return np.random.default_rng([self.seed, 2**32 - 1] if seed is None else seed)

    def _parameters(self, X: Floats, offset: Floats | float) -> tuple[Floats, Floats]:
        count = len(self._design_columns)
        eta = self.draws[..., :count] @ X[:, self._design_columns].T + offset
        return eta, self.draws[..., count:]

    def _draw(
        self, X: Floats, offset: Floats | float, kind: str, rng: np.random.Generator
    ) -> Floats:
        if kind not in ("mean", "observation"):
            raise ValueError(f"kind must be 'mean' or 'observation', not {kind!r}")
        eta, auxiliary = self._parameters(X, offset)
        if kind == "mean":
            return self.model.expected(eta)
        missing = np.isnan(eta)
        responses = self.model.simulate(np.where(missing, 0, eta), auxiliary, rng)
        return np.where(missing, np.nan, responses)

    def _headline(self) -> str:
        return f"{self.model!r}. {super()._headline()}"
