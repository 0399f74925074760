"""Which number a text spells, in a log's cell or a live event's field."""

import math
import re

from modewatch.models.errors import InputError
from modewatch.models.schema.spelling import as_text, name_key, quoted

TWO_WAY_NUMBER = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
"""Numbers such as 1,234, whose one mark may be a decimal mark or group the thousands."""

_TRUTH = {"true": 1.0, "false": 0.0}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{2,3}})*[{group} '][0-9]{{3}})"
        rf"(?:[{mark}][0-9]*)?(?:e[+-]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}
_LOOKALIKES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
WITH_UNIT = r"^\s*([+\-\u2212]?[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)?)\s*([^0-9\s.,:+-][^\s:+]{0,9})\s*$"
_PREFIXES = {
    "": 0,
    "k": 3,
    "K": 3,
    "M": 6,
    "G": 9,
    "h": 2,
    "c": -2,
    "m": -3,
    "\N{MICRO SIGN}": -6,
    "u": -6,
    "n": -9,
}
_PREFIXED = re.compile(f"([{''.join(_PREFIXES)}]?)(W|Wh|VA|var|V|A|Pa|bar|Hz|N|Nm|J|g|m|s|L|l|m/s)")
_ACCOUNTANTS_MINUS = re.compile(r"\(([0-9.,' ]+)\)|([0-9.,' ]+)-")


def number_with(text: str, decimal: str) -> float | None:
    """The number that the text spells with this decimal mark, if any."""
    text = name_key(text).translate(_LOOKALIKES).removesuffix("%").rstrip()
    if text in _TRUTH:
        return _TRUTH[text]
    if text.lstrip("+-") in ("inf", "infinity"):
        return math.inf
    if negative := _ACCOUNTANTS_MINUS.fullmatch(text):
        text = f"-{(negative[1] or negative[2]).strip()}"
    if not _NUMBER[decimal].fullmatch(text):
        return None
    try:
        return float(re.sub(r"[^0-9e+.-]", "", text if decimal == "." else _swap_marks(text)))
    except ValueError:
        return None


def _swap_marks(text: str) -> str:
    return text.replace(".", "").replace(",", ".")


def parse_number(text: str, decimal: str | None) -> float | None:
    """The number that the text spells, or None for a word. `decimal` matters only to the likes of 1,234.

    Without it, 1.234 is a fraction and 1,234 raises InputError.
    """
    with_point = number_with(text, ".")
    if with_point is not None and decimal == ".":
        return with_point
    with_comma = number_with(text, ",")
    if with_comma is None:
        return with_point
    if with_point is None or with_point == with_comma or decimal == ",":
        return with_comma
    if "," in text:
        raise InputError(two_way_number(text))
    return with_point


def unit_scale(unit: str, wanted: str) -> float | None:
    """What turns a number in one unit into the other, where they differ at most as W and kW do."""
    if name_key(unit) == name_key(wanted) and (unit == wanted or unit[0] not in "mM"):
        return 1.0
    one, two = map(_PREFIXED.fullmatch, (unit, wanted))
    return 10.0 ** (_PREFIXES[one[1]] - _PREFIXES[two[1]]) if one and two and one[2] == two[2] else None


def shown_mark(text: str) -> str | None:
    """The decimal mark that a number shows, by being no number with the other."""
    fitting = [mark for mark in ".," if number_with(text, mark) is not None]
    return fitting[0] if len(fitting) == 1 else None


def two_way_number(text: str) -> str:
    smaller, larger = sorted((number_with(text, mark) or 0.0 for mark in ".,"), key=abs)
    return (
        f"{quoted(text)} may be {as_text(smaller)} or {as_text(larger)}. "
        "Name the decimal mark: --decimal , or --decimal ."
    )
