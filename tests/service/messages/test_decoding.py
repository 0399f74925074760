"""An event is read as a log's row is, and anything else is rejected with its reason."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modewatch.models.schema.events import Events
from modewatch.models.schema.layout import Column, Layout
from modewatch.service.client.partitioners import HASHES
from modewatch.service.messages.decoding import MAX_DEPTH, Decoder
from modewatch.service.messages.envelopes import Messages
from modewatch.service.messages.history import EventWriter
from modewatch.service.messages.routing import Router

NAN, NOON = math.nan, 1_736_164_800.0
LAYOUT = Layout(
    timestamps=True,
    columns=(Column(name="flow"), Column(name="valve", categories=("open", "shut", "3"))),
    kinds=("clean", "purge"),
    missing=("-200",),
)
SOUND = {"machine": "m1", "time": "2025-01-06T12:00:00Z", "flow": 1.5}


def decode(*values, layout=LAYOUT, key=b"m1", router=None, partition=0):
    values = [json.dumps(value).encode() if isinstance(value, dict) else value for value in values]
    messages = Messages(partition, range(len(values)), [key] * len(values), values)
    return Decoder(layout, Router(layout) if router is None else router).decode(messages)


@pytest.mark.parametrize(
    ("fields", "values", "marks"),
    [
        ({"valve": "Shut"}, [1.5, 1], 0),
        ({"valve": 3}, [1.5, 2], 0),
        ({"valve": "ajar"}, [1.5, -1], 0),
        ({"flow": "2,5"}, [2.5, NAN], 0),
        ({"flow": True}, [1, NAN], 0),
        *(
            ({"flow": absent, "valve": "open"}, [NAN, 0], 0)
            for absent in (None, "", "N/A", -200, "-200", NAN, math.inf)
        ),
        ({"maintenance": "purge"}, [1.5, NAN], 2),
        ({"maintenance": ["purge", "clean"], "flow": None}, [NAN, NAN], 3),
        *(({"maintenance": none}, [1.5, NAN], 0) for none in (0, False, None, "")),
        ({" VALVE ": "shut"}, [1.5, 1], 0),
        ({"tag": "Valve", "value": "shut"}, [1.5, 1], 0),
    ],
)
def test_fields_mean_what_they_mean_in_a_log(fields, values, marks):
    decoded = decode(SOUND | fields)
    np.testing.assert_array_equal(decoded.events.values, [values])
    assert (decoded.events.marks.tolist(), decoded.unknown_fields) == ([marks], 0)


@pytest.mark.parametrize(
    "time", ["2025-01-06 12:00", "2025-01-06T13:00:00+01:00", NOON, int(NOON * 1000), "6 Jan 2025 12:00"]
)
def test_times_may_be_spelled_in_the_usual_ways(time):
    assert decode(SOUND | {"time": time}).events.time.tolist() == [NOON]


def test_unknown_fields_are_counted_and_ignored():
    decoded = decode(SOUND | {"site": "a", "nested": {"x": [1]}}, SOUND | {"tag": "other", "value": 1})
    assert (decoded.unknown_fields, decoded.rejections, decoded.machines) == (3, {}, ["m1", "m1"])


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        *((text, "malformed") for text in (b"", b"[1]", b"7", b'{"flow": 1}{"flow": 2}', b'{"a": "\xff"}')),
        (SOUND | {"note": "x" * 65_536}, "too_large"),
        (b'{"a":' + b"[" * (MAX_DEPTH + 1) + b"]" * (MAX_DEPTH + 1) + b"}", "too_deep"),
        *((SOUND | {"machine": name}, "bad_machine") for name in ("", " ", "m" * 257, [1], True)),
        *((SOUND | {"time": time}, "bad_time") for time in (None, "soon", NAN, True, "03/04/2025", 10**400)),
        *((SOUND | {"flow": flow}, "bad_value") for flow in ("high", [1])),
        (SOUND | {"off": "perhaps"}, "bad_value"),
        ({"machine": "m1", "time": NOON, "unknown": 1}, "empty"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_bad_message_is_rejected_alone(value, reason):
    decoded = decode(SOUND, value, SOUND | {"flow": 7})
    assert {at: rejection.reason for at, rejection in decoded.rejections.items()} == {1: reason}
    assert (decoded.events.machine.tolist(), decoded.events.values[:, 0].tolist()) == ([0, 2], [1.5, 7])


def test_a_bad_value_is_reported_and_the_events_other_fields_count():
    decoded = decode(
        SOUND | {"flow": "high", "maintenance": "clean"}, SOUND | {"maintenance": "repaint+purge"}
    )
    assert [rejection.reason for rejection in decoded.rejections.values()] == ["bad_value"] * 2
    np.testing.assert_array_equal(decoded.events.values[:, 0], [NAN, 1.5])
    assert decoded.events.marks.tolist() == [1, 2]


@pytest.mark.parametrize("nested", [{"a": [{"VALVE": "shut"}]}, [{"tag": "valve", "value": "shut"}]])
def test_a_nested_sensor_is_reported_and_the_other_fields_count(nested):
    decoded = decode(SOUND | {"drive": nested}, SOUND | {"drive": {"time": 1}})
    assert {at: "'valve' is inside 'drive'" in why.detail for at, why in decoded.rejections.items()} == {
        0: True
    }
    np.testing.assert_array_equal(decoded.events.values, [[1.5, NAN]] * 2)


@pytest.mark.parametrize(
    ("fields", "marks", "reasons"),
    [
        ({"Part": "seal"}, [1], []),
        ({"failure": "seal", "flow": 1, "maintenance": "clean"}, [6], []),
        ({"tag": "failure", "value": "seal"}, [2], []),
        ({"action": "clean"}, [4], []),
        ({"clean": 1}, [4], []),
        ({"type": "clean", "clean": True, "part": "A7", "flow": 1}, [0], []),
        ({"part": "belt"}, [], ["bad_value"]),
    ],
)
def test_maintenance_may_be_spelled_as_a_row_of_an_events_file(fields, marks, reasons):
    decoded = decode(
        {"time": NOON} | fields, layout=LAYOUT.changed(kinds=("part:seal", "failure:seal", "clean"))
    )
    assert (decoded.events.marks.tolist(), [why.reason for why in decoded.rejections.values()]) == (
        marks,
        reasons,
    )


def test_a_machine_is_named_by_a_number_or_by_the_key_alone():
    decoded = decode(
        SOUND | {"machine": 7.0}, SOUND | {"machine": "007"}, {"time": NOON, "flow": 1}, key=b"k"
    )
    assert decoded.machines == ["7", "007", "k"]


@pytest.mark.parametrize(("partitioner", "hashed"), [("murmur2", 479470107), ("crc32", 891568578)])
def test_with_several_partitions_only_the_machines_own_key_and_partition_will_do(partitioner, hashed):
    router, event = Router(LAYOUT, 17, HASHES[partitioner]), SOUND | {"machine": "abc"}
    home = hashed % 17

    def reasons(key, partition):
        return [
            r.reason for r in decode(event, key=key, router=router, partition=partition).rejections.values()
        ]

    assert reasons(b"abc", home) == reasons(b"abc ", home) == []
    assert reasons(b"abc", (home + 1) % 17) == ["wrong_partition"]
    assert reasons(None, home) == reasons(b"gateway", home) == ["wrong_key"]


@pytest.mark.parametrize(
    "layout",
    [
        LAYOUT,
        LAYOUT.changed(machine=("printer", "nozzle"), time=("Date", "Time"), time_format="%d/%m/%Y"),
        LAYOUT.changed(machine=(), time=(), timestamps=False, maintenance="done"),
        LAYOUT.changed(interval="flow", interval_unit="hours", timezone="Europe/Amsterdam"),
    ],
)
def test_a_published_log_is_decoded_to_the_same_events(layout):
    machines = ["a%2Fb/1", "c/2"]
    values = np.array([[7200.0, 1], [NAN, -1], [NAN, NAN], [1800.0, NAN]])
    events = Events(np.array([0, 1, 1, 0]), NOON + np.array([0, 0.25, 1, 2]), values, np.array([0, 1, 3, 0]))
    decoded = decode(*EventWriter(layout, machines).write(events), layout=layout)
    assert decoded.machines == [machines[index] for index in events.machine]
    for found, sent in zip(decoded.events[1:], events[1:], strict=True):
        np.testing.assert_array_equal(found, sent)


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=12)
    | st.sampled_from([*SOUND.values()]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)
names = st.sampled_from([*SOUND, "valve", "maintenance", "off", "tag", "value", "FLOW", "Time"])


@settings(max_examples=400)
@given(
    st.binary(max_size=60) | st.dictionaries(names, json_values, max_size=3).map(SOUND.__or__),
    st.binary(max_size=4),
)
def test_any_bytes_are_either_an_event_with_finite_numbers_or_a_rejection(value, key):
    decoded = decode(value, None, key=key)
    assert {*decoded.events.machine.tolist(), *decoded.rejections} == {0, 1}
    assert np.isfinite(decoded.events.time).all()
    assert not np.isinf(decoded.events.values).any()
    assert all(0 < len(rejection.detail) < 1000 for rejection in decoded.rejections.values())
