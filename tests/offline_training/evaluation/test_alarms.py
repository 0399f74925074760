from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modewatch.models.condition.judging import CONDITIONS
from modewatch.models.model_file import NO_CONDITION, Mode
from modewatch.offline_training.evaluation.alarms import WEEK, AlarmScorer, FollowedReadings
from modewatch.offline_training.evaluation.backtest import evaluate
from modewatch.offline_training.evaluation.shipped import AlertInputs, replay_shipped
from modewatch.offline_training.evaluation.thresholds import replay_threshold
from modewatch.offline_training.histories.passages import Passages
from modewatch.offline_training.logs.log import Log
from tests.building import events, two_modes


def scorer(*lives, horizon=2, longest=6):
    """Each life is a mark for each day up to its last, and then "!" if an event ended it."""
    sizes = [len(life.rstrip("!")) for life in lives]
    remaining = np.concatenate([np.arange(size)[::-1] for size in sizes]) * 1.0
    passages = Passages(remaining, np.repeat([life.endswith("!") for life in lives], sizes))
    readings = FollowedReadings(passages, np.roll(remaining == 0, 1), 2 * WEEK, True, False)
    return AlarmScorer(readings, horizon, longest)


def marks(lives):
    return np.array(list("".join(lives).replace("!", "")))


def score(*lives, **window):
    return scorer(*lives, **window).score(marks(lives) == "#")


@pytest.mark.parametrize(
    ("life", "warning", "false", "too_early", "undecided"),
    [
        ("......#######!", 6, 0, 0, 0),
        (".....########!", None, 1, 1, 0),
        ("......#####..!", 6, 0, 0, 0),
        ("......####...!", None, 1, 0, 0),
        ("............#!", None, 0, 0, 0),
        (".##.....###.#!", 4, 1, 1, 0),
        ("#####!", None, 1, 1, 0),
        (".####!", 3, 0, 0, 0),
        ("###!", 2, 0, 0, 0),
        ("......#######", None, 0, 0, 1),
        ("......#####..", None, 0, 0, 1),
        ("......####...", None, 1, 0, 0),
        ("#############", None, 1, 1, 0),
    ],
)
def test_one_life_worked_by_hand(life, warning, false, too_early, undecided):
    found = score(life)
    assert (found.caught, found.warning_time) == (warning is not None, warning)
    assert (found.false_episodes, found.too_early, found.undecided) == (false, too_early, undecided)


def test_a_standing_alarm_catches_nothing_and_is_false_in_every_life():
    lives = ["#" * size + "!" for size in range(5, 16)]
    found = score(*lives)
    assert (found.caught, found.by_chance, found.false_episodes, found.time_in_alarm) == (0, 0, 11, 1)
    row = replay_threshold(scorer(*lives), np.ones(len(marks(lives))), 0.5, "model")
    assert (row.events, row.caught, row.false_alarms, row.time_in_alarm) == (11, 0, 11, 1)


def test_a_blinking_alarm_catches_everything_but_so_does_chance():
    found = score(*["#.#.#.#.#.!"] * 4)
    assert (found.caught, found.by_chance, found.false_episodes) == (4, 4, 16)
    found = score(*["........#.!"] * 4)
    assert (found.caught, found.by_chance, found.false_episodes) == (4, 0.8, 0)


def test_an_alert_on_the_risk_holds_until_half_of_its_threshold():
    risks = [0.0, 0.6, 0.1, 0.6, 0.3, 0.9, 0.9, 0.3, 0.0, 0.0, 0.0, 0.9, 0.0, 0.0, 0.7, 0.7]
    found = replay_threshold(scorer(".......!", ".....!", "...."), np.array(risks), 0.5, "model")
    assert (found.events, found.caught, found.warning_time, found.false_alarms) == (2, 1, 3, 1)
    assert (found.pages, found.pages_per_machine_week, found.life_thrown_away) == (4, 2, 0.5)


