"""Identities, interruptions and limits of the layer itself."""

import copy
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mhkernels as mh
from mhkernels import emcee
from mhkernels.emcee import EnsembleSampler, moves
from mhkernels.emcee.backends import Backend, HDFBackend, TempHDFBackend

from .models import START, gaussian, run, sampler, with_blobs

same = np.testing.assert_array_equal
MIXED = [(moves.StretchMove(), 2), (moves.WalkMove(), 1), (moves.GaussianMove(0.5), 1)]


@pytest.mark.parametrize("move", [None, MIXED], ids=["stretch", "mixed"])
def test_draws_do_not_depend_on_how_a_run_is_cut(move):
    whole = run(with_blobs, 1100, moves=move, compile=True)
    made = sampler(with_blobs, moves=move)
    made.run_mcmc(START, 7)
    for state in made.sample(made.run_mcmc(None, 3), iterations=5000):
        same(state.coords, whole.get_chain()[made.iteration - 1])
        if made.iteration == 50:
            break
    made = pickle.loads(pickle.dumps(made))
    coords, log_prob, random_state, blobs = made.run_mcmc(None, 1000)
    with pytest.warns(DeprecationWarning):
        made.run_mcmc(coords, 50, log_prob0=log_prob, rstate0=random_state, blobs0=blobs)
    same(made.get_chain(), whole.get_chain())
    same(made.get_blobs(), whole.get_blobs())
    same(made.acceptance_fraction, whole.acceptance_fraction)


def test_draws_do_not_depend_on_how_the_function_is_evaluated():
    expected = run(compile=True).get_chain()
    same(run(compile=False).get_chain(), expected)
    same(run(lambda xs: -0.5 * np.sum(xs**2, axis=1), vectorize=True).get_chain(), expected)
    names = {"first": 0, "rest": [1]}
    by_name = run(
        lambda p: -0.5 * (p["first"] ** 2 + p["rest"][0] ** 2), parameter_names=names, compile=True
    )
    same(by_name.get_chain(), expected)

    class Counting(ThreadPoolExecutor):
        points = 0

        def map(self, function, points):
            self.points += len(points)
            return super().map(pickle.loads(pickle.dumps(function)), points)

    with Counting(2) as pool:
        same(run(pool=pool).get_chain(), expected)
    assert pool.points == 8 * 31


def test_many_short_runs_leave_arrays_of_the_stored_length():
    made = run(steps=1)
    for _ in range(29):
        made.run_mcmc(None, 1)
    same(made.backend.chain, run().get_chain())


def test_thinning_is_slicing_and_reset_keeps_the_walkers():
    whole, made = run(steps=60).get_chain(), sampler()
    made.run_mcmc(START, 10, thin_by=3)
    same(made.get_chain(), whole[2:30:3])
    made.reset()
    assert made.iteration == 0
    states = list(made.sample(emcee.State(whole[29]), iterations=6, thin_by=5))
    same([state.coords for state in states], whole[34::5])
    with pytest.warns(DeprecationWarning):
        same(made.chain, whole[34::5].swapaxes(0, 1))


def test_the_seed_is_taken_from_numpy_which_is_left_alone():
    first = run().get_chain()
    assert np.random.rand() == np.random.RandomState(1).rand()
    other = EnsembleSampler(8, 2, gaussian)
    twin = copy.deepcopy(other)
    other.run_mcmc(START, 30)
    assert not np.array_equal(other.get_chain(), first)
    twin._random.seed(1)
    twin.run_mcmc(START, 30)
    same(twin.get_chain(), first)


def shifted(x, centre):
    return gaussian(x - centre)


def test_data_that_change_between_or_during_runs_are_seen():
    centre = np.zeros(2)
    made = run(shifted, args=[centre], compile=None)
    centre += 1
    state = made.run_mcmc(made.get_chain()[-1], 30)
    np.testing.assert_allclose(state.log_prob, [shifted(x, centre) for x in state.coords])
    with pytest.warns(mh.CompileWarning, match="changed during the run"):
        for _ in made.sample(state, iterations=300):
            if made.iteration == 80:
                centre += 1
    state = made.get_last_sample()
    np.testing.assert_allclose(state.log_prob, [shifted(x, centre) for x in state.coords])


