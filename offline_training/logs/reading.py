"""Reading logs: for training, which infers their layout, and by the layout that a model remembers."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from os import PathLike

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.events import UNSEEN_CATEGORY, Events
from modewatch.models.layout import DEFAULT_KIND, FAILURE_KIND, Column, Layout
from modewatch.models.spelling import (
    as_text,
    find_kind,
    listed,
    mark_field,
    name_key,
    natural_order,
    quoted,
)
from modewatch.models.times import format_time
from modewatch.offline_training.logs.cells.kinds import match_kinds
from modewatch.offline_training.logs.gathering import Gathering
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.logs.merging import Merger, without_empty
from modewatch.offline_training.logs.options import LogOptions, Source
from modewatch.offline_training.logs.placing import Placement
from modewatch.offline_training.logs.tables.blocks import Block, Expected
from modewatch.offline_training.logs.tables.sources import read_blocks

__all__ = ["LogOptions", "Source", "match_columns", "match_kinds", "read_log", "read_training_log"]


def read_training_log(sources: Sequence[Source], options: LogOptions) -> Log:
    """Read logs to learn from. The layout's columns and kinds are in natural order, whatever the files' order."""
    layout = _given_layout(options)
    blocks = _log_blocks(sources, layout)
    first = next(blocks)
    layout = _with_defaults(layout, first, options)
    interval = [options.interval] if options.interval else []
    only = [*options.only, *options.keep, *interval] if options.only else None
    with closing(Gathering(layout, only=only, ignore=options.ignore)) as gathering:
        placement = _gather(gathering, itertools.chain([first], blocks), options.events, sources)
        _check_names(gathering, options)
        notes = []
        if layout.time:
            layout = gathering.clocks.infer(placement.stamps)
        elif options.interval:
            notes.append("With no time column, time is the running sum of the intervals.")
        marked = name_key(mark_field(layout)) in gathering.names.keys() - set(map(name_key, options.ignore))
        layout = layout.changed(
            maintenance=gathering.names[name_key(mark_field(layout))] if marked else None,
            interval=options.interval and gathering.names[name_key(options.interval)],
            columns=_judge_columns(gathering, layout, [*options.only, *options.keep], notes),
            kinds=()
            if options.modes_only
            else gathering.kinds.infer(placement.mark_codes[placement.counted()], layout),
        )
        _check_maintenance(layout, options, placement)
        return _assemble(
            gathering,
            placement,
            layout,
            notes,
            ends_in_failure=options.run_to_failure and not options.modes_only,
        )


def read_log(
    sources: Sequence[Source], layout: Layout, *, events: Sequence[Source] = (), ends_in_failure: bool = False
) -> Log:
    """Read logs by a model's layout. They may differ from its training logs in format and spelling."""
    blocks = _log_blocks(sources, layout)
    first = next(blocks)
    own = layout.changed(machine=("machine",)) if not layout.machine and "machine" in first.cells else layout
    with closing(Gathering(own, only=[column.name for column in layout.columns])) as gathering:
        placement = _gather(gathering, itertools.chain([first], blocks), events, sources)
        gathering.clocks.follow_shown_order()
        notes = []
        absent = [column.name for column in layout.columns if name_key(column.name) not in gathering.tallies]
        if absent and (not gathering.long or len(absent) == len(layout.columns)):
            raise InputError(
                f"{first.table.label} has no column {listed(absent)}, which the model reads. Its columns are "
                f"{listed(list(gathering.names.values()), 30)}. Add it, empty if that sensor gave no readings."
            )
        if absent:
            notes.append(f"Found no readings of {listed(absent)}.")
        has_marks = events or name_key(mark_field(layout)) in gathering.names
        if layout.kinds and not (has_marks or layout.run_to_failure or ends_in_failure):
            notes.append(
                f"Found no column {quoted(mark_field(layout))} and no --events, so no maintenance is counted."
            )
        return _assemble(gathering, placement, layout, notes, ends_in_failure=ends_in_failure)


def match_columns(layout: Layout, names: Iterable[str]) -> tuple[str, ...]:
    """The layout's spellings of the columns that users name, as with --keep."""
    keys = set(map(name_key, names))
    return tuple(column.name for column in layout.columns if name_key(column.name) in keys)


