"""A queue of independence proposals, drawn and evaluated before their turn.

They do not depend on the state and have a stream of their own, so the queue changes no draw. It
holds whole steps, one candidate per walker, and never draws for a step beyond the schedule.
"""

from mhkernels.kernels.state import Work
from mhkernels.support.jit import inline

# Entries of `work.queue`. MOVE_AHEAD is -1 when no move is drawn ahead. DEPTH steps are evaluated
# together when the queue runs dry; TOP_UP steps fill the spare room in other moves' batches.
MOVE_AHEAD, HEAD, LENGTH, UNDRAWN, DEPTH, CAPACITY, TOP_UP = range(7)


@inline
def wanted(work: Work, its_turn: bool) -> int:
    """How many steps to draw now."""
    queue = work.queue
    if its_turn:
        steps = queue[DEPTH] if queue[LENGTH] == 0 else 0
    else:
        steps = min(queue[TOP_UP], queue[CAPACITY] - queue[LENGTH])
    return int(min(steps, queue[UNDRAWN]))


@inline
def push(work: Work, walkers: int) -> int:
    """Add a step to the queue, and return its first candidate row."""
    queue = work.queue
    if queue[LENGTH] == 0:
        queue[HEAD] = 0
    place = queue[HEAD] + queue[LENGTH]
    queue[LENGTH] += 1
    queue[UNDRAWN] -= 1
    return int(walkers * (1 + (place if place < queue[CAPACITY] else place - queue[CAPACITY])))


@inline
def pop(work: Work, walkers: int) -> int:
    """Take the oldest step from the queue, and return its first candidate row."""
    queue = work.queue
    place = queue[HEAD]
    queue[HEAD] = place + 1 if place + 1 < queue[CAPACITY] else 0
    queue[LENGTH] -= 1
    return int(walkers * (1 + place))
