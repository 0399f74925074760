"""The survival estimate and the likelihood that fitting and validation share."""

import numpy as np

from modewatch.models.records import Flags, Floats, Ints
from modewatch.offline_training.forecasting.settings import VALIDATION
from modewatch.offline_training.histories.passages import Passages, Ticks

LEAST_LIKELIHOOD = 1e-7
"""Keeps one outcome that a forecaster ruled out from outweighing all the others."""


def kaplan_meier(durations: Floats, observed: Flags, times: Floats) -> Floats:
    """The estimate of P(T > time) at each of `times`. A censored duration outlasts an equal observed one."""
    distinct, index = np.unique(durations, return_inverse=True)
    at_risk = np.cumsum(np.bincount(index, minlength=len(distinct))[::-1])[::-1]
    survival = np.cumprod(1 - np.bincount(index, observed, minlength=len(distinct)) / at_risk)
    result: Floats = np.append(1.0, survival)[np.searchsorted(distinct, times, side="right")]
    return result


def outlast_the_log(passages: Passages) -> bool:
    """Whether so many passages do that the law's tail is unknown."""
    return bool(kaplan_meier(*passages, np.quantile(passages.remaining, [0.98]))[0] > VALIDATION.outlasting)


def outcomes(passages: Passages, grid: Floats, ticks: Ticks) -> Ints:
    """Each passage's row of `outcome_likelihoods`: the cell it ended in, or the point it outlasted."""
    count = np.minimum(ticks.within(passages.remaining), grid[-1])
    outlasted = np.searchsorted(grid, count, side="right") - 1
    outcome: Ints = np.where(passages.observed, np.searchsorted(grid, count), len(grid) + outlasted)
    return outcome


def outcome_likelihoods(table: Floats) -> Floats:
    """(2G, P) P(outcome | row), from a passage table (P, G)."""
    cells = -np.diff(table, axis=1, prepend=1.0)
    return np.ascontiguousarray(np.hstack([cells, table]).T.clip(0) + LEAST_LIKELIHOOD)


def likelihood(weights: Floats, likelihoods: Floats, outcome: Ints) -> Floats:
    """(M,) the probability that each row's forecast gave to its outcome."""
    result: Floats = np.einsum("mp,mp->m", weights, likelihoods[outcome])
    return result


def paired_gain(gains: Floats, cluster: Ints) -> tuple[float, float]:
    """The mean gain, and its standard error when each cluster's rows move together."""
    mean = float(gains.mean())
    sums = np.bincount(np.unique(cluster, return_inverse=True)[1], gains - mean)
    return mean, float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1)) / len(gains))
