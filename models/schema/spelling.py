"""How names, numbers, categories and maintenance marks are spelled, in a log's cell or a live event's field.

Logs and the service both read through this module and `times`, so a value means the same in either.
Every `parse_` function raises InputError for what it cannot read.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

from modewatch.models.errors import InputError
from modewatch.models.schema.events import UNSEEN_CATEGORY
from modewatch.models.schema.layout import DEFAULT_KIND, MACHINE_SEPARATOR, SECONDS_IN, Column, Layout

MISSING = frozenset(
    {"", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", ".", "na", "n/a", "n.a.", "nan", "null"}
    | {"nil", "missing", "<na>", "<null>", "(null)", "nat", "\\n", "no data", "#n/a", "#na", "#nv"}
    | {"#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"}
)
TWO_WAY_NUMBER = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
"""Numbers such as 1,234, whose one mark may be a decimal mark or group the thousands."""
KIND_SEPARATORS = "+;|,"
GROUP_SEPARATOR = ":"
"""In failure:pump, parts the column of an events file from the kind that it named."""

_NO_MARK = frozenset({"0", "no", "n", "none"})
_PLAIN_MARK = frozenset({"1", "yes", "y", "x"})
_TRUTH = {"true": 1.0, "false": 0.0}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{2,3}})*[{group} '][0-9]{{3}})"
        rf"(?:[{mark}][0-9]*)?(?:e[+-]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}
_LOOKALIKES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\u200b\u200e\u200f\ud800-\udfff\ufeff]")
_ACCOUNTANTS_MINUS = re.compile(r"\(([0-9.,' ]+)\)|([0-9.,' ]+)-")


def tidy(text: str) -> str:
    """Without stray spaces and invisible marks."""
    visible = _INVISIBLE.sub("", text)
    return " ".join(unicodedata.normalize("NFC", visible).split())


def name_key(name: str) -> str:
    """What two spellings of one column, category or kind have in common."""
    return (tidy(name) if name.isascii() else tidy(name).translate(_FULL_WIDTH)).casefold()


def natural_order(name: str) -> tuple[list[tuple[int, str]], str]:
    """A sort key that puts m2 before m10."""
    pieces = re.split(r"([0-9]+)", name.casefold())
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(pieces)], name


def quoted(value: object) -> str:
    """A user's value, short and printable enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:56]}...{text[-1]}"


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(quoted(name) for name in names[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def as_text(value: object) -> str:
    """A typed cell or a JSON value as a CSV file would hold it."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return str(value)


def machine_name(parts: Sequence[object]) -> str:
    """The name that the machine columns spell. An empty part stands for every machine: see `reaches`."""
    texts = [tidy(as_text(part)) for part in parts]
    if len(texts) == 1:
        return texts[0]
    return MACHINE_SEPARATOR.join(text.replace(MACHINE_SEPARATOR, "%2F") for text in texts)


def is_group(name: str, layout: Layout) -> bool:
    """Whether the name leaves a part open, as a printer's does when machines are its nozzles."""
    return len(layout.machine) > 1 and "" in name.split(MACHINE_SEPARATOR)


def reaches(group: str, machine: str) -> bool:
    """Whether maintenance on the group is maintenance on the machine."""
    pairs = zip(group.split(MACHINE_SEPARATOR), machine.split(MACHINE_SEPARATOR), strict=False)
    return all(wanted in ("", part) for wanted, part in pairs)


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
    """The number that the text spells, or None for a word. `decimal` matters only to the likes of 1,234."""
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


def two_way_number(text: str) -> str:
    smaller, larger = sorted((number_with(text, mark) or 0.0 for mark in ".,"), key=abs)
    return (
        f"{quoted(text)} may be {as_text(smaller)} or {as_text(larger)}. "
        "Name the decimal mark: --decimal , or --decimal ."
    )


@lru_cache(maxsize=16)
def missing_spellings(missing: tuple[str, ...]) -> tuple[frozenset[str], frozenset[float]]:
    """The words, as keys, and the numbers that mean no reading, given a layout's `missing`."""
    numbers = (parse_number(text, ".") for text in missing)
    return MISSING | {name_key(text) for text in missing}, frozenset(n for n in numbers if n is not None)


def reading_parser(column: Column, layout: Layout) -> Callable[[object], float]:
    """A function from a field's value to its number or category code, NaN if missing.

    A word in a numeric column is missing, as it is in a log.
    """
    missing_words, missing_numbers = missing_spellings(layout.missing)
    codes = {name_key(text): float(code) for code, text in enumerate(column.categories or ())}
    scale = SECONDS_IN[layout.interval_unit] if column.name == layout.interval else 1.0

    def parse(value: object) -> float:
        if isinstance(value, list | dict):
            raise InputError(f"{quoted(column.name)} must be a number or a text, not {quoted(value)}.")
        if isinstance(value, float):
            number = value
        elif (word := name_key(as_text(value))) in missing_words:
            return math.nan
        elif (spelled := parse_number(word, layout.decimal if "," in word else ".")) is None:
            return codes.get(word, UNSEEN_CATEGORY) if codes else math.nan
        else:
            number = spelled
        if number in missing_numbers or not math.isfinite(number):
            return math.nan
        return codes.get(as_text(number), UNSEEN_CATEGORY) if codes else number * scale

    return parse


def mark_names(value: object, layout: Layout, group: str | None = None) -> list[str]:
    """The kinds that a maintenance cell names, as written. `group` is the column of an events file."""
    missing_words, missing_numbers = missing_spellings(layout.missing)
    names = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, list | dict):
            raise InputError(f"maintenance must be 1, true or a kind's name, not {quoted(value)}.")
        text = as_text(item)
        for piece in [text] if number_with(text, ",") is not None else re.split(f"[{KIND_SEPARATORS}]", text):
            number = parse_number(piece, ".")
            name = tidy(piece) if number not in (0, 1) else as_text(number)
            key = name_key(name)
            if key in _NO_MARK or key in missing_words or number in missing_numbers:
                continue
            if key in _PLAIN_MARK:
                names.append(group or DEFAULT_KIND)
            else:
                names.append(f"{group}{GROUP_SEPARATOR}{name}" if group else name)
    return names


def find_kind(name: str, kinds: Sequence[str]) -> int | None:
    """The kind of this name. Its group may be left out where only one kind fits."""
    key, keys = name_key(name), [name_key(kind) for kind in kinds]
    if key in keys:
        return keys.index(key)
    if key == DEFAULT_KIND and len(kinds) == 1:
        return 0
    fitting = [index for index, kind in enumerate(keys) if kind.partition(GROUP_SEPARATOR)[2] == key]
    return fitting[0] if len(fitting) == 1 else None


def mark_field(layout: Layout) -> str:
    """The field of a live event that holds its marks."""
    return layout.maintenance or "maintenance"


def parse_marks(value: object, layout: Layout) -> int:
    """The bits of the kinds in a maintenance field: 1, true, a name, names joined by +, or a list."""
    marks = 0
    for name in mark_names(value, layout):
        kind = find_kind(name, layout.kinds)
        if kind is None:
            known = f"Use one of {listed(layout.kinds)}" if layout.kinds else "It knows none"
            raise InputError(f"the model has no maintenance of kind {quoted(name)}. {known}.")
        marks |= 1 << kind
    return marks


def format_marks(marks: int, layout: Layout) -> str:
    """The text that `parse_marks` turns back into these bits."""
    return "+".join(kind for bit, kind in enumerate(layout.kinds) if marks >> bit & 1)
