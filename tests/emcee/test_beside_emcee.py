"""One script, run by the real package and by ours."""

import warnings

import numpy as np
import pytest

import mhkernels as mh
from mhkernels import emcee

from .models import START, gaussian, run, sampler, with_blobs

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.filterwarnings("ignore::mhkernels.CompileWarning"),
]


def line_prior(theta):
    slope, intercept, log_f = theta
    if -5.0 < slope < 5.0 and 0.0 < intercept < 10.0 and -3.0 < log_f < 1.0:
        return 0.0
    return -np.inf


def line_posterior(theta, x, y, error, power=2):
    prior = line_prior(theta)
    if not np.isfinite(prior):
        return -np.inf
    slope, intercept, log_f = theta
    variance = error**2 + np.exp(power * log_f)
    return prior - 0.5 * np.sum((y - slope * x - intercept) ** 2 / variance + np.log(variance))


def fit_a_line(package, moves):
    np.random.seed(2)
    x = np.linspace(-3, 3, 30)
    y = 4 - x + np.random.randn(30)
    start = [-1, 4, 0] + 0.01 * np.random.randn(24, 3)
    start[0, 1] = -0.01  # at -inf
    made = package.EnsembleSampler(
        24, 3, line_posterior, args=[x, y, 0.5], kwargs={"power": 2}, moves=moves(package.moves)
    )
    made.run_mcmc(made.run_mcmc(start, 200, store=False), 700)
    return made


@pytest.mark.filterwarnings("error::mhkernels.CompileWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "moves",
    [
        lambda moves: None,
        lambda moves: [(moves.DEMove(), 0.7), (moves.StretchMove(3.0), 0.3)],
        lambda moves: moves.GaussianMove([0.02, 0.1, 0.1]),
    ],
    ids=["stretch", "mixture", "gaussian"],
)
def test_a_line_fit_gives_the_same_posterior_and_acceptance(real, moves):
    ours, theirs = (fit_a_line(package, moves) for package in (emcee, real))
    draws = [made.get_chain()[:, 1:].swapaxes(0, 1) for made in (ours, theirs)]
    error = np.hypot(*map(mh.diagnostics.mcse, draws))
    assert np.all(abs(draws[0].mean(axis=(0, 1)) - draws[1].mean(axis=(0, 1))) < 6 * error)
    rates = [made.acceptance_fraction[1:].mean() for made in (ours, theirs)]
    assert rates[0] == pytest.approx(rates[1], abs=0.04)


def form(value):
    return None if value is None else (np.shape(value), np.asarray(value).dtype)


def forms(made):
    names = "chain flatchain lnprobability flatlnprobability blobs flatblobs acceptance_fraction"
    found = {name: form(getattr(made, name)) for name in names.split()}
    for getter in ("get_chain", "get_log_prob", "get_blobs"):
        for options in ({}, {"flat": True, "thin": 4, "discard": 3}, {"discard": 50}):
            found[getter, *options] = form(getattr(made, getter)(**options))
    last = made.get_last_sample()
    return found, made.iteration, len(last), form(last.blobs), form(last.log_prob)


BLOBS = {
    "none": (gaussian, {}),
    "array of one": (lambda x: np.array([gaussian(x)]), {}),
    "numbers": (with_blobs, {}),
    "named": (with_blobs, {"blobs_dtype": [("sum", float), ("product", np.float32)]}),
    "whole": (lambda x: (gaussian(x), int(x[0] > 0)), {}),
    "array": (lambda x: (gaussian(x), np.outer(x, x)), {}),
    "in an array": (lambda x: np.array(with_blobs(x)), {"compile": False}),
    "ragged": (lambda x: (gaussian(x), x, x[0]), {}),
    "ragged tuple": (lambda x: (gaussian(x), (x[0], x)), {}),
    "tuple with text": (lambda x: (gaussian(x), (x, "text")), {}),
    "text": (lambda x: (gaussian(x), f"{x[0]:.3f}"), {}),
    "dict": (lambda x: (gaussian(x), {"first": x[0]}), {}),
    "objects": (lambda x: (gaussian(x), x), {"blobs_dtype": object}),
    "fields": (
        lambda x: (gaussian(x), x, str(x[0])),
        {"blobs_dtype": [("x", float, (2,)), ("text", object)]},
    ),
    "vectorised": (lambda xs: [with_blobs(x) for x in xs], {"vectorize": True}),
    "vectorised table": (lambda xs: np.c_[-np.sum(xs**2, axis=1), xs], {"vectorize": True}),
    "by name": (lambda p: (-(p["a"] ** 2) - p["b"] ** 2, p["a"]), {"parameter_names": ["a", "b"]}),
}


