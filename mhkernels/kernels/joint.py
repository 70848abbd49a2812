"""One Metropolis-Hastings update of several coordinates at once, for walkers in lockstep."""

from typing import Any

import numpy as np

from mhkernels.kernels import lookahead
from mhkernels.kernels.accept import accepts, copy_point, copy_row, log_target_ratio, record
from mhkernels.kernels.evaluate import call, evaluate, request
from mhkernels.kernels.fitted import apply_warp, draw_latent, mixture_log_density
from mhkernels.kernels.noncentred import carry_locals
from mhkernels.kernels.proposals import from_others, walk
from mhkernels.kernels.state import (
    ARCHIVE,
    CRANK_NICOLSON,
    INDEPENDENT,
    USER,
    WALK,
    Plan,
    Points,
    Space,
    Target,
    Walkers,
    Work,
)
from mhkernels.kernels.transform import constrain, unconstrain
from mhkernels.support.arrays import Floats, Ints
from mhkernels.support.jit import inline, subroutine


@subroutine
def _propose_by_user(
    space: Space,
    on: Ints,
    proposer: Ints,
    exchange: Floats,
    current: Points,
    candidates: Points,
    correction: Floats,
) -> bool:
    """Fill the candidates from the user's proposal. False means that the kernel must return.

    The user proposes on the natural scale, so the correction cancels our Jacobians.
    """
    count, size = len(current.position), len(on)
    for w in range(count):
        for j, i in enumerate(on):
            exchange[0, w * size + j] = current.natural[w, i]
    inputs, outputs = np.int64(exchange[0].ctypes.data), np.int64(exchange[1].ctypes.data)
    if call(proposer[0], proposer[1], inputs, count, outputs) != count:
        return False
    for w in range(count):
        copy_point(current, w, candidates, w)
        for j, i in enumerate(on):
            candidates.natural[w, i] = exchange[1, w * (size + 1) + 1 + j]
        candidates.proposal[w] = -1
        request(candidates, w, unconstrain(space, candidates, w))
        jacobians = current.log_jacobian[w] - candidates.log_jacobian[w]
        correction[w] = exchange[1, w * (size + 1)] + jacobians
    return True


@inline
def _refresh_proposal_density(
    plan: Plan, move: Any, points: Points, w: int, vectors: Floats
) -> None:
    """Cache the fitted proposal's log density at point w."""
    on = plan.coordinates
    jacobian = apply_warp(plan.warps, move, on, points.position, w, vectors, True)
    points.log_proposal[w] = jacobian + mixture_log_density(plan.mixtures, move, vectors)
    points.proposal[w] = move.component


@inline
def _propose(
    space: Space,
    plan: Plan,
    m: int,
    kind: int,
    walkers: Walkers,
    work: Work,
    w: int,
    k: int,
    middle: int,
) -> None:
    """Put walker w's candidate for move m in row k. The ensemble's halves meet at `middle`."""
    move, current, candidates = plan.moves[m], walkers.points, work.candidates
    stream, scale = walkers.streams[w, 1 + m], walkers.scale[w, move.row]
    copy_row(current.position, w, candidates.position, k)
    candidates.proposal[k] = -1
    valid = True
    if kind == WALK:
        work.correction[w] = walk(plan, move, stream, scale, candidates.position, k, work.vectors)
    elif kind in (INDEPENDENT, CRANK_NICOLSON):
        step = scale if kind == CRANK_NICOLSON else 0.0
        if k == w:
            work.correction[w] = 0.0
        if step != 0.0:
            _refresh_proposal_density(plan, move, current, w, work.vectors)
        valid = draw_latent(plan.mixtures, move, stream, work.vectors, step)
        on = plan.coordinates
        jacobian = apply_warp(plan.warps, move, on, candidates.position, k, work.vectors, False)
        density = mixture_log_density(plan.mixtures, move, work.vectors)
        candidates.log_proposal[k], candidates.proposal[k] = jacobian + density, move.component
    else:
        others = plan.archive
        if move.kind != ARCHIVE:
            others = current.position[middle:] if w < middle else current.position[:middle]
        stop = move.first + move.size
        on, steps = plan.coordinates[move.first : stop], plan.steps[move.first : stop]
        x = candidates.position[k]
        work.correction[w] = from_others(move, on, steps, space.period, stream, scale, others, x)
        valid = work.correction[w] > -np.inf
    if move.conditionals >= 0:
        on, old, new = plan.coordinates, current.position[w], candidates.position[k]
        work.correction[w] += carry_locals(plan.conditionals, move, on, old, new, work.vectors)
    log_jacobian = constrain(space, candidates, k, 0, len(space.kind))
    request(candidates, k, log_jacobian if valid else -np.inf)


