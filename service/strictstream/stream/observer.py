"""The interface to telemetry: per-record hooks, and a snapshot of the worker's state."""

from dataclasses import dataclass, field
from typing import Protocol

from strictstream.core.outcome import Outcome, Reason
from strictstream.stream.records import Action, Position, Result


@dataclass(slots=True)
class CommittedResult:
    """The committed result of an input record or a decision."""

    result: Result
    id: str | None
    schema: str | None  # None unless it is one of the configured names.
    outcome: (
        Outcome | None
    )  # The pipeline's outcome. For a business key conflict it is `Extracted`, and `reason` is set.
    reason: Reason | None  # Set for a dead letter.
    action: Action | None  # None for an input record.
    replays: int
    sent_at: float  # The record's timestamp, as Unix time.
    tenant: str | None = None


class RecordObserver(Protocol):
    @property
    def traceparent(self) -> str | None:
        """For the event's header or the dead letter's report. None keeps the incoming header."""

    def finish_record(self, result: CommittedResult | None) -> None:
        """Called outside the record's task: once per document after the commit, or with None after a revocation."""


class Observer(Protocol):
    def start_record(self, source: Position, traceparent: str | None) -> RecordObserver:
        """Called inside the record's own task, so context variables set here reach extraction."""


class NullObserver:
    """A no-op `Observer` and `RecordObserver`."""

    traceparent = None

    def start_record(self, source: Position, traceparent: str | None) -> RecordObserver:
        return self

    def finish_record(self, result: CommittedResult | None) -> None:
        pass


@dataclass(frozen=True, slots=True)
class WorkerStatus:
    alive: bool  # False only when the worker's loops have stalled, or it cannot join a reachable group.
    ready: bool  # In its groups and not stopping. Stays true during a model or Redis outage.
    paused: str | None  # starting, draining, kafka, group, redis, rebuild, bytes, done_map, or the pipeline's cause.
    lag: dict[int, int]  # Records without a committed outcome, by owned input partition.
    oldest_unfinished_seconds: float  # Age of the oldest uncommitted record since it was consumed, or 0.
    in_flight: int  # Being extracted.
    in_flight_limit: int
    held: int  # Consumed and uncommitted: queued, in flight, or waiting for key order.
    held_bytes: int
    transactions: int  # Committed since startup.
    failed_transactions: int
    claim_rebuilds: int = 0  # Times that this worker has rebuilt Redis from the claims topic.
    template_counts: dict[tuple[str, str], int] = field(default_factory=dict)  # By schema and result.
    in_group: bool = False  # A member of both groups, apart from short rebalances.
    blocked_seconds: dict[int, float] = field(default_factory=dict)  # `Partition.blocked_seconds` by input partition.
