import numpy as np
import pytest

from modewatch.models.errors import InputError
from modewatch.models.stages.clock import Clock
from modewatch.models.stages.steps import gather_steps
from modewatch.offline_training.logs.reading import read_log
from tests.offline_training.logs.views import names

TELEMETRY = "machine,time,temp\n" + "".join(f"m,{time},{time % 7}.5\n" for time in range(0, 3000, 10))


def table(name, cells):
    return f"machine,time,{name}\n" + "".join(f"m,{time},{cell}\n" for time, cell in cells)


def per_step(log, name):
    steps = gather_steps(log.layout, Clock(step=10, longest_gap=1e6), log.events)[0]
    closes = np.append(np.flatnonzero(steps.elapsed)[1:], len(steps.time)) - 1
    return steps.readings[closes, names(log).index(name)].tolist()


def test_codes_are_counted_in_each_step_and_exact_repeats_once(read):
    log = read(TELEMETRY, table("errorID", [(10, "e2"), (10, "e1"), (10, "E1"), (13, "e1"), (30, "e1+e2")]))
    assert per_step(log, "errorID e1")[:5] == [0, 2, 0, 1, 0]
    assert per_step(log, "errorID e2")[:5] == [0, 1, 0, 1, 0]


def test_a_later_code_that_training_never_saw_counts_among_the_others(read, write):
    layout = read(TELEMETRY, table("alarm", [(10, "hot")])).layout
    log = read_log([write(TELEMETRY, "a.csv"), write(table("alarm", [(0, "HOT"), (10, "new")]))], layout)
    assert (per_step(log, "alarm hot")[:2], per_step(log, "alarm (other)")[:2]) == ([1, 0], [0, 1])


@pytest.mark.parametrize("name", ["code", "AlarmNo", "fault", "error_id", "status"])
@pytest.mark.parametrize("codes", [60, 400])
def test_many_numbered_codes_at_one_time_all_count(read, name, codes):
    log = read(table(name, [(row // 2 * 10, 10_000 + row % codes) for row in range(3 * codes)]))
    assert sum(per_step(log, f"{name} 10000")) == sum(per_step(log, f"{name} 10001")) == 3


def test_many_numbered_codes_beside_the_readings_are_not_averaged(read):
    log = read(
        table("temp,alarm_no", [(time, f"1.5,{time % 3 and 100 + time % 100}") for time in range(600)])
    )
    assert sum(per_step(log, "alarm_no 101")) == 4


def test_what_an_alarm_log_says_beside_the_code_is_counted_too(read):
    log = read(table("alarm,severity", [(1, "A,low"), (1, "B,high"), (20, "A,low")]))
    assert list(log.layout.counts) == ["alarm", "severity"]


RANDOM_TIMES = np.cumsum(np.random.default_rng(0).geometric(0.03, 60)).tolist()


@pytest.mark.parametrize(
    ("name", "cells", "counted"),
    [
        ("Meldung", zip(RANDOM_TIMES, "aabab" * 12, strict=True), True),
        ("error_code", zip(RANDOM_TIMES, [7, 9, 9] * 20, strict=True), True),
        ("gear", zip(RANDOM_TIMES, "ab" * 30, strict=True), False),
        ("grade", zip(range(0, 3000, 50), "aabab" * 12, strict=True), False),
        ("alarm", zip(RANDOM_TIMES, [0, 1] * 30, strict=True), False),
        ("position_error", zip(RANDOM_TIMES, [7, 9, 9] * 20, strict=True), False),
    ],
)
def test_events_are_told_from_states_and_amounts(read, name, cells, counted):
    assert bool(read(TELEMETRY, table(name, cells)).layout.counts) == counted


def test_numbers_of_any_name_are_codes_if_the_user_says_so(read):
    text = table("m17", [*((time, 5) for time in range(0, 100, 10)), (10, 6)])
    with pytest.raises(InputError, match="--codes COL"):
        read(text)
    assert per_step(read(text, codes="M17"), "m17 6")[:3] == [0, 1, 0]
