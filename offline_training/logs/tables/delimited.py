"""Text files, in pieces of bounded size: CSV and its kin, and JSON Lines."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np
import polars as pl
from pydantic_core import from_json

from modewatch.models.errors import InputError
from modewatch.models.schema.spelling import name_key, quoted
from modewatch.offline_training.logs.tables.blocks import (
    HEADER_ROWS,
    Block,
    ExpectedColumns,
    Table,
    find_header,
    named_block,
)
from modewatch.offline_training.logs.tables.joins import Joins
from modewatch.offline_training.logs.tables.limits import check_grid
from modewatch.offline_training.logs.tables.separators import find_separator

PIECE_BYTES = 16 << 20
MAX_LINE_BYTES = 1 << 20
_SPARE_COLUMNS = 2
"""Read beyond the header's, to catch rows that an unquoted separator has shifted."""
_JSON_ROWS = 8192


def text_blocks(file: IO[bytes], table: Table, expected: ExpectedColumns) -> Iterator[Block]:
    pieces = _whole_lines(_as_utf8(file, table, expected), table)
    first = next(pieces)
    if len(re.findall(rb"[\0-\x08]", first[:256])) > 2:
        raise InputError(f"{table.label} is not a log. Give CSV, TSV, JSON Lines, Parquet or xlsx.")
    start = b"".join(first[:1024].split())
    if start.startswith(b"[{"):
        raise InputError(f"{table.label} is one JSON array. Write one object per line: jq -c '.[]' does it.")
    if start.startswith(b"{"):
        return _json_blocks(itertools.chain([first], pieces), table)
    return _csv_blocks(first, pieces, table, expected)


def _as_utf8(file: IO[bytes], table: Table, expected: ExpectedColumns) -> Iterator[bytes]:
    decoder = None
    while raw := file.read(PIECE_BYTES):
        # Plain ASCII shows nothing of the encoding, so the choice waits for the first other character.
        if decoder is None and not (raw.isascii() and b"\0" not in raw[:16]):
            raw += file.read(8)  # That character may straddle the cut.
            decoder = codecs.getincrementaldecoder(_encoding_of(raw, table, expected))()
        try:
            yield decoder.decode(raw).removeprefix("\ufeff").encode() if decoder else raw
        except UnicodeError as error:
            raise InputError(
                f"{table.label} is not text in one encoding ({error}). Name its encoding with --encoding."
            ) from None


def _encoding_of(raw: bytes, table: Table, expected: ExpectedColumns) -> str:
    """Unicode is told by its bytes, unless the user named another encoding and no byte-order mark objects."""
    import chardet

    start = 0 if b"\0" in raw[:16] else int(np.argmax(np.frombuffer(raw, np.uint8) > 127))
    unicode = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
    found = chardet.detect(raw[max(0, start - 64) :][:65536], include_encodings=[*unicode, "cp1252"])
    name = (found["encoding"] or "").lower()
    marked = raw.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    if expected.encoding and expected.encoding_given and not marked:
        if name == "utf-8" and not codecs.lookup(expected.encoding).name.startswith(name):
            table.notes.append(f"Read {table.label} as {expected.encoding}, although it could be UTF-8.")
        return expected.encoding
    return name if name in unicode else expected.encoding or "cp1252"


def _whole_lines(pieces: Iterator[bytes], table: Table) -> Iterator[bytes]:
    """Cut between lines, and outside quotes where that is possible."""
    text = b""
    for piece in pieces:
        cut = text.rfind(b"\n") + 1
        if b'"' in text and text.count(b'"', 0, cut) % 2:
            cut = _before_open_quote(text, cut)
        if cut:
            yield text[:cut]
        text = text[cut:] + (piece if b"\n" in piece else piece.replace(b"\r", b"\n"))
        if len(text) - text.rfind(b"\n") > MAX_LINE_BYTES:
            raise InputError(f"{table.label} has a line of over 1 MB. Is it a log?")
    yield text


