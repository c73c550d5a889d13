"""`worker.changed_content = "revision"`: a changed record replaces its events, and a delete retracts them."""

import asyncio
from dataclasses import replace
from weakref import WeakValueDictionary

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason
from strictstream.documents.types import Document
from strictstream.stream.handlers.processing import DocumentProcessor, build_error_result
from strictstream.stream.handlers.replacement import replace_documents
from strictstream.stream.handlers.segments import route_record
from strictstream.stream.manifest import Manifest
from strictstream.stream.records import ClaimEntry, Conflict, Result
from strictstream.stream.redis.owners import Owner
from strictstream.stream.results import (
    ClaimScope,
    DocumentContext,
    Duplicate,
    HeldClaims,
    ProcessingResult,
    RoutedRecord,
    Skipped,
    build_conflict_result,
)
from strictstream.stream.work_item import WorkItem

_COMMIT_POLL_SECONDS = 0.02


class ChangeProcessor:
    def __init__(self, processor: DocumentProcessor) -> None:
        self._processor, self._revisions = processor, processor.deduplicator.revisions
        self._has_business_keys = any(schema.key_definition for schema in processor.pipeline.schemas.values())
        self._last_items: WeakValueDictionary[tuple[int, ClaimScope, str], WorkItem] = WeakValueDictionary()

    async def process_change(
        self,
        item: WorkItem,
        context: DocumentContext,
        document: Document | None,
        log_position: str | None,
        old_row: DocumentContext | None = None,
    ) -> ProcessingResult | RoutedRecord:
        """`document` is None for a delete. `log_position` is equal in a change event and its redelivery.

        `old_row` is set if an update changes the id or the tenant, which deletes the row under its old identity.
        """
        # Both are registered before any wait, or two updates that undo each other would wait for each other.
        for previous in [self._register_item(item, each) for each in (context, old_row) if each]:
            await self._wait_for_previous(item, previous)
        if old_row and (message := await self._find_delete_error(old_row)):
            return build_error_result(context, DocumentError(Reason.UNREADABLE, message))
        result = await self._apply_change(item, context, document, log_position)
        if old_row is None or not isinstance(result, RoutedRecord):  # A plain result is a redelivery.
            return result
        deletion = await self._apply_change(item, old_row, None, log_position)
        if not isinstance(deletion, RoutedRecord):
            return result
        retractions, entries = deletion.retractions + result.retractions, deletion.entries + result.entries
        return replace(result, retractions=retractions, entries=entries)

    async def _apply_change(
        self, item: WorkItem, context: DocumentContext, document: Document | None, log_position: str | None
    ) -> ProcessingResult | RoutedRecord:
        generation = await self._processor.deduplicator.cache.wait_for_generation()
        manifest, claims = await self._revisions.fetch_manifest(context), HeldClaims(generation=generation)
        # Before the log position is claimed, so that the same delete can be sent again.
        if document is None and (message := await self._find_delete_error(context)):
            return build_error_result(context, DocumentError(Reason.UNREADABLE, message))
        entries: list[ClaimEntry] = []
        if log_position:
            if isinstance(claimed := await self._revisions.claim_change(context, log_position), Owner):
                return Duplicate(context, claimed.source.position, None)
            entries = claimed
        if document:
            if self._has_business_keys:
                entries += await self._processor.deduplicator.copies.add_record(context)
            result = await self._process_update(item, context, claims, document, manifest)
        else:
            result = await self._process_delete(item, context, claims, manifest)
        routed = result if isinstance(result, RoutedRecord) else RoutedRecord(context, claims, (result,))
        return replace(routed, entries=(*routed.entries, *entries))

    def _register_item(self, item: WorkItem, context: DocumentContext) -> WorkItem | None:
        """Return the last item that was registered under the same id."""
        key = context.source.partition, context.claim_scope, context.id
        if not _is_later(previous := self._last_items.get(key), item):
            self._last_items[key] = item
        return previous

    async def _wait_for_previous(self, item: WorkItem, previous: WorkItem | None) -> None:
        """A manifest can undo one uncommitted version, so an id has at most one."""
        if previous and _is_later(previous, item):
            # A later version under another Kafka key loaded first. Its manifest makes this one a conflict.
            while not previous.finished:  # noqa: ASYNC110
                await asyncio.sleep(_COMMIT_POLL_SECONDS)
            return
        while previous and previous.record.offset in previous.partition.open:  # noqa: ASYNC110
            await asyncio.sleep(_COMMIT_POLL_SECONDS)

    async def _process_update(
        self,
        item: WorkItem,
        context: DocumentContext,
        claims: HeldClaims,
        document: Document,
        manifest: Manifest | None,
    ) -> ProcessingResult | RoutedRecord:
        if manifest is None:
            if not isinstance(first_claims := await self._processor.deduplicator.claim_identity(context), HeldClaims):
                return first_claims
            claims = first_claims
        elif manifest.source.sha256 == context.source.sha256:
            return Duplicate(context, manifest.source.position, None)
        elif not manifest.precedes(context.source):
            return build_conflict_result(context, Conflict("id", context.id, manifest.source), None)
        extract = self._processor.pipeline.extract
        return await route_record(self._processor, item, context, claims, document, extract, manifest)

    async def _find_delete_error(self, context: DocumentContext) -> str | None:
        manifest = await self._revisions.fetch_manifest(context)
        if manifest and manifest.source.sha256 and not manifest.precedes(context.source):
            return f"This delete cannot be ordered after {manifest.source.position}; resend it to that partition"
        if manifest is None and await self._revisions.has_unassigned_version(context):
            return (
                f"The id {context.id} is from before documents.context.tenant was set, so it may be another tenant's. "
                "Set worker.original_tenant and resend this delete, or use `strictstream retract`"
            )
        return None

    async def _process_delete(
        self, item: WorkItem, context: DocumentContext, claims: HeldClaims, manifest: Manifest | None
    ) -> ProcessingResult | RoutedRecord:
        tombstone = Skipped(context, Result.TOMBSTONE)
        if manifest and not manifest.precedes(context.source):
            return tombstone  # Another delete has retracted its documents.
        # Without a manifest it still stores one, so that a dead letter that claimed nothing is not published later.
        replacement = await replace_documents(self._processor, context, [], manifest)
        return RoutedRecord(context, claims, (tombstone,), replacement.retractions, replacement.entries)


def _is_later(other: WorkItem | None, item: WorkItem) -> bool:
    return bool(other and other.partition.owned and other.record.offset > item.record.offset)
