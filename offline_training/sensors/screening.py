"""Deciding, for each column, whether it shapes the modes, feeds only the forecast, or is left out."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from modewatch.models.records import Floats, Ints
from modewatch.models.schema.layout import Column, Layout
from modewatch.models.schema.spelling import counted
from modewatch.models.sensors import Sensor
from modewatch.offline_training.logs.codes import STATE_NAME
from modewatch.offline_training.sensors import copies, identifiers, leaks
from modewatch.offline_training.sensors.encodings import MOSTLY, amount_sensor, numeric_sensor, text_sensor
from modewatch.offline_training.sensors.profiles import Profile, profile_columns

BRING_BACK = "; --keep brings it back"


class Screened(NamedTuple):
    sensors: tuple[Sensor, ...]
    """Their channels count the columns of the readings that were screened, the ignored ones included."""
    columns: list[int]
    """Those that the model reads."""
    ignored: dict[str, str]
    """Why each column is left out, as a clause such as "it never changes"."""
    notes: tuple[str, ...]
    """Sentences on the columns that are used in a special way."""


def screen(
    layout: Layout,
    counters: Sequence[int],
    readings: Floats,
    machine: Ints,
    remaining: Floats,
    age: Floats,
    keep: Collection[str] = (),
    *,
    time: Floats,
) -> Screened:
    """Screen readings (N, channels), sorted by machine and time.

    `remaining` and `age` are the times to the next maintenance and since the last, NaN where unknown: (N,),
    or with a further column for each kind. Columns in `keep` are sensors if they vary at all.
    """
    profiles = profile_columns(readings, machine)
    remainders, ages = (times if times.ndim == 2 else times[:, None] for times in (remaining, age))
    protected = {
        index
        for index, column in enumerate(layout.columns)
        if column.name in keep or index == layout.rows.length_column
    }
    counts = layout.counts
    coded = {index for index, column in enumerate(layout.columns) if column.source in counts}
    ignored: dict[str, str] = {}
    for field in counts.keys() - {layout.columns[index].source for index in protected}:
        (total,) = profile_columns(readings[:, counts[field]].sum(axis=1, keepdims=True), machine)
        if leak := leaks.find_leak(total, time, remainders, ages, text=True):
            ignored[field] = leak + BRING_BACK
    used = sorted(index for index in protected if layout.columns[index].code is None)
    # Of two duplicates, the one with more readings stays.
    for index in sorted(
        set(range(len(layout.columns))) - protected - coded, key=lambda i: (-profiles[i].count, i)
    ):
        column, profile = layout.columns[index], profiles[index]
        reason = _fault(column, profile, machine, time, remainders, ages) or _duplication(
            column, profile, [(layout.columns[other], profiles[other]) for other in used]
        )
        if reason:
            ignored[column.name] = reason
        else:
            used.append(index)

    sensors, notes = [], []
    for index in sorted(used):
        column, profile = layout.columns[index], profiles[index]
        if profile.lowest == profile.highest:
            continue
        if index not in protected and (role := _context(profile, time, ages)):
            notes.append(f"{column.name} {role}: it informs the forecast but not the modes.")
            continue
        if index in counters:
            channel = len(layout.columns) + counters.index(index)
            notes.append(f"{column.name} is a cumulative counter: the modes use its increase per step.")
            if profiles[channel].lowest < profiles[channel].highest:
                sensors.append(amount_sensor(f"{column.name} increase", channel, profiles[channel]))
            # A count of faults that is mostly zero also says something by having left zero at all.
            if profile.commonest_share <= MOSTLY:
                continue
        if column.categories is None:
            sensors.append(numeric_sensor(column.name, index, profile))
        else:
            sensors.append(text_sensor(column.name, index, profile, column.categories))
        notes += _treatment(sensors[-1], column)
    for index, column in enumerate(layout.columns):
        if column.name not in counts or column.name in ignored:
            continue
        used += counts[column.name]
        codes = counted(sum(bool(profiles[i].highest) for i in counts[column.name]), "code")
        notes.append(f"{column.name} holds {codes}: the count of each in a step informs the forecast.")
        # Rare codes would claim modes of their own, so they shape the modes only where nothing else can.
        wanted = index not in protected and (not sensors or STATE_NAME.search(column.name))
        if wanted and column.categories and profiles[index].lowest < profiles[index].highest:
            used.append(index)
            sensors.append(text_sensor(column.name, index, profiles[index], column.categories))
            notes += _treatment(sensors[-1], column)
    in_order = {column.name: ignored[column.name] for column in layout.columns if column.name in ignored}
    return Screened(tuple(sensors), sorted(set(used)), in_order, tuple(notes))


def _fault(
    column: Column, profile: Profile, machine: Ints, time: Floats, remainders: Floats, ages: Floats
) -> str | None:
    if not profile.count:
        return "it is empty"
    if profile.lowest == profile.highest:
        return "it never changes"
    if leak := leaks.find_leak(profile, time, remainders, ages, text=column.categories is not None):
        return leak + BRING_BACK
    if column.categories is None:
        runs_on = identifiers.keeps_time(profile, time) and not identifiers.restarts_alike(profile)
        if runs_on or copies.follows(profile, time):
            return "it only follows the clock or the row number"
    if identifiers.is_fixed_per_machine(profile):
        named = identifiers.names_the_machine(column, profile, machine)
        return "it only tells the machines apart" if named else None
    if identifiers.is_identifier(column, profile, machine):
        return "its values hardly ever recur, like serial numbers"
    return None


def _duplication(column: Column, profile: Profile, others: list[tuple[Column, Profile]]) -> str | None:
    for other, original in others:
        if copies.is_duplicate(profile, original, text=bool(column.categories or other.categories)):
            return f"it duplicates {other.name}"
    return None


def _context(profile: Profile, time: Floats, ages: Floats) -> str | None:
    """Modes learned from such a column would be kinds of machine or slices of time, not conditions."""
    if identifiers.is_fixed_per_machine(profile):
        return "is fixed for each machine"
    if identifiers.keeps_time(profile, time) or any(copies.follows(profile, age) for age in ages.T):
        return "is a timer that restarts"
    return None


def _treatment(sensor: Sensor, column: Column) -> list[str]:
    if sensor.compression:
        return [f"{sensor.name} is heavy-tailed: the modes use it on a logarithmic scale."]
    if column.categories and sensor.edges:
        return [f"{sensor.name} has {len(column.categories)} values: the modes pool the rarest."]
    if sensor.edges and len(sensor.edges) < 2 * sensor.levels:
        return [f"{sensor.name} mostly holds one value: the modes use it in {sensor.levels} bands."]
    return []
