"""Columns that say which row, time or machine this is, and nothing of the machine's condition."""

import re

import numpy as np

from modewatch.models.records import Floats, Ints
from modewatch.models.schema.layout import Column
from modewatch.offline_training.sensors.profiles import FEW_VALUES, Profile

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|serial|sn|index|seq|row|batch|lot)([\W_]|$))|[a-z]I[dD]$")
_NUMBER_NAME = re.compile(r"(?i)(^|[\W_])(no|nr|number|unit|machine|asset|tag)\.?$")
_AMOUNT_NAME = re.compile(
    r"(?i)load|speed|rpm|power|torque|feed|rate|weight|capacity|size|volt|pressure|temp|year|(^|[\W_])age"
)
_YEARS = (1900, 2100)
_MACHINES_PER_TYPE = 2


def keeps_time(profile: Profile, time: Floats) -> bool:
    """Whether the column moves in step with the clock or the row count, apart from an occasional restart."""
    if profile.distinct <= FEW_VALUES or len(profile.followed) < FEW_VALUES:
        return False
    moves, waits = profile.changes(profile.values), profile.changes(time[profile.rows])
    later = waits > 0
    return _steady(moves, np.ones(len(moves)), profile) or _steady(moves[later], waits[later], profile)


def _steady(moves: Floats, waits: Floats, profile: Profile) -> bool:
    if not len(moves) or not (rate := np.median(moves / waits)):
        return False
    onward = moves * rate >= 0
    # A clock in other units is rounded, but a counter that adds 9, 10 or 11 is not a clock.
    slack = np.maximum(
        np.abs(rate * waits) * 1e-3, min(1.01 * profile.resolution, abs(rate) * waits.min() / 20)
    )
    return bool(onward.mean() > 0.75 and (np.abs(moves - rate * waits) <= slack)[onward].mean() > 0.98)


def restarts_alike(profile: Profile) -> bool:
    """Whether a column that keeps time starts again from one value, as the hours since a service do."""
    moves = profile.changes(profile.values)
    usual = np.median(moves)
    restarts = profile.values[profile.followed[moves * usual < 0] + 1]
    if len(restarts) < 2:
        return False
    low, high = np.quantile(restarts, [0.25, 0.75])
    return bool(high - low <= 2 * abs(usual))


def is_identifier(column: Column, profile: Profile, machine: Ints) -> bool:
    """Whether the column holds row numbers, serial numbers or free text."""
    if profile.distinct <= FEW_VALUES:
        return False
    runs = len(profile.values) - np.count_nonzero(profile.changes(profile.values) == 0)
    if column.categories is not None:
        owners = np.unique(profile.values * (machine[-1] + 1) + machine[profile.rows])
        unshared = profile.machines > 2 and len(owners) == profile.distinct
        # Dates and times as text are shared between machines, but never come back in one.
        per_machine = runs / len(np.unique(machine[profile.rows]))
        passing = len(owners) > 0.95 * runs and per_machine >= min(profile.distinct / 2, 50)
        return bool(unshared or passing or profile.distinct > 0.5 * runs)
    if not profile.whole or profile.distinct < 0.95 * runs:
        return False
    numbers_rows = profile.distinct == len(profile.values) and (
        profile.count > 50 and profile.highest - profile.lowest < 1.5 * profile.count
    )
    return numbers_rows or _IDENTIFIER_NAME.search(column.name) is not None


def is_fixed_per_machine(profile: Profile) -> bool:
    return profile.rises + profile.falls == 0 and profile.count >= 2 * profile.machines


def names_the_machine(column: Column, profile: Profile, machine: Ints) -> bool:
    """Whether a column that is fixed per machine is a name, rather than an amount or a shared type."""
    present = np.flatnonzero(~np.isnan(profile.column))
    values = np.unique(profile.column[present[np.diff(machine[present], prepend=-1) != 0]])
    if profile.machines >= _MACHINES_PER_TYPE * len(values):
        return False
    if column.categories is not None or _IDENTIFIER_NAME.search(column.name):
        return True
    if not profile.whole or len(values) <= 0.95 * profile.machines or _AMOUNT_NAME.search(column.name):
        return False
    # Loads are set to round numbers. Serial numbers are long, or run on evenly.
    rounded = (values % 5 == 0).all()
    years = _YEARS[0] <= values[0] <= values[-1] <= _YEARS[1]
    runs_on = len(values) > 2 and np.ptp(np.diff(values)) == 0
    return bool(not (rounded or years) and (values[0] >= 1000 or runs_on or _NUMBER_NAME.search(column.name)))
