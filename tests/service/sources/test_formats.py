"""Each format's messages become the same flat events, and whatever is not read is accounted for."""

import json
import math
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modewatch.models.errors import InputError
from modewatch.service.messages.decoding import MAX_DEPTH
from modewatch.service.settings import SourceSettings
from modewatch.service.sources.formats import FORMAT_NAMES, parse_sources
from modewatch.service.sources.inspection import inspect, try_format
from modewatch.service.sources.translation import MAX_SOURCE_BYTES
from tests.service.sources.plant import ISO, LAYOUT, NOON, events, messages, reasons, translator

BOTH, MS = {"flow": 1.5, "temp": 60}, NOON * 1000
ROW = {"unit": "p1", "at": ISO, **BOTH}
METRIC = {"name": "press", "tags": {"unit": "p1", "host": "gw"}, "fields": BOTH, "timestamp": NOON}
VALUES = {name: {"Value": value, "SourceTimestamp": ISO} for name, value in BOTH.items()}
DECIMAL = {"field": "flow", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "1"}}
SCHEMA = {"type": "struct", "fields": [DECIMAL, *({"field": name} for name in ("unit", "at", "temp"))]}
SOUND = [
    ("flat", b"gateway", ROW),
    ("flat", None, {"machine": "p1", "timestamp": MS, " Flow": 1.5, "TEMP": 60}),
    ("flat", b'"p1"', {"at": ISO, "flow": 1.5, "temp": 60}),
    ("flat", b"p1", [{"at": ISO, "tag": name, "value": value} for name, value in BOTH.items()]),
    ("flat", b"p1", {"at": ISO, **{name: {"value": v, "quality": "Good"} for name, v in BOTH.items()}}),
    ("telegraf", b"gw", METRIC),
    ("telegraf", None, {"metrics": [METRIC | {"name": n, "fields": {"value": v}} for n, v in BOTH.items()]}),
    ("influx", b"gw", b'press,unit=p1 flow=1.5,temp=60i,Quality="OK (0x0)" %d\n' % (NOON * 10**9)),
    ("influx", None, b'# a\r\n\r\npress,unit=p1 note="a\nb",flow=1.5,temp=60u %d\r\n' % MS),
    ("connect", None, {"schema": SCHEMA, "payload": ROW | {"at": MS, "flow": "Dw=="}}),
    ("connect", b'{"schema":{},"payload":{"unit":"p1"}}', {"at": MS, **BOTH}),
    ("connect", None, {"before": ROW | {"flow": 9}, "after": ROW, "source": {"temp": 0}, "op": "u"}),
    ("opcua", b"gw", {"Messages": [{"DataSetWriterName": "p1", "Status": 0x4000_0000, "Payload": VALUES}]}),
    ("opcua", b"gw", [{"Messages": [{"Payload": VALUES | {"unit": {"Value": "p1"}}}]}]),
    ("opcua", b"p1", {"Timestamp": ISO, "Payload": {"flow": 1.5, "temp": 60}}),
    (
        "opcua",
        b"p1",
        {
            "Timestamp": ISO,
            "Payload": {f"ns=2;s=Hall.{n}": {"Value": {"Type": 11, "Body": v}} for n, v in BOTH.items()},
        },
    ),
    (
        "kepware",
        b"gw",
        {"values": [{"id": f"Ch.p1.{n}", "v": v, "q": True, "t": MS} for n, v in BOTH.items()]},
    ),
    ("kepware", b"p1", {"timestamp": MS, "values": [{"id": n, "v": v} for n, v in BOTH.items()]}),
    ("umh", b"umh.v1.acme.hall.p1._historian", {"timestamp_ms": MS, **BOTH}),
]
READABLE = [name for name in FORMAT_NAMES if name != "avro"]


def translate(name, *values, key=b"gateway", layout=LAYOUT):
    return translator(name, layout).translate(messages(*values, key=key))


