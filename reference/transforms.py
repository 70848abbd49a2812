"""Maps from an unconstrained position u to the natural value x, with log |dx / du|.

Each block has `natural(u)`, its inverse `position(x, old)`, `log_jacobian(u)` and `contains(x)`.
Its `derivatives(u)` are the matrix dx / du and the gradient of the log Jacobian.
"""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, log_expit, logit


@dataclass
class Interval:
    """The identity, an exponential from the one finite end, or a logistic between two."""

    low: float = -np.inf
    high: float = np.inf
    size: int = 1

    @property
    def ends(self):
        return int(self.low > -np.inf) + int(self.high < np.inf)

    def natural(self, u):
        if self.ends == 0:
            return u
        if self.ends == 1:
            return self.low + np.exp(u) if self.high == np.inf else self.high - np.exp(u)
        width = self.high - self.low
        return np.where(u < 0, self.low + width * expit(u), self.high - width * expit(-u))

    def position(self, x, old=None):
        if self.ends == 0:
            return x
        if self.ends == 1:
            return np.log(x - self.low if self.high == np.inf else self.high - x)
        return logit((x - self.low) / (self.high - self.low))

    def log_jacobian(self, u):
        if self.ends < 2:
            return np.sum(u) if self.ends else 0.0
        return np.sum(np.log(self.high - self.low) + log_expit(u) + log_expit(-u))

    def derivatives(self, u):
        if self.ends == 0:
            return np.eye(len(u)), np.zeros(len(u))
        if self.ends == 1:
            return np.diag(np.exp(u) if self.high == np.inf else -np.exp(u)), np.ones(len(u))
        return np.diag((self.high - self.low) * expit(u) * expit(-u)), expit(-u) - expit(u)

    def contains(self, x):
        return np.all((self.low < x) & (x < self.high))


@dataclass
class Integer:
    """The floor of the position, so each whole number owns a cell of length 1."""

    low: float = -np.inf
    high: float = np.inf
    size: int = 1

    def natural(self, u):
        return np.floor(u)

    def position(self, x, old):
        return x + (old - np.floor(old))

    def log_jacobian(self, u):
        return 0.0

    def derivatives(self, u):
        return np.zeros((len(u), len(u))), np.zeros(len(u))

    def contains(self, x):
        has_a_cell = (x == np.round(x)) & (np.spacing(abs(x)) < 1)
        return np.all((self.low <= x) & (x <= self.high) & has_a_cell)


@dataclass
class Periodic:
    """Values on [low, high). Positions a whole number of periods apart are the same point."""

    low: float
    high: float
    size: int = 1

    @property
    def period(self):
        return self.high - self.low

    def natural(self, u):
        return u - self.period * np.floor((u - self.low) / self.period)

    def position(self, x, old=None):
        return self.natural(x)

    def log_jacobian(self, u):
        return 0.0

    def derivatives(self, u):
        return np.eye(len(u)), np.zeros(len(u))

    def contains(self, x):
        return np.all(np.isfinite(x))


@dataclass
class Ordered:
    """Each value lies between the one before and `high`, so the Jacobian is triangular."""

    size: int
    low: float = -np.inf
    high: float = np.inf

    def _intervals(self, x):
        return [Interval(low, self.high) for low in [self.low, *x[:-1]]]

    def natural(self, u):
        x = [self.low]
        for entry in u:
            x.append(Interval(x[-1], self.high).natural(entry))
        return np.array(x[1:])

    def position(self, x, old=None):
        return np.array([own.position(v) for own, v in zip(self._intervals(x), x, strict=True)])

    def log_jacobian(self, u):
        intervals = self._intervals(self.natural(u))
        return sum(own.log_jacobian(v) for own, v in zip(intervals, u, strict=True))

    def derivatives(self, u):
        """Each value depends on its own position, and on the earlier ones through its low end."""
        rows, gradient = [np.zeros(self.size)], np.zeros(self.size)
        for own, v, unit in zip(
            self._intervals(self.natural(u)), u, np.eye(self.size), strict=True
        ):
            by_low = expit(-v) if own.ends == 2 else 1.0
            ((slope,),), (growth,) = own.derivatives(np.array([v]))
            gradient += growth * unit - rows[-1] / (own.high - own.low)
            rows.append(slope * unit + by_low * rows[-1])
        return np.array(rows[1:]), gradient

    def contains(self, x):
        return np.all(np.diff([self.low, *x, self.high]) > 0)


@dataclass
class Simplex:
    """Stick breaking: entry i takes the share expit(u[i]) of what is left. u[-1] is unused."""

    size: int

    def natural(self, u):
        left = np.cumprod([1.0, *expit(-u[:-1])])
        return left * np.append(expit(u[:-1]), 1.0)

    def position(self, x, old=None):
        left = np.cumsum(x[::-1])[::-1]
        return np.append(np.log(x[:-1]) - np.log(left[1:]), 0.0)

    def log_jacobian(self, u):
        """The triangular determinant telescopes to the product of all the entries."""
        return np.sum(np.log(self.natural(u)))

    def derivatives(self, u):
        """An entry's log is the sum of the logs of its own share and of what earlier ones left."""
        of_logs = np.diag(expit(-u)) - np.tri(self.size, k=-1) * expit(u)
        of_logs[:, -1] = 0.0
        return self.natural(u)[:, None] * of_logs, of_logs.sum(axis=0)

    def contains(self, x):
        return np.all(x > 0) and abs(np.sum(x) - 1) <= 1e-9


def shortest(difference, period):
    """Differences of angles by the shorter way round. A period of 0 stands for a line."""
    turns = [
        round(d / p) if p and np.isfinite(d) else 0 for d, p in np.broadcast(difference, period)
    ]
    return difference - period * np.array(turns)


def within_half_a_turn(offset, period):
    return np.all((period == 0) | (abs(offset) < period / 2))


class Space:
    """Blocks side by side."""

    def __init__(self, blocks):
        stops = np.cumsum([block.size for block in blocks])
        self.parts = [
            (block, slice(stop - block.size, stop))
            for block, stop in zip(blocks, stops, strict=True)
        ]
        self.block_of = [block for block in blocks for _ in range(block.size)]
        self.period = np.array([getattr(block, "period", 0.0) for block in self.block_of])

    @classmethod
    def of_intervals(cls, bounds):
        """From one (low, high) for each coordinate, with None for an open end."""
        return cls(
            [
                Interval(
                    -np.inf if low is None else low, np.inf if high is None else high, len([*same])
                )
                for (low, high), same in groupby(bounds)
            ]
        )

    def natural(self, u):
        return np.concatenate([block.natural(u[span]) for block, span in self.parts])

    def position(self, x, old):
        return np.concatenate([block.position(x[span], old[span]) for block, span in self.parts])

    def log_jacobian(self, u):
        return sum(block.log_jacobian(u[span]) for block, span in self.parts)

    def derivatives(self, u):
        parts = [block.derivatives(u[span]) for block, span in self.parts]
        matrices, gradients = zip(*parts, strict=True)
        return block_diag(*matrices), np.concatenate(gradients)

    def contains(self, x):
        return all(block.contains(x[span]) for block, span in self.parts)

    def wrapped(self, u):
        """With periodic positions brought back inside their bounds."""
        u = u.copy()
        for block, span in self.parts:
            if isinstance(block, Periodic):
                u[span] = block.position(u[span])
        return u
