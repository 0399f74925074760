"""Logs that could be read without an error, and wrongly."""

import pytest

from modewatch.models.errors import InputError
from modewatch.models.schema.readings import reading_parser
from modewatch.models.schema.times import time_meanings
from modewatch.offline_training.logs.reading import LogOptions, read_log, read_training_log
from tests.offline_training.logs.views import column, marks, names, noted, times

HOURLY = "machine,time,a\n007,2025-01-03 08:00,5\n007,2025-01-03 09:00,6\n123,2025-01-03 08:00,7\n"


def test_events_and_models_in_the_logs_folder_are_not_read_as_logs(write):
    folder = write("time,a\n1,5\n2,6\n", "plant/press.csv").parent
    events = write("time,kind\n2,seal\n", "plant/events.csv")
    write('{\n"format_version": 1\n}\n', "plant/model.json")
    write('{"time": 1, "b": 3}\n', "plant/press.json")
    log = read_training_log([folder], LogOptions(events=[events]))
    assert (names(log), marks(log)) == (["a", "b"], [("press", 2, "seal")])
    assert marks(read_log([folder], log.layout, events=[events])) == marks(log)
    with pytest.raises(InputError, match="--events names the log itself"):
        read_training_log([events], LogOptions(events=[events]))


def test_predictions_are_not_learned_from(read):
    with pytest.raises(InputError, match="a table that predict wrote"):
        read(HOURLY, "machine,time,mode,mode_probability\n007,2025-01-03T08:00:00Z,worn,0.9\n")


def test_a_word_for_no_maintenance_is_not_taken_for_a_kind(read):
    text = "time,a,maintenance\n" + "".join(f"{n},1,{'seal' if n == 9 else 'OK'}\n" for n in range(30))
    with pytest.raises(InputError, match=r"in every row.*--missing 'OK'"):
        read(text)
    assert marks(read(text, missing="OK")) == [("log", 9, "seal")]


def test_intervals_in_hours_are_not_taken_for_seconds(read):
    text = "time,gap\n" + "".join(f"2025-01-{day:02},24\n" for day in range(1, 25))
    with pytest.raises(InputError, match="--interval-unit hours"):
        read(text, interval="gap")
    assert column(read(text, interval="gap", interval_unit="seconds"), "gap")[0] == 24
    assert column(read(text.replace(",24", ",20000"), interval="gap"), "gap")[0] == 20000


def test_days_after_a_short_year_are_not_taken_for_years(read):
    text = "time,a\n" + "".join(f"25/01/0{day} 08:00,1\n" for day in (3, 4, 5))
    with pytest.raises(InputError, match=r"'25/01/03' seem to have the year first.*%y/%m/%d"):
        read(text)
    log = read(text, time_format="%y/%m/%d")
    assert times(log) == [f"2025-01-0{day}T08:00:00Z" for day in (3, 4, 5)]
    assert time_meanings("25/01/03 08:00", log.layout)[0] == log.events.time[0]
    assert times(read("time,a\n31/12/24,1\n01/01/25,2\n"))[1] == "2025-01-01T00:00:00Z"


def test_events_whose_machines_lost_their_zeros_are_refused(read, write):
    events = "machine,time\n123,2025-01-03 08:30\n7,2025-01-03 08:30\n"
    with pytest.raises(InputError, match="row 3: the log has no machine '7', but it has '007'"):
        read(HOURLY, events=[write(events)])
    assert noted(read(HOURLY, events=[write(events + "007,2025-01-03 08:30\n")]), "not in the log: '7'")


@pytest.mark.parametrize("name", ["day", "Date"])
def test_events_may_have_a_date_alone_and_that_is_pointed_out(read, write, name):
    text = "day,hour,a\n2025-01-03,08:00,5\n"
    options = {"time": ["day", "hour"], "timezone": "Europe/Amsterdam"}
    log = read(text, events=[write(f"{name},kind\n2025-01-04,seal\n")], **options)
    assert marks(log) == [("log", "2025-01-03T23:00:00Z", "seal")]
    assert noted(log, "no time of day")
    assert not noted(read(text, events=[write(f"{name}\n2025-01-04 10:00\n")], **options), "no time of day")


def test_events_without_a_time_or_without_rows_are_pointed_out(read, write):
    with pytest.raises(InputError, match="--events-time COL"):
        read(HOURLY, events=[write("machine,part\n007,seal\n")])
    with pytest.raises(InputError, match="--events names holds no maintenance"):
        read(HOURLY, events=[write("machine,time\n")])
    later = read_log([write(HOURLY)], read(HOURLY).layout, events=[write("", "events.csv")])
    assert noted(later, "no rows in what --events names")


def test_numbered_states_are_categories(read):
    rows = "".join(f"{n},{100 + n % 30}\n" for n in range(90))
    log = read(f"time,state\n{rows}")
    assert column(log, "state")[:2] == ["100", "101"]
    parse = reading_parser(log.layout.columns[0], log.layout)
    assert [parse(value) for value in (101, 101.0, "101", 999)] == [1, 1, 1, -1]
    assert column(read(f"time,speed\n{rows}"), "speed")[:2] == [100, 101]


def test_an_export_that_starts_in_the_repeated_hour_is_named_as_the_cause(read):
    whole = "machine,time,a\nm,2024-10-27 01:00,1\nm,2024-10-27 02:00,2\nm,2024-10-27 02:00,3\n"
    with pytest.raises(InputError, match="That hour came twice"):
        read(whole, "machine,time,a\nm,2024-10-27 02:00,3\n", timezone="Europe/Amsterdam")
