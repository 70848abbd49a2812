"""Moves as warm-up describes them, and as kernels take them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from mhkernels.kernels.state import (
    BACTRIAN_SWEEP,
    DIFFERENCE,
    FITTED_SWEEP,
    GAUSSIAN_SWEEP,
    HAMILTONIAN,
    INDEPENDENT,
    MOVE,
    SNOOKER,
    STRETCH,
    SWAP,
    Colours,
    Mixtures,
    Plan,
    Warps,
)
from mhkernels.kernels.triangular import LANES
from mhkernels.support.arrays import Floats, Ints

SWEEPS = (GAUSSIAN_SWEEP, BACTRIAN_SWEEP, FITTED_SWEEP)
ENSEMBLE_MOVES = (DIFFERENCE, STRETCH, SNOOKER)
LARGEST_SCALE = 1e120
COLOUR_COST = 3  # evaluations


class Colour(NamedTuple):
    """Coordinates that are thought to share no term."""

    sites: Ints
    counts: Ints  # how many terms each site has
    terms: Ints  # their columns in a row of values, site after site


class FittedLike(Protocol):
    """A fitted proposal. Its mixture and warp have the fields of `Mixtures` and of `Warps`."""

    @property
    def on(self) -> Ints: ...
    @property
    def mixture(self) -> Any: ...
    @property
    def warp(self) -> Any: ...


@dataclass(frozen=True, eq=False)
class Step:
    """One move with all its constants. `kind` is a kind of move from `kernels.state`."""

    kind: int
    label: str
    on: Ints
    scale: float | Floats = 1.0  # where the scale begins; a sweep has one for each coordinate
    acceptance: float = 0.0  # the rate that warm-up aims at, or 0 for a fixed scale
    limit: float = LARGEST_SCALE
    setting: float = 0.0  # the kind's own constant
    steps: Floats | None = None  # a standard deviation for each coordinate
    factor: Floats | None = None  # or the Cholesky factor of their covariance
    fitted: FittedLike | None = None
    archive: Floats | None = None
    ladder: Floats | None = None  # inverse temperatures
    colours: Sequence[Colour] = ()
    conditionals: Floats | None = None  # the locals' centres and widths: see kernels/noncentred.py
    globals: Sequence[int] = ()  # on which a fitted sweep's conditionals depend
    pooled: bool = False  # whether the locals are scaled about their own mean
    metric: Floats | None = None  # of a trajectory, as rows of `Plan.metrics`
    retries: int = 0  # of a trajectory that blows up

    @property
    def cost(self) -> int:
        """Evaluations per walker. A trajectory's `setting` is its mean number of steps."""
        if self.kind == HAMILTONIAN:
            return 1 + round(self.setting)
        if self.kind not in SWEEPS:
            return int(self.kind != SWAP)
        return len(self.on) + sum(COLOUR_COST - len(colour.sites) for colour in self.colours)


# An iteration is a list of turns; a turn picks one of its steps at random, by weight.
Turn = Sequence[tuple[Step, float]]


@dataclass(frozen=True)
class Program:
    """Moves packed for the kernels, with the chance of each in every turn of an iteration."""

    plan: Plan
    odds: Floats  # (turns, moves): cumulative probabilities
    costs: Ints  # (moves,): evaluations per walker
    labels: list[str]  # one for each row of flags
    scales: Floats  # where each row's scale begins
    ahead: int  # the move whose proposals do not depend on the state, or -1
    ladder: Floats = field(default_factory=lambda: np.ones(1))

    @property
    def rungs(self) -> int:
        return len(self.ladder)

    @cached_property
    def needs_gradient(self) -> bool:
        return HAMILTONIAN in self.plan.moves["kind"].tolist()

    @cached_property
    def cost(self) -> float:
        """The mean number of evaluations in one iteration of one chain."""
        chances = np.diff(self.odds, prepend=0.0)
        return max(float(chances.sum(axis=0) @ self.costs), 1.0) * self.rungs

    def schedule(self, seed: int, first: int, count: int) -> Ints:
        """The moves of `count` iterations from `first` on. All chains share them, to batch well."""
        turns = len(self.odds)
        schedule = np.empty((count, turns), np.int64)
        schedule[:], thresholds = self._choices
        if thresholds:
            uniform = np.random.Generator(np.random.PCG64(seed).advance(first * turns))
            picks = uniform.random((count, turns))
            for threshold in thresholds:
                schedule += picks >= threshold
        return schedule

    @cached_property
    def _choices(self) -> tuple[Ints, list[Floats]]:
        """Each turn's first possible move, and the uniforms at which it passes to the next."""
        uncertain = (self.odds > 0) & (self.odds < 1)
        thresholds = np.where(uncertain, self.odds, 1.0).T[uncertain.any(axis=0)]
        return (self.odds <= 0).sum(axis=1), list(thresholds)


