"""The diagnostics against ArviZ, against their twins, and on chains that have gone wrong."""

import subprocess
import sys
import tracemalloc
import warnings

import arviz as az
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, special, stats

from mhkernels import diagnostics
from mhkernels.diagnostics import lags, ranks
from mhkernels.exceptions import ConvergenceWarning
from reference import diagnostics as twin

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

MIXING = [diagnostics.rhat, diagnostics.ess_bulk, diagnostics.ess_tail, diagnostics.mcse]


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def autoregressive(rng, shape, rho):
    """Stationary standard normal chains along the second axis."""
    noise = rng.standard_normal(shape)
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=1)


def with_rejections(rng, x, acceptance):
    """Chains that repeat their last draw, as Metropolis-Hastings does."""
    moves = np.cumsum(rng.random(x.shape[:2]) < acceptance, axis=1).clip(max=x.shape[1] - 1)
    return np.stack([chain[steps] for chain, steps in zip(x, moves, strict=True)])


CHAINS = {
    "independent": lambda rng: rng.standard_normal((4, 1000)),
    "correlated": lambda rng: autoregressive(rng, (4, 5000), 0.9),
    "slow": lambda rng: autoregressive(rng, (3, 6000), 0.998),
    "antithetic": lambda rng: autoregressive(rng, (4, 500), -0.7),
    "rejections": lambda rng: with_rejections(rng, autoregressive(rng, (4, 3000), 0.6), 0.25),
    "odd length": lambda rng: with_rejections(rng, rng.standard_normal((3, 777)), 0.4),
    "heavy tails": lambda rng: rng.standard_cauchy((2, 800)),
    "apart": lambda rng: rng.standard_normal((4, 1500)) + np.arange(4)[:, None],
    "unequal spread": lambda rng: rng.standard_normal((4, 600)) * np.arange(1, 5)[:, None],
    "counts": lambda rng: with_rejections(rng, rng.poisson(8, (4, 900)), 0.5),
    "long and apart": lambda rng: rng.standard_normal((2, 20_000)) + np.arange(2)[:, None],
    "far start": lambda rng: np.insert(rng.normal(0, 1e-6, (4, 999)), 0, 1e6, axis=1),
    "near ties": lambda rng: rng.integers(1, 900, (4, 1000)) + rng.normal(0, 1e-12, (4, 1000)),
    "short": lambda rng: rng.standard_normal((8, 11)),
}


@pytest.mark.parametrize("kind", CHAINS)
def test_agrees_with_arviz(kind, rng):
    x = CHAINS[kind](rng)
    # By indicators, since the quantile in ArviZ before 1.0 can round to just below a tied value.
    tails = [az.ess(1.0 * (x <= cut), method="mean") for cut in np.quantile(x, [0.05, 0.95])]
    assert_allclose(diagnostics.rhat(x), az.rhat(x), rtol=1e-9)
    assert_allclose(diagnostics.ess(x), az.ess(x, method="bulk"), rtol=1e-9)
    assert_allclose(diagnostics.ess(x, "tail"), min(tails), rtol=1e-9)
    assert_allclose(diagnostics.ess(x, "mean"), az.ess(x, method="mean"), rtol=1e-9)
    assert_allclose(diagnostics.mcse(x), np.squeeze(az.mcse(x, method="mean")), rtol=1e-9)


def test_tail_ess_and_hdi_agree_with_arviz(rng):
    x = autoregressive(rng, (4, 1000), 0.5)
    assert_allclose(diagnostics.ess_tail(x), az.ess(x, method="tail", prob=(0.05, 0.95)))
    tied = np.exp(with_rejections(rng, x, 0.3))
    assert_array_equal(diagnostics.hdi(tied, 0.9), az.hdi(tied.ravel(), 0.9))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    chains=st.integers(1, 5),
    length=st.integers(30, 300),
    rho=st.floats(-0.9, 0.999),
    acceptance=st.floats(0.3, 1.0),
    decimals=st.sampled_from([1, 12]),
    level=st.floats(0.5, 0.99),
)
def test_agrees_with_twins(chains, length, rho, acceptance, decimals, level):
    rng = np.random.default_rng(3)
    x = with_rejections(rng, 10 * autoregressive(rng, (chains, length), rho), acceptance)
    x = x.round(decimals)
    for name in ("rhat", "ess_bulk", "ess_tail", "mcse"):
        assert_allclose(getattr(diagnostics, name)(x), getattr(twin, name)(x), rtol=1e-8)
    assert_allclose(diagnostics.autocorrelation(x), twin.autocorrelation(x), atol=1e-10)
    assert diagnostics.hdi(x, level) == twin.hdi(x, level)
    tail = (1 - level) / 2
    assert_array_equal(diagnostics.eti(x, level), np.quantile(x, [tail, 1 - tail]))


