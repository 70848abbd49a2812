import errno
import json
import os
import signal
import time

import numpy as np
import pytest

import mhkernels as mh
from mhkernels.run.storage import checkpoint

from .common import START, Counted, assert_same_draws, interrupt, python, skewed

pytestmark = pytest.mark.usefixtures("short_runs_are_intended")


def sample(function=skewed, start=START, **options):
    return mh.sample(function, start, **{"seed": 1, "compile": False, **options})


def test_a_run_cut_short_anywhere_goes_on_without_repeating_its_work(tmp_path):
    expected = sample(whole := Counted())
    for at in np.geomspace(10, whole.calls - 1, 7).astype(int):
        path = tmp_path / f"{at}.npz"
        with pytest.raises(KeyboardInterrupt):
            sample(Counted(at, interrupt), checkpoint=path)
        fit = sample(rest := Counted(), checkpoint=path)
        assert_same_draws(fit, expected)
        assert fit.evaluations == at - 1 + rest.calls
        if 200 < at < whole.calls // 4:
            assert rest.calls < whole.calls - at // 2


def test_a_finished_run_is_only_checked(path):
    expected = sample(checkpoint=path)
    assert_same_draws(sample(again := Counted(), checkpoint=path), expected)
    assert again.calls < 20


def test_without_a_seed_the_file_has_it(path):
    first = sample(seed=None, draws=100, checkpoint=path)
    second = sample(seed=None, draws=200, checkpoint=path)
    assert_same_draws(second, sample(seed=first.seed, draws=200))


def test_a_higher_ess_goes_on(path):
    first = sample(ess=400, checkpoint=path)
    second = sample(ess=4000, checkpoint=path)
    np.testing.assert_array_equal(second.draws[:, : first.draws.shape[1]], first.draws)
    assert second.converged and second.summary()[["ess_bulk", "ess_tail"]].min(axis=None) >= 4000


def test_fewer_draws_than_the_file_has(path):
    expected = sample(draws=900)
    sample(draws=600, checkpoint=path)
    short = sample(draws=300, checkpoint=path)
    assert_same_draws(short, sample(draws=300))
    assert mh.load(path).draws.shape[1] == 600
    assert_same_draws(short.extend(600), expected)
    assert_same_draws(short.extend(100), sample(draws=400))
    assert_same_draws(short.extend(600, checkpoint=path), expected)
    short.save(path)
    assert_same_draws(mh.load(path).extend(600, log_density=skewed), expected)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"args": (1e-6,)}, "function or its data have changed"),
        ({"function": lambda x: skewed(x) - 0.01 * (x[0] - START[0]) ** 2}, "have changed"),
        ({"seed": 2}, "seed"),
        ({"thin": 2}, "thin"),
        ({"chains": 3}, "chains"),
        ({"start": START + 1}, "start"),
        ({"names": ["a", "b"]}, "names"),
        ({"bounds": [(-9, 9), (-9, 9)]}, "bounds"),
        ({"moves": mh.RandomWalk()}, "moves"),
        ({"derived": lambda x: {"y": x[0]}}, "derived"),
    ],
)
def test_another_run_is_refused(path, change, named):
    sample(draws=20, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=named):
        sample(draws=40, checkpoint=path, **change)
    assert path.read_bytes() == before


def test_a_change_is_noticed_in_warm_up_too(path):
    with pytest.raises(KeyboardInterrupt):
        sample(Counted(100, interrupt), checkpoint=path)
    with pytest.raises(ValueError, match="have changed"):
        sample(lambda x: skewed(x) - (x[0] - START[0]) ** 2, checkpoint=path)


def test_a_discard_does_not_reach_the_checkpoint(path):
    fit = sample(draws=50, checkpoint=path)
    with pytest.raises(ValueError, match="discarded"):
        fit.discard(10).extend(10, checkpoint=path)
    assert_same_draws(mh.load(path), fit)


@pytest.mark.parametrize("content", [b"", b"a thesis", b"PK\x03\x04 cut short"])
def test_a_foreign_or_damaged_file_is_left_alone(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"damaged.*left as it is"):
        sample(checkpoint=path)
    assert path.read_bytes() == content


def test_two_runs_cannot_share_a_file(path):
    other = sample(draws=10)

    def intrude():
        with pytest.raises(RuntimeError, match="in use"):
            sample(checkpoint=path)
        with pytest.raises(RuntimeError, match="in use"):
            other.save(path)

    assert sample(Counted(100, intrude), checkpoint=path).converged
    other.save(path)


