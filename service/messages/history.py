"""A log as the messages that its machines would have sent."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json

from modewatch.models.records import Ints
from modewatch.models.schema.events import Events
from modewatch.models.schema.layout import MACHINE_SEPARATOR, Layout
from modewatch.models.schema.marks import format_marks
from modewatch.models.schema.times import format_time
from modewatch.service.messages.fields import Fields

_UNSEEN = "(a category that the model does not know)"
_CHUNK = 10_000
_PACE_SECONDS = 0.05


class History(NamedTuple):
    """`events.machine` indexes `machines`."""

    machines: Sequence[str]
    events: Events

    def in_order_of_time(self) -> "History":
        return self._replace(events=self.events.take(np.argsort(self.events.time, kind="stable")))

    def of(self, wanted: Callable[[str], bool]) -> "History":
        chosen = np.array([wanted(machine) for machine in self.machines], np.bool_)
        return self._replace(events=self.events.take(chosen[self.events.machine]))

    def paced(self, rate: float | None, wait: Callable[[float], object], start: int = 0) -> Iterator[Events]:
        """The events in pieces, at no more than `rate` a second."""
        size = min(_CHUNK, max(1, round(rate * _PACE_SECONDS))) if rate else _CHUNK
        began = time.monotonic()
        for first in range(start, len(self.events.time), size):
            if rate:
                wait(max(0.0, began + (first - start) / rate - time.monotonic()))
            yield self.events.take(slice(first, first + size))


class EventWriter:
    def __init__(self, layout: Layout, machines: Sequence[str]) -> None:
        self._layout, self._fields = layout, Fields.of(layout)
        names = self._fields.machine
        self._machines = [
            dict(zip(names, name.split(MACHINE_SEPARATOR, len(names) - 1), strict=True)) for name in machines
        ]

    def write(self, events: Events) -> list[bytes]:
        layout, fields = self._layout, self._fields
        readings = events.values.astype(object)
        for index, column in enumerate(layout.columns):
            values = events.values[:, index]
            if column.categories is not None:
                codes: Ints = np.nan_to_num(values).astype(np.int64)
                readings[:, index] = np.array([*column.categories, _UNSEEN], object)[codes]
            elif (scale := layout.rows.scale(column.name)) != 1:
                readings[:, index] = values / scale
        readings[np.isnan(events.values)] = None
        times = {moment: format_time(moment, layout) for moment in set(events.time.tolist())}
        written = []
        columns = (events.machine, events.time, readings, events.marks)
        for machine, moment, row, marks in zip(*(column.tolist() for column in columns), strict=True):
            event: dict[str, object] = {**self._machines[machine], fields.time[0]: times[moment]}
            present = zip(fields.readings, row, strict=True)
            event.update([pair for pair in present if pair[1] is not None] if None in row else present)
            if marks:
                event[fields.marks] = format_marks(marks, layout)
            written.append(to_json(event))
        return written
