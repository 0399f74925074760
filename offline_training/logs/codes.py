"""Telling alarm and event codes, which are counted, from states and measurements, which hold."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from modewatch.models.records import Floats, Ints
from modewatch.models.schema.codes import code_names, code_parser
from modewatch.models.schema.layout import OTHER_CODES, Column, Layout
from modewatch.models.schema.spelling import name_key, natural_order
from modewatch.offline_training.logs.cells.columns import MOST_NUMBERED
from modewatch.offline_training.logs.gathering import Gathering, Part

_NUMBERING = r"[\W_]?(id|no|nr|num|number|code|name|type|text)"
_EVENT = r"(alarm|alert|error|fault|warning|trip|event|dtc|(^|[\W_])(err|alm))"
_ALARM_NAME = re.compile(rf"{_EVENT}(s|{_NUMBERING})?\.?$|^code({_NUMBERING})?$")
_NUMBERED_NAME = re.compile(rf"{_EVENT}{_NUMBERING}\.?$|^(fault|code({_NUMBERING})?)$|(alarm|event|dtc)$")
"""Stricter, since position_error and faults are amounts."""
_DETAIL_NAME = re.compile(r"(severity|level|priority|class|category|type|message|text|description|source)$")
"""What an alarm log says beside the code."""
STATE_NAME = re.compile(
    r"(?i)(state|status|mode|phase|step|program|recipe|product|job)([\W_]?(id|no|code))?$"
)
_ALL_CLEAR = frozenset({"0", "ok", "no", "none", "off", "normal", "clear"})
_MOST_COUNTED, _FEWEST_COUNTED, _MOST_CELLS = 100, 8, 100_000_000
"""Each code takes a column, so a long log has room for fewer."""
_FEWEST_ROWS = 20


class _Seen(NamedTuple):
    """A column's filled cells, by machine and time, without exact repeats."""

    machine: Ints
    time: Floats
    cell: Ints
    names: list[tuple[str, ...]]
    """The codes that each distinct cell names."""

    @property
    def waits(self) -> Floats:
        waits: Floats = np.diff(self.time)[np.diff(self.machine) == 0]
        return waits

    @property
    def coincide(self) -> bool:
        return bool((self.waits == 0).any())

    @property
    def strikes_at_random(self) -> bool:
        """A state is either sampled on a clock, or logged when it changes and so never twice running."""
        waits, again = self.waits, np.diff(self.cell)[np.diff(self.machine) == 0] == 0
        if len(waits) < _FEWEST_ROWS:
            return False
        return bool(again.mean() > 0.05 and np.mean(np.abs(waits / np.median(waits) - 1) < 0.25) < 0.5)


