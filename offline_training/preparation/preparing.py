"""A log made ready to learn from: timed, gathered into steps, and without the columns that are of no use."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.events import Events
from modewatch.models.schema.facts import FactTable
from modewatch.models.schema.fills import Fills
from modewatch.models.schema.layout import Layout
from modewatch.models.sensors import Encoder, Sensor
from modewatch.models.stages.clock import Clock
from modewatch.offline_training.histories.admission import AdmittedLog, admit
from modewatch.offline_training.histories.follow_up import FollowUp, follow_up_of
from modewatch.offline_training.histories.lives import LifeBounds
from modewatch.offline_training.histories.passages import time_since
from modewatch.offline_training.histories.sequences import LogSequences, make_sequences, sample_rows
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.logs.reading import match_columns, match_kinds
from modewatch.offline_training.preparation.bookings import with_true_times
from modewatch.offline_training.preparation.clock import make_clock
from modewatch.offline_training.preparation.fills import with_fills
from modewatch.offline_training.preparation.kinds import ForecastPlan, plan_forecasts
from modewatch.offline_training.preparation.silences import logged_on_change, with_holds
from modewatch.offline_training.preparation.stops import with_stops
from modewatch.offline_training.sensors.leaks import is_filled_at_maintenance
from modewatch.offline_training.sensors.screening import BRING_BACK, Screened, screen

FEWEST_STEPS = 10
_LARGEST = 1e150
"""Its square is still a number."""
_WILD = 20.0
"""In widths of the range that holds 98% of a column."""
_MOST_SURVEYED = 100_000


class TrainingData(NamedTuple):
    events: Events
    """With all of the log's columns, since a copy without some could double the memory."""
    columns: Ints
    """The columns of `events` that remain, which the layout, clock, sensors and sequences speak of."""
    layout: Layout
    clock: Clock
    sensors: tuple[Sensor, ...]
    sequences: LogSequences
    encoded: Floats
    """(N, sensors) the sequences as the modes see them."""
    bounds: LifeBounds
    follow_up: FollowUp
    plan: ForecastPlan
    ignored: dict[str, str]
    notes: tuple[str, ...]


def prepare(
    log: Log, step: float | None, planned: Sequence[str], keep: Sequence[str], modes_only: bool, seed: int
) -> TrainingData:
    layout, notes = with_fills(log)
    log = replace(log, layout=layout, notes=(*log.notes, *notes))
    keep = match_columns(layout, keep)
    records = _maintenance_records(log, keep)
    data = _prepare(
        _without(log, records) if notes or records else log, step, planned, keep, modes_only, seed
    )
    return data._replace(ignored=records | data.ignored)


def _prepare(
    given: Log, step: float | None, planned: Sequence[str], keep: Sequence[str], modes_only: bool, seed: int
) -> TrainingData:
    on_change = logged_on_change(given)
    clock = make_clock(given, step, keep, on_change)
    layout, notes = with_holds(given, on_change, clock.step)
    log = replace(given, layout=layout, notes=(*given.notes, *notes))
    scheduled = () if modes_only else match_kinds(layout, planned)
    if not modes_only:
        log, clock = with_stops(log, clock, scheduled)
        log = with_true_times(log, clock.step, scheduled)
    if clock.origin is not None and not log.layout.run_to_failure:
        note = "Each machine counts its time from 0 and its failure ends it, so all are taken to start new."
        log = replace(log, layout=log.layout.changed(run_to_failure=True), notes=(*log.notes, note))
    layout, admitted = log.layout, admit(log, clock)
    events, bounds = admitted.log.events, LifeBounds.of(admitted)
    follow_up = follow_up_of(admitted.log, admitted.breaks)
    plan = (
        ForecastPlan((), {}, [])
        if modes_only
        else plan_forecasts(layout, bounds, follow_up, scheduled, clock.step)
    )
    sequences = make_sequences(layout, clock, events, bounds.born, sample_rows(events, seed))
    if (steps := int(sequences.read.sum())) < FEWEST_STEPS:
        raise InputError(
            f"the log has {steps} steps of readings, and training needs {FEWEST_STEPS}. "
            "Give a longer log or a shorter --step."
        )
    wild = _hide_wild_readings(sequences.readings)
    for column, largest in zip(layout.columns, np.fmax.reduce(np.abs(sequences.readings)), strict=False):
        if largest > _LARGEST:
            raise InputError(
                f"{column.name} holds numbers past {_LARGEST:g}. Rescale it, or add --ignore for it."
            )
    screened = _screen(admitted, follow_up, bounds.born, sequences, keep, plan)
    if screened.ignored and (_reads(events, layout, screened.ignored) != admitted.has_reading).any():
        # Rows that held nothing else are no steps to the model, so they must be none to training.
        data = _prepare(_without(given, screened.ignored), step, planned, keep, modes_only, seed)
        return data._replace(ignored=screened.ignored | data.ignored)
    notes = [*log.notes, *screened.notes, *plan.notes]
    if len(admitted.breaks) and plan.targets:
        notes.append(admitted.note_on_breaks)
    if names := [column.name for column, count in zip(layout.columns, wild, strict=False) if count]:
        notes.append(
            f"A few readings of {', '.join(names)} lie far beyond all others and were not learned from."
        )
    notes += admitted.notes
    if (sampled := len(sequences.events.time)) < len(events.time):
        notes.append(f"The modes were learned from {sampled:,} rows, in blocks from all over the log.")

    columns = screened.columns
    counters = [index for index, column in enumerate(clock.counters) if column in columns]
    channels = columns + [len(layout.columns) + index for index in counters]
    sensors = tuple(s.model_copy(update={"channel": channels.index(s.channel)}) for s in screened.sensors)
    sequences = sequences._replace(readings=sequences.readings.take(channels, axis=1))
    return TrainingData(
        events=events,
        columns=np.array(columns),
        layout=layout.narrowed(columns),
        clock=clock.model_copy(
            update={"counters": tuple(columns.index(clock.counters[i]) for i in counters)}
        ),
        sensors=sensors,
        sequences=sequences,
        encoded=Encoder(sensors).encode(sequences.readings),
        bounds=bounds,
        follow_up=follow_up,
        plan=plan,
        ignored=screened.ignored,
        notes=tuple(notes),
    )


