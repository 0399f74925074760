"""Times that depend on the machine's previous event: those left out, and those in an hour that repeats."""

import numpy as np

from modewatch.models.schema.zones import choose_meaning
from modewatch.models.stages.state import States
from modewatch.models.tracking.tracker import Tracker
from modewatch.service.fleet.roster import Lineup


def complete_times(lineup: Lineup, later_times: dict[int, float], tracker: Tracker, states: States) -> None:
    """A log with no time column counts its rows or intervals."""
    (events, sources), step = lineup, tracker.model.clock.step
    lengths = tracker.model.layout.rows.lengths(events.values)
    latest = dict(enumerate(np.nan_to_num(tracker.admission.newest(states)).tolist()))
    held = dict(enumerate(tracker.admission.last_values(states))) if later_times else {}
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
