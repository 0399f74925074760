"""The first pass over a log: each block's cells become arrays, with what they mean still open."""

import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modewatch.models.errors import InputError
from modewatch.models.records import Floats
from modewatch.models.schema.layout import MAX_COLUMNS, Layout
from modewatch.models.schema.marks import mark_field
from modewatch.models.schema.readings import missing_values
from modewatch.models.schema.spelling import listed, machine_name, name_key, natural_order, tidy
from modewatch.offline_training.logs.cells.columns import ColumnTally
from modewatch.offline_training.logs.cells.decimal_marks import DecimalMarks
from modewatch.offline_training.logs.cells.flags import QualityFlags
from modewatch.offline_training.logs.cells.kinds import Kinds
from modewatch.offline_training.logs.cells.numbers import Cells, distinct, read_cells
from modewatch.offline_training.logs.cells.time_columns import RawTimes, TimeColumns, holds_numbers, joined
from modewatch.offline_training.logs.cells.units import without_units
from modewatch.offline_training.logs.orders import KIND, TIME, as_events
from modewatch.offline_training.logs.shapes import by_clock
from modewatch.offline_training.logs.tables.blocks import Block, Codes, Table
from modewatch.offline_training.logs.tables.limits import check_readings, check_rows
from modewatch.offline_training.logs.tables.non_data_rows import data_rows

_HELD_BYTES = 256 << 20


@dataclass
class Part:
    """Rows of one table that have the same columns of readings."""

    table: Table
    rows: Codes
    machine: Codes
    raw_times: RawTimes
    marks: Codes
    """Codes of `Kinds`."""
    from_events: bool = False
    keys: list[str] = field(default_factory=list)
    numbers: Floats | int = 0
    """(rows, keys), or its place in the scratch file."""
    words: dict[str, NDArray[np.int16]] = field(default_factory=dict)
    """Codes of each column's `ColumnTally`."""

    def where(self, index: int) -> str:
        return f"{self.table.label}, row {self.rows[index]}"


