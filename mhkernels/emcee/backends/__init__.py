"""Where a chain is kept: in memory, or in an HDF5 file."""

from importlib.util import find_spec

from mhkernels.emcee.backends.backend import Backend
from mhkernels.emcee.backends.hdf import HDFBackend, TempHDFBackend

__all__ = ["Backend", "HDFBackend", "TempHDFBackend", "get_test_backends"]


def get_test_backends() -> list[type]:
    """The backends that can be made here with no arguments, each for use in a `with`."""
    return [Backend, TempHDFBackend] if find_spec("h5py") else [Backend]
