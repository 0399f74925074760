"""The decimal mark that a model remembers, and later logs that are spelled otherwise."""

import json

import openpyxl
import pandas as pd
import pytest

from modewatch.offline_training.logs.reading import read_log
from tests.offline_training.logs.views import column, noted, times


@pytest.mark.parametrize(
    ("files", "mark", "differ"),
    [
        (["time;a;b\n1;2,5;7\n"], ",", False),
        (["time;a;b\n0,5;2;7\n"], ",", False),
        (["time;a;b\n1;2.5;1,234\n"], ".", False),
        (["time,a,b\n1,2.5,7\n"], None, False),
        (["time;a;b\n1;2,5;2.5\n"], None, True),
        (["time;a\n1;2,5\n", "time,b\n1,2.500\n"], None, True),
        (["time;a\n1;2,5\n", "time;b\n1;2.500\n"], None, True),
    ],
)
def test_the_model_remembers_a_mark_that_all_columns_agree_on(read, files, mark, differ):
    log = read(*files)
    assert (log.layout.decimal, noted(log, "remembers neither")) == (mark, differ)


@pytest.mark.parametrize(
    ("trained", "later", "value", "differs"),
    [
        ("2,5;7", "4,125;7", 4.125, False),
        ("2,5;7", "4.125;7", 4125, False),
        ("2,5;7", "4.125;2.5", 4.125, True),
        ("1,234.5;7", "4,125;7", 4125, False),
        ("1,234.5;7", "4,125;2,5", 4.125, True),
    ],
)
def test_a_later_log_follows_the_model_unless_it_shows_the_other_mark(
    read, write, trained, later, value, differs
):
    log = read_log([write(f"time;a;b\n1;{later}\n")], read(f"time;a;b\n1;{trained}\n").layout)
    assert (column(log, "a"), noted(log, "differ in their decimal mark")) == ([value], differs)


def test_a_missing_value_may_be_given_with_the_logs_decimal_comma(read):
    text = "time;a;b\n1;2,5;-9,999\n2;-9,999;-9,999\n3;3,5;-9,999\n"
    for given in ("-9,999", "-9.999"):
        log = read(text, missing=given)
        assert column(log, "a") == [2.5, 3.5]
        assert noted(log, "Ignored 'b': it is empty")


def test_typed_numbers_among_texts_neither_take_a_decimal_mark_nor_show_one(read, write, tmp_path):
    rows = [{"time": 1.125, "a": 2.125}, {"time": 2, "a": "4,125"}, {"time": "3", "a": 2.5}]
    workbook = openpyxl.Workbook()
    for row in (rows[0].keys(), *map(dict.values, rows)):
        workbook.active.append(list(row))
    workbook.save(tmp_path / "log.xlsx")
    layout = read("time;a\n1;2,5\n").layout
    for source in (write("\n".join(map(json.dumps, rows))), tmp_path / "log.xlsx", pd.DataFrame(rows)):
        log = read_log([source], layout)
        assert (times(log), column(log, "a")) == ([1.125, 2, 3], [2.125, 4.125, 2.5])


@pytest.mark.parametrize(("given", "value"), [(",", 2500), (None, 2.5)])
def test_only_a_mark_that_was_given_outranks_a_later_files_other_columns(read, write, given, value):
    layout = read("time;a;b\n1;1,5;2,5\n2;2,5;3,5\n", decimal=given).layout
    assert column(read_log([write("time;a;b\n1;2.500;0.5\n")], layout), "a") == [value]
