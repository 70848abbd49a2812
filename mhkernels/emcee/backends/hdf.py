"""The chain in an HDF5 file, laid out so that emcee reads it and goes on with it."""

import io
import os
import tempfile
from typing import Any

import numpy as np

from mhkernels.emcee.backends.backend import Backend
from mhkernels.emcee.blobs import has_large_integer
from mhkernels.emcee.version import __version__

RANDOM_STATE = "random_state_{}"


def _h5py() -> Any:
    try:
        import h5py
    except ImportError as error:
        raise ImportError("HDFBackend needs h5py: pip install 'mhkernels[hdf]'") from error
    return h5py


def does_hdf5_support_longdouble() -> bool:
    """Whether h5py is installed, and gives `longdouble` back as it was written."""
    try:
        h5py = _h5py()
    except ImportError:
        return False
    with h5py.File(io.BytesIO(), "w") as file:
        file["probe"] = written = 1 + np.full(1, np.finfo(np.longdouble).eps)
        return bool(file["probe"].dtype == written.dtype and file["probe"][0] == written[0])


class HDFBackend(Backend):
    """Keeps the chain in the group `name` of a file, which is open only while it is used."""

    def __init__(
        self,
        filename: Any,
        name: str = "mcmc",
        read_only: bool = False,
        dtype: Any = None,
        compression: Any = None,
        compression_opts: Any = None,
    ) -> None:
        _h5py()
        self.filename, self.name, self.read_only = filename, name, read_only
        self.dtype = dtype
        self.compression, self.compression_opts = compression, compression_opts

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "dtype" in state:  # pickled by release 0.1.0
            state["_dtype"] = state.pop("dtype")
        vars(self).update(state)

    def open(self, mode: str = "r") -> Any:
        if self.read_only and mode != "r":
            raise RuntimeError(f"{self.filename} was opened with read_only=True")
        return _h5py().File(self.filename, mode)

    @property
    def initialized(self) -> bool:  # type: ignore[override]
        """Whether the file holds a chain. A locked or damaged one raises, and is never reset."""
        if not os.path.exists(self.filename) or not os.path.getsize(self.filename):
            return False
        with self.open() as file:
            return self.name in file

    @property
    def dtype(self) -> Any:
        """The type of the chain in the file. One that is set applies from the next `reset`."""
        if self.initialized:
            return self._read("chain", slice(0)).dtype
        return np.float64 if self._dtype is None else self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self._dtype = dtype

    @property
    def shape(self) -> tuple[int, int]:
        nwalkers, ndim = self._attributes("nwalkers", "ndim")
        return int(nwalkers), int(ndim)

    @property
    def iteration(self) -> int:  # type: ignore[override]
        return int(self._attributes("iteration")[0])

    @property
    def accepted(self) -> Any:  # type: ignore[override]
        return self._read("accepted", slice(None))

    @property
    def random_state(self) -> Any:
        parts = self._attributes(*map(RANDOM_STATE.format, range(5)))
        return None if parts[0] is None else parts

    def has_blobs(self) -> bool:
        return bool(self._attributes("has_blobs")[0])

    def reset(self, nwalkers: int, ndim: int) -> None:
        dtype = self._dtype
        with self.open("a") as file:
            if dtype is None:
                earlier = file.get(f"{self.name}/chain")
                dtype = np.float64 if earlier is None else earlier.dtype
            if self.name in file:
                del file[self.name]
            group = file.create_group(self.name)
            group.attrs.update(
                version=__version__, nwalkers=nwalkers, ndim=ndim, has_blobs=False, iteration=0
            )
            group["accepted"] = np.zeros(nwalkers)
            self._create(group, "chain", (nwalkers, ndim), dtype)
            self._create(group, "log_prob", (nwalkers,), dtype)

    def grow(self, ngrow: int, blobs: Any) -> None:
        self._check_blobs(blobs)
        with self.open("a") as file:
            group = file[self.name]
            if blobs is not None:
                self._make_room_for(group, blobs)
            for name in group.keys() & {"chain", "log_prob", "blobs"}:
                group[name].resize(group.attrs["iteration"] + ngrow, axis=0)

    def _make_room_for(self, group: Any, blobs: Any) -> None:
        """Create or check the dataset of blobs, in which each walker's are one element."""
        if blobs.dtype.hasobject and not blobs.dtype.metadata and not blobs.dtype.names:
            raise TypeError("an HDF5 file cannot hold blobs that are objects: give a blobs_dtype")
        if "blobs" not in group:
            element = np.dtype((blobs.dtype, blobs.shape[1:])) if blobs.ndim > 1 else blobs.dtype
            self._create(group, "blobs", blobs.shape[:1], element)
            group.attrs["has_blobs"] = True
        elif (shape := group["blobs"].dtype.shape) != blobs.shape[1:]:
            raise ValueError(f"the file has blobs of shape {shape}, not {blobs.shape[1:]}")

    def _create(self, group: Any, name: str, shape: tuple[int, ...], dtype: Any) -> None:
        options = {"compression": self.compression, "compression_opts": self.compression_opts}
        group.create_dataset(name, (0, *shape), dtype, maxshape=(None, *shape), **options)

    def _attributes(self, *names: str) -> list[Any]:
        with self.open() as file:
            attributes = file[self.name].attrs
            return [attributes.get(name) for name in names]

    def _read(self, name: str, rows: slice) -> Any:
        with self.open() as file:
            return file[self.name][name][rows]

    def _append(self, arrays: dict[str, Any], accepted: Any, random_state: Any) -> None:
        with self.open("a") as file:
            group = file[self.name]
            attributes = group.attrs
            first = int(attributes["iteration"])
            stop = first + len(arrays["chain"])
            for name, array in arrays.items():
                dataset = group[name]
                if name == "blobs" and array.dtype != dataset.dtype.base:
                    _refuse_large_integers(array, dataset.dtype.base)
                if len(dataset) < stop:
                    dataset.resize(stop, axis=0)
                dataset[first:stop] = array
            group["accepted"][:] += accepted
            for k, part in enumerate(random_state or ()):
                attributes.modify(RANDOM_STATE.format(k), part)
            # The count goes last, so it never covers a step that is not there.
            attributes.modify("iteration", stop)


def _refuse_large_integers(blobs: Any, dtype: Any) -> None:
    """Refuse integers that the dataset cannot hold, which HDF5 would silently round or clip."""
    if has_large_integer(blobs):
        raise OverflowError(
            f"the file keeps blobs as {dtype}, which may not hold an integer among them exactly: "
            "start again with a blobs_dtype that does"
        )


class TempHDFBackend:
    """A context that gives an `HDFBackend` on a file which is deleted afterwards."""

    def __init__(
        self, dtype: Any = None, compression: Any = None, compression_opts: Any = None
    ) -> None:
        self._options = (dtype, compression, compression_opts)

    def __enter__(self) -> HDFBackend:
        self._folder = tempfile.TemporaryDirectory()
        self.filename = os.path.join(self._folder.name, "chain.h5")
        return HDFBackend(self.filename, "test", False, *self._options)

    def __exit__(self, *_error: object) -> None:
        self._folder.cleanup()
