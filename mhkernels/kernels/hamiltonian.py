"""The Hamiltonian move: a trajectory of random length at constant speed, accepted as any proposal.

The velocity is a unit vector under the metric, and the gradient only turns it. So no step can be
longer than planned, however steep the density. It has one more entry than the move has coordinates,
along which the density is flat, so that it can turn in one dimension too. A turn shrinks volumes of
velocities by a known factor, whose log is the "heat" that enters the accept rule.

A trajectory blows up if its log density less its heat ranges too widely. It is then tried again
over the same time with shorter steps. That is reversible provided that the way back blows up with
each longer step too, so those are tried as well.
"""

from typing import Any

import numpy as np

from mhkernels.kernels.accept import accepts, copy_point, log_target_ratio, record
from mhkernels.kernels.elementary import exp, log
from mhkernels.kernels.evaluate import PENDING, evaluate, request
from mhkernels.kernels.fitted import dot
from mhkernels.kernels.gradients import differentiate, pull_back
from mhkernels.kernels.state import (
    DIVERGED,
    REJECTED,
    Differentiator,
    Plan,
    Space,
    Target,
    Walkers,
    Work,
)
from mhkernels.kernels.streams import fill_normal, normal, uniform
from mhkernels.kernels.transform import constrain
from mhkernels.support.arrays import Floats
from mhkernels.support.jit import inline, kernel, reduction, subroutine
from mhkernels.support.numba_internals import own_address

JITTER = 0.3  # of the step, each way
WIDEST_RANGE = 5.0  # of log density less heat
REFINEMENT, MOST_RETRIES = 3, 4  # each retry has this many times the steps
# Rows of each walker's vectors. DRIFT is the metric times the gradient.
VELOCITY, DRIFT, FIRST_VELOCITY, END_POSITION, END_VELOCITY, END_GRADIENT = range(6)
# What a walker is doing: finding the gradient where it stands, going out, going back, or done.
STARTING, OUT, BACK, PROPOSING, STOPPED, BLOWN_UP = range(6)
# Rows of `Walkers.gradient`, and columns of `Walkers.effort`.
AT, VALUE = range(2)
STEPS, RETRIED = range(2)
PATH = np.dtype(
    [
        ("stage", "i8"),
        ("count", "i8"),  # of steps, before any refinement
        ("step", "f8"),
        ("level", "i8"),  # of refinement, on the way out
        ("back", "i8"),  # and on the way back
        ("left", "i8"),  # steps to go
        ("length", "f8"),  # of each of them
        ("heat", "f8"),
        ("least", "f8"),  # log density less heat, so far
        ("most", "f8"),
        ("end_heat", "f8"),
        ("end_height", "f8"),  # the tempered log density there, or why it stopped
    ]
)


@inline
def _copy(source: Floats, destination: Floats, d: int) -> None:
    for i in range(d):
        destination[i] = source[i]


@reduction
def _scale(scales: Floats, gradient: Floats, drift: Floats, d: int) -> None:
    for i in range(d):
        drift[i] = scales[i] * scales[i] * gradient[i]


@inline
def _add_low_rank(plan: Plan, move: Any, given: Floats, root: bool, out: Floats, d: int) -> None:
    for row in range(move.metric + 1, move.metric + 1 + move.rank):
        direction, variance = plan.metrics[row], plan.metrics[row, d]
        weight = ((np.sqrt(variance) if root else variance) - 1.0) * dot(direction, given, d)
        for i in range(d):
            out[i] += weight * direction[i]


@subroutine
def _launch(plan: Plan, m: int, walkers: Walkers, work: Work, w: int) -> None:
    """Draw the length, the step and the velocity of walker w's trajectory."""
    move, stream, path = plan.moves[m], walkers.streams[w, 1 + m], work.paths[w]
    scales, d = plan.metrics[move.metric], walkers.points.position.shape[1]
    path.count = 1 + int(uniform(stream) * (2.0 * move.setting - 1.0))
    jitter = 1.0 + JITTER * (2.0 * uniform(stream) - 1.0)
    path.step = walkers.scale[w, move.row] * jitter * np.sqrt(move.size + 1.0)
    noise, unscaled, velocity = (
        work.flight[w, VELOCITY],
        work.flight[w, DRIFT],
        work.flight[w, FIRST_VELOCITY],
    )
    fill_normal(stream, noise, move.size)
    spare = normal(stream)
    shrink = 1.0 / np.sqrt(dot(noise, noise, move.size) + spare * spare)
    for i in range(d):
        unscaled[i] = velocity[i] = 0.0
    for j in range(move.size):
        i = plan.coordinates[move.first + j]
        unscaled[i], velocity[i] = shrink * noise[j] / scales[i], shrink * noise[j] * scales[i]
    _add_low_rank(plan, move, unscaled, True, velocity, d)
    path.level = 0


