"""Models that release 0.1.0 pickled, and the calls that made them. The file is never made again."""

from pathlib import Path

import numpy as np
import pandas as pd

import mhkernels as mh

# Holds, for each name below, the model, its `maximize()`, and its `sample(**SAMPLING)`.
FILE = Path(__file__).parent / "models.pickle.xz"
SAMPLING = {"draws": 12, "chains": 2, "compile": False, "seed": 5}

ROWS = np.arange(12)
TABLE = pd.DataFrame({"x": np.sin(ROWS), "k": 1 + ROWS % 3, "y": ROWS // 2 % 2})
CALLS = {
    "linear": lambda: mh.models.linear("y ~ center(x) + C(k)", TABLE, sd=3, shape=1, scale=1),
    "logit": lambda: mh.models.logit(TABLE["y"], TABLE[["x", "k"]]),
    "probit": lambda: mh.models.probit("y ~ x", TABLE),
    "poisson": lambda: mh.models.poisson("y ~ x", TABLE, exposure="k"),
}
