"""Fitting the law of a whole life's length."""

from collections.abc import Sequence

import numpy as np

from modewatch.models.forecast.age import AgeLaw
from modewatch.models.records import Floats
from modewatch.offline_training.histories.lives import Lives
from modewatch.offline_training.histories.passages import Ticks

_PRIOR_EVENTS = 0.5
_KNOTS = 32
_STEEPEST_TAIL = 5.0


def fit_age_law(lives: Lives, clock: Sequence[int], ticks: Ticks) -> AgeLaw:
    """Kaplan-Meier with late entry. Hazards are pooled between events, so that no age is ruled out."""
    flat = (lives.ended.sum() + _PRIOR_EVENTS) / (np.sum(lives.stop - lives.start) / ticks.size + 1)
    known = lives.age >= 0
    entry, ended = ticks.within(lives.age[known]), lives.ended[known]
    leave = ticks.within((lives.age + lives.stop - lives.start)[known])
    if not ended.any():
        return AgeLaw(clock=tuple(clock), ages=np.arange(2.0), hazards=np.full(2, flat))
    edges = _edges(leave[ended])
    # A life is at risk at the ages from just after its entry up to its end, and a new life at age 0 too.
    first = np.where(entry > 0, entry + 1, 0.0)
    upper = np.append(edges[1:], np.inf)
    at_risk = np.array(
        [
            (np.minimum(leave + 1, b) - np.maximum(first, a)).clip(0).sum()
            for a, b in zip(edges, upper, strict=True)
        ]
    )
    events = np.bincount(np.searchsorted(edges, leave[ended], side="right") - 1, minlength=len(edges))
    prior = _PRIOR_EVENTS / len(edges)
    chance = (events + prior) / (np.maximum(at_risk, events) + prior / min(flat, 0.5))
    ages = np.unique(np.concatenate([edges, np.round(np.linspace(0, leave.max() + 1, _KNOTS))]))
    hazards = -np.log1p(-chance)[np.searchsorted(edges, ages, side="right") - 1]
    # No life was seen this old, and a steep last hazard must not rule it out.
    hazards[-1] = min(hazards[-1], _STEEPEST_TAIL * flat)
    return AgeLaw(clock=tuple(clock), ages=ages, hazards=hazards)


def _edges(lengths: Floats) -> Floats:
    """Where the hazard may change: at quantiles of the lengths, and on both sides of a length that recurs."""
    bins = int(min(1 + np.sqrt(len(lengths)), 24))
    quantiles = np.quantile(lengths, np.arange(bins) / bins, method="lower")
    values, counts = np.unique(lengths, return_counts=True)
    spikes = values[counts >= max(3, len(lengths) / bins)]
    lead = np.floor(lengths.min() * np.array([0.0, 0.5, 0.8]))
    # The shortest life seen is not the shortest possible, so its bin starts earlier.
    return np.unique(np.concatenate([lead, quantiles[1:], spikes, spikes + 1]))
