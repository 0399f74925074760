"""Exports of historians and dashboards, each against the plain log that it stands for."""

import openpyxl
import polars as pl
import pytest

from modewatch.models.errors import InputError
from modewatch.models.schema.readings import reading_parser
from modewatch.offline_training.logs.reading import LogOptions, read_log, read_training_log
from modewatch.offline_training.logs.tables import delimited
from tests.offline_training.logs.views import column, marks, names, noted, times

MODES_ONLY = LogOptions(modes_only=True)


def rows(pattern, count=30):
    return "".join(pattern(n) + "\n" for n in range(count))


@pytest.mark.parametrize(
    "text",
    [
        "time,a,b\n1,5,7\nb,Time,a\n8,2,6\n",
        "time,a,b\r\n1,5,7\r\n\ufefftime,b,a\r\n2,8,6\r\n",
        "time,a\n1,5\n2,6\ntime,b\n1,7\n2,8\n",
        "Exported,3 Jan\n\ntime,a,b\ns,bar,K\n1,5,7\nExported,4 Jan\n\ntime,a,b\ns,bar,K\n2,6,8\n",
        'time,a,b\ns,bar,K\n1,5,7\n"time","b","a","c"\ns,K,bar,\n2,8,6,\n',
    ],
)
def test_joined_exports_are_each_read_by_their_own_header(read, text):
    log = read(text)
    assert (times(log), column(log, "a"), column(log, "b")) == ([1, 2], [5, 6], [7, 8])


def test_a_header_holds_for_later_pieces_and_rows_keep_their_numbers(read, monkeypatch):
    monkeypatch.setattr(delimited, "PIECE_BYTES", 64)
    text = "time,a,b\n" + rows(lambda n: f"{n},1,2") + "time;b;a\n" + rows(lambda n: f"{n + 30};2;1")
    assert column(read(text), "a") == [1] * 60
    with pytest.raises(InputError, match="row 63: the time is missing"):
        read(text + ";2;1\n")


def test_influx_tables_may_differ_in_their_columns(read):
    log = read(
        "#group,false,false,false,false,true,true\n#datatype,string,long,dateTime:RFC3339,double,string,string\n"
        "#default,_result,,,,,\n,result,table,_time,_value,_field,_measurement\n"
        ",,0,2025-01-03T08:00:00Z,5.5,flow,pumps\n,,1,2025-01-03T08:00:00Z,60,heat,pumps\n\n"
        "#group,false,false,true,false,false,true,true\n#datatype,string,long,string,dateTime:RFC3339,string,string,string\n"
        "#default,_result,,,,,,\n,result,table,host,_time,_value,_field,_measurement\n"
        ",,2,edge,2025-01-03T09:00:00Z,seal,maintenance,pumps\n",
        time="_time",
    )
    assert (names(log), marks(log)) == (["flow", "heat"], [("log", "2025-01-03T09:00:00Z", "seal")])


@pytest.mark.parametrize("header", ["entity_id,state", "TagName,Value", "VarName,VarValue", "Sensor,PV"])
def test_long_tables_are_known_by_their_usual_names(read, header):
    log = read(f"time,{header}\n1,flow,5\n2,heat,80\n3,flow,unavailable\n4,flow,6\n")
    assert (names(log), column(log, "flow")) == (["flow", "heat"], [5, None, 6])


def test_a_table_that_may_be_long_is_refused_and_one_that_only_looks_so_is_wide(read):
    text = "time,punt,waarde\n" + rows(lambda n: f"{n},{'ab'[n % 2]},{n % 2 * 80 + n % 5}.5")
    with pytest.raises(InputError, match="--tag 'punt' --value 'waarde'"):
        read(text)
    assert names(read(text, keep="punt")) == ["punt", "waarde"]
    slow = "time,gear,speed\n" + rows(lambda n: f"{n},{'ab'[n // 5 % 2]},{n // 5 % 2 * 80 + n % 5}.5")
    assert names(read(slow)) == ["gear", "speed"]
    assert names(read("time,item,state,heat\n1,x,1,5.5\n2,y,2,6.5\n", keep="item")) == [
        "heat",
        "item",
        "state",
    ]


