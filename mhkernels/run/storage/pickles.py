"""Fits that release 0.1.0 pickled, as its own objects. Later pickles hold a file's arrays."""

from dataclasses import replace

from mhkernels.run.figures import figures
from mhkernels.run.record import Run
from mhkernels.target.parameters.space import with_periods


def migrated(run: Run) -> Run:
    """The run as it would be read from that release's file: whole, but for its tuning."""
    run = replace(run, space=with_periods(run.space))
    for mode in run.tuning.modes if run.tuning else ():
        vars(mode)["period"] = run.space.period
    return replace(
        run, relic=figures(run), tuning=None, warm_start=None, journal=[], may_restart=False
    )
