"""Numbers and intervals as text for titles and legends."""

import math
from collections.abc import Sequence


def number(value: float, spread: float) -> str:
    """`value` as text, with about the digits that resolve a hundredth of `spread`."""
    if not (0 < spread < math.inf and math.isfinite(value)):
        return f"{value:.6g}"
    decimals = 2 - math.floor(math.log10(spread))
    if -4 <= decimals <= 6:
        return f"{value:z.{max(decimals, 0)}f}"
    return f"{value:.{3 + max(math.floor(math.log10(abs(value) / spread or 1)), 0)}g}"


def interval_name(level: float, kind: str) -> str:
    if kind not in ("hdi", "eti"):
        raise ValueError(f"kind must be 'hdi' or 'eti', not {kind!r}")
    return f"{100 * level:.6g}% " + ("HDI" if kind == "hdi" else "equal-tailed interval")


def span(ends: Sequence[float], integers: bool = False) -> str:
    """An interval as text, such as "0.12 to 3.40"."""
    low, high = (f"{end:.0f}" if integers else number(end, ends[1] - ends[0]) for end in ends)
    return f"{low} to {high}"
