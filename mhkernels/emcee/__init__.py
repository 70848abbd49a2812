"""The interface of emcee 3, on this package's kernels and compiler: `from mhkernels import emcee`.

emcee is by Foreman-Mackey, Hogg, Lang and Goodman (2013). This layer shares no code with it.
"""

from mhkernels.emcee import autocorr, backends, ensemble, model, moves, pbar, state, utils
from mhkernels.emcee.ensemble import EnsembleSampler, walkers_independent
from mhkernels.emcee.state import State
from mhkernels.emcee.version import __version__

__all__ = [
    "EnsembleSampler",
    "State",
    "__version__",
    "autocorr",
    "backends",
    "ensemble",
    "model",
    "moves",
    "pbar",
    "state",
    "utils",
    "walkers_independent",
]
