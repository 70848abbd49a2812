"""The integrated autocorrelation time, with Sokal's self-consistent window."""

import logging
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mhkernels.diagnostics import autocorrelation
from mhkernels.support.arrays import Floats

logger = logging.getLogger(__name__)


class AutocorrError(Exception):
    """The chain is too short for its estimate, which is in `tau`, to be trusted."""

    def __init__(self, tau: Any, *args: Any) -> None:
        super().__init__(*args)
        self.tau = tau

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.tau, *self.args)


def function_1d(x: ArrayLike) -> Floats:
    """The autocorrelation of one series at every lag."""
    series = np.atleast_1d(x)
    if series.ndim != 1:
        raise ValueError(f"x must be one series, not of shape {series.shape}")
    return autocorrelation(series)


def auto_window(taus: Floats, c: float) -> int:
    """The first lag that is at least `c` times the estimate which stops there, or else the last."""
    wide_enough = np.flatnonzero(np.arange(len(taus)) >= c * taus)
    return int(wide_enough[0]) if len(wide_enough) else len(taus) - 1


def integrated_time(
    x: ArrayLike, c: float = 5, tol: float = 50, quiet: bool = False, has_walkers: bool = True
) -> Floats:
    """The time for each parameter of `x`, which is (steps, walkers, parameters).

    With two axes, the second is walkers, or parameters if not `has_walkers`. A chain shorter than
    `tol` times the estimate raises `AutocorrError`, or with `quiet` logs a warning.
    """
    chain = np.atleast_1d(x)
    if chain.ndim > 3 or not chain.size:
        raise ValueError(f"x must be (steps, walkers, parameters), not of shape {chain.shape}")
    walkers = chain.shape[1] if chain.ndim == 3 or (chain.ndim == 2 and has_walkers) else 1
    by_walker = chain.reshape(len(chain), walkers, -1).swapaxes(0, 1)
    estimates = 2 * np.cumsum(autocorrelation(by_walker).mean(axis=0), axis=0) - 1
    tau = np.array([column[auto_window(column, c)] for column in estimates.T])
    if short := np.count_nonzero(tol * tau > len(chain)):
        message = (
            f"{len(chain)} steps are fewer than {tol:g} autocorrelation times for {short} of the "
            f"parameters, so this estimate is unreliable: tau = {tau}. Run for longer."
        )
        if not quiet:
            raise AutocorrError(tau, message)
        logger.warning(message)
    return tau
