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
