"""The log as runs of even steps with no maintenance inside, which is what the modes are learned from."""

from typing import NamedTuple

import numpy as np

from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.events import Events
from modewatch.models.schema.layout import Layout
from modewatch.models.tracking.clock import Clock
from modewatch.models.tracking.steps import Steps, gather_steps
from modewatch.offline_training.forecasting.spells import Spells

_MOST_NUMBERS = 10_000_000
_BLOCKS = 24
_LONGEST_FILLED_GAP = 4
"""In steps. A shorter gap is filled with empty steps, and a longer one ends a run."""


class Stretches(NamedTuple):
    """N steps in S runs."""

    readings: Floats
    """(N, channels), all NaN in a filled gap."""
    row: Ints
    """(N,) the log's last row at or before each step."""
    machine: Ints
    time: Floats
    read: Flags
    """(N,) false in a filled gap."""
    offsets: Ints
    opened_by: Ints
    new: Flags
    closed_by: Ints
    events: Events
    """The sample itself, each block of a history as a machine of its own."""

    def spells(self, modes: Ints) -> Spells:
        return Spells(modes, self.offsets, self.opened_by, self.new, self.closed_by)


def make_stretches(
    layout: Layout, clock: Clock, events: Events, born: Floats, rows: Ints | None = None
) -> Stretches:
    """From all the events, or from these rows of them."""
    rows = np.arange(len(events.time)) if rows is None else rows
    sample = events if len(rows) == len(events.time) else events.take(rows)
    apart = (np.diff(rows, prepend=-2) > 1) | (np.diff(sample.machine, prepend=-1) != 0)
    sample = sample._replace(machine=np.cumsum(apart) - 1)
    gathered, last_marks = gather_steps(layout, clock, sample)
    opens = np.flatnonzero(gathered.elapsed)
    closes = np.append(opens[1:], len(gathered.elapsed)) - 1
    steps = Steps._make(field[opens] for field in gathered._replace(readings=gathered.time))
    row = rows[gathered.event[closes]]

    long_gap = steps.elapsed > _LONGEST_FILLED_GAP
    # Where most readings follow a long gap they keep no rhythm, and each is simply the next step.
    rhythmic = long_gap.mean() < 0.5
    starts = steps.first | (steps.marks != 0) | (long_gap & rhythmic)
    widths = np.where(starts | ~rhythmic, 1, steps.elapsed)
    places = np.cumsum(widths) - 1
    readings = np.full((places[-1] + 1, gathered.readings.shape[1]), np.nan)
    readings[places] = gathered.readings[closes]
    read = np.zeros(len(readings), np.bool_)
    read[places] = True
    source = np.cumsum(read) - 1

    first, marks = steps.first[starts], steps.marks[starts]
    final_marks = last_marks[steps.machine[starts]]
    machine = events.machine[row]
    return Stretches(
        readings=readings,
        row=row[source],
        machine=machine[source],
        time=events.time[row][source],
        read=read,
        offsets=np.append(places[starts], len(readings)),
        opened_by=np.where(steps.elapsed[starts] > _LONGEST_FILLED_GAP, marks * ~first, marks),
        new=first & (steps.time[starts] - born[machine[starts]] <= 2 * clock.step),
        closed_by=np.where(np.append(first[1:], True), final_marks, np.append(marks[1:], 0)),
        events=sample,
    )


def sample_rows(events: Events, seed: int) -> Ints:
    """All the rows, or of a large log a few long blocks. Its forecasters still follow all of it."""
    count, most = len(events.time), _MOST_NUMBERS // max(events.values.shape[1], 20)
    if count <= most:
        return np.arange(count)
    length, spacing = most // _BLOCKS, count // _BLOCKS
    starts = np.arange(_BLOCKS) * spacing + np.random.default_rng(seed).integers(
        0, spacing - length + 1, _BLOCKS
    )
    rows: Ints = (starts[:, None] + np.arange(length)).ravel()
    return rows
