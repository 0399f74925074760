"""What each mode looks like, how long it lasts and how close it is to maintenance."""

from collections.abc import Sequence

import numpy as np

from modewatch.models.layout import Layout
from modewatch.models.model_file import Horizons, Severity
from modewatch.models.records import Floats, Ints
from modewatch.models.sensors import Sensor
from modewatch.models.summary import SensorProfile
from modewatch.offline_training.forecasting.passages import Passages
from modewatch.offline_training.forecasting.scores import kaplan_meier


def profile_sensors(
    layout: Layout, sensors: Sequence[Sensor], readings: Floats, encoded: Floats, weights: Floats
) -> tuple[SensorProfile, ...]:
    texts = {index for index, column in enumerate(layout.columns) if column.categories is not None}
    profiles = []
    for sensor, codes in zip(sensors, encoded.T, strict=True):
        seen = ~np.isnan(codes)
        total, mean, spread = float(weights[seen].sum()), None, None
        shares = weights[seen] / max(total, 1e-300)
        if total > 1e-6 and sensor.channel not in texts:
            values = readings[seen, sensor.channel].clip(-1e150, 1e150)
            mean = float(shares @ values)
            spread = float(np.sqrt(shares @ (values - mean) ** 2))
        levels = tuple(float(shares[codes[seen] == level].sum()) for level in range(sensor.levels))
        missing = max(0.0, 1 - total / max(float(weights.sum()), 1e-300))
        profiles.append(SensorProfile(mean=mean, spread=spread, shares=levels, missing=missing))
    return tuple(profiles)


def mean_stays(path: Ints, offsets: Ints, modes: int) -> Floats:
    """(K,) the mean number of steps in a visit to each mode."""
    enters = np.diff(path, prepend=-1) != 0
    enters[offsets[:-1]] = True
    return np.bincount(path, minlength=modes) / np.maximum(np.bincount(path[enters], minlength=modes), 1)


def severities(path: Ints, passages: Passages, horizons: Horizons, modes: int) -> list[Severity]:
    """A mode is bad when maintenance within the warning horizon is likely in it, or far likelier than usual."""

    def risk(rows: Ints | slice) -> float:
        return 1 - float(kaplan_meier(*passages.take(rows), np.array([horizons.warning]))[0])

    usual = max(risk(slice(None)), 1e-12)
    grades: list[Severity] = []
    for mode in range(modes):
        own = risk(np.flatnonzero(path == mode))
        if own >= min(max(0.75, 1.5 * usual), 15 * usual):
            grades.append("critical")
        else:
            grades.append("warning" if own >= min(max(0.4, 1.5 * usual), 4 * usual) else "ok")
    return grades
