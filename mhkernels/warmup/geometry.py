"""What warm-up has learned about the posterior. Moves take their constants from it."""

from dataclasses import replace
from typing import Any

import numpy as np

from mhkernels.engine.program import Colour, Step
from mhkernels.kernels.state import INTEGER, Space
from mhkernels.optimize.search import Mode, nearest
from mhkernels.support.arrays import Floats, Ints
from mhkernels.support.covariance import conditional, invert, triangular
from mhkernels.support.logspace import softmax
from mhkernels.target.parameters.circular import unrolled
from mhkernels.warmup.dynamics import Dynamics
from mhkernels.warmup.fitted.em import LatentSample, MixtureFit
from mhkernels.warmup.fitted.fitting import refit
from mhkernels.warmup.fitted.mixture import Mixture
from mhkernels.warmup.fitted.proposal import FINAL_GUARD, Fitted, Sample
from mhkernels.warmup.metric import Metric
from mhkernels.warmup.scouting import Tail
from mhkernels.warmup.terms.structure import Structure

MOST_DENSE = 300  # dimensions for which whole covariance matrices are learned
MOST_DENSE_INTEGERS = 4
NEGLIGIBLE = 20.0  # a mode with a log mass this far below the best is dropped unexamined
LEAST_NEAR_A_MODE = 20  # points, for a sample to overrule its weight
ARCHIVE_SIZE = 2000
REACH = 5.0  # standard deviations


def dense_coordinates(space: Space, movable: Ints) -> Ints:
    """The coordinates whose joint shape is learned: the continuous ones, and a few integers."""
    continuous = movable[space.kind[movable] != INTEGER]
    few_integers = len(movable) - len(continuous) <= MOST_DENSE_INTEGERS
    dense = movable if few_integers else continuous
    return dense if len(dense) <= MOST_DENSE else dense[:0]


