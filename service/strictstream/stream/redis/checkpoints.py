"""A copy of committed checkpoints in Redis, which survives a reset of the group's offsets.

One write after a transaction marks every claim in it as committed.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping

from strictstream.stream.kafka.executor import wait_for_event
from strictstream.stream.kafka.group_offsets import AsyncGroupOffsetReader
from strictstream.stream.kafka.offsets import Checkpoint
from strictstream.stream.records import ClaimEntry, Position
from strictstream.stream.redis.claim_cache import ClaimCache
from strictstream.stream.redis.client import RedisStore

# A stalled worker must not restore an older checkpoint. The serial is a checkpoint's third word.
_KEEP_NEWER = """
local function serial(checkpoint) return tonumber(string.match(checkpoint or '', '^%S+ %S+ (%d+)')) or -1 end
for i = 2, #ARGV, 2 do
  if serial(ARGV[i + 1]) > serial(redis.call('HGET', KEYS[1], ARGV[i])) then
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
  end
end
redis.call('EXPIRE', KEYS[1], ARGV[1])
"""
_PING_SECONDS = 1


class CheckpointStore:
    def __init__(
        self, store: RedisStore, cache: ClaimCache, group: AsyncGroupOffsetReader, topic_id: str, ttl_seconds: int
    ) -> None:
        self._store, self._cache, self._group = store, cache, group
        self._key = store.build_key("progress", topic_id)
        self._ttl_seconds = ttl_seconds
        self._unsaved: dict[str, Checkpoint] = {}
        self._changed = asyncio.Event()

    def record_checkpoint(self, partition: int, checkpoint: Checkpoint) -> None:
        self._unsaved[f"{partition}:{checkpoint.run}"] = checkpoint
        self._changed.set()

    def build_entry(self, partition: int, checkpoint: Checkpoint) -> ClaimEntry:
        """Build the claims topic entry for `checkpoint`."""
        expires_at = round((time.time() + self._ttl_seconds) * 1000)
        return ClaimEntry(self._key, f"{partition}:{checkpoint.run}", checkpoint.encode(), expires_at)

    async def save_periodically(self) -> None:
        while True:
            self._changed.clear()
            await self.save_checkpoints()
            await wait_for_event(self._changed, _PING_SECONDS)

    async def save_checkpoints(self) -> None:
        """Save new checkpoints. With none, it still renews the TTL, and so detects a Redis outage."""
        saving = dict(self._unsaved)
        fields = [part for name, checkpoint in saving.items() for part in (name, checkpoint.encode())]
        await self._store.execute_command(
            lambda redis: redis.eval(_KEEP_NEWER, 1, self._key, self._ttl_seconds, *fields)
        )
        self._unsaved = {name: found for name, found in self._unsaved.items() if found is not saving.get(name)}

    async def load_history_after_reset(self, runs: Mapping[int, str]) -> defaultdict[int, list[Checkpoint]]:
        """`runs` are the new runs by partition. An earlier run may have crashed before it saved its last checkpoint."""
        history = await self.load_history()
        if any(checkpoint.run != run for partition, run in runs.items() for checkpoint in history[partition]):
            await self._cache.restore_recent_entries(self._key)
            return await self.load_history()
        return history

    async def load_history(self) -> defaultdict[int, list[Checkpoint]]:
        """Return the last checkpoint of each run, by partition."""
        history = defaultdict(list)
        while True:
            generation = await self._cache.wait_for_generation()
            fields = await self._store.execute_command(lambda redis: redis.hgetall(self._key))
            if await self._cache.verify_generation(generation):
                break
        for name, stored in fields.items():
            if checkpoint := Checkpoint.decode(stored.decode(errors="replace")):
                history[int(name.partition(b":")[0])].append(checkpoint)
        return history

    async def find_skipped_records(self, records: list[Position]) -> list[bool]:
        """Return, for each position, whether the group has passed it without committing an outcome."""
        history = await self.load_history()

        def is_completed(record: Position) -> bool:
            return any(checkpoint.is_completed(record.offset) for checkpoint in history[record.partition])

        if not (partitions := {record.partition for record in records if not is_completed(record)}):
            return [False] * len(records)
        # The Redis copy lags the commit, so only Kafka can confirm that a record was skipped.
        commits = await self._group.fetch_commits(partitions)
        start_offsets = await self._group.fetch_offsets(
            [number for number in commits if commits[number].offset is None], end=False
        )
        reached = {}
        for number, (offset, checkpoint) in commits.items():
            reached[number] = start_offsets[number] if offset is None else offset
            history[number] += [checkpoint] if checkpoint else []
        return [not is_completed(record) and record.offset < reached[record.partition] for record in records]
