"""What a call may spend."""

import math
import time
from dataclasses import dataclass, field

from mhkernels.support import checks
from mhkernels.support.watch import Timeout


@dataclass(frozen=True)
class Limits:
    """The arguments that bound one call, and when it began."""

    max_evaluations: int | None = None
    timeout: float | None = None
    progress: bool | None = None
    began: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if self.max_evaluations is not None:
            checks.count("max_evaluations", self.max_evaluations)
        if self.timeout is not None:
            checks.positive("timeout", self.timeout)

    @property
    def deadline(self) -> float:
        return self.began + (self.timeout or math.inf)

    def timed_out(self, what: str, timeout: Timeout) -> str:
        """The message for a timeout, with the point at which the function was given up, if any."""
        stopped = f"The {what} stopped at timeout={self.timeout:g} seconds."
        return " ".join([stopped, *getattr(timeout, "__notes__", [])])


def default_max_evaluations(ess: float, d: int, chains: int = 1) -> int:
    return int(max(ess, 1000, 250 * chains) * max(2000, 100 * d))
