"""What each mode looks like, how long it lasts and how close it is to maintenance."""

from collections.abc import Sequence

import numpy as np

from modewatch.models.model_file import Model
from modewatch.models.records import Floats
from modewatch.models.summary import ModeProfile, PassageCurve, SensorProfile
from modewatch.models.tracking.forecaster import Forecaster
from modewatch.offline_training.forecasting.blending import passage_curve
from modewatch.offline_training.forecasting.data import ForecastData
from modewatch.offline_training.forecasting.examples import Examples
from modewatch.offline_training.preparation.preparing import TrainingData

_MOST_COMPARED = 5000
_MOST_PROFILED = 200_000


def profile_sensors(data: TrainingData, weights: Floats) -> tuple[SensorProfile, ...]:
    texts = {index for index, column in enumerate(data.layout.columns) if column.categories is not None}
    rows = np.flatnonzero(data.sequences.read)
    rows = rows[:: 1 + len(rows) // _MOST_PROFILED]
    weights, profiles = weights[rows], []
    for sensor, codes in zip(data.sensors, data.encoded[rows].T, strict=True):
        seen = ~np.isnan(codes)
        total, mean, spread = float(weights[seen].sum()), None, None
        shares = weights[seen] / max(total, 1e-300)
        if total > 1e-6 and sensor.channel not in texts:
            values = data.sequences.readings[rows[seen], sensor.channel].clip(-1e150, 1e150)
            mean = float(shares @ values)
            spread = float(np.sqrt(shares @ (values - mean) ** 2))
        levels = tuple(float(shares[codes[seen] == level].sum()) for level in range(sensor.levels))
        missing = max(0.0, 1 - total / max(float(weights.sum()), 1e-300))
        profiles.append(SensorProfile(mean=mean, spread=spread, shares=levels, missing=missing))
    return tuple(profiles)


def profile_modes(
    data: TrainingData, occupancy: Floats, transition: Floats, curves: Sequence[PassageCurve | None]
) -> tuple[ModeProfile, ...]:
    path, modes = occupancy.argmax(axis=1), occupancy.shape[1]
    enters = np.diff(path, prepend=-1) != 0
    enters[data.sequences.bounds.offsets[:-1]] = True
    stays = np.bincount(path, minlength=modes) / np.maximum(np.bincount(path[enters], minlength=modes), 1)
    # A mode that is never the most probable has no visits to measure, but the chain knows their length.
    stays = np.where(stays > 0, stays, 1 / np.maximum(1 - transition.diagonal(), 1 / len(path)))
    return tuple(
        ModeProfile(share=weights.mean(), stay=stay, sensors=profile_sensors(data, weights), passage=curve)
        for weights, stay, curve in zip(occupancy.T, stays * data.clock.step, curves, strict=True)
    )


def passage_curves(model: Model, data: ForecastData, examples: Examples) -> list[PassageCurve | None]:
    forecaster, mode = Forecaster(model), examples.outlook.mode
    curves: list[PassageCurve | None] = []
    for index in range(model.hmm.modes):
        rows = np.flatnonzero(examples.natural & (mode == index))
        rows = rows[:: 1 + len(rows) // _MOST_COMPARED]
        passages = data.passages(examples.row[rows], data.headline)
        curves.append(
            passage_curve(passages, *forecaster.survival(examples.outlook.take(rows))) if len(rows) else None
        )
    return curves
