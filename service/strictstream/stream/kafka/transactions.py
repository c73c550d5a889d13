"""The transactional producer."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import uuid4

from confluent_kafka import KafkaException, Producer, TopicPartition

from strictstream.core.errors import Unavailable
from strictstream.stream.kafka.clients import REQUEST_SECONDS, create_producer, produce_record
from strictstream.stream.kafka.executor import KAFKA_RETRY_POLICY, ClientThread
from strictstream.stream.kafka.offsets import Checkpoint
from strictstream.stream.kafka.reconnecting import ReconnectingClient
from strictstream.stream.kafka.topics import translate_kafka_error
from strictstream.stream.records import Outgoing
from strictstream.stream.settings import KafkaSettings

_HUNG_SECONDS = 2.5 * REQUEST_SECONDS  # Each session call makes at most two requests.
_DEFAULTS = {
    # A killed worker's open transaction blocks read_committed consumers for this long.
    "transaction.timeout.ms": 10_000,
    "retry.backoff.ms": 10,  # A transaction often waits for the commit markers of the previous one.
    "queue.buffering.max.messages": 0,  # Unlimited: the publisher bounds the batch size.
}


class TransactionalProducer:
    def __init__(self, kafka: KafkaSettings, group: str, topic: str) -> None:
        # The group generation fences stale workers, so the transactional id need not be stable across restarts.
        create_session = partial(_Session, kafka, f"{group}.{uuid4().hex}", topic)
        self._session = ReconnectingClient(create_session, lambda session: session.thread.stop(session.close))

    async def reset_transaction(self, max_bytes: int) -> None:
        """Abort or complete any unfinished transaction. `max_bytes` is the lowest max.message.bytes of the topics."""
        reset = partial(self._call_session, _Session.reset_transaction, max_bytes)
        await KAFKA_RETRY_POLICY.retry_call(reset, "waiting_for_kafka")

    async def commit_records(
        self,
        records: Sequence[Outgoing],
        checkpoints: Mapping[int, Checkpoint],
        membership: Any,
        check_precondition: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """After `Unavailable`, call `reset_transaction`; only the group's offsets show whether the commit happened.

        `check_precondition` runs once the brokers have `records`, and prevents the commit by raising `Unavailable`.
        """
        await self._call_session(_Session.write_records, records, checkpoints, membership)
        if check_precondition:
            await check_precondition()
        await self._call_session(_Session.commit_transaction)

    async def close(self) -> None:
        session = self._session.client
        await session.thread.close(session.close)

    async def _call_session(self, call: Callable[..., None], *arguments: Any) -> None:
        session = self._session.client
        try:
            async with asyncio.timeout(_HUNG_SECONDS):
                await session.thread.run_blocking(call, session, *arguments)
        except TimeoutError:
            # After losing its coordinator, librdkafka can block indefinitely regardless of the timeout.
            # The new producer has the same transactional id, and fences the blocked one.
            self._session.reconnect()
            raise Unavailable(f"The transactional producer did not respond within {_HUNG_SECONDS:g} s") from None


class _Session:
    """Blocking calls, all from `thread`."""

    def __init__(self, kafka: KafkaSettings, id: str, topic: str) -> None:
        self._kafka, self._id, self._topic = kafka, id, topic
        self._producer: Producer | None = None
        self._batch_bytes = 0
        self.thread = ClientThread(f"transactions of {id}")

    def reset_transaction(self, max_bytes: int) -> None:
        batch_bytes = min(max_bytes - 1024, 1_000_000)  # A broker's limit is on the batch, not the record.
        if self._producer is not None and batch_bytes == self._batch_bytes:
            with suppress(KafkaException):
                self._producer.abort_transaction(REQUEST_SECONDS)
                return
        self._producer = None
        fixed = {"transactional.id": self._id, "batch.size": batch_bytes, "delivery.report.only.error": True}
        producer = create_producer(self._kafka, _DEFAULTS, fixed)
        try:
            producer.init_transactions(REQUEST_SECONDS)
        except KafkaException as error:
            raise translate_kafka_error(error, f"start transactions as {self._id}") from None
        self._producer, self._batch_bytes = producer, batch_bytes

    def write_records(
        self, records: Sequence[Outgoing], checkpoints: Mapping[int, Checkpoint], membership: Any
    ) -> None:
        producer = self._producer
        assert producer is not None
        offsets = [
            TopicPartition(self._topic, number, checkpoint.offset, checkpoint.encode())
            for number, checkpoint in checkpoints.items()
        ]
        try:
            producer.poll(0)  # Renews an OAuth token that expired while the producer was idle.
            producer.begin_transaction()
            for record in records:
                produce_record(producer, record)
            producer.send_offsets_to_transaction(offsets, membership, REQUEST_SECONDS)
            if producer.flush(REQUEST_SECONDS):
                raise Unavailable(f"Kafka did not acknowledge a transaction's records within {REQUEST_SECONDS:g} s")
        except KafkaException as error:
            raise translate_kafka_error(error, "commit a transaction") from None

    def commit_transaction(self) -> None:
        producer = self._producer
        assert producer is not None
        try:
            producer.commit_transaction(REQUEST_SECONDS)
        except KafkaException as error:
            raise translate_kafka_error(error, "commit a transaction") from None
        producer.poll(0)

    def close(self) -> None:
        self._producer = None
