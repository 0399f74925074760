import gzip
from datetime import date, datetime, time

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from modewatch.models.errors import InputError
from modewatch.offline_training.logs.reading import LogOptions, read_log, read_training_log
from modewatch.offline_training.logs.tables import delimited, limits
from tests.offline_training.logs.views import column, names, noted, times

MODES_ONLY = LogOptions(modes_only=True)


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\nmachine;time;a\nm;1;5\nm;2;6",
        "# exported\n# by, a, script\nmachine, time, a\nm, 1, 5\n# a pause\nm, 2, 6\n",
        'machine, time, a\n"m", "1", "5"\n"m", "2", "6"\n',
        "machine,time,a\n-,s,bar\nm,1,5\nm,2,6\nTotal,,11\nExported 2025-01-03\n\x1a",
        "machine,time,a\nm,1,5\nmachine,time,a\nm,2,6\n",
        ",machine,time,a\n0,m,1,5\n1,m,2,6\n",
        "machine,time,a\nm,1,5,,\nm,2,6,\n",
        "machine,time,a,b\nm,1,5\nm,2,6\n",
        " machine  time   a\r\n m        1      5 \r\n m        2      6\r\n",
        "Time series, line 4\ntime;a;Temp, °C\n1;5;\n2;6;\n",
        "time,a\n1,5\n2,6\nExported 2025-01-03\n",
        '{"machine": "m", "time": 1, "a": 5}\n\n{"Time": 2, "machine": "m", "A": "6"}\n',
    ],
)
def test_clutter_around_the_data_changes_nothing(read, text):
    log = read(text)
    assert (names(log), times(log), column(log, "a")) == (["a"], [1, 2], [5, 6])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "log.csv is empty"),
        ("machine,time,a\n", "log.csv is empty"),
        ("machine,time,a\nm,1,\n", "no column of readings"),
        ("machine,when,a\nm,1,2\n", "no column 'time'. Its columns are 'machine', 'when', 'a'. .*--time COL"),
        ("machine,time,a,A\nm,1,2,3\n", "two columns named 'A'"),
        ("machine,time,a\nm,1,2\nm,2,2,5\n", "row 3: '5' lies beyond the header's 3 columns"),
        ("machine,time,a\nm,1,2\nm,2,2,,5\n", "row 3: '5' lies beyond the header's 3 columns"),
        ("Title\n\nmachine,time,a\nm,1,2\n\nm,,3\n", "row 6: the time is missing"),
        ("machine,time,a\nm,1,2\n,2,3\n", "row 3: the machine is missing"),
        ('machine,time,a\nm,1,2\nm,2,"3\nm,3,4\n', "row 3: a quotation mark"),
        ('{"time": 1, "a": 2}\n{"time": 2,', "row 2: not a JSON object"),
        ('[{"time": 1}]', "one JSON array"),
        (gzip.compress(b"time,a\n1,2\n" * 99)[:30], "damaged or unfinished gzip"),
        (b"PAR1 and no more", "damaged or unfinished Parquet"),
        (b"PK\3\4 and no more", "not a workbook"),
        (b"\x7fELF\2\1\1" + bytes(50), "not a log"),
        ("x" * (2 << 20), "a line of over 1 MB"),
        ("time" + ",a" * 5000, "over 4,096 columns"),
        ("time" + "".join(f",a{n}" for n in range(257)) + "\n1" + ",1" * 257, "limit of 256 columns"),
        ("time" + "".join(f",a{n}" for n in range(99)) + "\n" * 500_000, "Remove its empty rows"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_is_refused_with_its_place_and_the_mend(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_stray_quotation_mark_never_swallows_rows(read):
    log = read('time,a,pipe\n1,5,3" steel\n2,6,none\n3,7,3" steel\n4,8,none\n')
    assert column(log, "a") == [5, 6, 7, 8]
    assert column(log, "pipe") == ['3" steel', "none", '3" steel', "none"]


def test_quoted_line_breaks_survive_the_cuts_between_pieces(read, monkeypatch):
    monkeypatch.setattr(delimited, "PIECE_BYTES", 97)
    log = read("time,a,note\n" + "".join(f'{n},{n},"one\n""two"",\nthree"\n' for n in range(60)))
    assert column(log, "a") == list(range(60))
    assert set(column(log, "note")) == {'one "two", three'}


def test_a_missing_file_or_an_empty_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent\.csv: No such file"):
        read_training_log([tmp_path / "absent.csv"], MODES_ONLY)
    with pytest.raises(InputError, match="holds no log"):
        read_training_log([tmp_path], MODES_ONLY)


def test_too_many_rows_are_refused_before_they_are_read(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    with pytest.raises(InputError, match="limit of 1,000 rows"):
        read("time,a\n" + "1,2\n" * 5000 + '"')


def test_each_file_is_a_machine_and_namesakes_keep_their_folders(write, tmp_path):
    for name in ("run10.csv", "run2.v1.csv", "east/log.csv", "west/log.csv", "[a]*.csv"):
        write("time,a\n1,2\n", name)
    for name in (".hidden.csv", "~$open.xlsx", "README.txt", "photo.png"):
        write("no log", name)
    log = read_training_log([tmp_path], MODES_ONLY)
    assert log.machines == ("[a]*", "east/log", "run2.v1", "run10", "west/log")


def test_files_of_one_machine_join_under_the_given_name(read):
    log = read("time,a\n1,5\n", "time,a\n2,6\n", machine_name="press")
    assert (log.machines, column(log, "a")) == (("press",), [5, 6])


def test_a_file_without_a_header_takes_the_given_names_and_numbers_the_rest(read, write):
    log = read(gzip.compress(b"1 1 0.5 7  \n1 2 -0.25 8  \n"), columns=["machine", "time", "a"])
    assert (column(log, "a"), column(log, "column4")) == ([0.5, -0.25], [7, 8])
    headed = read_log([write("column4,A,time,machine\n9,3,1,1\n")], log.layout)
    assert (column(headed, "a"), column(headed, "column4")) == ([3], [9])


def test_names_that_look_like_patterns_or_queries_are_only_names(read):
    log = read('time,*,^a.*$,"x\'); DROP TABLE t; --"\n1,2,3,4\n')
    assert [column(log, name) for name in ("*", "^a.*$", "x'); DROP TABLE t; --")] == [[2], [3], [4]]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late_in_a_file(read, monkeypatch, encoding):
    monkeypatch.setattr(delimited, "PIECE_BYTES", 101)
    for padding in range(88, 93):
        text = f"machine,time,a\nm,1,{'0' * (padding - 11)}\nDüse,1,2\n"
        assert read(text.encode(encoding)).machines == ("Düse", "m")


def test_a_named_encoding_is_remembered_and_unicode_still_reads(read, write):
    text = "machine,time,a\nЩит,1,2\n"
    log = read(text.encode("cp1251"), encoding="cp1251")
    assert log.machines == read_log([write(text)], log.layout).machines == ("Щит",)


def test_a_workbook_keeps_its_typed_cells_and_skips_sheets_of_notes(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the machine"])
    sheet = workbook.create_sheet("data")
    sheet.append(["machine", "date", "time", "a"])
    sheet.append([7, date(2024, 3, 4), time(0, 0), 0.123456789012345])
    sheet.append([7, datetime(2024, 3, 4), time(18, 30), True])
    workbook.save(tmp_path / "log.xlsx")
    log = read_training_log([tmp_path / "log.xlsx"], LogOptions(time=["date", "time"], modes_only=True))
    assert (log.machines, column(log, "a")) == (("7",), [0.123456789012345, 1])
    assert times(log) == ["2024-03-04T00:00:00Z", "2024-03-04T18:30:00Z"]
    assert noted(log, "hold no log: 'Sheet'")


def test_a_workbook_with_a_cell_in_its_far_corner_is_refused(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD1048576"] = "time", "stray"
    workbook.save(tmp_path / "log.xlsx")
    with pytest.raises(InputError, match="a stray cell far from its data"):
        read_training_log([tmp_path / "log.xlsx"], MODES_ONLY)


@pytest.mark.parametrize("convert", [lambda f: f, lambda f: f.set_index("time"), "parquet", "polars"])
def test_data_frames_and_parquet_keep_their_types(tmp_path, convert):
    moments = pd.to_datetime(["2024-10-27 00:30", "2024-10-27 01:30"], utc=True).tz_convert("Europe/Paris")
    cells = {"machine": [7.0, 7.0], "a": np.float32([0.1, np.nan]), "on": [True, False], "code": ["E1", None]}
    if callable(convert):
        source = convert(pd.DataFrame({"time": moments, **cells}))
    else:
        source = pl.DataFrame({"time": list(moments.to_pydatetime()), **cells})
    if convert == "parquet":
        source.write_parquet(source := tmp_path / "log.parquet")
    log = read_training_log([source], MODES_ONLY)
    assert (log.machines, times(log)) == (("7",), ["2024-10-27T00:30:00Z", "2024-10-27T01:30:00Z"])
    assert [column(log, name) for name in ("a", "on", "code E1")] == [[0.1, None], [1, 0], [1, None]]
