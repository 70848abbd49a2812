"""Chains: a program, and the walkers that it moves."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from mhkernels.engine.program import Program
from mhkernels.kernels.state import OUTCOMES, Points, Trace, Walkers
from mhkernels.support.arrays import Floats, Ints

Bundle = TypeVar("Bundle", bound=tuple[Any, ...])

WEIGHTS_KEPT = 2**14  # over all walkers
MOST_BYTES = 16 * 2**30


def each(function: Callable[..., Any], *bundles: Bundle) -> Bundle:
    """Apply a function to matching arrays of nested named tuples."""
    parts = [
        each(function, *arrays) if isinstance(arrays[0], tuple) else function(*arrays)
        for arrays in zip(*bundles, strict=True)
    ]
    return type(bundles[0])(*parts)


@dataclass
class Chains:
    """Walkers, the program that moves them, and how far they have come."""

    program: Program
    walkers: Walkers
    seed: int  # of the schedule
    iteration: int = 0  # where `walkers` stand
    reached: int = 0  # how far the trace is filled: beyond `iteration` after an interruption

    @property
    def count(self) -> int:
        return len(self.walkers.scale) // self.program.rungs

    @property
    def cold(self) -> Points:
        """Each chain's point on its coldest rung, which samples the target itself."""
        return each(lambda array: array[:: self.program.rungs], self.walkers.points)

    @property
    def outcomes(self) -> Ints:
        """(rows, OUTCOMES): how often each move had each outcome, on the coldest rungs."""
        return np.asarray(self.walkers.counts[:: self.program.rungs].sum(axis=0))

    def copy(self) -> "Chains":
        return replace(self, walkers=each(np.copy, self.walkers))


def begin(
    program: Program, points: Points, rng: np.random.Generator, before: Chains | None = None
) -> Chains:
    """Chains at `points`, one row per walker, with the scales that `before` has learned."""
    count, rows = len(points.position), len(program.labels)
    scale = np.tile(program.scales, (count, 1))
    if before is not None and len(before.walkers.scale) == count:
        known = {label: row for row, label in enumerate(before.program.labels)}
        adapts = np.repeat(program.plan.moves["acceptance"] > 0, _rows_per_move(program))
        carried = [r for r, label in enumerate(program.labels) if adapts[r] and label in known]
        scale[:, carried] = before.walkers.scale[:, [known[program.labels[r]] for r in carried]]
    seed, entropy = rng.integers(2**63, size=2).tolist()
    streams = np.zeros((count, 1 + len(program.costs), 5), np.uint64)
    words = np.random.PCG64(entropy).random_raw(streams[..., :4].shape)
    streams[..., :4] = words
    ring = 2 ** max(6, int(math.log2(WEIGHTS_KEPT / count))) if program.ahead >= 0 else 1
    walkers = Walkers(
        each(np.copy, points)._replace(proposal=np.full(count, -1)),
        streams,
        scale,
        np.zeros((count, rows), np.uint8),
        np.zeros((count, rows, OUTCOMES), np.int64),
        np.zeros((count, ring)),
        np.zeros(count, np.int64),
        np.zeros((count, len(program.plan.colours.ends) - 1), np.int64),
        np.full((count, 2, points.position.shape[1] * program.needs_gradient), np.nan),
        np.zeros((count, 2), np.int64),
    )
    return Chains(program, walkers, seed)


def _rows_per_move(program: Program) -> Any:
    return np.diff(program.plan.moves["row"], append=len(program.labels))


def recent_log_weights(chains: Chains) -> Floats:
    """The log importance ratios of the latest independence proposals."""
    seen = int(chains.walkers.weights_seen[0])
    return chains.walkers.log_weights[:: chains.program.rungs, :seen].ravel()


def trace_bytes(chains: int, draws: int, d: int, values: int, rows: int) -> int:
    return chains * draws * (8 * (d + values) + rows)


def blank_trace(chains: int, draws: int, d: int, values: int, rows: int) -> Trace:
    check_size(chains, draws, d, values, rows)
    shape = (chains, draws)
    flags = np.empty((*shape, rows), np.uint8)
    return Trace(np.empty((*shape, d)), np.empty((*shape, values)), flags)


def check_size(chains: int, draws: int, d: int, values: int, rows: int) -> None:
    if (size := trace_bytes(chains, draws, d, values, rows)) > MOST_BYTES:
        raise SizeError(
            f"{chains} chains of {draws:,} draws in {d:,} dimensions need {size / 2**30:,.0f} GiB "
            f"of memory, and the limit is {MOST_BYTES // 2**30} GiB. Ask for fewer draws, and use "
            "thin= to run long chains in little memory"
        )


class SizeError(ValueError, MemoryError):
    """The draws asked for would not fit in memory."""
