"""What each mode looks like, how long it lasts and how close it is to maintenance."""

from collections.abc import Iterable, Sequence
from typing import get_args

import numpy as np

from modewatch.models.forecast.forecaster import Forecaster
from modewatch.models.model_file import Horizons, Model, Severity
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.summary import ModeProfile, PassageCurve, SensorProfile
from modewatch.offline_training.assembly.preparing import Prepared
from modewatch.offline_training.assembly.wording import rounded
from modewatch.offline_training.forecasting.course import Aim, Course
from modewatch.offline_training.forecasting.examples import Examples
from modewatch.offline_training.forecasting.scores import kaplan_meier
from modewatch.offline_training.forecasting.validation.blending import passage_curve

_WARNING_SHARE, _CRITICAL_SHARE = 0.15, 0.05
"""The default horizons, as shares of a typical life."""
_EVENTS_TO_GRADE = 20
_MOST_COMPARED = 5000
_MOST_PROFILED = 200_000


def profile_sensors(data: Prepared, weights: Floats) -> tuple[SensorProfile, ...]:
    texts = {index for index, column in enumerate(data.layout.columns) if column.categories is not None}
    rows = np.flatnonzero(data.stretches.read)
    rows = rows[:: 1 + len(rows) // _MOST_PROFILED]
    weights, profiles = weights[rows], []
    for sensor, codes in zip(data.sensors, data.encoded[rows].T, strict=True):
        seen = ~np.isnan(codes)
        total, mean, spread = float(weights[seen].sum()), None, None
        shares = weights[seen] / max(total, 1e-300)
        if total > 1e-6 and sensor.channel not in texts:
            values = data.stretches.readings[rows[seen], sensor.channel].clip(-1e150, 1e150)
            mean = float(shares @ values)
            spread = float(np.sqrt(shares @ (values - mean) ** 2))
        levels = tuple(float(shares[codes[seen] == level].sum()) for level in range(sensor.levels))
        missing = max(0.0, 1 - total / max(float(weights.sum()), 1e-300))
        profiles.append(SensorProfile(mean=mean, spread=spread, shares=levels, missing=missing))
    return tuple(profiles)


def profile_modes(
    data: Prepared, occupancy: Floats, curves: Sequence[PassageCurve | None]
) -> tuple[ModeProfile, ...]:
    path, modes = occupancy.argmax(axis=1), occupancy.shape[1]
    enters = np.diff(path, prepend=-1) != 0
    enters[data.stretches.offsets[:-1]] = True
    stays = np.bincount(path, minlength=modes) / np.maximum(np.bincount(path[enters], minlength=modes), 1)
    return tuple(
        ModeProfile(share=weights.mean(), stay=stay, sensors=profile_sensors(data, weights), passage=curve)
        for weights, stay, curve in zip(occupancy.T, stays * data.clock.step, curves, strict=True)
    )


def horizons(course: Course) -> Horizons:
    warning, critical = (
        rounded(max(share * course.typical_passage, least * course.tick), course.layout)
        for share, least in ((_WARNING_SHARE, 2), (_CRITICAL_SHARE, 1))
    )
    return Horizons(warning=warning, critical=critical)


def severities(course: Course, aims: Iterable[Aim], horizons: Horizons) -> list[Severity]:
    """Each mode's worst grade for the headline, or for any of its kinds that has events enough."""
    grades = _grades(course, course.headline, horizons.warning)
    every = course.histories.occurrences(course.headline.ends).sum()
    for aim in aims:
        events = course.histories.occurrences(aim.ends).sum()
        if set(aim.ends) < set(course.headline.ends) and events >= _EVENTS_TO_GRADE:
            # A rarer kind has longer lives, and a horizon in proportion.
            grades = np.maximum(grades, _grades(course, aim, horizons.warning * every / events))
    return [get_args(Severity)[grade] for grade in grades]


def _grades(course: Course, aim: Aim, horizon: float) -> Ints:
    """A mode is bad when it makes maintenance within the horizon likely, or far likelier than usual."""
    passages = course.passages(course.rows, aim)

    def risk(rows: Flags | slice) -> float:
        return 1 - float(kaplan_meier(*passages.take(rows), np.array([horizon]))[0])

    usual = max(risk(slice(None)), 1e-12)
    warning, critical = min(max(0.3, 2 * usual), 4 * usual), min(max(0.75, 2 * usual), 15 * usual)
    own = [risk(course.spells.modes == mode) for mode in range(course.model.hmm.modes)]
    return np.digitize(own, [min(warning, 0.9), min(critical, 0.95)]) * (np.array(own) > 1.2 * usual)


def passage_curves(model: Model, course: Course, examples: Examples) -> list[PassageCurve | None]:
    forecaster, mode = Forecaster(model), examples.outlook.mode
    curves: list[PassageCurve | None] = []
    for index in range(model.hmm.modes):
        rows = np.flatnonzero(examples.natural & (mode == index))
        rows = rows[:: 1 + len(rows) // _MOST_COMPARED]
        passages = course.passages(examples.row[rows], course.headline)
        curves.append(
            passage_curve(passages, *forecaster.survival(examples.outlook.take(rows))) if len(rows) else None
        )
    return curves
