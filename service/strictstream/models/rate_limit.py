"""Rate limits and the spending cap, shared by all workers through Redis."""

import asyncio
import math
import time
from decimal import Decimal
from typing import TYPE_CHECKING

import structlog

from strictstream.core.outcome import Usage
from strictstream.models.errors import ErrorCause, ProviderError
from strictstream.models.settings import ModelSettings

if TYPE_CHECKING:
    from redis.asyncio import Redis, RedisCluster

log = structlog.get_logger()

_NANODOLLARS = 10**9
_DAY = 86400
_BURST_SECONDS = 1.0
_REDIS_TIMEOUT = 5

# Each limit is stored as the time until which its capacity is reserved. The script uses one key, for Redis Cluster,
# and Redis's clock, so worker clock skew is harmless. `_LocalLedger` is the single-process equivalent.
_RESERVE_SCRIPT = f"""
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local day = math.floor(now / {_DAY})
local held = redis.call('HMGET', KEYS[1], 'requests', 'tokens', 'day', 'nanodollars')
local requests = math.max(tonumber(held[1]) or 0, now)
local tokens = math.max((tonumber(held[2]) or 0) + ARGV[3], now)
local spent = (tonumber(held[3]) == day and tonumber(held[4]) or 0) + ARGV[4]
local wait = math.max(math.max(requests, tokens) - now - {_BURST_SECONDS}, 0)
if wait == 0 then
    requests, tokens = requests + ARGV[1], tokens + ARGV[2]
end
redis.call('HSET', KEYS[1], 'requests', requests, 'tokens', tokens, 'day', day, 'nanodollars', spent)
redis.call('EXPIRE', KEYS[1], 2 * {_DAY})
return {{math.ceil(wait * 1000), spent}}
"""


class _LocalLedger:
    def __init__(self) -> None:
        self._requests = self._tokens = 0.0
        self._day = self._spent = 0

    async def reserve_quota(self, requests: float, tokens: float, correction: float, spent: int) -> tuple[float, int]:
        """Return the seconds until a retry (0 if reserved) and today's spend in nanodollars."""
        now = time.time()
        day = int(now // _DAY)
        self._requests, self._tokens = max(self._requests, now), max(self._tokens + correction, now)
        self._day, self._spent = day, (self._spent if day == self._day else 0) + spent
        wait = max(max(self._requests, self._tokens) - now - _BURST_SECONDS, 0)
        if not wait:
            self._requests += requests
            self._tokens += tokens
        return wait, self._spent


class _RedisLedger:
    def __init__(self, redis: Redis | RedisCluster, name: str) -> None:
        self._script = redis.register_script(_RESERVE_SCRIPT)
        self._key = f"strictstream:quota:v1:{name}"

    async def reserve_quota(self, requests: float, tokens: float, correction: float, spent: int) -> tuple[float, int]:
        from redis.exceptions import RedisClusterException, RedisError

        try:
            async with asyncio.timeout(_REDIS_TIMEOUT):
                wait_ms, total = await self._script([self._key], [requests, tokens, correction, spent])
        except (RedisError, RedisClusterException, OSError) as error:
            raise ProviderError(ErrorCause.REDIS, type(error).__name__) from None
        return wait_ms / 1000, total


class RateLimiter:
    def __init__(self, settings: ModelSettings, redis: Redis | RedisCluster | None) -> None:
        self._ledger = _LocalLedger() if redis is None else _RedisLedger(redis, settings.quota_key)
        self._quota_key = settings.quota_key
        self._request_seconds = 60 / (settings.requests_per_minute or math.inf)
        self._token_seconds = 60 / (settings.tokens_per_minute or math.inf)
        self._cap = math.inf if settings.max_usd_per_day is None else int(settings.max_usd_per_day * _NANODOLLARS)
        self.enabled = bool(self._request_seconds or self._token_seconds or self._cap < math.inf)
        self.paused: ErrorCause | None = None
        self.paused_since = 0.0
        self._spent = 0
        # Sent with the next reservation, so that a request costs one Redis round trip.
        self._pending_tokens = 0
        self._pending_spend = 0
        self._queue = asyncio.Lock()

    @property
    def spent_today(self) -> Decimal | None:
        return Decimal(self._spent + self._pending_spend) / _NANODOLLARS if self._cap < math.inf else None

    async def acquire_tokens(self, tokens: int) -> int:
        """Wait to reserve one request and `tokens`. Return the reserved token count, which is 0 if `paused`."""
        cost = self._request_seconds, tokens * self._token_seconds
        if self._queue.locked() or await self._reserve_quota(*cost):
            async with self._queue:  # Only the head of the queue polls the ledger.
                while not self.paused and (wait := await self._reserve_quota(*cost)):  # noqa: ASYNC110
                    await asyncio.sleep(min(wait, _BURST_SECONDS))
        return 0 if self.paused else tokens

    def release_tokens(self, tokens: int) -> None:
        """Release the estimate of a finished request; `record_usage` adds the actual count."""
        self._pending_tokens -= tokens

    def record_usage(self, usage: Usage) -> None:
        self._pending_tokens += usage.input_tokens + usage.output_tokens
        self._pending_spend += int((usage.cost_usd or 0) * _NANODOLLARS)

    async def sync_ledger(self) -> None:
        """Flush pending usage, and refresh the shared spend and `paused`."""
        if self.enabled:
            await self._reserve_quota(0, 0)

    async def _reserve_quota(self, requests: float, tokens: float) -> float:
        if not self.paused:
            self.paused_since = time.monotonic()
        correction, self._pending_tokens = self._pending_tokens * self._token_seconds, 0
        spend, self._pending_spend = self._pending_spend, 0
        try:
            wait, self._spent = await self._ledger.reserve_quota(requests, tokens, correction, spend)
        except (ProviderError, asyncio.CancelledError) as error:
            self._pending_spend += spend  # Double counting is safer than undercounting.
            if not isinstance(error, ProviderError):
                raise
            self.paused = error.cause
            return 0
        is_capped = self._spent >= self._cap
        if is_capped and self.paused is not ErrorCause.SPENDING_CAP:
            log.warning(
                "waiting_for_spending_cap",
                quota=self._quota_key,
                spent_usd=self._spent / _NANODOLLARS,
                max_usd_per_day=self._cap / _NANODOLLARS,
                resumes_at="00:00 UTC",
            )
        elif not is_capped and self.paused is ErrorCause.SPENDING_CAP:
            log.info("spending_cap_reset", quota=self._quota_key)
        self.paused = ErrorCause.SPENDING_CAP if is_capped else None
        return wait