@pytest.mark.parametrize(("name", "key", "value"), SOUND)
def test_every_shape_gives_the_same_event(name, key, value):
    translated = translate(name, value, key=key)
    assert (events(translated), translated.rejections) == ([("p1", 0, BOTH)], {})


def test_a_umh_key_names_the_machine_and_the_tag_and_a_second_path_to_one_sensor_is_refused():
    reader, value = translator("umh"), {"timestamp_ms": MS, "value": 60}
    first, second, other = (
        reader.translate(messages(value, key=b"umh.v1.acme.hall.p1._historian." + tag))
        for tag in (b"actual.temp", b"setpoint.temp", b"speed")
    )
    assert events(first) == [("p1", 0, {"temp": 60})]
    assert (second.events, reasons(second)) == ([], {0: "conflicting"})
    assert (other.events, other.rejections, other.skipped) == ([], {}, 1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("flat", {"at": ISO, "tag": "flow", "value": 0, "quality": "Bad"}),
        ("influx", b'm flow=0,Quality="The sensor failed. StatusBadSensorFailure (0x808C0000)" %d' % MS),
        ("opcua", {"Payload": {"flow": VALUES["flow"] | {"StatusCode": {"Code": 0x808C_0000}}}}),
        ("opcua", {"Payload": {"flow": VALUES["flow"] | {"Status": 0x4090_0000}}}),
        ("kepware", {"values": [{"id": "flow", "v": 0, "q": False, "t": MS}]}),
    ],
)
def test_a_reading_of_bad_quality_is_counted_and_left_out(name, value):
    translated = translate(name, value)
    assert (translated.events, translated.rejections, translated.bad_quality) == ([], {}, 1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("connect", {"before": ROW, "after": None, "op": "d"}),
        ("connect", None),
        ("telegraf", METRIC | {"fields": {"usage_idle": 99}}),
        ("opcua", {"Messages": [{"MessageType": "ua-keepalive", "Timestamp": ISO}]}),
        ("opcua", {"MessageType": "ua-metadata", "MetaData": {"Fields": [{"Name": "flow"}]}}),
    ],
)
def test_deletions_keep_alives_and_other_equipment_are_skipped(name, value):
    translated = translate(name, value)
    assert (translated.events, translated.rejections, translated.skipped) == ([], {}, 1)


@pytest.mark.parametrize(
    ("name", "value", "reason", "count"),
    [
        ("flat", ROW | {"drive": {"valve": "open"}}, "bad_value", 1),
        ("flat", ROW | {"more": [{"tag": "valve", "value": "open"}]}, "bad_value", 1),
        ("flat", ROW | {"limit": {"value": 1, "valve": "open"}}, "bad_value", 1),
        ("flat", ROW | {"valve": {"state": "open"}}, "bad_value", 1),
        ("flat", {"at": ISO, "tag": "flow", "value": 1, "quality": 0}, "bad_value", 0),
        ("flat", [ROW, ROW | {"at": "soon"}], "bad_time", 1),
        ("flat", ROW | {"unit": [1]}, "bad_machine", 0),
        ("flat", ROW | {"valve": "x" * 70_000}, "too_large", 0),
        ("flat", {"unit": "p1", "at": ISO, "speed": 1}, "empty", 0),
        ("kepware", {"values": [{"id": "flow", "val": 1, "t": MS}]}, "bad_value", 0),
        ("connect", {"after": {"unit": "p1", "at": ISO, "job": "clean"}, "op": "c"}, "empty", 0),
        ("telegraf", ROW, "bad_value", 0),
        ("telegraf", {"unheard": "of"}, "empty", 0),
        ("influx", b"m flow=1 %d\nm flow=\n" % MS, "malformed", 1),
        ("influx", b'm flow="\xff" 1', "malformed", 0),
        ("connect", {"schema": SCHEMA, "payload": {"flow": "Decimal"}}, "malformed", 0),
    ],
)
def test_what_is_not_read_is_reported_and_the_rest_counts(name, value, reason, count):
    translated = translate(name, value)
    assert (reasons(translated), len(translated.events)) == ({0: reason}, count)


