"""Refusing training logs that can be read, but not as their keeper meant them."""

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.schema.layout import DEFAULT_KIND, SECONDS_IN, Column
from modewatch.models.schema.spelling import name_key, quoted
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.logs.options import LogOptions
from modewatch.offline_training.logs.tables.blocks import TAG_NAME

_FEWEST_ROWS, _MOST_ROWS = 20, 100_000


def check_plausible(log: Log, options: LogOptions) -> None:
    kept = set(map(name_key, (*options.keep, *options.only)))
    _check_own_output(log, kept)
    _check_tags(log, kept)
    if len(log.events.time) >= _FEWEST_ROWS:
        _check_marks(log, options)
        _check_interval_unit(log, options)


def _check_own_output(log: Log, kept: set[str]) -> None:
    names = {name_key(column.name) for column in log.layout.columns}
    if {"mode", "mode_probability"} <= names and "mode_probability" not in kept:
        raise InputError(
            "the log has the columns 'mode' and 'mode_probability', so it includes a table that predict "
            "wrote. Move that table out of the logs' folder, or leave its columns out with --ignore."
        )


def _check_tags(log: Log, kept: set[str]) -> None:
    """Where sensors have their own clocks, no conflict shows that a long table was read as a wide one."""
    columns = [log.layout.columns[place] for place in log.layout.measured]
    numeric = [column.name for column in columns if column.categories is None]
    values = [name for name in numeric if name_key(name) == "value" or len(numeric) == 1]
    for column in columns:
        key = name_key(column.name)
        if not values or len(column.categories or ()) < 2 or key in kept:
            continue
        if TAG_NAME.fullmatch(key) or (len(numeric) == 1 and _takes_turns(log, column, values[0])):
            tag, value = quoted(column.name), quoted(values[0])
            raise InputError(
                f"{tag} seems to say which sensor each {value} is from. If so, give --tag {tag} "
                f"--value {value}. If it is a reading itself, give --keep {tag}."
            )


def _takes_turns(log: Log, labels: Column, value: str) -> bool:
    """Whether the label changes with nearly every row, and each label's numbers lie far from the others'."""
    names = [column.name for column in log.layout.columns]
    table = log.events.values[:_MOST_ROWS, [names.index(labels.name), names.index(value)]]
    label, number = table[~np.isnan(table).any(axis=1)].T
    if len(label) < _FEWEST_ROWS or np.mean(np.diff(label) != 0) < 0.6:
        return False
    group = np.unique(label, return_inverse=True)[1]
    means = np.bincount(group, number) / np.bincount(group)
    return bool(np.var(number - means[group]) < 0.05 * np.var(number))


def _check_marks(log: Log, options: LogOptions) -> None:
    layout, marks = log.layout, log.events.marks
    if layout.interval or options.events or not marks.all():
        return
    for bit, kind in enumerate(layout.kinds):
        if kind != DEFAULT_KIND and np.mean(marks >> bit & 1) > 0.5:
            raise InputError(
                f"{quoted(layout.maintenance)} marks maintenance in every row, mostly as {quoted(kind)}. "
                f"If that means none, give --missing {quoted(kind)}. If each row is a finished interval, "
                "give --interval COL."
            )


def _check_interval_unit(log: Log, options: LogOptions) -> None:
    layout, events = log.layout, log.events
    if not (layout.interval and layout.timestamps) or options.interval_unit:
        return
    lengths = layout.rows.lengths(events.values)[1:]
    known = (np.diff(events.machine) == 0) & (lengths > 0)
    if not known.any():
        return
    ratio = np.median(np.diff(events.time)[known] / lengths[known])
    # Lengths may count only the time in use, so a ratio of a few says nothing of their unit.
    if units := [unit for unit, size in SECONDS_IN.items() if 1 < size <= 2 * ratio]:
        raise InputError(
            f"the rows lie {ratio:,.0f} times further apart than {quoted(layout.interval)} says in seconds. "
            f"Name its unit: --interval-unit {units[-1]}, or --interval-unit seconds."
        )
