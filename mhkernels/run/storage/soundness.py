"""Refuses a state that would take kernels, which check no index, outside their arrays.

Checksums find accidents. This finds a file that was edited, or written by something else.
"""

from typing import Any

import numpy as np

from mhkernels.engine.chains import Chains
from mhkernels.engine.program import ENSEMBLE_MOVES, SWEEPS, Program
from mhkernels.kernels import state
from mhkernels.kernels.hamiltonian import MOST_RETRIES
from mhkernels.kernels.state import Colours, Mixtures, Space, Trace, Walkers, Warps
from mhkernels.kernels.triangular import LANES
from mhkernels.run.record import Run
from mhkernels.warmup.counted import Window

FITTED = (state.INDEPENDENT, state.CRANK_NICOLSON)


class Unsound(Exception):
    """The message names the part that does not fit the rest."""


def check(run: Run) -> None:
    """Raise `Unsound` unless all of the run's arrays, counts and indices fit each other."""
    settings, results, progress = run.settings, run.results, run.progress
    d, chains, values = len(run.layout.labels), settings.chains, 1 + len(results.derived.labels)
    _space(run.space, d)
    counts = chains, settings.thin, results.first, results.kept, progress.inherited
    _require(all(type(n) is int for n in counts), "counts")
    _require(min(chains, settings.thin) > 0 and 0 <= results.first <= results.kept, "counts")
    _array(settings.start.points, "starts", None, d)
    _array(results.start_values, "starts", len(settings.start.points))
    _trace(results.trace, chains, d, values)
    _require(results.trace.draws.shape[1] == results.kept, "draws")
    made = results.kept
    if progress.surplus is not None:
        _trace(progress.surplus, chains, d, values)
        made += progress.surplus.draws.shape[1]
    _require(0 <= progress.inherited <= made, "counts")
    if results.summary:
        _array(results.summary.modes, "modes", None, 2 + d)
    if run.tuning:
        _chains(run.tuning.chains, chains, d)
        _require(run.tuning.chains.iteration // settings.thin <= made, "counts")
        _require(results.trace.flags.shape[2] == len(run.tuning.chains.program.labels), "flags")
    if run.warm_start:
        _chains(run.warm_start.tuning.chains, chains, d)
        _array(run.warm_start.positions, "positions", chains, None, d)
    for entry in progress.journal:
        if isinstance(entry, Window):
            _chains(entry.chains, chains, d)
            _trace(entry.trace, chains, d, 1)
            _require(entry.trace.flags.shape[2] == 0, "flags")
        else:
            _array(entry.values, "values", None, None)
            _array(entry.example, "points", d)


def _require(condition: Any, what: str) -> None:
    if not np.all(condition):
        raise Unsound(what)


def _array(array: Any, what: str, *shape: int | None, dtype: Any = np.float64) -> None:
    """Require an array of this shape and dtype. None stands for any length."""
    _require(isinstance(array, np.ndarray) and array.dtype == dtype, what)
    _require(array.ndim == len(shape), what)
    _require([n in (None, m) for n, m in zip(shape, array.shape, strict=True)], what)


def _spans(first: Any, count: Any, length: Any, what: str) -> None:
    """Require that each range of `count` entries from `first` on lies within `length`."""
    _require((first >= 0) & (count >= 0) & (first <= length) & (count <= length - first), what)


def _space(space: Space, d: int) -> None:
    for name, array in space._asdict().items():
        _array(array, "bounds", d, dtype=np.int64 if name in ("kind", "start", "stop") else float)
    own = np.arange(d)
    _spans(space.kind, 1, state.SIMPLEX + 1, "bounds")
    _require((space.start >= 0) & (space.start <= own) & (own < space.stop), "bounds")
    _require(space.stop <= d, "bounds")


def _trace(trace: Trace, chains: int, d: int, values: int) -> None:
    _array(trace.draws, "draws", chains, None, d)
    _array(trace.values, "draws", chains, trace.draws.shape[1], values)
    _array(trace.flags, "flags", chains, trace.draws.shape[1], None, dtype=np.uint8)


def _chains(chains: Chains, count: int, d: int) -> None:
    _require(type(chains.iteration) is int and 0 <= chains.iteration <= chains.reached, "counts")
    _program(chains.program, d)
    _walkers(chains.walkers, chains.program, count * chains.program.rungs, d)


def _walkers(walkers: Walkers, program: Program, n: int, d: int) -> None:
    points, rows, plan = walkers.points, len(program.labels), program.plan
    for array in (points.position, points.natural, points.jacobian):
        _array(array, "points", n, d)
    for array in (points.log_jacobian, points.log_proposal):
        _array(array, "points", n)
    _array(points.values, "values", n, None)
    _spans(plan.colours.terms.astype(np.int64), 1, points.values.shape[1], "terms")
    _array(points.proposal, "points", n, dtype=np.int64)
    _array(walkers.streams, "streams", n, 1 + len(plan.moves), 5, dtype=np.uint64)
    _require(walkers.streams[..., :4].any(axis=2), "streams")
    _array(walkers.scale, "scales", n, rows)
    _array(walkers.flags, "flags", n, rows, dtype=np.uint8)
    _array(walkers.counts, "counts", n, rows, state.OUTCOMES, dtype=np.int64)
    _array(walkers.log_weights, "weights", n, None)
    _require(walkers.log_weights.size > 0 and points.values.size > 0, "weights")
    _array(walkers.weights_seen, "weights", n, dtype=np.int64)
    _array(walkers.vetoes, "vetoes", n, len(plan.colours.ends) - 1, dtype=np.int64)
    _array(walkers.gradient, "gradients", n, 2, d * program.needs_gradient)
    _array(walkers.effort, "counts", n, 2, dtype=np.int64)
    others = np.select([plan.moves["kind"] == kind for kind in ENSEMBLE_MOVES], [2, 1, 3])
    _require(others <= n // 2, "moves")


def _program(program: Program, d: int) -> None:
    plan, moves = program.plan, program.plan.moves
    _array(moves, "moves", None, dtype=state.MOVE)
    kind, size = moves["kind"], moves["size"]
    _spans(kind, 1, state.HAMILTONIAN + 1, "moves")
    _require(moves["halves"] == 1 + np.isin(kind, ENSEMBLE_MOVES), "moves")
    _array(plan.coordinates, "coordinates", None, dtype=np.int64)
    _spans(plan.coordinates, 1, d, "coordinates")
    _array(plan.steps, "steps", len(plan.coordinates))
    _spans(size, moves["globals"], d, "coordinates")
    _spans(moves["first"], size + moves["globals"], len(plan.coordinates), "coordinates")
    _spans(moves["row"], np.where(np.isin(kind, SWEEPS), size, 1), len(program.labels), "rows")
    _array(program.odds, "odds", None, len(moves))
    _require(program.odds.size and np.all(program.odds[:, -1] == 1), "odds")
    _require(np.diff(program.odds, prepend=0.0) >= 0, "odds")
    _array(program.costs, "costs", len(moves), dtype=np.int64)
    _array(program.ladder, "temperatures", None)
    _require(len(program.ladder), "temperatures")
    ahead = [-1, *np.flatnonzero(kind == state.INDEPENDENT).tolist()]
    _require(type(program.ahead) is int and program.ahead in ahead, "moves")
    _require(program.ahead < 0 or not moves["colours"].any(), "moves")
    _array(plan.archive, "points", None, d)
    _require(state.ARCHIVE not in kind or len(plan.archive) > 1, "points")
    _array(plan.conditionals, "conditionals", None, d)
    fitted_sweep = kind == state.FITTED_SWEEP
    led = np.where(fitted_sweep, 2 + 2 * moves["globals"], 1 + 2 * size)
    follows = fitted_sweep | (moves["conditionals"] >= 0)
    _spans(moves["conditionals"][follows], led[follows], len(plan.conditionals), "conditionals")
    _array(plan.metrics, "metrics", None, d + 1)
    paths = moves[kind == state.HAMILTONIAN]
    _spans(paths["metric"], 1 + paths["rank"], len(plan.metrics), "metrics")
    _require((paths["rank"] >= 0) & (paths["setting"] >= 1) & (paths["setting"] < 2**31), "moves")
    _spans(0, paths["retries"], MOST_RETRIES, "moves")
    _mixtures(plan.mixtures, moves)
    _warps(plan.warps, moves[np.isin(kind, FITTED) & (moves["drivers"] != 0)])
    _colours(plan.colours, moves, len(plan.coordinates))


def _mixtures(mixtures: Mixtures, moves: Any) -> None:
    _array(mixtures.mean, "mixtures", None, None)
    count, size = mixtures.mean.shape
    for array, axes in zip(mixtures, (1, 2, 2, 0, 0, 0, 1), strict=True):
        _array(array, "mixtures", count, *[size] * axes)
    _require(size % LANES == 0 and mixtures.factor.flags.c_contiguous, "mixtures")
    _require(mixtures.inverse.flags.c_contiguous, "mixtures")
    fitted = np.isin(moves["kind"], FITTED)
    users = fitted | (moves["component"] >= 0)
    components = np.where(fitted, moves["components"], 1)[users]
    _require((components > 0) & (moves["size"][users] <= size), "mixtures")
    _spans(moves["component"][users], components, count, "mixtures")


def _warps(warps: Warps, moves: Any) -> None:
    _array(warps.square, "warps", None, None, None)
    count, size, drivers = warps.square.shape
    tails = [(), (), (size,), (drivers,), (drivers,), (drivers,), (), (2,)]
    for array, tail in zip(warps, tails, strict=True):
        _array(array, "warps", count, size, *tail)
    _spans(moves["warp"], 1, count, "warps")
    _spans(0, moves["size"], size, "warps")
    _spans(0, moves["drivers"], drivers, "warps")


def _colours(colours: Colours, moves: Any, coordinates: int) -> None:
    _array(colours.sites, "colours", None, dtype=np.int64)
    _array(colours.terms, "terms", None, dtype=np.uint32)
    _array(colours.coloured, "colours", coordinates, dtype=bool)
    _array(colours.ends, "colours", None, dtype=np.int64)
    _array(colours.term_ends, "terms", len(colours.sites) + 1, dtype=np.int64)
    _spans(colours.ends[:-1], np.diff(colours.ends), len(colours.sites), "colours")
    _require(np.diff(colours.ends) > 0, "colours")
    _spans(colours.term_ends[:-1], np.diff(colours.term_ends), len(colours.terms), "terms")
    _spans(moves["colour"], moves["colours"], len(colours.ends) - 1, "colours")
    for move in moves:
        first, last = colours.ends[[move["colour"], move["colour"] + move["colours"]]]
        _spans(colours.sites[first:last], 1, move["size"], "colours")
