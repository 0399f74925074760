"""Whole columns of times. What they mean is settled once every file has been seen."""

import re
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modewatch.models.errors import InputError
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema import times
from modewatch.models.schema.layout import Layout
from modewatch.models.schema.spelling import as_text, number_with, quoted
from modewatch.offline_training.logs.cells.daylight import offsets_from_utc
from modewatch.offline_training.logs.cells.numbers import Cells, distinct

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?")
_DAY_AND_MONTH = re.compile(r"\D*(\d{1,2})[/. -](\d{1,2})[/. -]\d\d")
_SHORT_DATE = re.compile(r"\D*(\d\d)[/.-](\d\d)[/.-](\d\d)(?![\d/.-])")
_EPOCH_RANGE = (946_684_800, 4_102_444_800)
"""2000 to 2100. Numbers that all lie here, in seconds or a finer unit, are taken for timestamps."""
_EXCEL_RANGE = (36_526, 54_789)
"""2000 to 2050, in a spreadsheet's count of days."""


class Form(IntEnum):
    NUMBER = 0
    TEXT = 1
    """The value is an index into `Clocks.texts`."""
    WALL = 2
    UTC = 3
    OFFSET = 4
    """In UTC, but written with another offset."""


class Stamps(NamedTuple):
    values: Floats
    forms: NDArray[np.int8]


def holds_numbers(cells: pl.Series, layout: Layout) -> bool:
    """Whether a time column is best read as numbers first."""
    if "%" in (layout.time_format or "") and layout.time_format not in (times.DAY_FIRST, times.MONTH_FIRST):
        return False
    first = as_text(cells.first(ignore_nulls=True))
    return any(number_with(first, mark) is not None for mark in ".,")


def joined(columns: list[pl.Series]) -> pl.Series:
    """Several time columns as one text."""
    if len(columns) == 1 and columns[0].dtype == pl.String:
        return columns[0]
    parts: list[pl.Series] = []
    for column in columns:
        texts, indices = distinct(column)
        if len(columns) > 1:
            # Spreadsheets give a date a midnight, and a time of day the first day of their calendar.
            padding = r"^(1899-12-3[01]|1900-01-01)[ T]" if parts else r"[ T]00:00(:00(\.0+)?)?$"
            texts = [re.sub(padding, "", text.strip()) for text in texts]
        parts.append(pl.Series([text or None for text in texts], dtype=pl.String).gather(indices))
    return pl.select(pl.concat_str(parts, separator=" ")).to_series()


