"""Tuning a Hamiltonian move: its metric, its step, and how long its trajectories last."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mhkernels import diagnostics
from mhkernels.engine.program import Step
from mhkernels.kernels.hamiltonian import MOST_RETRIES, RETRIED
from mhkernels.kernels.state import ACCEPTED, DIVERGED, FREE, HAMILTONIAN
from mhkernels.optimize.quasi_newton import ascend
from mhkernels.support.arrays import Floats, Ints
from mhkernels.target.parameters.circular import unrolled
from mhkernels.warmup.counted import LEAST_WINDOW_DRAWS, CountedTarget, Window
from mhkernels.warmup.metric import Metric, fitted_metric, fitted_scales
from mhkernels.warmup.pilot import PilotChains

ACCEPTANCE = 0.83
TINY_STEP, USUAL_STEP, LARGEST_STEP = 0.025, 0.3, 4.0
LEAST_DURATION = 2.0  # about the best for a normal
MOST_STEPS = 500  # in an average trajectory
ARRIVAL_STEPS, ARRIVAL_WINDOW, MOST_ARRIVAL_WINDOWS = 12, 10, 60
FAR = 20  # a rise in log density, for each parameter, that shows chains to be far from their goal
PROBES = 5
MOST_CLIMB, PATIENCE = 300, 8  # steps in all, and without such a rise
WINDOW = LEAST_WINDOW_DRAWS  # iterations, so that no window is thinned
LEAST_ROUNDS, MOST_ROUNDS = 2, 8
LEAST_ACCEPTED, MOST_DIVERGED = 0.5, 0.05
AGREEMENT = 1.3  # an R-hat that chains in separate modes far exceed
ENOUGH_ESS = 40  # of the slowest coordinate, in the draws that the metric rests on
MOST_VALUES = 2**22  # of those draws
SLOWEST = 3  # coordinates, by whose mixing the duration is chosen
GROWTH_WANTED = 0.3  # the power of the duration by which mixing should still grow


@dataclass
class Dynamics:
    """The constants of one Hamiltonian move. Step and duration are in units of the metric."""

    on: Ints
    metric: Metric
    label: str
    step: float = USUAL_STEP
    duration: float = 2.5  # of an average trajectory
    acceptance: float = ACCEPTANCE  # the rate that tuning aims at
    arriving: bool = True  # until then, trajectories are short and none is retried
    frozen: bool = False

    def move(self, d: int) -> Step:
        steps = (
            ARRIVAL_STEPS
            if self.arriving and not self.frozen
            else np.clip(self.duration / self.step, 1, MOST_STEPS)
        )
        return Step(
            HAMILTONIAN,
            self.label,
            self.on,
            self.step,
            acceptance=0.0 if self.frozen else self.acceptance,
            limit=LARGEST_STEP,
            setting=float(steps),
            metric=self.metric.table(self.on, d),
            retries=MOST_RETRIES * (self.frozen or not self.arriving),
        )


class Observed(NamedTuple):
    """The draws of one window. Arrays are (chains, n, d), or (chains, n)."""

    positions: Floats
    gradients: Floats
    log_density: Floats


@dataclass
class DynamicsTuner:
    """Tunes `moves` in short windows, each of which `run(length, gain)` runs with them."""

    target: CountedTarget
    pilot: PilotChains
    moves: Sequence[Dynamics]
    run: Callable[[int, float | None], Window | None]
    history: list[Observed] = field(default_factory=list)
    efficiency: float = 0.0  # effective draws from one iteration of one chain, at most
    chains_agree: bool = False
    obstructed: bool = False  # whether walls or jumps stop the trajectories, at the latest look

    def arrive(self) -> None:
        """Run until the log density stops rising, with scales that follow the chains."""
        d, level, calm, far = self.target.dimension, -np.inf, 0, True
        self._probe_scales()
        for _ in range(MOST_ARRIVAL_WINDOWS):
            if far and self._climb():
                self._probe_scales()
            if (seen := self._window(ARRIVAL_WINDOW, 1.0)) is None:
                break
            far = float(np.max(seen.log_density[:, -1] - seen.log_density[:, 0])) > FAR * d
            late = seen.log_density[:, ARRIVAL_WINDOW // 2 :].mean()
            calm, level = (calm + (late < level + np.sqrt(d / 8))) * (not far), late
            self.history = [*self.history[-calm:], seen] if calm else [seen]
            for move in self.moves:
                draws, gradients = self._centred(move, within_chains=True)
                move.metric = Metric.diagonal(fitted_scales(draws, gradients, move.metric.scales))
            if calm > 1:
                break
        self.history = self.history[-1:]

    def _probe_scales(self) -> None:
        """Set the scales from how the gradient changes around the chains, in any units."""
        target, centres = self.target, self.pilot.positions
        for move in self.moves:
            scales, offsets = move.metric.scales, np.zeros_like(centres)
            for _ in range(PROBES):
                offsets[:, move.on] = (
                    0.1 * scales * target.rng.choice([-1, 1], (len(centres), len(scales)))
                )
                values, gradients = target.slopes(np.vstack([centres + offsets, centres - offsets]))
                inside = np.isfinite(values).reshape(2, -1).all(axis=0)
                change = (gradients[: len(centres)] - gradients[len(centres) :])[inside][:, move.on]
                found = (
                    np.sum(4 * offsets[inside][:, move.on] ** 2, 0) / np.sum(change**2, 0)
                ) ** 0.25
                # A gradient that does not change, or cannot be had, says only which way to go.
                scales = np.clip(np.nan_to_num(found, nan=0.0), scales / 30, scales * 30)
            bounded = target.space.kind[move.on] != FREE
            move.metric = Metric.diagonal(np.where(bounded, np.minimum(scales, 1.0), scales))

    def _climb(self) -> bool:
        """Move chains uphill while that is far faster than they can go. Return whether it was.

        A longer climb would lead down the neck of any funnel.
        """
        target, scales = self.target, np.zeros(self.target.dimension)
        for move in self.moves:
            scales[move.on] = move.metric.scales
        longest = np.where(target.space.kind == FREE, np.inf, 1.0)
        path, reached = ascend(target.slopes, self.pilot.positions, scales, longest), None
        levels, last = list[float](), 0
        for number, (positions, values) in enumerate(itertools.islice(path, MOST_CLIMB)):
            levels.append(float(values.mean()))
            if number and levels[-1] - levels[-2] > FAR * target.dimension / 4:
                reached, last = positions, number
            elif number > last + PATIENCE:
                break
        if reached is not None:
            self.pilot.move_to(reached)
        return reached is not None

    def learn_from(self, positions: Floats) -> None:
        """Take the metric from the draws of an earlier tuning."""
        most = max(WINDOW, MOST_VALUES // positions[:, 0].size)
        self._remember(positions[:, :: -(-positions.shape[1] // most)], np.empty(0))
        self._fit_metrics()

    def settle(self, effort: float, patient: bool, apart: bool) -> None:
        """Alternate trials of two durations with fits of the metric, and then fix the step.

        Unless `patient`, it gives up early at walls, and on chains that began `apart` and stay so.
        """
        for move in self.moves:
            move.arriving = False
        for _ in range(2):
            self._window(WINDOW // 4, 0.4)
        self._fit_metrics()
        self._window(WINDOW // 4, 0.4)
        self._allow_for_jumps()
        for number in range(1, 1 + int(MOST_ROUNDS * effort)):
            if not self._try_durations(patient):
                break
            self.history = self.history[-(2 + number) :]
            self._fit_metrics()
            self._window(WINDOW // 4, 0.3)
            self._allow_for_jumps()
            found = diagnostics.screen(self.positions[..., self.moves[0].on])
            self.chains_agree = bool(np.all(found.r_hat < AGREEMENT))
            if number >= LEAST_ROUNDS and np.all(found.ess_bulk > ENOUGH_ESS * effort):
                break
            if number >= LEAST_ROUNDS and self.obstructed and not patient:
                return
            if number >= 2 * LEAST_ROUNDS and apart and not (patient or self.chains_agree):
                return
        self._window(WINDOW, 0.08)

    @property
    def work(self) -> float:
        return self.target.model.require_gradient("this move needs the gradient").work

    @property
    def positions(self) -> Floats:
        return self._joined(0)

    def _window(self, length: int, gain: float) -> Observed | None:
        """Run a window, and take up the steps that it tuned. None if it was cut short."""
        window = self.run(length, gain)
        if window is None:
            return None
        chains = window.chains
        cold = slice(None, None, chains.program.rungs)
        for move in self.moves:
            scales = chains.walkers.scale[cold, chains.program.labels.index(move.label)]
            move.step = float(np.exp(np.log(scales).mean()))
        counts = chains.outcomes[[chains.program.labels.index(move.label) for move in self.moves]]
        shares = counts.sum(axis=0) / max(counts.sum(), 1)
        self.obstructed = bool(
            shares[ACCEPTED] < LEAST_ACCEPTED or shares[DIVERGED] > MOST_DIVERGED
        )
        if window.trace.draws.shape[1] < length:
            return None
        return self._remember(window.trace.draws, window.trace.values[..., 0])

    def _allow_for_jumps(self) -> None:
        """Aim lower if a step has become tiny, and a far longer one is accepted almost as often.

        Jumps in the density reject trajectories whatever their step.
        """
        for move in (move for move in self.moves if move.step < TINY_STEP):
            tiny, move.step, move.frozen = move.step, USUAL_STEP, True
            if trial := self.run(WINDOW // 2, None):
                row, walkers = trial.chains.program.labels.index(move.label), trial.chains.walkers
                shares = walkers.counts[:, row].mean(axis=0) / trial.chains.iteration
                rescued = (
                    walkers.effort[:, RETRIED].mean() / trial.chains.iteration - shares[DIVERGED]
                )
                if (rate := shares[ACCEPTED] - rescued) > 0.1:
                    move.acceptance, tiny = min(move.acceptance, 0.8 * rate), USUAL_STEP
                    self.run(1, 0.0)  # Later windows take their steps from this one.
            move.step, move.frozen = tiny, False

    def _remember(self, positions: Floats, log_density: Floats) -> Observed:
        gradients = self.target.slopes(positions.reshape(-1, positions.shape[2]))[1]
        seen = Observed(positions, gradients.reshape(positions.shape), log_density)
        self.history.append(seen)
        return seen

    def _joined(self, part: int) -> Floats:
        joined = np.concatenate([seen[part] for seen in self.history], axis=1)
        return joined if part else unrolled(joined, self.target.space.period)

    def _centred(self, move: Dynamics, within_chains: bool) -> tuple[Floats, Floats]:
        arrays = (self._joined(part)[..., move.on] for part in (0, 1))
        axes = 1 if within_chains else (0, 1)
        draws, gradients = (a - a.mean(axis=axes, keepdims=True) for a in arrays)
        return draws.reshape(-1, len(move.on)), gradients.reshape(-1, len(move.on))

    def _fit_metrics(self) -> None:
        for move in self.moves if self.history else ():
            draws, gradients = self._centred(move, within_chains=False)
            move.metric = fitted_metric(
                draws, gradients, move.metric.scales, self.work, self.target.rng
            )

    def _try_durations(self, patient: bool) -> bool:
        """Run shorter and longer trajectories, and move toward what mixes best for its cost."""
        trials = []
        for factor in (0.5**0.5, 2.0):
            for move in self.moves:
                move.duration *= factor
            trials.append(self._window(WINDOW, 0.1))
        short, long = trials
        for move in self.moves:
            move.duration *= 0.5**0.5
            if short and long:
                rates = _mixing([short, long], self.target.space.period, move.on)
                self.efficiency = float(np.sqrt(rates.prod()))
                growth = np.log(rates[1] / rates[0]) / np.log(2)
                move.duration *= 2 ** float(
                    np.clip(np.nan_to_num(growth - GROWTH_WANTED), -0.7, 0.7)
                )
                # Jumps overstate how well short trajectories mix, so only walls may shorten them.
                least = move.step if self.obstructed and patient else LEAST_DURATION
                move.duration = float(
                    np.clip(move.duration, least, max(least, move.step * MOST_STEPS))
                )
        return bool(short and long)


def _sum_of_squares(draws: Floats) -> Floats:
    return np.asarray(np.einsum("cnd,cnd->d", draws, draws))


def _mixing(trials: list[Observed], period: Floats, on: Ints) -> Floats:
    """Each trial's effective draws per iteration, of the slowest coordinates or their sizes."""
    joined, jumps = (
        unrolled(np.concatenate([trial.positions for trial in trials], axis=1), period),
        [],
    )
    features: list[Floats] = np.split(joined - joined.mean(axis=(0, 1)), len(trials), axis=1)
    sizes: list[Floats] = [abs(offsets) for offsets in features]
    for each in (features, sizes):
        size = each[0][..., 0].size * len(each)
        mean = sum(x.sum(axis=(0, 1)) for x in each) / size
        variance = sum(_sum_of_squares(x) for x in each) / size - mean**2
        squares = np.array([_sum_of_squares(np.diff(x, axis=1)) for x in each])
        jumps.append((squares / (variance * size * (1 - 1 / WINDOW)))[:, on])
    both = np.minimum(np.nan_to_num(np.hstack(jumps), nan=1.0), 1.5)
    slowest = both[:, np.argsort(np.log(both).sum(axis=0))[:SLOWEST]]
    return np.asarray(np.exp(np.log(slowest / (2 - slowest)).mean(axis=1)))
