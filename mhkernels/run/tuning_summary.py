"""Acceptance rates and modes, as plain arrays for tables and files."""

import numpy as np

from mhkernels.kernels.state import ACCEPTED, UNTRIED
from mhkernels.optimize.search import mode_shares
from mhkernels.run.record import Run, TuningSummary
from mhkernels.run.verdict import mode_point, spread_sample
from mhkernels.support.arrays import Floats
from mhkernels.target.parameters.space import at_positions


def tuning_summary(run: Run) -> TuningSummary:
    return TuningSummary(move_labels(run), acceptance_rates(run), mode_rows(run), run.results.first)


def move_labels(run: Run) -> list[str]:
    """The label of each row of acceptance."""
    if run.tuning:
        return run.tuning.chains.program.labels
    return run.results.summary.moves if run.results.summary else []


def acceptance_rates(run: Run) -> Floats:
    """Each move's rate: over all iterations where those are counted, else at the kept draws."""
    results, chains = run.results, run.tuning.chains if run.tuning else None
    if results.summary and results.summary.first == results.first:
        return results.summary.acceptance.copy()
    if chains and results.first == 0 and chains.iteration == results.kept * run.settings.thin:
        counts = chains.outcomes
        accepted, tried = counts[:, ACCEPTED], counts.sum(axis=1)
    else:  # the counts cover other iterations than these draws do
        flags = run.rows.flags[..., : len(move_labels(run))]
        accepted, tried = (flags == ACCEPTED).sum(axis=(0, 1)), (flags != UNTRIED).sum(axis=(0, 1))
    return np.asarray(accepted / np.where(tried > 0, tried, np.nan))


def mode_rows(run: Run) -> Floats:
    """The weight, log density and point of each mode, heaviest first."""
    if run.results.summary:
        return run.results.summary.modes.copy()
    rows = []
    if (tuning := run.tuning) and tuning.modes:
        weights = tuning.mode_weights
        if not run.results.problems:
            weights = mode_shares(tuning.modes, spread_sample(run, 100_000).position)
        for mode, weight in zip(tuning.modes, weights, strict=True):
            jacobian = at_positions(run.space, mode.position[None]).log_jacobian[0]
            if weight > 0.001:
                rows.append([weight, mode.value - jacobian, *mode_point(run, mode.position)])
    rows.sort(key=lambda row: -row[0])
    return np.array(rows).reshape(-1, 2 + len(run.space.kind))