class Clocks:
    """Collects time columns, then turns them all into seconds or plain numbers."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.texts: dict[str, int] = {}
        self.notes: list[str] = []

    def add_numbers(self, cells: Cells) -> Stamps:
        stamps = Stamps(cells.numbers.to_numpy(writable=True), np.zeros(len(cells.numbers), np.int8))
        if cells.words is not None:
            self._add_texts(stamps, cells.words, cells.words.is_not_null().to_numpy())
        return stamps

    def add_texts(self, cells: pl.Series) -> Stamps:
        stamps = Stamps(np.full(len(cells), np.nan), np.zeros(len(cells), np.int8))
        iso = _ISO.fullmatch(as_text(cells.first(ignore_nulls=True)))
        if iso and not re.match(r"%Y.?%d", self.layout.time_format or ""):
            stamps = _iso_stamps(cells, iso)
        usual = (stamps.values >= times.EARLIEST) & (stamps.values < times.LATEST)
        self._add_texts(stamps, cells, ~usual & cells.is_not_null().to_numpy())
        return stamps

    def _add_texts(self, stamps: Stamps, cells: pl.Series, rows: Flags) -> None:
        if rows.any():
            texts, indices = distinct(cells.filter(rows))
            codes = np.array([self.texts.setdefault(text, len(self.texts)) for text in texts])
            stamps.values[rows], stamps.forms[rows] = codes[indices], Form.TEXT

    def infer(self, stamps: Stamps) -> Layout:
        """The layout with what the times of a training log show."""
        time_format = self.layout.time_format
        numbers = stamps.values[stamps.forms == Form.NUMBER]
        if time_format is not None:
            timestamps = time_format not in ("number", "elapsed", "row-order")
        else:
            timestamps = (
                2 * len(numbers) < len(stamps.values) or _count_from_1970(numbers) or _are_dates(numbers)
            )
            self._refuse_short_year_first()
            time_format = self._shown_order()
            if time_format:
                self.notes.append(f"Read dates as {time_format}, the order that some of them show.")
            if not timestamps and _EXCEL_RANGE[0] <= numbers.min() <= numbers.max() < _EXCEL_RANGE[1]:
                self.notes.append(
                    "Read times as plain numbers. For a spreadsheet's days, give --time-format excel."
                )
        self.layout = self.layout.changed(timestamps=timestamps, time_format=time_format)
        return self.layout

    def follow_shown_order(self) -> None:
        """Let the dates of a later log show an order of day and month other than the model's."""
        if self.layout.time_format in (None, times.DAY_FIRST, times.MONTH_FIRST):
            self._refuse_short_year_first()
            shown = self._shown_order()
            if not shown and self.layout.time_format and any(map(_DAY_AND_MONTH.match, self.texts)):
                self.notes.append(f"Read dates as {self.layout.time_format}; --time-format changes that.")
            self.layout = self.layout.changed(time_format=shown or self.layout.time_format)

    def _refuse_short_year_first(self) -> None:
        """Read with the day first, 25/01/03, 25/01/04 and 25/01/05 would lie a year apart."""
        dates = [date for date in map(_SHORT_DATE.match, {text[:22] for text in self.texts}) if date]
        firsts, lasts = ({date[place] for date in dates} for place in (1, 3))
        if len(lasts) > 2 * len(firsts) and min(firsts) > "12":
            date = min(date[0] for date in dates)
            mark = date[-3]
            raise InputError(
                f"dates such as {quoted(date)} seem to have the year first. Describe them with "
                f"--time-format, such as '%y{mark}%m{mark}%d %H:%M' or '%d{mark}%m{mark}%y %H:%M'."
            )

    def _shown_order(self) -> str | None:
        dates = [
            date.groups() for date in map(_DAY_AND_MONTH.match, {text[:22] for text in self.texts}) if date
        ]
        day_first, month_first = (any(12 < int(date[place]) <= 31 for date in dates) for place in (0, 1))
        return None if day_first == month_first else times.DAY_FIRST if day_first else times.MONTH_FIRST

    def resolve(self, stamps: Stamps, series: Callable[[Ints], Ints], where: Callable[[int], str]) -> Floats:
        """The times. `series` numbers the given rows by the machine and table they come from."""
        values, forms = stamps
        if not self.layout.timestamps:
            dated = forms >= Form.WALL
            if dated.any():
                raise InputError(
                    f"{where(int(dated.argmax()))}: this is a date, but times are plain numbers here."
                )
            self._spell_out(stamps, (forms == Form.NUMBER) & ~(np.abs(values) < times.LARGEST_NUMBER))
            self._parse_texts(stamps, lambda text: (times.plain_time(text, self.layout), Form.NUMBER), where)
            return values
        counted = np.flatnonzero(forms == Form.NUMBER)
        seconds = _epoch_seconds(values[counted])
        sure = (
            (values[counted] >= times.SMALLEST_EPOCH)
            & (seconds >= times.SMALLEST_EPOCH)
            & (seconds < _EPOCH_RANGE[1])
        )
        values[counted[sure]], forms[counted[sure]] = seconds[sure], Form.UTC
        self._spell_out(stamps, forms == Form.NUMBER)
        self._parse_texts(stamps, self._moment, where)
        local = np.flatnonzero(forms == Form.WALL)
        if len(local) and self.layout.timezone:
            values[local] -= offsets_from_utc(values[local], local, self.layout.timezone, series, where)
        elif len(local) and (forms == Form.OFFSET).any():
            raise InputError(
                f"{where(int(local[0]))}: this time has no offset from UTC, while others have one. "
                "Name its zone, as in --timezone Europe/Amsterdam or --timezone UTC."
            )
        return values

    def _spell_out(self, stamps: Stamps, rows: Flags) -> None:
        if rows.any():
            self._add_texts(stamps, pl.Series(stamps.values), rows)

    def _moment(self, text: str) -> tuple[float, Form]:
        seconds, offset = times.parse_moment(text, self.layout.time_format)
        return seconds, Form.WALL if offset is None else Form.OFFSET if offset else Form.UTC

    def _parse_texts(
        self, stamps: Stamps, parse: Callable[[str], tuple[float, Form]], where: Callable[[int], str]
    ) -> None:
        rows = np.flatnonzero(stamps.forms == Form.TEXT)
        codes = stamps.values[rows].astype(np.int64)
        values, forms = np.empty(len(self.texts)), np.empty(len(self.texts), np.int8)
        for code, text in enumerate(self.texts):
            try:
                values[code], forms[code] = parse(text)
            except InputError as error:
                raise InputError(f"{where(int(rows[np.argmax(codes == code)]))}: {error}") from None
        stamps.values[rows], stamps.forms[rows] = values[codes], forms[codes]


def _iso_stamps(cells: pl.Series, first: re.Match[str]) -> Stamps:
    """The cells that are spelled like the first; NaN for the others."""
    separator, seconds, fraction, zone = first.groups()
    pattern = "%Y-%m-%d" + (f"{separator}%H:%M" if separator else "") + (":%S" if seconds else "")
    pattern += "Z" if zone == "Z" else "%#z" if zone else ""
    parsed = cells.str.to_datetime(pattern, time_unit="us", strict=False)
    if fraction or (seconds and parsed.null_count() > cells.null_count()):
        parsed = cells.str.to_datetime(pattern.replace("%S", "%S%.f"), time_unit="us", strict=False)
    forms = np.full(len(cells), Form.UTC if zone else Form.WALL, np.int8)
    if zone and zone != "Z":
        forms[~cells.str.contains(r"(Z|\+00:?00)$").fill_null(True).to_numpy()] = Form.OFFSET
    return Stamps(parsed.to_physical().to_numpy() / 1e6, forms)


def _epoch_seconds(numbers: Floats) -> Floats:
    bounds, units = np.array(times.EPOCH_UNITS).T
    with np.errstate(over="ignore"):
        seconds: Floats = np.round(numbers * units[np.searchsorted(bounds[:-1], numbers, side="right")]) / 1e6
    # 202501031200 is a date and time, not a count of milliseconds.
    seconds[(numbers >= 1.9e11) & (numbers < 2.1e11)] = np.nan
    return seconds


def _count_from_1970(numbers: Floats) -> bool:
    # Most, not all: a row with a zero for its time must be refused, not turn the rest into plain numbers.
    seconds = _epoch_seconds(numbers[:: max(1, len(numbers) // 10_000)])
    return bool(np.mean((seconds >= _EPOCH_RANGE[0]) & (seconds < _EPOCH_RANGE[1])) > 0.9)


def _are_dates(numbers: Floats) -> bool:
    """Whether the numbers are dates such as 20250103, with or without a time of day."""
    sample = numbers[:: max(1, len(numbers) // 1000)]
    texts = [as_text(number) for number in sample.tolist()]
    try:
        return all(
            len(text) in (8, 12, 14) and times.parse_moment(text, None).offset is None for text in texts
        )
    except InputError:
        return False
