"""The group consumer, and the monitor that replaces it when it cannot rejoin its group."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import orjson
import structlog
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from strictstream.core.errors import SettingsError, StrictstreamError
from strictstream.stream.kafka.clients import create_consumer, get_client_properties, log_kafka_error, to_record
from strictstream.stream.kafka.group_offsets import AsyncGroupOffsetReader
from strictstream.stream.kafka.reader import poll_messages
from strictstream.stream.kafka.reconnecting import ReconnectingClient
from strictstream.stream.kafka.topics import translate_kafka_error
from strictstream.stream.records import Record
from strictstream.stream.settings import KafkaSettings

log = structlog.get_logger()

_CHECK_SECONDS = 1
_RECONNECT_AFTER_SECONDS = 5  # Longer than the client's own reconnect backoff.
_REBALANCE_SECONDS = 30  # A shorter absence from the group is an ordinary rebalance.
_POLL_SECONDS = 0.2
_STATISTICS_INTERVAL_MS = 1000
_METADATA_SECONDS = 0.5
_JOINING_STATES = ("init", "wait-join", "wait-metadata", "wait-sync")
_DEFAULTS = {"topic.metadata.refresh.interval.ms": 30_000}  # Bounds the delay before a new partition is assigned.


class InputLostError(StrictstreamError):
    """Kafka has deleted records that have no outcome."""

    def __init__(self, topic: str, partition: int, group: str, detail: str) -> None:
        super().__init__(
            f"Input was lost from partition {partition} of {topic}: {detail}. Resend those documents, then "
            f"resume with: kafka-consumer-groups --group {group} --topic {topic}:{partition} "
            "--reset-offsets --to-earliest --execute"
        )


@dataclass(slots=True)
class PollResult:
    records: list[Record] = field(default_factory=list)
    ends: dict[int, int] = field(default_factory=dict)  # End offsets reached, past transaction markers.


class _Connection:
    """A group consumer, and the latest statistics that it reported during a poll."""

    def __init__(self, kafka: KafkaSettings, group: str) -> None:
        reports: deque[str] = deque(maxlen=1)
        fixed = {"statistics.interval.ms": _STATISTICS_INTERVAL_MS, "stats_cb": reports.append}
        self.reports, self.consumer = reports, create_consumer(kafka, group, _DEFAULTS, fixed)

    def close(self) -> None:
        self.consumer.close()


class GroupConsumer:
    """All methods and rebalance callbacks run on one thread."""

    def __init__(
        self,
        kafka: KafkaSettings,
        group: str,
        topic: str,
        on_assigned: Callable[[list[int]], dict[int, int]],
        on_revoked: Callable[[list[int], bool], None],
    ) -> None:
        """`on_assigned` returns start offsets. `on_revoked` also receives whether the partitions are already lost."""
        # Group metadata, with which the broker fences stale transactions; None outside the group. Read by any thread.
        self.membership: Any = None
        self._group, self._topic = group, topic
        self._on_assigned, self._on_revoked = on_assigned, on_revoked
        self._starts: dict[int, int] = {}
        self._paused: set[int] = set()
        self._just_revoked: set[int] = set()
        self.has_joined = False
        self.connected = False  # To the group's coordinator and to a broker that serves metadata.
        self.left_group_at: float | None = time.monotonic()  # None while connected and a member.
        # With the consumer protocol, a connected client joins by its heartbeat, and a refusal is an error.
        self._has_join_phase = get_client_properties(kafka).get("group.protocol") != "consumer"
        self._connection = ReconnectingClient(partial(_Connection, kafka, group), _Connection.close)

    @property
    def _consumer(self) -> Consumer:
        return self._connection.client.consumer

    def reconnect(self) -> None:
        """Revoke every partition as lost, and join the group with a new consumer."""
        self._on_revoked(sorted(self._starts), True)
        self.membership, self.connected = None, False
        self._starts, self._paused = {}, set()
        self._connection.reconnect()
        self.join_group()

    def join_group(self) -> None:
        self._consumer.subscribe(
            [self._topic],
            on_assign=self._on_assign,
            on_revoke=lambda consumer, partitions: self._on_revoke(consumer, partitions, lost=False),
            on_lost=lambda consumer, partitions: self._on_revoke(consumer, partitions, lost=True),
        )

    def poll_records(self, limit: int, paused: set[int]) -> PollResult:
        paused &= self._starts.keys()
        if paused != self._paused:
            self._consumer.pause(self._to_topic_partitions(paused - self._paused))
            self._consumer.resume(self._to_topic_partitions(self._paused - paused))
            self._paused = paused
        self._just_revoked.clear()
        result = PollResult()
        for message in poll_messages(self._consumer, limit, _POLL_SECONDS):
            if self._just_revoked and message.partition() in self._just_revoked:
                continue
            if (error := message.error()) is None:
                result.records.append(to_record(message))
            elif error.code() == KafkaError._PARTITION_EOF:
                result.ends[message.partition()] = message.offset()
            else:
                self._on_error(error, message.partition())
        # Records of a partition that was revoked and reassigned during this poll were dropped, so seek back.
        for number in self._just_revoked & self._starts.keys():
            self._consumer.incremental_unassign(self._to_topic_partitions({number}))
            self._consumer.incremental_assign([TopicPartition(self._topic, number, self._starts[number])])
        if reports := self._connection.client.reports:
            self._update_group_state(orjson.loads(reports.pop()))
        self.refresh_membership()
        return result

    def refresh_membership(self) -> None:
        metadata = self._consumer.consumer_group_metadata()
        # An evicted member has no id, and the broker would accept its commit without fencing.
        self.membership = metadata if self._consumer.memberid() else None

    def close(self) -> None:
        self._connection.close()

    def _update_group_state(self, statistics: dict[str, Any]) -> None:
        group = statistics.get("cgrp", {})
        self.connected = group.get("state") == "up" and self._is_broker_reachable(statistics["brokers"].values())
        joining = self._has_join_phase and group.get("join_state") in _JOINING_STATES
        if self.connected and not joining:
            self.left_group_at, self.has_joined = None, True
        elif self.left_group_at is None:
            self.left_group_at = time.monotonic()

    def _is_broker_reachable(self, brokers: Iterable[dict[str, Any]]) -> bool:
        if any(broker["state"] == "UP" and broker["source"] != "logical" for broker in brokers):
            return True
        with suppress(KafkaException):  # An idle consumer may only have closed its connections.
            return bool(self._consumer.list_topics(self._topic, timeout=_METADATA_SECONDS).brokers)
        return False

    def _to_topic_partitions(self, numbers: set[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, number) for number in numbers]

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if consumer is not self._consumer:
            return
        self.left_group_at, self.has_joined, self.connected = None, True, True
        starts = self._on_assigned([partition.partition for partition in partitions]) if partitions else {}
        consumer.incremental_assign([TopicPartition(self._topic, *start) for start in starts.items()])
        self._starts |= starts

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition], *, lost: bool) -> None:
        if consumer is not self._consumer:
            return  # A replaced consumer is closing on another thread.
        numbers = {partition.partition for partition in partitions}
        self._on_revoked(sorted(numbers), lost)
        if still_paused := self._paused & numbers:  # A pause would persist after the revocation.
            self._consumer.resume(self._to_topic_partitions(still_paused))
        self._paused -= numbers
        self._just_revoked |= numbers
        self._starts = {number: start for number, start in self._starts.items() if number not in numbers}

    def _on_error(self, error: KafkaError, partition: int) -> None:
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            raise InputLostError(
                self._topic, partition, self._group, f"the next offset is out of range ({error.str()})"
            )
        if error.fatal() or error.code() == KafkaError._FATAL:
            raise StrictstreamError(f"Fatal consumer error in group {self._group}: {error.str()}")
        if isinstance(
            refusal := translate_kafka_error(KafkaException(error), f"read {self._topic} as {self._group}"),
            SettingsError,
        ):
            raise refusal
        log_kafka_error(error)


class MembershipMonitor:
    def __init__(self, consumer: GroupConsumer, group: AsyncGroupOffsetReader, join_timeout_seconds: float) -> None:
        self.excluded_seconds = 0  # Time outside the group during which its coordinator was reachable.
        self._consumer, self._group, self._join_timeout_seconds = consumer, group, join_timeout_seconds

    @property
    def in_group(self) -> bool:
        left_at = self._consumer.left_group_at
        return left_at is None or (self._consumer.has_joined and time.monotonic() - left_at < _REBALANCE_SECONDS)

    async def run(self, reconnect: Callable[[], Awaitable[None]]) -> None:
        disconnected_seconds = joining_seconds = 0
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if self._consumer.left_group_at is None:
                self.excluded_seconds = disconnected_seconds = joining_seconds = 0
                continue
            await self._group.fetch_commits([0])  # Blocks during an outage, which reconnecting cannot fix.
            self.excluded_seconds += _CHECK_SECONDS
            joining_seconds += _CHECK_SECONDS
            disconnected_seconds = 0 if self._consumer.connected else disconnected_seconds + _CHECK_SECONDS
            if disconnected_seconds > _RECONNECT_AFTER_SECONDS or joining_seconds > self._join_timeout_seconds:
                log.warning("replacing_consumer", group=self._group.name, connected=self._consumer.connected)
                await reconnect()
                disconnected_seconds = joining_seconds = 0
