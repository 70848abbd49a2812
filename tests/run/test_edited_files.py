"""A state that was edited, and has valid checksums, never reaches a kernel."""

import json

import numpy as np
import pytest

import mhkernels as mh
from mhkernels.run.storage import archive

from . import release_0_1 as old
from .common import START, Counted, interrupt, skewed

pytestmark = pytest.mark.usefixtures("short_runs_are_intended")

CALLS = {
    "fitted": {"log_density": skewed, "start": START, "draws": 20, "seed": 1},
    "terms": old.CALLS["terms"],
}
FAR = 10**9


@pytest.fixture(scope="module")
def fits():
    with pytest.warns(mh.ConvergenceWarning):
        return {name: mh.sample(**call) for name, call in CALLS.items()}


def arrays_in(node, name=""):
    """The place of each array in the state's tree."""
    if isinstance(node, dict) and "array" in node:
        yield name, node["array"]
    elif isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from arrays_in(child, f"{name}/{key}")


def opened(fit, path):
    fit.save(path)
    with np.load(path) as file:
        arrays = dict(file)
    return arrays, json.loads(arrays["state"].tobytes())


def write(path, arrays, tree):
    np.savez(path, **arrays | {"state": np.frombuffer(json.dumps(tree).encode(), np.uint8)})


def view(arrays, place):
    dtype = np.lib.format.descr_to_dtype(place[0])
    return np.ndarray(place[1], dtype, arrays["state_data"], place[3])


@pytest.mark.parametrize(
    ("name", "array", "field"),
    [
        *[("fitted", "plan/record/moves", f) for f in ("kind", "first", "size", "row", "halves")],
        *[
            ("fitted", "plan/record/moves", f)
            for f in ("component", "components", "drivers", "colours")
        ],
        *[("terms", "plan/record/moves", f) for f in ("conditionals", "globals", "colour")],
        *[("fitted", a, None) for a in ("coordinates", "odds")],
        *[("terms", f"colours/record/{a}", None) for a in ("ends", "sites", "term_ends", "terms")],
    ],
)
def test_an_index_out_of_range(fits, path, name, array, field):
    arrays, tree = opened(fits[name], path)
    (place,) = (place for at, place in arrays_in(tree) if at.endswith(array))
    (view(arrays, place)[field] if field else view(arrays, place))[...] = FAR
    write(path, arrays, tree)
    with pytest.raises(ValueError, match="edited"):
        mh.load(path)


@pytest.mark.parametrize("end", [0, 1])
def test_a_group_of_bounds_out_of_range(fits, path, end):
    arrays, tree = opened(fits["fitted"], path)
    arrays["bound_groups"][:, end] = FAR
    write(path, arrays, tree)
    with pytest.raises(ValueError, match="edited"):
        mh.load(path)


@pytest.mark.parametrize("name", CALLS)
def test_any_array_of_the_chains_cut_short_on_any_axis(fits, path, name):
    arrays, tree = opened(fits[name], path)
    call, refused = CALLS[name], 0
    for at, (_, shape, *_) in arrays_in(tree):
        unread = at.endswith(("log_weights", "odds", "scales", "beta"))  # any length will do
        for axis in range(len(shape) * ("/chains/" in at and not unread and all(shape))):
            shape[axis] -= 1
            write(path, arrays, tree)
            shape[axis] += 1
            with pytest.raises(ValueError, match=r"edited|values"):
                mh.load(path).extend(5, log_density=call["log_density"])
            refused += 1
    assert refused > 40


def test_a_window_of_warm_up_that_is_too_short(path):
    with pytest.raises(KeyboardInterrupt):
        mh.sample(Counted(50, interrupt), START, moves=mh.RandomWalk(1.0), compile=False)
    run = mh.last_fit()._run
    window = run.progress.journal[-1]
    window.trace = window.trace._make(array[:, :1] for array in window.trace)
    archive.write(run, path)
    with pytest.raises(ValueError, match="edited"):
        mh.load(path).extend(log_density=skewed)
