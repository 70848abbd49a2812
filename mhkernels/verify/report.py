"""Many comparisons of shares, and the one verdict that they add up to."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mhkernels.support import checks
from mhkernels.support.arrays import Floats
from mhkernels.support.display import as_html, as_text

if TYPE_CHECKING:
    import pandas as pd

FALSE_ALARM = 1e-6
# Distributions are compared at these quantiles, which need no moment to exist.
LEVELS = np.array([0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99])
LOG_DENSITY = "log density"
MOST_PROBLEMS_SHOWN = 5


class Comparison(NamedTuple):
    """How often something happened to one quantity, beside how often it should have."""

    event: str
    found: float
    expected: float
    p_value: float


def checked_rate(false_alarm: float) -> float:
    if checks.positive("false_alarm", false_alarm) >= 1:
        raise ValueError(f"false_alarm must be a probability below 1, not {false_alarm}")
    return float(false_alarm)


def two_sided(distribution: Any, counts: Any) -> Floats:
    """Exact p-values of counts under a frozen discrete distribution."""
    tail = np.minimum(distribution.cdf(counts), distribution.sf(counts - 1))
    return np.asarray(np.minimum(1.0, 2 * tail))


class Report:
    """True if the check passed. A correct subject fails with probability at most `false_alarm`.

    `p_value` allows for all the comparisons made, by Bonferroni's inequality. `problems` says what
    failed, and `table` has the least likely comparison for each quantity.
    """

    def __init__(
        self,
        title: str,
        comparisons: Mapping[str, Sequence[Comparison]],
        false_alarm: float,
        problems: Sequence[str] = (),
        columns: Mapping[str, Mapping[str, float]] | None = None,
    ) -> None:
        self.title, self.false_alarm, self._columns = title, false_alarm, columns or {}
        count = sum(map(len, comparisons.values()))
        self._worst: dict[str, Comparison] = {}
        for label, own in comparisons.items():
            if own:
                worst = min(own, key=lambda c: (c.p_value, -abs(c.found - c.expected)))
                self._worst[label] = worst._replace(p_value=min(1.0, count * worst.p_value))
        ranked = sorted(self._worst.items(), key=lambda item: item[1].p_value)
        self.p_value = ranked[0][1].p_value if ranked else 1.0
        self.problems = [*problems] + [
            f"{label}: {c.event} in {c.found:.1%} of cases, not {c.expected:.1%} "
            f"(p = {c.p_value:.1g})."
            for label, c in ranked
            if not c.p_value >= false_alarm
        ]

    @property
    def passed(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.passed

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        table = pd.DataFrame(
            list(self._worst.values()), index=list(self._worst), columns=list(Comparison._fields)
        )
        return table.assign(**{name: pd.Series(by) for name, by in self._columns.items()})

    def _lines(self) -> list[str]:
        verdict = "Passed" if self.passed else "FAILED"
        hidden = len(self.problems) - MOST_PROBLEMS_SHOWN
        return [
            f"{verdict}: {self.title}, at a false-alarm rate of {self.false_alarm:g}.",
            *self.problems[:MOST_PROBLEMS_SHOWN],
            *[f"There are {hidden:,} more in `problems`."] * (hidden > 0),
        ]

    def __repr__(self) -> str:
        return as_text(self._lines(), self.table if self._worst else None, "{:.4g}".format)

    def _repr_html_(self) -> str:
        return as_html(self._lines(), self.table, "{:.4g}".format)