@inline
def _turn(cosine: float, decay: float) -> tuple[float, float, float]:
    """Turn a unit vector u toward the unit vector e, with which it has this cosine.

    It becomes a u + b e. Returns a, b, and a factor whose log, with -log(decay), is the heat.
    """
    factor = 0.5 * ((1.0 + cosine) + (1.0 - cosine) * decay * decay)
    toward = 0.5 * (1.0 - decay) * (1.0 + decay + cosine * (1.0 - decay))
    return decay / factor, toward / factor, factor


@subroutine
def _step(
    space: Space, plan: Plan, m: int, work: Work, w: int, height: float, arrived: bool
) -> bool:
    """Finish the step that has `arrived` at this height, and begin the next if there is one.

    Row w of `work.slopes` has the gradient there. False means that the trajectory has blown up.
    """
    move, path, points = plan.moves[m], work.paths[w], work.candidates
    d, gradient = points.position.shape[1], work.slopes[w, 1:]
    velocity, drift = work.flight[w, VELOCITY], work.flight[w, DRIFT]
    _scale(plan.metrics[move.metric], gradient, drift, d)
    _add_low_rank(plan, move, gradient, False, drift, d)
    inverse = 1.0 / np.sqrt(max(dot(gradient, drift, d), 1e-300))
    cosine = min(max(dot(gradient, velocity, d) * inverse, -1.0), 1.0)
    rate = 0.5 * path.length * plan.beta[w] / (inverse * move.size)
    decay, keep, add = exp(-rate), 1.0, 0.0
    if arrived:
        keep, add, factor = _turn(cosine, decay)
        cosine = keep * cosine + add
        path.heat += move.size * (rate + log(factor))
        path.least, path.most = (
            min(path.least, height - path.heat),
            max(path.most, height - path.heat),
        )
        if not (path.most - path.least < WIDEST_RANGE and abs(height - path.heat) < np.inf):
            return False
        path.left -= 1
    length = path.length if path.left else 0.0
    if path.left:
        a, b, factor = _turn(cosine, decay)
        keep, add = a * keep, a * add + b
        path.heat += move.size * (rate + log(factor))
    add *= inverse
    position, natural = points.position[w], points.natural[w]
    for i in range(d):
        velocity[i] = keep * velocity[i] + add * drift[i]
        position[i] += length * velocity[i]
    if path.left:
        _copy(position, natural, d)
        _request(space, work, w)
    return True


@subroutine
def _request(space: Space, work: Work, w: int) -> None:
    """Ask for the gradient at candidate w, whose unbounded natural values are in place."""
    total = 0.0
    for run in range(len(work.bounded)):
        total += constrain(space, work.candidates, w, work.bounded[run, 0], work.bounded[run, 1])
    work.candidates.log_jacobian[w] = total
    work.slopes[w, 0] = PENDING if total > -np.inf else -np.inf


@subroutine
def _set_out(
    space: Space, plan: Plan, m: int, walkers: Walkers, work: Work, w: int, stage: int
) -> None:
    """Begin the way out from where the walker stands, or the way back from the end."""
    path, current, own = work.paths[w], walkers.points, work.flight[w]
    d, position = current.position.shape[1], work.candidates.position[w]
    out = stage == OUT
    _copy(current.position[w] if out else own[END_POSITION], position, d)
    _copy(walkers.gradient[w, VALUE] if out else own[END_GRADIENT], work.slopes[w, 1:], d)
    for i in range(d):
        own[VELOCITY, i] = own[FIRST_VELOCITY, i] if out else -own[END_VELOCITY, i]
    parts = 1
    for _ in range(path.level if out else path.back):
        parts *= REFINEMENT
    path.stage, path.left, path.length, path.heat = (
        stage,
        path.count * parts,
        path.step / parts,
        0.0,
    )
    height = plan.beta[w] * (current.values[w, 0] + current.log_jacobian[w])
    path.least = path.most = height if out else path.end_height
    _step(space, plan, m, work, w, 0.0, False)


