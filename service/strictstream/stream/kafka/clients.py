"""Creates Kafka clients from settings."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import Any

import structlog
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient
from pydantic import SecretStr

from strictstream.core.errors import SettingsError, StrictstreamError, Unavailable
from strictstream.stream.kafka.msk import build_iam_properties
from strictstream.stream.kafka.reconnecting import ReconnectingClient
from strictstream.stream.records import Outgoing, Record
from strictstream.stream.settings import KafkaSettings

log = structlog.get_logger()

Properties = dict[str, Any]
type ReconnectingAdmin = ReconnectingClient[AdminClient]

REQUEST_SECONDS = 10.0
_ERROR_LOG_INTERVAL_SECONDS = 30


def get_client_properties(kafka: KafkaSettings) -> Properties:
    return {
        name: value.get_secret_value() if isinstance(value, SecretStr) else value
        for name, value in kafka.client.items()
    }


_logged_at: dict[int, float] = {}


def log_kafka_error(error: KafkaError) -> None:
    """Log each error code at a limited rate: during an outage, every client reports every attempt."""
    if (now := time.monotonic()) - _logged_at.get(error.code(), -math.inf) > _ERROR_LOG_INTERVAL_SECONDS:
        _logged_at[error.code()] = now
        log.warning("kafka_error", code=error.name(), detail=error.str())


def _create_client[Client: (Consumer, Producer, AdminClient)](
    client_type: type[Client], kafka: KafkaSettings, defaults: Properties, fixed: Properties
) -> Client:
    common: Properties = {
        "bootstrap.servers": kafka.bootstrap_servers,
        "client.id": "strictstream",
        "reconnect.backoff.max.ms": 2000,
        "socket.keepalive.enable": True,
        "socket.nagle.disable": True,
        "error_cb": log_kafka_error,
    }
    if "debug" not in kafka.client:
        common["log_level"] = 0  # librdkafka bypasses structlog; errors also reach `error_cb`.
    if kafka.msk_iam_region:
        common |= build_iam_properties(kafka.msk_iam_region)
    properties = common | defaults | get_client_properties(kafka) | fixed
    properties["metadata.recovery.strategy"] = "none"  # ReconnectingClient bootstraps again, at a bounded rate.
    try:
        return client_type({name: value for name, value in properties.items() if value is not None})
    except KafkaException as error:
        raise SettingsError(f"[kafka.client]: {error.args[0].str()}") from None


def create_admin(kafka: KafkaSettings, *, timeout: float = REQUEST_SECONDS) -> AdminClient:
    """Return a connected client. Raise `SettingsError` if authentication fails, `Unavailable` after `timeout`."""
    errors: list[KafkaError] = []
    connected = False

    def record_error(error: KafkaError) -> None:
        if not connected and error.code() != KafkaError._ALL_BROKERS_DOWN:
            errors.append(error)

    admin = _create_client(AdminClient, kafka, {}, {"error_cb": record_error})
    deadline = time.monotonic() + timeout
    while not connected:
        with suppress(KafkaException):
            connected = bool(admin.list_topics(timeout=min(2, timeout)).brokers)
        admin.poll(0)
        for error in () if connected else errors:
            if error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
                raise SettingsError(f"Kafka refused the connection; check [kafka.client]: {error.str()}")
        if not connected and time.monotonic() > deadline:
            cause = f": {errors[-1].str()}" if errors else ""
            raise Unavailable(f"Kafka does not answer at {kafka.bootstrap_servers}{cause}")
    return admin


def connect_admin(kafka: KafkaSettings, *, timeout: float = REQUEST_SECONDS) -> ReconnectingAdmin:
    """Raise as `create_admin` does. A replacement client connects on its first request."""
    return ReconnectingClient(
        partial(_create_client, AdminClient, kafka, {}, {}),
        client=create_admin(kafka, timeout=timeout),
        prepare_client=methodcaller("poll", 0) if kafka.msk_iam_region else None,  # Only a poll renews the token.
    )


def create_consumer(
    kafka: KafkaSettings, group: str | None = None, defaults: Properties | None = None, fixed: Properties | None = None
) -> Consumer:
    """Create a read_committed consumer with no auto-commit. Without `group`, it supports only `assign`."""
    prefetch = {"queued.max.messages.kbytes": 8192, "fetch.queue.backoff.ms": 20, "fetch.wait.max.ms": 250}
    required: Properties = {
        "group.id": group or f"{kafka.group}.readers",
        "isolation.level": "read_committed",
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error" if group else "earliest",
    }
    if not group:
        required["group.instance.id"] = None
    elif get_client_properties(kafka).get("group.protocol") != "consumer":
        required["partition.assignment.strategy"] = "cooperative-sticky"
    return _create_client(Consumer, kafka, prefetch | (defaults or {}), required | (fixed or {}))


def create_producer(
    kafka: KafkaSettings, defaults: Properties | None = None, fixed: Properties | None = None
) -> Producer:
    """Create an idempotent producer with the Java client's partitioner and no client-side size limit."""
    base = {"partitioner": "murmur2_random", "message.max.bytes": 1_000_000_000}
    return _create_client(Producer, kafka, base | (defaults or {}), {"enable.idempotence": True} | (fixed or {}))


def create_reconnecting_producer(kafka: KafkaSettings) -> ReconnectingClient[Producer]:
    """A replaced producer drops its queue, so that a write reported as failed is not delivered later."""
    return ReconnectingClient(partial(create_producer, kafka), methodcaller("purge"))


def send_records(producer: Producer, records: Iterable[Outgoing], *, timeout: float = 30) -> None:
    """Produce `records` outside a transaction, and block until all are acknowledged."""
    failures: list[str] = []

    def on_delivery(error: KafkaError | None, message: Message) -> None:
        if error:
            failures.append(f"{message.topic()}: {error.str()}")

    for record in records:
        if len(producer) >= 10_000 and producer.flush(timeout):
            break
        try:
            produce_record(producer, record, on_delivery=on_delivery)
        except KafkaException as error:
            failures.append(f"{record.topic}: {error.args[0].str()}")
    if producer.flush(timeout):
        raise Unavailable(f"Kafka did not confirm the write within {timeout:g} s")
    if failures:
        raise StrictstreamError(f"Kafka rejected {len(failures)} records; the first error was on {failures[0]}")


def produce_record(producer: Producer, record: Outgoing, **options: Any) -> None:
    headers: Any = list(record.headers)
    producer.produce(record.topic, record.value, record.key, record.partition, headers=headers, **options)


# For a header name that is not UTF-8, the client sets an exception and still returns a list with a NULL item.
# A direct call that the interpreter has specialized skips the exception check; `methodcaller` always raises.
_get_headers = methodcaller("headers")


def to_record(message: Any) -> Record:
    try:
        headers, lost = _get_headers(message) or (), False
    except UnicodeDecodeError, SystemError:
        headers, lost = (), True
    return Record(
        message.topic(),
        message.partition(),
        message.offset(),
        message.key(),
        message.value(),
        headers,
        message.timestamp()[1] / 1000,
        lost,
    )
