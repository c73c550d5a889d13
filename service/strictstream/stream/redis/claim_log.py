"""Bulk transfers between the claims topic and Redis."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import batched

import structlog

from strictstream.stream.kafka.clients import ReconnectingAdmin, create_reconnecting_producer, send_records
from strictstream.stream.kafka.executor import ClientThread, call_with_retry
from strictstream.stream.kafka.reader import TopicReader
from strictstream.stream.kafka.topics import list_offsets
from strictstream.stream.records import (
    CLAIMS_PARTITION,
    ClaimEntry,
    FormatError,
    Outgoing,
    build_claim_record,
    read_claim_entry,
)
from strictstream.stream.redis.client import RedisStore
from strictstream.stream.redis.owners import LOGGED_SUFFIX, RELEASED_KEYS_FLAG, Owner, build_content_key
from strictstream.stream.settings import KafkaSettings

log = structlog.get_logger()

# A checkpoint replaces only one with a lower serial, which is its third word.
RESTORE = """
local function serial(checkpoint) return tonumber(string.match(checkpoint or '', '^strictstream/%S+ %S+ (%d+)')) end
local results = {}
for i, key in ipairs(KEYS) do
  local field, value, expires_at = ARGV[3 * i - 2], ARGV[3 * i - 1], ARGV[3 * i]
  if field == '' then
    redis.call('SET', key, value, 'PXAT', expires_at)
  else
    if not serial(value) or serial(value) > (serial(redis.call('HGET', key, field)) or -1) then
      redis.call('HSET', key, field, value)
    end
    if redis.call('PEXPIRETIME', key) < tonumber(expires_at) then redis.call('PEXPIREAT', key, expires_at) end
  end
  results[i] = 1
end
return results
"""
READ_WITH_EXPIRY = """
local results = {}
for i, key in ipairs(KEYS) do results[i] = {redis.call('GET', key), redis.call('PEXPIRETIME', key)} end
return results
"""
_REPLACE_KEEPING_EXPIRY = """
local results = {}
for i, key in ipairs(KEYS) do
  if redis.call('GET', key) == ARGV[2 * i - 1] then redis.call('SET', key, ARGV[2 * i], 'KEEPTTL') end
  results[i] = 1
