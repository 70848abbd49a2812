"""Where a run's file goes, and who may write it."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path


def locate(path: str | os.PathLike[str]) -> Path:
    """The file itself, whatever links lead to it and wherever the working folder moves."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"a run is saved at a path such as 'run.npz', not {path!r:.80}")
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "a run is saved in a file, not a folder", str(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not a regular file, so a run cannot be saved there")
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "no such folder", str(target.parent))
    return target


def beside(path: Path, suffix: str) -> Path:
    """The path of a hidden file that belongs to this one."""
    return path.with_name(f".{path.name}.{suffix}")


@contextlib.contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Lock the file against other runs. The system frees the lock if the process is killed."""
    import filelock

    lock = filelock.FileLock(beside(path, "lock"), timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise RuntimeError(
            f"checkpoint {path} is in use by another run, and two cannot share one: wait for "
            "that run to end, or use another path"
        ) from None
    try:
        yield
    finally:
        lock.release()
