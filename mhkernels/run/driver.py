"""The driver: warm up, sample and judge the draws, then go on, go back to warm-up, or stop."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mhkernels.engine.blas import BLAS
from mhkernels.engine.budget import RETRY_MARGIN
from mhkernels.engine.chains import blank_trace, each, trace_bytes
from mhkernels.engine.stepper import Stepper
from mhkernels.run import retuning
from mhkernels.run.examination import examine
from mhkernels.run.job import LoadedJob
from mhkernels.run.record import UNFINISHED, Findings, Run
from mhkernels.run.tuning_summary import tuning_summary
from mhkernels.run.verdict import R_HAT, Verdict, advice, judge
from mhkernels.support.arrays import Floats, Ints
from mhkernels.support.progress import ProgressBar
from mhkernels.support.watch import Timeout
from mhkernels.target.compilation import rows_agree
from mhkernels.target.limits import Limits, default_max_evaluations
from mhkernels.target.parameters.space import beyond
from mhkernels.warmup.counted import CountedTarget
from mhkernels.warmup.tuner import Tuner, Tuning, WarmStart

MOST_ATTEMPTS = 3  # returns to warm-up
LEAST_CHECKED = 100  # draws in each chain before the first check
MOST_GROWTH, STEADY_GROWTH = 4.0, 1.3  # of the chains' length, from one check to the next
OPEN_ENDED_BYTES = 4 * 2**30  # a run to an ESS stops when its draws fill this
BULKY_VALUES, DRAWS_WANTED = 2**23, 6  # in all; and draws for each effective one, in such a run
TRAJECTORY_ALLOWANCE = 5
CONFIRMED = 3  # draws that are compared with plain Python


class _Limit(Exception):
    """The run has used up something that it was allowed. The message says what."""


class Driver:
    """Changes `run` in place, for one call. `checkpoint` is offered it between chunks."""

    def __init__(
        self, loaded: LoadedJob, run: Run, limits: Limits, checkpoint: Callable[[Run], None] | None
    ) -> None:
        self.loaded, self.run, self.limits, self.checkpoint = loaded, run, limits, checkpoint
        self.results, self.progress = results, progress = run.results, run.progress
        self.evaluator = evaluator = loaded.model.evaluator
        threads, derived = loaded.job.threads, loaded.derived_model
        self.stepper = Stepper(evaluator, threads, loaded.proposers, self._between_chunks)
        self._prober = Stepper(evaluator, threads)
        self.deriver = derived and Stepper(derived.evaluator, threads)
        self.bar = ProgressBar(limits.progress)
        self._allowed: float = limits.max_evaluations or math.inf
        if limits.max_evaluations is None and run.goal.draws is None:
            usual = default_max_evaluations(run.goal.ess, len(run.space.kind), run.settings.chains)
            made = 0 if progress.may_restart else run.tally.evaluations
            self._allowed = usual * run.settings.thin + made
        if run.tuning is None or (evaluator.compiled and not run.tally.compiled):
            progress.inherited = results.kept
        # These rows stand if values prove wrong: all but those of a call that is being resumed.
        resumed = UNFINISHED in results.problems or (results.problems and progress.may_restart)
        self._standing = progress.inherited if resumed else results.kept
        self._confirmed = False
        evaluator.count_in(run.tally)

    @property
    def budget(self) -> float:
        """The most evaluations in all. Compiled trajectories take many more, and cheaper ones."""
        tuning, is_default = self.run.tuning, self.limits.max_evaluations is None
        is_cheap = tuning and tuning.chains.program.needs_gradient and self.evaluator.compiled
        return self._allowed * (TRAJECTORY_ALLOWANCE if is_default and is_cheap else 1)

    def drive(self) -> None:
        """Bring the run to its goal or a limit. Whatever is raised, the run can go on later."""
        results, watch = self.results, self.evaluator.watch
        results.problems = [UNFINISHED]
        watch.deadline = self.limits.deadline
        with contextlib.closing(self.bar), watch, np.errstate(all="ignore"):
            results.problems = self.loaded.model.confirmed(self._attempt, self._undo)
        if not results.problems:
            self.progress.short_budget, self.progress.journal = None, []

    def _attempt(self) -> list[str]:
        """Sample to the goal or a limit, and return the problems of the draws."""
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
        run, progress = self.run, self.progress
        while True:
            if not progress.may_restart and progress.warm_start:
                progress.warm_start, progress.journal = None, []
            affords_more = self._warm_up_budget() > (progress.short_budget or math.inf)
            tuning = progress.tuning
            if tuning is None or progress.warm_start or affords_more:
                tuning = self._warm_up()
            with self.evaluator.forgiving(partial(beyond, run.space, tuning.reach)):
                if run.goal.draws is not None:
                    self._fill(tuning, run.goal.draws, run.goal.draws)
                    return judge(run, None, self._examine)
                if (verdict := self._to_ess(tuning)) is not None:
                    return verdict

    def _warm_up_budget(self) -> float:
        """The evaluations that warm-up may spend.

        The default does not depend on the goal, so a longer run begins with the same draws.
        """
        run, settings = self.run, self.run.settings
        usual = default_max_evaluations(0, len(run.space.kind), settings.chains)
        most = self.limits.max_evaluations or (usual if settings.warmup is None else math.inf)
        return run.warm_start.budget if run.warm_start else most / 2

    def _warm_up(self) -> Tuning:
        """Tune the moves. Draws with no tuning are learned from and kept; others are replaced.

        The run changes only at the end, so that a limit or an error leaves its draws.
        """
        run, results, progress, model = self.run, self.results, self.progress, self.loaded.model
        settings = run.settings
        saved = retuning.saved_draws(run) if run.tuning is None and run.length else None
        # New draws must not use the random numbers that saved ones were made from.
        seed = [settings.seed, progress.attempt, *[results.kept] * bool(saved)]
        rng, budget = np.random.default_rng(seed), self._warm_up_budget()
        target = CountedTarget(model, self.stepper, progress.journal, rng, budget)
        tuner = Tuner(target, self.loaded.schedule, settings.chains, settings.warmup)
        with BLAS.limited():
            tuning = tuner.tune(settings.search, saved or progress.warm_start)
        cold = each(lambda array: array[:1], tuning.chains.cold)
        model.confirm(cold.natural, cold.values, cold.values[0, 0])
        self.evaluator.tried.clear()
        if saved:
            results.trace = retuning.joined(run, tuning, self._prober)
            progress.next_check, progress.may_restart = results.kept, False
        else:
            self._start_over(tuning)
        if target.curtailed and not (saved or progress.warm_start):
            progress.short_budget = budget  # a later call with more replays the journal and goes on
        else:
            progress.short_budget, progress.journal = None, []
        progress.tuning, progress.warm_start, results.summary = tuning, None, None
        progress.failures_in_warmup = {kind: f.count for kind, f in run.tally.failures.items()}
        return tuning

    def _start_over(self, tuning: Tuning) -> None:
        """Empty the trace, for the draws of a new tuning."""
        run, results, progress = self.run, self.results, self.progress
        if run.goal.draws is not None:
            run.goal = replace(run.goal, draws=run.goal.draws - results.first)
        results.first = results.kept = progress.next_check = 0
        progress.inherited = progress.tainted = self._standing = 0
        progress.may_restart, progress.findings = run.goal.draws is None, Findings()
        results.before = tuning.chains.cold.natural.copy()
        results.trace = blank_trace(run.settings.chains, 0, *self._widths(tuning))

    def _examine(self) -> None:
        run, progress = self.run, self.progress
        rng = np.random.default_rng([run.settings.seed, progress.attempt, self.results.kept, 0])
        target = CountedTarget(self.loaded.model, self._prober, [], rng, self._evaluations_left())
        progress.findings = examine(run, target)

    def _evaluations_left(self) -> float:
        return self.budget - self.evaluator.evaluations

    def _widths(self, tuning: Tuning) -> tuple[int, int, int]:
        """The last axis of each array in the trace."""
        values = 1 + len(self.results.derived.labels)
        return len(self.run.space.kind), values, len(tuning.chains.program.labels)

    def _to_ess(self, tuning: Tuning) -> Verdict | None:
        """Sample in growing stretches. Return the last verdict, or None to go back to warm-up."""
        run, results, progress = self.run, self.results, self.progress
        wanted, chains = run.goal.ess, run.settings.chains
        room = OPEN_ENDED_BYTES // trace_bytes(chains, 1, *self._widths(tuning))
        if not progress.next_check:
            # An early look, at an ESS of 2,000 or so, finds a poor proposal while that is cheap.
            per_draw = min(1.0, (tuning.efficiency or 0.1) * run.settings.thin)
            progress.next_check = max(LEAST_CHECKED, int(min(wanted, 2000) / per_draw / chains))
        expected = 0.0  # the draws that the latest check says will be needed
        while True:
            length = max(results.kept, min(progress.next_check, results.first + room))
            self._fill(tuning, length, int(1.25 * max(length, min(expected, 2 * length, room))))
            verdict = judge(run, wanted, self._examine)
            if not verdict.problems or verdict.hopeless:
                return verdict
            if self._should_restart(tuning, verdict):
                positions, budget = retuning.late_positions(run), self._evaluations_left() / 3
                progress.attempt += 1
                progress.warm_start = WarmStart(
                    tuning, positions, progress.attempt, budget, self._thinning(verdict)
                )
                return None
            if run.length >= room:
                raise _Limit(f"{OPEN_ENDED_BYTES // 2**30} GiB of draws; thin= makes room for more")
            expected = results.kept * wanted / max(verdict.ess, 1.0)
            longer = math.ceil(run.length * self._growth(tuning, verdict))
            progress.next_check = results.first + longer

    def _growth(self, tuning: Tuning, verdict: Verdict) -> float:
        """The factor by which the chains are to grow before the next check.

        One long run of rejections can halve an ESS for a while, so a leap goes no further than the
        length that warm-up expected to be enough.
        """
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
        """Whether to go back to warm-up: its tuning is at fault, or a better one would repay it."""
        run, progress, program = self.run, self.progress, tuning.chains.program
        allowed = progress.may_restart and progress.attempt < MOST_ATTEMPTS
        if not allowed or run.settings.warmup is not None:
            return False
        if progress.short_budget or verdict.doubtful:
            return False
        spent = tuning.chains.iteration * program.cost * run.settings.chains
        if 3 * (spent + tuning.evaluations) > self._evaluations_left():
            return False
        if not self.loaded.schedule.adaptive:
            return _still_arriving(run)
        if verdict.suspect or (verdict.r_hat > 1.2 and spent > tuning.evaluations):
            return True
        to_come = spent * (run.goal.ess / max(verdict.ess, 1.0) - 1)
        slow = verdict.ess < 0.15 * spent and program.ahead >= 0
        if program.needs_gradient:  # which is always slow by that measure
            slow = to_come > self._evaluations_left() / 2
        slow = slow and not run.settings.moves
        return (slow or self._thinning(verdict) > 0) and to_come > 5 * tuning.evaluations + spent

    def _thinning(self, verdict: Verdict) -> float:
        """The factor by which the default should thin itself, or 0 if its draws are few enough."""
        run = self.run
        per_effective = run.rows.values[..., 0].size / max(verdict.ess, 1.0)
        is_bulky = per_effective * run.goal.ess * len(run.space.kind) > BULKY_VALUES
        is_wasteful = per_effective > 3 * DRAWS_WANTED and not run.settings.moves
        return per_effective / DRAWS_WANTED if is_bulky and is_wasteful else 0.0

    def _fill(self, tuning: Tuning, draws: int, capacity: int) -> None:
        """Sample until each chain has `draws` rows. A trace that is too short gets `capacity`."""
        run, results, chains, thin = self.run, self.results, tuning.chains, self.run.settings.thin
        if results.kept < draws and results.trace.draws.shape[1] < draws:
            longer = blank_trace(chains.count, capacity, *self._widths(tuning))
            each(partial(_copy_rows, results.kept), longer, results.trace)
            results.trace = longer
        self.stepper.check_fits(chains, results.trace, draws)
        program = chains.program
        possible = np.diff(program.odds, prepend=0.0) > 0
        dearest = max(1, int((possible * program.costs).max(axis=1).sum()))
        dearest *= len(chains.walkers.scale)
        while results.kept < draws:
            if (affordable := self._evaluations_left() / dearest) < 1:
                raise _Limit(f"max_evaluations={self.budget:,.0f}")
            if program.needs_gradient:  # How long trajectories take is known only afterwards.
                affordable = max(1, affordable / RETRY_MARGIN)
            until = int(min(draws * thin, chains.iteration + affordable))
            if self.deriver and not self.evaluator.backend.batch_sensitive:  # it may be far slower
                until = min(until, chains.iteration + thin * self.deriver.affordable(chains.count))
            before = replace(chains)
            try:
                self.stepper.chunk(run.space, chains, results.trace, until, thin, natural=True)
            finally:
                try:
                    self._keep(min(chains.reached // thin, draws))
                except BaseException:
                    vars(chains).update(vars(before))  # never beyond the rows that are kept
                    raise
            if results.kept < draws and not self._confirmed:  # a long run hears of a fault early
                self._confirm()
            self._between_chunks()
            if results.kept < draws:
                self.evaluator.watch.check()

    def _keep(self, draws: int) -> None:
        """Count finished rows as kept, once their derived quantities are beside them."""
        results = self.results
        if self.deriver and draws > results.kept:
            new = each(lambda array: array[:, results.kept : draws], results.trace)
            with self.evaluator.watch.postponed():
                rows = self.deriver.rows(new.draws.reshape(-1, new.draws.shape[2]))
            rows[rows[:, 0] != 0] = np.nan
            new.values[..., 1:] = rows.reshape(new.values.shape)[..., 1:]
        results.kept = max(results.kept, draws)

    def _checked_draws(self) -> tuple[Ints, Floats, Floats]:
        """The row numbers, points and values of a few draws, spread over the run."""
        results, k = self.results, np.arange(CONFIRMED * bool(self.run.length))
        picks = k % self.run.settings.chains, results.kept - 1 - k * self.run.length // CONFIRMED
        return picks[1], results.trace.draws[picks], results.trace.values[picks]

    def _confirm(self) -> None:
        """Compare with plain Python, at a few kept draws and at some other points tried."""
        if not self.run.length:
            return
        self._confirmed = True
        loaded, (_, natural, values) = self.loaded, self._checked_draws()
        lowest = float(self.run.rows.values[..., 0].min())
        loaded.model.confirm(natural, values[:, : self.evaluator.output.stored], lowest)
        if loaded.derived_model:
            values[:, 0] = 0.0
            loaded.derived_model.confirm(natural, values, 0.0)

    def _undo(self) -> None:
        """Drop the tuning and this call's draws, after the function's values proved wrong.

        Earlier draws stay, and the run is tuned again from them. If the faulty code made them, or
        Python does not bear them out, the verdict says that they cannot be trusted.
        """
        run, results, progress = self.run, self.results, self.progress
        numbers, natural, values = self._checked_draws()
        old = numbers < self._standing
        borne_out = rows_agree(values[old, :1], self.evaluator.replay(natural[old])[:, :1])
        same_code = self._standing > progress.inherited and not self.evaluator.backend.take_turns
        if same_code or not borne_out:
            progress.tainted = self._standing
        results.kept = max(results.first, self._standing)
        results.summary = tuning_summary(run) if run.length else None
        progress.tuning = progress.warm_start = progress.short_budget = None
        progress.journal, progress.attempt, progress.findings = [], 0, Findings()
        self._confirmed = False

    def _between_chunks(self) -> None:
        run = self.run
        if run.tuning is None or run.warm_start:
            self.bar.update("warm-up", run.tally.evaluations, None, "evaluations")
        else:
            total = run.goal.draws or self.progress.next_check
            self.bar.update("sampling", self.results.kept, total, "draws")
        if self.checkpoint:
            self.checkpoint(run)


def _copy_rows(count: int, new: Floats, old: Floats) -> None:
    new[:, :count] = old[:, :count]


def _still_arriving(run: Run) -> bool:
    """Whether the first draws lie far below the rest: a burn-in that was too short."""
    log_density = run.rows.values[..., 0]
    late = log_density[:, log_density.shape[1] // 2 :]
    return bool(log_density[:, 0].min() < late.min() - 3 * late.std() - 5)
