"""The bank of laws for one forecast, and weights over it that need no network."""

import numpy as np

from modewatch.models.forecast.bank import Bank
from modewatch.models.records import Floats, Ints
from modewatch.offline_training.forecasting.settings import NETWORK

_ROUNDS = 12


def make_bank(durations: Floats, outlasting: bool) -> Bank:
    """Laws from no time at all to beyond the longest duration in ticks, evenly spaced in log(t + offset).

    Where lives outlast the log, the last law lies far out and takes the weight of what was never seen.
    """
    longest = 1.3 * durations.max() + 2
    offset = max(float(np.median(durations)) / 10, longest / 2000, 1.0)
    means = offset * np.expm1(np.linspace(0, np.log1p(longest / offset), NETWORK.laws))
    spreads = 0.7 * np.gradient(means)
    if outlasting:
        means[-1], spreads[-1] = 6 * longest, 2 * longest
    return Bank(means=means, stages=np.maximum(np.floor((means + 1) ** 2 / (spreads**2 + means + 1)), 1))


def mode_mixtures(belief: Floats, outcome: Ints, likelihoods: Floats) -> Floats:
    """(K, P) each mode's weights over the bank. Few rounds of EM from equal weights keep them smooth."""
    counts = np.array([np.bincount(outcome, share, minlength=len(likelihoods)) for share in belief.T])
    laws = likelihoods.shape[1]
    weights = np.full((len(counts), laws), 1 / laws)
    for _ in range(_ROUNDS):
        weights *= counts / (weights @ likelihoods.T) @ likelihoods
        weights += (1e-4 * counts.sum(axis=1, keepdims=True) + 0.5) / laws
        weights /= weights.sum(axis=1, keepdims=True)
    return weights
