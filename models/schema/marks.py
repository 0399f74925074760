"""Which kinds of maintenance a log's cell or a live event's field names."""

import re
from collections.abc import Iterable, Sequence

from modewatch.models.errors import InputError
from modewatch.models.schema.layout import DEFAULT_KIND, Layout
from modewatch.models.schema.numbers import number_with, parse_number
from modewatch.models.schema.readings import missing_values
from modewatch.models.schema.spelling import as_text, name_key, quoted, tidy

KIND_SEPARATORS = "+;|,"
GROUP_SEPARATOR = ":"
"""In failure:pump, parts the column of an events file from the kind that it named."""
KIND_COLUMNS = ("maintenance", "kind", "event", "type", "action")
"""Names for an events file's column that say nothing about the kinds in it."""

_NO_MARK = frozenset({"0", "no", "n", "none"})
_PLAIN_MARK = frozenset({"1", "yes", "y", "x"})


def mark_names(value: object, layout: Layout, group: str | None = None) -> list[str]:
    """The kinds that a maintenance cell names, as written. `group` is the column of an events file."""
    missing = missing_values(layout)
    names = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, list | dict):
            raise InputError(f"maintenance must be 1, true or a kind's name, not {quoted(value)}.")
        text = as_text(item)
        for piece in [text] if number_with(text, ",") is not None else re.split(f"[{KIND_SEPARATORS}]", text):
            number = parse_number(piece, ".")
            name = tidy(piece) if number not in (0, 1) else as_text(number)
            key = name_key(name)
            if key in _NO_MARK or key in missing.words or number in missing.numbers:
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


def mark_bits(names: Iterable[str], layout: Layout) -> tuple[int, list[str]]:
    """The bits of the kinds that the model knows, and the names that it does not know."""
    bits, unknown = 0, []
    for name in names:
        if (kind := find_kind(name, layout.kinds)) is None:
            unknown.append(name)
        else:
            bits |= 1 << kind
    return bits, unknown


def format_marks(marks: int, layout: Layout) -> str:
    """A text that names the kinds of these bits."""
    return "+".join(kind for bit, kind in enumerate(layout.kinds) if marks >> bit & 1)
