"""Moves of global parameters that carry the local ones along (see kernels/followers.py).

Alone, a global can move only as far as its locals allow, and they only as far as it does. Two
kinds of move break that lock. One follows each local's conditional mode and width, measured from
its terms. The other shifts or scales a whole group with one global, which also holds in the neck
of a funnel (Yu and Meng 2011).
"""

from itertools import product

import numpy as np

from mhkernels.engine.program import Colour, Step
from mhkernels.kernels.state import FITTED_SWEEP, FREE, INTEGER, INTERVAL, WALK
from mhkernels.optimize.derivatives import central, values_at
from mhkernels.support.arrays import Floats, Ints
from mhkernels.target.parameters.space import at_positions
from mhkernels.warmup.terms.structure import Structure

MOST_LEADERS = 24
MOST_GROUPS = 6
NEWTON_PASSES, COUPLED_PASSES = 3, 12  # for one colour, and for colours that pull on each other
SHIFTS, SCALINGS = (1.0, -1.0), (1.0, -1.0, 0.5, -0.5)  # a half is for variances and precisions
LOGISTIC_WIDTH = 0.6  # of the logistic distribution that is most like a standard normal
CANCELS = 0.7  # a pair's curvature, as a share of its parts', below which the move is kept


class Hierarchy:
    def __init__(
        self, structure: Structure, leaders: Ints, draw: Floats, mean: Floats, sd: Floats
    ) -> None:
        """From one position that a chain has reached, and each coordinate's mean and sd."""
        self.structure, self.leaders, space = structure, leaders, structure.target.space
        smooth = np.flatnonzero((space.kind == FREE) | (space.kind == INTERVAL))
        self._locals = np.setdiff1d(smooth, structure.globals)
        self._reference = np.zeros(len(sd))
        self._responses = np.zeros((len(leaders), 2, len(sd)))
        self.group_steps: list[Step] = []
        self._log_widths = np.full(len(sd), np.nan)
        self.carries = 0 < len(leaders) <= MOST_LEADERS and len(self._locals) > 0
        if len(leaders) <= MOST_LEADERS and len(self._locals):
            self._measure_responses(np.where(space.kind == INTEGER, draw, mean), sd)
        if self.carries:
            self._find_group_steps(draw, sd)

    def fitted_sweep(self) -> Step | None:
        """Fresh draws of the locals from their conditional shapes, which is nearly a Gibbs step."""
        colours = self.structure.colours(np.flatnonzero(np.isfinite(self._log_widths)))
        if not colours:
            return None
        widths = np.nan_to_num(self._log_widths) + np.log(LOGISTIC_WIDTH)
        table = np.vstack([self._reference, *self._responses, widths])
        on, leaders = np.sort(np.concatenate([c.sites for c in colours])), self.leaders.tolist()
        return Step(FITTED_SWEEP, "Fitted", on, colours=colours, followers=table, leaders=leaders)

    def followers(self, on: Ints) -> Floats | None:
        """The table for a move of the leaders, in the order `on`."""
        if not self.carries:
            return None
        rows = self._responses[np.searchsorted(self.leaders, on)]
        return np.vstack([self._reference, *rows])

    def _measure_responses(self, position: Floats, sd: Floats) -> None:
        """Find the locals' conditional modes and widths on both sides of each leader."""
        space = self.structure.target.space
        moving = np.flatnonzero(np.isin(space.kind[self.leaders], (FREE, INTERVAL)))
        leaders, count = self.leaders[moving], len(moving)
        modes = np.tile(position, (max(2 * count, 1), 1))
        modes[np.arange(2 * count), np.tile(leaders, 2)] += np.append(sd[leaders], -sd[leaders])
        log_widths = np.full_like(modes, np.nan)
        colours = self.structure.colours(self._locals)
        for _ in range(NEWTON_PASSES if len(colours) == 1 else COUPLED_PASSES):
            for colour in colours:
                sites, h = colour.sites, sd[colour.sites] / 2
                down, here, up = (self._site_logs(modes, colour, k * h) for k in (-1, 0, 1))
                slope, curvature = central(up - here, down - here, h)
                curvature[~((curvature > 0) & (curvature < np.inf))] = np.nan
                step = np.nan_to_num(slope / curvature)
                modes[:, sites] += np.clip(step, -6 * h, 6 * h)
                log_widths[:, sites] = -np.log(curvature) / 2
        for k, values in enumerate((modes, log_widths)):
            slopes = (values[:count] - values[count : 2 * count]) / (2 * sd[leaders, None])
            sound = np.isfinite(log_widths[:count] + log_widths[count : 2 * count])
            self._responses[moving, k] = np.where(sound, slopes, 0.0)
        self._responses[:, :, self.leaders] = 0.0
        self._reference, self._log_widths = modes.mean(axis=0), log_widths.mean(axis=0)

    def _site_logs(self, positions: Floats, colour: Colour, offset: Floats) -> Floats:
        """Each site's conditional log density, with every site moved by its offset."""
        positions = positions.copy()
        positions[:, colour.sites] += offset
        counts, terms = self.structure.terms_of(colour.sites)
        owner = np.repeat(np.arange(len(counts)), counts)
        sums = [
            np.bincount(owner, row[terms], len(counts)) for row in self.structure.terms(positions)
        ]
        jacobian = at_positions(self.structure.target.space, positions).jacobian
        return np.asarray(sums + jacobian[:, colour.sites])

    def _find_group_steps(self, position: Floats, sd: Floats) -> None:
        """Keep each pair of a group and a leader whose joint move cancels some curvature."""
        target = self.structure.target
        labels = target.model.layout.labels
        here = target.log_target(position[None])[0]
        for members, leaders in self.structure.groups(self._locals, self.leaders)[:MOST_GROUPS]:
            residuals = position[members] - position[members].mean()
            for g, scaling in product(
                leaders[target.space.kind[leaders] != INTEGER], (False, True)
            ):
                rates, h = np.array(SCALINGS if scaling else SHIFTS), sd[g] / 10
                change = np.outer([h, -h], rates)[:, :, None]
                offsets = np.zeros((2, len(rates), len(position)))
                offsets[:, :, g] = [[h], [-h]]
                offsets[:, :, members] = residuals * np.expm1(change) if scaling else change
                up, down = values_at(target.log_target, position, offsets) - here
                curvature = central(up, down, h)[1]
                best = int(np.argmin(abs(curvature)))
                apart = (abs(curvature[best]) + abs(curvature[best ^ 1])) / 2
                if abs(curvature[best]) < min(CANCELS * apart, 30 / sd[g] ** 2):
                    table = np.zeros((3, len(sd)))
                    table[1 + scaling, members] = rates[best]
                    label = (
                        f"{'Scale' if scaling else 'Shift'}({labels[g]}, {labels[members[0]]}...)"
                    )
                    width = 2.4 * min(sd[g], abs(curvature[best]) ** -0.5)
                    step = Step(
                        WALK, label, np.array([g]), width, 0.44, followers=table, pooled=scaling
                    )
                    self.group_steps.append(step)
