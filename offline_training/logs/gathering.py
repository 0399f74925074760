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
from modewatch.models.layout import MAX_COLUMNS, Layout
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.spelling import listed, machine_name, mark_field, missing_spellings, name_key, tidy
from modewatch.offline_training.logs.cells.clocks import Clocks, Stamps, holds_numbers, joined
from modewatch.offline_training.logs.cells.columns import Tally
from modewatch.offline_training.logs.cells.kinds import Kinds, kind_column
from modewatch.offline_training.logs.cells.numbers import Cells, distinct, read_cells
from modewatch.offline_training.logs.tables.blocks import Block, Table

MAX_ROWS = 50_000_000
MAX_READINGS = 500_000_000
"""Rows times columns: 4 GB."""
_HELD_BYTES = 256 << 20


@dataclass
class Part:
    """Rows of one table that have the same columns of readings."""

    table: Table
    rows: Ints
    machine: Ints
    stamps: Stamps
    marks: Ints
    """Codes of `Kinds`."""
    from_events: bool = False
    keys: list[str] = field(default_factory=list)
    numbers: Floats | int = 0
    """(rows, keys), or its place in the scratch file."""
    words: dict[str, NDArray[np.int16]] = field(default_factory=dict)
    """Codes of each column's `Tally`."""

    def where(self, index: int) -> str:
        return f"{self.table.label}, row {self.rows[index]}"


