"""Generated spaces, densities and moves. Nothing here chooses a sampler's seed."""

from dataclasses import dataclass

import numpy as np
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mhkernels.engine.program import ENSEMBLE_MOVES, SWEEPS, Step
from mhkernels.kernels import state
from mhkernels.target.model import model_on
from mhkernels.target.parameters.space import read_bounds
from mhkernels.target.parameters.start import read_start
from mhkernels.warmup.fitted.mixture import Mixture
from mhkernels.warmup.fitted.proposal import Fitted
from mhkernels.warmup.fitted.warp import IDENTITY, Warp
from mhkernels.warmup.metric import Metric
from reference.transforms import Integer, Interval, Ordered, Periodic, Simplex, Space

KINDS = {
    "walk": state.WALK,
    "user": state.USER,
    "independent": state.INDEPENDENT,
    "crank-nicolson": state.CRANK_NICOLSON,
    "archive": state.ARCHIVE,
    "difference": state.DIFFERENCE,
    "stretch": state.STRETCH,
    "snooker": state.SNOOKER,
    "gaussian sweep": state.GAUSSIAN_SWEEP,
    "bactrian sweep": state.BACTRIAN_SWEEP,
}


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # shrinking a failed run takes minutes
        suppress_health_check=list(HealthCheck),
    )


def numbers(low, high):
    """On a grid of hundredths, which shrinks well and holds no subnormals."""
    return st.integers(round(100 * low), round(100 * high)).map(lambda n: n / 100)


def table(shape, low, high):
    return arrays(np.float64, shape, elements=numbers(low, high))


@st.composite
def blocks(draw):
    low, width = draw(numbers(-3, 3)), draw(numbers(0.5, 8))
    lower, upper = (
        draw(st.sampled_from([low, -np.inf])),
        draw(st.sampled_from([low + width, np.inf])),
    )
    return draw(
        st.sampled_from(
            [
                Interval(lower, upper),
                Interval(low, low + width),
                Interval(size=2),
                Integer(np.floor(lower), np.floor(upper)),
                Integer(np.floor(low), np.floor(low + width)),
                Periodic(low, low + width),
                Ordered(draw(st.integers(2, 3)), lower, upper),
                Simplex(draw(st.integers(2, 4))),
            ]
        )
    )


def log_density(x, centre, weights, wall):
    """Skewed and coupled, with a region of zero density and another of NaN."""
    z = (x - centre) * weights
    if abs(np.sum(z)) > wall:
        return -np.inf if np.sum(z) > 0 else np.nan
    return -np.sum(np.sqrt(1 + z**2)) + 0.3 * np.sum(z) + 0.5 * np.cos(np.sum(z))


def gradient(x, centre, weights, wall):
    """That of `log_density`, between its walls."""
    z = (x - centre) * weights
    return weights * (0.3 - z / np.sqrt(1 + z**2) - 0.5 * np.sin(np.sum(z)))


def drifting(x, rng):
    """Asymmetric, and at times whole, so that integers move as well."""
    step = rng.normal(0.1, 0.5, len(x))
    if rng.random() < 0.5:
        return x + np.round(step - 0.1), 0.0
    return x + step, -0.8 * np.sum(step)


@dataclass
class Case:
    blocks: list
    centre: np.ndarray
    weights: np.ndarray

    @property
    def space(self):
        return Space(self.blocks)

    @property
    def movable(self):
        unused = [span.stop - 1 for block, span in self.space.parts if isinstance(block, Simplex)]
        return np.setdiff1d(np.arange(len(self.centre)), unused)

    @property
    def continuous(self):
        blocks = self.space.block_of
        return np.array([i for i in self.movable if not isinstance(blocks[i], Integer)], int)

    def starts(self, count):
        """Distinct points inside the space."""
        positions = np.random.default_rng(0).normal(0, 0.7, (count, len(self.centre)))
        for i, block in enumerate(self.space.block_of):
            if isinstance(block, Integer):
                positions[:, i] = np.clip(positions[:, i], block.low, block.high)
        return np.array([self.space.natural(u) for u in positions])

    def args(self, starts):
        """The walls stand a little beyond the farthest start."""
        reach = np.max(abs((starts - self.centre) @ self.weights))
        return self.centre, self.weights, reach + 1.005


@st.composite
def cases(draw, most=4):
    own = draw(st.lists(blocks(), min_size=1, max_size=most))
    d = sum(block.size for block in own)
    return Case(own, draw(table(d, -2, 2)), draw(table(d, 0.3, 3)))


