"""Checks compiled code against Python, both where it accepts and where it rejects.

No draw lands in a region that compiled code wrongly rejects, so results alone cannot show one.
"""

import time

import numpy as np

from mhkernels.support.arrays import Floats
from mhkernels.target.compilation import agree, give_up, rows_agree
from mhkernels.target.evaluator import Evaluator

LEAST_REPLAYED = 6  # of each stratum; more follow while they are quick
TIME_SHARE = 0.02
DEPTH = 30.0  # this far below the lowest result, any log density is a rejection
NUDGES = np.array([2, 8, 32, 128])  # in units of the last place
NOISE_FACTOR = 30.0


class WrongValues(Exception):
    """Work rests on wrong values of the function, which is now evaluated in a safer way."""


def confirm(
    evaluator: Evaluator,
    points: Floats,
    rows: Floats,
    lowest: float,
    compile: bool | None,
    what: str,
) -> None:
    """Check that Python gives `rows` at `points`, and agrees about a sample of other points tried.

    `lowest` is the least log density that the caller's results rest on. On a disagreement the user
    is told, compiled code is dropped, and `WrongValues` is raised.
    """
    fault = _wrong_result(evaluator, points, rows) or _wrong_rejection(evaluator, points[0], lowest)
    if fault:
        give_up(f"its compiled form gave another answer than Python: {fault}", compile, what)
        evaluator.use_compiled(None)
        raise WrongValues


def _wrong_result(evaluator: Evaluator, points: Floats, rows: Floats) -> str | None:
    if not rows.size:
        return None
    expected = evaluator.replay(points)[:, : rows.shape[1]]
    for k, point in enumerate(points):
        if not rows_agree(rows[k : k + 1], expected[k : k + 1]):
            column = int(np.argmin(agree(rows[k], expected[k])))
            return _fault(evaluator, point, rows[k, column], expected[k, column])
    return None


def _wrong_rejection(evaluator: Evaluator, inside: Floats, lowest: float) -> str | None:
    if not len(tried := evaluator.tried.fresh()):
        return None
    began = time.perf_counter()
    until = began + TIME_SHARE * (began - evaluator.created)
    for turn, row in _in_turns(tried):
        if turn >= LEAST_REPLAYED and time.perf_counter() > until:
            break
        found, point = row[0], row[1:]
        expected = evaluator.replay(point[None])[0, 0]
        matters = np.fmax(found, expected) > lowest - DEPTH and not agree(found, expected)
        if matters and not _is_noise(evaluator, point, inside, found, expected):
            return _fault(evaluator, point, found, expected)
    return None


def _in_turns(tried: Floats) -> list[tuple[int, Floats]]:
    """The rows in the order of replay, each with its rank in its stratum.

    The strata take turns. Low finite values, which were rejected, come more often than high ones.
    """
    values = tried[:, 0]
    finite = tried[values > -np.inf]
    golden = (np.arange(1, 8 * len(finite) + 1) * 0.6180339887) % 1
    ranks = list(dict.fromkeys((len(finite) * golden**3).astype(int).tolist()))
    strata = (
        tried[np.isnan(values)],
        tried[values == -np.inf],
        finite[finite[:, 0].argsort()[ranks]],
    )
    return sorted((pair for rows in strata for pair in enumerate(rows)), key=lambda pair: pair[0])


def _is_noise(
    evaluator: Evaluator, point: Floats, inside: Floats, found: float, expected: float
) -> bool:
    """Whether Python's own answer changes about as much with the point's last digits.

    It does where huge terms cancel, or a matrix is singular. Nudges lead toward a point inside the
    bounds, and leave whole numbers alone.
    """
    steps = NUDGES[:, None] * np.spacing(abs(point))
    whole = (point % 1 == 0) & (inside % 1 == 0)
    nearby = evaluator.replay(point + np.clip(inside - point, -steps, steps) * ~whole)[:, 0]
    own, other, *others = np.fmax([expected, found, *nearby], -1e300)
    return bool(NOISE_FACTOR * max(abs(others - own)) >= abs(other - own))


def _fault(evaluator: Evaluator, point: Floats, found: float, expected: float) -> str:
    return f"{found:.12g} for {expected:.12g}, at {evaluator.layout.describe(point)}"
