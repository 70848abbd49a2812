"""The axes, legends and colours that all the plots share."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# The palette of Okabe and Ito, which readers with colour blindness can tell apart.
BLUE, RED, GREEN, ORANGE, PINK, SKY = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
)
INK, GREY, PALE = "#222222", "#777777", "#DDDDDD"
# Names come from users, and a dollar sign in one is not mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_PANELS = 12


def new_figure(width: float, height: float) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        message = "Plots need matplotlib. Install it with: pip install matplotlib"
        raise ImportError(message) from error
    return pyplot.figure(figsize=(width, height), layout="constrained")


class Canvas:
    """`count` panels: the caller's axes, or a new figure with up to `across` panels in a row.

    `size` is that of one panel among several, and `alone` that of a single one, in inches.
    """

    def __init__(
        self,
        given: Any,
        count: int = 1,
        across: int = 3,
        size: tuple[float, float] = (3.7, 2.7),
        alone: tuple[float, float] = (6.0, 4.0),
    ) -> None:
        self._own = given is None
        self._notes: list[str] = []
        self.panels: list[Axes]
        if self._own:
            down = math.ceil(count / across)
            across = math.ceil(count / down)
            figure = new_figure(
                *(alone if count == 1 else (size[0] * across, size[1] * down + 0.5))
            )
            grid = figure.add_gridspec(down, across)
            self.panels = [figure.add_subplot(grid[place]) for place in range(count)]
            for panel in self.panels:
                panel.spines[["top", "right"]].set_visible(False)
        else:
            self.panels = list(np.ravel(given))[:count]
            if len(self.panels) < count:
                raise ValueError(
                    f"this plot needs {count} axes, and got {len(self.panels)}. "
                    "Pass more, or choose fewer parameters."
                )

    def note(self, text: str) -> None:
        """Say under the plot what it leaves out."""
        if text and text not in self._notes:
            self._notes.append(text)

    def legend(self, entries: Mapping[str, Artist]) -> None:
        """One legend: above a figure of our own, or else inside the first panel."""
        first = self.panels[0]
        host: Any = first.figure if self._own else first
        place = {"loc": "outside upper center", "ncols": min(len(entries), 6)} if self._own else {}
        legend(host, entries, **place)

    def finish(self) -> Any:
        """The axes, as `plt.subplots` gives them: one alone, or several in an array."""
        text = "\n".join(self._notes)
        style: dict[str, Any] = {"fontsize": "small", "color": GREY, **PLAIN}
        last = self.panels[-1]
        if text and self._own:
            last.figure.supxlabel(text, **style)
        elif text:
            last.annotate(
                text, (0.5, -0.3), xycoords=last.xaxis.label, ha="center", va="top", **style
            )
        return last if len(self.panels) == 1 else np.array(self.panels, dtype=object)


def either(ax: Any, axes: Any) -> Any:
    """Whichever of `ax` and `axes` the caller passed."""
    if ax is not None and axes is not None:
        raise TypeError("pass ax or axes, not both")
    return axes if ax is None else ax


def legend(host: Any, entries: Mapping[str, Artist], **place: Any) -> None:
    # Labels go in afterwards, because matplotlib drops those that begin with an underscore.
    blanks = ["-"] * len(entries)
    box = host.legend(list(entries.values()), blanks, frameon=False, fontsize="small", **place)
    for text, label in zip(box.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN)
