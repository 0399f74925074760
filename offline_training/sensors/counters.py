"""Cumulative counters: their level tells how long a machine has run, and their increase how it runs now."""

import re
from collections.abc import Collection

import numpy as np

from modewatch.models.records import Ints
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.sensors.identifiers import keeps_time
from modewatch.offline_training.sensors.profiles import FEW_VALUES, Profile, profile_columns

_METER_NAME = re.compile(
    r"(?i)total|count|cumul|odometer|mileage|hours|runtime|energy|wh\b|(\b|_)(cum|km)(\b|_)"
)
_WEAR_NAME = re.compile(r"(?i)wear|crack|drift|degrad|erosion|corrosion|damage|clearance|elongation")
_IDLE = 0.2


def find_counters(log: Log, levels: Collection[str] = (), on_change: Collection[int] = ()) -> tuple[int, ...]:
    """The columns that add up a machine's work or faults. Those named in `levels` are none."""
    events, columns = log.events, log.layout.columns
    profiles = profile_columns(events.values, events.machine)
    return tuple(
        index
        for index in log.layout.measured
        if columns[index].categories is None
        and columns[index].name not in levels
        and index != log.layout.rows.length_column
        and _accumulates(profiles[index])
        # A count that is logged on change moves by one in each of its rows, as a row number does.
        and (index in on_change or not keeps_time(profiles[index], events.time))
        and not _is_wear(columns[index].name, profiles[index], events.machine)
    )


def _accumulates(profile: Profile) -> bool:
    corrections = profile.falls - profile.resets
    return (
        profile.lowest >= 0
        and profile.rises >= 20
        and corrections <= 0.01 * profile.rises
        and profile.resets <= 0.25 * profile.rises
        and profile.distinct > FEW_VALUES
    )


def _is_wear(name: str, profile: Profile, machine: Ints) -> bool:
    """Whether a column that only rises measures the machine's state, so that its level is what matters.

    A counter is in whole numbers, or stands still while its machine does, or is met far from where it began.
    """
    if _METER_NAME.search(name) or _WEAR_NAME.search(name):
        return not _METER_NAME.search(name)
    moves = profile.changes(profile.values)
    idles = np.mean(moves == 0) > _IDLE and np.mean(moves > 3 * profile.resolution) > np.mean(moves > 0) / 2
    if profile.whole or idles:
        return False
    read = ~np.isnan(profile.column)
    values, starts = profile.column[read], np.flatnonzero(np.diff(machine[read], prepend=-1))
    rise = np.median(np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts))
    return bool((values[starts].std() if len(starts) > 1 else values[0]) < rise)
