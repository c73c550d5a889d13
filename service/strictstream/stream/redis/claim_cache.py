"""Detects that Redis has lost claims, and rebuilds it from the claims topic.

A generation names a period in which Redis has had every committed claim. A transaction writes its claims to the
topic, then verifies that the generation in which it made them is current, and only then commits. If data is lost
before that verification, it aborts. If data is lost after it, the rebuild waits for the transaction and reads it.
"""

import asyncio
import time
from operator import methodcaller
from typing import Any, NamedTuple

import structlog
from redis.asyncio import RedisCluster

from strictstream.stream.kafka.executor import wait_for_event
from strictstream.stream.records import new_token
from strictstream.stream.redis.claim_log import ClaimLog
from strictstream.stream.redis.client import RedisStore, hash_parts

log = structlog.get_logger()

_INFO_SECTIONS = ("server", "replication", "memory", "stats", "commandstats")
_CLEARING_COMMANDS = ("flushall", "flushdb", "swapdb")
_CHECK_INTERVAL_SECONDS = 1
_WATERMARK_INTERVAL_SECONDS = 30
_WATERMARK_MARGIN = 10_000  # Records. It covers a transaction that was committed as the watermark was saved.
_LEASE_SECONDS = 10
_REEXPORT_DELAY_SECONDS = 900  # Workers of version 0.1.0 keep making claims until a rolling upgrade is over.
_STATE_TTL_SECONDS = 7 * 86_400

# The lease is a field of the state, so a rebuild cannot complete if the state is lost while it runs.
_ACQUIRE_LEASE = """
local now = tonumber(redis.call('TIME')[1])
local lease = redis.call('HMGET', KEYS[1], 'lease', 'lease_until')
if lease[1] ~= ARGV[1] and (ARGV[4] == 'renew' or (lease[1] and tonumber(lease[2]) >= now)) then return 0 end
redis.call('HSET', KEYS[1], 'lease', ARGV[1], 'lease_until', now + ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[3])
return 1
"""
_RELEASE_LEASE = """
if redis.call('HGET', KEYS[1], 'lease') ~= ARGV[1] then return 0 end
if #ARGV > 1 then redis.call('HSET', KEYS[1], unpack(ARGV, 2)) end
return redis.call('HDEL', KEYS[1], 'lease', 'lease_until')
"""
# A replica that has just been promoted has the same generation, but may lack claims below the offset.
_SAVE_WATERMARK = """
if redis.call('HGET', KEYS[1], 'generation') ~= ARGV[1] then return 0 end
redis.call('EXPIRE', KEYS[1], ARGV[4])
if ARGV[2] == '' or not string.find(redis.call('INFO', 'replication'), 'master_replid:' .. ARGV[2], 1, true) then
  return 0
end
return redis.call('HSET', KEYS[1], 'watermark', ARGV[3])
"""


class _Snapshot(NamedTuple):
    state: dict[str, str]  # What the last rebuild stored.
    fingerprint: str  # Changes with every restart, failover, eviction and flush of any primary.
    replication_id: str  # Empty for a cluster, or a server that may evict: a watermark says nothing about those.

    @property
    def generation(self) -> str | None:
        return self.state.get("generation") if self.state.get("fingerprint") == self.fingerprint else None


