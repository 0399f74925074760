"""Preparing the `trend` forecaster's inputs and bank, and turning fitted networks into one record."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modewatch.models.forecast.bank import Bank
from modewatch.models.forecast.trend import Trend, network_outputs, time_inputs
from modewatch.models.records import Floats, Ints
from modewatch.models.tracking.outlook import Outlook
from modewatch.offline_training.forecasting.trend.network import Schedule, fit_network

_PHASES = 40
_PRIOR_ROUNDS = 12


class Design(NamedTuple):
    """What a network sees, and how it is fitted."""

    means: tuple[int, ...]
    """Rows of the running means. With none, it sees the times since maintenance alone."""
    components: int
    """How many principal directions of the signals it sees; 0 for all signals as they are."""
    schedule: Schedule


def make_bank(durations: Floats, outlasting: bool) -> Bank:
    """Laws from no time at all to beyond the longest duration in ticks, evenly spaced in log(t + offset)."""
    longest = 1.3 * durations.max() + 2
    offset = max(float(np.median(durations)) / 10, longest / 2000, 1.0)
    means = offset * np.expm1(np.linspace(0, np.log1p(longest / offset), _PHASES))
    spreads = 0.7 * np.gradient(means)
    if outlasting:
        means[-1], spreads[-1] = 6 * longest, 2 * longest
    return Bank(means=means, stages=np.maximum(np.floor((means + 1) ** 2 / (spreads**2 + means + 1)), 1))


class Inputs:
    """A design's inputs: a linear map of the times and means, which is later folded into the weights."""

    def __init__(self, outlook: Outlook, modes: int, step: float, life: float, design: Design) -> None:
        self._design, self._life = design, life
        times = time_inputs(outlook, step, life)
        means = outlook.means if design.means else outlook.means[:, :, :0]
        raw = np.hstack([times, means.reshape(len(times), -1)])
        mapping = np.eye(raw.shape[1], times.shape[1])
        if design.means:
            chosen = np.kron(np.eye(means.shape[1])[:, design.means], _directions(means, modes, design))
            mapping = np.hstack([mapping, np.vstack([np.zeros((times.shape[1], chosen.shape[1])), chosen])])
        self._centre = raw.mean(axis=0)
        raw -= self._centre
        values = raw @ mapping
        spread = values.std(axis=0)
        scale = np.where(spread > 1e-9, 1 / np.maximum(spread, 0.1), 0.0)
        self._mapping = mapping * scale
        self.values = (values * scale).astype(np.float32)
        self._noisy = (np.arange(len(scale)) >= times.shape[1]).astype(np.float32)

    def fit(self, rows: Ints, outcome: Ints, likelihoods: Floats, seed: int) -> Trend:
        """A network over `values`. `outcome` goes with `rows`."""
        prior = np.log(mode_mixtures(np.ones((len(rows), 1)), outcome, likelihoods)[0])
        schedule = self._design.schedule
        hidden, output = fit_network(
            self.values[rows], self._noisy, outcome, likelihoods, prior, schedule, seed
        )
        return Trend(life=self._life, hidden=hidden, output=output, prior=prior)

    def outputs(self, trend: Trend, rows: Ints) -> Floats:
        values = self.values[rows].astype(np.float64)
        return network_outputs(trend.hidden, trend.output, values, np.empty((len(rows), 0)))

    def combine(self, members: Sequence[Trend], confidence: float) -> Trend:
        """One network over an outlook's own times and means, whose outputs are the mean of the members'."""
        hidden = np.hstack([member.hidden for member in members])
        weights = self._mapping @ hidden[:-1]
        biases = np.sum([member.output[-1] for member in members], axis=0)
        return Trend(
            life=self._life,
            hidden=np.vstack([weights, hidden[-1] - self._centre @ weights]),
            output=np.vstack([*(member.output[:-1] for member in members), biases]) / len(members),
            prior=members[0].prior,
            confidence=confidence,
        )


def _directions(means: Floats, modes: int, design: Design) -> Floats:
    """(signals + modes, directions)."""
    count = means.shape[2]
    if not design.components:
        return np.eye(count)
    slow = means[:, 2, : count - modes]
    vectors = np.linalg.eigh(np.atleast_2d(np.cov(slow.T)))[1][:, ::-1][:, : design.components]
    return np.vstack([vectors, np.zeros((modes, vectors.shape[1]))])


def mode_mixtures(belief: Floats, outcome: Ints, likelihoods: Floats) -> Floats:
    """(K, P) each mode's weights over the bank. Few rounds of EM from equal weights keep them smooth."""
    counts = np.array([np.bincount(outcome, share, minlength=len(likelihoods)) for share in belief.T])
    phases = likelihoods.shape[1]
    weights = np.full((len(counts), phases), 1 / phases)
    for _ in range(_PRIOR_ROUNDS):
        weights *= counts / (weights @ likelihoods.T) @ likelihoods
        weights += (1e-4 * counts.sum(axis=1, keepdims=True) + 0.5) / phases
        weights /= weights.sum(axis=1, keepdims=True)
    return weights
