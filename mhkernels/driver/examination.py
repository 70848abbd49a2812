"""Questions that draws cannot answer, put to the function once the chains have settled."""

from dataclasses import replace

from mhkernels.driver.edges import cut_by_failures
from mhkernels.driver.rivals import weigh_rivals
from mhkernels.driver.rounding import measure_rounding
from mhkernels.driver.run import Findings, Run
from mhkernels.parameters.circular import unrolled
from mhkernels.parameters.space import at_natural
from mhkernels.warmup.lab import Lab, OutOfBudget

SAMPLED, MOST_VALUES = 2000, 2**21


def examine(run: Run, lab: Lab) -> Findings:
    """A run that raises no suspicion costs no evaluations."""
    chains, length, d = run.rows.draws.shape
    # The later half, since a fixed run's burn-in may be discarded afterwards.
    late = run.rows.draws[:, length // 2 :]
    count = max(chains, min(SAMPLED, MOST_VALUES // d))
    some = late[:, :: -(-late[..., 0].size // count)].reshape(-1, d)
    positions = at_natural(run.space, some, fraction=lab.rng.random(some.shape)).position
    positions = unrolled(positions, run.space.period)
    with lab.model.evaluator.probing():
        try:
            return Findings(
                cut_by_failures(run, lab, positions),
                measure_rounding(run, lab, positions),
                weigh_rivals(run, lab, late, positions),
            )
        except OutOfBudget:
            return replace(run.findings, finished=False)
