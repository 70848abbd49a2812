"""Whether the draws can be trusted, and if not, why and what to do."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mhkernels import diagnostics
from mhkernels.engine.blas import BLAS
from mhkernels.engine.chains import recent_log_weights
from mhkernels.kernels.state import (
    DIVERGED,
    FAILED,
    HAMILTONIAN,
    INDEPENDENT,
    INTEGER,
    ORDERED,
    PERIODIC,
    SIMPLEX,
    Points,
)
from mhkernels.optimize.search import mode_shares
from mhkernels.run.record import SAMPLED, Run, thinned
from mhkernels.run.rounding import too_coarse
from mhkernels.support.arrays import Bools, Floats
from mhkernels.support.logspace import softmax
from mhkernels.target.failures import NAN
from mhkernels.target.parameters.circular import unrolled
from mhkernels.target.parameters.layout import listing
from mhkernels.target.parameters.space import at_natural, at_positions, movable
from mhkernels.warmup.geometry import MOST_DENSE
from mhkernels.warmup.scouting import TAIL
from mhkernels.warmup.tuner import Tuning

R_HAT = 1.01
FIXED_LENGTH_ESS = 400  # Vehtari et al. (2021): enough for R-hat and ESS themselves to be reliable
SCREEN_TRUSTED = 3000  # up to this ESS the screen is close to the full diagnostics
FULLY_CHECKED = 30_000  # draws, up to which the screen saves little
STRETCH, POOLED_DISCOUNT = 150_000, 0.98
LEAST_DRAWS = 8
LEAST_SAMPLED, MOST_SAMPLED_VALUES = 200, 2**21  # of the draws that guards look at
PARETO_K = 0.7
LONGEST_STAY = 0.015  # of all draws, at one point
ERROR_RATE = 0.01
DIVERGENCE_RATE, LEAST_DIVERGENCES = 0.005, 3
HUGE = 1e100
MANY_PARAMETERS, MOST_DOUBTS = 30, 3
SLOW_MIXING = 0.05  # effective draws per draw


@dataclass
class Verdict:
    """The problems of the draws, and what the driver needs to choose its next step."""

    problems: list[str] = field(default_factory=list)
    ess: float = 0.0  # the least of bulk and tail, over parameters
    r_hat: float = np.inf
    hopeless: bool = False  # more draws cannot help
    suspect: bool = False  # the tuning is at fault
    doubtful: bool = False  # all that is lacking is a rare move, which far more draws may bring


def judge(run: Run, ess: float | None, examine: Callable[[], None] | None = None) -> Verdict:
    """Judge the draws against `ess`; or with None, against a lower bar and at a bounded cost.

    `examine` renews the run's findings, and is called before any verdict that may be the last.
    """
    draws = run.rows.draws
    if run.tuning is None and not draws.size:
        return Verdict(["Warm-up did not finish, so there are no draws yet."])
    if draws.shape[1] < LEAST_DRAWS:
        return Verdict([f"There are only {draws.shape[1]} draws in each chain: ask for more."])
    verdict = Verdict()
    if run.tuning is None:  # the other checks cannot be made again, so earlier doubts stand
        _mixing(run, ess, verdict)
        return Verdict(verdict.problems or run.results.problems)
    some = spread_sample(
        run, max(LEAST_SAMPLED, min(SAMPLED, MOST_SAMPLED_VALUES // draws.shape[2]))
    )
    positions = some.position
    if improper := _improper(run, some.natural, positions):
        return Verdict(improper + too_coarse(run), hopeless=True)
    still = _mixing(run, ess, verdict)
    guards = [*_stuck(run), *_heavy_ratios(run.tuning), *missed_modes(run, run.tuning, positions)]
    guards += _missed_tails(run, run.tuning, positions, verdict.ess)
    guards += _missed_by_inherited(run, run.tuning, verdict.ess)
    verdict.suspect = bool(guards)
    settled = not (verdict.problems or guards)
    if examine and (settled or ess is None):
        examine()
    faults = (_errors(run, run.tuning) or [run.progress.findings.cut or ""]) + too_coarse(run)
    faults += _divergences(run, run.tuning)
    if not run.tuning.searched:
        faults.append(
            "The search for modes ran out of evaluations, so the draws may miss some. With a "
            "higher max_evaluations, fit.extend() finishes the warm-up first."
        )
    if (tainted := min(run.progress.tainted - run.results.first, run.length)) > 0:
        faults.append(
            f"The first {tainted:,} draws of each chain were made before the function's values "
            f"proved wrong, and may be wrong too: fit.discard({tainted}) drops them."
        )
    faults = [fault for fault in faults if fault]
    doubts = _doubts(run, still, settled)
    verdict.hopeless = bool(faults or (doubts and still.all())) and not verdict.problems
    verdict.doubtful = settled and bool(doubts)
    verdict.problems += guards + faults + doubts
    return verdict


def _doubts(run: Run, still: Bools, settled: bool) -> list[str]:
    """Report integers that hardly moved, unless the examination showed them all but certain."""
    known = run.progress.findings.still
    doubts = list(dict.fromkeys(why for i, why in known.items() if why and (settled or still[i])))
    unknown = still & (run.space.low < run.space.high)
    unknown[list(known)] = False
    if unknown.any() and (settled or still.all()):
        doubts.append(f"The chains never moved in {_names(run, unknown)}.")
    if not run.progress.findings.finished:
        doubts.append("The last checks ran out of evaluations: raise max_evaluations.")
    return doubts[:MOST_DOUBTS]


def spread_sample(run: Run, size: int = SAMPLED) -> Points:
    """About `size` of the draws, evenly spaced, with their positions."""
    return at_natural(run.space, thinned(run.rows.draws, size).reshape(-1, len(run.space.kind)))


def _names(run: Run, faulty: Bools, order: Floats | None = None) -> str:
    columns = np.flatnonzero(faulty)
    if order is not None:
        columns = columns[np.argsort(order[columns])]
    return listing([run.layout.labels[i] for i in columns[:9]], len(columns))


def _mixing(run: Run, wanted: float | None, verdict: Verdict) -> Bools:
    """Enter ESS, R-hat and their problems in `verdict`. Return the integers that never moved."""
    draws = unrolled(run.rows.draws, run.space.period)
    small = wanted is not None and draws[..., 0].size < FULLY_CHECKED
    found = diagnostics.convergence(draws) if small else diagnostics.screen(draws)
    still = np.isnan(found.r_hat) & (run.space.kind == INTEGER)
    still[still] = np.ptp(draws[..., still], axis=(0, 1)) == 0

    def least(found: diagnostics.Convergence) -> Floats:
        return np.where(still, np.inf, np.nan_to_num(np.minimum(found.ess_bulk, found.ess_tail)))

    close = wanted is not None and least(found).min() > min(0.8 * wanted, SCREEN_TRUSTED)
    if close and not small and not np.any(found.r_hat > 2 * R_HAT - 1):
        found = _in_stretches(draws, found)
    ess, r_hat = least(found), np.where(still, 1.0, found.r_hat)
    wanted = min(run.goal.ess, FIXED_LENGTH_ESS) if wanted is None else wanted
    stuck = np.isnan(r_hat)
    r_hat = np.where(stuck, np.inf, r_hat)
    verdict.ess, verdict.r_hat = float(ess.min()), float(r_hat.max())
    if stuck.any():
        verdict.problems.append(
            f"The chains never moved in {_names(run, stuck)}. Steps may be far too large, or the "
            "density may be a single spike there."
        )
    if np.any(apart := (r_hat > R_HAT) & ~stuck):
        worst = r_hat[apart].max()
        verdict.problems.append(
            f"The chains disagree about {_names(run, apart, -r_hat)}: R-hat is up to {worst:.3f}, "
            f"and should be at most {R_HAT}."
        )
    if np.any(few := (ess < wanted) & ~stuck):
        verdict.problems.append(
            f"There are too few effective draws of {_names(run, few, ess)}: ESS is down to "
            f"{ess[few].min():,.0f}, and should be at least {wanted:,.0f}."
        )
    return np.asarray(still)


def _in_stretches(draws: Floats, screened: diagnostics.Convergence) -> diagnostics.Convergence:
    """The full diagnostics, pooled over stretches that each hold thousands of effective draws.

    On millions of draws at once, they would take more memory than the draws do.
    """
    count = draws[..., 0].size // STRETCH
    if count < 2 or not np.nanmin(screened.ess_bulk) > 2 * SCREEN_TRUSTED:
        return diagnostics.convergence(draws)
    parts = np.array([diagnostics.convergence(part) for part in np.array_split(draws, count, 1)])
    bulk, tail = POOLED_DISCOUNT * count**2 / np.sum(1 / parts[:, :2], axis=0)
    return diagnostics.Convergence(bulk, tail, np.maximum(screened.r_hat, parts[:, 2].max(axis=0)))


def _improper(run: Run, natural: Floats, positions: Floats) -> list[str]:
    """Report parameters whose draws reach the limits of floating point.

    A chain that wanders off stops only there, and can then look settled.
    """
    space = run.space
    line = (space.kind != INTEGER) & (space.kind != PERIODIC)
    runaway = abs(natural).max(axis=0) > np.where(space.kind == INTEGER, 2.0**45, HUGE)
    # An entry of a simplex may round to 1, since the others say how far from 1 it is.
    gaps = np.minimum(natural - space.low, np.where(space.kind == SIMPLEX, 1, space.high - natural))
    follows = np.flatnonzero((space.kind == ORDERED) & (space.start < np.arange(len(line))))
    gaps[:, follows] = np.minimum(gaps[:, follows], natural[:, follows] - natural[:, follows - 1])
    crowded = gaps <= np.maximum(4 * np.spacing(abs(natural)), 1e-300)
    runaway |= line & (crowded.mean(axis=0) > 0.001)
    on = np.flatnonzero(line & movable(space) & ~runaway)
    centred = positions[:, on] - positions[:, on].mean(axis=0)
    sd = centred.std(axis=0)
    coarse = np.zeros_like(line)
    coarse[on] = (sd > 0) & (sd < 4 * np.spacing(abs(positions[:, on]).max(axis=0)))
    coarse &= np.ptp(positions, axis=0) > 0
    if 1 < len(on) <= MOST_DENSE and len(np.unique(centred[:, 0])) > 4 * len(on) and sd.all():
        runaway[on] = _on_a_ridge(centred / sd)
    problems = []
    if runaway.any():
        problems.append(
            f"The posterior of {_names(run, runaway)} is possibly improper: its draws reach the "
            "limits of floating point. Check that the function depends on it and that the data "
            "identify it, and give it a proper prior or bounds."
        )
    if coarse.any():
        problems.append(
            f"The posterior of {_names(run, coarse)} is narrower than floating point can resolve: "
            "subtract its typical value, or fix it."
        )
    return problems


def _on_a_ridge(standardised: Floats) -> Bools:
    """Which columns share a direction in which the draws vary by no more than rounding."""
    with BLAS.limited():
        if np.linalg.eigvalsh(standardised.T @ standardised)[0] > 1e-9 * len(standardised):
            return np.zeros(standardised.shape[1], bool)
        _, widths, axes = np.linalg.svd(np.linalg.qr(standardised, mode="r"))
    return np.asarray((abs(axes[widths < 1e-11 * widths[0]]) > 0.01).any(axis=0))


def _divergences(run: Run, tuning: Tuning) -> list[str]:
    """Report trajectories that blew up so often that what lies beyond may hold visible mass."""
    program, counts = tuning.chains.program, tuning.chains.outcomes
    counts = counts[program.plan.moves["row"][program.plan.moves["kind"] == HAMILTONIAN]]
    share = np.max(counts[:, DIVERGED] / np.maximum(counts.sum(axis=1), 1), initial=0.0)
    if share <= DIVERGENCE_RATE or counts[:, DIVERGED].sum() < LEAST_DIVERGENCES:
        return []
    return [
        f"{share:.1%} of the trajectories diverged even with far shorter steps, so a narrow part "
        "of the posterior may be missing. Write a hierarchy in its non-centred form; or, if the "
        "function has jumps, pass gradient=False."
    ]


def _stuck(run: Run) -> list[str]:
    """Report a long run of rejections, which marks a point that the proposal underweights."""
    draws = run.rows.draws
    gap = max(30, int(LONGEST_STAY * draws.shape[0] * draws.shape[1] / 2))
    marks = draws[:, ::gap][..., run.space.kind != INTEGER]
    same = (marks[:, 1:] == marks[:, :-1]).all(axis=2)
    if run.settings.moves or not marks.size or not np.any(same[:, 1:] & same[:, :-1]):
        return []
    return [f"A chain stayed at one point for over {2 * gap:,} draws, where the proposal is poor."]


def _heavy_ratios(tuning: Tuning) -> list[str]:
    """Report a fitted proposal whose importance ratios have a heavy tail.

    R-hat cannot show this, since chains that share a proposal all miss what it misses.
    """
    program = tuning.chains.program
    chances = np.diff(program.odds, prepend=0.0).sum(axis=0) * program.costs
    if chances[program.plan.moves["kind"] == INDEPENDENT].sum() < 0.5 * chances.sum():
        return []
    log_weights = np.fmax(recent_log_weights(tuning.chains), -np.inf)
    if len(log_weights) < 100 or not np.isfinite(log_weights.max()):
        return []
    top = softmax(log_weights).max()
    if top < max(LONGEST_STAY, 20 / len(log_weights)):
        return []
    if not (k := diagnostics.pareto_k(log_weights[log_weights > -np.inf])) > PARETO_K:
        return []
    return [
        f"The fitted proposal misses part of the posterior: its importance ratios have a Pareto "
        f"tail index of {k:.2f}, and one point holds {top:.0%} of their weight."
    ]


def missed_modes(run: Run, tuning: Tuning, positions: Floats) -> list[str]:
    """Report the modes that these draws miss."""
    return [
        f"The search found a mode with about {weight:.0%} of the mass that the chains hardly "
        f"visit, at {where}."
        for weight, where in _unvisited(run, tuning, positions)
    ]


def _missed_by_inherited(run: Run, tuning: Tuning, ess: float) -> list[str]:
    """Report modes that draws from an earlier tuning miss, while that exceeds Monte Carlo error."""
    count = min(run.progress.inherited - run.results.first, run.length)
    if count <= 0:
        return []
    draws = thinned(run.rows.draws[:, :count]).reshape(-1, len(run.space.kind))
    return [
        f"The first {count:,} draws of each chain miss a mode with about {weight:.0%} of the mass, "
        f"at {where}: fit.discard({count}) drops them."
        for weight, where in _unvisited(run, tuning, at_natural(run.space, draws).position)
        if weight * count / run.length > np.sqrt(weight * (1 - weight) / max(ess, 1.0))
    ]


def _unvisited(run: Run, tuning: Tuning, positions: Floats) -> list[tuple[float, str]]:
    """The weight and place of each weighty mode that holds far too few of the positions."""
    if len(tuning.modes) < 2:
        return []
    shares = mode_shares(tuning.modes, positions)
    return [
        (weight, run.layout.describe(mode_point(run, mode.position)))
        for mode, weight, share in zip(tuning.modes, tuning.mode_weights, shares, strict=True)
        if mode.regular and weight > 0.02 and share < weight / 10
    ]


def _missed_tails(run: Run, tuning: Tuning, positions: Floats, ess: float) -> list[str]:
    """Report ends of funnels with too few draws, unless the ESS is so low that chance may do it."""
    return [
        f"The chains hardly enter one end of a funnel in {run.layout.labels[tail.driver]}: "
        f"{tail.share(positions) / 2:.1%} of the draws lie where about {TAIL / 2:.1%} should. "
        "A non-centred form of the model would remove the funnel."
        for tail in tuning.tails
        if tail.share(positions) < TAIL / 2 and ess > FIXED_LENGTH_ESS
    ]


def mode_point(run: Run, position: Floats) -> Floats:
    return np.asarray(at_positions(run.space, position[None]).natural[0])


def _errors(run: Run, tuning: Tuning) -> list[str]:
    """Report errors that local moves keep meeting, which must lie within the posterior."""
    new = run.late_failures()
    raised = {kind: count for kind, count in new.items() if kind != NAN and count}
    if not raised:
        return []
    program = tuning.chains.program
    counts = tuning.chains.outcomes
    distant = program.plan.moves["row"][program.plan.moves["kind"] == INDEPENDENT]
    local = np.delete(counts, distant, axis=0) if len(distant) < len(counts) else counts
    rate = (
        local[:, FAILED].sum() / max(int(local.sum()), 1) * sum(raised.values()) / sum(new.values())
    )
    if rate <= ERROR_RATE:
        return []
    kind = max(raised, key=lambda name: raised[name])
    failure = run.tally.failures[kind]
    return [
        f"The function raised {kind} ({failure.message}) for {rate:.1%} of local proposals, as at "
        f"{run.layout.describe(failure.point)}, so part of the posterior may be cut off. Declare "
        "bounds, return -inf where the density is zero, or make the computation stable there."
    ]


def terms_tip(run: Run) -> str | None:
    """How `terms=` might speed up a run with many parameters."""
    if len(run.layout.labels) <= MANY_PARAMETERS or (
        run.tuning and run.tuning.chains.program.needs_gradient
    ):
        return None
    if not run.settings.terms:
        return "return the density's summands and pass terms=True, if each uses few parameters"
    if run.tuning and not len(run.tuning.chains.program.plan.colours.sites):
        return "split any term that sums over many parameters, and declare bounds for them"
    return None


def advice(run: Run, verdict: Verdict) -> list[str]:
    """What to try when chains mix slowly."""
    if verdict.hopeless or verdict.doubtful or not verdict.problems:
        return []
    tips = []
    if run.settings.moves:
        tips.append("leave out moves= and let the default tune itself")
    if run.settings.warmup is not None:
        tips.append("leave out warmup=")
    tips.append("run on with fit.extend(ess=...)")
    if tip := terms_tip(run):
        tips.append(tip)
    lines = [f"Next: {', or '.join(tips)}."]
    # A run that was merely cut short needs no talk of a faulty model.
    judged = run.length >= LEAST_DRAWS
    slow = verdict.ess < SLOW_MIXING * run.rows.values[..., 0].size
    if not run.settings.moves and (slow or verdict.suspect or verdict.r_hat > 1.1) and judged:
        lines.append(
            "If that does not help, those parameters are possibly improper or unidentified (give "
            "them priors), in separate modes (try moves=mh.Tempering()), or in a funnel or a "
            "curved ridge (reparameterise, as with a non-centred form)."
        )
    return lines
