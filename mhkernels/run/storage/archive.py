"""A run as one file: its results, which last, and its state, from which it can go on."""

import contextlib
import json
import os
import secrets
from pathlib import Path
from typing import Any

import numpy as np

from mhkernels.run.record import Progress, Run
from mhkernels.run.storage import npz, results, soundness, state
from mhkernels.run.storage.place import beside, exclusive, locate
from mhkernels.support.version import RELEASE

FORMAT, VERSION = "mhkernels", 1


def write(run: Run, path: str | os.PathLike[str]) -> None:
    """Replace whatever is at `path`, unless a run is using it as its checkpoint."""
    target = locate(path)
    was_checkpoint = beside(target, "lock").exists()
    with exclusive(target) if was_checkpoint else contextlib.nullcontext():
        npz.write(arrays_of(run), target, beside(target, f"{secrets.token_hex(4)}.partial"))


def arrays_of(run: Run) -> npz.Arrays:
    """All the entries of the run's file."""
    arrays, metadata = results.to_arrays(run)
    metadata = {"format": FORMAT, "version": VERSION, "release": RELEASE, **metadata}
    text, data = state.encode(run.progress)
    whole = {"metadata": np.array(json.dumps(metadata)), **arrays}
    return {**whole, "state": text, "state_data": data}


def read(path: str | os.PathLike[str]) -> Run:
    return run_of(npz.read(Path(path).expanduser()), str(path))


def run_of(arrays: npz.Arrays, path: str) -> Run:
    """The run that a file's arrays hold. `path` names their source in errors."""
    try:
        metadata = json.loads(arrays["metadata"].item())
        ours = metadata["format"] == FORMAT
    except (KeyError, TypeError, ValueError):
        ours = False
    if not ours:
        raise ValueError(f"{path} is not a saved fit, or is damaged: it has no mhkernels metadata")
    if type(version := metadata.get("version")) is int and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this release reads up to {VERSION}: "
            "upgrade mhkernels"
        )
    try:
        soundness.check(run := _decoded(arrays, metadata))
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}") from None
    except soundness.Unsound as part:
        raise ValueError(f"{path} is damaged or was edited: its saved {part} do not fit") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged or was edited: {error}") from error
    return run


def _decoded(arrays: npz.Arrays, metadata: dict[str, Any]) -> Run:
    try:
        progress = state.decode(arrays["state"], arrays["state_data"])
    except state.OtherEngine:
        progress = Progress(may_restart=False, other_release=True)
    return results.from_arrays(arrays, metadata, progress)