def _before_open_quote(text: bytes, end: int) -> int:
    cut, quotes = end, 1
    while quotes % 2 and cut > max(0, end - MAX_LINE_BYTES // 2):
        previous = text.rfind(b"\n", 0, cut - 1) + 1
        quotes += text.count(b'"', previous, cut)
        cut = previous
    return end if quotes % 2 or not cut else cut


def _csv_blocks(
    first: bytes, later: Iterator[bytes], table: Table, expected: ExpectedColumns
) -> Iterator[Block]:
    separator = find_separator(first[:MAX_LINE_BYTES], expected)
    table.separator = separator
    if separator == " ":
        first, later = _single_spaced(first), map(_single_spaced, later)
    reader = csv.reader(_lines(first), delimiter=separator, skipinitialspace=True)
    rows, ends = [], [0]
    try:
        for row in itertools.islice(reader, HEADER_ROWS):
            check_grid(0, len(row), table.label)
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:
        raise _unclosed_quote(table, reader.line_num) from None
    names, body = find_header(rows, table, expected)
    if not names:
        return
    row_number = body + 1
    skipped = sum(map(len, itertools.islice(io.BytesIO(first), ends[body])))
    joins = Joins(names, rows[: max(body - 1, 0)], separator, expected)
    for whole in itertools.chain([first[skipped:]], later):
        columns = _split(whole, joins.separator, len(joins.names), table, row_number)
        for new, piece in joins.split(whole) if joins.may_lie_in(columns) else [(False, whole)]:
            if new:
                row_number += 1
                table = replace(table, first_row=row_number, separator=joins.separator, notes=[])
            width = len(joins.names)
            if new or piece != whole:
                columns = _split(piece, joins.separator, width, table, row_number)
            for beyond in columns[width:]:
                _refuse_overflow(beyond, width, table, row_number)
            yield named_block(table, joins.names, columns[:width], row_number)
            row_number += len(columns[0])


def _lines(text: bytes) -> Iterator[str]:
    return (line.decode() for line in io.BytesIO(text))


def _single_spaced(text: bytes) -> bytes:
    whole = pl.Series([text.decode()]).str.replace_all(r"[ \t\r]{2,}|[\t\r]", " ")
    single: str = whole.str.replace_many([" \n ", " \n", "\n "], ["\n"], leftmost=True).item()
    return single.strip(" ").encode()


def _split(text: bytes, separator: str, width: int, table: Table, first_row: int) -> list[pl.Series]:
    check_grid(text.count(b"\n"), width, table.label)
    quote = None
    if b'"' in text:
        opening = f'{separator}"'.encode()
        text = text.replace(f'{separator} "'.encode(), opening)
        # Where no cell opens with one, a quotation mark is just a character, as in 3" pipe.
        quote = '"' if opening in text or b'\n"' in text or text.startswith(b'"') else None
    # The columns go by number, so that no name of the user's is ever taken for a pattern.
    header = separator.join(map(str, range(width + _SPARE_COLUMNS))).encode() + b"\n"
    try:
        frame = pl.read_csv(
            header + text,
            separator=separator,
            quote_char=quote,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError:
        lines = enumerate(io.BytesIO(text), start=first_row)
        raise _unclosed_quote(
            table, next((n for n, line in lines if line.count(b'"') % 2), first_row)
        ) from None
    return frame.get_columns()


def _unclosed_quote(table: Table, row: int) -> InputError:
    return InputError(
        f"{table.label}, near row {row}: a quotation mark or a line end is out of place. Put quotes around "
        'a cell that holds one, and double the quotation marks inside it: "5"" pipe".'
    )


def _refuse_overflow(beyond: pl.Series, width: int, table: Table, first_row: int) -> None:
    if beyond.null_count() == len(beyond):
        return
    rows = (beyond.str.strip_chars() != "").arg_true()
    if len(rows):
        raise InputError(
            f"{table.label}, row {first_row + rows[0]}: {quoted(beyond[rows[0]])} lies beyond the header's "
            f"{width} columns. Put quotes around a cell that holds the separator, or name the extra column."
        )


def _json_blocks(pieces: Iterator[bytes], table: Table) -> Iterator[Block]:
    lines = enumerate(itertools.chain.from_iterable(map(io.BytesIO, pieces)), start=1)
    while batch := list(itertools.islice(lines, _JSON_ROWS)):
        records = [_json_record(line, table, row) for row, line in batch]
        names = list(dict.fromkeys(itertools.chain.from_iterable(records)))
        check_grid(len(records), len(names), table.label)
        spellings = {name_key(name): name for name in reversed(names)}
        if len(spellings) < len(names):
            alike = {name: spellings[name_key(name)] for name in names}
            records = [{alike[name]: value for name, value in record.items()} for record in records]
            names = list(spellings.values())
        columns = ([record.get(name) for record in records] for name in names)
        yield named_block(table, names, columns, batch[0][0])


def _json_record(line: bytes, table: Table, row: int) -> dict[str, object]:
    try:
        record = from_json(line) if line.strip() else {}
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise InputError(f"{table.label}, row {row}: not a JSON object. Write one whole object per line.")
    return record
