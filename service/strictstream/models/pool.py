"""The `Model` that calls a pool of replicas and retries through outages."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Self

from strictstream.core.errors import SettingsError
from strictstream.core.outcome import Usage
from strictstream.models.balancer import LoadBalancer, Resolver, resolve_host
from strictstream.models.base import Capabilities
from strictstream.models.call import JsonShape, Reply, Request, estimate_tokens
from strictstream.models.client import ModelClient
from strictstream.models.dispatcher import Dispatcher
from strictstream.models.errors import ACCOUNT_ERRORS, ErrorCause
from strictstream.models.poison_detection import IsolationLock
from strictstream.models.probes import CapabilityProber, ReplicaReport
from strictstream.models.providers.metadata import fetch_token_count
from strictstream.models.rate_limit import RateLimiter
from strictstream.models.replica import Replica
from strictstream.models.retry import RetryHandler
from strictstream.models.settings import ModelSettings

if TYPE_CHECKING:
    from redis.asyncio import Redis, RedisCluster

DISCOVERY_SECONDS = 5.0
_INCOMPATIBLE = frozenset({ErrorCause.NOT_ENFORCING, ErrorCause.REQUEST_REFUSED})


@dataclass(frozen=True, slots=True)
class ReplicaStatus:
    url: str
    healthy: bool
    in_flight: int
    cause: str | None  # The cause of its ejection.


@dataclass(frozen=True, slots=True)
class ModelStatus:
    paused: str | None
    limit: int
    ceiling: int
    in_flight: int
    queued: int
    suspects: int  # Failing documents whose cause is not yet attributed.
    replicas: tuple[ReplicaStatus, ...]
    spent_today_usd: Decimal | None  # By all workers; None without max_usd_per_day.
    # Totals since start-up, including probes and canaries.
    replies: dict[str, int]  # By stop reason.
    errors: dict[str, int]  # By cause.
    canaries: int
    usage: Usage


class ModelPool:
    def __init__(
        self,
        settings: ModelSettings,
        *,
        redis: Redis | RedisCluster | None = None,
        outage_timeout: float | None = None,
        resolver: Resolver = resolve_host,
    ) -> None:
        """Raise Unavailable after an outage of `outage_timeout` seconds; None waits indefinitely."""
        self._rate_limiter = RateLimiter(settings, redis)
        self._client = ModelClient(settings, self._rate_limiter.record_usage)
        self._prober = CapabilityProber(self._client)
        self._balancer = LoadBalancer(self._client, resolver, self._prober.send_ping, self._prepare_replica)
        self._dispatcher = Dispatcher(self._client, self._balancer, self._rate_limiter, self._prober, outage_timeout)
        self._retry_handler = RetryHandler(self._client, self._dispatcher, IsolationLock(settings, redis))
        # Account errors are fatal only for interactive commands; a worker waits for them to be fixed.
        self._fatal_at_start = _INCOMPATIBLE if outage_timeout is None else _INCOMPATIBLE | ACCOUNT_ERRORS
        self._periodic_tasks: list[asyncio.Task[None]] = []
        self.settings = settings
        self.name = settings.model

    async def __aenter__(self) -> Self:
        await self._balancer.discover_replicas()
        self._schedule_periodic(self._balancer.check_interval, self._balancer.check_deadlines)
        if self.settings.discover:
            self._schedule_periodic(DISCOVERY_SECONDS, self._balancer.discover_replicas)
        if self._rate_limiter.enabled:
            self._schedule_periodic(1, self._rate_limiter.sync_ledger)
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._periodic_tasks:
            task.cancel()
        await asyncio.wait(self._periodic_tasks)
        await self._balancer.aclose()
        await self._rate_limiter.sync_ledger()

    @property
    def capabilities(self) -> Capabilities:
        return self._client.capabilities

    @property
    def max_concurrency(self) -> int:
        return self._dispatcher.adaptive_limit.ceiling

    @property
    def paused(self) -> str | None:
        if error := self._balancer.error:
            return error.cause
        return self._rate_limiter.paused or (ErrorCause.REQUEST_REFUSED if self._retry_handler.is_blocked else None)

    async def start(self, shapes: Sequence[JsonShape]) -> None:
        balancer = self._balancer
        for shape in shapes:
            self._client.output_modes.select_mode(shape)
        if not self.settings.probe:
            await asyncio.gather(*map(self._prepare_replica, balancer.replicas))
            return
        self._prober.shapes = shapes
        balancer.require_verification()
        while True:
            for replica in balancer.replicas:
                if replica.error and replica.error.cause in self._fatal_at_start:
                    hint = self._prober.describe_error(replica.error)
                    raise SettingsError(f"{self.name} at {replica.endpoint.name}: {hint}")
            if balancer.healthy and all(replica.healthy or replica.error for replica in balancer.replicas):
                self._prober.grammars_in_use = True
                return
            await self._dispatcher.wait_for_change()

    async def check_replicas(self, shapes: Sequence[JsonShape]) -> list[ReplicaReport]:
        """Probe every replica once, regardless of the `probe` setting. Does not require `start`."""
        if not (replicas := self._balancer.replicas):
            return [ReplicaReport(url.partition("?")[0], "the host has no address") for url in self.settings.urls]
        return await asyncio.gather(*(self._prober.check_replica(replica, shapes) for replica in replicas))

    async def complete_request(self, request: Request) -> Reply:
        return await self._retry_handler.complete_request(request)

    def restore_data(self, shape: JsonShape, data: Any) -> Any:
        return self._client.output_modes.select_mode(shape).restore(data)

    async def count_tokens(self, text: str) -> int:
        if not self._balancer.healthy:
            return estimate_tokens(text)
        endpoint = self._balancer.choose_replica("").endpoint
        return await fetch_token_count(endpoint, self.settings, text) or estimate_tokens(text)

    def get_status(self) -> ModelStatus:
        counters = self._client.counters
        replicas = tuple(
            ReplicaStatus(item.endpoint.name, item.healthy, len(item.in_flight), item.cause)
            for item in self._balancer.replicas
        )
        return ModelStatus(
            paused=self.paused,
            limit=self._dispatcher.adaptive_limit.limit,
            ceiling=self._dispatcher.adaptive_limit.ceiling,
            in_flight=sum(replica.in_flight for replica in replicas),
            queued=self._dispatcher.semaphore.waiting,
            suspects=self._retry_handler.suspects,
            replicas=replicas,
            spent_today_usd=self._rate_limiter.spent_today,
            replies=dict(counters.replies),
            errors=dict(counters.errors),
            canaries=counters.canaries,
            usage=counters.usage,
        )

    async def _prepare_replica(self, replica: Replica) -> None:
        await self._prober.verify_replica(replica)
        settings, limit = self.settings, self._dispatcher.adaptive_limit
        metadata = [item.metadata for item in self._balancer.replicas if item.metadata]
        sizes = [item.context_tokens for item in metadata if item.context_tokens]
        if sizes and not settings.context_tokens:
            self._client.capabilities = replace(self.capabilities, context_tokens=min(sizes))
        if settings.vision is None:
            vision = bool(metadata) and all(item.vision for item in metadata)
            self._client.capabilities = replace(self.capabilities, vision=vision)
        # One running and one queued request saturate a server slot.
        capacity = 2 * max((item.slots or 0 for item in metadata), default=0) * len(self._balancer.replicas)
        ceiling = min(settings.max_concurrency, capacity or settings.max_concurrency)
        # Rejections during an outage are no evidence of capacity.
        after_outage = not self._balancer.healthy and replica.cause not in (None, ErrorCause.RATE_LIMITED)
        if after_outage or ceiling != limit.ceiling:
            limit.reset(ceiling)
            self._dispatcher.semaphore.wake_waiters()

    def _schedule_periodic(self, seconds: float, function: Callable[[], Awaitable[None]]) -> None:
        async def run_periodically() -> None:
            while True:
                await asyncio.sleep(seconds)
                await function()

        self._periodic_tasks.append(asyncio.create_task(run_periodically()))
