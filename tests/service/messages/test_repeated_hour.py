"""Live events with local times, on the night that the clocks go back."""

import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from modewatch.models.schema.layout import Column, Layout
from modewatch.models.tracking.tracker import Tracker
from modewatch.service.fleet.roster import Lineup
from modewatch.service.fleet.timing import complete_times
from modewatch.service.messages.decoding import Decoder
from modewatch.service.messages.envelopes import Messages
from modewatch.service.messages.routing import Router
from tests.building import events, two_modes

LAYOUT = Layout(timestamps=True, timezone="Europe/Amsterdam", columns=(Column(name="a"), Column(name="b")))
START = datetime(2024, 10, 26, 21, tzinfo=UTC).timestamp()


def placed(readings, step, newest=np.nan, newest_values=(np.nan, np.nan)):
    """The times given to one machine's pairs of true time and tag. Each reads its true time."""
    zone = ZoneInfo(LAYOUT.timezone)
    messages = [
        json.dumps({"time": f"{datetime.fromtimestamp(time, zone):%F %T}", tag: time}).encode()
        for time, tag in readings
    ]
    count = len(messages)
    decoded = Decoder(LAYOUT, Router(LAYOUT)).decode(Messages(0, range(count), [b"m"] * count, messages))
    assert decoded.later_times
    lineup = Lineup(decoded.events._replace(machine=np.zeros(count, np.int64)), np.arange(count))
    tracker = Tracker(two_modes(step=step, longest_gap=1e8))
    states = tracker.blocks.blank(1)
    tracker.receive(states, events((newest, *newest_values)), 0.0)
    complete_times(lineup, decoded.later_times, tracker, states)
    return lineup.events.time.tolist()


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize(
    ("minutes", "lag"),
    [
        *((minutes, lag) for minutes in (1, 15, 20, 30, 40, 45, 60) for lag in (0, 2)),
        *((minutes, 60 * minutes) for minutes in (1, 15, 20)),
    ],
)
def test_tags_from_two_gateways_keep_their_true_times(minutes, lag, copies):
    ticks = START + np.arange(0, 7 * 3600, 60 * minutes)
    readings = [pair for tick in ticks.tolist() for pair in [(tick, "a"), (tick - lag, "b")] * copies]
    assert placed(readings, 60.0 * minutes) == [time for time, _ in readings]


def test_a_step_longer_than_the_readings_spacing_still_allows_disorder():
    times = [START + 3 * 3600 + 60 * minute for minute in (0, 10, 5, 55, 50, 60, 55, 65)]
    assert placed([(time, "a") for time in times], 3600.0) == times


def test_an_hourly_reading_is_told_from_a_repeat_by_the_stored_readings():
    first = START + 3 * 3600
    for time in (first, first + 3600):
        assert placed([(time, "a")], 3600.0, first, (first, np.nan)) == [time]
