"""Which decimal mark settles a column's numbers such as 1,234, and which mark a model remembers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import polars as pl

from modewatch.models.errors import InputError
from modewatch.models.schema.layout import Layout
from modewatch.models.schema.numbers import TWO_WAY_NUMBER, shown_mark, two_way_number
from modewatch.models.schema.spelling import quoted
from modewatch.offline_training.logs.tables.blocks import Block, Table

_EVIDENCE_CELLS = 20
_SAMPLED_CELLS = 1000


class DecimalMarks:
    """A column's other numbers settle its mark, then the layout, then the table's other columns."""

    def __init__(self, layout: Layout) -> None:
        self._given, self._remembered = layout.decimal, layout.decimal_inferred
        self._shown: dict[Table, set[str]] = defaultdict(set)
        self._used: set[str] = set()
        self._commas_group = False

    def expects_commas(self, table: Table) -> bool:
        return self._given == "," or "," in self._shown[table] or table.separator == ";"

    def add_plain(self, columns: Iterable[pl.Series]) -> None:
        """Take note of columns that were read with a decimal point, since no comma was in sight."""
        samples = (column.head(_SAMPLED_CELLS) for column in columns)
        if "." not in self._used and any(sample.str.contains(".", literal=True).any() for sample in samples):
            self._used.add(".")

    def settle(self, block: Block, texts: Mapping[str, pl.Series]) -> dict[str, str | None]:
        """Each column's mark, or None where nothing settles it."""
        shown = {key: _shown_marks(text) for key, text in texts.items()}
        self._shown[block.table].update(*shown.values())
        self._used.update(*shown.values())
        marks = {key: _only(shown[key]) or self._from_elsewhere(block, key, texts[key]) for key in texts}
        self._commas_group = self._commas_group or any(
            mark == "." and texts[key].head(_SAMPLED_CELLS).str.contains(r"^\W*\d+,\d{2,3}\b").any()
            for key, mark in marks.items()
        )
        return marks

    def infer(self, notes: list[str]) -> str | None:
        """The mark for a training log's layout."""
        if self._given:
            return self._given
        if len(self._used) > 1:
            notes.append(
                "Found both decimal commas and decimal points, so the model remembers neither. "
                "In messages, send the likes of 1,234 and 1.234 as JSON numbers, without quotes."
            )
        # Points alone do not show that a later 4,125 is in the thousands, so that stays a refusal.
        return _only(self._used) if "," in self._used or self._commas_group else None

    def _from_elsewhere(self, block: Block, key: str, text: pl.Series) -> str | None:
        """The mark for a column that does not show one."""
        others = _only(self._shown[block.table])
        mark = self._given or others
        rows = text.str.contains(TWO_WAY_NUMBER).arg_true()
        if not len(rows):
            return mark
        two_way, name, notes = text.gather(rows), quoted(block.names[key]), block.table.notes
        dotted = rows.filter(two_way.str.contains(".", literal=True))
        if self._remembered and others and others != mark:
            # This file is spelled unlike the model's logs. What is a decimal mark in it groups no thousands.
            mark = others if two_way.str.contains(others, literal=True).any() else mark
            notes.append(
                f"Read the likes of {quoted(two_way[0])} in {name} as fractions, since the model's logs "
                "and this file's other columns differ in their decimal mark. Check that they are."
            )
        elif len(dotted) and mark == "," and not self._given:
            notes.append(f"Read the dots in {name} as thousands, since other columns use decimal commas.")
        elif len(dotted) and not mark and self._may_be_counts(block.table, text):
            raise InputError(f"{block.where(dotted[0])}, column {name}: {two_way_number(text[dotted[0]])}")
        self._used.add(mark or ".")
        return mark

    def _may_be_counts(self, table: Table, text: pl.Series) -> bool:
        """With semicolons, 1.234 beside 987 is as likely a count as a fraction."""
        return table.separator == ";" and not self._shown[table] and text.str.contains(r"^[0-9]{2,3}$").any()


def _only(marks: set[str]) -> str | None:
    return min(marks) if len(marks) == 1 else None


def _shown_marks(text: pl.Series) -> set[str]:
    """The decimal marks that the column's unambiguous numbers use."""
    for cells in (text.head(_SAMPLED_CELLS), text):
        marked = cells.filter(cells.str.contains(r"[0-9][.,]|[.,][0-9]"))
        telling = marked.filter(~marked.str.contains(TWO_WAY_NUMBER)).head(_EVIDENCE_CELLS)
        if len(telling) == _EVIDENCE_CELLS or len(cells) == len(text):
            break
    return {mark for mark in map(shown_mark, telling) if mark}