@pytest.mark.parametrize("name", READABLE)
def test_messages_past_the_limits_are_refused(name):
    deep = b'{"a":' * (MAX_DEPTH + 2) + b"1" + b"}" * (MAX_DEPTH + 2)
    found = reasons(translate(name, b" " * (MAX_SOURCE_BYTES + 1), deep))
    assert found == {0: "too_large", 1: "malformed" if name == "influx" else "too_deep"}


def test_a_long_name_that_many_readings_inherit_costs_little():
    value = {"unit": "x" * 400_000, "timestamp": "y" * 200_000, "values": [{"id": "flow", "v": 1}] * 2000}
    began = time.process_time()
    assert reasons(translate("kepware", value)) == {0: "bad_machine"}
    assert time.process_time() - began < 2


def test_a_sensors_own_flag_counts_as_in_a_log():
    sample = messages(METRIC | {"fields": BOTH | {"temp_quality": "Bad"}})
    trial = try_format(parse_sources(["plant:telegraf"])[0].format, sample, LAYOUT, SourceSettings())
    assert [math.isfinite(value) for value in trial.decoded.events.values[0]] == [True, False, False]


def test_maintenance_is_spelled_as_in_the_events_files():
    rows = ({"part": "seal"}, {"Failure": "seal"}, {"kind": "clean"}, {"type": "clean", "flow": 1})
    found = events(translate("flat", *({"unit": "p1", "at": ISO} | row for row in rows)))
    assert [fields.get("maintenance") for _, _, fields in found] == [
        ["part:seal"],
        ["failure:seal"],
        ["clean"],
        None,
    ]


def test_several_columns_name_the_machine_and_the_time():
    layout = LAYOUT.changed(machine=("press", "die"), time=("day", "clock"))
    value = METRIC | {"tags": {"press": "a/b", "die": 2, "day": "2025-01-06", "clock": "12:00"}}
    ((moment, _, _, destination, flat),) = translate("telegraf", value, layout=layout).events
    assert (moment, destination.key, json.loads(flat)["die"]) == (NOON, b"a%2Fb", "2")


def test_the_models_columns_win_over_a_formats_own_names():
    layout = LAYOUT.changed(machine=("host",), time=("time",), timestamps=False)
    assert events(translate("influx", b"m,host=p1 time=7,flow=1 %d" % MS, layout=layout))[0][:2] == (
        "p1",
        7 - NOON,
    )
    value = {"unit": "p1", "day": "2025-01-06", "time": "12:00", "flow": 1}
    assert events(translate("flat", value, layout=LAYOUT.changed(time=("day", "time"))))[0][:2] == ("p1", 0)


def test_a_gateways_state_that_is_named_like_a_kind_is_no_maintenance():
    lines = (b"clean=true", b'type="clean",speed=3', b'part="A7"', b'type="clean"', b'part="seal"')
    found = events(translate("influx", *(b"m,host=gw %b %d" % (line, MS) for line in lines)))
    assert [fields for _, _, fields in found] == [{"maintenance": ["clean"]}, {"maintenance": ["part:seal"]}]


MAPPING = """
records = ["lines", "samples"]
pattern = 'plant/(?P<machine>[^/]+)/.*'
time = "stamp.ms"
time_unit = "ms"
readings = []
tag = "point"
value = "data.raw"
quality = "data.q"
good = [192]
ignore = ["limits.*"]
[rename]
"FT.101" = "flow"
"""


def test_a_mapping_file_reads_nested_lists_with_renamed_tags_and_the_machine_in_the_key(tmp_path):
    (path := tmp_path / "plant.toml").write_text(MAPPING, encoding="utf-8-sig", newline="\r\n")
    samples = [
        {"stamp": {"ms": ms}, "data": {"raw": ms, "q": q}} for ms, q in ((2000, 192), (500, 192), (1, 0))
    ]
    value = {"limits": {"flow": 9}, "lines": [{"point": "FT.101", "samples": samples}]}
    translated = translate(path, value, key=b"plant/p1/data")
    assert events(translated) == [("p1", 0.5 - NOON, {"flow": 500}), ("p1", 2 - NOON, {"flow": 2000})]
    assert (translated.rejections, translated.bad_quality) == ({}, 1)


