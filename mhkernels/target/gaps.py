"""Noticing that pandas or xarray skipped missing values in a sum, wherever the data came from.

A skipped row still counts in `len(y)`, which silently changes the posterior. A function that
shows that it knows of the gaps is left alone.
"""

import contextlib
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, cast

LIBRARIES = ("pandas", "xarray")
SKIPPING = frozenset({"sum", "prod", "mean", "var", "std", "median", "cumsum"})
# Methods that count or remove a column's gaps, and those that make gaps of their own.
COUNTING = frozenset({"count", "isna", "notna", "isnull", "notnull", "dropna"})
MAKING = frozenset({"shift", "diff", "pct_change", "rolling", "expanding", "ewm", "where", "mask"})
KNOWING_NAMES = frozenset({"isnan", "isfinite", "nansum", "skipna"})


class Gaps:
    """Follows one call of the function, through the interpreter's hook for profilers."""

    def __init__(self) -> None:
        self._skipped: str | None = None
        self._known = False

    @property
    def skipped(self) -> str | None:
        """The method and line that skipped some, unless the function knows of them."""
        return None if self._known else self._skipped

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        if not any(name in sys.modules for name in LIBRARIES):
            yield
            return
        # A profiler written in C could not be put back, but a tracer can.
        free = sys.getprofile() is None
        install, before = (sys.setprofile, None) if free else (sys.settrace, sys.gettrace())
        install(self._on_event)
        try:
            yield
        finally:
            install(cast(Any, before))

    def _on_event(self, frame: FrameType, event: str, _argument: Any) -> None:
        if event != "call":
            return
        code, package = frame.f_code, _package(frame)
        if package not in (*LIBRARIES, "numpy", "scipy", "mhkernels"):
            names = [name for each in code.co_consts if type(each) is tuple for name in each]
            self._known |= any(
                name in KNOWING_NAMES for name in (*code.co_names, *names) if type(name) is str
            )
        elif package in LIBRARIES and code.co_name in SKIPPING | COUNTING | MAKING:
            caller = frame.f_back
            # np.sum(y) calls y.sum(), and pandas wraps its methods in decorators.
            while caller and (_package(caller) == "numpy" or caller.f_code.co_name == "wrapper"):
                caller = caller.f_back
            if caller and _package(caller) not in LIBRARIES:
                self._on_method(code.co_name, frame.f_locals, caller)

    def _on_method(self, name: str, variables: dict[str, Any], caller: FrameType) -> None:
        owner: Any = variables.get("self", variables.get("obj"))
        column = owner.obj if type(owner).__name__ == "SeriesGroupBy" else owner
        if not hasattr(type(column), "isnull"):
            return
        missing = column.isnull().to_numpy()
        if name in MAKING:
            self._known |= not missing.any()
        elif name in COUNTING:  # dropping a table's rows may leave gaps in other columns
            self._known |= missing.any() and (name != "dropna" or missing.ndim == 1)
        elif missing.any() and self._skipped is None:
            file = caller.f_code.co_filename.rpartition("/")[2]
            self._skipped = f"{name}() in {file}, line {caller.f_lineno}"


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
