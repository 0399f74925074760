"""What paging at a threshold of risk would have meant for a planner."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modewatch.models.records import Floats, Ints
from modewatch.offline_training.histories.passages import Passages

THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
_WEEK = 7 * 86400


class FollowedReadings(NamedTuple):
    """The readings of a sorted log, and what followed each."""

    passages: Passages
    life: Ints
    """Rising; equal for the readings that lead up to the same maintenance, break or end of history."""
    watched: float
    """The time from first reading to last event, without breaks, summed over machines."""
    timestamps: bool
    one_per_life: bool
    """True when each life gets a single forecast, as in a log of intervals."""


@dataclass(frozen=True)
class Alerting:
    horizon: float
    threshold: float
    forecaster: str
    """Either "model" or "age"."""
    events: int
    caught: int
    """Events with an alert on at some reading within the horizon before them, and earlier than the event."""
    warning_time: float | None
    """The median time from such an alert's start to its event."""
    false_alarms: int
    """Alerts that ended while the event was known to be further away than the horizon."""
    life_thrown_away: float | None
    """The share of finished lives' time that maintenance at each one's first alert would have given up."""
    pages: int
    pages_per_machine_week: float | None
    """None when time is a plain number."""


def replay_alerts(
    readings: FollowedReadings, risk: Floats, horizon: float, threshold: float, forecaster: str
) -> Alerting:
    """An alert starts when the risk reaches the threshold, and ends at maintenance or below half of it."""
    remaining, observed = readings.passages
    fresh = np.diff(readings.life, prepend=-1) != 0
    raised = risk >= threshold
    deciding = np.flatnonzero(fresh | raised | (risk < threshold / 2))
    on = np.repeat(raised[deciding], np.diff(deciding, append=len(risk)))
    starts = np.flatnonzero(on & (fresh | ~np.roll(on, 1)))
    stops = np.flatnonzero(on & np.roll(fresh | ~on, -1))

    near = remaining <= horizon * (1 + 1e-9)
    timely = np.flatnonzero(on & observed & near & (remaining > 0))
    first_timely = timely[np.diff(readings.life[timely], prepend=-1) != 0]
    warnings = remaining[starts[np.searchsorted(starts, first_timely, side="right") - 1]]

    first_alerts = starts[np.diff(readings.life[starts], prepend=-1) != 0]
    lived = remaining[fresh & observed].sum()
    given_up = remaining[first_alerts][observed[first_alerts]].sum()
    # With a single forecast, only a life that ends within the horizon can be caught.
    events = fresh & observed & (near | (not readings.one_per_life))
    return Alerting(
        horizon=horizon,
        threshold=threshold,
        forecaster=forecaster,
        events=int(events.sum()),
        caught=len(first_timely),
        warning_time=float(np.median(warnings)) if len(warnings) else None,
        false_alarms=int(np.count_nonzero(~near[stops])),
        life_thrown_away=float(given_up / lived) if lived else None,
        pages=len(starts),
        pages_per_machine_week=len(starts) * _WEEK / readings.watched
        if readings.timestamps and readings.watched
        else None,
    )
