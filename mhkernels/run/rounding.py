"""Whether the log density is rounded so coarsely that the posterior is distorted."""

import numpy as np

from mhkernels.exceptions import DensityWarning, warn
from mhkernels.kernels.state import INTEGER
from mhkernels.run.record import SAMPLED, Run, thinned
from mhkernels.support.arrays import Floats
from mhkernels.target.devices import SINGLE, is_single
from mhkernels.warmup.counted import CountedTarget

DOUBLE = float(np.finfo(float).eps)
NOTICEABLE, COARSE = 0.01, 0.1  # errors that move probabilities by a percent, and by a tenth
MANY_LEVELS = 8
LINES, POINTS, ORDER = 4, 32, 6
ADVICE = (
    "That distorts the posterior: compute in float64, and leave out large constants. In JAX, call "
    'jax.config.update("jax_enable_x64", True) first.'
)


def measure_rounding(run: Run, target: CountedTarget, positions: Floats) -> float:
    """The step by which the log density is rounded, where its size does not show that; else 0.

    Examples are float32 within float64, and a sum from which a constant was taken.
    """
    values, continuous = _some(run)[1], run.space.kind != INTEGER
    if not (continuous.any() and target.model.repeatable):
        return 0.0
    levels, size = np.unique(values), SINGLE * float(np.median(abs(values)))
    single = target.model.evaluator.backend.single
    if single or (target.model.density.vectorized and len(levels) >= MANY_LEVELS):
        gaps = np.diff(levels) if len(levels) > 1 else np.array([np.nan])
        on_lattice = np.frexp(gaps.min())[0] == 0.5 and not np.any(gaps % gaps.min())
        step = max(size * single, float(gaps.min()) if on_lattice else 0.0)
        if single or step > NOTICEABLE:
            return step
    if size < COARSE / 2:
        return 0.0
    # High differences along a line are all noise, but for a few at kinks.
    first, last = positions[target.rng.integers(len(positions), size=(2, LINES))]
    line = first + np.linspace(-2, 3, POINTS)[:, None, None] * (last - first) * continuous
    heights = target.log_target(line.reshape(-1, target.dimension)).reshape(POINTS, LINES)
    noise = abs(np.diff(heights, ORDER, axis=0))
    # For rounding to whole steps, the median is about 6.
    step = float(np.median(np.append(noise[np.isfinite(noise)], 0.0))) / 6
    return step if size / 4 < step < 30 * size else 0.0


def too_coarse(run: Run) -> list[str]:
    """Report rounding that is bad enough for the fit not to count as converged."""
    what = _distortion(run, COARSE)
    return [what] if what else []


def warn_of_rounding(run: Run) -> None:
    if run.length and (what := _distortion(run, NOTICEABLE)) and what not in run.results.problems:
        warn(what, DensityWarning)


def _some(run: Run) -> tuple[Floats, Floats]:
    """Evenly spaced draws of each chain, and their log densities."""
    rows, size = run.rows, SAMPLED * run.settings.chains
    return thinned(rows.draws, size), thinned(rows.values[..., 0], size)


def _distortion(run: Run, bar: float) -> str | None:
    draws, values = _some(run)
    continuous = run.space.kind != INTEGER
    single = is_single(values) and continuous.any() and np.ptp(values) > 0
    size = float(np.median(abs(values)))
    step = max(run.progress.findings.rounding, size * (SINGLE if single else DOUBLE))
    culprit = "seems to compute in float32, which " * (DOUBLE * size < bar)
    if single:
        mean, sd = abs(draws.mean(axis=(0, 1))), draws.std(axis=(0, 1))
        for i in np.flatnonzero((SINGLE * mean > sd / 10) & (sd > 0) & continuous)[:1]:
            return f"The function {culprit}cannot resolve {run.layout.labels[i]}. {ADVICE}"
    if step < bar:
        return None
    return f"The function {culprit}rounds its log density by about {step:.2g}. {ADVICE}"
