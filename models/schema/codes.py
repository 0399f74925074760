"""Which alarm or event codes a log's cell or a live event's field names."""

import math
import re
from collections.abc import Callable

from modewatch.models.errors import InputError
from modewatch.models.schema.layout import OTHER_CODES, Layout
from modewatch.models.schema.numbers import parse_number
from modewatch.models.schema.readings import missing_values
from modewatch.models.schema.spelling import as_text, name_key, quoted, tidy

_SEPARATOR = re.compile(r"\s*[;|,]\s*")


def code_names(value: object, layout: Layout) -> list[str]:
    """The codes as written, and numbers in one spelling. A list or E1+E2 names several."""
    missing, names = missing_values(layout), []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, list | dict):
            raise InputError(f"a code must be a number or a text, not {quoted(value)}.")
        for piece in [item] if isinstance(item, float) else _pieces(as_text(item), layout):
            number = piece if isinstance(piece, float) else parse_number(piece, layout.decimal)
            if number is None:
                names += [piece] * (name_key(as_text(piece)) not in missing.words)
            elif math.isfinite(number) and number not in missing.numbers:
                names.append(number)
    return list(map(as_text, names))


def _pieces(text: str, layout: Layout) -> list[str | float]:
    if parse_number(text, layout.decimal) is not None:
        return [text]
    pieces: list[str | float] = []
    for part in map(tidy, text.split("+")):
        listed = _SEPARATOR.split(part)
        # The comma in "Overheat, zone 2" is part of one message.
        pieces += [part] if any(" " in piece for piece in listed) else listed
    return pieces


def code_parser(field: str, layout: Layout) -> Callable[[object], list[int]]:
    """A function from a value of this field to the layout's columns that count it."""
    places = {name_key(layout.columns[place].code or ""): place for place in layout.counts[field]}
    others = places[OTHER_CODES]
    return lambda value: [places.get(name_key(name), others) for name in code_names(value, layout)]
