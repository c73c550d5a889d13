"""One topic's consume loop: group membership, polling, rebalances and draining."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import structlog

from strictstream.core.errors import Unavailable
from strictstream.stream.kafka.clients import get_client_properties
from strictstream.stream.kafka.consumer import GroupConsumer, InputLostError, MembershipMonitor
from strictstream.stream.kafka.executor import ClientThread, wait_for_event
from strictstream.stream.kafka.group_offsets import AsyncGroupOffsetReader
from strictstream.stream.kafka.offsets import OffsetTracker
from strictstream.stream.kafka.topic_identity import (
    TopicGuard,
    TopicRecreatedError,
    create_run_id,
    drop_foreign_commits,
)
from strictstream.stream.kafka.topics import Topic
from strictstream.stream.observer import CommittedResult
from strictstream.stream.publisher import Publisher, WorkerContext
from strictstream.stream.records import Position, Record, Result
from strictstream.stream.redis.checkpoints import CheckpointStore
from strictstream.stream.redis.result_cache import CachedResult, ResultCache
from strictstream.stream.results import DeadLettered, ProcessingResult
from strictstream.stream.scheduler import Handler, Scheduler
from strictstream.stream.work_item import Partition, WorkItem

log = structlog.get_logger()


_TICK_SECONDS = 0.25
_CACHE_AFTER_SECONDS = 2
_LAG_SECONDS = 3
_TOPIC_CHECK_SECONDS = 3
_FLUSH_TIMEOUT_SECONDS = 2
_MIN_POLL_RECORDS = 250


class TopicProcessor:
    def __init__(
        self,
        context: WorkerContext,
        group: AsyncGroupOffsetReader,
        topic: Topic,
        checkpoints: CheckpointStore,
        handler: Handler,
        capacity: Callable[[], int],
    ) -> None:
        self._context, self._group, self._topic, self._checkpoints = context, group, topic, checkpoints
        self._reads_from_start = handler.reads_from_start
        self._loop = asyncio.get_running_loop()
        self._guard = TopicGuard(context.admin, topic)
        self.publisher = Publisher(context, group, topic.name, checkpoints, self._verify_topic_id)
        self.scheduler = Scheduler(
            handler,
            capacity=capacity,
            max_bytes=context.settings.max_held_bytes,
            publish=self.publisher.enqueue_items,
            on_rewound=self._on_rewound,
        )
        self.polled_at = time.monotonic()
        self.rebalancing = False
        self._partitions = self.scheduler.partitions
        self._result_cache = ResultCache(context.store, topic.id)
        self._obsolete_results: list[Position] = []
        self._thread = ClientThread(f"consumer of {group.name}")
        self._consumer = GroupConsumer(context.kafka, group.name, topic.name, self._on_assigned, self._on_revoked)
        properties = get_client_properties(context.kafka)
        max_poll_seconds = float(properties.get("max.poll.interval.ms", 300_000)) / 1000
        self.session_seconds = float(properties.get("session.timeout.ms", 45_000)) / 1000
        self._max_poll_delay = max_poll_seconds / 3
        self.membership = MembershipMonitor(self._consumer, group, max_poll_seconds + self.session_seconds)
        self._draining = False
        self._load_required = asyncio.Event()

    @property
    def kafka_down(self) -> bool:
        return self._group.unreachable or self.publisher.failing or self._guard.topic_missing

    def create_loops(self) -> list[Coroutine[Any, Any, None]]:
        """Return coroutines to run concurrently until the drain ends. Each ends only by raising."""
        publish = self.publisher.run(self._partitions.values(), lambda: self._consumer.membership, self._on_committed)
        monitor = self.membership.run(partial(self._thread.run_blocking, self._consumer.reconnect))
        return [
            self._consume_records(),
            publish,
            monitor,
            self._watch_topic_id(),
            self._load_partition_state(),
            self._run_periodic_tasks(),
            self._measure_lag(),
            self._checkpoints.save_periodically(),
        ]

    async def drain_partitions(self, timeout_seconds: float) -> None:
        self._draining = True
        await self._release_partitions(list(self._partitions.values()), timeout_seconds)

    def drop_partitions(self) -> None:
        """Drop all remaining partitions without committing."""
        self._draining = True
        for partition in list(self._partitions.values()):
            self.scheduler.stop_admitting(partition)
            self.scheduler.drop_partition(partition)

    async def close(self) -> None:
        self._guard.close()
        await asyncio.gather(self._thread.close(self._consumer.close), self.publisher.close(), self._group.close())

    async def _consume_records(self) -> None:
        scheduler, consumer = self.scheduler, self._consumer
        await self._thread.run_blocking(consumer.join_group)
        saturated = False
        while True:
            # Pausing discards prefetched records, so wait briefly for capacity before pausing.
            while scheduler.fetch_capacity <= 0 and not saturated:
                scheduler.capacity_available.clear()
                await wait_for_event(scheduler.capacity_available, _TICK_SECONDS)
                if not scheduler.capacity_available.is_set():
                    await self._thread.run_blocking(consumer.refresh_membership)
                saturated = time.monotonic() - self.polled_at > min(2, self._max_poll_delay)
            saturated = saturated and scheduler.fetch_capacity <= 0
            paused = {
                number
                for number, partition in self._partitions.items()
                if saturated or partition.blocked or partition.fetch_paused or partition.revoking
            }
            try:
                polled = await self._thread.run_blocking(
                    consumer.poll_records, max(_MIN_POLL_RECORDS, scheduler.fetch_capacity), paused
                )
            except InputLostError:
                with suppress(Unavailable):
                    await self._verify_topic_id()  # A recreated topic also reports an offset out of range.
                raise
            self.polled_at = time.monotonic()
            scheduler.enqueue_records(polled.records, polled.ends)

    async def _verify_topic_id(self) -> None:
        try:
            await self._guard.verify_topic_id()
        except TopicRecreatedError:
            self.drop_partitions()
            raise

    async def _watch_topic_id(self) -> None:
        while True:
            await asyncio.sleep(_TOPIC_CHECK_SECONDS)
            with suppress(Unavailable):
                await self._verify_topic_id()

    # Both rebalance callbacks run on the consumer's thread, and block until the event loop has handled them.

    def _on_assigned(self, numbers: list[int]) -> dict[int, int]:
        return {} if self._draining else self._run_on_event_loop(self._assign_partitions(numbers), {})

    def _on_revoked(self, numbers: list[int], lost: bool) -> None:
        if not self._draining or self._partitions:
            self._run_on_event_loop(self._revoke_partitions(numbers, lost), None)

    def _run_on_event_loop[T](self, coroutine: Coroutine[Any, Any, T], default: T) -> T:
        result = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        self.rebalancing = True
        try:
            while not (self._draining and not self._partitions):
                self._consumer.refresh_membership()  # Transactions continue during the callback.
                with suppress(TimeoutError):
                    return result.result(0.1)
            result.cancel()
            return default
        finally:
            self.polled_at, self.rebalancing = time.monotonic(), False

    async def _assign_partitions(self, numbers: list[int]) -> dict[int, int]:
        trackers = await self._find_starts(numbers)
        if self._draining:
            return {}
        for number, (tracker, start) in trackers.items():
            self._partitions[number] = Partition(number, tracker, start, self.scheduler.load)
            # The previous owner may have crashed before it saved this checkpoint.
            self._checkpoints.record_checkpoint(number, tracker.committed)
        self._load_required.set()
        self.publisher.enqueue_items([])
        log.info("partitions_assigned", topic=self._topic.name, partitions=sorted(numbers))
        return {number: start for number, (_, start) in trackers.items()}

    async def _find_starts(self, numbers: list[int]) -> dict[int, tuple[OffsetTracker, int]]:
        group, name = self._group, self._topic.name
        commits = drop_foreign_commits(await group.fetch_commits(numbers), self._topic.id)
        start_offsets = await group.fetch_offsets(numbers, end=False)
        starts = {}
        for number, (committed, checkpoint) in commits.items():
            offset, first = start_offsets[number] if committed is None else committed, start_offsets[number]
            if offset < first:
                detail = f"offsets {offset} to {first - 1} were deleted before they had an outcome"
                raise InputLostError(name, number, group.name, detail)
            starts[number] = (
                OffsetTracker(offset, checkpoint, create_run_id(self._topic.id)),
                first if self._reads_from_start else offset,
            )
        return starts

    async def _load_partition_state(self) -> None:
        """Load checkpoints and cached results for new partitions, whose records are not admitted until then."""
        while True:
            await self._load_required.wait()
            self._load_required.clear()
            partitions = [partition for partition in self._partitions.values() if not partition.loaded]
            new_runs = {each.number: each.tracker.committed.run for each in partitions if each.starts_run}
            history = await self._checkpoints.load_history_after_reset(new_runs)
            for partition in partitions:
                committed = partition.tracker.committed
                partition.history = [
                    checkpoint
                    for checkpoint in history[partition.number]
                    if checkpoint.end > committed.offset
                    and (checkpoint.run != committed.run or checkpoint.serial > committed.serial)
                ]
                for offset, cached_result in (await self._result_cache.load_results(partition.number)).items():
                    if offset < committed.offset or committed.is_completed(offset):
                        self._obsolete_results.append(Position(self._topic.name, partition.number, offset))
                    else:
                        partition.cached_results[offset] = cached_result
                partition.loaded = True
            self.scheduler.schedule_records()

    async def _revoke_partitions(self, numbers: list[int], lost: bool) -> None:
        partitions = [self._partitions[number] for number in numbers if number in self._partitions]
        log.info("partitions_lost" if lost else "partitions_revoked", topic=self._topic.name, partitions=numbers)
        timeout_seconds = min(self._context.settings.handover_seconds, self._max_poll_delay)
        await self._release_partitions(partitions, None if lost else timeout_seconds)

    async def _release_partitions(self, partitions: list[Partition], timeout_seconds: float | None) -> None:
        """Wait up to `timeout_seconds` for open items and commit them, then drop the rest. None skips the wait."""
        for partition in partitions:
            self.scheduler.stop_admitting(partition)
        if timeout_seconds is not None:
            await _wait_until(lambda: not any(partition.open for partition in partitions), timeout_seconds)
            await _wait_until(partial(self.publisher.is_flushed, partitions), _FLUSH_TIMEOUT_SECONDS)
        abandoned = [
            item for partition in partitions if partition.owned for item in self.scheduler.drop_partition(partition)
        ]
        for item in abandoned:
            item.observer.finish_record(None)
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_TIMEOUT_SECONDS):
                await asyncio.gather(self._checkpoints.save_checkpoints(), self._cache_results(abandoned))

    async def _run_periodic_tasks(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self.scheduler.schedule_records()  # The capacity may have changed.
            cutoff = time.monotonic() - _CACHE_AFTER_SECONDS
            waiting = [item for item, since in self.scheduler.uncached.items() if since < cutoff]
            for item in waiting:
                del self.scheduler.uncached[item]
            await self._cache_results(waiting)

    async def _cache_results(self, items: Iterable[WorkItem]) -> None:
        results = []
        for item in items:
            result = item.result
            if (
                not item.is_cached
                and isinstance(result, ProcessingResult)
                and not result.context.needs_classification
                and result.outcome
                and result.outcome.attempts
            ):
                item.is_cached = True
                cached_result = CachedResult.from_outcome(result.context.source.sha256, result.outcome)
                results.append((item.record.position, cached_result))
        obsolete, self._obsolete_results = self._obsolete_results, []
        await self._result_cache.update_results(results, obsolete)

    async def _measure_lag(self) -> None:
        """Poll end offsets, because a paused consumer does not update them."""
        while True:
            await asyncio.sleep(_LAG_SECONDS)
            if not (partitions := dict(self._partitions)):
                continue
            for number, end in (await self._group.fetch_offsets(partitions, end=True)).items():
                partitions[number].end = end

    def _on_committed(self, partition: Partition, items: list[WorkItem]) -> None:
        self._checkpoints.record_checkpoint(partition.number, partition.tracker.committed)
        if not partition.owned:
            return  # Revoked during the transaction; its items were already dropped.
        self.scheduler.remove_items(partition, items)
        for item in items:
            if item.is_cached:
                self._obsolete_results.append(item.record.position)
            for result in item.document_results:
                item.observer.finish_record(self._summarize_result(result, item.record.timestamp))
        self.scheduler.schedule_records()

    def _summarize_result(self, result: ProcessingResult, sent_at: float) -> CommittedResult:
        context = result.context
        schema = context.schema if context.schema in self._context.schemas else None
        reason = result.failure.reason if isinstance(result, DeadLettered) else None
        action = context.decision.action if context.decision else None
        return CommittedResult(
            result.kind, context.id, schema, result.outcome, reason, action, context.replays, sent_at, context.tenant
        )

    def _on_rewound(self, record: Record) -> None:
        result = CommittedResult(Result.REWOUND, None, None, None, None, None, 0, record.timestamp)
        self._context.observer.start_record(record.position, None).finish_record(result)


async def _wait_until(condition: Callable[[], bool], timeout_seconds: float) -> None:
    deadline = time.monotonic() + timeout_seconds
    while not condition() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
