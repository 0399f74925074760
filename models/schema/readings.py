"""Which reading a log's cell or a live event's field holds: a number, a category's code, or none."""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.records import Flags, Floats
from modewatch.models.schema.events import LOST, UNSEEN_CATEGORY
from modewatch.models.schema.layout import Column, Layout
from modewatch.models.schema.numbers import WITH_UNIT, parse_number, unit_scale
from modewatch.models.schema.spelling import as_text, name_key, quoted

_MISSING_WORDS = frozenset(
    {"", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", ".", "na", "n/a", "n.a.", "nan", "null"}
    | {"nil", "missing", "<na>", "<null>", "(null)", "nat", "\\n", "no data", "#n/a", "#na", "#nv"}
    | {"#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!", "-nan", "+nan"}
)


class MissingValues(NamedTuple):
    """What means that there is no reading."""

    words: frozenset[str]
    """By their `name_key`."""
    numbers: frozenset[float]


def missing_values(layout: Layout) -> MissingValues:
    return _missing_values(layout.missing, layout.decimal)


@lru_cache(maxsize=16)
def _missing_values(given: tuple[str, ...], decimal: str | None) -> MissingValues:
    words, numbers = set(_MISSING_WORDS), set()
    for text in given:
        # Users type -9.999 as on any command line, or -9,999 as their log spells it.
        for mark in (".", decimal or ("," if "," in text else ".")):
            if (number := parse_number(text, mark)) is None:
                words.add(name_key(text))
            else:
                numbers.add(number)
    return MissingValues(frozenset(words), frozenset(numbers))


def reading_parser(column: Column, layout: Layout) -> Callable[[object], float | None]:
    """A function from a value to its number or category code: NaN if missing, None for a stray word.

    It raises InputError for a number whose decimal mark nothing settles.
    """
    missing = missing_values(layout)
    codes = _category_codes(column, layout)
    scale = layout.rows.scale(column.name)
    failed = LOST if column.hold else math.nan

    def parse(value: object) -> float | None:
        if isinstance(value, list | dict):
            raise InputError(f"{quoted(column.name)} must be a number or a text, not {quoted(value)}.")
        if isinstance(value, float):
            number = value
        elif (word := name_key(as_text(value))) in missing.words:
            return math.nan
        elif (spelled := _spelled(as_text(value), column, layout)) is None:
            return codes.get(word, UNSEEN_CATEGORY) if codes else LOST if column.hold else None
        else:
            number = spelled
        if math.isnan(number):
            return number
        if number in missing.numbers or not math.isfinite(number) or (column.hold and number == LOST):
            return failed
        return codes.get(as_text(number), UNSEEN_CATEGORY) if codes else number * scale

    return parse


def _spelled(text: str, column: Column, layout: Layout) -> float | None:
    if column.unit and (parts := re.match(WITH_UNIT, text)):
        number, scale = parse_number(parts[1], layout.decimal), unit_scale(parts[2], column.unit)
        return None if number is None or scale is None else number * scale
    return parse_number(text, layout.decimal)


def is_missing(numbers: Floats, layout: Layout) -> Flags:
    """Which of many numbers `reading_parser` would turn into NaN, besides those that are NaN already."""
    found = np.isinf(numbers)
    for number in missing_values(layout).numbers:
        found |= numbers == number
    return found


def _category_codes(column: Column, layout: Layout) -> dict[str, float]:
    codes = {name_key(text): float(code) for code, text in enumerate(column.categories or ())}
    if layout.decimal == ",":
        # A numbered category is named with a point, and 1.125 must be found by that name too.
        for name, code in list(codes.items()):
            if (number := parse_number(name, ",")) is not None:
                codes.setdefault(as_text(number), code)
    return codes
