"""Compare models on sequences that they were not learned from (section 3.6.2)."""

from typing import NamedTuple

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.hmm.emissions import Emissions
from modewatch.models.hmm.inference import forward
from modewatch.models.hmm.lags import with_lags
from modewatch.models.hmm.model import Hmm
from modewatch.models.records import Floats
from modewatch.offline_training.modes.sequences import Sequences

_RESAMPLES = 2000


class Difference(NamedTuple):
    """In normalised log-likelihood, with a 95% interval. Below 0, the first model is the better."""

    estimate: float
    low: float
    high: float


def log_likelihoods(hmm: Hmm, sequences: Sequences) -> Floats:
    """(S,) log p(sequence), in nats."""
    emitted = Emissions(hmm).log_likelihoods(with_lags(hmm.lags, sequences.values, sequences.offsets))
    return forward(hmm.start, hmm.transition, emitted, sequences.offsets).log_likelihood


def normalised_log_likelihood(hmm: Hmm, sequences: Sequences) -> float:
    """Equation 3.21: -log-likelihood per value that is not missing. The paper's tables show 100 times it."""
    return float(-log_likelihoods(hmm, sequences).sum() / _values_read(sequences).sum())


def difference(first: Hmm, second: Hmm, sequences: Sequences, *, seed: int = 0) -> Difference:
    """The first model's normalised log-likelihood less the second's, resampling whole machines."""
    machine, read = np.unique(sequences.machine, return_inverse=True)[1], _values_read(sequences)
    losses = np.bincount(machine, log_likelihoods(second, sequences) - log_likelihoods(first, sequences))
    values = np.bincount(machine, read)
    losses, values = losses[values > 0], values[values > 0]
    if len(values) < 2:
        raise InputError("An interval needs readings from at least two machines. Give more of them.")
    random = np.random.default_rng(seed)
    draws = (random.integers(len(values), size=len(values)) for _ in range(_RESAMPLES))
    low, high = np.quantile([losses[draw].sum() / values[draw].sum() for draw in draws], [0.025, 0.975])
    return Difference(float(losses.sum() / values.sum()), float(low), float(high))


def _values_read(sequences: Sequences) -> Floats:
    running = np.concatenate([[0.0], np.cumsum((~np.isnan(sequences.values)).sum(axis=1))])
    if not running[-1]:
        raise InputError("There are no readings to score. Give sequences with at least one.")
    return np.diff(running[sequences.offsets])
