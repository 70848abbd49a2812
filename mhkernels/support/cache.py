"""Where compiled code is kept between processes."""

import hashlib
import os
from functools import cache
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parents[1]


def cache_folder(name: str) -> Path | None:
    """A folder that only this user can write to, or None when there is none to be had."""
    root = Path(os.environ.get("MHKERNELS_CACHE") or platformdirs.user_cache_dir("mhkernels"))
    folder = root / name
    try:
        for path in (root, folder):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    # Loading from the cache runs its code, so a folder that others can write to is never used.
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        return None
    return folder


@cache
def source_hash(*parts: str) -> str:
    """A digest of the named files and folders of this package."""
    digest = hashlib.sha256()
    for part in parts:
        path = PACKAGE / part
        for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            digest.update(file.read_bytes())
    return digest.hexdigest()[:20]
