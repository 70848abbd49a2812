"""What the plots draw, read back from their axes."""

import subprocess
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot as plt
from matplotlib.colors import to_hex
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from mhkernels import diagnostics, plots
from mhkernels.plots.canvas import RED

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

# An error if it is ever read as mathematics, and hidden from a legend that is given it directly.
AWKWARD = r"_cost $\oops$"


@dataclass
class Chains:
    draws: np.ndarray
    names: list[str]

    @property
    def start(self):
        return self.draws[:, 0] - 1

    def select(self, names):
        if names is None:
            return list(range(len(self.names)))
        wanted = [names] if isinstance(names, str) else names
        return [i for w in wanted for i, n in enumerate(self.names) if w in (n, n.split("[")[0])]


def chains_of(draws):
    return Chains(draws, [f"x[{column}]" for column in range(draws.shape[2])])


def normal_chains(*shape):
    return chains_of(np.random.default_rng(0).standard_normal(shape))


def conjugate(dist, prior=None, mode=np.nan, name="p"):
    def interval(level, kind):
        return dist.interval(level)

    return SimpleNamespace(
        dist=dist, prior=prior, mean=dist.mean(), mode=mode, name=name, interval=interval
    )


def words(axes):
    figure = np.ravel(axes)[0].figure
    return "\n".join(text.get_text() for text in figure.findobj(Text))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


ODD = Chains(normal_chains(2, 60, 2).draws, [AWKWARD, "b"])
BETA = conjugate(stats.beta(2, 10), stats.beta(1, 1), 0.1, AWKWARD)
X, Y = np.linspace(-2, 2, 5), np.linspace(0, 6, 7)
HILL = -((X[:, None] - 1) ** 2) - (Y - 2) ** 2
PLOTS = {
    "trace": lambda **where: plots.trace(ODD, AWKWARD, **where),
    "posterior": lambda **where: plots.posterior(ODD, AWKWARD, **where),
    "pairs": lambda **where: plots.pairs(ODD, AWKWARD, **where)[0, 0],
    "autocorrelation": lambda **where: plots.autocorrelation(ODD, AWKWARD, **where),
    "path": lambda **where: plots.path(ODD, **where),
    "ranks": lambda **where: plots.ranks(np.arange(100)[:, None], 99, [AWKWARD], **where),
    "density": lambda **where: plots.density(BETA, **where),
    "prior_posterior": lambda **where: plots.prior_posterior(BETA, labels=[AWKWARD], **where),
    "curve": lambda **where: plots.curve(X, HILL[:, 0], AWKWARD, AWKWARD, **where),
    "contour": lambda **where: plots.contour(X, Y, HILL, *[AWKWARD] * 3, **where),
    "surface": lambda **where: plots.surface(X, Y, HILL, *[AWKWARD] * 3, **where),
}


@pytest.mark.parametrize("name", plots.__all__)
def test_renders_with_labels_as_text(name):
    ax = PLOTS[name]()
    ax.figure.canvas.draw()
    assert AWKWARD in words(ax)


@pytest.mark.parametrize("name", plots.__all__)
def test_draws_on_the_axes_it_is_given(name):
    ax = plt.figure().add_subplot(projection="3d" if name == "surface" else None)
    assert PLOTS[name](ax=ax) is ax
    assert ax.has_data()
    assert len(plt.get_fignums()) == 1


def test_several_axes_under_either_name():
    _, given = plt.subplots(2)
    assert list(plots.trace(ODD, ax=given)) == list(plots.trace(ODD, axes=given)) == list(given)


def test_trace_begins_at_the_start():
    fit = normal_chains(3, 50, 2)
    line = plots.trace(fit)[1].lines[2]
    assert_array_equal(line.get_xdata(), np.arange(51))
    assert_array_equal(line.get_ydata(), [fit.start[2, 1], *fit.draws[2, :, 1]])


def test_a_large_trace_says_what_it_omits_and_hides_no_spike():
    fit = normal_chains(64, 20_000, 1)
    fit.draws[63, 12_345] = 50
    ax = plots.trace(fit)
    assert sum(len(line.get_xdata()) for line in ax.lines) < 13_000
    assert ax.get_ylim()[1] > 50
    assert "6 of 64 chains and 2,000 of 20,000 draws" in words(ax)


