"""A log's steps once the columns that are of no use have been dropped."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.events import Events
from modewatch.models.layout import Layout
from modewatch.models.records import Floats, Ints
from modewatch.models.sensors import Sensor
from modewatch.models.tracking.clock import Clock
from modewatch.offline_training.assembly.stretches import Stretches
from modewatch.offline_training.forecasting.passages import find_passages, time_since
from modewatch.offline_training.sensors.screening import screen


class Narrowed(NamedTuple):
    layout: Layout
    clock: Clock
    sensors: tuple[Sensor, ...]
    stretches: Stretches
    columns: Ints
    """The log's columns that remain."""
    ignored: dict[str, str]
    notes: tuple[str, ...]


def narrow(
    layout: Layout, clock: Clock, events: Events, born: Floats, stretches: Stretches, keep: Collection[str]
) -> Narrowed:
    read = stretches.read
    rows, machine, time = stretches.row[read], stretches.machine[read], stretches.time[read]
    every = tuple(range(len(layout.kinds)))
    remaining, ages = [], []
    for kinds in dict.fromkeys([every, *((kind,) for kind in every)]):
        passages = find_passages(layout, events, rows, kinds)
        remaining.append(np.where(passages.observed, passages.remaining, np.nan))
        ages.append(np.fmin(time_since(events, rows, kinds), time - born[machine]))
    readings = stretches.readings if read.all() else stretches.readings[read]
    sensors, ignored, notes = screen(
        layout, clock.counters, readings, machine, np.array(remaining).T, np.array(ages).T, keep, time=time
    )
    if not sensors:
        reasons = "".join(f" {name}: {reason}." for name, reason in ignored.items())
        raise InputError(
            f"no column is a sensor that modes could be learned from.{reasons} Name one with --keep."
        )
    columns = [index for index, column in enumerate(layout.columns) if column.name not in ignored]
    counters = [index for index, column in enumerate(clock.counters) if column in columns]
    channels = columns + [len(layout.columns) + index for index in counters]
    return Narrowed(
        layout.model_copy(update={"columns": tuple(layout.columns[index] for index in columns)}),
        clock.model_copy(
            update={"counters": tuple(columns.index(clock.counters[index]) for index in counters)}
        ),
        tuple(sensor.model_copy(update={"channel": channels.index(sensor.channel)}) for sensor in sensors),
        stretches._replace(readings=stretches.readings.take(channels, axis=1)),
        np.array(columns),
        ignored,
        notes,
    )
