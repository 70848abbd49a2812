"""What a move's `propose` method is given to work with."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Model(NamedTuple):
    """`compute_log_prob_fn(coords)` returns the log probability of each row, and blobs or None."""

    log_prob_fn: Any
    compute_log_prob_fn: Callable[..., Any]
    map_fn: Callable[..., Any]
    random: Any
