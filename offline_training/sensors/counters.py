"""Cumulative counters: their level tells how long a machine has run, and their increase how it runs now."""

from modewatch.models.records import Floats
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.sensors.identifiers import keeps_time
from modewatch.offline_training.sensors.profiles import FEW_VALUES, Profile, profile_columns


def find_counters(log: Log) -> tuple[int, ...]:
    """The columns that only rise, apart from resets."""
    profiles = profile_columns(log.events.values, log.events.machine)
    return tuple(
        index
        for index, (column, profile) in enumerate(zip(log.layout.columns, profiles, strict=True))
        if column.categories is None
        and index != log.layout.rows.length_column
        and _accumulates(profile, log.events.time)
    )


def _accumulates(profile: Profile, time: Floats) -> bool:
    corrections = profile.falls - profile.resets
    return (
        profile.lowest >= 0
        and profile.rises >= 20
        and corrections <= 0.01 * profile.rises
        and profile.resets <= 0.25 * profile.rises
        and profile.distinct > FEW_VALUES
        and not keeps_time(profile, time)
    )
