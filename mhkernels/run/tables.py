"""A run's numbers as pandas tables."""

import warnings

import numpy as np
import pandas as pd

from mhkernels import diagnostics
from mhkernels.exceptions import ConvergenceWarning
from mhkernels.run.record import Run
from mhkernels.run.tuning_summary import acceptance_rates, mode_rows, move_labels
from mhkernels.support.arrays import Floats
from mhkernels.target.parameters.circular import circular_mean, rolled, unrolled

INTERVALS = {"hdi": diagnostics.hdi, "eti": diagnostics.eti}


def _by_label(run: Run, columns: dict[str, Floats], derived: dict[str, Floats]) -> pd.DataFrame:
    data = {name: np.append(values, derived.get(name, [])) for name, values in columns.items()}
    return pd.DataFrame(data, index=run.layout.labels + run.results.derived.labels)


def _summarize(draws: Floats, level: float) -> dict[str, Floats]:
    """Summarise silently: the verdict reports stuck chains, and constants are no fault."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return diagnostics.summarize(draws, level)


def summary(run: Run, level: float) -> pd.DataFrame:
    rows, space = run.rows, run.space
    columns = _summarize(unrolled(rows.draws, space.period), level)
    for i in np.flatnonzero(space.period):
        columns["mean"][i] = circular_mean(rows.draws[..., i], space.period[i])
    for name in ("mean", "median", "hdi_low", "hdi_high"):
        columns[name] = rolled(space, columns[name])
    return _by_label(run, columns, _summarize(rows.values[..., 1:], level))


def interval(run: Run, level: float, kind: str) -> pd.DataFrame:
    if kind not in INTERVALS:
        raise ValueError(f"kind must be 'hdi' or 'eti', not {kind!r}")
    rows, names = run.rows, ("low", "high")
    draws = unrolled(rows.draws, run.space.period)
    ends = [rolled(run.space, end) for end in INTERVALS[kind](draws, level)]
    derived = INTERVALS[kind](rows.values[..., 1:], level)
    return _by_label(
        run, dict(zip(names, ends, strict=True)), dict(zip(names, derived, strict=True))
    )


def frame(run: Run) -> pd.DataFrame:
    rows = run.rows
    chains, length, d = rows.draws.shape
    data = np.empty((chains, length, d + len(run.results.derived.labels)))
    data[..., :d], data[..., d:] = rows.draws, rows.values[..., 1:]
    index = pd.MultiIndex.from_product([range(chains), range(length)], names=["chain", "draw"])
    labels = run.layout.labels + run.results.derived.labels
    return pd.DataFrame(data.reshape(-1, len(labels)), index=index, columns=labels, copy=False)


def acceptance(run: Run) -> "pd.Series[float]":
    return pd.Series(acceptance_rates(run), index=move_labels(run), name="acceptance")


def modes(run: Run) -> pd.DataFrame:
    return pd.DataFrame(mode_rows(run), columns=["weight", "log_density", *run.layout.labels])
