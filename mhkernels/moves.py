"""The public moves. Each turns into a `Step`, taking any constant it lacks from warm-up."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from mhkernels.engine.program import LARGEST_SCALE, Colour, FittedLike, Step
from mhkernels.kernels import state
from mhkernels.support import checks
from mhkernels.support.arrays import Floats, Ints
from mhkernels.target.parameters.layout import Names

OPTIMAL_SCALE = 2.38  # over the square root of d (Gelman, Roberts and Gilks 1996)
BACTRIAN_ACCEPTANCE = 0.3


class GeometryLike(Protocol):
    """What a move may ask of warm-up. `warmup.geometry.Geometry` gives the answers."""

    space: state.Space
    ladder: Floats | None

    def is_dense(self, on: Ints) -> bool: ...
    def site_sd(self, on: Ints) -> Floats: ...
    def step_factor(self, on: Ints) -> Floats: ...
    def colours(self, on: Ints) -> list[Colour]: ...
    def independence_proposal(self, on: Ints) -> FittedLike: ...
    def archive(self) -> Floats: ...
    def trajectory(self, on: Ints) -> Step: ...


@dataclass(frozen=True, eq=False)
class Move(ABC):
    """The base of all moves. `on` names the parameters that it changes: by default, all."""

    _: KW_ONLY
    on: Names = None

    @property
    def adaptive(self) -> bool:
        """Whether warm-up has anything to learn for this move."""
        return True

    @abstractmethod
    def step(self, on: Ints, geometry: GeometryLike) -> Step:
        """The move of the coordinates `on`, with constants from what warm-up knows so far."""


def _walk_acceptance(size: int) -> float:
    """A random walk's best acceptance rate: 0.44 in one dimension, and 0.234 in many."""
    return 0.234 + 0.206 / size


def _scales(scale: ArrayLike | None, on: Ints | None = None) -> Floats:
    """The user's `scale`, checked, and given `on`, with an entry for each of those coordinates."""
    values = checks.floats("scale", scale).ravel()
    if not (values.size and np.all((values > 0) & (values < np.inf))):
        raise ValueError(f"scale must be positive and finite, not {scale!r:.80}")
    if on is not None and values.size not in (1, len(on)):
        raise ValueError(f"scale has {values.size} entries, for a move on {len(on)} coordinates")
    return values if on is None else np.resize(values, len(on))


@dataclass(frozen=True, eq=False)
class RandomWalk(Move):
    """A Gaussian step of all its coordinates at once, on the unconstrained scale.

    It is fixed by `scale` (a standard deviation, or one for each coordinate) or by the covariance
    matrix `cov`. With neither, warm-up learns both its shape and its size.
    """

    scale: ArrayLike | None = None
    cov: ArrayLike | None = None

    def __post_init__(self) -> None:
        if self.scale is not None and self.cov is not None:
            raise ValueError("RandomWalk takes scale or cov, not both")
        if self.scale is not None:
            _scales(self.scale)
        if self.cov is not None:
            self._factor()

    @property
    def adaptive(self) -> bool:
        return self.scale is None and self.cov is None

    def _factor(self) -> Floats:
        cov = np.atleast_2d(checks.floats("cov", self.cov))
        if cov.shape != (len(cov), len(cov)) or not np.isfinite(cov).all():
            raise ValueError(
                f"cov must be a square matrix of finite numbers; its shape is {cov.shape}"
            )
        try:
            factor = np.linalg.cholesky(cov)
        except np.linalg.LinAlgError:
            raise ValueError("cov must be positive definite") from None
        sd = np.sqrt(np.diag(cov))
        if np.any(abs(cov - cov.T) > 1e-6 * np.outer(sd, sd)):
            raise ValueError("cov must be symmetric and positive definite")
        return np.asarray(factor, np.float64)

    def step(self, on: Ints, geometry: GeometryLike) -> Step:
        if self.scale is not None:
            return Step(state.WALK, "RandomWalk", on, steps=_scales(self.scale, on))
        if self.cov is not None:
            if len(factor := self._factor()) != len(on):
                raise ValueError(f"cov has {len(factor)} rows, for a move on {len(on)} coordinates")
            return Step(state.WALK, "RandomWalk", on, factor=factor)
        dense = geometry.is_dense(on)
        return Step(
            state.WALK,
            "RandomWalk",
            on,
            scale=OPTIMAL_SCALE / np.sqrt(len(on)),
            acceptance=_walk_acceptance(len(on)),
            # On a circle every step can be accepted, and a huge one would lose all precision.
            limit=100.0 if geometry.space.period[on].any() else LARGEST_SCALE,
            steps=None if dense else geometry.site_sd(on),
            factor=geometry.step_factor(on) if dense else None,
        )


