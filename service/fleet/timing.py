"""Times that depend on the machine's previous event: those left out, and those in an hour that repeats."""

import numpy as np

from modewatch.models.records import Floats
from modewatch.models.schema.layout import Layout
from modewatch.service.fleet.roster import Lineup


def complete_times(lineup: Lineup, later_times: dict[int, float], newest: Floats, layout: Layout) -> None:
    """`newest` is each row's latest time so far. A log with no time column counts its rows or intervals."""
    events, sources = lineup
    lengths = 1.0 - np.isnan(events.values).all(axis=1)
    if layout.interval:
        lengths = events.values[:, [column.name for column in layout.columns].index(layout.interval)]
    latest = dict(enumerate(np.nan_to_num(newest).tolist()))
    columns = (events.machine, sources, events.time, np.fmax(lengths, 0.0))
    for at, (row, source, time, length) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
        previous = latest.get(row, 0.0)
        if np.isnan(time):
            time = previous + length
        elif time < previous:
            time = later_times.get(source, time)
        events.time[at], latest[row] = time, max(previous, time)
