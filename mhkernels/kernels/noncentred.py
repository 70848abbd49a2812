"""Partly non-centred updates: a move of a few global parameters carries the local ones along.

Given the globals, each local has a centre and a log width that are linear in them. The update keeps
its distance from that centre, in those widths (Papaspiliopoulos, Roberts and Sköld 2007). The
opposite move undoes that map, so the only correction is its Jacobian. The same centres and widths
also serve to propose each local afresh.
"""

from typing import Any

from mhkernels.kernels.elementary import exp, expm1, log
from mhkernels.support.arrays import Floats, Ints
from mhkernels.support.jit import subroutine

# Rows of the scratch vectors.
DRAWN, HASTINGS = 2, 3


@subroutine
def carry_locals(
    table: Floats, move: Any, on: Ints, old: Floats, new: Floats, vectors: Floats
) -> float:
    """Move the locals in `new`, whose globals have moved from `old`; return the log Jacobian.

    The move's rows of `table` are a reference position, then two for each global: the slope in it
    of every centre, and of every log width.
    """
    d, first = len(old), move.conditionals
    reference, centre, shift, dilation = table[first], vectors[0], vectors[1], vectors[2]
    for i in range(d):
        centre[i], shift[i], dilation[i] = reference[i], 0.0, 0.0
    for g in range(move.size):
        j = on[move.first + g]
        offset, step = old[j] - reference[j], new[j] - old[j]
        centre_slope, width_slope = table[first + 1 + 2 * g], table[first + 2 + 2 * g]
        for i in range(d):
            centre[i] += centre_slope[i] * offset
            shift[i] += centre_slope[i] * step
            dilation[i] += width_slope[i] * step
    log_jacobian = 0.0
    for i in range(d):
        log_jacobian += dilation[i]
    if move.pooled and log_jacobian != 0.0:
        # One centre for all, their mean, which the map leaves alone: one dimension less.
        mean, members = 0.0, 0
        for i in range(d):
            mean += old[i] if dilation[i] != 0.0 else 0.0
            members += dilation[i] != 0.0
        for i in range(d):
            centre[i] = mean / members
        log_jacobian -= log_jacobian / members
    for i in range(d):
        new[i] += shift[i] + (old[i] - centre[i]) * expm1(dilation[i])
    return log_jacobian


@subroutine
def draw_locals(table: Floats, move: Any, on: Ints, position: Floats, vectors: Floats) -> None:
    """Turn the uniforms in `vectors[DRAWN]` into logistic draws about the locals' centres.

    `vectors[HASTINGS]` gets each one's log correction. The move's rows of `table` are as for
    `carry_locals`, and then the log widths at the reference position.
    """
    d, first = len(position), move.conditionals
    reference, centre, log_width = table[first], vectors[0], vectors[1]
    for i in range(d):
        centre[i], log_width[i] = reference[i], table[first + 1 + 2 * move.globals, i]
    for g in range(move.globals):
        j = on[move.first + move.size + g]
        offset = position[j] - reference[j]
        centre_slope, width_slope = table[first + 1 + 2 * g], table[first + 2 + 2 * g]
        for i in range(d):
            centre[i] += centre_slope[i] * offset
            log_width[i] += width_slope[i] * offset
    drawn, hastings = vectors[DRAWN], vectors[HASTINGS]
    for i in range(d):
        p, width = drawn[i], exp(log_width[i])
        distance = abs(position[i] - centre[i]) / width
        drawn[i] = centre[i] + width * log(p / (1.0 - p))
        hastings[i] = -distance - log((1.0 + exp(-distance)) ** 2 * p * (1.0 - p))
