"""Sites that share no term of the density, proposed in one evaluation and judged one by one.

Which terms belong to which site is inferred, and may be wrong. So the whole update is treated as
one proposal. From x, with candidates y and the set A of accepted sites, z is y on A and x
elsewhere. The way back proposes y', which is x on A and y elsewhere, and must accept the same
set. z is then taken with probability min(1, p(z) P(A | z, y') / (p(x) P(A | x, y))). That is exact
under any structure, and the ratio is 1 under the right one.
"""

from typing import Any

import numpy as np

from mhkernels.kernels.accept import accepts, copy_row, record
from mhkernels.kernels.evaluate import evaluate, request
from mhkernels.kernels.noncentred import DRAWN, HASTINGS, draw_locals
from mhkernels.kernels.sites import place_site, propose_site, resolve_site
from mhkernels.kernels.state import (
    ACCEPTED,
    FITTED_SWEEP,
    Colours,
    Plan,
    Points,
    Space,
    Target,
    Walkers,
    Work,
)
from mhkernels.kernels.streams import uniform
from mhkernels.support.arrays import Floats
from mhkernels.support.jit import inline, reduction, subroutine


@reduction
def _gain(colours: Colours, site: int, new: Floats, k: int, old: Floats, j: int) -> float:
    """The change in one site's terms from row j to row k."""
    total = 0.0
    for entry in range(np.uint64(colours.term_ends[site]), np.uint64(colours.term_ends[site + 1])):
        column = colours.terms[entry]
        total += new[k, column] - old[j, column]
    return total


@inline
def _request_terms(candidates: Points, k: int) -> None:
    """Ask for row k's terms. They are cleared, since a function that returns early writes none."""
    for column in range(candidates.values.shape[1]):
        candidates.values[k, column] = np.nan
    request(candidates, k, 0.0)


@inline
def _log_chance(log_ratio: float, accepted: bool) -> float:
    """The log probability that a site with this ratio is accepted, or else that it is rejected."""
    if not log_ratio > -np.inf:
        return -np.inf if accepted else 0.0
    capped = min(log_ratio, 0.0)
    return capped if accepted else float(np.log(-np.expm1(capped)))


@subroutine
def colour_update(
    target: Target, space: Space, plan: Plan, m: int, colour: int, walkers: Walkers, work: Work
) -> bool:
    """Update one colour in every walker. False means that the kernel must return.

    The candidate rows hold y for every walker, then z, then y'. On entry and on exit, y is x.
    """
    move, colours, count = plan.moves[m], plan.colours, len(walkers.scale)
    current, rows = walkers.points, work.candidates
    first, last = colours.ends[colour], colours.ends[colour + 1]
    for w in range(count):
        if move.kind == FITTED_SWEEP:
            for site in range(first, last):
                i = plan.coordinates[move.first + colours.sites[site]]
                work.vectors[DRAWN, i] = uniform(walkers.streams[w, 1 + m])
            on = plan.coordinates
            draw_locals(plan.conditionals, move, on, current.position[w], work.vectors)
        for site in range(first, last):
            j = colours.sites[site]
            i = plan.coordinates[move.first + j]
            if move.kind == FITTED_SWEEP:
                # Never tempered, so its Hastings correction can ride with the Jacobian.
                change = place_site(space, current, rows, w, i, work.vectors[DRAWN, i])
                change += work.vectors[HASTINGS, i]
            else:
                change = propose_site(space, move, m, walkers, rows, w, j, i)
            work.sites[w, 0, j] = change
            if not change > -np.inf:
                resolve_site(space, current, rows, w, i, False)
        _request_terms(rows, w)
    for stage in range(2):
        if not evaluate(target, rows.natural, rows.values, stage * count, (1 + 2 * stage) * count):
            return False
        for w in range(count):
            if stage == 0:
                _judge_sites(space, plan, move, colour, walkers, work, w)
            else:
                _correct(space, plan, move, colour, walkers, work, w)
    return True


@inline
def _judge_sites(
    space: Space, plan: Plan, move: Any, colour: int, walkers: Walkers, work: Work, w: int
) -> None:
    """Choose A, noting it in the flags, and ask for z and y'."""
    colours, current, rows = plan.colours, walkers.points, work.candidates
    count = len(walkers.scale)
    z, back = count + w, 2 * count + w
    copy_row(current.natural, w, rows.natural, z)
    copy_row(rows.natural, w, rows.natural, back)
    taken = 0
    for site in range(colours.ends[colour], colours.ends[colour + 1]):
        j = colours.sites[site]
        gain = _gain(colours, site, rows.values, w, current.values, w) + work.sites[w, 0, j]
        work.sites[w, 1, j] = log_ratio = plan.beta[w] * gain
        accepted = accepts(log_ratio, walkers.streams[w, 0])
        walkers.flags[w, move.row + j] = ACCEPTED * accepted
        taken += accepted
        i = plan.coordinates[move.first + j]
        for other in range(space.start[i], space.stop[i]):
            new, old = rows.natural[w, other], current.natural[w, other]
            rows.natural[z, other] = new if accepted else old
            rows.natural[back, other] = old if accepted else new
    if taken:
        request(rows, z, 0.0)
        _request_terms(rows, back)
    else:
        request(rows, z, -np.inf)
        request(rows, back, -np.inf)


@inline
def _correct(
    space: Space, plan: Plan, move: Any, colour: int, walkers: Walkers, work: Work, w: int
) -> None:
    """Accept or reject the colour's update as a whole: take z, or stay at x."""
    colours, current, rows = plan.colours, walkers.points, work.candidates
    count = len(walkers.scale)
    z, back = count + w, 2 * count + w
    first, last = colours.ends[colour], colours.ends[colour + 1]
    moved = rows.log_jacobian[z] == 0.0
    gain, chances = rows.values[z, 0] - current.values[w, 0], 0.0
    for site in range(first, last if moved else first):
        j = colours.sites[site]
        accepted = walkers.flags[w, move.row + j] == ACCEPTED
        jacobian, forward = work.sites[w, 0, j], work.sites[w, 1, j]
        terms = _gain(colours, site, rows.values, back, rows.values, z)
        reverse = plan.beta[w] * (terms + (-jacobian if accepted else jacobian))
        if accepted:
            gain += jacobian
        if accepted or reverse != forward:
            chances += _log_chance(reverse, accepted) - _log_chance(forward, accepted)
    confirmed = accepts(plan.beta[w] * gain + chances, walkers.streams[w, 0]) and moved
    if not confirmed and (moved or not rows.values[w, 0] > -np.inf):
        walkers.vetoes[w, colour] += 1
    for site in range(first, last):
        j = colours.sites[site]
        i = plan.coordinates[move.first + j]
        accepted = confirmed and walkers.flags[w, move.row + j] == ACCEPTED
        own = work.sites[w, 1, j]
        record(walkers, move, w, move.row + j, accepted, own)
        resolve_site(space, current, rows, w, i, accepted)
    if confirmed:
        copy_row(rows.values, z, current.values, w)