def _given_layout(options: LogOptions) -> Layout:
    in_row_order = options.time_format == "row-order"
    if in_row_order and (options.time or options.events):
        raise InputError("--time-format row-order is for logs with no times. Leave out --time and --events.")
    if options.interval and (options.run_to_failure or options.events):
        raise InputError(
            "with --interval each row ends in maintenance. Leave out --run-to-failure and --events."
        )
    if options.interval_unit and not options.interval:
        raise InputError("--interval-unit is the unit of --interval COL. Give both or neither.")
    roles = [
        *options.machine,
        *options.time,
        options.maintenance,
        options.interval,
        options.tag,
        options.value,
    ]
    keys = [
        name_key(name)
        for name in (
            *roles,
            *dict.fromkeys(options.ignore),
            *{*options.only, *options.keep} - {options.interval},
        )
        if name
    ]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"the column {quoted(twice[0])} is given two roles. Name it in one option only.")
    return Layout().changed(
        machine=options.machine or ("machine",),
        time=() if in_row_order else options.time or ("time",),
        time_format=options.time_format,
        timezone=options.timezone,
        header=options.columns,
        tag=options.tag or "tag",
        value=options.value or "value",
        decimal=options.decimal,
        encoding=options.encoding,
        missing=[as_text(value) for value in options.missing],
        maintenance=options.maintenance,
        interval=options.interval,
        interval_unit=options.interval_unit or "seconds",
        run_to_failure=options.run_to_failure,
    )


def _with_defaults(layout: Layout, first: Block, options: LogOptions) -> Layout:
    """Drop the default columns that the log does without, and spell the others as it does."""
    machine = layout.machine if options.machine or "machine" in first.cells else ()
    time = () if options.interval and not options.time and "time" not in first.cells else layout.time
    machine, time = ([first.names.get(name_key(name), name) for name in names] for names in (machine, time))
    return layout.changed(machine=machine, time=time)


def _log_blocks(sources: Sequence[Source], layout: Layout) -> Iterator[Block]:
    names = (*layout.machine, *layout.time, layout.maintenance, layout.interval, *(layout.header or ()))
    keys = {name_key(name) for name in (*names, *(column.name for column in layout.columns)) if name}
    found = False
    for block in read_blocks(sources, Expected(keys, layout.header, layout.encoding)):
        if block.cells:
            found = True
            yield block
    if not found:
        raise _empty(sources)


def _empty(sources: Sequence[Source]) -> InputError:
    names = [str(source) if isinstance(source, str | PathLike) else "the data frame" for source in sources]
    return InputError(
        f"{', '.join(names[:3]) or 'the log'} is empty: it holds no readings. Give a log with rows."
    )


def _gather(
    gathering: Gathering, blocks: Iterable[Block], events: Sequence[Source], sources: Sequence[Source]
) -> Placement:
    layout = gathering.layout
    for block in blocks:
        if not layout.machine and "machine" in block.cells:
            raise InputError(
                f"{block.table.label} has a column 'machine', and the files before it have none. "
                "Give every file that column, or none."
            )
        gathering.add_log(block)
    if not any(len(part.rows) for part in gathering.parts):
        raise _empty(sources)
    if events and not layout.time:
        raise InputError(
            "--events needs times, and this model's logs have none. Mark maintenance in the log."
        )
    keys = {name_key(name) for name in (*layout.machine, *layout.time)}
    for block in read_blocks(events, Expected(keys, None, layout.encoding)):
        if block.cells:
            gathering.add_events(block)
    return Placement(gathering)


def _check_names(gathering: Gathering, options: LogOptions) -> None:
    for option in ("ignore", "only", "keep", "maintenance", "interval", "tag", "value"):
        given = getattr(options, option) or ()
        for name in [given] if isinstance(given, str) else given:
            if name_key(name) not in gathering.names:
                raise InputError(
                    f"{next(iter(gathering.tables)).label} has no column {quoted(name)}, which --{option} names. "
                    f"The columns are {listed(list(gathering.names.values()), 30)}."
                )
    if (options.tag or options.value) and not gathering.long:
        raise InputError("a long table needs both of its columns named: give --tag COL and --value COL.")


