"""Admits records within the concurrency and byte limits, and releases finished ones in key order."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextvars import Context
from functools import partial
from typing import Any, Protocol

from strictstream.core.batching import BATCH_SIZE
from strictstream.core.document_scope import DocumentScope, document_scope
from strictstream.stream.records import Record
from strictstream.stream.results import IgnoredDecision, ProcessingResult, RoutedRecord
from strictstream.stream.work_item import Partition, TopicLoad, WorkItem

# Estimated memory per record beyond its own bytes: its task, and later its outcome with every reply.
_OVERHEAD_BYTES = 4096
_MIN_QUEUED_RECORDS = 500


class Handler(Protocol):
    ordered: bool  # Outcomes of one key are published in input order.
    reads_from_start: bool  # `parse_record` must also see completed records.

    def parse_record(self, record: Record) -> Any:
        """Called for each record in offset order. The return value is passed to `handle_record`."""

    async def handle_record(
        self, item: WorkItem, parsed: Any, /
    ) -> ProcessingResult | RoutedRecord | IgnoredDecision | None:
        """Return the result to publish, or None if there is nothing to write."""


class Scheduler:
    def __init__(
        self,
        handler: Handler,
        *,
        capacity: Callable[[], int],
        max_bytes: int,
        publish: Callable[[list[WorkItem]], None],
        on_rewound: Callable[[Record], None],
    ) -> None:
        """`capacity` returns the current concurrency limit; at 0, nothing starts."""
        self.load = TopicLoad()
        self.partitions: dict[int, Partition] = {}
        self.uncached: dict[WorkItem, float] = {}  # Finish times of uncached items that wait for key order.
        self.capacity_available = asyncio.Event()
        self.crashed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._handler, self._get_capacity, self._max_bytes = handler, capacity, max_bytes
        self._publish, self._on_rewound = publish, on_rewound
        self._ready_partitions: deque[Partition] = deque()  # Round-robin queue.
        self._queued = 0  # In partitions that are not blocked.
        self._start_count = 0  # In this event loop iteration. Calls that start together also return as one burst.

    @property
    def fetch_capacity(self) -> int:
        """The number of additional records to fetch. Enough are queued to refill every slot at once."""
        if self.partitions and all(partition.fetch_paused for partition in self.partitions.values()):
            return 0
        return max(_MIN_QUEUED_RECORDS, self._get_capacity()) - self._queued

    def enqueue_records(self, records: Iterable[Record], ends: dict[int, int]) -> None:
        read_at = time.monotonic()
        for record in records:
            partition = self.partitions.get(record.partition)
            if partition and not partition.revoking and record.offset >= partition.read_to:
                partition.read_to = record.offset + 1
                partition.queued.append(item := WorkItem(record, partition, record.size + _OVERHEAD_BYTES, read_at))
                partition.add_queued_bytes(item.size)
        for number, end in ends.items():
            if (partition := self.partitions.get(number)) and not partition.revoking:
                partition.read_to = max(partition.read_to, end)
        self.schedule_records()

    def schedule_records(self) -> None:
        """Recompute each partition's limits, and start the records that fit."""
        self._queued = 0
        scheduled = set(self._ready_partitions)
        held_bytes = {other: other.queued_bytes + other.open_bytes for other in self.partitions.values()}
        shared_bytes = self._get_free_shared_bytes(held_bytes.values())
        for partition, byte_count in held_bytes.items():
            partition.fetch_paused = shared_bytes <= 0 and byte_count >= self._reserved_bytes
            partition.exceeds_byte_limit = bool(partition.queued) and not self._is_within_byte_limit(
                partition.queued[0]
            )
            if partition.queued:
                partition.offset_map_full = not partition.tracker.has_capacity(partition.queued[0].record.offset)
                if not partition.blocked:
                    self._queued += len(partition.queued)
                    if partition.loaded and partition not in scheduled:
                        self._ready_partitions.append(partition)
            elif not partition.revoking:
                partition.tracker.advance_to(partition.read_to)
        self._start_ready_records()

    def remove_items(self, partition: Partition, items: list[WorkItem]) -> None:
        for item in items:
            del partition.open[item.record.offset]
            self.uncached.pop(item, None)
            partition.add_open_bytes(-item.size)
        if items:
            partition.committed_at = time.monotonic()

    def stop_admitting(self, partition: Partition) -> None:
        partition.revoking = True
        partition.add_queued_bytes(-partition.queued_bytes)
        partition.queued.clear()
        self.schedule_records()

    def drop_partition(self, partition: Partition) -> list[WorkItem]:
        """Cancel and return the uncommitted items of `partition`, and stop tracking it."""
        partition.owned = False
        del self.partitions[partition.number]
        abandoned = list(partition.open.values())
        for item in abandoned:
            if item.task:
                item.task.cancel()
                item.task = None
                self._release_slot(item)
        self.remove_items(partition, abandoned)
        self.schedule_records()
        return abandoned

    @property
    def _reserved_bytes(self) -> int:
        """Half of `max_bytes` is reserved in equal parts, so that no partition can take another's."""
        return max(1, self._max_bytes // (2 * max(1, len(self.partitions))))

    def _get_free_shared_bytes(self, byte_counts: Iterable[int]) -> int:
        reserved_bytes = self._reserved_bytes
        return self._max_bytes - sum(max(reserved_bytes, byte_count) for byte_count in byte_counts)

    def _is_within_byte_limit(self, item: WorkItem) -> bool:
        partition = item.partition
        if not partition.open_bytes or self.load.open_bytes + item.size <= self._max_bytes // 2:
            return True
        required_bytes = partition.open_bytes + item.size
        others = (other.open_bytes for other in self.partitions.values() if other is not partition)
        return required_bytes <= max(self._reserved_bytes, self._get_free_shared_bytes(others))

    def _start_ready_records(self) -> None:
        load, ready_partitions, capacity = self.load, self._ready_partitions, self._get_capacity()
        while ready_partitions and load.running < capacity and self._start_count < BATCH_SIZE:
            partition = ready_partitions[0]
            if not partition.queued or partition.blocked:
                ready_partitions.popleft()
            elif not partition.tracker.has_capacity((item := partition.queued[0]).record.offset):
                partition.offset_map_full = True
                self._queued -= len(ready_partitions.popleft().queued)
            elif not self._is_within_byte_limit(item):
                partition.exceeds_byte_limit = True
                self._queued -= len(ready_partitions.popleft().queued)
            else:
                partition.queued.popleft()
                self._queued -= 1
                partition.add_queued_bytes(-item.size)
                self._start_record(item)
                ready_partitions.rotate(-1)
        if self.fetch_capacity > 0:
            self.capacity_available.set()

    def _start_record(self, item: WorkItem) -> None:
        record, partition = item.record, item.partition
        parsed = self._handler.parse_record(record)
        if not partition.tracker.admit_offset(record.offset):
            return
        partition.admit_record(item, ordered=self._handler.ordered)
        partition.add_open_bytes(item.size)
        if partition.cached_results:
            item.cached_result = partition.cached_results.pop(record.offset, None)
            item.is_cached = item.cached_result is not None
        if partition.history and any(earlier.is_completed(record.offset) for earlier in partition.history):
            item.finished = True
            self._on_rewound(record)
            self._publish(partition.release_ordered(item))
        else:
            self.load.running += 1
            item.holds_slot = True
            item.task = asyncio.create_task(self._run_handler(item, parsed), context=Context())
            if not self._start_count:
                asyncio.get_running_loop().call_soon(self._reset_start_count)
            self._start_count += 1

    def _reset_start_count(self) -> None:
        self._start_count = 0
        self._start_ready_records()

    def _release_slot(self, item: WorkItem) -> None:
        self.load.running -= item.holds_slot
        item.holds_slot = False

    def _release_slot_early(self, item: WorkItem) -> None:
        if item.holds_slot:
            self._release_slot(item)
            self._start_ready_records()

    async def _run_handler(self, item: WorkItem, parsed: Any) -> None:
        document_scope.set(
            DocumentScope(max_validator_calls=None, release_slot=partial(self._release_slot_early, item))
        )
        try:
            item.result = await self._handler.handle_record(item, parsed)
        except Exception as error:
            # Handlers return document failures as results, so this is an internal error.
            if not self.crashed.done():
                self.crashed.set_exception(error)
            return
        if not item.partition.owned:
            return
        item.task, item.finished = None, True
        self._release_slot(item)
        if released := item.partition.release_ordered(item):
            self._publish(released)
        elif not item.is_cached:
            self.uncached[item] = time.monotonic()
        self._start_ready_records()
