"""Local times as UTC, across the changes of the clocks."""

from collections.abc import Callable
from itertools import product

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.records import Floats, Ints
from modewatch.models.schema.spelling import quoted
from modewatch.models.schema.zones import choose_meaning, skipped_by_clocks, zone_offsets

_QUARTER_HOUR = 900
"""Every zone changes its offset on one."""
_NEARBY = 3 * 86400
_HOUR, _WEEK, _FIRST_SUNDAY = 3600, 7 * 86400, 3 * 86400
_ZONES = ("Europe/London", "Europe/Berlin", "Europe/Athens", "America/New_York", "Australia/Sydney")
"""One for each hour at which clocks commonly go back. All of North America does so at the same local time."""


def shown_zone(wall: Floats, series: Callable[[Ints], Ints]) -> str | None:
    """A zone whose clocks went back where rows that are otherwise in order go through an hour twice."""
    first = wall.min() - (wall.min() - _FIRST_SUNDAY) % _WEEK
    # A placeholder far in the past must not make the search long.
    for sunday in np.arange(first, wall.max(), _WEEK)[-2000:].tolist():
        if _shown(sunday)[5:7] not in ("04", "10", "11") or "07" < _shown(sunday)[8:10] < "25":
            continue
        for zone, start in product(_ZONES, (sunday + hour * _HOUR for hour in (1, 2, 3))):
            if np.subtract(*zone_offsets(start, zone)) > 0 and _comes_twice(wall, start, series):
                return str(zone)
    return None


def _comes_twice(wall: Floats, start: float, series: Callable[[Ints], Ints]) -> bool:
    near = np.flatnonzero((wall >= start - 3 * _HOUR) & (wall < start + 4 * _HOUR))
    owners = series(near)
    order = np.argsort(owners, kind="stable")
    inside = outside = 0
    for own in np.split(wall[near[order]], np.flatnonzero(np.diff(owners[order])) + 1):
        own = own[::-1] if len(own) and own[0] > own[-1] else own
        back = np.flatnonzero(np.diff(own) <= 0)
        # Rows of one time, as in a log of alarms, are no step back unless the log is hourly.
        back = back[(own[back] > own[back + 1]) | (np.diff(np.unique(own)).min(initial=_HOUR) >= _HOUR)]
        within = (own[back + 1] >= start) & (own[back] < start + _HOUR)
        outside += int((~within).sum())
        # Only rows that run through the night are witnesses, and those that see the hour once object.
        if len(own) and own[0] < start and own[-1] >= start + _HOUR:
            during = np.count_nonzero((own >= start) & (own < start + _HOUR))
            inside += int(within.sum() == 1)
            outside += int(during > 1 and not within.any())
    return inside > outside


def offsets_from_utc(
    wall: Floats, rows: Ints, timezone: str, series: Callable[[Ints], Ints], where: Callable[[int], str]
) -> Floats:
    """Each wall time's offset. In the hour that the clocks repeat, the order of a series' rows decides."""
    quarters, indices = np.unique(wall // _QUARTER_HOUR * _QUARTER_HOUR, return_inverse=True)
    first, second = np.array([zone_offsets(quarter, timezone) for quarter in quarters.tolist()]).T
    if (first < second).any():
        row = int(np.argmax((first < second)[indices]))
        raise InputError(f"{where(int(rows[row]))}: {skipped_by_clocks(_shown(wall[row]), timezone)}")
    offsets: Floats = first[indices]
    repeated = quarters[first > second]
    for night in repeated[np.diff(repeated, prepend=-np.inf) > _NEARBY]:
        near = np.flatnonzero(np.abs(wall - night) < _NEARBY)
        owners = series(rows[near])
        order = np.argsort(owners, kind="stable")
        for own in np.split(near[order], np.flatnonzero(np.diff(owners[order])) + 1):
            steps = np.diff(wall[own])
            forward, back = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
            own = own[::-1] if back > forward else own
            twice = own[first[indices[own]] > second[indices[own]]]
            if min(forward, back) > 1 and len(twice) > 1:
                raise InputError(
                    f"{where(int(rows[twice[0]]))}: {quoted(_shown(wall[twice[0]]))} came twice in "
                    f"{timezone}, when the clocks went back, and the rows' order does not show which. "
                    "Export the rows in the order they were logged, or with offsets from UTC."
                )
            turn = _second_pass(wall[twice] - first[indices[twice]], wall[twice] - second[indices[twice]])
            offsets[twice[turn:]] = second[indices[twice[turn:]]]
    return offsets


def _shown(wall: float) -> str:
    return str(np.datetime64(int(wall), "s"))


def _second_pass(earlier: Floats, later: Floats) -> int:
    """Where the repeated hour starts again, given both meanings of one series' rows within it."""
    for row in (np.flatnonzero(np.diff(earlier) <= 0) + 1).tolist():
        # An hourly log has just the one time, for as many rows in the second pass as in the first.
        read_before = row == len(earlier) // 2 and not np.ptp(earlier)
        meaning = choose_meaning(earlier[row], later[row], earlier[row - 1], None, read_before=read_before)
        if meaning > earlier[row]:
            return int(row)
    return len(earlier)