@dataclass(frozen=True, eq=False)
class Componentwise(Move):
    """One coordinate after another, reusing the cached log density.

    With `scale` (a standard deviation, or one for each coordinate) the steps are Gaussian and
    fixed. Without it they are Bactrian, and warm-up learns their sizes. With `terms=True`,
    coordinates that share no term are proposed in one evaluation.
    """

    scale: ArrayLike | None = None

    def __post_init__(self) -> None:
        if self.scale is not None:
            _scales(self.scale)

    @property
    def adaptive(self) -> bool:
        return self.scale is None

    def step(self, on: Ints, geometry: GeometryLike) -> Step:
        colours = geometry.colours(on)
        if self.scale is not None:
            scale = _scales(self.scale, on)
            return Step(state.GAUSSIAN_SWEEP, "Componentwise", on, scale, colours=colours)
        scale = OPTIMAL_SCALE * geometry.site_sd(on)
        return Step(
            state.BACTRIAN_SWEEP, "Componentwise", on, scale, BACTRIAN_ACCEPTANCE, colours=colours
        )


@dataclass(frozen=True, eq=False)
class Proposal(Move):
    """Your own proposal, compiled like a density.

    `propose(x, rng)` gets a flat vector of the move's parameters on the natural scale, and a NumPy
    `Generator`. It returns `(candidate, log q(x | candidate) - log q(candidate | x))`.
    """

    propose: Callable[[Floats, np.random.Generator], Any]

    def __post_init__(self) -> None:
        if not callable(self.propose):
            raise TypeError(f"propose must be a function of (x, rng), not {self.propose!r:.80}")

    @property
    def adaptive(self) -> bool:
        return False

    def step(self, on: Ints, geometry: GeometryLike) -> Step:
        return Step(state.USER, "Proposal", on)


@dataclass(frozen=True, eq=False)
class Independence(Move):
    """Fresh draws from a Student-t mixture that warm-up fits to the posterior."""

    def step(self, on: Ints, geometry: GeometryLike) -> Step:
        fitted = geometry.independence_proposal(on)
        return Step(state.INDEPENDENT, "Independence", fitted.on, fitted=fitted)


@dataclass(frozen=True, eq=False)
class DifferentialEvolution(Move):
    """Steps along differences of points from warm-up: DE-MCz, with its archive frozen."""

    def step(self, on: Ints, geometry: GeometryLike) -> Step:
        return Step(
            state.ARCHIVE,
            "DifferentialEvolution",
            on,
            scale=OPTIMAL_SCALE / np.sqrt(2 * len(on)),
            acceptance=_walk_acceptance(len(on)),
            limit=10.0,
            setting=0.1,
            steps=geometry.site_sd(on),
            archive=geometry.archive(),
        )


@dataclass(frozen=True, eq=False)
class Hamiltonian(Move):
    """A trajectory that follows the gradient, for a random length. Warm-up tunes all of it.

    It moves continuous parameters, and leaves integers to the default.
    """

    def step(self, on: Ints, geometry: GeometryLike) -> Step:
        return geometry.trajectory(on)


@dataclass(frozen=True, eq=False)
class Stretch(Move):
    """Goodman and Weare's affine-invariant ensemble move; the chains are its walkers."""

    a: float = 2.0

    def __post_init__(self) -> None:
        if checks.positive("a", self.a) <= 1:
            raise ValueError(f"a must exceed 1, not {self.a}")

    def step(self, on: Ints, geometry: GeometryLike) -> Step:
        return Step(state.STRETCH, "Stretch", on, setting=self.a)


@dataclass(frozen=True, eq=False)
class Tempering(Move):
    """Parallel tempering: each chain is the coldest of `rungs` replicas, which swap places.

    Temperatures run from 1 to `hottest`, and warm-up spaces them so that swaps are equally likely.
    Other moves in the list serve every rung; what they leave gets an adaptive random walk.
    """

    rungs: int = 8
    hottest: float = 1000.0

    def __post_init__(self) -> None:
        checks.count("rungs", self.rungs, 2, 1000)
        if checks.positive("hottest", self.hottest) <= 1:
            raise ValueError(f"hottest must be a temperature above 1, not {self.hottest}")
        if self.on is not None:
            raise ValueError("Tempering swaps whole states, so it takes no on=")

    def step(self, on: Ints, geometry: GeometryLike) -> Step:
        if geometry.ladder is None:
            geometry.ladder = np.geomspace(1.0, 1 / self.hottest, int(self.rungs))
        return Step(state.SWAP, "Tempering", on, ladder=geometry.ladder)
