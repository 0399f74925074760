import numpy as np
import pytest

from modewatch.models.schema.events import Verdict
from modewatch.models.tracking.steps import Stepper
from modewatch.models.tracking.tracker import Tracker
from tests.building import NAN, events, mark, two_modes

OK, REPEATED, LATE, CONFLICTING, JUMP, EMPTY = Verdict
FIRST = np.array([0])


def after(*rows, **clock):
    tracker = Tracker(two_modes(**clock))
    verdict = tracker.advance(events(*rows)).verdict
    return verdict.tolist(), tracker.outlook(FIRST)


def assert_same(one, other):
    for name, mine, theirs in zip(one._fields, one, other, strict=True):
        np.testing.assert_array_equal(mine, theirs, err_msg=name)


def gathered(*rows, **clock):
    model = two_modes(**clock)
    stepper = Stepper(model.layout, model.clock)
    return stepper.advance(np.full((1, stepper.width), NAN), events(*rows))[1]


@pytest.mark.parametrize(
    ("extra", "verdict"),
    [
        ((2, 1.5, 0.5), REPEATED),
        ((2, 1.5, NAN), REPEATED),
        ((2, 9.0, 0.5), CONFLICTING),
        ((1, 9.0, 9.0), LATE),
        ((1e9, 9.0, 9.0), JUMP),
        (mark(1e9), JUMP),
        (mark(-1e9), JUMP),
        (mark(0), REPEATED),
        ((3, NAN, NAN), EMPTY),
    ],
)
def test_an_event_that_is_not_admitted_changes_nothing(extra, verdict):
    history, following = [mark(0), (1, 0.0, 0.0), (2, 1.5, 0.5)], (3, 2.0, 1.0)
    verdicts, outlook = after(*history, extra, following)
    assert verdicts == [OK, OK, OK, verdict, OK]
    assert_same(outlook, after(*history, following)[1])


def test_partial_readings_with_one_time_equal_the_whole_reading():
    split = after((1, 0.2, NAN), (1, NAN, 0.1), (2, NAN, 0.7), (2, 2.5, NAN))
    assert split[0] == [OK] * 4
    assert_same(split[1], after((1, 0.2, 0.1), (2, 2.5, 0.7))[1])


def test_a_reading_comes_before_a_mark_with_its_time_whichever_arrives_first():
    start, end = (1, 0.0, 0.0), (3, 1.0, 1.0)
    together = after(start, (2, 3.0, 1.0, 1), end)[1]
    assert_same(after(start, mark(2), (2, 3.0, 1.0), end)[1], together)
    assert_same(after(start, (2, 3.0, 1.0), mark(2), end)[1], together)


def test_maintenance_entered_late_corrects_the_age_and_leaves_the_mode():
    readings = [(time, 3.0, 0.5) for time in range(1, 21)]
    verdicts, outlook = after(mark(0), *readings, mark(12), (21, 3.0, 0.5))
    assert verdicts[-2] == OK
    assert outlook.ages[0, 0] == 9
    assert outlook.partial[0]
    np.testing.assert_array_equal(outlook.belief, after(mark(0), *readings, (21, 3.0, 0.5))[1].belief)


def test_maintenance_dated_in_the_future_does_not_hide_the_real_one():
    outlook = after((1, 0.0, 0.0), mark(500), (2, 0.0, 0.0), mark(2.5), (3, 0.0, 0.0))[1]
    assert (outlook.time[0], outlook.ages[0, 0]) == (3, 0.5)


@pytest.mark.parametrize("wrong", [4e9, 5000.0, -4e9])
def test_a_clock_that_stays_wrong_for_a_while_does_not_silence_the_machine(wrong):
    times = [1, 2, 3, *(wrong + np.arange(6)), 10, 11, 12, 13]
    verdicts, outlook = after(mark(0), *((time, 0.0, 0.0) for time in times))
    assert verdicts[-2:] == [OK, OK]
    assert (outlook.time[0], outlook.ages[0, 0]) == (13, 13)


def test_a_lone_first_reading_from_a_wrong_clock_costs_no_later_one():
    for wrong in (-4e9, 4e9):
        assert after((wrong, 0.0, 0.0), (1, 0.0, 0.0), (2, 0.0, 0.0))[0] == [OK] * 3


def test_maintenance_entered_ahead_of_the_readings_takes_effect_at_its_own_time():
    ahead = [(39, 0.0, 0.0), mark(40), mark(80), (50, 0.0, 0.0)]
    assert after(*ahead)[1].ages[0, 0] == 10
    assert after(*ahead, (85, 0.0, 0.0))[1].ages[0, 0] == 5


def test_one_reading_dated_a_little_ahead_costs_two_others():
    verdicts, outlook = after(*((time, 0.0, 0.0) for time in (1, 2, 50, 3, 4, 5, 6)))
    assert verdicts == [OK, OK, OK, LATE, LATE, OK, OK]
    assert outlook.time[0] == 6


def test_maintenance_dated_by_a_wrong_clock_does_not_block_later_maintenance():
    wrong = [(3000, 0.0, 0.0, 1), (3001, 0.0, 0.0)]
    history = [(1, 0.0, 0.0), (2, 0.0, 0.0), *wrong, *((time, 0.0, 0.0) for time in range(5, 10))]
    assert after(*history, mark(9.5), (12, 0.0, 0.0))[1].ages[0, 0] == 2.5


def test_a_history_sent_again_is_late_however_long_it_is():
    history = [(time, 0.0, 0.0) for time in range(0, 30_000, 50)]
    assert after(*history, *history[:9])[0][-9:] == [LATE] * 9


def test_dense_readings_are_averaged_into_steps_of_the_right_length():
    steps = gathered(*((time, time, NAN) for time in range(1000)), step=10.0)
    opens = np.flatnonzero(steps.elapsed)
    assert set(np.diff(opens[1:])) == {10}
    assert steps.readings[opens[2] - 1, 0] == pytest.approx(np.mean(range(opens[1], opens[2])))


def test_jittered_readings_are_one_step_each():
    times = np.arange(2000) + np.random.default_rng(0).uniform(-0.1, 0.1, 2000)
    assert set(gathered(*((time, 0.0, 0.0) for time in times)).elapsed) == {1}


def test_a_counter_gives_its_increase_per_step_and_nothing_across_a_reset():
    steps = gathered((1, 10, 0), (2, 13, 0), (5, 19, 0), (6, 2, 0), (7, 7, 0), counters=(0,))
    np.testing.assert_array_equal(steps.readings[:, 2], [NAN, 3, 2, NAN, 5])


def test_a_machine_met_in_mid_life_is_partial_until_it_is_renewed():
    assert after((50, 0.0, 0.0))[1].partial[0]
    assert after(mark(10), (50, 0.0, 0.0))[1].partial[0]
    assert after((50, 0.0, 0.0), origin=0.0)[1].partial[0]
    assert not after((1, 0.0, 0.0), origin=0.0)[1].partial[0]
    assert not after((50, 0.0, 0.0), mark(51), (60, 0.0, 0.0))[1].partial[0]
