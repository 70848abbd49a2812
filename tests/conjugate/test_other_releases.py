"""Posteriors that release 0.1.0 pickled open whole."""

import pickle

import pytest

from . import release_0_1 as old


@pytest.mark.parametrize("kind", old.CALLS)
def test_pickles_equal_new_posteriors(kind):
    opened, new = pickle.loads(old.FILE.read_bytes())[kind], old.CALLS[kind]()
    assert vars(opened).keys() >= vars(new).keys()
    assert repr(opened) == repr(new)
    assert opened.log_evidence == pytest.approx(new.log_evidence)