@pytest.mark.parametrize("plot", [plots.trace, plots.posterior, plots.autocorrelation, plots.pairs])
def test_many_parameters_are_cut_short_aloud(plot):
    axes = plot(normal_chains(2, 30, 1000), max_panels=2)
    assert len(axes) == 2
    assert "first 2 of 1,000 parameters" in words(axes)


@pytest.mark.parametrize("kind", ["hdi", "eti"])
def test_posterior_shades_its_interval(kind):
    fit = chains_of(np.exp(normal_chains(2, 2000, 1).draws))
    ax = plots.posterior(fit, level=0.8, kind=kind, reference=-3)
    shaded = ax.patches[1].get_data()
    assert_allclose(shaded.edges[[0, -1]], np.ravel(getattr(diagnostics, kind)(fit.draws, 0.8)))
    assert shaded.values @ np.diff(shaded.edges) == pytest.approx(0.8, abs=0.03)
    assert_allclose([line.get_xdata()[0] for line in ax.lines], [fit.draws.mean(), -3])
    assert ax.get_xlim()[0] < -3


def test_references_by_name():
    fit = Chains(normal_chains(1, 50, 3).draws, ["beta[0]", "beta[1]", "s"])
    axes = plots.posterior(fit, reference={"beta": [5, 6]})
    assert [[line.get_xdata()[0] for line in ax.lines[1:]] for ax in axes] == [[5], [6], []]


def test_integers_get_a_bar_each():
    counts = np.tile([3, 4, 4, 6], 25).reshape(1, -1, 1)
    bars = plots.posterior(chains_of(counts)).patches[0].get_data()
    assert_array_equal(bars.edges, [2.5, 3.5, 4.5, 5.5, 6.5])
    assert_allclose(bars.values, [0.25, 0.5, 0, 0.25])


def test_far_tails_do_not_flatten_a_histogram():
    ax = plots.posterior(chains_of(np.random.default_rng(0).standard_cauchy((4, 5000, 1))))
    assert np.ptp(ax.get_xlim()) < 70
    assert "tails" in words(ax)


@pytest.mark.parametrize("plot", [plots.trace, plots.posterior, plots.pairs, plots.path])
@pytest.mark.parametrize("length", [1, 40])
def test_constant_chains_are_in_view(plot, length):
    ax = np.ravel(plot(chains_of(np.full((2, length, 2), 0.3))))[0]
    low, high = ax.get_ylim() if plot is plots.trace else ax.get_xlim()
    assert low < 0.3 < high


def test_pairs_puts_each_parameter_on_its_own_axis():
    fit = normal_chains(2, 100, 3)
    scatter = plots.pairs(fit)[2, 0]
    assert_array_equal(scatter.lines[0].get_xydata(), fit.draws[:, :, [0, 2]].reshape(-1, 2))
    assert (scatter.get_xlabel(), scatter.get_ylabel()) == ("x[0]", "x[2]")


def test_autocorrelation_is_the_mean_over_chains_that_move():
    fit = normal_chains(3, 200, 1)
    fit.draws[2] = 1
    ax = plots.autocorrelation(fit, max_lag=10)
    expected = diagnostics.autocorrelation(fit.draws[:2, :, 0], 10).mean(axis=0)
    assert_allclose(ax.lines[1].get_ydata(), expected)
    assert "1 of 3 chains never move" in ax.get_title()


def test_path_numbers_its_steps_and_rings_rejections():
    draws = np.array([[[9, 9]] * 6, [[1, 1], [1, 1], [1, 1], [2, 0], [2, 3], [7, 7]]], float)
    ax = plots.path(chains_of(draws), steps=5, chain=1)
    numbered = {text.get_text(): text.xy for text in ax.texts if text.get_text()}
    assert numbered == {"0": (0, 0), "1\N{EN DASH}3": (1, 1), "4": (2, 0), "5": (2, 3)}
    assert_array_equal(ax.lines[2].get_xydata(), [[1, 1], [1, 1]])
    alone = plots.path(chains_of(draws), "x[1]", steps=5, chain=1)
    assert_array_equal(alone.lines[0].get_ydata(), [0, 1, 1, 1, 0, 3])


