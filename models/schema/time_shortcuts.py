"""Quick ways to read the commonest times. Where one gives an answer, it is the answer of `times`."""

from collections.abc import Callable
from datetime import datetime

import numpy as np

from modewatch.models.records import Floats
from modewatch.models.schema.layout import Layout
from modewatch.models.schema.times import (
    EARLIEST,
    EPOCH_UNITS,
    LARGEST_NUMBER,
    LATEST,
    SMALLEST_EPOCH,
    epoch_of,
    has_pattern,
    reads_iso,
)

_EPOCH = datetime(1970, 1, 1)
_ISO_MARKS = ("--T::", "-- ::", "--T:", "-- :")
"""Every third character from the fifth on, in a date with a time of day."""


def time_shortcut(layout: Layout) -> Callable[[str | float], float | None]:
    """Reads ISO 8601, plain numbers and counts since 1970, at a tenth of the cost of `time_meanings`."""
    iso, zoned = reads_iso(layout), layout.timezone is not None
    counts = not (has_pattern(layout) or epoch_of(layout.time_format))

    def plain(value: str | float) -> float | None:
        return None if isinstance(value, str) or not abs(value) < LARGEST_NUMBER else value

    def stamped(value: str | float) -> float | None:
        if not isinstance(value, str):
            if counts and (SMALLEST_EPOCH <= value < LATEST or 1e12 <= value < LATEST * 1e3):
                return round(value * (1e6 if value < LATEST else 1e3)) / 1e6
            return None
        if not iso or value[4:17:3] not in _ISO_MARKS:
            return None
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return None
        if zoned and not moment.tzinfo:
            return None
        time = moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()
        return time if EARLIEST <= time < LATEST else None

    return stamped if layout.timestamps else plain


def epoch_seconds(numbers: Floats) -> Floats:
    """The timestamps of the numbers that can only be counts since 1970; NaN for the others."""
    bounds, units = np.array(EPOCH_UNITS).T
    with np.errstate(over="ignore"):
        seconds = np.round(numbers * units[np.searchsorted(bounds[:-1], numbers, side="right")]) / 1e6
    # 202501031200 is a date and time, not a count of milliseconds.
    dated = (numbers >= 1.9e11) & (numbers < 2.1e11)
    return np.where(~dated & (seconds >= SMALLEST_EPOCH) & (seconds < LATEST), seconds, np.nan)