def test_a_mapping_file_extends_a_format_with_a_nested_sensor_and_constants(tmp_path):
    (path := tmp_path / "plant.toml").write_text(
        'extends = "connect"\nrename = { "drive.t" = "temp" }\nconstants = { unit = "p1", flow = 1.5 }'
    )
    value = {"before": ROW, "after": {"at": ISO, "drive": {"t": 60}}}
    assert events(translate(path, value)) == [("p1", 0, BOTH)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('machin = "a"', "no such setting"),
        ('time_unit = "hours"', "'ms'"),
        ("pattern = '(a'", "regular expression"),
        ("pattern = '(?P<press>a)'", "name its groups"),
        ('extends = "mqtt"', "extends must be"),
        ('time = ""', "at least 1"),
        ("machine: a", "line 1"),
        ('[rename]\na.b = "flow"', "in quotes"),
    ],
)
def test_a_wrong_mapping_file_is_refused_with_the_cause(tmp_path, content, words):
    (path := tmp_path / "plant.toml").write_text(content)
    with pytest.raises(InputError, match=words):
        parse_sources([f"plant:{path}"])


def test_inspect_names_the_format_and_accounts_for_the_rest():
    sample = messages(METRIC, METRIC | {"fields": {"flow": "high", "speed": 1}}, b"\x1b[2J")
    (source,) = parse_sources(["plant"])
    report = "\n".join(inspect(source, False, sample, LAYOUT, SourceSettings()))
    for words in ("--source plant:telegraf", "not seen     'valve'", "speed' 1", "bad_value", r"\x1b[2J"):
        assert words in report


def _names(part):
    inner = part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    return {*(part if isinstance(part, dict) else ()), *(name for each in inner for name in _names(each))}


scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", ISO, "p1", "flow", "unit"])
)
names = st.sampled_from(sorted(_names([value for _, _, value in SOUND]) | {"off", "part", "maintenance"}))
parts = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=3),
    max_leaves=4,
)


@st.composite
def damaged(draw):
    """A sound message with one part replaced, or with some bytes changed."""
    name, key, value = draw(st.sampled_from(SOUND))
    if not isinstance(value, bytes):
        value = node = json.loads(json.dumps(value))
        while True:
            at = draw(st.sampled_from([*node] if isinstance(node, dict) else range(len(node))))
            if not (node[at] and isinstance(node[at], dict | list) and draw(st.integers(0, 3))):
                break
            node = node[at]
        node[draw(st.just(at) | names) if isinstance(node, dict) else at] = draw(parts)
        value = json.dumps(value).encode()
    if name == "influx" or not draw(st.integers(0, 5)):
        at = draw(st.integers(0, len(value)))
        value = value[:at] + draw(st.binary(max_size=3)) + value[at + draw(st.integers(0, 3)) :]
    return name, draw(st.just(key) | st.binary(max_size=4)), value


@settings(max_examples=300)
@given(damaged())
def test_a_damaged_message_gives_events_or_a_reason_and_leaves_its_neighbour_alone(case):
    name, key, value = case
    _, sound_key, sound = next(each for each in SOUND if each[0] == name)
    sample = messages(value, sound)._replace(keys=[key, sound_key])
    trial = try_format(parse_sources([f"plant:{name}"])[0].format, sample, LAYOUT, SourceSettings())
    *own, neighbour = trial.translated.events
    assert own or 0 in trial.rejections or trial.translated.skipped
    assert (neighbour[2], 1 in trial.rejections) == (1, False)
    assert all(0 < len(rejection.detail) < 2000 for rejection in trial.rejections.values())
