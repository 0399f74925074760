import pytest

from modewatch.models.errors import InputError
from modewatch.models.schema.marks import format_marks, mark_bits, mark_names
from modewatch.offline_training.logs.reading import match_kinds, read_log
from tests.offline_training.logs.views import column, marks, names, noted, times

READINGS = "machine,time,a\nm,1,5\nm,2,6\nn,1,7\n"
NOZZLES = "printer,nozzle,time,a,maintenance\np1,1,1,5,\np1,2,1,6,\np10,1,1,7,\n"


def test_marks_are_flags_or_kinds_in_any_case_and_several_may_share_a_time(read):
    cells = ["", "0", "false", "No", "1", "TRUE", "1.0", "Purge", "purge + wipe", '"wipe,purge"']
    log = read(
        "time,a,maintenance\n" + "".join(f"{n},1,{cell}\n" for n, cell in enumerate(cells)) + "0,,wipe\n"
    )
    assert log.layout.kinds == ("maintenance", "purge", "wipe")
    assert log.events.marks.tolist() == [4, 0, 0, 0, 1, 1, 1, 2, 6, 6]


def test_a_log_without_maintenance_is_refused_with_the_choices(read):
    choices = "--maintenance COL.*--events FILE.*--run-to-failure.*--interval COL.*--modes-only"
    with pytest.raises(InputError, match=f"no column is named 'maintenance'.*{choices}"):
        read(READINGS, modes_only=False)
    with pytest.raises(InputError, match=f"'maintenance' marks none.*{choices}"):
        read("time,a,maintenance\n1,2,0\n")


def test_modes_only_neither_counts_maintenance_nor_takes_it_for_a_sensor(read):
    log = read("time,a,maintenance\n1,2,1\n", modes_only=True)
    assert (names(log), log.layout.kinds, marks(log)) == (["a"], (), [])


def test_too_many_kinds_are_refused(read):
    with pytest.raises(InputError, match="limit of 32 kinds"):
        read("time,a,maintenance\n" + "".join(f"{n},1,job {n}\n" for n in range(33)))


def test_training_histories_end_in_failure_and_later_ones_only_if_told(read, write):
    log = read(READINGS, run_to_failure=True)
    assert marks(log) == [("m", 2, "failure"), ("n", 1, "failure")]
    assert marks(read_log([write(READINGS)], log.layout)) == []
    assert marks(read_log([write(READINGS)], log.layout, ends_in_failure=True)) == marks(log)


@pytest.fixture
def with_two_events_files(read, write):
    failures = write("time,machine,failure\n2,m,pump\n", "failures.csv")
    visits = write("machine;time;part\nm;-5;pump\nm;2;pump\nn;1;belt\nother;1;fan\n", "visits.csv")
    return read(READINGS, events=[failures, visits])


def test_events_files_with_the_same_values_give_distinct_kinds(with_two_events_files):
    log = with_two_events_files
    assert log.layout.kinds == ("failure:pump", "part:belt", "part:pump")
    assert marks(log) == [("m", -5, "part:pump"), ("m", 2, "failure:pump+part:pump"), ("n", 1, "part:belt")]
    assert column(log, "a") == [None, 5, 6, 7]
    assert noted(log, "not in the log: 'other'")


def test_a_later_events_file_is_recognised_by_its_column_whatever_its_name(with_two_events_files, write):
    events = write("PART,remark,time,machine\npump,ok,2,m\nfan,ok,1,n\n", "export (2).csv")
    log = read_log([write(READINGS)], with_two_events_files.layout, events=[events])
    assert marks(log) == [("m", 2, "part:pump")]
    assert noted(log, "has not learned: 'PART:fan'")
    assert noted(read_log([write(READINGS)], log.layout), "no maintenance is counted")


def test_users_name_a_kind_a_unique_short_form_or_a_whole_files_kinds(with_two_events_files):
    layout = with_two_events_files.layout
    assert match_kinds(layout, ["Part"]) == (1, 2)
    assert match_kinds(layout, ["belt", "failure:pump"]) == (0, 1)
    with pytest.raises(InputError, match=r"'pump' does not name one kind.*'failure:pump'"):
        match_kinds(layout, ["pump"])


def test_a_live_mark_names_kinds_as_a_log_does(with_two_events_files):
    layout = with_two_events_files.layout
    values = [*(format_marks(bits, layout) for bits in range(8)), None, False, 0, ["belt", "PART:pump"]]
    assert [mark_bits(mark_names(value, layout), layout)[0] for value in values] == [*range(8), 0, 0, 0, 6]
    assert mark_bits(["fan", "belt"], layout) == (2, ["fan"])


def test_an_events_file_may_hold_only_times(read, write):
    log = read("time,a\n2024-01-01,5\n", events=[write("time\nJan 3 2024\n", "events.csv")])
    assert marks(log) == [("log", "2024-01-03T00:00:00Z", "maintenance")]


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ("machine,time\nM-1,1\n", "events are for machines such as 'M-1', but the log has 'm', 'n'"),
        ("time,kind\n1,purge\n", "events.csv has no column 'machine'"),
        ("machine,time,part,who\nm,1,pump,Ann\n", "cannot tell which of 'part', 'who'"),
        ("machine,time,kind\nm,,purge\nm,1,purge\n", "events.csv, row 2: the time is missing"),
        ("machine,time\nm,1\nn,\n", "events.csv, row 3: the time is missing"),
    ],
)
def test_events_that_cannot_be_placed_are_refused(read, write, events, message):
    with pytest.raises(InputError, match=message):
        read(READINGS, events=[write(events, "events.csv")])


def test_maintenance_on_a_printer_reaches_its_nozzles_and_no_others(read, write):
    expected = [("p1/1", 2, "wipe"), ("p1/2", 2, "wipe")]
    assert marks(read(NOZZLES + "p1,,2,,wipe\n", machine=["printer", "nozzle"])) == expected
    events = write("printer,time,kind\np1,2,wipe\n", "events.csv")
    log = read(NOZZLES, machine=["printer", "nozzle"], events=[events])
    assert (log.machines, marks(log)) == (("p1/1", "p1/2", "p10/1"), expected)


def test_readings_may_not_leave_a_machine_column_empty(read):
    with pytest.raises(InputError, match="row 5: readings need every column that names the machine"):
        read(NOZZLES + "p1,,2,9,wipe\n", machine=["printer", "nozzle"])


def test_intervals_without_times_keep_their_order_and_add_up(read, write):
    text = "machine,gap,a\nm,3,1\nn,5,2\nm,3,1\nm,0.5,4\n"
    log = read(text, interval="GAP")
    assert (log.layout.time, log.layout.interval) == ((), "gap")
    assert (times(log), column(log, "gap")) == ([3, 6, 6.5, 5], [3, 3, 0.5, 5])
    assert times(read_log([write(text)], log.layout)) == times(log)
    with pytest.raises(InputError, match="row 6: 'gap' must be a length above zero"):
        read(text + "m,0,1\n", interval="gap")


def test_intervals_beside_timestamps_become_seconds(read):
    log = read("time,gap\n2024-01-01 10:00,1.5\n", interval="gap", interval_unit="hours")
    assert column(log, "gap") == [5400]
