"""What counts as urgent: the alerts' default horizons, and each mode's severity."""

from typing import get_args

import numpy as np

from modewatch.models.model_file import Horizons, Severity
from modewatch.models.records import Flags, Ints
from modewatch.models.schema.durations import rounded
from modewatch.offline_training.forecasting.data import ForecastData
from modewatch.offline_training.forecasting.validation.scores import kaplan_meier
from modewatch.offline_training.histories.passages import TargetSpec

_WARNING_SHARE, _CRITICAL_SHARE = 0.15, 0.05
"""The default horizons, as shares of a typical life."""
_EVENTS_TO_GRADE = 20


def horizons(data: ForecastData) -> Horizons:
    warning, critical = (
        rounded(max(share * data.scales.typical_passage, least * data.tick), data.model.layout)
        for share, least in ((_WARNING_SHARE, 2), (_CRITICAL_SHARE, 1))
    )
    return Horizons(warning=warning, critical=critical)


def severities(data: ForecastData, horizons: Horizons) -> list[Severity]:
    """Each mode's worst grade for the headline, or for any of its kinds that has events enough."""
    grades = _grades(data, data.headline, horizons.warning)
    every = data.log.bounds.occurrences(data.headline.ends).sum()
    for target in data.log.plan.targets.values():
        events = data.log.bounds.occurrences(target.ends).sum()
        if set(target.ends) < set(data.headline.ends) and events >= _EVENTS_TO_GRADE:
            # A rarer kind has longer lives, and a horizon in proportion.
            grades = np.maximum(grades, _grades(data, target, horizons.warning * every / events))
    return [get_args(Severity)[grade] for grade in grades]


def _grades(data: ForecastData, target: TargetSpec, horizon: float) -> Ints:
    """A mode is bad when it makes maintenance within the horizon likely, or far likelier than usual."""
    passages = data.passages(data.log.sequences.row, target)

    def risk(rows: Flags | slice) -> float:
        return 1 - float(kaplan_meier(*passages.take(rows), np.array([horizon]))[0])

    usual = max(risk(slice(None)), 1e-12)
    warning, critical = min(max(0.3, 2 * usual), 4 * usual), min(max(0.75, 2 * usual), 15 * usual)
    own = [risk(data.mode_sequences.modes == mode) for mode in range(data.model.hmm.modes)]
    return np.digitize(own, [min(warning, 0.9), min(critical, 0.95)]) * (np.array(own) > 1.2 * usual)
