"""Going on with draws whose tuning this release cannot read."""

import numpy as np

from mhkernels.engine.stepper import Stepper
from mhkernels.kernels.state import ACCEPTED, FAILED, REJECTED, Trace
from mhkernels.run.record import Run
from mhkernels.target.parameters.space import at_natural
from mhkernels.warmup.tuner import Tuning


def graft(run: Run, tuning: Tuning, stepper: Stepper) -> None:
    """Put freshly tuned chains at the run's last draws, so that theirs follow on."""
    chains, walkers = tuning.chains, tuning.chains.walkers
    cold, labels = slice(None, None, chains.program.rungs), chains.program.labels
    width = walkers.points.values.shape[1]
    last = at_natural(run.space, run.rows.draws[:, -1], width, walkers.points.position[cold])
    stepper.evaluate(last.natural, last.values)
    usable = np.isfinite(last.values[:, 0] + last.log_jacobian)
    for array, new in zip(walkers.points, last, strict=True):
        array[cold][usable] = new[usable]
    chains.iteration = chains.reached = run.kept * run.settings.thin
    flags = np.zeros((chains.count, run.kept, len(labels)), np.uint8)
    rows = {label: row for row, label in enumerate(labels)}
    for old, label in enumerate(run.relic.moves if run.relic else ()):
        if label in rows:
            flags[..., rows[label]] = run.trace.flags[:, : run.kept, old]
    for outcome in (REJECTED, ACCEPTED, FAILED):
        walkers.counts[cold, :, outcome] = np.sum(flags == outcome, axis=1)
    draws, values = (array[:, : run.kept] for array in run.trace[:2])
    run.trace, run.next_check = Trace(draws, values, flags), run.kept
