import json
import os
import pickle
import re
import shutil
import stat
import warnings

import numpy as np
import pandas as pd
import pytest

import mhkernels as mh
from mhkernels.run.storage import npz, state

from . import version1
from .common import ROOT, START, assert_same_draws, python, skewed

pytestmark = pytest.mark.usefixtures("short_runs_are_intended")


@pytest.fixture(scope="module")
def rich():
    """With every kind of content: bounds, derived quantities, failures and discarded draws."""
    with warnings.catch_warnings(action="ignore"):
        return version1.sample()


@pytest.fixture
def other_engine(monkeypatch):
    """Call this to turn into a release that cannot read the state in the files written so far."""
    return lambda: monkeypatch.setattr(state, "_engine", lambda: {"revision": "later"})


def assert_shows_the_same(fit, expected):
    assert_same_draws(fit, expected)
    for name in ("names", "seed", "evaluations", "compiled", "converged", "problems"):
        assert getattr(fit, name) == getattr(expected, name)
    np.testing.assert_array_equal(fit.start, expected.start)
    pd.testing.assert_frame_equal(fit.summary(), expected.summary())
    pd.testing.assert_frame_equal(fit.modes, expected.modes)
    pd.testing.assert_series_equal(fit.acceptance, expected.acceptance)
    assert repr(fit.failures) == repr(expected.failures)


def rewrite(path, **changes):
    with np.load(path) as file:
        arrays = {**file, **changes}
    np.savez(path, **arrays)


def test_a_loaded_fit_shows_all_that_the_saved_one_did(rich, path):
    rich.save(path)
    assert_shows_the_same(mh.load(path), rich)
    assert os.listdir(path.parent) == [path.name]


def test_numpy_alone_reads_the_file(rich, path):
    rich.save(path)
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    metadata = json.loads(arrays["metadata"].item(), parse_constant=pytest.fail)
    assert (metadata["format"], metadata["version"], metadata["seed"]) == ("mhkernels", 1, 7)
    assert arrays["names"].tolist() == ["mu[0]", "mu[1]", "scale", "phase", "k"]
    assert arrays["derived_names"].tolist() == ["scaled[0]", "scaled[1]", "variance"]
    np.testing.assert_array_equal(arrays["draws"], rich.draws)
    np.testing.assert_array_equal(arrays["log_density"], rich.log_density)
    np.testing.assert_array_equal(arrays["derived"][..., 2], rich["variance"])
    np.testing.assert_array_equal(arrays["flags"] == 2, rich.accepted)


def test_only_the_draws_shown_are_written_and_only_once(path):
    fit = mh.sample(skewed, START, moves=mh.RandomWalk(scale=1.0), draws=200_000, seed=1)
    shown = fit.discard(100_000)
    shown.save(path)
    needed = shown.draws.nbytes + shown.log_density.nbytes + shown.accepted.nbytes
    assert needed < path.stat().st_size < needed + 50_000
    assert_same_draws(mh.load(path), shown)


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 0, 2), (100_000,), (3, 70_000), (2, 9, 9_000)])
def test_strided_arrays_of_any_size_are_written_as_numpy_would(shape, path):
    array = np.random.default_rng(0).random((*shape, 2))[..., 1]
    npz.write({"a": array}, path, path.with_suffix(".partial"))
    with np.load(path) as file:
        np.testing.assert_array_equal(file["a"], array, strict=True)


@pytest.mark.parametrize("later_release", [False, True])
def test_the_version_1_fixture_opens_whole(later_release, other_engine):
    if later_release:
        other_engine()
    fit = mh.load(version1.FILE)
    expected = pd.read_csv(version1.SUMMARY, index_col=0)
    pd.testing.assert_frame_equal(fit.summary()[expected.columns], expected)
    with np.load(version1.FILE) as file:
        np.testing.assert_array_equal(fit.draws, file["draws"])
        np.testing.assert_array_equal(fit.acceptance, file["acceptance"])
        assert fit.acceptance.index.tolist() == file["move_names"].tolist()
    assert (fit.seed, fit.draws.shape, fit["k"].dtype) == (7, (2, 80, 5), np.int64)
    point = {name: fit[name][1, 5] for name in ("mu", "scale", "phase", "k")}
    assert fit.log_density[1, 5] == pytest.approx(version1.log_density(**point))
    np.testing.assert_allclose(fit["scaled"], fit["mu"] * fit["scale"][..., None])


def test_another_engine_opens_everything_and_goes_on(rich, path, other_engine):
    rich.save(path)
    other_engine()
    old = mh.load(path)
    assert_shows_the_same(old, rich)
    assert_same_draws(old.discard(10), rich.discard(10))
    pd.testing.assert_series_equal(old.discard(10).acceptance, rich.discard(10).acceptance)
    with warnings.catch_warnings(action="ignore"):
        longer = old.extend(10, log_density=version1.log_density, derived=version1.derived)
    assert longer.draws.shape[1] == rich.draws.shape[1] + 10
    np.testing.assert_array_equal(longer.draws[:, :-10], rich.draws)
    old.save(path)
    assert_shows_the_same(mh.load(path), rich)