def test_ess_of_an_autoregression_is_the_known_one(rng):
    x = autoregressive(rng, (4, 50_000), 0.8)
    assert diagnostics.ess(x, "mean") == pytest.approx(x.size * 0.2 / 1.8, rel=0.1)
    assert_allclose(diagnostics.autocorrelation(x[0], 3), 0.8 ** np.arange(4), atol=0.02)


@pytest.mark.parametrize("length", [1000, 1001])
def test_summary_is_the_single_statistics_for_every_column(length, rng):
    """Twenty columns fill several blocks, and fast and slow ones share a block."""
    rhos = [0, 0.999, 0.7, -0.3] * 5
    draws = np.stack([autoregressive(rng, (4, length), rho) for rho in rhos], axis=2)
    before = draws.copy()
    table = diagnostics.summarize(draws, 0.9)
    for column in range(len(rhos)):
        x = draws[:, :, column]
        expected = [x.mean(), x.std(ddof=1), np.median(x), *diagnostics.hdi(x, 0.9)]
        expected += [diagnostics.mcse(x), *np.ravel(diagnostics.convergence(x))]
        assert_allclose([values[column] for values in table.values()], expected, rtol=1e-10)
    assert " ".join(table) == "mean sd median hdi_low hdi_high mcse_mean ess_bulk ess_tail r_hat"
    for name, values in diagnostics.convergence(draws)._asdict().items():
        assert_array_equal(values, table[name])
    assert_array_equal(draws, before)


@pytest.mark.parametrize("function", [*MIXING, diagnostics.pareto_k])
def test_shapes(function, rng):
    x = rng.standard_normal((2, 100, 3, 2))
    assert function(x).shape == (3, 2)
    assert function(x)[2, 1] == pytest.approx(function(x[:, :, 2, 1]))
    assert type(function(x[0, :, 0, 0])) is float
    assert function(x[0, :, 0, 0]) == function(x[:1, :, 0, 0])
    assert function(x[:, :, :0]).shape == (0, 2)


def test_shapes_of_intervals_and_autocorrelation(rng):
    x = rng.standard_normal((2, 100, 3, 2))
    assert np.shape(diagnostics.hdi(x)) == np.shape(diagnostics.eti(x)) == (2, 3, 2)
    assert diagnostics.autocorrelation(x, 7).shape == (2, 8, 3, 2)
    assert diagnostics.autocorrelation(x[0, :, 0, 0], 500).shape == (100,)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(">f8"),
        lambda x: x.astype(object),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.broadcast_to(x, x.shape),
        np.asfortranarray,
        np.ndarray.tolist,
    ],
)
def test_any_dtype_and_layout(convert, rng):
    x = rng.poisson(20, (3, 101, 2)).astype(float)
    np.testing.assert_equal(diagnostics.summarize(convert(x)), diagnostics.summarize(x))
    assert_array_equal(diagnostics.autocorrelation(convert(x)), diagnostics.autocorrelation(x))
    for member in (vars(lags) | vars(ranks)).values():
        assert len(getattr(member, "signatures", ())) <= 1


@pytest.mark.parametrize("scale", [1e-30, 1e-200, 1e200])
def test_units_change_nothing(scale, rng):
    x = autoregressive(rng, (4, 500, 1), 0.5)
    plain, scaled = diagnostics.summarize(x), diagnostics.summarize(x * scale)
    for name, values in plain.items():
        unit = 1 if name in diagnostics.Convergence._fields else scale
        assert_allclose(scaled[name] / unit, values, rtol=1e-6)


def test_a_tiny_spread_on_a_large_mean(rng):
    x = autoregressive(rng, (4, 500), 0.5)
    assert diagnostics.mcse(2.45e6 + 1e-4 * x) == pytest.approx(1e-4 * diagnostics.mcse(x), 1e-4)


def test_one_drifting_chain_is_caught_by_its_halves(rng):
    x = rng.standard_normal(2000)
    assert diagnostics.rhat(x) < 1.01 < diagnostics.rhat(x + np.linspace(0, 1, 2000))


