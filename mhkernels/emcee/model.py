"""What a move's `propose` method is given to work with."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Model(NamedTuple):
    """What a move is given. `compute_log_prob_fn(coords)` gives log probabilities and blobs."""

    log_prob_fn: Any
    compute_log_prob_fn: Callable[..., Any]
    map_fn: Callable[..., Any]
    random: Any