class ClaimCache:
    def __init__(self, store: RedisStore, claim_log: ClaimLog, topic_id: str) -> None:
        """`topic_id` is that of the claims topic."""
        self.rebuild_count = 0
        self._store, self._log, self._topic_id = store, claim_log, topic_id
        self._key = store.build_key("cache", "state")
        self._generation = ""
        self._valid, self._invalid = asyncio.Event(), asyncio.Event()

    @property
    def is_valid(self) -> bool:
        return self._valid.is_set()

    async def wait_for_generation(self) -> str:
        """The generation at the last check. It makes no round trip, and waits only during a rebuild."""
        while not self._valid.is_set():
            await self._valid.wait()
        return self._generation

    async def verify_generation(self, generation: str) -> bool:
        """Whether Redis has lost nothing since `generation` began. If it has, `watch_redis` starts a rebuild."""
        is_current = (await self._read_snapshot()).generation == generation
        if not is_current and generation == self._generation:
            self._valid.clear()
            self._invalid.set()
        return is_current

    async def watch_redis(self) -> None:
        while True:
            await wait_for_event(self._invalid, _CHECK_INTERVAL_SECONDS)
            self._invalid.clear()
            await self.ensure_valid()

    async def ensure_valid(self) -> None:
        """Returns once this worker or another has rebuilt Redis, if that was needed."""
        while (snapshot := await self._read_snapshot()).generation is None or self._is_new_topic(snapshot):
            self._valid.clear()
            if await self._acquire_lease(lease := new_token(), "acquire"):
                await self._rebuild_with_lease(lease)
            else:
                await asyncio.sleep(0.1)
        self._generation = snapshot.generation
        self._valid.set()

    async def update_watermark(self) -> None:
        """Advances the watermark, the topic offset from which a rebuild after a restart or failover reads."""
        while True:
            await asyncio.sleep(_WATERMARK_INTERVAL_SECONDS)
            end_offset = await self._log.get_end_offset()
            snapshot = await self._read_snapshot()
            if generation := snapshot.generation:
                await self._run_script(
                    _SAVE_WATERMARK, generation, snapshot.replication_id, end_offset, _STATE_TTL_SECONDS
                )
                if 0 < float(snapshot.state.get("reexport_at", 0)) < time.time():
                    reexport_at = time.time() + _REEXPORT_DELAY_SECONDS if await self._log.export_claims() else 0
                    await self._store.execute_command(methodcaller("hset", self._key, "reexport_at", reexport_at))

    async def restore_recent_entries(self, key: str) -> None:
        """Copy the latest entries of `key` from the topic, for a key that Redis receives only after each commit."""
        await self.wait_for_generation()
        watermark = int((await self._read_snapshot()).state.get("watermark", 0))
        await self._log.restore_claims(max(0, watermark - _WATERMARK_MARGIN), key)

    def _is_new_topic(self, snapshot: _Snapshot) -> bool:
        """Only a starting worker compares: a running one may know the id of a topic that has been deleted."""
        return not self._generation and snapshot.state.get("topic_id", self._topic_id) != self._topic_id

    async def _rebuild_with_lease(self, lease: str) -> None:
        rebuilding = asyncio.create_task(self._rebuild_cache())
        try:
            while not (await asyncio.wait([rebuilding], timeout=_LEASE_SECONDS / 5))[0]:
                if not await self._acquire_lease(lease, "renew"):
                    return
        finally:
            rebuilding.cancel()
        await self._run_script(_RELEASE_LEASE, lease, *(part for item in rebuilding.result().items() for part in item))

    async def _rebuild_cache(self) -> dict[str, Any]:
        """Returns the new state. It has the fingerprint from before, so a loss meanwhile causes another rebuild."""
        started_at, snapshot = time.monotonic(), await self._read_snapshot()
        state, is_new_topic = snapshot.state, self._is_new_topic(snapshot)
        if snapshot.generation and not is_new_topic:
            return {}  # Another worker has just completed a rebuild.
        # Replication and persistence keep the order of writes, so a server with the watermark has all that precedes it.
        is_incremental = (
            not is_new_topic
            and bool(snapshot.replication_id)
            and state.get("replication_id", "") not in ("", snapshot.replication_id)
        )
        restored_count, end_offset = await self._log.restore_claims(int(state["watermark"]) if is_incremental else 0)
        exported_count = 0 if is_incremental else await self._log.export_claims(include_logged=is_new_topic)
        if restored_count or self._generation:
            self.rebuild_count += 1
            seconds = round(time.monotonic() - started_at, 1)
            log.warning("claims_rebuilt", claim_count=restored_count, incremental=is_incremental, seconds=seconds)
        new_state = {
            "generation": new_token(),
            "fingerprint": snapshot.fingerprint,
            "replication_id": snapshot.replication_id,
            "watermark": end_offset,
            "topic_id": state.get("topic_id", self._topic_id) if self._generation else self._topic_id,
        }
        if exported_count:
            log.info("claims_exported", claim_count=exported_count)
            new_state["reexport_at"] = time.time() + _REEXPORT_DELAY_SECONDS
        return new_state

    async def _acquire_lease(self, lease: str, mode: str) -> bool:
        return bool(await self._run_script(_ACQUIRE_LEASE, lease, _LEASE_SECONDS, _STATE_TTL_SECONDS, mode))

    async def _run_script(self, script: str, *arguments: object) -> Any:
        return await self._store.execute_command(lambda redis: redis.eval(script, 1, self._key, *arguments))

    async def _read_snapshot(self) -> _Snapshot:
        return await self._store.execute_command(self._fetch_snapshot)

    async def _fetch_snapshot(self, redis: Any) -> _Snapshot:
        state: Any
        if is_cluster := isinstance(redis, RedisCluster):
            state = await redis.hgetall(self._key)
            nodes = [await redis.info(*_INFO_SECTIONS, target_nodes=node) for node in redis.get_primaries()]
        else:
            state, *nodes = await redis.pipeline(transaction=False).hgetall(self._key).info(*_INFO_SECTIONS).execute()
        may_evict = any(node.get("maxmemory") and node.get("maxmemory_policy") != "noeviction" for node in nodes)
        return _Snapshot(
            {name.decode(): value.decode() for name, value in state.items()},
            hash_parts(may_evict, *sorted(map(_compute_fingerprint, nodes))),
            "" if is_cluster or may_evict or nodes[0].get("evicted_keys") else str(nodes[0].get("master_replid", "")),
        )


def _compute_fingerprint(info: dict[str, Any]) -> str:
    clear_counts = [info.get(f"cmdstat_{command}", {}).get("calls", 0) for command in _CLEARING_COMMANDS]
    return f"{info.get('run_id')} {info.get('master_replid')} {info.get('evicted_keys')} {clear_counts}"
