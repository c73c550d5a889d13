"""One server of a pool, with its in-flight requests and health state."""

import asyncio
import math
import time
from dataclasses import dataclass
from zlib import crc32

from strictstream.models.errors import ACCOUNT_ERRORS, BUSY_ERRORS, ErrorCause, ProviderError
from strictstream.models.providers.metadata import ServerMetadata
from strictstream.models.transport import Endpoint

_FAILURES_TO_EJECT = 3
_STALL_SECONDS = 10
_SAME_BURST_SECONDS = 1  # Requests sent within this interval may reach the server in any order.
_MIN_STALLED_REQUESTS = 8
# Marks a new replica that may only be busy or loading its model. Start-up does not wait for it.
SLOW_TO_START = ProviderError(ErrorCause.TIMEOUT, "no response yet")


@dataclass(slots=True, eq=False)
class InFlightRequest:
    """One periodic check enforces every `deadline`, which is cheaper than a timer per request."""

    deadline: asyncio.Timeout
    started: float
    cancellable: bool
    waited: float = 0.0  # Accumulated per check, so that a stall of this process does not count.
    cancelled: bool = False

    def expire_deadline(self) -> None:
        if self.deadline.when() is None:
            self.deadline.reschedule(0)


class Replica:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.hash_key = crc32(endpoint.name.encode())  # Stable across processes, unlike hash(str).
        self.in_flight: dict[InFlightRequest, None] = {}  # Oldest first.
        self.healthy = True
        self.error: ProviderError | None = None  # None while it is healthy or awaits its first probe.
        self.verified = False
        self.probed_at = 0.0  # When the last successful probe started.
        self.probe_lock = asyncio.Lock()
        self.unverified_reply_count = 0  # Replies that wait for a probe, which needs the endpoint open.
        self.metadata: ServerMetadata | None = None
        self.failed_pings = 0
        self.health_checked_at = 0.0
        self.health_check_lock = asyncio.Lock()
        self.last_success = 0.0
        self.health_task: asyncio.Task[None] | None = None
        self._failures = 0
        self._peak_latency = 0.0
        self._earliest_success_start = math.inf
        self._last_ping = 0.0

    @property
    def cause(self) -> ErrorCause | None:
        return self.error.cause if self.error else None

    @property
    def has_failed(self) -> bool:
        return self.error not in (None, SLOW_TO_START)

    def record_success(self, attempt: InFlightRequest) -> None:
        self.last_success = now = time.monotonic()
        self._failures = 0
        self._peak_latency = max(now - attempt.started, self._peak_latency * 0.99)
        self._earliest_success_start = min(self._earliest_success_start, attempt.started)

    def record_failure(self, attempt: InFlightRequest, error: ProviderError) -> bool:
        """Return whether to eject the replica."""
        if error.cause in BUSY_ERRORS and self.in_flight and next(iter(self.in_flight)).started < attempt.started:
            return False  # A 429 or 503 with older requests in flight means saturation.
        self._failures += 1
        # Errors return faster than replies, so consecutive ones are expected under load.
        is_responding = error.cause is not ErrorCause.UNREACHABLE and time.monotonic() - self.last_success < 1
        return error.cause in ACCOUNT_ERRORS or (self._failures >= _FAILURES_TO_EJECT and not is_responding)

    def record_failed_ping(self, error: ProviderError) -> None:
        self.failed_pings += 1
        if error.cause is ErrorCause.UNREACHABLE:
            self.verified = False  # It may restart with other flags.

    def record_ping(self) -> None:
        self._failures = 0
        self._last_ping = time.monotonic()

    def expire_requests(self, timeout: float, interval: float) -> None:
        """Expire requests older than `timeout`. A request's timer resets while earlier ones complete: it is queued."""
        for attempt in self.in_flight:
            if self._earliest_success_start <= attempt.started + min(_SAME_BURST_SECONDS, timeout / 4):
                attempt.waited = 0
            elif attempt.waited >= timeout:
                attempt.expire_deadline()
            attempt.waited += interval
        self._earliest_success_start = math.inf

    @property
    def is_stalled(self) -> bool:
        """Whether it has requests in flight and has been inactive for unusually long."""
        if not self.in_flight:
            return False
        last_activity = max(self.last_success, self._last_ping, next(iter(self.in_flight)).started)
        return time.monotonic() - last_activity > max(_STALL_SECONDS, 3 * self._peak_latency)

    def cancel_stalled_requests(self, stalled_since: float, *, ping_lost: bool) -> None:
        """Cancel old requests after a successful ping, because the server has probably lost them.

        Each request is cancelled at most once, so a slow one still completes.
        """
        old = [attempt for attempt in self.in_flight if attempt.started < self._last_ping and attempt.cancellable]
        overdue = sum(attempt.started < stalled_since - _STALL_SECONDS / 2 for attempt in old)
        are_lost = ping_lost or (self._peak_latency and overdue >= _MIN_STALLED_REQUESTS)
        if are_lost and self.last_success < stalled_since:
            for attempt in old:
                attempt.cancelled = True
                attempt.expire_deadline()
