"""Several statistics of every parameter at once, from draws laid out as (chains, draws, d)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mhkernels.diagnostics.block import SortedDraws, as_draws, measure
from mhkernels.diagnostics.intervals import checked_level, hdi_ends
from mhkernels.diagnostics.mixing import warn_if_undefined
from mhkernels.support.arrays import Floats

# The screen shares a budget of draws among the parameters, within limits for each of them.
SCREEN_BUDGET = 100_000
SCREEN_LEAST, SCREEN_MOST = 10_000, 25_000
SCREEN_PER_CHAIN = 100


class Convergence(NamedTuple):
    """Arrays with one value for each parameter. NaN where it is stuck or has too few draws."""

    ess_bulk: Floats
    ess_tail: Floats
    r_hat: Floats


def summarize(draws: ArrayLike, level: float = 0.95) -> dict[str, Floats]:
    """The columns of a summary table, each with one value for each parameter."""
    array, _ = as_draws(draws)
    hdi_low, hdi_high = hdi_ends(checked_level(level))
    statistics = {
        "mean": SortedDraws.mean,
        "sd": SortedDraws.sd,
        "median": SortedDraws.median,
        "hdi_low": hdi_low,
        "hdi_high": hdi_high,
        "mcse_mean": SortedDraws.mcse_mean,
        "ess_bulk": SortedDraws.ess_bulk,
        "ess_tail": SortedDraws.ess_tail,
        "r_hat": SortedDraws.r_hat,
    }
    table = dict(zip(statistics, measure(array, *statistics.values()), strict=True))
    warn_if_undefined(array, table["r_hat"])
    return table


def convergence(draws: ArrayLike) -> Convergence:
    """Bulk ESS, tail ESS and R-hat, as in `summarize`. It never warns."""
    return Convergence(
        *measure(as_draws(draws)[0], SortedDraws.ess_bulk, SortedDraws.ess_tail, SortedDraws.r_hat)
    )


def screen(draws: ArrayLike) -> Convergence:
    """`convergence` of evenly thinned chains, at a cost that does not grow with their length.

    Thinning loses little while the draws that remain are still correlated, so an ESS up to about
    5,000 is close to the full one. A larger ESS is understated. Short chains are not thinned.
    """
    array, _ = as_draws(draws)
    chains, length, d = array.shape
    if array.size == 0:
        return convergence(array)
    kept = min(max(SCREEN_BUDGET // d, SCREEN_LEAST), SCREEN_MOST)
    # An odd stride sees both phases of a chain that alternates.
    stride = (length // max(kept // chains, SCREEN_PER_CHAIN)) | 1
    result = convergence(array[:, ::stride])
    if stride > 1:
        # A parameter that seems never to move may have left its value between the kept draws.
        unclear = np.isnan(result.r_hat)
        if unclear.any():
            unclear &= np.any([(chain != chain[0]).any(axis=0) for chain in array], axis=0)
        for column in np.flatnonzero(unclear):
            for values, full in zip(result, convergence(array[:, :, column]), strict=True):
                values[column] = full[0]
    return result
