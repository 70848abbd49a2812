"""A function of one or two parameters, evaluated on a grid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mhkernels.optimize.surface import UserFunction
from mhkernels.support import checks
from mhkernels.support.arrays import Floats
from mhkernels.support.watch import Watch
from mhkernels.target.model import Density, model_on
from mhkernels.target.parameters.space import at_natural, read_bounds
from mhkernels.target.parameters.start import read_start

if TYPE_CHECKING:
    import pandas as pd

MOST_POINTS = 10**8


@dataclass(frozen=True, repr=False, eq=False)
class Grid:
    """`log_density` has one axis for each entry of `axes`, and -inf where the function failed."""

    axes: dict[str, Floats]
    log_density: Floats

    @property
    def density(self) -> Floats:
        """The likelihood itself, not normalised."""
        return np.exp(self.log_density)

    @property
    def best(self) -> "pd.Series[float]":
        """The highest point of the grid."""
        import pandas as pd

        place = np.unravel_index(self.log_density.argmax(), self.log_density.shape)
        point = [values[i] for values, i in zip(self.axes.values(), place, strict=True)]
        return pd.Series(point, index=list(self.axes), name="best")

    def to_frame(self) -> "pd.DataFrame":
        """One row for each point, with `log_density` and `density`."""
        import pandas as pd

        index = pd.MultiIndex.from_product(
            [pd.Index(values) for values in self.axes.values()], names=list(self.axes)
        )
        columns = {"log_density": self.log_density.ravel(), "density": self.density.ravel()}
        return pd.DataFrame(
            columns, index=index if len(self.axes) > 1 else index.get_level_values(0)
        )

    def plot(self, kind: str | None = None, *, log: bool = True, ax: Any = None) -> Any:
        """A "curve" over one axis; a "contour" or a "surface" over two."""
        from mhkernels import plots

        kinds: dict[str, Callable[..., Any]] = {"curve": plots.curve}
        if len(self.axes) == 2:
            kinds = {"contour": plots.contour, "surface": plots.surface}
        if (kind := kind or next(iter(kinds))) not in kinds:
            raise ValueError(f"kind must be one of {list(kinds)} for this grid, not {kind!r}")
        values, title = self.log_density, "log density"
        if not log:
            values, title = self.density, "density"
            if values.max() < 1e-300 or values.max() == np.inf:
                values, title = (
                    np.exp(self.log_density - self.log_density.max()),
                    "relative density",
                )
        return kinds[kind](*self.axes.values(), values, *self.axes, title, ax=ax)

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.log_density.shape))
        where = ", ".join(f"{name}={value:.7g}" for name, value in self.best.items())
        height = self.log_density.max()
        return f"Grid of {shape} points: the best log density is {height:.7g}, at {where}"


def grid(
    log_density: Callable[..., Any],
    points: Any,
    *,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
    bounds: Any = None,
    terms: bool = False,
    compile: bool | None = None,
    vectorized: bool = False,
    threads: int | None = None,
    pool: Any = None,
) -> Grid:
    """Evaluate a function over all combinations of the values of one or two parameters.

    `points` is like a `start` of `sample`, with a sequence of values in place of each number that
    varies: one sequence for a function of a number, a list for a function of a vector, or a dict.
    The other arguments are those of `sample`. A point on or outside `bounds` gets -inf.
    """
    entries = _entries(points)
    values = [checks.floats("points", entry) for entry in entries]
    varying = [i for i, entry in enumerate(values) if entry.ndim]
    if len(varying) not in (1, 2) or any(values[i].ndim > 1 or not values[i].size for i in varying):
        raise ValueError(
            "points needs a sequence of values for one or two parameters, and a number for each "
            "of the others. Pass arrays that stay fixed in kwargs"
        )
    shape = tuple(len(values[i]) for i in varying)
    checks.count("the number of points", int(np.prod(shape)), most=MOST_POINTS)
    mesh = np.stack(np.meshgrid(*values, indexing="ij"), axis=-1).reshape(-1, len(values))
    like: Any = dict(zip(points, mesh[0], strict=True)) if isinstance(points, Mapping) else mesh[0]
    start = read_start(like[0] if entries[0] is points else like, names)
    space = read_bounds(bounds, start.layout)
    inside = at_natural(space, mesh).log_jacobian > -np.inf
    if not inside.any():
        raise ValueError("no point of the grid is finite and strictly inside its bounds")
    middle = mesh[inside][[np.count_nonzero(inside) // 2]]
    density = Density.of(log_density, args, kwargs, terms, compile, vectorized, pool)
    heights = np.full(len(mesh), -np.inf)
    with Watch(start.layout.describe):
        model = model_on(density, start._replace(points=middle), space, strict=False)
        function = UserFunction(model, threads)
        with function.running(forgiving=False):
            heights[inside] = model.confirmed(lambda: _heights(function, mesh[inside]))
    if heights.max() == -np.inf:
        raise ValueError("the function is -inf or NaN all over the grid: look for NaN in the data")
    return Grid({start.layout.labels[i]: values[i] for i in varying}, heights.reshape(shape))


def _heights(function: UserFunction, points: Floats) -> Floats:
    heights = function(points)
    best, lowest = [int(heights.argmax())], heights.min(initial=0.0, where=heights > -np.inf)
    results = heights[best, None][:, : int(heights.max() > -np.inf)]
    function.model.confirm(points[best], results, lowest)
    return heights


def _entries(points: Any) -> list[Any]:
    """What `points` holds for each parameter."""
    if isinstance(points, Mapping):
        return list(points.values())
    nested = isinstance(points, list | tuple) and any(np.ndim(entry) for entry in points)
    return list(points) if nested else [points]
