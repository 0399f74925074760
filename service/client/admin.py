"""Questions about topics, and creating them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.protocol.consumer import OffsetSpec

from modewatch.models.errors import InputError
from modewatch.service.client.connection import connect, sorting_errors
from modewatch.service.messages.envelopes import Place
from modewatch.service.settings import KafkaSettings


def denied(topic: str) -> InputError:
    return InputError(
        f"Kafka: this user lacks a permission on the topic {topic}. Grant those listed in docs/kafka.md. "
        "`serve` needs Read on its sources and the events and state topics, and Write on its own topics."
    )


class Admin:
    def __init__(self, settings: KafkaSettings, patience: float) -> None:
        self._servers = settings.bootstrap_servers
        self._admin = connect(KafkaAdminClient, settings, request_timeout_ms=round(patience * 1000))

    def partition_counts(self, topics: list[str]) -> dict[str, int]:
        """Of those topics that exist."""
        return {name: len(topic["partitions"]) for name, topic in self._describe(topics).items()}

    def forbidden(self, topics: list[str], *wanted: str) -> list[str]:
        """Those on which the broker says this user lacks one of these operations, such as WRITE."""
        allowed = {name: topic.get("authorized_operations") for name, topic in self._describe(topics).items()}
        return sorted(
            name for name, operations in allowed.items() if operations and not set(wanted) <= set(operations)
        )

    def identity(self, topic: str) -> str:
        """It changes when the topic is deleted or made anew."""
        return str(self._describe([topic]).get(topic, {}).get("topic_id", "absent"))

    def refit(self, topic: str, more_partitions: int | None, config: dict[str, str]) -> None:
        """Grow and configure a topic as far as this user may. The caller looks at what came of it."""
        with sorting_errors(), suppress(errors.AuthorizationError):
            self._admin.alter_configs([ConfigResource("TOPIC", topic, config)])
            if more_partitions:
                self._admin.create_partitions({topic: more_partitions}, raise_errors=False)

    def _describe(self, topics: list[str]) -> dict[str, Any]:
        with sorting_errors():
            described = self._admin.describe_topics(topics)
            for topic in described:
                error = errors.for_code(topic["error_code"])
                if error is errors.TopicAuthorizationFailedError:
                    raise denied(topic["name"])
                if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
                    raise error(topic["name"])
        return {topic["name"]: topic for topic in described if topic["partitions"]}

    def create(self, topic: str, partitions: int, config: dict[str, str]) -> None:
        """With the broker's default replication. Another replica may get there first."""
        with sorting_errors():
            wanted = {topic: {"num_partitions": partitions, "configs": config}}
            (result,) = self._admin.create_topics(wanted, raise_errors=False)["topics"]
            error = errors.for_code(result["error_code"])
            if issubclass(error, errors.RetriableError):
                raise error(topic)
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                settings = "".join(f" --config {name}={value}" for name, value in config.items())
                raise InputError(
                    f"the broker does not let this user create the topic {topic} "
                    f"({result['error_message'] or error.__name__}). Have it made with: "
                    f"kafka-topics.sh --bootstrap-server {self._servers} "
                    f"--create --topic {topic} --partitions {partitions}{settings}"
                )
            self._admin.wait_for_topics([topic])

    def cleanup_policy(self, topic: str) -> str | None:
        """None if this user may not see it."""
        name = "cleanup.policy"
        with sorting_errors():
            found = self._admin.describe_configs(
                [ConfigResource("TOPIC", topic, [name])], config_filter="all"
            )
        policy: str | None = found.get("topic", {}).get(topic, {}).get(name, {}).get("value")
        return policy

    def oldest_offsets(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        found = self.bounds([Place(topic, at) for at in partitions], oldest=True)
        return {place.partition: offset for place, offset in found.items()}

    def high_watermarks(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        """Past open transactions too, unlike the last stable offset, behind which commits can hide."""
        found = self.bounds([Place(topic, at) for at in partitions])
        return {place.partition: offset for place, offset in found.items()}

    def bounds(self, places: Iterable[Place], oldest: bool = False) -> dict[Place, int]:
        """The high watermarks, or the oldest offsets."""
        which = OffsetSpec.EARLIEST if oldest else OffsetSpec.LATEST
        with sorting_errors():
            found = self._admin.list_partition_offsets({TopicPartition(*place): which for place in places})
        return {Place(*at): held.offset for at, held in found.items()}

    def group_offsets(self, group: str, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        """As last committed, without waiting for open transactions."""
        with sorting_errors():
            found = self._admin.list_group_offsets({group: [TopicPartition(topic, at) for at in partitions]})
        return {at.partition: held.offset for at, held in found[group].items()}

    def close(self) -> None:
        self._admin.close()
