"""Lengths of time as they are typed on the command line."""

import math

from modewatch.models.errors import InputError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def length_of_time(option: str, text: str | None, timestamps: bool, *, zero: bool = False) -> float | None:
    """A number in the log's own unit or, where the log has timestamps, one with a unit such as 36h."""
    if text is None:
        return None
    unit = _SECONDS.get(text[-1:]) if timestamps else None
    try:
        length = float(text[:-1]) * unit if unit else float(text)
    except ValueError:
        length = math.nan
    if not (0 < length < math.inf or (zero and length == 0)):
        form = "of seconds, or with s, m, h, d or w" if timestamps else "in the unit of the log's time column"
        raise InputError(f"{option} cannot be {text!r}: give a number above 0, {form}.")
    return length
