"""The result of maximising."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from mhkernels.support.arrays import Floats
from mhkernels.support.display import as_html, as_text
from mhkernels.target.parameters.circular import rolled
from mhkernels.target.parameters.layout import Layout, Names
from mhkernels.target.parameters.space import with_periods

if TYPE_CHECKING:
    import pandas as pd

    from mhkernels.kernels.state import Space


@dataclass(frozen=True, repr=False, eq=False)
class Maximum:
    """The highest point found, on the natural scale, with the curvature there.

    Attributes:
        log_density: The function's own value at the estimate, with no Jacobian.
        problems: Why the estimate is not a smooth, interior peak, and what to do.
        notes: What else is worth knowing, such as another peak of the same height.
        evaluations: At how many points the function was evaluated.
        compiled: Whether it ran as compiled code.
        seed: Repeats the search. None where there was none.
    """

    _layout: Layout
    _estimate: Floats
    _cov: Floats
    log_density: float
    problems: list[str]
    notes: list[str]
    evaluations: int
    _profile: Callable[[float, list[int]], Floats] | None
    compiled: bool = field(default=False, kw_only=True)
    seed: int | None = field(default=None, kw_only=True)
    _space: "Space | None" = field(default=None, kw_only=True)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the function out of a pickle, as a `Fit` does."""
        return {**vars(self), "_profile": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickle, with new periods: release 0.1.0 kept something else in their place."""
        vars(self).update(state, _space=state["_space"] and with_periods(state["_space"]))

    @property
    def names(self) -> list[str]:
        return list(self._layout.labels)

    @property
    def converged(self) -> bool:
        """Whether the estimate is a smooth peak, strictly inside its bounds."""
        return not self.problems

    @property
    def estimate(self) -> "pd.Series[float]":
        return self._series(self._estimate, "estimate")

    @property
    def stderr(self) -> "pd.Series[float]":
        """From the observed information. NaN for a parameter that `problems` names."""
        return self._series(np.sqrt(np.diagonal(self._cov)), "stderr")

    @property
    def cov(self) -> "pd.DataFrame":
        """The inverse of the observed information."""
        import pandas as pd

        return pd.DataFrame(self._cov, index=self.names, columns=self.names, copy=True)

    def __getitem__(self, name: str) -> Any:
        """The estimate of one parameter, in the shape that it has in `start`."""
        return self._estimate[self._layout.columns(name, "maximum[name]")]

    def interval(
        self, level: float = 0.95, kind: str = "wald", names: Names = None
    ) -> "pd.DataFrame":
        """`low` and `high` by label.

        A Wald interval is symmetric about the estimate. With `kind="profile"` the interval holds
        the values that a likelihood-ratio test accepts, which calls the function again.
        """
        import pandas as pd

        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level!r}")
        columns = self._layout.select(names)
        if kind == "wald":
            half = special.ndtri(0.5 + level / 2) * np.sqrt(np.diagonal(self._cov))
            both = [self._estimate - half, self._estimate + half]
            both = [rolled(self._space, end) for end in both] if self._space else both
            ends = np.column_stack(both)[columns]
        elif kind != "profile":
            raise ValueError(f"kind must be 'wald' or 'profile', not {kind!r}")
        elif self._profile is None:
            raise ValueError(
                "a profile needs a search that finished, and its function, which a pickled result "
                "does not hold: maximize again"
            )
        else:
            ends = self._profile(level, columns)
        labels = [self._layout.labels[i] for i in columns]
        return pd.DataFrame(ends, index=labels, columns=["low", "high"])

    def summary(self, level: float = 0.95, kind: str = "wald") -> "pd.DataFrame":
        """The estimate, its standard error and an interval, by label."""
        table = self.interval(level, kind)
        table.insert(0, "estimate", self.estimate)
        table.insert(1, "stderr", self.stderr)
        return table

    def _series(self, values: Floats, name: str) -> "pd.Series[float]":
        import pandas as pd

        return pd.Series(values.copy(), index=self._index.view(), name=name, copy=False)

    @cached_property
    def _index(self) -> "pd.Index[str]":
        import pandas as pd

        return pd.Index(self.names)

    def _facts(self) -> str:
        how = "compiled" if self.compiled else "in Python"
        return f"{self.evaluations:,} evaluations, {how}, seed {self.seed}"

    def _lines(self) -> list[str]:
        verdict = "converged" if self.converged else "NOT converged"
        headline = f"Maximum: log density {self.log_density:.9g}, {verdict} ({self._facts()})"
        return [headline, *self.problems, *self.notes]

    def __repr__(self) -> str:
        return as_text(self._lines(), self.summary(), "{:.6g}".format)

    def _repr_html_(self) -> str:
        return as_html(self._lines(), self.summary(), "{:.6g}".format)
