import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import types
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pytest

import mhkernels as mh
from mhkernels.target.pools import adapters, worker
from tests.run import common
from tests.run.common import START, Counted, assert_same_draws, skewed

pytestmark = pytest.mark.usefixtures("short_runs_are_intended")

SPAWN = multiprocessing.get_context("spawn")
SHORT = {"moves": mh.RandomWalk(scale=1.0), "warmup": 0, "draws": 30}


def sample(function=skewed, **options):
    return mh.sample(function, START, **{"seed": 1, "compile": False, **options})


@pytest.fixture(scope="module")
def executor():
    with ProcessPoolExecutor(2, SPAWN) as pool:
        yield pool


@pytest.fixture(scope="module")
def processes():
    with SPAWN.Pool(2) as pool:
        yield pool


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(7) as pool:
        yield pool


class MapOnly:
    """As MPI pools are. It notes the tasks of each round."""

    def __init__(self, map=map, size=None):
        self._map, self.size, self.rounds = map, size, []

    def map(self, function, tasks):
        self.rounds.append(tasks)
        return self._map(function, tasks)


@pytest.fixture(scope="module")
def map_only(executor):
    return MapOnly(executor.map)


@contextlib.contextmanager
def dask_client(workers, threads):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    local["scheduler_kwargs"] = {"dashboard": False}
    with (
        distributed.LocalCluster(n_workers=workers, threads_per_worker=threads, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def dask():
    with dask_client(workers=2, threads=1) as client:
        yield client


@pytest.mark.parametrize("kind", ["executor", "processes", "threads", "map_only", "dask"])
def test_every_pool_gives_the_draws_of_none(kind, request):
    options = {"moves": mh.Independence(), "draws": 40, "warmup": 10} if kind == "dask" else {}
    fit = sample(lambda x: skewed(x), pool=request.getfixturevalue(kind), **options)
    expected = sample(**options)
    assert_same_draws(fit, expected)
    assert fit.evaluations == expected.evaluations


def curved(x, y):
    return -np.sum(np.logaddexp(0.0, x[0] * y - x[1])) / len(y) - 0.5 * np.sum(x**2)


@pytest.mark.parametrize("kind", ["executor", "threads"])
def test_workers_compile_what_the_caller_would(kind, request):
    options = {"args": (np.linspace(-2, 2, 101),), "compile": None}
    fit = sample(curved, pool=request.getfixturevalue(kind), **options)
    assert fit.compiled
    assert_same_draws(fit, sample(curved, **options))


def test_what_compiled_code_declines_goes_to_python(threads):
    def fragile(x):
        return skewed(x) + np.linalg.cholesky(np.eye(2) * (1.5 - x[0]))[0, 0]

    options = {**SHORT, "draws": 200, "compile": True}
    with pytest.warns(mh.DensityWarning, match="LinAlgError"):
        fit, expected = sample(fragile, pool=threads, **options), sample(fragile, **options)
    assert_same_draws(fit, expected)
    assert fit.failures["LinAlgError"].count == expected.failures["LinAlgError"].count


@pytest.mark.parametrize("size", [6, 32])
def test_batches_keep_more_workers_busy_than_there_are_chains(size):
    def gaussian(x):
        return -0.5 * x @ x

    fit = mh.sample(gaussian, np.ones(5), seed=1, compile=False, draws=8, pool=MapOnly(size=size))
    fit.extend(2000, pool=(pool := MapOnly(size=size)))
    points = np.array([sum(len(task.points) for task in tasks) for tasks in pool.rounds])
    assert points.sum() / np.ceil(points / size).sum() > 0.7 * size


class Heavy:
    """Leaves a mark in `folder` each time that it arrives in a process."""

    def __init__(self, folder, megabytes=50):
        self.folder, self.data = folder, np.zeros(megabytes * 2**17)

    def __setstate__(self, state):
        vars(self).update(state)
        with open(self.folder / str(os.getpid()), "a") as file:
            file.write("x")

    def log_density(self, x):
        return skewed(x) + self.data[-1]


@pytest.mark.parametrize("kind", ["executor", "processes", "map_only", "dask"])
def test_data_travel_once_per_worker(kind, request, tmp_path):
    pool = request.getfixturevalue(kind)
    assert_same_draws(sample(Heavy(tmp_path).log_density, pool=pool, **SHORT), sample(**SHORT))
    assert {file.read_text() for file in tmp_path.iterdir()} == {"x"}
    if kind == "map_only":
        assert not any(isinstance(task.source, bytes) for tasks in pool.rounds for task in tasks)


@pytest.mark.parametrize("size", [2, None])
def test_workers_on_other_machines_get_a_few_copies(size, executor, tmp_path, monkeypatch):
    monkeypatch.setattr(
        adapters.MapAdapter, "_share", lambda *_: worker.SharedFile("elsewhere", "", ())
    )
    pool, options = MapOnly(executor.map, size), {**SHORT, "draws": 200}
    fit = sample(Heavy(tmp_path, 1).log_density, pool=pool, **options)
    assert_same_draws(fit, sample(**options))
    assert {file.read_text() for file in tmp_path.iterdir()} == {"x"}
    assert 0 < sum(isinstance(task.source, bytes) for tasks in pool.rounds for task in tasks) < 30


class Stateful:
    def __call__(self, x):
        self.x = x
        time.sleep(0.005)
        return skewed(self.x)


def test_threads_of_a_dask_worker_do_not_share_the_function():
    with dask_client(workers=1, threads=4) as client:
        assert_same_draws(sample(Stateful(), pool=client, **SHORT), sample(**SHORT))


SCRATCH = np.zeros(2)


def through_a_global(x):
    SCRATCH[:] = x
    time.sleep(0.005)
    return skewed(SCRATCH)


def test_nor_do_they_share_a_module():
    with dask_client(workers=1, threads=4) as client:
        assert_same_draws(sample(through_a_global, pool=client, **SHORT), sample(**SHORT))


def test_a_pool_of_threads_that_garbles_a_global_takes_turns(threads):
    with pytest.warns(mh.DensityWarning, match="take turns"):
        fit = sample(through_a_global, pool=threads, **SHORT)
    assert_same_draws(fit, sample(**SHORT))


def sleeps_in_the_tail(x):
    time.sleep(1000 * (x[0] > 3))
    return skewed(x)


def test_a_timeout_frees_a_hung_worker_and_names_the_point(executor):
    sample(sleeps_in_the_tail, pool=executor, **SHORT | {"draws": 1})  # starts the workers
    fit = sample(sleeps_in_the_tail, pool=executor, timeout=1.5, **SHORT | {"draws": 10**6})
    assert "had not returned at x[0]=3" in fit.problems[0].replace("=4", "=3")
    assert_same_draws(sample(pool=executor, **SHORT), sample(**SHORT))


def held_by_worker():
    return len(worker._HELD)


def test_workers_drop_the_data_of_earlier_runs(executor, dask):
    for shift in range(3):
        for pool in (executor, dask):
            fit = sample(args=(shift,), pool=pool, **{**SHORT, "draws": 3})
            np.testing.assert_array_equal(fit.log_density, skewed(fit.draws, shift))
    assert executor.submit(held_by_worker).result() == 1
    assert set(dask.run(held_by_worker).values()) == {0}


class Awkward(Exception):
    def __init__(self, what, where):
        super().__init__(f"{what} at {where}")


@pytest.mark.parametrize(
    ("error", "raised"),
    [(lambda: KeyError("oops"), KeyError), (lambda: Awkward("oops", 1), RuntimeError)],
)
def test_a_bug_in_a_worker_brings_its_traceback(executor, error, raised):
    def buggy(x):
        if x[0] > 1.5:
            raise error()
        return skewed(x)

    with pytest.raises(raised, match=r"(?s)oops.*in buggy.*x\[0\]="):
        sample(buggy, pool=executor, **SHORT)
    assert_same_draws(mh.last_fit().extend(log_density=skewed), sample(**SHORT))


class Dying:
    """Kills the worker that makes its `at`-th call, once."""

    def __init__(self, mark, at):
        self.mark, self.parent = mark, os.getpid()
        self.counted = Counted(at, self.die)

    def die(self):
        if os.getpid() != self.parent and not self.mark.exists():
            self.mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def __call__(self, x):
        return self.counted(x)


def test_dask_goes_on_when_a_worker_is_killed(dask, tmp_path):
    fit = sample(Dying(mark := tmp_path / "died", 20), pool=dask, **SHORT)
    assert mark.exists()
    assert_same_draws(fit, sample(**SHORT))
    dask.wait_for_workers(2)


@pytest.mark.parametrize(
    ("make", "raised"),
    [
        (lambda: ProcessPoolExecutor(1, SPAWN), BrokenProcessPool),
        (lambda: SPAWN.Pool(1), RuntimeError),
    ],
)
def test_other_pools_report_a_killed_worker_and_lose_nothing(make, raised, tmp_path):
    with make() as pool, pytest.raises(raised, match=r"terminated|died"):
        sample(Dying(tmp_path / "died", 60), pool=pool, **SHORT)
    assert mh.last_fit().draws.shape[1] > 10
    assert_same_draws(mh.last_fit().extend(pool=None), sample(**SHORT))


def test_a_fit_outlives_its_pool():
    with ThreadPoolExecutor(2) as pool:
        fit = sample(pool=pool, **SHORT)
    with pytest.raises(RuntimeError, match="takes pool="):
        fit.extend(5)
    assert_same_draws(fit.extend(5, pool=None), sample(**{**SHORT, "draws": 35}))


def test_a_timeout_does_not_wait_for_a_hung_worker(threads, monkeypatch):
    clock, late, release = time.monotonic, [], threading.Event()
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(late))
    function = Counted(50, lambda: (late.append(2000), release.wait()))
    try:
        partial = sample(function, pool=threads, timeout=1000, **SHORT)
    finally:
        release.set()
    assert "timeout" in partial.problems[0]
    assert_same_draws(partial.extend(pool=None), sample(**SHORT))


def test_only_processes_need_a_function_that_pickles(executor, threads):
    lock = threading.Lock()

    def locked(x):
        with lock:
            return skewed(x)

    assert_same_draws(sample(locked, pool=threads, **SHORT), sample(**SHORT))
    with pytest.raises(TypeError, match="cannot be sent"):
        sample(locked, pool=executor)


def test_a_module_that_workers_lack_is_named(executor, monkeypatch):
    monkeypatch.setitem(sys.modules, "only_here", module := types.ModuleType("only_here"))
    with pytest.raises(RuntimeError, match="only_here"):
        sample(lambda x, module: skewed(x), args=(module,), pool=executor)


def test_globals_that_workers_lack_are_noticed(executor, monkeypatch):
    monkeypatch.setattr(common, "START", START + 1)
    with pytest.raises(ValueError, match="in the pool's workers"):
        sample(lambda x: skewed(x - common.START), pool=executor)


@pytest.mark.parametrize("pool", [4, ThreadPoolExecutor])
def test_what_is_no_pool_is_named(pool):
    with pytest.raises(TypeError, match="pool must be"):
        sample(pool=pool)
