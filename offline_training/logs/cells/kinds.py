"""Naming the kinds of maintenance, and finding them by the names that users give."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from modewatch.models.errors import InputError
from modewatch.models.records import Ints
from modewatch.models.schema.layout import MAX_KINDS, Layout
from modewatch.models.schema.marks import (
    GROUP_SEPARATOR,
    find_kind,
    mark_bits,
    mark_names,
)
from modewatch.models.schema.spelling import listed, name_key, natural_order, quoted
from modewatch.offline_training.logs.cells.numbers import distinct
from modewatch.offline_training.logs.tables.blocks import Codes

_MAX_SPELLINGS = 10_000


def match_kinds(layout: Layout, names: Iterable[str]) -> tuple[int, ...]:
    """The kinds that users mean: each name is a kind, or the column of an events file for all its kinds."""
    matched: set[int] = set()
    keys = [name_key(kind) for kind in layout.kinds]
    for given in names:
        for name in mark_names(given, layout) or [given]:
            group = name_key(name).removesuffix(GROUP_SEPARATOR) + GROUP_SEPARATOR
            members = {index for index, key in enumerate(keys) if key.startswith(group)}
            kind = None if members and name_key(name) not in keys else find_kind(name, layout.kinds)
            if kind is None and not members:
                known = f"Use one of {listed(layout.kinds, MAX_KINDS)}" if keys else "The log has none"
                raise InputError(f"{quoted(name)} does not name one kind of maintenance. {known}.")
            matched |= members if kind is None else {kind}
    return tuple(sorted(matched))


def _too_many(kinds: Sequence[str]) -> InputError:
    return InputError(
        f"the log names more than the limit of {MAX_KINDS} kinds of maintenance: {listed(kinds, 3)}. "
        "Check that --maintenance names a column of kinds, or group the kinds."
    )


class Kinds:
    """Collects the maintenance cells of a log. Each distinct set of names gets a code; 0 is none."""

    def __init__(self) -> None:
        self._codes: dict[tuple[str, ...], int] = {(): 0}

    def codes(self, cells: pl.Series, layout: Layout, group: str | None) -> Codes:
        texts, indices = distinct(cells)
        if len(texts) > _MAX_SPELLINGS:
            raise _too_many([text for text in texts if text])
        names = (tuple(mark_names(text, layout, group)) for text in texts)
        return np.array([self._codes.setdefault(cell, len(self._codes)) for cell in names], np.int32)[indices]

    def infer(self, used: Codes, layout: Layout) -> tuple[str, ...]:
        """The kinds of a training log, given the codes of the cells that count."""
        cells = list(self._codes)
        names = {name for code in np.unique(used) for name in cells[code]}
        kinds = sorted({name_key(name): name for name in sorted(names)}.values(), key=natural_order)
        if len(kinds) > MAX_KINDS:
            raise _too_many(kinds)
        return tuple(kinds)

    def marks(self, codes: Codes, layout: Layout, notes: list[str]) -> Ints:
        bits = np.zeros(len(self._codes), dtype=np.int64)
        cells = list(self._codes)
        unknown = set()
        for code in np.flatnonzero(np.bincount(codes)):
            bits[code], others = mark_bits(cells[code], layout)
            unknown.update(others)
        if unknown and layout.kinds:
            notes.append(
                f"Ignored maintenance of kinds that the model has not learned: {listed(sorted(unknown))}. "
                f"It knows {listed(layout.kinds)}; train again to add others."
            )
        return bits[codes]
