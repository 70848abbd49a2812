"""R-hat and effective sample size of series that are already split and transformed.

Series are (rows, chains, length), with a row for each parameter.
"""

import numpy as np

from mhkernels.diagnostics.lags import all_products, correlation_times, pack_indicators
from mhkernels.support.arrays import Bools, Floats

# Beyond this many lags a Fourier transform is cheaper than direct sums.
DIRECT_LAGS = 512
# Indicators are cheap to sum directly, so they are tried with more and more lags.
INDICATOR_LAGS = (64, 256, 2048, 16384)


class CentredChains:
    """Chains less their own means. It takes over `values`, and centres them in place."""

    def __init__(self, values: Floats) -> None:
        length = values.shape[2]
        means = np.einsum("rct->rc", values) / length
        values -= means[:, :, None]
        self.centred = values
        self.within, self.pooled = _variances(
            means, np.einsum("rct,rct->r", values, values), length
        )

    def rhat(self) -> Floats:
        return np.sqrt(self.pooled / self.within)

    def ess(self) -> Floats:
        rows, chains, length = shape = self.centred.shape
        products = np.zeros((rows, DIRECT_LAGS))
        times = correlation_times(shape, self.within, self.pooled, products, self.centred)
        slow = np.isnan(times)
        if slow.any():
            products = all_products(self.centred if slow.all() else self.centred[slow])
            times[slow] = correlation_times(shape, self.within[slow], self.pooled[slow], products)
        return _ess(times, chains * length)


def indicator_ess(indicators: Bools) -> Floats:
    """The ESS of a series of zeros and ones. It is quickest when the ones are rare."""
    rows, chains, length = shape = indicators.shape
    counts = np.bitwise_count(np.packbits(indicators, axis=2)).sum(axis=2)
    means = counts / length
    within, pooled = _variances(means, np.sum(counts * (1 - means), axis=1), length)
    times = np.full(rows, np.nan)
    slow = pooled > 0
    for lags in INDICATOR_LAGS:
        if slow.any():
            words, products = pack_indicators(indicators[slow], means[slow], min(lags, length))
            times[slow] = correlation_times(
                shape, within[slow], pooled[slow], products, words=words
            )
            slow &= np.isnan(times)
    ess = _ess(times, chains * length)
    if slow.any():
        ess[slow] = CentredChains(indicators[slow].astype(np.float64)).ess()
    return ess


def _variances(means: Floats, squares: Floats, length: int) -> tuple[Floats, Floats]:
    """The variance within chains, and the estimate of the target's variance from all of them."""
    chains = means.shape[1]
    offsets = means - means.sum(axis=1, keepdims=True) / chains
    between = np.einsum("rc,rc->r", offsets, offsets) / (chains - 1)
    return squares / (chains * (length - 1)), squares / (chains * length) + between


def _ess(times: Floats, size: int) -> Floats:
    # The floor caps what antithetic chains may claim, as in Stan and ArviZ.
    return np.asarray(size / np.maximum(times, 1 / np.log10(size)))
