"""What the `trend` network sees: a linear map of the times and means, later folded into its weights."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from modewatch.models.records import Floats
from modewatch.models.stages.means import LATEST, MEDIUM, ROWS, SHORT, Signals
from modewatch.models.stages.outlook import Outlook
from modewatch.offline_training.forecasting.settings import NETWORK

_OWN_AGE = slice(3, 9)


class View(NamedTuple):
    means: int
    """How many rows of the running means. The last change so little that they can tell lives apart."""
    every_age: bool = True
    """Each kind's age, besides the forecast's own and that since any kind. These too can be misused so."""
    slow: bool = False
    """See only the directions in which the signals drift, instead of every signal and belief.

    The small differences between those inputs, such as a mean's rise over its baseline, are stretched.
    """


class Inputs:
    def __init__(self, outlook: Outlook, times: Floats, signals: Signals, view: View) -> None:
        raw = np.hstack([times, outlook.means.reshape(len(times), -1)]) if view.means else times.copy()
        ages = np.eye(raw.shape[1], times.shape[1])[:, slice(None) if view.every_age else _OWN_AGE]
        mapping = ages
        if view.means:
            directions = _slow_directions(outlook, signals) if view.slow else np.eye(outlook.means.shape[2])
            chosen = np.kron(np.eye(ROWS)[:, : view.means], directions)
            mapping = np.hstack([ages, np.vstack([np.zeros((times.shape[1], chosen.shape[1])), chosen])])
        self._centre = raw.mean(axis=0)
        raw -= self._centre
        values = raw @ mapping
        del raw
        spread = values.std(axis=0)
        scale = np.diag(np.where(spread > 1e-9, 1 / np.maximum(spread, 0.1), 0.0))
        if view.slow:
            variances, axes = np.linalg.eigh(scale @ (values.T @ values / len(values)) @ scale)
            scale = scale @ (axes / np.sqrt(variances + NETWORK.whitening_floor)) @ axes.T
        self._mapping = mapping @ scale
        self.values = (values @ scale).astype(np.float32)
        self.noisy = (np.arange(len(scale)) >= ages.shape[1]).astype(np.float32)
        """1 for the inputs that come from sensors."""

    def unfold(self, hidden: Floats) -> Floats:
        """The same hidden layer over an outlook's own times and means."""
        weights = self._mapping @ hidden[:-1]
        return np.vstack([weights, hidden[-1] - self._centre @ weights])


def _slow_directions(outlook: Outlook, signals: Signals) -> Floats:
    """(signals + modes, directions) the mixtures of signals that drift most for their noise, at least one.

    Many noisy sensors often share one or two kinds of wear. This is slow feature analysis: a generalised
    eigenproblem between the running means' covariance and that of the quick changes.
    """
    count, (short, medium, _) = len(signals.signals), signals.spans
    settled = outlook.steps >= min(medium, np.median(outlook.steps))
    slow = outlook.means[settled, MEDIUM, :count]
    slow = slow - slow.mean(axis=0)
    quick = outlook.means[settled, LATEST, :count] - outlook.means[settled, SHORT, :count]
    drift = slow.T @ slow / len(slow)
    ratios, directions = eigh(drift, quick.T @ quick / len(quick) + 0.02 * np.eye(count))
    rate = 2 / (short + 1)
    of_white_noise = (2 - rate) / (2 * (1 - rate) ** 2 * medium)
    kept = directions[:, -max(1, int(np.sum(ratios > NETWORK.slower_than_noise * of_white_noise))) :]
    kept = kept / np.sqrt(np.einsum("sd,st,td->d", kept, drift, kept) + 1e-12)
    return np.vstack([kept, np.zeros((len(signals.centres), kept.shape[1]))])
