"""Sweeps over cached terms. A colour maps each site to the terms thought to be its own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from reference.moves import BactrianSweep, Conditionals, GaussianSweep, move
from reference.walker import accepts


def log_chance(log_ratios, accepted):
    """The log probability that sites with these ratios give exactly these outcomes."""
    chances = np.exp(np.minimum(np.nan_to_num(log_ratios, nan=-np.inf), 0.0))
    return np.sum(np.log(np.where(accepted, chances, 1 - chances)))


class ColourUpdate(NamedTuple):
    """One colour's update of positions x toward candidates y, which differ only at its sites.

    `terms(u)` gives the summands. `own(u)` gives each site's other log factor: its Jacobian, over
    its proposal density if that is not symmetric.
    """

    colour: dict
    terms: Callable
    own: Callable
    beta: float = 1.0

    def log_ratios(self, x, y):
        change = self.terms(y) - self.terms(x)
        gains = [change[list(terms)].sum() for terms in self.colour.values()]
        return self.beta * (gains + self.own(y) - self.own(x))

    def blend(self, x, y, accepted):
        """Where the outcomes lead, and the candidates that would lead back."""
        z, back, sites = x.copy(), y.copy(), np.array(list(self.colour))[accepted]
        z[sites], back[sites] = y[sites], x[sites]
        return z, back

    def log_correction(self, x, y, accepted):
        z, back = self.blend(x, y, accepted)
        gain = self.terms(z).sum() - self.terms(x).sum() + np.sum(self.own(z) - self.own(x))
        there, home = self.log_ratios(x, y), self.log_ratios(z, back)
        return self.beta * gain + log_chance(home, accepted) - log_chance(there, accepted)


@move
class ColouredSweep(GaussianSweep):
    """The colours in turn, then the other coordinates one by one. `terms` takes natural values."""

    terms: Callable
    colours: list

    def update(self, target, walker):
        on = list(self.coordinates(len(walker.point.position)))
        for colour in self.colours:
            self.update_colour(target, walker, colour, [on.index(i) for i in colour])
        for entry, i in enumerate(on):
            if not any(i in colour for colour in self.colours):
                self.update_site(target, walker, entry, i)

    def candidate(self, target, walker, entry, i):
        return self.stepped(target, walker, entry, i)

    def log_proposal(self, u, sites):
        return 0.0

    def update_colour(self, target, walker, colour, entries):
        space, x, sites = target.space, walker.point.position, list(colour)
        y, outside = x.copy(), np.zeros(len(sites), bool)
        for k, (entry, i) in enumerate(zip(entries, sites, strict=True)):
            alone = self.candidate(target, walker, entry, i)
            outside[k] = not space.contains(space.natural(alone))
            y[i] = x[i] if outside[k] else alone[i]

        def own(u):
            singly = [np.where(np.arange(len(x)) == i, u, x) for i in sites]
            jacobians = np.array([space.log_jacobian(v) for v in singly])
            return jacobians - self.log_proposal(u, sites)

        update = ColourUpdate(colour, lambda u: self.terms(space.natural(u)), own, walker.beta)
        ratios = np.where(outside, -np.inf, update.log_ratios(x, y))
        accepted = np.array([accepts(ratio, walker.judge) for ratio in ratios])
        inside = {
            i: terms for (i, terms), out in zip(colour.items(), outside, strict=True) if not out
        }
        rest = update._replace(colour=inside, own=lambda u: own(u)[~outside])
        log_ratio = rest.log_correction(x, y, accepted[~outside]) if accepted.any() else -np.inf
        if confirmed := accepts(log_ratio, walker.judge):
            walker.point = target.at_position(update.blend(x, y, accepted)[0])
        for entry, outcome in zip(entries, accepted, strict=True):
            self.record(walker, entry, bool(outcome and confirmed))


@move
class ColouredBactrianSweep(ColouredSweep, BactrianSweep):
    pass


@move
class FittedSweep(ColouredSweep):
    """Each site is drawn afresh from a logistic distribution that follows the `globals`."""

    globals: Any
    fit: Conditionals
    log_widths: np.ndarray

    def centres_and_widths(self, u):
        offset = (u - self.fit.reference)[self.globals]
        widths = np.exp(self.log_widths + offset @ self.fit.width_slopes)
        return self.fit.reference + offset @ self.fit.centre_slopes, widths

    def candidate(self, target, walker, entry, i):
        u, p = walker.point.position.copy(), walker.streams[self].random()
        centres, widths = self.centres_and_widths(u)
        u[i] = centres[i] + widths[i] * np.log(p / (1 - p))
        return u

    def log_proposal(self, u, sites):
        centres, widths = self.centres_and_widths(u)
        return -2 * np.log(np.cosh((u - centres) / widths / 2))[sites]
