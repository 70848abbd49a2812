"""Profile-likelihood intervals: hold one parameter, maximise the rest, and find the fall."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from mhkernels.exceptions import ConvergenceWarning, warn
from mhkernels.kernels.state import FREE, ORDERED, PERIODIC, SIMPLEX
from mhkernels.optimize.derivatives import central, rounding, values_at
from mhkernels.optimize.newton import Iterate, axis_frame
from mhkernels.optimize.optimum import finish
from mhkernels.optimize.surface import Surface, UserFunction
from mhkernels.support.arrays import Floats, Ints
from mhkernels.target.parameters.circular import rolled

MOST_STEPS = 30
MOST_FOR_BFGS = 100  # coordinates: SciPy's update of the whole matrix is cubic
GROWTH = 2.0  # of each step outwards
HIGHER = 1e-3  # a profile that rises this far above the estimate shows it to be wrong


@dataclass(frozen=True)
class Profiler:
    """Gives profile intervals about one maximum, when it is called."""

    function: UserFunction
    peak: Iterate
    estimate: Floats
    stderr: Floats

    def __call__(self, level: float, columns: list[int]) -> Floats:
        """The two ends of the interval of each parameter in `columns`, one row each."""
        fall = special.ndtri(0.5 + level / 2) ** 2 / 2
        ends = np.tile(self.estimate, (2, 1))
        self.function.forget()
        with self.function.running(forgiving=True):
            for i in columns:
                ends[:, i] = [_Profile(self, i).end(sign, fall) for sign in (-1.0, 1.0)]
        if self.function.best_value > self.peak.value + HIGHER:
            where = self.function.model.layout.describe(self.function.best_point)
            warn(
                f"A profile reached {self.function.best_value:.10g} at {where}, which is above "
                "the estimate. The intervals are wrong: maximise again from that point.",
                ConvergenceWarning,
            )
        space = self.function.model.space
        whole = (space.kind == PERIODIC) & (
            ends[1] - ends[0] >= 0.999999 * (space.high - space.low)
        )
        ends = np.where(whole, [space.low, space.high], [rolled(space, end) for end in ends])
        return ends.T[columns]


class _Profile:
    """One side of one parameter's profile. Each point starts from its neighbour further in."""

    def __init__(self, profiler: Profiler, i: int) -> None:
        self.profiler, self.i = profiler, i
        self.space = space = profiler.function.model.space
        self.order = np.arange(len(space.kind))
        self.place = int(space.start[i]) if space.kind[i] == SIMPLEX else i
        self.order[[i, self.place]] = self.place, i  # a simplex's first entry is its own coordinate
        natural = Surface.of(profiler.function).natural(profiler.peak.position)
        self.centre = float(natural[i])
        surface = self._surface(self.centre)
        self.on: Ints = surface.movable[surface.movable != self.place]
        position = surface.position(natural[self.order])
        self.smooth = bool(np.isfinite(profiler.stderr).all())
        self.frame = self._frame(surface, position) if self.smooth else np.empty((0, 0))
        self.solved = {self.centre: Iterate(position, profiler.peak.value, self.frame)}

    def _surface(self, held: float) -> Surface:
        """The function, with the held parameter as a coordinate on its natural scale."""
        space, i = copy.deepcopy(self.space), self.i
        if space.kind[i] == ORDERED:
            below, above = slice(space.start[i], i), slice(i + 1, space.stop[i])
            space.high[below], space.low[above] = held, held
            space.stop[below], space.start[above] = i, i + 1
        if space.kind[i] not in (SIMPLEX, PERIODIC):
            space.kind[i], space.low[i], space.high[i] = FREE, -np.inf, np.inf
        return Surface(self.profiler.function, space, self.order, by_gradient=self.place == i)

    def _frame(self, surface: Surface, position: Floats) -> Floats:
        """Directions of unit width among the other coordinates, given this one."""
        peak, full = self.profiler.peak, Surface.of(self.profiler.function)
        root = (full.jacobian(peak.position) @ peak.frame)[self.order]
        held = root[self.place] / np.linalg.norm(root[self.place])
        others = np.linalg.svd(held[None])[2][1:].T
        jacobian = surface.jacobian(position)[np.ix_(self.on, self.on)]
        return axis_frame(len(position), self.on, np.linalg.solve(jacobian, root[self.on] @ others))

    def fall(self, held: float) -> float:
        """How far the best value with the parameter at `held` lies below the maximum."""
        if held not in self.solved:
            inner = sorted(
                (t for t in self.solved if abs(t - self.centre) < abs(held - self.centre)),
                key=lambda t: abs(t - held),
            )
            self.solved[held] = self._solve(held, inner[:2] or [self.centre])
        return self.profiler.peak.value - self.solved[held].value

    def _solve(self, held: float, neighbours: list[float]) -> Iterate:
        surface, near = self._surface(held), self.solved[neighbours[0]].position
        guesses = [near]
        if len(neighbours) == 2:
            share = (held - neighbours[0]) / (neighbours[1] - neighbours[0])
            guesses.append(near + share * (self.solved[neighbours[1]].position - near))
        if not self.smooth:  # the way back from infinity is often a ray through the origin
            guesses.append(near * np.nan_to_num(np.float64(held) / neighbours[0]))
        points = np.array(guesses)
        points[:, self.place] = special.logit(held) if self.space.kind[self.i] == SIMPLEX else held
        values = surface(points)
        point = Iterate(points[values.argmax()], values.max(), self.frame)
        if not len(self.on) or point.value == -np.inf:
            return point
        if self.smooth and (point := _quasi_newton(surface, point)).regular:
            return point
        return finish(surface, point, self.on, near).point

    def end(self, sign: float, fall: float) -> float:
        """Where the profile has fallen by `fall` on one side, or the bound if it never does."""
        i, space, stderr = self.i, self.space, self.profiler.stderr[self.i]
        edge = float(space.high[i] if sign > 0 else space.low[i])
        if space.kind[i] == PERIODIC:
            edge = self.centre + sign * float(space.high[i] - space.low[i]) / 2
        if self.profiler.estimate[i] == edge:
            return edge
        # Short first steps keep the other parameters on the ridge that leads from the peak.
        step = stderr / 4 if stderr > 0 else 0.01 * max(abs(self.centre), 1e-3)
        inner = self.centre
        for _ in range(MOST_STEPS):
            outer = inner + sign * step
            if sign * (edge - outer) <= 0:
                outer = edge + 0.1 * (inner - edge)
            if outer in (edge, inner):
                break
            if self.fall(outer) > fall:
                return optimize.brentq(
                    lambda held: np.sqrt(np.clip(self.fall(held), 0, 100 * fall)) - np.sqrt(fall),
                    inner,
                    outer,
                    xtol=1e-9 * abs(outer - inner),
                )
            inner, step = outer, step * GROWTH
        return edge


