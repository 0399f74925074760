"""Joining a log's parts into one event for each machine and time."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.records import Floats, Ints
from modewatch.models.schema.events import LOST, Events
from modewatch.models.schema.layout import Column, Layout
from modewatch.models.schema.readings import is_missing
from modewatch.models.schema.spelling import as_text, name_key, quoted
from modewatch.models.schema.times import format_time
from modewatch.offline_training.logs.cells.columns import category_codes
from modewatch.offline_training.logs.codes import code_readings
from modewatch.offline_training.logs.gathering import Gathering, Part
from modewatch.offline_training.logs.tables.limits import check_readings

_SAME_WITHIN = 1e-12
"""Exports of one reading may differ in their last digits."""
_MOVED_ROWS = 1 << 16


class PlacedRows(NamedTuple):
    """Every part's rows in the order they were read, then any that were added."""

    machine: Ints
    time: Floats
    marks: Ints


def part_readings(gathering: Gathering, part: Part, layout: Layout) -> tuple[list[int], Floats]:
    """The layout's columns that a part has, and its readings in them. Codes are apart from these."""
    counts = layout.counts
    places = {name_key(c.name): place for place, c in enumerate(layout.columns) if c.source not in counts}
    own = sorted((places[key], index) for index, key in enumerate(part.keys) if key in places)
    if not own:
        return [], np.empty((len(part.rows), 0))
    values = gathering.numbers(part)
    if [index for _, index in own] != list(range(len(part.keys))):
        values = values.take([index for _, index in own], axis=1)
    blanks = [LOST if layout.columns[place].hold else np.nan for place, _ in own]
    np.copyto(values, blanks, where=is_missing(values, layout))
    for position, (place, index) in enumerate(own):
        column, key = layout.columns[place], part.keys[index]
        if column.categories is not None:
            values[:, position] = category_codes(values[:, position], column, layout)
        elif (scale := layout.rows.scale(column.name)) != 1:
            values[:, position] *= scale
        if key in part.words:
            worded = part.words[key] >= 0
            values[worded, position] = gathering.tallies[key].word_values(column, layout)[
                part.words[key][worded]
            ]
    return [place for place, _ in own], values


