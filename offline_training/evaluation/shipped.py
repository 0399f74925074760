"""The alerts of `deploy/prometheus/rules.yml`, replayed on a log."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from modewatch.models.condition.judging import ABNORMAL, CRITICAL, DEGRADING, DUE_RISK, UNKNOWN
from modewatch.models.model_file import Model
from modewatch.models.records import Flags, Floats, Ints
from modewatch.offline_training.evaluation.alarms import WEEK, AlarmScorer, FollowedReadings

_STEPS_PER_RATE = 1000


class AlertInputs(NamedTuple):
    """What the rules see at each reading."""

    condition: Ints
    confirmed_mode: Ints
    risks: Floats
    """(rows, 2) within the model's warning and critical horizons, if it forecasts."""


@dataclass(frozen=True)
class ShippedAlert:
    name: str
    action: Literal["page", "ticket"] | None
    """None for several alerts taken together."""
    caught: int
    by_chance: float
    """How many events it catches on average when it is moved to a random place in the log."""
    warning_time: float | None
    """The median time from the start of an episode that caught an event to that event."""
    episodes: int
    false_episodes: int
    too_early: int
    """Those of the false episodes that began too early. The others only ended too soon."""
    undecided: int
    """Episodes of censored lives that may or may not have been false."""
    false_episode_rate: float | None
    time_in_alarm: float | None


@dataclass(frozen=True)
class ShippedAlerts:
    events: int
    horizon: float
    """An alert must be on within this time before an event to catch it."""
    longest_warning: float | None
    """An episode that began longer before the event is false. None for a model with no forecast."""
    rate_per: float
    """The length of one machine's time that a rate counts in: a week, or a round number of units."""
    alerts: tuple[ShippedAlert, ...]
    """Those that the model can raise."""


class _Rule(NamedTuple):
    name: str
    action: Literal["page", "ticket"]
    on: Flags


def replay_shipped(model: Model, inputs: AlertInputs, scorer: AlarmScorer) -> ShippedAlerts:
    readings, rules = scorer.readings, list(_rules(model, inputs, scorer.readings))
    per = WEEK if readings.timestamps else 10.0 ** round(math.log10(_STEPS_PER_RATE * model.clock.step))

    def judged(name: str, action: Literal["page", "ticket"] | None, parts: list[Flags]) -> ShippedAlert:
        score = scorer.score(np.logical_or.reduce(parts), parts if len(parts) > 1 else ())
        return ShippedAlert(
            name=name,
            action=action,
            caught=score.caught,
            by_chance=score.by_chance,
            warning_time=score.warning_time,
            episodes=score.episodes,
            false_episodes=score.false_episodes,
            too_early=score.too_early,
            undecided=score.undecided,
            false_episode_rate=score.false_episodes * per / readings.watched if readings.watched else None,
            time_in_alarm=score.time_in_alarm,
        )

    groups = {
        "any page": [rule.on for rule in rules if rule.action == "page"],
        "any ticket or page": [rule.on for rule in rules],
    }
    alerts = [judged(rule.name, rule.action, [rule.on]) for rule in rules]
    alerts += [judged(name, None, parts) for name, parts in groups.items() if parts]
    return ShippedAlerts(
        events=scorer.events,
        horizon=scorer.horizon,
        longest_warning=scorer.longest_warning if math.isfinite(scorer.longest_warning) else None,
        rate_per=per,
        alerts=tuple(alerts),
    )


def _rules(model: Model, inputs: AlertInputs, readings: FollowedReadings) -> Iterator[_Rule]:
    """A ticket stays open while its page is on: one that gives way to something worse was not false."""
    if model.health:
        pages, degrading = np.isin(inputs.condition, (CRITICAL, ABNORMAL)), inputs.condition == DEGRADING
        yield _Rule("critical or abnormal", "page", pages)
        if model.stages:
            yield _Rule("degrading", "ticket", readings.held(degrading, pages))
        yield _Rule("unknown", "ticket", inputs.condition == UNKNOWN)
    if model.forecasts:
        yield _Rule("due, critical horizon", "page", inputs.risks[:, 1] >= DUE_RISK)
        yield _Rule("due, warning horizon", "ticket", inputs.risks[:, 0] >= DUE_RISK)
    critical, warning = (
        [number for number, mode in enumerate(model.modes) if mode.severity == severity]
        for severity in ("critical", "warning")
    )
    in_critical, in_warning = (np.isin(inputs.confirmed_mode, modes) for modes in (critical, warning))
    if critical:
        yield _Rule("critical mode", "page", in_critical)
    if warning:
        yield _Rule("warning mode", "ticket", readings.held(in_warning, in_critical))
