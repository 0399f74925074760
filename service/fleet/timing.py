"""Times that depend on the machine's previous event: those left out, and those in an hour that repeats."""

import numpy as np

from modewatch.models.records import Floats
from modewatch.models.schema.layout import Layout
from modewatch.models.schema.zones import choose_meaning
from modewatch.service.fleet.roster import Lineup


def complete_times(
    lineup: Lineup,
    later_times: dict[int, float],
    newest: Floats,
    layout: Layout,
    step: float = 0.0,
    newest_values: Floats | None = None,
) -> None:
    """`newest` is each row's latest time so far, and `newest_values` its readings at that time.

    A log with no time column counts its rows or intervals.
    """
    events, sources = lineup
    lengths = 1.0 - np.isnan(events.values).all(axis=1)
    if layout.interval:
        lengths = events.values[:, [column.name for column in layout.columns].index(layout.interval)]
    latest = dict(enumerate(np.nan_to_num(newest).tolist()))
    held = dict(enumerate(newest_values)) if later_times and newest_values is not None else {}
    columns = (events.machine, sources, events.time, np.fmax(lengths, 0.0))
    for at, (row, source, time, length) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
        previous = latest.get(row, 0.0)
        if np.isnan(time):
            time = previous + length
        elif source in later_times:
            read_before = row in held and bool((np.abs(events.values[at] - held[row]) > 0).any())
            time = choose_meaning(time, later_times[source], previous, step, read_before=read_before)
        if row in held and time >= previous:
            held[row] = events.values[at] if time > previous else np.fmin(held[row], events.values[at])
        events.time[at], latest[row] = time, max(previous, time)