def _maintenance_records(log: Log, keep: Collection[str]) -> dict[str, str]:
    """Found before anything else, since their spacing would pass for the log's step."""
    layout, events = log.layout, log.events
    if not events.marks.any() or layout.interval:
        return {}
    filled = {layout.columns[place].name: events.values[:, place] for place in layout.measured}
    filled |= {field: np.fmax.reduce(events.values[:, own], axis=1) for field, own in layout.counts.items()}
    found = [name for name in filled if name not in keep and is_filled_at_maintenance(filled[name], events)]
    reason = f"it is filled in only at maintenance, so it gives the answer away{BRING_BACK}"
    return dict.fromkeys(found, reason) if len(found) < len(filled) else {}


def _reads(events: Events, layout: Layout, ignored: Collection[str]) -> Flags:
    """The events that hold a reading besides these columns."""
    reads = np.zeros(len(events.time), np.bool_)
    for column, values in zip(layout.columns, events.values.T, strict=True):
        if column.source not in ignored and column.name not in layout.facts and not reads.all():
            reads |= ~np.isnan(values)
    return reads


def _without(log: Log, ignored: Collection[str]) -> Log:
    """Without these columns, the fills in the others, and the rows that held nothing else."""
    places = [place for place, column in enumerate(log.layout.columns) if column.source not in ignored]
    layout, events = (
        log.layout.narrowed(places),
        log.events._replace(values=log.events.values.take(places, axis=1)),
    )
    Fills(layout).blank(events.values)
    FactTable(layout).join(events, log.machines)
    return replace(log, layout=layout, events=events.take(events.reads | (events.marks != 0)))


def _hide_wild_readings(readings: Floats) -> list[int]:
    """Blank rare glitches, which would claim a mode and flatten the rest. Counts them by channel."""
    counts = []
    for column in readings.T:
        seen = column[:: 1 + len(column) // _MOST_SURVEYED]
        seen = seen[~np.isnan(seen)]
        low, lower, upper, high = np.quantile(seen, [0.01, 0.25, 0.75, 0.99]) if len(seen) else np.zeros(4)
        # Where one value prevails, the rare others are the signal.
        reach = _WILD * (high - low) if lower < upper else np.inf
        wild = (column < low - reach) | (column > high + reach)
        column[wild] = np.nan
        counts.append(int(wild.sum()))
    return counts


def _screen(
    admitted: AdmittedLog,
    follow_up: FollowUp,
    born: Floats,
    sequences: LogSequences,
    keep: Collection[str],
    plan: ForecastPlan,
) -> Screened:
    layout, events, clock, read = admitted.log.layout, admitted.log.events, admitted.clock, sequences.read
    rows, machine, time = sequences.row[read], sequences.machine[read], sequences.time[read]
    every = tuple(range(len(layout.kinds)))
    remaining, ages = [], []
    headline = plan.targets[None].ends if plan.targets else every
    for kinds in dict.fromkeys([headline, every, *((kind,) for kind in every)]):
        passages = follow_up.passages(rows, kinds)
        remaining.append(np.where(passages.observed, passages.remaining, np.nan))
        ages.append(np.fmin(time_since(events, rows, kinds), time - born[machine]))
    readings = sequences.readings if read.all() else sequences.readings[read]
    screened = screen(
        layout, clock.counters, readings, machine, np.array(remaining).T, np.array(ages).T, keep, time=time
    )
    if not screened.sensors:
        reasons = "".join(f" {name}: {reason}." for name, reason in screened.ignored.items())
        raise InputError(
            f"no column is a sensor that modes could be learned from.{reasons} Name one with --keep."
        )
    return screened
