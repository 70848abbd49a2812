"""The integral of the user's function, by bridge sampling (Meng and Wong 1996)."""

from typing import NamedTuple

import numpy as np

from mhkernels import diagnostics
from mhkernels.engine.stepper import Stepper
from mhkernels.engine.threads import available_cores
from mhkernels.optimize.search import Mode, Search
from mhkernels.run.record import Run
from mhkernels.support.arrays import Floats
from mhkernels.target.model import Model
from mhkernels.target.parameters.circular import unrolled
from mhkernels.target.parameters.space import at_natural
from mhkernels.warmup.counted import CountedTarget
from mhkernels.warmup.fitted.proposal import Sample
from mhkernels.warmup.geometry import MOST_DENSE, Geometry
from mhkernels.warmup.importance import EXPLORING_GUARD
from mhkernels.warmup.tuner import beyond

MOST_DRAWS = 40_000
LEAST_OVERLAP = 100  # effective points where the proposal and the posterior meet
LARGEST_ERROR = 0.2


class LogNormalizer(NamedTuple):
    value: float
    stderr: float

    def __float__(self) -> float:
        return self.value


def log_normalizer(run: Run, model: Model) -> LogNormalizer:
    """The proposal is fitted to each chain's first half, and bridged to its second."""
    rows = run.rows
    rng = np.random.default_rng([run.settings.seed, 2**32])
    target = CountedTarget(model, Stepper(model.evaluator, available_cores()), [], rng, np.inf)
    if len(target.movable) > MOST_DENSE or not model.repeatable:
        raise ValueError(
            f"log_normalizer needs a repeatable function of at most {MOST_DENSE} parameters"
        )
    chains, length, d = rows.draws.shape
    stride = -(-chains * length // MOST_DRAWS)
    draws = rows.draws[:, ::stride]
    flat = draws.reshape(-1, d)
    points = at_natural(target.space, flat, fraction=rng.random(flat.shape))
    positions = points.position.reshape(draws.shape)
    log_target = rows.values[:, ::stride, 0] + points.log_jacobian.reshape(draws.shape[:2])
    half = draws.shape[1] // 2
    with np.errstate(all="ignore"):
        early = unrolled(positions[:, :half], target.space.period)
        size = float(np.nanmedian(diagnostics.screen(early[..., target.movable]).ess_bulk))
        early = early.reshape(-1, d)
        geometry = Geometry(target.space, target.movable, early[0], _modes(run, target), rng)
        for _ in range(3):
            geometry.learn(
                Sample(early, np.full(len(early), 1 / len(early)), min(size, len(early)))
            )
            geometry.fitted(target.movable)
        reach = run.tuning.reach if run.tuning else geometry.reach
        model.evaluator.excused = lambda point: beyond(target.space, reach, point)
        proposal = geometry.fitted(target.movable).guarded(EXPLORING_GUARD)
        fresh = proposal.draw(rng, int(np.clip(2 * size, 2000, MOST_DRAWS)), d)
        proposed = target.log_target(fresh) - proposal.log_density(fresh)
        if not model.confirm(flat[-1:], np.empty((1, 0)), float(rows.values[..., 0].min())):
            return log_normalizer(run, model)
        late = proposal.log_density(positions[:, half:].reshape(-1, d)).reshape(chains, -1)
        return _bridge(log_target[:, half:] - late, np.fmax(proposed, -np.inf), size)


def _modes(run: Run, target: CountedTarget) -> list[Mode]:
    """Another release's run has only their places, so their shapes are measured again."""
    if run.tuning or not run.relic or not len(run.relic.modes):
        return run.tuning.modes if run.tuning else []
    tops = at_natural(target.space, run.relic.modes[:, 2:]).position
    with target.model.evaluator.probing():
        search = Search(target.log_target, target.space, target.movable, target.rng)
        return search.run(tops, target.log_target(tops), disperse=False)


def _bridge(drawn: Floats, proposed: Floats, size: float) -> LogNormalizer:
    """From log p / q at posterior draws, worth `size` independent ones, and at draws from q."""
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
