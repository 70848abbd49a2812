"""The one driver: warm up, sample, judge, and go on, go back or stop."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mhkernels.engine.blas import BLAS
from mhkernels.engine.chains import blank_trace, each, trace_bytes
from mhkernels.engine.stepper import Stepper
from mhkernels.engine.threads import available_cores
from mhkernels.kernels.evaluate import PENDING
from mhkernels.run.examination import examine
from mhkernels.run.job import Loaded
from mhkernels.run.record import UNFINISHED, Findings, Run
from mhkernels.run.relics import graft
from mhkernels.run.verdict import R_HAT, Verdict, advice, judge
from mhkernels.support.arrays import Floats
from mhkernels.support.progress import Progress
from mhkernels.support.watch import Timeout
from mhkernels.target.limits import Limits, default_max_evaluations
from mhkernels.target.parameters.space import at_natural
from mhkernels.warmup.counted import MOST_WINDOW_DRAWS, MOST_WINDOW_VALUES, CountedTarget
from mhkernels.warmup.tuner import Tuner, Tuning, WarmStart, beyond

MOST_ATTEMPTS = 3  # returns to warm-up
LEAST_CHECKED = 100  # draws in each chain before the first check
MOST_GROWTH, STEADY_GROWTH = 4.0, 1.3
OPEN_ENDED_BYTES = 4 * 2**30  # a run to an ESS stops when its draws fill this
CONFIRMED = 3


class _Limit(Exception):
    """The run has used up something that it was allowed. The message says what."""


class _Mismatch(Exception):
    """The function's values proved wrong, and it is now evaluated in a safer way."""