class Geometry:
    """The modes, scales and fitted proposals so far.

    The `dense` coordinates have a full covariance matrix, and the others only a standard deviation.
    `reach` is the box of positions beyond which no mass has been seen.
    """

    def __init__(
        self, space: Space, dense: Ints, start: Floats, modes: list[Mode], rng: np.random.Generator
    ) -> None:
        self.space, self.dense, self.rng = space, dense, rng
        self.modes = [mode for mode in modes if not _negligible(mode, modes[0])]
        self.mode_weights = softmax(np.array([m.log_mass for m in self.modes] or [0.0]))
        self.sample: Sample | None = None
        self.tails: list[Tail] = []
        self.scouts, self.scoutings = np.empty((0, len(start))), 0
        self.ladder: Floats | None = None
        self.structure: Structure | None = None
        self.dynamics: dict[bytes, Dynamics] = {}
        self._fits: dict[bytes, Fitted] = {}
        centres = unrolled(np.array([m.position for m in self.modes] or [start]), space.period)
        factors = [self._embedded(mode) for mode in self.modes] or [np.eye(len(dense))]
        # Laplace's weights are rough, so each mode is first given a fair hearing.
        share = (self.mode_weights + 1 / len(centres)) / 2
        dof = np.full(len(centres), 6.0 + 2 * len(dense))
        self._laplace = Mixture(
            share, centres[:, dense], np.array(factors), dof, space.period[dense]
        )
        # The shape around a mode, for local moves. Its tails make it robust to outliers.
        zeros = np.zeros(len(dense))
        self._local = Mixture.single(zeros, factors[0], dof[0], period=zeros)
        self.sd = np.ones(len(start))
        self.sd[dense] = np.linalg.norm(factors[0], axis=1)
        self.reach = np.array([np.full(len(start), -np.inf), np.full(len(start), np.inf)])
        if self.modes:
            margin = REACH * np.linalg.norm(self._laplace.factor, axis=2)
            self.reach[0, dense] = (self._laplace.mean - margin).min(axis=0)
            self.reach[1, dense] = (self._laplace.mean + margin).max(axis=0)

    def _embedded(self, mode: Mode) -> Floats:
        """A mode's factor over all dense coordinates, with unit widths for the integers."""
        factor = np.eye(len(self.dense))
        places = np.searchsorted(self.dense, mode.on)
        factor[np.ix_(places, places)] = mode.factor
        return factor

    def is_dense(self, on: Ints) -> bool:
        return bool(np.isin(on, self.dense).all())

    def step_factor(self, on: Ints) -> Floats:
        """The Cholesky factor of some dense coordinates, given all the others."""
        return conditional(self._local.factor[0], np.searchsorted(self.dense, on))

    def site_sd(self, on: Ints) -> Floats:
        """Each coordinate's standard deviation given all the others, as far as is known."""
        sd = self.sd.copy()
        sd[self.dense] = 1 / np.linalg.norm(invert(self._local.factor[0]), axis=0)
        return sd[on]

    def fitted(self, on: Ints) -> Fitted:
        """The proposal for some dense coordinates. Once asked for, it is kept up to date."""
        key = np.sort(on).tobytes()
        if key not in self._fits:
            places, mixture = np.searchsorted(self.dense, on), self._laplace
            if self.sample is not None and len(self.modes) < 2:
                mean = self.sample.weights @ self._unrolled(self.sample)[:, self.dense]
                mixture = replace(self._local, mean=mean[None])
            factors = np.array([triangular(factor[places]) for factor in mixture.factor])
            mean, period = mixture.mean[:, places], self.space.period[on]
            self._fits[key] = Fitted(on, replace(mixture, mean=mean, factor=factors, period=period))
            if self.sample is not None:
                self._refit(key, self.sample)
        return self._fits[key]

    def independence_proposal(self, on: Ints) -> Fitted:
        """The fitted proposal as chains use it, with its defensive component."""
        if not self.is_dense(on):
            raise ValueError(
                f"Independence needs a model of at most {MOST_DENSE} continuous parameters, and "
                "moves integers only when there are few: name its parameters with on="
            )
        return self.fitted(on).guarded(FINAL_GUARD)

    def trajectory(self, on: Ints) -> Step:
        """The Hamiltonian move of some coordinates. Once asked for, it is among `dynamics`."""
        if (key := on.tobytes()) not in self.dynamics:
            label = f"Hamiltonian ({len(self.dynamics) + 1})" if self.dynamics else "Hamiltonian"
            self.dynamics[key] = Dynamics(on, Metric.diagonal(self.site_sd(on)), label)
        return self.dynamics[key].move(len(self.sd))

    def colours(self, on: Ints) -> list[Colour]:
        return self.structure.colours(on) if self.structure else []

    def archive(self) -> Floats:
        """Positions spread as the posterior is, for differential evolution."""
        if self.sample is not None:
            rows = self.rng.choice(len(self.sample.weights), ARCHIVE_SIZE, p=self.sample.weights)
            return self.sample.positions[rows]
        positions = self.sd * self.rng.standard_normal((ARCHIVE_SIZE, len(self.sd)))
        on_lines = replace(self._laplace, period=np.zeros(len(self.dense)))
        positions[:, self.dense] = on_lines.draw(self.rng, ARCHIVE_SIZE).T
        return positions

    def learn(self, sample: Sample) -> None:
        """Update the scales, the modes' weights and every fitted proposal from a new sample."""
        self.sample = sample
        heavy = sample.heaviest()
        residuals = self._unrolled(heavy).copy()
        low, high = residuals.min(axis=0), residuals.max(axis=0)
        self.reach = np.array([low - (high - low) / 4, high + (high - low) / 4])
        groups = np.zeros(len(heavy.weights), int)
        if len(self.modes) > 1:
            groups = nearest(self.modes, heavy.positions)
            if sample.log_source is not None:
                self._reweigh_modes(np.bincount(groups, heavy.weights, len(self.modes)), sample)
        for group in np.unique(groups):
            members = groups == group
            weights = heavy.weights[members] / heavy.weights[members].sum()
            positions = unrolled(residuals[members], self.space.period, weights)
            residuals[members] = positions - weights @ positions
        sd = np.sqrt(heavy.weights @ residuals**2)
        self.sd = np.where(sd > 0, sd, self.sd / 10)
        if len(self.dense):
            data = LatentSample(residuals.T[self.dense], heavy.weights, heavy.size, None)
            self._local = _reshaped(self._local, data, self.sd[self.dense])
        for key in self._fits:
            self._refit(key, sample)

    def _reweigh_modes(self, shares: Any, sample: Sample) -> None:
        """Take each mode's weight from an importance sample, or Laplace's if that hardly came near.

        A fit that loses a mode gives it no weight, and the verdict would then not miss it.
        """
        weights, laplace = shares.astype(float), softmax(np.array([m.log_mass for m in self.modes]))
        for k in np.flatnonzero(weights < laplace / 10):
            mode = self.modes[k]
            near = np.count_nonzero(mode.radius(sample.positions) < 10 + 2 * len(mode.on))
            if mode.regular and near < LEAST_NEAR_A_MODE:
                weights[k] = laplace[k]
        self.mode_weights = weights / weights.sum()

    def merge_modes(self, numbers: list[int]) -> None:
        """Count these modes as the first of them, since chains pass freely between them."""
        first, *rest = numbers
        self.mode_weights[first] += self.mode_weights[rest].sum()
        self.modes = [mode for k, mode in enumerate(self.modes) if k not in rest]
        self.mode_weights = np.delete(self.mode_weights, rest)
        self.forget_fits()

    def forget_fits(self) -> None:
        """Discard the fitted proposals, when their sample has proved misleading."""
        self._fits.clear()

    def _unrolled(self, sample: Sample) -> Floats:
        return unrolled(sample.positions, self.space.period, sample.weights)

    def _refit(self, key: bytes, sample: Sample) -> None:
        if len(self._fits[key].on) < len(self.dense):
            sample = sample.heaviest()  # its source is a density over all coordinates
        self._fits[key] = refit(self._fits[key], sample, self.scouts)


def _negligible(mode: Mode, best: Mode) -> bool:
    """Whether a mode is too light to keep. An irregular best mode rules out none that is higher."""
    return mode.log_mass < best.log_mass - NEGLIGIBLE and (best.regular or mode.value < best.value)


def _reshaped(local: Mixture, data: LatentSample, sd: Floats) -> Mixture:
    """The local shape after one cautious EM step, with any width that is far off reset first."""
    ratio = sd / np.linalg.norm(local.factor[0], axis=1)
    factor = local.factor * np.where(abs(np.log(ratio)) > 3, ratio, 1.0)[:, None]
    try:
        stepped = MixtureFit(replace(local, factor=factor), data).step(cautious=True).mixture
    except np.linalg.LinAlgError:
        return local
    return replace(stepped, mean=local.mean) if np.isfinite(stepped.factor).all() else local
