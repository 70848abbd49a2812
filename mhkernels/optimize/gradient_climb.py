"""Climbs to within a fraction of a standard deviation of a peak, by an exact gradient.

Quasi-Newton steps do the climbing. Now and then a Hessian renews the frame that scales them, tests
for a peak, and weighs the mass around the point, as each iteration of climb.py does.
"""

from typing import NamedTuple

import numpy as np

from mhkernels.optimize import newton
from mhkernels.optimize.climb import (
    FLAT_ENOUGH,
    MOST_STRETCH,
    RETREAT,
    SETTLED,
    Arrived,
    SpikeGuard,
)
from mhkernels.optimize.gradient_differences import coarse_hessian
from mhkernels.optimize.newton import Iterate
from mhkernels.optimize.quasi_newton import QuasiNewton, Slopes
from mhkernels.support.arrays import Floats

STEPS_RANGE = 15, 60  # with one frame: the dearer a Hessian, the more
UNDECIDED = 12  # steps before a climb has chosen its hill
MOST_HESSIANS = 10  # in one climb
CLOSE = 1e-3  # the squared distance to the peak at which steps end; they tend to understate it
SADDLE_STRETCH = 3.0  # of a frame, where the function does not curve down in every direction
PROGRESS = 0.01  # the least rise between two Hessians


class Survey(NamedTuple):
    """What one Hessian showed."""

    frame: Floats  # whose columns are uncorrelated, and one width long
    gradient: Floats  # along them
    settled: bool  # the function curves down all round, much as the last frame said
    growing: bool  # the last frame was far too narrow, so it may be still


class GradientClimber:
    """Climbs by `slopes`, and counts in `spent` the gradients that it takes.

    `widest` and `avoid_spikes` are those of `climb`, and `longest` is that of `QuasiNewton`.
    """

    def __init__(self, slopes: Slopes, widest: Floats, longest: Floats, avoid_spikes: bool) -> None:
        self._uncounted, self._widest, self._longest = slopes, widest, longest
        self._avoid_spikes = avoid_spikes
        self.spent = 0

    def frame_at(self, point: Iterate) -> Floats:
        """A frame that suits the function at the point."""
        return self._survey(point).frame

    def approach(
        self, positions: Floats, frame: Floats, arrived: Arrived | None, stage: int = 0
    ) -> list[Iterate]:
        """Take steps from all positions in lockstep, and return the ends, highest first.

        Those that seem close to a peak are `regular`. A climb is dropped once it has `arrived`,
        which is told the steps of `stage` earlier calls too.
        """
        ascent = QuasiNewton(self._slopes, positions, lambda g: g @ frame @ frame.T, self._longest)
        ends, most = [], int(np.clip(frame.shape[1] // 3, *STEPS_RANGE))
        for step in range(1, most + 1):
            close = ascent.step() < CLOSE
            x, f, ended = ascent.positions, ascent.values, close | ~ascent.rising | (step == most)
            ends += [Iterate(x[k], float(f[k]), frame, close[k]) for k in np.flatnonzero(ended)]
            if arrived and step % 3 == 0 and stage * most + step >= UNDECIDED:
                ended |= arrived(x, f, stage * most + step)
            if ended.all():
                break
            if ended.any():
                ascent.keep(~ended)
        return sorted(ends, key=lambda end: -end.value)

    def finish(
        self, point: Iterate, arrived: Arrived | None, hessians: int = MOST_HESSIANS
    ) -> tuple[Iterate | None, bool]:
        """Climb to a peak. Return the end, unless it `arrived`, and whether it got stuck short.

        A climb is stuck at a wall, at a kink or on a flat. One down a funnel goes back instead.
        """
        spikes, gain, stalls = SpikeGuard([point]), np.inf, 0
        for stage in range(hessians):
            frame, gradient, settled, _ = survey = self._survey(point)
            steepness = gradient @ gradient
            point = Iterate(point.position, point.value, frame, bool(settled and steepness < 1))
            self._weigh(spikes, point, survey)
            if spikes.falling()[0]:
                return spikes.heaviest[0], False
            stalls = stalls + 1 if gain < PROGRESS else 0
            if (settled and steepness < FLAT_ENOUGH) or stalls > 1 or stage + 1 == hessians:
                break
            if not (ends := self.approach(point.position[None], frame, arrived, stage)):
                return None, False
            gain, point = ends[0].value - point.value, ends[0]
        if not point.regular and spikes.lost(RETREAT)[0]:
            return spikes.heaviest[0], False
        return point, not point.regular and stalls > 0

    def _weigh(self, spikes: SpikeGuard, point: Iterate, survey: Survey) -> None:
        if self._avoid_spikes and not survey.growing:
            volume = np.linalg.slogdet(survey.frame[survey.frame.any(axis=1)])[1]
            parts = 0, point.position, point.value, survey.frame, survey.gradient, volume
            spikes.weigh(*(np.array([part]) for part in parts))

    def _survey(self, point: Iterate) -> Survey:
        frame, found = coarse_hessian(self._slopes, point.position, point.frame, self._widest)
        # Scaling by the diagonal first keeps the columns near their own axes.
        stretch = np.minimum(abs(np.diagonal(found.curvature)) ** -0.5, SADDLE_STRETCH**2)
        scaled = found.curvature * stretch[:, None] * stretch
        values, vectors, widths = newton.principal_axes(scaled, MOST_STRETCH)
        if values[0] <= 0:
            widths = np.minimum(widths, SADDLE_STRETCH)
        change = stretch[:, None] * ((vectors * widths) @ vectors.T)
        change *= np.minimum(newton.room(frame @ change, self._widest), 1.0)
        frame, gradient, _ = newton.full_step(frame, change, found.gradient)
        misfit = abs(np.log(np.append(stretch, widths))).max()
        settled = values[0] > 0 and found.error < np.inf and misfit < SETTLED
        return Survey(frame, gradient, bool(settled), bool(widths.max() == MOST_STRETCH))

    def _slopes(self, positions: Floats) -> tuple[Floats, Floats]:
        self.spent += len(positions)
        return self._uncounted(positions)
