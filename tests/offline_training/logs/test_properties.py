"""Any respelling of a log reads the same, and any bytes either read or are refused."""

import contextlib
import os
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modewatch.models.errors import InputError
from modewatch.models.schema.marks import format_marks
from modewatch.offline_training.logs import gathering
from modewatch.offline_training.logs.reading import LogOptions, read_log, read_training_log
from modewatch.offline_training.logs.tables import delimited
from tests.offline_training.logs.respelling import SENSORS, STYLES, generated, saved
from tests.offline_training.logs.views import column

EFFORT = int(os.environ.get("LOG_TEST_EFFORT", "1"))
RECORDS = generated()
ORDERED = sorted(
    RECORDS, key=lambda record: (["007", "7", "Düse 2"].index(record["machine"]), record["time"])
)
SPLINTERS = [
    b'"',
    b",",
    b";",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b" ",
    b"{",
    b"[",
    b"1e999",
    b"-",
    b"9" * 30,
    b"/",
]


def seeded(examples):
    return settings(max_examples=examples * EFFORT, derandomize=True, deadline=None, database=None)


def assert_is_the_generated_log(log):
    assert [log.machines[machine] for machine in log.events.machine] == [row["machine"] for row in ORDERED]
    assert log.events.time.tolist() == [row["time"].timestamp() for row in ORDERED]
    assert [own.name.lower() for own in log.layout.columns] == list(SENSORS)
    for name, own in zip(SENSORS, log.layout.columns, strict=True):
        assert column(log, own.name) == [row[name] for row in ORDERED]
    marks = [format_marks(bits, log.layout) or None for bits in log.events.marks.tolist()]
    assert marks == [row["maintenance"] for row in ORDERED]


@seeded(120)
@given(style=STYLES)
def test_any_respelling_gives_the_generated_events(tmp_path_factory, style):
    folder, options = saved(RECORDS, tmp_path_factory.mktemp("log"), style)
    assert_is_the_generated_log(read_training_log([folder], LogOptions(**options)))


@seeded(40)
@given(trained=STYLES, applied=STYLES)
def test_a_layout_reads_logs_spelled_unlike_its_own(tmp_path_factory, trained, applied):
    folder, options = saved(RECORDS, tmp_path_factory.mktemp("log"), trained)
    layout = read_training_log([folder], LogOptions(**options)).layout
    folder, options = saved(RECORDS, tmp_path_factory.mktemp("log"), applied)
    layout = layout.changed(time=options["time"], timezone=options["timezone"])
    assert_is_the_generated_log(read_log([folder], layout, events=options["events"]))


@seeded(20)
@given(style=STYLES)
def test_the_size_of_pieces_and_the_scratch_file_change_nothing(tmp_path_factory, style):
    folder, options = saved(RECORDS, tmp_path_factory.mktemp("log"), style)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "PIECE_BYTES", 1500)
        patch.setattr(gathering, "_HELD_BYTES", 200)
        assert_is_the_generated_log(read_training_log([folder], LogOptions(**options)))


def assert_reads_soundly_or_refuses(sources, options):
    with contextlib.suppress(InputError):
        log = read_training_log(sources, LogOptions(**options))
        events = log.events
        assert np.isfinite(events.time).all()
        assert not np.isinf(events.values).any()
        assert events.values.flags.c_contiguous
        assert ((np.diff(events.machine) > 0) | (np.diff(events.time) > 0)).all()
        assert set(events.machine) == set(range(len(log.machines)))


@seeded(150)
@given(
    start=st.sampled_from(
        [b"", b"machine,time,a\n", b"time;a\n1;2\n", b"{", b"PAR1", b"PK\3\4", b"\x1f\x8b", b"\xff\xfe"]
    ),
    rest=st.binary(max_size=200)
    | st.lists(st.sampled_from([*SPLINTERS, b"1", b"a"]), max_size=40).map(b"".join),
)
def test_arbitrary_bytes_are_read_soundly_or_refused(tmp_path_factory, start, rest):
    path = tmp_path_factory.getbasetemp() / "bytes.csv"
    path.write_bytes(start + rest)
    assert_reads_soundly_or_refuses([path], {"modes_only": True})


@seeded(150)
@given(style=STYLES, seed=st.integers(0, 10**6))
def test_a_damaged_log_is_read_soundly_or_refused(tmp_path_factory, style, seed):
    folder, options = saved(RECORDS, tmp_path_factory.mktemp("log"), style | {"files": 1})
    rng = random.Random(seed)
    path = rng.choice([*folder.iterdir(), *options["events"]])
    content = bytearray(path.read_bytes())
    for _ in range(rng.randint(1, 4)):
        at, splinter = rng.randrange(len(content) + 1), rng.choice([*SPLINTERS, rng.randbytes(1)])
        content[at : at + rng.choice([0, len(splinter), len(splinter), 10**6])] = splinter
    path.write_bytes(content)
    assert_reads_soundly_or_refuses([folder], options)
