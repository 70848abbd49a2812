"""The documented part of a file: all that a `Fit` shows, in a form that every release reads.

Entries may be added here, with a default for older files. None may be dropped or change meaning.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mhkernels.kernels import state
from mhkernels.kernels.state import Space, Trace
from mhkernels.run.record import Goal, Progress, Results, Run, Settings, TuningSummary
from mhkernels.run.storage.npz import Arrays
from mhkernels.run.tuning_summary import tuning_summary
from mhkernels.target.evaluator import Tally
from mhkernels.target.failures import Failure
from mhkernels.target.parameters.layout import Layout
from mhkernels.target.parameters.space import with_periods
from mhkernels.target.parameters.start import Start

KINDS = {
    state.FREE: "free",
    state.INTERVAL: "interval",
    state.INTEGER: "integer",
    state.PERIODIC: "periodic",
    state.ORDERED: "ordered",
    state.SIMPLEX: "simplex",
}


def to_arrays(run: Run) -> tuple[Arrays, dict[str, Any]]:
    """The documented arrays of the run's file, and its metadata."""
    rows, space, settings, shown = run.rows, run.space, run.settings, tuning_summary(run)
    arrays = {
        "draws": rows.draws,
        "names": np.array(run.layout.labels, str),
        "log_density": rows.values[..., 0],
        "derived": rows.values[..., 1:],
        "derived_names": np.array(run.results.derived.labels, str),
        "flags": rows.flags[..., : len(shown.moves)],
        "move_names": np.array(shown.moves, str),
        "acceptance": shown.acceptance,
        "modes": shown.modes,
        "start": run.results.before,
        "given_start": run.settings.start.points,
        "given_log_density": run.results.start_values,
        "bound_kinds": np.array([KINDS[kind] for kind in space.kind.tolist()], str),
        "bounds": np.column_stack([space.low, space.high]),
        "bound_groups": np.column_stack([space.start, space.stop]),
    }
    metadata = {
        "parameters": dict(run.layout.shapes),
        "derived": dict(run.results.derived.shapes),
        "start_style": run.settings.start.style,
        "start_per_chain": run.settings.start.per_chain,
        "seed": settings.seed,
        "warmup": settings.warmup,
        "thin": settings.thin,
        "search": settings.search,
        "terms": settings.terms,
        "moves": settings.moves,
        "ess": run.goal.ess,
        "draws": run.goal.draws,
        "discarded": run.results.first,
        "evaluations": int(run.tally.evaluations),
        "compiled": run.tally.compiled,
        "converged": not run.results.problems,
        "problems": run.results.problems,
        "failures": {
            kind: {
                "count": int(failure.count),
                "point": [x if math.isfinite(x) else str(x) for x in failure.point.tolist()],
                "message": failure.message,
                "numerical": failure.numerical,
            }
            for kind, failure in run.tally.failures.items()
        },
    }
    return arrays, metadata


def _trace(arrays: Arrays, first: int) -> Trace:
    """The saved rows, after `first` blank ones in the place of those that were discarded."""
    values = np.concatenate([arrays["log_density"][..., None], arrays["derived"]], axis=2)
    parts = [arrays["draws"], values, arrays["flags"]]
    return Trace(*(np.pad(part, [(0, 0), (first, 0), (0, 0)]) if first else part for part in parts))


def from_arrays(arrays: Arrays, metadata: Mapping[str, Any], progress: Progress) -> Run:
    """The inverse of `to_arrays`, for a run that goes on from `progress`."""
    chains, length, _ = arrays["draws"].shape
    first = metadata["discarded"]
    settings = {name: metadata[name] for name in ("seed", "warmup", "thin", "search", "terms")}
    start = Start(
        layout=_layout(metadata["parameters"]),
        points=arrays["given_start"],
        style=metadata["start_style"],
        per_chain=metadata["start_per_chain"],
    )
    failures = {
        kind: Failure(one["count"], np.array(one["point"], float), one["message"], one["numerical"])
        for kind, one in metadata["failures"].items()
    }
    moves = arrays["move_names"].tolist()
    summary = TuningSummary(moves, arrays["acceptance"], arrays["modes"], first)
    results = Results(
        trace=_trace(arrays, first),
        before=arrays["start"],
        start_values=arrays["given_log_density"],
        derived=_layout(metadata["derived"]),
        first=first,
        kept=first + length,
        problems=metadata["problems"],
        summary=None if progress.tuning else summary,
    )
    return Run(
        Settings(start, _space(arrays), chains=chains, moves=metadata["moves"], **settings),
        Goal(metadata["ess"], metadata["draws"]),
        results,
        progress,
        Tally(metadata["evaluations"], failures, metadata["compiled"]),
    )


def _layout(shapes: Mapping[str, list[int]]) -> Layout:
    return Layout({name: tuple(shape) for name, shape in shapes.items()})


def _space(arrays: Arrays) -> Space:
    codes = {name: kind for kind, name in KINDS.items()}
    kind = np.array([codes[name] for name in arrays["bound_kinds"].tolist()])
    low, high = arrays["bounds"].T.copy()
    start, stop = arrays["bound_groups"].T.copy()
    return with_periods(Space(kind, low, high, np.zeros(len(kind)), start, stop))
