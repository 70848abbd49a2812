"""Whether a region where the function fails cuts into the posterior.

NaN is rejected as if the density were zero. That is right where the density falls off toward it, as
log x does. If instead the density is still high at the edge, nothing says what lies beyond.
"""

import numpy as np

from mhkernels.kernels.state import FAILED
from mhkernels.run.record import Run
from mhkernels.support.arrays import Floats
from mhkernels.target.failures import NAN
from mhkernels.target.parameters.space import at_positions
from mhkernels.warmup.counted import CountedTarget

RARE = 0.0005  # of a move's proposals: failures that no posterior mass lies near
# Of short steps from the draws, the share that crosses an edge is half the mass that it would cut
# from a normal posterior, in any dimension.
STEP, CROSSING = 0.5, 0.0015
LEAST_STEPS, MOST_STEPS, LEAST_CROSSINGS = 600, 2000, 2.5
FOLLOWED, HALVINGS = 16, 40
HIGH, FALLEN, STILL_FALLING = 3.0, 12.0, 0.5  # in log density
SPECK = 0.1  # the weight of a failure with good values on both sides


def cut_by_failures(run: Run, target: CountedTarget, positions: Floats, effort: int) -> str | None:
    """Describe the cut, if short steps from these draws find one. `effort` sets how many."""
    if not _fails_often(run):
        return None
    rng, count = target.rng, int(np.clip(effort / 5, LEAST_STEPS, MOST_STEPS))
    count = min(count, 4 * len(positions))
    inside, others = positions[rng.integers(len(positions), size=(2, count))]
    # A rotation about the mean leaves every direction as typical as it was.
    mean = positions.mean(axis=0)
    outside = mean + np.sqrt(1 - STEP**2) * (inside - mean) + STEP * (others - mean)
    failed = np.flatnonzero(np.isnan(target.raw_log_target(outside)))
    bar = max(CROSSING * count, LEAST_CROSSINGS)
    if len(failed) < bar:
        return None
    weights, edges = _follow(target, inside[failed[:FOLLOWED]], outside[failed[:FOLLOWED]])
    if len(failed) * weights.mean() < bar:
        return None
    edge = at_positions(target.space, edges[[weights.argmax()]]).natural[0]
    late = run.late_failures()
    kind = max(late, key=late.__getitem__)
    what = "gives NaN" if kind == NAN else f"raises {kind} ({run.tally.failures[kind].message})"
    return (
        f"The function {what} where the density is still high, as at "
        f"{run.layout.describe(edge)}, so part of the posterior may be cut off. If the density is "
        "zero there, declare bounds or return -inf. If not, make the computation stable: look for "
        "0 * log(0), or an exp that overflows."
    )


def _fails_often(run: Run) -> bool:
    if not run.tally.failures or run.tuning is None:
        return False
    counts = run.tuning.chains.outcomes
    return bool(np.any(counts[:, FAILED] > RARE * counts.sum(axis=1)))


def _follow(target: CountedTarget, inside: Floats, outside: Floats) -> tuple[Floats, Floats]:
    """Bisect toward each edge. Return how much of the density is left there, and the edges."""
    sides = [target.raw_log_target(outside + k * (outside - inside)) for k in (-1e-3, 1e-3)]
    speck = np.isfinite(sides).all(axis=0)
    start = target.log_target(inside)
    height, halfway = start.copy(), start
    for halving in range(HALVINGS):
        if not len(going := np.flatnonzero(~speck & (height > start - FALLEN))):
            break
        middle = (inside[going] + outside[going]) / 2
        found = target.raw_log_target(middle)
        good = ~np.isnan(found)
        inside[going[good]], height[going[good]] = middle[good], found[good]
        outside[going[~good]] = middle[~good]
        if halving == HALVINGS // 2:
            halfway = height.copy()
    # A power of the distance, however small, falls by the same amount with each halving.
    level = height > halfway - STILL_FALLING
    left = np.exp(np.minimum(np.nan_to_num(height - start + HIGH, nan=-np.inf), 0.0)) * level
    return np.where(speck, SPECK, left), outside