class Driver:
    def __init__(
        self, loaded: Loaded, run: Run, limits: Limits, checkpoint: Callable[[Run], None] | None
    ) -> None:
        self.loaded, self.run, self.limits, self.checkpoint = loaded, run, limits, checkpoint
        self.evaluator = evaluator = loaded.model.evaluator
        threads = loaded.job.threads or available_cores()
        self.stepper = Stepper(evaluator, threads, loaded.proposers, self._between_chunks)
        self._prober = Stepper(evaluator, threads)
        derived = loaded.derived_model
        self.deriver = derived and Stepper(derived.evaluator, threads)
        self.progress = Progress(limits.progress)
        evaluator.evaluations += run.evaluations
        evaluator.failures = run.failures
        self.most: float = limits.max_evaluations or math.inf
        if limits.max_evaluations is None and run.goal.draws is None:
            allowance = default_max_evaluations(
                run.goal.ess, len(run.space.kind), run.settings.chains
            )
            self.most = allowance * run.settings.thin + (0 if run.may_restart else run.evaluations)
        self._confirmed = False

    def drive(self) -> None:
        """Bring the run to its goal or a limit. Whatever is raised, it is left fit to go on."""
        run, watch = self.run, self.evaluator.watch
        run.problems = [UNFINISHED]
        watch.deadline = self.limits.deadline
        try:
            with watch, np.errstate(all="ignore"):
                while True:
                    try:
                        run.problems = self._problems()
                        break
                    except _Mismatch:
                        self._forget_everything()
        finally:
            self.progress.close()
            self._update_counts()
        if not run.problems:
            run.short_budget, run.journal = None, []

    def _problems(self) -> list[str]:
        run, stopped = self.run, []
        try:
            verdict = self._until_done()
            self._confirm()
        except (_Limit, Timeout) as limit:
            timed_out = isinstance(limit, Timeout) and self.limits.timed_out("run", limit)
            stopped = [timed_out or f"The run stopped at {limit}."]
            with contextlib.suppress(Timeout):
                self._confirm()
            verdict = judge(run, None if run.goal.draws else run.goal.ess)
        return stopped + verdict.problems + advice(run, verdict)

    def _until_done(self) -> Verdict:
        run = self.run
        while True:
            if not run.may_restart and run.warm_start:
                run.warm_start, run.journal = None, []
            affords_more = self._warm_up_budget() > (run.short_budget or math.inf)
            tuning = run.tuning
            if tuning is None or run.warm_start or affords_more:
                tuning = self._warm_up()
            if run.goal.draws is not None:
                self._fill(tuning, run.goal.draws, run.goal.draws)
                return judge(run, None, self._examine)
            if (verdict := self._to_ess(tuning)) is not None:
                return verdict

    def _warm_up_budget(self) -> float:
        """The default does not depend on the goal, so a longer run begins with the same draws."""
        run, settings = self.run, self.run.settings
        usual = default_max_evaluations(0, len(run.space.kind), settings.chains)
        most = self.limits.max_evaluations or (usual if settings.warmup is None else math.inf)
        return run.warm_start.budget if run.warm_start else most / 2

    def _warm_up(self) -> Tuning:
        """Any earlier draws stand until this ends."""
        run, settings, model = self.run, self.run.settings, self.loaded.model
        inherited = run.relic is not None and run.kept > run.first
        # New draws must not use the random numbers that inherited ones were made from.
        rng = np.random.default_rng([settings.seed, run.attempt, *[run.kept] * inherited])
        target = CountedTarget(model, self.stepper, run.journal, rng, self._warm_up_budget())
        tuner = Tuner(target, self.loaded.schedule, settings.chains, settings.warmup)
        with BLAS.limited():
            tuning = tuner.tune(settings.search, run.warm_start)
        cold = each(lambda array: array[:1], tuning.chains.cold)
        if not model.confirm(cold.natural, cold.values, cold.values[0, 0]):
            raise _Mismatch
        self.evaluator.tried.clear()
        if inherited:
            graft(run, tuning, self.stepper)
        else:
            self._start_over(tuning)
        provisional = target.curtailed and not (inherited or run.warm_start)
        run.short_budget, run.journal = (target.budget, run.journal) if provisional else (None, [])
        run.tuning, run.warm_start, run.relic = tuning, None, None
        run.failures_in_warmup = {kind: failure.count for kind, failure in run.failures.items()}
        return tuning

    def _start_over(self, tuning: Tuning) -> None:
        run = self.run
        if run.goal.draws is not None:
            run.goal = replace(run.goal, draws=run.goal.draws - run.first)
        run.first = run.kept = run.next_check = 0
        run.may_restart, run.findings = run.goal.draws is None, Findings()
        run.before = tuning.chains.cold.natural.copy()
        run.trace = blank_trace(run.settings.chains, 0, *self._widths(tuning))

    def _examine(self) -> None:
        run = self.run
        rng = np.random.default_rng([run.settings.seed, run.attempt, run.kept, 0])
        left = self.most - self.evaluator.evaluations
        run.findings = examine(run, CountedTarget(self.loaded.model, self._prober, [], rng, left))

    def _widths(self, tuning: Tuning) -> tuple[int, int, int]:
        run = self.run
        return len(run.space.kind), 1 + len(run.derived.labels), len(tuning.chains.program.labels)

    def _to_ess(self, tuning: Tuning) -> Verdict | None:
        """The final verdict, or None after deciding to go back to warm-up."""
        run, wanted, chains = self.run, self.run.goal.ess, self.run.settings.chains
        room = OPEN_ENDED_BYTES // trace_bytes(chains, 1, *self._widths(tuning))
        if not run.next_check:
            # An early look, at an ESS of 2,000 or so, finds a poor proposal while that is cheap.
            per_draw = min(1.0, (tuning.efficiency or 0.1) * run.settings.thin)
            run.next_check = max(LEAST_CHECKED, int(min(wanted, 2000) / per_draw / chains))
        expected = 0.0  # the draws that the latest check says will be needed
        while True:
            length = max(run.kept, min(run.next_check, run.first + room))
            self._fill(tuning, length, int(1.25 * max(length, min(expected, 2 * length, room))))
            verdict = judge(run, wanted, self._examine)
            if not verdict.problems or verdict.hopeless:
                return verdict
            if self._should_restart(tuning, verdict):
                self._restart(tuning)
                return None
            if run.kept >= run.first + room:
                raise _Limit(f"{OPEN_ENDED_BYTES // 2**30} GiB of draws; thin= makes room for more")
            expected = run.kept * wanted / max(verdict.ess, 1.0)
            run.next_check = run.first + math.ceil(
                (run.kept - run.first) * self._growth(tuning, verdict)
            )

    def _growth(self, tuning: Tuning, verdict: Verdict) -> float:
        """One long stay can halve an ESS for a while, so only what warm-up promised is leapt to."""
        run = self.run
        needed = 1.02 * run.goal.ess / max(verdict.ess, 1.0)
        promised = min(1.0, tuning.efficiency * run.settings.thin) * run.rows.values[..., 0].size
        leap = run.goal.ess / promised if promised else MOST_GROWTH
        growth = max(1.03, min(needed, max(leap, STEADY_GROWTH + (needed > 8))))
        if verdict.doubtful:
            return MOST_GROWTH
        if verdict.suspect or verdict.r_hat > R_HAT:  # its excess over 1 falls as 1 / n
            return max(growth, float(np.clip(1.1 * (verdict.r_hat - 1) / (R_HAT - 1), 1.15, 3.0)))
        return growth

    def _should_restart(self, tuning: Tuning, verdict: Verdict) -> bool:
        """When tuning is at fault, or when what is left to do dwarfs the cost of better tuning."""
        run, program = self.run, tuning.chains.program
        if not run.may_restart or run.attempt >= MOST_ATTEMPTS or run.settings.warmup is not None:
            return False
        if run.short_budget or verdict.doubtful:
            return False
        spent = tuning.chains.iteration * program.cost * run.settings.chains
        if self.evaluator.evaluations + 3 * (spent + tuning.evaluations) > self.most:
            return False
        if not self.loaded.schedule.adaptive:
            return _still_arriving(run)
        if verdict.suspect or (verdict.r_hat > 1.2 and spent > tuning.evaluations):
            return True
        to_come = spent * (run.goal.ess / max(verdict.ess, 1.0) - 1)
        slow = verdict.ess < 0.15 * spent and not run.settings.moves and program.ahead >= 0
        return slow and to_come > 5 * tuning.evaluations + spent

    def _restart(self, tuning: Tuning) -> None:
        """The draws stand until the new warm-up ends, so that a limit or an error leaves them."""
        run = self.run
        chains, length, d = run.rows.draws.shape
        room = max(40, min(MOST_WINDOW_DRAWS * 2, MOST_WINDOW_VALUES // d) // chains)
        draws = run.rows.draws[:, length // 5 :: -(-length // room)]
        positions = at_natural(run.space, draws.reshape(-1, d)).position.reshape(draws.shape)
        run.attempt += 1
        run.warm_start = WarmStart(
            tuning, positions, run.attempt, (self.most - run.evaluations) / 3
        )

    def _forget_everything(self) -> None:
        """Nothing that was built on the wrong values can be kept."""
        run, points = self.run, self.loaded.model.points
        run.tuning, run.warm_start, run.journal, run.short_budget = None, None, [], None
        if run.relic is None:
            run.first = run.kept = run.next_check = run.attempt = 0
        points.values[:] = self.evaluator.replay(points.natural)
        self._confirmed = False

    def _fill(self, tuning: Tuning, draws: int, capacity: int) -> None:
        """Sample until each chain has `draws` rows."""
        run, chains, thin = self.run, tuning.chains, self.run.settings.thin
        space = run.space
        self.evaluator.excused = lambda point: beyond(space, tuning.reach, point)
        if run.kept < draws and run.trace.draws.shape[1] < draws:
            longer = blank_trace(chains.count, capacity, *self._widths(tuning))
            each(partial(_copy_rows, run.kept), longer, run.trace)
            run.trace = longer
        self.stepper.check_fits(chains, run.trace, draws)
        program = chains.program
        possible = np.diff(program.odds, prepend=0.0) > 0
        dearest = max(1, int((possible * program.costs).max(axis=1).sum()))
        dearest *= len(chains.walkers.scale)
        while run.kept < draws:
            affordable = (self.most - self.evaluator.evaluations) / dearest
            if affordable < 1:
                raise _Limit(f"max_evaluations={self.most:,.0f}")
            until = int(min(draws * thin, chains.iteration + affordable))
            if self.deriver and not self.evaluator.backend.batch_sensitive:  # it may be far slower
                until = min(until, chains.iteration + thin * self.deriver.affordable(chains.count))
            before = replace(chains)
            try:
                self.stepper.chunk(space, chains, run.trace, until, thin, natural=True)
            finally:
                try:
                    self._keep(min(chains.reached // thin, draws))
                except BaseException:
                    vars(chains).update(vars(before))  # never beyond the rows that are kept
                    raise
            if run.kept < draws and not self._confirmed:  # a long run hears of a fault early
                self._confirm()
            self._between_chunks()
            if run.kept < draws:
                self.evaluator.watch.check()

    def _keep(self, draws: int) -> None:
        """Count finished rows as kept, once their derived quantities are beside them."""
        run = self.run
        if self.deriver and draws > run.kept:
            new = each(lambda array: array[:, run.kept : draws], run.trace)
            points = new.draws.reshape(-1, new.draws.shape[2]).copy()
            rows = np.full((len(points), new.values.shape[2]), PENDING)
            with self.evaluator.watch.postponed():
                self.deriver.evaluate(points, rows)
            rows[rows[:, 0] != 0] = np.nan
            new.values[..., 1:] = rows.reshape(new.values.shape)[..., 1:]
        run.kept = max(run.kept, draws)

    def _confirm(self) -> None:
        """Compare with plain Python, at a few kept draws and at some other points tried."""
        rows, loaded, picked = self.run.rows, self.loaded, np.arange(CONFIRMED)
        if not rows.draws.size:
            return
        self._confirmed = True
        picks = picked % len(rows.draws), -1 - picked * rows.draws.shape[1] // CONFIRMED
        natural, values = rows.draws[picks], rows.values[picks]
        lowest = float(rows.values[..., 0].min())
        good = loaded.model.confirm(natural, values[:, : self.evaluator.output.stored], lowest)
        if loaded.derived_model:
            values[:, 0] = 0.0
            good &= loaded.derived_model.confirm(natural, values, 0.0)
        if not good:
            raise _Mismatch

    def _update_counts(self) -> None:
        self.run.evaluations = self.evaluator.evaluations
        self.run.compiled = self.evaluator.compiled is not None

    def _between_chunks(self) -> None:
        run = self.run
        self._update_counts()
        if run.tuning is None or run.warm_start:
            self.progress.update("warm-up", run.evaluations, None, "evaluations")
        else:
            self.progress.update("sampling", run.kept, run.goal.draws or run.next_check, "draws")
        if self.checkpoint:
            self.checkpoint(run)


def _copy_rows(count: int, new: Floats, old: Floats) -> None:
    new[:, :count] = old[:, :count]


def _still_arriving(run: Run) -> bool:
    """Whether the first draws lie far below the rest: a burn-in that was too short."""
    log_density = run.rows.values[..., 0]
    late = log_density[:, log_density.shape[1] // 2 :]
    return bool(log_density[:, 0].min() < late.min() - 3 * late.std() - 5)
