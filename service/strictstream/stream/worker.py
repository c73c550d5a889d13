"""The stream worker: runs one topic processor for documents and one for decisions, from startup to drain."""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any

import structlog
from redis.asyncio import Redis

from strictstream.core.errors import SettingsError
from strictstream.stream.example_sync import sync_examples
from strictstream.stream.handlers.decisions import DecisionHandler
from strictstream.stream.handlers.documents import InputHandler
from strictstream.stream.handlers.processing import DocumentProcessor
from strictstream.stream.kafka.clients import ReconnectingAdmin, connect_admin
from strictstream.stream.kafka.executor import call_with_retry, wait_for_event
from strictstream.stream.kafka.group_offsets import AsyncGroupOffsetReader
from strictstream.stream.kafka.topic_identity import apply_offset_reset
from strictstream.stream.kafka.topics import Topic, ensure_topics, find_retention_problems, get_cluster_id
from strictstream.stream.observer import NullObserver, Observer, WorkerStatus
from strictstream.stream.pipeline import Pipeline
from strictstream.stream.processor import TopicProcessor
from strictstream.stream.publisher import WorkerContext
from strictstream.stream.records import EventEncoder, encode_json
from strictstream.stream.redis.checkpoints import CheckpointStore
from strictstream.stream.redis.claim_cache import ClaimCache
from strictstream.stream.redis.claim_log import ClaimLog
from strictstream.stream.redis.client import RedisStore
from strictstream.stream.redis.deduplication import Deduplicator, to_ttl_seconds
from strictstream.stream.settings import KafkaSettings, WorkerSettings
from strictstream.stream.sinks import EventSerializer
from strictstream.stream.template_sync import read_templates, write_templates

log = structlog.get_logger()

_STALLED_SECONDS = 120
_CASES_SECONDS = 10  # Startup timeout for loading the few-shot examples and the templates.
_MIN_DECISION_CAPACITY = 32  # Discards and corrections need no model, so they ignore model capacity.


def _is_alive(processor: TopicProcessor, now: float) -> bool:
    polling = processor.rebalancing or now - processor.polled_at < _STALLED_SECONDS
    # A join can wait one session timeout for a dead member to expire.
    return polling and processor.membership.excluded_seconds < max(_STALLED_SECONDS, 2 * processor.session_seconds)