class Merger:
    """Fills in the events. Rows with a negative machine are left out."""

    def __init__(
        self, gathering: Gathering, layout: Layout, machines: Sequence[str], rows: PlacedRows
    ) -> None:
        self._gathering, self._layout, self._machines = gathering, layout, machines
        order = _sorted_order(rows)[np.count_nonzero(rows.machine < 0) :]
        machine, time = rows.machine[order], rows.time[order]
        new = np.ones(len(order), dtype=np.bool_)
        new[1:] = (machine[1:] != machine[:-1]) | (time[1:] != time[:-1])
        starts = np.flatnonzero(new)
        check_readings(len(starts) * len(layout.columns))
        self._targets = np.full(len(rows.time), -1)
        self._targets[order] = np.cumsum(new) - 1
        self._shared = np.diff(starts, append=len(order)) > 1
        marks = np.bitwise_or.reduceat(rows.marks[order], starts)
        self._events = Events(
            machine[starts], time[starts], np.empty((len(starts), len(layout.columns))), marks
        )
        self._repeats = self._simultaneous = 0

    def merge(self, notes: list[str]) -> Events:
        values = self._events.values
        values.fill(np.nan)
        start, counts = 0, self._layout.counts
        for part in self._gathering.parts:
            targets = self._targets[start : start + len(part.rows)]
            for field in (field for field in counts if name_key(field) in part.keys):
                self._fill(
                    part, targets, counts[field], code_readings(self._gathering, part, field, self._layout)
                )
            places, readings = part_readings(self._gathering, part, self._layout)
            if places:
                self._fill(part, targets, places, readings)
            start += len(part.rows)
        if self._repeats:
            notes.append(f"Counted repeated readings once: {self._repeats:,}.")
        if self._simultaneous:
            notes.append(
                f"Left out codes that share their machine and time with another: {self._simultaneous:,}. "
                "The first by name counts. Train again to count them all."
            )
        return self._events

    def _fill(self, part: Part, targets: Ints, places: list[int], readings: Floats) -> None:
        values = self._events.values
        stray = (targets < 0) & ~np.isnan(readings).all(axis=1) if targets.min(initial=0) < 0 else None
        if stray is not None and stray.any():
            raise InputError(
                f"{part.where(int(stray.argmax()))}: readings need every column that names the machine. "
                "Only maintenance may leave some empty, to reach several machines."
            )
        shared = self._shared[targets] | (targets < 0)
        alone = np.flatnonzero(~shared) if shared.any() else slice(None)
        if len(places) == values.shape[1]:
            values[targets[alone]] = readings[alone]
        else:
            values[targets[alone][:, None], places] = readings[alone]
        if shared.any():
            for position, place in enumerate(places):
                rows = np.flatnonzero(shared & ~np.isnan(readings[:, position]))
                self._fill_shared(part, rows, targets[rows], place, readings[rows, position])

    def _fill_shared(self, part: Part, rows: Ints, targets: Ints, place: int, new: Floats) -> None:
        column, cells = self._layout.columns[place], self._events.values[:, place]
        before = cells[targets]
        # The least value is kept, so that the order of the rows and files does not matter.
        np.fmin.at(cells, targets, new)
        kept = cells[targets]
        other = np.fmax(before, new)
        clashes = other / 2 - kept / 2 > _SAME_WITHIN * np.abs(kept)
        if clashes.any() and not (column.categories is not None and len(part.keys) == 1):
            first = int(clashes.argmax())
            raise self._conflict(
                part, int(rows[first]), int(targets[first]), column, (kept[first], other[first])
            )
        self._simultaneous += int(np.count_nonzero(clashes))
        self._repeats += (
            len(rows) - len(np.unique(targets[np.isnan(before)])) - int(np.count_nonzero(clashes))
        )

    def _conflict(
        self, part: Part, row: int, target: int, column: Column, pair: tuple[float, float]
    ) -> InputError:
        start, rivals = 0, []
        for rival in self._gathering.parts:
            if name_key(column.name) in rival.keys:
                found = np.flatnonzero(self._targets[start : start + len(rival.rows)] == target)
                rivals += [(rival, int(index)) for index in found[:3] if rival is not part or index != row]
            start += len(rival.rows)
        other, other_row = rivals[0]
        labels = (*(column.categories or ()), "a new text")
        one, two = (
            quoted(labels[int(value)]) if column.categories else as_text(float(value)) for value in pair
        )
        machine, time = self._machines[self._events.machine[target]], float(self._events.time[target])
        return InputError(
            f"{other.where(other_row)} and {part.where(row)} give machine {quoted(machine)} two values of "
            f"{quoted(column.name)} at time {as_text(format_time(time, self._layout))}: {one} and {two}. "
            + self._likely_cause(time, same_table=other.table is part.table)
        )

    def _likely_cause(self, time: float, *, same_table: bool) -> str:
        layout = self._layout
        moment = datetime.fromtimestamp(time, UTC) if layout.timestamps else None
        common = self._shared.mean() > 0.2
        autumn = moment and moment.month in (4, 10, 11) and moment.weekday() == 6 and moment.hour < 4
        if autumn and not layout.timezone and not common:
            return (
                "The clocks probably went back that night: name the zone, as in --timezone Europe/Amsterdam."
            )
        local = moment and moment.astimezone(ZoneInfo(layout.timezone or "UTC"))
        if local and local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset():
            return (
                "That hour came twice when the clocks went back, and an export that starts, ends or overlaps "
                "there does not show which. Export that night once and whole, or with offsets from UTC."
            )
        if not same_table:
            return (
                "If the files are overlapping exports, one was corrected or rounded: remove the overlap. "
                "If they hold different machines or sensors, give those different names."
            )
        if not common:
            return (
                "Remove the row that is wrong, or export finer times or their offsets from UTC. "
                "If the values are alarm or event codes, train with --codes COL."
            )
        if moment and not (self._events.time % 86400).any():
            return "The times are whole days: add the time of day, as in --time date --time time."
        return (
            "The file probably holds several machines under one name: give each column that tells them apart "
            "with --machine COL. If each row is one sensor's reading, give --tag COL --value COL. Or the "
            "times are too coarse."
        )


def _sorted_order(rows: PlacedRows) -> Ints:
    # Each machine's rows mostly come in time order, and then one quick sort by machine is enough.
    small = rows.machine.max(initial=0) < np.iinfo(np.int16).max
    order = np.argsort(rows.machine.astype(np.int16) if small else rows.machine, kind="stable")
    if ((np.diff(rows.time[order]) >= 0) | (np.diff(rows.machine[order]) > 0)).all():
        return order
    return np.lexsort((rows.time, rows.machine))


def without_empty(events: Events) -> Events:
    """Drop the events that hold nothing, moving the others up in place."""
    unsure = np.flatnonzero(np.isnan(events.values[:, 0]) & (events.marks == 0))
    kept = np.ones(len(events.time), dtype=np.bool_)
    for start in range(0, len(unsure), _MOVED_ROWS):
        rows = unsure[start : start + _MOVED_ROWS]
        kept[rows] = ~np.isnan(events.values[rows]).all(axis=1)
    if kept.all():
        return events
    sources = np.flatnonzero(kept)
    for start in range(0, len(sources), _MOVED_ROWS):
        rows = sources[start : start + _MOVED_ROWS]
        events.values[start : start + len(rows)] = events.values[rows]
    return Events(events.machine[kept], events.time[kept], events.values[: len(sources)], events.marks[kept])
