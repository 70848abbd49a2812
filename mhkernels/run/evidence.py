"""The integral of the user's function, by bridge sampling (Meng and Wong 1996)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mhkernels import diagnostics
from mhkernels.engine.blas import BLAS
from mhkernels.engine.stepper import Stepper
from mhkernels.run.job import LoadedJob
from mhkernels.run.record import Run, thinned
from mhkernels.run.retuning import saved_draws
from mhkernels.run.verdict import missed_modes, spread_sample
from mhkernels.support.arrays import Floats
from mhkernels.target.parameters.circular import unrolled
from mhkernels.target.parameters.space import at_natural, beyond
from mhkernels.warmup.counted import CountedTarget
from mhkernels.warmup.fitted.proposal import Sample
from mhkernels.warmup.geometry import MOST_DENSE, Geometry
from mhkernels.warmup.importance import EXPLORING_GUARD
from mhkernels.warmup.tuner import Tuner, Tuning

MOST_DRAWS = 40_000
LEAST_OVERLAP = 100  # effective points where the proposal and the posterior meet
LARGEST_ERROR = 0.2


class LogNormalizer(NamedTuple):
    """The log of the function's integral, and its Monte Carlo standard error."""

    value: float
    stderr: float

    def __float__(self) -> float:
        return self.value


def log_normalizer(run: Run, loaded: LoadedJob) -> LogNormalizer:
    """Fit a proposal to each chain's first half, and bridge it to the second."""
    with np.errstate(all="ignore"):
        return loaded.model.confirmed(lambda: _estimate(run, loaded))


def _estimate(run: Run, loaded: LoadedJob) -> LogNormalizer:
    model, rng = loaded.model, np.random.default_rng([run.settings.seed, 2**32])
    target = CountedTarget(model, Stepper(model.evaluator, None, loaded.proposers), [], rng, np.inf)
    if len(target.movable) > MOST_DENSE or not model.repeatable:
        raise ValueError(
            f"log_normalizer needs a repeatable function of at most {MOST_DENSE} parameters"
        )
    tuning = run.tuning or _retuned(run, loaded, target)
    draws, values = thinned(run.rows.draws, MOST_DRAWS), thinned(run.rows.values, MOST_DRAWS)
    chains, length, d = draws.shape
    flat, half = draws.reshape(-1, d), length // 2
    points = at_natural(target.space, flat, fraction=rng.random(flat.shape))
    positions = points.position.reshape(draws.shape)
    log_target = values[..., 0] + points.log_jacobian.reshape(chains, length)
    early = unrolled(positions[:, :half], target.space.period)
    size = float(np.nanmedian(diagnostics.screen(early[..., target.movable]).ess_bulk))
    early = early.reshape(-1, d)
    geometry = Geometry(target.space, target.movable, early[0], tuning.modes, rng)
    for _ in range(3):
        geometry.learn(Sample(early, np.full(len(early), 1 / len(early)), min(size, len(early))))
        geometry.fitted(target.movable)
    proposal = geometry.fitted(target.movable).guarded(EXPLORING_GUARD)
    fresh = proposal.draw(rng, int(np.clip(2 * size, 2000, MOST_DRAWS)), d)
    with model.evaluator.forgiving(partial(beyond, target.space, tuning.reach)):
        proposed = target.log_target(fresh) - proposal.log_density(fresh)
    model.confirm(flat[-1:], np.empty((1, 0)), float(run.rows.values[..., 0].min()))
    late = proposal.log_density(positions[:, half:].reshape(-1, d)).reshape(chains, -1)
    return _bridge(log_target[:, half:] - late, np.fmax(proposed, -np.inf), size)


def _retuned(run: Run, loaded: LoadedJob, target: CountedTarget) -> Tuning:
    """A new tuning for a run that has lost its own, as `extend` would make it."""
    tuner = Tuner(target, loaded.schedule, run.settings.chains, run.settings.warmup)
    with BLAS.limited():
        tuning = tuner.tune(run.settings.search, saved_draws(run))
    if missed := missed_modes(run, tuning, spread_sample(run).position):
        raise ValueError("log_normalizer needs a converged fit. " + " ".join(missed))
    return tuning


def _bridge(drawn: Floats, proposed: Floats, size: float) -> LogNormalizer:
    """The estimate, from log p / q at draws from p (worth `size` independent ones) and from q."""
    estimate, odds = float(np.median(drawn)), len(proposed) / size
    for _ in range(200):
        up = 1 / (1 + odds * np.exp(estimate - proposed))
        down = 1 / (odds + np.exp(drawn - estimate))
        estimate += (change := float(np.log(up.mean() / down.mean())))
        if not abs(change) > 1e-10:
            break
    # Frühwirth-Schnatter (2004): the two relative errors are independent.
    chain_error = diagnostics.mcse(down) if np.ptp(down) > 0 else 0.0
    error = float(np.hypot(up.std() / np.sqrt(len(up)) / up.mean(), chain_error / down.mean()))
    if not (error < LARGEST_ERROR and up.sum() > LEAST_OVERLAP):
        raise ValueError(
            f"log_normalizer is unreliable here: the fitted proposal overlaps the posterior in "
            f"only {np.nan_to_num(up.sum()):.0f} effective points. Extend it, or reparameterise"
        )
    return LogNormalizer(estimate, error)