class Gathering:
    """Everything read from a log's tables so far."""

    def __init__(self, layout: Layout, *, only: Collection[str] | None, ignore: Collection[str] = ()) -> None:
        self.layout = layout
        self._only = None if only is None else set(map(name_key, only))
        self._ignore = set(map(name_key, ignore))
        self.parts: list[Part] = []
        self.tables: dict[Table, None] = {}
        self.machines: dict[str, int] = {}
        self.clocks = Clocks(layout)
        self.kinds = Kinds()
        self.tallies: dict[str, Tally] = {}
        self.names: dict[str, str] = {}
        """Every column and tag that was seen, by key."""
        self.long = False
        self._rows = self._readings = 0

    def add_log(self, block: Block) -> None:
        layout = self.layout
        block = self._admit(block)
        tag, value, marks = map(name_key, (layout.tag, layout.value, mark_field(layout)))
        roles = {marks, *map(name_key, (*layout.machine, *layout.time))}
        long = tag in block.cells and value in block.cells and not {tag, value} & (self._only or set())
        keys = [value] if long else [key for key in block.cells if key not in roles and self._wanted(key)]
        part, cells = self._start_part(block, keys, layout.machine)
        if marks in block.cells and marks not in self._ignore:
            part.marks = self._marks(block.cells[marks], None)
        if not long:
            self._add_readings(part, cells)
            return
        self.long = True
        if others := [
            block.names[key] for key in block.cells if key not in {tag, value, *roles, *self._ignore}
        ]:
            block.table.notes.append(f"Ignored {listed(others)}, beside the tags and values of a long table.")
        self._add_tags(block, part, cells[value])

    def add_events(self, block: Block) -> None:
        block = self._admit(block)
        block = Block(
            block.table,
            block.names,
            {k: c for k, c in block.cells.items() if k not in self._ignore},
            block.rows,
        )
        named = self.layout.machine or ("machine",)
        if self.layout.machine and not any(name_key(name) in block.cells for name in named):
            block.require(named[0], "Name the machine in an events file as the log does.")
        # A machine column that the file lacks is left open, so that its events reach every such machine.
        empty = pl.Series([None], dtype=pl.String).new_from_index(0, len(block.rows))
        key, group = kind_column(block, self.layout)
        block.cells.update({name_key(name): empty for name in named if name_key(name) not in block.cells})
        part, _ = self._start_part(block, [], named)
        part.marks = self._marks(block.cells[key] if key else empty.fill_null("1"), group)
        part.from_events = True
        if unmarked := np.count_nonzero(part.marks == 0):
            block.table.notes.append(f"Found no maintenance in {unmarked:,} rows of {block.table.label}.")
        self.parts.append(part)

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
        return key not in self._ignore and (self._only is None or key in self._only)

    def _admit(self, block: Block) -> Block:
        """Count the block against the limits, and drop its rows that are no data."""
        self.tables[block.table] = None
        self.names = block.names | self.names
        self._rows += len(block.rows)
        if self._rows > MAX_ROWS:
            raise InputError(
                f"{block.table.label}: over {MAX_ROWS:,} rows. Give fewer machines or a shorter span."
            )
        mend = "Name the time's column with --time COL. For a file with no header, add --columns A,B,..."
        clock = [block.require(name, mend) for name in self.layout.time]
        keyed = [
            *clock,
            *(block.cells[k] for name in self.layout.machine if (k := name_key(name)) in block.cells),
        ]
        suspect = np.full(len(block.rows), not keyed)
        for column in keyed:
            if column.null_count():
                suspect |= column.is_null().to_numpy()
        for column in (clock or list(block.cells.values()))[:1]:
            if column.dtype == pl.String:
                suspect |= ~column.str.contains("[0-9]").fill_null(False).to_numpy()
        if len(keyed) == 1 and len(block.rows):
            # A footer such as "Exported 2025-01-03" may stand in the only column that is checked.
            suspect[-5:] = True
        return (
            block.filtered(~junk) if suspect.any() and (junk := self._junk(block, suspect)).any() else block
        )

    def _junk(self, block: Block, suspect: Flags) -> Flags:
        """Which rows are empty, repeat the header, or hold one lone cell where data needs two."""
        filled = np.zeros(np.count_nonzero(suspect), dtype=np.int64)
        repeats = filled.copy()
        worded = np.zeros(len(filled), dtype=np.bool_)
        for key, column in block.filtered(suspect).cells.items():
            text = column.cast(pl.String).str.strip_chars().fill_null("")
            filled += (text != "").to_numpy()
            repeats += (text.str.to_lowercase() == block.names[key].lower()).to_numpy()
            worded |= ~text.str.contains(r"^\W*([0-9]|$)").to_numpy()
        lone = (filled == 1) & bool(self.layout.time) & (worded | bool(self.layout.machine))
        junk = np.zeros(len(suspect), dtype=np.bool_)
        junk[suspect] = (filled == 0) | lone | (2 * repeats > len(block.cells))
        if lone.any():
            where = block.where(int(np.flatnonzero(suspect)[lone.argmax()]))
            block.table.notes.append(f"Skipped rows that hold one cell and no reading, first at {where}.")
        return junk

    def _start_part(
        self, block: Block, keys: list[str], named: tuple[str, ...]
    ) -> tuple[Part, dict[str, Cells]]:
        clock = [name_key(name) for name in self.layout.time]
        numeric = len(clock) == 1 and holds_numbers(block.cells[clock[0]], self.layout)
        cells = read_cells(
            block, {key: block.cells[key] for key in keys + clock * numeric}, self.layout.decimal
        )
        if numeric:
            stamps = self.clocks.add_numbers(cells.pop(clock[0]))
        elif clock:
            stamps = self.clocks.add_texts(joined([block.cells[key] for key in clock]))
        else:
            stamps = Stamps(np.zeros(len(block.rows)), np.zeros(len(block.rows), np.int8))
        marks = np.zeros(len(block.rows), dtype=np.int64)
        return Part(block.table, block.rows, self._machine_codes(block, named), stamps, marks), cells

    def _machine_codes(self, block: Block, named: tuple[str, ...]) -> Ints:
        mend = "Every file needs the column that names the machine; --machine COL chooses it."
        combinations: list[tuple[str, ...]] = [()]
        indices = np.zeros(len(block.rows), dtype=np.int64)
        for position, name in enumerate(named):
            texts, own = distinct(block.require(name, mend))
            if position == 0:
                combinations, indices = [(text,) for text in texts], own
            else:
                pairs, indices = np.unique(indices * len(texts) + own, return_inverse=True)
                combinations = [
                    (*combinations[pair // len(texts)], texts[pair % len(texts)]) for pair in pairs.tolist()
                ]
        names = [machine_name(parts or [block.table.machine]) for parts in combinations]
        if self.layout.machine and "" in (
            bare := [name.strip("/") if len(named) > 1 else name for name in names]
        ):
            where = block.where(int(np.argmax(indices == bare.index(""))))
            raise InputError(f"{where}: the machine is missing. Fill it in or remove the row.")
        return np.array([self.machines.setdefault(name, len(self.machines)) for name in names], np.int64)[
            indices
        ]

    def _marks(self, cells: pl.Series, group: str | None) -> Ints:
        texts, indices = distinct(cells)
        return self.kinds.codes(texts, self.layout, group)[indices]

    def _add_tags(self, block: Block, whole: Part, cells: Cells) -> None:
        """Add a part for each tag of a long table."""
        tags, indices = distinct(block.cells[name_key(self.layout.tag)])
        values = block.cells[name_key(self.layout.value)]
        groups = np.split(np.argsort(indices, kind="stable"), np.cumsum(np.bincount(indices))[:-1])
        for tag, rows in zip(tags, groups, strict=False):
            key = name_key(tag)
            stamps = Stamps(whole.stamps.values[rows], whole.stamps.forms[rows])
            part = Part(block.table, whole.rows[rows], whole.machine[rows], stamps, whole.marks[rows])
            if not key and len(filled := values.gather(rows).is_not_null().arg_true()):
                raise InputError(
                    f"{part.where(filled[0])}: the tag is missing. Fill it in or remove the row."
                )
            self.names.setdefault(key, tidy(tag))
            if key == name_key(mark_field(self.layout)) and key not in self._ignore:
                part.marks = self._marks(values.gather(rows), None)
            elif key and self._wanted(key):
                words = None if cells.words is None else cells.words.gather(rows)
                self._add_readings(part, {key: Cells(cells.numbers.gather(rows), words)})
                continue
            self.parts.append(part)

    def _add_readings(self, part: Part, cells: dict[str, Cells]) -> None:
        self.parts.append(part)
        part.keys = sorted(cells)
        for key, (numbers, words) in cells.items():
            tally = self.tallies.setdefault(key, Tally(self.names[key]))
            if not self.layout.columns:
                tally.add_numbers(numbers, missing_spellings(self.layout.missing)[1])
            if words is not None and words.null_count() < len(words):
                part.words[key] = tally.add_words(words)
        self._readings += len(part.rows) * len(cells)
        if len(self.tallies) > MAX_COLUMNS:
            raise InputError(
                f"{part.table.label}: over {MAX_COLUMNS} columns of readings. Choose some with --only or --ignore."
            )
        check_size(self._readings)
        if not cells:
            return
        part.numbers = pl.DataFrame({str(i): cells[key].numbers for i, key in enumerate(part.keys)}).to_numpy(
            order="c", writable=True
        )
        if 8 * self._readings > _HELD_BYTES:
            try:
                numbers, part.numbers = part.numbers, self._scratch.tell()
                np.save(self._scratch, numbers)
            except OSError as error:
                raise InputError(
                    f"a log this large needs scratch space: {error}. Set TMPDIR to a roomy folder."
                ) from None


def check_size(readings: int) -> None:
    if readings > MAX_READINGS:
        raise InputError(
            f"the log holds over {MAX_READINGS:,} cells of readings (rows times columns). "
            "Give fewer machines or a shorter span, or choose columns with --only."
        )
