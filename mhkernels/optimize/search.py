"""The search for modes: climbs from ever more dispersed points, with their ends merged."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter

import numpy as np

from mhkernels.engine.budget import OutOfBudget
from mhkernels.kernels.state import FREE, INTEGER, Space
from mhkernels.optimize.climb import climb
from mhkernels.optimize.derivatives import Objective, coarse_differences, values_at
from mhkernels.optimize.gradient_climb import GradientClimber
from mhkernels.optimize.newton import Iterate, axis_frame, room
from mhkernels.optimize.quasi_newton import Slopes
from mhkernels.support.arrays import Bools, Floats, Ints
from mhkernels.support.covariance import invert, log_determinant, triangular
from mhkernels.target.parameters.circular import shortest

WIDEST = 1e110  # a frame this wide has found a flat direction
MOST_FOR_HESSIANS = 5  # dimensions; above it, whole Hessians only finish a climb
MOST_FOR_DIFFERENCES = 32  # dimensions; in more, a maximiser examines a stuck climb for less
MOST_GRADIENTS = 2000  # for dispersed climbs: a sparse prior has more peaks than could be listed
MOST_MISSES = 2  # in a round, after which only climbs that are close to a peak are finished
NECK_PROBES = 64
NECK_FALL = 10.0  # in log density, beyond twice what is predicted
BRIEFLY = 3  # Hessians
MOST_MODES = 24
MOST_ROUNDS = 8  # of climbs from dispersed points
SETTLING = 6  # iterations in which a climb chooses its hill
STRAGGLING = 10  # iterations after which one that is still far too low may be given up
LOG_REACH = 1.5  # how far searches go on a log or logit scale
VALLEY = 0.1  # the dip, in log density, that parts two modes


@dataclass(frozen=True, eq=False)
class Mode:
    """A peak of the density, with Laplace's approximation there."""

    position: Floats
    value: float
    on: Ints  # the continuous coordinates
    factor: Floats  # of the covariance in Laplace's approximation
    regular: bool  # whether that approximation has a basis
    period: Floats  # of each coordinate, as in `Space`

    @cached_property
    def inverse(self) -> Floats:
        return invert(self.factor)

    @property
    def sd(self) -> Floats:
        return np.asarray(np.linalg.norm(self.factor, axis=1))

    @cached_property
    def log_mass(self) -> float:
        """The log of the peak's mass, up to a constant that all modes share."""
        return self.value + float(log_determinant(self.factor))

    def way_to(self, positions: Floats) -> Floats:
        """The offsets from the mode to the positions, with angles by the shorter way round."""
        return shortest(positions - self.position, self.period)

    def radius(self, positions: Floats) -> Floats:
        """The squared Mahalanobis distance of each position."""
        return np.asarray(np.sum((self.way_to(positions)[:, self.on] @ self.inverse.T) ** 2, 1))


def nearest(modes: Sequence[Mode], positions: Floats) -> Ints:
    """The index of the mode that each position belongs to, taking each mode for a Student-t."""
    claims = [
        mode.value - (10 + len(mode.on)) / 2 * np.log1p(mode.radius(positions) / 10)
        for mode in modes
    ]
    return np.asarray(np.argmax(claims, axis=0))


def mode_shares(modes: list[Mode], positions: Floats) -> Floats:
    """The share of the positions that belongs to each mode."""
    return np.bincount(nearest(modes, positions), minlength=len(modes)) / len(positions)


def random_integers(space: Space, positions: Floats, rng: np.random.Generator) -> Floats:
    """For each position, its integers drawn afresh: anywhere in a finite range, else nearby."""
    whole = space.kind == INTEGER
    low, high, here = space.low[whole], space.high[whole], np.floor(positions[:, whole])
    reach = np.where(np.isfinite(high - low), np.inf, 10.0)
    cells = np.floor(rng.uniform(np.maximum(low, here - reach), np.minimum(high, here + reach) + 1))
    return np.asarray(cells + 0.5)


