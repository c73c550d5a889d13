"""Reads a consumer group's commits, and the start and end offsets of its topic."""

from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from functools import partial
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException, TopicPartition

from strictstream.core.errors import Unavailable
from strictstream.stream.kafka.clients import REQUEST_SECONDS, create_consumer
from strictstream.stream.kafka.executor import ClientThread, call_with_retry
from strictstream.stream.kafka.offsets import Checkpoint
from strictstream.stream.kafka.reconnecting import ReconnectingClient
from strictstream.stream.kafka.topics import require_valid_offset, translate_kafka_error
from strictstream.stream.settings import KafkaSettings


class Commit(NamedTuple):
    offset: int | None  # None if the group has no commit.
    checkpoint: Checkpoint | None  # Also None if another program made the commit.


class GroupOffsetReader:
    """Blocking calls on a consumer that never joins. The admin equivalents hang or abort after a broker restart."""

    def __init__(self, kafka: KafkaSettings, group: str, topic: str) -> None:
        self._group, self._topic = group, topic
        self._consumer = create_consumer(
            kafka, None, {"retry.backoff.ms": 20}, {"group.id": group, "group.protocol": None}
        )

    def fetch_commits(self, partitions: Iterable[int]) -> dict[int, Commit]:
        """Wait for any open transaction with a newer commit. A failure raises, and is never reported as no commit."""
        self._consumer.poll(0)
        try:
            requested = [TopicPartition(self._topic, number) for number in partitions]
            return {
                found.partition: _parse_commit(found)
                for found in _raise_partition_errors(self._consumer.committed(requested, REQUEST_SECONDS))
            }
        except KafkaException as error:
            raise translate_kafka_error(error, f"read the offsets of the group {self._group}") from None

    def fetch_offsets(self, partitions: Iterable[int], *, end: bool) -> dict[int, int]:
        self._consumer.poll(0)
        requested = [
            TopicPartition(self._topic, number, OFFSET_END if end else OFFSET_BEGINNING) for number in partitions
        ]
        try:
            found = (
                _raise_partition_errors(self._consumer.offsets_for_times(requested, REQUEST_SECONDS))
                if requested
                else []
            )
            return {partition.partition: require_valid_offset(partition.offset) for partition in found}
        except KafkaException as error:
            raise translate_kafka_error(error, f"list the offsets of {self._topic}") from None

    def initialize_offsets(self, offsets: dict[int, int]) -> None:
        """Commits `offsets` unless the group has a member, which has then initialized them before joining."""
        partitions = [TopicPartition(self._topic, number, offset) for number, offset in offsets.items()]
        try:
            _raise_partition_errors(self._consumer.commit(offsets=partitions, asynchronous=False))
        except KafkaException as error:
            if error.args[0].code() not in (KafkaError.UNKNOWN_MEMBER_ID, KafkaError.REBALANCE_IN_PROGRESS):
                raise translate_kafka_error(error, f"commit the first offsets of the group {self._group}") from None

    def close(self) -> None:
        self._consumer.close()


def fetch_group_commits(kafka: KafkaSettings, group: str, topic: str, partitions: Iterable[int]) -> dict[int, Commit]:
    with closing(GroupOffsetReader(kafka, group, topic)) as reader:
        return reader.fetch_commits(partitions)


class AsyncGroupOffsetReader:
    """Runs a `GroupOffsetReader` on its own thread, and retries during an outage."""

    def __init__(self, kafka: KafkaSettings, name: str, topic: str) -> None:
        self.name = name
        self.unreachable = False
        self._reader = ReconnectingClient(partial(GroupOffsetReader, kafka, name, topic), GroupOffsetReader.close)
        self._thread = ClientThread(f"offsets of {name}")

    async def fetch_commits(self, partitions: Collection[int]) -> dict[int, Commit]:
        return await call_with_retry(
            partial(self._call_reader, lambda reader: reader.fetch_commits(partitions)), self._thread
        )

    async def fetch_offsets(self, partitions: Collection[int], *, end: bool) -> dict[int, int]:
        return await call_with_retry(
            partial(self._call_reader, lambda reader: reader.fetch_offsets(partitions, end=end)), self._thread
        )

    async def initialize_offsets(self, offsets: dict[int, int]) -> None:
        await call_with_retry(
            partial(self._call_reader, lambda reader: reader.initialize_offsets(offsets)), self._thread
        )

    async def close(self) -> None:
        await self._thread.close(self._reader.close)

    def _call_reader[T](self, call: Callable[[GroupOffsetReader], T]) -> T:
        try:
            result = self._reader.call(call)
        except Unavailable:
            self.unreachable = True
            raise
        self.unreachable = False
        return result


def _raise_partition_errors(partitions: list[TopicPartition]) -> list[TopicPartition]:
    for partition in partitions:
        if partition.error:
            raise KafkaException(partition.error)
    return partitions


def _parse_commit(found: TopicPartition) -> Commit:
    try:
        checkpoint = Checkpoint.decode(found.metadata)
    except UnicodeDecodeError:
        checkpoint = None
    return Commit(found.offset if found.offset >= 0 else None, checkpoint)