@st.composite
def factors(draw, size):
    return np.tril(draw(table((size, size), -0.5, 0.5)), -1) + np.diag(draw(table(size, 0.2, 2)))


@st.composite
def fits(draw, on, period):
    size, count = len(on), draw(st.integers(1, 3))
    weights = draw(table(count, 0.1, 1))
    mixture = Mixture(
        weights / weights.sum(),
        draw(table((count, size), -1, 1)),
        np.array([draw(factors(size)) for _ in range(count)]),
        np.array([draw(st.sampled_from([1.5, 2.0, 3.0, 7.5, 100.0])) for _ in range(count)]),
        period,
    )
    drivers = draw(st.integers(0, min(2, size - 1)))
    centre, shift = draw(table((2, size), -1, 1))
    linear = np.tril(draw(table((size, size), -0.5, 0.5)), -1)
    square, slope, kink = np.tril(draw(table((3, size, drivers), -0.2, 0.2)), -1)
    offset, bend = draw(table(size, -0.5, 0.5)), draw(table((size, 2), 0, 0.4))
    for values in (centre, shift, linear, linear.T, square, slope, kink, offset, bend):
        values[period > 0] = 0.0  # a warp leaves angles alone
    for values in (square, slope, kink):
        values[:, period[:drivers] > 0] = 0.0
    warp = Warp(centre, shift, linear, square, slope, kink, offset, bend)
    return Fitted(on, mixture, warp if drivers else IDENTITY)


@st.composite
def conditionals(draw, case, on):
    """Locals that are pooled widen alike."""
    d, pooled = len(case.centre), draw(st.booleans())
    rows = draw(table((1 + 2 * len(on), d), -0.5, 0.5)) + 0.005
    if pooled:
        rows[2::2] = rows[2::2, :1]
    rows[1:, ~np.isin(np.arange(d), np.setdiff1d(case.movable, on))] = 0.0
    return {"conditionals": rows, "pooled": pooled}


@st.composite
def steps(draw, case, kind):
    order = draw(st.permutations(case.movable.tolist()))
    on = np.array(order[: draw(st.just(len(order)) | st.integers(1, len(order)))])
    size = len(on)
    own = {"scale": draw(numbers(0.1, 2)), "acceptance": draw(st.sampled_from([0.3, 0.0]))}
    own["limit"] = draw(st.sampled_from([2.0, 50.0]))
    if kind == state.WALK:
        dense = draw(st.booleans())
        own |= {"factor": draw(factors(size))} if dense else {"steps": draw(table(size, 0.05, 3))}
    elif kind in SWEEPS:
        own["scale"] = draw(table(size, 0.05, 12))
    elif kind in (state.INDEPENDENT, state.CRANK_NICOLSON):
        fitted = draw(fits(on, case.space.period[on]))
        own |= {"fitted": fitted, "scale": draw(numbers(0.05, 0.9)), "limit": 0.9}
    elif kind == state.ARCHIVE:
        archive = np.random.default_rng(0).standard_normal((7, len(case.centre)))
        own |= {"archive": archive, "steps": draw(table(size, 0.1, 3)), "setting": 0.1}
    elif kind in ENSEMBLE_MOVES:
        own["setting"] = draw(numbers(1.1, 3) if kind == state.STRETCH else numbers(0, 0.3))
    has_locals = kind in (state.WALK, state.INDEPENDENT, state.CRANK_NICOLSON) and size < len(order)
    if has_locals and draw(st.booleans()):
        own |= draw(conditionals(case, on))
    return Step(kind, f"kind {kind}", on, **own)


@st.composite
def trajectories(draw, case):
    """Short ones, since each step magnifies rounding."""
    order = draw(st.permutations(case.continuous.tolist()))
    on = np.array(order[: draw(st.just(len(order)) | st.integers(1, len(order)))])
    size, rank = len(on), draw(st.integers(0, min(2, len(on))))
    directions = np.linalg.qr(draw(factors(size)))[0].T[:rank]
    metric = Metric(draw(table(size, 0.3, 1.5)), directions, draw(table(rank, 0.1, 3)))
    return Step(
        state.HAMILTONIAN,
        "trajectory",
        on,
        scale=draw(numbers(0.1, 2)),
        acceptance=draw(st.sampled_from([0.8, 0.0])),
        limit=draw(st.sampled_from([2.0, 4.0])),
        setting=draw(numbers(1, 2.5)),
        metric=metric.table(on, len(case.centre)),
        retries=draw(st.integers(0, 2)),
    )


def build_model(density, start, bounds=None):
    read = read_start(start, None)
    return model_on(density, read, read_bounds(bounds, read.layout))
