"""The bundles of arrays that kernels take.

A walker is one replica of one chain: walker w is rung `w % rungs` of chain `w // rungs`.
A position is on the unconstrained scale; its natural value is what the user's function sees.
A sweep updates one coordinate, or site, at a time. A colour is a set of sites that share no term.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mhkernels.support.arrays import Bools, Bytes, Floats, Ints, Words
from mhkernels.support.bundles import bundle

# Kinds of coordinate.
FREE, INTERVAL, INTEGER, PERIODIC, ORDERED, SIMPLEX = range(6)

# Kinds of move.
WALK, INDEPENDENT, CRANK_NICOLSON, USER, ARCHIVE, DIFFERENCE, STRETCH, SNOOKER = range(8)
GAUSSIAN_SWEEP, BACTRIAN_SWEEP, SWAP, FITTED_SWEEP, HAMILTONIAN = range(8, 13)

# What became of a proposal. FAILED is a rejection because the density was NaN, and DIVERGED one
# because a trajectory blew up with every step that was tried.
UNTRIED, REJECTED, ACCEPTED, FAILED, DIVERGED = range(OUTCOMES := 5)

MOVE = np.dtype(
    [
        ("kind", "i8"),
        ("first", "i8"),  # its coordinates are plan.coordinates[first : first + size]
        ("size", "i8"),
        ("row", "i8"),  # its first row of flags, counts and scales
        ("halves", "i8"),  # 2 when each half of the ensemble moves in turn
        ("component", "i8"),  # its first entry in plan.mixtures, or -1
        ("components", "i8"),
        ("angles", "i8"),  # how many of its mixture's coordinates are periodic
        ("warp", "i8"),  # its entry in plan.warps
        ("drivers", "i8"),  # how many coordinates set the warp's scales: 0 for no warp
        ("conditionals", "i8"),  # its first row in plan.conditionals, or -1
        ("globals", "i8"),  # how many globals a fitted sweep has, after its own coordinates
        ("pooled", "i8"),  # whether the locals are scaled about their own mean
        ("colour", "i8"),  # its first entry in plan.colours.ends
        ("colours", "i8"),
        ("metric", "i8"),  # its first row in plan.metrics
        ("rank", "i8"),  # how many rows follow that
        ("retries", "i8"),  # of a trajectory that blows up
        ("setting", "f8"),  # the kind's own constant
        ("acceptance", "f8"),  # the rate that warm-up aims at, or 0 for a fixed scale
        ("grow", "f8"),  # the scale's factor after an acceptance; 1 once frozen
        ("shrink", "f8"),
        ("limit", "f8"),  # the largest scale
    ]
)


@bundle
class Space(NamedTuple):
    """Each coordinate's constraint. Arrays have length d."""

    kind: Ints
    low: Floats
    high: Floats
    period: Floats  # of an angle, and 0 for every other kind
    start: Ints  # a coordinate's natural value depends on positions start..stop only
    stop: Ints


@bundle
class Target(NamedTuple):
    """Pointers to the density, with the signature of calling/abi.py, and what calls record."""

    compiled: int  # an address, or 0
    context: int
    python: int  # evaluates the rows marked PENDING: all of them, or those compiled code declined
    halt: Ints  # (1,): nonzero asks kernels to return
    tally: Ints  # (2,): points evaluated, and NaNs among them
    example: Floats  # (d,): the first point that gave NaN
    hashes: Words  # (4, slots): see target/tried.py
    tried: Floats  # (3, slots, 1 + d)


@bundle
class Differentiator(NamedTuple):
    """The gradient, as a `Target` whose rows are a log density and then its gradient."""

    target: Target
    gives_values: int  # 0 if that log density means nothing


@bundle
class Points(NamedTuple):
    """Points with all that is cached about them, one row each."""

    position: Floats  # (n, d)
    natural: Floats  # (n, d)
    jacobian: Floats  # (n, d): each coordinate's log |d natural / d position|
    values: Floats  # (n, width): the user's log density, then extras and terms
    log_jacobian: Floats  # (n,): -inf for a position outside the space
    log_proposal: Floats  # (n,): the log density of the fitted proposal named by `proposal`
    proposal: Ints  # (n,): that proposal's first component, or -1 when nothing is cached