class Search:
    """Finds modes over the coordinates `on`, and ranks them by mass, or else `by_height`.

    With `slopes`, which gives the objective with its gradient, climbs follow that.
    """

    def __init__(
        self,
        objective: Objective,
        space: Space,
        on: Ints,
        rng: np.random.Generator,
        by_height: bool = False,
        *,
        slopes: Slopes | None = None,
    ) -> None:
        self.objective, self.space, self.on, self.rng = objective, space, on, rng
        self.by_height = by_height
        self.modes: list[Mode] = []
        self._widest = np.where(space.period, space.period / 4, WIDEST)
        longest = np.minimum(np.where(space.kind == FREE, np.inf, LOG_REACH), self._widest)
        self._climber = slopes and GradientClimber(slopes, self._widest, longest, not by_height)
        self._allowance = np.inf  # of gradients, after which no more ends are examined

    def run(self, starts: Floats, values: Floats, disperse: bool) -> list[Mode]:
        """The modes reached from the starts and, if `disperse`, from points far from them."""
        starts, first = np.unique(starts, axis=0, return_index=True)
        highest = np.argsort(-values[first])[:MOST_MODES]
        with contextlib.suppress(OutOfBudget):
            steps = np.minimum(self._first_steps(starts[highest[0]]), self._widest[self.on])
            self._climb(starts[highest], values[first][highest], np.diag(steps))
            quiet = 0
            if self._climber:
                self._allowance = self._climber.spent + max(MOST_GRADIENTS, 8 * len(self.on))
            for _ in range(MOST_ROUNDS if disperse else 0):
                if not self.modes or self.modes[0].sd.max() > WIDEST / 1e10 or self._exhausted():
                    break
                before = self._peaks()
                self._climb(*self._dispersed(starts), self.modes[0].factor)
                # Where there is a second peak there may be a third, so searching goes on longer.
                quiet = quiet + 1 if self._peaks() <= before else 0
                if self._peaks() <= 1 or quiet >= 2:
                    break
            for k, mode in enumerate(self.modes if self._climber and not self.by_height else ()):
                if mode.regular and self._is_neck(mode):
                    self.modes[k] = replace(mode, regular=False)
        return self.modes

    def _exhausted(self) -> bool:
        return self._climber is not None and self._climber.spent > self._allowance

    def _peaks(self) -> int:
        """The number of regular modes so far, or 1 if there is none."""
        return max(1, sum(mode.regular for mode in self.modes))

    def _first_steps(self, start: Floats) -> Floats:
        size = np.where(self.space.kind == FREE, abs(start), 0.0)[self.on]
        return np.where(size > 0, 0.1 * size, 0.3)

    def _dispersed(self, starts: Floats) -> tuple[Floats, Floats]:
        """New starts and their values.

        They come in mirrored pairs, from a few standard deviations off the best mode out to beyond
        the distance already climbed.
        """
        best, space, on, rng = self.modes[0], self.space, self.on, self.rng
        # By gradients, a step costs one evaluation and not two for each coordinate.
        pairs = int(np.clip((400 if self._climber else 30) // len(on), 3, 10))
        travelled = abs(starts[0] - best.position)[on]
        free_reach = np.maximum(2 * np.maximum(travelled, abs(best.position[on])), 30 * best.sd)
        reach = np.where(space.kind[on] == FREE, free_reach, LOG_REACH)
        reach = np.minimum(reach, 2 * self._widest[on])
        near = np.minimum(4 * best.sd, reach)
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

    def _climb(self, positions: Floats, values: Floats, factor: Floats) -> None:
        """Climb from the positions, all with one frame, and add the ends that are new."""
        frame = axis_frame(positions.shape[1], self.on, factor)
        starts = [Iterate(x, f, frame) for x, f in zip(positions, values, strict=True)]
        if starts and self._climber:
            self._climb_by_gradient(self._climber, starts)
        elif starts:
            self._climb_by_differences(starts)

    def _climb_by_gradient(self, climber: GradientClimber, starts: list[Iterate]) -> None:
        dispersed = bool(self.modes)
        if dispersed or len(starts) > 1:
            frame = starts[0].frame if dispersed else climber.frame_at(starts[0])
            positions = np.array([start.position for start in starts])
            starts = climber.approach(positions, frame, self._arrived if dispersed else None)
        misses = 0  # climbs that were far from any peak, and then found no new one
        for start in starts:
            doubtful = dispersed and not start.regular
            if self._exhausted() or (self.modes and self._is_known(start, SETTLING)):
                continue
            if doubtful and not self.modes[0].regular:
                # The arms of a funnel are long, and a climb along one need never end.
                end = None if misses else climber.finish(start, self._arrived, BRIEFLY)[0]
                if end and (end.regular or end.value > self.modes[0].value - len(self.on) / 2):
                    self._add(end)
                misses += not (end and end.regular)
            elif not doubtful or misses < MOST_MISSES:
                before = self._peaks()
                self._finish(climber, start)
                misses += doubtful and self._peaks() <= before

    def _finish(self, climber: GradientClimber, start: Iterate) -> None:
        end, stuck = climber.finish(start, self._arrived if self.modes else None)
        if end and stuck and (len(self.on) <= MOST_FOR_DIFFERENCES or not self.by_height):
            # Wide differences get past kinks and along walls, where gradients do not.
            widths = 1 / np.linalg.norm(invert(triangular(end.frame[self.on])), axis=0)
            frame = axis_frame(len(end.position), self.on, np.diag(widths))
            self._climb_by_differences([replace(end, frame=frame)])
        elif end and not self._is_known(end):
            self._add(end)

    def _is_neck(self, mode: Mode) -> bool:
        """Whether most draws from Laplace's approximation lie far lower than it predicts.

        Long steps can pass over the bulk of a funnel, and so never see the mass that they leave.
        """
        draws = self.rng.standard_normal((NECK_PROBES, len(self.on)))
        frame = axis_frame(len(mode.position), self.on, mode.factor)
        drops = mode.value - values_at(self.objective, mode.position, draws @ frame.T)
        steep = (drops > NECK_FALL + np.sum(draws**2, axis=1)) & (drops < np.inf)
        return bool(steep.mean() > 0.5)

    def _is_known(self, end: Iterate, iteration: int = 0) -> bool:
        return bool(self._arrived(end.position[None], np.array([end.value]), iteration)[0])

    def _climb_by_differences(self, starts: list[Iterate]) -> None:
        hessians = len(self.on) <= MOST_FOR_HESSIANS
        for end in self._ascend(starts, hessians):
            if self._is_known(end):
                continue
            again = not hessians and (end.regular or not self.modes or self.by_height)
            for peak in self._ascend([replace(end, regular=False)], True) if again else [end]:
                self._add(peak)

    def _ascend(self, starts: list[Iterate], hessians: bool) -> list[Iterate]:
        arrived = self._arrived if any(mode.regular for mode in self.modes) else None
        differences = partial(coarse_differences, mixed=hessians)
        return climb(self.objective, starts, self._widest, differences, arrived, not self.by_height)

    def _arrived(self, positions: Floats, values: Floats, iteration: int = 0) -> Bools:
        """Which climbs can stop, because they will find nothing new.

        Such a climb is within the bulk of a known peak, and about as high as that peak predicts; or
        it has settled, and the straight line to the best peak rises all the way; or it is still far
        below the only peak after many iterations.
        """
        arrived = np.zeros(len(positions), bool)
        for mode in self.modes:
            if mode.regular:
                drop = mode.radius(positions) / 2
                fits = abs(mode.value - values - drop) < 0.5 + 0.3 * drop
                arrived |= fits & (drop < 2 + len(self.on)) & (values < mode.value + 0.05)
        if iteration >= SETTLING and iteration % 3 == 0 and self.modes[0].regular:
            best, left = self.modes[0], np.flatnonzero(~arrived)
            path = np.multiply.outer([0.97, 0.8, 0.5, 0.25, 0.1], best.way_to(positions[left]))
            heights = values_at(self.objective, best.position, path)
            profile = np.vstack([values[left], heights, np.full(len(left), best.value)])
            arrived[left] = np.all(np.diff(profile, axis=0) > 0, axis=0)
            if iteration > STRAGGLING + len(self.on) / 2 and self._peaks() == 1:
                arrived |= values < best.value - 40 - len(self.on)
        return arrived

    def _checked_widths(self, end: Iterate, factor: Floats) -> Floats:
        """The factor, corrected by the fall at two widths out, which is 2 for a Gaussian.

        At a kink the curvature understates the width, and a climb that found no peak may have
        overstated it.
        """
        for attempt in range(1 if end.regular else 40):
            frame = axis_frame(len(end.position), self.on, factor)
            offsets = 2 * np.stack([frame.T, -frame.T])
            drops = end.value - values_at(self.objective, end.position, offsets)
            if not end.regular and np.any(steep := drops.min(axis=0) > 20):
                shrink = np.clip(abs(2 / drops.min(axis=0)) ** 0.5, 0.1 ** (1 + attempt / 4), 1)
                factor = factor * np.where(steep, shrink, 1)
                continue
            if attempt == 0:
                most = np.maximum(room(frame, self._widest), 1.0)
                factor = factor * np.clip(1.5 / np.maximum(drops.mean(axis=0), 0.1), 1, most)
            break
        return factor

    def _add(self, end: Iterate) -> None:
        """Make a mode of a climb's end, and merge it with those on the same hill."""
        factor = triangular(end.frame[self.on])
        if not (np.isfinite(factor).all() and np.all(np.diagonal(factor) > 0)):
            return
        factor = self._checked_widths(end, factor)
        new = Mode(end.position, end.value, self.on, factor, end.regular, self.space.period)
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
            lowest = values_at(self.objective, new.position, shares * way).min(axis=0)
            for mode, floor in zip(list(self.modes), lowest, strict=True):
                if floor > min(mode.value, new.value) - VALLEY:
                    self.modes.remove(mode)
                    new = max(mode, new, key=lambda m: rank(m) + 2.0 * m.regular)
        self.modes = sorted([*self.modes, new], key=rank, reverse=True)[:MOST_MODES]
