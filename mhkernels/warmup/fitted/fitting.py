"""Choosing how rich a fitted proposal should be: as rich as its sample can support."""

from typing import NamedTuple

import numpy as np

from mhkernels.support.arrays import Floats, Ints
from mhkernels.support.covariance import invert, triangular
from mhkernels.target.parameters.circular import unrolled
from mhkernels.warmup.fitted.em import LatentSample, MixtureFit
from mhkernels.warmup.fitted.mixture import Mixture
from mhkernels.warmup.fitted.proposal import Fitted, Sample
from mhkernels.warmup.fitted.warp import IDENTITY, Warp, driver_scores, fit_warp

WORTHWHILE = 0.015  # in nats per point: a smaller gain does not repay a slower proposal
CLOSE_ENOUGH = 0.04  # the variance of the importance ratios at which a fit is left as it is
MOST_COMPONENTS = 12
MOST_DRIVERS, DRIVER_COST = 3, 0.02
FEW, MOST_WARPED = 30, 120  # dimensions
# Multiplications in one EM step and in one pass of a warp. They keep a fit to about a second.
STEP_OPERATIONS, WARP_OPERATIONS = 1e8, 2e8
SPLIT_STEPS = 6
HEAD_START = 0.5  # what splitting may yet gain for a new warp, against a mixture already split


class Candidate(NamedTuple):
    """A warp with a mixture fitted behind it, to be compared with others by `loss`."""

    on: Ints
    warp: Warp
    fit: MixtureFit
    offset: float  # turns the loss in latent space into one for positions

    @property
    def loss(self) -> float:
        return self.fit.loss(self.warp.parameters) + self.offset

    @property
    def close_enough(self) -> bool:
        """Whether the fit needs no more work, which only an importance sample can show."""
        data, excess = self.fit.data, self.fit.excess
        return bool(excess @ excess < CLOSE_ENOUGH * (data.weights @ data.weights))


def refit(previous: Fitted, sample: Sample, scouts: Floats) -> Fitted:
    """Fit to a new sample: the best of `previous` updated, split further, or warped afresh."""
    best = _candidate(previous.on, previous.warp, previous.mixture, sample)
    d = len(previous.on)
    try:
        fit = best.fit.pruned(0.5)
        for _ in range(2):
            fit = fit.step(cautious=True)
        if sample.size > 10 * d:
            fit = fit.with_best_tails().step(cautious=True)
        best = best._replace(fit=fit)
        if not best.close_enough and sample.size >= 4 * (d + 5):
            best = _enriched(best, sample, scouts)
    except np.linalg.LinAlgError:
        pass  # the sample is degenerate, and says nothing more
    return Fitted(best.on, best.fit.mixture, best.warp) if best.loss < np.inf else previous


def _enriched(best: Candidate, sample: Sample, scouts: Floats) -> Candidate:
    """The better of `best` with more components, and a new warp with its own."""
    order = np.argsort(best.on)
    warped = _warped(best.on[order], best.fit.mixture.period[order], sample, scouts)
    already_split = len(best.fit.mixture.weight) > 1
    if warped and warped.loss < best.loss + HEAD_START * already_split:
        warped = _grown(warped)
    return warped if warped and warped.loss < best.loss - WORTHWHILE else _grown(best)


def moments(y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean, and the Cholesky factor of the covariance."""
    mean = y @ weights
    return mean, triangular((y - mean[:, None]) * np.sqrt(weights))


def _candidate(on: Ints, warp: Warp, mixture: Mixture | Floats, sample: Sample) -> Candidate:
    """A candidate for this warp. Given periods in the place of a mixture, it has one component."""
    y, log_jacobian = warp.inward(sample.columns(on))
    source = None if sample.log_source is None else sample.log_source - log_jacobian
    weights, offset = sample.weights, 0.0
    if warp.drivers:
        # Far out, a warp can overflow; such points have no weight under any density.
        wild = ~(np.abs(y) < 1e100).all(axis=0)
        y[:, wild], offset = 0.0, -float(weights @ np.where(wild, 0.0, log_jacobian))
        if source is not None:
            source[wild] = np.inf
    if not isinstance(mixture, Mixture):
        mean, factor = moments(unrolled(y.T, mixture, weights).T, weights)
        mixture = Mixture.single(mean, factor, 13.0, period=mixture)
    data = LatentSample(y, weights, sample.size, source)
    return Candidate(on, warp, MixtureFit(mixture, data), offset)


def _grown(best: Candidate) -> Candidate:
    """Split components for as long as that lowers the loss enough."""
    d = len(best.on)
    most = min(MOST_COMPONENTS, int(STEP_OPERATIONS / (best.fit.data.y.size * d)))
    while not best.close_enough:
        fit = best.fit.split(max(20 * (d + 3), d * d), most)
        if len(fit.mixture.weight) == len(best.fit.mixture.weight):
            break
        for step in range(SPLIT_STEPS):
            fit = fit.step(cautious=False)
            if step == SPLIT_STEPS - 2:
                fit = fit.pruned(2 * (d + 1)).with_best_tails()
        richer = best._replace(fit=fit)
        if not richer.loss < best.loss - WORTHWHILE:
            break
        best = richer
    return best


def _warped(every: Ints, period: Floats, sample: Sample, scouts: Floats) -> Candidate | None:
    """The best new warp, with one component, or None. Angles come last, and are not warped."""
    on, angles = every[period == 0], every[period > 0]
    period = np.append(np.zeros(len(on)), period[period > 0])
    if not 0 < len(on) <= MOST_WARPED:
        return None
    heavy = sample.heaviest().thinned(max(30 * len(on), int(WARP_OPERATIONS / len(on) ** 3)))
    x = heavy.columns(on)
    mean, factor = moments(x, heavy.weights)
    inverse, centred = invert(factor), x - mean[:, None]
    residuals = (inverse / np.linalg.norm(inverse, axis=0)).T @ (inverse @ centred)
    standard = centred / np.linalg.norm(factor, axis=1, keepdims=True)
    scores = driver_scores(standard, residuals, heavy.weights, heavy.size)
    ranked = np.argsort(-scores)
    drivers = int(np.sum(scores > max(WORTHWHILE, scores.max() / 20)))
    drivers = int(np.clip(drivers, 1, MOST_DRIVERS))
    if len(on) > FEW:
        # A warp has d * d coefficients to get wrong, so it takes a plain funnel to justify one.
        if scores.max() < 0.3 + len(on) / heavy.size:
            return None
        drivers = 1
    options = [(ranked, drivers)] + [(ranked, 1)] * (drivers > 1)
    if 1 < len(on) <= FEW and scores[ranked[1]] > 0.5 * scores[ranked[0]] > 0.1:  # a close call
        options.append((np.r_[ranked[1], ranked[0], ranked[2:]], drivers))
    candidates = []
    for order, count in options:
        warp = fit_warp(x[order], heavy.weights, heavy.size, count, scouts.T[on[order]])
        warp = warp.padded(len(angles)) if warp.parameters else IDENTITY
        candidate = _candidate(np.append(on[order], angles), warp, period, sample)
        fit = candidate.fit.with_best_tails().step(cautious=False).step(cautious=False)
        candidates.append(candidate._replace(fit=fit))
    # Each driver is one more way to go wrong beyond the sample, so each must earn its place.
    return min(candidates, key=lambda c: c.loss + DRIVER_COST * c.warp.drivers)