@bundle
class Walkers(NamedTuple):
    """All that changes as chains advance, one row per walker."""

    points: Points
    streams: Words  # (n, 1 + moves, 5): to accept, then for each move; word 5 is NumPy's spare half
    scale: Floats  # (n, rows)
    flags: Bytes  # (n, rows): the latest outcome since the last kept draw
    counts: Ints  # (n, rows, OUTCOMES): by outcome
    log_weights: Floats  # (n, any): a ring of the latest independence proposals' log p / q
    weights_seen: Ints  # (n,)
    vetoes: Ints  # (n, colours): how often a colour was rejected as a whole
    # With a Hamiltonian move; pickles of release 0.1.0 have neither.
    gradient: Floats = np.empty((0, 2, 0))  # (n, 2, d): a position, and the gradient there
    effort: Ints = np.empty((0, 2), np.int64)  # (n, 2): steps taken, and trajectories retried


@bundle
class Mixtures(NamedTuple):
    """The Student-t components of all fitted proposals, and the factors of random walks."""

    mean: Floats  # (components, size)
    factor: Floats  # (components, size, size): Cholesky factors, as triangular.py stores them
    inverse: Floats
    dof: Floats
    weight: Floats
    constant: Floats  # the log of the weight times the normalising constant
    period: Floats = np.empty((0, 0))  # as in `Space`; pickles of release 0.1.0 have none


@bundle
class Warps(NamedTuple):
    """Triangular maps that straighten funnels and bananas; see fitted.py."""

    centre: Floats  # (warps, size)
    shift: Floats
    linear: Floats  # (warps, size, size)
    square: Floats  # (warps, size, drivers)
    slope: Floats
    kink: Floats
    offset: Floats  # (warps, size)
    bend: Floats  # (warps, size, 2): below 0, and above


@bundle
class Colours(NamedTuple):
    """Groups of sites that are thought to share no term."""

    ends: Ints  # colour c has sites ends[c]..ends[c + 1]
    sites: Ints  # each site's place among its move's coordinates
    term_ends: Ints  # site s has terms term_ends[s]..term_ends[s + 1]
    terms: NDArray[np.uint32]  # columns of `Points.values`
    coloured: Bools  # beside each entry of plan.coordinates


@bundle
class Plan(NamedTuple):
    """The moves, packed."""

    moves: NDArray[Any]  # of dtype MOVE
    coordinates: Ints
    steps: Floats  # a standard deviation beside each entry of `coordinates`
    mixtures: Mixtures
    warps: Warps
    colours: Colours
    conditionals: Floats  # (any, d): the locals' centres and widths; see noncentred.py
    archive: Floats  # (any, d): positions from warm-up
    beta: Floats  # (walkers,): inverse temperatures, from 1 down each ladder
    # (any, d + 1): each coordinate's scale; then scaled directions, each with its variance last
    metrics: Floats = np.empty((0, 0))


@bundle
class Work(NamedTuple):
    """One thread's scratch space."""

    candidates: Points  # a row per walker, then the look-ahead queue
    correction: Floats  # (n,): log q(current | candidate) - log q(candidate | current)
    vectors: Floats  # (5, at least d and components, padded)
    routines: Ints  # (moves, 2): the address of a move's own kernel or proposal, and its context
    exchange: Floats  # (2, n * (d + 1)): that proposal's inputs and outputs
    queue: Ints  # see lookahead.py
    sites: Floats  # (n, 2, d): each site's change of log Jacobian, and its log ratio
    # For a Hamiltonian move: see hamiltonian.py.
    paths: NDArray[Any]  # (n,), of dtype PATH
    flight: Floats  # (n, 6, d)
    slopes: Floats  # (n, 1 + d): the log density and its gradient
    bounded: Ints  # (any, 2): the start and stop of each run of coordinates that are not FREE


@bundle
class Trace(NamedTuple):
    """Kept draws of the coldest rung."""

    draws: Floats  # (chains, n, d)
    values: Floats  # (chains, n, any): the log density, then derived quantities
    flags: Bytes  # (chains, n, rows)
