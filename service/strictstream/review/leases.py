"""Leases on review items. They are in Redis, so that they apply across app instances."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from redis.asyncio import Redis
from redis.exceptions import RedisError

_OUTAGE_ERRORS = (RedisError, TimeoutError)
_TIMEOUT_SECONDS = 2  # Per Redis call.
_ACQUIRE = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""
_RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"


@dataclass(frozen=True, slots=True)
class Reviewer:
    name: str
    browser_id: str  # Distinguishes browsers, which share one name without authentication.

    def __str__(self) -> str:
        return f"{self.browser_id}:{self.name}"


class LeaseStore:
    """Leases are advisory: the first decision wins regardless. While Redis is down, every item counts as free."""

    def __init__(self, redis: Redis, scope: str, seconds: float) -> None:
        self._redis = redis
        self._prefix = f"strictstream:lease:v1:{scope}:"
        self._milliseconds = str(round(seconds * 1000))

    async def acquire_first(self, items: Sequence[str], reviewer: Reviewer) -> str | None:
        """Acquire or renew the first of `items` that no other reviewer holds."""
        for item in items:
            try:
                if await self._run_script(_ACQUIRE, item, str(reviewer), self._milliseconds):
                    return item
            except _OUTAGE_ERRORS:
                return item
        return None

    async def release_lease(self, item: str, reviewer: Reviewer) -> None:
        with suppress(*_OUTAGE_ERRORS):
            await self._run_script(_RELEASE, item, str(reviewer))

    async def get_holders(self, items: Sequence[str], reviewer: Reviewer) -> dict[str, str]:
        """Map each of `items` that another reviewer holds to that reviewer's name."""
        lookups = self._redis.pipeline(transaction=False)
        for item in items:
            lookups.get(self._prefix + item)
        try:
            holders = await asyncio.wait_for(lookups.execute(), _TIMEOUT_SECONDS)
        except _OUTAGE_ERRORS:
            return {}
        held = {item: holder.decode() for item, holder in zip(items, holders, strict=True) if holder}
        return {item: holder.partition(":")[2] for item, holder in held.items() if holder != str(reviewer)}

    async def _run_script(self, script: str, item: str, *arguments: str) -> int:
        result = cast(Awaitable[int], self._redis.eval(script, 1, self._prefix + item, *arguments))
        return await asyncio.wait_for(result, _TIMEOUT_SECONDS)
