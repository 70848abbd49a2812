"""Fits that release 0.1.0 pickled, as its own objects. Later pickles hold a file's arrays."""

from dataclasses import replace
from typing import Any

from mhkernels.run.record import Goal, Progress, Results, Run, Settings, TuningSummary
from mhkernels.run.tuning_summary import tuning_summary
from mhkernels.target.evaluator import Tally
from mhkernels.target.parameters.space import with_periods


def migrated(old: Any) -> Run:
    """The run as it would be read from that release's file: whole, but for its tuning."""
    space = with_periods(old.space)
    settings = Settings(old.start, space, **vars(old.settings))
    results = Results(
        old.trace, old.before, old.start_values, old.derived, old.first, old.kept, old.problems
    )
    tally = Tally(old.evaluations, old.failures, old.compiled)
    run = Run(settings, Goal(**vars(old.goal)), results, Progress(old.tuning), tally)
    for mode in old.tuning.modes if old.tuning else ():
        vars(mode)["period"] = space.period
    summary = TuningSummary(**vars(old.relic)) if old.relic else tuning_summary(run)
    progress = Progress(may_restart=False, other_release=True)
    return replace(run, results=replace(results, summary=summary), progress=progress)