@pytest.mark.parametrize("function", [*MIXING, lambda x: diagnostics.autocorrelation(x)[0, 1]])
@pytest.mark.parametrize("values", [[0.1] * 4, [0.1, 0.2, 0.3, 0.4]])
def test_constant_and_stuck_chains_give_nan_and_a_warning(function, values):
    with pytest.warns(ConvergenceWarning, match="constant or stuck") as caught:
        assert np.isnan(function(np.repeat(np.array(values)[:, None], 100, axis=1)))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_column_spoils_no_other(bad, rng):
    draws = rng.standard_normal((4, 101, 3))
    draws[1, 5, 0], draws[:, :, 1] = bad, 2.0
    with pytest.warns(ConvergenceWarning, match="2 of 3 parameters.*NaN or infinite"):
        table = diagnostics.summarize(draws)
    assert np.isnan(table["r_hat"][:2]).all()
    assert (table["mean"][1], table["sd"][1], table["hdi_low"][1]) == (2, 0, 2)
    for name, values in diagnostics.summarize(draws[:, :, 2]).items():
        assert_allclose(table[name][2], values)
    assert np.isnan(diagnostics.convergence(draws)).tolist() == [[True, True, False]] * 3


def test_a_nan_draw_gives_nan_intervals(rng):
    x = np.append(rng.standard_normal(500), np.nan)
    assert np.isnan([diagnostics.hdi(x), diagnostics.eti(x), *diagnostics.hdi(x, 0.9, True)]).all()


@pytest.mark.parametrize("length", [0, 1, 3, 9])
def test_too_few_draws_give_nan(length, rng):
    draws = rng.standard_normal((4, length, 2))
    assert np.isnan([diagnostics.convergence(draws), diagnostics.screen(draws)]).all()
    with pytest.warns(ConvergenceWarning, match="at least 10 draws"):
        table = diagnostics.summarize(draws)
    assert np.isfinite(table["median"]).all() == (length > 0)


