"""What is to be compiled."""

from typing import Any, NamedTuple

from mhkernels.calling.call import Call, Slot
from mhkernels.calling.output import Output


class Task(NamedTuple):
    """A density; or, with no `output`, a proposal, whose last argument is a generator."""

    call: Call
    output: Output | None
    gradient: bool = False  # whether a row is instead the log density, and then its gradient

    @property
    def roots(self) -> tuple[Any, ...]:
        """Where recipes start: the function, the number of terms, and then the arguments."""
        terms = self.output.terms if self.output else 0
        return (self.call.function, terms, *self.call.args, *self.call.kwargs.values())

    @property
    def signature(self) -> Any:
        """All that shapes the code and is not checked by its recipe."""
        slots = [
            (root.offset, root.shape, root.integer) if isinstance(root, Slot) else None
            for root in self.roots
        ]
        output = self.output and (self.output.form, dict(self.output.extras), self.output.terms > 0)
        return slots, list(self.call.kwargs), output, self.call.errors.strict, self.gradient
