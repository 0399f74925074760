"""Local times as UTC, across the changes of the clocks."""

from collections.abc import Callable

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.records import Floats, Ints
from modewatch.models.schema.spelling import quoted
from modewatch.models.schema.times import skipped_by_clocks, zone_offsets

_QUARTER_HOUR = 900
"""Every zone changes its offset on one."""
_NEARBY = 3 * 86400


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
            turn = _second_pass(wall[twice]) if min(forward, back) <= 1 or len(twice) < 2 else None
            if turn is None:
                raise InputError(
                    f"{where(int(rows[twice[0]]))}: {quoted(_shown(wall[twice[0]]))} came twice in "
                    f"{timezone}, when the clocks went back, and the rows' order does not show which. "
                    "Export the rows in the order they were logged, or with offsets from UTC."
                )
            offsets[twice[turn:]] = second[indices[twice[turn:]]]
    return offsets


def _shown(wall: float) -> str:
    return str(np.datetime64(int(wall), "s"))


def _second_pass(wall: Floats) -> int:
    """Where the repeated hour starts again, among one series' rows within it."""
    back = np.flatnonzero(np.diff(wall) < 0)
    if len(back):
        return int(back[0]) + 1
    # An hourly log has just the one time, twice.
    return len(wall) // 2 if len(wall) > 1 and wall[0] == wall[-1] else len(wall)
