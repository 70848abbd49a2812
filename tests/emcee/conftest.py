import numpy as np
import pytest


@pytest.fixture(autouse=True)
def restore_the_global_generator():
    before = np.random.get_state()
    yield
    np.random.set_state(before)


@pytest.fixture
def real():
    return pytest.importorskip("emcee")
