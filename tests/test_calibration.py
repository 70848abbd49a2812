"""Our Monte Carlo errors mean what they say, under the default stopping rule.

Each target is run with 200 seeds. The count of 95% intervals that cover the true mean, pooled over
targets, is binomial; the test is two-sided with a false-alarm rate of 1e-4, and each target alone
gets a share of another 1e-4.
"""

import itertools

import numpy as np
import pytest
from scipy import stats

import mhkernels as mh
from tests import targets

pytestmark = pytest.mark.usefixtures("no_unexpected_warnings")

SEEDS, FALSE_ALARM = 200, 1e-4
WITH_MEANS = {name: target for name, target in targets.KNOWN.items() if name != "cauchy"}


def errors_in_mcse(function, start, bounds, mean, seeds):
    fits = (
        mh.sample(function, start, bounds=bounds, seed=seed)
        for seed in itertools.islice(seeds, SEEDS)
    )
    first = [fit.draws[..., 0] for fit in fits]
    return np.array([(x.mean() - mean) / mh.diagnostics.mcse(x) for x in first])


def coverage_p_value(errors):
    return stats.binomtest(int(np.sum(abs(errors) < 1.96)), len(errors), 0.95).pvalue


@pytest.mark.slow
def test_intervals_for_posterior_means_cover_at_their_rate():
    seeds = itertools.count()  # never shared between targets, whose errors would then be related
    errors = {
        name: errors_in_mcse(t.function, t.start, t.bounds, t.marginals[0].mean(), seeds)
        for name, t in WITH_MEANS.items()
    }
    errors["two modes"] = errors_in_mcse(targets.two_modes, [0.0], None, 4.0, seeds)
    print({name: float(np.mean(abs(values) < 1.96)) for name, values in errors.items()})
    for name, values in errors.items():
        assert coverage_p_value(values) > FALSE_ALARM / len(errors), name
    pooled = np.concatenate(list(errors.values()))
    assert coverage_p_value(pooled) > FALSE_ALARM
    assert coverage_p_value(1.2 * pooled) < FALSE_ALARM  # errors understated by a sixth would show
