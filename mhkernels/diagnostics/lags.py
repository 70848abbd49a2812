"""Autocorrelation times, from the lagged products x[t] x[t + lag] summed over steps and chains.

Series are centred, and (rows, chains, length), with a row for each parameter.
"""

import numpy as np

from mhkernels.support.arrays import Bools, Floats, Shape, Words
from mhkernels.support.jit import inline, kernel, reduction

LAGS_AT_ONCE = 16
# A stretch this long stays in the first-level cache while all those lags are summed.
STRETCH = 2048
NO_SERIES, NO_WORDS = np.empty((0, 0, 0)), np.empty((0, 0, 0), np.uint64)


def all_products(centred: Floats) -> Floats:
    """The lagged products at every lag, by Fourier transform: (rows, length)."""
    rows, chains, length = centred.shape
    padded = _fast_length(2 * length)
    power = np.zeros((rows, padded // 2 + 1))
    # A few chains at a time keep the spectra small, and still fill the transform's vector lanes.
    group = max(4, 2**16 // (rows * padded))
    for first in range(0, chains, group):
        parts = np.fft.rfft(centred[:, first : first + group], padded).view(np.float64)
        squares = np.einsum("rcf,rcf->rf", parts, parts)
        power += squares[:, ::2] + squares[:, 1::2]
    return np.ascontiguousarray(np.fft.irfft(power, padded)[:, :length])


def _fast_length(least: int) -> int:
    """A length just above `least` that has only small prime factors."""
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15, 25))


def pack_indicators(indicators: Bools, means: Floats, lags: int) -> tuple[Words, Floats]:
    """The indicators at 64 steps to a word, and what centring adds to their lagged products."""
    rows, chains, length = indicators.shape
    words = np.zeros((rows, chains, length // 64 + 2), np.uint64)
    words.view(np.uint8)[:, :, : (length + 7) // 8] = np.packbits(indicators, 2, bitorder="little")
    # Each further lag leaves one more step at either end without a partner.
    unpaired = np.zeros((rows, chains, lags))
    unpaired[:, :, 1:] = indicators[:, :, : lags - 1]
    unpaired[:, :, 1:] += indicators[:, :, :-lags:-1]
    squares = np.einsum("rc,rc->r", means, means)[:, None]
    centring = np.einsum("rc,rcl->rl", means, unpaired).cumsum(axis=1)
    return words, centring - squares * (length + np.arange(lags))


@inline
def _add_pair_counts(words: Words, counts: Words, products: Floats) -> None:
    """Add the pairs of set bits at each lag. Empty words, most in a slow chain, are skipped."""
    chains, length = words.shape
    u = np.uint64
    for chain in range(chains):
        for at in range(length - 1):
            early = words[chain, at]
            if early == 0:
                continue
            for skip in range(min(len(counts) // 64, length - 1 - at)):
                low, high = words[chain, at + skip], words[chain, at + skip + 1]
                if low | high == 0:
                    continue
                for shift in range(64):
                    late = low >> u(shift) | high << u(1) << u(63 - shift)
                    counts[u(64 * skip) + u(shift)] += _count_bits(early & late)
    for lag in range(len(products)):
        products[lag] += counts[lag]


@inline
def _count_bits(bits: np.uint64) -> np.uint64:
    # LLVM knows this idiom, and uses the processor's instruction for it.
    u = np.uint64
    bits -= (bits >> u(1)) & u(0x5555555555555555)
    bits = (bits & u(0x3333333333333333)) + ((bits >> u(2)) & u(0x3333333333333333))
    bits = (bits + (bits >> u(4))) & u(0x0F0F0F0F0F0F0F0F)
    return (bits * u(0x0101010101010101)) >> u(56)


def _add_products(centred: Floats, first_lag: int, products: Floats) -> None:
    """Add the lagged products of one row's chains, for LAGS_AT_ONCE lags from `first_lag`."""
    chains, length = centred.shape
    # Unsigned, so that there is no negative index to wrap and the loops vectorise.
    u = np.uint64
    for chain in range(chains):
        for start in range(0, length, STRETCH):
            stop = min(start + STRETCH, length)
            for lag in range(first_lag, first_lag + LAGS_AT_ONCE, 4):
                a = b = c = d = 0.0
                shared = max(start, min(stop, length - lag - 3))
                for step in range(shared - start):
                    early, late = centred[chain, u(start) + u(step)], u(start + lag) + u(step)
                    a += early * centred[chain, late]
                    b += early * centred[chain, late + u(1)]
                    c += early * centred[chain, late + u(2)]
                    d += early * centred[chain, late + u(3)]
                products[lag] += a
                products[lag + 1] += b
                products[lag + 2] += c
                products[lag + 3] += d
                for step in range(shared, min(stop, length - lag)):
                    for other in range(step + lag, length):
                        products[other - step] += centred[chain, step] * centred[chain, other]


reduction(_add_products, merged=False)  # Merging would double the machine code.


def correlation_times(
    shape: Shape,
    within: Floats,
    pooled: Floats,
    products: Floats,
    centred: Floats = NO_SERIES,
    words: Words = NO_WORDS,
) -> Floats:
    """Each row's autocorrelation time, or NaN if it needs more lags than `products` has room for.

    `products` is complete already; or zeros, to be filled from `centred` as far as they are needed;
    or the centring of `pack_indicators`, to be completed from its `words`.
    """
    rows, room = products.shape
    times, counts = np.empty(rows), np.zeros((len(words), -(-room // 64) * 64), np.uint64)
    _sum_correlations(shape[1], shape[2], within, pooled, products, centred, words, counts, times)
    return times


@kernel
def _sum_correlations(
    chains: int,
    length: int,
    within: Floats,
    pooled: Floats,
    products: Floats,
    centred: Floats,
    words: Words,
    counts: Words,
    times: Floats,
) -> None:
    """Sum autocorrelations by the initial monotone sequence of Geyer (1992)."""
    rows, room = products.shape
    for row in range(len(words)):
        _add_pair_counts(words[row], counts[row], products[row])
    for row in range(rows):
        ready, lag = 0 if len(centred) else room, 0
        time, least_pair, pair = -1.0, np.inf, 0.0
        while True:
            if lag >= ready:
                # Correlation that has not halved by lag 64 will outlast the room.
                if lag >= room or (lag >= 64 and pair > 1.0 and length > room):
                    time = np.nan
                    break
                _add_products(centred[row], ready, products[row])
                ready += LAGS_AT_ONCE
            even = 1 - (within[row] - products[row, lag] / (chains * length)) / pooled[row]
            odd = 1 - (within[row] - products[row, lag + 1] / (chains * length)) / pooled[row]
            if lag == 0:
                even = 1.0
            pair = even + odd
            if not (pair > 0 and lag + 4 < length):
                # Half of the last pair steadies the estimate for antithetic chains.
                if even > 0 or pair >= 0:
                    time += even
                break
            least_pair = min(least_pair, pair)
            time += 2 * least_pair
            lag += 2
        times[row] = time