def _judge_columns(gathering: Gathering, layout: Layout, needed: list[str], notes: list[str]) -> list[Column]:
    columns = []
    label = next(iter(gathering.tables)).label
    interval = name_key(layout.interval or "")
    for key in sorted(gathering.tallies, key=natural_order):
        tally = gathering.tallies[key]
        verdict = tally.judge(layout)
        if key == interval and (isinstance(verdict, str) or verdict.categories):
            raise InputError(f"{label}: {quoted(tally.name)} does not hold numbers. Check --interval.")
        if isinstance(verdict, Column):
            columns.append(verdict)
        elif key in map(name_key, needed):
            raise InputError(f"{label}: cannot use the column {quoted(tally.name)}: {verdict}. Leave it out.")
        else:
            notes.append(f"Ignored {quoted(tally.name)}: {verdict}.")
    if not columns:
        raise InputError(
            " ".join([f"{label} has no column of readings.", *notes[:3], "Give a log with numbers or codes."])
        )
    return columns


def _check_maintenance(layout: Layout, options: LogOptions, placement: Placement) -> None:
    if layout.kinds or options.interval or options.modes_only:
        return
    if strangers := placement.strangers():
        raise InputError(
            f"the events are for machines such as {listed(strangers[:3])}, but the log has "
            f"{listed(placement.machines, 3)}. Name the machines alike in both."
        )
    found = (
        f"its column {quoted(layout.maintenance)} marks none"
        if layout.maintenance
        else "no column is named 'maintenance'"
    )
    raise InputError(
        f"the log has no maintenance to learn from: {found}. Choose one: --maintenance COL (a column that marks "
        "it), --events FILE (a separate log of it), --run-to-failure (each history ends in a failure), "
        "--interval COL (each row is a finished interval) or --modes-only (no forecasts)."
    )


def _assemble(
    gathering: Gathering, placement: Placement, layout: Layout, notes: list[str], *, ends_in_failure: bool
) -> Log:
    marks = gathering.kinds.marks(placement.mark_codes * placement.counted(), layout, notes)
    events = Merger(gathering, layout, placement.machines, placement.rows(layout, marks)).merge(notes)
    if ends_in_failure:
        last = np.flatnonzero(np.diff(events.machine, append=-1))
        events.marks[last] |= 1 << _failure_kind(layout)
    events = without_empty(events)
    if not len(events.time):
        raise _empty([table.label for table in gathering.tables])
    present = np.bincount(events.machine, minlength=len(placement.machines)) > 0
    machines = tuple(itertools.compress(placement.machines, present))
    if not present.all():
        events = events._replace(machine=(np.cumsum(present) - 1)[events.machine])
    if strangers := placement.strangers():
        notes.append(f"Ignored the events of machines that are not in the log: {listed(strangers, 5)}.")
    notes += _column_notes(gathering, layout, events) + gathering.clocks.notes
    table_notes = list(dict.fromkeys(note for table in gathering.tables for note in table.notes))
    if len(table_notes) > 6:
        table_notes[5:] = [f"There are {len(table_notes) - 5:,} more notes like these."]
    return Log(
        layout, machines, events, (_overview(gathering, layout, machines, events), *notes, *table_notes)
    )


def _failure_kind(layout: Layout) -> int:
    for name in (FAILURE_KIND, DEFAULT_KIND):
        if (kind := find_kind(name, layout.kinds)) is not None:
            return kind
    raise InputError(
        f"--run-to-failure needs a model that knows one kind of maintenance, or one named {FAILURE_KIND!r}. "
        "Mark the failures in the log instead."
    )


def _column_notes(gathering: Gathering, layout: Layout, events: Events) -> list[str]:
    notes = []
    for place, column in enumerate(layout.columns):
        tally = gathering.tallies.get(name_key(column.name))
        if column.categories is None and tally and (words := tally.real_words(layout)):
            examples = listed([word for word, _ in words.most_common(3)])
            notes.append(
                f"Read {words.total():,} words in {quoted(column.name)} as missing, such as {examples}."
            )
        if column.categories and (new := np.count_nonzero(events.values[:, place] == UNSEEN_CATEGORY)):
            notes.append(f"Found {new:,} values of {quoted(column.name)} that training never saw.")
    return notes


def _overview(gathering: Gathering, layout: Layout, machines: tuple[str, ...], events: Events) -> str:
    first, last = (
        as_text(format_time(float(time), layout)) for time in (events.time.min(), events.time.max())
    )
    tables = list(gathering.tables)
    source = tables[0].label if len(tables) == 1 else f"{len(tables):,} files"
    fleet = f"{len(machines):,} machine{'s' * (len(machines) > 1)}"
    if not gathering.layout.machine:
        fleet += " (no column names the machine, so each file is one)"
    return f"Read {len(events.time):,} rows of {fleet} from {source}, with times from {first} to {last}."
