import pytest

from modewatch.models.errors import InputError
from modewatch.offline_training.logs.reading import read_log
from tests.offline_training.logs.views import column, marks, names, noted, times


def test_sensors_files_join_on_machine_and_time(read):
    log = read("machine,time,a\nm,1,5\nm,2,6\n", "Time;B;Machine\n2;7;m\n3;8;m\n")
    assert (times(log), column(log, "a"), column(log, "B")) == ([1, 2, 3], [5, 6, None], [None, 7, 8])


def test_repeats_count_once_even_if_their_last_digits_differ(read):
    log = read("machine,time,a\nm,1,0.3\nm,1,0.3\nm,2,6\n", "machine,time,a\nm,1,0.30000000000000004\nm,2,\n")
    assert column(log, "a") == [0.3, 6]
    assert noted(log, "Counted repeated readings once: 2.")


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (
            ["machine,time,a\nm,1,5\n", "machine,time,a\nm,0,1\nm,1,6\n"],
            r"log.csv, row 2 and .*log1.csv, row 3 give machine 'm' two values of 'a' at time 1: 5 and 6"
            ".*overlapping exports",
        ),
        (["unit,time,a\n1,1,5\n2,1,6\n"], "several machines under one name.*--machine COL"),
        (["time,a\n2024-01-01,5\n2024-01-01,6\n"], "whole days: add the time of day"),
        (["time,a\n" + "".join(f"{n},1\n" for n in range(9)) + "4,2\n"], "Remove the row that is wrong"),
        (["time,a,state\n1,5,idle\n1,5,run\n"], "'idle' and 'run'"),
    ],
)
def test_conflicting_rows_are_refused_with_both_places_and_the_likely_cause(read, texts, message):
    with pytest.raises(InputError, match=message):
        read(*texts)


def test_a_model_that_counts_no_codes_takes_the_first_of_several_at_one_time(read, write):
    layout = read("machine,time,job\nm,1,E1\nm,2,E2\n").layout
    log = read_log([write("machine,time,job\nm,1,E2\nm,1,E1\nm,2,E2\n")], layout)
    assert column(log, "job") == ["E1", "E2"]
    assert noted(log, "with another: 1.")


def test_rows_and_machines_with_nothing_in_them_are_left_out(read):
    log = read("machine,time,a,b\nm1,1,,\nm2,1,,5\nm2,2,NA,\nm10,1,7,\n")
    assert (log.machines, log.events.machine.tolist()) == (("m2", "m10"), [0, 1])
    assert (column(log, "a"), column(log, "b")) == ([None, 7], [5, None])


def test_a_historians_long_table_becomes_columns_and_marks(read, write):
    text = "machine,time,point,pv,quality\nm,1,flow,5,Good\nm,1.5,Mode,run,Good\nm,2,FLOW,6,Good\n"
    log = read(
        text + "m,2,maintenance,purge,Good\nm,2,spare,1,Bad\n", tag="point", value="pv", ignore="spare"
    )
    assert names(log) == ["flow", "Mode"]
    assert (column(log, "flow"), column(log, "Mode")) == ([5, None, 6], [None, "run", None])
    assert marks(log) == [("m", 2, "purge")]
    later = read_log([write("machine,time,point,pv\nm,3,flow,7\n")], log.layout)
    assert column(later, "flow") == [7]
    assert noted(later, "no readings of 'Mode'")


def test_ids_stay_text_and_parts_with_a_slash_stay_apart(read):
    assert read("machine,time,a\n007,1,1\n7,1,2\n7.0,1,3\nNA,1,4\n").machines == ("007", "7", "7.0", "NA")
    log = read("p,n,time,a\na/b,c,1,1\na,b/c,1,2\n", machine=["p", "n"])
    assert sorted(log.machines) == ["a%2Fb/c", "a/b%2Fc"]