class CodeFinder:
    """`locate` gives the machines and times of all the parts' rows, end to end."""

    def __init__(
        self, gathering: Gathering, layout: Layout, locate: Callable[[], tuple[Ints, Floats]]
    ) -> None:
        self._gathering, self._layout, self._locate = gathering, layout, locate
        self._starts = np.cumsum([0, *(len(part.rows) for part in gathering.parts)]).tolist()

    def columns(self, key: str, *, declared: bool) -> list[Column] | str | None:
        """The columns that count this one's codes, the reason to leave it out, or None if it has no codes."""
        tallies, layout = self._gathering.tallies, self._layout
        tally, parts = tallies[key], [part for part in self._gathering.parts if key in part.keys]
        words = tally.real_words(layout)
        filled, numbered = tally.numbers + words.total(), tally.holds_numbers(layout)
        named = bool((_NUMBERED_NAME if numbered else _ALARM_NAME).search(key))
        whole = all(value.is_integer() for value in tally.values)
        codelike = not numbered or (
            whole and (named or tally.is_named_as_codes or _ALARM_NAME.fullmatch(key))
        )
        if not filled or not (declared or codelike):
            return None
        # Beside other readings, two values at one time more likely mean two machines under one name.
        alone = all(len(part.keys) == 1 or _is_alarm_log(part) for part in parts)
        sparse = 2 * filled < max(other.numbers for other in tallies.values())
        if not (declared or named or alone or sparse):
            return None
        seen = self._seen(key)
        counts: Counter[str] = Counter()
        for names, count in zip(seen.names, np.bincount(seen.cell).tolist(), strict=False):
            counts.update(dict.fromkeys(names, count))
        if declared:
            return self._counting(tally.name, counts)
        unique = len(counts) > max(_FEWEST_ROWS, 0.9 * counts.total())
        if seen.coincide and (alone or named):
            return "its codes hardly ever recur" if unique else self._counting(tally.name, counts)
        # A column that also says when all is well, or that every row of readings fills, is a state.
        holds = bool(_ALL_CLEAR.intersection(map(name_key, counts)))
        holds |= not alone and filled >= 0.9 * sum(len(part.rows) for part in parts)
        if named:
            # Too many to be categories, numbered codes would otherwise be averaged as amounts.
            events = not holds or (numbered and len(counts) > MOST_NUMBERED)
        else:
            events = not holds and sparse and not STATE_NAME.search(key) and seen.strikes_at_random
        return self._counting(tally.name, counts) if events and not unique else None

    def _counting(self, field: str, counts: Counter[str]) -> list[Column]:
        """The column itself, which the steps fill with a code of theirs, and then a count for each code."""
        room = min(_MOST_COUNTED, max(_FEWEST_COUNTED, _MOST_CELLS // self._starts[-1]))
        counts.pop(OTHER_CODES, None)
        commonest = sorted(counts, key=lambda code: (-counts[code], natural_order(code)))
        codes = [*sorted(commonest[:room], key=natural_order), OTHER_CODES]
        return [
            Column(name=field, categories=tuple(codes if len(counts) > room else codes[:-1])),
            *(Column(name=f"{field} {code}", field=field, code=code) for code in codes),
        ]

    def _seen(self, key: str) -> _Seen:
        spellings: dict[str, str] = {}
        cells: dict[tuple[str, ...], int] = {(): -1}
        rows, found = [], []
        for part, start in zip(self._gathering.parts, self._starts, strict=False):
            if key in part.keys:
                values, indices = _cells(self._gathering, part, key)
                named = [code_names(value, self._layout) for value in values]
                for name in (name for names in named for name in names):
                    spellings[name_key(name)] = max(name, spellings.get(name_key(name), ""))
                own = [cells.setdefault(tuple(map(name_key, names)), len(cells) - 1) for names in named]
                cell = np.array(own, np.int64)[indices]
                rows.append(start + np.flatnonzero(cell >= 0))
                found.append(cell[cell >= 0])
        row, cell = np.concatenate(rows), np.concatenate(found)
        machine, time = self._locate()
        table = np.array([cell, time[row], machine[row]])
        table = table[:, np.lexsort(table)]
        table = table[:, np.diff(table, prepend=-2).any(axis=0)]
        names = [tuple(spellings[code] for code in codes) for codes in cells if codes]
        return _Seen(table[2].astype(np.int64), table[1], table[0].astype(np.int64), names)


def _is_alarm_log(part: Part) -> bool:
    alarms = [key for key in part.keys if _ALARM_NAME.search(key)]
    return bool(alarms) and all(key in alarms or _DETAIL_NAME.search(key) for key in part.keys)


def _cells(gathering: Gathering, part: Part, key: str) -> tuple[list[object], Ints]:
    """The column's distinct numbers and words, and each row's index among them."""
    numbers, indices = np.unique(gathering.numbers(part)[:, part.keys.index(key)], return_inverse=True)
    if key not in part.words:
        return numbers.tolist(), indices
    words = part.words[key].astype(np.int64)
    return [*numbers.tolist(), *gathering.tallies[key].words], np.where(
        words < 0, indices, len(numbers) + words
    )


def code_readings(gathering: Gathering, part: Part, field: str, layout: Layout) -> Floats:
    """(rows, the field's counts) 1 where a row names the code, and otherwise NaN."""
    values, indices = _cells(gathering, part, name_key(field))
    parse, table = code_parser(field, layout), np.full((len(values), len(layout.columns)), np.nan)
    for row, value in zip(table, values, strict=True):
        row[parse(value)] = 1.0
    return table[:, layout.counts[field]][indices]
