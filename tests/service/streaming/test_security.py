"""TLS, log-ins and permissions, against the test broker's own secure listeners."""

from contextlib import closing, suppress

import pytest
from kafka.admin import (
    ACL,
    ACLFilter,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from modewatch.models.errors import InputError
from modewatch.service.client import connection
from modewatch.service.client.admin import Admin
from modewatch.service.settings import ServeSettings
from modewatch.service.streaming.topics import ensure_topics, ensure_ways_in
from tests.broker import make_certificate
from tests.serving import Served, until

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def quick_refusals(monkeypatch):
    monkeypatch.setattr(connection, "BOOTSTRAP_SECONDS", 1)


def sasl(broker, **changes):
    login = {"sasl_mechanism": "SCRAM-SHA-256", "sasl_username": "plant", "sasl_password": broker.password}
    return {
        "bootstrap_servers": broker.sasl_address,
        "tls_ca": broker.folder / "broker.crt",
        **login,
        **changes,
    }


def mutual(broker, **changes):
    files = {"tls_ca": "broker.crt", "tls_certificate": "client.crt", "tls_key": "client.key"}
    paths = {name: broker.folder / file for name, file in files.items()}
    return {"bootstrap_servers": broker.tls_address, **paths, **changes}


def set_up(topics, given):
    settings = ServeSettings(topic_prefix=topics.prefix, partitions=1, **given)

    def attempt():
        """As in the service, no answer within the short wait is a reason to try again."""
        with suppress(connection.Interrupted), closing(Admin(settings, 10)) as admin:
            return ensure_topics(admin, settings)[0]

    return until(attempt, seconds=20)


def grant_only_what_the_docs_list(topics):
    """On this broker a resource is open until it has a rule, and then open to that rule alone."""
    rules = [
        *(("READ", "TOPIC", topics[role], "LITERAL") for role in ("events", "state")),
        *(
            (operation, "TOPIC", topics[role], "LITERAL")
            for role in ("state", "estimates", "changes", "episodes", "rejected")
            for operation in ("WRITE", "CREATE")
        ),
        ("READ", "GROUP", topics.prefix, "LITERAL"),
        ("WRITE", "TRANSACTIONAL_ID", f"{topics.prefix}-", "PREFIXED"),
    ]
    with topics.admin() as admin:
        for operation, kind, name, match in rules:
            resource = ResourcePattern(ResourceType[kind], name, ACLResourcePatternType[match])
            admin.create_acls(
                [ACL("User:plant", "*", ACLOperation[operation], ACLPermissionType.ALLOW, resource)]
            )


def test_the_whole_job_runs_over_tls_and_scram_and_shows_the_password_nowhere(plant, topics, tmp_path):
    broker, secret = topics.broker, tmp_path / "password"
    secret.write_text(broker.password + "\n")
    given = sasl(broker, sasl_password="", sasl_password_file=secret, sasl_mechanism="SCRAM-SHA-512")
    variables = {f"MODEWATCH_{name.upper()}": str(value) for name, value in given.items()}
    topics.publish(plant.model, plant.log)
    grant_only_what_the_docs_list(topics)
    with Served(plant.model, *topics.naming, **variables) as served:
        topics.caught_up(served)
        shown = served.log + "".join(
            served.get(path)[1] for path in ("/", "/metrics", "/api/machines", "/readyz")
        )
    assert topics.difference_from_predict(plant.model, plant.log) < 1e-9
    assert broker.password not in shown


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_a_right_password_logs_in_and_a_wrong_one_is_named(topics, mechanism):
    assert set_up(topics, sasl(topics.broker, sasl_mechanism=mechanism)) == 1
    with pytest.raises(InputError, match="refused the log-in") as refusal:
        set_up(topics, sasl(topics.broker, sasl_mechanism=mechanism, sasl_password="hunter2"))
    assert "hunter2" not in str(refusal.value)


def test_mutual_tls_needs_a_certificate_that_the_broker_trusts(topics, tmp_path):
    assert set_up(topics, mutual(topics.broker)) == 1
    make_certificate(tmp_path, "client")
    for certificate, key in ((None, None), (tmp_path / "client.crt", tmp_path / "client.key")):
        with pytest.raises(InputError, match="--tls-certificate"):
            set_up(topics, mutual(topics.broker, tls_certificate=certificate, tls_key=key))


def test_an_untrusted_broker_or_one_of_another_name_is_refused(topics):
    other_name = topics.broker.sasl_address.replace("127.0.0.1", "localhost")
    for changes in ({"tls_ca": None, "tls": True}, {"bootstrap_servers": other_name}):
        with pytest.raises(InputError, match="certificate is not trusted"):
            set_up(topics, sasl(topics.broker, **changes))


def test_tls_settings_that_do_not_match_the_port_are_pointed_at(topics):
    for address, tls in ((topics.broker.address, True), (topics.broker.tls_address, False)):
        with pytest.raises(connection.Interrupted, match="check that --tls"):
            Admin(ServeSettings(bootstrap_servers=address, tls=tls), 10)


def test_a_user_who_may_not_create_topics_is_told_the_command(topics):
    topic = ResourcePattern(ResourceType.TOPIC, topics["events"])
    cluster = ResourcePattern(ResourceType.CLUSTER, "kafka-cluster")
    rules = [
        ("User:plant", "*", ACLOperation.DESCRIBE, ACLPermissionType.ALLOW, on) for on in (topic, cluster)
    ]
    with topics.admin() as admin:
        admin.create_acls([ACL(*rule) for rule in rules])
        try:
            with pytest.raises(InputError, match=f"kafka-topics.sh .* --create --topic {topics['events']}"):
                set_up(topics, sasl(topics.broker))
        finally:
            admin.delete_acls([ACLFilter(*rule) for rule in rules])


@pytest.mark.parametrize(("user", "operation"), [("User:other", "WRITE"), ("User:plant", "READ")])
def test_a_user_who_may_not_write_episodes_is_told_at_the_start(topics, user, operation):
    topics.create("episodes")
    topic = ResourcePattern(ResourceType.TOPIC, topics["episodes"])
    with topics.admin() as admin:
        admin.create_acls([ACL(user, "*", ACLOperation[operation], ACLPermissionType.ALLOW, topic)])
    with pytest.raises(InputError, match=f"lacks a permission on the topic {topics['episodes']}.*Write"):
        set_up(topics, sasl(topics.broker))


@pytest.mark.parametrize(("role", "operation"), [("events", "READ"), ("rerouted", "WRITE")])
def test_a_user_who_may_not_reroute_serves_without_it_but_a_source_needs_to_write_events(
    topics, role, operation
):
    topics.create(role)
    topic = ResourcePattern(ResourceType.TOPIC, topics[role])
    with topics.admin() as admin:
        admin.create_acls([ACL("User:plant", "*", ACLOperation[operation], ACLPermissionType.ALLOW, topic)])
    settings = ServeSettings(topic_prefix=topics.prefix, **sasl(topics.broker))
    with closing(Admin(settings, 10)) as admin:
        until(lambda: topics["rerouted"] not in ensure_ways_in(admin, settings, 3), seconds=10)
        if role == "events":
            with pytest.raises(InputError, match=f"lacks a permission on the topic {topics['events']}"):
                ensure_ways_in(admin, settings.model_copy(update={"source": ("plant",)}), 3)


def test_a_state_topic_that_would_expire_is_refused(topics):
    topics.create("state", partitions=1)
    topics.send([("a", b"record")], role="state")
    with pytest.raises(InputError, match=r"cleanup\.policy=compact"):
        set_up(topics, {"bootstrap_servers": topics.broker.address})