@inline
def _decide(plan: Plan, move: Any, kind: int, walkers: Walkers, work: Work, w: int, k: int) -> None:
    """Put the evaluated candidate in row k to the accept rule, for walker w."""
    current, candidates = walkers.points, work.candidates
    correction = work.correction[w] if k == w else 0.0
    if kind in (INDEPENDENT, CRANK_NICOLSON):
        if current.proposal[w] != move.component:
            _refresh_proposal_density(plan, move, current, w, work.vectors)
        correction += current.log_proposal[w] - candidates.log_proposal[k]
    if k != w:
        log_target = candidates.values[k, 0] + candidates.log_jacobian[k]
        place = walkers.weights_seen[w] & (walkers.log_weights.shape[1] - 1)
        walkers.log_weights[w, place] = log_target - candidates.log_proposal[k]
        walkers.weights_seen[w] += 1
    log_ratio = plan.beta[w] * log_target_ratio(candidates, k, current, w) + correction
    accepted = accepts(log_ratio, walkers.streams[w, 0])
    record(walkers, move, w, move.row, accepted, candidates.values[k, 0])
    if accepted:
        copy_point(candidates, k, current, w)


@inline
def walk_update(
    target: Target, space: Space, plan: Plan, m: int, walkers: Walkers, work: Work
) -> bool:
    """`joint_update` for a random walk. With the kind a constant, the other moves compile away."""
    count, candidates = len(walkers.scale), work.candidates
    for w in range(count):
        _propose(space, plan, m, WALK, walkers, work, w, w, count)
    if not evaluate(target, candidates.natural, candidates.values, 0, count):
        return False
    for w in range(count):
        _decide(plan, plan.moves[m], WALK, walkers, work, w, w)
    return True


@inline
def joint_update(
    target: Target, space: Space, plan: Plan, m: int, walkers: Walkers, work: Work
) -> bool:
    """Apply move m to every walker. False means that the kernel must return."""
    move, candidates, count = plan.moves[m], work.candidates, len(walkers.scale)
    ahead = work.queue[lookahead.MOVE_AHEAD]
    middle = count // 2 if move.halves == 2 else count
    for half in range(move.halves):
        first, last = (0, middle) if half == 0 else (middle, count)
        if move.kind == USER:
            on = plan.coordinates[move.first : move.first + move.size]
            proposer, current = work.routines[m], walkers.points
            if not _propose_by_user(
                space, on, proposer, work.exchange, current, candidates, work.correction
            ):
                return False
        # Step -1 is this move's own batch; the others go to the queue.
        end = 0 if m == ahead else last
        for step in range(
            0 if m == ahead or move.kind == USER else -1, lookahead.wanted(work, m == ahead)
        ):
            own, base = (m, 0) if step < 0 else (ahead, lookahead.push(work, count))
            for w in range(first if step < 0 else 0, last if step < 0 else count):
                _propose(space, plan, own, plan.moves[own].kind, walkers, work, w, base + w, middle)
            end = max(end, base + (last if step < 0 else count))
        if end and not evaluate(target, candidates.natural, candidates.values, first, end):
            return False
        base = lookahead.pop(work, count) if m == ahead else 0
        for w in range(first, last):
            _decide(plan, move, move.kind, walkers, work, w, base + w)
    return True
