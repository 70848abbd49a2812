"""Whether an integer that hardly moves is all but certain, or only stuck.

Chains have shown that its other values are poor while the rest stand still. So it is pinned to
each side of its value, the rest are fitted afresh, and the two fits are weighed against each other.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mhkernels.engine.program import Step
from mhkernels.kernels.state import BACTRIAN_SWEEP, INTEGER
from mhkernels.moves import BACTRIAN_ACCEPTANCE
from mhkernels.optimize.search import Search, random_integers
from mhkernels.run.record import Run
from mhkernels.support.arrays import Floats, Ints
from mhkernels.support.logspace import log_sum_exp
from mhkernels.target.parameters.circular import unrolled
from mhkernels.target.parameters.layout import listing
from mhkernels.target.parameters.space import at_positions
from mhkernels.warmup.counted import CountedTarget
from mhkernels.warmup.terms.structure import Structure

RARELY = 0.02  # the share of draws at other values, below which an integer hardly moves
# A side is missed if its odds seem above the first, and that many times its share of the draws.
NEGLIGIBLE, EXCESS = 0.005, 20.0
CHAINS, APPROACH, SWEEPS, FLIPS = 4, 40, 60, 12
LEAST_SIDES, MOST_SIDES = 12, 64
MOST_PARTNERS, SCATTERED = 250, 32
MOST_CLIMBED, FEW_FOR_TERMS = 30, 24  # parameters
MARGIN = 1.0  # added to estimated log odds
CHANGED = 0.7  # in a log width, beyond what so short a run shows by chance


class _Side(NamedTuple):
    """The values of one integer above, or below, the one at which the chains stayed."""

    column: int
    value: float  # where the chains stayed
    direction: int
    share: float  # of the draws

    @property
    def threshold(self) -> float:
        """The log odds above which the chains have missed this side."""
        return float(np.log(max(NEGLIGIBLE, EXCESS * self.share)))


class _ShortRun(NamedTuple):
    """The later half of a short run."""

    positions: Floats  # (chains, n, d)
    heights: Floats  # (chains, n)
    log_widths: Floats  # (chains, d)


def weigh_still_integers(
    run: Run, target: CountedTarget, draws: Floats, positions: Floats, effort: int
) -> dict[int, str | None]:
    """For each integer that hardly moves in `draws`: why that is a fault, or None."""
    space, labels = run.space, run.layout.labels
    whole, sides = np.flatnonzero(space.kind == INTEGER), list[_Side]()
    found: dict[int, str | None] = {}
    for i, value in zip(whole.tolist(), np.floor(np.median(positions[:, whole], 0)), strict=True):
        shares = {-1: np.mean(draws[..., i] < value), 1: np.mean(draws[..., i] > value)}
        if sum(shares.values()) < RARELY:
            found[i] = None
            ways = [way for way in shares if space.low[i] <= value + way <= space.high[i]]
            sides += [_Side(i, value, way, float(shares[way])) for way in ways]
    if not sides:
        return found
    comparison = _Comparison(target, positions)
    heights = np.array([comparison.beside(side) for side in sides])
    possible = {
        side.column
        for side, height in zip(sides, heights, strict=True)
        if height > -np.inf or side.share
    }
    count = int(np.clip(effort / comparison.cost, LEAST_SIDES, MOST_SIDES))
    ranks = np.unique(np.linspace(0, len(sides) - 1, count).round().astype(int))
    for side in (sides[k] for k in np.argsort(-heights)[ranks]):
        if (weighed := comparison.weigh(side)) is None:
            continue
        possible.add(side.column)
        if weighed[0] > side.threshold:
            found[side.column] = (
                f"The chains {'hardly' if side.share else 'never'} moved in {labels[side.column]} "
                f"from {side.value:g}, yet another value has weight once the rest change with it, "
                f"as at {run.layout.describe(weighed[1])}. Sum the integers out, or give a "
                "mh.Proposal that makes such changes together."
            )
            break
    for name in run.layout.shapes:
        own = np.intersect1d(run.layout.columns(name), whole).tolist()
        free = [i for i in own if space.low[i] < space.high[i]]
        if free and set(own) <= set(found) and possible.isdisjoint(own):
            message = (
                f"The chains never moved in {listing(labels[i] for i in free)}: every other value "
                "that was tried has zero density. If they must change together, give a "
                "mh.Proposal that does so; if a value is known, fix it with mh.Integer(k, k)."
            )
            found.update(dict.fromkeys(free, message))
    return found


class _Comparison:
    """Weighs each side against a control run of the same length from the same draws."""

    def __init__(self, target: CountedTarget, positions: Floats) -> None:
        self.target, self.draws = target, positions
        self.origins = positions[target.rng.integers(len(positions), size=CHAINS)]
        self.whole = np.flatnonzero(target.space.kind == INTEGER)
        self.continuous = np.setdiff1d(target.movable, self.whole)
        sd, structure = positions.std(axis=0), None
        sd[sd == 0] = 1.0
        many = target.dimension > FEW_FOR_TERMS
        if target.model.evaluator.output.terms and target.model.repeatable and many:
            structure = Structure(target)
            structure.widen(self.origins[0], sd)
        on, colours = target.movable, structure.colours(target.movable) if structure else ()
        self.sweep = Step(BACTRIAN_SWEEP, "", on, sd[on], BACTRIAN_ACCEPTANCE, colours=colours)
        self.cost = self.sweep.cost * CHAINS * (SWEEPS + APPROACH)
        self.control = self._short_run(self.origins)

    def beside(self, side: _Side) -> float:
        """The log density one step away, with the rest as they are."""
        return float(self.target.log_target(self._stepped(side, self.origins[:1]))[0])

    def weigh(self, side: _Side) -> tuple[float, Floats] | None:
        """A generous estimate of the side's log odds, and a point there; None if it seems empty."""
        with self._pinned(side):
            if (starts := self._starts(side)) is None:
                return None
            fit = self._short_run(self._improved(starts))
        control = self.control
        widening = fit.log_widths - np.median(control.log_widths, axis=0)
        volume = np.sum(widening * (abs(widening) > CHANGED), axis=1)
        odds = fit.heights.mean(axis=1) - control.heights.mean() + volume + MARGIN
        for chain in np.flatnonzero(odds > side.threshold):
            # The odds are 1 / E[p(back) / p(here)], and a sample tends to understate that mean.
            here = fit.positions[chain, -FLIPS:]
            back = here.copy()
            back[:, side.column] = side.value + 0.5
            gains = self.target.log_target(back) - fit.heights[chain, -FLIPS:]
            spread = np.log(len(np.unique(np.floor(here[:, side.column]))))
            bound = np.log(len(gains)) - float(log_sum_exp(gains)) + spread
            odds[chain] = np.fmin(odds[chain], bound)
        best = int(odds.argmax())
        points = at_positions(self.target.space, fit.positions[best, -1:])
        return float(odds[best]), points.natural[0]

    @contextlib.contextmanager
    def _pinned(self, side: _Side) -> Iterator[None]:
        space = self.target.space
        low, high = space.low.copy(), space.high.copy()
        (low if side.direction > 0 else high)[side.column] = side.value + side.direction
        self.target.space = space._replace(low=low, high=high)
        try:
            yield
        finally:
            self.target.space = space

    def _stepped(self, side: _Side, positions: Floats) -> Floats:
        stepped = positions.copy()
        stepped[:, side.column] = side.value + side.direction + 0.5
        return stepped

    def _starts(self, side: _Side) -> Floats | None:
        """Starts on the side: neighbours of draws, or better points where others change too."""
        target, rng = self.target, self.target.rng
        plain = self._stepped(side, self.origins)
        partners: Ints = rng.permutation(self.whole[self.whole != side.column])[:MOST_PARTNERS]
        paired = np.tile(plain[0], (2, len(partners), 1))
        paired[:, np.arange(len(partners)), partners] += [[-1], [1]]
        near, a, b = self.draws[rng.integers(len(self.draws), size=(3, SCATTERED))]
        scattered = self._stepped(side, near)
        reach = np.geomspace(1, 100, SCATTERED)[:, None]
        scattered[:, self.continuous] += (reach * (a - b))[:, self.continuous]
        far = self._stepped(side, near)
        own = np.searchsorted(self.whole, side.column)
        far[:, side.column] = random_integers(target.space, far, rng)[:, own]
        tried = np.vstack([plain, *paired, scattered, far])
        heights = target.log_target(tried)
        if not (usable := int(np.sum(heights > -np.inf))):
            return None
        picks = np.resize(np.argsort(-heights)[:usable], CHAINS)
        picks[2:] = np.where(heights[2:CHAINS] > -np.inf, np.arange(2, CHAINS), picks[2:])
        return np.asarray(tried[picks])

    def _improved(self, starts: Floats) -> Floats:
        """Better starts, from a short run in which other integers can follow, and a climb."""
        target, first = self.target, self._short_run(starts, APPROACH)
        starts = first.positions[np.arange(CHAINS), first.heights.argmax(axis=1)]
        best = int(first.heights.max(axis=1).argmax())
        if 0 < len(self.continuous) <= MOST_CLIMBED and target.model.repeatable:
            search = Search(target.log_target, target.space, self.continuous, target.rng)
            for mode in search.run(starts[[best]], first.heights.max()[None], disperse=False):
                starts[best - 1] = mode.position if mode.regular else starts[best - 1]
        return np.asarray(starts)

    def _short_run(self, starts: Floats, sweeps: int = SWEEPS) -> _ShortRun:
        target = self.target
        window = target.run([[(self.sweep, 1.0)]], target.points(starts), None, sweeps, 0.7)
        trace, steps = window.trace, np.zeros_like(starts)
        steps[:, target.movable] = window.chains.walkers.scale
        steps[:, self.whole] = 0.0
        late = slice(trace.draws.shape[1] // 2, None)
        positions = unrolled(trace.draws[:, late], target.space.period).copy()
        cells = np.floor(positions[..., self.whole])
        positions[..., self.whole] = cells + target.rng.random(cells.shape)
        jacobian = at_positions(target.space, np.vstack(list(positions))).log_jacobian
        heights = trace.values[:, late, 0] + jacobian.reshape(len(starts), -1)
        # A coordinate whose steps are still too long has hardly moved, but is not that narrow.
        return _ShortRun(
            positions, heights, np.log(np.maximum(positions.std(axis=1), steps / 8) + 1e-300)
        )
