"""emcee's moves, as steps of our kernels.

Every move can propose in Python, for all walkers at once. The stretch, differential-evolution,
snooker and plain Gaussian moves also have kernels, which run unless a subclass changes the move.
"""

from mhkernels.emcee.moves.de import DEMove
from mhkernels.emcee.moves.de_snooker import DESnookerMove
from mhkernels.emcee.moves.gaussian import GaussianMove
from mhkernels.emcee.moves.kde import KDEMove
from mhkernels.emcee.moves.mh import MHMove
from mhkernels.emcee.moves.move import Move
from mhkernels.emcee.moves.red_blue import RedBlueMove
from mhkernels.emcee.moves.stretch import StretchMove
from mhkernels.emcee.moves.walk import WalkMove

__all__ = [
    "DEMove",
    "DESnookerMove",
    "GaussianMove",
    "KDEMove",
    "MHMove",
    "Move",
    "RedBlueMove",
    "StretchMove",
    "WalkMove",
]
