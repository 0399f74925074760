"""Under one layout, a cell gives the same value in a log and in a message, or both refuse it."""

import csv
import io
import json
import os

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from modewatch.models.errors import InputError
from modewatch.models.schema.layout import Column, Layout
from modewatch.offline_training.logs.reading import LogOptions, read_log, read_training_log
from modewatch.service.messages.decoding import Decoder
from modewatch.service.messages.envelopes import Messages
from modewatch.service.messages.history import EventWriter
from modewatch.service.messages.routing import Router
from tests import odd_cells

EFFORT = int(os.environ.get("LOG_TEST_EFFORT", "1"))
SOUND = {"machine": "m1", "time": 5, "anchor": 1, "flow": None, "state": None, "maintenance": None}
LAYOUT = Layout(
    columns=(
        Column(name="anchor"),
        Column(name="flow"),
        Column(name="state", categories=("0", "1", "1.125", "7", "2500", "E10", "idle", "none", "run")),
    ),
    kinds=("clean", "part:pump", "purge"),
)
LAYOUTS = st.builds(
    LAYOUT.changed,
    decimal=st.sampled_from([None, ".", ","]),
    missing=st.sampled_from([(), ("-200", "bad"), ("9,999",), ("9.999",)]),
)
ZONES = st.sampled_from([None, "Europe/Amsterdam"])
STAMPED = st.builds(
    Layout.changed, LAYOUTS, timestamps=st.just(True), time_format=odd_cells.TIME_FORMATS, timezone=ZONES
)
COUNTED = st.builds(Layout.changed, LAYOUTS, time_format=st.sampled_from([None, "number", "elapsed"]))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("cells") / "log"


def plain(machines, events):
    values = np.where(np.isnan(events.values), None, events.values).tolist()
    return list(zip(machines, events.time.tolist(), values, events.marks.tolist(), strict=True))


def decoded(messages, layout):
    return Decoder(layout, Router(layout)).decode(
        Messages(0, range(len(messages)), [None] * len(messages), messages)
    )


def from_log(path, text, layout):
    path.write_text(text, encoding="utf-8")
    try:
        log = read_log([path], layout)
    except InputError:
        return None
    return plain([log.machines[machine] for machine in log.events.machine], log.events)


def as_csv(*rows):
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def assert_read_alike(path, layout, row, *, typed):
    message = json.dumps(row)
    textual = all(isinstance(row[name], str) or row[name] is SOUND.get(name) for name in row)
    logged = from_log(path, as_csv(row) if textual and not typed else message, layout)
    live = decoded([message.encode()], layout)
    if logged is None:
        assert live.rejections
    else:
        assert plain(live.machines, live.events) == logged


@pytest.mark.parametrize(
    ("name", "cells", "layouts"),
    [
        ("flow", odd_cells.READINGS, LAYOUTS),
        ("state", odd_cells.READINGS, LAYOUTS),
        ("maintenance", odd_cells.MARKS, LAYOUTS),
        ("machine", odd_cells.MACHINES, LAYOUTS),
        ("time", odd_cells.TIMES, COUNTED),
        ("time", odd_cells.TIMES, STAMPED),
    ],
    ids=["number", "category", "mark", "machine", "count", "timestamp"],
)
@settings(max_examples=80 * EFFORT)
@given(data=st.data(), typed=st.booleans())
def test_a_cell_is_read_alike(path, name, cells, layouts, data, typed):
    assert_read_alike(path, data.draw(layouts), SOUND | {name: data.draw(cells)}, typed=typed)


def test_the_nan_that_c_prints_is_no_category(path):
    assert_read_alike(path, LAYOUT, SOUND | {"state": "-nan"}, typed=False)


@settings(max_examples=50 * EFFORT)
@given(
    layout=STAMPED,
    date=odd_cells.written([*odd_cells.DATES, "%Y-%m-%d"], ["", " 00:00:00", "T00:00"]),
    clock=odd_cells.written(["", "1899-12-30 "], odd_cells.CLOCKS, odd_cells.ZONES),
)
def test_a_date_and_a_time_of_day_are_joined_alike(path, layout, date, clock):
    row = SOUND | {"date": date, "time": clock}
    assert_read_alike(path, layout.changed(time=("date", "time")), row, typed=False)


@settings(max_examples=80 * EFFORT)
@given(
    layout=STAMPED,
    first=odd_cells.joined(["2024-01-01"], ["", "T10:00", " 10:00:00", "T10:00:00.5Z", "T10:00:00+01:00"]),
    time=odd_cells.ISO_TIMES,
)
@example(layout=LAYOUT.changed(timestamps=True), first="2024-01-01 10:00:00", time="2024-03-0405:06:07")
def test_the_first_rows_spelling_does_not_change_the_next_rows_time(path, layout, first, time):
    layout = layout.changed(timezone="Europe/Amsterdam")
    row = SOUND | {"machine": "m2", "time": time}
    both = from_log(path, as_csv(SOUND | {"time": first}, row), layout)
    live = decoded([json.dumps(row).encode()], layout)
    assert (both or [])[1:] == plain(live.machines, live.events)


def trained(path, *cells, **options):
    path.write_text("machine;time;flow\n" + "".join(f"m;{n};{cell}\n" for n, cell in enumerate(cells)))
    return read_training_log([path], LogOptions(modes_only=True, **options))


@pytest.mark.parametrize(
    ("cells", "decimal", "sent", "value"),
    [
        (["2.500"], ",", "2.500", 2500),
        (["2.500"], ",", 2.125, 2.125),
        (["4,125", "2,5"], None, "4,125", 4.125),
        (["4,125", "2.5"], None, "4,125", 4125),
        (["1.5", "2.5"], None, "4.125", 4.125),
        (["1.5", "2.5"], None, "4,125", None),
        (["1,5", "2.5"], None, "4,125", None),
    ],
)
def test_a_message_is_read_with_the_decimal_mark_of_training(path, cells, decimal, sent, value):
    layout = trained(path, *cells, decimal=decimal).layout
    live = decoded([json.dumps({"machine": "m", "time": 1, "flow": sent}).encode()], layout)
    assert live.events.values.ravel().tolist() == ([] if value is None else [value])


def test_a_category_named_like_a_grouped_number_survives_publishing(path):
    log = trained(path, *["1,125", "2,5", "off", "low", "high"] * 3)
    assert "1.125" in log.layout.columns[0].categories
    live = decoded(EventWriter(log.layout, log.machines).write(log.events), log.layout)
    np.testing.assert_array_equal(live.events.values, log.events.values)