def pack(turns: Sequence[Turn], labels: list[str], movable: int, gain: float = 0.0) -> Program:
    """The program of these turns, for parameters with these labels, `movable` of which can move.

    With a positive `gain`, each outcome changes an adaptive move's log scale by about that.
    """
    steps = list(dict.fromkeys(step for turn in turns for step, _ in turn))
    odds = np.zeros((len(turns), len(steps)))
    for t, turn in enumerate(turns):
        for step, weight in turn:
            odds[t, steps.index(step)] += weight
    odds = np.cumsum(odds, axis=1)
    odds /= odds[:, -1:]

    moves = np.zeros(len(steps), MOVE)
    mixtures, warps = _pack_matrices(steps, moves)
    rows = [_row_labels(step, labels) for step in steps]
    coordinates = [np.append(step.on, np.array(step.globals, np.int64)) for step in steps]
    for name in ("kind", "setting", "acceptance", "limit", "pooled", "retries"):
        moves[name] = [getattr(step, name) for step in steps]
    moves["size"] = [len(step.on) for step in steps]
    moves["globals"] = [len(step.globals) for step in steps]
    moves["first"] = np.cumsum([0, *map(len, coordinates)])[:-1]
    moves["row"] = np.cumsum([0, *map(len, rows)])[:-1]
    moves["halves"] = [1 + (step.kind in ENSEMBLE_MOVES) for step in steps]
    gains = gain * (moves["acceptance"] > 0)
    moves["grow"] = np.exp(gains * (1 - moves["acceptance"]))
    moves["shrink"] = np.exp(-gains * moves["acceptance"])

    ladder = next((step.ladder for step in steps if step.ladder is not None), np.ones(1))
    archive = next((s.archive for s in steps if s.archive is not None), np.empty((0, len(labels))))
    plan = Plan(
        moves,
        np.concatenate(coordinates),
        np.concatenate(
            [
                np.ones(len(on)) if s.steps is None else s.steps
                for s, on in zip(steps, coordinates, strict=True)
            ]
        ),
        mixtures,
        warps,
        _pack_colours(steps, moves),
        _pack_conditionals(steps, moves, len(labels)),
        np.ascontiguousarray(archive),
        ladder,
        _pack_metrics(steps, moves, len(labels)),
    )
    scales = [np.broadcast_to(s.scale, len(own)) for s, own in zip(steps, rows, strict=True)]
    whole = [m for m, s in enumerate(steps) if s.kind == INDEPENDENT and len(s.on) == movable]
    return Program(
        plan,
        odds,
        np.array([step.cost for step in steps]),
        _distinct([label for own in rows for label in own]),
        np.concatenate(scales).astype(np.float64),
        whole[0] if whole and not moves["colours"].any() else -1,
        ladder,
    )


def _row_labels(step: Step, labels: list[str]) -> list[str]:
    suffix = " (fitted)" if step.kind == FITTED_SWEEP else ""
    return [labels[i] + suffix for i in step.on] if step.kind in SWEEPS else [step.label]


