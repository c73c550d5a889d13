"""Commits finished work items and their checkpoints in consecutive short transactions."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import structlog

from strictstream.core.errors import Unavailable
from strictstream.core.retry import RetryPolicy
from strictstream.stream.kafka.clients import ReconnectingAdmin
from strictstream.stream.kafka.executor import call_with_retry, wait_for_event
from strictstream.stream.kafka.group_offsets import AsyncGroupOffsetReader
from strictstream.stream.kafka.offsets import Checkpoint
from strictstream.stream.kafka.topics import Topic, ensure_topics
from strictstream.stream.kafka.transactions import TransactionalProducer
from strictstream.stream.observer import Observer
from strictstream.stream.records import build_claim_record
from strictstream.stream.redis.checkpoints import CheckpointStore
from strictstream.stream.redis.client import RedisStore
from strictstream.stream.redis.deduplication import Deduplicator
from strictstream.stream.results import RoutedRecord
from strictstream.stream.settings import KafkaSettings, WorkerSettings
from strictstream.stream.sinks import EventSerializer, Sink
from strictstream.stream.work_item import Partition, WorkItem

log = structlog.get_logger()

_MAX_BATCH_RECORDS = 2000
_MAX_BATCH_BYTES = 16 * 2**20
_IDLE_SECONDS = 1  # Commit interval while only offsets advance.
_VERIFY_TIMEOUT_SECONDS = 2  # An open transaction delays readers and rebuilds, so it does not wait for Redis.
_RETRY_POLICY = RetryPolicy(initial_delay=0.05, max_delay=2)


@dataclass(frozen=True, slots=True)
class WorkerContext:
    """The dependencies that a worker's topic processors and publishers share."""

    kafka: KafkaSettings
    settings: WorkerSettings
    admin: ReconnectingAdmin
    topics: dict[str, Topic]  # As described at startup.
    store: RedisStore
    deduplicator: Deduplicator
    serializer: EventSerializer
    observer: Observer
    schemas: frozenset[str]