@subroutine
def _go_on(space: Space, plan: Plan, m: int, walkers: Walkers, work: Work, w: int) -> None:
    """Take the gradient that walker w asked for, and ask for the next unless it is done."""
    path, points, own = work.paths[w], work.candidates, work.flight[w]
    d, value, gradient = points.position.shape[1], work.slopes[w, 0], work.slopes[w, 1:]
    inside = points.log_jacobian[w] > -np.inf
    walkers.effort[w, STEPS] += 1
    for run in range(len(work.bounded)):
        pull_back(space, points, w, work.bounded[run, 0], work.bounded[run, 1], 1.0, gradient)
    height = plan.beta[w] * (value + points.log_jacobian[w])
    if path.stage == STARTING:
        _copy(points.position[w], walkers.gradient[w, AT], d)
        _copy(gradient, walkers.gradient[w, VALUE], d)
        _set_out(space, plan, m, walkers, work, w, OUT)
    elif inside and not value > -np.inf:  # Shorter steps would meet the same wall.
        path.stage, path.end_height = STOPPED, value
    elif not (inside and _step(space, plan, m, work, w, height, True)):
        if path.stage == OUT and path.level < plan.moves[m].retries:
            path.level += 1
            _set_out(space, plan, m, walkers, work, w, OUT)
        elif path.stage == BACK and path.back + 1 < path.level:
            path.back += 1
            _set_out(space, plan, m, walkers, work, w, BACK)
        else:
            path.stage = BLOWN_UP if path.stage == OUT else PROPOSING
    elif not path.left and path.stage == BACK:
        path.stage, path.end_height = STOPPED, 0.0
    elif not path.left:
        _copy(points.position[w], own[END_POSITION], d)
        _copy(own[VELOCITY], own[END_VELOCITY], d)
        _copy(gradient, own[END_GRADIENT], d)
        path.stage, path.end_heat, path.end_height, path.back = PROPOSING, path.heat, height, 0
        if path.level:
            _set_out(space, plan, m, walkers, work, w, BACK)


@subroutine
def _start(space: Space, plan: Plan, m: int, walkers: Walkers, work: Work, w: int) -> None:
    current, points = walkers.points, work.candidates
    d, moved = current.position.shape[1], False
    _launch(plan, m, walkers, work, w)
    for i in range(d):
        moved |= walkers.gradient[w, AT, i] != current.position[w, i]
    if moved:  # by another move, since the gradient was found
        work.paths[w].stage = STARTING
        _copy(current.position[w], points.position[w], d)
        _copy(current.position[w], points.natural[w], d)
        _request(space, work, w)
    else:
        _set_out(space, plan, m, walkers, work, w, OUT)


@subroutine
def _decide(plan: Plan, m: int, walkers: Walkers, work: Work, w: int) -> None:
    move, path, points, current = plan.moves[m], work.paths[w], work.candidates, walkers.points
    log_ratio = plan.beta[w] * log_target_ratio(points, w, current, w) - path.end_heat
    accepted = accepts(log_ratio, walkers.streams[w, 0])
    scale, diverged = walkers.scale[w, move.row], walkers.flags[w, move.row] == DIVERGED
    record(walkers, move, w, move.row, accepted, points.values[w, 0])
    # The step is tuned to first tries, and walls say nothing about it.
    if path.level:
        walkers.scale[w, move.row] = scale * move.shrink
    elif path.stage == STOPPED:
        walkers.scale[w, move.row] = scale
    walkers.effort[w, RETRIED] += path.level > 0
    if diverged or path.stage == BLOWN_UP:  # It is shown at the next draw that is kept.
        walkers.flags[w, move.row] = DIVERGED
    if path.stage == BLOWN_UP:
        walkers.counts[w, move.row, REJECTED] -= 1
        walkers.counts[w, move.row, DIVERGED] += 1
    if accepted:
        d = current.position.shape[1]
        copy_point(points, w, current, w)
        _copy(points.position[w], walkers.gradient[w, AT], d)
        _copy(work.flight[w, END_GRADIENT], walkers.gradient[w, VALUE], d)


@kernel
def hamiltonian(
    target: Target,
    by: Differentiator,
    space: Space,
    plan: Plan,
    m: int,
    walkers: Walkers,
    work: Work,
) -> int:
    """Apply move m to every walker. It is called as `componentwise.sweep` is."""
    if m < 0:
        return int(own_address())
    points, count, d = work.candidates, len(walkers.scale), len(space.kind)
    # Compiled code takes one walker at a time, whose arrays then stay in the cache.
    together = 1 if by.target.compiled else count
    for first in range(0, count, together):
        last, going = first + together, together
        for w in range(first, last):
            _start(space, plan, m, walkers, work, w)
        while going:
            if not differentiate(target, by, points, work.slopes, first, last):
                return 0
            for w in range(first, last):
                if work.paths[w].stage < PROPOSING:
                    _go_on(space, plan, m, walkers, work, w)
                    if work.paths[w].stage >= PROPOSING:
                        going, work.slopes[w, 0] = going - 1, -np.inf
    # The accept rule sees the same function as it does for every other move.
    for w in range(count):
        path = work.paths[w]
        if path.stage == PROPOSING:
            _copy(work.flight[w, END_POSITION], points.position[w], d)
            points.proposal[w] = -1
            request(points, w, constrain(space, points, w, 0, d))
        else:
            failed = path.stage == STOPPED and path.end_height != path.end_height
            points.values[w, 0] = np.nan if failed else -np.inf
    if not evaluate(target, points.natural, points.values, 0, count):
        return 0
    for w in range(count):
        _decide(plan, m, walkers, work, w)
    return 1
