"""Numbers that float64 cannot hold: large integers among the blobs, and `longdouble` walkers."""

import numpy as np
import pytest

import mhkernels as mh
from mhkernels import emcee
from mhkernels.emcee import moves
from mhkernels.emcee.backends import Backend, HDFBackend, TempHDFBackend

from .models import START, gaussian, run, sampler

pytestmark = pytest.mark.filterwarnings("ignore::mhkernels.CompileWarning")
extended = pytest.mark.skipif(
    np.finfo(np.longdouble).eps == np.finfo(float).eps, reason="longdouble is float64 here"
)
ODD = 2**60 + 1
FAR = 2.0  # no walker starts beyond this


def label(x, large=ODD):
    return large if x[0] > FAR else 3


def labelled(x, large=ODD):
    return gaussian(x), label(x, large)


def beside_a_float(x):
    return gaussian(x), x[0], label(x)


class InPython(moves.StretchMove):
    def propose(self, model, state):
        return super().propose(model, state)


INTEGERS = {
    "from the start": (lambda x: (gaussian(x), ODD + int(10 * x[0])), None),
    "later": (labelled, None),
    "negative": (lambda x: (gaussian(x), -label(x)), None),
    "in an array": (lambda x: (gaussian(x), np.array([1, label(x)])), None),
    "beside a float from the start": (lambda x: (gaussian(x), x[0], ODD), None),
    "beside a float later": (beside_a_float, None),
    "in a field": (beside_a_float, [("x", float), ("label", np.int64)]),
    "unsigned": (lambda x: labelled(x, 2**63 + 1), np.uint64),
    "beyond 64 bits from the start": (lambda x: (gaussian(x), 2**70 + 1), None),
    "beyond 64 bits later": (lambda x: labelled(x, 2**70 + 1), None),
    "beyond 64 bits by arithmetic": (lambda x: (gaussian(x), label(x) * 1001), None),
    "beyond any float": (lambda x: labelled(x, 10**400 + 1), None),
}
WAYS = {"compiled": {}, "uncompiled": {"compile": False}, "propose": {"moves": InPython()}}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", INTEGERS)
def test_integer_blobs_are_exact(name, way):
    function, dtype = INTEGERS[name]
    made = run(function, 1, blobs_dtype=dtype, **WAYS[way])
    list(made.sample(made.run_mcmc(None, 200), iterations=100))
    chain = made.get_chain(flat=True)
    assert chain[:8, 0].max() < FAR < chain[:, 0].max()
    found = [np.array(blob, object).ravel().tolist() for blob in made.get_blobs(flat=True).tolist()]
    assert found == [np.array(function(x)[1:], object).ravel().tolist() for x in chain]


def test_blobs_keep_their_type_and_stay_compiled_where_it_holds_them():
    assert run(labelled, 300, compile=True).get_blobs().dtype == np.int64
    assert run(lambda x: (gaussian(x), 1e40 * x[0]), compile=True).get_blobs().dtype == np.float64


@pytest.mark.parametrize("way", WAYS)
def test_an_integer_that_overflows_the_chosen_type_raises(way):
    with pytest.raises(OverflowError):
        run(labelled, 300, args=[2**40], blobs_dtype=np.int32, **WAYS[way])


def test_a_file_keeps_large_integers_or_refuses_them():
    pytest.importorskip("h5py")
    with TempHDFBackend() as backend:
        assert run(labelled, 300, backend=backend).get_blobs().max().item() == ODD
    with TempHDFBackend() as backend, pytest.raises(OverflowError, match="blobs_dtype"):
        run(beside_a_float, 300, backend=backend)


CENTRE, WIDTH = np.longdouble(58000), 2.0**-40  # an eighth of the gap between float64s there


def narrow(x):
    return gaussian((x - CENTRE) / WIDTH)


@extended
@pytest.mark.parametrize(
    "move",
    [
        moves.StretchMove(),
        moves.DEMove(),
        moves.DESnookerMove(),
        moves.WalkMove(),
        moves.KDEMove(),
        moves.GaussianMove(2 * WIDTH**2),
    ],
    ids=lambda move: type(move).__name__,
)
def test_longdouble_walkers_sample_what_float64_cannot_resolve(move):
    start = CENTRE + WIDTH * np.random.default_rng(1).standard_normal((32, 2))
    with pytest.warns(mh.CompileWarning, match="longdouble"):
        made = run(narrow, 600, start=start, moves=move, backend=Backend(np.longdouble))
    assert made.acceptance_fraction.min() > 0.05
    squares = (((made.get_chain() - CENTRE) / WIDTH).astype(float) ** 2).swapaxes(0, 1)
    assert np.all(abs(squares.mean(axis=(0, 1)) - 1) < 6 * mh.diagnostics.mcse(squares))


@extended
def test_a_backend_that_would_round_the_walkers_says_so():
    start = CENTRE + WIDTH * START
    with pytest.warns(RuntimeWarning, match="dtype=np.longdouble"):
        state = sampler(narrow).run_mcmc(start, 5)
    assert emcee.walkers_independent(state.coords)
    assert not emcee.walkers_independent(state.coords.astype(float))


@extended
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_longdouble_file_resumes_exactly_without_being_told_its_type():
    pytest.importorskip("h5py")
    start = CENTRE + WIDTH * START
    with TempHDFBackend(np.longdouble) as backend:
        run(narrow, 12, start=start, backend=backend)
        again = sampler(narrow, backend=HDFBackend(backend.filename, "test"))
        again.run_mcmc(None, 18)
        whole = run(narrow, start=start, backend=Backend(np.longdouble))
        np.testing.assert_array_equal(again.get_chain(), whole.get_chain())
        again.reset()
        assert again.backend.dtype == np.longdouble


@extended
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_starting_points_about_a_longdouble_are_not_rounded():
    centre = np.full(2, CENTRE)
    assert emcee.walkers_independent(emcee.utils.sample_ball(centre, [WIDTH] * 2, 8))
    assert emcee.walkers_independent(emcee.utils.sample_ellipsoid(centre, WIDTH**2 * np.eye(2), 8))
