"""Places the document of a decision among the versions of its record, which may have changed during the review."""

from dataclasses import replace

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason
from strictstream.documents.types import Document
from strictstream.stream.handlers.processing import DocumentProcessor, build_error_result
from strictstream.stream.handlers.segments import get_record_id, is_record_version
from strictstream.stream.manifest import Manifest
from strictstream.stream.records import REVISION_ACTIONS, ClaimEntry, Conflict, Report
from strictstream.stream.results import (
    NO_CLAIMS,
    DeadLettered,
    DocumentContext,
    HeldClaims,
    ProcessingResult,
    Published,
    RoutedRecord,
    build_conflict_result,
)


class VersionResolver:
    def __init__(self, processor: DocumentProcessor) -> None:
        self._pipeline, self._revisions = processor.pipeline, processor.deduplicator.revisions
        self._copies = processor.deduplicator.copies

    async def assign_revision(self, context: DocumentContext, report: Report, *, is_revision: bool) -> DocumentContext:
        """Number the document within its schema and id, which the decision may have changed from those of `report`."""
        if is_revision:
            history = await self._revisions.fetch_history(context) if self._revisions.is_enabled else []
            return context._replace(revision=(len(history) or context.revision) + 1)
        has_new_scope = context.schema != report.schema or report.needs_classification
        if has_new_scope and not report.conflict and (self._revisions.is_enabled or report.revision > 1):
            history = await self._revisions.fetch_history(context)
            is_live = bool(history and history[-1].source.sha256)  # It is this record's claim, or else a conflict.
            return context._replace(revision=len(history) + (not is_live))
        return context

    async def retract_previous_schema(
        self, result: ProcessingResult | RoutedRecord, report: Report, document: Document
    ) -> ProcessingResult | RoutedRecord:
        """If a decision gives a revision another schema, its predecessor under `report.schema` must not stand."""
        context = result.context
        has_new_schema = context.schema != report.schema and context.schema in self._pipeline.schemas
        if not has_new_schema or report.revision == 1 or report.conflict:
            return result
        if await self.reject_superseded(context, NO_CLAIMS, document):
            return result
        # The dead letter published nothing under its revision number, so the retraction takes that over.
        source = replace(context.source, sha256="")
        retraction = context._replace(schema=report.schema, revision=report.revision, source=source)
        entries = await self._revisions.overwrite_revision(retraction)
        routed = result if isinstance(result, RoutedRecord) else RoutedRecord(context, NO_CLAIMS, (result,))
        return replace(routed, retractions=(*routed.retractions, retraction), entries=(*routed.entries, *entries))

    async def link_renamed_events(
        self, result: ProcessingResult | RoutedRecord, document: Document
    ) -> ProcessingResult | RoutedRecord:
        """A delete of the record must retract the events that a reviewer has published under other ids."""
        record = result.context._replace(id=get_record_id(result.context, document))
        if not (self._revisions.is_enabled and record.id):
            return result
        routed = result if isinstance(result, RoutedRecord) else RoutedRecord(result.context, NO_CLAIMS, (result,))
        entries: list[ClaimEntry] = []
        for event in (each.context for each in routed.results if isinstance(each, Published)):
            if record.id not in (event.id, event.id.rpartition("#")[0]):
                entries += await self._copies.link_event(record, event, event.source)
        return replace(routed, entries=(*routed.entries, *entries)) if entries else result

    async def reject_superseded(
        self, context: DocumentContext, claims: HeldClaims, document: Document
    ) -> DeadLettered | None:
        """Return a dead letter if a later record has changed or deleted the document.

        Call it after the claim: a later record stores its manifest before it reads claims, so one sees the other.
        """
        decision = context.decision
        assert decision
        if decision.action in REVISION_ACTIONS:
            return None
        manifest = await self._fetch_record_manifest(context, document)
        if manifest is None or not manifest.follows(context.source):
            return None
        entry = next((each for each in manifest.entries if each.id == context.id), None)
        if not manifest.source.sha256 or (entry and entry.is_retracted):
            if await self._copies.is_transferred(context, context.source):
                return None
            message = f"A later record has deleted this document, as of {manifest.source.position}. Discard it."
            return build_error_result(context, DocumentError(Reason.VALIDATION, message), claims)
        if decision.new_id or (entry is None and not is_record_version(context, document)):
            return None
        if (entry and entry.source == context.source.position) or manifest.source in context.compared_with:
            return None
        result = build_conflict_result(context, Conflict("id", context.id, manifest.source), None, claims)
        message = f"The later record {manifest.source.position} has changed this document, and would be replaced by it"
        problems = [replace(result.failure.problems[0], message=message)]
        return replace(result, failure=replace(result.failure, problems=problems, draft=decision.data))

    async def find_replaced_version(self, context: DocumentContext, document: Document) -> tuple[Manifest | None, bool]:
        """Return the manifest of the version that the record replaces, and whether the record may be split."""
        if not is_record_version(context, document):
            return None, True
        manifest = await self._fetch_record_manifest(context, document)
        if manifest and any(entry.source == context.source.position for entry in manifest.entries):
            return None, False  # The record has been routed, and the dead letter is that of its one document.
        if (manifest := await self._revisions.fetch_manifest(context)) is None:
            return None, True
        if not manifest.is_single(context.id) and context.decision and context.decision.action == "resolve":
            message = "The earlier record has several documents. Replay this one to replace them, or correct each."
            raise DocumentError(Reason.VALIDATION, message)
        return manifest, True

    async def _fetch_record_manifest(self, context: DocumentContext, document: Document) -> Manifest | None:
        """The manifest is stored under the record's own id and schema, whatever a decision has chosen."""
        if not (record_id := get_record_id(context, document)):
            return None
        schema = context.original.text_header("schema") or self._pipeline.default_schema
        return await self._revisions.fetch_manifest(context._replace(id=record_id, schema=schema))