@pytest.mark.parametrize("draws", [99, 100, 4])
def test_ranks_flag_a_biased_parameter_alone(draws):
    flat = np.arange(1010) % (draws + 1)
    table = np.column_stack([flat, flat // 2, flat])
    axes = plots.ranks(table, draws, ["a", "b", "c"])
    red = [
        any(to_hex(bar.get_facecolor()) == RED.lower() for bar in ax.containers[0]) for ax in axes
    ]
    assert red == [False, True, False]
    assert sum(bar.get_height() for bar in axes[0].containers[0]) == len(table)
    assert plots.ranks(table, draws, ["a", "b", "c"], max_panels=1).get_title() == "b"


def test_density_marks_interval_mode_and_mean():
    ax = plots.density(BETA, 0.9, "eti")
    x, y = ax.lines[0].get_data()
    assert_allclose(y, BETA.dist.pdf(x))
    shaded = ax.collections[0].get_paths()[0].vertices[:, 0]
    assert_allclose([shaded.min(), shaded.max()], BETA.dist.interval(0.9))
    assert_allclose([line.get_xdata()[0] for line in ax.lines[1:]], [0.1, 1 / 6])


@pytest.mark.parametrize(
    "posterior",
    [
        conjugate(stats.beta(0.5, 0.5), stats.beta(0.1, 0.1)),
        conjugate(stats.beta(1e6, 1e7), stats.beta(1, 1)),
        conjugate(stats.invgamma(0.9, scale=2), stats.invgamma(0.001, scale=0.001)),
        conjugate(stats.norm(5, 0.01), stats.norm(0, 100)),
        conjugate(stats.norm(5, 1)),
    ],
)
@pytest.mark.parametrize("plot", [plots.density, plots.prior_posterior])
def test_the_posterior_fills_the_frame(plot, posterior):
    ax = plot(posterior)
    (left, right), (low, high) = ax.get_xlim(), posterior.dist.interval(0.9)
    assert left < low < high < right < left + 30 * (high - low)
    assert posterior.dist.pdf(posterior.dist.median()) < ax.get_ylim()[1]


def test_a_shared_prior_is_drawn_once():
    ax = plots.prior_posterior(BETA, conjugate(stats.beta(11, 91), stats.beta(1, 1)))
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["prior: Beta(1, 1)", "posterior: Beta(2, 10)", "posterior: Beta(11, 91)"]


def test_grids_mark_the_best_finite_point():
    values = HILL.copy()
    values[0], values[4, 0] = -np.inf, np.nan
    assert_array_equal(plots.curve(X, values[:, 0]).lines[-1].get_xydata(), [[1, -4]])
    assert_array_equal(plots.contour(X, Y, values).lines[-1].get_xydata(), [[1, 2]])
    assert_array_equal(np.ravel(plots.surface(X, Y, values).lines[-1].get_data_3d()), [1, 2, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.trace(ODD, ax=plt.gca()), "needs 2 axes"),
        (lambda: plots.trace(ODD, []), "no draws"),
        (lambda: plots.posterior(ODD, kind="hpd"), "kind"),
        (lambda: plots.posterior(ODD, level=95), "level"),
        (lambda: plots.posterior(ODD, reference=[1, 2, 3]), "reference"),
        (lambda: plots.path(ODD, chain=2), "chain"),
        (lambda: plots.path(ODD, steps=0), "steps"),
        (lambda: plots.ranks([[100]], 99), "ranks"),
        (lambda: plots.prior_posterior(), "at least one"),
        (lambda: plots.contour(X, Y, HILL.T), r"shape \(5, 7\)"),
        (lambda: plots.curve(X, np.full(5, -np.inf)), "finite"),
        (lambda: plots.surface(X, Y, HILL, ax=plt.gca()), "three-dimensional"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_matplotlib_is_needed_only_to_draw():
    script = (
        "import sys; sys.modules['matplotlib'] = None;"
        "from mhkernels import plots; print('imported'); plots.curve([0, 1], [0, 1])"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.split() == ["imported"]
    assert "pip install matplotlib" in result.stderr
