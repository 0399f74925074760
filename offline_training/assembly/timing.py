"""Finding a log's step, its limits on gaps and where its time counts from."""

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.records import Floats, Ints
from modewatch.models.schema.events import Events
from modewatch.models.tracking.admission import on_a_wrong_clock
from modewatch.models.tracking.clock import Clock
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.sensors.counters import find_counters

_MOST_ROWS = 300_000
_BATCH = 65_536
_SHORTEST_OUTAGE = 10
"""In steps."""
_YEAR = 365.25 * 86400


def make_clock(log: Log, step: float | None) -> Clock:
    events = log.events
    step = step or _usual_spacing(log)
    span = float(np.ptp(np.quantile(events.time[:: 1 + len(events.time) // _MOST_ROWS], [0.02, 0.98])))
    longest_gap = max(10 * span, 10_000 * step)
    if log.layout.timestamps:
        longest_gap = max(min(longest_gap, 10 * _YEAR), 2 * _YEAR, 100 * step)
    return Clock(step=step, longest_gap=longest_gap, origin=_origin(log, step), counters=find_counters(log))


def _usual_spacing(log: Log) -> float:
    """Each column's median spacing, and of those the median, so that sensors on other clocks share a step."""
    events = log.events.take(slice(_MOST_ROWS))
    # A log of codes has no rhythm, and a step that gathered two codes would lose one.
    only_codes = all(column.categories is not None for column in log.layout.columns)
    spacings = []
    for column in events.values.T:
        read = ~np.isnan(column)
        gaps = np.diff(events.time[read])[np.diff(events.machine[read]) == 0]
        if len(gaps):
            spacings.append(np.quantile(gaps, 0.02 if only_codes else 0.5, method="lower"))
    if not spacings:
        raise InputError(
            "no machine has two readings of one sensor, so there is no history to learn from. "
            "Check that --machine and --time name the right columns."
        )
    return float(f"{np.quantile(spacings, 0.5, method='lower'):.7g}")


def _origin(log: Log, step: float) -> float | None:
    """Histories that start new at the same number count their own time, as with cycles or running hours."""
    if not log.layout.run_to_failure or log.layout.timestamps:
        return None
    low, usual, high = np.quantile(log.events.time[_first_rows(log.events)], [0.0, 0.5, 1.0], method="lower")
    if low >= 0 and usual <= 2 * step:
        return 0.0
    return float(low) if high - low <= 2 * step and len(log.machines) > 1 else None


def _first_rows(events: Events) -> Ints:
    return np.flatnonzero(np.diff(events.machine, prepend=-1))


def admitted(log: Log, clock: Clock) -> tuple[Events, Ints]:
    """The log without rows from a wrong clock, and each machine's first row with a reading in it."""
    kept = ~on_a_wrong_clock(log.layout, clock, log.events)
    events = log.events if kept.all() else log.events.take(kept)
    rows = np.flatnonzero(~np.isnan(events.values).all(axis=1))[::-1]
    first_readings = np.full(len(log.machines), len(events.time))
    first_readings[events.machine[rows]] = rows
    return events, first_readings


def births(log: Log, clock: Clock, events: Events, first_readings: Ints) -> Floats:
    """When each machine was new; NaN if unknown."""
    if clock.origin is not None:
        return np.full(len(first_readings), clock.origin)
    if log.layout.run_to_failure:
        return events.time[np.minimum(first_readings, len(events.time) - 1)]
    return np.full(len(first_readings), np.nan)


def find_outages(events: Events, step: float) -> Ints:
    """The rows followed by a silence of over half a life that is also rare, unlike nights and weekends.

    Counted as life, one machine's long stop would lengthen every machine's forecast.
    """
    gaps = np.where(np.diff(events.machine) == 0, np.diff(events.time), 0.0)
    lives = int(np.count_nonzero(events.marks)) + len(_first_rows(events))
    rows = np.flatnonzero(gaps > step * max(_SHORTEST_OUTAGE, len(events.time) / lives / 2))
    # A silence that ends in maintenance is the wait for it.
    rows = rows[~np.isnan(events.values[rows + 1]).all(axis=1)]
    routine = np.sort(gaps[rows])[: -max(1, lives // 4)]
    outages: Ints = rows[gaps[rows] > 2 * routine.max(initial=0.0)]
    return outages
