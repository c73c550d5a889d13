"""The [kafka], [redis] and [worker] tables."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from strictstream.core.settings_model import SettingsModel

# Exactly-once delivery depends on the values that the worker sets for these.
_RESERVED = {
    "acks",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "isolation.level",
    "partition.assignment.strategy",
    "request.required.acks",
    "transactional.id",
}


def _validate_topic_name(name: str) -> str:
    if not (0 < len(name) < 240 and all(c.isascii() and (c.isalnum() or c in "._-") for c in name)):
        raise ValueError("a topic name must have 1 to 239 letters, digits, dots, dashes and underscores")
    return name


TopicName = Annotated[str, AfterValidator(_validate_topic_name)]


def _flatten_properties(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield dotted names. TOML parses an unquoted `a.b` as a nested table, and an environment variable uses `A_B`."""
    for key, value in table.items():
        name = prefix + (key if key == "log_level" else key.lower().replace("_", "."))
        if isinstance(value, dict):
            yield from _flatten_properties(value, f"{name}.")
        else:
            yield name, value


class KafkaSettings(SettingsModel):
    bootstrap_servers: str = Field("127.0.0.1:9092", min_length=1)
    """Comma-separated host:port pairs."""
    group: str = Field("strictstream", min_length=1)
    """The consumer group. A new group is a separate pipeline."""
    input_topic: TopicName = "documents"
    """Input documents."""
    output_topic: TopicName = "events"
    """Events. Consumers must set isolation.level=read_committed."""
    output_topics: dict[str, TopicName] = Field(default_factory=dict)
    """Output topics by schema name, overriding `output_topic`."""
    dead_letter_topic: TopicName = "dead-letters"
    """Documents that need review."""
    decisions_topic: TopicName = ""
    """Reviewers' decisions. Default: `DEAD_LETTER_TOPIC.decisions`."""
    ledger_topic: TopicName = ""
    """Skipped records and applied decisions. Default: `DEAD_LETTER_TOPIC.ledger`."""
    audit_topic: TopicName = ""
    """Audit samples. Default: `DEAD_LETTER_TOPIC.audit`."""
    cases_topic: TopicName = ""
    """Labelled cases from reviews. Default: `DEAD_LETTER_TOPIC.cases`."""
    templates_topic: TopicName = ""
    """[Template](templates.md) samples, with document text. Default: `DEAD_LETTER_TOPIC.templates`."""
    claims_topic: TopicName = ""
    """Deduplication claims, which Redis caches. Default: `DEAD_LETTER_TOPIC.claims`."""
    create_topics: bool = True
    """If false, a missing topic is an error."""
    partitions: int = Field(6, ge=1)
    """Partitions of a created input or output topic."""
    replication_factor: int | None = Field(None, ge=1)
    """For created topics. Default: the cluster's."""
    msk_iam_region: str | None = Field(None, pattern=r"^[a-z0-9-]+$")
    """Amazon MSK's region, for IAM authentication. Needs the `aws` extra."""
    client: dict[str, bool | int | float | SecretStr] = Field(default_factory=dict)
    """Any librdkafka property: SASL, TLS, timeouts. In environment variables, dots become underscores."""

    @field_validator("client", mode="before")
    @classmethod
    def _normalize_properties(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        properties = dict(_flatten_properties(table))
        if reserved := sorted(_RESERVED & properties.keys()):
            raise ValueError(
                f"{', '.join(reserved)} cannot be set: exactly-once delivery depends on the worker's value"
            )
        return {name: SecretStr(value) if isinstance(value, str) else value for name, value in properties.items()}

    @model_validator(mode="after")
    def _derive_topic_names(self) -> Self:
        derived_roles = ("decisions", "ledger", "audit", "cases", "templates", "claims")
        for role in derived_roles:
            self.__dict__[f"{role}_topic"] = getattr(self, f"{role}_topic") or f"{self.dead_letter_topic}.{role}"
        names = [
            getattr(self, f"{role}_topic") for role in ("input", "dead_letter", *derived_roles)
        ] + self.event_topics
        if shared := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the topic {shared[0]} is configured for two roles; each needs its own topic")
        return self

    @property
    def event_topics(self) -> list[str]:
        return list(dict.fromkeys([self.output_topic, *self.output_topics.values()]))

    @property
    def decisions_group(self) -> str:
        """A separate group, so that decisions do not affect the input's assignment and are not rewound with it."""
        return f"{self.group}.decisions"


class RedisSettings(SettingsModel):
    url: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    """redis://, rediss:// for TLS (options such as ?ssl_ca_certs=FILE follow), or unix://. Valkey works too."""
    cluster: bool = False
    """The URL names one node of a Redis Cluster."""
    sentinels: list[Annotated[str, Field(pattern=r"^.+:\d+$")]] = Field(default_factory=list)
    """Sentinels, as host:port. The URL's host is then the master name."""
    sentinel_password: SecretStr | None = None
    """The sentinels' own password."""

    @model_validator(mode="after")
    def _validate_topology(self) -> Self:
        if not self.url.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("url must start with redis://, rediss:// or unix://")
        if self.cluster and self.sentinels:
            raise ValueError("set either cluster or sentinels, not both")
        return self


class WorkerSettings(SettingsModel):
    max_in_flight: int = Field(4096, ge=1)
    """Maximum concurrent extractions. Below it, backpressure follows the models' capacity."""
    max_held_bytes: int = Field(128 * 2**20, ge=1)
    """Limits uncommitted documents. Half is reserved, equally per partition."""
    drain_seconds: float = Field(25, ge=0)
    """Shutdown timeout for calls in flight. Another worker repeats unfinished ones."""
    handover_seconds: float = Field(10, ge=0)
    """Rebalance timeout for a revoked partition's calls in flight."""
    commit_interval_ms: int = Field(50, ge=0)
    """Minimum interval between transactions. Higher reduces broker load and adds latency."""
    identity: Literal["position", "content"] = "position"
    """The id of a document that has none. With `content`, a repeated text is a duplicate."""
    changed_content: Literal["conflict", "revision"] = "conflict"
    """Other content under a known id is a `conflict` dead letter, or the [next revision](envelopes.md#revisions)."""
    id_days: float = Field(90, gt=0)
    """Deduplication window for ids. A later resend is a new document."""
    business_key_days: float = Field(400, gt=0)
    """Deduplication window for business keys, such as seller and invoice number."""
    audit_share: float = Field(0.01, ge=0, le=1)
    """The fraction of events sampled for audit."""
    learn: bool = True
    """Store corrected documents as cases for few-shot examples, and learn templates. When false, neither is used."""
    original_tenant: str | None = None
    """The tenant of all documents from before `documents.context.tenant` was set. Unset: they may be any tenant's."""

    @property
    def claim_days(self) -> float:
        """The longest lifetime of any claim."""
        return max(self.id_days, self.business_key_days)