def one_by_one(lives, on, horizon, longest):
    """The warnings, and a verdict on each episode."""
    warnings, verdicts, flags = [], [], iter(on)
    for life in lives:
        days, ended, timely = len(life.rstrip("!")) - 1, life.endswith("!"), []
        for is_on, run in groupby([(next(flags), left) for left in range(days, -1, -1)], lambda day: day[0]):
            left = [left for _, left in run]
            if not is_on:
                continue
            if left[0] > horizon and (left[0] > longest or days - left[0] < days / 4):
                verdicts.append("early")
            elif left[-1] > horizon:
                verdicts.append("ended")
            elif not ended:
                verdicts.append("undecided")
            else:
                verdicts.append("true")
                timely += [left[0]] if any(0 < day <= horizon for day in left) else []
        warnings += timely[:1]
    return warnings, verdicts


LIVES = st.builds(str.__add__, st.text("#.", min_size=1, max_size=14), st.sampled_from(["!", ""]))


@settings(max_examples=300)
@given(st.lists(LIVES, min_size=1, max_size=5), st.integers(0, 4), st.integers(0, 9))
def test_every_figure_agrees_with_following_each_life_day_by_day(lives, horizon, longest):
    found, on = score(*lives, horizon=horizon, longest=longest), marks(lives) == "#"
    warnings, verdicts = one_by_one(lives, on, horizon, longest)
    assert (found.caught, found.warning_time) == (len(warnings), np.median(warnings) if warnings else None)
    assert (found.episodes, found.undecided) == (len(verdicts), verdicts.count("undecided"))
    assert found.false_episodes - verdicts.count("ended") == found.too_early == verdicts.count("early")
    moved = [len(one_by_one(lives, np.roll(on, by), horizon, longest)[0]) for by in range(len(on))]
    assert found.by_chance == pytest.approx(np.mean(moved))
    days = "".join(life.rstrip("!")[:-1] for life in lives)
    assert found.time_in_alarm == (pytest.approx(days.count("#") / len(days)) if days else None)


def shipped(*lives):
    """Each mark is a condition's initial, or a dot for healthy."""
    initials = [".", *(name[0] for name in CONDITIONS[1:])]
    condition = np.array([initials.index(mark) for mark in marks(lives)])
    model = SimpleNamespace(health=True, stages=["late"], forecasts=None, modes=[Mode(name="idle")])
    inputs = AlertInputs(condition, np.full(len(condition), -1), np.empty((len(condition), 0)))
    return {
        alert.name: (alert.caught, alert.warning_time, alert.episodes, alert.false_episode_rate)
        for alert in replay_shipped(model, inputs, scorer(*lives)).alerts
    }


def test_critical_and_abnormal_are_one_page_and_a_ticket_that_turns_into_it_is_not_false():
    assert shipped(".uu....ddaacc!") == {
        "critical or abnormal": (1, 3, 1, 0),
        "degrading": (1, 5, 1, 0),
        "unknown": (0, None, 1, 0.5),
        "any page": (1, 3, 1, 0),
        "any ticket or page": (1, 5, 2, 0.5),
    }


def test_a_standing_ticket_does_not_hide_a_page_that_came_in_time():
    found = shipped("ddddddddddccc!")
    assert (found["degrading"], found["any ticket or page"]) == ((0, None, 1, 0.5), (1, 2, 1, 0.5))


def test_an_old_model_has_only_the_alerts_on_its_forecast_and_its_graded_modes():
    model = two_modes()
    worn = {*range(20, 30), *range(92, 100)}
    log = events(*[(time, 6.0 if time in worn else -3.0, 0.0, time == 99) for time in range(100)])
    found = evaluate(model, Log(model.layout, ("m",), log))
    alerts = {alert.name: alert for alert in found.shipped.alerts}
    assert NO_CONDITION in found.notes
    assert [(name, alert.action) for name, alert in alerts.items() if alert.action] == [
        ("due, critical horizon", "page"),
        ("due, warning horizon", "ticket"),
        ("critical mode", "page"),
    ]
    mode = alerts["critical mode"]
    assert (mode.caught, mode.episodes, mode.false_episodes) == (1, 2, 1)
    assert mode.false_episode_rate == pytest.approx(1000 / 99) and 4 <= mode.warning_time <= 7
