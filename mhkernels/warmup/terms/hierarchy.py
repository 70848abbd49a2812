"""Moves of global parameters that carry the local ones along (see kernels/noncentred.py).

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

MOST_GLOBALS = 24
MOST_GROUPS = 6
NEWTON_PASSES, COUPLED_PASSES = 3, 12  # for one colour, and for colours that pull on each other
SHIFTS, SCALINGS = (1.0, -1.0), (1.0, -1.0, 0.5, -0.5)  # a half is for variances and precisions
LOGISTIC_WIDTH = 0.6  # of the logistic distribution that is most like a standard normal
CANCELS = 0.7  # a pair's curvature, as a share of its parts', below which the move is kept


class Hierarchy:
    """Measures how the locals depend on the globals, and makes the moves that use it.

    It starts from one `draw` that a chain has reached, and each coordinate's `mean` and `sd`.
    """

    def __init__(
        self, structure: Structure, globals_: Ints, draw: Floats, mean: Floats, sd: Floats
    ) -> None:
        self.structure, self.globals, space = structure, globals_, structure.target.space
        smooth = np.flatnonzero((space.kind == FREE) | (space.kind == INTERVAL))
        self._locals = np.setdiff1d(smooth, structure.globals)
        self._reference = np.zeros(len(sd))
        self._slopes = np.zeros((len(globals_), 2, len(sd)))  # of centres and of log widths
        self.group_steps: list[Step] = []
        self._log_widths = np.full(len(sd), np.nan)
        self.carries = 0 < len(globals_) <= MOST_GLOBALS and len(self._locals) > 0
        if len(globals_) <= MOST_GLOBALS and len(self._locals):
            self._measure_conditionals(np.where(space.kind == INTEGER, draw, mean), sd)
        if self.carries:
            self._find_group_steps(draw, sd)

    def fitted_sweep(self) -> Step | None:
        """A sweep that draws the locals afresh from their conditionals: nearly a Gibbs step."""
        colours = self.structure.colours(np.flatnonzero(np.isfinite(self._log_widths)))
        if not colours:
            return None
        widths = np.nan_to_num(self._log_widths) + np.log(LOGISTIC_WIDTH)
        table = np.vstack([self._reference, *self._slopes, widths])
        on, given = np.sort(np.concatenate([c.sites for c in colours])), self.globals.tolist()
        return Step(FITTED_SWEEP, "Fitted", on, colours=colours, conditionals=table, globals=given)

    def conditionals(self, on: Ints) -> Floats | None:
        """The table that makes a move of the globals, in the order `on`, carry the locals."""
        if not self.carries:
            return None
        rows = self._slopes[np.searchsorted(self.globals, on)]
        return np.vstack([self._reference, *rows])

    def _measure_conditionals(self, position: Floats, sd: Floats) -> None:
        """Find the locals' conditional modes and widths on both sides of each global."""
        space = self.structure.target.space
        moving = np.flatnonzero(np.isin(space.kind[self.globals], (FREE, INTERVAL)))
        globals_, count = self.globals[moving], len(moving)
        modes = np.tile(position, (max(2 * count, 1), 1))
        modes[np.arange(2 * count), np.tile(globals_, 2)] += np.append(sd[globals_], -sd[globals_])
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
            slopes = (values[:count] - values[count : 2 * count]) / (2 * sd[globals_, None])
            sound = np.isfinite(log_widths[:count] + log_widths[count : 2 * count])
            self._slopes[moving, k] = np.where(sound, slopes, 0.0)
        self._slopes[:, :, self.globals] = 0.0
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
        """Keep each pair of a group and a global whose joint move cancels some curvature."""
        target = self.structure.target
        labels = target.model.layout.labels
        here = target.log_target(position[None])[0]
        for members, globals_ in self.structure.groups(self._locals, self.globals)[:MOST_GROUPS]:
            residuals = position[members] - position[members].mean()
            continuous = globals_[target.space.kind[globals_] != INTEGER]
            for g, scaling in product(continuous, (False, True)):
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
                        WALK, label, np.array([g]), width, 0.44, conditionals=table, pooled=scaling
                    )
                    self.group_steps.append(step)
