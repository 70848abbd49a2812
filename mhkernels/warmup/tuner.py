"""Warm-up from beginning to end: search, learn the geometry, tune the moves, freeze them."""

import contextlib
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mhkernels import diagnostics
from mhkernels.engine.budget import OutOfBudget
from mhkernels.engine.chains import Chains, begin
from mhkernels.engine.program import Step, Turn, pack
from mhkernels.kernels.state import ACCEPTED, INTEGER, OUTCOMES, SWAP
from mhkernels.moves import Componentwise
from mhkernels.optimize.search import WIDEST, Mode, Search, mode_shares, nearest
from mhkernels.support.arrays import Floats, Ints
from mhkernels.target.parameters.circular import shortest, unrolled
from mhkernels.target.parameters.space import beyond
from mhkernels.warmup import importance
from mhkernels.warmup.counted import CountedTarget, Window
from mhkernels.warmup.default import Default
from mhkernels.warmup.fitted.proposal import Sample
from mhkernels.warmup.geometry import Geometry, dense_coordinates
from mhkernels.warmup.pilot import PilotChains
from mhkernels.warmup.schedule import Schedule
from mhkernels.warmup.scouting import Tail
from mhkernels.warmup.terms.hierarchy import Hierarchy
from mhkernels.warmup.terms.structure import Structure
from mhkernels.warmup.trajectories import Trajectories

BURN_IN = 1000  # iterations, for fixed moves
FIRST_WINDOW, GROWTH = 25, 1.6
LEAST_WINDOW_LENGTH = 8  # draws of each chain that can be learned from
EARLY_WINDOWS = 3  # in which chains may still be on their way
MOST_ITERATIONS = 2500  # in all windows together, at an effort of 1
FEW_FOR_TERMS = 24  # continuous parameters that joint moves serve better than colours
USABLE = 0.1  # the importance efficiency below which chains must be run to learn more
TRUSTED = 0.4  # the importance efficiency above which no other move can compete
TRIAL_EVALUATIONS = 600
SIGNIFICANT = 0.01  # the weight of a mode that gets a chain of its own
DRAWS_PER_EFFECTIVE = 25  # slower chains take several steps in an iteration, to save memory
MANY_FOR_DIFFERENCES = 32  # parameters, from which on the search asks for the gradient
MOST_TURNS = 4096
SEARCH_STARTS = 12  # among saved draws
LEAST_SAVED_ESS = 20  # below which saved draws say too little of the posterior's shape


@dataclass
class Tuning:
    """The frozen outcome of warm-up."""

    chains: Chains
    modes: list[Mode]
    mode_weights: Floats
    tails: list[Tail]
    reach: Floats  # (2, d): the box of positions beyond which the posterior has no visible mass
    efficiency: float  # the effective draws expected from one iteration of one chain
    evaluations: float
    searched: bool  # False if the search for modes ran out of evaluations


@dataclass
class WarmStart:
    """What a run that goes back to warm-up has learned so far."""

    tuning: Tuning
    positions: Floats  # (chains, n, d), from the draws it gave up
    attempt: int
    budget: float  # of evaluations
    thinning: float = 0.0  # by how much its draws should have been thinned, if they were too many


Lesson = WarmStart  # its name in pickles of release 0.1.0


class SavedDraws(NamedTuple):
    """What is known of a run whose tuning is lost."""

    positions: Floats  # (chains, n, d)
    modes: Floats  # (modes, d): the positions of those that its search had found


