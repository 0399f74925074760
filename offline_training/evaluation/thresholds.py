"""What paging at a threshold of risk would have meant for a planner."""

from dataclasses import dataclass

from modewatch.models.records import Floats
from modewatch.offline_training.evaluation.alarms import WEEK, AlarmScorer

THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class Alerting:
    horizon: float
    threshold: float
    forecaster: str
    """Either "model" or "age"."""
    events: int
    caught: int
    warning_time: float | None
    """The median time from the start of an alert that caught an event to that event."""
    false_alarms: int
    life_thrown_away: float | None
    """The share of finished lives' time that maintenance at each one's first alert would have given up."""
    pages: int
    pages_per_machine_week: float | None
    """None when time is a plain number."""
    by_chance: float
    time_in_alarm: float | None


def replay_threshold(scorer: AlarmScorer, risk: Floats, threshold: float, forecaster: str) -> Alerting:
    """An alert starts when the risk reaches the threshold, and ends at maintenance or below half of it."""
    readings = scorer.readings
    score = scorer.score(readings.held(risk >= threshold, risk >= threshold / 2))
    return Alerting(
        horizon=scorer.horizon,
        threshold=threshold,
        forecaster=forecaster,
        events=scorer.events,
        caught=score.caught,
        warning_time=score.warning_time,
        false_alarms=score.false_episodes,
        life_thrown_away=score.life_thrown_away,
        pages=score.episodes,
        pages_per_machine_week=score.episodes * WEEK / readings.watched
        if readings.timestamps and readings.watched
        else None,
        by_chance=score.by_chance,
        time_in_alarm=score.time_in_alarm,
    )
