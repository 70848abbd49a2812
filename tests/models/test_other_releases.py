"""Models, maxima and fits that release 0.1.0 pickled open whole."""

import lzma
import pickle

import pytest
from numpy.testing import assert_allclose

from . import release_0_1 as old

pytestmark = pytest.mark.usefixtures("short_runs_are_intended")


@pytest.mark.parametrize("kind", old.CALLS)
def test_pickles_predict_and_fit_as_a_new_model_does(kind):
    model, maximum, fit = pickle.loads(lzma.decompress(old.FILE.read_bytes()))[kind]
    new, rows = old.CALLS[kind](), old.TABLE[3:5]
    assert vars(model).keys() >= vars(new).keys()
    assert repr(maximum) == repr(new.maximize())
    assert_allclose(maximum.predict(rows), new.maximize().predict(rows))
    assert_allclose(maximum.interval(kind="profile"), new.maximize().interval(kind="profile"))

    assert fit.draws.shape[:2] == (2, 12) and repr(new) in repr(fit)
    assert_allclose(fit.predictive(rows, "mean"), fit.predictive(kind="mean")[..., 3:5])
    assert pickle.loads(pickle.dumps(fit)).predict(rows).equals(fit.predict(rows))
    assert_allclose(model.sample(**old.SAMPLING).draws, new.sample(**old.SAMPLING).draws)