class Gathering:
    """Everything read from a log's tables so far."""

    def __init__(
        self,
        layout: Layout,
        *,
        only: Collection[str] | None,
        ignore: Collection[str] = (),
        keep: Collection[str] = (),
        codes: Collection[str] = (),
    ) -> None:
        """The columns in `keep` are never flags, and those in `codes` never numbers with a unit."""
        self.layout = layout
        self._only = None if only is None else set(map(name_key, only))
        self._ignore = set(map(name_key, ignore))
        self._roles = set(map(name_key, (*layout.machine, *layout.time, mark_field(layout))))
        self.parts: list[Part] = []
        self.tables: dict[Table, None] = {}
        self.machines: dict[str, int] = {}
        self._spelled: dict[tuple[str, ...], int] = {}
        self.time_columns = TimeColumns(layout)
        self.kinds = Kinds()
        self.decimal_marks = DecimalMarks(layout)
        self._as_written = {
            *map(name_key, codes),
            *(name_key(c.name) for c in layout.columns if c.categories),
        }
        self.flags = QualityFlags(layout, {*map(name_key, (*keep, *(only or ())))})
        self.tallies: dict[str, ColumnTally] = {}
        self.names: dict[str, str] = {}
        """Every column and tag that was seen, by key."""
        self._units = {name_key(column.name): column.unit for column in layout.columns}
        self.long = False
        self._rows = self._readings = self._logged = 0

    @property
    def label(self) -> str:
        """The first table, for messages about the whole log."""
        return next(iter(self.tables)).label

    def add_log(self, block: Block) -> None:
        layout = self.layout
        fix = "The model reads the time from it" if layout.columns else "Name the time with --time COL"
        for name in layout.time:
            block.require(name, f"{fix}. For a file with no header, give --columns A,B,...")
        for own in by_clock(block, layout):
            self._add_log(self._admit(own, layout, of_readings=True))
        self._logged = len(self.machines)

    def _add_log(self, block: Block) -> None:
        layout = self.layout
        tag, value, marks = map(name_key, (layout.tag, layout.value, mark_field(layout)))
        others = [key for key in block.cells if key not in self._roles]
        long = {tag, value} <= set(others) - (self._only or set())
        flags = self.flags.find(block, others, value if long else None)
        others = [key for key in others if key not in flags]
        part, cells = self._start_part(
            block, [value] if long else [*filter(self._wanted, others)], layout.machine, layout.time
        )
        self.flags.apply(block, flags, cells)
        if marks in block.cells:
            part.marks = self.kinds.codes(block.cells[marks], layout, None)
        if not long:
            self._add_readings(part, cells)
            return
        self.long = True
        if unused := [block.names[key] for key in others if key not in (tag, value)]:
            block.table.notes.append(f"Ignored {listed(unused)}, beside the tags and values of a long table.")
        self._add_tags(block, part, cells[value])

    def add_events(self, block: Block) -> None:
        self.names = block.names | self.names
        if not any(column.count() for column in block.cells.values()):
            return
        logged = {name for name, code in self.machines.items() if code < self._logged}
        block, group = as_events(block.without(self._ignore), self.layout, logged)
        layout = self.layout.changed(time=[TIME])
        block = self._admit(block, layout, of_readings=False)
        named = self.layout.machine or ("machine",)
        empty = self._leave_open(block, named, "an events file")
        part, _ = self._start_part(block, [], named, layout.time)
        part.marks = self.kinds.codes(block.cells.get(KIND, empty.fill_null("1")), self.layout, group)
        part.from_events = True
        if unmarked := np.count_nonzero(part.marks == 0):
            block.table.notes.append(f"Found no maintenance in {unmarked:,} rows of {block.table.label}.")
        self.parts.append(part)

    def add_facts(self, block: Block) -> None:
        block = self._admit(block, self.layout, of_readings=False)
        keys = [*filter(self._wanted, block.cells)]
        self._leave_open(block, self.layout.machine, "a table of facts")
        self._add_readings(*self._start_part(block, keys, self.layout.machine, ()))

    def numbers(self, part: Part) -> Floats:
        if not isinstance(part.numbers, int):
            return part.numbers
        self._scratch.seek(part.numbers)
        numbers: Floats = np.load(self._scratch)
        return numbers

    def close(self) -> None:
        if "_scratch" in vars(self):
            self._scratch.close()

    @cached_property
    def _scratch(self) -> IO[bytes]:
        """Where a large log's numbers wait, so that memory never holds them twice."""
        return tempfile.TemporaryFile()

    def _wanted(self, key: str) -> bool:
        return key not in self._ignore | self._roles and (self._only is None or key in self._only)

    def _leave_open(self, block: Block, named: tuple[str, ...], what: str) -> pl.Series:
        """Fill the machine columns that a file lacks with this empty one, so a row reaches all that fit."""
        absent = [key for key in map(name_key, named) if key not in block.cells]
        if self.layout.machine and len(absent) == len(named):
            block.require(named[0], f"Name the machine in {what} as the log does.")
        empty = pl.Series(dtype=pl.String).extend_constant(None, len(block.rows))
        block.cells.update(dict.fromkeys(absent, empty))
        return empty

    def _admit(self, block: Block, layout: Layout, *, of_readings: bool) -> Block:
        """Count the block against the limits, and drop what is no data."""
        self.tables[block.table] = None
        self.names = block.names | self.names
        self._rows += len(block.rows)
        check_rows(self._rows, block.table.label)
        return data_rows(block, layout, of_readings=of_readings).without(self._ignore)

    def _start_part(
        self, block: Block, keys: list[str], named: tuple[str, ...], time: tuple[str, ...]
    ) -> tuple[Part, dict[str, Cells]]:
        clock = [name_key(name) for name in time]
        numeric = len(clock) == 1 and holds_numbers(block.cells[clock[0]], self.layout)
        cells = read_cells(
            block, {key: block.cells[key] for key in keys + clock * numeric}, self.decimal_marks
        )
        if numeric:
            raw_times = self.time_columns.add_numbers(cells.pop(clock[0]))
        elif clock:
            raw_times = self.time_columns.add_texts(joined([block.cells[key] for key in clock]))
        else:
            raw_times = RawTimes(np.zeros(len(block.rows)), np.zeros(len(block.rows), np.int8))
        if (absent := np.isnan(raw_times.values)).any():
            where = block.where(int(absent.argmax()))
            raise InputError(f"{where}: the time is missing. Fill it in or remove the row.")
        marks = np.zeros(len(block.rows), dtype=np.int32)
        return Part(block.table, block.rows, self._machine_codes(block, named), raw_times, marks), cells

    def _machine_codes(self, block: Block, named: tuple[str, ...]) -> Codes:
        fix = "For a log of one machine, give --machine-name NAME."
        fix = fix if self.layout.columns else "Every file needs the columns that --machine names."
        combinations: list[tuple[str, ...]] = [()]
        indices = np.zeros(len(block.rows), dtype=np.int64)
        for position, name in enumerate(named):
            texts, own = distinct(block.require(name, fix))
            if position == 0:
                combinations, indices = [(text,) for text in texts], own
            else:
                pairs, indices = np.unique(indices * len(texts) + own, return_inverse=True)
                combinations = [
                    (*combinations[pair // len(texts)], texts[pair % len(texts)]) for pair in pairs.tolist()
                ]
        if not named:
            combinations = [(self.layout.machine_name or block.table.machine,)]
        for index, parts in enumerate(combinations):
            if parts in self._spelled:
                continue
            if self.layout.machine and not any(map(tidy, parts)):
                where = block.where(int(np.argmax(indices == index)))
                raise InputError(f"{where}: the machine is missing. Fill it in or remove the row.")
            self._spelled[parts] = self.machines.setdefault(machine_name(parts), len(self.machines))
        return np.array([self._spelled[parts] for parts in combinations], dtype=np.int32)[indices]

    def _add_tags(self, block: Block, whole: Part, cells: Cells) -> None:
        """Add a part for each tag of a long table."""
        tags, indices = distinct(block.cells[name_key(self.layout.tag)])
        values = block.cells[name_key(self.layout.value)]
        groups = np.split(np.argsort(indices, kind="stable"), np.cumsum(np.bincount(indices))[:-1])
        for tag, rows in zip(tags, groups, strict=False):
            key = name_key(tag)
            raw_times = RawTimes(whole.raw_times.values[rows], whole.raw_times.forms[rows])
            part = Part(block.table, whole.rows[rows], whole.machine[rows], raw_times, whole.marks[rows])
            if not key and len(filled := values.gather(rows).is_not_null().arg_true()):
                raise InputError(
                    f"{part.where(filled[0])}: the tag is missing. Fill it in or remove the row."
                )
            self.names.setdefault(key, tidy(tag))
            if key == name_key(mark_field(self.layout)) and key not in self._ignore:
                part.marks = self.kinds.codes(values.gather(rows), self.layout, None)
            elif key and self._wanted(key):
                words = None if cells.words is None else cells.words.gather(rows)
                self._add_readings(part, {key: Cells(cells.numbers.gather(rows), words)})
                continue
            self.parts.append(part)

    def _add_readings(self, part: Part, cells: dict[str, Cells]) -> None:
        self.parts.append(part)
        part.keys = sorted(cells, key=natural_order)
        for key, (numbers, words) in cells.items():
            tally = self.tallies.setdefault(key, ColumnTally(self.names[key], self._units.get(key)))
            if key not in self._as_written and not tally.is_named_as_codes:
                block = Block(part.table, {key: tally.name}, {}, part.rows, {})
                numbers, words = cells[key] = without_units(block, key, cells[key], tally, self.decimal_marks)
            tally.numbers += numbers.count()
            if not self.layout.columns:
                tally.add_values(numbers, missing_values(self.layout).numbers)
            if words is not None and words.null_count() < len(words):
                part.words[key] = tally.add_words(words)
        self._readings += len(part.rows) * len(cells)
        if len(self.tallies) > MAX_COLUMNS:
            raise InputError(
                f"{part.table.label} takes the log past its limit of {MAX_COLUMNS} columns of readings. "
                "Choose some with --only or --ignore."
            )
        check_readings(self._readings)
        if cells:
            frame = pl.DataFrame({str(place): cells[key].numbers for place, key in enumerate(part.keys)})
            part.numbers = self._kept(frame.to_numpy(order="c", writable=True))

    def _kept(self, numbers: Floats) -> Floats | int:
        if 8 * self._readings <= _HELD_BYTES:
            return numbers
        try:
            place = self._scratch.tell()
            np.save(self._scratch, numbers)
        except OSError as error:
            raise InputError(
                f"a log this large needs scratch space: {error}. Set TMPDIR to a roomy folder."
            ) from None
        return place
