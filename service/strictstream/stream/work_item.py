"""In-memory state of consumed records and of the partitions that they belong to."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

from strictstream.stream.kafka.offsets import Checkpoint, OffsetTracker
from strictstream.stream.observer import NullObserver, RecordObserver
from strictstream.stream.records import Record
from strictstream.stream.redis.result_cache import CachedResult
from strictstream.stream.results import IgnoredDecision, ProcessingResult, RoutedRecord

_NULL_OBSERVER = NullObserver()


@dataclass(slots=True, weakref_slot=True, eq=False)
class WorkItem:
    record: Record
    partition: Partition
    size: int  # Estimated memory use in bytes.
    read_at: float  # Monotonic time.
    task: asyncio.Task[None] | None = None  # Set while the handler runs.
    holds_slot: bool = False  # Counted in `TopicLoad.running`. Released early while it waits for a validator.
    observer: RecordObserver = _NULL_OBSERVER
    cached_result: CachedResult | None = None  # From the partition's previous owner.
    is_cached: bool = False  # The result cache has its outcome.
    finished: bool = False
    result: ProcessingResult | RoutedRecord | IgnoredDecision | None = None  # None if there is nothing to write.

    @property
    def document_results(self) -> tuple[ProcessingResult, ...]:
        """One result for each document in the record."""
        if isinstance(self.result, RoutedRecord):
            return self.result.results
        return (self.result,) if isinstance(self.result, ProcessingResult) else ()

    def map_results(self, function: Callable[[ProcessingResult], ProcessingResult]) -> None:
        if isinstance(self.result, RoutedRecord):
            self.result = replace(self.result, results=tuple(map(function, self.result.results)))
        elif isinstance(self.result, ProcessingResult):
            self.result = function(self.result)


@dataclass(slots=True)
class TopicLoad:
    """Totals over all partitions of a topic."""

    running: int = 0
    queued_bytes: int = 0
    open_bytes: int = 0


class Partition:
    """State for one assignment. A reassignment creates a new object, so earlier work items stay unowned."""

    def __init__(self, number: int, tracker: OffsetTracker, start: int, load: TopicLoad) -> None:
        self.load = load
        self.number = number
        self.tracker = tracker
        self.read_to = start  # The consumer's position.
        self.end = start  # The log end offset at the last check.
        self.queued: deque[WorkItem] = deque()  # Consumed and not yet admitted.
        self.open: dict[int, WorkItem] = {}  # Admitted and not yet committed, in offset order.
        self.history: list[Checkpoint] = []  # After a rewind, earlier runs that extend past `start`.
        self.cached_results: dict[int, CachedResult] = {}
        self.starts_run = not tracker.committed.serial  # The group has no checkpoint, as after an offset reset.
        self.loaded = False  # `history` and `cached_results` have been loaded from Redis.
        self.offset_map_full = False  # The offset map has no capacity for the next record.
        self.queued_bytes = self.open_bytes = 0
        self.exceeds_byte_limit = False  # The next record does not fit in the partition's part of `max_held_bytes`.
        self.fetch_paused = False  # Its queued and open records fill that part, so fetching is paused.
        self.committed_at = 0.0  # Monotonic time of the last committed outcome.
        self.revoking = False
        self.owned = True
        self._key_queues: dict[bytes, deque[WorkItem]] = {}

    @property
    def lag(self) -> int:
        return max(0, self.end - self.read_to) + len(self.queued) + len(self.open)

    @property
    def oldest_read_at(self) -> float | None:
        return next((item.read_at for item in chain(self.open.values(), self.queued)), None)

    @property
    def blocked(self) -> bool:
        return self.offset_map_full or self.exceeds_byte_limit

    @property
    def blocked_seconds(self) -> float:
        """For a partition that can start no record, the time without a committed outcome. Otherwise 0."""
        read_at = self.oldest_read_at
        if read_at is None or not (self.blocked or self.fetch_paused):
            return 0
        return time.monotonic() - max(read_at, self.committed_at)

    def add_queued_bytes(self, byte_count: int) -> None:
        self.queued_bytes += byte_count
        self.load.queued_bytes += byte_count

    def add_open_bytes(self, byte_count: int) -> None:
        self.open_bytes += byte_count
        self.load.open_bytes += byte_count

    def admit_record(self, item: WorkItem, *, ordered: bool) -> None:
        self.open[item.record.offset] = item
        if ordered and (key := item.record.key) is not None:
            if key in self._key_queues:
                self._key_queues[key].append(item)
            else:
                self._key_queues[key] = deque((item,))

    def release_ordered(self, item: WorkItem) -> list[WorkItem]:
        """Return the items that can be published, in key order, now that `item` has finished."""
        key = item.record.key
        if key is None or (key_queue := self._key_queues.get(key)) is None:
            return [item]
        released = []
        while key_queue and key_queue[0].finished:
            released.append(key_queue.popleft())
        if not key_queue:
            del self._key_queues[key]
        return released