end
return results
"""
_BATCH_SIZE = 2000
_STRING_KINDS = "id", "key", "content", "manifest"
_LOGGED_HASH_KINDS = "names", "copies", "links"


class ClaimLog:
    def __init__(
        self, kafka: KafkaSettings, admin: ReconnectingAdmin, store: RedisStore, keyed_schemas: Sequence[str]
    ) -> None:
        """`keyed_schemas` names the schemas that have a business key."""
        self._kafka, self._admin, self._store, self._keyed_schemas = kafka, admin, store, keyed_schemas
        self._partition = kafka.claims_topic, CLAIMS_PARTITION

    async def get_end_offset(self) -> int:
        end_offsets = await call_with_retry(partial(self._admin.call, list_offsets, [self._partition], end=True))
        return end_offsets[self._partition]

    async def restore_claims(self, start_offset: int, key_prefix: str | None = None) -> tuple[int, int]:
        """Copies the unexpired claims of the scope, or of `key_prefix`, to Redis. Returns the count and end offset.

        It waits for every transaction that has written to the topic before this call.
        """
        end_offset = await self.get_end_offset()
        if start_offset >= end_offset:
            return 0, end_offset
        thread = ClientThread("claims topic")
        create_reader = partial(
            TopicReader, self._kafka, [self._kafka.claims_topic], start={self._partition: start_offset}
        )
        reader, claim_count = None, 0
        try:
            reader = await call_with_retry(create_reader, thread)
            entries: list[ClaimEntry] = []
            while reader.positions.get(self._partition, 0) < end_offset:
                # The next batch is fetched while Redis stores the previous one.
                polling = call_with_retry(partial(self._poll_entries, reader, key_prefix or self._store.prefix), thread)
                entries, _ = await asyncio.gather(polling, self._store_entries(entries))
                claim_count += len(entries)
            await self._store_entries(entries)
        finally:
            await thread.close(reader.close if reader else lambda: None)
        return claim_count, end_offset

    async def export_claims(self, *, include_logged: bool = False) -> int:
        """Writes to the topic the claims that only Redis has, as version 0.1.0 leaves them. Returns their count."""
        store, topic = self._store, self._kafka.claims_topic
        producer = None

        async def write_records(records: list[Outgoing]) -> None:
            nonlocal producer
            producer = producer or create_reconnecting_producer(self._kafka)
            await call_with_retry(partial(producer.call, send_records, records))

        claim_count = 0
        async for keys in store.scan_keys():
            string_keys = [(key,) for key in keys if store.get_kind(key) in _STRING_KINDS]
            for rows in batched(string_keys, _BATCH_SIZE, strict=False):
                claim_count += await self._export_strings(rows, write_records, include_logged=include_logged)
            for key in keys:
                if store.get_kind(key) == "progress" or (include_logged and store.get_kind(key) in _LOGGED_HASH_KINDS):
                    entries = await self._read_hash(key)
                    # A worker may be committing a newer checkpoint, which this record must not replace.
                    await write_records([build_claim_record(topic, entry, "exported") for entry in entries])
        return claim_count

    async def _read_hash(self, key: str) -> list[ClaimEntry]:
        fields, expires_at = await self._store.execute_pipeline(lambda pipeline: pipeline.hgetall(key).pexpiretime(key))
        return [ClaimEntry(key, field.decode(), value.decode(), expires_at) for field, value in fields.items()]

    async def _export_strings(
        self,
        rows: tuple[tuple[str], ...],
        write_records: Callable[[list[Outgoing]], Awaitable[None]],
        *,
        include_logged: bool,
    ) -> int:
        store = self._store
        entries, derived_entries, replacements = [], [], []
        for (key,), (stored, expires_at) in zip(
            rows, await store.run_script_per_key(READ_WITH_EXPIRY, rows), strict=True
        ):
            if not stored or expires_at < 0:
                continue
            if (value := stored.decode()).endswith(LOGGED_SUFFIX):
                entries += [ClaimEntry(key, "", value, expires_at)] if include_logged else []
                continue
            entries.append(entry := ClaimEntry(key, "", value + LOGGED_SUFFIX, expires_at))
            replacements.append((key, value, entry.value))
            # The key is a hash, so its schema is known only if a single schema has a business key.
            if store.get_kind(key) == "key" and len(self._keyed_schemas) == 1:
                content_key = build_content_key(store, self._keyed_schemas[0], Owner.decode(value).source.sha256)
                derived_entries.append(entry._replace(key=content_key))
        if expiry_times := [entry.expires_at for entry in entries if store.get_kind(entry.key) == "key"]:
            # A hash's expiry time only ever rises, so the flag lasts as long as the last of these business keys.
            flag_key = store.build_key(*RELEASED_KEYS_FLAG)
            derived_entries.append(ClaimEntry(flag_key, str(max(expiry_times) // 86_400_000), "1", max(expiry_times)))
        if entries:
            topic = self._kafka.claims_topic
            await write_records([build_claim_record(topic, entry) for entry in entries + derived_entries])
            await self._store_entries(derived_entries)
        if replacements:
            await store.run_script_per_key(_REPLACE_KEEPING_EXPIRY, replacements)
        return len(entries)

    def _poll_entries(self, reader: TopicReader, key_prefix: str) -> list[ClaimEntry]:
        prefix, now = key_prefix.encode(), time.time() * 1000
        entries = []
        for record in reader.poll_records():
            if record.key and record.value and record.key.startswith(prefix):
                try:
                    entry = read_claim_entry(record)
                except FormatError:
                    log.warning("claim_unreadable", position=str(record.position))
                    continue
                if entry.expires_at > now:
                    entries.append(entry)
        return entries

    async def _store_entries(self, entries: list[ClaimEntry]) -> None:
        if entries:
            await self._store.run_script_per_key(RESTORE, entries)
