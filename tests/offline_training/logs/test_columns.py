import pytest

from modewatch.models.errors import InputError
from modewatch.offline_training.logs.reading import match_columns, read_log
from tests.offline_training.logs.views import column, names, noted


def table(separator="\t", **columns):
    rows = zip(range(10**6), *columns.values(), strict=False)
    return "\n".join(separator.join(map(str, row)) for row in [("time", *columns), *rows])


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1,234"] * 200 + ["1,234,567"], [1234] * 200 + [1234567]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["2,5", "2.5"], [2.5, 2.5]),
        (["1'234.5", "1\u202f234", "12,34,567.5"], [1234.5, 1234, 1234567.5]),
        (["\u22123", "(4.5)", "6-", "+7", " 1E-2 ", "45 %", ".5"], [-3, -4.5, -6, 7, 0.01, 45, 0.5]),
        (["TRUE", "false"], [1, 0]),
    ],
    ids=lambda cells: " ".join(map(str, cells[-3:])),
)
def test_numbers_are_read_by_what_their_column_shows(read, cells, numbers):
    assert column(read(table(a=cells)), "a") == numbers


def test_other_columns_settle_a_column_that_shows_no_decimal_mark(read):
    log = read(table(a=["1,234"], b=["1.234"], c=["2,5"]))
    assert (column(log, "a"), column(log, "b")) == ([1.234], [1234])
    assert noted(log, "dots in 'b' as thousands")
    assert column(read(table(a=["1,234"], c=["2.5"])), "a") == [1234]


@pytest.mark.parametrize(
    ("cell", "with_comma", "with_point"), [("1,234", 1.234, 1234), ("1.234", 1234, 1.234)]
)
def test_a_number_that_nothing_settles_is_refused_until_an_option_does(read, cell, with_comma, with_point):
    text = table(";", a=["987", cell])
    with pytest.raises(InputError, match=r"row 3, column 'a': .* may be 1.234 or 1234.*--decimal"):
        read(text)
    assert column(read(text, decimal=","), "a") == [987, with_comma]
    assert column(read(text, decimal="."), "a") == [987, with_point]


def test_missing_spellings_and_given_ones_are_missing(read):
    cells = ["1,5", "NA", "#DIV/0!", "inf", "1e999", "-200", "-200,0", "Bad", "None"]
    log = read(table(a=cells, b=range(9)), missing=["-200", "bad"])
    assert column(log, "a") == [1.5, *[None] * 8]


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "oops"],
        ["0", "1"] * 100 + ["oops"] * 3,
        [*range(20), *["I/O Timeout"] * 80],
        [1.5, 2.5, "x", "x"],
    ],
)
def test_stray_words_leave_a_column_numeric_and_are_reported(read, cells):
    log = read(table(a=cells, b=range(len(cells))))
    assert log.layout.columns[0].categories is None
    assert column(log, "a")[-1] is None
    assert noted(log, f"in 'a' as missing: '{cells[-1]}'")


def test_codes_of_numbers_and_words_are_categories_whatever_their_case(read):
    log = read(table(code=["0"] * 500 + ["E10", "e10 ", "E2", "none", "N/A"]))
    assert log.layout.columns[0].categories == ("0", "E2", "E10", "none")
    assert column(log, "code")[-5:] == ["0", "E10", "E10", "E2", "none"]


def test_a_later_log_uses_the_layouts_codes_and_marks_new_texts(read, write):
    layout = read(table(state=["idle", "run", "7", "idle"])).layout
    log = read_log([write(table(other=[1, 2, 3], STATE=["RUN", "jam", "7.0"]))], layout)
    assert column(log, "state") == ["run", "unseen", "7"]
    assert noted(log, "1 value of 'state' that training never saw")


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ([f"remark {n}" for n in range(30)], "it holds free text"),
        ([f"c{n % 300}" for n in range(1500)], "it holds over 256 different texts"),
        ([f"c{n}" for n in range(9000)], "it holds over 256 different texts"),
        ([f"{n % 30} {'psi' if n % 7 else 'bar'}" for n in range(300)], "its numbers carry different units"),
        (["NA"] * 3, "it is empty"),
    ],
    ids=["free", "many", "endless", "units", "empty"],
)
def test_what_cannot_be_readings_is_dropped_with_the_reason_or_refused_if_asked_for(read, cells, reason):
    text = table(a=range(len(cells)), b=cells)
    log = read(text)
    assert names(log) == ["a"]
    assert noted(log, f"Ignored 'b': {reason}")
    with pytest.raises(InputError, match=f"cannot use the column 'b': {reason}"):
        read(text, keep=["b"])


def test_ignore_and_only_choose_columns_and_keep_adds_to_only(read):
    text = table(c=[1], B=[2], a10=[3], a9=[4])
    assert names(read(text, keep=["c"])) == ["a9", "a10", "B", "c"]
    assert names(read(text, ignore=["b", "C"])) == ["a9", "a10"]
    log = read(text, only=["a9"], keep=[" b"])
    assert names(log) == ["a9", "B"]
    assert match_columns(log.layout, [" b"]) == ("B",)


@pytest.mark.parametrize(
    "option", ["machine", "time", "ignore", "only", "keep", "maintenance", "interval", "tag"]
)
def test_an_option_that_names_no_column_is_refused(read, option):
    with pytest.raises(InputError, match="no column 'typo'"):
        read(table(a=[1]), **{option: "typo"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"timezone": "Mars/Olympus"}, "--timezone cannot be 'Mars/Olympus'"),
        ({"timezone": "../etc"}, "--timezone cannot be"),
        ({"time_format": "dd/mm"}, "--time-format cannot be 'dd/mm'"),
        ({"encoding": "zip"}, "--encoding cannot be 'zip'"),
        ({"decimal": ";"}, "--decimal cannot be ';'"),
        ({"ignore": "a", "keep": "A"}, "two roles"),
        ({"ignore": "time"}, "two roles"),
    ],
)
def test_an_impossible_option_is_refused_by_name(read, options, message):
    with pytest.raises(InputError, match=message):
        read(table(a=[1]), **options)


def test_a_later_log_needs_the_models_columns_and_only_those(read, write):
    layout = read("machine,time,a,b\nm,1,2,3\n").layout
    with pytest.raises(InputError, match="no column 'b', which the model reads"):
        read_log([write("machine,time,a\nm,1,2\n")], layout)
    with pytest.raises(InputError, match=r"no column 'machine'.*--machine-name"):
        read_log([write("time,a,b\n1,2,3\n")], layout)
    narrowed = layout.changed(columns=layout.columns[:1], machine_name="m")
    log = read_log([write("time,a,junk\n1,2,x\n1,2,y\n")], narrowed)
    assert (log.machines, column(log, "a")) == (("m",), [2])
    with pytest.raises(InputError, match="'a' must hold numbers, not 'level 0'"):
        read_log([write(table(a=[f"level {n}" for n in range(30)]))], narrowed)
