"""Simulation-based calibration (Talts and others, 2018).

The log density is ranked beside the parameters, as it depends on all of them and on the data.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
from scipy import stats

from mhkernels.exceptions import ConvergenceWarning
from mhkernels.kernels.state import Space
from mhkernels.sampling import sample
from mhkernels.support import checks
from mhkernels.support.arrays import Floats, Ints
from mhkernels.support.progress import ProgressBar
from mhkernels.target.compilation import agree
from mhkernels.target.model import Density, as_args, model_on, slots_of
from mhkernels.target.parameters.space import read_bounds
from mhkernels.target.parameters.start import Start
from mhkernels.verify.exact import independent_draws
from mhkernels.verify.report import (
    FALSE_ALARM,
    LEVELS,
    LOG_DENSITY,
    Comparison,
    Report,
    checked_rate,
    two_sided,
)

RANKED = 99  # draws that each true value is ranked among
ESS = 400  # four for each of those, so that they are as good as independent
LEAST_REPLICATIONS = 20
MOST_UNCONVERGED = 0.05


class CalibrationReport(Report):
    """A report with `ranks`, (replications, names) from 0 to `draws`, and `unconverged`."""

    def __init__(
        self,
        names: list[str],
        ranks: Ints,
        unconverged: int,
        false_alarm: float,
        problems: Sequence[str],
    ) -> None:
        self.names, self.ranks, self.draws, self.unconverged = names, ranks, RANKED, unconverged
        comparisons = {name: _compare(column) for name, column in zip(names, ranks.T, strict=True)}
        title = f"calibration over {len(ranks):,} replications"
        super().__init__(title, comparisons, false_alarm, problems)

    def plot(self, **options: Any) -> Any:
        """Histograms of the ranks, which should be flat. See `mh.plots.ranks` for the options."""
        return import_module("mhkernels.plots").ranks(self.ranks, self.draws, self.names, **options)


def calibration(
    prior: Any,
    simulate: Callable[[Any, np.random.Generator], Any],
    log_density: Callable[..., Any],
    *,
    replications: int = 200,
    seed: int | np.random.Generator | None = None,
    false_alarm: float = FALSE_ALARM,
    progress: bool | None = None,
    **options: Any,
) -> CalibrationReport:
    """Whether `log_density` is the posterior of the model that `prior` and `simulate` describe.

    Each replication draws parameters, simulates data, and samples. If all is right, the rank of
    the true value among the draws is uniform, and exact binomial tests check that it is.

    Args:
        prior: A function `(rng)` that returns parameters in the form of a `start`; or a frozen
            SciPy distribution, or a list or dict of independent ones.
        simulate: `simulate(parameters, rng)` returns the data. One value, or a tuple of them,
            follows `args` in the call of `log_density`; a dict is passed by name.
        false_alarm: The most probability that a correct model fails, if its fits converge.
        options: Passed to `mh.sample`: `args`, `bounds`, `moves` and so on.
    """
    false_alarm, rng = checked_rate(false_alarm), np.random.default_rng(seed)
    replications = checks.count("replications", replications, LEAST_REPLICATIONS)
    drawn = independent_draws(prior, 2 * replications, rng, options.get("names"), "prior")
    checks.count("the number of draws from the prior", len(drawn.points), 2 * replications)
    space = read_bounds(options.get("bounds"), drawn.layout)
    args, kwargs = as_args(options.pop("args", ())), dict(options.pop("kwargs", None) or {})
    options = {"ess": ESS, **options}
    ranks, unconverged, problems, bar = [], 0, [], ProgressBar(progress)
    try:
        for pair in drawn.points[: 2 * replications].reshape(replications, 2, -1):
            data = simulate(_parameters(drawn, space, pair[0]), rng)
            given = _with_data(args, kwargs, data)
            values = _log_densities(log_density, drawn._replace(points=pair), space, given, options)
            if not np.isfinite(values[0]):
                problems.append(
                    f"The log density is {values[0]} at {drawn.layout.describe(pair[0])}, though "
                    "the data were simulated from there."
                )
                break
            # A start at the truth would hide a failure to find it.
            start = _parameters(drawn, space, pair[int(np.isfinite(values[1]))])
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                fit = sample(log_density, start, seed=rng, progress=False, **given, **options)
            if not fit.compiled:
                options["compile"] = False
            unconverged += not fit.converged
            ranks.append(_ranks(fit.draws, fit.log_density, pair[0], values[0], rng))
            bar.update("calibration", len(ranks), replications, "replications")
    except Exception as error:
        error.add_note(f"This was replication {len(ranks)} of the calibration.")
        raise
    finally:
        bar.close()
    if unconverged > MOST_UNCONVERGED * replications:
        problems.append(f"{unconverged:,} fits did not converge, so their ranks mean little.")
    names = [*drawn.layout.labels, LOG_DENSITY]
    table = np.array(ranks, np.int64).reshape(-1, len(names))
    return CalibrationReport(names, table, unconverged, false_alarm, problems)


def _parameters(drawn: Start, space: Space, point: Floats) -> Any:
    """A flat point in the form that the prior gave."""
    values = {slot.name: slot.take(point) for slot in slots_of(drawn, space)}
    return values if drawn.style == "named" else values["x"]


def _with_data(args: tuple[Any, ...], kwargs: dict[str, Any], data: Any) -> dict[str, Any]:
    if data is None:
        raise TypeError("simulate returned None, not data: is a `return` missing?")
    if isinstance(data, Mapping):
        return {"args": args, "kwargs": {**kwargs, **data}}
    return {"args": (*args, *(data if isinstance(data, tuple) else (data,))), "kwargs": kwargs}


def _log_densities(
    function: Callable[..., Any],
    start: Start,
    space: Space,
    given: Mapping[str, Any],
    options: Mapping[str, Any],
) -> Floats:
    density = Density(
        function,
        **given,
        terms=options.get("terms", False),
        form="pair" if options.get("derived") is True else "value",
        compile=False,
        vectorized=options.get("vectorized", False),
    )
    return model_on(density, start, space, strict=False).points.values[:, 0]


def _ranks(
    draws: Floats, log_density: Floats, truth: Floats, value: float, rng: np.random.Generator
) -> Ints:
    """The rank of the truth among evenly spaced draws, with ties broken at random."""
    if log_density.size < RANKED:
        raise ValueError(f"each fit needs at least {RANKED} draws, but one has {log_density.size}")
    picks = np.unravel_index(
        (np.arange(RANKED) + 1) * log_density.size // RANKED - 1, draws.shape[:2]
    )
    # Compiled code and Python round differently, which must not split a tie.
    values = np.where(agree(log_density[picks], np.asarray(value)), value, log_density[picks])
    table, true = np.column_stack([draws[picks], values]), np.append(truth, value)
    return np.asarray(
        np.sum(table < true, axis=0) + rng.integers(np.sum(table == true, axis=0) + 1)
    )


def _compare(ranks: Ints) -> list[Comparison]:
    """Compare ranks with uniform ones: low ranks show a shift, and central ones a wrong spread."""
    if not len(ranks):
        return []
    limits = np.round(LEVELS * (RANKED + 1)).astype(int)
    events = [(f"rank below {k}", ranks < k, k) for k in limits]
    for k in limits[limits < RANKED / 2]:
        inside = (ranks >= k) & (ranks <= RANKED - k)
        events.append((f"rank from {k} to {RANKED - k}", inside, RANKED + 1 - 2 * k))
    texts, happened, widths = zip(*events, strict=True)
    counts, shares = np.sum(happened, axis=1), np.array(widths) / (RANKED + 1)
    p_values = two_sided(stats.binom(len(ranks), shares), counts)
    return list(map(Comparison, texts, counts / len(ranks), shares, p_values))
