"""Where exports were joined into one text. Each brings its titles and its header, which may differ."""

import csv
import re
from collections.abc import Iterator, Sequence

import polars as pl

from modewatch.models.schema.spelling import name_key
from modewatch.offline_training.logs.tables.blocks import PLAIN_NUMBER, ExpectedColumns, header_names

_SEPARATORS = ",;\t|"


class Joins:
    """`names` and `separator` are those of the export that is being read."""

    def __init__(
        self, names: list[str], titles: Sequence[Sequence[str]], separator: str, expected: ExpectedColumns
    ) -> None:
        self.names, self.separator, self._expected = names, separator, expected
        # A row of readings, which is as full as the header, must never pass for a title.
        outlines = (_outline(title) for title in titles)
        self._titles = {
            ("", 0),
            *((words, cells) for words, cells in outlines if words and cells < len(names)),
        }
        signs = [name for name in names if name_key(name) in (expected.time or expected.keys)][:1]
        self._signs = {
            case(name).encode() for name in signs for case in (str, str.lower, str.upper, str.title)
        }

    def may_lie_in(self, columns: Sequence[pl.Series]) -> bool:
        """Not if every row's time starts with a digit, which is much quicker to see."""
        times = [
            own
            for name, own in zip(self.names, columns, strict=False)
            if name_key(name) in self._expected.time
        ]
        return not (
            times and not times[0].null_count() and str(times[0].min()) >= "0" and str(times[0].max()) < ":"
        )

    def split(self, text: bytes) -> Iterator[tuple[bool, bytes]]:
        """Each part of the text, and whether it follows a new header. Titles become empty rows."""
        new, start = False, 0
        parts: list[bytes] = []
        for begin, end, names, separator in self._headers(text):
            parts.append(self._without_titles(text[start:begin], separator))
            # A header that is only repeated, as on every page of a report, is skipped as a row later.
            start = begin
            if (names, separator) != (self.names, self.separator):
                yield new, b"".join(parts)
                self.names, self.separator, new, parts, start = names, separator, True, [], end
        yield new, b"".join([*parts, text[start:]])

    def _headers(self, text: bytes) -> Iterator[tuple[int, int, list[str], str]]:
        """The lines that name the time and hold no number: their bounds, names and separators."""
        ending = f'(?=[ "\\r\\n{_SEPARATORS}])'.encode()
        found = (re.finditer(re.escape(sign) + ending, text) for sign in self._signs)
        for begin in sorted({text.rfind(b"\n", 0, match.start()) + 1 for own in found for match in own}):
            end = text.find(b"\n", begin) + 1 or len(text)
            separator = max(self.separator + _SEPARATORS, key=lambda mark: mark.encode() in text[begin:end])
            cells = _cells(text[begin:end], separator)
            if any(map(PLAIN_NUMBER.fullmatch, cells)) or sum(map(bool, cells)) < 2:
                continue
            keys = {*map(name_key, cells)}
            if keys.issuperset(self._expected.time) and keys.intersection(self._expected.keys):
                yield begin, end, header_names(cells, self._expected), separator

    def _without_titles(self, text: bytes, separator: str) -> bytes:
        end = len(text)
        while end:
            begin = text.rfind(b"\n", 0, end - 1) + 1
            if _outline(_cells(text[begin:end], separator)) not in self._titles:
                break
            end = begin
        return text[:end] + b"\n" * text.count(b"\n", end)


def _cells(line: bytes, separator: str) -> list[str]:
    try:
        return next(
            csv.reader([line.decode().strip("\r\n\ufeff")], delimiter=separator, skipinitialspace=True)
        )
    except csv.Error:
        return []


def _outline(cells: Sequence[str]) -> tuple[str, int]:
    """What a title keeps from one export to the next: its first words, and its number of cells."""
    filled = [*filter(None, map(name_key, cells))]
    if filled and filled[0].startswith("#"):
        return "#", 0
    return re.sub(r"[\W\d_]+", "", re.split("[:=]", "".join(filled[:1]))[0]), len(filled)