@pytest.mark.parametrize(
    ("header", "time"),
    [
        ("a Time,a,b Time,b", "a Time"),
        ("time,a,time,b", "time"),
        ("Timestamp,a,Timestamp.1,b", "Timestamp"),
        ("time,a,time_b,b", "time"),
        ("t1,a,t2,b", "t1"),
    ],
)
@pytest.mark.parametrize("spelled", ["{}", "2025-01-0{} 08:00"])
def test_each_tag_may_have_its_own_time_column(read, write, header, time, spelled):
    one, two, three, four = map(spelled.format, range(1, 5))
    text = f"{header}\n{one},5, {two},8\n{two},6, {four},9\n{three},7, ,\nTotal,18,,17\n"
    log = read(text, time=time)
    assert (column(log, "a"), column(log, "b")) == ([5, 6, 7, None], [None, 8, None, 9])
    assert times(read_log([write(text)], log.layout)) == times(log)


def test_other_columns_named_after_time_are_no_clocks(read):
    text = "time,cycle time,cycle count,service date,service level\n"
    log = read(text + rows(lambda n: f"2025-01-{n + 1:02} 08:00,{n % 4}.5,{n},2024-12-01 08:00,{n % 3}"))
    assert (len(times(log)), len(names(log))) == (30, 4)
    assert len(times(read("time,run time,run speed\n" + rows(lambda n: f"{n},{n / 2},5")))) == 30


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["59.9 °C", "-3 °C", "n/a"], [59.9, -3, None]),
        (["2,5mm/s", "1,250mm/s", "3mm/s"], [2.5, 1.25, 3]),
        (["950 W", "1.2 kW", "900 W"], [950, 1200, 900]),
        (["1,450.5 rpm", "1,200 rpm", "Timeout"], [1450.5, 1200, None]),
        (["4.5 m3/h", "5 m3/h", "0"], [4.5, 5, 0]),
    ],
)
def test_a_unit_in_every_cell_is_dropped_also_from_a_message(read, cells, numbers):
    log = read("time\ta\tb\n" + rows(lambda n: f"{n}\t{cells[n]}\t1", 3))
    assert column(log, "a") == numbers
    assert reading_parser(log.layout.columns[0], log.layout)(cells[0]) == numbers[0]


def test_each_tag_has_its_own_unit_and_a_later_log_must_keep_to_it(read, write):
    log = read("time,tag,value\n1,a,5.5 bar\n1,b,60 °C\n1,c,1A\n2,c,2A\n")
    assert [column(log, name) for name in "abc"] == [[5.5, None], [60, None], ["1A", "2A"]]
    with pytest.raises(InputError, match="row 2: 'b' is in '°C' elsewhere, but here it is '140 °F'"):
        read_log([write("time,tag,value\n1,b,140 °F\n")], log.layout)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("quality", "Good", "Bad_CommFailure"),
        ("DataQuality", "Good, local override", "Uncertain"),
        ("OPCQuality", "192", "0"),
        ("Quality", "0", "1"),
        ("StatusCode", "0", "2147483648"),
        ("Status", "Good", "Bad"),
        ("Validity", "1", "0"),
        ("IsGood", "true", "false"),
    ],
)
def test_a_value_that_is_flagged_as_bad_is_no_reading(read, write, name, good, bad):
    header = f"time;tag;value;{name}\n"
    log = read(header + f"1;a;5;{good}\n2;a;0;{bad}\n3;a;6;{good}\n")
    assert (times(log), column(log, "a")) == ([1, 3], [5, 6])
    later = read_log([write(header + f"1;a;5;{good}\n2;a;0;{bad}\n3;a;0;{bad}\n")], log.layout)
    assert column(later, "a") == [5]


@pytest.mark.parametrize("header", ["a,a_quality", "a,a.Q", "a,a Status", "a Value,a Quality"])
def test_a_sensors_own_flag_reaches_no_other(read, header):
    log = read(f"time,{header},b\n1,5,Good,7\n2,0,Bad,8\n")
    assert [column(log, name) for name in names(log)] == [[5, None], [7, 8]]


def test_flags_of_two_conventions_are_not_mixed_up(read):
    log = read("time,TagName,Value,vValue,OPCQuality,Quality\n1,a,5,5,192,0\n2,a,0,0,0,1\n3,a,6,6,192,0\n")
    assert column(log, "a") == [5, 6]