def test_another_engine_keeps_modes_and_leaves_a_finished_checkpoint_alone(path, other_engine):
    fit = mh.sample(skewed, START, seed=1, checkpoint=path)
    before = path.read_bytes()
    other_engine()
    assert len(fit.modes) and fit.converged
    assert_shows_the_same(mh.load(path), fit)
    assert_shows_the_same(mh.sample(skewed, START, seed=1, checkpoint=path), fit)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"record"', b'"os.system"'),
        (b'"searched":', b'"added":0,"searched":'),
        (b',"searched":true', b""),
        (b'"iteration":100,"reached":', b'"reached":100,"iteration":'),
        (b'"attempt":0', b'"attempt":null'),
        (b"<f8", b"|O"),
    ],
)
def test_a_state_of_another_shape_is_never_built(rich, path, old, new):
    rich.save(path)
    with np.load(path) as file:
        text = file["state"].tobytes()
    assert old in text
    rewrite(path, state=np.frombuffer(text.replace(old, new), np.uint8))
    fit = mh.load(path)
    assert_shows_the_same(fit, rich)
    assert fit._run.tuning is None


def test_renaming_classes_and_fields_keeps_the_continuation_exact(path, tmp_path):
    mh.sample(skewed, START, draws=50, seed=1, compile=False).save(path)
    renames = {
        "Progress": "SamplerState",
        "Tuning": "Adapted",
        "Chains": "Ensemble",
        "Settings": "Options",
        "next_check": "check_at",
        "mode_weights": "masses",
        "reached": "filled",
        "kept": "stop_row",
    }
    package = shutil.copytree(ROOT / "mhkernels", tmp_path / "mhkernels")
    for file in package.rglob("*.py"):
        if file.relative_to(package).parts[0] not in ("kernels", "compiler", "support"):
            words = rf"\b({'|'.join(renames)})\b"
            file.write_text(re.sub(words, lambda word: renames[word[0]], file.read_text()))
    script = (
        "import sys, mhkernels as mh; from tests.run.common import skewed;"
        "fit = mh.load(sys.argv[1]); assert type(fit._run.tuning).__name__ == 'Adapted';"
        "fit.extend(50, log_density=skewed).save(sys.argv[1])"
    )
    with python("-c", script, path, cwd=tmp_path) as child:
        assert child.wait() == 0
    expected = mh.sample(skewed, START, draws=150, seed=1, compile=False)
    assert_same_draws(mh.load(path).extend(50, log_density=skewed), expected)


class Trap:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_a_pickle_in_the_file_is_not_run(rich, path):
    rich.save(path)
    rewrite(path, draws=np.array([Trap(sprung := path.with_name("sprung"))]))
    with pytest.raises(ValueError, match="not a saved fit"):
        mh.load(path)
    assert not sprung.exists()


def test_a_newer_format_is_named(rich, path):
    rich.save(path)
    rewrite(path, metadata=np.array(json.dumps({"format": "mhkernels", "version": 2})))
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        mh.load(path)


def test_other_files_are_named(path):
    with pytest.raises(FileNotFoundError):
        mh.load(path)
    np.savez(path, draws=np.zeros(3))
    with pytest.raises(ValueError, match="not a saved fit"):
        mh.load(path)


def test_truncation_is_named(rich, path):
    rich.save(path)
    whole = path.read_bytes()
    for length in (0, 1, 100, len(whole) // 2, len(whole) - 30, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged"):
            mh.load(path)


def test_a_flipped_byte_is_named_or_changes_nothing(rich, path):
    rich.save(path)
    whole, arrays = path.read_bytes(), npz.read(path)
    header = whole.index(b"draws.npy")
    places = [*range(0, len(whole), 499), *range(header - 30, header + 130)]
    noticed = 0
    for place in (*places, *range(len(whole) - 200, len(whole))):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 2]) + whole[place + 1 :])
        try:
            mh.load(path)
        except ValueError as error:
            assert "damaged" in str(error)
            noticed += 1
        else:  # a time stamp, say
            np.testing.assert_equal(npz.read(path), arrays)
    assert noticed > len(places)


def test_saving_follows_links_and_keeps_permissions(rich, path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    rich.save(link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert_same_draws(mh.load(path), rich)


def test_bad_places_are_named(rich, tmp_path):
    with pytest.raises(FileNotFoundError, match="no such folder"):
        rich.save(tmp_path / "missing" / "run.npz")
    with pytest.raises(IsADirectoryError):
        rich.save(tmp_path)
    with pytest.raises(TypeError, match="path"):
        mh.sample(skewed, START, checkpoint=True)


def test_a_pickled_fit_goes_on():
    fit = mh.sample(skewed, START, draws=50, seed=1)
    copy = pickle.loads(pickle.dumps(fit))
    assert_same_draws(copy.extend(50, log_density=skewed), fit.extend(50))


def test_another_process_loads_and_goes_on(path):
    mh.sample(skewed, START, draws=500, seed=1).save(path)
    script = (
        "import sys, mhkernels as mh; from tests.run.common import skewed;"
        "mh.load(sys.argv[1]).extend(500, log_density=skewed).save(sys.argv[1])"
    )
    with python("-c", script, path) as child:
        assert child.wait() == 0
    assert_same_draws(mh.load(path), mh.sample(skewed, START, draws=1000, seed=1))