@pytest.mark.parametrize("name", BLOBS)
def test_results_have_emcees_forms_and_belong_to_their_points(real, name):
    function, options = BLOBS[name]
    ours = run(function, **options)
    theirs = run(function, package=real, **{k: v for k, v in options.items() if k != "compile"})
    assert forms(ours) == forms(theirs)
    log_prob, blobs = theirs.compute_log_prob(ours.get_chain(flat=True))
    np.testing.assert_allclose(ours.get_log_prob(flat=True), log_prob)
    if blobs is not None:
        with np.printoptions(precision=5):
            assert list(map(repr, ours.get_blobs(flat=True)[:, None])) == list(
                map(repr, blobs[:, None])
            )


@pytest.mark.parametrize(
    "options", [{"thin_by": 3}, {"thin_by": 2.5}, {"thin": 3}, {"store": False}]
)
def test_thinning_yields_and_stores_as_many(real, options):
    made = [sampler(package=package) for package in (emcee, real)]
    yields = [len(list(one.sample(START, iterations=10, **options))) for one in made]
    assert (yields[0], made[0].iteration) == (yields[1], made[1].iteration)


def test_a_function_with_side_effects_is_called_as_often_and_sees_its_own_data(real):
    def counted(x, calls, data):
        calls.append(np.random.rand())
        assert (data + data) == [1.0, 1.0]
        x += 100
        return gaussian(x - 100)

    ours, theirs = [], []
    assert abs(run(counted, args=(ours, [1.0])).get_chain()).max() < 10
    run(counted, 30, real, args=(theirs, [1.0]), start=START.copy())
    assert ours == theirs


