"""Processes an input record: load the document, deduplicate it, and extract it."""

import asyncio
from hashlib import sha256

from structlog.contextvars import bind_contextvars

from strictstream.core.context import Context
from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason
from strictstream.core.record_identity import RecordIdentity
from strictstream.documents.types import Document
from strictstream.envelopes.base import TombstoneError
from strictstream.stream.handlers.processing import DocumentProcessor, build_error_result
from strictstream.stream.handlers.revisions import ChangeProcessor
from strictstream.stream.handlers.segments import route_record
from strictstream.stream.records import Record, Result, Source, normalize_id
from strictstream.stream.results import (
    DocumentContext,
    HeldClaims,
    ProcessingResult,
    RoutedRecord,
    Skipped,
)
from strictstream.stream.settings import WorkerSettings
from strictstream.stream.work_item import WorkItem


class InputHandler:
    ordered = True
    reads_from_start = False

    def __init__(self, processor: DocumentProcessor, settings: WorkerSettings) -> None:
        self._processor = processor
        self._id_is_content = settings.identity == "content"
        self._changes = ChangeProcessor(processor) if settings.changed_content == "revision" else None
        self._pending_loads: dict[str | bytes | int, asyncio.Future[None]] = {}

    def parse_record(self, record: Record) -> None:
        pass

    async def handle_record(self, item: WorkItem, _: None) -> ProcessingResult | RoutedRecord:
        record, processor, pipeline = item.record, self._processor, self._processor.pipeline
        header_id, position = record.text_header("document-id"), record.position
        id = normalize_id(header_id) if header_id else str(position)
        bind_contextvars(document_id=id)
        item.observer = processor.observer.start_record(position, record.text_header("traceparent"))
        schema = record.text_header("schema") or pipeline.default_schema
        needs_classification = pipeline.classifies and not record.text_header("schema")

        def build_context(id: str, content_hash: str, record_context: Context) -> DocumentContext:
            source = Source(record.topic, record.partition, record.offset, content_hash)
            return DocumentContext(
                record,
                source,
                id,
                schema,
                item.observer.traceparent,
                record_context=record_context,
                needs_classification=needs_classification,
            )

        def identify_record(identity: RecordIdentity | None, content_hash: str) -> DocumentContext:
            envelope_id = normalize_id(identity.id) if identity and identity.id and not header_id else id
            record_context = {**processor.read_header_context(record), **(identity.context if identity else {})}
            return build_context(envelope_id, content_hash, record_context)

        try:
            document = await self._load_in_order(item, self._get_ordering_key(record, header_id))
        except TombstoneError as tombstone:
            return await self._process_tombstone(item, identify_record(tombstone.identity, ""), tombstone.identity)
        except DocumentError as error:
            return build_error_result(identify_record(error.identity, sha256(record.value or b"").hexdigest()), error)
        if not header_id and (derived_id := document.embedded_id or (self._id_is_content and document.sha256)):
            bind_contextvars(document_id=(id := normalize_id(derived_id)))
        context = build_context(id, document.sha256, document.context)
        try:
            pipeline.reader.context_sources.require_tenant(document.context)
        except DocumentError as error:
            return build_error_result(context, error)
        if self._changes and id != str(position) and schema in pipeline.schemas:
            previous = identify_record(document.previous_identity, "") if document.previous_identity else context
            # Without REPLICA IDENTITY FULL, the old row lacks its tenant.
            is_moved = (previous.id, previous.tenant or context.tenant) != (id, context.tenant)
            old_row = previous._replace(record_context={**document.context, **previous.record_context})
            return await self._changes.process_change(
                item, context, document, document.log_position, old_row if is_moved else None
            )
        if not isinstance(claims := await processor.deduplicator.claim_identity(context), HeldClaims):
            return claims
        return await route_record(processor, item, context, claims, document, pipeline.extract)

    async def _process_tombstone(
        self, item: WorkItem, context: DocumentContext, row: RecordIdentity | None
    ) -> ProcessingResult | RoutedRecord:
        has_id = context.id != str(context.source.position)
        if self._changes is None or not (has_id or row):
            return Skipped(context, Result.TOMBSTONE)
        if not has_id or (self._processor.pipeline.reader.context_sources.tenant_source and not context.tenant):
            message = (
                "This delete has no id or no tenant, so it retracts nothing: set REPLICA IDENTITY FULL on the table"
            )
            return build_error_result(context, DocumentError(Reason.UNREADABLE, message))
        return await self._changes.process_change(item, context, None, row and row.log_position)

    def _get_ordering_key(self, record: Record, header_id: str | None) -> str | bytes | int | None:
        if self._changes is None:
            return header_id or record.key
        # A version waits for the previous one's commit, which follows the key's order, so loading must follow it too.
        # Without a key or a header, any two records of the partition may be versions of one id.
        return record.key or header_id or record.partition

    async def _load_in_order(self, item: WorkItem, ordering_key: str | bytes | int | None) -> Document:
        """Return only after earlier records with `ordering_key` have loaded, so that claims follow offset order."""
        if ordering_key is None:
            return await self._processor.load_document(item, item.record)
        previous = self._pending_loads.get(ordering_key)
        current = self._pending_loads[ordering_key] = asyncio.get_running_loop().create_future()
        try:
            return await self._processor.load_document(item, item.record)
        finally:
            try:
                if previous:
                    await asyncio.shield(previous)
            finally:
                current.set_result(None)
                if self._pending_loads.get(ordering_key) is current:
                    del self._pending_loads[ordering_key]
