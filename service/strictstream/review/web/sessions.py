"""The sign-ins that are active. They are in Redis, so that signing out applies to every app instance."""

import asyncio
import hashlib
import secrets
from collections.abc import Awaitable

from redis.asyncio import Redis
from redis.exceptions import RedisError
from starlette.exceptions import HTTPException

_TIMEOUT_SECONDS = 5


class SessionStore:
    """Fails closed: while Redis is down, no session is accepted."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def create_session(self, lifetime_seconds: float) -> str:
        session_id = secrets.token_urlsafe(24)
        await _call_redis(self._redis.set(_build_key(session_id), 1, px=max(1, round(lifetime_seconds * 1000))))
        return session_id

    async def has_session(self, session_id: str) -> bool:
        return bool(await _call_redis(self._redis.exists(_build_key(session_id))))

    async def delete_session(self, session_id: str) -> None:
        await _call_redis(self._redis.delete(_build_key(session_id)))


def _build_key(session_id: str) -> str:
    return f"strictstream:session:v1:{hashlib.sha256(session_id.encode()).hexdigest()}"


async def _call_redis[T](call: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(call, _TIMEOUT_SECONDS)
    except RedisError, TimeoutError:
        raise HTTPException(
            503, "Sign-ins cannot be verified, because Redis is unreachable. Try again shortly."
        ) from None