def _quasi_newton(surface: Surface, point: Iterate) -> Iterate:
    """Climb by SciPy's BFGS, which costs far less than `polish` from a frame nearly right."""
    m, noise, slopes = point.frame.shape[1], rounding(point.value), surface.slopes
    step = 10 * np.cbrt(noise)
    offsets = step * np.vstack([np.zeros(m), np.eye(m), -np.eye(m)])

    def fall_and_gradient(z: Floats) -> tuple[float, Floats]:
        if slopes:
            (value,), (gradient,) = slopes((point.position + point.frame @ z)[None])
            return point.value - value, -gradient @ point.frame
        falls = point.value - values_at(surface, point.position, (z + offsets) @ point.frame.T)
        return falls[0], central(falls[1 : m + 1], falls[m + 1 :], step)[0]

    tolerance = max(1e-6, 10 * np.sqrt(noise))
    how: Any = {"method": "BFGS", "options": {"gtol": tolerance}}
    if m > MOST_FOR_BFGS:
        how = {"method": "L-BFGS-B", "options": {"gtol": tolerance, "ftol": 0.0}}
    found = optimize.minimize(fall_and_gradient, np.zeros(m), jac=True, **how)
    if not found.fun <= 0:
        return point
    position = point.position + point.frame @ found.x
    level = bool(abs(found.jac).max() <= tolerance)
    return Iterate(position, point.value - found.fun, point.frame, level)
