"""Whole columns of cells as numbers and words.

Plain cells are converted all at once. Each distinct other cell goes through `models.schema.numbers`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from modewatch.models.errors import InputError
from modewatch.models.records import Ints
from modewatch.models.schema.numbers import parse_number
from modewatch.models.schema.spelling import as_text, quoted
from modewatch.offline_training.logs.cells.decimal_marks import DecimalMarks
from modewatch.offline_training.logs.tables.blocks import Block

_NUMBER_LIKE = r"(?i)^[\W\de]*\d\W*$|^\W*(true|false|inf|infinity)\W*$"
"""Spares words a call of `parse_number` each."""


class Cells(NamedTuple):
    numbers: pl.Series
    """Null where the cell is empty or a word."""
    words: pl.Series | None
    """Null where the cell is empty or a number; None if every cell is."""


def distinct(cells: pl.Series) -> tuple[list[str], Ints]:
    """The distinct texts, and each cell's index among them. An empty cell is the empty text."""
    if cells.dtype != pl.String:
        values = cells.unique(maintain_order=True)
        indices = cells.replace_strict(values, np.arange(len(values)), return_dtype=pl.Int64)
        return [as_text(value) for value in values], indices.to_numpy()
    cells = cells.fill_null("")
    texts = cells.unique(maintain_order=True)
    return texts.to_list(), cells.cast(pl.Enum(texts)).to_physical().to_numpy().astype(np.int64)


def read_cells(block: Block, columns: Mapping[str, pl.Series], marks: DecimalMarks) -> dict[str, Cells]:
    """Split columns into numbers and words."""
    typed = {key: block.typed[key] for key in columns if key in block.typed}
    columns = {
        key: column.set(typed[key].is_not_null(), None) if key in typed else column
        for key, column in columns.items()
    }
    frame = pl.DataFrame({str(position): column for position, column in enumerate(columns.values())})
    plain = dict(zip(columns, frame.cast(pl.Float64, strict=False).get_columns(), strict=True))
    written = [key for key, column in columns.items() if column.dtype == pl.String]
    unread = [key for key in written if plain[key].null_count() > columns[key].null_count()]
    if marks.expects_commas(block.table) or any(columns[key].str.contains(r"\d,\d").any() for key in unread):
        unread = written
    marks.add_plain(columns[key] for key in written if key not in unread)
    cells = {key: Cells(numbers, None) for key, numbers in plain.items()}
    texts = {key: columns[key].str.strip_chars() for key in unread}
    for key, mark in marks.settle(block, texts).items():
        cells[key] = _respelled(block, key, texts[key], mark)
    for key, numbers in typed.items():
        cells[key] = Cells(numbers.fill_null(cells[key].numbers), cells[key].words)
    return cells


def _respelled(block: Block, key: str, text: pl.Series, mark: str | None) -> Cells:
    plain = text
    if mark == ",":
        plain = text.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    unread = numbers.is_null() & (text != "").fill_null(False)
    if not unread.any():
        return Cells(numbers, None)
    odd = text.filter(unread).unique(maintain_order=True)
    odd = odd.filter(odd.str.contains(_NUMBER_LIKE))
    if len(odd):
        values = []
        for cell in odd.to_list():
            try:
                values.append(parse_number(cell, mark))
            except InputError as error:
                where = block.where((text == cell).arg_true()[0])
                raise InputError(f"{where}, column {quoted(block.names[key])}: {error}") from None
        spelled = text.replace_strict(odd, pl.Series(values, dtype=pl.Float64), default=None)
        numbers = numbers.zip_with(~unread, spelled)
        unread = unread & numbers.is_null()
    return Cells(numbers, text.set(~unread, None) if unread.any() else None)
