"""Questions that draws cannot answer, put to the function once the chains have settled."""

from dataclasses import replace

from mhkernels.run.edges import cut_by_failures
from mhkernels.run.record import Findings, Run
from mhkernels.run.rivals import weigh_rivals
from mhkernels.run.rounding import measure_rounding
from mhkernels.target.parameters.circular import unrolled
from mhkernels.target.parameters.space import at_natural
from mhkernels.warmup.counted import CountedTarget, OutOfBudget

SAMPLED, MOST_VALUES = 2000, 2**21


def examine(run: Run, target: CountedTarget) -> Findings:
    """A run that raises no suspicion costs no evaluations."""
    chains, length, d = run.rows.draws.shape
    # The later half, since a fixed run's burn-in may be discarded afterwards.
    late = run.rows.draws[:, length // 2 :]
    count = max(chains, min(SAMPLED, MOST_VALUES // d))
    some = late[:, :: -(-late[..., 0].size // count)].reshape(-1, d)
    positions = at_natural(run.space, some, fraction=target.rng.random(some.shape)).position
    positions = unrolled(positions, run.space.period)
    with target.model.evaluator.probing():
        try:
            return Findings(
                cut_by_failures(run, target, positions),
                measure_rounding(run, target, positions),
                weigh_rivals(run, target, late, positions),
            )
        except OutOfBudget:
            return replace(run.findings, finished=False)
