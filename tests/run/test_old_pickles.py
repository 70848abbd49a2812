"""Pickles that release 0.1.0 made open whole."""

import lzma
import pickle

import numpy as np
import pytest

import mhkernels as mh
from mhkernels import emcee

from .common import python
from .release_0_1 import objects as old

pytestmark = pytest.mark.usefixtures("short_runs_are_intended")

SAVED = pickle.loads(lzma.decompress(old.FILE.read_bytes()))


def opened(name):
    return pickle.loads(SAVED[name][0])


@pytest.mark.parametrize("name", SAVED)
def test_each_shows_what_it_did_and_can_be_pickled_again(name):
    value = opened(name)
    np.testing.assert_equal(old.shown(value), SAVED[name][1])
    np.testing.assert_equal(old.shown(pickle.loads(pickle.dumps(value))), SAVED[name][1])


@pytest.mark.parametrize("name", ["in warm-up", "in a window", "back in warm-up"])
def test_an_unfinished_fit_goes_on(name):
    fit = opened(name)
    longer = fit.extend(20, log_density=old.normal)
    assert longer.draws.shape[1] == fit.draws.shape[1] + 20
    np.testing.assert_array_equal(longer.draws[:, :-20], fit.draws)


def test_moves_and_bounds_can_be_used():
    for move in opened("moves"):
        assert mh.sample(old.normal, old.WALKERS, moves=move, draws=30, **old.PYTHON).accepted.any()
    fit = mh.sample(old.normal, [1], bounds=opened("bounds")[0], draws=200, **old.PYTHON)
    assert {0, 1} <= set(fit.draws.ravel()) <= {0, 1, 2, 3}


def test_a_sampler_goes_on_as_one_with_new_moves_does():
    for sampler, move in zip(opened("samplers"), old.emcee_moves(), strict=True):
        new = emcee.EnsembleSampler(8, 2, old.with_blob, moves=move, compile=False)
        new.run_mcmc(sampler.get_last_sample(), 5)
        sampler.run_mcmc(None, 5)
        np.testing.assert_array_equal(sampler.get_chain()[4:], new.get_chain())
        np.testing.assert_array_equal(sampler.get_blobs(), sampler.get_chain()[..., 0])


def test_a_fresh_process_needs_no_import_first():
    script = (
        "import lzma, pickle, sys;"
        "saved = pickle.loads(lzma.decompress(open(sys.argv[1], 'rb').read()));"
        "print(pickle.loads(saved['bounds'][0])[2], pickle.loads(saved['fit'][0]).seed)"
    )
    with python("-c", script, old.FILE) as child:
        assert child.communicate()[0].split() == ["Simplex()", "5"]


def test_other_missing_modules_are_still_missing():
    with pytest.raises(ModuleNotFoundError):
        __import__("mhkernels.driver.nothing")
