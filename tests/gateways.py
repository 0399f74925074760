"""The simulated printers' rows as each kind of gateway would send them, and a schema registry on loopback."""

import csv
import json
import subprocess
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.broker import JARS, LOGGING

GATEWAY = b"gateway-1"
SENSORS = ("workload", "interval", "spits", "cyan", "magenta", "yellow", "black")
MAPPING = Path(__file__).with_name("service") / "sources" / "mapping.toml"


class Row(NamedTuple):
    machine: str
    seconds: int
    fields: dict

    @property
    def iso(self):
        return datetime.fromtimestamp(self.seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    @property
    def flat(self):
        return {"machine": self.machine, "time": self.iso, **self.fields}


def rows_of(log):
    """In order of time."""
    rows = []
    with log.open(newline="") as file:
        for cells in csv.DictReader(file):
            machine, time = cells.pop("machine"), datetime.fromisoformat(cells.pop("time"))
            fields = {name: float(cell) if name in SENSORS else cell for name, cell in cells.items() if cell}
            rows.append(Row(machine, int(time.timestamp()), fields))
    return sorted(rows, key=lambda row: row.seconds)


def _json(documents):
    return [(GATEWAY, json.dumps(document, separators=(",", ":")).encode()) for document in documents]


def _metric(row):
    tags = {"host": "gateway-1", "machine": row.machine}
    return {"fields": row.fields, "name": "printer", "tags": tags, "timestamp": row.seconds}


def _influx(rows):
    def line(row):
        fields = ",".join(f"{name}={json.dumps(value)}" for name, value in row.fields.items())
        return f"printer,host=gateway-1,machine={row.machine} {fields} {row.seconds * 10**9}\n"

    return [(GATEWAY, line(row).encode()) for row in rows]


def _opcua(row):
    payload = {name: {"Value": value, "SourceTimestamp": row.iso} for name, value in row.fields.items()}
    message = {"DataSetWriterId": 1, "DataSetWriterName": row.machine, "Payload": payload}
    return {"MessageId": "1", "MessageType": "ua-data", "PublisherId": "gateway-1", "Messages": [message]}


def _kepware(row):
    values = [
        {"id": f"Hall.{row.machine}.{name}", "v": value, "q": True, "t": row.seconds * 1000}
        for name, value in row.fields.items()
    ]
    return {"timestamp": row.seconds * 1000 + 250, "values": values}


def _umh(rows):
    return [
        (
            f"umh.v1.acme.hall.{row.machine}._historian.{name}".encode(),
            json.dumps({"timestamp_ms": row.seconds * 1000, "value": value}).encode(),
        )
        for row in rows
        for name, value in row.fields.items()
    ]


def _mapped(row):
    data = {name.replace("workload", "Load_pct"): value for name, value in row.fields.items()}
    return {"asset": {"id": row.machine, "site": "hall"}, "ts": row.seconds * 1000, "q": 192, "data": data}


def _connect(envelope, rows):
    columns = (*SENSORS, "maintenance")
    lines = (
        [row.machine, row.seconds * 1000, *(row.fields.get(name, "") for name in columns)] for row in rows
    )
    java = ("java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", f"-Dlog4j2.configurationFile={LOGGING}")
    done = subprocess.run(
        [
            *java,
            "-cp",
            f"{JARS}/*",
            LOGGING.with_name("ConnectMessages.java"),
            envelope,
            "machine",
            "time",
            *columns,
        ],
        input="".join("\t".join(map(str, line)) + "\n" for line in lines).encode(),
        stdout=subprocess.PIPE,
        check=True,
    )
    return [(GATEWAY, value) for value in done.stdout.splitlines()]


def avro_serializer(registry, schema):
    serialize = AvroSerializer(SchemaRegistryClient({"url": registry.url}), json.dumps(schema))
    return lambda value: serialize(value, SerializationContext("plant", MessageField.VALUE))


def _avro(registry, rows):
    fields = [
        {"name": "machine", "type": "string"},
        {"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        *({"name": name, "type": ["null", "double"], "default": None} for name in SENSORS),
        {"name": "maintenance", "type": ["null", "string"], "default": None},
    ]
    serialize = avro_serializer(registry, {"type": "record", "name": "Reading", "fields": fields})
    return [(GATEWAY, serialize(row.flat | {"time": row.seconds * 1000})) for row in rows]


def gateways(registry):
    """For each, its format and a function from rows to keys and values."""
    return {
        "flat": ("flat", lambda rows: _json(row.flat for row in rows)),
        "mapped": (MAPPING, lambda rows: _json(map(_mapped, rows))),
        "telegraf": ("telegraf", lambda rows: _json(map(_metric, rows))),
        "telegraf-batch": (
            "telegraf",
            lambda rows: _json(
                {"metrics": [*map(_metric, rows[at : at + 50])]} for at in range(0, len(rows), 50)
            ),
        ),
        "influx": ("influx", _influx),
        "connect": ("connect", lambda rows: _connect("row", rows)),
        "debezium": ("connect", lambda rows: _connect("debezium", rows)),
        "opcua": ("opcua", lambda rows: _json(map(_opcua, rows))),
        "kepware": ("kepware", lambda rows: _json(map(_kepware, rows))),
        "umh": ("umh", _umh),
        "avro": ("avro", lambda rows: _avro(registry, rows)),
    }


class Registry(ThreadingHTTPServer):
    """A context manager with the few routes of Confluent's API that a serializer and the service use."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RegistryHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.entries, self.requests = {}, []
        self.outage = None
        """A status to answer everything with."""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, schema, **entry):
        """Returns the bytes with which its messages start."""
        number = len(self.entries) + 1
        self.entries[f"/schemas/ids/{number}"] = {"schema": json.dumps(schema), **entry}
        return b"\0" + number.to_bytes(4)


class _RegistryHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        if self.server.outage:
            self._answer(self.server.outage, {"message": "away"})
        elif self.path in self.server.entries:
            self._answer(200, self.server.entries[self.path])
        else:
            self._answer(404, {"error_code": 40403, "message": "Schema not found"})

    def do_POST(self):
        entry = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(200, {"id": int.from_bytes(self.server.add(json.loads(entry["schema"])))})

    def _answer(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