class Tuner:
    """Runs one warm-up of `chains` chains, for `iterations` or else as long as it needs."""

    def __init__(
        self, target: CountedTarget, schedule: Schedule, chains: int, iterations: int | None
    ) -> None:
        self.target, self.schedule = target, schedule
        self.pilot = PilotChains(target, chains, schedule.rungs, iterations)
        self.discrete = bool(np.any(target.space.kind == INTEGER))
        self.effort, self.efficiency = 1.0, 0.0
        self.trajectories = Trajectories(self)
        self._earlier_turns = 0  # in an iteration, if an earlier tuning kept too many draws
        self._earlier: Floats | None = None  # the draws of an earlier tuning

    def tune(self, search: bool, earlier: WarmStart | SavedDraws | None) -> Tuning:
        """Warm up from the model's starts, and from what `earlier` sampling showed."""
        forgiving = self.target.model.evaluator.forgiving
        with forgiving(self.schedule.adaptive):  # nothing says yet which points are far
            if isinstance(earlier, WarmStart):
                self._resume(earlier)
                informed = True
            else:
                self._begin(search and self.schedule.adaptive, earlier)
                informed = earlier is not None and self._learn_from_saved(earlier.positions)
        with forgiving(lambda point: beyond(self.target.space, self.geometry.reach, point)):
            return self._adapt(informed)

    def _adapt(self, informed: bool) -> Tuning:
        """Learn the geometry, then tune and freeze the moves. `informed` skips early windows."""
        target, schedule, pilot = self.target, self.schedule, self.pilot
        repeats, searched = 1, not target.curtailed
        with contextlib.suppress(OutOfBudget):
            if not schedule.adaptive:
                length = BURN_IN if pilot.left == math.inf else pilot.left
                for part in (length // 10, length - length // 10):
                    self.run(self.turns(), part, 0.0)
            elif np.max(self.geometry.sd) < WIDEST / 1e10:
                self._learn(informed)
                repeats = self._finish()
                if self.trajectories.prove_faster():
                    repeats = self._finish()
        for dynamics in self.geometry.dynamics.values():
            dynamics.frozen = True
        turns = self.turns()
        if self._earlier_turns and self.trajectories.used_before == self.default.by_gradient:
            repeats = max(repeats, self._earlier_turns // len(turns))
        turns = turns * max(1, min(repeats, MOST_TURNS // len(turns)))
        program = pack(turns, target.model.layout.labels, len(target.movable))
        chains = begin(program, pilot.points, target.rng, pilot.tuned)
        geometry = self.geometry
        modes = [] if self.discrete else geometry.modes
        weights = geometry.mode_weights[: len(modes)]
        efficiency = self.efficiency * repeats
        return Tuning(
            chains,
            modes,
            weights,
            geometry.tails,
            geometry.reach,
            efficiency,
            target.spent,
            searched,
        )

    def _begin(self, disperse: bool, saved: SavedDraws | None) -> None:
        """Find the terms' structure or the modes, and put the chains where they should start."""
        target, space, pilot = self.target, self.target.space, self.pilot
        if saved:
            pilot.move_to(saved.positions[:, -1])
        structure, dense = self._survey()
        continuous = dense[space.kind[dense] != INTEGER]
        modes = []
        if len(continuous) and target.model.repeatable and not self._by_terms(structure):
            exact = len(continuous) >= MANY_FOR_DIFFERENCES or target.model.given_gradient
            slopes = target.slopes if exact and target.model.gradient() else None
            search = Search(target.log_target, space, continuous, target.rng, slopes=slopes)
            modes = search.run(*self._search_starts(saved), disperse)
        best = modes[0].position if modes else pilot.positions[0]
        if not (modes or saved) and disperse and len(target.model.start.points) == 1:
            pilot.scatter()
        self._adopt(Geometry(space, dense, best, modes, target.rng), structure)
        start_modes = (
            modes if self.discrete else [self.geometry.modes[k] for k in self.significant_modes()]
        )
        if start_modes:
            pilot.move_to(
                np.array([start_modes[c % len(start_modes)].position for c in range(pilot.count)])
            )
        # An ensemble never leaves the space that its walkers span, and from the very axis of a
        # funnel a chain would fall down its neck.
        if self.schedule.ensemble_size or not all(mode.regular for mode in start_modes):
            pilot.scatter(0.3 * self.geometry.site_sd(np.arange(target.dimension)))

    def _search_starts(self, saved: SavedDraws | None) -> tuple[Floats, Floats]:
        """The positions from which to search, and their log densities.

        Saved draws and modes are among them, since this search may miss what an earlier one found.
        """
        target, starts = self.target, self.target.model.points
        positions, values = starts.position, starts.values[:, 0] + starts.log_jacobian
        if saved:
            draws = saved.positions.reshape(-1, target.dimension)
            more = np.vstack([saved.modes, draws[:: -(-len(draws) // SEARCH_STARTS)]])
            with contextlib.suppress(OutOfBudget):
                found = target.log_target(more)
                positions = np.vstack([positions, more[found > -np.inf]])
                values = np.append(values, found[found > -np.inf])
        return positions, values

    def _learn_from_saved(self, positions: Floats) -> bool:
        """Learn the geometry from saved draws, unless they are too few. Return whether it did."""
        target = self.target
        if not self.schedule.adaptive or positions.shape[1] < LEAST_WINDOW_LENGTH:
            return False
        moving = unrolled(positions, target.space.period)[..., target.movable]
        if np.median(np.nan_to_num(diagnostics.screen(moving).ess_bulk)) < LEAST_SAVED_ESS:
            return False
        if len(self.geometry.modes) > 1:  # the chains stay spread over them
            positions = self._with_every_mode(positions)
        else:
            self.pilot.move_to(positions[:, -1])
        self.learn_afresh(positions)
        return True

    def _with_every_mode(self, positions: Floats) -> Floats:
        """The positions, with some replaced by normal draws about each mode that has too few.

        A proposal fitted to draws that miss a mode would miss it too, and so hide the fault.
        """
        geometry, rng = self.geometry, self.target.rng
        flat = positions.reshape(-1, self.target.dimension).copy()
        shares, order = mode_shares(geometry.modes, flat), rng.permutation(len(flat))
        for k in self.significant_modes():
            mode, weight = geometry.modes[k], geometry.mode_weights[k]
            if shares[k] < weight / 2:
                rows, order = np.split(order, [int((weight - shares[k]) * len(flat))])
                noise = rng.standard_normal((len(rows), len(mode.on)))
                flat[rows] = mode.position
                flat[np.ix_(rows, mode.on)] += noise @ mode.factor.T
        return flat.reshape(positions.shape)

    def learn_afresh(self, positions: Floats) -> None:
        self._earlier = positions
        for _ in range(3):  # the local shape moves one cautious step at a time
            self.learn_from(positions)

    def _resume(self, warm_start: WarmStart) -> None:
        target, tuning = self.target, warm_start.tuning
        self.pilot.tuned, self.pilot.points = tuning.chains, tuning.chains.walkers.points
        self.effort = 3.0**warm_start.attempt
        self.trajectories.used_before = tuning.chains.program.needs_gradient
        self._earlier_turns = int(len(tuning.chains.program.odds) * warm_start.thinning)
        structure, dense = self._survey()
        modes = [mode for mode in tuning.modes if np.array_equal(mode.on, dense)]
        self._adopt(
            Geometry(target.space, dense, warm_start.positions[0, 0], modes, target.rng), structure
        )
        self.geometry.ladder, self.geometry.tails = tuning.chains.program.ladder, tuning.tails
        if self.schedule.adaptive:
            several = len(self.geometry.modes) > 1
            positions = warm_start.positions
            self.learn_afresh(self._with_every_mode(positions) if several else positions)

    def _survey(self) -> tuple[Structure | None, Ints]:
        """The terms' structure, if of use, and the coordinates whose shape is to be learned."""
        target, schedule, structure = self.target, self.schedule, None
        sweeps = any(isinstance(entry.move, Componentwise) for entry in schedule.entries)
        large = len(schedule.rest) > (0 if self.discrete else FEW_FOR_TERMS)
        if target.model.evaluator.output.terms and target.model.repeatable and (sweeps or large):
            structure = Structure(target)
            position = self.pilot.positions[0]
            structure.widen(position, np.where(position == 0, 1.0, np.minimum(abs(position), 1.0)))
        candidates = (
            structure.globals if structure and self._by_terms(structure) else target.movable
        )
        return structure, dense_coordinates(
            target.space, candidates if schedule.adaptive else candidates[:0]
        )

    def _by_terms(self, structure: Structure | None) -> bool:
        """Whether colours pay so well that only the remaining parameters need joint moves."""
        given = [entry.move for entry in self.schedule.entries if entry.move.adaptive]
        if structure is None or not all(isinstance(move, Componentwise) for move in given):
            return False
        return len(structure.globals) < len(self.target.movable) / 2

    def _adopt(self, geometry: Geometry, structure: Structure | None) -> None:
        geometry.structure = structure
        self.geometry, self.default = geometry, Default(self.schedule.rest, geometry)

    def significant_modes(self) -> list[int]:
        """The numbers of the modes that deserve a chain, heaviest first."""
        weights = self.geometry.mode_weights[: len(self.geometry.modes)]
        return [int(k) for k in np.argsort(-weights) if weights[k] > SIGNIFICANT]

    def turns(self, exploring: bool = False) -> list[Turn]:
        """The user's moves and then the default's, as they now stand."""
        rest = self.default.exploring() if exploring else self.default.final()
        return self.schedule.turns(self.geometry) + rest

    def run(self, turns: list[Turn], length: float, gain: float | None) -> Window | None:
        """Run a window, then mend the ladder and the structure from what it showed."""
        window, geometry = self.pilot.run(turns, length, gain), self.geometry
        if window and gain and self.schedule.rungs > 1:
            geometry.ladder = _even_ladder(window.chains)
        if window and geometry.structure:
            geometry.structure.review(window.chains, geometry.sd)
        return window

    def _learn(self, informed: bool) -> None:
        """Alternate windows of MCMC with importance sampling, until either is enough."""
        target, geometry = self.target, self.geometry
        whole = len(geometry.dense) == len(target.movable) and target.model.repeatable
        ready = informed or (bool(geometry.modes) and not self.discrete)
        needed = self.effort * (100 + 12 * len(geometry.dense))
        length = FIRST_WINDOW * (self.effort if informed else 1)
        trajectories = self.trajectories
        may_fit = whole and ready and not (self.schedule.hamiltonians or trajectories.used_before)
        if may_fit and self._refine(trajectories.are_possible):
            return
        by_colours = self._by_terms(geometry.structure) and not trajectories.used_before
        if trajectories.take_over(self._earlier if informed else None, not by_colours):
            return
        for number in itertools.count(EARLY_WINDOWS if informed else 0):
            early = number < EARLY_WINDOWS
            window = self.run(self.turns(True), length, 1.0 if early else max(0.02, 6 / length))
            if window is None or (kept := window.trace.draws.shape[1]) < LEAST_WINDOW_LENGTH:
                return
            late = slice(kept // (2 if early else 5), None)
            positions = unrolled(window.trace.draws[:, late], target.space.period)
            if early:
                geometry.forget_fits()
            ess = self.learn_from(positions)
            if number < 2 * EARLY_WINDOWS and not self.schedule.ensemble_size:
                self.pilot.rescue(positions[..., geometry.dense], window.trace.values[:, late, 0])
            if number >= 1 and not self.schedule.given:
                self._link_hierarchy(positions)
            ready = number >= 1 + 2 * self.discrete
            length *= GROWTH
            enough = np.quantile(ess, 0.02) > min(needed, 0.3 * positions[..., 0].size)
            if (enough and not early) or length > self.effort * MOST_ITERATIONS * (GROWTH - 1):
                if whole:
                    self._refine()
                return
            if whole and ready and self._refine():
                return

    def _link_hierarchy(self, positions: Floats) -> None:
        if (structure := self.geometry.structure) and self._by_terms(structure):
            draw, mean, sd = self.pilot.positions[0], positions.mean(axis=(0, 1)), self.geometry.sd
            self.default.hierarchy = Hierarchy(structure, self.default.joint, draw, mean, sd)

    def importance_efficiency(self, has_rival: Callable[[], bool] = lambda: False) -> float:
        """Refine the fitted proposal by importance sampling, and return its efficiency."""
        target, pilot, spent = self.target, self.pilot, self.target.spent
        share = importance.refine(
            target, self.geometry, self.effort, pilot.left * pilot.count / 2, has_rival
        )
        pilot.left -= math.ceil((target.spent - spent) / pilot.count)
        return share

    def _refine(self, has_rival: Callable[[], bool] = lambda: False) -> bool:
        """Try importance sampling. If it works, chains move to draws from each weighty mode."""
        geometry, pilot, weights = self.geometry, self.pilot, self.geometry.mode_weights
        share = self.importance_efficiency(has_rival)
        if share < USABLE or (sample := geometry.sample) is None:
            geometry.mode_weights = weights  # So poor a sample may have missed a mode.
            return False
        start_modes = [] if self.discrete else self.significant_modes()
        pilot.resample(
            sample,
            nearest(geometry.modes, sample.positions) if start_modes[1:] else None,
            start_modes,
        )
        self.efficiency = share / (2 - share)  # rejections cost about twice what weights do
        return True

    def learn_from(self, positions: Floats) -> Floats:
        """Update the geometry from chains' positions. Return the ESS of those that move."""
        target, whole = self.target, self.target.space.kind == INTEGER
        positions = unrolled(positions, target.space.period).copy()
        cells = np.floor(positions[..., whole])
        positions[..., whole] = cells + target.rng.random(cells.shape)
        ess = np.nan_to_num(diagnostics.screen(positions).ess_bulk, nan=1.0)
        flat = positions.reshape(-1, target.dimension)
        shaped = self.geometry.dense if len(self.geometry.dense) else target.movable
        size = min(float(np.median(ess[shaped])), len(flat))
        self.geometry.learn(Sample(flat, np.full(len(flat), 1 / len(flat)), size))
        return np.minimum(ess[target.movable], ess[shaped].min() if len(shaped) < 100 else np.inf)

    def _finish(self) -> int:
        """Tune scales to the final geometry, and weigh moves. Return the steps per iteration."""
        given, pilot = bool(self.schedule.given), self.pilot
        if self.geometry.dynamics:
            return self.trajectories.finish()
        if given or self.discrete or self.efficiency < TRUSTED / (2 - TRUSTED):
            for length, gain in [(30, 0.4), (60, 0.1)] + [(120, 0.04)] * given:
                self.run(self.turns(exploring=True), length * self.schedule.rungs**0.5, gain)
            self.weigh()
            if not given and not self.efficiency:
                self._measure()
        if pilot.left < math.inf:
            pilot.run(self.turns(), pilot.left, None)
        if given or not self.efficiency:
            return 1
        return max(1, int(1 / (self.efficiency * DRAWS_PER_EFFECTIVE)))

    def weigh(self) -> None:
        """Share the evaluations among the default's moves, by trials of each."""
        default = self.default
        rivals, choices = default.rival_sweeps(), default.choices()
        if rivals and (mixing := self._mixing(rivals, rivals[0].on)) is not None:
            default.weigh_sweeps(mixing)
        if choices and (mixing := self._mixing(choices, default.joint)) is not None:
            default.weigh(choices, mixing)

    def _mixing(self, steps: list[Step], on: Ints) -> Floats | None:
        """Try each move alone, and see how far it gets in each coordinate per evaluation."""
        mixing = []
        for step in steps:
            length = max(10, TRIAL_EVALUATIONS * self.effort // (step.cost * self.pilot.count))
            window = self.pilot.run([[(step, 1.0)]], length, None)
            if window is None or window.trace.draws.shape[1] < 2:
                return None
            # A thinned trace hides steps, and so can only understate the jumps.
            per_draw = step.cost * window.chains.iteration / window.trace.draws.shape[1]
            jumps = shortest(np.diff(window.trace.draws, axis=1), self.target.space.period)
            jumps = jumps[..., on] / self.geometry.sd[on]
            mixing.append(np.minimum(jumps**2, 8.0).mean(axis=(0, 1)) / per_draw)
        return np.array(mixing)

    def _measure(self) -> None:
        """The efficiency of the final program, from a run of it."""
        turns = self.turns()
        cost = sum(min(step.cost for step, _ in turn) for turn in turns)
        length = max(60, (500 + 50 * len(self.geometry.dense)) // cost)
        if window := self.pilot.run(turns, length, None):
            positions = unrolled(window.trace.draws, self.target.space.period)
            ess = diagnostics.screen(positions[..., self.target.movable]).ess_bulk
            if not np.isnan(ess).all():
                slow = float(np.nanquantile(ess, 0.02))
                self.efficiency = slow / (window.chains.iteration * self.pilot.count)


def _even_ladder(chains: Chains) -> Floats:
    """Respace the rungs so that each pair rejects swaps equally often (Syed et al. 2022)."""
    program, rungs = chains.program, chains.program.rungs
    row = program.plan.moves["row"][program.plan.moves["kind"] == SWAP][0]
    counts = chains.walkers.counts[:, row].reshape(-1, rungs, OUTCOMES).sum(axis=0)[:-1]
    rejection = 1 - counts[:, ACCEPTED] / (counts.sum(axis=1) + 1)
    barrier = np.append(0.0, np.cumsum(rejection))
    even = np.interp(np.linspace(0, barrier[-1], rungs), barrier, np.log(program.ladder))
    return np.asarray(np.exp(even))
