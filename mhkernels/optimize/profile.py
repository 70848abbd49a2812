"""Profile-likelihood intervals: hold one parameter, maximise the rest, and find the fall."""

import copy
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from mhkernels.exceptions import ConvergenceWarning, warn
from mhkernels.kernels.state import FREE, ORDERED, PERIODIC, SIMPLEX
from mhkernels.optimize.newton import Top, rounding
from mhkernels.optimize.optimum import finish
from mhkernels.optimize.surface import Function, Surface
from mhkernels.support.arrays import Floats, Ints
from mhkernels.target.parameters.circular import rolled

MOST_STEPS = 30
GROWTH = 2.0
HIGHER = 1e-3


@dataclass(frozen=True)
class Profiler:
    function: Function
    top: Top
    estimate: Floats
    stderr: Floats

    def __call__(self, level: float, columns: list[int]) -> Floats:
        """(columns, 2): the ends of each interval."""
        fall = special.ndtri(0.5 + level / 2) ** 2 / 2
        ends = np.tile(self.estimate, (2, 1))
        self.function.forget()
        with self.function.running(forgiving=True):
            for i in columns:
                ends[:, i] = [_Profile(self, i).end(sign, fall) for sign in (-1.0, 1.0)]
        if self.function.best_value > self.top.value + HIGHER:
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

    def __init__(self, whole: Profiler, i: int) -> None:
        self.whole, self.i = whole, i
        self.space = space = whole.function.model.space
        self.order = np.arange(len(space.kind))
        self.place = int(space.start[i]) if space.kind[i] == SIMPLEX else i
        self.order[[i, self.place]] = self.place, i  # a simplex's first entry is its own coordinate
        natural = Surface.of(whole.function).natural(whole.top.position)
        self.centre = float(natural[i])
        surface = self._surface(self.centre)
        self.on: Ints = surface.movable[surface.movable != self.place]
        position = surface.position(natural[self.order])
        self.smooth = bool(np.isfinite(whole.stderr).all())
        self.frame = self._frame(surface, position) if self.smooth else np.empty((0, 0))
        self.solved = {self.centre: Top(position, whole.top.value, self.frame)}

    def _surface(self, held: float) -> Surface:
        space, i = copy.deepcopy(self.space), self.i
        if space.kind[i] == ORDERED:
            below, above = slice(space.start[i], i), slice(i + 1, space.stop[i])
            space.high[below], space.low[above] = held, held
            space.stop[below], space.start[above] = i, i + 1
        if space.kind[i] not in (SIMPLEX, PERIODIC):
            space.kind[i], space.low[i], space.high[i] = FREE, -np.inf, np.inf
        return Surface(self.whole.function, space, self.order)

    def _frame(self, surface: Surface, position: Floats) -> Floats:
        """Directions of unit width among the other coordinates, given this one."""
        top, full = self.whole.top, Surface.of(self.whole.function)
        root = (full.jacobian(top.position) @ top.frame)[self.order]
        held = root[self.place] / np.linalg.norm(root[self.place])
        others = np.linalg.svd(held[None])[2][1:].T
        frame = np.zeros((len(position), len(self.on)))
        block = np.ix_(self.on, self.on)
        frame[self.on] = np.linalg.solve(surface.jacobian(position)[block], root[self.on] @ others)
        return frame

    def fall(self, held: float) -> float:
        if held not in self.solved:
            inner = sorted(
                (t for t in self.solved if abs(t - self.centre) < abs(held - self.centre)),
                key=lambda t: abs(t - held),
            )
            self.solved[held] = self._solve(held, inner[:2] or [self.centre])
        return self.whole.top.value - self.solved[held].value

    def _solve(self, held: float, neighbours: list[float]) -> Top:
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
        top = Top(points[values.argmax()], values.max(), self.frame)
        if not len(self.on) or top.value == -np.inf:
            return top
        if self.smooth and (top := _quasi_newton(surface, top)).regular:
            return top
        return finish(surface, top, self.on, near).top

    def end(self, sign: float, fall: float) -> float:
        i, space, stderr = self.i, self.space, self.whole.stderr[self.i]
        edge = float(space.high[i] if sign > 0 else space.low[i])
        if space.kind[i] == PERIODIC:
            edge = self.centre + sign * float(space.high[i] - space.low[i]) / 2
        if self.whole.estimate[i] == edge:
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


def _quasi_newton(surface: Surface, top: Top) -> Top:
    """BFGS from a frame that is nearly right. It costs far less than whole Hessians do."""
    m, noise = top.frame.shape[1], rounding(top.value)
    step = 10 * np.cbrt(noise)
    offsets = step * np.vstack([np.zeros(m), np.eye(m), -np.eye(m)])

    def fall_and_gradient(z: Floats) -> tuple[float, Floats]:
        values = surface(top.position + (z + offsets) @ top.frame.T)
        return top.value - values[0], (values[m + 1 :] - values[1 : m + 1]) / (2 * step)

    tolerance = max(1e-6, 10 * np.sqrt(noise))
    found = optimize.minimize(
        fall_and_gradient, np.zeros(m), jac=True, method="BFGS", options={"gtol": tolerance}
    )
    if not found.fun <= 0:
        return top
    return Top(top.position + top.frame @ found.x, top.value - found.fun, top.frame, found.success)
