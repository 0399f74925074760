import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from modewatch.models.errors import InputError
from modewatch.models.schema.times import time_meanings
from modewatch.offline_training.logs.reading import LogOptions, read_log, read_training_log
from tests.offline_training.logs.views import column, noted, times

ZONE = "Europe/Amsterdam"


def timed(*cells):
    return "time\ta\n" + "".join(f"{cell}\t{number}\n" for number, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cell", "time_format", "expected"),
    [
        ("2024-03-04", None, "2024-03-04T00:00:00Z"),
        ("2024-03-04T05:06:07.089Z", None, "2024-03-04T05:06:07.089Z"),
        ("2024-03-04 05:06:07.123456789", None, "2024-03-04T05:06:07.123456Z"),
        ("2024-03-04 05:06:07,5", None, "2024-03-04T05:06:07.500Z"),
        ("2024-03-04T05:06-03:30", None, "2024-03-04T08:36:00Z"),
        ("2024-03-04 05:06:07 +0100", None, "2024-03-04T04:06:07Z"),
        ("2024-03-04 05:06:07+01", None, "2024-03-04T04:06:07Z"),
        ("2024-3-4 5:6:7", None, "2024-03-04T05:06:07Z"),
        ("2024-03-04 05.06", None, "2024-03-04T05:06:00Z"),
        ("2024-03-04T050607", None, "2024-03-04T05:06:07Z"),
        ("2024/3/4 24:00", None, "2024-03-05T00:00:00Z"),
        ("04.03.2024 5.06", None, "2024-03-04T05:06:00Z"),
        ("March 4th, 2024 at 12:06 am", None, "2024-03-04T00:06:00Z"),
        ("04-MAR-24 05.06.07.000000 PM", None, "2024-03-04T17:06:07Z"),
        ("04/04/2024", None, "2024-04-04T00:00:00Z"),
        ("20240304", None, "2024-03-04T00:00:00Z"),
        ("202403040506", None, "2024-03-04T05:06:00Z"),
        ("20240304T050607Z", None, "2024-03-04T05:06:07Z"),
        ("1709528767.25", None, "2024-03-04T05:06:07.250Z"),
        ("1709528767089", None, "2024-03-04T05:06:07.089Z"),
        ("1709528767089001", None, "2024-03-04T05:06:07.089001Z"),
        ("1709528767089000000", None, "2024-03-04T05:06:07.089Z"),
        ("1709528767", "number", 1709528767),
        ("60", "epoch", "1970-01-01T00:01:00Z"),
        ("3792373567.25", None, "2024-03-04T05:06:07.250Z"),
        ("3918517567", "ntp", "2024-03-04T05:06:07Z"),
        ("638451255670000000", None, "2024-03-04T05:06:07Z"),
        ("133540023670000000", None, "2024-03-04T05:06:07Z"),
        ("762843967", "seconds since 2000-01-01", "2024-03-04T05:06:07Z"),
        ("1709528767", "labview", "2024-03-04T05:06:07Z"),
        ("45355.25", "excel", "2024-03-04T06:00:00Z"),
        ("26:00:01.5", "elapsed", 93601.5),
        ("2024064", "%Y%j", "2024-03-04T00:00:00Z"),
        ("2024-04-03", "%Y-%d-%m", "2024-03-04T00:00:00Z"),
        ("3/4/2024 5:06", "%m/%d/%Y", "2024-03-04T05:06:00Z"),
        ("3/4/2024 5:06:07", "%d/%m/%Y %H:%M", "2024-04-03T05:06:07Z"),
        ("0,5", None, 0.5),
        ("-3", None, -3),
    ],
)
def test_a_time_means_the_same_in_a_log_and_in_a_live_event(read, cell, time_format, expected):
    log = read(timed(cell), time_format=time_format)
    assert times(log) == [expected]
    assert time_meanings(cell, log.layout)[0] == log.events.time[0]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["03/04/2025"], "row 2: '03/04/2025' may be 4 March or 3 April. Give --time-format %d/%m/%Y"),
        (["13/04/2025", "04/13/2025", "03/04/2025"], "row 4: '03/04/2025' may be"),
        (["10:00:00"], "has no date.*--time date --time time"),
        (["2024-01-01", "2024-02-30"], "row 3: '2024-02-30' is not a date"),
        (["2024-01-01", "0001-01-01"], "row 3: '0001-01-01' is not a date"),
        (["2024-01-01", "2024-01-02", "45355"], "row 4: .*--time-format excel"),
        ([*range(1709528767, 1709528787), 0], "row 22: '0' is not a date"),
        ([1, 2, "soon"], "row 4: 'soon' is not a time"),
        ([1, 2, "inf"], "row 4: 'inf' is not a time"),
        (["2024-01-01T10:00+02:00", "2024-01-01T11:00"], "row 3: this time has no offset.*--timezone"),
    ],
)
def test_a_time_that_is_wrong_or_ambiguous_is_refused_with_its_row(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(timed(*cells))


def test_one_file_settles_the_order_of_day_and_month_for_the_others_and_for_the_model(read, write):
    log = read(timed("03/04/2025"), timed("13/04/2025"))
    assert times(log) == ["2025-04-03T00:00:00Z", "2025-04-13T00:00:00Z"]
    later = read_log([write(timed("05/06/2025"))], log.layout)
    assert times(later) == ["2025-06-05T00:00:00Z"]
    assert noted(later, "Read dates as %d/%m/%Y")
    american = read_log([write(timed("05/06/2025", "05/13/2025"))], log.layout)
    assert times(american) == ["2025-05-06T00:00:00Z", "2025-05-13T00:00:00Z"]


def test_a_later_log_must_keep_time_as_the_model_does(read, write):
    with pytest.raises(InputError, match="row 2: this is a date, but times are plain numbers"):
        read_log([write(timed("2024-01-01"))], read(timed(1)).layout)
    with pytest.raises(InputError, match="row 2: '1' is not a date"):
        read_log([write(timed(1))], read(timed("2024-01-01")).layout)


def autumn_night(minutes):
    moments = [datetime(2024, 10, 26, 22, tzinfo=UTC) + timedelta(minutes=m) for m in range(0, 360, minutes)]
    local = [moment.astimezone(ZoneInfo(ZONE)) for moment in moments]
    rows = [f"{machine},{t:%Y-%m-%d %H:%M},{t.timestamp():.0f}\n" for t in local for machine in "ab"]
    return rows, [moment.timestamp() for moment in moments] * 2


@pytest.mark.parametrize("minutes", [10, 60])
@pytest.mark.parametrize("direction", [1, -1])
def test_the_rows_order_places_the_hour_that_the_clocks_repeat(read, minutes, direction):
    rows, truth = autumn_night(minutes)
    log = read("machine,time,truth\n" + "".join(rows[::direction]), timezone=ZONE)
    assert log.events.time.tolist() == column(log, "truth") == truth


def test_the_repeated_hour_is_refused_without_order(read):
    rows, _ = autumn_night(10)
    random.Random(0).shuffle(rows)
    with pytest.raises(InputError, match=r"clocks probably went back.*--timezone"):
        read("machine,time,truth\n" + "".join(rows))
    with pytest.raises(InputError, match="came twice in Europe/Amsterdam"):
        read("machine,time,truth\n" + "".join(rows), timezone=ZONE)


@pytest.mark.parametrize(
    ("zone", "start", "seconds"),
    [
        ("Europe/Berlin", datetime(2024, 10, 26, 20, tzinfo=UTC), 3600),
        ("Europe/London", datetime(2023, 10, 28, 20, tzinfo=UTC), 437),
        ("America/New_York", datetime(2024, 11, 3, 1, tzinfo=UTC), 600),
    ],
)
def test_an_hour_that_repeats_shows_the_zone(read, zone, start, seconds):
    moments = [start + timedelta(seconds=passed) for passed in range(0, 36000, seconds)]
    log = read(timed(*(f"{moment.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}" for moment in moments)))
    assert (log.layout.timezone, log.events.time.tolist()) == (zone, [m.timestamp() for m in moments])
    assert read(timed(*(f"{moment:%Y-%m-%d %H:%M:%S}" for moment in moments))).layout.timezone is None


def test_a_later_log_may_count_from_another_epoch(read, write):
    later = read_log([write(timed(3792373567))], read(timed("2024-01-01")).layout)
    assert times(later) == ["2024-03-04T05:06:07Z"]


def test_a_time_that_the_clocks_skipped_is_refused(read):
    with pytest.raises(InputError, match=r"row 3: .* never happened in Europe/Amsterdam"):
        read(timed("2024-03-31 01:30", "2024-03-31 02:30"), timezone=ZONE)


def test_row_order_counts_each_machines_rows(read):
    log = read("machine,code\na,E1\nb,E2\n\na,E2\n", time_format="row-order")
    assert (times(log), column(log, "code E2")) == ([1, 2, 1], [None, 1, 1])


def test_two_alarms_at_one_time_do_not_show_a_zone(write):
    hours = write(timed(*(f"2024-10-27 {hour:02}:00" for hour in range(9))))
    alarms = pl.DataFrame({"time": ["2024-10-27 02:00"] * 2, "alarm": ["E1", "E2"]})
    options = LogOptions(modes_only=True, machine_name="m")
    assert read_training_log([hours, alarms], options).layout.timezone is None


def test_a_later_log_gets_no_zone_that_its_model_lacks(read, write):
    layout = read("machine,time,truth\na,2024-01-01,1\n").layout
    with pytest.raises(InputError, match=r"clocks probably went back.*--timezone"):
        read_log([write("machine,time,truth\n" + "".join(autumn_night(10)[0]))], layout)