class StreamWorker:
    def __init__(
        self,
        kafka: KafkaSettings,
        settings: WorkerSettings,
        pipeline: Pipeline,
        redis: Redis,
        observer: Observer | None = None,
        encode: EventEncoder = encode_json,
    ) -> None:
        if unknown := sorted(kafka.output_topics.keys() - pipeline.schemas.keys()):
            known = ", ".join(pipeline.schemas)
            raise SettingsError(f"[kafka] output_topics names {unknown[0]}, which is not a configured schema: {known}")
        self._kafka, self._settings, self._pipeline, self._redis = kafka, settings, pipeline, redis
        self._observer, self._encode = observer or NullObserver(), encode
        self._store: RedisStore | None = None
        self._cache: ClaimCache | None = None
        self._processors: list[TopicProcessor] = []  # Documents, then decisions.
        self._running: set[asyncio.Future[Any]] = set()
        self._stopping = False

    async def run(self, stop: asyncio.Event) -> None:
        """Return after `stop` is set and the drain ends. On a fatal error, drain and then raise it."""
        async with AsyncExitStack() as cleanup:
            stopped = self._spawn_task(stop.wait())
            starting = self._spawn_task(self._start_processors(cleanup))
            try:
                ended, _ = await asyncio.wait([starting, stopped], return_when=asyncio.FIRST_COMPLETED)
                if starting in ended and not starting.exception():
                    ended, _ = await asyncio.wait(self._running - {starting}, return_when=asyncio.FIRST_COMPLETED)
                self._stopping = True
                starting.cancel()
                await asyncio.gather(
                    *(processor.drain_partitions(self._settings.drain_seconds) for processor in self._processors)
                )
            finally:
                self._stopping = True
                for processor in self._processors:
                    processor.drop_partitions()
                for task in self._running:
                    task.cancel()
                await asyncio.gather(*self._running, return_exceptions=True)
                await asyncio.gather(*(processor.close() for processor in self._processors))
        for task in ended:
            task.result()

    def get_status(self) -> WorkerStatus:
        now = time.monotonic()
        schedulers = [processor.scheduler for processor in self._processors]
        partitions = [partition for scheduler in schedulers for partition in list(scheduler.partitions.values())]
        oldest = [partition.oldest_read_at for partition in partitions]
        return WorkerStatus(
            alive=self._stopping or all(_is_alive(processor, now) for processor in self._processors),
            ready=self._in_group and not self._stopping,
            in_group=self._in_group,
            blocked_seconds={
                partition.number: partition.blocked_seconds
                for scheduler in schedulers[:1]
                for partition in scheduler.partitions.values()
            },
            paused=self._get_pause_reason(),
            lag={
                partition.number: partition.lag
                for scheduler in schedulers[:1]
                for partition in scheduler.partitions.values()
            },
            oldest_unfinished_seconds=now - min(filter(None, oldest), default=now),
            in_flight=sum(scheduler.load.running for scheduler in schedulers),
            in_flight_limit=self._get_in_flight_limit(),
            held=sum(len(partition.queued) + len(partition.open) for partition in partitions),
            held_bytes=sum(scheduler.load.queued_bytes + scheduler.load.open_bytes for scheduler in schedulers),
            transactions=sum(processor.publisher.commit_count for processor in self._processors),
            failed_transactions=sum(processor.publisher.failure_count for processor in self._processors),
            template_counts=dict(self._pipeline.templates.counts) if self._pipeline.templates else {},
            claim_rebuilds=self._cache.rebuild_count if self._cache else 0,
        )

    @property
    def _in_group(self) -> bool:
        return bool(self._processors) and all(processor.membership.in_group for processor in self._processors)

    def _get_pause_reason(self) -> str | None:
        if self._stopping:
            return "draining"
        if self._store and self._store.is_down:
            return "redis"
        if not self._processors:
            return "starting"
        if self._cache and not self._cache.is_valid:
            return "rebuild"
        documents = self._processors[0]
        if documents.kafka_down:
            return "kafka"
        if cause := self._pipeline.paused:
            return cause
        if not documents.membership.in_group:
            return "group"
        if any(partition.exceeds_byte_limit for partition in documents.scheduler.partitions.values()):
            return "bytes"
        return (
            "done_map"
            if any(partition.offset_map_full for partition in documents.scheduler.partitions.values())
            else None
        )

    def _get_in_flight_limit(self) -> int:
        # Exceed the models' capacity, so that a freed slot does not wait for the batches in claims, parsing and checks.
        capacity = self._pipeline.capacity
        return min(capacity + capacity // 2 + 1, self._settings.max_in_flight)

    def _connect_kafka(self) -> tuple[ReconnectingAdmin, str, dict[str, Topic]]:
        admin = connect_admin(self._kafka, timeout=3)
        return admin, admin.call(get_cluster_id), admin.call(ensure_topics, self._kafka, self._settings.claim_days)

    async def _start_processors(self, cleanup: AsyncExitStack) -> None:
        kafka, settings, pipeline = self._kafka, self._settings, self._pipeline
        admin, cluster, topics = await call_with_retry(self._connect_kafka)
        for problem in find_retention_problems(kafka, topics, settings.claim_days):
            log.warning("unsafe_retention", detail=problem)
        cases_read = asyncio.Event()
        if settings.learn:
            self._spawn_task(sync_examples(kafka, pipeline, cases_read))
        else:
            cases_read.set()
        loaded = asyncio.Event() if pipeline.templates else cases_read
        if templates := pipeline.templates:
            templates.start_sharing()
            self._spawn_task(read_templates(kafka, templates, cases_read, loaded))
            self._spawn_task(write_templates(kafka, templates))
        store = self._store = RedisStore(self._redis, (cluster, topics[kafka.input_topic].id, kafka.group))
        keyed_schemas = [name for name, schema in pipeline.schemas.items() if schema.key_definition]
        claim_log = ClaimLog(kafka, admin, store, keyed_schemas)
        cache = self._cache = ClaimCache(store, claim_log, topics[kafka.claims_topic].id)
        await cache.ensure_valid()
        self._spawn_task(cache.watch_redis())
        self._spawn_task(cache.update_watermark())
        await wait_for_event(loaded, _CASES_SECONDS)

        seconds = to_ttl_seconds(settings.claim_days)
        names = {kafka.input_topic: kafka.group, kafka.decisions_topic: kafka.decisions_group}
        groups = {topic: AsyncGroupOffsetReader(kafka, name, topic) for topic, name in names.items()}
        await apply_offset_reset(kafka, topics[kafka.input_topic], *groups.values())
        checkpoints = {
            topic: CheckpointStore(store, cache, group, topics[topic].id, seconds) for topic, group in groups.items()
        }
        deduplicator = Deduplicator(store, cache, checkpoints[kafka.input_topic], settings, pipeline.schemas)
        cleanup.callback(deduplicator.close)
        serializer = EventSerializer(kafka, self._encode, settings.audit_share)
        context = WorkerContext(
            kafka, settings, admin, topics, store, deduplicator, serializer, self._observer, frozenset(pipeline.schemas)
        )
        document_processor = DocumentProcessor(pipeline, deduplicator, self._observer)
        decisions = DecisionHandler(document_processor, kafka, topics[kafka.input_topic].id, learn=settings.learn)
        cleanup.push_async_callback(decisions.close)

        def get_document_capacity() -> int:
            return 0 if store.is_down or not cache.is_valid or pipeline.paused else self._get_in_flight_limit()

        def get_decision_capacity() -> int:
            return (
                0 if store.is_down or not cache.is_valid else max(_MIN_DECISION_CAPACITY, self._get_in_flight_limit())
            )

        for topic, handler, get_capacity in (
            (kafka.input_topic, InputHandler(document_processor, settings), get_document_capacity),
            (kafka.decisions_topic, decisions, get_decision_capacity),
        ):
            processor = TopicProcessor(context, groups[topic], topics[topic], checkpoints[topic], handler, get_capacity)
            self._processors.append(processor)
            self._running.add(processor.scheduler.crashed)
            for loop in processor.create_loops():
                self._spawn_task(loop)
        log.info("worker_started", group=kafka.group, input_topic=kafka.input_topic)

    def _spawn_task(self, loop: Coroutine[Any, Any, Any]) -> asyncio.Future[Any]:
        self._running.add(task := asyncio.create_task(loop))
        return task
