"""Creates and describes the pipeline's topics, and checks their retention. All calls block."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import structlog
from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from strictstream.core.errors import SettingsError, Unavailable
from strictstream.core.template_records import RETENTION_DAYS
from strictstream.stream.kafka.clients import REQUEST_SECONDS
from strictstream.stream.settings import KafkaSettings

log = structlog.get_logger()

_KAFKA_DEFAULT_MAX_BYTES = 1_048_588
_REPORT_HEADROOM_BYTES = 2**20
_MIN_MESSAGE_LIMIT = 16_384  # Any dead letter fits when fully truncated.
_INFINITE_RETENTION = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_AUDIT_DAYS = 90
_COMPACTION_LAG = "max.compaction.lag.ms"
_TEMPLATES_CONFIG = {
    "cleanup.policy": "compact,delete",
    "retention.ms": str(RETENTION_DAYS * 86_400_000),
    _COMPACTION_LAG: "86400000",
}
_PERMANENT_ERRORS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.POLICY_VIOLATION,
)


@dataclass(frozen=True, slots=True)
class Topic:
    name: str
    id: str  # Changes when the topic is recreated.
    partitions: int
    config: dict[str, str]

    @property
    def max_bytes(self) -> int:
        return int(self.config.get("max.message.bytes", _KAFKA_DEFAULT_MAX_BYTES))

    @property
    def compacted(self) -> bool:
        return "compact" in self.config.get("cleanup.policy", "")


def translate_kafka_error(error: KafkaException, operation: str) -> SettingsError | Unavailable:
    """Return `SettingsError` for a permanent error, and `Unavailable` for a transient one."""
    cause = error.args[0]
    return (SettingsError if cause.code() in _PERMANENT_ERRORS else Unavailable)(f"Cannot {operation}: {cause.str()}")


def get_cluster_id(admin: AdminClient) -> str:
    try:
        return str(admin.describe_cluster(request_timeout=REQUEST_SECONDS).result().cluster_id)
    except KafkaException as error:
        raise translate_kafka_error(error, "describe the cluster") from None


def list_topic_names(kafka: KafkaSettings) -> list[str]:
    return [topic.topic for topic in _plan_topics(kafka, _KAFKA_DEFAULT_MAX_BYTES)]


def _plan_topics(kafka: KafkaSettings, input_max_bytes: int, claim_days: float | None = None) -> list[NewTopic]:
    size_limit = {"max.message.bytes": str(min(input_max_bytes + _REPORT_HEADROOM_BYTES, 2**31 - 1))}
    claims_retention_ms = -1 if claim_days is None else round((claim_days + 1) * 86_400_000)
    claims_config = {
        "cleanup.policy": "compact,delete",
        "retention.ms": str(claims_retention_ms),
        "retention.bytes": "-1",
    }
    plans: list[tuple[str, int, dict[str, str]]] = [
        (kafka.input_topic, kafka.partitions, {}),
        *((name, kafka.partitions, size_limit) for name in kafka.event_topics),
        (kafka.dead_letter_topic, 1, _INFINITE_RETENTION | size_limit),
        (kafka.decisions_topic, 1, _INFINITE_RETENTION | size_limit),
        (kafka.ledger_topic, 1, _INFINITE_RETENTION),
        (kafka.audit_topic, 1, {"retention.ms": str(_AUDIT_DAYS * 86_400_000)} | size_limit),
        # The lag bounds how long a deleted case's text stays on the brokers' disks.
        (kafka.cases_topic, 1, {"cleanup.policy": "compact", _COMPACTION_LAG: "86400000"} | size_limit),
        (kafka.templates_topic, 1, _TEMPLATES_CONFIG | size_limit),
        (kafka.claims_topic, 1, claims_config),
    ]
    replication_factor = kafka.replication_factor or -1
    return [NewTopic(name, partitions, replication_factor, config=config) for name, partitions, config in plans]


def describe_topics(admin: AdminClient, names: Iterable[str]) -> dict[str, Topic]:
    """Describe the topics in `names` that exist."""
    names = list(names)
    described = admin.describe_topics(TopicCollection(names), request_timeout=REQUEST_SECONDS)
    resources = [ConfigResource(ConfigResource.Type.TOPIC, name) for name in names]
    configs = admin.describe_configs(resources, request_timeout=REQUEST_SECONDS)
    topics = {}
    for name, resource in zip(names, resources, strict=True):
        try:
            description = described[name].result()
            config = {key: entry.value for key, entry in configs[resource].result().items()}
        except KafkaException as error:
            if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                continue
            raise translate_kafka_error(error, f"describe the topic {name} and its settings") from None
        topics[name] = Topic(name, str(description.topic_id), len(description.partitions), config)
    return topics


def get_topic_id(admin: AdminClient, name: str) -> str | None:
    """None if the topic does not exist."""
    description = _describe_existing_topics(admin, [name]).get(name)
    return str(description.topic_id) if description else None


def _describe_existing_topics(admin: AdminClient, names: list[str]) -> dict[str, Any]:
    descriptions = {}
    for name, described in admin.describe_topics(TopicCollection(names), request_timeout=REQUEST_SECONDS).items():
        try:
            descriptions[name] = described.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise translate_kafka_error(error, f"describe the topic {name}") from None
    return descriptions


def ensure_topics(admin: AdminClient, kafka: KafkaSettings, claim_days: float | None = None) -> dict[str, Topic]:
    """Describe every topic of the pipeline, creating missing ones if `create_topics` is set."""
    names = list_topic_names(kafka)
    topics = describe_topics(admin, names)
    if missing := [name for name in names if name not in topics]:
        if not kafka.create_topics:
            raise SettingsError(f"Missing topics: {', '.join(missing)}. Create them, or set [kafka] create_topics")
        source = topics.get(kafka.input_topic)
        planned = _plan_topics(kafka, source.max_bytes if source else _KAFKA_DEFAULT_MAX_BYTES, claim_days)
        _create_topics(admin, [topic for topic in planned if topic.topic in missing])
        deadline = time.monotonic() + REQUEST_SECONDS
        while len(topics := describe_topics(admin, names)) < len(names):
            if time.monotonic() > deadline:
                raise Unavailable(f"Timed out waiting for the created topics: {', '.join(missing)}")
            time.sleep(0.05)
    for topic in topics.values():
        if topic.name != kafka.input_topic and topic.max_bytes < _MIN_MESSAGE_LIMIT:
            raise SettingsError(f"The topic {topic.name} needs max.message.bytes of at least {_MIN_MESSAGE_LIMIT}")
    return topics


def _create_topics(admin: AdminClient, topics: list[NewTopic]) -> None:
    topics_by_name = {topic.topic: topic for topic in topics}
    for name, created in admin.create_topics(topics, request_timeout=REQUEST_SECONDS).items():
        try:
            created.result()
        except KafkaException as error:
            code, config = error.args[0].code(), dict(topics_by_name[name].config or {})
            # Amazon MSK Serverless rejects this property.
            if code in (KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION) and _COMPACTION_LAG in config:
                del config[_COMPACTION_LAG]
                log.warning("topic_config_rejected", topic=name, property=_COMPACTION_LAG)
                topic = topics_by_name[name]
                _create_topics(admin, [NewTopic(name, topic.num_partitions, topic.replication_factor, config=config)])
            elif code != KafkaError.TOPIC_ALREADY_EXISTS:
                raise translate_kafka_error(error, f"create the missing topic {name}") from None


def find_retention_problems(kafka: KafkaSettings, topics: dict[str, Topic], claim_days: float = 0) -> list[str]:
    """Return a message for each topic whose retention can delete dead letters, decisions or unexpired claims."""
    problems = []
    for name in (kafka.dead_letter_topic, kafka.decisions_topic, kafka.ledger_topic):
        config = topics[name].config if name in topics else {}
        if required := [
            f"{key}={value}" for key, value in _INFINITE_RETENTION.items() if config.get(key, value) != value
        ]:
            problems.append(f"The topic {name} can delete records that must be retained: set {', '.join(required)}")
    config = topics[kafka.claims_topic].config if kafka.claims_topic in topics else {}
    required_ms = round(claim_days * 86_400_000)
    if "delete" in config.get("cleanup.policy", "") and (
        0 <= int(config.get("retention.ms", -1)) < required_ms or int(config.get("retention.bytes", -1)) >= 0
    ):
        problems.append(
            f"The topic {kafka.claims_topic} can lose unexpired claims: "
            f"set retention.bytes=-1 and retention.ms to at least {required_ms}"
        )
    return problems


def list_partitions(admin: AdminClient, names: Iterable[str]) -> list[tuple[str, int]]:
    """List the partitions of the existing topics. Unlike a metadata request, this never auto-creates a topic."""
    if not (names := list(names)):
        return []
    descriptions = _describe_existing_topics(admin, names)
    return [(name, partition.id) for name, topic in descriptions.items() for partition in topic.partitions]


def require_valid_offset(offset: int) -> int:
    """When a partition's leader cannot be reached, the client may give a negative offset and no error."""
    if offset < 0:
        raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
    return offset


def list_offsets(admin: AdminClient, partitions: Iterable[tuple[str, int]], *, end: bool) -> dict[tuple[str, int], int]:
    """Return each partition's start offset or, with `end`, its high watermark, including open transactions."""
    spec = OffsetSpec.latest() if end else OffsetSpec.earliest()  # type: ignore[no-untyped-call]
    if not (request := {TopicPartition(*partition): spec for partition in partitions}):
        return {}
    deadline = time.monotonic() + REQUEST_SECONDS
    while True:
        futures = admin.list_offsets(
            request, isolation_level=IsolationLevel.READ_UNCOMMITTED, request_timeout=REQUEST_SECONDS
        )
        try:
            return {
                (requested.topic, requested.partition): require_valid_offset(future.result().offset)
                for requested, future in futures.items()
            }
        except KafkaException as error:
            # A partition briefly has no leader after creation or a leader change.
            if error.args[0].code() in _PERMANENT_ERRORS or time.monotonic() > deadline:
                raise translate_kafka_error(error, "list offsets") from None
        time.sleep(0.1)