def test_a_state_that_is_edited_in_the_loop_is_taken_up():
    made = sampler(moves=moves.GaussianMove(1e-4))
    for state in made.sample(START, iterations=30):
        if made.iteration == 20:
            state.coords[0] = 5.0
            state.log_prob[0] = gaussian(state.coords[0])
    assert made.get_chain()[20:, 0].min() > 4


def test_walkers_may_start_at_minus_infinity_and_reach_plus_infinity():
    def boxed(x):
        if np.any(abs(x) > 1):
            return -np.inf, None
        return (np.inf if x[0] > 0.99 else 0.0), x[0]

    made = run(boxed, 2000, compile=True)
    assert np.isneginf(made.compute_log_prob(START)[0]).any()
    same(made.get_log_prob()[-1], made.compute_log_prob(made.get_chain()[-1])[0])
    assert made.get_log_prob()[-1].min() >= 0
    assert made.get_log_prob()[-1].max() == np.inf
    same(made.get_blobs()[-1], made.get_chain()[-1, :, 0])


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_finished_steps_survive_an_error_and_go_on_exactly(error):
    calls = []

    def failing(x):
        calls.append(x)
        if len(calls) == 100 and error is KeyError:
            raise KeyError("mine")
        if len(calls) == 100:
            signal.raise_signal(signal.SIGINT)
        return gaussian(x)

    made = sampler(failing, compile=False)
    with pytest.raises(error):
        made.run_mcmc(START, 30)
    assert made.iteration == 11
    made.run_mcmc(None, 19)
    same(made.get_chain(), run().get_chain())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nan_stops_compiled_code_and_python_at_the_same_step():
    reached = []
    for compile in (True, False):
        made = sampler(lambda x: np.sqrt(4 - x[0]) + gaussian(x), compile=compile)
        with pytest.raises(ValueError, match="returned NaN"):
            made.run_mcmc(START, 5000)
        reached.append(made.iteration)
    assert reached[0] == reached[1] > 0


def test_a_function_that_does_not_compile_says_so_once():
    with pytest.warns(mh.CompileWarning) as caught:
        run(lambda x: gaussian(x) + 0 * np.random.rand()).run_mcmc(None, 5)
    assert len(caught) == 1


def test_a_backends_own_save_step_sees_every_step():
    class Watching(Backend):
        seen = 0

        def save_step(self, state, accepted):
            self.seen += 1
            super().save_step(state, accepted)

    made = run(with_blobs, backend=Watching())
    assert made.backend.seen == 30
    same(made.get_blobs(), run(with_blobs).get_blobs())


def test_a_file_resumes_exactly_and_refuses_another_run():
    pytest.importorskip("h5py")
    with TempHDFBackend(compression="gzip") as backend:
        run(with_blobs, 12, backend=backend)
        again = EnsembleSampler(8, 2, with_blobs, backend=HDFBackend(backend.filename, "test"))
        again.run_mcmc(None, 18)
        with pytest.raises(ValueError, match="8 walkers in 2 dimensions"):
            sampler(nwalkers=10, backend=backend)
        with pytest.raises(ValueError, match="blobs must be present"):
            run(backend=backend)
        with pytest.raises(RuntimeError, match="read_only"):
            HDFBackend(backend.filename, "test", read_only=True).reset(8, 2)
        same(backend.get_blobs(), run(with_blobs).get_blobs())


def test_progress_counts_every_step(capsys):
    sampler().run_mcmc(START, 10, thin_by=4, progress=True, progress_kwargs={"desc": "mine"})
    assert "mine: 100%" in (shown := capsys.readouterr().err)
    assert "40/40" in shown
