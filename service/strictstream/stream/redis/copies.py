"""Which records have the same content, so that an event is retracted only when the last of them is deleted."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from strictstream.stream.records import ClaimEntry, RecordMetadata, Source, dumps, loads
from strictstream.stream.redis.claim_cache import ClaimCache
from strictstream.stream.redis.client import RedisStore, hash_parts
from strictstream.stream.redis.owners import Owner
from strictstream.stream.redis.revisions import RevisionStore
from strictstream.stream.results import DocumentContext


@dataclass(frozen=True, slots=True)
class _Copy:
    id: str
    schema: str  # Empty if the record is classified.
    expires_at: int


@dataclass(frozen=True, slots=True)
class _LinkedEvent:
    """An event, or a dead letter, that a record under another id stands for."""

    id: str
    schema: str
    source: Source  # Of its latest revision. A revision from another record voids the link.
    metadata: RecordMetadata  # Its Kafka key.


class CopyIndex:
    """Methods that write return their entries, which the outcome's transaction must write to the claims topic.

    Each record writes its own state before it reads another's, so of two concurrent records one sees the other.
    """

    def __init__(self, store: RedisStore, cache: ClaimCache, revisions: RevisionStore) -> None:
        self._store, self._cache, self._revisions = store, cache, revisions

    async def add_record(self, record: DocumentContext) -> list[ClaimEntry]:
        copy = _Copy(record.id, record.claim_schema, self._revisions.compute_expiry())
        key = self._build_key("copies", record, record.source.sha256)
        return await self._write_field(key, hash_parts(copy.schema, copy.id), copy)

    async def link_event(self, record: DocumentContext, event: DocumentContext, source: Source) -> list[ClaimEntry]:
        """Make a delete of `record` retract `event`, whose latest revision is from `source`."""
        metadata = RecordMetadata(RecordMetadata.from_record(event.original).key)
        value = _LinkedEvent(event.id, event.schema, source, metadata)
        key = self._build_key("links", record, record.id)
        return await self._write_field(key, hash_parts(event.schema, event.id), value)

    async def transfer_events(
        self, events: Sequence[DocumentContext]
    ) -> tuple[list[DocumentContext], list[ClaimEntry]]:
        """Link each of `events` to a remaining record with its content. Return the linked ones, and the entries.

        A new copy is a duplicate once any event of its content is linked, so these are transferred all or none.
        """
        groups: defaultdict[Source, list[DocumentContext]] = defaultdict(list)
        for event in events:
            groups[(await self._revisions.fetch_history(event))[-1].source].append(event)
        if any(source.position == group[0].source.position for source, group in groups.items()):
            return [], []  # An uncommitted attempt at this record has claimed a retraction.
        transferred, entries = list[DocumentContext](), list[ClaimEntry]()
        for source, group in groups.items():
            async for record in self._iter_copies(group[0], source):
                for event in group:
                    entries += await self.link_event(record, event, source)
                if await self._has_content(record, source):
                    transferred += group
                    break
        return transferred, entries

    async def list_linked_events(self, record: DocumentContext) -> list[tuple[DocumentContext, Source]]:
        """Return the events that only `record` stands for, each with the source of its latest revision."""
        events = []
        for linked in await self._read_fields(_LinkedEvent, "links", record, record.id):
            original = record.original._replace(key=linked.metadata.to_record(linked.source.position).key)
            event = record._replace(original=original, id=linked.id, schema=linked.schema, needs_classification=False)
            history = [owner.source for owner in await self._revisions.fetch_history(event)]
            # The last revision may be the retraction that an uncommitted attempt at `record` has claimed.
            history = [source for source in history if source.sha256 or source.position != record.source.position]
            if history[-1:] == [linked.source] and not await self._revisions.has_own_record(event):
                events.append((event, linked.source))
        return events

    async def is_transferred(self, context: DocumentContext, source: Source) -> bool:
        """Whether a remaining record stands for the outcome of the changed or deleted record `source`."""
        async for record in self._iter_copies(context, source):
            if any(linked == source for _, linked in await self.list_linked_events(record)):
                return True
        return False

    async def _iter_copies(self, context: DocumentContext, source: Source) -> AsyncIterator[DocumentContext]:
        """Yield the records that still have the content of `source`, newest first."""
        copies = await self._read_fields(_Copy, "copies", context, source.sha256)
        for copy in sorted(copies, key=lambda copy: -copy.expires_at):
            record = context._replace(id=copy.id, needs_classification=not copy.schema)
            is_candidate = copy.schema in ("", context.schema) and copy.expires_at > time.time() * 1000
            if is_candidate and await self._has_content(record, source):
                yield record

    async def _has_content(self, record: DocumentContext, source: Source) -> bool:
        return not await self._revisions.is_superseded(record, Owner(source, record.id, decided=False))

    def _build_key(self, kind: str, context: DocumentContext, name: str) -> str:
        return self._store.build_key(kind, hash_parts(context.tenant, name))

    async def _write_field(self, key: str, field: str, value: _Copy | _LinkedEvent) -> list[ClaimEntry]:
        entry = ClaimEntry(key, field, dumps(value).decode(), self._revisions.compute_expiry())
        return await self._revisions.write_entries([entry])

    async def _read_fields[T](self, value_type: type[T], kind: str, context: DocumentContext, name: str) -> list[T]:
        keys = [self._build_key(kind, each, name) for each in self._revisions.list_scopes(context)]
        while True:
            generation = await self._cache.wait_for_generation()
            hashes = await self._store.execute_pipeline(lambda pipeline: [pipeline.hvals(key) for key in keys])
            if await self._cache.verify_generation(generation):
                return [loads(value_type, value) for values in hashes for value in values]
