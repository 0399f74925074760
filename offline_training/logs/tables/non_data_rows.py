"""Dropping the rows that are no data: empty ones, units, repeated headers, totals and footers."""

import numpy as np
import polars as pl

from modewatch.models.records import Flags, Ints
from modewatch.models.schema.layout import Layout
from modewatch.models.schema.spelling import name_key
from modewatch.offline_training.logs.tables.blocks import Block

_EDGE_ROWS = 5
_SUMMARY = r"^(grand )?(totals?|sum|summe|average|avg|mean|min(imum)?|max(imum)?|count):?$"


def data_rows(block: Block, layout: Layout, *, of_readings: bool) -> Block:
    """The rows that hold data. A row that only lacks its time or machine stays, to be refused."""
    timeless = _timeless(block, layout)
    suspect = timeless.copy()
    machine = [block.cells[key] for key in map(name_key, layout.machine) if key in block.cells]
    for column in machine:
        if column.null_count():
            suspect |= column.is_null().to_numpy()
    if not machine and len(block.cells) > 1:
        # A footer such as "Exported 2025-01-03" may stand in the time's column.
        second = list(block.cells.values())[1].tail(_EDGE_ROWS)
        suspect[-_EDGE_ROWS:] |= second.is_null().to_numpy()
    if not suspect.any():
        return block
    rows = np.flatnonzero(suspect)
    filled, repeats, numbers, opening = _describe(block.filtered(suspect))
    silent = (filled == 0) | (2 * repeats > len(block.cells))
    noted: dict[str, Flags] = {}
    if layout.time and len(block.cells) > 1:
        worded = ~opening.str.contains(r"^[+-]?[0-9]").to_numpy()
        # In an events file of just machines and times, a lone cell is an event that lacks the other.
        spare = of_readings or len(block.cells) > len(machine) + len(layout.time)
        noted["a lone cell"] = (filled == 1) & (worded | bool(machine)) & spare
        noted["totals"] = timeless[rows] & opening.str.contains(_SUMMARY).to_numpy()
        under_header = (block.rows[rows] == block.table.first_row) & of_readings
        noted["units"] = timeless[rows] & under_header & (numbers == 0)
    for what, found in noted.items():
        if (found := found & ~silent).any():
            block.table.notes.append(
                f"Skipped rows with {what}, first at {block.where(rows[found.argmax()])}."
            )
            silent |= found
    suspect[rows] = silent
    return block.filtered(~suspect) if silent.any() else block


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