def test_a_rows_quality_is_a_flag_only_where_the_sensors_fail_with_it(read):
    def text(reading):
        return "time,a,quality\n" + rows(lambda n: f"{n},{n}.5,Good" if n % 6 else f"{n},{reading(n)},Bad")

    assert len(times(read(text(lambda n: 0)))) == 25
    assert names(read(text(lambda n: n))) == ["a", "quality"]
    assert len(times(read(text(lambda n: n), quality="quality"))) == 25


def test_a_machines_status_never_hides_its_readings(read):
    assert column(read("time,tag,value,status\n1,a,5,OK\n2,a,9,FAULT\n"), "a") == [5, 9]
    log = read("time,pump,pump status,air,air quality\n1,5,0,1,0.5\n2,9,1,2,0.75\n3,5,0,3,1\n")
    assert (column(log, "pump"), len(names(log))) == ([5, 9, 5], 4)


@pytest.mark.parametrize(
    ("header", "row", "total", "options"),
    [
        ("machine,time,a", "m,{},1", "Total,435,30", {}),
        ("machine,time,a", "m,{},1", "m Total,3,1\nm Total,4,1", {}),
        ("time,machine,a", "{},m,1", "29,Average,1", {}),
        ("job,time,a", "x,{},1", "Grand total,435,30", {}),
        ("job,a", "x,1", "Total,30", {"time_format": "row-order"}),
    ],
)
def test_a_total_is_neither_a_reading_nor_a_machine(read, header, row, total, options):
    assert column(read(f"{header}\n{rows(row.format)}{total}\n", **options), "a") == [1] * 30


def test_a_machine_or_a_tag_may_be_called_like_a_total(read):
    assert read("machine,time,a\n" + rows(lambda n: f"{['Ann', 'Max'][n % 2]},{n},1")).machines == (
        "Ann",
        "Max",
    )
    assert len(times(read("tag,time,value\n" + rows("total,{},1".format)))) == 30


def test_a_hidden_sheet_is_not_read(tmp_path):
    workbook = openpyxl.Workbook()
    for sheet in (workbook.active, workbook.create_sheet("old")):
        sheet.append(["time", "a"])
        sheet.append([1, 5])
    workbook["old"].sheet_state = "hidden"
    workbook.save(tmp_path / "press.xlsx")
    log = read_training_log([tmp_path / "press.xlsx"], MODES_ONLY)
    assert log.machines == ("press",)
    assert noted(log, "hidden sheets")


def test_binary_names_in_parquet_are_texts(tmp_path):
    pl.DataFrame({"machine": ["Düse".encode()], "time": [1], "a": [5]}).write_parquet(
        tmp_path / "log.parquet"
    )
    assert read_training_log([tmp_path], MODES_ONLY).machines == ("Düse",)


@pytest.mark.parametrize(
    ("folder", "options", "machines"),
    [
        ("machine=p%20{}/year=2025/month={}", {}, ("p 0", "p 1")),
        ("date=2025-01-0{1}/unit={0}", {"machine": "unit"}, ("0", "1")),
        ("unit=u{}/day={}", {}, ("u0", "u1")),
        ("year=202{}/month={}", {}, ("press",)),
    ],
)
def test_partitions_are_columns_and_their_files_are_no_machines(tmp_path, folder, options, machines):
    for number in range(4):
        path = tmp_path / "press" / folder.format(number % 2, number // 2 + 1) / f"part-{number}.parquet"
        path.parent.mkdir(parents=True)
        pl.DataFrame({"time": [number], "a": [5]}).write_parquet(path)
    log = read_training_log([tmp_path / "press"], LogOptions(modes_only=True, **options))
    assert (log.machines, len(times(log))) == (machines, 4)
    assert not {"year", "month", "day", "date"} & {*names(log)}


def test_a_given_encoding_holds_for_bytes_that_could_be_utf_8(read):
    text = "machine,time,a\n谩谩,1,2\n"
    assert read(text.encode("gbk"), encoding="gbk").machines == ("谩谩",)
    assert read(text.encode("utf-8-sig"), encoding="gbk").machines == ("谩谩",)


@pytest.mark.parametrize("separators", [",;", ";,", "\t,"])
def test_a_short_first_export_is_not_hidden_by_one_with_another_separator(read, separators):
    first = "time,a,b\n" + rows(lambda n: f"{n},1,2", 20)
    second = "time,a,b\n" + rows(lambda n: f"{n + 20},1,2", 60)
    log = read(first.replace(",", separators[0]) + second.replace(",", separators[1]))
    assert times(log) == list(range(80))
