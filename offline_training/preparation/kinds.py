"""What each kind of maintenance does, and which forecasts the model makes."""

from collections.abc import Collection
from typing import NamedTuple

from modewatch.models.model_file import Kind
from modewatch.models.schema.durations import duration
from modewatch.models.schema.layout import Layout
from modewatch.offline_training.histories.follow_up import FollowUp
from modewatch.offline_training.histories.lives import LifeBounds, choose_clock, prevented_by, wears
from modewatch.offline_training.histories.passages import TargetSpec


class ForecastPlan(NamedTuple):
    kinds: tuple[Kind, ...]
    targets: dict[int | None, TargetSpec]
    """None is the headline."""
    notes: list[str]


def plan_forecasts(
    layout: Layout, bounds: LifeBounds, follow_up: FollowUp, planned: Collection[int], step: float
) -> ForecastPlan:
    names = layout.rows.kinds
    seen = [kind for kind in range(len(names)) if bounds.occurrences([kind]).any()]
    unplanned = tuple(kind for kind in range(len(names)) if kind not in planned)
    if not follow_up.event_counts(bounds, unplanned).any():
        # Every known kind then puts a sensor back on its path to a limit.
        return ForecastPlan(
            tuple(Kind(name=name, planned=kind in planned) for kind, name in enumerate(names)), {}, []
        )

    def target(name: str | None, ends: tuple[int, ...]) -> TargetSpec:
        clock = choose_clock(bounds, ends, len(names), step)
        censors = prevented_by(bounds, ends, clock, tuple(planned)) if set(ends) <= set(unplanned) else ()
        return TargetSpec(name, ends, censors, clock)

    headline = target(None, unplanned)
    targets: dict[int | None, TargetSpec] = {None: headline}
    targets.update({kind: target(names[kind], (kind,)) for kind in seen if (kind,) != unplanned})
    # Random mishaps, such as jams, must not wipe the running means of a part that goes on wearing.
    own = [targets[kind] for kind in unplanned if kind in targets]
    worn = {kind for one in own if wears(bounds, one.ends, one.clock, step) for kind in one.clock}
    renewing = {*headline.censors, *(worn.intersection(unplanned) or unplanned)}
    kinds, notes = [], []
    for kind, name in enumerate(names):
        kinds.append(Kind(name=name, planned=kind in planned, renews=kind in renewing))
        if kind in headline.censors:
            notes.append(f"{name} renews the part, so forecasts say what will happen if it is left undone.")
        elif kind in planned:
            notes.append(f"{name} is planned, and forecasts expect it to go on as in the log.")
        elif period := bounds.period(kind, step):
            notes.append(
                f"{name} looks periodic, every {duration(period, layout)}. "
                "If it follows a calendar, declare it with --planned."
            )
    return ForecastPlan(tuple(kinds), targets, notes)
