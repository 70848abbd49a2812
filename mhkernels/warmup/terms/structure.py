"""What is known of a density's terms: its colours, its global parameters, and its groups."""

from collections import Counter
from functools import cached_property

import numpy as np

from mhkernels.engine.chains import Chains
from mhkernels.engine.program import COLOUR_COST, Colour
from mhkernels.kernels.state import INTEGER
from mhkernels.support.arrays import Floats, Ints
from mhkernels.target.parameters.space import at_positions
from mhkernels.warmup.counted import CountedTarget
from mhkernels.warmup.terms.probing import probe

NUDGE = 1e-3  # of a coordinate's width: small enough to keep clear of walls
HUB = 8  # neighbours, from which a coordinate unlike any other counts as global
UNCOLOURED = -1
# Shares of a colour's updates that may be rejected whole before we signature again, and split it.
SUSPICIOUS, CRIPPLING = 0.02, 0.25


class Structure:
    """Which terms depend on which coordinates, as far as probes have shown.

    Dependences are only ever added. A missing one costs speed alone: see kernels/colours.py.
    """

    def __init__(self, target: CountedTarget) -> None:
        self.target, output = target, target.model.evaluator.output
        self.count, self._first_column = output.terms, output.stored
        self._pairs = np.empty(0, np.int64)  # coordinate * count + term, sorted
        self._tangled = np.zeros(target.dimension, bool)  # may be in terms not yet found
        self._pieces = np.ones(target.dimension, np.int64)  # that its colour is split into

    def terms(self, positions: Floats) -> Floats:
        """The terms at each position. Being large, they stay out of the journal."""
        target = self.target
        points = at_positions(target.space, positions, self._first_column + self.count)
        points.values[:, 1:] = np.nan
        target.spent += len(positions)
        target.stepper.evaluate(points.natural, points.values)
        return points.values[:, self._first_column :]

    def widen(self, position: Floats, sd: Floats) -> None:
        """Probe near a position, and add the dependences that show there."""
        space, rng, on = self.target.space, self.target.rng, self.target.movable
        sizes = NUDGE * sd * rng.uniform(0.5, 1.5, (2, len(sd))) + 64 * np.spacing(abs(position))
        jitter, nudge = sizes * rng.choice([-1, 1], sizes.shape)
        whole = space.kind == INTEGER
        nudge[whole] = np.where(np.floor(position) < space.high, 1.0, -1.0)[whole]
        nudge[whole & (space.low == space.high)] = 0.0
        # Off the start itself, where a factor of exactly 0 would hide the other factor.
        base = position + np.where(whole, 0.0, jitter)
        if not np.isfinite(self.terms(base[None])).all():
            base = position
        found = probe(self.terms, base, nudge, on, rng)
        self._pairs = np.union1d(self._pairs, found.coordinates * self.count + found.terms)
        self._tangled[found.tangled] = True
        self._forget()

    def review(self, chains: Chains, sd: Floats) -> None:
        """Probe again, or split colours, if too many colour updates were rejected as a whole."""
        plan, walkers = chains.program.plan, chains.walkers
        colours, vetoed = [], []
        for move in plan.moves:
            for c in range(move["colour"], move["colour"] + move["colours"]):
                places = plan.colours.sites[plan.colours.ends[c] : plan.colours.ends[c + 1]]
                colours.append(plan.coordinates[move["first"] + places])
                tried = walkers.counts[:, move["row"] + places[0]].sum()
                vetoed.append(float(walkers.vetoes[:, c].sum() / np.maximum(tried, 1)))
        if max(vetoed, default=0.0) <= SUSPICIOUS:
            return
        position = walkers.points.position[walkers.vetoes.sum(axis=1).argmax()]
        known = len(self._pairs)
        self.widen(position, sd)
        if len(self._pairs) < 1.02 * known:
            # A wall that some site always hits, or a link that probes cannot see.
            for sites, share in zip(colours, vetoed, strict=True):
                self._pieces[sites] *= 1 if share < CRIPPLING else 2 if share < 0.6 else 4
            self._forget()

    def _forget(self) -> None:
        for name in ("_ends", "_colouring", "globals"):
            vars(self).pop(name, None)

    @cached_property
    def _ends(self) -> Ints:
        """Coordinate i has the pairs from `_ends[i]` to `_ends[i + 1]`."""
        return np.searchsorted(self._pairs, np.arange(self.target.dimension + 1) * self.count)

    def terms_of(self, sites: Ints) -> tuple[Ints, Ints]:
        """How many terms each site has, and all those terms, site after site."""
        counts = self._ends[sites + 1] - self._ends[sites]
        starts = np.repeat(self._ends[sites] - (np.cumsum(counts) - counts), counts)
        return counts, self._pairs[starts + np.arange(counts.sum())] % self.count

    @cached_property
    def _colouring(self) -> Ints:
        """Each coordinate's colour, chosen greedily so that no two of a colour share a term.

        Each term, and each block of jointly constrained coordinates, has a bit for every colour in
        it.
        """
        space, ends = self.target.space, self._ends.tolist()
        terms = (self._pairs % self.count).tolist()
        used, blocks = [0] * self.count, [0] * self.target.dimension
        colour = np.full(self.target.dimension, UNCOLOURED)
        for i in self.target.movable[~self._tangled[self.target.movable]].tolist():
            own, taken = terms[ends[i] : ends[i + 1]], blocks[space.start[i]]
            for term in own:
                taken |= used[term]
            free = ~taken & (taken + 1)
            colour[i] = free.bit_length() - 1
            blocks[space.start[i]] |= free
            for term in own:
                used[term] |= free
        colour[self._hubs(colour, used)] = UNCOLOURED
        sizes = np.bincount(colour + 1)
        return np.where(sizes[colour + 1] > COLOUR_COST, colour, UNCOLOURED)

    def _hubs(self, colour: Ints, used: list[int]) -> list[int]:
        """The coordinates with many neighbours that resemble hardly any other.

        These are hyperparameters, which may happen to fit into the colour of some other group.
        """
        coordinates, terms = np.divmod(self._pairs, self.count)
        sizes, ends = np.bincount(terms, minlength=self.count)[terms], self._ends
        signatures, kinds = {}, self.target.space.kind
        for i in np.flatnonzero((np.diff(ends) >= HUB) & (colour != UNCOLOURED)).tolist():
            own = slice(ends[i], ends[i + 1])
            around = 0
            for term in terms[own].tolist():
                around |= used[term]
            signatures[i] = (self.block[i], kinds[i], around, sizes[own].min(), sizes[own].max())
        alike = Counter(signatures.values())
        return [
            i
            for i, signature in signatures.items()
            if alike[signature] <= COLOUR_COST
            and len(self._neighbours(i, coordinates, terms)) > HUB
        ]

    def _neighbours(self, i: int, coordinates: Ints, terms: Ints) -> Ints:
        own = np.zeros(self.count, bool)
        own[terms[self._ends[i] : self._ends[i + 1]]] = True
        return np.unique(coordinates[own[terms]])

    @cached_property
    def block(self) -> Ints:
        """The index of each coordinate's named array. Scalars, being perhaps a vector, share -1."""
        shapes = self.target.model.layout.shapes.values()
        return np.concatenate(
            [np.full(shape, k if shape else -1).ravel() for k, shape in enumerate(shapes)]
        )

    @cached_property
    def globals(self) -> Ints:
        """The coordinates that are in no colour. The others are the locals."""
        return np.asarray(self.target.movable[self._colouring[self.target.movable] == UNCOLOURED])

    def colours(self, on: Ints) -> list[Colour]:
        """Among some coordinates, the colours that are cheaper than their sites one by one."""
        on, colours = np.sort(on), []
        labels = self._colouring[on]
        for label in np.unique(labels[labels != UNCOLOURED]):
            members = on[labels == label]
            for sites in np.array_split(members, min(self._pieces[members].max(), len(members))):
                if len(sites) > COLOUR_COST:
                    counts, terms = self.terms_of(sites)
                    colours.append(Colour(sites, counts, terms + self._first_column))
        return colours

    def groups(self, locals_: Ints, globals_: Ints) -> list[tuple[Ints, Ints]]:
        """Sites of one array that meet the same globals, with those globals; largest first."""
        coordinates, terms = np.divmod(self._pairs, self.count)
        meets = [np.isin(locals_, self._neighbours(g, coordinates, terms)) for g in globals_]
        # A global that meets only some of an array, as a slope on a sparse column does, is no tie.
        keys = np.column_stack([self.block[locals_], *(m & _in_one_run(m) for m in meets)])
        _, labels = np.unique(keys, axis=0, return_inverse=True)
        groups = []
        for label in np.argsort(-np.bincount(labels)):
            members = labels == label
            groups.append((locals_[members], globals_[[m[members].any() for m in meets]]))
        return [group for group in groups if len(group[0]) > COLOUR_COST]


def _in_one_run(chosen: np.ndarray) -> bool:
    """Whether the chosen entries are neighbours, as a group's members are in a flat vector."""
    return bool(np.count_nonzero(np.diff(chosen)) <= 2)
