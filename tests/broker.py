"""Apache Kafka itself as one KRaft node on loopback, for tests, benchmarks and `make broker`."""

import atexit
import functools
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JARS = Path(__file__).resolve().parents[1] / "build" / "kafka" / "jars"
LOGGING = Path(__file__).with_name("kafka_jars") / "log4j2.properties"
START_SECONDS = 120

SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    # Short waits, so that takeovers, compaction and restarts happen within a test.
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
    "log.index.size.max.bytes": 1 << 20,
}


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [held.getsockname()[1] for held in sockets]
    for held in sockets:
        held.close()
    return ports


def make_certificate(folder, name):
    """A self-signed certificate for 127.0.0.1 in NAME.crt, with its key in NAME.key."""
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-nodes", "-days", "30", "-subj", f"/CN={name}"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
            *("-addext", "subjectAltName=IP:127.0.0.1"),
            *("-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt"),
        ],
        check=True,
        capture_output=True,
    )


class Broker:
    """A context manager. `address` takes plain connections.

    With `secure`, `tls_address` wants the certificate `folder/client.crt` and `sasl_address` the user
    "plant" with `password`, by PLAIN or SCRAM. Both show `folder/broker.crt`.
    """

    def __init__(self, port=None, secure=False):
        if not shutil.which("java") or not list(JARS.glob("kafka_2.13-*.jar")):
            raise RuntimeError(
                "Apache Kafka is missing. Install Java 17 or newer and Maven, then run `make kafka`."
            )
        self.folder = Path(tempfile.mkdtemp(prefix="modewatch-kafka-"))
        self.password = secrets.token_hex(12)
        self.process = None
        self._secure = secure
        spare, controller, tls, sasl = free_ports(4)
        self.port = port or spare
        self.address, self.tls_address, self.sasl_address, self._controller = (
            f"127.0.0.1:{number}" for number in (self.port, tls, sasl, controller)
        )

    def __enter__(self):
        try:
            self._format()
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def start(self):
        log = self.folder / "broker.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                self._java("kafka.Kafka", self.folder / "server.properties"), stdout=output, stderr=output
            )
        deadline = time.monotonic() + START_SECONDS
        while "Kafka Server started" not in log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Kafka did not start on {self.address}:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)

    def kill(self):
        """Stop as a crash would. `start` brings it back with its data."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def close(self):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _java(self, *arguments):
        # The quick compiler and the serial collector halve the start-up's CPU time on a small machine.
        return [
            *("java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xshare:auto"),
            *(f"-Dlog4j2.configurationFile={LOGGING}", "-cp", f"{JARS}/*", *arguments),
        ]

    def _format(self):
        listeners = f"PLAINTEXT://{self.address}"
        security, users = {}, []
        if self._secure:
            listeners += f",SSL://{self.tls_address},SASL_SSL://{self.sasl_address}"
            security = self._security()
            for size in (256, 512):
                users += ["--add-scram", f"SCRAM-SHA-{size}=[name=plant,password={self.password}]"]
        settings = {
            **SETTINGS,
            **security,
            "listeners": f"{listeners},CONTROLLER://{self._controller}",
            "advertised.listeners": listeners,
            "controller.quorum.voters": f"1@{self._controller}",
            "log.dirs": self.folder / "data",
        }
        properties = self.folder / "server.properties"
        properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        command = ("kafka.tools.StorageTool", "format", "-t", "bW9kZXdhdGNoLWJyb2tlcg", "-c", properties)
        done = subprocess.run(self._java(*command, *users), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"Kafka could not format its storage:\n{done.stdout}{done.stderr}")

    def _security(self):
        for name in ("broker", "client"):
            make_certificate(self.folder, name)
        keystore = self.folder / "broker.pem"
        keystore.write_text("".join((self.folder / f"broker.{end}").read_text() for end in ("key", "crt")))
        modules = "org.apache.kafka.common.security"
        scram = f"{modules}.scram.ScramLoginModule required;"
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.folder / "client.crt",
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{modules}.plain.PlainLoginModule required user_plant="{self.password}";'
            ),
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
        }


@functools.cache
def shared_broker():
    """The one broker of a test run. Tests keep apart by giving `serve` a `--topic-prefix` of their own."""
    broker = Broker(secure=True).__enter__()
    atexit.register(broker.close)
    return broker


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Broker(port=9092) as broker:
            print(
                f"Kafka is listening on {broker.address}. Ctrl-C stops it and deletes its data.", flush=True
            )
            broker.process.wait()
    except KeyboardInterrupt:
        pass
    except RuntimeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
