"""Columns whose every cell carries the unit, as dashboards export them."""

import polars as pl

from modewatch.models.errors import InputError
from modewatch.models.schema.numbers import WITH_UNIT, unit_scale
from modewatch.models.schema.spelling import quoted
from modewatch.offline_training.logs.cells.columns import ColumnTally
from modewatch.offline_training.logs.cells.decimal_marks import DecimalMarks
from modewatch.offline_training.logs.cells.numbers import Cells, read_cells
from modewatch.offline_training.logs.tables.blocks import Block

_SAMPLED = 1000
_PLAINLY_A_UNIT = r"[0-9](\s|°)|[0-9][.,][0-9]"
"""Unlike 1A and 2A, which are names."""


def without_units(block: Block, key: str, cells: Cells, tally: ColumnTally, marks: DecimalMarks) -> Cells:
    """With those words as numbers. The first such cells set the column's unit, unless a model knows it."""
    if cells.words is None or not (tally.unit or _carries_units(cells.words, cells.numbers)):
        return cells
    texts, units = cells.words.str.extract_groups(WITH_UNIT).struct.unnest().get_columns()
    if units.null_count() == len(units):
        return cells
    unit = tally.unit or str(units.drop_nulls().mode().min())
    scales = {name: unit_scale(name, unit) for name in units.drop_nulls().unique().sort()}
    if others := [name for name, scale in scales.items() if scale is None]:
        if not tally.unit:
            return cells
        row = (units == others[0]).arg_true()[0]
        raise InputError(
            f"{block.where(row)}: {quoted(tally.name)} is in {quoted(unit)} elsewhere, but here it is "
            f"{quoted(cells.words[row])}. Export it in one unit."
        )
    tally.unit = unit
    numbers = read_cells(block, {key: texts}, marks)[key].numbers
    numbers *= units.replace_strict(scales, default=None, return_dtype=pl.Float64)
    return Cells(numbers.fill_null(cells.numbers), cells.words.set(numbers.is_not_null(), None))


def _carries_units(words: pl.Series, numbers: pl.Series) -> bool:
    words = words.drop_nulls()
    sample = words.gather_every(1 + len(words) // _SAMPLED)
    united = sample.filter(sample.str.contains(WITH_UNIT))
    plain = united.str.contains(_PLAINLY_A_UNIT).any() or united.n_unique() > 20
    return bool(plain and 2 * len(united) > len(sample) and len(words) > numbers.count())
