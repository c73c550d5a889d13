"""Replica discovery, load balancing and health checks for one `[[models]]` entry."""

import asyncio
import contextvars
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit
from zlib import crc32

import structlog

from strictstream.core.retry import RetryPolicy
from strictstream.models.client import ModelClient
from strictstream.models.errors import ACCOUNT_ERRORS, BUSY_ERRORS, ErrorCause, ProviderError
from strictstream.models.replica import SLOW_TO_START, Replica

log = structlog.get_logger()

Resolver = Callable[[str], Awaitable[list[str]]]
ReplicaCheck = Callable[[Replica], Awaitable[None]]

PING_SECONDS = 3.0  # The maximum interval between pings of an unhealthy replica.
_PING_BACKOFF = RetryPolicy(initial_delay=0.2, max_delay=PING_SECONDS)
_MAX_CONCURRENT_PINGS = 4
_PINGS_TO_CONFIRM_OUTAGE = 8  # A server that fails half its requests at random rarely fails this many.
_DNS_TIMEOUT = 10


async def resolve_host(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    # Use one address family, or a dual-stack server would count twice.
    family = socket.AF_INET if any(entry[0] == socket.AF_INET for entry in found) else socket.AF_INET6
    return [str(entry[4][0]) for entry in found if entry[0] == family]


class LoadBalancer:
    def __init__(self, client: ModelClient, resolver: Resolver, ping: ReplicaCheck, verify: ReplicaCheck) -> None:
        """`ping` raises ProviderError unless a replica responds, and `verify` unless it can accept requests."""
        self._client = client
        self._settings = client.settings
        self._resolver = resolver
        self._ping = ping
        self._verify = verify
        self._members: dict[tuple[str, str | None], Replica] = {}
        self._draining: list[Replica] = []
        self.healthy: list[Replica] = []
        self._verification_required = False
        self.check_interval = min(1, client.settings.timeout_seconds / 4)
        self.down_since = time.monotonic()
        self._changed = asyncio.Event()

    @property
    def replicas(self) -> list[Replica]:
        return list(self._members.values())

    @property
    def error(self) -> ProviderError | None:
        """Why no replica is healthy. Account errors take precedence over transient ones."""
        if self.healthy:
            return None
        errors = [replica.error for replica in self._members.values() if replica.error]
        no_replica = ProviderError(ErrorCause.UNREACHABLE, "no replica")
        return max(errors, key=lambda error: error.cause in ACCOUNT_ERRORS, default=no_replica)

    def choose_replica(self, prefix: str, avoid: tuple[Replica, ...] = ()) -> Replica:
        """Choose the rendezvous-hash replica of `prefix`, unless another one is clearly less loaded."""
        if len(self.healthy) == 1:
            return self.healthy[0]
        candidates = [replica for replica in self.healthy if replica not in avoid] or self.healthy
        least_loaded = min(candidates, key=lambda replica: len(replica.in_flight))
        if not prefix:
            return least_loaded
        seed = crc32(prefix.encode())
        affine = max(candidates, key=lambda replica: hash((seed, replica.hash_key)))
        return affine if len(affine.in_flight) <= len(least_loaded.in_flight) * 1.1 + 1 else least_loaded

    async def wait_for_change(self) -> None:
        await self._changed.wait()

    def eject_replica(self, replica: Replica, error: ProviderError | None) -> None:
        if replica.healthy:
            self._set_health(replica, error, healthy=False)
        if replica in self._members.values():
            self._start_health_check(replica)

    async def check_health(self, replica: Replica, failed_pings: int) -> None:
        """Eject `replica` if it is down. `failed_pings` is its count when the failed request was sent."""
        requested_at = time.monotonic()
        async with replica.health_check_lock:
            if replica.failed_pings != failed_pings or replica.health_checked_at > requested_at:
                return
            replica.health_checked_at = time.monotonic()
            if replica in self._members.values() and (error := await self._confirm_outage(replica)):
                replica.record_failed_ping(error)
                self.eject_replica(replica, error)

    async def _confirm_outage(self, replica: Replica) -> ProviderError | None:
        """Return the last error if every ping fails. A slow ping is not a failure: the server may be saturated."""
        last_error = None
        with suppress(TimeoutError):
            async with asyncio.timeout(PING_SECONDS):
                for _ in range(_PINGS_TO_CONFIRM_OUTAGE):
                    try:
                        await self._ping(replica)
                    except ProviderError as error:
                        last_error = error
                        if error.retry_after:
                            break
                    else:
                        return None
        return last_error

    def require_verification(self) -> None:
        """Require every current and future replica to be verified before it receives requests."""
        self._verification_required = True
        for replica in self.replicas:
            self.eject_replica(replica, None)

    async def check_deadlines(self) -> None:
        for replica in (*self._members.values(), *self._draining):
            replica.expire_requests(self._settings.timeout_seconds, self.check_interval)
        for replica in self._members.values():
            if replica.is_stalled or not replica.healthy:
                self._start_health_check(replica)

    async def discover_replicas(self) -> None:
        for url in self._settings.replica_urls:
            addresses: list[str | None] = [None]
            if self._settings.discover:
                try:
                    async with asyncio.timeout(_DNS_TIMEOUT):
                        addresses = [*await self._resolver(urlsplit(url).hostname or "")]
                except OSError as error:  # Keep the known replicas.
                    log.warning("replicas not resolved", model=self._settings.model, error=type(error).__name__)
                    continue
            for key in [key for key in self._members if key[0] == url and key[1] not in addresses]:
                self._draining.append(self._members.pop(key))
            for address in addresses:
                if (url, address) not in self._members:
                    self._add_replica(url, address)
        self._update_healthy()
        for replica in [each for each in self._draining if not (each.in_flight or each.unverified_reply_count)]:
            self._draining.remove(replica)
            await _close_replica(replica)

    async def aclose(self) -> None:
        for replica in (*self._members.values(), *self._draining):
            await _close_replica(replica)

    def _add_replica(self, url: str, address: str | None) -> None:
        replica = self._members[url, address] = Replica(self._client.create_endpoint(url, address))
        if self._verification_required:
            self.eject_replica(replica, None)

    def _set_health(self, replica: Replica, error: ProviderError | None, *, healthy: bool) -> None:
        log_fields = {"model": self._settings.model, "replica": replica.endpoint.name}
        if error is SLOW_TO_START:
            log.info("waiting for the model server", **log_fields)
        elif error and (not replica.has_failed or replica.cause is not error.cause):
            emit = log.error if error.cause in ACCOUNT_ERRORS else log.warning
            emit("replica ejected", **log_fields, fault=str(error))
        elif healthy and replica.has_failed:
            log.info("replica returned", **log_fields)
        replica.healthy, replica.error = healthy, error
        self._update_healthy()

    def _update_healthy(self) -> None:
        if self.healthy:
            self.down_since = time.monotonic()
        self.healthy = [replica for replica in self._members.values() if replica.healthy]
        self._changed.set()
        self._changed.clear()

    def _start_health_check(self, replica: Replica) -> None:
        if replica.health_task is None or replica.health_task.done():
            if replica.health_task and (error := replica.health_task.exception()):
                log.error("health check crashed", model=self._settings.model, error=type(error).__name__)
            # Use an empty context, or its logs would carry the id of an unrelated document.
            replica.health_task = asyncio.create_task(self._wait_until_healthy(replica), context=contextvars.Context())

    async def _wait_until_healthy(self, replica: Replica) -> None:
        started, ping_lost, retry_index = time.monotonic(), False, 0
        while True:
            if error := replica.error:
                await asyncio.sleep(max(error.retry_after, _PING_BACKOFF.compute_delay(retry_index)))
                retry_index += 1
                if error.cause is ErrorCause.BAD_KEY:
                    self._client.auth.refresh_credentials()
            try:
                ping_lost |= await self._wait_for_ping(replica)
                replica.record_ping()
                replica.cancel_stalled_requests(started, ping_lost=ping_lost)
                if not replica.healthy:
                    await self._verify(replica)
                    self._set_health(replica, None, healthy=True)
                return
            except ProviderError as error:
                replica.record_failed_ping(error)
                ping_lost |= error.cause not in BUSY_ERRORS
                self._set_health(replica, error, healthy=False)

    async def _wait_for_ping(self, replica: Replica) -> bool:
        """Ping until one succeeds, leaving the first one queued. Return whether the server lost that first ping."""
        pings = [asyncio.ensure_future(self._ping(replica))]
        started = time.monotonic()
        try:
            while True:
                done, _ = await asyncio.wait(pings, timeout=PING_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                if replica.healthy and replica.last_success > started:
                    return False
                if done:
                    done.pop().result()
                    await asyncio.wait(pings[:1], timeout=PING_SECONDS / 4)  # They may share a batch.
                    return not pings[0].done()
                replica.failed_pings += 1
                if not replica.healthy and replica.error is None:
                    self._set_health(replica, SLOW_TO_START, healthy=False)
                if len(pings) == _MAX_CONCURRENT_PINGS:
                    pings.pop(1).cancel()
                pings.append(asyncio.ensure_future(self._ping(replica)))
        finally:
            for ping in pings:
                ping.cancel()
            await asyncio.gather(*pings, return_exceptions=True)


async def _close_replica(replica: Replica) -> None:
    if replica.health_task:
        replica.health_task.cancel()
        await asyncio.wait([replica.health_task])
    await replica.endpoint.aclose()
