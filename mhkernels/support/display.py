"""Showing a result as a few lines of text above a table."""

import html
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 30
Format = Callable[[float], str]


def as_text(lines: list[str], table: "pd.DataFrame | None", number: Format) -> str:
    shown = [] if table is None else [table.to_string(max_rows=MOST_ROWS, float_format=number)]
    return "\n".join(lines + shown)


def as_html(lines: list[str], table: "pd.DataFrame | None", number: Format) -> str:
    shown = [] if table is None else [table.to_html(max_rows=MOST_ROWS, float_format=number)]
    return "\n".join([f"<p>{html.escape(line)}</p>" for line in lines] + shown)
