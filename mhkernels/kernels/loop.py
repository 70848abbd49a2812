"""The kernels that Python calls."""

from typing import NamedTuple

from mhkernels.kernels.accept import copy_row
from mhkernels.kernels.evaluate import evaluate, request
from mhkernels.kernels.joint import joint_update, walk_update
from mhkernels.kernels.lookahead import TOP_UP
from mhkernels.kernels.state import (
    BACTRIAN_SWEEP,
    FITTED_SWEEP,
    GAUSSIAN_SWEEP,
    HAMILTONIAN,
    SWAP,
    UNTRIED,
    WALK,
    Differentiator,
    Plan,
    Points,
    Space,
    Target,
    Trace,
    Walkers,
    Work,
)
from mhkernels.kernels.tempering import swap
from mhkernels.kernels.transform import constrain, unconstrain
from mhkernels.support.arrays import Floats, Ints
from mhkernels.support.jit import compact_kernel, kernel
from mhkernels.support.numba_internals import call_kernel


class Recording(NamedTuple):
    """Which iterations go into the trace, and in what form."""

    iteration: int  # how many came before this call
    thin: int
    rungs: int
    stored: int  # how many leading values to keep
    natural: bool  # keep natural values, or else positions


@compact_kernel
def advance(
    target: Target,
    by: Differentiator,
    space: Space,
    plan: Plan,
    walkers: Walkers,
    work: Work,
    schedule: Ints,
    trace: Trace,
    recording: Recording,
) -> int:
    """Apply each row of `schedule`, a list of moves, to all walkers; return the rows finished.

    If that is not all of them, the kept draws stand but `walkers` is spoilt.
    """
    points = walkers.points
    kept = points.natural if recording.natural else points.position
    draw, skipped = divmod(recording.iteration, recording.thin)
    for iteration in range(len(schedule)):
        for turn in range(schedule.shape[1]):
            m = schedule[iteration, turn]
            kind = plan.moves[m].kind
            if kind == SWAP:
                swap(plan.moves[m], plan.beta, recording.rungs, walkers, work.candidates)
            elif kind in (GAUSSIAN_SWEEP, BACTRIAN_SWEEP, FITTED_SWEEP):
                if not call_kernel(work.routines[m, 0], (target, space, plan, m, walkers, work)):
                    return iteration
            elif kind == HAMILTONIAN:
                if not call_kernel(
                    work.routines[m, 0], (target, by, space, plan, m, walkers, work)
                ):
                    return iteration
            elif kind == WALK and not work.queue[TOP_UP]:
                if not walk_update(target, space, plan, m, walkers, work):
                    return iteration
            elif not joint_update(target, space, plan, m, walkers, work):
                return iteration
        skipped += 1
        if skipped < recording.thin:
            continue
        for chain in range(len(trace.draws)):
            w = chain * recording.rungs
            copy_row(kept, w, trace.draws[chain], draw)
            for i in range(recording.stored):
                trace.values[chain, draw, i] = points.values[w, i]
            for row in range(trace.flags.shape[2]):
                trace.flags[chain, draw, row] = walkers.flags[w, row]
                walkers.flags[w, row] = UNTRIED
        draw, skipped = draw + 1, 0
    return len(schedule)


@kernel
def from_positions(space: Space, points: Points) -> None:
    """Fill in the points from their positions, and mark those inside the space as pending."""
    for k in range(len(points.position)):
        request(points, k, constrain(space, points, k, 0, len(space.kind)))


@kernel
def from_natural(space: Space, points: Points) -> None:
    """As `from_positions`, from their natural values."""
    for k in range(len(points.position)):
        request(points, k, unconstrain(space, points, k))


@kernel
def evaluate_pending(target: Target, natural: Floats, values: Floats) -> bool:
    return evaluate(target, natural, values, 0, len(natural))
