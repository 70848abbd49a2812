"""Kills checkpointed runs at random moments, and resumes them: python -m tests.run.kills N

Each victim is a fork of this process, which spares it the imports. It writes its checkpoint at
every chance, so that many kills land inside a write.
"""

import json
import os
import signal
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import mhkernels as mh
from mhkernels.engine import stepper
from mhkernels.run.storage import checkpoint

from .common import START, skewed

RUNS = [
    {"ess": 3000},
    {"ess": 1500, "compile": False, "derived": lambda x: {"sum": x[0] + x[1]}},
    {"draws": 20_000, "moves": mh.Componentwise(), "thin": 3},
    {"draws": 8000, "vectorized": True},
]


def start_victim(path, seed, options):
    if pid := os.fork():
        return pid
    try:
        checkpoint.LEAST_SECONDS, checkpoint.TIME_SHARE, stepper.CHUNK_SECONDS = 0.0, 1.0, 0.001
        mh.sample(skewed, START, seed=seed, checkpoint=path, **options)
    finally:
        os._exit(0)


def main(kills):
    warnings.simplefilter("ignore")
    rng, tally = np.random.default_rng(), Counter(kills=0, exact=0)
    longest = {}
    while tally["kills"] < kills:
        seed = tally["kills"]
        options = RUNS[kind := seed % len(RUNS)]
        expected = mh.sample(skewed, START, seed=seed, **options)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "run.npz")
            pid, delay = start_victim(path, seed, options), rng.uniform(0, longest.get(kind, 1.0))
            time.sleep(delay)
            os.kill(pid, signal.SIGKILL)
            if not os.WIFSIGNALED(os.waitpid(pid, 0)[1]):
                longest[kind] = delay  # it had finished
                continue
            tally["in a write"] += any(Path(folder).glob(".*partial"))
            if path.exists():
                tally["sampling" if mh.load(path).draws.size else "in warm-up"] += 1
            fit = mh.sample(skewed, START, seed=seed, checkpoint=path, **options)
            tally["litter"] += any(Path(folder).glob(".*partial"))
            tally["kills"] += 1
            tally["exact"] += all(
                one.to_frame().equals(expected.to_frame())
                and np.array_equal(one.log_density, expected.log_density)
                for one in (fit, mh.load(path))
            )
    print(json.dumps(tally))


if __name__ == "__main__":
    main(int(sys.argv[1]))
