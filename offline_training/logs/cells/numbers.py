"""Whole columns of cells as numbers and words.

Plain cells are converted all at once. Each distinct other cell goes through `models.schema.spelling`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from modewatch.models.errors import InputError
from modewatch.models.records import Ints
from modewatch.models.schema.spelling import (
    TWO_WAY_NUMBER,
    as_text,
    number_with,
    parse_number,
    quoted,
    two_way_number,
)
from modewatch.offline_training.logs.tables.blocks import Block

_EVIDENCE_CELLS = 20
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


def read_cells(block: Block, columns: Mapping[str, pl.Series], decimal: str | None) -> dict[str, Cells]:
    """Split columns into numbers and words.

    What 1,234 or 1.234 means is settled by its column's other numbers, then by `decimal`, then by the
    rest of the table.
    """
    frame = pl.DataFrame({str(position): column for position, column in enumerate(columns.values())})
    plain = dict(zip(columns, frame.cast(pl.Float64, strict=False).get_columns(), strict=True))
    unread = [key for key in columns if plain[key].null_count() > columns[key].null_count()]
    commas = any(columns[key].str.contains(r"\d,\d").any() for key in unread)
    if commas or decimal == "," or "," in block.table.decimal_marks or block.table.separator == ";":
        unread = [key for key, column in columns.items() if column.dtype == pl.String]
    cells = {key: Cells(numbers, None) for key, numbers in plain.items()}
    texts = {key: columns[key].str.strip_chars() for key in unread}
    shown = {key: _decimal_marks(text) for key, text in texts.items()}
    block.table.decimal_marks.update(*shown.values())
    for key, text in texts.items():
        mark = _only(shown[key]) or decimal or _table_mark(block, key, text)
        cells[key] = _respelled(block, key, text, mark)
    return cells


def _table_mark(block: Block, key: str, text: pl.Series) -> str | None:
    """The decimal mark for a column that shows none."""
    table = block.table
    mark = _only(table.decimal_marks)
    if mark != "," and (table.decimal_marks or table.separator != ";"):
        return mark
    dotted = (text.str.contains(".", literal=True) & text.str.contains(TWO_WAY_NUMBER)).arg_true()
    if len(dotted):
        cell, name = text[dotted[0]], quoted(block.names[key])
        if mark:
            table.notes.append(
                f"Read the dots in {name} as thousands, since other columns use decimal commas."
            )
        elif text.str.contains(r"^[0-9]{2,3}$").any():
            # With semicolons, 1.234 beside 987 is as likely a count as a fraction.
            raise InputError(f"{block.where(dotted[0])}, column {name}: {two_way_number(cell)}")
    return mark


def _only(marks: set[str]) -> str | None:
    return min(marks) if len(marks) == 1 else None


def _decimal_marks(text: pl.Series) -> set[str]:
    """The decimal marks that the column's unambiguous numbers use."""
    for cells in (text.head(50 * _EVIDENCE_CELLS), text):
        marked = cells.filter(cells.str.contains(r"[0-9][.,]|[.,][0-9]"))
        telling = marked.filter(~marked.str.contains(TWO_WAY_NUMBER)).head(_EVIDENCE_CELLS)
        if len(telling) == _EVIDENCE_CELLS or len(cells) == len(text):
            break
    fits = ({mark for mark in ".," if number_with(cell, mark) is not None} for cell in telling)
    return {mark for marks in fits if (mark := _only(marks))}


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
