"""The user's own proposal, behind the same C signature as a density."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mhkernels.calling.abi import CALLBACK
from mhkernels.support.arrays import Floats, Words
from mhkernels.target.compilation import agree, try_compiling
from mhkernels.target.evaluator import Evaluator, view

Propose = Callable[[Floats, np.random.Generator], Any]
TRIAL_DRAWS = 8


class Proposer:
    """Runs `propose` on real NumPy generators, whose states are lent from walkers' streams."""

    def __init__(
        self, propose: Propose, start: Floats, evaluator: Evaluator, compile: bool | None
    ) -> None:
        self.propose, self.size, self.evaluator = propose, len(start), evaluator
        self.compiled: Any = None
        self._callback = CALLBACK(self._propose_in_python)
        self._lent: dict[tuple[int, int], tuple[list[np.random.Generator], int]] = {}
        self._current: list[np.random.Generator] = []
        inputs = np.tile(start, (TRIAL_DRAWS, 1))
        expected = np.empty((TRIAL_DRAWS, self.size + 1))
        evaluator.watch.run(partial(self._fill, _generators(TRIAL_DRAWS), inputs, expected))

        def build() -> Any:
            from mhkernels.compiler import compile_proposal

            compiled = compile_proposal(propose, self.size)
            generators, found = _generators(TRIAL_DRAWS), np.empty_like(expected)
            context = compiled.context(generators)
            done = CALLBACK(compiled.address)(
                context, inputs.ctypes.data, TRIAL_DRAWS, found.ctypes.data
            )
            evaluator.watch.settle()
            return compiled if done == TRIAL_DRAWS and agree(found, expected).all() else None

        self.compiled = try_compiling(build, compile, "proposal")

    def lend(self, thread: int, streams: Words) -> tuple[int, int]:
        """Load generators from `streams`; return the address and context that draw from them."""
        key = (thread, len(streams))
        if key not in self._lent:
            made = _generators(len(streams))
            self._lent[key] = made, self.compiled.context(made) if self.compiled else 0
        self._current, context = self._lent[key]
        for generator, words in zip(self._current, streams, strict=True):
            has_spare, spare = divmod(int(words[4]), 2**32)
            generator.bit_generator.state = {
                "bit_generator": "SFC64",
                "state": {"state": words[:4]},
                "has_uint32": has_spare,
                "uinteger": spare,
            }
        if self.compiled:
            return self.compiled.address, context
        return ctypes.cast(self._callback, ctypes.c_void_p).value or 0, 0

    def take_back(self, thread: int, streams: Words) -> None:
        for generator, words in zip(self._lent[thread, len(streams)][0], streams, strict=True):
            state = generator.bit_generator.state
            words[:4] = state["state"]["state"]
            words[4] = state["has_uint32"] * 2**32 + state["uinteger"]

    def _propose_in_python(self, _context: int, inputs: int, count: int, outputs: int) -> int:
        try:
            points, rows = view(inputs, count, self.size), view(outputs, count, self.size + 1)
            self.evaluator.watch.run(partial(self._fill, self._current, points, rows))
        except BaseException as error:
            self.evaluator.watch.stop(error)
            return 0
        return count

    def _fill(self, generators: list[np.random.Generator], points: Floats, rows: Floats) -> None:
        for generator, point, row in zip(generators, points, rows, strict=True):
            result = self.propose(point.copy(), generator)
            paired = isinstance(result, tuple) and len(result) == 2
            if not (paired and np.size(result[0]) == self.size and np.size(result[1]) == 1):
                raise TypeError(
                    f"propose must return (candidate, log correction), with {self.size} numbers "
                    f"in the candidate and 0.0 for a symmetric proposal, not {result!r:.120}"
                )
            row[:1], row[1:] = np.ravel(result[1]), np.ravel(result[0])


def _generators(count: int) -> list[np.random.Generator]:
    return [np.random.Generator(np.random.SFC64(seed)) for seed in range(count)]
