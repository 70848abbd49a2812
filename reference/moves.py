"""Every move. `apply(target, walkers)` takes each walker through it once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from reference.mixture import Mixture, Warp
from reference.transforms import Integer, Periodic, shortest, within_half_a_turn
from reference.walker import Point, accepts

move = dataclass(eq=False, kw_only=True)


def below(rng, count):
    return int(np.floor(count * rng.random()))


def distinct_rows(rng, rows, count):
    """A first row, then others without replacement from those that follow it round the ring."""
    first = below(rng, len(rows))
    rest = list(np.roll(rows, -first, axis=0)[1:])
    return [rows[first], *(rest.pop(below(rng, len(rest))) for _ in range(count - 1))]


@dataclass
class Conditionals:
    """The locals' centres and log widths, which are linear in the globals.

    When those move, each local keeps its standard score. If `pooled`, the locals whose width
    changes are centred on their own mean.
    """

    reference: np.ndarray  # (d,)
    centre_slopes: np.ndarray  # (moved, d)
    width_slopes: np.ndarray
    pooled: bool

    def carry(self, old, new, on):
        """The position with the locals moved too, and the log determinant of that map."""
        d, step = len(old), new[on] - old[on]
        growth = np.exp(step @ self.width_slopes)
        centre = self.reference + (old - self.reference)[on] @ self.centre_slopes
        matrix = np.diag(growth)
        if self.pooled and (members := growth != 1).any():
            centre = np.full(d, old[members].mean())
            matrix += np.outer(1 - growth, members / members.sum())
        carried = centre + step @ self.centre_slopes + growth * (old - centre)
        carried[on] = new[on]
        return carried, np.linalg.slogdet(matrix)[1]


@move
class Move:
    """The base of all moves. An outcome adds gain * (accepted - acceptance) to the log scale."""

    on: Any = None  # the coordinates that it changes: all, by default
    scale: Any = 1.0
    acceptance: float = 0.0
    gain: float = 0.0
    limit: float = np.inf
    conditionals: Conditionals | None = None

    def coordinates(self, d):
        return np.arange(d) if self.on is None else self.on

    def first_scales(self, d):
        return np.array([self.scale], dtype=float)

    def record(self, walker, entry, accepted):
        walker.outcomes[self, entry] = accepted
        if self.gain and self.acceptance:
            log_scale = np.log(walker.scales[self][entry]) + self.gain * (
                accepted - self.acceptance
            )
            walker.scales[self][entry] = min(np.exp(log_scale), self.limit)

    def apply(self, target, walkers):
        for walker in walkers:
            self.update(target, walker)

    def update(self, target, walker, *others):
        """One update. `propose(u, period, scale, rng)` gives coordinates and a log correction."""
        u = walker.point.position.copy()
        on, rng = self.coordinates(len(u)), walker.streams[self]
        period, scale = target.space.period[on], walker.scales[self][0]
        u[on], log_correction = self.propose(u[on], period, scale, rng, *others)
        if self.conditionals:
            u, log_determinant = self.conditionals.carry(walker.point.position, u, on)
            log_correction += log_determinant
        candidate = Point(u, u, -np.inf, -np.inf)
        if log_correction > -np.inf:
            candidate = target.at_position(target.space.wrapped(u))
        self.record(walker, 0, walker.consider(candidate, log_correction))


@move
class Walk(Move):
    """Gaussian steps: `spread` is their standard deviations, or a factor of their covariance."""

    spread: Any = 1.0

    def propose(self, u, period, scale, rng):
        z = rng.standard_normal(len(u))
        return u + scale * (self.spread @ z if np.ndim(self.spread) == 2 else self.spread * z), 0.0


@move
class Proposal(Move):
    """`function(x, rng)` proposes on the natural scale, where q(u) = q(x) |dx / du|."""

    function: Callable

    def update(self, target, walker):
        current, x = walker.point, walker.point.natural.copy()
        on = self.coordinates(len(x))
        x[on], log_correction = self.function(x[on], walker.streams[self])
        candidate = target.at_natural(x, current.position)
        log_correction += current.log_jacobian - candidate.log_jacobian
        self.record(walker, 0, walker.consider(candidate, log_correction))


@move
class Independence(Move):
    mixture: Mixture
    warp: Warp

    def log_density(self, u):
        return self.mixture.log_density(self.warp.latent(u)) + self.warp.log_jacobian(u)

    def draw_latent(self, u, scale, rng):
        return self.mixture.draw(rng)

    def propose(self, u, period, scale, rng):
        if (latent := self.draw_latent(u, scale, rng)) is None:
            return u, -np.inf
        new = self.warp.position(latent)
        return new, self.log_density(u) - self.log_density(new)


@move
class CrankNicolson(Independence):
    """A step reversible for the mixture, which so has an independence proposal's correction."""

    def draw_latent(self, u, scale, rng):
        return self.mixture.autoregress(rng, self.warp.latent(u), np.sqrt(1 - scale**2))


