"""The Redis client: scoped keys, and commands that are retried during an outage."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from hashlib import sha256
from operator import methodcaller
from typing import Any, cast

import structlog
from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.connection import parse_url
from redis.exceptions import (
    AuthenticationError,
    ClusterCrossSlotError,
    MovedError,
    NoPermissionError,
    RedisClusterException,
    RedisError,
)

from strictstream.core.errors import SettingsError
from strictstream.core.retry import RetryPolicy
from strictstream.stream.records import dumps
from strictstream.stream.settings import RedisSettings

log = structlog.get_logger()

_SOCKET_TIMEOUT_SECONDS = 5.0
_RETRY_POLICY = RetryPolicy(initial_delay=0.1, max_delay=1)


def create_redis_client(settings: RedisSettings) -> Redis:
    """Create a client that connects lazily; close it with `aclose`. On a cluster, each command must use one key."""
    url = settings.url.get_secret_value()
    timeouts: dict[str, Any] = {
        "socket_timeout": _SOCKET_TIMEOUT_SECONDS,
        "socket_connect_timeout": _SOCKET_TIMEOUT_SECONDS,
    }
    try:
        if settings.cluster:
            return cast(Redis, RedisCluster.from_url(url, **timeouts))
        if settings.sentinels:
            return _create_sentinel_client(settings, timeouts | dict(parse_url(url)))
        return Redis.from_url(url, **timeouts)
    except ValueError, TypeError:
        raise SettingsError("[redis] url is not a Redis URL, such as redis://HOST:6379/0") from None


def _create_sentinel_client(settings: RedisSettings, options: dict[str, Any]) -> Redis:
    options.pop("port", None)
    options.pop("host", None)
    # A master's name is case-sensitive, and a parsed host is in lower case.
    master = settings.url.get_secret_value().split("/")[2].rpartition("@")[2].partition("?")[0].partition(":")[0]
    if options.pop("connection_class", None):
        options["ssl"] = True
    shared = {name: value for name, value in options.items() if name.startswith(("ssl", "socket"))}
    password = settings.sentinel_password.get_secret_value() if settings.sentinel_password else None
    addresses = [(host, int(port)) for host, _, port in (address.rpartition(":") for address in settings.sentinels)]
    sentinels = Sentinel(addresses, sentinel_kwargs=shared | {"password": password})
    return cast(Redis, sentinels.master_for(master, **options))


def hash_parts(*parts: object) -> str:
    return sha256(dumps(parts)).hexdigest()[:32]


class RedisStore:
    def __init__(self, redis: Redis, scope: tuple[str, ...]) -> None:
        self._retrying_tasks: set[asyncio.Task[Any] | None] = set()
        self._redis = redis
        self.prefix = f"strictstream:1:{hash_parts(*scope)[:16]}:"
        self._has_connected = False

    @property
    def is_down(self) -> bool:
        """Whether any command is being retried. A full Redis refuses writes and still answers reads."""
        return bool(self._retrying_tasks)

    def build_key(self, kind: str, name: str) -> str:
        return f"{self.prefix}{kind}:{name}"

    def get_kind(self, key: str) -> str:
        return key.removeprefix(self.prefix).partition(":")[0]

    async def scan_keys(self) -> AsyncIterator[list[str]]:
        """Yield every key of the scope, in batches. A key can occur twice."""
        is_cluster = isinstance(self._redis, RedisCluster)
        for node in self._redis.get_primaries() if isinstance(self._redis, RedisCluster) else [None]:
            options: dict[str, Any] = {"match": f"{self.prefix}*", "count": 5000}
            options |= {"target_nodes": node} if is_cluster else {}
            cursor = None
            while cursor != 0:
                cursor, keys = await self.execute_command(methodcaller("scan", cursor or 0, **options))
                cursor = cursor[node.name] if node else cursor
                yield list(map(bytes.decode, keys))

    async def execute_command[T](self, command: Callable[[Any], Awaitable[T]]) -> T:
        """Retry `command` until Redis responds, so it must be idempotent."""
        try:
            return await self._retry_command(command)
        finally:
            if self.is_down:
                self._retrying_tasks.discard(asyncio.current_task())
                if not self._retrying_tasks:
                    log.info("redis_is_back")

    async def _retry_command[T](self, command: Callable[[Any], Awaitable[T]]) -> T:
        retry_index = 0
        while True:
            try:
                result = await command(self._redis)
            except (RedisError, RedisClusterException, OSError) as error:
                refused = isinstance(error.__cause__ or error, AuthenticationError | NoPermissionError)
                if refused and not self._has_connected:
                    raise SettingsError("Redis refused the user or the password in [redis] url") from None
                if isinstance(error, MovedError | ClusterCrossSlotError) and not isinstance(self._redis, RedisCluster):
                    raise SettingsError("Redis is a cluster: set [redis] cluster = true") from None
                if not self.is_down:
                    log.warning("waiting_for_redis", error=type(error).__name__)
                self._retrying_tasks.add(asyncio.current_task())
                await asyncio.sleep(_RETRY_POLICY.compute_delay(retry_index))
                retry_index += 1
            else:
                self._has_connected = True
                return result

    async def execute_pipeline(self, add_commands: Callable[[Any], object]) -> list[Any]:
        """Run single-key commands in one round trip. On a cluster, they may go to different nodes."""

        async def run(redis: Any) -> list[Any]:
            pipeline = redis.pipeline(transaction=False)
            add_commands(pipeline)
            results: list[Any] = await pipeline.execute()
            return results

        return await self.execute_command(run)

    async def run_script_per_key(self, script: str, rows: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Runs a script that takes a key and its arguments from each row, and returns one value for each.

        One command costs far less CPU than a pipeline of many. A cluster needs a command for each key.
        """
        if isinstance(self._redis, RedisCluster):
            results = await self.execute_pipeline(
                lambda pipeline: [pipeline.execute_command("EVAL", script, 1, *row) for row in rows]
            )
            return [result for [result] in results]
        parts = [row[0] for row in rows] + [argument for row in rows for argument in row[1:]]
        values: list[Any] = await self.execute_command(lambda redis: redis.eval(script, len(rows), *parts))
        return values