def _pack_colours(steps: list[Step], moves: np.ndarray) -> Colours:
    moves["colours"] = [len(step.colours) for step in steps]
    moves["colour"] = np.cumsum(moves["colours"]) - moves["colours"]
    colours = [colour for step in steps for colour in step.colours]
    coloured, places = np.zeros(np.sum(moves["size"] + moves["globals"]), bool), []
    for step, first in zip(steps, moves["first"], strict=True):
        for colour in step.colours:
            order = np.argsort(step.on)
            places.append(order[np.searchsorted(step.on, colour.sites, sorter=order)])
            coloured[first + places[-1]] = True
    none = np.empty(0, np.int64)
    return Colours(
        np.cumsum([0, *(len(colour.sites) for colour in colours)]),
        np.concatenate([none, *places]),
        np.cumsum(np.concatenate([[0], *(colour.counts for colour in colours)])),
        np.concatenate([none, *(colour.terms for colour in colours)]).astype(np.uint32),
        coloured,
    )


def _pack_conditionals(steps: list[Step], moves: np.ndarray, d: int) -> Floats:
    tables = [np.empty((0, d)) if s.conditionals is None else s.conditionals for s in steps]
    sizes = np.array([len(table) for table in tables])
    moves["conditionals"] = np.where(sizes > 0, np.cumsum(sizes) - sizes, -1)
    return np.vstack(tables)


def _pack_metrics(steps: list[Step], moves: np.ndarray, d: int) -> Floats:
    tables = [np.empty((0, d + 1)) if s.metric is None else s.metric for s in steps]
    sizes = np.array([len(table) for table in tables])
    moves["metric"], moves["rank"] = np.cumsum(sizes) - sizes, sizes - 1
    return np.vstack(tables)


def _distinct(labels: list[str]) -> list[str]:
    """The labels, with repeats numbered."""
    seen: Counter[str] = Counter()
    result = []
    for label in labels:
        seen[label] += 1
        result.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return result


def _pack_matrices(steps: list[Step], moves: np.ndarray) -> tuple[Mixtures, Warps]:
    """Stack every matrix, padded to one size, and point each move at its own."""
    fits = list(dict.fromkeys(step.fitted for step in steps if step.fitted))
    walks = [step.factor for step in steps if step.factor is not None]
    size = max((len(s.on) for s in steps if s.fitted or s.factor is not None), default=0)
    size += -size % LANES
    starts = np.cumsum([0, *(len(fit.mixture.weight) for fit in fits)])
    count = starts[-1] + len(walks)
    square = (count, size, size)
    shapes = [square[:2], square, square, count, count, count, square[:2]]
    mixtures = Mixtures(*(np.zeros(shape) for shape in shapes))
    drivers = max((fit.warp.drivers for fit in fits), default=0)
    pad = (len(fits), size) if drivers else (0, 0)
    shapes = [pad, pad, (*pad, pad[1]), *[(*pad, drivers)] * 3, pad, (*pad, 2)]
    warps = Warps(*(np.zeros(shape) for shape in shapes))
    for f, fit in enumerate(fits):
        for name, stack in mixtures._asdict().items():
            values = getattr(fit.mixture, name)
            shared = name == "period"
            _place(
                stack[starts[f] :], np.resize(values, fit.mixture.mean.shape) if shared else values
            )
        if fit.warp.drivers:
            for name, stack in warps._asdict().items():
                _place(stack[f], getattr(fit.warp, name))
    moves["component"], free = -1, starts[-1]
    for step, move in zip(steps, moves, strict=True):
        if step.fitted:
            f = fits.index(step.fitted)
            move["component"], move["components"] = starts[f], starts[f + 1] - starts[f]
            move["angles"] = np.count_nonzero(step.fitted.mixture.period)
            move["warp"], move["drivers"] = f, step.fitted.warp.drivers
        elif step.factor is not None:
            _place(mixtures.factor[free], step.factor)
            move["component"], free = free, free + 1
    factor, inverse = (stack.swapaxes(1, 2).copy() for stack in (mixtures.factor, mixtures.inverse))
    return mixtures._replace(factor=factor, inverse=inverse), warps


def _place(padded: Floats, values: Floats) -> None:
    padded[tuple(slice(n) for n in values.shape)] = values