@pytest.mark.parametrize(
    "script",
    [
        lambda e: run(lambda x: np.nan, package=e),
        lambda e: run(lambda x: np.log(3 - x[0]) + x[0], 500, e),
        lambda e: run(lambda x: gaussian(x) + 1 // int(x[0] < 2.5), 500, e),
        lambda e: run(package=e, start=START * 0),
        lambda e: run(package=e, start=START[:, [0, 0]]),
        lambda e: run(package=e, start=START * np.nan),
        lambda e: run(package=e, start=START[:3]),
        lambda e: sampler(package=e).run_mcmc(START[:5], 1),
        lambda e: sampler(package=e).run_mcmc(None, 1),
        lambda e: sampler(package=e).run_mcmc(START, 1, thin_by=0),
        lambda e: next(sampler(package=e).sample(START, iterations=None)),
        lambda e: sampler(package=e).get_chain(),
        lambda e: run(package=e, moves=e.moves.GaussianMove(np.ones(3))),
        lambda e: e.moves.GaussianMove(np.eye(2), mode="random"),
        lambda e: run(steps=100, package=e).get_autocorr_time(),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_mistakes_raise_the_same_type(real, script):
    names = []
    for package in (emcee, real):
        with pytest.raises(Exception) as caught:
            script(package)
        names.append(caught.type.__name__)
    assert names[0] == names[1]


@pytest.mark.parametrize(
    ("script", "ours"),
    [
        (lambda e: sampler(package=e, parameter_names=["a"]), ValueError),
        (lambda e: sampler(package=e, parameter_names=["a", "a"]), ValueError),
        (lambda e: sampler(package=e, parameter_names={"a": 0, "b": 2}), ValueError),
        (lambda e: sampler(package=e, parameter_names=["a", "b"], vectorize=True), ValueError),
        (lambda e: e.utils.sample_ball([0, 0], [1, 1, 1]), ValueError),
        (lambda e: sampler(package=e).run_mcmc(START, 1, thin_by=0.1), TypeError),
        (lambda e: sampler(package=e).run_mcmc(START, 1, thin=0.1), TypeError),
        (lambda e: e.moves.GaussianMove([[1.0, 0.0], [1.0]]), TypeError),
    ],
)
def test_other_mistakes_are_caught_as_emcees_type_and_as_ours(real, script, ours):
    with pytest.raises((AssertionError, ValueError)) as theirs:
        script(real)
    with pytest.raises(theirs.type) as caught:
        script(emcee)
    assert isinstance(caught.value, ours)


OLDER = ["chain", "flatchain", "lnprobability", "flatlnprobability", "blobs", "flatblobs", "acor"]
RETIRED = ["a", "threads", "live_dangerously", "runtime_sortingfn"]
STARTS = {"thin": 2, "log_prob0": np.zeros(8), "rstate0": (), "blobs0": np.zeros((8, 2))}


@pytest.mark.parametrize(
    "script",
    [
        *(lambda e, n=n: getattr(run(steps=1, package=e), n) for n in OLDER),
        *(lambda e, n=n: sampler(package=e, **{n: 2}) for n in RETIRED),
        *(lambda e, n=n: sampler(package=e).run_mcmc(START, 2, **{n: STARTS[n]}) for n in STARTS),
        lambda e: e.utils.sample_ball([0, 0], [1, 1]),
        lambda e: e.utils.sample_ellipsoid([0, 0], np.eye(2)),
    ],
)
def test_what_is_deprecated_warns_at_the_users_line(real, script):
    for package in (real, emcee):
        with warnings.catch_warnings(record=True, action="always") as caught:
            script(package)
        (warning,) = (one for one in caught if one.category is DeprecationWarning)
    assert warning.filename in (__file__, run.__code__.co_filename)


def test_autocorrelation_times_are_the_same(real):
    chain = run(steps=3000).get_chain()
    cases = [(chain, {}), (chain[:, 0], {"has_walkers": False}), (chain[..., 0], {"c": 3})]
    for x, options in [*cases, (chain[:, 0, 0], {}), (chain[:40], {})]:
        ours, theirs = (e.autocorr.integrated_time(x, quiet=True, **options) for e in (emcee, real))
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)
    ours, theirs = (e.autocorr.function_1d(chain[:, 0, 0]) for e in (emcee, real))
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_stored_steps_are_sliced_alike(real):
    ours, theirs = run(with_blobs, 200), run(with_blobs, 200, backend=real.backends.Backend())
    for options in ({"thin": 7, "discard": 5}, {"flat": True, "thin": 2}):
        np.testing.assert_array_equal(ours.get_chain(**options), theirs.get_chain(**options))
        np.testing.assert_array_equal(ours.get_blobs(**options), theirs.get_blobs(**options))
    np.testing.assert_array_equal(ours.acceptance_fraction, theirs.acceptance_fraction)
    times = [made.get_autocorr_time(thin=2, discard=10, tol=0) for made in (ours, theirs)]
    np.testing.assert_allclose(*times)


@pytest.mark.parametrize("dtype", [None, [("sum", float), ("product", float)]])
def test_files_pass_back_and_forth(real, dtype, tmp_path):
    pytest.importorskip("h5py")
    path, start, chain = tmp_path / "chain.h5", START, np.empty((0, 8, 2))
    for package, reader in [(emcee, real), (real, emcee), (emcee, real)]:
        backend = package.backends.HDFBackend(path, name="run")
        made = sampler(with_blobs, package, backend=backend, blobs_dtype=dtype)
        made.run_mcmc(start, 5)
        read = reader.backends.HDFBackend(path, name="run", read_only=True)
        np.testing.assert_array_equal(read.get_chain()[:-5], chain)
        start, chain = None, read.get_chain()
        np.testing.assert_array_equal(chain, made.get_chain())
        np.testing.assert_array_equal(read.get_blobs(flat=True), made.get_blobs(flat=True))
        np.testing.assert_allclose(read.get_log_prob(), -0.5 * np.sum(chain**2, axis=2))
        moved = np.any(np.diff([START, *chain], axis=0) != 0, axis=2)
        np.testing.assert_array_equal(read.accepted, moved.sum(axis=0))
        np.random.RandomState().set_state(read.random_state)
