"""Local times in the hours that the clocks skip and repeat."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from modewatch.models.schema.spelling import quoted

_EPOCH = datetime(1970, 1, 1)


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


def choose_meaning(
    earlier: float, later: float, previous: float, step: float | None, *, read_before: bool = False
) -> float:
    """Which of its two meanings a local time has, given the machine's newest time so far.

    `step` is the model's for events that may be somewhat out of order, and None for rows that are in order.
    `read_before` says that the event's sensors already have other readings at `previous`.
    """
    back, hour = previous - earlier, later - earlier
    if back == 0:
        # In hourly data the time does not go back. Only a second reading tells it from a repeated message.
        return later if read_before and (step is None or step > 0.9 * hour) else earlier
    if step is None:
        disorder = 0.0
    elif 0.45 * hour < step <= 0.9 * hour:
        # The second pass begins only `hour - step` back, so its true meaning is not the nearer one.
        disorder = (hour - step) / 2
    else:
        disorder = hour / 2
    return later if back > disorder else earlier
