"""Routes a record whose identity is claimed, and processes each of its documents."""

import asyncio
from dataclasses import replace
from functools import partial

from strictstream.core.document_scope import document_scope
from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason, build_failure
from strictstream.documents.routes import Route
from strictstream.documents.types import Document
from strictstream.stream.handlers.processing import (
    DocumentProcessor,
    Extract,
    build_error_result,
    retry_until_available,
)
from strictstream.stream.handlers.replacement import Assignment, Replacement, build_document_context, replace_documents
from strictstream.stream.manifest import Manifest
from strictstream.stream.records import REVISION_ACTIONS, Conflict, normalize_id
from strictstream.stream.results import (
    NO_CLAIMS,
    DeadLettered,
    DocumentContext,
    Duplicate,
    HeldClaims,
    Irrelevant,
    ProcessingResult,
    Published,
    RoutedRecord,
)
from strictstream.stream.work_item import WorkItem

_MAX_CONCURRENT_SEGMENTS = 8


def get_record_id(context: DocumentContext, document: Document) -> str:
    """Empty if the record has no id of its own."""
    return normalize_id(context.original.text_header("document-id") or document.embedded_id or "")


def is_record_version(context: DocumentContext, document: Document) -> bool:
    """Whether `context` is about a whole record under its own id, which another record may have too."""
    if context.segment or (context.decision and context.decision.action in REVISION_ACTIONS):
        return False
    return context.id == get_record_id(context, document)


async def route_record(
    processor: DocumentProcessor,
    item: WorkItem,
    context: DocumentContext,
    claims: HeldClaims,
    document: Document,
    extract: Extract,
    manifest: Manifest | None = None,
    *,
    can_split: bool = True,
) -> ProcessingResult | RoutedRecord:
    """`claims` cover the whole record, so a resend is a duplicate however it would be split or classified.

    `manifest` is that of the version that the record replaces.
    """
    deduplicator = processor.deduplicator
    schema = None if context.needs_classification else context.schema
    can_split = can_split and context.segment is None
    needs_manifest = bool(manifest) or (
        deduplicator.revisions.is_enabled
        and can_split
        and context.schema in processor.pipeline.schemas
        and is_record_version(context, document)
    )
    if schema and (not can_split or (not needs_manifest and processor.get_cached_outcome(item, context))):
        return await processor.run_extraction(item, context, claims, document, extract)
    try:
        routes = await retry_until_available(partial(processor.pipeline.route_document, document, schema, can_split))
        if len(routes) > 1 and context.revision > 1 and manifest is None:
            message = f"A revision replaces one event, and this record has {len(routes)} documents"
            raise DocumentError(Reason.VALIDATION, message)
    except DocumentError as error:
        if manifest is None or context.decision:
            return build_error_result(context, error, claims)
        entries = await deduplicator.revisions.store_manifest(context, manifest.entries, manifest)
        revision, claimed = await deduplicator.revisions.claim_next_revision(context)
        failed = build_error_result(context._replace(revision=revision), error)
        return RoutedRecord(context, claims, (failed,), entries=(*entries, *claimed))
    if schema and len(routes) == 1 and not needs_manifest:
        with document_scope.set(routes[0].create_scope()):
            return await processor.run_extraction(item, context, claims, routes[0].document, extract)

    if claims.identity and claims.generation != await deduplicator.cache.wait_for_generation():
        # Redis lost the claims during routing, and a resend may own the record now.
        if not isinstance(renewed := await deduplicator.claim_identity(context), HeldClaims):
            return renewed
        claims = renewed
    if needs_manifest or (len(routes) > 1 and is_record_version(context, document)):
        replacement = await replace_documents(processor, context, routes, manifest)
    else:
        replacement = Replacement([_assign_default_id(context, route) for route in routes])
    process_route = partial(_process_route, processor, item, extract, asyncio.Semaphore(_MAX_CONCURRENT_SEGMENTS))
    results = await asyncio.gather(*map(process_route, routes, replacement.assignments, strict=True))
    return RoutedRecord(context, claims, tuple(results), replacement.retractions, replacement.entries)


def _assign_default_id(record: DocumentContext, route: Route) -> Assignment:
    segment = None if record.segment else route.document.segment
    return Assignment(
        build_document_context(record, route, normalize_id(segment.build_id(record.id)) if segment else record.id)
    )


async def _process_route(
    processor: DocumentProcessor,
    item: WorkItem,
    extract: Extract,
    semaphore: asyncio.Semaphore,
    route: Route,
    assignment: Assignment,
) -> ProcessingResult:
    context, deduplicator = assignment.context, processor.deduplicator
    if assignment.unchanged_since:
        return Duplicate(context, assignment.unchanged_since, None)
    if route.failure and route.is_irrelevant:
        return Irrelevant(context, route.failure)
    if route.failure:
        failure = replace(route.failure, schema=context.schema)
        return DeadLettered(context, failure, failure, NO_CLAIMS)
    if not isinstance(claims := await deduplicator.claim_identity(context), HeldClaims):
        return claims
    async with semaphore:
        with document_scope.set(route.create_scope()):
            result = await processor.run_extraction(item, context, claims, route.document, extract)
    is_unreviewed_revision = isinstance(result, Published) and context.revision > 1 and context.decision is None
    if is_unreviewed_revision and (corrected := await deduplicator.revisions.find_correction(context)):
        message = f"A reviewer corrected the values of {context.id}, and this version would replace them"
        failure = build_failure(context.schema, Reason.CONFLICT, message, result.outcome)
        return DeadLettered(context, failure, result.outcome, claims, Conflict("id", context.id, corrected.source))
    return result