def test_a_full_disk_costs_neither_the_checkpoint_nor_the_run(path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    first = sample(draws=100, checkpoint=path)
    monkeypatch.setattr(os, "fsync", full)
    monkeypatch.setattr(checkpoint, "LEAST_SECONDS", 0.0)
    with pytest.warns(RuntimeWarning, match="No space left") as warned:
        fit = sample(draws=200, checkpoint=path)
    assert sum(one.category is RuntimeWarning for one in warned) == 1
    assert_same_draws(fit, sample(draws=200))
    with pytest.raises(OSError, match="No space left"):
        fit.save(path)
    with pytest.raises(OSError, match="No space left"):
        sample(checkpoint=path.with_name("new.npz"))
    assert_same_draws(mh.load(path), first)
    assert not list(path.parent.glob(".*partial"))


def run_kills(count):
    with python("-m", "tests.run.kills", count) as child:
        return json.loads(child.stdout.read())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_kills_at_random_moments():
    tally = run_kills(8)
    assert (tally["kills"], tally["exact"], tally["litter"]) == (8, 8, 0)


SLOW_SCRIPT = """
import concurrent.futures, multiprocessing, sys, time
import mhkernels as mh
from tests.run.common import START, skewed

def slow(x):
    time.sleep(0.005)
    return skewed(x)

# Workers that are forked while the lock is held, and that outlive this process.
pool = multiprocessing.get_context("fork").Pool(2, maxtasksperchild=20)
mh.sample(slow, START, draws=2000, pool=pool, compile=False, checkpoint=sys.argv[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_script_frees_its_file_and_has_kept_its_work(path):
    with python("-c", SLOW_SCRIPT, path, start_new_session=True) as child:
        try:
            while not path.exists() or mh.load(path).evaluations < 100:
                assert child.poll() is None
                time.sleep(0.05)
            with pytest.raises(RuntimeError, match="in use"):
                sample(seed=None, draws=2000, checkpoint=path)
            os.killpg(child.pid, signal.SIGSTOP)
            child.kill()
            child.wait()
            fit = sample(seed=None, draws=2000, checkpoint=path)
        finally:
            os.killpg(child.pid, signal.SIGKILL)
    assert_same_draws(fit, sample(seed=fit.seed, draws=2000))


def funnel(x):
    return -(x[0] ** 2) / 18 - 2 * x[0] - 0.5 * np.sum(x[1:] ** 2) * np.exp(-x[0])


def banana(x):
    return -((1 - x[0]) ** 2) / 20 - 5 * (x[1] - x[0] ** 4) ** 2


def two_modes(x):
    return np.logaddexp(-0.5 * np.sum((x - 5) ** 2), -0.5 * np.sum((x + 5) ** 2))


def structured(k, t, w, z):
    return -0.3 * k + 2 * np.cos(t) + np.sum(np.log(w)) - 0.5 * np.sum((z - k) ** 2)


def groups(a, mu, y):
    return -0.5 * (y - a) ** 2, -0.5 * (a - mu) ** 2, -0.5 * mu**2


HARD = {
    "funnel": (funnel, np.ones(5), {"ess": 2000}),
    "modes": (two_modes, np.zeros(2), {}),
    "ladder": (two_modes, np.zeros(2), {"moves": mh.Tempering(), "ess": 200}),
    "ensemble": (skewed, START, {"moves": mh.Stretch(), "ess": 200}),
    "banana": (banana, np.zeros(2), {"ess": 3000, "seed": 8}),
    "late start": (skewed, [900.0, 0.0], {"moves": mh.RandomWalk(scale=0.5), "ess": 200}),
    "terms": (groups, {"a": np.zeros(40), "mu": 0.0}, {"args": (np.arange(40.0),), "terms": True}),
    "structured": (
        structured,
        {"k": 1, "t": 0.1, "w": np.full(3, 1 / 3), "z": np.arange(2.0)},
        {
            "bounds": {
                "k": mh.Integer(0, 5),
                "t": mh.Periodic(0, 2 * np.pi),
                "w": mh.Simplex(),
                "z": mh.Ordered(),
            }
        },
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("function", "start", "options"), HARD.values(), ids=HARD)
def test_every_checkpoint_of_a_hard_run_leads_to_its_draws(function, start, options, path):
    """These go through windows, restarts and several modes."""
    states, write = [], checkpoint.Checkpoint.write

    def remember(file, run):
        progress, evaluations = run.progress, run.tally.evaluations
        phase = progress.attempt, run.tuning is None, evaluations.bit_length(), progress.next_check
        if not states or states[-1][0] != phase:
            write(file, run)
            states.append((phase, path.read_bytes()))

    options = {"compile": None, "max_evaluations": 10**8, **options}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "write_if_due", remember)
        expected = sample(function, start, checkpoint=path, **options)
    assert len(states) > 3 and expected.converged  # at a limit, a resumed run may end sooner
    for _, content in states:
        path.write_bytes(content)
        assert_same_draws(sample(function, start, checkpoint=path, **options), expected)
