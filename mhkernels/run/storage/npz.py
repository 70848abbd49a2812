"""An .npz file that is replaced whole or not at all, and checked byte for byte when read."""

import contextlib
import errno
import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]

BLOCK_BYTES = 2**19  # stays in the processor's cache between the checksum and the write


def write(arrays: Arrays, path: Path, partial: Path) -> None:
    """Write to `partial`, and give it the name `path` once it has reached the disk."""
    partial.unlink(missing_ok=True)
    try:
        with open(partial, "xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(path, partial)
            with zipfile.ZipFile(file, "w") as archive:
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        _write_array(member, array)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    _sync_folder(path.parent)


def _write_array(member: IO[bytes], array: NDArray[Any]) -> None:
    """Write one .npy member. `np.save` is several times slower on a slice of a longer trace."""
    header = {"descr": npy.dtype_to_descr(array.dtype), "fortran_order": False}
    npy.write_array_header_1_0(member, {**header, "shape": array.shape})
    for block in _blocks(array):
        member.write(np.ascontiguousarray(block).reshape(-1).view(np.uint8).data)


def _blocks(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    if array.nbytes <= BLOCK_BYTES or array.ndim == 0:
        yield array
    elif (rows := len(array) * BLOCK_BYTES // array.nbytes) > 0:
        yield from (array[first : first + rows] for first in range(0, len(array), rows))
    else:
        for row in array:
            yield from _blocks(row)


def _sync_folder(folder: Path) -> None:
    """Make the new name survive a power cut, on the systems that can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read(path: Path) -> Arrays:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return {
                    name.removesuffix(".npy"): _read_array(archive, name)
                    for name in archive.namelist()
                }
        except Exception as error:  # a wrong byte in a header can raise almost anything
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            raise ValueError(
                f"{path} is damaged (cut short or corrupted), or is not a saved fit: {error}"
            ) from error


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:
        array = npy.read_array(member, allow_pickle=False)
        # The checksum is compared only at the member's end.
        if member.read(1):
            raise ValueError(f"{name} is longer than its header says")
    return array
