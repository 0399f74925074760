"""Finding the columns that flag readings as bad, and the cells that they flag."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from modewatch.models.records import Flags
from modewatch.models.schema.layout import Layout
from modewatch.models.schema.quality import (
    OPC_BAD,
    OPC_GOOD,
    OPC_UA_UNCERTAIN,
    QUALITY,
    QUALITY_NAME,
    STATUS,
    flag_number,
    flagged_sensor,
    is_bad,
)
from modewatch.models.schema.spelling import counted, name_key, quoted
from modewatch.offline_training.logs.cells.numbers import Cells, distinct
from modewatch.offline_training.logs.tables.blocks import Block

_MOST_FLAGS = 32


class QualityFlags:
    def __init__(self, layout: Layout, readings: Collection[str]) -> None:
        """The columns in `readings` are no flags, whatever they are called."""
        self._readings, self._training = readings, not layout.columns
        self._of_rows, self._zero_is_good = layout.quality, layout.zero_is_good
        self._of_values: str | None = None
        self._counts: dict[str, int] = {}

    def remembered_by(self, layout: Layout) -> Layout:
        """A long table's flag is remembered too, since a message may have it beside several readings."""
        return layout.changed(quality=self._of_rows or self._of_values, zero_is_good=self._zero_is_good)

    @property
    def notes(self) -> list[str]:
        return [
            f"Left out the readings in {counted(count, 'row')} that {quoted(name)} flags as bad."
            for name, count in self._counts.items()
            if count
        ]

    def find(self, block: Block, keys: list[str], value: str | None) -> dict[str, list[str]]:
        """Among these columns, each flag with the columns that it speaks of. `value` is a long table's."""
        free = [key for key in keys if key not in self._readings]
        flags = {key: keys for key in free if key == name_key(self._of_rows or "")}
        if value:
            return flags or dict.fromkeys(self._beside_values(block, free), keys)
        for key in (key for key in free if key not in flags):
            if own := flagged_sensor(key, keys):
                if _speaks_opc(block.cells[key]) if own[1] else _is_flag(block.cells[key]):
                    flags[key] = [own[0]]
            elif self._training and not self._of_rows and self._flags_rows(block, key, keys):
                self._of_rows, flags[key] = block.names[key], keys
        return flags

    def _beside_values(self, block: Block, keys: list[str]) -> list[str]:
        """At most one, since several flags say the same by different conventions."""
        if named := [key for key in keys if QUALITY_NAME.fullmatch(key) and _is_flag(block.cells[key])]:
            best = max(named, key=lambda key: ("opc" in key, -len(key)))
            self._of_values = block.names[best]
            return [best]
        return [key for key in keys if re.fullmatch(STATUS, key) and _speaks_opc(block.cells[key])][:1]

    def apply(self, block: Block, flags: dict[str, list[str]], cells: dict[str, Cells]) -> None:
        """Make the flagged cells infinite, which is no reading but unlike an empty cell."""
        for flag, keys in flags.items():
            bad = pl.Series(self._bad(block.cells[flag]))
            self._counts[block.names[flag]] = self._counts.get(block.names[flag], 0) + int(bad.sum())
            for key in cells.keys() & keys if bad.any() else ():
                numbers, words = cells[key]
                cells[key] = Cells(numbers.set(bad, np.inf), None if words is None else words.set(bad, None))

    def _flags_rows(self, block: Block, key: str, keys: list[str]) -> bool:
        """Beside many readings, it may be the product's quality. A bad product leaves the sensors moving."""
        column = block.cells[key]
        if not re.fullmatch(f"{QUALITY}|{STATUS}", key) or not _is_flag(column):
            return False
        if re.match("data|opc|tag|signal", key):
            return True
        if not (re.fullmatch(QUALITY, key) or _speaks_opc(column)):
            return False
        bad = pl.Series(self._bad(column, settle=False))
        others = [block.cells[other] for other in keys if other != key]
        moves = [
            ((cells != cells.shift()).fill_null(False), cells.filter(bad).n_unique()) for cells in others
        ]
        still = [values <= 2 or 10 * moved.filter(bad).sum() < bad.sum() for moved, values in moves]
        return int(bad.sum()) > 2 and all(still) and any(2 * moved.sum() > len(bad) for moved, _ in moves)

    def _bad(self, column: pl.Series, *, settle: bool = True) -> Flags:
        texts, indices = distinct(column)
        numbers = [None if name_key(text) in ("true", "false") else flag_number(text) for text in texts]
        zero_is_good = self._zero_is_good
        if zero_is_good is None and any(number is not None for number in numbers):
            usual = numbers[int(np.bincount(indices).argmax())]
            opc_ua = any(abs(number or 0) >= OPC_UA_UNCERTAIN for number in numbers)
            zero_is_good = opc_ua or (usual == 0 and not any(number in OPC_GOOD for number in numbers))
            self._zero_is_good = zero_is_good if settle else None
        return np.array([is_bad(text, zero_is_good) for text in texts], np.bool_)[indices]


def _is_flag(column: pl.Series) -> bool:
    """Whether a column holds a few words or codes, unlike an air quality or a reactive power."""
    few = column.n_unique() <= _MOST_FLAGS
    return few and all((flag_number(text) or 0.0).is_integer() for text in distinct(column)[0])


def _speaks_opc(column: pl.Series) -> bool:
    """Whether a status is a reading's and not the machine's."""
    if column.n_unique() > _MOST_FLAGS:
        return False
    texts = [name_key(text) for text in distinct(column)[0] if text]
    numbers = [flag_number(text) for text in texts]
    if None in numbers:
        return all(text.startswith(("good", "ok", "valid")) or OPC_BAD.match(text) for text in texts)
    return OPC_GOOD.start in numbers or any(abs(number or 0) >= OPC_UA_UNCERTAIN for number in numbers)
