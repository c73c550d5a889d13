"""Reads committed records outside a consumer group. All calls block, and none is thread-safe."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from strictstream.core.errors import Unavailable
from strictstream.stream.kafka.clients import REQUEST_SECONDS, connect_admin, create_consumer, to_record
from strictstream.stream.kafka.reconnecting import ReconnectingClient
from strictstream.stream.kafka.topics import list_offsets, list_partitions, translate_kafka_error
from strictstream.stream.records import Position, Record
from strictstream.stream.settings import KafkaSettings

Offsets = Mapping[tuple[str, int], int]  # The next offset to read, by topic and partition.

_BATCH_SIZE = 2000
_DISCOVERY_SECONDS = 5
_STALL_SECONDS = 60  # Longer than a killed worker's transaction timeout.
_MAX_SCAN_GAP = 200  # Below this gap between requested offsets, scanning is faster than seeking.


def poll_messages(consumer: Consumer, limit: int, timeout: float) -> list[Any]:
    """Wait only for the first message; `Consumer.consume` would wait for a full batch."""
    first = consumer.poll(timeout)
    return [] if first is None else [first, *consumer.consume(limit, 0)]


class _ConsumerOwner:
    _consumer: ReconnectingClient[Consumer]

    def close(self) -> None:
        self._consumer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class TopicReader(_ConsumerOwner):
    """Reads topics from the beginning, from the offsets in `start`, or with `from_end` from the end.

    A topic or partition that does not exist yet is assigned when it appears.
    """

    def __init__(
        self, kafka: KafkaSettings, topics: Iterable[str], *, start: Offsets | None = None, from_end: bool = False
    ) -> None:
        self.positions = dict(start or {})  # Advances past transaction markers; usable as `start` to resume.
        self._topics = list(topics)
        self._lagging_positions: set[tuple[tuple[str, int], int]] = set()  # As of the previous check.
        self._admin = connect_admin(kafka)
        self._assigned: set[tuple[str, int]] = set()
        partitions = self._discover_partitions()
        self.ends = self._admin.call(list_offsets, partitions, end=True)  # End offsets at construction.
        start_offsets = self.ends if from_end else self._admin.call(list_offsets, partitions, end=False)
        self.positions = {key: max(first, self.positions.get(key, 0)) for key, first in start_offsets.items()}
        self._consumer = ReconnectingClient(partial(create_consumer, kafka), Consumer.close)
        self._assign_partitions(partitions)

    @property
    def caught_up(self) -> bool:
        """Whether every partition has been read up to `ends`."""
        return all(self.positions[key] >= end for key, end in self.ends.items())

    def poll_records(self, timeout: float = 0.5) -> list[Record]:
        messages = poll_messages(self._consumer.client, _BATCH_SIZE, timeout)
        if time.monotonic() > self._discover_at:
            with suppress(Unavailable):
                self._assign_partitions(self._discover_partitions())
                if not messages:
                    self._replace_if_stuck()
        records = []
        for message in messages:
            if (error := message.error()) is None:
                records.append(record := to_record(message))
                self.positions[record.topic, record.partition] = record.offset + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                self.positions[message.topic(), message.partition()] = message.offset()
            elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise translate_kafka_error(KafkaException(error), f"read {message.topic()}")
        return records

    def read_to_end(self) -> Iterator[Record]:
        """Yield the records up to `ends`, and possibly later ones. Wait for transactions that are open below `ends`."""
        advanced_at = time.monotonic()
        while not self.caught_up:
            lagging = {key: self.positions[key] for key, end in self.ends.items() if self.positions[key] < end}
            yield from self.poll_records()
            if any(self.positions[key] != offset for key, offset in lagging.items()):
                advanced_at = time.monotonic()
            elif time.monotonic() - advanced_at > _STALL_SECONDS:
                topic = next(iter(lagging))[0]
                raise Unavailable(f"Cannot read {topic} to its end: Kafka is down, or a transaction is still open")

    def _replace_if_stuck(self) -> None:
        """Reconnect if a lagging partition is not advancing: consumers can stall permanently after a broker restart."""
        ends = self._admin.call(list_offsets, list(self._assigned), end=True)
        lagging = {(key, position) for key, end in ends.items() if (position := self.positions.get(key, 0)) < end}
        stuck, self._lagging_positions = lagging & self._lagging_positions, lagging
        if stuck:
            self._consumer.reconnect()
            self._lagging_positions = set()
            self._assign_partitions(list(self._assigned))

    def _discover_partitions(self) -> list[tuple[str, int]]:
        self._discover_at = time.monotonic() + _DISCOVERY_SECONDS
        found = self._admin.call(list_partitions, self._topics)
        return [key for key in found if key not in self._assigned]

    def _assign_partitions(self, partitions: list[tuple[str, int]]) -> None:
        if partitions:
            self._consumer.client.incremental_assign(
                [TopicPartition(*key, self.positions.get(key, OFFSET_BEGINNING)) for key in partitions]
            )
            self._assigned.update(partitions)


def read_all(kafka: KafkaSettings, topics: Iterable[str], *, start: Offsets | None = None) -> Iterator[Record]:
    with TopicReader(kafka, topics, start=start) as reader:
        yield from reader.read_to_end()


class RecordFetcher(_ConsumerOwner):
    """Fetches single records by position. Reuse the instance, as connecting costs more than a fetch."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._admin = connect_admin(kafka)
        # A seek waits for the previous fetch request, so that request needs a short timeout.
        defaults = {"fetch.wait.max.ms": 5, "queued.min.messages": 500}
        self._consumer = ReconnectingClient(partial(create_consumer, kafka, defaults=defaults), Consumer.close)
        self._known_topics: set[str] = set()

    def fetch_records(self, positions: Iterable[Position]) -> dict[Position, Record]:
        """Return the records that still exist. Raise `Unavailable` if that cannot be determined."""
        return self._consumer.call(self._fetch_records, positions)

    def _fetch_records(self, consumer: Consumer, positions: Iterable[Position]) -> dict[Position, Record]:
        requested: dict[tuple[str, int], list[int]] = {}
        for position in set(positions):
            requested.setdefault((position.topic, position.partition), []).append(position.offset)
        partitions = [
            key for key in self._admin.call(list_partitions, {topic for topic, _ in requested}) if key in requested
        ]
        start_offsets, ends = (self._admin.call(list_offsets, partitions, end=end) for end in (False, True))
        for topic in {topic for topic, _ in partitions} - self._known_topics:
            # Otherwise the consumer requests a new topic's metadata up to a second later.
            with suppress(KafkaException):
                consumer.list_topics(topic, timeout=1)
            self._known_topics.add(topic)
        found = {}
        try:
            for key in partitions:
                offsets = sorted(
                    (offset for offset in requested[key] if start_offsets[key] <= offset < ends[key]), reverse=True
                )
                while offsets:
                    found.update({record.position: record for record in self._scan_offsets(consumer, key, offsets)})
        finally:
            consumer.unassign()
        return found

    def _scan_offsets(self, consumer: Consumer, key: tuple[str, int], offsets: list[int]) -> Iterator[Record]:
        """Read from `offsets[-1]`, popping each offset passed, until the gap to the next reaches `_MAX_SCAN_GAP`."""
        reached = offsets[-1]
        consumer.assign([TopicPartition(*key, reached)])
        deadline = time.monotonic() + REQUEST_SECONDS
        while offsets and offsets[-1] - reached < _MAX_SCAN_GAP:
            if time.monotonic() > deadline:
                raise Unavailable(f"Cannot read {key[0]}: Kafka is down, or a transaction is still open")
            for message in poll_messages(consumer, _MAX_SCAN_GAP, 0.5):
                error = message.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    continue
                reached = message.offset() + (0 if error else 1)
                while offsets and offsets[-1] < reached:
                    deadline = time.monotonic() + REQUEST_SECONDS
                    if offsets.pop() == message.offset():
                        yield to_record(message)
