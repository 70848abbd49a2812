"""Going on with draws whose tuning is lost: to another release, or because it proved wrong."""

import numpy as np

from mhkernels.engine.chains import each
from mhkernels.engine.stepper import Stepper
from mhkernels.kernels.state import ACCEPTED, DIVERGED, FAILED, REJECTED, Trace
from mhkernels.run.record import Run
from mhkernels.run.tuning_summary import mode_rows, move_labels
from mhkernels.support.arrays import Floats
from mhkernels.target.parameters.space import at_natural
from mhkernels.warmup.counted import LEAST_WINDOW_DRAWS, MOST_WINDOW_DRAWS, MOST_WINDOW_VALUES
from mhkernels.warmup.tuner import SavedDraws, Tuning


def late_positions(run: Run) -> Floats:
    """(chains, n, d): as many draws as warm-up can learn from, leaving out the first fifth."""
    chains, length, d = run.rows.draws.shape
    room = max(LEAST_WINDOW_DRAWS, min(2 * MOST_WINDOW_DRAWS, MOST_WINDOW_VALUES // d) // chains)
    draws = run.rows.draws[:, length // 5 :: -(-length // room)]
    return at_natural(run.space, draws.reshape(-1, d)).position.reshape(draws.shape)


def saved_draws(run: Run) -> SavedDraws:
    """What a new warm-up can learn from the run."""
    modes = at_natural(run.space, mode_rows(run)[:, 2:]).position
    return SavedDraws(late_positions(run), modes)


def joined(run: Run, tuning: Tuning, stepper: Stepper) -> Trace:
    """Put newly tuned chains at the run's last draws. Return its trace, with their moves' flags."""
    chains, walkers, kept = tuning.chains, tuning.chains.walkers, run.results.kept
    cold, labels = slice(None, None, chains.program.rungs), chains.program.labels
    width = walkers.points.values.shape[1]
    last = at_natural(run.space, run.rows.draws[:, -1], width, walkers.points.position[cold])
    stepper.evaluate(last.natural, last.values)
    usable = np.isfinite(last.values[:, 0] + last.log_jacobian)
    for array, new in zip(walkers.points, last, strict=True):
        array[cold][usable] = new[usable]
    chains.iteration = chains.reached = kept * run.settings.thin
    draws, values, old_flags = each(lambda array: array[:, :kept], run.results.trace)
    flags = np.zeros((chains.count, kept, len(labels)), np.uint8)
    rows = {label: row for row, label in enumerate(labels)}
    for old, label in enumerate(move_labels(run)):
        if label in rows:
            flags[..., rows[label]] = old_flags[..., old]
    for outcome in (REJECTED, ACCEPTED, FAILED, DIVERGED):
        walkers.counts[cold, :, outcome] = np.sum(flags == outcome, axis=1)
    return Trace(draws, values, flags)
