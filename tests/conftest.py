import warnings

import pytest

import mhkernels as mh


@pytest.fixture
def no_unexpected_warnings():
    with warnings.catch_warnings():
        for category in (
            mh.ConvergenceWarning,
            mh.DensityWarning,
            mh.CompileWarning,
            RuntimeWarning,
        ):
            warnings.simplefilter("error", category)
        yield


@pytest.fixture
def short_runs_are_intended():
    with warnings.catch_warnings():
        warnings.simplefilter("error", mh.DensityWarning)
        warnings.simplefilter("ignore", mh.ConvergenceWarning)
        yield


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"
