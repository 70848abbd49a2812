"""Installed packages whose Python code is translated. Their lines mean nothing to the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from mhkernels.compiler.frontend.state import Unsupported, translation
from mhkernels.compiler.frontend.values import Closure, Known

FOLDERS = ("site-packages", "dist-packages")


def package_holding(function: Closure) -> str | None:
    parts = PurePath(function.code.co_filename).parts
    places = [place for place, part in enumerate(parts[:-1]) if part in FOLDERS]
    return parts[places[-1] + 1].removesuffix(".py") if places else None


@contextmanager
def reported_at_the_call(function: Closure) -> Iterator[None]:
    """Put down to the caller's line whatever goes wrong in another package's function."""
    if not isinstance(function.scope, Known):
        yield
        return
    package = package_holding(function)
    state = translation()
    caller = next((frame for frame in reversed(state.frames) if frame.is_users), None)
    enters = package and caller and package != package_holding(caller.function)
    place, dead_end, copies = (
        state.place(),
        state.last_dead_end,
        set(state.copies if enters else ()),
    )
    try:
        yield
    except Unsupported as error:
        # The package may have called the user back, and then the line is the user's already.
        notes = vars(error)
        notes["is_users"] = notes.get("is_users") or package is None
        if enters and not notes["is_users"]:
            error.place, error.args = place, (f"calling {package}.{function.code.co_qualname}",)
        raise
    finally:
        if enters:
            if state.last_dead_end != dead_end:
                state.last_dead_end = place
            state.copies |= {
                key: (state.copies[key][0], place) for key in state.copies.keys() - copies
            }
