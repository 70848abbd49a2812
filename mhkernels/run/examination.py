"""Checks that need new evaluations of the function, made once the chains have settled."""

from dataclasses import replace

from mhkernels.engine.budget import OutOfBudget
from mhkernels.run.edges import cut_by_failures
from mhkernels.run.integers import weigh_still_integers
from mhkernels.run.record import SAMPLED, Findings, Run, thinned
from mhkernels.run.rounding import measure_rounding
from mhkernels.target.parameters.circular import unrolled
from mhkernels.target.parameters.space import at_natural
from mhkernels.warmup.counted import CountedTarget

MOST_VALUES = 2**21


def examine(run: Run, target: CountedTarget) -> Findings:
    """Look for cuts, rounding and stuck integers. Each costs evaluations only on a suspicion."""
    chains, length, d = run.rows.draws.shape
    # The later half, since a fixed run's burn-in may be discarded afterwards.
    late = run.rows.draws[:, length // 2 :]
    some = thinned(late, max(chains, min(SAMPLED, MOST_VALUES // d))).reshape(-1, d)
    positions = at_natural(run.space, some, fraction=target.rng.random(some.shape)).position
    positions = unrolled(positions, run.space.period)
    effort = run.tally.evaluations  # the checks spend in proportion to the run
    with target.model.evaluator.probing():
        try:
            return Findings(
                cut_by_failures(run, target, positions, effort),
                measure_rounding(run, target, positions),
                weigh_still_integers(run, target, late, positions, effort),
            )
        except OutOfBudget:
            return replace(run.progress.findings, finished=False)
