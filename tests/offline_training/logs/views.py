"""A log in plain Python values, to compare with what a test expects."""

import math

from modewatch.models.schema.marks import format_marks
from modewatch.models.schema.times import format_time


def column(log, name):
    place = [column.name for column in log.layout.columns].index(name)
    labels = log.layout.columns[place].categories
    return [
        None if math.isnan(value) else [*labels, "unseen"][int(value)] if labels else value
        for value in log.events.values[:, place].tolist()
    ]


def names(log):
    return [column.name for column in log.layout.columns]


def times(log):
    return [format_time(time, log.layout) for time in log.events.time.tolist()]


def marks(log):
    rows = zip(log.events.machine, times(log), log.events.marks.tolist(), strict=True)
    return [
        (log.machines[machine], time, format_marks(bits, log.layout)) for machine, time, bits in rows if bits
    ]


def noted(log, words):
    return any(words in note for note in log.notes)
