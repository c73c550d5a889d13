"""Sends one attempt, after waiting for a healthy replica, a concurrency slot and rate limit capacity."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from strictstream.core.batching import BatchGate
from strictstream.core.errors import Unavailable
from strictstream.models.balancer import LoadBalancer
from strictstream.models.call import Reply, Request, estimate_prompt_tokens
from strictstream.models.client import ModelClient
from strictstream.models.concurrency import AdaptiveLimit, ResizableSemaphore
from strictstream.models.errors import ACCOUNT_ERRORS, BUSY_ERRORS, CRASH_ERRORS, ERROR_HINTS, ErrorCause, ProviderError
from strictstream.models.probes import CapabilityProber
from strictstream.models.rate_limit import RateLimiter
from strictstream.models.replica import InFlightRequest, Replica

_DRAIN_POLL_SECONDS = 0.05


@dataclass(slots=True)
class AttemptHistory:
    """The state that a request carries from one attempt to the next."""

    preferred: Replica | None = None
    tried: tuple[Replica, ...] = ()  # In order of attempt.
    failed_pings: int = 0  # The last replica's count at the time of the attempt.
    cancellable: bool = True
    failed_after_seconds: float = 0.0  # The duration of the latest failed attempt.

    @property
    def saw_outage(self) -> bool:
        """Whether the last replica has failed a ping since the attempt."""
        return self.tried[-1].failed_pings != self.failed_pings


class Dispatcher:
    def __init__(
        self,
        client: ModelClient,
        balancer: LoadBalancer,
        rate_limiter: RateLimiter,
        prober: CapabilityProber,
        outage_timeout: float | None,
    ) -> None:
        self._client = client
        self._balancer = balancer
        self._rate_limiter = rate_limiter
        self._prober = prober
        self._outage_timeout = outage_timeout
        self._exclusive_history: AttemptHistory | None = None
        self._exclusive_ended = asyncio.Event()
        self.adaptive_limit = AdaptiveLimit(client.settings.max_concurrency)
        self.semaphore = ResizableSemaphore(self.adaptive_limit)
        self._reply_gate = BatchGate(lambda: self.semaphore.acquired)

    async def send_request(self, request: Request, history: AttemptHistory, *, exclusive: bool = False) -> Reply:
        """Raises ProviderError or ContextOverflowError. An `exclusive` request runs alone; callers serialize those."""
        if not exclusive:
            reply = await self._send_when_ready(request, history)
            await self._reply_gate.wait_for_batch()
            return reply
        self._exclusive_history, self._exclusive_ended = history, asyncio.Event()
        try:
            while any(replica.in_flight for replica in self._balancer.replicas):  # noqa: ASYNC110
                await asyncio.sleep(_DRAIN_POLL_SECONDS)
            return await self._send_when_ready(request, history)
        finally:
            self._exclusive_history = None
            self._exclusive_ended.set()

    async def detect_outage(self, history: AttemptHistory, error: ProviderError, *, force: bool = False) -> None:
        """If `error` may be a crash, ping the replica to update `history.saw_outage` before the next attempt."""
        if force or error.cause in CRASH_ERRORS:
            await self._balancer.check_health(history.tried[-1], history.failed_pings)

    def _is_excluded(self, history: AttemptHistory) -> bool:
        return self._exclusive_history is not None and self._exclusive_history is not history

    async def _send_when_ready(self, request: Request, history: AttemptHistory) -> Reply:
        balancer, rate_limiter = self._balancer, self._rate_limiter
        while True:
            while self._is_excluded(history):
                await self._exclusive_ended.wait()
            await self.wait_until_ready()
            await self.semaphore.acquire(priority=bool(history.tried or history.preferred))
            reserved = 0
            try:
                if rate_limiter.enabled and balancer.healthy:
                    # Corrected after the reply. Reserving all of max_tokens would underuse the limit.
                    estimate = estimate_prompt_tokens(request) + request.max_tokens // 4
                    reserved = await rate_limiter.acquire_tokens(estimate)
                if balancer.healthy and not rate_limiter.paused and not self._is_excluded(history):
                    reply = await self._send_to_replica(request, history)
                    if history.preferred is None:  # A canary's output is discarded.
                        await self._prober.verify_reply(history.tried[-1], request, reply, balancer)
                    return reply
            finally:
                rate_limiter.release_tokens(reserved)
                self.semaphore.release()

    async def wait_until_ready(self) -> None:
        while not self._balancer.healthy or self._rate_limiter.paused:
            await self.wait_for_change()

    async def wait_for_change(self) -> None:
        balancer = self._balancer
        if cause := self._rate_limiter.paused:
            self.check_outage_timeout(ProviderError(cause), self._rate_limiter.paused_since)
        elif (error := balancer.error) and all(replica.has_failed for replica in balancer.replicas):
            self.check_outage_timeout(error, balancer.down_since)
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await balancer.wait_for_change()

    def check_outage_timeout(self, error: ProviderError, since: float) -> None:
        if self._outage_timeout is None:
            return
        is_account_down = error.cause in ACCOUNT_ERRORS and not self._balancer.healthy
        is_permanent = is_account_down or error.cause is ErrorCause.SPENDING_CAP
        if is_permanent or time.monotonic() + error.retry_after - since > self._outage_timeout:
            addresses = ", ".join(replica.endpoint.name for replica in self._balancer.replicas) or "no known address"
            hint = f"; {ERROR_HINTS[error.cause]}" if error.cause in ERROR_HINTS else ""
            raise Unavailable(f"{self._client.settings.model} at {addresses}: {error}{hint}") from None

    async def _send_to_replica(self, request: Request, history: AttemptHistory) -> Reply:
        replica = history.preferred
        if not (replica and replica.healthy):
            replica = self._balancer.choose_replica(request.prefix, avoid=history.tried)
        # Repeating a replica resets the rotation.
        history.tried = (replica,) if replica in history.tried else (*history.tried, replica)
        history.failed_pings = replica.failed_pings
        attempt = InFlightRequest(asyncio.timeout(None), time.monotonic(), history.cancellable)
        window, seconds = self.adaptive_limit.record_start(self.semaphore.acquired), None
        try:
            try:
                async with attempt.deadline:
                    replica.in_flight[attempt] = None
                    reply = await self._client.send_request(replica.endpoint, request)
            except TimeoutError:
                history.cancellable &= not attempt.cancelled
                self._client.counters.errors[ErrorCause.TIMEOUT] += 1
                code = "cancelled" if attempt.cancelled else "timeout_seconds"
                raise ProviderError(ErrorCause.TIMEOUT, code) from None
            finally:
                del replica.in_flight[attempt]
            seconds = reply.seconds
            replica.record_success(attempt)
            return reply
        except ProviderError as error:
            history.failed_after_seconds = time.monotonic() - attempt.started
            if error.cause in BUSY_ERRORS:
                self.adaptive_limit.record_rejection(sum(len(replica.in_flight) for replica in self._balancer.healthy))
            if not attempt.cancelled and replica.record_failure(attempt, error):
                self._balancer.eject_replica(replica, error)
            raise
        finally:
            self.adaptive_limit.record_end(window, seconds)
