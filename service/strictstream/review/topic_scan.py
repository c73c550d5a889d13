"""Scan whole topics in bounded memory, regardless of document size."""

from collections.abc import Iterable, Iterator

from strictstream.stream.kafka.reader import Offsets, TopicReader
from strictstream.stream.records import Record
from strictstream.stream.settings import KafkaSettings

# The client's limits count compressed bytes, and similar documents can unpack to a hundred times that.
_SMALL_FETCHES = {"fetch.max.bytes": 500_000, "message.max.bytes": 500_000, "fetch.queue.backoff.ms": 2}
_BATCH_RECORDS = 2000
_BATCH_BYTES = 16 * 2**20


def create_bounded_reader(kafka: KafkaSettings, topics: Iterable[str], start: Offsets | None = None) -> TopicReader:
    """A record above the fetch limit still arrives, because a broker always returns at least one batch."""
    return TopicReader(kafka.model_copy(update={"client": kafka.client | _SMALL_FETCHES}), topics, start=start)


def iter_batches(follower: TopicReader) -> Iterator[list[Record]]:
    batch, size = [], 0
    for record in follower.read_to_end():
        batch.append(record)
        size += len(record.value or b"")
        if len(batch) == _BATCH_RECORDS or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
