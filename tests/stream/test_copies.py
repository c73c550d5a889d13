"""Interleavings of a delete with another record of the same content, on real Redis."""

from types import SimpleNamespace
from unittest.mock import AsyncMock
from uuid import uuid4

import pytest
from redis.asyncio import Redis

from strictstream.schema import load_schema
from strictstream.stream.handlers.replacement import replace_documents
from strictstream.stream.manifest import ManifestEntry
from strictstream.stream.records import Record, Source
from strictstream.stream.redis.client import RedisStore
from strictstream.stream.redis.deduplication import Deduplicator
from strictstream.stream.results import DocumentContext
from strictstream.stream.settings import WorkerSettings


def build_context(id, offset, sha256="content"):
    source = Source("documents", 0, offset, sha256)
    return DocumentContext(Record("documents", 0, offset, None, None, []), source, id, "invoice", None)


@pytest.fixture
async def table(redis_url):
    schemas = {"invoice": load_schema("invoice")}
    settings = WorkerSettings(changed_content="revision", id_days=0.01, business_key_days=0.01)
    checkpoints = SimpleNamespace(find_skipped_records=AsyncMock(return_value=[False]))
    async with Redis.from_url(redis_url) as redis:
        deduplicator = Deduplicator(RedisStore(redis, (uuid4().hex,)), AsyncMock(), checkpoints, settings, schemas)
        revisions = deduplicator.revisions
        processor = SimpleNamespace(
            deduplicator=deduplicator, pipeline=SimpleNamespace(schemas=schemas, classifies=False)
        )

        async def insert_row(id, offset, document_ids=()):
            """A row without `document_ids` is a duplicate."""
            record = build_context(id, offset)
            await deduplicator.copies.add_record(record)
            entries = [ManifestEntry(each, record.source.position) for each in document_ids]
            await revisions.store_manifest(record, entries, None)
            for each in document_ids:
                event = record._replace(id=each)
                await revisions.overwrite_revision(
                    event._replace(revision=len(await revisions.fetch_history(event)) + 1)
                )

        async def delete_row(id, offset):
            record = build_context(id, offset, sha256="")
            replacement = await replace_documents(processor, record, [], await revisions.fetch_manifest(record))
            return [each.id for each in replacement.retractions]

        yield SimpleNamespace(copies=deduplicator.copies, insert_row=insert_row, delete_row=delete_row)
        deduplicator.close()


def call_after_first(target, name, function):
    """Await `function` once, when the method `name` of `target` first returns."""
    method = getattr(target, name)

    async def call_both(*arguments):
        setattr(target, name, method)
        result = await method(*arguments)
        await function()
        return result

    setattr(target, name, call_both)


async def test_delete_of_a_copy_spares_the_event_of_a_reinserted_row(table):
    await table.insert_row("7", 0, ["7"])
    await table.insert_row("8", 1)
    assert await table.delete_row("7", 2) == []
    call_after_first(table.copies, "transfer_events", lambda: table.insert_row("7", 4, ["7"]))
    assert await table.delete_row("8", 3) == []
    assert await table.delete_row("7", 5) == ["7"]


async def test_copy_that_arrives_during_a_delete_does_not_keep_only_some_events(table):
    await table.insert_row("7", 0, ["7#0", "7#1"])
    call_after_first(table.copies, "_has_content", lambda: table.insert_row("8", 2))
    assert await table.delete_row("7", 1) == ["7#0", "7#1"]
