"""Looking for modes: climbs from ever more dispersed points, merged and weighed."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from mhkernels.kernels.state import FREE, INTEGER, Space
from mhkernels.optimize.climb import Ends, Objective, climb
from mhkernels.support.arrays import Bools, Floats, Ints
from mhkernels.support.covariance import invert, log_determinant, row_norms, triangular
from mhkernels.target.parameters.circular import shortest
from mhkernels.warmup.counted import OutOfBudget

WIDEST = 1e110  # a frame this wide has found a flat direction
MOST_FOR_NEWTON = 5  # dimensions; above it, whole Hessians only finish a climb
MOST_MODES = 24
MOST_WAVES = 8
SETTLING, STRAGGLING = 6, 10  # iterations
LOG_REACH = 1.5  # how far searches go on a log or logit scale
VALLEY = 0.1  # the dip, in log density, that parts two modes


@dataclass(frozen=True, eq=False)
class Mode:
    position: Floats
    value: float
    on: Ints  # the continuous coordinates
    factor: Floats  # of the covariance in Laplace's approximation
    regular: bool  # whether that approximation has a basis
    period: Floats  # of each coordinate, as in `Space`

    @cached_property
    def inverse(self) -> Floats:
        return invert(self.factor)

    @cached_property
    def log_mass(self) -> float:
        return self.value + float(log_determinant(self.factor))

    def way_to(self, positions: Floats) -> Floats:
        return shortest(positions - self.position, self.period)

    def radius(self, positions: Floats) -> Floats:
        """Squared, in standard deviations."""
        return row_norms(self.way_to(positions)[:, self.on] @ self.inverse.T) ** 2


def nearest(modes: Sequence[Mode], positions: Floats) -> Ints:
    """The mode that each position belongs to."""
    claims = [
        mode.value - (10 + len(mode.on)) / 2 * np.log1p(mode.radius(positions) / 10)
        for mode in modes
    ]
    return np.asarray(np.argmax(claims, axis=0))


def random_integers(space: Space, positions: Floats, rng: np.random.Generator) -> Floats:
    """For each position, its integers drawn afresh: anywhere in a finite range, else nearby."""
    whole = space.kind == INTEGER
    low, high, now = space.low[whole], space.high[whole], np.floor(positions[:, whole])
    reach = np.where(np.isfinite(high - low), np.inf, 10.0)
    cells = np.floor(rng.uniform(np.maximum(low, now - reach), np.minimum(high, now + reach) + 1))
    return np.asarray(cells + 0.5)


class Search:
    """`modes` is sorted by mass, or by height when `by_height`."""

    def __init__(
        self,
        objective: Objective,
        space: Space,
        on: Ints,
        rng: np.random.Generator,
        by_height: bool = False,
    ) -> None:
        self.objective, self.space, self.on, self.rng = objective, space, on, rng
        self.by_height = by_height
        self.modes: list[Mode] = []
        self._widest = np.where(space.period, space.period / 4, WIDEST)[on]

    def run(self, starts: Floats, values: Floats, disperse: bool) -> list[Mode]:
        starts, first = np.unique(starts, axis=0, return_index=True)
        tops = np.argsort(-values[first])[:MOST_MODES]
        with contextlib.suppress(OutOfBudget):
            frame = np.diag(np.minimum(self._first_steps(starts[tops[0]]), self._widest))
            self._climb(starts[tops], values[first][tops], frame)
            quiet = 0
            for _ in range(MOST_WAVES if disperse else 0):
                if not self.modes or row_norms(self.modes[0].factor).max() > WIDEST / 1e10:
                    break
                before = self._peaks()
                self._climb(*self._dispersed(starts), self.modes[0].factor)
                # Where there is a second peak there may be a third, so searching goes on longer.
                quiet = quiet + 1 if self._peaks() <= before else 0
                if self._peaks() <= 1 or quiet >= 2:
                    break
        return self.modes

    def _peaks(self) -> int:
        """A landscape with no regular peak counts as one."""
        return max(1, sum(mode.regular for mode in self.modes))

    def _first_steps(self, start: Floats) -> Floats:
        size = np.where(self.space.kind == FREE, abs(start), 0.0)[self.on]
        return np.where(size > 0, 0.1 * size, 0.3)

    def _dispersed(self, starts: Floats) -> tuple[Floats, Floats]:
        """Mirrored pairs, from a few standard deviations out to beyond the way already come."""
        best, space, on, rng = self.modes[0], self.space, self.on, self.rng
        pairs = int(np.clip(30 // len(on), 3, 10))
        sd = row_norms(best.factor)
        travelled = abs(starts[0] - best.position)[on]
        free_reach = np.maximum(2 * np.maximum(travelled, abs(best.position[on])), 30 * sd)
        reach = np.where(space.kind[on] == FREE, free_reach, LOG_REACH)
        reach = np.minimum(reach, 2 * self._widest)
        near = np.minimum(4 * sd, reach)
        # Random points in many dimensions are all far away, so those need not start so near.
        progress = np.linspace(1 - 1 / np.sqrt(len(on)), 1, pairs)[:, None]
        offsets = near * (reach / near) ** progress * rng.standard_normal((pairs, len(on)))
        # A circle has no far away: pairs are spread round it, and the last lies opposite.
        angles = np.flatnonzero(space.period[on])
        turns = rng.uniform(-0.5, 0.5, (pairs, len(angles)))
        turns[-1] = 0.5
        offsets[1:, angles] = (turns * space.period[on][angles])[1:]
        centres = starts[rng.integers(len(starts), size=pairs)]
        centres[::2] = best.position
        points = np.vstack([centres, centres])
        offsets = np.vstack([offsets, -offsets])
        whole = np.flatnonzero(space.kind == INTEGER)
        jumps = random_integers(space, points, rng) - points[:, whole]
        tried, values = points.copy(), np.full(len(points), -np.inf)
        for retreat in (1.0, 0.3, 0.1):
            if len(outside := np.flatnonzero(values == -np.inf)):
                tried[np.ix_(outside, on)] = (points[:, on] + retreat * offsets)[outside]
                moved = points[:, whole] + np.round(retreat * jumps)
                tried[np.ix_(outside, whole)] = moved[outside]
                values[outside] = self.objective(tried[outside])
        return tried[values > -np.inf], values[values > -np.inf]

    def _climb(self, positions: Floats, values: Floats, frame: Floats) -> None:
        if not len(positions):
            return
        frames = np.broadcast_to(frame, (len(positions), *frame.shape))
        newton = len(self.on) <= MOST_FOR_NEWTON
        ends = self._ascend(positions, values, frames, newton)
        for k in np.argsort(-ends.value):
            one = slice(k, k + 1)
            if ends.merged[k] or self._arrived(ends.position[one], ends.value[one])[0]:
                continue
            end, at = ends, k
            if not newton and (ends.regular[k] or not self.modes or self.by_height):
                end, at = (
                    self._ascend(ends.position[one], ends.value[one], ends.frame[one], True),
                    0,
                )
            if not end.merged[at]:
                self._add(end, at)

    def _ascend(self, positions: Floats, values: Floats, frames: Floats, hessians: bool) -> Ends:
        return climb(
            self.objective,
            self.on,
            positions,
            values,
            frames,
            self._widest,
            hessians,
            self._arrived if any(mode.regular for mode in self.modes) else None,
            avoid_spikes=not self.by_height,
        )

    def _arrived(self, positions: Floats, values: Floats, iteration: int = 0) -> Bools:
        """Within the bulk of a known peak, and about as high as that peak predicts; or,
        having had time to choose a valley, with a straight rise all the way to the best one.
        In a landscape with one peak so far, a climber still far below it is in the end given up.
        """
        arrived = np.zeros(len(positions), bool)
        for mode in self.modes:
            if mode.regular:
                drop = mode.radius(positions) / 2
                fits = abs(mode.value - values - drop) < 0.5 + 0.3 * drop
                arrived |= fits & (drop < 2 + len(self.on)) & (values < mode.value + 0.05)
        if iteration >= SETTLING and iteration % 3 == 0 and self.modes[0].regular:
            best, left = self.modes[0], np.flatnonzero(~arrived)
            way = best.way_to(positions[left])
            path = best.position + np.array([0.97, 0.8, 0.5, 0.25, 0.1])[:, None, None] * way
            heights = self.objective(path.reshape(-1, way.shape[1])).reshape(len(path), len(left))
            profile = np.vstack([values[left], heights, np.full(len(left), best.value)])
            arrived[left] = np.all(np.diff(profile, axis=0) > 0, axis=0)
            if iteration > STRAGGLING + len(self.on) / 2 and self._peaks() == 1:
                arrived |= values < best.value - 40 - len(self.on)
        return arrived

    def _checked(self, position: Floats, value: float, factor: Floats, regular: bool) -> Floats:
        """Two widths out should be 2 lower. At a kink curvature understates the width, and a
        climb that found no peak may have overstated it.
        """
        for attempt in range(1 if regular else 40):
            probes = np.tile(position, (2 * len(factor), 1))
            probes[:, self.on] += 2 * np.vstack([factor.T, -factor.T])
            drops = value - self.objective(probes).reshape(2, -1)
            if not regular and np.any(steep := drops.min(axis=0) > 20):
                factor = factor * np.where(
                    steep,
                    np.clip(abs(2 / drops.min(axis=0)) ** 0.5, 0.1 ** (1 + attempt / 4), 1),
                    1,
                )
            elif attempt == 0:
                room = np.maximum((self._widest[:, None] / abs(factor)).min(axis=0), 1.0)
                return np.asarray(
                    factor * np.clip(1.5 / np.maximum(drops.mean(axis=0), 0.1), 1, room)
                )
            else:
                break
        return factor

    def _add(self, ends: Ends, k: int) -> None:
        factor = triangular(ends.frame[k])
        if not (np.isfinite(factor).all() and np.all(np.diagonal(factor) > 0)):
            return
        position, value, regular = ends.position[k], float(ends.value[k]), bool(ends.regular[k])
        factor = self._checked(position, value, factor, regular)
        new = Mode(position, value, self.on, factor, regular, self.space.period)
        rank = attrgetter("value" if self.by_height else "log_mass")
        if self.modes:
            # With no valley between them, two ends lie on one hill: a ridge, a plateau or a wall.
            others = np.array([mode.position for mode in self.modes])
            way = new.way_to(others)
            # Just beside each end too, where a narrow peak on a broad one has its valley.
            near = 1.5 / np.sqrt(new.radius(new.position + way) + 9)
            far = [1.5 / np.sqrt(m.radius(new.position[None])[0] + 9) for m in self.modes]
            middle = np.outer([0.15, 0.5, 0.85], np.ones(len(way)))
            shares = np.vstack([near, middle, 1 - np.array(far)])[:, :, None]
            path = (new.position + shares * way).reshape(-1, way.shape[1])
            lowest = self.objective(path).reshape(len(shares), -1).min(axis=0)
            for mode, floor in zip(list(self.modes), lowest, strict=True):
                if floor > min(mode.value, new.value) - VALLEY:
                    self.modes.remove(mode)
                    new = max(mode, new, key=lambda m: rank(m) + 2.0 * m.regular)
        self.modes = sorted([*self.modes, new], key=rank, reverse=True)[:MOST_MODES]
