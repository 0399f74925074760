"""What each kind of maintenance does, and which forecasts the model makes."""

from collections.abc import Collection
from typing import NamedTuple

from modewatch.models.errors import InputError
from modewatch.models.model_file import Kind
from modewatch.models.schema.layout import Layout
from modewatch.offline_training.assembly.wording import duration
from modewatch.offline_training.forecasting.course import Aim
from modewatch.offline_training.forecasting.lives import Histories, choose_clock, prevented_by, wears


class Plan(NamedTuple):
    kinds: tuple[Kind, ...]
    aims: dict[int | None, Aim]
    """None is the headline."""
    notes: list[str]


def plan_forecasts(layout: Layout, histories: Histories, planned: Collection[int], step: float) -> Plan:
    if layout.interval is not None:
        return Plan((), {None: Aim(None, (), (), ())}, [])
    every = range(len(layout.kinds))
    seen = [kind for kind in every if histories.occurrences([kind]).any()]
    unplanned = tuple(kind for kind in every if kind not in planned)
    if not set(unplanned) & set(seen):
        raise InputError(
            "no unplanned maintenance follows any reading, so there is nothing to forecast. "
            "Give a log that has some, declare fewer kinds --planned, or use --modes-only."
        )

    def aim(name: str | None, ends: tuple[int, ...]) -> Aim:
        clock = choose_clock(histories, ends, len(layout.kinds), step)
        censors = prevented_by(histories, ends, clock, tuple(planned)) if ends[0] in unplanned else ()
        return Aim(name, ends, censors, clock)

    headline = aim(None, unplanned)
    aims: dict[int | None, Aim] = {None: headline}
    aims.update({kind: aim(layout.kinds[kind], (kind,)) for kind in seen if (kind,) != unplanned})
    # Random mishaps, such as jams, must not wipe the running means of a part that goes on wearing.
    own = [aims[kind] for kind in unplanned if kind in aims]
    worn = {kind for one in own if wears(histories, one.ends, one.clock, step) for kind in one.clock}
    renewing = {*headline.censors, *(worn.intersection(unplanned) or unplanned)}
    kinds, notes = [], []
    for kind, name in enumerate(layout.kinds):
        kinds.append(Kind(name=name, planned=kind in planned, renews=kind in renewing))
        if kind in headline.censors:
            notes.append(f"{name} renews the part, so forecasts say what will happen if it is left undone.")
        elif kind in planned:
            notes.append(f"{name} is planned, and forecasts expect it to go on as in the log.")
        elif period := histories.period(kind, step):
            notes.append(
                f"{name} looks periodic, every {duration(period, layout)}. "
                "If it follows a calendar, declare it with --planned."
            )
    return Plan(tuple(kinds), aims, notes)
