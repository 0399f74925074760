"""Which confirmed changes are news, and entering them in their machines' heads."""

from typing import NamedTuple

from modewatch.models.model_file import Model
from modewatch.models.stages.change_detection import Change
from modewatch.service.fleet.heads import REMEMBERED_CHANGES
from modewatch.service.fleet.shard import Rows


class Announcement(NamedTuple):
    machine: str
    change: Change


def announce(model: Model, rows: Rows, changes: list[Change], now: float) -> list[Announcement]:
    """The rows must be up to date with the events that confirmed the changes."""
    heads = rows.heads
    counts, times, modes, quiet = (
        heads[name] for name in ("changes", "change_times", "change_modes", "quiet_until")
    )
    # The history that it stood for was on a clock that has since been put right.
    quiet[quiet > heads["last_reading"] + model.clock.step] = float("nan")
    news = []
    for change in changes:
        row = change.machine
        if not (change.time <= quiet[row] or change.time in times[row].tolist()):
            place = counts[row] % REMEMBERED_CHANGES
            times[row, place], modes[row, place, 0], modes[row, place, 1] = (
                change.time,
                change.before,
                change.after,
            )
            counts[row] += 1
            news.append(change)
    heads["entered_at"][[change.machine for change in news], [change.after for change in news]] = now
    latest = {change.machine: change.drivers for change in news}
    heads["changed_at"][list(latest)], heads["drivers"][list(latest)] = now, -1
    sensors, named = {sensor.name: index for index, sensor in enumerate(model.sensors)}, heads["drivers"]
    for row, drivers in latest.items():
        named[row, : len(drivers)] = [sensors[name] for name in drivers]
    return [Announcement(rows.machines[change.machine], change) for change in news]