@move
class ArchiveDifference(Move):
    """DE-MCz: one step in ten is a whole difference, and all have a little Gaussian noise."""

    archive: np.ndarray
    jitter: float
    sd: np.ndarray

    def propose(self, u, period, scale, rng):
        a, b = distinct_rows(rng, self.archive[:, self.coordinates(self.archive.shape[1])], 2)
        length = 1.0 if rng.random() < 0.1 else scale
        length *= rng.normal(1.0, self.jitter)
        return u + length * (shortest(a - b, period) + rng.normal(0.0, 0.01 * self.sd)), 0.0


@move
class EnsembleMove(Move):
    """Each half of the walkers moves in turn, guided by the other."""

    def apply(self, target, walkers):
        halves = walkers[: len(walkers) // 2], walkers[len(walkers) // 2 :]
        for moving, resting in (halves, halves[::-1]):
            others = np.array([walker.point.position for walker in resting])
            for walker in moving:
                self.update(target, walker, others[:, self.coordinates(others.shape[1])])


@move
class Difference(EnsembleMove):
    jitter: float

    def propose(self, u, period, scale, rng, others):
        a, b = distinct_rows(rng, others, 2)
        return u + scale * rng.normal(1.0, self.jitter) * shortest(a - b, period), 0.0


@move
class Stretch(EnsembleMove):
    """The stretch move. Its factor has density 1 / sqrt(z) on [1 / a, a], so sqrt(z) is uniform."""

    a: float = 2.0

    def propose(self, u, period, scale, rng, others):
        (centre,) = distinct_rows(rng, others, 1)
        z = rng.uniform(self.a**-0.5, self.a**0.5) ** 2
        offset = z * shortest(u - centre, period)
        returns = within_half_a_turn(offset, period)
        return centre + offset, np.log(z ** (len(u) - 1)) if returns else -np.inf


@move
class Snooker(EnsembleMove):
    """A symmetric step along the line to `centre`, about which volume grows as r^(d - 1)."""

    def propose(self, u, period, scale, rng, others):
        centre, b, c = distinct_rows(rng, others, 3)
        radius = np.linalg.norm(old := shortest(u - centre, period))
        direction = old / radius
        new = old + scale * (shortest(b - c, period) @ direction) * direction
        volume = (len(u) - 1) * np.log(np.linalg.norm(new) / radius)
        return centre + new, volume if within_half_a_turn(new, period) else -np.inf


@move
class GaussianSweep(Move):
    """One coordinate after another, each with its own scale."""

    def first_scales(self, d):
        return np.full(len(self.coordinates(d)), self.scale, dtype=float)

    def noise(self, rng):
        return rng.standard_normal()

    def stepped(self, target, walker, entry, i):
        """The position with coordinate i moved."""
        u, block, rng = walker.point.position.copy(), target.space.block_of[i], walker.streams[self]
        scale, noise = walker.scales[self][entry], self.noise(rng)
        if isinstance(block, Integer):
            k = walker.point.natural[i]
            u[i] += next_integer(k, scale * noise, block, rng) - k
        else:
            u[i] += noise * (min(scale, block.period) if isinstance(block, Periodic) else scale)
        return target.space.wrapped(u)

    def update_site(self, target, walker, entry, i):
        candidate = target.at_position(self.stepped(target, walker, entry, i))
        self.record(walker, entry, walker.consider(candidate))

    def update(self, target, walker):
        for entry, i in enumerate(self.coordinates(len(walker.point.position))):
            self.update_site(target, walker, entry, i)


@move
class BactrianSweep(GaussianSweep):
    """Steps of unit variance, from two humps at plus and minus 0.95."""

    def noise(self, rng):
        return rng.normal(0.0, np.sqrt(1 - 0.95**2)) + (0.95, -0.95)[below(rng, 2)]


def next_integer(k, step, block, rng):
    """`step` rounded away from 0. A finite range is a ring, and one step in five goes anywhere,
    as does one that would go round it four times.
    """
    step = np.clip(step, -(2.0**50), 2.0**50)
    if np.isinf(block.high - block.low):
        return k + np.sign(step) * np.ceil(abs(step))
    ring = range(int(block.low), int(block.high) + 1)
    if len(ring) == 1 or abs(step) >= 4 * len(ring) or rng.random() < 0.2:
        return ring[below(rng, len(ring))]
    places = int(np.sign(step)) * range(1, len(ring))[int(abs(step)) % (len(ring) - 1)]
    return ring[(ring.index(int(k)) + places) % len(ring)]


@move
class Swap(Move):
    """Neighbours on each ladder of inverse temperatures trade points: even pairs, then odd."""

    ladder: np.ndarray

    def apply(self, target, walkers):
        rungs = len(self.ladder)
        for coldest in range(0, len(walkers), rungs):
            for rung in [*range(0, rungs - 1, 2), *range(1, rungs - 1, 2)]:
                cold, hot = walkers[coldest + rung : coldest + rung + 2]
                now = cold.beta * cold.point.log_target + hot.beta * hot.point.log_target
                then = cold.beta * hot.point.log_target + hot.beta * cold.point.log_target
                accepted = accepts(then - now, cold.judge)
                if accepted:
                    cold.point, hot.point = hot.point, cold.point
                self.record(cold, 0, accepted)
