"""One sweep: each colour in turn, then each other coordinate at one evaluation a proposal."""

from mhkernels.kernels.accept import accepts, copy_coordinates, copy_row, record, select
from mhkernels.kernels.colours import colour_update
from mhkernels.kernels.evaluate import evaluate, request
from mhkernels.kernels.sites import propose_site, resolve_site
from mhkernels.kernels.state import ACCEPTED, Plan, Space, Target, Walkers, Work
from mhkernels.support.jit import kernel
from mhkernels.support.numba_internals import own_address


@kernel
def sweep(target: Target, space: Space, plan: Plan, m: int, walkers: Walkers, work: Work) -> int:
    """Apply move m to every walker. 0 means that `advance` must return.

    It is compiled only for runs that need it, so `advance` calls it by address. With m = -1 it
    returns that address.
    """
    if m < 0:
        return int(own_address())
    move, current, candidates = plan.moves[m], walkers.points, work.candidates
    count = len(walkers.scale)
    for w in range(count):
        copy_coordinates(current, w, candidates, w, 0, len(space.kind))
        current.proposal[w] = -1
    for colour in range(move.colour, move.colour + move.colours):
        if not colour_update(target, space, plan, m, colour, walkers, work):
            return 0
    for j in range(move.size):
        if move.colours and plan.colours.coloured[move.first + j]:
            continue
        i, row = plan.coordinates[move.first + j], move.row + j
        for w in range(count):
            request(candidates, w, propose_site(space, move, m, walkers, candidates, w, j, i))
        if not evaluate(target, candidates.natural, candidates.values, 0, count):
            return 0
        for w in range(count):
            value, change = candidates.values[w, 0], candidates.log_jacobian[w]
            log_ratio = plan.beta[w] * (value - current.values[w, 0] + change)
            accepted = accepts(log_ratio, walkers.streams[w, 0])
            record(walkers, move, w, row, accepted, value)
            resolve_site(space, current, candidates, w, i, accepted)
            current.values[w, 0] = select(accepted, value, current.values[w, 0])
        for w in range(count if current.values.shape[1] > 1 else 0):
            if walkers.flags[w, row] == ACCEPTED:
                copy_row(candidates.values, w, current.values, w)
    for w in range(count):
        total = 0.0
        for i in range(len(space.kind)):
            total += current.jacobian[w, i]
        current.log_jacobian[w] = total
    return 1
