"""How times are spelled, in a log's cell or a live event's field."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from modewatch.models.errors import InputError
from modewatch.models.schema.layout import Layout
from modewatch.models.schema.spelling import as_text, parse_number, quoted, tidy

DAY_FIRST = "%d/%m/%Y"
MONTH_FIRST = "%m/%d/%Y"
EARLIEST, LATEST = -2_208_988_800.0, 7_258_118_400.0
"""1900 and 2200. A timestamp outside them is a placeholder or a misreading."""
LARGEST_NUMBER = 1e18
SMALLEST_EPOCH = 1e8
"""1973. A smaller number is more likely a count than a timestamp."""
EPOCH_UNITS = ((1e11, 1e6), (1e14, 1e3), (1e17, 1.0), (math.inf, 1e-3))
"""Numbers below each bound count in units of so many microseconds."""

_EPOCH = datetime(1970, 1, 1)
_EXCEL_DAYS_BEFORE_EPOCH = 25569
_CLOCK = re.compile(
    r"(?:^|[ T_])(?P<hour>[0-9]{1,2})[:.h](?P<minute>[0-9]{2})"
    r"(?:[:.](?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]+))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<hours>[01]?[0-9])(?::?(?P<minutes>[0-5][0-9]))?)?$",
    re.IGNORECASE,
)
_COMPACT = re.compile(r"((?:19|20)[0-9]{6})(?:[ T_]?([0-9]{2})([0-9]{2})([0-9]{2})?(Z?))?")
_ELAPSED = re.compile(r"(?:([0-9]{1,6}) days?,? )?([0-9]{1,9}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.IGNORECASE)


class Moment(NamedTuple):
    seconds: float
    """Since 1970: in UTC if there is an offset, else on the wall clock."""
    offset: float | None


class TwoWayDateError(InputError):
    """A date such as 03/04/2025, with nothing to say which number is the month."""


def parse_time(value: object, layout: Layout, after: float = -math.inf) -> float:
    """The time in a field, or in the list of the fields that `layout.time` names.

    `after`, the machine's previous time, places a local time in the hour that the clocks repeat.
    """
    if isinstance(value, bool | dict) or value is None:
        raise InputError(f"{quoted(value)} is not a time.")
    text = " ".join(map(as_text, value)) if isinstance(value, list | tuple) else as_text(value)
    if not layout.timestamps:
        return plain_time(text, layout)
    seconds, offset = parse_moment(text, layout.time_format)
    if offset is not None or layout.timezone is None:
        return seconds
    first, second = zone_offsets(seconds, layout.timezone)
    if first < second:
        raise InputError(skipped_by_clocks(text, layout.timezone))
    return seconds - (second if seconds - first < after else first)


def format_time(time: float, layout: Layout) -> str | float:
    """ISO 8601 in UTC, or the plain number."""
    if not layout.timestamps:
        return float(time)
    moment = _EPOCH + timedelta(microseconds=round(time * 1e6))
    digits = "microseconds" if moment.microsecond % 1000 else "milliseconds"
    return moment.isoformat(timespec=digits if moment.microsecond else "seconds") + "Z"


def plain_time(text: str, layout: Layout) -> float:
    """A time that is a count of cycles, metres or seconds."""
    if layout.time_format == "elapsed" and (elapsed := _ELAPSED.fullmatch(tidy(text))):
        days, hours, minutes, seconds = (float(part or 0) for part in elapsed.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    number = parse_number(text, layout.decimal if "," in text else ".")
    if number is None or not abs(number) < LARGEST_NUMBER:
        raise InputError(f"{quoted(text)} is not a time: times are plain numbers here. Mend or remove it.")
    return number


def parse_moment(text: str, time_format: str | None) -> Moment:
    """A timestamp in the given format, or in any usual spelling."""
    try:
        moment = _moment(text, time_format)
    except TwoWayDateError:
        raise
    except (ValueError, OverflowError):
        moment = None
    if moment is not None and EARLIEST <= moment.seconds < LATEST:
        return moment
    if _ELAPSED.fullmatch(text) or _CLOCK.fullmatch(text):
        raise InputError(
            f"{quoted(text)} has no date. Name both columns, as in --time date --time time, "
            "or give --time-format elapsed if it counts from the start."
        )
    if re.fullmatch(r"[3-6][0-9]{4}(\.[0-9]+)?", text):
        raise InputError(f"{quoted(text)} is not a date. For a spreadsheet's days, give --time-format excel.")
    raise InputError(
        f"{quoted(text)} is not a date and time from 1900 to 2199. "
        "Mend it, or describe it with --time-format, such as '%d/%m/%Y %H:%M'."
    )


def _moment(text: str, time_format: str | None) -> Moment | None:
    text = tidy(text)
    if time_format and "%" in time_format and (moment := _formatted(text, time_format)):
        return moment
    if compact := _COMPACT.fullmatch(text):
        date, hh, mm, ss, utc = compact.groups("")
        text = f"{date} {hh or '00'}:{mm or '00'}:{ss or '00'}{utc}"
    elif ":" not in text and (number := parse_number(text, ".")) is not None:
        return _counted(number, time_format)
    clock = _CLOCK.search(text)
    # In "1 Jan 24 10.30" the last numbers are a clock; alone, "10.03.24" is a date.
    if clock is None or clock.start() == 0:
        return Moment(_midnight(text, time_format), None)
    hour, minute, second = int(clock["hour"]), int(clock["minute"]), int(clock["second"] or 0)
    if minute > 59 or second > 60 or (hour, minute, second) > (24, 0, 0) or (clock["half"] and hour > 12):
        return None
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] in "pP" else 0)
    offset = 0 if clock["utc"] else None
    if clock["sign"]:
        offset = int(f"{clock['sign']}1") * (int(clock["hours"]) * 3600 + int(clock["minutes"] or 0) * 60)
    whole = _midnight(text[: clock.start()], time_format) + hour * 3600 + minute * 60 + second - (offset or 0)
    return Moment((whole * 10**6 + int((clock["fraction"] or "").ljust(6, "0")[:6])) / 1e6, offset)


def _formatted(text: str, time_format: str) -> Moment | None:
    if time_format in (DAY_FIRST, MONTH_FIRST):
        return None
    try:
        moment = datetime.strptime(text, time_format)
    except (ValueError, re.error):
        return None
    offset = moment.utcoffset()
    if offset is None:
        return Moment((moment - _EPOCH).total_seconds(), None)
    return Moment(moment.timestamp(), offset.total_seconds())


def _counted(number: float, time_format: str | None) -> Moment | None:
    if time_format == "excel" and number < 1e6:
        return Moment(round((number - _EXCEL_DAYS_BEFORE_EPOCH) * 86_400_000) / 1e3, None)
    if number < SMALLEST_EPOCH and time_format != "epoch":
        return None
    unit = next((unit for bound, unit in EPOCH_UNITS if number < bound), math.inf)
    return Moment(round(number * unit) / 1e6, 0)


@lru_cache(maxsize=1 << 14)
def _midnight(date: str, time_format: str | None) -> int:
    """Seconds since 1970 at the start of a date."""
    plain = re.sub(r"(?<=[0-9])(?:st|nd|rd|th)\b|\bat$", "", _WEEKDAY.sub("", date))
    words = " ".join(re.findall(r"[0-9]+|[^\W\d_]+", plain))
    days = set()
    for candidate in _date_formats(words, dotted="." in date, time_format=time_format or ""):
        with suppress(ValueError):
            days.add(datetime.strptime(words, candidate))
    if not days:
        raise ValueError(date)
    if len(days) > 1:
        readings = " or ".join(f"{day.day} {day:%B}" for day in sorted(days))
        raise TwoWayDateError(
            f"{quoted(date)} may be {readings}. "
            f"Give --time-format {DAY_FIRST} if the day comes first, or --time-format {MONTH_FIRST}."
        )
    return (days.pop() - _EPOCH).days * 86400


def _date_formats(words: str, *, dotted: bool, time_format: str) -> list[str]:
    if re.match(r"[0-9]{4}", words):
        return ["%Y %m %d", "%Y %b %d", "%Y %B %d"] if " " in words else ["%Y%m%d"] * (len(words) == 8)
    if not words.replace(" ", "").isdigit():
        orders = ["%d %b", "%d %B", "%b %d", "%B %d"]
    elif time_format.startswith("%y"):
        return ["%y %m %d"]
    elif "%d" in time_format and "%m" in time_format and not time_format.startswith("%Y"):
        orders = ["%d %m" if time_format.index("%d") < time_format.index("%m") else "%m %d"]
    else:
        # No country writes the month first with dots.
        orders = ["%d %m"] if dotted else ["%d %m", "%m %d"]
    return [f"{order} {year}" for order in orders for year in ("%Y", "%y")]


def zone_offsets(wall_seconds: float, timezone: str) -> tuple[float, float]:
    """A wall time's offsets from UTC before and after a change of the clocks; equal if there is none.

    The first is the larger in a repeated hour, and the smaller in a skipped one.
    """
    wall = (_EPOCH + timedelta(seconds=wall_seconds // 1)).replace(tzinfo=ZoneInfo(timezone))
    as_utc = wall.replace(tzinfo=UTC).timestamp()
    return as_utc - wall.timestamp(), as_utc - wall.replace(fold=1).timestamp()


def skipped_by_clocks(text: str, timezone: str) -> str:
    return (
        f"{quoted(text)} never happened in {timezone}: the clocks skipped it. If the logger ignores "
        "daylight saving, give a fixed zone, such as --timezone Etc/GMT-1 for one hour ahead of UTC."
    )