class Publisher:
    def __init__(
        self,
        context: WorkerContext,
        group: AsyncGroupOffsetReader,
        topic: str,
        checkpoints: CheckpointStore,
        verify_topic_id: Callable[[], Awaitable[None]],
    ) -> None:
        self.commit_count = self.failure_count = 0
        self.failing = False
        self._context, self._kafka, self._group, self._checkpoints = context, context.kafka, group, checkpoints
        self._sink = Sink(context.kafka, context.topics)
        self._transactions = TransactionalProducer(context.kafka, group.name, topic)
        self._verify_topic_id = verify_topic_id
        self._ready: deque[WorkItem] = deque()
        self._committing: list[WorkItem] = []
        self._has_work = asyncio.Event()

    def is_flushed(self, partitions: Collection[Partition]) -> bool:
        return not any(item.partition in partitions for item in chain(self._committing, self._ready))

    def enqueue_items(self, items: list[WorkItem]) -> None:
        """Items are published in the order in which they are enqueued."""
        self._ready += items
        self._has_work.set()

    async def run(
        self,
        partitions: Collection[Partition],
        get_membership: Callable[[], Any],
        on_committed: Callable[[Partition, list[WorkItem]], None],
    ) -> None:
        await self._transactions.reset_transaction(self._sink.min_message_limit)
        interval, retry_index = self._context.settings.commit_interval_ms / 1000, 0
        while True:
            if not self._ready:
                self._has_work.clear()
                await wait_for_event(self._has_work, _IDLE_SECONDS)
            started_at = time.monotonic()
            batch = self._committing = self._take_batch()
            generation = await self._resolve_conflicts(batch)
            uncommitted = await self._commit_batch(batch, generation, partitions, get_membership(), on_committed)
            self._ready.extendleft(reversed(uncommitted))
            self._committing = []
            if uncommitted:
                await asyncio.sleep(_RETRY_POLICY.compute_delay(retry_index))
                retry_index += 1
            else:
                retry_index = 0
                await asyncio.sleep(interval - (time.monotonic() - started_at))

    async def close(self) -> None:
        await self._transactions.close()

    def _take_batch(self) -> list[WorkItem]:
        batch: list[WorkItem] = []
        size = 0
        while self._ready and len(batch) < _MAX_BATCH_RECORDS and size < _MAX_BATCH_BYTES:
            if (item := self._ready.popleft()).partition.owned:
                batch.append(item)
                size += item.size * max(1, len(item.document_results))  # Each dead letter copies the record.
        return batch

    async def _resolve_conflicts(self, batch: list[WorkItem]) -> str | None:
        """Replace each result in `batch` with its final one, and return the generation of their claims."""
        deduplicator = self._context.deduplicator
        record_generation = None
        for item in batch:
            if isinstance(item.result, RoutedRecord) and (item.result.claims.identity or item.result.entries):
                record_generation = record_generation or await deduplicator.cache.wait_for_generation()
                item.result = await deduplicator.renew_record_claims(item.result, record_generation)
        pending = [result for item in batch for result in item.document_results]
        results, generation = await deduplicator.resolve_conflicts(pending)
        final_results = iter(results)
        for item in batch:
            item.map_results(lambda _: next(final_results))
        return record_generation or generation  # The older one, if they differ, so that the commit is aborted.

    async def _commit_batch(
        self,
        batch: list[WorkItem],
        generation: str | None,
        partitions: Collection[Partition],
        membership: Any,
        on_committed: Callable[[Partition, list[WorkItem]], None],
    ) -> list[WorkItem]:
        """Return the items that remain uncommitted."""
        # `membership` was read before this ownership check, and partitions are revoked before a rejoin,
        # so a newer group generation never commits items from an older assignment.
        batch = [item for item in batch if item.partition.owned]
        finished: dict[Partition, list[WorkItem]] = {
            partition: [] for partition in partitions if partition.tracker.has_changes
        }
        for item in batch:
            finished.setdefault(item.partition, []).append(item)
        if not finished or membership is None:
            return batch
        offsets = {partition: [item.record.offset for item in items] for partition, items in finished.items()}
        proposed = {partition.number: partition.tracker.build_checkpoint(offsets[partition]) for partition in finished}
        prepare_result = partial(self._context.serializer.prepare_result, topics=self._sink.topics)
        for item in batch:
            item.map_results(prepare_result)
        records = [record for item in batch if item.result for record in self._sink.build_records(item.result)]
        records += [
            build_claim_record(self._kafka.claims_topic, self._checkpoints.build_entry(number, checkpoint))
            for number, checkpoint in proposed.items()
        ]
        check_claims = partial(self._check_claims, generation) if generation else None
        try:
            await self._verify_topic_id()  # After the fetch, so no record of a recreated topic is in the batch.
            await self._transactions.commit_records(records, proposed, membership, check_claims)
        except Unavailable as error:
            committed_partitions = await self._recover_transaction(error, proposed)
        else:
            committed_partitions = set(proposed)
            self.commit_count += 1
        for partition, items in finished.items():
            if partition.number in committed_partitions:
                partition.tracker.mark_committed(proposed[partition.number], offsets[partition])
                on_committed(partition, items)
        return [item for item in batch if item.partition.number not in committed_partitions]

    async def _check_claims(self, generation: str) -> None:
        try:
            async with asyncio.timeout(_VERIFY_TIMEOUT_SECONDS):
                is_current = await self._context.deduplicator.cache.verify_generation(generation)
        except TimeoutError:
            raise Unavailable(f"Redis did not confirm the claims within {_VERIFY_TIMEOUT_SECONDS} s") from None
        if not is_current:
            raise Unavailable("Redis may have lost claims since this transaction made them")

    async def _recover_transaction(self, error: Unavailable, proposed: dict[int, Checkpoint]) -> set[int]:
        """Return the partitions whose commit took effect despite `error`, as when only the response was lost."""
        log.warning("transaction_failed", cause=str(error))
        self.failure_count += 1
        self.failing = True
        # A topic may have been deleted, or its size limit lowered.
        topics = await call_with_retry(partial(self._context.admin.call, ensure_topics, self._kafka))
        self._sink = Sink(self._kafka, topics)
        await self._transactions.reset_transaction(self._sink.min_message_limit)
        commits = await self._group.fetch_commits(list(proposed))
        self.failing = False
        return {number for number, checkpoint in proposed.items() if commits[number].checkpoint == checkpoint}
