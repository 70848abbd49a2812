"""Progress bars."""

from importlib import import_module
from typing import Any


class _Hidden:
    def __enter__(self) -> "_Hidden":
        return self

    def __exit__(self, *_error: object) -> None:
        return None

    def update(self, count: int) -> None:
        """Do nothing, as this bar is not shown."""


def get_progress_bar(display: bool | str, total: float | None, **options: Any) -> Any:
    """A tqdm bar, or one that shows nothing. A name such as "notebook" picks a module of tqdm."""
    if not display:
        return _Hidden()
    module = import_module(f"tqdm.{display}" if isinstance(display, str) else "tqdm")
    return module.tqdm(total=total, **options)