@pytest.mark.parametrize("share", [0.02, 0.5, 0.98])
def test_binary_draws_get_their_one_true_ess(share, rng):
    x = autoregressive(rng, (4, 2000), 0.8)
    binary = x < np.quantile(x, share)
    assert diagnostics.ess_tail(binary) == pytest.approx(diagnostics.ess(binary, "mean"))
    assert diagnostics.rhat(binary) == pytest.approx(twin.rhat(1.0 * binary))
    assert 0.99 < diagnostics.rhat(binary) < 1.02


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: diagnostics.ess(x, "median"), "method"),
        (lambda x: diagnostics.hdi(x, 95), "level"),
        (lambda x: diagnostics.eti(x, 0), "level"),
        (lambda x: diagnostics.summarize(x, np.nan), "level"),
        (lambda x: diagnostics.autocorrelation(x, -1), "max_lag"),
        (lambda x: diagnostics.rhat(x[0]), "shape"),
        (lambda x: diagnostics.rhat(x + 1j), "real numbers"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(np.arange(100.0))


def test_hdi_of_an_exponential_starts_at_its_wall(rng):
    low, high = diagnostics.hdi(rng.exponential(size=100_000))
    assert 0 <= low < 0.001
    assert high == pytest.approx(2.996, abs=0.06)


@pytest.mark.parametrize(("level", "ends"), [(0.95, (0, 6)), (0.8, (1, 5))])
def test_hdi_of_counts_has_integer_ends(level, ends, rng):
    counts = rng.poisson(3, 20_000)
    assert diagnostics.hdi(counts, level) == ends
    assert_array_equal(diagnostics.hdi(counts, level, multimodal=True), [ends])


@pytest.mark.parametrize("sd", [1, 1e-6])
def test_hdi_of_two_modes_has_two_pieces(sd, rng):
    centres = rng.choice([-10, 10], p=[0.3, 0.7], size=(4, 10_000))
    x = with_rejections(rng, rng.normal(centres, sd), 0.5)
    pieces = diagnostics.hdi(x, multimodal=True)
    # Equal density at all four ends, and 95% between them.
    assert_allclose((pieces - [[-10], [10]]) / sd, [[-1.70, 1.70], [-2.14, 2.14]], atol=0.2)
    inside = sum(np.mean((low <= x) & (x <= high)) for low, high in pieces)
    assert inside == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize("law", ["standard_normal", "standard_exponential", "random"])
@pytest.mark.parametrize("length", [200, 5000])
def test_hdi_of_one_mode_stays_whole(law, length, rng):
    x = with_rejections(rng, getattr(rng, law)((4, length)), 0.3)
    assert_array_equal(diagnostics.hdi(x, multimodal=True), [diagnostics.hdi(x)])


def test_pieces_of_several_parameters_are_padded(rng):
    x = np.stack([rng.choice([0, 1, 7, 8], (2, 500)), np.full((2, 500), 3)], axis=2)
    expected = [[[0, 1], [7, 8]], [[3, 3], [np.nan, np.nan]]]
    assert_array_equal(diagnostics.hdi(x, multimodal=True), expected)


@pytest.mark.parametrize("shape", [-0.4, 0.3, 0.9])
def test_pareto_k_recovers_the_tail_index(shape, rng):
    log_weights = np.log(stats.genpareto(shape).rvs((4, 50_000, 8), random_state=rng))
    indices = diagnostics.pareto_k(log_weights)
    assert indices.mean() == pytest.approx(shape, abs=0.06)
    assert_allclose(diagnostics.pareto_k(log_weights - 1e5), indices, atol=1e-6)


def test_pareto_k_agrees_with_arviz(rng):
    log_weights = 2 * rng.standard_normal(2500)
    if hasattr(az, "psislw"):
        with warnings.catch_warnings(action="ignore"):
            expected = az.psislw(log_weights.copy())[1]
    else:
        from arviz_stats.base import array_stats

        expected = array_stats.psislw(-log_weights)[1]
    assert_allclose(diagnostics.pareto_k(log_weights), expected, rtol=1e-6)


def test_pareto_k_of_odd_weights(rng):
    noise = rng.standard_normal(1000)
    assert diagnostics.pareto_k(1e-15 * noise) == -np.inf
    assert diagnostics.pareto_k(1e4 * noise) > 10
    assert diagnostics.pareto_k(np.where(noise > -1, 0.1 * noise, -np.inf)) < 0.5
    assert np.isnan(diagnostics.pareto_k(noise[:24]))
    assert np.isnan(diagnostics.pareto_k([*noise, np.nan]))
    assert np.isnan(diagnostics.pareto_k(np.full(100, -np.inf)))


def test_screen_of_short_chains_is_the_full_check(rng):
    draws = autoregressive(rng, (4, 1000, 3), 0.5)
    assert_array_equal(diagnostics.screen(draws), diagnostics.convergence(draws))


@pytest.mark.parametrize("ess", [200, 1000, 5000])
def test_screen_is_near_the_full_ess_when_that_is_small(ess, rng):
    size = 400_000
    draws = autoregressive(rng, (4, size // 4, 1), (size - ess) / (size + ess))
    cheap, full = diagnostics.screen(draws), diagnostics.convergence(draws)
    assert_allclose(cheap.ess_bulk, full.ess_bulk, rtol=0.15)
    assert_allclose(cheap.ess_tail, full.ess_tail, rtol=0.35)
    assert_allclose(cheap.r_hat, full.r_hat, atol=0.002)


@pytest.mark.parametrize("chains", [1, 4, 64])
def test_screen_tells_good_long_chains_from_bad(chains, rng):
    length = 640_000 // chains
    draws = rng.standard_normal((chains, length, 5))
    draws[:, :, 1] = 0
    draws[0, [1, 2], 1] = 1  # A rare event, between the draws that are kept.
    draws[:, :, 2] += np.linspace(0, 1, length)
    draws[: -(-chains // 8), length // 4 :, 3] = 0.5
    draws[:, :, 4] = np.arange(chains)[:, None]
    cheap = diagnostics.screen(draws)
    good = (cheap.r_hat <= 1.01) & (np.minimum(cheap.ess_bulk, cheap.ess_tail) > 5000)
    assert good.tolist() == [True, True, False, False, False]


def test_memory_is_a_few_columns_and_the_screen_needs_less(rng):
    draws = autoregressive(rng, (4, 50_000, 30), 0.99)
    column = draws[:, :, 0].nbytes
    diagnostics.convergence(draws[:, :100])
    for function, columns in [(diagnostics.convergence, 12), (diagnostics.screen, 2)]:
        tracemalloc.start()
        function(draws)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < columns * column


@pytest.mark.parametrize("size", [10, 64, 4000, 3_000_000])
def test_normal_scores_are_scipys_quantiles(size):
    table = np.zeros(2 * size)
    ranks.normal_scores(np.arange(float(size))[None], table, folded=False)
    lower = special.ndtri((np.arange(size) / 2 + 5 / 8) / (size + 1 / 4))
    assert_allclose(table[:-1], [*lower, *-lower[-2::-1]], rtol=1e-15, atol=1e-15)


def test_a_summary_imports_nothing_slow():
    script = (
        "import sys, numpy; from mhkernels import diagnostics;"
        "diagnostics.summarize(numpy.arange(4000.0).reshape(2, 2000, 1));"
        "print(*{'scipy.stats', 'scipy.signal', 'scipy.fft', 'scipy.special', 'arviz'}"
        " & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert result.stdout.split() == []
