"""Refining the fitted proposal by importance sampling from it (Cornuet et al. 2012).

Every point is an independent draw, so this learns more per evaluation than a chain does, and all
of a round can be evaluated at once. It needs a proposal that is roughly right already.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mhkernels.support.arrays import Floats
from mhkernels.support.logspace import log_sum_exp, softmax
from mhkernels.warmup.counted import CountedTarget
from mhkernels.warmup.fitted.proposal import FINAL_GUARD, Fitted, Sample
from mhkernels.warmup.geometry import Geometry
from mhkernels.warmup.scouting import funnel_drivers, scout

EXPLORING_GUARD = 0.2  # the defensive component's weight while a fit is still being learned
GOOD = 0.75  # efficiency: effective draws per draw
PROMISING = 0.3  # efficiency, by the second round
MOST_ROUNDS = 10
POOLED_ROUNDS = 3
MOST_SCOUTINGS = 3
MOST_SETBACKS, MOST_FLATTENED = 2, 30  # rounds too poor to use as they are, and dimensions
MOST_ROUND_VALUES = 2**21
MOST_POOLED = 12_000  # points, unless the latest round alone has more


class _Round(NamedTuple):
    source: Fitted
    positions: Floats
    log_target: Floats
    size: int  # how many were drawn, including those that were void or overflowed and are left out


def round_size(d: int, effort: float) -> int:
    """How many points to draw in one round, in d dimensions."""
    return int(min(100 * max(d + 2, 9) * min(effort, 8), MOST_ROUND_VALUES // d))


def refine(
    target: CountedTarget,
    geometry: Geometry,
    effort: float,
    most: float,
    has_rival: Callable[[], bool] = lambda: False,
) -> float:
    """Improve `geometry` with at most `most` points. Return its efficiency, or 0 if too poor.

    If `has_rival()`, another move could serve, and a funnel or a slow start is reason to give up.
    """
    on, rounds = geometry.dense, list[_Round]()
    count, best, efficiency = round_size(len(on), effort), 0.0, 0.0
    setbacks = 0
    for number in range(MOST_ROUNDS):
        if count > most or target.affordable(count) < count:
            break
        most -= count
        fitted = geometry.fitted(on)
        source = fitted.guarded(EXPLORING_GUARD)
        positions = source.draw(target.rng, count, target.dimension)
        usable = (abs(positions) < 1e150).all(axis=1)
        if np.mean((abs(positions) >= 1e150).any(axis=1)) > 0.5 or not usable.any():
            return 0.0  # the fit has run off to infinity
        positions = positions[usable]
        rounds.append(_Round(source, positions, target.log_target(positions), count))
        sample = _pooled(rounds[-int(np.clip(MOST_POOLED // count, 1, POOLED_ROUNDS)) :])
        if not sample.size > (least := 3 * len(on) + 10):
            setbacks += 1
            if (
                setbacks > MOST_SETBACKS
                or len(on) > MOST_FLATTENED
                or has_rival()
                or len(on) >= np.isfinite(rounds[-1].log_target).sum()
            ):
                return 0.0
            geometry.learn(_flattened(rounds.pop(), 2 * least))
            continue
        efficiency = _efficiency(fitted, rounds[-1])
        geometry.learn(sample)
        is_hard = number >= 1 and efficiency < PROMISING
        if (is_hard or len(funnel_drivers(geometry.fitted(on), sample))) and has_rival():
            return 0.0
        if _scouted(target, geometry, sample):
            best = 0.0
            continue
        expected = _efficiency(geometry.fitted(on), rounds[-1])
        stalled = number >= 2 and efficiency < 1.1 * best and expected < 2 * efficiency
        stalled |= number >= 5 and max(best, efficiency) < 0.02
        if efficiency > GOOD or (efficiency > 0.6 * GOOD and expected > GOOD) or stalled:
            return max(efficiency, min(expected, 1.5 * efficiency))
        best = max(best, efficiency)
        if efficiency < 0.4:
            count = round_size(len(on), effort := 1.5 * effort)
    return efficiency


def _scouted(target: CountedTarget, geometry: Geometry, sample: Sample) -> bool:
    """Scout any funnel in which the sample has passed the earlier scouts; say if that found any.

    If so, the fits are discarded, to be made afresh with the new points.
    """
    drivers = funnel_drivers(geometry.fitted(geometry.dense), sample)
    reached, known = sample.heaviest().positions[:, drivers], geometry.scouts[:, drivers]
    beyond = (reached < known.min(axis=0, initial=np.inf)) | (
        reached > known.max(axis=0, initial=-np.inf)
    )
    if not beyond.any() or geometry.scoutings >= MOST_SCOUTINGS:
        return False
    geometry.scoutings += 1
    found, measured = scout(target, geometry.dense, sample, drivers)
    if len(found):
        geometry.scouts, geometry.tails = found, measured or geometry.tails
        geometry.forget_fits()
    return len(found) > 0


def _pooled(rounds: list[_Round]) -> Sample:
    """Several rounds as one sample from the mixture of their proposals."""
    positions = np.vstack([one.positions for one in rounds])
    log_target = np.concatenate([one.log_target for one in rounds])
    sources = [
        one.source.log_density(positions) + np.log(one.size / len(positions)) for one in rounds
    ]
    log_source = log_sum_exp(np.array(sources))
    log_source[log_source < -1e300] = np.inf
    weights = np.nan_to_num(softmax(log_target - log_source))
    # Truncation trades a little bias for finite variance (Ionides 2008).
    weights = np.minimum(weights, 0.5 / np.sqrt(len(weights)))
    raw = weights.sum()
    weights /= raw
    size = raw**2 / (weights @ weights) if raw > 0 else 0.0
    return Sample(positions, weights, float(size), log_source)


def _flattened(drawn: _Round, size: float) -> Sample:
    """A round with its weights tempered until it is worth `size` draws.

    Its target then lies part of the way from the proposal to the posterior.
    """
    inside = drawn.log_target > -np.inf
    positions = drawn.positions[inside]
    log_weights = drawn.log_target[inside] - drawn.source.log_density(positions)
    for power in 0.8 ** np.arange(200):
        weights = softmax(power * np.minimum(log_weights, 1e300))
        if 1 / (weights @ weights) > size:
            break
    return Sample(positions, weights, float(1 / (weights @ weights)))


def _efficiency(fitted: Fitted, drawn: _Round) -> float:
    """The effective share of an importance sample from `fitted`, estimated from a round."""
    inside = drawn.log_target > -np.inf
    if not inside.any():
        return 0.0
    positions, log_target = drawn.positions[inside], drawn.log_target[inside]
    log_target = log_target - log_target.max()
    ratio = log_target - drawn.source.log_density(positions)
    own_ratio = log_target - fitted.guarded(FINAL_GUARD).log_density(positions)
    log_share = 2 * log_sum_exp(ratio) - log_sum_exp(ratio + own_ratio) - np.log(drawn.size)
    return float(np.nan_to_num(np.exp(min(log_share, 0.0))))
