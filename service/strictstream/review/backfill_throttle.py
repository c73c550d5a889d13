"""Sizes a backfill's batches, so that live traffic keeps its model capacity and its share of the daily cap."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from strictstream.models.errors import ErrorCause
from strictstream.models.rate_limit import RateLimiter
from strictstream.settings import Settings
from strictstream.stream.kafka.clients import connect_admin
from strictstream.stream.kafka.group_offsets import GroupOffsetReader
from strictstream.stream.kafka.topics import list_partitions
from strictstream.stream.redis.client import create_redis_client

_POLL_SECONDS = 1
_SPEND_DELAY_SECONDS = 1.5  # A worker adds its spending to Redis every second.


@dataclass(frozen=True, slots=True)
class BackfillLimits:
    max_in_flight: int
    max_lag: int  # Input records that no worker has started.
    cap_share: float  # Of each `max_usd_per_day`.


@dataclass(slots=True)
class _DailyBudget:
    model: str
    limit: Decimal
    limiter: RateLimiter
    spent: Decimal = Decimal(0)  # Today, by live traffic and backfills together.
    document_cost: Decimal = Decimal(0)  # In the last batch. It includes live spending, and so is an upper bound.


class BackfillThrottle:
    def __init__(self, settings: Settings, limits: BackfillLimits, report: Callable[[str], None]) -> None:
        kafka = self._kafka = settings.kafka
        self._limits, self._report = limits, report
        self._batch_size = 1  # Doubles with each batch, because the cost of a document is unknown at first.
        self._admin = connect_admin(kafka)
        self._offsets = GroupOffsetReader(kafka, kafka.group, kafka.input_topic)
        self._runner, self._redis = asyncio.Runner(), create_redis_client(settings.redis)
        self._budgets = [
            _DailyBudget(entry.model, cap * Decimal(str(limits.cap_share)), RateLimiter(entry, self._redis))
            for entry in settings.models
            if (cap := entry.max_usd_per_day) is not None
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with closing(self._offsets), self._runner:
            self._runner.run(self._redis.aclose())

    def wait_for_capacity(self, poll: Callable[[float], None]) -> int:
        """Return the size of the next batch. While it would be 0, call `poll` with a timeout in seconds."""
        reported = None
        while cause := self._find_wait_cause():
            if cause != reported:
                self._report(f"Paused: {(reported := cause)}")
            retry_at = time.monotonic() + _POLL_SECONDS
            while time.monotonic() < retry_at:
                poll(_POLL_SECONDS)
        priced = (budget for budget in self._budgets if budget.document_cost)
        affordable_counts = [int((budget.limit - budget.spent) / budget.document_cost) for budget in priced]
        return max(1, min([self._batch_size, *affordable_counts]))

    def record_batch(self, document_count: int) -> None:
        self._batch_size = min(2 * document_count, self._limits.max_in_flight)
        time.sleep(_SPEND_DELAY_SECONDS if self._budgets else 0)
        for budget in self._budgets:
            spent_before = budget.spent
            if self._read_spending(budget) and budget.spent > spent_before:
                budget.document_cost = (budget.spent - spent_before) / document_count

    def _find_wait_cause(self) -> str | None:
        if self._count_unstarted_records() > self._limits.max_lag:
            return f"more than {self._limits.max_lag} live records wait for a worker (--max-lag)"
        for budget in self._budgets:
            if not self._read_spending(budget):
                return "Redis is unreachable, so today's spending is unknown"
            if budget.spent >= budget.limit:
                return f"{budget.model} has cost ${budget.limit} or more today (--cap-share); resuming at 00:00 UTC"
        return None

    def _read_spending(self, budget: _DailyBudget) -> bool:
        """Update `budget.spent`, and return whether Redis answered."""
        self._runner.run(budget.limiter.sync_ledger())
        budget.spent = budget.limiter.spent_today or Decimal(0)
        return budget.limiter.paused is not ErrorCause.REDIS

    def _count_unstarted_records(self) -> int:
        partitions = [number for _, number in self._admin.call(list_partitions, [self._kafka.input_topic])]
        commits = self._offsets.fetch_commits(partitions)
        starts, ends = (self._offsets.fetch_offsets(partitions, end=end) for end in (False, True))
        return sum(
            max(0, ends[number] - max(starts[number], checkpoint.end if checkpoint else offset or 0))
            for number, (offset, checkpoint) in commits.items()
        )
