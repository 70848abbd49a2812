"""Finding which terms depend on which coordinates, by group testing.

Coordinates are split into a few groups. Within a group each gets a codeword with a fixed number of
ones, and probe b nudges those whose bit b is set. A term that depends on one member then changes
in the pattern of its codeword; a term that depends on several shows too many ones, and is left for
a later round with other groups. Coordinates found in very many terms are probed alone from then on.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mhkernels.support.arrays import Bools, Floats, Ints

# From positions to their terms, one row each. A row of NaN says that the function gave none.
Terms = Callable[[Floats], Floats]

MOST_ROUNDS, FIXED_ROUNDS = 14, 3
MOST_PROBED_SINGLY = 64
MOST_VALUES = 2**22
ROUNDING = 1e-14  # a vectorised function may round in another way in another batch


class Dependence(NamedTuple):
    terms: Ints  # terms[k] depends on coordinates[k]
    coordinates: Ints
    tangled: Ints  # coordinates that may be in further terms


def probe(
    terms: Terms, base: Floats, nudge: Floats, on: Ints, rng: np.random.Generator
) -> Dependence:
    """The dependence that shows when coordinates `on` are moved from `base` by `nudge`."""
    before = terms(base[None])[0]

    def changes(members: list[Ints]) -> Iterator[Bools | None]:
        most = max(1, MOST_VALUES // (len(before) + len(base)))
        for first in range(0, len(members), most):
            positions = np.tile(base, (len(members[first : first + most]), 1))
            for position, nudged in zip(positions, members[first:], strict=False):
                position[nudged] += nudge[nudged]
            yield from (
                None if np.isnan(row).all() else ~(abs(row - before) <= ROUNDING * abs(before))
                for row in terms(positions)
            )

    found = [np.empty(0, np.int64)]  # each pair as coordinate * len(before) + term
    open_terms, suspects = np.ones(len(before), bool), on
    idle = probes = known = 0
    for number in range(MOST_ROUNDS):
        pairs = np.unique(np.concatenate(found))
        idle = 0 if len(pairs) > known or number <= FIXED_ROUNDS else idle + 1
        known, degree = len(pairs), np.bincount(pairs // len(before), minlength=len(base))
        few = len(suspects) <= max(MOST_PROBED_SINGLY, probes)
        if idle >= 2 and not few:
            break
        alone = few | (degree[suspects] > max(16, 20 * len(before) / len(on)))
        groups = [*suspects[alone, None], *_partition(suspects[~alone], number, rng)]
        codes = [_codewords(len(group)) for group in groups]
        plan = [
            group[(words >> bit) & 1 == 1]
            for group, (words, bits) in zip(groups, codes, strict=True)
            for bit in range(bits)
        ]
        answers, probes = changes(plan), probes + len(plan)
        unclear, remaining = np.zeros(len(before), bool), [on[:0]]
        for group, (words, bits) in zip(groups, codes, strict=True):
            pattern, silent = np.zeros(len(before), np.int64), False
            for bit in range(bits):
                changed = next(answers)
                silent |= changed is None
                if changed is not None:
                    pattern[changed] |= 1 << bit
            hit = np.flatnonzero((pattern > 0) & open_terms)
            member = np.minimum(np.searchsorted(words, pattern[hit]), len(words) - 1)
            single = (words[member] == pattern[hit]) & (not silent)
            found.append(group[member[single]] * len(before) + hit[single])
            if silent or not single.all():
                unclear[hit[~single]] = True
                unclear |= open_terms & (silent and len(group) > 1)
                remaining.append(group)
        open_terms, suspects = unclear, np.sort(np.concatenate(remaining))
        if few or not len(suspects):
            break
    coordinates, dependants = np.divmod(np.unique(np.concatenate(found)), len(before))
    return Dependence(dependants, coordinates, suspects)


def _partition(on: Ints, number: int, rng: np.random.Generator) -> list[Ints]:
    """The groups to test in round `number`.

    Strided groups separate neighbours in a series, and runs separate the factors of a crossed
    design.
    """
    if number == 0:
        groups = [on[first::7] for first in range(7)]
    elif number == 1:
        groups = [on]
    else:
        groups = np.array_split(on if number == 2 else rng.permutation(on), 8 + 2 * (number - 2))
    return [group for group in groups if len(group)]


def _codewords(count: int) -> tuple[Ints, int]:
    """The first `count` words that have half their bits set, and how many bits that takes."""
    bits = 1
    while math.comb(bits, -(-bits // 2)) < count:
        bits += 1
    words = np.arange(2**bits)
    return words[np.bitwise_count(words) == -(-bits // 2)][:count], bits
