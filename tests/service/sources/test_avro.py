"""Avro from confluent-kafka's serializer, and a registry that is slow, away or misleading."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modewatch.models.errors import InputError
from modewatch.service.settings import SourceSettings
from modewatch.service.sources import registry as registry_module
from tests.gateways import Registry, avro_serializer
from tests.service.sources.plant import NOON, events, messages, reasons, translator
from tests.serving import until


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


ROW = record(
    "Row",
    at={"type": "long", "logicalType": "timestamp-micros"},
    flow={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    valve={"type": "enum", "name": "Valve", "symbols": ["open", "shut"]},
    notes={"type": "array", "items": "string"},
)
READ = [("p1", 0, {"flow": 1.25, "valve": "shut"})]


@pytest.fixture(scope="module")
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture(scope="module")
def sound(registry):
    """A key and a value, as Debezium writes them."""
    row = {"at": datetime.fromtimestamp(NOON, UTC), "flow": Decimal("1.25"), "valve": "shut", "notes": ["a"]}
    envelope = record("Envelope", before=["null", ROW], after=["null", "Row"], op="string")
    key = avro_serializer(registry, record("Key", unit="string"))({"unit": "p1"})
    return key, avro_serializer(registry, envelope)({"before": None, "after": row, "op": "c"})


@pytest.fixture(scope="module")
def reader(registry):
    return translator("avro", schema_registry=registry.url)


def answered(reader, value, key=None):
    """Once the registry has answered, for good or ill."""

    def attempt():
        translated = reader.translate(messages(value, key=key))
        return (translated.count or translated.waits_for.args) and translated

    return until(attempt, pause=0.001)


def test_logical_types_an_envelope_and_a_key_are_read(reader, sound):
    assert events(answered(reader, sound[1], sound[0])) == READ


def test_a_schema_may_use_another(registry, reader, sound):
    registry.entries["/subjects/a%2F..%2Frow/versions/2"] = {"schema": json.dumps(ROW)}
    reference = {"name": "Row", "subject": "a/../row", "version": 2}
    start = registry.add(
        record("E", before=["null", "Row"], after=["null", "Row"], op="string"), references=[reference]
    )
    assert events(answered(reader, start + sound[1][5:], b"p1")) == READ


@pytest.mark.parametrize("status", [503, 401, 404, 302, 200])
def test_a_registry_that_fails_delays_the_message_and_is_never_left_for_another_address(
    registry, sound, status, monkeypatch
):
    monkeypatch.setattr(registry_module, "_RETRY_SECONDS", 0.01)
    login = {"schema_registry_username": "a", "schema_registry_password": "b"}
    reader = translator("avro", schema_registry=registry.url, **login)
    registry.requests.clear()
    with monkeypatch.context() as outage:
        outage.setattr(registry, "outage", status)
        waiting = answered(reader, sound[1], b"p1")
    assert (waiting.count, waiting.rejections) == (0, {})
    assert until(lambda: events(answered(reader, sound[1], b"p1")), pause=0.01) == READ
    assert set(registry.requests) == {("/schemas/ids/2", "Basic YTpi")}


def test_a_password_is_not_sent_in_the_clear():
    login = {"schema_registry_username": "a", "schema_registry_password": "b"}
    with pytest.raises(InputError, match="in the clear"):
        SourceSettings.gather({"schema_registry": "http://registry.invalid:8081", **login})


@pytest.mark.parametrize(
    ("schema", "entry", "reason"),
    [
        (record("Chain", next=["null", "Chain"]), {}, "too_deep"),
        ({"type": "array", "items": record("Empty", nothing="null")}, {}, "too_large"),
        ({"type": "wheel"}, {}, "malformed"),
        ("message Row {}", {"schemaType": "PROTOBUF"}, "malformed"),
    ],
)
def test_a_schema_with_no_bound_or_no_sense_is_refused(registry, reader, schema, entry, reason):
    assert reasons(answered(reader, registry.add(schema, **entry) + b"\xfe\xff\xff\xff\x7f")) == {0: reason}


def test_an_unknown_schema_is_asked_for_once_and_its_messages_are_rejected(registry, reader):
    registry.requests.clear()
    assert [reasons(answered(reader, b"\0\0\0\1\0abc")) for _ in range(3)] == [{0: "malformed"}] * 3
    assert len(registry.requests) == 1


@settings(max_examples=200)
@given(st.integers(0, 25), st.integers(0, 3), st.binary(max_size=10))
def test_damaged_avro_gives_an_event_or_a_reason(reader, sound, at, cut, patch):
    translated = answered(reader, sound[1][:at] + patch + sound[1][at + cut :], b"p1")
    assert translated.events or translated.rejections or translated.skipped
