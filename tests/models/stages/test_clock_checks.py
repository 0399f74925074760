"""Wrong clocks, and what only looks like one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modewatch.models.schema.events import Verdict
from modewatch.models.stages.admission import on_a_wrong_clock
from modewatch.models.tracking.tracker import Tracker
from tests.building import after, events, mark, two_modes

OK, LATE, JUMP = Verdict.ACCEPTED, Verdict.LATE, Verdict.CLOCK_JUMP


def readings(*spans):
    return [(time, 0.0, 0.0) for span in spans for time in span]


def dated(**clock):
    model = two_modes(**clock)
    return model.model_copy(update={"layout": model.layout.changed(timestamps=True)})


@pytest.mark.parametrize("wrong", [4e9, 5000.0, -4e9])
def test_a_clock_that_stays_wrong_for_a_while_does_not_silence_the_machine(wrong):
    times = [1, 2, 3, *(wrong + np.arange(6)), 10, 11, 12, 13]
    verdicts, outlook = after(mark(0), *((time, 0.0, 0.0) for time in times))
    assert verdicts[-2:] == [OK, OK]
    assert (outlook.time[0], outlook.ages[0, 0]) == (13, 13)


def test_a_lone_first_reading_from_a_wrong_clock_costs_no_later_one():
    for wrong in (-4e9, 4e9):
        assert after((wrong, 0.0, 0.0), (1, 0.0, 0.0), (2, 0.0, 0.0))[0] == [OK] * 3


def test_maintenance_dated_by_a_wrong_clock_does_not_block_later_maintenance():
    wrong = [(3000, 0.0, 0.0, 1), (3001, 0.0, 0.0)]
    history = [(1, 0.0, 0.0), (2, 0.0, 0.0), *wrong, *((time, 0.0, 0.0) for time in range(5, 10))]
    assert after(*history, mark(9.5), (12, 0.0, 0.0))[1].ages[0, 0] == 2.5


def test_a_history_sent_again_is_late_however_long_it_is():
    history = [(time, 0.0, 0.0) for time in range(0, 30_000, 50)]
    assert after(*history, *history[:9])[0][-9:] == [LATE] * 9


@pytest.mark.parametrize("strays", [[50], [50, 51]])
def test_a_reading_or_two_dated_ahead_cost_no_other(strays):
    verdicts, outlook = after(*readings(range(5), strays, range(5, 9)))
    assert set(verdicts) == {OK}
    np.testing.assert_array_equal(outlook.belief, after(*readings(range(9)))[1].belief)
    assert outlook.time[0] == 8


@pytest.mark.parametrize("lateness", [0.0, 30.0, 500.0])
@pytest.mark.parametrize(
    "backlog",
    [
        [range(100, 200)],
        [range(150, 300)],
        [range(299, 99, -1)],
        [range(100, 121), [320], range(121, 143), [321], range(143, 300)],
    ],
    ids=["its start", "its end", "newest first", "between live readings"],
)
def test_a_backlog_that_is_forwarded_never_takes_the_machine_back(backlog, lateness):
    outlook = after(*readings(range(100), range(300, 320), *backlog), lateness=lateness)[1]
    assert outlook.time[0] == max(319, *map(max, backlog))


def test_a_backlog_is_used_if_it_comes_within_the_lateness():
    verdicts, outlook = after(*readings(range(100), range(300, 320), range(100, 300)), lateness=220.0)
    assert set(verdicts) == {OK}
    assert outlook.steps[0] == 320


@pytest.mark.parametrize("ahead", [60, 700, 4e9])
@pytest.mark.parametrize("lateness", [0.0, 10.0])
def test_a_clock_that_was_ahead_for_a_while_is_followed_back_and_its_readings_count_once(ahead, lateness):
    wrong = ahead + np.arange(100, 130)
    verdicts, outlook = after(*readings(range(100), wrong, range(130, 135), wrong, [135]), lateness=lateness)
    assert (outlook.time[0], set(verdicts[-31:-1]) - {JUMP}, verdicts[-1]) == (135, set(), OK)


def test_a_clock_in_the_future_gives_way_to_readings_of_the_present_after_any_pause():
    history = readings(range(1000, 1100), range(5000, 5050), range(1500, 1504))
    assert after(*history, model=dated(), now=1503.0)[1].time[0] == 1503
    assert after(*history, model=dated(), now=5050.0)[1].time[0] == 5049


def test_a_machine_first_heard_on_an_impossible_clock_recovers():
    history = readings(range(4_000_000, 4_000_020), range(1000, 1004))
    assert after(*history, model=dated(), now=2000.0)[1].time[0] == 1003


def test_a_clock_reset_to_1970_is_refused_for_as_long_as_it_lasts():
    verdicts, outlook = after(*readings(range(100_000, 100_005), range(50)), model=dated(), now=100_005.0)
    assert (verdicts[5:], outlook.time[0]) == ([JUMP] * 50, 100_004)


def test_a_logs_stray_rows_are_found_at_either_end():
    rows = [mark(-9e5), *readings([-4e5]), mark(-50), *readings(range(9), [4e5, 4e5 + 1]), mark(5e5)]
    model = two_modes()
    wrong = on_a_wrong_clock(model.layout, model.clock, events(*rows))
    assert wrong.tolist() == [True] * 2 + [False] * 10 + [True] * 3


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(0, 400), st.integers(1, 40)), min_size=2, max_size=8),
    st.sampled_from([0, 6]),
)
def test_time_goes_back_only_over_a_leap_that_is_unconfirmed_or_fits_the_time_skipped(spans, lateness):
    tracker = Tracker(two_modes(), lateness=lateness)
    states, taken, before = tracker.blocks.blank(1), set(), -np.inf
    for time in (time for start, length in spans for time in range(start, start + length)):
        if tracker.receive(states, events((time, 0.0, 0.0)), 0.0).judged.verdict[0] == OK:
            taken.add(time)
        newest = tracker.admission.last_reading(states)[0]
        if newest < before:
            undone = sorted(earlier for earlier in taken if earlier > newest)
            # How long the earlier clock had been silent, less the time that the undone readings took.
            spare = [
                start - kept - (undone[-1] - undone[0])
                for start, _ in spans
                for kept in taken
                if kept < undone[0]
            ]
            assert len(undone) < 3 or any(1.5 <= steps <= 3 * np.diff(undone).mean() for steps in spare)
            taken -= set(undone)
        before = newest


@pytest.mark.parametrize("live", [range(300, 301), range(300, 320)])
@pytest.mark.parametrize("backlog", [range(100, 200), range(120, 200)])
def test_a_leap_onto_the_present_is_never_undone(live, backlog):
    tracker = Tracker(dated())
    states = tracker.blocks.blank(1)
    tracker.receive(states, events(*readings(range(100))), 100.0)
    tracker.receive(states, events(*readings(live, backlog)), live[-1] + 1.0)
    assert tracker.outlook(states).time[0] == live[-1]


@pytest.mark.parametrize("before", [range(0), range(1000, 1100)])
def test_a_clock_in_the_future_gives_way_also_when_the_events_are_read_much_later(before):
    history = readings(before, range(5000, 5050), range(1500, 1504))
    assert after(*history, model=dated(), now=3000.0)[1].time[0] == 1503


def test_maintenance_outlives_the_correction_of_a_stray_reading():
    history = [*readings(range(100)), mark(200), *readings([300], range(100, 210))]
    assert after(*history)[1].ages[0, 0] == 9


def test_maintenance_booked_for_the_future_does_not_make_a_machine_look_renewed():
    outlook = after(*readings(range(100)), mark(900), model=dated(), now=100.0)[1]
    assert (outlook.time[0], outlook.steps[0]) == (99, 100)
