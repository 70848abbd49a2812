"""Running the user's function as Python."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from mhkernels.calling.call import Call, Slot
from mhkernels.calling.output import Output
from mhkernels.support.arrays import Floats
from mhkernels.support.watch import Watch

Report = Callable[[int, Exception], None]


class PythonBackend:
    """Calls the function one point after another. Subclasses evaluate many points at once."""

    width = 1  # how many points a batch should hold
    top_up = False  # whether a batch that is not full costs as much as a full one
    remote = False  # whether compiled code, too, runs behind `fill_compiled`
    concurrent = False  # whether several threads run the one Python function, on the same objects
    take_turns = False  # set, once that has proved unsafe
    single = False  # whether the function is known to return float32, or less
    batch_sensitive = False  # whether a value's rounding may depend on the rest of its batch

    def __init__(self, call: Call, output: Output) -> None:
        self.call, self.output = call, output
        self._plain = output == Output()
        self._call = _shortcut(call)

    def fill(
        self, points: Floats, rows: Floats, wanted: Sequence[int], report: Report, watch: Watch
    ) -> int:
        """Write `rows[k]` for each k wanted, or report k's exception; give up once the watch halts.

        Returns how many evaluations were made besides one for each row.
        """
        call, halted = self._call, watch.halted
        for k in wanted:
            try:
                watch.busy = point = points[k]
                value = call(point)
                if self._plain and isinstance(value, float) and value < 1e308:
                    rows[k, 0] = value
                else:
                    self.output.write(value, rows[k])
            except Exception as error:
                watch.busy = None
                report(k, error)
            if halted():
                break
        return 0

    def fill_compiled(
        self, points: Floats, rows: Floats, wanted: Sequence[int], report: Report, watch: Watch
    ) -> int:
        """As `fill`, for the rows that compiled code declined, or left to a pool's workers."""
        return self.fill(points, rows, wanted, report, watch)

    def settings(self) -> AbstractContextManager[Any]:
        """NumPy's settings for the thread that calls `fill`."""
        return self.call.errors.applied()

    def close(self) -> None:
        """Release what workers hold. The backend may be used again."""


def _shortcut(call: Call) -> Callable[[Floats], Any]:
    """A quicker form of `call`, if the function takes one flat vector or a number."""
    function, first, rest = call.function, call.args[:1], call.args[1:]
    if call.kwargs or len(call.slots) != 1 or not isinstance(slot := first[0], Slot):
        return call
    if slot.integer or len(slot.shape) > 1 or call.errors.strict:
        return call
    if not slot.shape:
        return lambda point: function(point[0], *rest)
    if not rest:
        return lambda point: function(point.copy())
    return lambda point: function(point.copy(), *rest)
