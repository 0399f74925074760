"""Dropping the rows that are no data: empty ones, units, repeated headers, totals and footers."""

import re

import numpy as np
import polars as pl

from modewatch.models.records import Flags, Ints
from modewatch.models.schema.layout import Layout
from modewatch.models.schema.spelling import name_key
from modewatch.offline_training.logs.tables.blocks import Block

_EDGE_ROWS = 5
_TOTAL = r"(.+ |sub)?totals?|sum|summe|gesamt(summe|ergebnis)?|overall result"
_SUMMARY = rf"(?i)^\s*({_TOTAL}|average|avg|mean|min(imum)?|max(imum)?|count):?\s*$"


def data_rows(block: Block, layout: Layout, *, of_readings: bool) -> Block:
    """The rows that hold data. A row that only lacks its time or machine stays, to be refused."""
    timeless = _timeless(block, layout)
    suspect = timeless.copy()
    machine = [block.cells[key] for key in map(name_key, layout.machine) if key in block.cells]
    for column in machine:
        if column.null_count():
            suspect |= column.is_null().to_numpy()
    totals = _totals(block, machine)
    suspect |= totals
    if not machine and len(block.cells) > 1:
        # A footer such as "Exported 2025-01-03" may stand in the time's column.
        second = list(block.cells.values())[1].tail(_EDGE_ROWS)
        suspect[-_EDGE_ROWS:] |= second.is_null().to_numpy()
    if not suspect.any():
        return block
    rows = np.flatnonzero(suspect)
    filled, repeats, numbers, opening = _describe(block.filtered(suspect))
    silent = (filled == 0) | (2 * repeats > len(block.cells))
    noted = {"totals": totals[rows]}
    if layout.time and len(block.cells) > 1:
        worded = ~opening.str.contains(r"^[+-]?[0-9]").to_numpy()
        # In an events file of just machines and times, a lone cell is an event that lacks the other.
        spare = of_readings or len(block.cells) > len(machine) + len(layout.time)
        noted["a lone cell"] = (filled == 1) & (worded | bool(machine)) & spare
        noted["totals"] |= timeless[rows] & opening.str.contains(_SUMMARY).to_numpy()
        headers = [block.table.first_row - 1, *block.rows[rows[silent & (filled > 0)]]]
        under_header = np.isin(block.rows[rows] - 1, headers) & of_readings
        noted["units"] = timeless[rows] & under_header & (numbers == 0)
    for what, found in noted.items():
        if (found := found & ~silent).any():
            block.table.notes.append(
                f"Skipped rows with {what}, first at {block.where(rows[found.argmax()])}."
            )
            silent |= found
    suspect[rows] = silent
    return block.filtered(~suspect) if silent.any() else block


def _totals(block: Block, machine: list[pl.Series]) -> Flags:
    """The rows that sum up the others although they have a time, or are in a log that needs none."""
    found, count = np.zeros(len(block.rows), dtype=np.bool_), len(block.rows)
    for column in (column for column in machine if column.dtype == pl.String):
        names = column.unique()
        for name in names.filter(names.str.contains(_SUMMARY)):
            own = (column == name).fill_null(False).to_numpy()
            # A machine may be called Max, but then it has a history.
            footer = own.sum() == 1 and own[-_EDGE_ROWS:].any() and count > _EDGE_ROWS
            found |= own & (footer or (len(names) > 1 and bool(re.fullmatch(f"{_TOTAL}:?", name_key(name)))))
    first = next(iter(block.cells.values()), None)
    if first is not None and first.dtype == pl.String and count > _EDGE_ROWS:
        last = first.tail(_EDGE_ROWS)
        # Where the first column holds tags or states, such a word recurs.
        for row in last.str.contains(_SUMMARY).arg_true():
            found[count - _EDGE_ROWS + row] |= (first == last[row]).sum() == 1
    return found


def _describe(block: Block) -> tuple[Ints, Ints, Ints, pl.Series]:
    """Per row: the cells that are filled, repeat the header or hold a number; and the first filled."""
    frame = pl.DataFrame({str(place): column for place, column in enumerate(block.cells.values())})
    frame = frame.select(pl.all().cast(pl.String).str.strip_chars().str.to_lowercase().replace("", None))
    names = [block.names[key].lower() for key in block.cells]
    filled, repeats, numbers, opening = frame.select(
        filled=pl.sum_horizontal(pl.all().is_not_null()),
        repeats=pl.sum_horizontal(pl.nth(place) == pl.lit(name) for place, name in enumerate(names)),
        numbers=pl.sum_horizontal(pl.all().str.contains(r"^[+-]?[0-9][0-9.,]*$")),
        opening=pl.coalesce(pl.all()).fill_null(""),
    ).get_columns()
    return filled.to_numpy(), repeats.to_numpy(), numbers.to_numpy(), opening


def _timeless(block: Block, layout: Layout) -> Flags:
    """The rows whose time has no digit; every row of a log without times."""
    if not layout.time:
        return np.ones(len(block.rows), dtype=np.bool_)
    column = block.cells[name_key(layout.time[0])]
    digits = (
        column.str.contains("[0-9]").fill_null(False) if column.dtype == pl.String else column.is_not_null()
    )
    return ~digits.to_numpy()
