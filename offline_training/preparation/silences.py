"""What a tag's silence means: that it was not read, or that it has not changed.

A tag is logged on change if it hardly ever repeats itself, as it would by chance if it were sampled.
"""

from collections.abc import Collection

import numpy as np

from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.layout import Layout
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.logs.reading import match_columns

_MOST_ROWS = 1_000_000
_SPARSE = 0.9
_MARGIN, _SLACK = 3, 2
"""As for a stuck sensor: a silence this many times the longest that is usual, and this many steps more."""
_EVIDENCE = 4.0
"""So many repeats that chance would have given, and that are not there."""


def logged_on_change(log: Log) -> list[int]:
    layout, events = log.layout, log.events.take(slice(_MOST_ROWS))
    if layout.interval:
        return []
    declared, sampled = (
        match_columns(layout, names) for names in (log.options.on_change, log.options.sampled)
    )
    absent, rows, found = np.isnan(events.values).sum(axis=0), np.count_nonzero(events.reads), []
    starts = np.searchsorted(events.machine, np.unique(events.machine))
    for place in layout.measured:
        column = layout.columns[place]
        if column.name in declared:
            found.append(place)
        elif column.name not in sampled and 2 < len(events.time) - absent[place] < _SPARSE * rows:
            read = np.flatnonzero(~np.isnan(events.values[:, place]))
            # An export gives each tag's value at its start, however long ago that was logged.
            waits = read[np.minimum(np.searchsorted(read, starts), len(read) - 1)] - starts
            at_start = bool(np.mean((waits >= 0) & (waits <= len(layout.columns))) > 0.5)
            series = events.machine[read], events.time[read], events.values[read, place]
            if _changes_only(*series, text=column.categories is not None, at_start=at_start):
                found.append(place)
    return found


def _changes_only(machine: Ints, time: Floats, values: Floats, *, text: bool, at_start: bool) -> bool:
    pairs = np.diff(machine) == 0
    if not pairs.any():
        return False
    pairs &= ~_heartbeats(machine, time, np.diff(time)[pairs])[1:]
    gaps, moves = np.diff(time)[pairs], np.abs(np.diff(values))[pairs]
    counts = np.unique(values, return_counts=True)[1]
    if not len(gaps):
        return False
    if not text and len(counts) > 4:
        # What is sampled on a clock may move steadily too, and then moves further over a longer gap.
        longer = gaps > 1.5 * np.quantile(gaps, 0.25)
        if longer.mean() < 0.05 or np.median(moves[longer]) > 1.6 * np.median(moves[~longer]):
            return False
        for deadband in np.quantile(moves, [0, 0.02], method="lower") * (1 - 1e-6):
            within, just_past = np.histogram(moves, [0, deadband, 2 * deadband])[0]
            if deadband and just_past >= 6 * within + 20:
                return True
    by_chance, repeats = len(moves) * np.sum((counts / len(values)) ** 2), np.count_nonzero(moves == 0)
    recurs = len(counts) <= max(2, len(values) / 2)
    return bool(
        recurs
        and repeats <= by_chance / 4
        and (by_chance >= _EVIDENCE or (at_start and by_chance > 0.9 and not repeats))
    )


def _heartbeats(machine: Ints, time: Floats, gaps: Floats) -> Flags:
    """The readings that may have been sent only because the longest silence was over."""
    longest = np.quantile(gaps, 0.98, method="lower")
    if np.count_nonzero(np.abs(gaps / longest - 1) < 0.02) < max(4, 0.02 * len(gaps)):
        return np.zeros(len(time), np.bool_)
    time = time - time.min() + machine * (np.ptp(time) + 2 * longest)
    first, stop = (np.searchsorted(time, time - share * longest) for share in (1.02, 0.98))
    beats: Flags = first < stop
    return beats


def with_holds(log: Log, places: Collection[int], step: float) -> tuple[Layout, list[str]]:
    """The layout with how long each of these tags may be silent before it counts as dead, and notes."""
    events, columns, notes = log.events, list(log.layout.columns), list[str]()
    if not places:
        return log.layout, notes
    # Steps are counted only where there are rows, so that weekends do not excuse a tag that has died.
    number = np.cumsum(np.diff(np.floor(events.time / step + 0.5), prepend=np.nan) != 0)
    for place in places:
        read = np.flatnonzero(~np.isnan(events.values[:, place]))
        ends = np.searchsorted(events.machine, events.machine[read], side="right") - 1
        silences = np.sort(number[np.minimum(np.append(read[1:], len(number)), ends)] - number[read])
        # The few longest may be a sensor that was dead in training.
        usual = silences[-1 - min(len(silences) // 100, 2) - len(silences) // 2000] if len(read) else 0
        columns[place] = columns[place].model_copy(update={"hold": int(_MARGIN * usual + _SLACK)})
        notes.append(
            f"{columns[place].name} is logged when it changes: its last value holds for up to "
            f"{columns[place].hold:,} steps. --sampled turns that off."
        )
    return log.layout.changed(columns=columns), notes
